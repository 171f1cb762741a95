"""Where a check's previews lie in its attempt's folder."""

from workers.layout import Layout


class PreviewLayout:
    def __init__(self, layout: Layout) -> None:
        self.pictures = layout.folder / "previews"
        self.base_pictures = layout.folder / "base-previews"
        self.listing = layout.folder / "previews.json"
        """Written last. Without it there are no previews."""

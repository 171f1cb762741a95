"""How a dataset is recognised as one for classification."""

from models.data.recognition import Evidence, Listing, Strength


def evidence(files: Listing) -> Evidence | None:
    what = "pictures, and no labels but their folders or lists of their classes"
    return Evidence(Strength.PICTURES, what, min(files.images)) if files.images else None

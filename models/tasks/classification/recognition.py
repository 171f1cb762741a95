"""How a dataset is recognised as one for classification."""

from models.data.recognition import Evidence, Listing, Strength
from models.tasks.classification.formats.tags import TOOLS
from models.tasks.detection.recognition import drawn_shapes


def _has_shapes(files: Listing) -> bool:
    return any(drawn_shapes(files, boxes) for boxes in (True, False))


def evidence(files: Listing) -> Evidence | None:
    for tool in TOOLS.values():
        if (names := files.matching(files.ending_in(tool.suffix), tool.signature)) and not _has_shapes(files):
            return Evidence(Strength.LABELS, tool.what, names[0])
    what = "pictures, and no labels but their folders or lists of their classes"
    return Evidence(Strength.PICTURES, what, min(files.images)) if files.images else None

"""How a dataset is recognised as one for re-identification."""

import re

from models.data.recognition import Evidence, Listing, Strength
from models.tasks.retrieval.recognition import classes_by_role, has_new_identities

_IDENTITY_AND_CAMERA = re.compile(r"-?\d+_c\d+")
_FOLDER = re.compile(r"bounding_box|bbox|query|gallery|probe|train|test|^\d+$")


def evidence(files: Listing) -> Evidence | None:
    named = [name for name, path in files.images.items() if _IDENTITY_AND_CAMERA.match(path.name)]
    named = [name for name in named if all(map(_FOLDER.search, files.own_folders(name)))]
    if 2 * len(named) > len(files.images):
        return Evidence(Strength.LABELS, "images named by identity and camera", named[0])
    classes, example = classes_by_role(files)
    if example and has_new_identities(classes):
        return Evidence(Strength.LAYOUT, "queries or a gallery of identities that are not in train", example)
    return None

"""How a dataset is recognised as one for retrieval."""

import re
from collections import defaultdict

from models.data.names import split_named
from models.data.recognition import Evidence, Listing, Strength

_ROLE = re.compile(r"(reference|gallery|quer(?:y|ies)|probe)s?([ _-]?(set|data|images?))?")


def evidence(files: Listing) -> Evidence | None:
    classes, example = classes_by_role(files)
    if example and ("reference" in classes or not has_new_identities(classes)):
        return Evidence(Strength.LAYOUT, "folders of references or queries", example)
    return None


def classes_by_role(files: Listing) -> tuple[dict[str, set[str]], str | None]:
    """The classes in train and in folders such as query/, and an image in one of those, if they are no mere classes."""
    classes: dict[str, set[str]] = defaultdict(set)
    example = None
    for name, path in files.images.items():
        own = files.own_folders(name)
        role = next(filter(None, map(_ROLE.fullmatch, own)), None)
        if role and len(own) > 1:
            classes[role[1]].update(set(own) - {role[0]})
            example = example or name
        elif own and split_named(path.parts[0]) == "train":
            classes["train"].add(own[-1])
    return classes, example


def has_new_identities(classes: dict[str, set[str]]) -> bool:
    """Whether nothing that is searched for is also trained on."""
    return "train" in classes and not any(
        names & classes["train"] for role, names in classes.items() if role != "train"
    )

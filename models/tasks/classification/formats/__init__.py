"""Reads classification datasets: class folders, list files or a tool's tags. A label is {"class": name}."""

from collections.abc import Iterable

from models.core.contract import Json
from models.core.errors import DataError
from models.data.manifest import Sample
from models.data.samples import image_samples, note_conflicting_copies, note_unlabelled, require_images
from models.data.scan import Reading, Scan
from models.tasks.classification.formats.folders import are_classes, place_by_folder, refuse_contradictions
from models.tasks.classification.formats.lists import place_by_list
from models.tasks.classification.formats.naming import class_names
from models.tasks.classification.formats.tags import place_by_tags
from models.tasks.classification.task import FolderOptions


def read(scan: Scan, format: str | None, options: FolderOptions) -> Reading:
    require_images(scan, "Put them in a folder for each class.")
    by_folder = place_by_folder(scan, options.class_folder)
    found, listed = place_by_tags(scan, format)
    if listed and not format and are_classes(by_folder):
        refuse_contradictions(by_folder, listed, found)
        listed = {}
    if not listed and format in (None, "list"):
        found, listed = "list", place_by_list(scan, by_folder, required=format == "list")
    if not listed and format not in (None, "folders"):
        raise DataError("wrong_format", f"No image has a class in the format {format}. Leave out the format.")
    placed, classes = class_names(scan, by_folder, listed)
    samples = image_samples(scan, ((name, class_label(place.label), place.split) for name, place in placed.items()))
    present = {sample.label["class"] for sample in samples if sample.label}
    if classes and not present:
        raise DataError("no_usable_data", "None of the labelled images can be read. The other findings name them.")
    lost = {label["class"] for label in scan.lost_labels.values() if label}
    for name in classes:
        if name not in present and name not in lost:
            scan.note("warning", "empty_class", None, f"The class '{name}' has no image, and is left out.")
    note_unlabelled(scan, samples, "have no class folder or list entry")
    note_conflicting_copies(scan, samples, "class")
    if trained := {sample.label["class"] for sample in samples if sample.label and sample.split in ("train", "")}:
        for name in sorted(present - trained):
            message = f"The class '{name}' has no training image, so can't be learnt."
            scan.note("warning", "class_not_in_train", None, message)
    return class_reading(found if listed else "folders", classes, samples)


def class_label(name: str | None) -> Json | None:
    return None if name is None else {"class": name}


def class_reading(format: str, classes: Iterable[str], samples: list[Sample]) -> Reading:
    """For samples with one class each. Classes with no sample are left out, and a made split goes class by class."""
    present = {sample.label["class"] for sample in samples if sample.label}
    kept = [name for name in dict.fromkeys(classes) if name in present]
    return Reading(format, kept, samples, stratum=lambda sample: sample.label["class"])

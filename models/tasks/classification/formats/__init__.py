"""Reads classification datasets: class folders, list files, or both. A label is {"class": name}."""

from collections import Counter, defaultdict
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.core.task import DataOptions
from models.data.manifest import Sample
from models.data.scan import Reading, Scan
from models.data.unlabelled import note_unlabelled
from models.tasks.classification.formats.folders import place_by_folder
from models.tasks.classification.formats.lists import place_by_list
from models.tasks.classification.formats.naming import class_names

_UNSUPPORTED = {".heic", ".heif", ".svg", ".psd", ".dng", ".cr2", ".nef", ".arw", ".dcm", ".jxl", ".jp2"}


def read(scan: Scan, format: str | None, options: DataOptions) -> Reading:
    for name in scan.names:
        if PurePosixPath(name).suffix.lower() in _UNSUPPORTED:
            scan.note("warning", "unsupported_image", name, "Skipped. Save it as JPEG or PNG.")
    if not scan.image_names:
        raise DataError("no_usable_data", "The dataset holds no images. Put them in a folder for each class.")
    by_folder = place_by_folder(scan)
    listed = {} if format == "folders" else place_by_list(scan, by_folder, required=format == "list")
    placed, classes = class_names(scan, by_folder, listed)
    samples = [
        Sample(name, {"image": file}, None if place.label is None else {"class": place.label}, place.split)
        for name, place in placed.items()
        if (file := scan.image(name))
    ]
    present = {sample.label["class"] for sample in samples if sample.label}
    if classes and not present:
        raise DataError("no_usable_data", "None of the labelled images can be read. The other findings name them.")
    for name in classes:
        if name not in present:
            scan.note("warning", "empty_class", None, f"The class '{name}' has no usable image, and is left out.")
    _note_oddities(scan, samples)
    classes = [name for name in classes if name in present]
    return Reading("list" if listed else "folders", classes, samples, stratum=lambda sample: sample.label["class"])


def _note_oddities(scan: Scan, samples: list[Sample]) -> None:
    unlabelled = [sample.key for sample in samples if sample.label is None]
    note_unlabelled(scan, unlabelled, len(unlabelled) == len(samples), "have no class folder or list entry")
    labelled = [sample for sample in samples if sample.label]
    copies = defaultdict(list)
    for sample in labelled:
        copies[sample.main.sha256].append(sample)
    for first, *others in copies.values():
        for other in others:
            if other.label != first.label:
                message = f"The same image is labelled '{first.label['class']}' as {first.key}. Remove the wrong one."
                scan.note("warning", "conflicting_labels", other.key, message)
    trained = Counter(sample.label["class"] for sample in labelled if sample.split in ("train", ""))
    if not trained:
        return
    for name in sorted({sample.label["class"] for sample in labelled} - set(trained)):
        scan.note(
            "warning", "class_not_in_train", None, f"The class '{name}' has no training image, so can't be learnt."
        )

"""From what a reader found to samples: images are checked, boxes repaired and oddities noted."""

from collections import Counter
from dataclasses import replace

from models.core.contract import Json
from models.core.errors import DataError
from models.data.manifest import File, Sample
from models.data.scan import Reading, Scan
from models.data.unlabelled import note_unlabelled
from models.tasks.detection.formats.classes import Classes, settle
from models.tasks.detection.formats.geometry import Convention, choose_convention, repaired
from models.tasks.detection.formats.layout import Layout
from models.tasks.detection.formats.records import ImageRecord, RawDataset, reject
from models.tasks.detection.task import DetectionOptions

_MOST_NAMED = 10


def assemble(layout: Layout, format: str, usual: Convention, raw: RawDataset, options: DetectionOptions) -> Reading:
    scan = layout.scan
    records = _merged(layout, raw.records)
    classes = settle(scan, raw)
    usable = [(record, image) for record in records if (image := _image(scan, record, options))]
    placed = [(annotation, image) for record, image in usable for annotation in record.annotations]
    convention = choose_convention(scan, placed, usual, options.box_format)
    labelled = []
    for record, image in usable:
        label = _label(scan, record, image, convention, classes)
        labelled.append(
            Sample(record.image, {"image": image}, label, "" if record.split == "unlabelled" else record.split)
        )
    if not labelled:
        raise DataError("no_usable_data", f"No image has usable {format} labels. The other findings say why.")
    if negatives := sum(not sample.label["objects"] for sample in labelled):
        fate = "are kept as examples of background" if options.keep_negatives else "are left out"
        scan.note("info", "negative_images", None, f"{negatives} images have no objects, and {fate}.")
        labelled = [sample for sample in labelled if sample.label["objects"] or options.keep_negatives]
    _note_classes(scan, classes.names, labelled)
    seen = {record.image for record in records} | raw.skipped
    rest = unlabelled(scan, [name for name in layout.images if name not in seen], alone=False)
    totals = Counter(item["class"] for sample in labelled for item in sample.label["objects"])

    def rarest(sample: Sample) -> str:
        return min((item["class"] for item in sample.label["objects"]), key=lambda n: (totals[n], n), default="")

    samples = sorted(labelled + rest, key=lambda sample: sample.key)
    return Reading(format, classes.names, samples, raw.details | {"category_ids": classes.ids}, rarest)


def unlabelled(scan: Scan, names: list[str], alone: bool) -> list[Sample]:
    samples = [Sample(name, {"image": image}) for name in names if (image := scan.image(name))]
    note_unlabelled(scan, [sample.key for sample in samples], alone, "have no labels")
    return samples


def _merged(layout: Layout, records: list[ImageRecord]) -> list[ImageRecord]:
    """One page for each image. Shards, and files that hold all splits, list images again."""
    merged: dict[str, ImageRecord] = {}
    splits: dict[str, str] = {}
    for record in records:
        layout.claim(splits, record.image, record.split, record.source)
        first = merged.setdefault(record.image, record)
        if first is not record:
            known = {(annotation.name, *annotation.numbers) for annotation in first.annotations}
            if more := [
                annotation for annotation in record.annotations if (annotation.name, *annotation.numbers) not in known
            ]:
                message = f"{record.image} also has other labels in {first.source}. It gets the boxes of both."
                layout.scan.note("warning", "labelled_twice", record.source, message)
                merged[record.image] = replace(first, annotations=first.annotations + more)
    return [replace(record, split=splits[name]) for name, record in merged.items()]


def _image(scan: Scan, record: ImageRecord, options: DetectionOptions) -> File | None:
    image = scan.image(record.image)
    if image is None or record.size in (None, (image.width, image.height)):
        return image
    assert record.size
    fix = "If the boxes fit the image as it is, correct the size there; otherwise use the image that was labelled."
    if record.size == (image.height, image.width):
        fix = "The labels seem to ignore its EXIF rotation. Remove that from the image, or label it upright."
    message = (
        f"The image is {image.width}x{image.height}, but {record.source} says {record.size[0]:g}x{record.size[1]:g}."
    )
    reject(scan, options, "size_mismatch", record.image, f"{message} {fix}")
    return None


def _label(scan: Scan, record: ImageRecord, image: File, convention: Convention, classes: Classes) -> Json:
    label: Json = {"objects": []}
    for annotation in record.annotations:
        if found := repaired(scan, convention, annotation, image):
            if name := classes.meaning[annotation.name]:
                label["objects"].append({"class": name, **found})
            else:
                label.setdefault("ignore", []).append(found["box"])
    return label | ({"coco": record.fields} if record.fields else {})


def _note_classes(scan: Scan, names: list[str], samples: list[Sample]) -> None:
    training = (sample for sample in samples if sample.split in ("train", ""))
    counts = Counter(item["class"] for sample in training for item in sample.label["objects"] if not item.get("crowd"))
    if not counts:
        return
    if absent := [f"'{name}'" for name in names if not counts[name]]:
        shown = ", ".join(absent[:_MOST_NAMED]) + (
            f" and {len(absent) - _MOST_NAMED} more" * (len(absent) > _MOST_NAMED)
        )
        scan.note("warning", "class_not_in_train", None, f"No training box, so nothing to learn from, for {shown}.")

"""From what a reader found to samples: images are checked, boxes repaired and oddities noted."""

from collections import Counter
from dataclasses import replace

from models.core.contract import Json
from models.core.errors import DataError
from models.data.manifest import File, Sample
from models.data.samples import image_samples, note_unlabelled, rarest
from models.data.scan import Reading, Scan
from models.tasks.detection.formats.classes import Classes, resolve_classes
from models.tasks.detection.formats.geometry import Convention, choose_convention, repaired
from models.tasks.detection.formats.layout import Layout
from models.tasks.detection.formats.records import ImageRecord, RawDataset
from models.tasks.detection.task import DetectionOptions

_MOST_NAMED = 10


def assemble(layout: Layout, format: str, usual: Convention, raw: RawDataset, options: DetectionOptions) -> Reading:
    scan = layout.scan
    records = _merged(layout, raw.records)
    classes = resolve_classes(scan, raw)
    usable = [(record, image) for record in records if (image := _image(scan, record))]
    boxes = [(annotation, image) for record, image in usable for annotation in record.annotations]
    convention = choose_convention(scan, boxes, usual, options.box_format)
    labelled = []
    for record, image in usable:
        split = "" if record.split == "unlabelled" else record.split
        labelled.append(Sample(record.image, {"image": image}, _label(scan, record, image, convention, classes), split))
    if not labelled:
        raise DataError("no_usable_data", f"No image has usable {format} labels. The other findings say why.")
    if negatives := sum(not sample.label["objects"] for sample in labelled):
        fate = "are kept as examples of background" if options.keep_negatives else "are left out"
        scan.note("info", "negative_images", None, f"{negatives} images have no objects, and {fate}.")
        labelled = [sample for sample in labelled if sample.label["objects"] or options.keep_negatives]
    _note_classes(scan, classes.names, labelled)
    seen = {record.image for record in records} | raw.skipped
    samples = with_unlabelled(scan, labelled, [name for name in layout.files if name not in seen])
    totals = Counter(name for sample in labelled for name in _classes_in(sample))
    details = raw.details | {"category_ids": classes.ids}
    return Reading(format, classes.names, samples, details, lambda sample: rarest(_classes_in(sample), totals))


def with_unlabelled(scan: Scan, labelled: list[Sample], images: list[str]) -> list[Sample]:
    samples = labelled + image_samples(scan, ((name, None, "") for name in images))
    note_unlabelled(scan, samples, "have no labels")
    return sorted(samples, key=lambda sample: sample.key)


def _classes_in(sample: Sample) -> list[str]:
    return [item["class"] for item in sample.label["objects"]]


def _merged(layout: Layout, records: list[ImageRecord]) -> list[ImageRecord]:
    """One record for each image. An image may come again in another shard, or in a file that holds all splits."""
    merged: dict[str, ImageRecord] = {}
    splits = layout.new_splits()
    for record in records:
        splits.add(record.image, record.split, record.source)
        first = merged.setdefault(record.image, record)
        if first is not record:
            known = {(each.name, *each.numbers) for each in first.annotations}
            if more := [each for each in record.annotations if (each.name, *each.numbers) not in known]:
                message = f"{record.image} also has other labels in {first.source}. It gets the boxes of both."
                layout.scan.note("warning", "labelled_twice", record.source, message)
                merged[record.image] = replace(first, annotations=first.annotations + more)
    return [replace(record, split=splits[name]) for name, record in merged.items()]


def _image(scan: Scan, record: ImageRecord) -> File | None:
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
    scan.reject("size_mismatch", record.image, f"{message} {fix}")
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
        more = len(absent) - _MOST_NAMED
        shown = ", ".join(absent[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
        scan.note("warning", "class_not_in_train", None, f"No training box, so nothing to learn from, for {shown}.")

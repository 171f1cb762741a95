"""From what a reader found to samples: images are checked, boxes repaired and oddities noted."""

from collections import Counter
from dataclasses import replace

from models.contract import Json
from models.data.detection.classes import Classes, settle
from models.data.detection.drafts import Draft, Page, reject
from models.data.detection.geometry import Convention, choose_convention, repaired
from models.data.detection.layout import Layout
from models.data.manifest import File, Sample
from models.data.scan import Reading, Scan
from models.data.unlabelled import note_unlabelled
from models.errors import DataError
from models.tasks import DetectionOptions

_MOST_NAMED = 10


def assemble(layout: Layout, format: str, usual: Convention, draft: Draft, options: DetectionOptions) -> Reading:
    scan = layout.scan
    pages = _merged(layout, draft.pages)
    classes = settle(scan, draft)
    usable = [(page, image) for page in pages if (image := _image(scan, page, options))]
    placed = [(mark, image) for page, image in usable for mark in page.marks]
    convention = choose_convention(scan, placed, usual, options.box_format)
    labelled = []
    for page, image in usable:
        label = _label(scan, page, image, convention, classes)
        labelled.append(Sample(page.image, {"image": image}, label, "" if page.split == "unlabelled" else page.split))
    if not labelled:
        raise DataError("no_usable_data", f"No image has usable {format} labels. The other findings say why.")
    if negatives := sum(not sample.label["objects"] for sample in labelled):
        fate = "are kept as examples of background" if options.keep_negatives else "are left out"
        scan.note("info", "negative_images", None, f"{negatives} images have no objects, and {fate}.")
        labelled = [sample for sample in labelled if sample.label["objects"] or options.keep_negatives]
    _note_classes(scan, classes.names, labelled)
    seen = {page.image for page in pages} | draft.skipped
    rest = unlabelled(scan, [name for name in layout.images if name not in seen], alone=False)
    totals = Counter(item["class"] for sample in labelled for item in sample.label["objects"])

    def rarest(sample: Sample) -> str:
        return min((item["class"] for item in sample.label["objects"]), key=lambda n: (totals[n], n), default="")

    samples = sorted(labelled + rest, key=lambda sample: sample.key)
    return Reading(format, classes.names, samples, draft.details | {"category_ids": classes.ids}, rarest)


def unlabelled(scan: Scan, names: list[str], alone: bool) -> list[Sample]:
    samples = [Sample(name, {"image": image}) for name in names if (image := scan.image(name))]
    note_unlabelled(scan, [sample.key for sample in samples], alone, "have no labels")
    return samples


def _merged(layout: Layout, pages: list[Page]) -> list[Page]:
    """One page for each image. Shards, and files that hold all splits, list images again."""
    merged: dict[str, Page] = {}
    splits: dict[str, str] = {}
    for page in pages:
        layout.claim(splits, page.image, page.split, page.source)
        first = merged.setdefault(page.image, page)
        if first is not page:
            known = {(mark.name, *mark.numbers) for mark in first.marks}
            if more := [mark for mark in page.marks if (mark.name, *mark.numbers) not in known]:
                message = f"{page.image} also has other labels in {first.source}. It gets the boxes of both."
                layout.scan.note("warning", "labelled_twice", page.source, message)
                merged[page.image] = replace(first, marks=first.marks + more)
    return [replace(page, split=splits[name]) for name, page in merged.items()]


def _image(scan: Scan, page: Page, options: DetectionOptions) -> File | None:
    image = scan.image(page.image)
    if image is None or page.size in (None, (image.width, image.height)):
        return image
    assert page.size
    fix = "If the boxes fit the image as it is, correct the size there; otherwise use the image that was labelled."
    if page.size == (image.height, image.width):
        fix = "The labels seem to ignore its EXIF rotation. Remove that from the image, or label it upright."
    message = f"The image is {image.width}x{image.height}, but {page.source} says {page.size[0]:g}x{page.size[1]:g}."
    reject(scan, options, "size_mismatch", page.image, f"{message} {fix}")
    return None


def _label(scan: Scan, page: Page, image: File, convention: Convention, classes: Classes) -> Json:
    label: Json = {"objects": []}
    for mark in page.marks:
        if found := repaired(scan, convention, mark, image):
            if name := classes.meaning[mark.name]:
                label["objects"].append({"class": name, **found})
            else:
                label.setdefault("ignore", []).append(found["box"])
    return label | ({"coco": page.fields} if page.fields else {})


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

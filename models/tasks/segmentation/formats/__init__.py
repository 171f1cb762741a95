"""Reads images with masks.

A sample's label says how to read its mask: `encoding` (see `masks.values`) and `values`, which gives the class name
of each value in the mask. Values that it leaves out are ignored. `pixels` counts the pixels of each class.
"""

from collections import Counter

from models.core.contract import Json
from models.core.errors import DataError
from models.data.manifest import File, Sample
from models.data.samples import rarest
from models.data.scan import Reading, Scan
from models.tasks.segmentation.formats.layout import Pair as Pair
from models.tasks.segmentation.formats.layout import find_pairs
from models.tasks.segmentation.formats.legend import find_legend
from models.tasks.segmentation.formats.meaning import interpret
from models.tasks.segmentation.masks import Survey, survey
from models.tasks.segmentation.task import SegmentationOptions


def read(scan: Scan, format: str | None, options: SegmentationOptions) -> Reading:
    found, pairs = find_pairs(scan)
    if scan.base and options.binary is None:  # A few masks may look binary where the whole dataset's are not.
        encodings = {sample.label["encoding"] for sample in scan.base.samples if sample.label}
        options = options.model_copy(update={"binary": "binary" in encodings if encodings else None})
    if format and format != found and any(pair.mask for pair in pairs):
        raise DataError("wrong_format", f"The files are laid out as {found}, not as {format}. Leave out the format.")
    images = {pair: image for pair in pairs if (image := scan.image(pair.image))}
    surveys = {}
    for pair, image in images.items():
        if pair.mask and (seen := _survey(scan, pair.mask, pair.image, image)):
            surveys[pair.mask] = seen
    if not surveys:
        if any(pair.mask for pair in pairs):
            return Reading(found, [], [])
        return Reading(found, [], [Sample(pair.image, {"image": image}) for pair, image in images.items()])
    used = {value for seen in surveys.values() for value in seen.table[:, 0].tolist()} - {255, options.ignore_index}
    meaning = interpret(scan, surveys, find_legend(scan, options, used), options)
    samples = []
    for pair, image in images.items():
        if pair.mask is None:
            samples.append(Sample(pair.image, {"image": image}))
        elif pair.mask in surveys:
            files = {"image": image, "mask": scan.file(pair.mask, (image.width, image.height))}
            samples.append(Sample(pair.image, files, meaning.labels[pair.mask], pair.split))
    pixels: Counter[str] = Counter()
    for label in meaning.labels.values():
        pixels.update(label["pixels"])
    for name in meaning.classes:
        if not pixels[name]:
            scan.note("warning", "empty_class", None, f"No mask has a pixel of '{name}', so it can't be learnt.")
    details: Json = {"colours": meaning.colours, "widths": meaning.widths}
    return Reading(found, meaning.classes, samples, details, lambda sample: rarest(sample.label["pixels"], pixels))


def _survey(scan: Scan, name: str, image_name: str, image: File) -> Survey | None:
    mask = scan.decode(name)
    if mask is None:
        return None
    if mask.size == (image.width, image.height):
        return survey(name, mask)
    turned = mask.size == (image.height, image.width)
    fix = "Turn the mask as the image's EXIF data turns it." if turned else "Save both at one size."
    message = f"The mask is {mask.width}x{mask.height}, but {image_name} is {image.width}x{image.height}. {fix}"
    scan.reject("size_mismatch", name, message)
    return None

"""What a format's reader finds, before its boxes, classes and images are checked."""

from dataclasses import dataclass, field

from models.core.contract import Json
from models.core.errors import DataError
from models.data.scan import Scan
from models.tasks.detection.task import DetectionOptions


@dataclass(slots=True)
class Annotation:
    """One object as its file gives it."""

    name: str
    numbers: list[float]
    """Four, in the format's own convention. Anything else is reported as a bad box."""
    source: str
    where: str
    """Its place in `source`, such as "line 3"."""
    crowd: bool = False
    outline: list[float] | None = None
    """A polygon in the units of `numbers`, whose bounds stand in for them."""
    kept: Json = field(default_factory=dict)
    """Further fields of the label's object."""


@dataclass(slots=True)
class ImageRecord:
    """One image and its objects."""

    image: str
    source: str
    annotations: list[Annotation]
    split: str = ""
    size: tuple[float, float] | None = None
    """The width and height that the labels declare."""
    fields: Json = field(default_factory=dict)
    """The image's record in a COCO file."""


@dataclass
class RawDataset:
    records: list[ImageRecord] = field(default_factory=list)
    declared: list[dict[str, int | None]] = field(default_factory=list)
    """Each list of class names, in its order, with the ids that it gives."""
    details: Json = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)
    """Images whose labels can't be read."""


def reject(scan: Scan, options: DetectionOptions, code: str, file: str, message: str) -> None:
    """Skip a file with a finding, or refuse the dataset, as the user chose."""
    if not options.skip_corrupt:
        raise DataError(code, f"{file}: {message}", file)
    scan.note("warning", code, file, f"Skipped. {message}")

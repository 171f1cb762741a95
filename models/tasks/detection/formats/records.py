"""What a format's reader finds, before its boxes, classes and images are checked."""

from dataclasses import dataclass, field

from models.core.contract import Json


@dataclass(slots=True)
class Annotation:
    """One object, as its label file gives it."""

    name: str
    numbers: list[float]
    """Four, in the format's own convention. Anything else is reported as a bad box."""
    source: str
    where: str
    """Its place in `source`, such as "line 3"."""
    crowd: bool = False
    outline: list[float] | None = None
    """A polygon, in the same units. If there is one, its bounds are the box and `numbers` is not used."""
    kept: Json = field(default_factory=dict)
    """Other fields to keep in the manifest, such as `difficult`."""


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
    """Everything that a format's label files hold."""

    records: list[ImageRecord] = field(default_factory=list)
    declared: list[dict[str, int | None]] = field(default_factory=list)
    """Each list of class names, in its order, with the ids that it gives."""
    details: Json = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)
    """Images whose labels can't be read."""

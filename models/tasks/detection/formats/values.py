"""The flags and sizes of detection labels, and the start of a label file."""

from typing import Any

from models.data.scan import Scan
from models.data.text import decode_text
from models.data.values import number, numbers

_HEAD_BYTES = 16384


def flag(value: Any) -> bool:
    return bool(number(value)) or str(value).strip().lower() in ("true", "yes")


def size(width: Any, height: Any) -> tuple[float, float] | None:
    """Labelling tools write 0 where they couldn't open the image."""
    sides = numbers([width, height])
    return (sides[0], sides[1]) if sides and min(sides) > 0 else None


def head(scan: Scan, name: str) -> str:
    """The start of a file, to tell its format by."""
    with scan.path(name).open("rb") as stream:
        return decode_text(stream.read(_HEAD_BYTES))[0]

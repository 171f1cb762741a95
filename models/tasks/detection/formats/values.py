"""The class names, flags and sizes of detection labels."""

from typing import Any

from models.data.values import number, numbers, tidy
from models.tasks.detection.formats.records import BadLabel


def class_name(value: Any, where: str) -> str:
    if not isinstance(value, str | int) or not tidy(value):
        raise BadLabel(f"{where} has no class")
    return tidy(value)


def flag(value: Any) -> bool:
    return bool(number(value)) or str(value).strip().lower() in ("true", "yes")


def size(width: Any, height: Any) -> tuple[float, float] | None:
    """Labelling tools write 0 where they couldn't open the image."""
    sides = numbers([width, height])
    return (sides[0], sides[1]) if sides and min(sides) > 0 else None

"""Small conversions between what callers have and what the database holds."""

import json
import math
import re
import uuid
from typing import Any, TypeVar

from store.errors import Invalid

Json = dict[str, Any]
T = TypeVar("T")

MAX_NAME_LENGTH = 255

_ID = re.compile("[0-9a-f]{32}")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def new_id() -> str:
    return uuid.uuid4().hex


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def storable(text: str) -> str:
    """The text without the characters that Postgres refuses."""
    return _UNSTORABLE.sub("\ufffd", text)


def check_characters(field: str, text: str) -> str:
    if _UNSTORABLE.search(text):
        raise Invalid(field, "Has a NUL character, or is not valid Unicode. Send it as UTF-8 text.")
    return text


def check_text(field: str, text: str | None, longest: int = MAX_NAME_LENGTH) -> None:
    if len(check_characters(field, text or "")) > longest:
        raise Invalid(field, f"Use at most {longest} characters.")


def finite(number: float | None) -> float | None:
    """JSON has no NaN or infinity."""
    return number if number is not None and math.isfinite(number) else None


def to_json(value: Any) -> str:
    """JSON that Postgres accepts and that can be sent on as UTF-8, whatever a job or a file name put in it."""
    return json.dumps(_plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str):
        return storable(value)
    return finite(value) if isinstance(value, float) else value

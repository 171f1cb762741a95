"""Validates and merges specs, with messages that name the field and the fix."""

import difflib
from collections.abc import Iterable, Iterator
from typing import TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from models.core.contract import Json
from models.core.errors import SpecError

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], values: Json, prefix: str) -> M:
    """Build `model`, or raise a SpecError whose fields start with `prefix`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise SpecError([_problem(model, detail, prefix) for detail in error.errors()]) from None


def merged(base: Json, changes: Json) -> Json:
    """`base` with `changes` laid over it, section by section."""
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result


def nested(key: str, value: object) -> Json:
    """From "a.b" and 1 to {"a": {"b": 1}}."""
    first, dot, rest = key.partition(".")
    return {first: nested(rest, value) if dot else value}


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or lists them where none is near."""
    choices = sorted(known)
    if near := difflib.get_close_matches(word[:200].lower(), choices, n=1):
        return f"Did you mean '{near[0]}'?"
    return f"Use one of: {', '.join(choices)}." if choices else "Remove it."


def listed(names: list[str], most: int = 20) -> str:
    """For a message: the first few names."""
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def _problem(model: type[BaseModel], detail: ErrorDetails, prefix: str) -> tuple[str, str]:
    field = ".".join((prefix, *map(str, detail["loc"])))
    path = tuple(part for part in detail["loc"] if isinstance(part, str))
    fields = dict(_fields(model))
    if detail["type"] == "extra_forbidden":
        siblings = [known[-1] for known in fields if known[:-1] == path[:-1]]
        elsewhere = [".".join(known) for known in fields if known[-1] == path[-1]]
        return field, "Unknown key. " + (
            f"Did you mean '{elsewhere[0]}'?" if elsewhere else suggestion(path[-1], siblings)
        )
    if detail["type"] == "string_pattern_mismatch" and fields.get(path):
        return field, f"Not a valid name. Expected: {fields[path]}"
    return field, detail["msg"].removeprefix("Value error, ").rstrip(".") + "."


def _fields(model: type[BaseModel], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str | None]]:
    for name, info in model.model_fields.items():
        name = info.alias or name
        yield (*path, name), info.description
        for kind in (info.annotation, *get_args(info.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from _fields(kind, (*path, name))


def value_at(spec: Json, key: str) -> object:
    """The value under a dotted key, or None."""
    value: object = spec
    for name in key.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value

"""Specs and options from a file and from KEY=VALUE arguments."""

import json
import unicodedata
from pathlib import Path
from typing import Annotated, Any

import json5
import typer
from ruamel.yaml import YAML, YAMLError

from tuneyard.errors import TuneyardError
from tuneyard.records import Json

SpecFile = Annotated[Path | None, typer.Option("--spec", metavar="FILE", help="A spec in YAML or JSON.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", "-s", metavar="KEY=VALUE", help="One setting, such as train.epochs=5. Wins over --spec."),
]


def build_spec(file: Path | None, overrides: list[str] | None, preset: str | None, base: Json | None = None) -> Json:
    spec = read_mapping(file) if file else dict(base or {})
    if preset:
        spec["preset"] = preset
    return assigned(spec, overrides)


def assigned(values: Json, assignments: list[str] | None) -> Json:
    """`values` with each dotted KEY set. A VALUE is JSON where it parses as JSON, and otherwise text."""
    for assignment in assignments or []:
        key, equals, text = assignment.partition("=")
        *sections, last = (part.strip() for part in key.split("."))
        if not equals or not all((*sections, last)):
            raise TuneyardError(f"{assignment!r} is not KEY=VALUE. Write it like train.epochs=5.")
        section = values
        for name in sections:
            # A copy, because YAML's anchors can make two sections one object.
            section[name] = dict(section[name]) if isinstance(section.get(name), dict) else {}
            section = section[name]
        section[last] = _value(text.strip())
    return values


def read_mapping(file: Path) -> Json:
    """A .json file may have comments and trailing commas. Any other is read as YAML 1.2, which includes plain JSON."""
    raw, is_json = file.read_bytes(), file.suffix.lower() == ".json"
    try:
        text = unicodedata.normalize("NFC", raw.decode(json.detect_encoding(raw)))
        values = json5.loads(text, allow_duplicate_keys=False) if is_json else YAML(typ="safe", pure=True).load(text)
        values = json.loads(json.dumps(values, default=str))  # Turns YAML's dates back into text.
    except UnicodeDecodeError:
        raise TuneyardError(f"{file} is not Unicode text. Save it as UTF-8.") from None
    except (ValueError, TypeError, RecursionError, YAMLError) as error:
        raise TuneyardError(f"{file} is not valid {'JSON' if is_json else 'YAML'}. Correct it there: {error}") from None
    if values is not None and not isinstance(values, dict):
        raise TuneyardError(f"{file} must hold keys and values, such as `preset: fast`.")
    return values or {}


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text

"""Specs and options from a file and from KEY=VALUE arguments."""

import json
import unicodedata
from pathlib import Path
from typing import Annotated, Any

import typer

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
    from models.data.documents import load_json, load_yaml
    from models.data.text import decode_text

    text, guessed = decode_text(file.read_bytes(), _code_page)
    if guessed:
        typer.echo(f"{file} was read as {guessed}. Save it as UTF-8 if names look wrong.", err=True)
    text = unicodedata.normalize("NFC", text)
    try:
        try:
            values = load_json(text, object_pairs_hook=_without_repeats)
        except json.JSONDecodeError:
            # The round trip turns YAML's dates back into text.
            values = json.loads(json.dumps(load_yaml(text, typed=True), default=str))
    except (ValueError, TypeError, RecursionError) as error:
        raise TuneyardError(f"{file} is not valid YAML or JSON ({error}). Correct it there.") from None
    if values is not None and not isinstance(values, dict):
        raise TuneyardError(f"{file} must hold keys and values, such as `preset: fast`.")
    return values or {}


def _code_page(raw: bytes) -> str:
    """Without the detector, which the API's image lacks."""
    from models.data.code_pages import OF_TEXT, fitting_page, unusual_words

    return fitting_page(unusual_words(raw), OF_TEXT) or OF_TEXT[0]


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    values: Json = {}
    for key, value in pairs:
        if key in values and values[key] != value:
            raise ValueError(f"`{key}` is given twice; keep one")
        values[key] = value
    return values


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text

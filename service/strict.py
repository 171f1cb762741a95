"""Refuses input that would be misread, or that a database can't hold, before any handler sees it."""

import json
import math
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from multipart import parse_options_header

from models.core.validation import suggestion
from service.problems import Problem, invalid
from store.values import check_characters

MAX_INTEGER = 2**63 - 1


def check_names(given: Iterable[str], known: Iterable[str], kind: str) -> None:
    """A misspelt or repeated name is refused: ignoring `dryrun=true` would start a job."""
    known = list(known)
    for name, count in Counter(given).items():
        if name not in known:
            raise invalid((name, f"Unknown {kind}. {suggestion(name, known)}"))
        if count > 1:
            raise invalid((name, "Given more than once. Keep one."))


def parse_json(text: bytes | str, max_depth: int, field: str = "") -> dict[str, Any]:
    """The JSON object in `text`, which is the request's body or the named form field."""
    where = field or "body"
    try:
        value = json.loads(text, object_pairs_hook=_without_repeats, parse_int=_integer)
    except RecursionError:
        raise _too_deep(where, max_depth) from None
    except ValueError as error:
        raise invalid((where, f"Not valid JSON: {error}."), code="invalid_json") from None
    if not isinstance(value, dict):
        raise invalid((where, "Must be a JSON object."))
    _check_value(value, (field,) if field else (), max_depth)
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise invalid((key, "Given more than once in one object. Merge the two."))
    return value


def _integer(digits: str) -> int:
    # Any long run of digits is refused later, with its field's name, so it needn't be converted.
    return int(digits[:21])


def _check_value(value: Any, path: tuple[str, ...], max_depth: int) -> None:
    if len(path) > max_depth:
        raise _too_deep(".".join(path), max_depth)
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_value(key, (*path, str(key)), max_depth)
            _check_value(item, (*path, str(key)), max_depth)
    elif isinstance(value, str):
        check_characters(".".join(path), value)
    elif isinstance(value, int) and abs(value) > MAX_INTEGER:
        raise invalid((".".join(path), "Too large a number. Whole numbers must fit in 64 bits."))
    elif isinstance(value, float) and not math.isfinite(value):
        raise invalid((".".join(path), "Must be a finite number."))


def _too_deep(field: str, max_depth: int) -> Problem:
    return invalid((field, f"Nested more than {max_depth} levels deep (TUNEYARD_MAX_JSON_DEPTH). No setting is."))


class StrictRoute(APIRoute):
    """Applies these checks to a route's path, query and JSON body."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        known = [field.alias for field in self.dependant.query_params]

        async def checked(request: Request) -> Response:
            check_names((name for name, _ in request.query_params.multi_items()), known, "query parameter")
            for name, value in (*request.query_params.items(), *request.path_params.items()):
                check_characters(name, value)
            if self.body_field:
                if parse_options_header(request.headers.get("content-type", ""))[0] != "application/json":
                    raise Problem(415, "unsupported_media_type", "Send JSON, with `Content-Type: application/json`.")
                parse_json(await request.body(), request.app.state.context.store.settings.max_json_depth)
            return await handler(request)

        return checked

"""Serves the web page's files."""

from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_FOLDER = Path(__file__).with_name("web")
_POLICY = (
    "default-src 'self'",
    "img-src 'self' blob:",  # Pictures need the key, so scripts fetch them.
    "object-src 'none'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # The browser then refuses to parse any string as HTML.
)
# Without no-cache, a browser could mix the modules of two releases.
_HEADERS = {"Content-Security-Policy": "; ".join(_POLICY), "Cache-Control": "no-cache"}


class _Files(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def add_page(app: FastAPI) -> None:
    app.add_api_route("/", _page, include_in_schema=False)
    app.mount("/web", _Files(directory=_FOLDER))


async def _page() -> Response:
    return FileResponse(_FOLDER / "index.html", headers=_HEADERS)

"""A job's log, curves and artifacts."""

from itertools import chain, islice
from pathlib import PurePosixPath
from typing import Annotated
from urllib.parse import quote

from fastapi import Header, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from werkzeug.http import parse_etags, parse_range_header

from service.context import Caller, JobId
from service.parameters import keyed_router
from service.problems import Problem, documented
from store import blobs, outputs
from store.outputs import CurvePoint
from store.paging import Page
from store.records import Record
from store.values import Json

router = keyed_router("jobs")

# Anything else is opaque bytes, so that no artifact can run as a page of this site.
_MEDIA_TYPES = {".json": "application/json", ".zip": "application/zip", ".png": "image/png", ".jpg": "image/jpeg"}
_BYTES: Json = {"content": {"*/*": {}}}
_ARTIFACT = "/v1/jobs/{job_id}/artifacts/{name}"


class Artifact(Record):
    name: str
    size: int
    sha256: str


@router.get("/v1/jobs/{job_id}/logs", response_class=PlainTextResponse)
def get_log(caller: Caller, job_id: JobId) -> Response:
    """What all attempts have printed so far."""
    return StreamingResponse(outputs.log(caller.store, caller.project_id, job_id), media_type="text/plain")


@router.get("/v1/jobs/{job_id}/metrics")
def get_curves(caller: Caller, job_id: JobId) -> Page[CurvePoint]:
    """Losses, the learning rate and validation scores, in order of step."""
    return Page(items=outputs.curves(caller.store, caller.project_id, job_id))


@router.get("/v1/jobs/{job_id}/artifacts")
def list_artifacts(caller: Caller, job_id: JobId) -> Page[Artifact]:
    """Empty until the job has succeeded, or has failed a gate."""
    found = outputs.artifacts(caller.store, caller.project_id, job_id)
    return Page(items=[Artifact(name=name, size=blob.size, sha256=blob.sha256) for name, blob in found.items()])


@router.head(_ARTIFACT, include_in_schema=False)
@router.get(
    _ARTIFACT,
    response_class=Response,
    responses={200: _BYTES, 206: _BYTES, 304: {}, **documented(416, 500)},
)
def download_artifact(
    caller: Caller,
    request: Request,
    job_id: JobId,
    name: str,
    wanted: Annotated[str | None, Header(alias="Range", description="One range, such as bytes=1000-.")] = None,
    if_range: Annotated[str | None, Header(alias="If-Range")] = None,
    if_none_match: Annotated[str | None, Header(alias="If-None-Match")] = None,
) -> Response:
    """The bytes, streamed and checked on the way. The `ETag` is their SHA-256."""
    blob = outputs.artifact(caller.store, caller.project_id, job_id, name)
    etag = f'"{blob.sha256}"'
    headers = {"ETag": etag, "Accept-Ranges": "bytes", "Cache-Control": "private, no-cache"}
    if parse_etags(if_none_match).contains_weak(blob.sha256):
        return Response(status_code=304, headers=headers)
    part = _wanted_range(wanted, blob.size) if if_range in (None, etag) else None
    if part:
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{blob.size}"
    span = part or range(blob.size)
    headers["Content-Length"] = str(len(span))
    plain = quote(name, safe="")
    # curl reads only `filename`, and only `filename*` can hold every name.
    headers["Content-Disposition"] = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{plain}"
    chunks = iter(()) if request.method == "HEAD" else blobs.read(caller.store, blob, span.start, span.stop)
    # Read the first chunk now, while a failure can still become an error response.
    content = chain(list(islice(chunks, 1)), chunks)
    media_type = _MEDIA_TYPES.get(PurePosixPath(name).suffix, "application/octet-stream")
    return StreamingResponse(content, 206 if part else 200, headers, media_type)


def _wanted_range(header: str | None, size: int) -> range | None:
    """The bytes asked for, or None for all: a server may ignore a malformed or multiple range."""
    parsed = parse_range_header(header)
    if not parsed or parsed.units != "bytes" or len(parsed.ranges) != 1:
        return None
    if not (wanted := range(size)[slice(*parsed.ranges[0])]):
        headers = {"Content-Range": f"bytes */{size}"}
        raise Problem(416, "range_not_satisfiable", f"The artifact has {size} bytes.", headers=headers)
    return wanted

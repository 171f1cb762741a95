"""A few of a dataset's samples, with their labels drawn."""

from typing import Annotated

from fastapi import Header, Response
from werkzeug.http import parse_etags

from service.context import Caller
from service.parameters import keyed_router
from service.problems import documented
from store import blobs, previews
from store.paging import Page
from store.records import Record
from store.values import storable

router = keyed_router("datasets")

_JPEG = "image/jpeg"


class Sample(Record):
    key: str
    """Its name in the dataset, as findings and reports give it."""
    split: str
    classes: list[str]
    """Those in its label."""
    picture: str
    """The name of its picture."""


@router.get("/v1/datasets/{dataset_id}/samples", responses=documented(500))
def list_samples(caller: Caller, dataset_id: str) -> Page[Sample]:
    """Up to 12, spread over classes and splits. Empty unless the dataset is ready and its check drew some."""
    rows = previews.listed(caller.store, caller.project_id, dataset_id)
    texts = ({"key": storable(row["key"]), "classes": list(map(storable, row["classes"]))} for row in rows)
    return Page(items=[Sample.model_validate(row | text) for row, text in zip(rows, texts, strict=True)])


@router.get(
    "/v1/datasets/{dataset_id}/samples/{name}",
    response_class=Response,
    responses={200: {"content": {_JPEG: {}}}, 304: {}, **documented(500)},
)
def get_sample_picture(
    caller: Caller,
    dataset_id: str,
    name: str,
    if_none_match: Annotated[str | None, Header(alias="If-None-Match")] = None,
) -> Response:
    """A small JPEG. The `ETag` is its SHA-256."""
    blob = previews.picture(caller.store, caller.project_id, dataset_id, name)
    headers = {"ETag": f'"{blob.sha256}"', "Cache-Control": "private, no-cache"}
    if parse_etags(if_none_match).contains_weak(blob.sha256):
        return Response(status_code=304, headers=headers)
    return Response(b"".join(blobs.read(caller.store, blob)), headers=headers, media_type=_JPEG)

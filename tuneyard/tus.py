"""Sends an archive by tus 1.0, and after a cut goes on from the last byte that the service has stored."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import httpx

from tuneyard.errors import ApiError, TuneyardError
from tuneyard.transport import Transport
from tuneyard.upload import BLOCK_BYTES, Archive, FileChanged, OnBytes

_TUS = {"Tus-Resumable": "1.0.0"}
# A proxy that buffers requests passes on nothing of one that is cut, so none is very long.
_REQUEST_BLOCKS = 64


def send(transport: Transport, archive: Archive, key: str, on_progress: OnBytes | None) -> str:
    """The id of a finished upload. One that was begun with the same `key`, by any process, is resumed."""
    headers = {
        **_TUS,
        "Upload-Length": str(archive.size),
        "Upload-Metadata": f"filename {base64.b64encode(archive.name.encode()).decode()}",
        "Idempotency-Key": key,
    }
    created = transport.retrying(lambda: transport.http.post("/v1/uploads", headers=headers))
    id: str = created.headers["Location"].rpartition("/")[2]
    sender = _Sender(transport.http, f"/v1/uploads/{id}", archive, on_progress or (lambda *_: None))
    try:
        transport.retrying(sender.send_rest, progress=lambda: sender.offset)
    except FileChanged:
        with suppress(TuneyardError, httpx.TransportError):  # It can never be finished. Otherwise it expires.
            transport.http.delete(sender.route, headers=_TUS)
        raise
    return id


class _Sender:
    def __init__(self, http: httpx.Client, route: str, archive: Archive, on_progress: OnBytes) -> None:
        self.route = route
        self.offset = 0
        """What the service has acknowledged."""
        self._http = http
        self._archive = archive
        self._on_progress = on_progress

    def send_rest(self) -> None:
        while True:
            self.offset = int(self._http.head(self.route, headers=_TUS).headers["Upload-Offset"])
            self._on_progress(self.offset, self._archive.size)
            try:
                return self._patch(self._archive.blocks(self.offset))
            except ApiError as error:
                # A request that was cut, or another process with the same files, has stored more meanwhile.
                if error.code != "wrong_offset":
                    raise

    def _patch(self, blocks: Iterator[bytes]) -> None:
        while left := self._archive.size - self.offset:
            headers = {
                **_TUS,
                "Upload-Offset": str(self.offset),
                "Content-Type": "application/offset+octet-stream",
                "Content-Length": str(min(left, _REQUEST_BLOCKS * BLOCK_BYTES)),
            }
            body = self._reporting(islice(blocks, _REQUEST_BLOCKS))
            self.offset = int(self._http.patch(self.route, content=body, headers=headers).headers["Upload-Offset"])

    def _reporting(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        sent = self.offset
        for block in blocks:
            yield block
            sent += len(block)
            self._on_progress(sent, self._archive.size)

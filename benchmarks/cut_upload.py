"""Cuts a 1 GB upload three times, once by killing the API: with our client, and with tus's own.

python -m benchmarks.cut_upload [--megabytes 1000]

A proxy makes the cuts, and reads the offsets in the requests and the replies. Blobs are in Postgres.
"""

import argparse
import hashlib
import json
import os
import re
import socket
import socketserver
import struct
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import httpx
from tusclient.client import TusClient

from benchmarks.polling import api_alone
from benchmarks.targets import Verdicts, exactly
from store import blobs
from store.handle import Store
from store.settings import Settings
from tests.support.service import Service
from tuneyard import Client

_OFFSET = re.compile(rb"upload-offset: (\d+)", re.IGNORECASE)


class CuttingProxy(socketserver.ThreadingTCPServer):
    """Resets the connection at a quarter and at three quarters of the upload, and kills the API halfway."""

    daemon_threads = True

    def __init__(self, api: Service, size: int) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.cuts = [(size // 4, False), (size // 2, True), (size * 3 // 4, False)]
        self.sent = self.acknowledged = self.sent_again = self.forgotten = 0
        self.addresses = set[bytes]()
        self._api = api

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, client: socket.socket, _: object) -> None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", httpx.URL(self._api.url).port)) as server:
            replies = threading.Thread(target=self._pass_replies, args=(server, client), daemon=True)
            replies.start()
            try:
                self._pass_requests(client, server)
            finally:
                server.shutdown(socket.SHUT_RDWR)
                replies.join()

    def _pass_requests(self, client: socket.socket, server: socket.socket) -> None:
        position = 0
        while data := client.recv(2**18):
            if data.startswith(b"PATCH "):
                self.addresses.add(data.split(maxsplit=2)[1])
                position = int(_OFFSET.search(data)[1])
                self.sent_again += max(0, self.acknowledged - position)
            server.sendall(data)
            position += len(data)
            self.sent += len(data)
            if self.cuts and position >= self.cuts[0][0]:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                if self.cuts.pop(0)[1]:
                    self._api.kill()
                    self._api.start()
                return

    def _pass_replies(self, server: socket.socket, client: socket.socket) -> None:
        with suppress(OSError):
            while data := server.recv(2**16):
                if told := _OFFSET.search(data):
                    self.forgotten += max(0, self.acknowledged - int(told[1]))
                    self.acknowledged = max(self.acknowledged, int(told[1]))
                client.sendall(data)
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)


def with_our_client(url: str, key: str, path: Path) -> str:
    with Client(url, key) as client:
        return client.upload_dataset(path, "classification").id


def with_tuspy(url: str, key: str, path: Path) -> str:
    headers = {"Authorization": f"Bearer {key}"}
    with path.open("rb") as file:
        options = {"chunk_size": path.stat().st_size // 7, "retries": 120, "retry_delay": 0.5}
        uploader = TusClient(f"{url}/v1/uploads", headers).uploader(file_stream=file, **options)
        uploader.upload()
    form = {"task": "classification", "upload_id": uploader.url.rpartition("/")[2]}
    reply = httpx.post(f"{url}/v1/datasets", data=form, headers=headers, timeout=60, trust_env=False)
    return reply.raise_for_status().json()["id"]


def trial(api: Service, key: str, upload: Callable[[str, str, Path], str], megabytes: int) -> dict[str, float]:
    """The API must have no worker, which would check the archive and free it."""
    path, sent, stored = api.home.with_name("random.zip"), hashlib.sha256(), hashlib.sha256()
    with path.open("wb") as file:
        for _ in range(megabytes):
            sent.update(block := os.urandom(10**6))
            file.write(block)
    with CuttingProxy(api, megabytes * 10**6) as proxy:
        began = time.perf_counter()
        dataset_id = upload(proxy.url, key, path)
        seconds = time.perf_counter() - began
    with closing(Store(Settings(home=api.home, **api.settings))) as store:
        with store.db.read() as db:
            parts = blobs.owned(db, dataset_id, blobs.Role.UPLOAD)
        for name in sorted(parts):
            for chunk in blobs.read(store, parts[name]):
                stored.update(chunk)
    return {
        "cuts": 3 - len(proxy.cuts),
        "bytes_acknowledged": proxy.acknowledged,
        "acknowledged_bytes_sent_again": proxy.sent_again,
        "acknowledged_bytes_forgotten": proxy.forgotten,
        "stored_whole": stored.digest() == sent.digest(),
        "megabytes_sent": round(proxy.sent / 1e6, 1),
        "seconds": round(seconds, 1),
    }


def expected(megabytes: int) -> dict[str, float]:
    lost = {"acknowledged_bytes_sent_again": 0, "acknowledged_bytes_forgotten": 0}
    return {"cuts": 3, "bytes_acknowledged": megabytes * 10**6, **lost, "stored_whole": True}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1000)
    megabytes, verdicts = parser.parse_args().megabytes, Verdicts()
    for name, upload in {"Our client": with_our_client, "tuspy": with_tuspy}.items():
        with verdicts.trial(name), TemporaryDirectory() as scratch, api_alone(Path(scratch, "api")) as (api, key):
            figures = trial(api, key, upload, megabytes)
            print(name, json.dumps(figures))
            for figure, value in expected(megabytes).items():
                verdicts.check(f"{name}: {figure.replace('_', ' ')}", figures[figure], exactly(value))
    verdicts.conclude()


if __name__ == "__main__":
    main()

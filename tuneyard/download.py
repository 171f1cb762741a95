"""Downloads that resume, are checked against their hash, and appear whole or not at all."""

import hashlib
import os
import secrets
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryFile
from typing import BinaryIO

import httpx

from tuneyard.errors import CorruptDownload, TuneyardError
from tuneyard.records import Artifact
from tuneyard.transport import Transport
from tuneyard.upload import OnBytes


def file_name(artifact: Artifact) -> str:
    """The artifact's name, once it is known to be a plain file name on every system."""
    name = artifact.name
    if not name or name.startswith(".") or not name.isprintable() or ":" in name or PureWindowsPath(name).name != name:
        raise TuneyardError(f"The service offered an artifact named {name!r}, which is not a plain file name.")
    return name


def check_writable(folder: Path) -> Path:
    """Raise OSError unless files can be made in `folder`. Returns it, or its nearest parent that exists."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    TemporaryFile(dir=nearest).close()
    return nearest


def download(transport: Transport, route: str, artifact: Artifact, target: Path, on_progress: OnBytes | None) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".tuneyard-{secrets.token_hex(8)}.part")
    try:
        with partial.open("x+b") as file:
            transport.retrying(
                lambda: _fetch_rest(transport.http, route, artifact, file, on_progress), progress=file.tell
            )
            file.seek(0)
            if (digest := hashlib.file_digest(file, "sha256").hexdigest()) != artifact.sha256:
                raise CorruptDownload(
                    f"{artifact.name} arrived with SHA-256 {digest}, not {artifact.sha256}, and was not saved. "
                    "Try again; if that fails too, the stored copy is damaged."
                )
            os.fsync(file.fileno())
        return partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _fetch_rest(http: httpx.Client, route: str, artifact: Artifact, file: BinaryIO, report: OnBytes | None) -> None:
    resuming = 0 < file.tell() < artifact.size
    with http.stream("GET", route, headers={"Range": f"bytes={file.tell()}-"} if resuming else {}) as response:
        if response.status_code != httpx.codes.PARTIAL_CONTENT:
            file.seek(0)
            file.truncate()
        for piece in response.iter_bytes():
            file.write(piece)
            if file.tell() > artifact.size:
                return  # the hash can't match, and an endless reply must not fill the disk
            if report:
                report(file.tell(), artifact.size)

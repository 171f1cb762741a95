"""Bringing what a job reads to the local disk: its dataset, the models that it works on, and its checkpoint."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import BinaryIO

from models.core.contract import MODEL_FILE, ONNX_FILE, TRAINED_ON_FILE, DatasetFiles
from models.core.errors import JobError
from store import roots
from store.blobs import Role
from store.errors import CorruptBlob
from store.values import storable
from workers.context import AttemptContext
from workers.layout import ListedFile, read_listing
from workers.transfer import LocalFile, Transfer, in_batches

MODELS = (MODEL_FILE, ONNX_FILE)


def fetch_dataset(context: AttemptContext) -> None:
    dataset, layout, transfer = context.dataset(), context.layout, context.transfer
    folder_at = cache(context.folder_at)
    fetch_index(context, dataset.id, layout.folder)
    place = DatasetFiles(layout.manifest, layout.files).path
    for batch in in_batches(read_listing(layout.listing), lambda file: file.size):
        context.lease.check()
        files = {file: LocalFile(place(file.sha256), file.sha256, file.size) for file in batch}
        for shard in {file.path.parent for file in files.values()}:
            shard.mkdir(exist_ok=True)
        missing = []
        for listed, local in files.items():
            if not listed.stored:
                _copy_unchanged(transfer, folder_at(listed.folder or dataset.path), listed, local)
            elif not transfer.from_cache(local):
                missing.append(local.sha256)
        if missing:
            transfer.fetch({place(name): blob for name, blob in transfer.owned(dataset.id, Role.FILE, missing).items()})
        context.reports.stage("fetching")


def fetch_index(context: AttemptContext, dataset_id: str, folder: Path) -> None:
    """A dataset's manifest, and the listing of its files."""
    folder.mkdir(exist_ok=True)
    index = context.transfer.owned(dataset_id, Role.INDEX, [context.layout.manifest.name, context.layout.listing.name])
    context.transfer.fetch({folder / name: blob for name, blob in index.items()})


def fetch_model(context: AttemptContext, job_id: str | None, folder: Path) -> None:
    if job_id:
        folder.mkdir()
        found = context.transfer.owned(job_id, Role.ARTIFACT, [*MODELS, TRAINED_ON_FILE])
        # An encrypted model bypasses the cache, which would keep it unencrypted.
        bring = context.transfer.download if any(blob.key_id for blob in found.values()) else context.transfer.fetch
        bring({folder / name: blob for name, blob in found.items()})


def fetch_checkpoint(context: AttemptContext) -> None:
    if context.lease.job.attempt == 1:
        return
    stored = context.transfer.owned(context.lease.job.id, Role.CHECKPOINT)
    files = {context.layout.checkpoints / name: blob for name, blob in stored.items()}
    try:
        context.transfer.download(files)
    except CorruptBlob:
        for path in files:
            path.unlink(missing_ok=True)
        context.reports.event(
            "checkpoint_damaged", "The stored checkpoint is damaged, so the job starts over.", "warning"
        )


def _copy_unchanged(transfer: Transfer, folder: Path, listed: ListedFile, local: LocalFile) -> None:
    """Jobs read a copy, so a file that changes while one runs can't reach it."""
    with _open(folder, listed) as source:
        found = os.fstat(source.fileno())
        if found.st_size != listed.size:
            raise _changed(listed, "has changed since the dataset was checked")
        if found.st_mtime_ns == listed.modified_ns and transfer.from_cache(local):
            return
        digest = hashlib.sha256()
        with local.path.open("wb") as out:
            for piece in transfer.pieces(source.read):
                digest.update(piece)
                out.write(piece)
    if digest.hexdigest() != listed.sha256:
        raise _changed(listed, "has changed since the dataset was checked")
    transfer.to_cache(local)


def _open(folder: Path, listed: ListedFile) -> BinaryIO:
    try:
        return roots.open_inside(folder, listed.path)
    except OSError as error:
        raise _changed(listed, f"can no longer be read ({error.strerror})") from None


def _changed(listed: ListedFile, how: str) -> JobError:
    advice = "Put the file back as it was, or make a new dataset of the folder."
    return JobError("dataset_changed", f"{storable(listed.path)} {how}. {advice}")

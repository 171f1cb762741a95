"""Bringing what a job reads to the local disk: its dataset, the models that it works on, and its checkpoint."""

import hashlib
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import BinaryIO

from models.core.contract import MODEL_FILE, ONNX_FILE, TRAINED_ON_FILE, DatasetFiles
from models.core.errors import JobError
from store import roots
from store.blobs import Blob, Role
from store.errors import CorruptBlob, LeaseLost
from store.values import storable
from workers.context import AttemptContext
from workers.layout import ListedFile, read_listing
from workers.transfer import LocalFile, Transfer, in_batches

MODELS = (MODEL_FILE, ONNX_FILE)


class FileSource:
    """Where the files of a job's dataset come from: the cache, the blob store, or the user's folder."""

    def __init__(self, context: AttemptContext) -> None:
        self._transfer = context.transfer
        self._dataset = context.dataset()
        self._folder_at = cache(context.folder_at)

    def bring(self, batch: Iterable[ListedFile], place: Callable[[str], Path], keep: bool) -> None:
        """Put each file at the `place` of its hash, checked against that. With `keep`, the cache gets them too."""
        transfer, missing, new = self._transfer, [], []
        for listed in batch:
            local = LocalFile(place(listed.sha256), listed.sha256, listed.size)
            if not listed.stored:
                if _copy_unchanged(transfer, self._folder_at(listed.folder or self._dataset.path), listed, local):
                    new.append(local)
            elif not transfer.from_cache(local):
                missing.append(local.sha256)
                new.append(local)
        if missing:
            found = transfer.owned(self._dataset.id, Role.FILE, missing)
            if len(found) < len(missing):
                raise LeaseLost  # A dataset can be deleted only once its jobs have ended.
            transfer.download({place(name): blob for name, blob in found.items()})
        for local in new if keep else ():
            transfer.to_cache(local)


def fetch_dataset(context: AttemptContext) -> DatasetFiles:
    """All of a dataset's files, once its index is here."""
    source, files = FileSource(context), DatasetFiles(context.layout.manifest, context.layout.files)
    for batch in in_batches(read_listing(context.layout.listing), lambda file: file.size):
        context.lease.check()
        for shard in {files.path(file.sha256).parent for file in batch}:
            shard.mkdir(exist_ok=True)
        source.bring(batch, files.path, keep=True)
        context.reports.stage("fetching")
    return files


def index_of(context: AttemptContext, dataset_id: str) -> dict[str, Blob]:
    """A dataset's manifest, and the listing of its files."""
    return context.transfer.owned(dataset_id, Role.INDEX, [context.layout.manifest.name, context.layout.listing.name])


def fetch_index(context: AttemptContext, dataset_id: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    context.transfer.fetch({folder / name: blob for name, blob in index_of(context, dataset_id).items()}, dataset_id)


def model_of(context: AttemptContext, job_id: str | None) -> dict[str, Blob]:
    return context.transfer.owned(job_id, Role.ARTIFACT, [*MODELS, TRAINED_ON_FILE]) if job_id else {}


def fetch_model(context: AttemptContext, job_id: str | None, folder: Path) -> None:
    if job_id:
        folder.mkdir()
        wanted = {folder / name: blob for name, blob in model_of(context, job_id).items()}
        if any(blob.key_id for blob in wanted.values()):  # The cache would keep an encrypted model unencrypted.
            context.transfer.download(wanted)
        else:
            context.transfer.fetch(wanted, job_id)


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


def _copy_unchanged(transfer: Transfer, folder: Path, listed: ListedFile, local: LocalFile) -> bool:
    """Jobs read a copy, so a file that changes while one runs can't reach it. False if the cache had one."""
    with _open(folder, listed) as source:
        found = os.fstat(source.fileno())
        if found.st_size != listed.size:
            raise _changed(listed, "has changed since the dataset was checked")
        if found.st_mtime_ns == listed.modified_ns and transfer.from_cache(local):
            return False
        digest = hashlib.sha256()
        with local.path.open("wb") as out:
            for piece in transfer.pieces(source.read):
                digest.update(piece)
                out.write(piece)
    if digest.hexdigest() != listed.sha256:
        raise _changed(listed, "has changed since the dataset was checked")
    return True


def _open(folder: Path, listed: ListedFile) -> BinaryIO:
    try:
        return roots.open_inside(folder, listed.path)
    except OSError as error:
        raise _changed(listed, f"can no longer be read ({error.strerror})") from None


def _changed(listed: ListedFile, how: str) -> JobError:
    advice = "Put the file back as it was, or make a new dataset of the folder."
    return JobError("dataset_changed", f"{storable(listed.path)} {how}. {advice}")

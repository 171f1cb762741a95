"""The supervisor's part of a dataset check: fetch the archive, have it checked, and store what is in it."""

import json
from contextlib import suppress
from functools import partial

from models.core.errors import DataError
from store import previews
from store.blobs import Role
from store.datasets import ARCHIVE
from store.errors import CorruptBlob, LeaseLost
from workers.assignment import Assignment, Ending
from workers.inputs import fetch_index
from workers.layout import CHECKED, read_listing
from workers.transfer import Local, in_batches


def run_check(work: Assignment) -> Ending:
    dataset, layout, settings = work.dataset(), work.layout, work.settings
    if archive := work.transfer.owned(dataset.id, Role.UPLOAD).get(ARCHIVE):
        work.transfer.download({layout.archive: archive})
    elif dataset.path is None and not dataset.options.get("remove"):
        raise LeaseLost  # The dataset has just been deleted.
    if base := dataset.base_id and work.dataset(dataset.base_id):
        fetch_index(work, base.id, layout.base_manifest.parent)
        _fetch_previews(work, base.id)
    order = {
        "folder": str(layout.folder),
        "source": dataset.path and str(work.folder_at(dataset.path)),
        "base": base and {"folder": base.path},
        "task": dataset.task,
        "format": dataset.format,
        "options": dataset.options,
        "limits": {
            "unpacked_bytes": settings.max_unpacked_bytes,
            "entries": settings.max_entries,
            "image_pixels": settings.max_image_pixels,
        },
    }
    finish = work.lease.attempt.finish_check
    try:
        verdict = work.supervise(order)
    except DataError as error:
        cause = {"code": error.code, "message": error.message}
        return partial(finish, [{"severity": "error", "file": error.file, **cause}], error=cause)
    if "error" not in verdict:
        _store_files(work, verdict["size"], dataset.base_id)
        _store_previews(work)
        index = work.transfer.stage([layout.manifest, layout.listing])
        verdict["sha256"] = index[layout.manifest.name].sha256
    return partial(finish, **verdict)


def _fetch_previews(work: Assignment, base_id: str) -> None:
    """A version of a dataset reuses its base's previews for the samples that are unchanged."""
    folder, index = work.layout.base_previews, work.transfer.owned(base_id, Role.INDEX)
    folder.mkdir()
    pictures = {folder / name: blob for name, blob in index.items() if name.endswith(previews.PICTURE_SUFFIX)}
    with suppress(CorruptBlob):
        work.transfer.download(pictures)


def _store_previews(work: Assignment) -> None:
    listing = work.layout.preview_list
    if listing.exists():
        pictures = {work.layout.previews / row["picture"] for row in json.loads(listing.read_bytes())}
        work.transfer.stage([*pictures, listing.rename(listing.with_name(previews.LIST))])


def _store_files(work: Assignment, total: int, base_id: str | None) -> None:
    done = 0
    stored = (file for file in read_listing(work.layout.listing) if file.stored)
    for batch in in_batches(stored, lambda file: file.size):
        files = {file.sha256: Local(work.layout.files / file.sha256, file.sha256, file.size) for file in batch}
        absent = [name for name in files if not (work.layout.files / name).exists()]
        if base_id and (kept := work.transfer.owned(base_id, Role.FILE, absent)):
            work.lease.patiently(partial(work.lease.attempt.share, Role.FILE, kept))
            done += sum(files.pop(name).size for name in kept)
        work.transfer.upload(Role.FILE, files)
        for file in files.values():
            work.transfer.to_cache(file)
            done += file.size
        work.journal.stage("storing", CHECKED + (1 - CHECKED) * done / max(1, total))

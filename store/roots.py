"""Datasets that stay in a folder on the server, and the data roots that they can't leave."""

import errno
import os
import stat
from pathlib import Path
from typing import BinaryIO

from store.errors import Invalid
from store.settings import Settings
from store.values import check_text, storable


def resolve(settings: Settings, path: str, must_exist: bool = False) -> Path:
    """The real path of a folder under a data root. A relative path is looked for under each root in turn.

    The API needn't have the roots mounted, so unless `must_exist`, a path under a missing root is accepted. The
    worker that reads the folder resolves it again.
    """
    check_text("path", path, 4096)
    roots = _real_roots(settings)
    if not roots:
        message = "This service reads no folders. Upload an archive, or have the operator set TUNEYARD_DATA_ROOTS."
        raise Invalid("path", message, "path_not_allowed")
    candidates = [Path(os.path.realpath(root / path)) for root in roots]
    inside = [(real, root) for real in candidates for root in roots if real.is_relative_to(root)]
    if not path or not inside:
        raise Invalid("path", "Name a folder under one of the TUNEYARD_DATA_ROOTS.", "path_not_allowed")
    # os.path.isdir, unlike Path.is_dir, also answers for a name that is too long or can't be reached.
    folders = [real for real, _ in inside if os.path.isdir(real)]  # noqa: PTH112
    if not must_exist:
        folders += [real for real, root in inside if not os.path.exists(root)]  # noqa: PTH110
    if not folders or storable(str(folders[0])) != str(folders[0]):
        message = f"{path} is not a folder that the service can read. To use an archive, upload it as the file."
        raise Invalid("path", message, "path_not_found")
    return folders[0]


def holding(settings: Settings, path: str) -> list[Path]:
    """The data roots that a dataset's stored path lies under, whether or not they are there."""
    return [root for root in _real_roots(settings) if Path(path).is_relative_to(root)]


def is_empty(folder: Path) -> bool:
    """Whether a folder is absent, or as bare as a mount point with nothing mounted."""
    try:
        with os.scandir(folder) as entries:
            return next(entries, None) is None
    except OSError:
        return True


def open_inside(folder: Path, name: str) -> BinaryIO:
    """Open a regular file below a folder that `resolve` gave, following links only as far as they stay in it."""
    real = Path(os.path.realpath(folder / name))
    if not real.is_relative_to(folder):
        raise OSError(errno.EACCES, "it links to a place outside the dataset's folder")
    # Open each part of the path without following links, in case one has become a link since the check above.
    descriptor = os.open("/", os.O_RDONLY)
    try:
        for index, part in enumerate(real.parts[1:], start=2):
            access = os.O_RDONLY if index == len(real.parts) else getattr(os, "O_PATH", os.O_RDONLY)
            inner = os.open(part, access | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "it is no longer a regular file")
        return os.fdopen(descriptor, "rb")
    except OSError:
        os.close(descriptor)
        raise


def _real_roots(settings: Settings) -> list[Path]:
    return [Path(os.path.realpath(root)) for root in settings.folder_roots]

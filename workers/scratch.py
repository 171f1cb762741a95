"""A worker's folder of running attempts. Its lock tells the next worker on the machine whether its owner is alive."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from store.errors import Misconfigured
from store.values import is_id, new_id
from workers.layout import Layout


class Scratch:
    def __init__(self, home: Path, worker_id: str) -> None:
        self.folder = home / "work" / worker_id
        try:
            home.mkdir(parents=True, exist_ok=True, mode=0o700)
            self.folder.parent.mkdir(exist_ok=True)
            # The folder gets its name once it is locked, so that no other worker deletes it as abandoned.
            unnamed = self.folder.with_suffix(".new")
            unnamed.mkdir()
            self._lock = _lock(unnamed)
            unnamed.rename(self.folder)
        except OSError as error:
            raise Misconfigured(
                f"The worker can't use {home}: {error.strerror}. Set TUNEYARD_HOME to a writable local folder."
            ) from None

    @contextmanager
    def attempt(self) -> Iterator[Layout]:
        layout = Layout(self.folder / new_id())
        try:
            for folder in (layout.files, layout.checkpoints, layout.output):
                folder.mkdir(parents=True)
            yield layout
        finally:
            shutil.rmtree(layout.folder, ignore_errors=True)

    def clear_abandoned(self, on_found: Callable[[str], None]) -> None:
        """Remove the folders of dead workers, after calling `on_found` with each one's id."""
        for folder in self.folder.parent.iterdir():
            if is_id(folder.name) and folder != self.folder:
                with suppress(OSError):
                    os.close(_lock(folder))
                    on_found(folder.name)
                    shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        os.close(self._lock)


def _lock(folder: Path) -> int:
    descriptor = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor

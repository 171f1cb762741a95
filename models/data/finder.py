"""Matches the paths in list files to a dataset's images."""

from collections import defaultdict
from pathlib import PurePosixPath

from models.data.names import printable, split_in
from models.data.scan import Scan


class ImageFinder:
    """Finds the image that a list means, whatever folder its paths start from, and with or without the suffix."""

    def __init__(self, scan: Scan) -> None:
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in scan.image_names:
            self._by_stem[PurePosixPath(name).stem.casefold()].append(name)
        self._indexes: dict[str, dict[tuple[str, ...], list[str]]] = {}

    def find(self, text: str, listing: str, split: str) -> list[str]:
        """The images that fit best. More than one means that the text is ambiguous."""
        written = PurePosixPath(printable(text).strip().strip("\"'").replace("\\", "/"))
        for stem in (written.stem, written.name):
            index = self._index(stem.casefold())
            parts = tuple(part.casefold() for part in written.parts)
            for start in range(len(parts)):
                names = index.get(parts[start:], [])
                # Leading folders that the dataset lacks may be dropped, but none that contradict the image's own.
                if start and not written.is_absolute() and ":" not in parts[0]:
                    names = [name for name in names if len(PurePosixPath(name).parts) == len(parts) - start] or (
                        names if len(self._by_stem[stem.casefold()]) == 1 and len(parts) - start > 1 else []
                    )
                if names:
                    return _closest(names, written, listing, split)
        return []

    def _index(self, stem: str) -> dict[tuple[str, ...], list[str]]:
        if stem not in self._by_stem:
            return {}
        if stem not in self._indexes:
            index = self._indexes[stem] = defaultdict(list)
            for name in self._by_stem[stem]:
                *folders, file = PurePosixPath(name.casefold()).parts
                for start in range(len(folders) + 1):
                    index[(*folders[start:], file)].append(name)
                    index[(*folders[start:], stem)].append(name)
        return self._indexes[stem]


def _closest(names: list[str], written: PurePosixPath, listing: str, split: str) -> list[str]:
    beside = (PurePosixPath(listing).parent / written).as_posix()
    for fits in (beside.__eq__, lambda name: split_in(name) == split, written.as_posix().__eq__):
        if len(names) > 1:
            names = [name for name in names if fits(name)] or names
    return names

"""Finds the data file, such as an image, that a label file belongs to or that a path in a list names."""

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data.images import has_image_suffix
from models.data.names import as_path, before_upload, folders_of, split_in, split_named, stem_of
from models.data.scan import Scan

Place = tuple[str, ...]
"""A file's folders without their role words. images/Valid/1.jpg and labels/val/1.txt both have the place ("val",)."""


@dataclass(frozen=True)
class Naming:
    """How a task's datasets name their files and folders. All of it is applied to names in lower case."""

    noun: str = "image"
    """What findings call a data file."""
    roles: str = ""
    """A pattern for the part of a folder's name that only says what kind of files it holds, such as `labels`."""
    bare_label_stem: Callable[[str], str] = str
    """A label file's stem without what marks it as a label, such as the ending of `1_mask`."""
    bare_data_stem: Callable[[str], str] = str
    """The same for a data file. It is tried last."""
    mirrored: bool = False
    """Whether a label file whose own folders have data files may pair only with those."""
    any_word: bool = False
    """Whether any word of a folder's name may give the split. See `split_in`."""


class FileIndex:
    """A dataset's data files, by default its images.

    Each search returns all the files that fit equally well. More than one means that the name is ambiguous.
    """

    def __init__(self, scan: Scan, files: list[str] | None = None, naming: Naming | None = None) -> None:
        self.scan = scan
        self.files = scan.image_names if files is None else files
        self.naming = naming or Naming()
        self._known = set(self.files)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in sorted(self.files):
            self._by_stem[stem_of(name)].append(name)
        # Numbered files repeat a stem in thousands of folders. These caches keep the searches linear even then.
        self._by_ending = cache(self._index_endings)
        self._by_folder = cache(self._index_folders)
        self._elsewhere = cache(self._search_elsewhere)
        self._place_of_folder = cache(self._without_roles)

    def place(self, name: str) -> Place:
        return self._place_of_folder(posixpath.dirname(name))

    def split_of(self, name: str) -> str:
        """The split that a file's folders name once their role words are gone, as `train_labels` does."""
        return split_in("/".join((*self.place(name), "file")), any_word=self.naming.any_word)

    def paired_with(self, label: str) -> list[str]:
        """The files with a label file's stem: those in the same place, or else the nearest in the same split."""
        stem, place = stem_of(label), self.place(label)
        bare = self.naming.bare_label_stem(stem)
        keys = [key for key in ((stem, False), (bare, False), (bare, True)) if key in self._by_place]
        for key in keys:
            if names := self._by_place[key].get(place):
                return _preferring(names, lambda name: PurePosixPath(name).stem == PurePosixPath(label).stem)
        if self.naming.mirrored and place in self._places:
            return []
        home = self._home(label) if self.naming.mirrored else ""
        for key in keys:
            shared = tuple(folder for folder in place if folder in self._by_folder(key))
            if names := self._elsewhere(key, shared, self.split_of(label), home):
                return names
        return []

    def pair(self, labels: Iterable[str], conflict: str | None = None) -> dict[str, str]:
        """The label file of each data file that has one. Every other label file gets a finding.

        Two label files for one data file make the dataset invalid, with the code `conflict`. Without one, the first
        is used.
        """
        label_of: dict[str, str] = {}
        for label in labels:
            name = self.one(self.paired_with(label), label, PurePosixPath(label).stem)
            if name and label_of.setdefault(name, label) != label:
                message = f"Both {label_of[name]} and {label} could be meant for {name}."
                if conflict:
                    raise DataError(conflict, f"{message} Keep one that holds all its labels.", label)
                self.scan.note("warning", "labelled_twice", label, f"Skipped. {message} Remove one.")
        return label_of

    def one(self, names: list[str], source: str, wanted: str) -> str | None:
        """The only file that a search for `wanted` gave. Otherwise None, with a finding for the label file `source`."""
        if len(names) == 1:
            return names[0]
        noun, skipped = self.naming.noun, f"Skipped the labels of {wanted}"
        if names:
            message = f"{skipped}, which may be {names[0]} or {names[1]}. Rename one of them."
        else:
            message = f"{skipped}, since there is no such {noun}. Add it, or correct the name."
        self.scan.note("warning", f"ambiguous_{noun}" if names else f"missing_{noun}", source, message)
        return None

    def find(self, text: str, source: str, split: str, home: str = "") -> list[str]:
        """The files that a path in the file `source` names. It may start in any folder, and may lack the suffix.

        Of several, those in the folder `home` are preferred, and then those in `split`.
        """
        written = as_path(text)
        if (exact := _relative_to(source, written)) in self._known:
            return [exact]
        parts = tuple(part.casefold() for part in written.parts)
        for stem in filter(self._by_stem.__contains__, (stem_of(written.name), written.name.casefold())):
            for start in range(len(parts)):
                names = self._by_ending(stem).get(parts[start:], [])
                # Leading folders that the dataset lacks may be dropped, but cat/1.jpg must not become dog/1.jpg.
                unique = len(self._by_stem[stem]) == 1 and len(parts) - start > 1
                if start and not (unique or written.is_absolute() or ":" in parts[0]):
                    names = [name for name in names if name.count("/") + 1 == len(parts) - start]
                if names:
                    names = names[bisect_left(names, home) : bisect_left(names, f"{home}\U0010ffff")] or names
                    names = _preferring(names, lambda name: bool(split) and split_in(name) == split)
                    return _preferring(names, written.as_posix().__eq__)
        original = before_upload(written.name) if written.is_absolute() else written.name
        return self.find(original, source, split, home) if original != written.name else []

    def find_moved(self, text: str, source: str, split: str) -> list[str]:
        """Like `find`, but the file may since have been moved to another folder or saved in another image format."""
        written = as_path(text)
        if (exact := _relative_to(source, written)) in self._known:
            return [exact]
        home = self._home(source)
        if len(written.parts) > 1 and (names := self.find(text, source, split, home)):
            return _nearest(names, source)
        # Splits and batches often number their files alike, so those of another can't stand in for a missing file.
        splits = ("", split) if split and split in self._splits else None
        for file in (written.name, written.stem) if has_image_suffix(written.name) else (written.name,):
            names = [name for name in self.find(file, source, split, home) if name.startswith(home)]
            if names := [name for name in names if not splits or self.split_of(name) in splits]:
                return _nearest(names, source)
        return self.find_moved(text.replace("\xa0", " "), source, split) if "\xa0" in text else []

    def with_zeros(self, number: str) -> str:
        """The stem that is this number, since a spreadsheet saves 000007 as 7. Empty if there is none."""
        return self._numbered.get(number.lstrip("0"), "") if number else ""

    def _without_roles(self, folder: str) -> Place:
        rest = (re.sub(self.naming.roles, "", part).strip(" _.-") for part in folders_of(f"{folder}/file"))
        return tuple(split_named(part) or part for part in rest if part)

    def _home(self, source: str) -> str:
        """The deepest folder above `source` that has data files in or below it, as the start of their names."""
        return next((f"{folder}/" for folder in PurePosixPath(source).parents[:-1] if folder in self._folders), "")

    def _search_elsewhere(self, key: tuple[str, bool], folders: Place, split: str, home: str) -> list[str]:
        """A stem's files below `home` that are in no other split. Those whose place has all `folders` are preferred."""
        groups = sorted((self._by_folder(key)[folder] for folder in folders), key=len)
        for names in (set.intersection(*groups) if groups else (), self._by_folder(key)[""]):
            fitting = [name for name in names if name.startswith(home)]
            if fitting := [name for name in fitting if not split or self.split_of(name) in ("", split)]:
                return sorted(fitting)
        return []

    def _index_folders(self, key: tuple[str, bool]) -> dict[str, set[str]]:
        """A stem's files by each folder of their places. All of them are under ""."""
        index = defaultdict(set)
        for place, names in self._by_place[key].items():
            for folder in ("", *place):
                index[folder].update(names)
        return index

    def _index_endings(self, stem: str) -> dict[tuple[str, ...], list[str]]:
        """A stem's files by each ending of their paths, with and without the suffix."""
        index = defaultdict(list)
        for name in self._by_stem[stem]:
            *folders, file = name.casefold().split("/")
            for start in range(len(folders) + 1):
                index[*folders[start:], file].append(name)
                index[*folders[start:], stem].append(name)
        return index

    @cached_property
    def _by_place(self) -> dict[tuple[str, bool], dict[Place, list[str]]]:
        """The files by a stem that their label file may have and whether that is the bare one, and then by place."""
        index: dict[tuple[str, bool], dict[Place, list[str]]] = defaultdict(lambda: defaultdict(list))
        for stem, names in self._by_stem.items():
            bare = self.naming.bare_data_stem(stem)
            for name in names:
                # A label file may keep the data file's suffix, as 1.jpg.txt does.
                for key in {(stem, False), (posixpath.basename(name).casefold(), False), (bare, bare != stem)}:
                    index[key][self.place(name)].append(name)
        return index

    @cached_property
    def _numbered(self) -> dict[str, str]:
        return {stem.lstrip("0"): stem for stem in self._by_stem if stem.isdecimal()}

    @cached_property
    def _places(self) -> set[Place]:
        return set(map(self.place, self.files))

    @cached_property
    def _splits(self) -> set[str]:
        return set(map(self.split_of, self.files))

    @cached_property
    def _folders(self) -> set[PurePosixPath]:
        return {folder for name in self.files for folder in PurePosixPath(name).parents}


def _relative_to(source: str, path: PurePosixPath) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(source), path))


def _preferring(names: list[str], fits: Callable[[str], bool]) -> list[str]:
    return list(filter(fits, names)) or names if len(names) > 1 else names


def _nearest(names: list[str], source: str) -> list[str]:
    """Those that share the most leading folders with `source`."""
    shared = {name: len(PurePosixPath(posixpath.commonpath([name, source])).parts) for name in names}
    most = max(shared.values())
    return [name for name in names if shared[name] == most]

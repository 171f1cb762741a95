"""Which image a label belongs to, and which split an image does."""

import posixpath
import re
from collections import defaultdict
from pathlib import PurePosixPath

from models.data.finder import ImageFinder
from models.data.images import has_image_suffix
from models.data.names import printable, split_in, split_named
from models.data.scan import Scan
from models.tasks.detection.formats.records import ImageRecord

_ROLE = re.compile(r"(?:jpeg|png)?(?:images?|imgs?|labels?|annotations?|annots?|anns?|xmls?|txts?)(?:[_-]?\d\d?)?")
_MASK_FOLDER = re.compile(r"segmentation(?:class|object)\w*|masks?")
_PRECEDENCE = ("train", "val", "test")


def split_of_file(name: str) -> str:
    """The split that a word of a file's name stands for, as in instances_val2017.json, or else one of its folders."""
    stem = PurePosixPath(name).stem.lower()
    if fold := re.search(r"-fold-(\d+)-of-002", stem):  # TAO's shards.
        return "train" if int(fold[1]) else "val"
    words = re.split(r"[ _.-]", stem.replace("trainval", "train"))
    return next(filter(None, map(split_named, words)), None) or split_in(name) or ""


def better_split(first: str, second: str) -> str:
    """An image that is claimed twice is trained on, and so never scored."""
    return next((split for split in _PRECEDENCE if split in (first, second)), first or second)


def _place(name: str) -> tuple[str, ...]:
    """A file's folders, without those that only say what kind of file it is."""
    parts = PurePosixPath(name.casefold()).parent.parts
    return tuple(split_named(part) or part for part in parts if not _ROLE.fullmatch(part))


class Layout:
    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        pictures = [name for name in scan.image_names if not any(map(_MASK_FOLDER.fullmatch, _place(name)))]
        self.images = pictures or scan.image_names
        """Without the masks that segmentation labels leave beside them."""
        self._known = set(self.images)
        self._finder = ImageFinder(scan)
        self._by_stem: dict[str, dict[tuple[str, ...], list[str]]] = defaultdict(lambda: defaultdict(list))
        for name in self.images:
            path = PurePosixPath(name.casefold())
            for stem in (path.stem, path.name):
                self._by_stem[stem][_place(name)].append(name)
        self._places = {_place(name) for name in self.images}
        self._splits = {split_in(name) for name in self.images}
        self._folders = {str(folder) for name in self.images for folder in PurePosixPath(name).parents}

    def beside(self, label: str) -> list[str]:
        """The images that share a label file's stem, in the folder that corresponds to its own."""
        places, own = self._by_stem.get(PurePosixPath(label).stem.casefold(), {}), _place(label)
        if own in self._places:
            return places.get(own, [])
        names = [name for names in places.values() for name in names]
        return _nearest([name for name in names if not self._in_other_split(name, split_in(label) or "")], label)

    def named(self, text: str, source: str, split: str) -> list[str]:
        """The images that a path in `source` may mean, wherever that path was written."""
        written = PurePosixPath(printable(text).strip().replace("\\", "/"))
        exact = posixpath.normpath(PurePosixPath(source).parent / written)
        if exact in self._known:
            return [exact]
        if len(written.parts) > 1 and (names := self._found(str(written), source, split)):
            return _nearest(names, source)
        # A bare name must not fall on the namesake, in another split or batch, of an image that is missing.
        home = next((folder for folder in PurePosixPath(source).parents if str(folder) in self._folders), ".")
        for name in (written.name, written.stem) if has_image_suffix(written.name) else (written.name,):
            names = [found for found in self._found(name, source, split) if not self._in_other_split(found, split)]
            if names := [found for found in names if PurePosixPath(found).is_relative_to(home)]:
                return _nearest(names, source)
        return self.named(text.replace("\xa0", " "), source, split) if "\xa0" in text else []

    def one(self, names: list[str], source: str, wanted: str) -> str | None:
        """The only image of `names`. Otherwise None, with a finding."""
        if len(names) == 1:
            return names[0]
        if names:
            message = f"Skipped the labels of {wanted}, which may be {names[0]} or {names[1]}. Rename one of them."
            self.scan.note("warning", "ambiguous_image", source, message)
        else:
            message = f"Skipped the labels of {wanted}, since there is no such image. Add it, or correct the name."
            self.scan.note("warning", "missing_image", source, message)
        return None

    def listed(self, listing: str, split: str) -> list[list[str]]:
        """For each line of a list of images, those that it may mean. Lines that name none are left out."""
        found = []
        for line in self.scan.text(listing).split("\n"):
            if text := line.strip().strip(",;").strip("\"'"):
                # VOC's lists may have a flag after the name.
                names = self.named(text, listing, split) or self.named(re.split(r"[\s,;]", text)[0], listing, split)
                found += [names] if names else []
        return found

    def split_lists(self, labels: list[str]) -> list[tuple[str, str]]:
        """Files such as ImageSets/Main/val.txt, each with its split. A trainval list has none, and so yields."""
        lists, taken = [], set(labels)
        for name in self.scan.names:
            path = PurePosixPath(name.lower())
            split = "" if path.stem == "trainval" else split_named(path.stem)
            for_other_task = path.parent.parent.name == "imagesets" and path.parent.name != "main"
            if path.suffix == ".txt" and split is not None and name not in taken:
                lists.append((for_other_task, name, split))
        return [(name, split) for other, name, split in lists if other == min(lists)[0]]

    def assign_splits(self, records: list[ImageRecord], lists: list[tuple[str, str]]) -> list[ImageRecord]:
        """Give pages the split of their list, or else of their folder. Those that the lists leave out are dropped."""
        labelled = {record.image for record in records}
        splits: dict[str, str] = {}
        for listing, split in lists:
            lines = self.listed(listing, split)
            if not lines and self.scan.text(listing).strip():
                message = "None of its lines names an image of the dataset. Check its paths."
                self.scan.note("warning", "unused_list", listing, message)
            for name in (name for names in lines for name in names if name in labelled):
                self.claim(splits, name, split, listing)
        # A list of training images is taken to be complete.
        complete, left_out = bool({"", "train"} & set(splits.values())), []
        for record in records:
            in_folder = split_in(record.image) or split_in(record.source) or ""
            if complete and record.image not in splits and not record.split and in_folder in ("", "train"):
                left_out.append(record.image)
            record.split = splits.get(record.image, record.split or in_folder)
        if left_out:
            message = f"{len(left_out)} labelled images, this one first, are in no split's list. Only infer uses them."
            self.scan.note("warning", "unlisted_images", left_out[0], message)
        dropped = set(left_out)
        return [record for record in records if record.image not in dropped]

    def claim(self, splits: dict[str, str], image: str, split: str, source: str) -> None:
        earlier = splits.get(image, "")
        splits[image] = better_split(earlier, split)
        if earlier and split and earlier != split:
            message = f"{image} is in both {earlier} and {split}, and is kept in {splits[image]} only."
            self.scan.note("warning", "split_leak", source, message)

    def _found(self, text: str, source: str, split: str) -> list[str]:
        return [name for name in self._finder.find(text, source, split) if name in self._known]

    def _in_other_split(self, image: str, split: str) -> bool:
        return split in self._splits and split_in(image) not in (None, split)


def _nearest(names: list[str], source: str) -> list[str]:
    shared = [len(PurePosixPath(posixpath.commonpath([name, source])).parts) for name in names]
    most = max(shared, default=0)
    return [name for name, count in zip(names, shared, strict=True) if count == most]

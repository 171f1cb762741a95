"""How detection datasets name their folders, and which split each labelled image is in."""

import re
from pathlib import PurePosixPath

from models.data.names import folders_of, split_in, split_of_file
from models.data.pairing import FileIndex, Naming
from models.data.scan import Scan
from models.data.split_lists import ListedSplits, find_split_lists
from models.tasks.detection.formats.records import ImageRecord

_ROLES = r"^(?:jpeg|png)?(?:images?|imgs?|labels?|annotations?|annots?|anns?|xmls?|txts?)(?:[_-]?\d\d?)?$"
_MASK_FOLDER = re.compile(r"segmentation(?:class|object)\w*|masks?")


def split_of_labels(name: str) -> str:
    """The split of a file that labels many images, such as instances_val2017.json."""
    if fold := re.search(r"-fold-(\d+)-of-002", PurePosixPath(name).stem.lower()):  # TAO's shards.
        return "train" if int(fold[1]) else "val"
    return split_of_file(re.sub(r"(?i)trainval(?=[^/]*$)", "train", name))


class Layout(FileIndex):
    """The images, without the masks that segmentation labels leave beside them."""

    def __init__(self, scan: Scan) -> None:
        images = [name for name in scan.image_names if not any(map(_MASK_FOLDER.fullmatch, folders_of(name)))]
        super().__init__(scan, images or scan.image_names, Naming(roles=_ROLES, mirrored=True))

    def new_splits(self) -> ListedSplits:
        """An image that is put in two splits is trained on, and so is never scored."""
        return ListedSplits(self.scan, ("train", "val", "test"))

    def split_lists(self, labels: list[str]) -> list[tuple[str, str]]:
        return find_split_lists(self.scan, "main", set(labels))

    def assign_splits(self, records: list[ImageRecord], lists: list[tuple[str, str]]) -> list[ImageRecord]:
        """Give each record the split of its list, or else of its folder. Drop those that the lists leave out."""
        splits = self.new_splits().read(self, lists, {record.image for record in records})
        # A list of training images is taken to be complete.
        complete = bool({"", "train"} & set(splits.values()))
        kept, left_out = [], []
        for record in records:
            in_folder = split_in(record.image) or split_in(record.source)
            if complete and record.image not in splits and not record.split and in_folder in ("", "train"):
                left_out.append(record.image)
            else:
                record.split = splits.get(record.image, record.split or in_folder)
                kept.append(record)
        if left_out:
            message = f"{len(left_out)} labelled images, this one first, are in no split's list. Only infer uses them."
            self.scan.note("warning", "unlisted_images", left_out[0], message)
        return kept

"""Tells masks from images by their names, pairs them, and finds their splits."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data.images import has_image_suffix
from models.data.names import printable, split_in, split_named
from models.data.scan import Scan

_MASK_WORDS = (
    "masks?|labels?|annotations?|annots?|anns?|gts?|gtfine|ground[ _-]?truths?|segs?|seg[ _-]?maps?|targets?|trimaps?|"
    "segmentations?|segmentationclass(?:png|aug)?"
)
_IMAGE_WORDS = "images?|imgs?|jpegimages|leftimg8bit|photos?|pictures?|frames?|inputs?|rgb"
_MASK_FOLDER = re.compile(rf"(?:^|[ _.-]|(?<=train)|(?<=val)|(?<=test))(?:{_MASK_WORDS})(?=$|[ _.-])")
_IMAGE_FOLDER = re.compile(rf"(?:^|[ _.-])(?:{_IMAGE_WORDS})(?=$|[ _.-])")
_MASK_AFFIX = re.compile(rf"[ _.-](?:gtfine_labelids|{_MASK_WORDS}|l|m|p)$|^(?:{_MASK_WORDS})[ _-]?")
_IMAGE_AFFIX = re.compile(rf"[ _.-](?:{_IMAGE_WORDS}|sat)$|^(?:{_IMAGE_WORDS})[ _-]?")
# What VOC, CVAT and labelme write beside the class masks: instance masks, and overlays for people to look at.
_OTHER_FOLDER = re.compile(r"segmentation(?:object\w*|classvisuali[sz]ation)")


@dataclass(frozen=True)
class Pair:
    image: str
    mask: str | None
    split: str


def find_pairs(scan: Scan) -> tuple[str, list[Pair]]:
    """The name of the layout, and every image with its mask if it has one."""
    names = [name for name in scan.image_names if not any(map(_OTHER_FOLDER.fullmatch, _folders(name)))]
    if not names:
        raise DataError("no_usable_data", "The dataset holds no images. Pack the images and their masks.")
    masks = _masks_among(names)
    images = [name for name in names if name not in masks]
    if not images:
        raise DataError("no_usable_data", "The dataset holds only masks. Add their images, in a folder `images`.")
    mask_of = _match(scan, images, sorted(masks))
    if masks and not mask_of:
        message = f"No mask is named after an image: compare {min(masks)} with {images[0]}. Give both the same name."
        raise DataError("missing_mask", message, images[0])
    listed = _listed_splits(scan)
    pairs = [Pair(name, mask_of.get(name), _split(name, mask_of.get(name), listed)) for name in images]
    _note_missing(scan, pairs)
    if any(folder.startswith("segmentationclass") for name in masks for folder in _folders(name)):
        return "voc", pairs
    return "roboflow" if any(name.lower().endswith("_classes.csv") for name in scan.names) else "masks", pairs


def _folders(name: str) -> list[str]:
    return [part.strip().lower() for part in PurePosixPath(name).parent.parts]


def _stem(name: str) -> str:
    path = PurePosixPath(name.lower())
    return (PurePosixPath(path.stem).stem if has_image_suffix(path.stem) else path.stem).strip()


def _place(name: str) -> tuple[str, ...]:
    """A file's folders without the words that tell images from masks, which leaves what a pair has in common."""
    left = [_IMAGE_FOLDER.sub("", _MASK_FOLDER.sub("", folder)).strip(" _.-") for folder in _folders(name)]
    return tuple(split_named(folder) or folder for folder in left if folder not in ("", "dir"))


def _in_mask_folder(name: str) -> bool:
    # The deepest folder that says anything decides, as in face_masks/images/.
    for folder in reversed(_folders(name)):
        if _MASK_FOLDER.search(folder) or _IMAGE_FOLDER.search(folder):
            return bool(_MASK_FOLDER.search(folder))
    return False


def _masks_among(names: list[str]) -> set[str]:
    if masks := set(filter(_in_mask_folder, names)):
        return masks
    # An affix marks masks only if it leads to images: a stereo pair's a_L.jpg has no a.jpg.
    stems = {_stem(name) for name in names}
    stems |= {_IMAGE_AFFIX.sub("", stem) for stem in stems}
    affixes = {name: match[0] for name in names if (match := _MASK_AFFIX.search(_stem(name)))}
    used = Counter(affix for name, affix in affixes.items() if _MASK_AFFIX.sub("", _stem(name), count=1) in stems)
    if used:
        return {name for name, affix in affixes.items() if affix == used.most_common(1)[0][0]}
    photos = {(_place(name), _stem(name)) for name in names if name.lower().endswith((".jpg", ".jpeg"))}
    twins = {name for name in names if name.lower().endswith(".png") and (_place(name), _stem(name)) in photos}
    return twins if 4 * len(twins) > len(names) else set()


def _match(scan: Scan, images: list[str], masks: list[str]) -> dict[str, str]:
    by_stem = defaultdict(list)
    for name in images:
        by_stem[_stem(name)].append(name)
    by_bare_stem = defaultdict(list)
    for name in images:
        by_bare_stem[_IMAGE_AFFIX.sub("", _stem(name), count=1)].append(name)
    mask_of: dict[str, str] = {}
    for mask in masks:
        bare = _MASK_AFFIX.sub("", _stem(mask), count=1)
        namesakes = by_stem.get(_stem(mask)) or by_stem.get(bare) or by_bare_stem.get(bare, [])
        image = _nearest(mask, namesakes)
        if image is None:
            fault = f"It could belong to {' or '.join(namesakes[:3])}" if len(namesakes) > 1 else "It has no image"
            scan.note("warning", "missing_image", mask, f"Skipped. {fault}. Give the pair the same name and folders.")
        elif mask_of.setdefault(image, mask) != mask:
            message = f"{image} has two masks, {mask_of[image]} and {mask}. Keep one that holds every class."
            raise DataError("several_masks", message, mask)
    return mask_of


def _nearest(mask: str, namesakes: list[str]) -> str | None:
    place = _place(mask)
    beside = [name for name in namesakes if _place(name) == place]
    if len(beside) > 1:
        beside = [name for name in beside if PurePosixPath(name).stem == PurePosixPath(mask).stem]
    if not beside:
        # Numbered files repeat their names in every split, so a namesake in another split is a stranger.
        splits = {_folder_split(mask), None}
        beside = [name for name in namesakes if len(splits) == 1 or _folder_split(name) in splits]
    return beside[0] if len(beside) == 1 else None


def _folder_split(name: str) -> str | None:
    return split_in("/".join((*_place(name), "file")))


def _split(image: str, mask: str | None, listed: dict[str, str]) -> str:
    split = _folder_split(image) or (mask and _folder_split(mask)) or listed.get(_stem(image), "")
    return "" if split == "unlabelled" else split


def _listed_splits(scan: Scan) -> dict[str, str]:
    """The split of each stem that a file such as ImageSets/Segmentation/val.txt lists."""
    lists = {name: split_named(PurePosixPath(name).stem) for name in scan.names if name.lower().endswith(".txt")}
    lists = {name: split for name, split in lists.items() if split}
    # VOC keeps the lists of its other tasks beside these, and they split the same images differently.
    chosen = [name for name in lists if "segmentation" in _folders(name)] or list(lists)
    stems = {_stem(name) for name in scan.image_names}
    listed: dict[str, str] = {}
    for name in chosen:
        for number, line in enumerate(printable(scan.text(name)).replace("\\", "/").split("\n"), 1):
            line = line.strip()
            if not line.strip(',;"') or line.startswith("#"):
                continue
            entries = [entry.strip("\"' ").lower() for entry in (line, *re.split(r"[\s,;]+", line)[:1])]
            guesses = [guess for entry in entries for guess in (entry.rpartition("/")[2], _stem(entry))]
            stem = next((guess for guess in guesses if guess in stems), None)
            if stem is None:
                scan.note(
                    "warning", "missing_image", name, f"Line {number} lists '{line[:80]}', which is no image here."
                )
            elif listed.setdefault(stem, lists[name] or "") != lists[name]:
                message = f"Line {number} lists '{line[:80]}', which is also in {listed[stem]} and stays there."
                scan.note("warning", "split_leak", name, message)
    return listed


def _note_missing(scan: Scan, pairs: list[Pair]) -> None:
    labelled_places = {_place(pair.image) for pair in pairs if pair.mask}
    elsewhere = 0
    for pair in pairs:
        if pair.mask is None and _place(pair.image) in labelled_places:
            message = (
                "It has no mask, so it is neither trained on nor scored. If it is all background, add a blank one."
            )
            scan.note("warning", "missing_mask", pair.image, message)
        elif pair.mask is None:
            elsewhere += 1
    if elsewhere:
        message = f"{elsewhere} images have no masks, so they serve only for infer. Masks go in a folder `masks`."
        scan.note("info", "unlabelled_images", None, message)

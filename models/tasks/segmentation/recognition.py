"""How a dataset is recognised as one for segmentation."""

import re
from contextlib import suppress

from models.data.images import UnreadableImage, decode
from models.data.pixels import to_rgb
from models.data.recognition import Evidence, Listing, Strength
from models.tasks.detection.recognition import drawn_shapes

_MASK_WORDS = r"masks?|labels?|gt|gtfine|ann|ann_dir|seg|targets?|trimaps?|ground[ _-]?truths?|segmentation\w*"
_MASK_FOLDER = re.compile(rf"(.*[ _-])?({_MASK_WORDS})|.*annot(ations?)?")
_IMAGE_FOLDER = re.compile(r"(.*[ _-])?(images?|imgs?|img_dir|jpegimages|frames|rgb|leftimg8bit|photos|inputs?)")
_MASK_AFFIX = re.compile(rf"[ _.-](gtfine_label(train)?ids|{_MASK_WORDS}|l|m|p)$|^(mask|label|gt)[ _-]?")
_IMAGE_AFFIX = re.compile(r"[ _.-](image|img|leftimg8bit|rgb|sat)$|^(image|img)[ _-]?")
_MOST_COLOURS = 64


def evidence(files: Listing) -> Evidence | None:
    images = files.images.items()
    in_mask_folder = {name for name, path in images if any(map(_MASK_FOLDER.fullmatch, path.parts[-3:-1]))}
    # Classes can be called `mask` and `no_mask`, so the pictures must be in a folder that no class is named after.
    pictures = {
        path.stem
        for name, path in images
        if name not in in_mask_folder
        and (any(map(_IMAGE_FOLDER.fullmatch, path.parts[-4:-1])) or not files.own_folders(name))
    }
    stems = files.stems | {_IMAGE_AFFIX.sub("", stem) for stem in files.stems}
    photos = {path.with_suffix(".png") for _, path in images if path.suffix in (".jpg", ".jpeg")}
    masks = [
        name
        for name, path in images
        if (name in in_mask_folder and path.stem in pictures)
        or (_MASK_AFFIX.search(path.stem) and _MASK_AFFIX.sub("", path.stem, count=1) in stems)
        or (path in photos and not files.own_folders(name))
    ]
    masks += [
        name
        for name, path in images
        if path.name == "label.png" and name.removesuffix(path.name) + "img.png" in files.images  # LabelMe's export.
    ]
    masks = masks or _flat_namesakes(files, in_mask_folder)
    if files.are_many(masks):
        return Evidence(Strength.LABELS, "masks named after its images", masks[0])
    return drawn_shapes(files, boxes=False)


def _flat_namesakes(files: Listing, candidates: set[str]) -> list[str]:
    """Where the pictures' folder has any name, as a class's does, masks show by having few colours and photos many."""

    def is_flat(name: str) -> bool:
        with suppress(UnreadableImage):
            return bool(to_rgb(decode(files.scan.path(name), files.scan.limits.image_pixels)).getcolors(_MOST_COLOURS))
        return False

    photos = {path.stem: name for name, path in files.images.items() if name not in candidates} if candidates else {}
    masks = sorted(name for name in candidates if files.images[name].stem in photos)
    are_masks = all(is_flat(name) and not is_flat(photos[files.images[name].stem]) for name in masks[:3])
    return masks if are_masks else []

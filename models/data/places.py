"""The split that a file's path gives it, in the layouts of text datasets."""

import re
from pathlib import PurePosixPath

from models.data.names import split_named
from models.data.scan import Scan


def split_of(scan: Scan, name: str, by_stem: bool = False) -> str:
    """Any word of a folder's name counts, as in ch4_training_images, and with `by_stem` any of the file's own."""
    path = PurePosixPath(name)
    for part in (*([path.stem] if by_stem else []), *path.parent.parts):
        if split := next(filter(None, map(split_named, [part, *re.split(r"[ _.-]", part)])), None):
            return split
    return next(filter(None, map(split_named, reversed(scan.wrapper.parts))), "")

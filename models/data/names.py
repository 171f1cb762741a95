"""What the names of files and folders mean."""

import posixpath
import re
import unicodedata
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePosixPath
from urllib.parse import unquote

CONTAINERS = {"images", "image", "img", "imgs", "data", "jpegimages"}
"""Folders whose names only say that they hold the pictures."""
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "@eadir", "__pycache__"}
_SPLIT_WORDS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev", "eval"),
    "test": ("test", "testing"),
    "unlabelled": ("unlabelled", "unlabeled"),
}
_SPLITS = {word: split for split, words in _SPLIT_WORDS.items() for word in words}
_SPLIT_NAME = re.compile(r"(?:(?:seg|img|images?|data)[ _-])?([a-z]+?)(?:[ _-]?(?:\d{4}|set|data|images?|list))?")
_PORTION = re.compile(r"(?:(?:.*[ _-])?(?:batch|shard|chunk|images)|.*images[ _-]part)[ _-]?\d+", re.IGNORECASE)
_UPLOAD_PREFIX = re.compile(r"^(?!(?:19|20)\d{6})[0-9a-f]{8}(?:-|__)")
"""Label Studio starts an uploaded file's name with eight random hexadecimal digits. A date is no such prefix."""


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or was left behind by an operating system."""
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


@lru_cache(maxsize=2**12)
def split_named(name: str) -> str | None:
    """The split that a folder's name or a file's stem stands for, as `Validation`, `train2017` and `test_set` do."""
    match = _SPLIT_NAME.fullmatch(unicodedata.normalize("NFKC", name).strip().removesuffix(".").lower())
    return _SPLITS.get(match[1]) if match else None


def split_in(path: str, wrapper: PurePosixPath | None = None, any_word: bool = False) -> str:
    """The split named by the first folder of `path` that names one, or else by a folder that wraps the dataset.

    It is empty if none does. With `any_word`, one word of a folder's name is enough, as in ch4_training_images.
    """
    splits = [_split_among_words(folder) if any_word else split_named(folder) for folder in folders_of(path)]
    splits += map(split_named, reversed(wrapper.parts if wrapper else ()))
    return next(filter(None, splits), "")


def split_of_file(path: str, wrapper: PurePosixPath | None = None, any_word: bool = False) -> str:
    """The split of a file that holds or lists many samples: from a word of its name, or else as in `split_in`."""
    return _split_among_words(stem_of(path)) or split_in(path, wrapper, any_word)


def splits_side_by_side(folders: set[str]) -> dict[str, str]:
    """The splits of folders such as train and test1, or xray_train and xray_val. Empty unless each names another."""
    splits = {folder: _split_among_words(folder.rstrip("0123456789")) or "" for folder in folders}
    return splits if all(splits.values()) and 1 < len(set(splits.values())) == len(splits) else {}


def names_a_portion(folder: str) -> bool:
    """Whether a folder is only one of the pieces that a large dataset comes in, as images_part_2 is."""
    return bool(_PORTION.fullmatch(folder.strip()))


def _split_among_words(name: str) -> str | None:
    return next(filter(None, map(split_named, [name, *re.split(r"[\W_]+", name)])), None)


def stem_of(path: str) -> str:
    """A file's name without its suffix, in lower case."""
    return posixpath.splitext(posixpath.basename(path))[0].strip().casefold()


def suffix_of(path: str) -> str:
    """A file's suffix with its dot, in lower case."""
    return posixpath.splitext(path)[1].lower()


def matches(path: str, pattern: str) -> bool:
    """Whether a user's pattern means this file: as a wildcard pattern, a folder, or the end of its path."""
    return fnmatchcase(path, pattern) or path.startswith(f"{pattern.rstrip('/')}/") or path.endswith(f"/{pattern}")


def folders_of(path: str) -> list[str]:
    """A file's folders in lower case, outermost first."""
    return [folder.strip() for folder in path.casefold().split("/")[:-1]]


def as_path(text: str) -> PurePosixPath:
    """A path that a list or a label file gives, perhaps in quotation marks or with Windows' backslashes."""
    return PurePosixPath(printable(text).strip().strip("\"'").replace("\\", "/"))


def before_upload(name: str) -> str:
    """A file's name as it was before a labelling tool percent-encoded it or gave it a prefix."""
    return _UPLOAD_PREFIX.sub("", printable(unquote(name)))


def as_uploaded(name: str) -> str:
    """A file's name as Label Studio stores it: with underscores for spaces, and without other punctuation."""
    return re.sub(r"[^-\w.]", "", printable(unquote(name)).replace(" ", "_"))


def printable(text: str) -> str:
    """Text that JSON and Postgres can hold, with accents composed, as macOS does not leave them."""
    try:
        text.encode()
    except UnicodeEncodeError:
        # Bytes of a file name that weren't UTF-8 arrive as lone surrogates.
        text = "".join(chr(ord(c) & 0xFF) if 0xD800 <= ord(c) <= 0xDFFF else c for c in text)
    return unicodedata.normalize("NFC", text.replace("\0", ""))

"""What the names of files and folders mean."""

import re
import unicodedata
from pathlib import PurePosixPath

_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "@eadir", "__pycache__"}
_SPLIT_WORDS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev", "eval"),
    "test": ("test", "testing"),
    "unlabelled": ("unlabelled", "unlabeled"),
}
_SPLITS = {word: split for split, words in _SPLIT_WORDS.items() for word in words}
_SPLIT_NAME = re.compile(r"(?:(?:seg|img|images?|data)[ _-])?([a-z]+?)(?:[ _-]?(?:\d{4}|set|data|images?|list))?")


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or was left behind by an operating system."""
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def split_named(name: str) -> str | None:
    """The split that a folder's name or a file's stem stands for, as `Validation`, `train2017` and `test_set` do."""
    match = _SPLIT_NAME.fullmatch(unicodedata.normalize("NFKC", name).strip().removesuffix(".").lower())
    return _SPLITS.get(match[1]) if match else None


def split_in(path: str, wrapper: PurePosixPath | None = None) -> str | None:
    """The split named by the first folder of `path` that names one, or else by a folder that wraps the dataset."""
    folders = (*PurePosixPath(path).parent.parts, *(reversed(wrapper.parts) if wrapper else ()))
    return next(filter(None, map(split_named, folders)), None)


def printable(text: str) -> str:
    """Text that JSON and Postgres can hold, with accents composed, as macOS does not leave them."""
    try:
        text.encode()
    except UnicodeEncodeError:
        # Bytes of a file name that weren't UTF-8 arrive as lone surrogates.
        text = "".join(chr(ord(c) & 0xFF) if 0xD800 <= ord(c) <= 0xDFFF else c for c in text)
    return unicodedata.normalize("NFC", text.replace("\0", ""))

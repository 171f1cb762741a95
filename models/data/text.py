"""From bytes to text. The encoding is never guessed: it is Unicode, or the one that the user names."""

import json

ENCODING_ADVICE = "name its encoding in the dataset option `encoding`, such as cp1252, cp1250, gbk or cp932"


def decode_text(raw: bytes, encoding: str | None = None, errors: str = "strict") -> str:
    """UTF-8, UTF-16 or UTF-32 text, unless `encoding` is given. Every kind of line end becomes a line feed."""
    text = raw.decode(encoding or json.detect_encoding(raw), errors)
    # Joined files keep their byte order marks, web pages add zero-width spaces, and DOS tools end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").replace("\u200b", "").rstrip("\x1a\0")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def is_utf8(name: str) -> bool:
    """Python keeps the bytes of a file's name that are not UTF-8 as lone surrogates."""
    return name.isascii() or not any("\udc80" <= character <= "\udcff" for character in name)


def decode_name(name: str, encoding: str) -> str:
    """A file's name, read from its original bytes in `encoding`."""
    return name.encode(errors="surrogateescape").decode(encoding)

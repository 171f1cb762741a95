"""Text files as people save them."""

import codecs
import re
from collections.abc import Callable

from models.data.code_pages import guess_page

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_FENCE = re.compile(r"\s*```\w* *\n")
_ONE_CELL = re.compile(r'"((?:[^"]|"")+)"')


def decode_text(raw: bytes, guess: Callable[[bytes], str] = guess_page) -> tuple[str, str | None]:
    """The text with plain line feeds, and the name of its encoding if that had to be guessed."""
    guessed = None
    try:
        text = raw.decode(_unicode_encoding(raw))
    except UnicodeDecodeError:
        guessed = guess(raw)
        text = raw.decode(guessed, errors="replace")
    text = text.replace("\ufeff", "").replace("\u200b", "").rstrip("\x1a\0")
    return _unfenced(text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")), guessed


def as_typed(text: str) -> str:
    """Without what a spreadsheet adds to every line: empty columns at its end, and quotes around its only cell."""
    lines = text.split("\n")
    filled = [line for line in lines if line.strip()]
    for mark in ";,\t" if len(filled) > 1 else "":
        if count := min(len(line) - len(line.rstrip(mark)) for line in filled):
            lines = [line.removesuffix(mark * count) for line in lines]
            break
    cells = [_ONE_CELL.fullmatch(line) for line in lines]
    if all(cell or not line.strip() for cell, line in zip(cells, lines, strict=True)):
        lines = [cell[1].replace('""', '"') if cell else "" for cell in cells]
    return "\n".join(lines)


def _unfenced(text: str) -> str:
    """Text that was copied from a README or a chat brings its code fence along. Lines keep their numbers."""
    if (start := _FENCE.match(text)) and (rest := text[start.end() :].rstrip()).endswith("\n```"):
        return "\n" * start[0].count("\n") + rest.removesuffix("```")
    return text


def _unicode_encoding(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    head = raw[:4096]
    if head.count(0) > len(head) // 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    return "utf-8"

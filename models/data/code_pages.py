"""Which code page text is in, when it is not Unicode.

Detectors need whole sentences, while a list of classes or of folders may have one word beyond ASCII. So the common code
pages are tried in turn, and the first whose words look like words is taken.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice, pairwise

OF_TEXT = ("cp1252", "cp1250", "cp850", "mac_roman", "cp949", "cp1251", "gbk", "cp932", "cp950")
OF_ZIP_NAMES = ("cp437", "cp850", "cp1252", "cp852", "cp949", "cp866", "gbk", "cp932", "cp950")
"""Windows names a zip's entries in the code pages of DOS."""

# In none of these code pages is a byte below 0x40 part of another character.
_WORD = re.compile(rb"[\x40-\xff]+")
_LOOKED_AT = 2**24
_MOST_WORDS = 2000
_ODD_SHARE = 0.1
_ENOUGH_BYTES = 40
_RARE = re.compile("[\x80-\x9f¤¦¨¬¯\xb8\u0192\u02c6-\u02dd\u0370-\u03ff\u201a\u2020\u2021\u2039\u203a\u2200-\u25ff]")
_CYRILLIC = re.compile("[\u0410-\u044f\u0401\u0451\u0404\u0454\u0406\u0456\u0407\u0457]+")
_NEW_WORD = re.compile("[À-Þ](?=[a-z]{2})")
_JOINERS = "\xa0\xad\xb4\xb7\xd7°\u2013\u2014\u2018\u2019\u2026"


def unusual_words(raw: bytes) -> list[bytes]:
    """The distinct words that are not ASCII."""
    words = (match[0] for match in _WORD.finditer(raw, 0, _LOOKED_AT) if not match[0].isascii())
    return list(dict.fromkeys(islice(words, _MOST_WORDS)))


def fitting_page(words: list[bytes], pages: Sequence[str]) -> str | None:
    """The first of `pages` in which nearly all the words look right."""
    for page in pages:
        try:
            decoded = [word.decode(page) for word in words]
        except UnicodeDecodeError:
            continue
        looks_right = _TESTS.get(page, _is_latin)
        if sum(not looks_right(word) for word in decoded) > _ODD_SHARE * len(words):
            continue
        if page in (pages[0], *_TESTS) or any(map(_is_surely_latin, decoded)):
            return page
    return None


def guess_page(raw: bytes, pages: Sequence[str] = OF_TEXT) -> str:
    # Only workers have the detector, and the command line imports this module too.
    import charset_normalizer

    words = unusual_words(raw)
    fitting = fitting_page(words, pages)
    if fitting and fitting not in _TESTS:
        return fitting
    high = sum(byte > 127 for word in words for byte in word)
    if high < (_ENOUGH_BYTES if fitting else sum(map(len, words)) / 3):
        return fitting or pages[0]
    # Greek, Hebrew and Arabic bytes also make Cyrillic letters, which only the letters' frequencies give away.
    best = charset_normalizer.from_bytes(b" ".join(words)).best()
    if best and (best.coherence > 0 or not fitting) and not best.encoding.startswith("utf"):
        return best.encoding
    return fitting or pages[0]


def _has_odd_case(word: str) -> bool:
    return any(a.islower() and b.isupper() and not b.isascii() for a, b in pairwise(word))


def _is_latin(word: str) -> bool:
    """Accents stand among ASCII letters, and symbols do not stand between letters."""
    if len(word) == 1 and word <= "\xff":  # An alphabet may list any symbol.
        return True
    if _RARE.search(word) or _has_odd_case(_NEW_WORD.sub(" ", word)):
        return False
    word = word.replace("\xa0", " ")
    plain = len(re.findall("[A-Za-z]", word))
    for run in re.finditer(r"[^\0-\x7f]+", word):
        if len(run[0]) > max(3, plain) or (len(run[0]) > 1 and not plain and any(map(str.isalpha, run[0]))):
            return False
        inside = word[: run.start()][-1:].isalpha() and word[run.end() :][:1].isalpha()
        if inside and not all(character.isalpha() or character in _JOINERS for character in run[0]):
            return False
    return True


def _is_surely_latin(word: str) -> bool:
    """The rarer Latin pages have so many letters that East Asian bytes, half of which are ASCII, would pass."""
    in_small_letters = word.isalpha() and word[1:].islower() and re.search("[A-Za-z]", word)
    return bool(len(word) == 1 or in_small_letters or re.search("[A-Za-z]{2}", word))


def _is_cyrillic(gaps: str, word: str) -> bool:
    parts = [part for part in re.split(gaps, word) if not part.isascii()]
    return all(_CYRILLIC.fullmatch(part) and not _has_odd_case(part) for part in parts)


def _is_common(page: str, first: int, last: int, word: str) -> bool:
    """Each East Asian standard keeps its everyday characters in one range, from `first` to `last`."""
    for character in word:
        wide_mark = unicodedata.category(character)[0] in "PZ" and unicodedata.east_asian_width(character) in "WF"
        if not character.isascii() and not wide_mark:
            code = character.encode(page, errors="ignore")
            if len(code) != 2 or not first <= int.from_bytes(code) <= last:
                return False
    return True


_TESTS: dict[str, Callable[[str], bool]] = {
    "cp1251": partial(_is_cyrillic, r"[_|\\\[\]{}«»]"),
    "cp866": partial(_is_cyrillic, r"[_\[\]]"),
    "cp949": partial(_is_common, "euc_kr", 0xB0A1, 0xC8FE),
    "gbk": partial(_is_common, "gb2312", 0xB0A1, 0xD7F9),
    "cp932": partial(_is_common, "shift_jis", 0x8140, 0x9872),
    "cp950": partial(_is_common, "big5", 0xA440, 0xC67E),
}

"""How a dataset is recognised as one for text recognition."""

import re
from collections import Counter

from models.data.recognition import Evidence, Listing, Strength, a_few
from models.tasks.text_recognition.formats.alphabet import is_character_list

_LIST_NAME = re.compile(r"gt|truth|label|annot|list|train|val|test|word|text")
_IMAGE_AND_REST = re.compile(r"^.{1,300}?\.(?:jpe?g|png|bmp|tiff?|webp|gif)\"?[\t,;| ]+(.+)", re.I | re.M)
_TEXT_TITLE = r'\A.*\b(text|transcript(ion)?|words?)"?([\t,;|]|$)'


def evidence(files: Listing) -> Evidence | None:
    if databases := files.ending_in("data.mdb"):
        return Evidence(Strength.SAMPLES, "an LMDB database", databases[0])
    # PPOCRLabel saves this beside the outlines of the pages, so that the user has to choose.
    if crops := files.ending_in("rec_gt.txt"):
        return Evidence(Strength.LABELS, "PPOCRLabel's list of words", crops[0])
    tables = files.ending_in(".txt", ".csv", ".tsv", ".lst")
    lists = a_few([name for name in tables if _LIST_NAME.search(files.paths[name].stem)])
    rows = {name: found for name in lists if (found := _IMAGE_AND_REST.findall(files.peek(name)))}
    if not rows or files.ending_in("classes.txt"):
        return None
    # A list of classes looks the same. But a class has many images, where most words are seen once.
    texts = Counter(row.strip() for found in rows.values() for row in found if not _is_more_than_a_text(row))
    varied = 2 * list(texts.values()).count(1) > len(texts) and 2 * texts.total() > sum(map(len, rows.values()))
    has_alphabet = any(map(is_character_list, files.paths))
    if varied or has_alphabet or files.matching(list(rows), _TEXT_TITLE):
        return Evidence(Strength.LAYOUT, "a list of its images' texts", min(rows))
    return None


def _is_more_than_a_text(row: str) -> bool:
    """Whether what follows an image's name is several cells, or another file's name."""
    return bool(re.search(r"\S[\t,;|]\S|\.(png|jpe?g|txt)\b", row, re.IGNORECASE))

"""How a dataset is recognised as one for text detection."""

import re

from models.data.recognition import Evidence, Listing, Strength
from models.tasks.text_detection.formats.paddle import paddle_lists

_PIXEL = r"-?(?:[1-9]\d*(?:[.,]\d+)?|0(?:\.0+)?)"
"""Not a fraction of the image, as YOLO's numbers are."""
_FOUR_CORNERS = rf'^[ "]*{_PIXEL}("?[ \t,;|] ?"?)(?:{_PIXEL}\1){{6}}{_PIXEL}'
_TWO_CORNERS_AND_WORD = rf"^ *(?:{_PIXEL}[ \t,;|]+){{4}}(?:\"|[^\W\d])"


def evidence(files: Listing) -> Evidence | None:
    if lists := paddle_lists(files.scan):
        return Evidence(Strength.LABELS, "PaddleOCR's list of outlines", lists[0])
    texts = [
        name
        for name in files.ending_in(".txt", ".csv")
        if re.sub(r"^(gt|truth)_", "", files.paths[name].stem) in files.stems or "gt" in files.paths[name].parts
    ]
    # DOTA's rotated boxes, in labelTxt/, look like outlines with their words.
    texts = [name for name in texts if "labeltxt" not in files.paths[name].parts]
    if files.are_many(texts) and files.mostly_match(texts, f"{_FOUR_CORNERS}|{_TWO_CORNERS_AND_WORD}"):
        return Evidence(Strength.LABELS, "outlines in a text file for each image", texts[0])
    return None

"""How a dataset is recognised as one for detection."""

import re

from models.data.recognition import Evidence, Listing, Strength

_COCO = r'"file_name"\s*:|"category_id"\s*:|"images"\s*:\s*\[\s*\{'
# YOLO's class number and fractions, or KITTI's class name and numbers.
_BOX_LINE = r'^[ \t"]*(\d+([ \t,;]+[01]?[.,]\d+(e-\d+)?){4}|[a-z][\w -]{0,80}([ \t]+-?\d[\d.,e-]*){7})'
_CAPTION = r"\A\D*(\d+\D+){0,3}\Z"
_TELLING_NAME = re.compile(r".*(coco|instances|annotation).*\.json")


def evidence(files: Listing) -> Evidence | None:
    if files.images and (coco := files.matching(files.ending_in(".json"), _COCO)):
        return Evidence(Strength.LABELS, "COCO labels", coco[0])
    xml, texts = (
        [name for name in files.ending_in(suffix) if files.paths[name].stem in files.stems]
        for suffix in (".xml", ".txt")
    )
    if files.are_many(xml):
        return Evidence(Strength.LABELS, "an XML file for each image", xml[0])
    configured = files.ending_in("data.yaml", "data.yml", "dataset.yaml", "dataset.yml", "obj.names")
    if files.mostly_match(texts, _BOX_LINE) and (configured or files.are_many(texts)):
        return Evidence(Strength.LABELS, "boxes in a text file for each image", texts[0])
    # Empty, damaged or unusual labels are left to the reader, which can say what is wrong with them.
    named = [name for name, path in files.paths.items() if _TELLING_NAME.fullmatch(str(path))]
    if files.are_many(texts) and not files.mostly_match(texts, _CAPTION):
        named += texts
    return Evidence(Strength.LAYOUT, "files named like labels of boxes", named[0]) if named and files.images else None

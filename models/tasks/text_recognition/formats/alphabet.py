"""The characters of a dataset: those of its character list, in that order, and then any others of its texts."""

import re
from pathlib import PurePosixPath

from models.data.manifest import Sample
from models.data.names import printable
from models.data.scan import Scan
from models.data.tables import typed_lines

_LIST_NAME = re.compile(r"(char(acter)?s?([ _-]?(list|set|dict))?|alphabet)(\.(txt|csv))?", re.IGNORECASE)


def is_character_list(name: str) -> bool:
    return bool(_LIST_NAME.fullmatch(PurePosixPath(name).name))


def alphabet(scan: Scan, labelled: list[Sample]) -> list[str]:
    file = min(filter(is_character_list, scan.names), key=lambda name: name.count("/"), default=None)
    declared = _declared(scan, file) if file else {}
    first_use: dict[str, Sample] = {}
    trained: set[str] = set()
    for sample in labelled:
        for character in sample.label["text"]:
            first_use.setdefault(character, sample)
        if sample.split in ("train", ""):
            trained.update(sample.label["text"])
    for character, sample in sorted(first_use.items()):
        where = f"The character {character!r}, as in '{sample.label['text']}',"
        if declared and character not in declared:
            scan.note(
                "warning", "unknown_character", sample.key, f"{where} is not in {file}, and was added at its end."
            )
        if trained and character not in trained:
            scan.note(
                "warning", "class_not_in_train", sample.key, f"{where} is in no training text, so can't be learnt."
            )
    return [*declared, *sorted(first_use.keys() - declared.keys())] if labelled else []


def _declared(scan: Scan, file: str) -> dict[str, None]:
    """One character a line, or all of them on one line."""
    lines = [printable(line).strip() for line in typed_lines(scan.text(file))]
    if sum(len(line) == 1 for line in lines) > sum(len(line) > 1 for line in lines):
        for number, line in enumerate(lines, 1):
            if len(line) > 1:
                scan.note("warning", "bad_line", file, f"Line {number}, '{line[:40]}', is not one character. Skipped.")
        lines = [line for line in lines if len(line) == 1]
    return dict.fromkeys("".join(lines))

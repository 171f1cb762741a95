"""A file of classes as a table: names, perhaps with headings, numbers and colours."""

import csv
import json
import re
from dataclasses import dataclass
from typing import Any

from models.core.errors import DataError
from models.data.documents import load_json
from models.data.text import as_typed
from models.data.values import tidy, whole

_HEADINGS = {
    "name": re.compile(r"(?:class|label|category)?[ _]?names?|class(?:es)?|labels?|category|categories"),
    "value": re.compile(r"(?:class|label|pixel|mask)?[ _]?(?:id|index|value|number)"),
    "colour": re.compile(r"colou?r(?:[ _]rgb)?|rgb|hex"),
    "red": re.compile(r"r|red"),
    "green": re.compile(r"g|green"),
    "blue": re.compile(r"b|blue"),
}
_NUMBER = re.compile(r"-?\d{1,9}(?:[.,]0+)?|\d(?:[.,]\d+)?E\+0\d")
_HEX = re.compile(r"#([0-9a-f]{6})", re.IGNORECASE)
_PART = r"""["']?(\d{1,9})(?:\.0+)?["']?"""
_TRIPLE = re.compile(rf"[(\[]?\s*{_PART}[,;\s]+{_PART}[,;\s]+{_PART}\s*[)\]]?")
_SPACED = re.compile(r"((?:-?\d{1,9} )*)(.+?)((?: -?\d{1,9})*(?: #[0-9a-fA-F]{6})?)")


@dataclass(frozen=True)
class Entry:
    name: str
    value: int | None = None
    """None leaves the value to the entry's place in the list."""
    colour: int | None = None
    """As 0xRRGGBB."""


class _Unreadable(Exception):
    pass


def read_entries(name: str, text: str) -> list[Entry]:
    try:
        entries = _from_json(text) if name.lower().endswith(".json") else _from_text(as_typed(text))
        _check(entries)
    except (_Unreadable, csv.Error, ValueError, RecursionError) as error:
        fix = "Give one class a line: a name, `value,name` or `name,red,green,blue`."
        if name.lower().endswith(".json"):
            fix = 'Give a list of names, {"0": "name"} or {"name": [red, green, blue]}.'
        raise DataError("bad_class_list", f"{name} can't be read: {error}. {fix}", name) from None
    # labelme's list starts with this name, which stands for -1.
    return entries[1:] if entries[:1] == [Entry("__ignore__")] else entries


def _check(entries: list[Entry]) -> None:
    for field in ("value", "colour"):
        seen: dict[int, str] = {}
        for entry in entries:
            key = getattr(entry, field)
            if (key is None) != (getattr(entries[0], field) is None):
                raise _Unreadable(f"only one of '{entries[0].name}' and '{entry.name}' has a {field}")
            if key is not None and seen.setdefault(key, entry.name) != entry.name and field == "value":
                raise _Unreadable(f"'{seen[key]}' and '{entry.name}' have the same value")


def _from_json(text: str) -> list[Entry]:
    content: Any = load_json(text)
    if isinstance(content, dict):
        for key in ("classes", "names", "id2label"):
            if isinstance(content.get(key), list | dict):
                return _from_json(json.dumps(content[key]))
        if nameless := [key for key, value in content.items() if value in (None, "")]:
            raise _Unreadable(f"'{nameless[0]}' is empty")
        # The order of an object's keys means nothing.
        entries = [_entry([key.strip(), str(value).strip()]) for key, value in content.items()]
        return sorted(entries, key=lambda entry: entry.value or 0)
    if isinstance(content, list) and all(isinstance(item, str) for item in content):
        return [_named(item, []) for item in content]
    if isinstance(content, list) and all(isinstance(item, dict) for item in content):
        return [_under_headings(_columns(list(item)), [str(cell) for cell in item.values()]) for item in content]
    raise _Unreadable("it is no list of classes")


def _from_text(text: str) -> list[Entry]:
    lines = [line.replace("\xa0", " ").strip(" ") for line in text.split("\n")]
    lines = [line for line in lines if line.strip(',;"\t ') and not line.lower().startswith("sep=")]
    lines = [line for line in lines if not line.lstrip().startswith("#") or _HEX.match(line)]
    if not lines:
        return []
    # CVAT's `name:red,green,blue::` has colons whatever parts its numbers.
    for delimiter in ":" if lines[0].endswith("::") else "\t;|:=,":
        table = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
        if (entries := _from_table([[cell.strip() for cell in row] for row in table])) is not None:
            return entries
    if len(lines) == 1:
        lines = re.split("[,;\t]", lines[0])
    names = [name for line in lines if (name := line.strip(",;\t ").strip("\"'").strip())]
    headed = _is_heading(names[0]) or (_HEADINGS["value"].fullmatch(names[0].lower()) and all(map(_numbers, names[1:])))
    return _from_words(names[1:] if headed else names)


def _from_table(rows: list[list[str]]) -> list[Entry] | None:
    """None if these are not the file's cells, as happens with the wrong delimiter."""
    for start, row in enumerate(rows):
        columns = _columns(row)
        if "name" in columns and sum(map(bool, row)) > 1 and not any(map(_numbers, row)):
            return [_under_headings(columns, cells) for cells in rows[start + 1 :] if cells != row]
    data = [sum(map(bool, row)) > 1 and any(map(_numbers, row)) for row in rows]
    # What comes before the first row with a number is a title or a heading.
    return [_entry(row) for row in rows[data.index(True) :]] if 2 * sum(data) >= len(rows) else None


def _from_words(lines: list[str]) -> list[Entry]:
    """Lines such as `3 road` have a value. Those such as `zone 1` and `zone 2` are names."""
    parts = [match.groups() for line in lines if (match := _SPACED.fullmatch(" ".join(line.split())))]
    counts = {len(f"{before}{after}".split()) for before, _, after in parts}
    leading = all(before for before, _, _ in parts) and counts != {3}
    if leading and counts != {4} and len({line.partition(" ")[2] for line in lines}) == len(lines):
        return [_entry(line.split(maxsplit=1)) for line in lines]
    if len(counts) == 1 and counts != {0} and len({name for _, name, _ in parts}) == len(lines) > 1:
        return [_entry([*before.split(), name, *after.split()]) for before, name, after in parts]
    return [_named(line, []) for line in lines]


def _is_heading(line: str) -> bool:
    words = line.lower().rstrip(":").split()
    return bool(_HEADINGS["name"].fullmatch(" ".join(words))) or len(_columns(words)) == len(words) > 1


def _columns(row: list[str]) -> dict[str, int]:
    cells = [" ".join(cell.lower().split()) for cell in row]
    # Where both `label` and `name` are there, the label is a number.
    order = sorted(range(len(cells)), key=lambda place: "name" in cells[place])
    columns = {role: place for place in order for role, words in _HEADINGS.items() if words.fullmatch(cells[place])}
    others = [place for place in order if _HEADINGS["name"].fullmatch(cells[place]) and place != columns["name"]]
    return {"value": others[0]} | columns if others else columns


def _under_headings(columns: dict[str, int], row: list[str]) -> Entry:
    cells = {role: row[place] if place < len(row) else "" for role, place in columns.items()}
    numbers = []
    for role in ("value", "colour", "red", "green", "blue"):
        if role in cells and not _numbers(cells[role]):
            raise _Unreadable(f"the row '{', '.join(row)[:80]}' has no {role}")
        if role in cells and not (role == "colour" and "red" in cells):
            numbers += _numbers(cells[role])
    return _named(cells.get("name", ""), numbers)


def _entry(cells: list[str]) -> Entry:
    cells = [cell for cell in cells if cell]
    name = next((place for place, cell in enumerate(cells) if not _numbers(cell)), len(cells) - 1)
    groups = [_numbers(cell) for place, cell in enumerate(cells) if place != name]
    return _named(cells[name] if cells else "", [number for group in sorted(groups, key=len) for number in group])


def _numbers(cell: str) -> list[int]:
    if match := _HEX.fullmatch(cell):
        return list(bytes.fromhex(match[1]))
    if match := _TRIPLE.fullmatch(cell):
        return [int(part) for part in match.groups()]
    number = whole(cell) if _NUMBER.fullmatch(cell) else None
    return [] if number is None else [number]


def _named(name: str, numbers: list[int]) -> Entry:
    name = tidy(name)
    if not name:
        raise _Unreadable("a class has no name")
    colour = numbers[-3:] if len(numbers) > 1 else []
    if len(numbers) not in (0, 1, 3, 4) or not all(0 <= part <= 255 for part in colour):
        raise _Unreadable(f"the numbers of '{name[:80]}' are neither a value nor a colour")
    value = numbers[0] if len(numbers) in (1, 4) else None
    return Entry(name, value, int.from_bytes(bytes(colour)) if colour else None)

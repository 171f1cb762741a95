"""Which names a file such as classes.txt gives. The labels decide where it can be read in several ways."""

from collections.abc import Collection

from models.core.errors import DataError
from models.data.class_tables import read_entries
from models.data.scan import Scan
from models.data.spelling import folded
from models.data.text import as_typed
from models.data.values import tidy


def names_by_number(scan: Scan, file: str, used: Collection[int]) -> dict[int, str]:
    """For labels that are the numbers `used`."""
    readings = _readings(file, untitled_text(scan, file, used))
    return max(readings, key=lambda names: len(names.keys() & set(used)))


def names_in_order(scan: Scan, file: str, used: Collection[str]) -> list[str]:
    """For labels that are the names `used`, to which the file only gives an order and a spelling."""
    wanted, text = set(map(folded, used)), scan.text(file)
    title, rest = _parted(file, text)
    readings = _readings(file, text if folded(title) in wanted else rest)
    names = max(readings, key=lambda names: len(wanted & set(map(folded, names.values()))))
    return [names[number] for number in sorted(names)]


def untitled_text(scan: Scan, file: str, used: Collection[int]) -> str:
    """A first line that stands apart is a title, unless the numbers `used` need it as a class."""
    text = scan.text(file)
    title, rest = _parted(file, text)
    count = sum(bool(line.strip()) for line in rest.split("\n"))
    if not title or count in used or len(used) > count:
        return text
    message = f"Its first line, '{title[:80]}', was read as a title. If it is a class, remove the empty line below it."
    scan.note("warning", "class_list_title", file, message)
    return rest


def _parted(file: str, text: str) -> tuple[str, str]:
    """A first line that an empty one parts from an unbroken list, and that list. Else no title, and all the text."""
    first, *others = [line.strip() for line in as_typed(text).strip().split("\n")]
    below = "\n".join(others).strip()
    if others[:1] == [""] and "\n" in below and "\n\n" not in below and first[0] not in "[{":
        # A table, and a comment, show by themselves that they are no class.
        return (tidy(first), below) if _readings(file, text)[0].get(0) == tidy(first) else ("", text)
    return "", text


def _readings(file: str, text: str) -> list[dict[int, str]]:
    """A file as a table, which may have headings and numbers, and as bare lines, of which any may be a name."""
    bare = dict(enumerate(name for line in as_typed(text).split("\n") if (name := tidy(line))))
    try:
        entries = read_entries(file, text)
    except DataError:
        return [bare]
    return [{at if entry.value is None else entry.value: entry.name for at, entry in enumerate(entries)}, bare]

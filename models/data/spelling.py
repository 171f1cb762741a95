"""When two labels are the same class, typed differently."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

from models.data.scan import Scan
from models.data.values import tidy


@lru_cache(maxsize=2**16)
def folded(name: str) -> str:
    """A key that is equal for `Red_cat` and `red cat`. Single letters keep their case: `a` and `A` may be classes."""
    name = tidy(name)
    if len(name) <= 1:
        return name
    # KITTI has no spaces in names, so tools put underscores.
    plain = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").strip().removesuffix(".")
    return plain if len(plain) > 1 else name.casefold()


def twins(names: Iterable[str]) -> set[str]:
    """The `folded` keys that a list has in several spellings, such as `Cat` and `cat`. Those are distinct classes."""
    return {key for key, count in Counter(map(folded, set(names))).items() if count > 1}


def one_spelling(scan: Scan, declared: Iterable[str], used: Iterable[str], distinct: Collection[str]) -> dict[str, str]:
    """The spelling that is kept for each name: the declared one, or else the commonest.

    Names that fold to one of `distinct` stay apart.
    """
    spellings = defaultdict(list)
    for name in dict.fromkeys([*declared, *(name for name, _ in Counter(used).most_common())]):
        spellings[folded(name), name if folded(name) in distinct else ""].append(name)
    for first, *others in spellings.values():
        for other in others:
            scan.note("info", "class_spelling", None, f"The label '{other}' was read as the class '{first}'.")
    return {name: group[0] for group in spellings.values() for name in group}

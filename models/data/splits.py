"""Makes a validation split where the data brings none."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import regex

from models.core.errors import DataError
from models.core.task import DataOptions
from models.data.manifest import Sample
from models.data.scan import Reading, Scan

Group = Callable[[Sample], str | None]


def grouping(pattern: str | None) -> Group:
    """A sample's group: the pattern's first group, or whole match, in its file's name or else in its whole path."""
    compiled = regex.compile(pattern) if pattern else None

    def group(sample: Sample) -> str | None:
        for text in (PurePosixPath(sample.key).name, sample.key) if compiled else ():
            try:
                match = compiled and compiled.search(text, timeout=1)
            except TimeoutError:
                raise DataError("bad_pattern", f"options.group_by takes too long on {text}. Simplify it.") from None
            if match:
                return match[min(1, len(match.groups()))] or match[0]
        return None

    return group


def assign_splits(scan: Scan, reading: Reading, options: DataOptions, settled: Sequence[Sample] = ()) -> list[Sample]:
    """Give every sample a split. Only hashes decide, so copies of a file stay on one side, and so does a group.

    `settled` are the samples that a new version keeps from its base. A new sample joins the split of its copy or group.
    """
    group, samples = grouping(options.group_by), reading.samples
    sides = {
        unit: each.split for each in reversed(settled) if each.label for unit in (reading.origin(each), group(each))
    }
    sides.pop(None, None)
    scored = {reading.stratum(sample) for sample in settled if sample.split == "val"}
    brings_val = any(sample.split == "val" for sample in samples)
    given, free = {}, []
    for sample in samples:
        side = sides.get(reading.origin(sample)) or sides.get(group(sample))
        if sample.label is None:
            given[sample.key] = "unlabelled"
        elif side in ("train", "val", "test") and sample.split != "reference":
            given[sample.key] = side
        elif brings_val or sample.split not in ("", "train") or (sample.split and reading.stratum(sample) in scored):
            given[sample.key] = sample.split or "train"
        else:
            free.append(sample)
    if options.group_by:
        held_out = _whole_groups(free, reading, group, options.val_fraction, scored)
    else:
        held_out = _by_stratum(free, reading, options.val_fraction, scored)
    if held_out:
        why = "Of the new samples," if settled else "The data has no validation split, so"
        scan.note("info", "split_made", None, f"{why} {len(held_out)} {'' if settled else 'samples '}were set aside.")
    return [
        replace(each, split=given.get(each.key) or ("val" if each.key in held_out else "train")) for each in samples
    ]


def _by_stratum(samples: list[Sample], reading: Reading, fraction: float, scored: set[str]) -> set[str]:
    """The keys for val: each stratum's share, and at least one unless it is among `scored`, which val already has."""
    strata = defaultdict(set)
    for sample in samples:
        strata[reading.stratum(sample)].add(reading.origin(sample))
    held_out: set[str] = set()
    for name, hashes in strata.items():
        count = min(len(hashes) - 1, max(name not in scored, round(fraction * len(hashes))))
        held_out.update(sorted(hashes)[:count])
    return {sample.key for sample in samples if reading.origin(sample) in held_out}


def _whole_groups(samples: list[Sample], reading: Reading, group: Group, fraction: float, scored: set[str]) -> set[str]:
    """The keys for val, where groups must stay whole.

    Groups are tried in the order of their hashes. One is taken if that brings val nearer its share of each stratum and
    leaves every stratum some samples in train.
    """
    units: dict[str, list[Sample]] = defaultdict(list)
    homes: dict[str, str] = {}
    for sample in samples:
        units[homes.setdefault(reading.origin(sample), group(sample) or reading.origin(sample))].append(sample)
    totals, held = Counter(map(reading.stratum, samples)), Counter[str]()
    order = sorted(units, key=lambda name: hashlib.sha256(name.encode()).digest())
    strata = {name: Counter(map(reading.stratum, units[name])) for name in order}
    chosen: set[str] = set()

    def hold_out(name: str) -> None:
        if all(held[stratum] + count < totals[stratum] for stratum, count in strata[name].items()):
            held.update(strata[name])
            chosen.add(name)

    for name, own in strata.items():
        lacking = {stratum: fraction * totals[stratum] - held[stratum] for stratum in own}
        if sum(abs(lacking[stratum] - count) - abs(lacking[stratum]) for stratum, count in own.items()) < 0:
            hold_out(name)
    # A stratum that still has no sample in val gets its smallest group there.
    for name in sorted(order, key=lambda name: len(units[name])):
        if any(stratum not in scored and not held[stratum] for stratum in strata[name]):
            hold_out(name)
    return {sample.key for name in chosen for sample in units[name]}


def note_groups(scan: Scan, samples: list[Sample], pattern: str | None) -> None:
    if not pattern:
        return
    group = grouping(pattern)
    groups = {sample.key: group(sample) for sample in samples if sample.label}
    if alone := [key for key, name in groups.items() if name is None]:
        message = f"options.group_by matches nothing in {len(alone)} names, this one first, so each is on its own."
        scan.note("warning", "ungrouped_samples", alone[0], message)
    trained = {groups[sample.key] for sample in samples if sample.split == "train"} - {None}
    leaks = {
        groups[each.key]: each for each in samples if each.split in ("val", "test") and groups[each.key] in trained
    }
    for name, sample in leaks.items():
        message = f"The group '{name}' is in both train and {sample.split}, as the data or its base has it."
        scan.note("warning", "group_leak", sample.key, f"{message} That flatters the score.")

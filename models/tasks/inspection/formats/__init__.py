"""Reads inspection datasets: tables that pair a part's images with golden ones.

A label is {"class": PASS or the kind of defect}. A sample's files have the roles that `role` gives.
"""

import unicodedata
from collections import Counter
from dataclasses import replace

from models.core.errors import DataError
from models.data.manifest import File, Sample
from models.data.samples import note_unlabelled
from models.data.scan import Reading, Scan
from models.data.values import tidy
from models.tasks.inspection.formats.locator import Locator
from models.tasks.inspection.formats.table import Row, read_tables
from models.tasks.inspection.task import MOST_LIGHTS, InspectionOptions

PASS = "PASS"
SIDES = ("image", "golden")
_IMBALANCE = 10


def role(side: str, light: str) -> str:
    """`light` is empty where each side has one image."""
    return f"{side}:{light}" if light else side


def read(scan: Scan, format: str | None, options: InspectionOptions) -> Reading:
    rows, locator = read_tables(scan), Locator(scan)
    found = _format(rows, format)
    lights = (options.lights or locator.lights(rows)) if found == "tao" else []
    if len(lights) > MOST_LIGHTS:
        message = f"The files' names suggest {len(lights)} lights, such as {lights[0]} and {lights[1]}."
        raise DataError("too_many_lights", f"{message} Name at most {MOST_LIGHTS} in the option `lights`.")
    if lights and not options.lights:
        scan.note("info", "lights", None, f"The lights are, in order: {', '.join(lights)}.")
    spellings = dict.fromkeys(map(_folded, options.pass_labels), PASS)
    pairs = []
    for row in rows:
        name = spellings.setdefault(_folded(row.label), row.label)
        if name == PASS and row.label == PASS and _folded(PASS) not in map(_folded, options.pass_labels):
            raise DataError("bad_label", f"{row.source} has the label PASS. Add it to `pass_labels`.", row.table)
        label = {"class": name} if name and row.split != "unlabelled" else None
        if files := _files(scan, locator, row, lights):
            pairs.append((row, Sample(*files, label, row.split)))
        else:
            scan.lost_labels[locator.find(row, "image", lights[0] if lights else "")[0]] = label
    samples = _distinct(scan, pairs)
    counts = Counter(sample.label["class"] for sample in samples if sample.label)
    _note_oddities(scan, samples, counts)
    classes = [PASS, *sorted(set(counts) - {PASS})] if counts else []
    return Reading(found, classes, samples, {"lights": lights}, lambda sample: sample.label["class"])


def _folded(label: str) -> str:
    """A label without its case and final punctuation, so that `Pass.` does not become a kind of defect."""
    return unicodedata.normalize("NFKC", tidy(label)).rstrip(".!").casefold()


def _format(rows: list[Row], asked: str | None) -> str:
    found = asked or ("pairs" if rows[0].part is None else "tao")
    for row in rows:
        if (row.part is None) != (found == "pairs"):
            fault = "has no" if row.part is None else "has an"
            message = f"The dataset's format is {found}, but {row.table} {fault} object_name column."
            raise DataError("mixed_formats", f"{message} Give all tables the same columns.", row.table)
    return found


def _files(scan: Scan, locator: Locator, row: Row, lights: list[str]) -> tuple[str, dict[str, File]] | None:
    """The name of the row's first image, and all its files. None, with a finding, if one can't be had."""
    names = {}
    for side in SIDES:
        for light in lights or [""]:
            written, found = locator.find(row, side, light)
            if len(found) > 1:
                message = f"{row.source} could mean {found[0]} or {found[1]}. Write the whole path."
                raise DataError("ambiguous_image", message, row.table)
            if not found:
                what = "golden image" if side == "golden" else "image"
                fault = f"needs the {what} {written}, which the dataset lacks" if written != "." else f"has no {what}"
                scan.reject(f"missing_{side}", row.table, f"{row.source} {fault}. Add the file or correct the row.")
                return None
            names[role(side, light)] = found[0]
    files = {key: file for key, name in names.items() if (file := scan.image(name))}
    return (next(iter(names.values())), files) if len(files) == len(names) else None


def _distinct(scan: Scan, pairs: list[tuple[Row, Sample]]) -> list[Sample]:
    """A pair counts once in a split. An image with several golden ones gives several samples, whose keys differ."""
    seen: dict[tuple[str, ...], list[tuple[Row, Sample]]] = {}
    uses: Counter[str] = Counter()
    samples = []
    for row, sample in sorted(pairs, key=lambda pair: pair[1].label is None):
        earlier = seen.setdefault(tuple(file.path for file in sample.files.values()), [])
        for other, twin in earlier:
            if sample.label and (twin.label["class"] == PASS) != (sample.label["class"] == PASS):
                message = f"{row.source} labels {sample.key} '{row.label}'. {other.source} labels it '{other.label}'."
                raise DataError("conflicting_labels", f"{message} Remove the wrong row.", row.table)
        if earlier and (not sample.label or sample.split in ("", *(twin.split for _, twin in earlier))):
            scan.note("info", "duplicate_pair", row.table, f"{row.source} repeats a pair, which counts once.")
            continue
        earlier.append((row, sample))
        uses[sample.key] += 1
        samples.append(sample if uses[sample.key] == 1 else replace(sample, key=f"{sample.key}#{uses[sample.key]}"))
    return samples


def _note_oddities(scan: Scan, samples: list[Sample], counts: Counter[str]) -> None:
    note_unlabelled(scan, samples, "have no label", "pairs")
    good, bad = counts[PASS], counts.total() - counts[PASS]
    if bad and not good:
        message = f"No pair is labelled PASS, so all count as defects, as '{min(counts)}' does."
        scan.note("warning", "no_good_pairs", None, f"{message} Name the labels of good parts in `pass_labels`.")
    elif good and not bad:
        scan.note("warning", "no_defects", None, "Every labelled pair is good. Training needs some defects too.")
    elif good and max(good, bad) >= _IMBALANCE * min(good, bad):
        message = f"{good} pairs are good and {bad} defective. Training evens that out, as data.defect_share says."
        scan.note("info", "class_imbalance", None, message)

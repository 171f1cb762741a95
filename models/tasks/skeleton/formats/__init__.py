"""Reads skeleton datasets. Each sequence becomes a file of its own, and its label is {"class": name}."""

import hashlib
import io
from dataclasses import replace

import numpy as np

from models.core.errors import DataError
from models.data.manifest import Sample
from models.data.scan import Reading, Scan
from models.data.spelling import one_spelling, twins
from models.tasks.skeleton.formats.arrays import Row, array_rows, listed_classes
from models.tasks.skeleton.formats.body_pose import body_pose_rows
from models.tasks.skeleton.formats.documents import read_graph
from models.tasks.skeleton.formats.sequences import cleaned
from models.tasks.skeleton.task import SkeletonOptions

_MOST_VALUES = 50_000_000


def read(scan: Scan, format: str | None, options: SkeletonOptions) -> Reading:
    format = format or ("arrays" if scan.with_suffix(".npy") else "body_pose")
    classes = list(options.classes or ())
    samples, shapes, people = [], {}, 1
    for row in array_rows(scan, classes) if format == "arrays" else body_pose_rows(scan, options):
        shapes[row.sequence.shape[0], row.sequence.shape[2]] = row.file
        if len(shapes) > 1:
            told = " and ".join(f"{file} has {v} joints of {c} coordinates" for (c, v), file in shapes.items())
            raise DataError("wrong_shape", f"{told}. All sequences need the same skeleton.", row.file)
        if (sequence := _checked(scan, row)) is None:
            scan.lost_labels[f"{row.file}/{row.name}"] = {"class": row.label} if row.label else None
            continue
        people = max(people, int(sequence.any((0, 1, 2)).sum()))
        np.save(content := io.BytesIO(), sequence)
        name = scan.extract(row.file, row.name, content.getvalue())
        file = replace(scan.file(name), frames=sequence.shape[1])
        samples.append(Sample(name, {"skeleton": file}, {"class": row.label} if row.label else None, row.split))
    if not samples:
        advice = "Pack train_data.npy with train_label.pkl or train_labels.json, or body-pose JSON files."
        raise DataError("no_usable_data", f"No usable skeleton sequence was found. {advice}")
    if format == "body_pose":
        classes = classes or listed_classes(scan, [sample.label["class"] for sample in samples if sample.label])
    samples = _with_one_spelling(scan, samples, classes)
    (coordinates, joints), present = next(iter(shapes)), {sample.label["class"] for sample in samples if sample.label}
    others = sorted(present - set(classes), key=lambda name: name.zfill(10) if name.isdecimal() else name)
    details = {"coordinates": coordinates, "joints": joints, "people": people, "graph": read_graph(scan, joints)}
    classes = [name for name in dict.fromkeys([*classes, *others]) if name in present]
    reading = Reading(format, classes, samples, details, stratum=lambda sample: sample.label["class"])
    return replace(reading, origin=_track) if format == "body_pose" else reading


def _track(sample: Sample) -> str:
    """The windows of one person overlap."""
    return hashlib.sha256(sample.key.rpartition("/")[0].encode()).hexdigest()


def _with_one_spelling(scan: Scan, samples: list[Sample], classes: list[str]) -> list[Sample]:
    kept = one_spelling(scan, classes, (sample.label["class"] for sample in samples if sample.label), twins(classes))
    return [replace(sample, label=sample.label and {"class": kept[sample.label["class"]]}) for sample in samples]


def _checked(scan: Scan, row: Row) -> np.ndarray | None:
    name = f"{row.file}/{row.name}"
    if row.sequence.size > _MOST_VALUES:
        scan.reject("sequence_too_large", name, f"It has more than {_MOST_VALUES} values. Cut it into shorter ones.")
        return None
    with np.errstate(over="ignore"):
        values = np.array(row.sequence, np.float32)
    sequence = cleaned(values)
    broken = int((~np.isfinite(values)).any(0).sum())
    if sequence.shape[1] == 0:
        scan.reject("empty_sequence", name, f"All its joints are {'NaN or ' if broken else ''}zero. Remove it.")
        return None
    if broken:
        scan.note("warning", "nan_joints", name, f"{broken} joint positions are NaN or infinite, and count as missing.")
    return sequence

"""Writes a skeleton dataset as padded arrays of [samples, coordinates, frames, joints, people]."""

import json
import re
from collections import defaultdict
from zipfile import ZipFile

import numpy as np

from models.core.contract import Json, Reporter
from models.core.errors import JobError
from models.data.dataset import Dataset
from models.data.manifest import Sample
from models.engine.meter import Meter
from models.tasks.skeleton.formats.documents import GRAPH_FILE
from models.tasks.skeleton.formats.sequences import with_frames, with_people
from models.tasks.skeleton.task import SkeletonConvertSpec


def write(dataset: Dataset, asked: Json, archive: ZipFile, reporter: Reporter) -> Json:
    spec, manifest = SkeletonConvertSpec.model_validate(asked), dataset.manifest
    longest = max(sample.main.frames for sample in manifest.samples)
    frames, details = spec.frames or max(300, longest), manifest.details
    if longest > frames:
        raise JobError("too_few_frames", f"The longest sequence has {longest} frames. Raise spec.frames to that.")
    groups = defaultdict(list)
    for sample in manifest.samples:
        groups[_array_name(sample)].append(sample)
    meter, index = Meter(reporter, "writing", (0.0, 1.0)), {name: at for at, name in enumerate(manifest.classes)}
    for done, (name, samples) in enumerate(groups.items()):
        shape = (len(samples), details["coordinates"], frames, details["joints"], details["people"])
        with archive.open(f"{name}.npy", "w", force_zip64=True) as out:
            np.lib.format.write_array_header_1_0(out, {"descr": "<f4", "fortran_order": False, "shape": shape})
            for sample in samples:
                meter.tick(done, len(groups))
                sequence = with_people(np.load(dataset.path(sample.main)), details["people"])
                out.write(with_frames(sequence, frames, "pad").astype("<f4").tobytes())
        if samples[0].label:
            labels = [index[sample.label["class"]] for sample in samples]
            document = {"classes": manifest.classes, "sample_names": [s.key for s in samples], "labels": labels}
            archive.writestr(f"{samples[0].split}_labels.json", json.dumps(document))
    if details["graph"]:
        archive.writestr(GRAPH_FILE, json.dumps(details["graph"]))
    return {"arrays": {f"{name}.npy": len(samples) for name, samples in groups.items()}, "frames": frames}


def _array_name(sample: Sample) -> str:
    """Labelled sequences go by split, and unlabelled ones by their source and tracked person."""
    if sample.label:
        return f"{sample.split}_data"
    return re.sub(r"\.(json|npy)(?=/|$)", "", sample.key.rpartition("/")[0], flags=re.IGNORECASE)

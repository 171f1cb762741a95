"""The peak memory of checking, training on and exporting a generated dataset, and one ten times larger.

python -m benchmarks.memory PIPELINE [--images N] [--spec JSON]

PIPELINE is a detector or a segmenter. Each size runs in a new process.
"""

import argparse
import json
import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.targets import Verdicts, at_most, left_at_defaults
from models.core.validation import merged
from models.tasks import PIPELINES
from tests.support.boxes import detection_set
from tests.support.jobs import Yard
from tests.support.masks import segmentation_set

MAKERS = {"detection": detection_set, "segmentation": segmentation_set}
SPEC = {"preset": "tiny", "model": {"frozen": True}, "data": {"image_size": 224, "cached_views": 1}}
FLAT = at_most(1.1)
"""Memory should not grow with the dataset. The tenth allows for the allocator and the list of samples."""


def peak_megabytes(pipeline: str, images: int, spec: dict) -> int:
    task = PIPELINES[pipeline].task.name
    with TemporaryDirectory() as scratch:
        folder = MAKERS[task](Path(scratch, "data"), images, images // 4, (320, 240))
        yard = Yard(Path(scratch, "yard"), folder, task)
        yard.run("export", parent=yard.run("train", spec, pipeline=pipeline))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pipeline", choices=[name for name, entry in PIPELINES.items() if entry.task.name in MAKERS])
    parser.add_argument("--images", type=int, default=60, help="training images of the smaller dataset")
    parser.add_argument("--spec", type=json.loads, default={}, help="JSON to lay over one frozen epoch of tiny")
    arguments = parser.parse_args()
    spec = merged(SPEC | {"train": {"epochs": 1}}, arguments.spec)
    peaks = []
    for images in (arguments.images, 10 * arguments.images):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            peak = process.submit(peak_megabytes, arguments.pipeline, images, spec).result()
        print(json.dumps({"training_images": images, "peak_megabytes": peak}), flush=True)
        peaks.append(peak)
    verdicts = Verdicts(left_at_defaults(parser, arguments, "spec"))
    verdicts.check("peak memory with ten times the images, as a ratio", peaks[1] / peaks[0], FLAT)
    verdicts.conclude()


if __name__ == "__main__":
    main()

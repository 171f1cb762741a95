"""Scores exported models on images that OpenCV resized, after training with and without `data.augment.aliasing`.

python -m benchmarks.resizing DATA [--presets fast edge] [--datasets NAME...] [--seeds N]

DATA holds flowers, bccd-coco and camvid. Each input is about a quarter of the images' own side, so all pixels are real:
an enlarged image would have nothing to alias. The jobs run in this process.
"""

import argparse
import shutil
from itertools import product
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from benchmarks.datasets import unpacked
from benchmarks.harness import weight_policy
from benchmarks.targets import Verdicts, at_most
from tests.support.jobs import Yard

TRIALS = {
    "camvid": ("segmentation", "miou", {"fast": [56, 84], "edge": [60, 80]}),
    "bccd-coco": ("detection", "map50", {"fast": [56, 84], "edge": [60, 80]}),
    "flowers": ("classification", "top1", {"fast": [28, 42], "edge": [28, 40]}),
}
"""By dataset: its task, the metric, and the input size for each preset. DINOv2 takes multiples of 14."""
SHIFTS = 4


def with_shifted_val(source: Path, target: Path) -> Path:
    """Class folders in which each val image comes once for each shift by a pixel, so that OpenCV reads other pixels.

    One image is worth 0.005 on flowers, and chance alone would decide whether a gap is under 0.01.
    """
    shutil.copytree(source / "train", target / "train")
    for path in (source / "val").glob("*/*"):
        image, folder = Image.open(path), target / "val" / path.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        for shift in range(SHIFTS):
            window = shift, shift, image.width - SHIFTS + shift, image.height - SHIFTS + shift
            image.crop(window).save(folder / f"{path.stem}_{shift}.png", compress_level=1)
    return target


def scores(training: Yard, scoring: Yard, spec: dict[str, Any], metric: str) -> tuple[float, float]:
    """The export's reported score, and that with OpenCV's resize."""
    trained = training.run("train", spec, weights=weight_policy())
    report = scoring.run("export", {"opencv_score": True}, parent=trained).report
    return report["metrics"][metric], report["opencv_resize"]["metrics"][metric]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--presets", nargs="+", choices=["fast", "edge"], default=["fast", "edge"])
    parser.add_argument("--datasets", nargs="+", choices=list(TRIALS), default=list(TRIALS))
    parser.add_argument("--seeds", type=int, default=1)
    arguments, verdicts = parser.parse_args(), Verdicts()
    print("| Trial | Aliasing | Reported | With OpenCV | Gap |\n|---|---|---|---|---|")
    for name in arguments.datasets:
        task, metric, sizes = TRIALS[name]
        with TemporaryDirectory() as folder:
            source = unpacked(arguments.data, name, scratch := Path(folder))
            training = scoring = Yard(scratch / "training", source, task)
            if task == "classification":
                scoring = Yard(scratch / "scoring", with_shifted_val(source, scratch / "shifted"), task)
            for preset, augment in product(arguments.presets, ({"aliasing": 0}, {})):
                spec = {"preset": preset, "data": {"image_size": sizes[preset], "augment": augment}}
                runs = [scores(training, scoring, spec | {"seed": seed}, metric) for seed in range(arguments.seeds)]
                reported, by_opencv = map(mean, zip(*runs, strict=True))
                trial, gap = f"{preset} on {name}, {metric}", reported - by_opencv
                figures = f"{reported:.4f} | {by_opencv:.4f} | {gap:.4f}"
                print(f"| {trial} | {'off' if augment else 'default'} | {figures} |", flush=True)
                if not augment:
                    verdicts.check(f"{trial}: gap", abs(gap), at_most(0.01))
    verdicts.conclude()


if __name__ == "__main__":
    main()

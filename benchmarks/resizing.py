"""Scores exported models on images that OpenCV resized, after training with and without `data.augment.aliasing`.

python -m benchmarks.resizing DATA [--presets fast edge] [--datasets NAME...] [--seeds N] [--epochs N]

DATA holds flowers, bccd-coco and camvid. Each input is about a quarter of the images' own side, so all pixels are real:
an enlarged image would have nothing to alias. The jobs run in this process.
"""

import argparse
import shutil
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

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


def halves(source: Path, scratch: Path) -> Iterator[Path]:
    """Two datasets of class folders, in which each image is once trained on and once scored.

    On the 200 val images of flowers, a gap has a standard error of 0.02. On all 750 it has about half that.
    """
    for fold in range(2):
        for number, path in enumerate(sorted(source.glob("*/*/*"))):
            folder = scratch / f"fold{fold}" / ("val" if number % 2 == fold else "train") / path.parent.name
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / f"{number}{path.suffix}")
        yield scratch / f"fold{fold}"


def scores(yard: Yard, spec: dict[str, Any], metric: str) -> tuple[float, float]:
    """The export's reported score, and that with OpenCV's resize."""
    trained = yard.run("train", spec, weights=weight_policy())
    report = yard.run("export", {"opencv_score": True}, parent=trained).report
    return report["metrics"][metric], report["opencv_resize"]["metrics"][metric]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--presets", nargs="+", choices=["fast", "edge"], default=["fast", "edge"])
    parser.add_argument("--datasets", nargs="+", choices=list(TRIALS), default=list(TRIALS))
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--epochs", type=int, help="in place of the presets' own length")
    arguments, verdicts = parser.parse_args(), Verdicts()
    length = {"train": {"epochs": arguments.epochs}} if arguments.epochs else {}
    print("| Trial | Aliasing | Reported | With OpenCV | Gap |\n|---|---|---|---|---|")
    for name in arguments.datasets:
        task, metric, sizes = TRIALS[name]
        with TemporaryDirectory() as folder:
            source = unpacked(arguments.data, name, scratch := Path(folder))
            folds = halves(source, scratch) if task == "classification" else [source]
            yards = [Yard(scratch / str(at), fold, task, cache=scratch / "cache") for at, fold in enumerate(folds)]
            for preset, augment in product(arguments.presets, ({"aliasing": 0}, {})):
                spec = {"preset": preset, "data": {"image_size": sizes[preset], "augment": augment}} | length
                runs = [
                    scores(yard, spec | {"seed": seed}, metric) for yard in yards for seed in range(arguments.seeds)
                ]
                reported, by_opencv = map(mean, zip(*runs, strict=True))
                trial, gap = f"{preset} on {name}, {metric}", reported - by_opencv
                figures = f"{reported:.4f} | {by_opencv:.4f} | {gap:.4f}"
                print(f"| {trial} | {'off' if augment else 'default'} | {figures} |", flush=True)
                if not augment:
                    verdicts.check(f"{trial}: gap", abs(gap), at_most(0.01))
    verdicts.conclude()


if __name__ == "__main__":
    main()

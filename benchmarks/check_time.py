"""Compares the CPU time of a dataset's check with that of another checkout, such as the last release's.

python -m benchmarks.check_time CHECKOUT [--count 100000]

The images are small, so that decoding hides nothing, and have no val split, so that the search for copies runs. The
two checkouts take turns, and the best of each one's three runs counts.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.targets import Verdicts, at_most

TARGET = at_most(1.3)
_CLASSES, _SIZE, _ROUNDS = 10, (80, 60), 3
_CHECK = """
import pkgutil, sys, time
from pathlib import Path
check_dataset = pkgutil.resolve_name(sys.argv[1] + ":check_dataset")
folder = Path(sys.argv[2])
check_dataset(folder / "warm-up", "classification")  # A worker has imported the readers before its first check.
began = time.process_time()
check_dataset(folder / "data", "classification").manifest.write(folder / "manifest.jsonl")
print(time.process_time() - began)
"""


def write_images(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    for number in range(count):
        path = folder / f"class{number % _CLASSES}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(6, 6, 3), dtype=np.uint8)).resize(_SIZE).save(path)


def cpu_seconds(checkout: Path, folder: Path) -> float:
    module = "models.actions.check" if (checkout / "models/actions/check.py").exists() else "models.data.check"
    command = [sys.executable, "-c", _CHECK, module, str(folder)]
    return float(subprocess.check_output(command, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--count", type=int, default=100_000)
    arguments = parser.parse_args()
    with TemporaryDirectory(prefix="tuneyard-benchmark-") as scratch:
        write_images(Path(scratch, "data"), arguments.count)
        write_images(Path(scratch, "warm-up"), 100)
        checkouts = arguments.checkout.resolve(), Path(__file__).resolve().parents[1]
        rounds = [[cpu_seconds(checkout, Path(scratch)) for checkout in checkouts] for _ in range(_ROUNDS)]
        theirs, ours = np.min(rounds, axis=0).tolist()
    print(f"{arguments.count} images: {ours:.2f} s of CPU here, and {theirs:.2f} s in {arguments.checkout}.")
    verdicts = Verdicts()
    verdicts.check("the check's CPU time, as a multiple of the checkout's", ours / theirs, TARGET)
    verdicts.conclude()


if __name__ == "__main__":
    main()

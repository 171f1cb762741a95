"""12-bit grey in 16-bit files against the same grey in 8 bits: python -m benchmarks.deep_images DATA

DATA is a dataset's folder with train/<class>/ and val/<class>/, or a folder that holds `flowers`. Both copies are
trained with the default settings, and their ONNX files are scored on val.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.datasets import is_dataset
from benchmarks.harness import embedded_service, train_and_export
from benchmarks.targets import Verdicts, at_most
from models.data.images import has_image_suffix, load_rgb

TYPES = {8: np.uint8, 12: np.uint16}


def write_grey_copies(source: Path, target: Path) -> None:
    """Under `target`, a folder of PNG files for each number of bits."""
    for path in (path for path in source.glob("*/*/*") if has_image_suffix(path.name)):
        grey = np.asarray(load_rgb(path).convert("F")) / 255
        for bits, dtype in TYPES.items():
            copy = target / str(bits) / path.relative_to(source).with_suffix(".png")
            copy.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.rint(grey * (2**bits - 1)).astype(dtype)).save(copy, compress_level=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    source, top1 = data if (data / "train").is_dir() else data / "flowers", {}
    with TemporaryDirectory() as scratch, embedded_service() as client:
        write_grey_copies(source, Path(scratch))
        for bits in TYPES:
            result = train_and_export(client, Path(scratch, str(bits)), "classification", Path(scratch, f"model{bits}"))
            top1[bits] = result.metrics["top1"]
            print(f"{bits} bits: top-1 {top1[bits]:.4f}, checked in {result.seconds['check']:.1f} s", flush=True)
    verdicts = Verdicts(is_dataset(source, "flowers"))
    verdicts.check("difference in top-1 between 12 and 8 bits", abs(top1[12] - top1[8]), at_most(0.02))
    verdicts.conclude()


if __name__ == "__main__":
    main()

"""Checks, trains on and exports generated images with a cache a fifth of their size, and then ten times as many.

python -m benchmarks.streaming [--images 100000]

Each size has a new service. Memory is the peak over its whole process tree, with shared pages counted once. Disk is the
peak of the worker's cache and attempts' folders. Run it on an idle machine: others' work inflates both kinds of time.
"""

import argparse
import io
import json
import math
import os
import tarfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from PIL import Image

from benchmarks.harness import succeeded
from benchmarks.targets import Verdicts, at_most, exactly, left_at_defaults
from tests.support.pictures import class_folders
from tests.support.service import Service

SPEC = {"preset": "tiny", "data": {"batch_size": 64}, "train": {"epochs": 1}}
_CLASSES, _SIZE = 10, (128, 96)
_MEBIBYTE = 2**20


def write_archive(path: Path, count: int) -> int:
    """Tinted noise, with no val split, so that the search for copies runs. Gives the bytes of the images."""
    rng, total = np.random.default_rng(0), 0
    tints = rng.integers(96, size=(_CLASSES, 3))
    with tarfile.open(path, "w") as archive:
        for number in range(count):
            pixels = rng.integers(160, size=(24, 32, 3)) + tints[number % _CLASSES]
            Image.fromarray(pixels.astype(np.uint8)).resize(_SIZE).save(content := io.BytesIO(), "JPEG", quality=92)
            entry = tarfile.TarInfo(f"class{number % _CLASSES}/{number}.jpg")
            entry.size = content.tell()
            archive.addfile(entry, io.BytesIO(content.getvalue()))
            total += entry.size
    return total


class Monitor(threading.Thread):
    """Samples a service's memory and its worker's disk, and keeps each stage's peaks."""

    def __init__(self, service: Service) -> None:
        super().__init__(daemon=True)
        self.stage: str | None = "check"
        self.memory, self.disk, self._cpu = Counter[str](), Counter[str](), Counter[int]()
        self._root, self._home = psutil.Process(service.pid), service.home
        self._lock = threading.Lock()

    def run(self) -> None:
        """Measuring takes CPU time from the service, so the longer it takes, the more seldom it is done."""
        gauges, due = ((self.memory, self._memory_bytes), (self.disk, self._disk_bytes)), Counter()
        while stage := self.stage:
            self.cpu_seconds()
            for peaks, gauge in gauges:
                if (began := time.monotonic()) > due[gauge]:
                    value = gauge()
                    if stage == self.stage:
                        peaks[stage] = max(peaks[stage], value)
                    due[gauge] = time.monotonic() + 20 * (time.monotonic() - began)
            time.sleep(0.5)

    def cpu_seconds(self) -> float:
        """Of every process so far, each as it was last seen."""
        with self._lock:
            for process in self._processes():
                with suppress(psutil.Error):
                    self._cpu[process.pid] = sum(process.cpu_times()[:2])
            return sum(self._cpu.values())

    def _processes(self) -> list[psutil.Process]:
        return [self._root, *self._root.children(recursive=True)]

    def _memory_bytes(self) -> int:
        total = 0
        for process in self._processes():
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
        return total

    def _disk_bytes(self) -> int:
        blocks = {}
        for top in ("cache", "work"):
            for folder, _, names in os.walk(self._home / top):
                for name in names:
                    with suppress(FileNotFoundError):
                        found = os.lstat(f"{folder}/{name}")
                        blocks[found.st_ino] = found.st_blocks
        return 512 * sum(blocks.values())


def measure(images: int) -> dict:
    with TemporaryDirectory(prefix="tuneyard-benchmark-") as scratch:
        size = write_archive(archive := Path(scratch, "images.tar"), images)
        with Service(Path(scratch, "home"), cache_bytes=size // 5, threads=1) as service, service.client() as client:
            # Until a worker has run a job, it may still be importing PyTorch.
            small = client.upload_dataset(class_folders(Path(scratch, "pictures")), "classification")
            succeeded(client, client.submit("train", dataset_id=small.id, spec=SPEC).id)
            dataset, monitor, seconds, cpu = client.upload_dataset(archive, "classification"), Monitor(service), {}, {}
            monitor.start()

            def timed(stage: str, work):
                monitor.stage, began, cpu_before = stage, time.monotonic(), monitor.cpu_seconds()
                result = work()
                seconds[stage], cpu[stage] = time.monotonic() - began, monitor.cpu_seconds() - cpu_before
                return result

            def run(action: str, **fields):
                return timed(action, lambda: succeeded(client, client.submit(action, **fields).id))

            timed("check", lambda: client.wait_for_dataset(dataset.id))
            trained = run("train", dataset_id=dataset.id, spec=SPEC)
            exported = run("export", parent_id=trained.id)
            monitor.stage = None
            monitor.join()
            streamed = "streaming" in {event.code for event in client.events(trained.id)}
    return {
        "images": images,
        "streamed": streamed,
        "top1": exported.metrics["top1"],
        "dataset_mib": round(size / _MEBIBYTE),
        "cache_mib": round(size / 5 / _MEBIBYTE, 1),
        "seconds": {stage: round(value, 1) for stage, value in seconds.items()},
        "cpu_seconds": {stage: round(value, 1) for stage, value in cpu.items()},
        "memory_mib": {stage: round(value / _MEBIBYTE) for stage, value in monitor.memory.items()},
        "disk_mib": {stage: round(value / _MEBIBYTE, 1) for stage, value in monitor.disk.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, default=100_000, help="of the larger dataset")
    arguments, rows = parser.parse_args(), []
    for images in (arguments.images // 10, arguments.images):
        rows.append(measure(images))
        print(json.dumps(rows[-1]), flush=True)
    small, large = rows

    def growth(figure: str, combine) -> float:
        return combine(large[figure].values()) / combine(small[figure].values())

    verdicts = Verdicts(left_at_defaults(parser, arguments, "images"))
    verdicts.check("both datasets were streamed", small["streamed"] and large["streamed"], exactly(True))
    verdicts.check("time with ten times the images, as a ratio", growth("seconds", sum), at_most(12))
    verdicts.check("CPU time, likewise", growth("cpu_seconds", sum), at_most(12))
    verdicts.check("peak memory, likewise", growth("memory_mib", max), at_most(2))
    disk = large["disk_mib"].get("train", math.nan) / large["cache_mib"]
    verdicts.check("peak disk use in training, as a multiple of the cache's limit", disk, at_most(1.25))
    verdicts.conclude()


if __name__ == "__main__":
    main()

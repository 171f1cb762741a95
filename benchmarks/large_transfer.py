"""How much the API process grows while 1 GB is uploaded as a dataset and downloaded as an artifact.

python -m benchmarks.large_transfer [--megabytes 1000]

The dataset is random pictures with a box each, and the artifact is what `convert` makes of it. Blobs are in Postgres.
"""

import argparse
import json
import os
import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from benchmarks.harness import succeeded
from benchmarks.polling import api_alone
from benchmarks.targets import Verdicts, below
from tests.support.service import WorkerProcess

PICTURE, PICTURE_MEGABYTES = (2000, 1667), 10


def megabytes(pid: int, field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1000)
    count = parser.parse_args().megabytes // PICTURE_MEGABYTES
    with TemporaryDirectory() as scratch, api_alone(Path(scratch, "api")) as (api, key), api.client(key) as client:
        (folder := Path(scratch, "data")).mkdir()
        for number in range(count):
            Image.frombytes("RGB", PICTURE, os.urandom(3 * PICTURE[0] * PICTURE[1])).save(folder / f"{number}.bmp")
            (folder / f"{number}.txt").write_text("0 0.5 0.5 0.2 0.2\n")
        client.workers()
        before, began = megabytes(api.pid, "VmRSS"), time.perf_counter()
        dataset = client.upload_dataset(folder, "detection")
        figures = {"upload_seconds": time.perf_counter() - began}
        with WorkerProcess(Path(scratch, "worker"), **api.settings):
            job = succeeded(client, client.submit("convert", dataset_id=dataset.id).id)
        began = time.perf_counter()
        size = client.download(job.id, "dataset.zip", scratch).stat().st_size
        figures |= {"download_seconds": time.perf_counter() - began, "megabytes": size / 1e6}
        figures["api_growth_megabytes"] = megabytes(api.pid, "VmHWM") - before
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}))
    verdicts = Verdicts()
    verdicts.check("MB that the API process grew by", figures["api_growth_megabytes"], below(100))
    verdicts.conclude()


if __name__ == "__main__":
    main()

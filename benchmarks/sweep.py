"""A sweep of eight trials from a learning rate that is far too low: python -m benchmarks.sweep FOLDER_OR_ARCHIVE"""

import argparse
import json
import time
from pathlib import Path

from benchmarks.harness import FAST, embedded_service, report_of, succeeded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--lr", type=float, default=1e-7)
    arguments = parser.parse_args()
    with embedded_service() as client:
        dataset, started = client.upload_dataset(arguments.source, "classification"), time.perf_counter()
        spec = FAST | {"train": {"lr": arguments.lr}, "sweep": {"trials": 8}}
        job = succeeded(client, client.submit("sweep", dataset_id=dataset.id, spec=spec).id)
        seconds = time.perf_counter() - started
        for trial in report_of(client, job)["sweep"]["trials"]:
            steps = report_of(client, client.job(trial["id"]))["training"]["steps"]
            print(json.dumps({key: trial[key] for key in ("number", "values", "state", "score")} | {"steps": steps}))
    print(json.dumps({"best": job.metrics, "seconds": seconds}))


if __name__ == "__main__":
    main()

"""A sweep of eight trials from a learning rate that is far too low: python -m benchmarks.sweep FOLDER_OR_ARCHIVE"""

import argparse
import json
import time
from pathlib import Path

from benchmarks.datasets import is_dataset, trial_of
from benchmarks.harness import FAST, embedded_service, report_of, succeeded
from benchmarks.targets import Verdicts, above, at_least, left_at_defaults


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
        trials = report_of(client, job)["sweep"]["trials"]
        for trial in trials:
            steps = report_of(client, client.job(trial["id"]))["training"]["steps"]
            print(json.dumps({key: trial[key] for key in ("number", "values", "state", "score")} | {"steps": steps}))
    print(json.dumps({"best": job.metrics, "seconds": seconds}))
    on_flowers = is_dataset(arguments.source, trial_of("classification").dataset)
    verdicts = Verdicts(on_flowers and left_at_defaults(parser, arguments, "lr"))
    verdicts.check("top-1, against the first trial's at that rate", job.metrics["top1"], above(trials[0]["score"]))
    verdicts.check("trials stopped early", sum(trial["state"] == "stopped" for trial in trials), at_least(1))
    verdicts.conclude()


if __name__ == "__main__":
    main()

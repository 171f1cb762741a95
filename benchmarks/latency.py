"""Times an idle worker from the start of a job's POST to `running`, and to the first training step of `tiny`.

python -m benchmarks.latency [--jobs 30] [--cluster]

Both are as a polling client sees them, so they include the replies, and the wait for progress to be written.
"""

import argparse
import json
import statistics
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import embedded_service
from benchmarks.targets import Verdicts, below
from tests.support.cluster import Cluster
from tests.support.pictures import class_folders
from tests.support.running import ready_dataset
from tests.support.servers import until
from tuneyard import Client

TARGETS = {"running": below(50), "first_step": below(2000)}
"""Of the medians, in milliseconds."""


def time_one(client: Client, dataset: str) -> tuple[float, float]:
    began = time.perf_counter()
    id = client.submit("train", dataset_id=dataset, spec={"preset": "tiny", "train": {"epochs": 1000}}).id
    until(lambda: client.job(id).status != "queued", "the job to start", every=0.002)
    running = time.perf_counter() - began
    until(lambda: client.job(id).progress.step, "the first step", every=0.02)
    stepped = time.perf_counter() - began
    client.wait(client.cancel(id).id)
    time.sleep(0.3)  # The worker is idle again.
    return running, stepped


def main() -> None:
    parser = argparse.ArgumentParser(description="Time how soon an idle worker starts a job.")
    parser.add_argument("--jobs", type=int, default=30)
    parser.add_argument("--cluster", action="store_true", help="use Postgres, Redis and two workers")
    arguments = parser.parse_args()
    with TemporaryDirectory(prefix="tuneyard-latency-") as home, ExitStack() as stack:
        client = (
            stack.enter_context(Cluster(home)).client if arguments.cluster else stack.enter_context(embedded_service())
        )
        dataset = ready_dataset(client, class_folders(Path(home, "pictures")))
        # Every worker must have finished its imports.
        for job in [client.submit("train", dataset_id=dataset, spec={"preset": "tiny"}) for _ in client.workers()]:
            client.wait(job.id)
        times = [time_one(client, dataset) for _ in range(arguments.jobs)]
    verdicts = Verdicts()
    for (name, target), seconds in zip(TARGETS.items(), zip(*times, strict=True), strict=True):
        figures = {"median_ms": round(1000 * statistics.median(seconds)), "worst_ms": round(1000 * max(seconds))}
        print(json.dumps({"submit_to": name, **figures}))
        verdicts.check(f"median ms to {name}", 1000 * statistics.median(seconds), target)
    verdicts.conclude()


if __name__ == "__main__":
    main()

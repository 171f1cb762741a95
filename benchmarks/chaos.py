"""Trains many small jobs on Postgres, Redis and two workers while breaking them at random, then audits every job.

python -m benchmarks.chaos [--jobs 1000] [--faults 200] [--seed 0]

The seed fixes the faults and their order. Each strikes a longer job in mid-training, which one time in three runs on
both workers as a gang. The exit status is 1 if any job was lost, stuck, failed or finished twice, if an artifact
differs from its hash, or if a model differs from an unbroken run's.
"""

import argparse
import hashlib
import json
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.targets import Verdicts, exactly
from store.broker import Broker, Message
from tests.support.cluster import Cluster
from tests.support.pictures import class_folders
from tests.support.running import job_processes, limit_files, ready_dataset, small_spec, weights_of
from tests.support.servers import until
from tests.support.service import WorkerProcess
from tuneyard import ApiError, Client, CorruptDownload

LEASE_SECONDS = 4
EPOCHS = 8
SEEDS = 2
KEY, WRONG_KEY = "a" * 64, "b" * 64
FINAL = ("succeeded", "failed", "cancelled")


@dataclass(frozen=True)
class Target:
    cluster: Cluster
    job_id: str
    worker: WorkerProcess
    process: psutil.Process


def freeze_worker(target: Target) -> None:
    worker = psutil.Process(target.worker.pid)
    client = target.cluster.client
    attempt = client.job(target.job_id).attempt
    worker.suspend()
    try:
        until(lambda: (job := client.job(target.job_id)).attempt > attempt or job.status != "running", "its loss")
    finally:
        worker.resume()


def flush_redis(target: Target) -> None:
    with target.cluster.redis.client() as redis:
        redis.flushall()


def repeat_messages(target: Target) -> None:
    with closing(Broker(target.cluster.redis.url())) as broker:
        broker.send([Message("cpu")] * 100)
        broker.send([Message("sent")])
        with target.cluster.redis.client() as redis:
            redis.brpop("tuneyard.sent", 60)


def lose_mount(target: Target) -> None:
    client = target.cluster.client
    with target.cluster.unmounted() as mount_point:
        until(lambda: all(worker.fault and not worker.job_ids for worker in client.workers()), "the jobs to wait")
        if written := list(mount_point.iterdir()):
            sys.exit(f"{written} was written into the empty mount point.")


def restart_with_wrong_key(target: Target) -> None:
    worker, client = target.worker, target.cluster.client
    worker.stop()
    worker.settings["encryption_key"] = WRONG_KEY
    worker.start()
    target.cluster.mend()
    # The other worker takes the job over, unless it needs them both.
    until(lambda: (job := client.job(target.job_id)).finished or "KEY" in (job.waiting_reason or ""), "a reason", 600)
    worker.stop()
    worker.settings["encryption_key"] = KEY


def pause_and_resume(target: Target) -> None:
    client = target.cluster.client
    with suppress(ApiError):  # The job finished first.
        client.pause(target.job_id)
        until(lambda: client.job(target.job_id).status != "running", "the pause")
        client.resume(target.job_id)


# Whatever a fault stops is started again straight afterwards.
FAULTS: dict[str, Callable[[Target], object]] = {
    "kill job": lambda target: target.process.kill(),
    "kill worker": lambda target: target.worker.kill(),
    "stop worker": lambda target: target.worker.stop(),
    "freeze worker": freeze_worker,
    "kill API": lambda target: target.cluster.api.kill(),
    "kill Redis": lambda target: target.cluster.redis.stop(),
    "flush Redis": flush_redis,
    "crash Postgres": lambda target: target.cluster.postgres.stop(),
    "repeat messages": repeat_messages,
    "fill disk": lambda target: limit_files(target.process, 10_000),
    "pause and resume": pause_and_resume,
    "lose mount": lose_mount,
    "wrong key": restart_with_wrong_key,
}


def find_target(cluster: Cluster, job_id: str, chance: random.Random) -> Target | None:
    """One of the job's workers, once it is training. None if the job ends first."""
    while not (job := cluster.client.job(job_id)).finished:
        if job.status == "running" and job.progress.step:
            names = sorted(listed.name for listed in cluster.client.workers() if job_id in listed.job_ids)
            if names and (processes := job_processes((worker := cluster.workers[chance.choice(names)]).pid)):
                return Target(cluster, job_id, worker, processes[0])
        time.sleep(0.1)
    return None


def unfinished(client: Client) -> int:
    return sum(1 for status in ("queued", "running", "paused") for _ in client.jobs(status=status))


def run(
    cluster: Cluster, submit: Callable[[int, int], str], jobs: int, faults: list[str], chance: random.Random
) -> Counter[str]:
    """Submit the jobs in a round for each fault, and return how often each fault struck, and how often a gang."""
    struck: Counter[str] = Counter()
    for number, name in enumerate(faults):
        nodes = chance.choice((1, 1, 2))
        longer = submit(EPOCHS, nodes)
        for _ in range(jobs * (number + 1) // len(faults) - jobs * number // len(faults) - 1):
            submit(1, 1)
        while True:
            if target := find_target(cluster, longer, chance):
                with suppress(psutil.NoSuchProcess):
                    FAULTS[name](target)
                    break
            longer = submit(EPOCHS, nodes)  # The job slipped past between two looks.
        struck.update([name, *["on a gang"] * (nodes > 1)])
        print(f"{number + 1}/{len(faults)} {name}", file=sys.stderr, flush=True)
        cluster.mend()
        until(lambda: unfinished(cluster.client) <= 4, "the queue to shorten", 600, 0.3)
    return struck


def audit(client: Client, expected: dict[str, str], folder: Path) -> tuple[Counter[str], Counter[str]]:
    """The count of each kind of harm, and of what the jobs went through."""
    harm = Counter(lost=0, stuck=0, not_succeeded=0, finished_twice=0, wrong_artifacts=0, wrong_weights=0)
    seen: Counter[str] = Counter()
    jobs = {job.id: job for job in client.jobs()}
    for id, weights in expected.items():
        job = jobs.get(id)
        if job is None or job.status != "succeeded":
            harm["lost" if job is None else "not_succeeded" if job.finished else "stuck"] += 1
            print(id, job and (job.status, job.error), file=sys.stderr)
            continue
        events = client.events(id)
        harm["finished_twice"] += sum(event.code in FINAL for event in events) != 1
        seen.update(event.code for event in events if event.status == "queued" and event.code != "queued")
        seen["jobs_resumed_from_a_checkpoint"] += any("checkpoint of step" in event.message for event in events)
        hashes = {}
        for artifact in client.artifacts(id):
            with suppress(CorruptDownload):
                content = client.download(id, artifact.name, folder / artifact.name).read_bytes()
                hashes[artifact.name] = hashlib.sha256(content).hexdigest()
            harm["wrong_artifacts"] += hashes.get(artifact.name) != artifact.sha256
            seen["artifacts"] += 1
        harm["wrong_weights"] += hashes.get("model.safetensors") != weights
    return harm, seen


def main() -> None:
    parser = argparse.ArgumentParser(description="Break a cluster at random while it trains, then audit every job.")
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not 0 < arguments.faults <= arguments.jobs:
        parser.error("give at least one fault, and at least as many jobs as faults")
    chance = random.Random(arguments.seed)
    # Every kind once, and the rest by chance.
    faults = [*chance.sample(list(FAULTS), len(FAULTS)), *chance.choices(list(FAULTS), k=arguments.faults)]
    faults = chance.sample(faults[: arguments.faults], arguments.faults)

    settings = {"blob_folder": True, "lease_seconds": LEASE_SECONDS, "encryption_key": KEY}
    with TemporaryDirectory(prefix="tuneyard-chaos-") as home, Cluster(home, **settings) as cluster:
        client = cluster.client
        dataset = ready_dataset(client, class_folders(Path(home, "pictures")))

        def train(epochs: int, nodes: int, seed: int) -> str:
            return client.submit("train", dataset_id=dataset, spec=small_spec(epochs, seed, nodes=nodes)).id

        kinds = [(*size, seed) for size in ((1, 1), (EPOCHS, 1), (EPOCHS, 2)) for seed in range(SEEDS)]
        references = {kind: train(*kind) for kind in kinds}
        unbroken = {kind: weights_of(client, id) for kind, id in references.items()}
        if len(set(unbroken.values())) < len(kinds) or any(client.job(id).attempt > 1 for id in references.values()):
            sys.exit("The reference runs were broken, or gave equal models, so they would prove nothing.")
        expected: dict[str, str] = {}

        def submit(epochs: int, nodes: int) -> str:
            kind = epochs, nodes, len(expected) % SEEDS
            expected[id := train(*kind)] = unbroken[kind]
            return id

        began = time.monotonic()
        struck = run(cluster, submit, arguments.jobs, faults, chance)
        with suppress(TimeoutError):
            until(lambda: not unfinished(client), "the last jobs", 600, 0.5)
        seconds = round(time.monotonic() - began)
        harm, seen = audit(client, expected, Path(home))
    print(
        json.dumps({"jobs": len(expected), "seconds": seconds, "faults": struck, "seen": seen, "harm": harm}, indent=2)
    )
    verdicts = Verdicts()
    for kind, count in harm.items():
        verdicts.check(kind.replace("_", " "), count, exactly(0))
    verdicts.conclude()


if __name__ == "__main__":
    main()

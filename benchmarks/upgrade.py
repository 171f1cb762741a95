"""Fills a home folder with a released Tuneyard, and goes on with it in this one.

python -m benchmarks.upgrade RELEASE [PIPELINE ...] [--keep FILE]

RELEASE is a checkout of the release, whose dependencies are installed here. For each pipeline it trains and exports a
`tiny` model, and pauses a second training. This checkout must export the model with the same scores, and finish the
paused job from its checkpoint.
"""

import argparse
import gzip
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import succeeded
from benchmarks.targets import Verdicts, at_least, at_most
from models.tasks import PIPELINES
from tests.support.datasets import generated
from tests.support.running import events_of, in_training
from tests.support.servers import until
from tests.support.service import Service
from tuneyard import Client, Job


def fill(client: Client, pipeline: str, folder: Path) -> tuple[Job, Job]:
    """The export and the paused job."""
    dataset = client.upload_dataset(generated(pipeline, folder), PIPELINES[pipeline].task.name)
    request = {"dataset_id": dataset.id, "pipeline": pipeline, "spec": {"preset": "tiny"}}
    exported = succeeded(client, client.submit("train", **request, then=[{"action": "export"}]).chain[0])
    paused = in_training(client, client.submit("train", **request).id)
    client.pause(paused.id)
    until(lambda: client.job(paused.id).status == "paused", "the pause")
    return exported, paused


def go_on(client: Client, pipeline: str, exported: Job, paused: Job, verdicts: Verdicts) -> None:
    again = succeeded(client, client.submit("export", parent_id=exported.parent_id).id)
    metric = PIPELINES[pipeline].metrics.primary
    print(pipeline, exported.metrics, again.metrics, flush=True)
    change = abs(again.metrics[metric] - exported.metrics[metric])
    verdicts.check(f"{pipeline}: change in the export's {metric}", change, at_most(1e-6))
    client.resume(paused.id)
    succeeded(client, paused.id)
    resumptions = sum("checkpoint of step" in event.message for event in events_of(client, paused.id, "resumed"))
    verdicts.check(f"{pipeline}: resumes from a checkpoint", resumptions, at_least(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release", type=Path)
    parser.add_argument("pipelines", nargs="*", metavar="PIPELINE", help="by default all")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="save the release's database, for tests/released")
    arguments, verdicts = parser.parse_intermixed_args(), Verdicts()
    with TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        with Service(home, PYTHONPATH=arguments.release.resolve(), threads=1) as service, service.client() as client:
            jobs = {name: fill(client, name, Path(scratch, name)) for name in arguments.pipelines or PIPELINES}
        if arguments.keep:
            with closing(sqlite3.connect(home / "tuneyard.db")) as database:
                database.execute("VACUUM")
                arguments.keep.write_bytes(gzip.compress(database.serialize()))
        with Service(home, threads=1) as service, service.client() as client:
            for name, (exported, paused) in jobs.items():
                with verdicts.trial(name):
                    go_on(client, name, exported, paused, verdicts)
    verdicts.conclude()


if __name__ == "__main__":
    main()

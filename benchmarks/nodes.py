"""Trains each pipeline on two workers that share no folder, and on as many devices of one, and compares the weights.

python -m benchmarks.nodes [PIPELINE ...] [--devices 1]

It uses `tiny` on generated data, for two epochs on gloo.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from safetensors.numpy import load_file

from benchmarks.targets import Verdicts, below
from models.tasks import PIPELINES
from tests.support.cluster import Cluster
from tests.support.datasets import generated
from tests.support.running import ended
from tuneyard import Client

LARGEST_DIFFERENCE = below(1e-5)


def weights(client: Client, dataset: str, pipeline: str, folder: Path, **ranks: int) -> dict[str, np.ndarray]:
    spec = {"preset": "tiny", "train": {"epochs": 2, **ranks}}
    job = ended(client, client.submit("train", dataset_id=dataset, pipeline=pipeline, spec=spec).id)
    return load_file(client.download(job.id, "model.safetensors", folder / job.id))


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare training on two workers with training on two devices.")
    parser.add_argument("pipelines", nargs="*", default=list(PIPELINES))
    parser.add_argument("--devices", type=int, default=1, help="of each of the two workers")
    arguments, verdicts = parser.parse_args(), Verdicts()
    ranks = 2 * arguments.devices
    with TemporaryDirectory(prefix="tuneyard-nodes-") as home, Cluster(home, cpu_slots=ranks) as cluster:
        client, folder = cluster.client, Path(home)
        for name in arguments.pipelines:
            upload = client.upload_dataset(generated(name, folder / name), PIPELINES[name].task.name)
            apart = weights(client, upload.id, name, folder, nodes=2, devices=arguments.devices)
            together = weights(client, upload.id, name, folder, devices=ranks)
            differences = [np.abs(apart[key].astype(float) - together[key]).max(initial=0) for key in together]
            verdicts.check(f"{name}: largest difference", float(np.max(differences)), LARGEST_DIFFERENCE)
    verdicts.conclude()


if __name__ == "__main__":
    main()

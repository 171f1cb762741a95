"""One cluster for all the faults, which must therefore also survive them one after another."""

import pytest

from tests.support.cluster import Cluster
from tests.support.pictures import class_folders
from tests.support.running import ready_dataset, small_spec, weights_of


@pytest.fixture(scope="package")
def _cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), blob_folder=True, lease_seconds=4, max_crashes=3) as cluster:
        yield cluster


@pytest.fixture
def cluster(_cluster):
    _cluster.mend()
    yield _cluster
    for part in (_cluster.postgres, _cluster.api):
        if part.process.poll() is not None:
            part.start()
    for job in _cluster.client.jobs():
        if not job.finished:
            _cluster.client.cancel(job.id)


@pytest.fixture
def client(cluster):
    return cluster.client


@pytest.fixture(scope="package")
def dataset(_cluster, tmp_path_factory):
    return ready_dataset(_cluster.client, class_folders(tmp_path_factory.mktemp("pictures")))


@pytest.fixture(scope="package")
def unbroken(_cluster, dataset):
    """The weights of `small_spec()` when nothing goes wrong."""
    return weights_of(_cluster.client, _cluster.client.submit("train", dataset_id=dataset, spec=small_spec()).id)


@pytest.fixture
def train(client, dataset, unbroken):
    """Submits a job and returns its id."""
    return lambda spec=None, **fields: (
        client.submit("train", dataset_id=dataset, spec=spec or small_spec(), **fields).id
    )

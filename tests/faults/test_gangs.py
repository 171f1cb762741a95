"""One job on both workers, which share no folder."""

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

from tests.support.cluster import ADDRESSES
from tests.support.running import ended, events_of, in_training, job_processes, small_spec, weights_of

GANG = small_spec(30, nodes=2)


@pytest.fixture(scope="module")
def unbroken_gang(_cluster, dataset):
    _cluster.mend()
    return weights_of(_cluster.client, _cluster.client.submit("train", dataset_id=dataset, spec=GANG).id)


def node(cluster, id, rank):
    """The workers are named in the order of their ranks."""
    message = events_of(cluster.client, id, "running")[-1].message
    return cluster.workers[sorted(cluster.workers, key=message.index)[rank]]


@pytest.mark.parametrize("frozen", [False, True])
def test_two_nodes_train_as_one_does_with_twice_the_batch(client, train, tmp_path, frozen):
    """This backbone has no batch norm. When it is frozen, each node needs all features in its own cache."""

    def weights(nodes):
        spec = small_spec(4, nodes=nodes, optimizer="sgd")
        spec |= {"model": {"backbone": "test_convnext", "frozen": frozen}, "data": {"batch_size": 8 // nodes}}
        return load_file(client.download(ended(client, train(spec)).id, "model.safetensors", tmp_path / str(nodes)))

    alone, together = weights(1), weights(2)
    for name, tensor in alone.items():
        np.testing.assert_allclose(together[name], tensor, atol=1e-5, rtol=1e-4, err_msg=name)


def test_each_node_listens_only_on_its_address_and_a_cancel_ends_both(cluster, client, train):
    id = train(small_spec(100_000, nodes=2, checkpoint_seconds=600))
    in_training(client, id)
    processes = []
    for name, worker in cluster.workers.items():
        [process] = job_processes(worker.pid)
        listening = {one.laddr.ip for one in process.net_connections() if one.status == psutil.CONN_LISTEN}
        assert listening == {ADDRESSES[name]}
        processes.append(process)
    assert [worker.job_ids for worker in client.workers()] == [[id], [id]]

    ended(client, client.cancel(id).id, "cancelled")
    assert psutil.wait_procs(processes, 60)[1] == []


@pytest.mark.parametrize("rank", [0, 1])
def test_a_gang_resumes_exactly_when_either_worker_is_killed(cluster, client, train, unbroken_gang, rank):
    id = train(GANG)
    in_training(client, id)
    node(cluster, id, rank).kill()
    cluster.mend()

    assert weights_of(client, id) == unbroken_gang
    assert [event.code for event in client.events(id) if event.severity != "info"] == ["worker_lost"]
    assert len(events_of(client, id, "resumed")) == 1


def test_the_node_whose_process_died_gives_the_cause(cluster, client, train, unbroken_gang):
    id = train(GANG)
    in_training(client, id)
    job_processes(node(cluster, id, 1).pid)[0].kill()

    assert weights_of(client, id) == unbroken_gang
    [crash] = events_of(client, id, "crashed")
    assert "signal 9" in crash.message


def test_a_gang_saves_when_its_second_worker_is_stopped(cluster, client, train):
    id = train(small_spec(100_000, nodes=2, checkpoint_seconds=600))
    in_training(client, id)
    assert node(cluster, id, 1).stop() == 0
    assert "and the cluster has 1" in client.job(id).waiting_reason
    cluster.mend()

    in_training(client, id, 2)
    assert "checkpoint of step" in events_of(client, id, "resumed")[0].message
    assert not [event for event in client.events(id) if event.severity != "info"]

"""The queues in a real Redis: what is sent to them, and how they are mended."""

import subprocess
from contextlib import closing

import pytest

from store import dispatch, jobs, reconciler, scheduling
from store.broker import Broker, Message
from store.errors import Unavailable
from tests.support.needs import need_program
from tests.support.records import announce, claim, submit, upload_dataset
from tests.support.servers import Redis, free_port, until

pytestmark = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


@pytest.fixture
def redis(redis_server):
    with redis_server.client() as client:
        client.flushall()
        yield client


@pytest.fixture
def api(open_store, redis_server, redis, dataset):
    return open_store(broker_url=redis_server.url(), max_running_jobs=3)


def assert_queues(store, redis, **expected):
    """Once all that the store has sent so far has arrived."""
    store.broker.send([Message("last")])
    assert redis.brpop("tuneyard.last", 60)
    assert {key.decode().removeprefix("tuneyard."): redis.llen(key) for key in redis.keys("tuneyard.*")} == expected


def test_each_ready_job_is_one_task_on_the_queue_of_its_device(api, redis, project, dataset):
    trained = submit(api, project, dataset)
    submit(api, project, dataset, "export", parent_id=trained)
    upload_dataset(api, project)
    announce(api, cuda=1)
    submit(api, project, dataset)
    submit(api, project, dataset, device="cuda")
    assert_queues(api, redis, cpu=1, cuda=2, light=1)
    assert b'"task": "tuneyard.run_next"' in redis.lindex("tuneyard.cpu", 0)

    claim(api, "cuda").succeed({})
    assert_queues(api, redis, cpu=1, cuda=2, light=1, host=1)


def test_queues_regain_their_length_within_the_projects_limit(api, redis, project, dataset):
    announce(api, cpu=1)
    ids = [submit(api, project, dataset) for _ in range(6)]
    claim(api)
    assert_queues(api, redis, cpu=6)
    dispatch.level_queues(api)
    assert_queues(api, redis, cpu=2)

    redis.flushall()
    for id in ids[2:]:
        jobs.cancel(api, project, id)
    dispatch.level_queues(api)
    assert_queues(api, redis, cpu=1)


def test_a_job_whose_task_is_lost_is_offered_only_to_a_worker_that_can_start_it(api, store, redis, project, dataset):
    id = submit(store, project, dataset, devices=2)
    announce(api, "small", cpu=1)
    announce(api, "faulty", cpu=2, said={"fault": "Its disk is full."})
    announce(api, "holding", cpu=2, said={"holds": {id: "No key."}})
    dispatch.offer_jobs(api)
    dispatch.level_queues(api)
    assert_queues(api, redis)

    announce(api, "able", cpu=2)
    dispatch.offer_jobs(api)
    assert_queues(api, redis, able=1)
    reconciler.retire(api, "able")
    assert_queues(api, redis)


def test_a_worker_is_told_to_give_up_the_place_that_it_kept_for_a_gang(api, store, redis, project, dataset):
    announce(api, "a", cpu=1)
    announce(api, "b", cpu=2)
    for _ in range(2):
        submit(store, project, dataset)
    for free in (["cpu:0"], ["cpu:1"]):
        scheduling.claim(store, [scheduling.Vacancy("b", "b", "cpu", free, 2)])
    submit(store, project, dataset, nodes=2)
    small = submit(store, project, dataset)
    assert claim(api, worker="a") is None
    dispatch.offer_jobs(api)
    assert_queues(api, redis)

    announce(api, "b", cpu=2, said={"fault": "Its disk is full."})
    dispatch.offer_jobs(api)
    assert_queues(api, redis, a=1)
    assert (claim(api, worker="a") or claim(api, worker="a")).job.id == small


def test_a_submission_survives_the_brokers_absence(open_store, project, dataset):
    with Redis() as server:
        store = open_store(broker_url=server.url())
        server.stop()
        submit(store, project, dataset)
        with pytest.raises(Unavailable):
            dispatch.level_queues(store)
        server.start()
        until(lambda: dispatch.level_queues(store) or store.broker.lengths(["cpu"]) == {"cpu": 1}, "the task")


@pytest.mark.usefixtures("settings")
def test_rediss_verifies_the_certificate_and_its_name(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([need_program("openssl"), *request.split(), *names], check=True, capture_output=True)

    def answers(host, query=""):
        with closing(Broker(f"rediss://{host}:{port}/0{query}")) as broker:
            try:
                return broker.lengths(["cpu"]) == {"cpu": 0}
            except Unavailable as error:
                assert "certificate verify failed" in error.for_operator
                return False

    with Redis("--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"):
        assert not answers("127.0.0.1")
        assert answers("127.0.0.1", f"?ssl_ca_certs={certificate}")
        assert not answers("localhost", f"?ssl_ca_certs={certificate}")
        assert answers("localhost", "?ssl_cert_reqs=none")

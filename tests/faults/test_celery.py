"""What Celery's own tools see of a cluster, and what an idle one asks of its database."""

import re
import time

import psycopg
from celery import Celery

from tests.support.running import ENDLESS, ended, in_training, small_spec
from tests.support.servers import until


def test_inspect_shows_the_running_tasks_and_the_queue_holds_the_waiting_ones(cluster, client, train):
    running = [train(ENDLESS), train(ENDLESS)]
    for id in running:
        in_training(client, id)
    waiting = [train(small_spec(1)) for _ in range(3)]

    with Celery(broker=cluster.redis.url(), set_as_current=False) as app, cluster.redis.client() as redis:
        inspect = app.control.inspect(timeout=60, limit=2)
        active = {node.partition("@")[2]: [task["name"] for task in tasks] for node, tasks in inspect.active().items()}
        assert active == {"first": ["tuneyard.run_next"], "second": ["tuneyard.run_next"]}
        assert list(inspect.reserved().values()) == [[], []]
        until(lambda: redis.llen("tuneyard.cpu") == 3, "a task for each waiting job")
        redis.flushall()
        until(lambda: redis.llen("tuneyard.cpu") == 3, "the tasks to be sent again")
        client.cancel(running[0])
        for id in waiting:
            ended(client, id)
        until(lambda: redis.llen("tuneyard.cpu") == 0, "the queue to empty")


def test_an_idle_worker_sends_the_database_nothing_but_its_heartbeat(cluster, client, train):
    ended(client, train(small_spec(1)))
    cluster.api.kill()
    with psycopg.connect(cluster.postgres.url(), autocommit=True) as db:

        def statements(seconds):
            before = len(cluster.postgres.log())
            db.execute("ALTER SYSTEM SET log_statement = 'all'")
            db.execute("SELECT pg_reload_conf()")
            time.sleep(seconds)
            db.execute("ALTER SYSTEM RESET log_statement")
            db.execute("SELECT pg_reload_conf()")
            return [line for line in cluster.postgres.log()[before:].splitlines() if " LOG: " in line]

        statements(1)  # The job's last writes.
        sent = statements(3)

    queries = [line for line in sent if re.search("SELECT|INSERT|UPDATE|DELETE", line) and "pg_reload_conf" not in line]
    assert len(queries) >= 2 and all(": INSERT INTO workers" in line for line in queries)

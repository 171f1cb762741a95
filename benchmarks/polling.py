"""Polls one job from 200 connections with wrk, on one API process and Postgres: alone, and beside 500 long polls.

python -m benchmarks.polling [--seconds 10]

wrk, Postgres and the API share this machine's cores.
"""

import argparse
import json
import re
import select
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from benchmarks.harness import Json
from benchmarks.targets import Verdicts, at_least, exactly
from tests.support.needs import need_program
from tests.support.pictures import class_folders
from tests.support.servers import Postgres, Redis
from tests.support.service import Service, run_cli

CONNECTIONS, LONG_POLLS = 200, 500


@contextmanager
def api_alone(home: Path) -> Iterator[tuple[Service, str]]:
    """An API on Postgres and Redis, and its key. With no worker, jobs stay queued."""
    with Postgres() as postgres, Redis() as redis:
        settings = {"database_url": postgres.url(), "broker_url": redis.url()}
        run_cli("migrate", home=home, **settings)
        key = run_cli("keys", "create", "--project", "team", home=home, **settings).stdout.strip()
        with Service(home, **settings) as api:
            yield api, key


def poll(url: str, key: str, seconds: int) -> Json:
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--latency", "-H", f"Authorization: Bearer {key}"]
    printed = subprocess.run([need_program("wrk"), *options, url], check=True, capture_output=True, text=True).stdout
    errors = " ".join(re.findall(r"(?:Socket errors|responses):(.*)", printed))
    return {
        "requests_per_second": float(re.search(r"Requests/sec:\s*(\S+)", printed)[1]),
        "p99": re.search(r"99%\s+(\S+)\n", printed.partition("Distribution")[2])[1],
        "errors": sum(map(int, re.findall(r"\d+", errors))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=10, choices=range(1, 51), metavar="1-50")
    seconds = parser.parse_args().seconds
    with TemporaryDirectory() as scratch, api_alone(Path(scratch, "api")) as (api, key), ExitStack() as stack:
        client, address = stack.enter_context(api.client(key)), urlsplit(api.url)
        dataset = client.upload_dataset(class_folders(Path(scratch, "pictures")), "classification")
        jobs = [client.submit("train", dataset_id=dataset.id).id for _ in range(LONG_POLLS)]
        url = f"{api.url}/v1/jobs/{jobs[0]}"
        alone = {"long_polls": 0, **poll(url, key, seconds)}
        print(json.dumps(alone))
        waiting = select.poll()
        for job in jobs:
            connection = stack.enter_context(socket.create_connection((address.hostname, address.port)))
            head = f"GET /v1/jobs/{job}?wait=60 HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n\r\n"
            connection.sendall(head.encode())
            waiting.register(connection, select.POLLIN)
        time.sleep(2)
        beside = poll(url, key, seconds) | {"long_polls": LONG_POLLS - len(waiting.poll(0))}
        print(json.dumps(beside))
    verdicts = Verdicts()
    for name, figures in (("alone", alone), ("beside long polls", beside)):
        verdicts.check(f"requests/s, {name}", figures["requests_per_second"], at_least(500))
        verdicts.check(f"errors, {name}", figures["errors"], exactly(0))
    verdicts.check("long polls that waited throughout", beside["long_polls"], exactly(LONG_POLLS))
    verdicts.conclude()


if __name__ == "__main__":
    main()

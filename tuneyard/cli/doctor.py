"""`tuneyard doctor`: names whatever is missing or misconfigured. It changes no data."""

import os
from collections.abc import Iterator
from typing import Literal, NamedTuple

import typer

from tuneyard.cli import full_install
from tuneyard.cli.connect import is_remote
from tuneyard.cli.display import AsJson, coloured, print_json, print_table
from tuneyard.client import Client
from tuneyard.errors import TuneyardError

NO_WORKER = "None is running, so jobs wait. Start one with `tuneyard worker`."


class CheckResult(NamedTuple):
    check: str
    status: Literal["ok", "warning", "error"]
    message: str


def doctor(as_json: AsJson = False) -> None:
    """Check the settings, database, broker, storage, libraries and devices. Exits with 1 if there is an error."""
    results = list(_remote()) if is_remote() else []
    # A machine that has only the service's address is a client, and needs nothing else.
    if not is_remote() or os.environ.get("TUNEYARD_DATABASE_URL") or os.environ.get("TUNEYARD_BROKER_URL"):
        needed_by = "Set only TUNEYARD_URL to check a service. Checking this machine"
        results += full_install.load("checks:check_this_machine", needed_by)()
    if as_json:
        print_json([result._asdict() for result in results])
    else:
        print_table(("CHECK", "STATUS", "DETAIL"), [(r.check, coloured(r.status), r.message) for r in results])
    raise typer.Exit(any(result.status == "error" for result in results))


def _remote() -> Iterator[CheckResult]:
    try:
        with Client(timeout=10, retry_seconds=0) as client:
            workers = client.workers()
    except TuneyardError as error:
        yield CheckResult("service", "error", str(error))
        return
    yield CheckResult("service", "ok", f"{client.url} answers, and lets this client in.")
    if workers:
        yield CheckResult("service workers", "ok", ", ".join(worker.name for worker in workers))
    else:
        yield CheckResult("service workers", "error", NO_WORKER)

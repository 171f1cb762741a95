"""`tuneyard serve`, `worker` and `migrate`."""

import signal
import time
from typing import Annotated

import typer

from store import logs, projects
from store.settings import Settings
from tuneyard.cli.display import note
from tuneyard.errors import TuneyardError
from tuneyard.local.runtime import Runtime, load_settings, log, opened, prepare_schema, running

DatabaseWait = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long the database may take to start.")]


def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 also serves other machines, which need a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    database_wait: DatabaseWait = 30,
) -> None:
    """Run the API and print its address. Without TUNEYARD_BROKER_URL it also runs the jobs."""
    stop = _StopRequest()
    settings = _logging_settings()

    from service.access import is_loopback  # Here, so that `worker` and `migrate` don't import FastAPI.

    with running(settings, worker=settings.embedded, address=(host, port), database_wait=database_wait) as runtime:
        assert runtime.server
        print(runtime.server.url, flush=True)
        log.info("Serving %s from %s. The API's documentation is at /docs.", runtime.server.url, runtime.store.db.name)
        if not (settings.embedded and is_loopback(host)) and not projects.has_had_a_key(runtime.store):
            log.warning("Clients need an API key, and there is none. `tuneyard keys create --project NAME` makes one.")
        stop.wait(runtime)


def worker(database_wait: DatabaseWait = 30) -> None:
    """Run jobs, on each usable GPU or else on the CPU. On SIGTERM they are saved and go back to the queue."""
    stop = _StopRequest()
    settings = _logging_settings()
    if settings.embedded:
        raise TuneyardError(
            "A separate worker needs the API's TUNEYARD_BROKER_URL and TUNEYARD_DATABASE_URL. "
            "On one machine, `tuneyard serve` alone runs the jobs too."
        )
    with running(settings, worker=True, address=None, database_wait=database_wait) as runtime:
        stop.wait(runtime)


def migrate(database_wait: DatabaseWait = 30) -> None:
    """Create the database's tables, or upgrade them to this release's."""
    with opened(_logging_settings()) as store:
        changed = prepare_schema(store, migrate=True, timeout=database_wait)
        note(f"{store.db.name} {'is now' if changed else 'was already'} up to date.")


def _logging_settings() -> Settings:
    settings = load_settings()
    logs.configure_logging(settings)
    return settings


class _StopRequest:
    """Turns the first SIGINT or SIGTERM into a flag, so that nothing is left half started. A second one interrupts."""

    def __init__(self) -> None:
        self._received = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._handle)

    def _handle(self, number: int, _: object) -> None:
        self._received = True
        signal.signal(number, signal.default_int_handler)

    def wait(self, runtime: Runtime) -> None:
        while not self._received:
            if not runtime.alive:
                raise TuneyardError("The service can't go on. Its log, above, has the cause.")
            time.sleep(0.1)
        log.info("Stopping.")

"""`tuneyard serve`, `worker` and `migrate`."""

import signal
import time
from typing import TYPE_CHECKING, Annotated

import typer

from tuneyard.cli.display import note
from tuneyard.cli.local import Parts, load_settings, log, opened, prepare, running
from tuneyard.errors import TuneyardError

if TYPE_CHECKING:
    from store.settings import Settings

DatabaseWait = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long the database may take to start.")]


def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 also serves other machines, which need a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    database_wait: DatabaseWait = 30,
) -> None:
    """Run the API and print its address. Without TUNEYARD_BROKER_URL it also runs the jobs."""
    stop = _StopRequest()
    settings = _logging_settings()
    from service.gate import is_loopback
    from store import projects

    with running(settings, worker=settings.embedded, address=(host, port), patience=database_wait) as parts:
        assert parts.server
        print(parts.server.url, flush=True)
        log.info("Serving %s from %s. The API's documentation is at /docs.", parts.server.url, parts.store.db.name)
        if not (settings.embedded and is_loopback(host)) and not projects.has_had_a_key(parts.store):
            log.warning("Clients need an API key, and there is none. `tuneyard keys create --project NAME` makes one.")
        stop.wait(parts)


def worker(database_wait: DatabaseWait = 30) -> None:
    """Run jobs, on each usable GPU or else on the CPU. On SIGTERM they are saved and handed back."""
    stop = _StopRequest()
    settings = _logging_settings()
    if settings.embedded:
        raise TuneyardError(
            "A separate worker needs the API's TUNEYARD_BROKER_URL and TUNEYARD_DATABASE_URL. "
            "On one machine, `tuneyard serve` alone runs the jobs too."
        )
    with running(settings, worker=True, address=None, patience=database_wait) as parts:
        stop.wait(parts)


def migrate(database_wait: DatabaseWait = 30) -> None:
    """Create the database's tables, or upgrade them to this release's."""
    with opened(_logging_settings()) as store:
        changed = prepare(store, migrate=True, patience=database_wait)
        note(f"{store.db.name} {'is now' if changed else 'was already'} up to date.")


def _logging_settings() -> "Settings":
    from store.logs import configure_logging

    settings = load_settings()
    configure_logging(settings)
    return settings


class _StopRequest:
    """SIGINT or SIGTERM, noted instead of raised, so that no part is left half started. A second one is raised."""

    def __init__(self) -> None:
        self._made = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._note)

    def _note(self, number: int, _: object) -> None:
        self._made = True
        signal.signal(number, signal.default_int_handler)

    def wait(self, parts: Parts) -> None:
        while not self._made:
            if not parts.alive:
                raise TuneyardError("The service can't go on. Its log, above, has the cause.")
            time.sleep(0.1)
        log.info("Stopping.")

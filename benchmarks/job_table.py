"""Time listing and claiming jobs with 1,000 and with 100,000 in the table. The target is a ratio of at most 2.

    python -m benchmarks.job_table

Run it from a checkout: it starts a Postgres of its own as the tests do. The table is filled directly, with four
projects' jobs of which the newest tenth wait. The two sizes are timed in turn, so that other load touches both alike.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from more_itertools import chunked

from benchmarks.targets import Verdicts, at_most
from store import jobs, projects, scheduling, schema, tables
from store.handle import Store
from store.settings import Settings
from store.values import Json, new_id
from tests.support.records import announce, ready_dataset
from tests.support.servers import Postgres

SIZES = (1_000, 100_000)
PROJECTS = 4


class Table:
    def __init__(self, settings: Settings, size: int) -> None:
        self.store = Store(settings)
        self.limited = Store(settings.model_copy(update={"max_running_jobs": 1}))
        schema.migrate(self.store)
        self.projects = [projects.ensure(self.store, f"team {n}").id for n in range(PROJECTS)]
        self.datasets = [ready_dataset(self.store, project) for project in self.projects]
        self.size = size
        for rows in chunked(map(self._row, range(size)), 5000):
            with self.store.db.write() as db:
                db.execute(tables.jobs.insert(), rows)
        if not self.store.db.is_sqlite:
            with self.store.db.read() as db:  # As autovacuum would have, while the table grew.
                db.exec_driver_sql("VACUUM ANALYZE")
        announce(self.store, cpu=2)

    def _row(self, n: int) -> Json:
        """The first project has all but a few of the waiting jobs, and those few come last."""
        waiting = n >= 0.9 * self.size
        owner = 0 if waiting and n < self.size - 8 else n % PROJECTS
        status = "queued" if waiting else "failed" if n < 200 else "succeeded"
        return {
            "id": new_id(),
            "project_id": self.projects[owner],
            "dataset_id": self.datasets[owner],
            "name": f"run {n}",
            "action": "export" if n % 3 else "train",
            "pipeline": "classification",
            "spec": {"preset": "fast", "train": {f"setting_{k}": k for k in range(30)}},
            "chain": [],
            "priority": 0,
            "device": "auto",
            "devices": 1,
            "status": status,
            "queue": "auto" if waiting else None,
            "created_at": time.time(),
        }

    def listing(self, **filters: str) -> float:
        started = time.perf_counter()
        page = jobs.page(self.store, self.projects[0], limit=50, **filters)
        seconds = time.perf_counter() - started
        assert len(page.items) == (1 if "name" in filters else 50)
        return seconds

    @contextmanager
    def claimed(self, store: Store) -> Iterator[tuple[sa.Row, float]]:
        started = time.perf_counter()
        attempt = scheduling.claim(store, [scheduling.Vacancy("worker", "worker", "cpu", ["cpu:0"], 2)])
        seconds = time.perf_counter() - started
        assert attempt is not None
        yield attempt.job, seconds
        attempt.hand_back("benchmark", "Handed back, so that the queue stays as long.")

    def claim(self) -> float:
        with self.claimed(self.store) as (_, seconds):
            return seconds

    def claim_past_a_limit(self) -> float:
        with self.store.db.write() as db:  # With equal turns, the project that has the long queue goes first.
            db.execute(tables.projects.update().values(last_turn=0))
        with self.claimed(self.limited) as (first, _), self.claimed(self.limited) as (second, seconds):
            assert first.project_id == self.projects[0] != second.project_id
            return seconds

    def close(self) -> None:
        self.store.close()
        self.limited.close()


CASES: dict[str, Callable[[Table], float]] = {
    "list, newest page": Table.listing,
    "list, page in the middle": lambda table: table.listing(cursor=str(table.size // 2)),
    "list by a status that only the oldest have": lambda table: table.listing(status="failed"),
    "list by status and action": lambda table: table.listing(status="succeeded", action="train"),
    "list by name": lambda table: table.listing(name="run 0"),
    "claim": Table.claim,
    "claim, behind a project at its limit": Table.claim_past_a_limit,
}


def compare(database: str, urls: list[str], home: Path, rounds: int, verdicts: Verdicts) -> None:
    with ExitStack() as stack:
        settings = [Settings(home=home, database_url=url, broker_url=None, lease_seconds=3600) for url in urls]
        both = [stack.enter_context(closing(Table(*pair))) for pair in zip(settings, SIZES, strict=True)]
        for name, case in CASES.items():
            timings = [[case(table) for table in both] for _ in range(rounds)]
            small, large = (1000 * statistics.median(column) for column in zip(*timings, strict=True))
            print(f"| {database} | {name} | {small:.2f} | {large:.2f} | {large / small:.2f} |", flush=True)
            verdicts.check(f"{database}: {name}", large / small, at_most(2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=100, help="timings of each case, of which the median is shown")
    rounds = parser.parse_args().rounds
    print(f"| Database | Case | ms at {SIZES[0]:,} | ms at {SIZES[1]:,} | Ratio |\n|---|---|---|---|---|")
    verdicts = Verdicts()
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        compare("SQLite", [f"sqlite:///{folder}/{size}.db" for size in SIZES], Path(folder), rounds, verdicts)
        compare("Postgres", [postgres.new_database() for _ in SIZES], Path(folder), rounds, verdicts)
    verdicts.conclude()


if __name__ == "__main__":
    main()

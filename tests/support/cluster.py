"""Postgres, Redis, an API and two workers that share no folder, as real processes on loopback."""

from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from tests.support.running import fork_server, job_processes
from tests.support.servers import Postgres, Redis, until
from tests.support.service import Service, WorkerProcess, run_cli

ADDRESSES = {"first": "127.0.0.2", "second": "127.0.0.3"}


class Cluster:
    """Started by `with`. Every part can be killed and started again in between; `settings` go to all of them."""

    def __init__(self, folder, blob_folder=False, **settings):
        self.folder = Path(folder)
        self._settings = {"threads": 1, "offline": True, **settings}
        if blob_folder:
            for name in ("disk", "empty"):
                (self.folder / name).mkdir()
            self._settings["blob_url"] = self._mount("disk")

    def __enter__(self):
        with ExitStack() as stack:
            self.postgres = stack.enter_context(Postgres())
            self.redis = stack.enter_context(Redis())
            self.settings = {"database_url": self.postgres.url(), "broker_url": self.redis.url(), **self._settings}
            run_cli("migrate", home=self.folder / "operator", **self.settings)
            self.workers = {
                name: stack.enter_context(
                    WorkerProcess(self.folder / name, worker_name=name, worker_address=address, **self.settings)
                )
                for name, address in ADDRESSES.items()
            }
            key = run_cli("keys", "create", "--project", "team", home=self.folder / "operator", **self.settings)
            self.api = stack.enter_context(Service(self.folder / "api", **self.settings))
            self.client = stack.enter_context(self.api.client(key.stdout.strip()))
            self.mend()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def mend(self):
        """Start whatever has stopped, and wait until both workers take jobs."""
        for part in (self.postgres, self.redis, *self.workers.values(), self.api):
            if part.process.poll() is not None:
                part.start()
        for name, worker in self.workers.items():
            worker.until(partial(self._takes_jobs, name), f"worker {name} took jobs")

    @contextmanager
    def unmounted(self):
        """With `blob_folder`, its path leads to an empty folder meanwhile."""
        self._mount("empty")
        try:
            yield self.folder / "empty"
        finally:
            self._mount("disk")

    def _mount(self, name):
        (self.folder / "link").symlink_to(self.folder / name)
        return (self.folder / "link").replace(self.folder / "blobs")

    def worker_of(self, job_id):
        """The worker that runs a job."""

        def found():
            for worker in self.client.workers():
                if job_id in worker.job_ids:
                    return self.workers[worker.name]

        return until(found, "a worker to run the job")

    def process_of(self, job_id):
        worker = self.worker_of(job_id)
        return until(lambda: job_processes(worker.pid), "the job's process")[0]

    def _takes_jobs(self, name):
        # The list may still show the worker's killed predecessor, but then there is no warm server yet.
        listed = any(worker.name == name and not worker.stopping for worker in self.client.workers())
        return listed and fork_server(self.workers[name].pid)

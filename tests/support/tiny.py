"""Each pipeline's `tiny` model and its usual export, made once in a run of the tests and copied for each use."""

import fcntl
import pickle
import shutil
from dataclasses import replace
from functools import cached_property

from models.tasks import PIPELINES
from tests.support.datasets import FLOORS, generated
from tests.support.jobs import Yard


class Tiny:
    """A pipeline's generated dataset, with a `yard` for further jobs. A test may change `trained` and `exported`."""

    def __init__(self, name, home, shared):
        """`shared` is a folder that all of pytest's processes see."""
        self.name, self.entry, self._shared = name, PIPELINES[name], shared / name
        self._shared.mkdir(parents=True, exist_ok=True)
        self.folder = self._once("data", lambda folder: generated(name, folder))
        self.yard = Yard(home, self.folder, self.entry.task.name)

    @cached_property
    def trained(self):
        return self._job(self.yard, "train", {"preset": "tiny"}, None)

    @cached_property
    def exported(self):
        with self.yard.streaming() as yard:  # So the tests of an export also cover its reads of a streamed dataset.
            return self._job(yard, "export", {}, self.trained)

    def has_learnt(self, done):
        """Whether a job's score reaches the pipeline's floor."""
        metric, floor = FLOORS[self.name]
        return done.metrics[metric] >= floor

    def _job(self, yard, action, spec, parent):
        def run(folder):
            done = yard.run(action, spec, pipeline=self.name, parent=parent)
            return replace(done, output=done.output.rename(folder))

        done = self._once(action, run)
        return replace(done, output=shutil.copytree(done.output, self.yard.folder(action), dirs_exist_ok=True))

    def _once(self, key, make):
        """What `make(folder)` returned in the process that asked first. The others wait for it."""
        folder, result = self._shared / key, self._shared / f"{key}.pickle"
        with (self._shared / f"{key}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not result.exists():
                result.write_bytes(pickle.dumps(make(folder)))
            return pickle.loads(result.read_bytes())

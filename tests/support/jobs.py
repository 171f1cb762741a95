"""Runs the actions of `models` in this process, with none of the service around them."""

import copy
import itertools
import json
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace

from models import actions
from models.actions.check import check_dataset
from models.core.contract import DatasetFiles, JobRequest, WeightPolicy
from models.core.resolution import complete_spec
from models.tasks import choose_pipeline
from workers.layout import Layout, ListedFile, write_listing
from workers.streaming import streamed


@dataclass
class Recorder:
    """A reporter that keeps what it hears. `stop_at_step` asks for a stop once that step is done."""

    stop_at_step: int | None = None
    spec: dict | None = None
    progresses: list = field(default_factory=list)
    curves: dict = field(default_factory=dict)
    events: list = field(default_factory=list)
    checkpoints: list = field(default_factory=list)
    rivals: list = field(default_factory=list)

    def resolved(self, spec):
        self.spec = spec

    def progress(self, progress):
        self.progresses.append(progress)

    def curve(self, step, epoch, values):
        for name, value in values.items():
            self.curves.setdefault(name, {})[step] = value

    def event(self, code, message, severity="info"):
        self.events.append((code, message))

    def checkpoint(self, files):
        self.checkpoints.append([file.name for file in files])

    def trials(self):
        return self.rivals

    def should_stop(self):
        step = self.progresses[-1].step if self.progresses else None
        return None not in (step, self.stop_at_step) and step >= self.stop_at_step


@dataclass
class Done:
    pipeline: str | None
    output: Path
    metrics: dict
    heard: Recorder
    model_spec: dict | None = None

    @property
    def report(self):
        return json.loads((self.output / "report.json").read_text(encoding="utf-8"))


class Yard:
    """One checked dataset, and jobs on it. Yards may share a feature `cache`."""

    def __init__(self, home, folder, task, options=None, cache=None, base=None):
        self.home, self.task, self.cache = Path(home), task, Path(cache or Path(home) / "cache")
        self.checked = check_dataset(Path(folder), task, options=options, base=base and base.checked.manifest)
        assert self.checked.manifest, self.checked.findings[0]
        self.dataset = DatasetFiles(self.home / "manifest.jsonl", self.home / "files")
        self.home.mkdir(parents=True, exist_ok=True)
        self.checked.manifest.write(self.dataset.manifest)
        for file in self.checked.manifest.files():
            self.dataset.path(file.sha256).parent.mkdir(parents=True, exist_ok=True)
            inherited = base and base.dataset.path(file.sha256)
            source = inherited if inherited and inherited.exists() else self.checked.locate(file.path)
            shutil.copyfile(source, self.dataset.path(file.sha256))

    def with_manifest(self, home, **changes):
        """The same files, under a manifest with some fields changed."""
        other = copy.copy(self)
        other.home, other.dataset = home, DatasetFiles(home / "manifest.jsonl", self.dataset.folder)
        replace(self.checked.manifest, **changes).write(other.dataset.manifest)
        return other

    @contextmanager
    def streaming(self, window=0):
        """The same dataset through a worker's server, which by default evicts all that is not being read just then."""
        other, layout, whole = copy.copy(self), Layout(self.folder("attempt")), self.dataset
        layout.files.mkdir()
        shutil.copyfile(whole.manifest, layout.manifest)
        sizes = {file.sha256: file.size for file in self.checked.manifest.files()}
        write_listing(layout.listing, (ListedFile(*each, "", None) for each in sizes.items()))
        other.fetches = []

        def bring(batch, place, keep):
            other.fetches.append(len(batch))
            for file in batch:
                shutil.copyfile(whole.path(file.sha256), place(file.sha256))

        with streamed(SimpleNamespace(bring=bring), layout, SimpleNamespace(checks=[]), window) as other.dataset:
            yield other

    def folder(self, kind):
        path = next(path for number in itertools.count() if not (path := self.home / f"{kind}{number}").exists())
        path.mkdir()
        return path

    def run(self, action, spec=None, *, pipeline=None, parent=None, heard=None, checkpoints=None, threads=1, **request):
        """Pass the same `checkpoints` folder again to resume. `parent` is an earlier result."""
        entry = choose_pipeline(self.task, pipeline or (parent and parent.pipeline))
        completed = complete_spec(entry, action, spec or {}, parent and parent.model_spec)
        heard, self.last_output = heard or Recorder(), self.folder(action)
        request = {"weights": WeightPolicy(), "devices": ("cpu",) * completed.devices} | request
        request["overrides"] = completed.overrides
        checkpoints = checkpoints or self.folder("checkpoints")
        places = (self.dataset, self.last_output, checkpoints, self.cache, parent and parent.output)
        metrics = actions.run(
            JobRequest(action, entry.name, completed.spec, *places, threads=threads, **request), heard
        )
        return Done(entry.name, self.last_output, metrics, heard, completed.model_spec)

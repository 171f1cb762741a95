"""Buffers a running job's progress, curves, events and log, and writes them to the database a few times a second."""

import codecs
import time
from contextlib import suppress

from models.core.contract import Json, Metrics
from store.attempts import Attempt, Report
from store.errors import StorageFull, Unavailable

_EVERY_SECONDS = 0.25
_TAIL_CHARACTERS = 32_000
_CRASH_CHARACTERS = 2000


class ReportBuffer:
    def __init__(self, attempt: Attempt) -> None:
        self._tail = ""
        """The end of the process's output, which is kept even when the log is full."""
        self._attempt = attempt
        self._report = Report()
        self._text = codecs.getincrementaldecoder("utf-8")("replace")
        self._room = attempt.store.settings.max_log_bytes
        self._due_at = time.monotonic() + _EVERY_SECONDS

    def resolved(self, spec: Json) -> None:
        self._report.resolved_spec = spec

    def progress(self, progress: Json) -> None:
        self._report.progress = progress

    def stage(self, name: str, fraction: float | None = None) -> None:
        """Progress of the supervisor's own work. Without a fraction, the one that earlier attempts reached stays."""
        before = {"fraction": 0.0, "step": None, "epoch": None, **(self._attempt.job.progress or {})}
        now = {"stage": name, "eta_seconds": None} | ({} if fraction is None else {"fraction": fraction})
        self.progress(before | now)
        self.write_if_due()

    def curve(self, step: int, epoch: int, values: Metrics) -> None:
        self._report.points.update({(name, step): (epoch, value) for name, value in values.items()})

    def event(self, code: str, message: str, severity: str) -> None:
        self._report.events.append((code, message, severity))

    def output(self, data: bytes) -> None:
        text = self._text.decode(data)
        self._tail = (self._tail + text)[-_TAIL_CHARACTERS:]
        if self._room >= len(data):
            self._report.log += text
        elif self._room >= 0:
            self._report.log += text.encode()[: self._room].decode(errors="ignore")
            self._report.log += "\n[The rest of this attempt's output is left out: see TUNEYARD_MAX_LOG_BYTES.]\n"
        self._room -= len(data)

    def crash_output(self) -> str:
        """The end of the output or, after a fatal signal, the start of Python's dump, which has the traceback."""
        fatal = self._tail.rfind("Fatal Python error")
        end = len(self._tail) if fatal < 0 else fatal + _CRASH_CHARACTERS * 3 // 4
        return self._tail[:end][-_CRASH_CHARACTERS:].strip()

    def write_if_due(self) -> None:
        """What can't be written now is kept for the next time, so an outage doesn't end the job."""
        if time.monotonic() >= self._due_at and self._report != Report():
            with suppress(Unavailable, StorageFull):
                self.write()
            self._due_at = time.monotonic() + _EVERY_SECONDS

    def write(self) -> None:
        if self._report != Report():
            self._attempt.report(self._report)
            self._report = Report()

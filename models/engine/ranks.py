"""Runs work on several devices, a process for each. All ranks start together, and the first to end ends the rest."""

import logging
import logging.handlers
import multiprocessing
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, cast

import torch
import torch.distributed as dist

from models.core.contract import JobRequest, Json, Metrics, Reporter
from models.core.errors import JobError, LoaderStalled, RankDied, Stopped
from models.engine.device import is_out_of_memory
from models.engine.process_group import ProcessGroup

Work = Callable[[JobRequest, Reporter, ProcessGroup], Metrics]

# The other ranks sit in a collective while the main one downloads weights or stores a checkpoint.
_PATIENCE = timedelta(hours=2)


def run_on_devices(work: Work, request: JobRequest, reporter: Reporter) -> Metrics:
    """Call `work` once for each device, and return what the main rank returns."""
    if len(request.devices) == 1:
        return work(request, reporter, ProcessGroup())
    context = multiprocessing.get_context("spawn")
    stop = context.RawValue("b", 0)
    ranks: dict[Any, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        try:
            for rank in range(len(request.devices)):
                ours, theirs = context.Pipe()
                group = ProcessGroup(rank, len(request.devices))
                process = context.Process(target=_rank, args=(work, request, group, theirs, stop, Path(folder)))
                process.start()
                theirs.close()
                ranks[ours] = process
            return _relay(ranks, stop, reporter)
        finally:
            for process in ranks.values():
                process.kill()
            for process in ranks.values():
                process.join()


def _relay(ranks: dict[Any, Any], stop: Any, reporter: Reporter) -> Metrics:
    sentinels = {process.sentinel: rank for rank, process in enumerate(ranks.values())}

    def raise_if_any_died(seconds: float) -> None:
        for sentinel in wait(list(sentinels), seconds):
            process = list(ranks.values())[sentinels[sentinel]]
            process.join()
            raise RankDied(f"Rank {sentinels[sentinel]} ended with exit status {process.exitcode}.")

    while True:
        stop.value = reporter.should_stop()
        raise_if_any_died(0)
        for pipe in cast(list[Connection], wait(list(ranks), 0.05)):
            try:
                kind, arguments = pipe.recv()
            except (EOFError, OSError):
                raise_if_any_died(10)
                raise
            if kind == "return":
                return arguments[0]
            if kind == "raise":
                # A broken connection on one rank usually means that another has died.
                raise_if_any_died(1 if isinstance(arguments[0], RuntimeError) else 0)
                raise arguments[0]
            if kind == "log":
                logging.getLogger(arguments[0].name).handle(arguments[0])
                continue
            reply = getattr(reporter, kind)(*arguments)
            if kind in ("checkpoint", "trials"):
                pipe.send(reply)


class _RemoteReporter:
    """Sends the main rank's reports to the process that holds the real reporter, and drops the other ranks'."""

    def __init__(self, pipe: Connection, stop: Any, is_main: bool) -> None:
        self._pipe, self._stop, self._is_main = pipe, stop, is_main

    def __getattr__(self, kind: str) -> Callable[..., None]:
        return lambda *arguments: self._pipe.send((kind, arguments)) if self._is_main else None

    def checkpoint(self, files: list[Path]) -> None:
        self._pipe.send(("checkpoint", (files,)))
        self._pipe.recv()

    def trials(self) -> list[Json]:
        self._pipe.send(("trials", ()))
        return self._pipe.recv()

    def should_stop(self) -> bool:
        return self._is_main and bool(self._stop.value)

    def put_nowait(self, record: logging.LogRecord) -> None:
        self.log(record)


def _rank(work: Work, request: JobRequest, group: ProcessGroup, pipe: Connection, stop: Any, folder: Path) -> None:
    reporter = _RemoteReporter(pipe, stop, group.is_main)
    logging.getLogger("models").addHandler(logging.handlers.QueueHandler(reporter))
    logging.getLogger("models").setLevel(logging.INFO)
    # All ranks are on this machine, so their ports need not be open to any other.
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ.setdefault(variable, "lo0" if sys.platform == "darwin" else "lo")
    try:
        device = torch.device(request.devices[group.rank])
        if device.type == "cuda":
            torch.cuda.set_device(device)
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, (folder / "ranks").as_uri(), _PATIENCE, group.size, group.rank)
        metrics = work(request, cast(Reporter, reporter), group)
        if group.is_main:
            pipe.send(("return", (metrics,)))
    except (JobError, LoaderStalled, Stopped, OSError) as error:
        pipe.send(("raise", (error,)))
    except Exception as error:
        kind = MemoryError if is_out_of_memory(error) else RuntimeError
        pipe.send(("raise", (kind(f"Rank {group.rank} failed:\n{traceback.format_exc()}"),)))
    # Staying alive until killed keeps the other ranks from reporting a broken connection as the cause.
    wait([pipe])
    os._exit(1)

"""Runs work on several devices, a process for each. All ranks start together, and the first to end ends the rest."""

import logging
import logging.handlers
import multiprocessing
import os
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, cast

import torch

from models.core.contract import JobRequest, Json, Metrics, Reporter
from models.core.errors import JobError, LoaderStalled, PeerLost, RankDied, Stopped
from models.engine.device import is_out_of_memory
from models.engine.process_group import ProcessGroup
from models.engine.rendezvous import Rendezvous, is_connection_error, open_rendezvous

Work = Callable[[JobRequest, Reporter, ProcessGroup], Metrics]


def run_on_devices(work: Work, request: JobRequest, reporter: Reporter) -> Metrics:
    """Call `work` once for each of this node's devices, and return what the main rank returns."""
    node, count = request.node, len(request.devices)
    if node is None and count == 1:
        return work(request, reporter, ProcessGroup())
    first, nodes, secret = (node.rank * count, node.count, node.secret.encode()) if node else (0, 1, os.urandom(32))
    groups = [ProcessGroup(first + index, nodes * count, nodes, secret) for index in range(count)]
    with open_rendezvous(node, reporter) as rendezvous:
        if count == 1:
            return _work_in_group(work, request, reporter, groups[0], rendezvous)
        context = multiprocessing.get_context("spawn")
        stop = context.RawValue("b", 0)
        ranks: dict[Any, Any] = {}
        try:
            for group in groups:
                ours, theirs = context.Pipe()
                arguments = (work, request, group, rendezvous, theirs, stop)
                process = context.Process(target=_rank, name=f"Rank {group.rank}", args=arguments)
                process.start()
                theirs.close()
                ranks[ours] = process
            return _relay(ranks, stop, reporter)
        finally:
            for process in ranks.values():
                process.kill()
            for process in ranks.values():
                process.join()


def _work_in_group(
    work: Work, request: JobRequest, reporter: Reporter, group: ProcessGroup, rendezvous: Rendezvous
) -> Metrics:
    """Returns only on the main rank."""
    logging.getLogger("models").setLevel(logging.INFO if group.is_main else logging.WARNING)
    try:
        rendezvous.join(group, torch.device(request.devices[group.local_rank]))
        metrics = work(request, reporter, group)
    except RuntimeError as error:
        if is_connection_error(error) and not is_out_of_memory(error):
            raise PeerLost(str(error).partition("\n")[0]) from error
        raise
    if not group.is_main:  # Closing its connections now could break a collective that the main rank is still in.
        threading.Event().wait()
    return metrics


def _relay(ranks: dict[Any, Any], stop: Any, reporter: Reporter) -> Metrics:
    processes = {process.sentinel: process for process in ranks.values()}

    def raise_if_any_died(seconds: float) -> None:
        for sentinel in wait(list(processes), seconds):
            process = processes[sentinel]
            process.join()
            raise RankDied(f"{process.name} ended with exit status {process.exitcode}.")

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
                raise_if_any_died(1 if isinstance(arguments[0], PeerLost) else 0)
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


def _rank(
    work: Work, request: JobRequest, group: ProcessGroup, rendezvous: Rendezvous, pipe: Connection, stop: Any
) -> None:
    reporter = _RemoteReporter(pipe, stop, group.is_main)
    logging.getLogger("models").addHandler(logging.handlers.QueueHandler(reporter))
    try:
        pipe.send(("return", (_work_in_group(work, request, cast(Reporter, reporter), group, rendezvous),)))
    except (JobError, LoaderStalled, PeerLost, Stopped, OSError) as error:
        pipe.send(("raise", (error,)))
    except Exception as error:
        kind = MemoryError if is_out_of_memory(error) else RuntimeError
        pipe.send(("raise", (kind(f"Rank {group.rank} failed:\n{traceback.format_exc()}"),)))
    # Staying alive until killed keeps the other ranks from reporting a broken connection as the cause.
    wait([pipe])
    os._exit(1)

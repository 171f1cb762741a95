"""The watchdog: a job's parent process, which ends the job and all its descendants if its lease is not renewed.

A thread in the job can't do this, because native code may hold the GIL for as long as it likes.
"""

import ctypes
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event

from workers import wire

_PR_SET_CHILD_SUBREAPER = 36
_STOP_SIGNAL = signal.SIGUSR1


def watchdog(control: socket.socket, timeout: float, job: Callable[[Event], None]) -> None:
    """Run `job` in a process group of its own. Tells the supervisor its pid, and then how it ended."""
    os.setsid()
    if sys.platform == "linux":
        # Orphans then come to this process, which can wait until they have released their GPUs.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    stop = Event()
    signal.signal(_STOP_SIGNAL, lambda *_: stop.set())
    signal.siginterrupt(_STOP_SIGNAL, False)
    # Python forgets a signal that reaches a child before `fork` has returned there, so it is held back until then.
    signal.pthread_sigmask(signal.SIG_BLOCK, {_STOP_SIGNAL})
    pid = os.fork()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {_STOP_SIGNAL})
    if pid == 0:
        os.setpgid(0, 0)
        control.close()
        with suppress(OSError):  # When memory runs out, Linux then kills the job rather than the worker.
            Path("/proc/self/oom_score_adj").write_text("1000")
        job(stop)
        os._exit(0)
    with suppress(OSError):  # Both set the group, since either may run first.
        os.setpgid(pid, pid)
    status, silent = None, False
    try:
        wire.send(control, "started", pid)
        status = _watch(pid, control, timeout)
    except TimeoutError:
        silent = True
    except OSError:  # The supervisor has died.
        pass
    finally:
        _kill_group(pid)
    with suppress(OSError):
        wire.send(control, "ended", status, silent)


def _watch(pid: int, control: socket.socket, timeout: float) -> int | None:
    """The job's exit status, or None if the supervisor closed the socket first."""
    signals, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    deadline = time.monotonic() + timeout
    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        ready = select.select([signals, control.fileno()], [], [], max(0, deadline - time.monotonic()))[0]
        if not ready:
            raise TimeoutError
        if signals in ready:
            os.read(signals, 4096)
            continue
        said = control.recv(4096)
        if not said:
            return None
        if wire.RENEWED in said:
            deadline = time.monotonic() + timeout
        if wire.STOP in said:
            os.kill(pid, _STOP_SIGNAL)


def _kill_group(pid: int) -> None:
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-pid, 0)

"""The fork server: imports what its work needs once, then forks a watchdog for each request.

Run as `python -m workers.process.server MODULE TIMEOUT`, with a socket to the supervisor as standard input. MODULE
has `preload()` and `work(payload, reporter)`. The server starts no thread, which is what makes forking it safe.
"""

import faulthandler
import gc
import importlib
import os
import signal
import socket
import sys
import traceback

from workers.process.runner import Work, run
from workers.process.watchdog import watchdog


def serve(module: str, timeout: float) -> None:
    requests = socket.socket(fileno=os.dup(0))
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    # systemd signals every process of a service at once. Watchdogs and jobs inherit this, so that
    # the supervisor alone decides what ends, and a job that it stops is not taken to have crashed.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    gc.disable()  # Importing PyTorch makes little garbage, and collecting it takes a tenth of the time.
    kind = importlib.import_module(module)
    try:
        kind.preload()
    except Exception:
        # A job that needs the broken part fails with the same error in its own log. Other jobs still run.
        traceback.print_exc()
    # Collections in a child would otherwise write to, and so copy, every page that holds an object.
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                _become_watchdog(kind.work, timeout, *descriptors)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)


def _become_watchdog(work: Work, timeout: float, control: int, channel: int, output: int) -> None:
    for standard in (1, 2):
        os.dup2(output, standard)
    os.close(output)
    # Ranks and other programs that a job starts must not hold these open.
    for descriptor in (control, channel):
        os.set_inheritable(descriptor, False)
    faulthandler.enable()
    watchdog(socket.socket(fileno=control), timeout, lambda stop: run(work, socket.socket(fileno=channel), stop))


if __name__ == "__main__":
    serve(sys.argv[1], float(sys.argv[2]))
    os._exit(0)

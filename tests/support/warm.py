"""Starts Tuneyard's processes without their imports, which would otherwise take a quarter of the tests' time.

Each kind of process has one template for the whole run, which does the imports once. `start` asks it for a fork, which
takes on the caller's arguments, environment, folder and streams, and then runs the module as `python -m` would.
Whatever is decided at import is therefore the template's, and the process is no child of the caller. A test of such
things gives `cold=True` to `Service` or `run_cli`. Outside pytest there are no templates, and all starts are cold.
"""

import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

FOLDER = "TEST_PROCESS_TEMPLATES"
"""The variable that names the folder of the templates' sockets."""
_FORK_SERVERS = ("workers.process.job", "workers.process.light")
_COMMAND_IMPORTS = ("tuneyard.cli", "tuneyard.local.operate", "service.server", "workers.worker", "workers.consumer")
_COMMAND_IMPORTS += ("alembic.command", "celery.worker", "httpcore", "kombu.transport.redis", "psycopg")


@contextmanager
def templates():
    """A template imports nothing until it is first asked for a process. None finds pretrained weights in a cache."""
    from workers.child import _DEFAULTS, _FIXED

    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TUNEYARD_")}
    with tempfile.TemporaryDirectory(prefix="tuneyard-") as folder, ExitStack() as stack:
        inherited["HF_HUB_CACHE"] = f"{folder}/no weights"
        environments = {"tuneyard": inherited} | dict.fromkeys(_FORK_SERVERS, _DEFAULTS | inherited | _FIXED)
        for kind, environment in environments.items():
            with socket.create_server(f"{folder}/{kind}", family=socket.AF_UNIX) as listener:
                command = [sys.executable, "-P", __file__, kind, str(listener.fileno())]
                options = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "pass_fds": [listener.fileno()]}
                stack.enter_context(subprocess.Popen(command, env=environment, start_new_session=True, **options))
        os.environ[FOLDER] = folder
        yield


def start(args, env, **options):
    """As `subprocess.Popen`, whose work it is if no template fits the command."""
    arguments = [str(word) for word in args[args.index("-m") + 1 :]] if "-m" in args else [None]
    kind = arguments[1] if arguments[0] == "workers.process.server" else arguments[0]
    if FOLDER in env and args[0] == sys.executable and kind in ("tuneyard", *_FORK_SERVERS):
        return _Forked(kind, arguments, env, **options)
    return subprocess.Popen(args, env=env, **options)


def use_for_fork_servers():
    """From now on, a worker in this process gets its fork servers from the templates."""
    importlib.import_module("workers.child").subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": start})


def started_by(pid):
    """For each kind of fork server, the id of the last one that this process asked a template for."""
    notes = Path(os.environ[FOLDER]).glob(f"{pid}-workers.*") if FOLDER in os.environ else ()
    return {note.name.partition("-")[2]: int(note.readlink().name) for note in notes}


class _Forked:
    """The part of `subprocess.Popen` that tests and workers use. Streams are files or descriptors."""

    def __init__(self, kind, arguments, env, cwd=None, stdin=0, stdout=1, stderr=2, start_new_session=False):
        self.args, self.returncode = arguments, None
        self._connection = socket.socket(socket.AF_UNIX)
        self._connection.connect(f"{os.environ[FOLDER]}/{kind}")
        with Path(os.devnull).open("r+b") as nothing:
            streams = [nothing if stream == subprocess.DEVNULL else stream for stream in (stdin, stdout, stderr)]
            socket.send_fds(self._connection, [b"."], [s if isinstance(s, int) else s.fileno() for s in streams])
        self._connection.sendall(json.dumps([arguments, env, str(cwd or Path.cwd()), start_new_session]).encode())
        self._connection.shutdown(socket.SHUT_WR)
        self.pid = self._receive()
        note = Path(os.environ[FOLDER], f"{os.getpid()}-{kind}")
        note.with_name(f"new-{self.pid}").symlink_to(str(self.pid))
        note.with_name(f"new-{self.pid}").replace(note)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._connection], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._receive()
            self._connection.close()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _receive(self):
        if not (number := self._connection.recv(8, socket.MSG_WAITALL)):
            raise RuntimeError(f"The template of {self.args} has failed. Its error is on pytest's standard error.")
        return int(number)


def _import(kind):
    gc.disable()
    if kind == "tuneyard":
        for module in _COMMAND_IMPORTS:
            importlib.import_module(module)
    else:
        importlib.import_module(kind).preload()
        importlib.import_module("models.core.search")  # Each step of a sweep would.
    gc.freeze()
    gc.enable()


def _serve(kind, listener):
    """Exits when pytest does. Returns only in a new process, with its caller's connection."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while 0 not in select.select([0, listener], [], [])[0]:
        if not gc.get_freeze_count():
            _import(kind)
        connection = listener.accept()[0]
        if os.fork() == 0:
            break
        connection.close()
    else:
        os._exit(0)
    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    streams = socket.recv_fds(connection, 1, 3)[1]
    with connection.makefile("rb") as reader:
        request = json.load(reader)
    if pid := os.fork():  # This process stays behind to report the new one's id and exit status.
        for stream in streams:
            os.close(stream)
        with suppress(ConnectionError):
            connection.sendall(b"%8d" % pid)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with suppress(ConnectionError):
            connection.sendall(b"%8d" % status)
        os._exit(0)
    connection.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    return request


if __name__ == "__main__":
    sys.argv, variables, folder, new_session = _serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2])))
    if new_session:
        os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    if sys.argv[0] == "tuneyard":
        use_for_fork_servers()
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)

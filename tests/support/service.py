"""The `tuneyard` command as real processes, on free loopback ports.

Settings are given in lower case without their prefix: `lease_seconds=3`. Names in upper case go to the environment as
they are. Nothing named TUNEYARD_* is inherited. Processes are forked from those of `warm`, unless `cold=True` is given,
or a variable that a library might read at its import.
"""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import warm
from tests.support.servers import until
from tuneyard import Client

COMMAND = (sys.executable, "-P", "-m", "tuneyard")


def environment(cold=False, **settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TUNEYARD_")}
    if cold or any(name.isupper() and not name.startswith("AWS_") for name in settings):
        inherited.pop(warm.FOLDER, None)
    given = {name if name.isupper() else f"TUNEYARD_{name.upper()}": value for name, value in settings.items()}
    return inherited | {name: str(value) for name, value in given.items() if value is not None}


def run_cli(*arguments, home, check=True, cwd=None, command=COMMAND, **settings):
    """Run a command to its end. With `check`, a failure raises with what it printed."""
    command = [*command, *map(str, arguments)]
    with tempfile.NamedTemporaryFile("r") as output, tempfile.NamedTemporaryFile("r") as log:
        with Path(output.name).open("ab") as stdout, Path(log.name).open("ab") as stderr:
            process = warm.start(command, environment(home=home, **settings), cwd=cwd, stdout=stdout, stderr=stderr)
        try:
            done = subprocess.CompletedProcess(command, process.wait(500), output.read(), log.read())
        finally:
            process.kill()
    if check and done.returncode:
        raise RuntimeError(f"{arguments} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


class Process:
    """A command that runs inside `with`. In between it can be stopped or killed, and started again."""

    def __init__(self, *arguments, home, **settings):
        self.arguments = arguments
        self.home = Path(home)
        self.settings = settings
        self.process = None
        self._log = self.home.with_name(f"{self.home.name}-{arguments[0]}.log")
        self._output = self._log.with_suffix(".out")

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def pid(self):
        return self.process.pid

    def start(self):
        self._log.parent.mkdir(parents=True, exist_ok=True)
        variables = environment(home=self.home, **self.settings)
        with self._log.open("ab") as log, self._output.open("wb") as output:
            command = [*COMMAND, *map(str, self.arguments)]
            self.process = warm.start(command, variables, stdout=output, stderr=log)

    def stop(self, number=signal.SIGTERM):
        """Send a signal, and return the exit status."""
        if self.process is None:
            return None
        self.process.send_signal(number)
        self.process.send_signal(signal.SIGCONT)  # It may have been frozen.
        try:
            return self.process.wait(120)
        finally:
            self.process.kill()

    def kill(self):
        return self.stop(signal.SIGKILL)

    def log(self):
        """Standard error, over all starts."""
        return self._log.read_text(errors="replace")

    def output(self):
        return self._output.read_text()

    def until(self, condition, what):
        """Wait for a condition, but fail at once if the process ends first."""

        def met():
            ended = self.process.poll() is not None
            if not (value := condition()) and ended:
                raise RuntimeError(f"It exited with {self.process.returncode} before {what}:\n{self.log()[-4000:]}")
            return value

        return until(met, what)


class Service(Process):
    """`tuneyard serve`. It answers once `start` returns, and keeps its address over restarts."""

    def __init__(self, home, **settings):
        super().__init__("serve", "--port", 0, home=home, **settings)
        self.url = None

    def start(self):
        super().start()
        self.until(lambda: self.output().endswith("\n"), "it printed its address")
        self.url = self.output().strip()
        self.arguments = ("serve", "--port", self.url.rpartition(":")[2])

    def client(self, key="", **options):
        return Client(self.url, key, **options)


class WorkerProcess(Process):
    """`tuneyard worker`. It may still be starting when `start` returns."""

    def __init__(self, home, **settings):
        super().__init__("worker", home=home, **settings)

"""The command line. `service` and `workers` are imported inside the commands that run them, so the rest start fast."""

import os
import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from tuneyard.cli import aliases, datasets, demo, doctor, jobs, keys, operate, pipelines, train, weights
from tuneyard.cli.display import complain
from tuneyard.errors import ApiError, TuneyardError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(train.train)
app.command()(demo.demo)
app.add_typer(jobs.app, name="jobs")
app.add_typer(datasets.app, name="datasets")
app.add_typer(aliases.app, name="aliases")
app.add_typer(pipelines.app, name="pipelines")
for command in (operate.serve, operate.worker, operate.migrate, doctor.doctor):
    app.command(rich_help_panel="Running the service")(command)
app.add_typer(keys.app, name="keys", rich_help_panel="Running the service")
app.add_typer(weights.app, name="weights", rich_help_panel="Running the service")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("tuneyard"))
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Train vision models and get verified ONNX files.

    Commands use the service at TUNEYARD_URL, with TUNEYARD_API_KEY. Without it they work on TUNEYARD_HOME.
    """


def main() -> None:
    # Child processes must not find a `models/` in the current folder before ours.
    os.environ["PYTHONSAFEPATH"] = "1"
    # Being told to end gets the same orderly exit as Ctrl-C. `serve` and `worker` set handlers of their own.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # nohup ignores it.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        app(prog_name="tuneyard")
    except ApiError as error:
        complain(*([f"{field}: {message}" for field, message in error.errors] or [str(error)]))
    except TuneyardError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    sys.exit(1)

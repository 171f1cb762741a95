"""`tuneyard pipelines ...`"""

import sys

import typer
from ruamel.yaml import YAML

from tuneyard.cli.connect import connected
from tuneyard.cli.display import AsJson, print_json, print_records

app = typer.Typer(no_args_is_help=True, help="What the service can train, and every setting's default.")


@app.command("list")
def list_pipelines(as_json: AsJson = False) -> None:
    """List pipelines."""
    with connected() as client:
        found = client.pipelines()
    print_records(found, as_json, "name", "task", formats=lambda each: ", ".join(each.formats), summary="summary")


@app.command()
def show(name: str, preset: str = "fast", as_json: AsJson = False) -> None:
    """Print a preset's whole spec as YAML, ready to edit and pass to --spec. --json adds all presets and schemas."""
    with connected() as client:
        if as_json:
            return print_json(client.pipeline(name).raw)
        plan = client.dry_run("train", pipeline=name, spec={"preset": preset})
    YAML().dump(plan.spec, sys.stdout)

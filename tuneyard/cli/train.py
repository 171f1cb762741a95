"""`tuneyard train`: a folder in, a verified ONNX file out."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from tuneyard.cli.connect import connected
from tuneyard.cli.datasets import Format, Options, Task
from tuneyard.cli.display import AsJson, byte_bar, metrics_line, note, plain, print_json
from tuneyard.cli.follow import fetch, follow_chain, follow_check, leave, note_failures
from tuneyard.cli.jobs import Device, PipelineName, Preset
from tuneyard.cli.specs import Overrides, SpecFile, assigned, build_spec
from tuneyard.client import Client, JobFields, is_url
from tuneyard.download import check_writable
from tuneyard.errors import ApiError, TuneyardError, Unreachable
from tuneyard.records import Dataset, ImportedSpec, Job, Json

_DEFAULT_OUTPUT = Path("tuneyard-output")


def _existing(source: str) -> str:
    if not is_url(source) and not Path(source).exists():
        raise typer.BadParameter(f"Path {source!r} does not exist.")
    return source


def train(
    source: Annotated[
        str, typer.Argument(metavar="DATA", callback=_existing, help="A folder, a zip or tar, or an s3:// address.")
    ],
    task: Task = None,
    pipeline: PipelineName = None,
    preset: Preset = None,
    spec_file: SpecFile = None,
    overrides: Overrides = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", file_okay=False, help="Defaults to tuneyard-output/JOB_ID."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="Of the dataset and the job. Defaults to the folder's.")] = None,
    label_format: Format = None,
    options: Options = None,
    device: Device = None,
    tao_spec: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", exists=True, dir_okay=False, help="A TAO 5.0 experiment file, in place of --spec."
        ),
    ] = None,
    exporting: Annotated[
        list[str] | None,
        typer.Option("--export", metavar="KEY=VALUE", help="An export setting, such as precision=int8."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Upload a dataset, train on it, export the model to ONNX and download it."""
    if spec_file and tao_spec:
        raise TuneyardError("Give --spec or --tao-spec, not both. --set changes single settings of either.")
    spec = build_spec(spec_file, overrides, preset)
    dataset_options, export = assigned({}, options), assigned({}, exporting)
    results = [output or _DEFAULT_OUTPUT]  # an earlier run's results may lie inside the dataset's folder
    with connected(worker=True) as client:

        def plan(pipeline: str) -> tuple[JobFields, Json]:
            """The job's checked request, and the dataset's options."""
            settings, data, exported = spec, dataset_options, export
            if tao_spec:
                imported = _imported(client, tao_spec, pipeline)
                settings = build_spec(None, overrides, preset, imported.spec)
                data = imported.dataset_options | data
                exported = imported.other_specs.get("export", {}) | exported
            then = [{"action": "export", "spec": exported}]
            request = JobFields(pipeline=pipeline, spec=settings, device=device, then=then)
            for warning in client.dry_run("train", **request).warnings:
                note(warning, "warning")
            return request, data

        def upload(task: str | None, options: Json) -> Dataset:
            if is_url(source):
                dataset = client.register_dataset(source, task, name=name, format=label_format, options=options)
                return follow_check(client, dataset)
            with byte_bar("upload") as bar:
                dataset = client.upload_dataset(
                    source, task, name=name, format=label_format, options=options, exclude=results, on_progress=bar
                )
            return follow_check(client, dataset)

        # What can be known to fail is found before an upload and hours of training.
        try:
            check_writable(results[0])
        except OSError as error:
            raise TuneyardError(f"Can't write to {results[0]}: {error.strerror}. Give another --output.") from None
        defaults = {entry.task: entry.name for entry in client.pipelines() if entry.default}
        dataset = None
        if not task and not pipeline:
            _check_for_any(client, defaults.values(), spec, export)
            dataset = upload(None, dataset_options)
            if not (task := dataset.task):
                _report(dataset, [], [], as_json)
        task, pipeline = _choose(client, defaults, task, pipeline)
        request, needed = plan(pipeline)
        if dataset and needed != dataset_options:
            note(f"{tao_spec} has settings for the dataset, so it is uploaded again with them. --task avoids that.")
            client.delete_dataset(dataset.id)
            dataset = None
        dataset = dataset or upload(task, needed)
        steps, files = list[Job](), list[Path]()
        if dataset.status == "ready":
            request.update(JobFields(dataset_id=dataset.id, name=dataset.name))
            job = client.submit("train", **request)
            note(f"Job {job.id} ({job.pipeline}, {job.spec.get('preset')})")
            steps, files = _follow_and_download(client, job, output or _DEFAULT_OUTPUT / Path(job.id).name)
    _report(dataset, steps, files, as_json)


def _report(dataset: Dataset, steps: list[Job], files: list[Path], as_json: bool) -> NoReturn:
    note_failures(steps)
    if as_json:
        print_json({"dataset": dataset.raw, "jobs": [step.raw for step in steps], "files": files})
    elif files:
        note(f"The ONNX file matches the trained model, and scores {metrics_line(steps[-1])}.")
        print(*map(plain, files), sep="\n")
    raise typer.Exit(not files)


def _check_for_any(client: Client, pipelines: Iterable[str], spec: Json, export: Json) -> None:
    """Refuse settings that would be wrong whichever task the dataset turns out to have."""
    refusals = []
    for pipeline in pipelines:
        try:
            client.dry_run("train", pipeline=pipeline, spec=spec, then=[{"action": "export", "spec": export}])
            return
        except ApiError as error:
            refusals.append(error)
    raise min(refusals, key=lambda error: len(error.errors))


def _choose(client: Client, defaults: dict[str, str], task: str | None, pipeline: str | None) -> tuple[str, str]:
    if pipeline:
        chosen = client.pipeline(pipeline)
        if task not in (None, chosen.task):
            raise TuneyardError(f"{pipeline} is a pipeline for {chosen.task}, not {task}. Leave out one of the two.")
        return chosen.task, pipeline
    if task not in defaults:
        raise TuneyardError(f"The service has no pipeline for {task}. Give --task one of: {', '.join(defaults)}.")
    return task, defaults[task]


def _imported(client: Client, file: Path, pipeline: str) -> ImportedSpec:
    imported = client.import_tao_spec(file, pipeline)
    for each in imported.mapped:
        ours = ", ".join(f"{key}={json.dumps(value)}" for key, value in each["to"].items())
        note(f"{each['key']} becomes {ours}. {each['note'] or ''}".strip())
    for each in imported.unmapped:
        note(f"{each['key']} is not mapped: {each['reason']}", "warning")
    if unused := sorted(set(imported.other_specs) - {"export"}):
        note(f"This command only trains and exports, so the settings for {', '.join(unused)} go unused.", "warning")
    return imported


def _follow_and_download(client: Client, job: Job, folder: Path) -> tuple[list[Job], list[Path]]:
    export_id = job.chain[-1]
    try:
        steps = follow_chain(client, job.id)
        if any(step.status != "succeeded" for step in steps):
            return steps, []
        # Only the service reads trained_on.txt, in later evaluations.
        names = [artifact.name for artifact in client.artifacts(export_id) if artifact.name != "trained_on.txt"]
        files = fetch(client, export_id, folder, names)
        return steps, [*files, client.download(job.id, "report.json", folder / "train-report.json")]
    except (KeyboardInterrupt, Unreachable):
        note(f"{leave(client, job.id)}\nAfterwards, get the model with: tuneyard jobs download {export_id}")
        raise

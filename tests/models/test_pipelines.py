"""Takes every pipeline of the catalogue through every action."""

import json
import subprocess
import sys
import zipfile
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime
import pytest

from models.card import ModelCard
from models.catalogue import PIPELINES
from models.completion import complete_spec
from models.data.dataset import Dataset
from models.errors import Stopped
from models.pipeline import load_pipeline
from tests.support.datasets import generated
from tests.support.jobs import Done, Recorder, Yard

ONE_THREAD = onnxruntime.SessionOptions()
ONE_THREAD.intra_op_num_threads = 1
SHORT = {"preset": "tiny", "train": {"epochs": 3}}


@dataclass
class Made:
    name: str
    yard: Yard
    trained: Done
    exported: Done

    @property
    def metrics(self):
        return PIPELINES[self.name].metrics


@pytest.fixture(scope="module", params=list(PIPELINES))
def made(request, tmp_path_factory):
    name, home = request.param, tmp_path_factory.mktemp(request.param)
    yard = Yard(home / "yard", generated(name, home / "data"), PIPELINES[name].task)
    trained = yard.run("train", SHORT, pipeline=name)
    return Made(name, yard, trained, yard.run("export", parent=trained))


def test_training_reports_its_metrics_and_progress(made):
    assert set(made.metrics) <= set(made.trained.metrics)
    assert made.trained.metrics[made.metrics[0]] is not None
    report = made.trained.report
    assert report["dataset"]["sha256"] == Dataset(made.yard.dataset).sha256
    assert report["spec"] == made.trained.heard.spec
    fractions = [progress.fraction for progress in made.trained.heard.progresses]
    assert fractions == sorted(fractions)
    assert 0 <= fractions[0] < fractions[-1] <= 1


def test_a_resumed_run_ends_with_the_same_file(made):
    checkpoints = made.yard.folder("checkpoints")
    stop = Recorder(stop_at_step=made.trained.report["training"]["steps"] // 2)
    with pytest.raises(Stopped):
        made.yard.run("train", SHORT, pipeline=made.name, heard=stop, checkpoints=checkpoints)
    resumed = made.yard.run("train", SHORT, pipeline=made.name, checkpoints=checkpoints)
    assert "resumed" in dict(resumed.heard.events)
    files = [(done.output / "model.safetensors").read_bytes() for done in (resumed, made.trained)]
    assert files[0] == files[1]


def test_the_model_and_its_export_score_what_training_said(made):
    primary = made.metrics[0]
    for parent in (made.trained, made.exported):
        evaluated = made.yard.run("evaluate", parent=parent)
        assert evaluated.metrics[primary] == pytest.approx(made.trained.metrics[primary], abs=0.02)
    assert evaluated.report["runtime"].startswith("onnxruntime")
    assert evaluated.metrics == pytest.approx(made.exported.metrics)


def test_infer_answers_for_every_sample(made):
    inferred = made.yard.run("infer", {"split": "val", "max_pictures": 2}, parent=made.trained)
    rows = [json.loads(line) for line in (inferred.output / "predictions.jsonl").read_text().splitlines()]
    assert [row["file"] for row in rows] == [sample.key for sample in Dataset(made.yard.dataset).split("val")]
    assert len(zipfile.ZipFile(inferred.output / "pictures.zip").namelist()) == 2


def test_the_export_is_one_standard_file_that_describes_itself(made):
    graph = onnx.load(made.exported.output / "model.onnx")
    assert {node.domain for node in graph.graph.node} == {""}
    assert {value.type.tensor_type.shape.dim[0].dim_param for value in graph.graph.output} == {"batch"}
    metadata = json.loads({entry.key: entry.value for entry in graph.metadata_props}["tuneyard"])
    assert metadata["task"] == PIPELINES[made.name].task
    assert metadata["classes"] == made.trained.report["classes"]
    assert list(metadata["outputs"]) == [value.name for value in graph.graph.output]
    assert made.exported.report["parity"]["final"]["total"] > 0


def test_the_bundle_works_alone(made, tmp_path):
    zipfile.ZipFile(made.exported.output / "bundle.zip").extractall(tmp_path)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", ONE_THREAD)
    folder = tmp_path / "samples" / "0"
    inputs = {value.name: np.load(folder / f"input_{value.name}.npy") for value in session.get_inputs()}
    for value, got in zip(session.get_outputs(), session.run(None, inputs), strict=True):
        np.testing.assert_allclose(got, np.load(folder / f"output_{value.name}.npy"), atol=1e-3)

    # The script runs where neither torch nor this project can be imported, and must make the bundled input tensors.
    (tmp_path / "alone.py").write_text(ALONE)
    command = [sys.executable, "alone.py", *(folder / "arguments.txt").read_text().split()]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    inferred = made.yard.run("infer", {"split": "val", "max_pictures": 0}, parent=made.exported)
    row, answer = (
        json.loads(text.split("\n")[0]) for text in ((inferred.output / "predictions.jsonl").read_text(), ran.stdout)
    )
    shared = sorted(set(row) & set(answer) - {"file", "golden", "mask"})
    assert set(shared) - {"width", "height"}
    assert_alike([answer[key] for key in shared], [row[key] for key in shared])
    fed = np.load(tmp_path / "fed.npz")
    for name, expected in inputs.items():
        np.testing.assert_allclose(fed[name], expected, atol=1e-4)


def assert_alike(got, expected):
    """Equal JSON, but for rounding and for keys that only one side has."""
    if isinstance(expected, dict):
        keys = sorted(set(got) & set(expected))
        assert keys
        got, expected = ([side[key] for key in keys] for side in (got, expected))
    if isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
    else:
        assert got == (pytest.approx(expected, abs=0.02) if isinstance(expected, float) else expected)


ALONE = """
import runpy, sys
import numpy, onnxruntime
sys.modules.update(dict.fromkeys(["torch", "models", "timm", "scipy", "cv2"]))
run, calls = onnxruntime.InferenceSession.run, []
def watched(session, names, inputs):
    calls.append(inputs)
    return run(session, names, inputs)
onnxruntime.InferenceSession.run = watched
runpy.run_path("predict.py", run_name="__main__")
numpy.savez("fed.npz", **calls[0])
"""


@pytest.mark.parametrize("preset", ["fast", "accurate", "edge"])
def test_every_preset_builds_a_network(made, preset):
    entry, dataset = PIPELINES[made.name], Dataset(made.yard.dataset)
    spec = entry.spec.model_validate(complete_spec(entry, "train", {"preset": preset}).spec)
    pipeline = load_pipeline(made.name)
    card = pipeline.resolve(ModelCard(made.name, spec, dataset.manifest.classes), dataset)
    assert ModelCard.from_json(json.loads(json.dumps(card.to_json()))).to_json() == card.to_json()
    assert sum(parameter.numel() for parameter in pipeline.network(card, None).parameters()) > 0

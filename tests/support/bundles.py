"""Runs a bundle as its user would."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import onnxruntime
import pytest

ONE_THREAD = onnxruntime.SessionOptions()
ONE_THREAD.intra_op_num_threads = 1


def check_bundle(yard, exported, tmp_path):
    zipfile.ZipFile(exported.output / "bundle.zip").extractall(tmp_path)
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
    inferred = yard.run("infer", {"split": "val", "max_pictures": 0}, parent=exported)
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
    if "tuneyard" in session.get_modelmeta().custom_metadata_map:
        calls.append(inputs)
    return run(session, names, inputs)
onnxruntime.InferenceSession.run = watched
runpy.run_path("predict.py", run_name="__main__")
numpy.savez("fed.npz", **calls[0])
"""

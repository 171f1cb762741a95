"""Each detector learns a few generated images by heart."""

import json

import onnx
import pytest

from tests.support.boxes import detection_set
from tests.support.jobs import Yard

STEPS = {"fcos": 80, "dino": 150, "deformable_detr": 150}
# As in the presets: a frozen vision transformer with its single map, and a convolutional backbone that trains.
MODELS = {"frozen": {"backbone": "test_vit", "frozen": True}, "unfrozen": {}}


@pytest.mark.parametrize("form", MODELS)
@pytest.mark.parametrize("pipeline", STEPS)
@pytest.mark.slow
def test_a_detector_overfits_a_few_images(pipeline, form, tmp_path):
    yard = Yard(tmp_path / "yard", detection_set(tmp_path / "data", train=4, val=1), "detection")
    train = {"epochs": STEPS[pipeline], "validate_every": STEPS[pipeline]}
    spec = {"preset": "tiny", "model": MODELS[form], "data": {"augment": None}, "train": train}
    trained = yard.run("train", spec, pipeline=pipeline)
    assert (trained.report["training"]["features"]["computed"] > 0) == (form == "frozen")
    metrics = yard.run("evaluate", {"split": "train"}, parent=trained).metrics
    assert metrics["map50"] > 0.95
    assert metrics["map"] > 0.6


@pytest.mark.slow
def test_the_one_to_one_head_finds_each_object_once_without_nms(tmp_path):
    yard = Yard(tmp_path / "yard", detection_set(tmp_path / "data", train=4, val=1), "detection")
    model, train = {"neck": "pan", "nms": False}, {"epochs": 120, "validate_every": 120, "lr": 6e-3}
    trained = yard.run("train", {"preset": "tiny", "model": model, "data": {"augment": None}, "train": train})
    exported = yard.run("export", parent=trained)
    assert "NonMaxSuppression" not in {node.op_type for node in onnx.load(exported.output / "model.onnx").graph.node}
    assert yard.run("evaluate", {"split": "train"}, parent=exported).metrics["map50"] > 0.95
    listed = yard.run("infer", {"split": "train", "threshold": 0.3, "max_pictures": 0}, parent=exported)
    rows = (listed.output / "predictions.jsonl").read_text().splitlines()
    labelled = [len(sample.label["objects"]) for sample in yard.checked.manifest.samples if sample.split == "train"]
    assert [len(json.loads(row)["detections"]) for row in rows] == labelled

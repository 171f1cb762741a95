"""Each detector learns a few generated images by heart."""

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

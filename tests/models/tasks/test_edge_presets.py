"""Settings beside the `edge` presets."""

import pytest

from models.core.errors import SpecError
from models.core.resolution import complete_spec
from models.tasks import PIPELINES


@pytest.mark.parametrize(
    ("name", "model"), [("ocdnet", {"deformable": True}), ("action_recognition", {"temporal": "3d"})]
)
def test_a_setting_that_needs_a_resnet_is_refused_at_submission_with_a_fix_that_is_accepted(name, model):
    with pytest.raises(SpecError, match="Set backbone to resnet18"):
        complete_spec(PIPELINES[name], "train", {"preset": "edge", "model": model})
    fixed = complete_spec(PIPELINES[name], "train", {"preset": "edge", "model": model | {"backbone": "resnet18"}})
    assert fixed.spec["model"].items() >= model.items()

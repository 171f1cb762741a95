"""What segformer chooses from the data."""

import numpy as np
import pytest

from models.core.errors import JobError
from models.tasks.segmentation.dataset import SegmentationDataset
from tests.support.jobs import Yard
from tests.support.masks import mask_set, resolved


def striped(home, stripe, size=(600, 800)):
    mask = np.zeros(size)
    mask[:, 100 : 100 + stripe] = 1
    return Yard(home / "yard", mask_set(home / "data", [mask] * 2, ["wall", "crack"]), "segmentation")


@pytest.mark.parametrize(
    ("stripe", "data", "count"),
    [
        pytest.param(200, {}, 1, id="wide classes need no tiles"),
        pytest.param(2, {}, 9, id="a thin class keeps its pixels"),
        pytest.param(2, {"view_budget": 8}, 4, id="as many as the budget allows"),
        pytest.param(2, {"tile": None}, 1, id="switched off"),
        pytest.param(2, {"image_size": 224}, 1, id="a chosen size means whole images"),
        pytest.param(200, {"tile": [600, 400], "overlap": 0}, 2, id="a chosen tile"),
    ],
)
def test_large_images_are_tiled_where_shrinking_would_lose_a_class(tmp_path, stripe, data, count):
    config, dataset = resolved(striped(tmp_path, stripe), {"data": data})
    assert len(SegmentationDataset(config, dataset).views(dataset.split("val")[0])) == count


def test_the_input_has_the_shape_of_the_images_in_whole_patches(tmp_path):
    config, _ = resolved(striped(tmp_path, 200, (200, 800)), {"data": {"view_budget": 10}})
    assert config.spec.data.image_size == (112, 448)
    assert config.spec.data.cached_views == 5
    assert config.details["training_shares"] == {"wall": 0.75, "crack": 0.25}


def test_masks_of_one_class_are_refused_before_training(tmp_path):
    with pytest.raises(JobError, match="only 'wall'") as raised:
        resolved(striped(tmp_path, 0, (16, 16)))
    assert raised.value.code == "too_few_classes"

"""Sliding windows cover an image, and targets lie where their pixels do."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from models.data.windows import windows
from models.tasks.segmentation.dataset import SegmentationDataset
from models.tasks.segmentation.masks import IGNORED
from models.tasks.segmentation.postprocess import stitched
from tests.support.masks import PAINTS, resolved
from tests.support.views import mirrored, random_view, trained_on


def test_windows_are_spread_evenly_with_at_least_the_overlap():
    assert windows(100, 30, {"tile": (40, 40), "overlap": 0.25}) == [(0, 0, 40, 30), (30, 0, 70, 30), (60, 0, 100, 30)]
    assert windows(100, 30, {"tile": None, "overlap": 0.25}) == [(0, 0, 100, 30)]


@given(*[st.integers(1, 90)] * 2, st.tuples(*[st.integers(16, 50)] * 2), st.floats(0, 0.75))
def test_the_windows_of_a_mask_are_stitched_back_into_it(width, height, tile, overlap):
    mask = np.arange(height * width).reshape(height, width)
    parts = windows(width, height, {"tile": tile, "overlap": overlap})
    pieces = [mask[top:bottom, left:right] for left, top, right, bottom in parts]
    np.testing.assert_array_equal(stitched(parts, pieces), mask)


def test_an_overlap_is_cut_in_its_middle():
    whole = stitched([(0, 0, 6, 1), (2, 0, 8, 1)], [np.array([[1, 2, 3]]), np.array([[4, 5, 6]])])
    assert whole.tolist() == [[1, 1, 2, 2, 5, 5, 6, 6]]


@pytest.mark.parametrize("tile", [None, 40])
def test_a_target_follows_its_image_through_crops_and_mirrors(scenes, tile):
    data = {"image_size": 128, "tile": tile, "augment": {"min_area": 0.3, "stretch": 1.5, "margin": 0.2}}
    config, dataset = resolved(scenes, {"data": data})
    task_dataset, sample = SegmentationDataset(config, dataset), dataset.split("train")[0]
    views = [random_view(task_dataset, sample, seed) for seed in range(12)]
    assert {view.panes[0].matrix[0] < 0 for view in views} == {True, False}
    paints = np.array([*PAINTS, (0, 0, 0)])  # The margin is black, and IGNORED indexes the last row.
    for view in views:
        inputs, target = trained_on(task_dataset, sample, view)
        pixels, painted = inputs["images"].numpy().transpose(1, 2, 0), paints[target["mask"].numpy()]
        assert (np.abs(pixels - painted).max(2) < 60).mean() > 0.95


def test_what_lies_beyond_the_image_is_ignored(scenes):
    config, dataset = resolved(scenes, {"preset": "tiny", "data": {"image_size": [48, 64]}})
    sample = dataset.split("train")[0]
    mask = trained_on(SegmentationDataset(config, dataset), sample, mirrored(sample, (-10, 0, 54, 48)))[1]["mask"]
    assert (mask == IGNORED).all(0).tolist() == [False] * 54 + [True] * 10

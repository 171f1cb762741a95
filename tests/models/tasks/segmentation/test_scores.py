"""Mean IoU and the loss, against values worked out on paper or by PyTorch's own functions."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from models.tasks.segmentation.evaluator import MeanIoU
from models.tasks.segmentation.segformer.loss import PixelLoss
from tests.support.jobs import Yard
from tests.support.masks import mask_set, resolved


@pytest.fixture
def strips(tmp_path):
    masks = [[[0, 0, 1, 1, 255]], [[0, 0, 0, 0, 0]]]
    return resolved(Yard(tmp_path / "yard", mask_set(tmp_path / "data", masks, ["sky", "road", "car"]), "segmentation"))


def scored(config, dataset, predictions):
    evaluator = MeanIoU(config, dataset)
    pairs = zip(dataset.split("val"), predictions, strict=True)
    badness = [evaluator.update(sample, {"mask": np.array([mask], np.uint16)}) for sample, mask in pairs]
    return evaluator.compute(), badness


def test_iou_counts_pixels_over_the_split_and_leaves_out_ignored_pixels_and_absent_classes(strips):
    scores, badness = scored(*strips, [[0, 1, 1, 1, 2], [0, 0, 0, 0, 0]])
    # Sky overlaps on 6 of 7 pixels and road on 2 of 3. A car is predicted only where nothing is labelled.
    assert scores.metrics["miou"] == pytest.approx((6 / 7 + 2 / 3) / 2)
    assert scores.details["per_class"]["road"] == {"iou": 2 / 3, "precision": 2 / 3, "recall": 1, "pixels": 2}
    assert scores.details["per_class"]["car"]["iou"] is None
    assert scores.details["pixel_accuracy"] == 8 / 9
    assert scores.details["confusion_matrix"] == [[6, 1, 0], [0, 2, 0], [0, 0, 0]]
    assert badness[0] > badness[1] == 0


def test_classes_match_by_name_and_one_that_the_model_lacks_scores_zero(strips):
    config, dataset = strips
    scores, _ = scored(replace(config, classes=["tree", "sky"]), dataset, [[1] * 5, [1] * 5])
    ious = {name: row["iou"] for name, row in scores.details["per_class"].items()}
    assert ious == {"tree": None, "sky": 7 / 9, "road": 0, "car": None}


def test_no_samples_give_no_score(strips):
    assert MeanIoU(*strips).compute().metrics == {"miou": None}


def test_the_loss_of_two_pixels():
    logits = torch.tensor([[[[3.0, 1.0, 9.0]], [[1.0, 1.0, 1.0]]]]).log()
    losses = PixelLoss([0.8, 0.2], 0.5, 2.0, None)(logits, torch.tensor([[[0, 1, -1]]]))
    # The right classes get 3/4 and 1/2, and the second weighs twice the first. Their soft IoUs are 1/2 and 2/5.
    assert float(losses["cross_entropy"]) == pytest.approx(-(math.log(3 / 4) + 2 * math.log(1 / 2)) / 3)
    assert float(losses["iou"]) == pytest.approx(2 * (1 / 2 + 3 / 5) / 2)


def test_a_loss_from_drawn_pixels_estimates_that_of_all_pixels():
    torch.manual_seed(0)
    masks = torch.zeros(2, 96, 128, dtype=torch.int16)
    masks[0, :, 60:62], masks[1, :40], masks[:, -10:] = 1, 2, -1
    logits = torch.randn(2, 3, 24, 32) + torch.tensor([2.0, 0, 1]).view(3, 1, 1)
    shares = [0.76, 0.01, 0.23]
    drawn, exact = (PixelLoss(shares, 0.5, 1.0, points)(logits, masks) for points in (2048, None))
    enlarged = F.interpolate(logits, (96, 128), mode="bilinear")
    expected = F.cross_entropy(enlarged, masks.long(), torch.tensor(shares) ** -0.5, ignore_index=-1)
    assert float(exact["cross_entropy"]) == pytest.approx(float(expected), rel=1e-4)
    torch.testing.assert_close(drawn, exact, rtol=0.02, atol=0)


@pytest.mark.parametrize("points", [64, None])
def test_a_batch_of_only_ignored_pixels_teaches_nothing(points):
    logits = torch.randn(2, 3, 4, 4, requires_grad=True)
    loss = sum(PixelLoss([0.5, 0.5, 0], 1.0, 1.0, points)(logits, torch.full((2, 16, 16), -1)).values())
    loss.backward()
    assert loss == 0
    assert not logits.grad.any()

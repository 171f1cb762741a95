import itertools
import math

import pytest
import torch

from models.tasks.detection.detr.losses import matched_losses
from models.tasks.detection.detr.matching import match
from models.tasks.detection.detr.spec import TrainSpec
from models.tasks.detection.detr.transformer import Predictions
from tests.support.boxes import target
from tests.support.padding import batched

WEIGHTS = TrainSpec()
# The focal losses of a score of a half.
AS_OBJECT, AS_BACKGROUND = 0.25 * 0.5**2 * math.log(2), 0.75 * 0.5**2 * math.log(2)


def cost(logit, box, truth):
    """Of one pair, in plain arithmetic. `box` is a centre and size, and `truth` corners."""
    score, (x, y, width, height), (left, top, right, bottom) = 1 / (1 + math.exp(-logit)), box, truth
    focal = -0.25 * (1 - score) ** 2 * math.log(score) + 0.75 * score**2 * math.log(1 - score)
    wanted = ((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)
    shared = hull = 1
    for middle, side, low, high in ((x, width, left, right), (y, height, top, bottom)):
        shared *= max(0, min(middle + side / 2, high) - max(middle - side / 2, low))
        hull *= max(middle + side / 2, high) - min(middle - side / 2, low)
    union = width * height + wanted[2] * wanted[3] - shared
    distance = sum(abs(ours - theirs) for ours, theirs in zip(box, wanted, strict=True))
    return 2 * focal + 5 * distance - 2 * (shared / union - (hull - union) / hull)


@pytest.mark.parametrize("seed", range(5))
def test_matching_finds_the_cheapest_of_all_assignments_for_each_stage_and_image(seed):
    torch.manual_seed(seed)
    logits, boxes = 2 * torch.randn(2, 3, 5, 3), 0.2 + 0.5 * torch.rand(2, 3, 5, 4)
    corners = [torch.cat([0.4 * torch.rand(count, 2), 0.5 + 0.4 * torch.rand(count, 2)], 1) for count in (3, 0, 2)]
    targets = [target(own.tolist(), torch.randint(3, (len(own),)).tolist()) for own in corners]
    expected = torch.full((2, 3, 5), -1)
    for stage, (image, first) in itertools.product(range(2), [(0, 5), (2, 6)]):
        objects = list(zip(targets[image]["labels"].tolist(), corners[image].tolist(), strict=True))
        table = [
            [cost(scores[label], box, truth) for label, truth in objects]
            for scores, box in zip(logits[stage, image].tolist(), boxes[stage, image].tolist(), strict=True)
        ]
        choices = itertools.permutations(range(5), len(objects))
        _, best = min((sum(table[query][own] for own, query in enumerate(chosen)), chosen) for chosen in choices)
        expected[stage, image, list(best)] = first + torch.arange(len(best))
    pairs = match(Predictions(logits, boxes), batched(targets), WEIGHTS)
    assert pairs.tolist() == expected.tolist()


def losses_of(boxes, targets):
    """One stage and two classes. Every image has the same boxes, and every score is a half."""
    boxes = torch.tensor(boxes).expand(1, len(targets), -1, -1)
    return matched_losses(Predictions(torch.zeros(*boxes.shape[:3], 2), boxes), batched(targets), WEIGHTS)[0].tolist()


NEAR, FAR = [0.3, 0.3, 0.4, 0.4], [0.9, 0.9, 0.1, 0.1]
OBJECT = [0.0, 0.0, 0.4, 0.4]


def test_losses_are_focal_l1_and_giou_for_each_object():
    # The boxes share 0.09 of a union of 0.23, inside a hull of 0.25.
    expected = [2 * (AS_OBJECT + 3 * AS_BACKGROUND), 5 * 0.2, 2 * (1 - 0.09 / 0.23 + 0.02 / 0.25)]
    assert losses_of([FAR, NEAR], [target([OBJECT])]) == pytest.approx(expected)
    assert losses_of([FAR, NEAR], [target([OBJECT])] * 3) == pytest.approx(expected)


def test_a_query_in_an_ignored_region_is_not_background_but_may_find_an_object():
    focal, *_ = losses_of([FAR, NEAR], [target([OBJECT], ignore=[[0, 0, 1, 1]])])
    assert focal == pytest.approx(2 * (AS_OBJECT + AS_BACKGROUND))


def test_a_batch_without_objects_is_all_background():
    assert losses_of([FAR, NEAR], [target([])] * 2) == pytest.approx([2 * 8 * AS_BACKGROUND, 0, 0])


def test_objects_beyond_the_number_of_queries_are_left_out():
    focal, l1, _ = losses_of([NEAR], [target([[0.8, 0.8, 1, 1], OBJECT])])
    assert (focal, l1) == pytest.approx((2 * (AS_OBJECT + AS_BACKGROUND), 5 * 0.2))


def test_a_diverged_box_shows_in_the_loss_instead_of_crashing_the_matcher():
    assert math.isnan(sum(losses_of([NEAR, [math.nan] * 4], [target([OBJECT])])))

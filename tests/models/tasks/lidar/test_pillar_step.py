import copy
import math
from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F
from torchvision.ops import box_iou, sigmoid_focal_loss

from models.tasks.lidar.pointpillars import anchors
from models.tasks.lidar.pointpillars.encoder import _pooled
from models.tasks.lidar.pointpillars.network import PointPillars
from tests.support.boxes import config_of
from tests.support.padding import batched

SIZES = {"car": [3.9, 1.6, 1.5], "post": [0.8, 0.6, 1.7]}


def built(matched=0.5, unmatched=0.35):
    torch.manual_seed(0)
    specs = {name: {"size": size, "z": 0, "matched": matched, "unmatched": unmatched} for name, size in SIZES.items()}
    model, data = {"pillar_size": 0.25, "anchors": specs}, {"range": [50, -8, -2, 70, 8, 2], "max_points": 64}
    config = config_of("pointpillars", list(SIZES), model=model, data=data)
    return PointPillars(replace(config, details={"intensity_scale": 1.0}), None)


def frame(count):
    """Boxes from far smaller to far larger than their anchors."""
    labels = torch.randint(2, (count,))
    sizes = torch.tensor(list(SIZES.values()))[labels] * (0.6 * torch.randn(count, 3)).exp()
    centres = torch.tensor([50, -8, 0]) + torch.rand(count, 3) * torch.tensor([20, 16, 1])
    return {"boxes": torch.cat([centres, sizes, 6 * torch.rand(count, 1) - 3], 1), "labels": labels}


def plain_owners(grid, target, matched, unmatched):
    """From every anchor against every box, in double precision. -1 is background, and -2 ignored."""

    def upright(boxes):
        half = torch.where(boxes[:, 6:].sin().abs() > math.sqrt(0.5), boxes[:, [4, 3]], boxes[:, 3:5]) / 2
        return torch.cat([boxes[:, :2] - half, boxes[:, :2] + half], 1)

    if not len(target["boxes"]):
        return torch.full((grid.count,), -1)
    every, boxes = grid(torch.arange(grid.count)).double(), target["boxes"].double()
    same = (torch.arange(grid.count) // 2 % 2)[:, None] == target["labels"]
    overlap = box_iou(upright(every), upright(boxes)).where(same, -1)
    best, owners = overlap.max(1)
    owners = owners.where(best >= matched, torch.where(best < unmatched, -1, -2))
    for row, column in enumerate((overlap - 1e-3 * torch.cdist(every[:, :2], boxes[:, :2])).T):
        owners[column.float().argmax()] = row
    return owners


@pytest.mark.parametrize("thresholds", [(0.5, 0.35), (0.6, 0.45), (0.2, 0.05)])
def test_losses_equal_those_from_every_anchor_against_every_box(thresholds):
    network = built(*thresholds)
    grid, targets = network.anchors, [frame(40), frame(0), frame(7)]
    features = {"0": torch.randn(3, grid.rows * grid.columns, 16)}
    torch.nn.init.normal_(network.codes.weight, std=0.2)
    raw, expected = network.head(features), torch.zeros(3)
    for logits, codes, target in zip(raw["logits"], raw["codes"], targets, strict=True):
        owners = plain_owners(grid, target, *thresholds)
        (chosen,) = (owners >= 0).nonzero(as_tuple=True)
        wanted, directions = anchors.encode(target["boxes"][owners[chosen]], grid(chosen))
        errors = codes[chosen, :7] - wanted
        errors[:, 6] = errors[:, 6].sin()
        terms = (
            sigmoid_focal_loss(logits, (owners >= 0).float())[owners != -2].sum(),
            2 * F.smooth_l1_loss(errors, 0 * errors, reduction="sum", beta=1 / 9),
            0.2 * F.cross_entropy(codes[chosen, 7:], directions, reduction="sum"),
        )
        expected += torch.stack(terms) / max(1, len(chosen)) / 3
    found = network.losses(features, batched(targets, 64))
    assert [loss.item() for loss in found.values()] == pytest.approx(expected.tolist(), rel=1e-5)


def test_the_norm_sees_only_the_points_that_count():
    ours = built().backbone.pillars
    plain, inputs, counted = copy.deepcopy(ours), 3 + torch.randn(50, 10), torch.rand(50) < 0.6
    found, expected = ours._batch_normed(inputs, counted.float()[:, None]), plain.norm(plain.linear(inputs[counted]))
    torch.testing.assert_close(found[counted], expected)
    assert not found[~counted].any()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
    for output in (found, expected):
        output.relu().sum().backward()
    torch.testing.assert_close(ours.linear.weight.grad, plain.linear.weight.grad, atol=1e-4, rtol=1e-4)


def test_equal_points_share_the_gradient_of_their_maximum():
    values = torch.tensor([[2.0, -1], [2, 3], [1, -4]], requires_grad=True)
    pooled = _pooled(values, torch.tensor([2, 2, 0]), 3, True)
    pooled.backward(torch.tensor([[1.0, 2], [3, 4], [5, 6]]))
    assert pooled.tolist() == [[1, 0], [0, 0], [2, 3]]
    assert values.grad.tolist() == [[2.5, 0], [2.5, 6], [1, 0]]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_step_reads_no_value_and_needs_neither_points_nor_objects(device):
    network = built().to(device)
    inputs = {"points": torch.zeros(2, 64, 4, device=device), "num_points": torch.full((2,), 64, device=device)}
    targets = {name: rows.to(device) for name, rows in batched([frame(0)] * 2).items()}
    sum(network.losses(network.encode(inputs), targets).values()).backward()
    assert all(weight.grad.is_meta or weight.grad.isfinite().all() for weight in network.parameters())

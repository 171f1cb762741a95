import math

import numpy as np
import pytest
import torch

from models.tasks.detection.detr.levels import cell_centres, cell_levels
from models.tasks.detection.detr.sampling import DeformableAttention

WIDTH, HEADS, POINTS = 8, 2, 3
SIZES = [(4, 6), (2, 3)]


def bilinear(level, x, y):
    """A map [h,w,C] at a place from 0 to 1. Cells have their value at their centre, and all outside is zero."""
    height, width, _ = level.shape
    x, y = x * width - 0.5, y * height - 0.5
    around = [(math.floor(y) + down, math.floor(x) + right) for down, right in np.ndindex(2, 2)]
    return sum(
        (1 - abs(y - row)) * (1 - abs(x - column)) * level[row, column]
        for row, column in around
        if 0 <= row < height and 0 <= column < width
    )


@pytest.mark.parametrize("boxes", [False, True], ids=["points", "boxes"])
@torch.no_grad()
def test_attention_equals_the_papers_sum_over_levels_and_points(boxes):
    torch.manual_seed(0)
    attention = DeformableAttention(WIDTH, HEADS, SIZES, POINTS)
    for parameter in attention.parameters():
        parameter.normal_(std=0.4)
    queries, references, memory = torch.randn(2, 5, WIDTH), torch.rand(2, 5, 4), torch.randn(2, 30, WIDTH)
    offsets = attention.offsets(queries).view(2, 5, HEADS, len(SIZES), POINTS, 2)
    weights = attention.weights(queries).view(2, 5, HEADS, -1).softmax(3).view(2, 5, HEADS, len(SIZES), POINTS)
    values, mixed = attention.value(memory).split([24, 6], 1), torch.zeros(2, 5, HEADS, WIDTH // HEADS)
    for place in np.ndindex(*weights.shape):
        image, query, head, level, _ = place
        (x, y, width, height), (right, down) = references[image, query].tolist(), offsets[place].tolist()
        rows, columns = SIZES[level]
        step = (width / 2 / POINTS, height / 2 / POINTS) if boxes else (1 / columns, 1 / rows)
        own = values[level][image].view(rows, columns, HEADS, -1)[:, :, head]
        mixed[image, query, head] += weights[place] * bilinear(own, x + right * step[0], y + down * step[1])
    result = attention(queries, references if boxes else references[..., :2], memory, boxes)
    torch.testing.assert_close(result, attention.output(mixed.flatten(2)))


def test_at_first_each_head_looks_in_its_own_direction():
    star = DeformableAttention(16, 8, SIZES, 2).offsets(torch.randn(16)).view(8, 2, 2, 2).detach()
    compass = torch.tensor([[1.0, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]])
    torch.testing.assert_close(star, torch.stack([compass, 2 * compass], 1)[:, None].expand(-1, 2, -1, -1))


def test_cells_run_row_by_row_and_level_by_level():
    sizes = [(2, 2), (1, 2)]
    expected = [[0.25, 0.25], [0.75, 0.25], [0.25, 0.75], [0.75, 0.75], [0.25, 0.5], [0.75, 0.5]]
    assert cell_centres(sizes).tolist() == expected
    assert cell_levels(sizes).tolist() == [0, 0, 0, 0, 1, 1]

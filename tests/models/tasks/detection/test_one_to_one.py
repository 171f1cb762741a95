import pytest
import torch

from models.tasks.detection.fcos.one_to_one import best_detections, chosen, peaks
from models.tasks.detection.fcos.pan import PathAggregation


def cell(column, row, side):
    return [(column + 0.5) / side, (row + 0.5) / side, 1 / side, 1 / side]


def targets(cells, quality, box, logits=None):
    logits = torch.tensor([[logits or [0.0] * len(cells)]])
    return chosen(torch.tensor([[cells]]), logits, torch.tensor([[quality]]), torch.tensor([[box]]))[0, 0].tolist()


def test_the_central_cell_alone_is_taught_the_best_quality():
    cells = [cell(2, 3, 8), cell(3, 3, 8), cell(4, 3, 8)]
    assert targets(cells, [0.75, 0.5, 0.5], [0.2, 0.2, 0.7, 0.7]) == [0, 0.75, 0]


def test_a_cell_that_another_object_won_is_not_chosen_and_padding_gets_no_target():
    cells = [cell(3, 3, 8), cell(4, 3, 8)]
    assert targets(cells, [0.0, 0.5], [0.2, 0.2, 0.7, 0.7]) == [0, 0.5]
    assert targets(cells, [0.0, 0.0], [0.0, 0.0, 0.0, 0.0]) == [0, 0]


def test_a_centre_on_a_border_stays_with_the_cell_that_scores_higher():
    cells, box = [cell(3, 3, 8), cell(4, 3, 8)], [0.25, 0.2, 0.75, 0.7]
    assert [targets(cells, [0.5, 0.5], box, logits) for logits in ([1.0, 0.0], [0.0, 1.0])] == [[0.5, 0], [0, 0.5]]


def test_a_thin_object_is_taught_in_cells_that_keep_it_apart_from_the_next():
    # The coarse cell lies on the very centre, but is as wide as the object.
    assert targets([cell(3, 3, 8), cell(6, 6, 16)], [0.5, 0.5], [0.375, 0.1, 0.5, 0.775]) == [0, 0.5]


def survivors(*marks, sizes=((8, 8), (4, 4))):
    """Of marks (level, class, row, column, logit), those that still score over 0.01."""
    levels = [torch.full((1, 2, *size), -20.0) for size in sizes]
    for level, label, row, column, logit in marks:
        levels[level][0, label, row, column] = logit
    kept = peaks(levels)
    return [mark for mark in marks if kept[mark[0]][0, *mark[1:4]].sigmoid() > 0.01]


@pytest.mark.parametrize(
    ("other", "stays"),
    [
        ((0, 0, 3, 3, 1.0), False),
        ((0, 0, 2, 4, 1.0), True),
        ((0, 1, 2, 3, 1.0), True),
        ((1, 0, 1, 1, 1.0), False),
        ((1, 0, 0, 1, 1.0), False),
        ((1, 0, 1, 2, 1.0), True),
    ],
    ids=["neighbour", "two cells away", "another class", "the cell above", "one that touches it", "one that doesn't"],
)
def test_of_two_neighbours_only_the_better_stays(other, stays):
    one = (0, 0, 2, 2, 2.0)
    assert survivors(one, other) == [one, other][: 1 + stays]
    better = (*other[:4], 3.0)
    assert survivors(better, one) == [better, one][: 1 + stays]


def test_a_peak_keeps_its_logit():
    level = torch.arange(9.0).view(1, 1, 3, 3)
    assert peaks([level])[0][0, 0, 2, 2] == 8


@pytest.mark.parametrize("sizes", [((7, 5), (4, 3), (2, 2)), ((7, 5), (3, 2), (1, 1)), ((8, 8), (2, 2), (1, 1))])
def test_levels_need_not_be_exact_halves(sizes):
    levels = PathAggregation(8, 3, 1).eval()([torch.rand(1, 8, *size) for size in sizes])
    assert [level.shape[2:] for level in peaks(levels)] == list(sizes)


def test_detections_are_the_highest_scores_with_their_cells_boxes_and_then_padding():
    boxes = torch.tensor([[[0.0, 0.0, 0.25, 0.25], [0.5, 0.5, 1.0, 1.0]]])
    found = best_detections(boxes, torch.tensor([[[0.25, 0.75], [0.5, 0.125]]]), 5)
    assert found["scores"].tolist() == [[0.75, 0.5, 0.25, 0.125, 0]]
    assert found["labels"].tolist() == [[1, 0, 0, 1, 0]]
    assert found["boxes"][0, :, 2].tolist() == [0.25, 1, 0.25, 1, 0]

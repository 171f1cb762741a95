import pytest
import torch

from models.tasks.detection.detr.matching import corners
from models.tasks.detection.dino.denoising import noised_queries
from models.tasks.detection.dino.spec import TrainSpec
from tests.support.boxes import target
from tests.support.padding import batched

BOX = [0.4, 0.45, 0.6, 0.55]


def noised(counts, **settings):
    torch.manual_seed(0)
    targets = batched([target([BOX] * count, [3] * count) for count in counts], rows=max(8, *counts))
    return noised_queries(targets, 10, TrainSpec(**settings))


def test_a_group_is_hidden_from_other_groups_and_from_ordinary_queries():
    assert noised([1], denoising_pairs=2).hidden(2).int().tolist() == [
        [0, 0, 1, 1, 0, 0],
        [0, 0, 1, 1, 0, 0],
        [1, 1, 0, 0, 0, 0],
        [1, 1, 0, 0, 0, 0],
        [1, 1, 1, 1, 0, 0],
        [1, 1, 1, 1, 0, 0],
    ]


def test_each_group_has_a_positive_and_a_negative_copy_of_each_object():
    queries = noised([2, 0, 1], denoising_pairs=5)
    # Two queries are left over. They stay empty, in a group of their own.
    assert queries.group.tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 2, 2]
    assert queries.positive[:8].tolist() == [True, True, False, False] * 2
    halves = queries.objects.view(3, 5, 2).sort(2).values.tolist()
    assert halves == [[[6, 7]] * 4 + [[-1, -1]], [[-1, -1]] * 5, [[-1, 7]] * 4 + [[-1, -1]]]
    (pairs,) = queries.pairs(stages=1)
    assert (pairs >= 0).nonzero().tolist() == [[0, 0], [0, 1], [0, 4], [0, 5], [2, 0], [2, 4]]
    assert sorted(pairs[pairs >= 0].tolist()) == [6, 6, 7, 7, 7, 7]


def test_positives_move_less_than_the_noise_and_negatives_up_to_twice_as_far():
    queries = noised([1], denoising_pairs=1000, box_noise=0.4)
    half_sides = (corners(queries.boxes[0]) - torch.tensor(BOX)) / torch.tensor([0.1, 0.05, 0.1, 0.05])
    for chosen, bounds in ((queries.positive, (0, 0.4)), (~queries.positive, (0.4, 0.8))):
        moves = half_sides[chosen]
        assert (moves.abs().min().item(), moves.abs().max().item()) == pytest.approx(bounds, abs=0.005)
        assert moves.mean().item() == pytest.approx(0, abs=0.04)


def test_a_quarter_of_the_labels_are_drawn_at_random():
    changed = (noised([1], denoising_pairs=1000).labels != 3).float().mean().item()
    assert changed == pytest.approx(0.25 * 9 / 10, abs=0.03)


def test_a_crowded_image_gives_a_part_of_its_objects():
    queries = noised([50], denoising_pairs=4)
    assert queries.objects.shape == (1, 8)
    assert len(queries.objects.unique()) == 4


@pytest.mark.parametrize(("counts", "pairs"), [([0, 0], 100), ([2, 1], 0)], ids=["no objects", "switched off"])
def test_the_number_of_queries_is_fixed_even_if_all_are_empty(counts, pairs):
    queries = noised(counts, denoising_pairs=pairs)
    assert queries.boxes.shape == (2, 2 * pairs, 4)
    assert queries.objects.tolist() == [[-1] * 2 * pairs] * 2
    assert not queries.hidden(3)[:, -3:].any()

"""The losses, the teacher, and what the network is fed."""

import numpy as np
import pytest
import torch
from PIL import Image

from models.data.augmentation.draws import Pane
from models.data.manifest import File, Sample
from models.tasks.detection.mal.dataset import BoxCropDataset
from models.tasks.detection.mal.decoder import box_affinity
from models.tasks.detection.mal.losses import coverage, crf_refine, multiple_instance
from models.tasks.detection.mal.network import AutoLabeler
from tests.support.pictures import OneImage
from tests.support.shapes import mal_config
from tests.support.views import random_view, trained_on


def test_coverage_counts_parts_of_cells():
    assert coverage(torch.tensor([[0.125, 0.5, 0.5, 0.75]]), 2, 4).tolist() == [[[0, 0, 0, 0], [0.25, 0.5, 0, 0]]]


def test_any_mask_that_touches_all_rows_and_columns_of_its_box_costs_nothing():
    inside = coverage(torch.tensor([[0.25, 0.25, 0.75, 0.75]]), 8, 8)
    diagonal, corner = torch.eye(8) * inside, torch.zeros(1, 8, 8)
    corner[0, 2:4, 2:4] = 1
    losses = [multiple_instance(mask, inside).item() for mask in (inside, diagonal, corner, torch.ones(1, 8, 8))]
    # On each axis, Dice is 2 * 2 / (2 + 4) for the corner, and 2 * 4 / (8 + 4) for the whole crop.
    assert losses == pytest.approx([0, 0, 2 / 3, 2 / 3], abs=1e-3)


def test_the_crf_moves_a_mask_to_the_colour_edge_and_keeps_it_in_the_box():
    colours, probs = torch.zeros(1, 3, 12, 12), torch.full((1, 12, 12), 0.2)
    colours[..., :6], probs[..., :7] = 1, 0.8
    probs[0, 4, 2] = 0.1
    expected = torch.zeros(1, 12, 12)
    expected[:, :9, :6] = 1
    assert crf_refine(probs, colours, coverage(torch.tensor([[0, 0, 1, 0.75]]), 12, 12), 0.1, 10).equal(expected)


def test_background_in_the_box_is_told_by_its_like_outside():
    cells = torch.tensor([[[1.0, 1, 0, 0, 0], [0, 0, 1, 1, 1]]])
    cue = box_affinity(cells, torch.tensor([[[1.0, 1, 1, 0, 0]]]))
    assert cue[0, 0, :3].tolist() == pytest.approx([1, 1, -1], abs=1e-3)


def test_the_teacher_trails_the_whole_student_and_gets_no_gradient():
    network = AutoLabeler(mal_config(train={"teacher_momentum": 0.9}), None)
    network.steps += 1000
    before = {name: value.clone() for name, value in network.teacher.named_parameters()}
    with torch.no_grad():
        for name in before:
            network.get_parameter(name).add_(0.1)
    images = torch.rand(2, 3, 64, 64) * 255
    features = network.encode({"images": images, "boxes": torch.tensor([[0.2, 0.2, 0.8, 0.8]] * 2)})
    losses = network.losses(features, {"weight": torch.ones(2), "plain": images})
    sum(losses.values()).backward()
    assert {name.partition(".")[0] for name in before} == {"backbone", "decoder"} and losses["crf"] > 0
    for name, value in network.teacher.named_parameters():
        assert value.grad is None
        torch.testing.assert_close(value, before[name] + 0.01)


def sample(*objects):
    return Sample("a.png", {"image": File("a.png", "0" * 64, 1, 120, 80)}, {"objects": list(objects)})


def test_the_box_stays_on_its_object_in_every_crop_and_the_teacher_sees_true_colours():
    image = Image.new("RGB", (120, 80))
    image.paste((250, 0, 0), (4, 20, 44, 50))
    config = mal_config(data={"augment": {"grey": 1}})
    task_dataset = BoxCropDataset(config, OneImage(image))
    labelled = sample({"box": [4, 20, 44, 50]}, {"box": [60, 0, 90, 30], "crowd": True})
    for seed in range(12):
        inputs, target = trained_on(task_dataset, labelled, random_view(task_dataset, labelled, seed))
        plain = target["plain"]
        rows, columns = np.nonzero(plain[0].numpy() > 125)
        seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(inputs["boxes"] * 64, seen, atol=0.6)
        assert inputs["images"][0].equal(inputs["images"][1]) and not plain[1].any()


def test_crowds_and_empty_images_teach_nothing():
    task_dataset = BoxCropDataset(mal_config(model={"frozen": True}), OneImage(None))
    box = {"box": [0, 0, 9, 9]}
    samples = [sample(), sample({"box": [5, 5, 50, 50], "crowd": True}, box), sample(box, box, box)]
    weights = [
        [task_dataset.label(Pane.plain(one, view))["weight"] for view in task_dataset.views(one)] for one in samples
    ]
    assert weights == [[0], [0, 1], [1, 1, 1]]
    drawn = np.bincount(task_dataset.epoch_order(samples * 400, 8, np.random.default_rng(0)) % 3)
    assert drawn[0] == 0 and drawn[2] / 1200 == pytest.approx(3 / 4, abs=0.05)

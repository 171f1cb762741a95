import math
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

from models.core.errors import JobError
from models.data.augmentation.draws import Augmented, Pane
from models.data.dataset import Dataset
from models.engine.model_file import load_model
from models.tasks import PIPELINES
from models.tasks.lidar.boxes import inside, overlaps
from models.tasks.lidar.clouds import packed, read_cloud
from models.tasks.lidar.dataset import PointCloudDataset, Scene
from models.tasks.lidar.pointpillars import anchors
from models.tasks.lidar.pointpillars.network import Upsample
from tests.support.clouds import lidar_set
from tests.support.jobs import Yard
from tests.support.views import random_view, trained_on

# Nothing is square, central or round, and the clouds have more points than fit.
ODD = {
    "preset": "tiny",
    "model": {"pillar_size": 0.45, "widths": [16, 24, 24], "depths": [1, 1, 0], "pillar_width": 12},
    "data": {"range": [1.3, -7.7, -2.5, 22, 9.1, 1.5], "max_points": 900},
    "train": {"epochs": 70, "validate_every": 35},
}


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    home = tmp_path_factory.mktemp("lidar")
    return Yard(home / "yard", lidar_set(home / "data"), "lidar")


@pytest.fixture(scope="module")
def trained(yard):
    return yard.run("train", ODD)


@pytest.fixture(scope="module")
def model(trained):
    return load_model(trained.output / "model.safetensors", PIPELINES)


@pytest.fixture(scope="module")
def exported(yard, trained):
    return yard.run("export", parent=trained)


def test_it_learns_to_find_objects_in_new_frames(exported):
    assert exported.report["per_class"]["car"]["ap_bev"] > 0.8
    assert exported.metrics["ap_3d"] > 0.5


def test_the_range_grows_to_whole_cells_and_anchors_come_from_the_data(model):
    # 20.7 by 16.8 m are 46 by 37.3 pillars, and three stages need multiples of 8.
    assert model.config.spec.data.range == pytest.approx((0.85, -8.3, -2.5, 22.45, 9.7, 1.5))
    assert model.config.spec.model.anchors["post"].size == (1.2, 1.2, 2.4)
    assert model.config.spec.model.anchors["post"].z == -0.5


def test_the_graph_is_proven_on_an_empty_and_an_overfull_cloud_without_branches(exported):
    assert exported.report["parity"]["edge_cases"] == ["empty", "overfull"]
    assert not {"If", "Loop", "NonZero"} & set(exported.report["operators"])


def test_the_graph_ignores_padding_order_and_what_is_out_of_range(yard, model, exported):
    session, dataset = onnxruntime.InferenceSession(exported.output / "model.onnx"), Dataset(yard.dataset)
    cloud = PointCloudDataset(model.config, dataset).inputs(dataset.split("val")[0], Scene())
    points = cloud["points"][:700]

    def scores(rows, count):
        return session.run(["scores"], {"points": rows[None], "num_points": np.array([count], np.int32)})[0]

    def padded(value):
        return np.pad(points, [(0, 200), (0, 0)], constant_values=value)

    expected = scores(padded(0), 700)
    for rows, count in ((padded(math.nan), 700), (padded(3), 700), (padded(500)[::-1].copy(), 5000)):
        np.testing.assert_allclose(scores(rows, count), expected, atol=1e-4)
    assert scores(padded(0), 0).max() < 0.1 < expected.max()


def test_a_point_lands_in_its_own_pillar(model):
    points = torch.tensor([[[0.85 + 0.45 * 7.5, -8.3 + 0.45 * 3.5, 0, 0.5]]])
    image = model.network.eval().backbone.pillars(points, torch.tensor([1]))
    assert image.shape == (1, 12, 40, 48)
    assert image[0].sum(0).nonzero().tolist() == [[3, 7]]


def test_a_large_cloud_is_thinned_all_over():
    inputs = packed(np.arange(400, dtype=np.float32).reshape(100, 4), [0, 0, 0, 200, 200, 200], 5)
    assert inputs["points"][:, 0].tolist() == [0, 40, 80, 120, 160]
    assert inputs["num_points"] == 5


def test_pasted_and_moved_objects_keep_their_points_and_never_collide(yard, model):
    dataset = Dataset(yard.dataset)
    data = model.config.spec.data.model_copy(update={"max_points": 4000, "range": (-50, -50, -9, 50, 50, 9)})
    config = replace(model.config, spec=model.config.spec.model_copy(update={"data": data}))
    task_dataset, sample, counts = PointCloudDataset(config, dataset), dataset.split("train")[0], set()
    for seed in range(20):
        inputs, target = trained_on(task_dataset, sample, random_view(task_dataset, sample, seed))
        points, boxes = inputs["points"].numpy(), target["boxes"].numpy()
        counts.add(len(boxes))
        assert all(len(inside(points, box)) >= 150 for box in boxes)
        np.testing.assert_allclose(overlaps(boxes, boxes)[0], np.eye(len(boxes)), atol=1e-5)
    assert max(counts) > 3


def test_a_scene_turns_and_mirrors_about_the_sensor_and_keeps_only_what_stays_in_range(yard, model):
    dataset = Dataset(yard.dataset)
    data = model.config.spec.data.model_copy(update={"range": (0, -50, -9, 50, 50, 9)})
    task_dataset = PointCloudDataset(
        replace(model.config, spec=model.config.spec.model_copy(update={"data": data})), dataset
    )
    name, sample = model.config.classes[0], dataset.split("train")[0]
    rows = [[10, 4, -1, 4, 2, 1, 0.5], [10, -4, -1, 4, 2, 1, 0.5]]
    sample = replace(sample, label={"objects": [{"class": name, "points": 9, "box": box} for box in rows]})
    # Swapping x and y is a mirror and a quarter turn. The matrix leads back to the sample, so this one doubles.
    swap = Augmented((Pane(sample, Scene(), (0, 0.5, 0, 0.5, 0, 0)),))
    inputs, target = trained_on(task_dataset, sample, swap)
    np.testing.assert_allclose(target["boxes"], [[8, 20, -2, 8, 4, 2, math.pi / 2 - 0.5]], atol=1e-5)
    cloud = 2 * read_cloud(dataset.path(sample.main))[:, [1, 0, 2]]
    wanted = cloud[(cloud[:, 0] >= 0) & (np.abs(cloud[:, :2]) < 50).all(1)]
    np.testing.assert_allclose(inputs["points"][: inputs["num_points"], :3], wanted, atol=1e-4)


@pytest.mark.parametrize("yaw", [-3, -2, -0.8, 0, 0.7, 0.9, 2, 3.1])
def test_a_box_survives_its_code_even_if_the_network_reads_it_backwards(yaw):
    box, anchor = torch.tensor([[10.0, 2, -1, 8, 3, 1, yaw]]), torch.tensor([[9, 2, 0, 4, 3, 2, math.pi / 2]])
    code, direction = anchors.encode(box, anchor)
    assert code[0, :6].tolist() == pytest.approx([0.2, 0, -0.5, math.log(2), 0, math.log(0.5)])
    for turn in (0, math.pi):
        decoded = anchors.decode(code + torch.tensor([0] * 6 + [turn]), direction, anchor)
        torch.testing.assert_close(decoded, box, atol=1e-5, rtol=0)


def test_an_object_that_is_too_small_for_any_threshold_gets_its_nearest_anchor(model):
    grid = model.network.anchors
    box = torch.tensor([[[5.9, 0.2, 0, 0.05, 0.05, 1, 0]]])
    found = grid.assign(box, torch.tensor([[1]]), torch.tensor([[True]]))
    (index,) = found.chosen[found.owned]
    assert grid(index)[:5].tolist() == pytest.approx([5.8, 0.25, -0.5, 1.2, 1.2], abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"data": {"range": [90, 90, 0, 99, 99, 1]}}, "no_training_data"),
        ({"model": {"pillar_size": 0.01}, "data": {"range": [0, -50, -3, 99, 50, 1]}}, "grid_too_large"),
        ({"model": {"anchors": {"Car": {"size": [4, 2, 1], "z": 0}}}}, "unknown_class"),
    ],
)
def test_geometry_that_cannot_work_is_refused_before_training(yard, changes, code):
    with pytest.raises(JobError) as refused:
        yard.run("train", {"preset": "tiny"} | changes)
    assert refused.value.code == code


def test_the_neck_is_a_transposed_convolution():
    neck, image = Upsample(3, 5, 4).eval(), torch.randn(2, 3, 6, 7)
    kernel = neck.linear.weight.reshape(4, 4, 5, 3).permute(3, 2, 0, 1)
    expected = torch.nn.functional.conv_transpose2d(image, kernel, stride=4).relu() / math.sqrt(1 + neck.norm.eps)
    torch.testing.assert_close(neck(image), expected.flatten(2).transpose(1, 2))

"""The default preset. A CPU that reports a GPU's memory gets a GPU's choice."""

import pytest
from safetensors.torch import load_file

from models.actions.starting import first_config
from models.core.config import ModelConfig
from models.core.contract import JobRequest
from models.core.errors import Stopped
from models.core.resolution import complete_spec
from models.data.dataset import Dataset
from models.engine.device import Device
from models.engine.fitting import batch_size
from models.tasks import PIPELINES
from tests.support.datasets import generated
from tests.support.jobs import Recorder, Yard

pytestmark = pytest.mark.usefixtures("confusions_found_once")

GIB = 2**30
SMALL = {"model": {"backbone": "test_resnet", "weights": None}, "data": {"image_size": 32}}


@pytest.fixture
def gpu(monkeypatch):
    def with_memory(size):
        monkeypatch.setattr(Device, "memory", lambda self: size)

    with_memory(80 * GIB)
    return with_memory


def chosen(yard, request, pipeline="classification"):
    completed = complete_spec(PIPELINES[pipeline], "train", request)
    job = JobRequest("train", pipeline, completed.spec, yard.dataset, None, None, None, overrides=completed.overrides)
    return first_config(job, Dataset(yard.dataset), None, Device("cpu", 1), Recorder()).spec


def grown(yard, home, count):
    samples = Dataset(yard.dataset).split("train")
    return yard.with_manifest(home, samples=[samples[number % len(samples)] for number in range(count)])


@pytest.mark.parametrize("name", PIPELINES)
def test_it_is_fast_on_a_cpu_and_on_a_gpu_goes_on_from_fasts_training(name, tmp_path, gpu):
    yard = Yard(tmp_path / "yard", generated(name, tmp_path / "data"), PIPELINES[name].task.name)
    assert complete_spec(PIPELINES[name], "train", {}).spec["preset"] == "auto"
    whole = chosen(yard, {}, name)
    gpu(None)
    fast = chosen(yard, {"preset": "fast"}, name)
    assert chosen(yard, {}, name) == fast
    assert (whole.preset, whole.model) == ("auto", fast.model.model_copy(update={"frozen": False}))
    if fast.model.frozen:
        head = whole.train.head_epochs, whole.train.head_lr, whole.train.head_batch_size
        assert head == (fast.train.epochs, fast.train.lr, fast.data.batch_size)
    else:
        assert whole.train.epochs >= fast.train.epochs and whole.train.min_steps >= fast.train.min_steps


def test_the_batch_fits_the_memory_and_the_step_stays_as_large(colours, gpu):
    found = []
    for size in (80, 8, 4):
        gpu(size * GIB)
        spec = chosen(colours, {})
        found.append((spec.data.batch_size, spec.train.accumulate))
    # DINOv2-small at 224 px saves about 80 MB a sample in fp32, and its weights and their state take 0.6 GB.
    assert found == [(64, 1), (16, 4), (4, 16)]


def test_a_batch_of_classes_keeps_two_whole_ones():
    assert [batch_size(128, fits, 8) for fits in (500, 127, 0)] == [128, 64, 8]
    assert batch_size(48, 0, 6) == 6


@pytest.mark.parametrize(
    ("samples", "epochs", "head_epochs"), [(24, 180, 200), (5000, 20, 20), (20_000, 10, 5), (45_000, 7, 0)]
)
def test_the_length_fits_the_dataset(colours, gpu, tmp_path, samples, epochs, head_epochs):
    train = chosen(grown(colours, tmp_path, samples), {"model": {"backbone": "test_resnet"}}).train
    assert (train.epochs, train.head_epochs) == (epochs, head_epochs)


def test_a_large_datasets_head_learns_in_larger_batches(tmp_path, gpu):
    yard = Yard(tmp_path / "yard", generated("fcos", tmp_path / "data"), "detection")
    request = {"model": {"backbone": "test_resnet"}}
    trains = [chosen(grown(yard, tmp_path, count), request, "fcos").train for count in (500, 1000, 16_000)]
    # Fast has 8 epochs in batches of 4, and needs 550 steps.
    assert [(train.head_batch_size, train.head_epochs) for train in trains] == [(4, 8), (8, 8), (32, 4)]


def test_what_the_request_sets_stands(colours, gpu):
    gpu(1)
    request = {"data": {"batch_size": 24, "image_size": 56}, "train": {"epochs": 2, "lr": 0.01, "head_epochs": 1}}
    spec = chosen(colours, request)
    assert (spec.data.batch_size, spec.data.image_size, spec.train.accumulate) == (24, (56, 56), 1)
    assert (spec.train.epochs, spec.train.lr, spec.train.head_epochs) == (2, 0.01, 1)
    assert chosen(colours, {"model": {"frozen": True}}) == chosen(colours, {"preset": "fast"})


def test_a_backbones_rate_suits_its_kind(colours, gpu):
    models = ({}, {"backbone": "resnet18"}, {"backbone": "resnet18", "weights": None})
    trains = [chosen(colours, {"model": model, "data": {"image_size": 56}}).train for model in models]
    assert [train.lr * train.backbone_lr_scale for train in trains] == pytest.approx([2e-5, 3e-4, 5e-4])
    assert trains[2].head_epochs == 0  # Random features are not worth caching.


def test_fine_tuning_that_does_harm_leaves_the_heads_result(colours, gpu):
    fast = colours.run("train", SMALL | {"preset": "fast", "train": {"epochs": 30}})
    harmed = colours.run("train", SMALL | {"train": {"head_epochs": 30, "head_lr": 2e-3, "epochs": 2, "lr": 3}})
    assert harmed.heard.curves["val_top1"][32] < harmed.metrics["top1"] == fast.metrics["top1"]
    assert harmed.report["training"]["best_step"] == 30


def test_the_choice_is_shown_and_outlives_the_device(colours, gpu):
    spec, checkpoints = SMALL | {"train": {"epochs": 6}}, colours.folder("checkpoints")
    unbroken = colours.run("train", spec)
    assert (unbroken.heard.spec["preset"], unbroken.heard.spec["model"]["frozen"]) == ("auto", False)
    with pytest.raises(Stopped):
        colours.run("train", spec, heard=Recorder(stop_at_step=3), checkpoints=checkpoints)
    gpu(None)
    resumed = colours.run("train", spec, checkpoints=checkpoints)
    assert resumed.heard.spec == unbroken.heard.spec
    weights = [load_file(done.output / "model.safetensors")["linear.weight"] for done in (resumed, unbroken)]
    assert weights[0].equal(weights[1])


def test_a_child_keeps_its_parents_choice_unless_it_asks_for_a_new_one(colours, gpu):
    def shown(done):
        return done.heard.spec["preset"], done.heard.spec["model"]["frozen"], done.heard.spec["data"]["image_size"]

    gpu(None)
    short = {"train": {"epochs": 1}}
    parent = colours.run("train", SMALL | short)
    gpu(80 * GIB)
    assert shown(parent) == shown(colours.run("train", short, parent=parent)) == ("fast", True, [32, 32])
    whole = colours.run("train", short | {"preset": "auto"}, parent=parent)
    gpu(None)
    assert shown(whole) == shown(colours.run("train", short, parent=whole)) == ("auto", False, [32, 32])
    assert shown(colours.run("train", short | {"preset": "auto"}, parent=whole)) == ("fast", True, [32, 32])


def test_a_child_that_asks_for_a_new_choice_is_planned_for_the_ranks_that_it_is_given(colours):
    info, dataset = PIPELINES["classification"], Dataset(colours.dataset)
    request = SMALL | {"train": {"devices": 2, "nodes": 3}}
    parent = ModelConfig(info, chosen(colours, request), dataset.manifest.classes)
    child = complete_spec(info, "train", {"preset": "auto"}, complete_spec(info, "train", request).model_spec)
    job = JobRequest("train", info.name, child.spec, colours.dataset, None, None, None, overrides=child.overrides)
    train = first_config(job, dataset, parent, Device("cpu", 1), Recorder()).spec.train
    assert (train.devices, train.nodes) == (child.devices, child.nodes) == (2, 3)

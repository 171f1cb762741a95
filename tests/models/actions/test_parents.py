"""Training from a model, in the cases with a meaning of their own. `test_pipelines.py` does it for every pipeline."""

import shutil
from dataclasses import replace

import pytest
import torch

from models.core.errors import JobError
from models.engine.model_file import build_network, load_model
from models.engine.transfer import transfer_weights
from models.tasks import PIPELINES
from tests.support.boxes import detection_set
from tests.support.jobs import Yard
from tests.support.pictures import class_folders

FROZEN = {"preset": "tiny", "model": {"frozen": True}, "train": {"lr": 0.02}}


def test_a_new_class_that_sorts_first_comes_last_and_only_its_pictures_are_encoded(tmp_path):
    folder = class_folders(tmp_path / "data")
    for split in ("train", "val"):
        (tmp_path / "blue" / split).mkdir(parents=True)
        shutil.move(folder / split / "blue", tmp_path / "blue" / split)
    first = Yard(tmp_path / "first", folder, "classification")
    parent = first.run("train", FROZEN)
    second = Yard(tmp_path / "second", tmp_path / "blue", "classification", cache=first.cache, base=first)
    child = second.run("train", parent=parent)
    assert (child.report["classes"], child.metrics["top1"]) == (["green", "red", "blue"], 1.0)
    assert child.report["training"]["features"] == {"computed": 11, "reused": 22}
    changes = child.report["changes"]
    assert (changes["new_training_samples"], changes["weights"]["extended"]) == (8, ["linear.weight", "linear.bias"])
    forgetful = first.run("train", parent=child)
    assert forgetful.report["changes"]["classes_without_data"] == ["blue"]


def test_another_preset_thaws_the_parents_own_network(colours):
    child = colours.run("train", {"preset": "edge", "train": {"epochs": 1}}, parent=colours.run("train", FROZEN))
    spec = child.report["spec"]
    assert (spec["model"]["backbone"], spec["model"]["frozen"], spec["data"]["image_size"]) == (
        "test_resnet",
        False,
        [32, 32],
    )
    assert spec["train"]["lr"] == 2e-4


def grown(made):
    """A trained network, and the one with one more class that starts from it."""
    old = load_model(made.trained.output / "model.safetensors", PIPELINES)
    config = replace(old.config, classes=[*old.config.classes, "¤"])
    if made.name == "pointpillars":
        anchors = config.spec.model.anchors | {"¤": next(iter(config.spec.model.anchors.values()))}
        config = replace(
            config,
            spec=config.spec.model_copy(update={"model": config.spec.model.model_copy(update={"anchors": anchors})}),
        )
    transfer_weights(old.network, new := build_network(config, None).eval())
    return old, new


def test_an_alphabets_characters_keep_their_logits(tiny):
    old, new = grown(tiny("ocrnet"))
    images = {"images": torch.rand(2, 3, *old.config.spec.data.image_size) * 255}
    before, after = (network.head(network.encode(images))["logits"] for network in (old.network, new))
    torch.testing.assert_close(after[..., :-1], before)


def test_lidar_anchors_keep_their_logits_and_boxes(tiny):
    old, new = grown(tiny("pointpillars"))
    cloud = {"points": torch.rand(1, 64, 4) * 10, "num_points": torch.tensor([64])}
    before, after = (network.head(network.encode(cloud)) for network in (old.network, new))
    kinds = 2 * len(old.config.classes)
    for name, values in before.items():
        torch.testing.assert_close(
            after[name].unflatten(1, (-1, kinds + 2))[:, :, :kinds], values.unflatten(1, (-1, kinds))
        )


def test_a_transformers_positions_are_resampled_for_another_size(colours):
    parent = colours.run("train", {"preset": "tiny", "model": {"backbone": "test_vit"}, "train": {"epochs": 1}})
    weights = colours.run("train", {"data": {"image_size": 64}}, parent=parent).report["changes"]["weights"]
    assert weights == {"extended": [], "new": [], "resampled": ["backbone.body.net.pos_embed"]}


def test_new_tiles_choose_the_size_again_and_a_pruned_shape_stays(tmp_path):
    yard = Yard(tmp_path / "yard", detection_set(tmp_path / "data", 4, 2), "detection")
    parent = yard.run("train", {"preset": "tiny", "data": {"image_size": None}, "train": {"epochs": 1}})
    tiled = {"data": {"tile": {"size": 64}}}
    child = yard.run("train", tiled, parent=parent)
    height, width = child.report["spec"]["data"]["image_size"]
    assert height == width and len(set(parent.report["spec"]["data"]["image_size"])) == 2
    with pytest.raises(JobError, match=r"model\.width would reshape"):
        yard.run("train", {"model": {"width": 16}}, parent=yard.run("prune", {"amount": 0.5}, parent=child))


def test_a_reader_can_still_write_its_parents_longest_text(tiny):
    yard = tiny("ocrnet").yard
    parent = yard.run("train", {"preset": "tiny", "model": {"decoder": "attention"}, "train": {"epochs": 1}})
    short = [replace(each, label={"text": each.label["text"][0]}) for each in yard.checked.manifest.samples]
    child = yard.with_manifest(yard.folder("short"), samples=short).run("train", parent=parent)
    assert child.report["spec"]["model"]["max_length"] == parent.report["spec"]["model"]["max_length"] > 1

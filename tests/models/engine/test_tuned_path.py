"""Recomputation, the decoded pictures, batched augmentation and int8 features. None may change what is learnt."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from models.data import dataset as datasets
from models.data.dataset import Dataset
from models.data.views import View, recoloured, recoloured_batch
from models.engine.int8_layers import Int8Layers
from models.engine.recompute import Recomputed, saved_bytes
from tests.support.boxes import detection_set
from tests.support.jobs import Yard


def weights(done):
    return load_file(done.output / "model.safetensors")


def test_saved_bytes_are_those_of_each_blocks_own_tensors():
    network = nn.Sequential(*(nn.Sequential(nn.Linear(10, 40), nn.ReLU(), nn.Linear(40, 10)) for _ in range(4)))
    inputs = torch.ones(5, 10, requires_grad=True)
    # Each block keeps its input, and the ReLU's output, which the second layer shares.
    assert saved_bytes(network, lambda: network(inputs)) == dict.fromkeys(network, 4 * 5 * (10 + 40))
    recomputed = Recomputed(network, lambda: network(inputs), 0.5)
    assert (recomputed.whole, recomputed.kept, len(recomputed.blocks)) == (4000, 3 * 200 + 1000, 3)


@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit"])
def test_recomputing_gives_the_same_weights_and_statistics(colours, backbone):
    spec = {"preset": "tiny", "model": {"backbone": backbone}, "train": {"epochs": 2}}
    plain = colours.run("train", spec)
    frugal = colours.run("train", spec | {"train": {"epochs": 2, "activation_memory": 0.3}})
    torch.testing.assert_close(weights(frugal), weights(plain), rtol=0, atol=0)
    saved = frugal.report["training"]["saved_activations"]
    assert saved["bytes"] <= (0.3 if backbone == "test_vit" else 0.8) * saved["bytes_without"]


def test_recomputing_repeats_a_transformers_dropout(tmp_path):
    yard = Yard(tmp_path / "yard", detection_set(tmp_path / "data"), "detection")
    spec = {"preset": "tiny", "model": {"dropout": 0.2}, "train": {"epochs": 1}}
    plain = yard.run("train", spec, pipeline="dino")
    frugal = yard.run("train", spec | {"train": {"epochs": 1, "activation_memory": 0}}, pipeline="dino")
    torch.testing.assert_close(weights(frugal), weights(plain), rtol=0, atol=0)
    assert "The rest lies between blocks" in dict(frugal.heard.events)["recomputing"]


def test_each_picture_is_decoded_once_and_the_report_says_where_the_time_went(colours, monkeypatch):
    decoded, load = [], datasets.load_rgb
    monkeypatch.setattr(datasets, "load_rgb", lambda path: decoded.append(path) or load(path))
    done = colours.run("train", {"preset": "tiny"})
    assert len(decoded) == 33 + len(done.report["worst"])
    training = done.report["training"]
    assert {"setup", "data", "steps", "validation", "saving"} <= {
        name for name, spent in training["seconds"].items() if spent
    }
    assert sum(training["seconds"].values()) == pytest.approx(training["seconds_of_last_attempt"], abs=0.02)


@pytest.mark.parametrize(
    "window", [(0, 0, 48, 40), (5, 7, 30, 22), (-6, -3, 60, 45), (-9, -9, -2, -2), (50, 41, 60, 50)]
)
def test_a_region_is_the_same_from_the_cache(colours, window):
    dataset = Dataset(colours.dataset)
    sample = dataset.split("train")[0]
    dataset.keep_decoded(colours.cache, [sample])
    for _ in ("decoded", "cached", "after damage"):
        np.testing.assert_array_equal(dataset.region(sample, window), dataset.picture(sample).crop(window))
        if _ == "cached":
            next(path for path in colours.cache.rglob("*") if path.is_file()).write_bytes(b"short")


def test_each_image_of_a_batch_gets_its_own_colours():
    pixels = np.random.default_rng(0).integers(0, 256, (3, 9, 11), np.uint8)
    factors = [(1.0, 1.0, 1.0), (1.3, 0.7, 1.0), (0.6, 1.4, 0.2)]
    got = recoloured_batch(torch.from_numpy(pixels).float().expand(3, -1, -1, -1), torch.tensor(factors))
    for image, colour in zip(got, factors, strict=True):
        np.testing.assert_allclose(image, recoloured(pixels, View((0, 0, 11, 9), colour=colour)), atol=3)


def test_int8_products_are_close_and_blind_to_their_company():
    torch.manual_seed(0)
    layer, tokens = nn.Linear(256, 256), torch.randn(2, 5, 256)
    tokens[1] *= 1000
    with torch.no_grad(), Int8Layers(layer).applied():
        together, alone = layer(tokens), layer(tokens[:1])
    assert together[:1].equal(alone)
    assert 0 < (alone - layer(tokens[:1])).norm() < 0.03 * alone.norm()


def test_scores_never_come_from_int8_features(colours):
    model = {"backbone": "vit_tiny_patch16_224", "frozen": True}
    spec = {"preset": "tiny", "model": model, "train": {"epochs": 2}}
    exact, rough = (colours.run("train", spec | {"data": {"int8_features": use}}, threads=2) for use in (False, True))
    assert [done.report["training"]["int8_features"] for done in (exact, rough)] == [False, True]
    assert rough.report["training"]["features"] == {"computed": 24, "reused": 9}
    wanted, got = (weights(done)["standardise.mean"] for done in (exact, rough))
    assert 0 < (got - wanted).norm() < 0.05 * wanted.norm()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_steps_on_a_gpu_do_not_wait_for_it(colours, monkeypatch):
    from models.engine.loop import Trainer

    step = Trainer._step

    def watched(trainer, *arguments):
        # The first steps choose kernels, and every twentieth reads the losses.
        torch.cuda.set_sync_debug_mode("error" if 3 <= trainer.position.step < 19 else "default")
        try:
            step(trainer, *arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Trainer, "_step", watched)
    spec = {"preset": "tiny", "data": {"augment": {"colour": 0.2}}, "train": {"validate_every": 1000}}
    assert colours.run("train", spec, devices=("cuda:0",), threads=2).metrics["top1"] > 0.8


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("share", [1.0, 0.3])
def test_fused_kernels_on_a_gpu_pass_their_first_step(colours, share):
    spec = {"preset": "tiny", "train": {"compile": True, "activation_memory": share}}
    done = colours.run("train", spec, devices=("cuda:0",), threads=2)
    assert done.report["training"]["compiled"], done.report["training"]["eager_because"]
    assert done.metrics["top1"] > 0.8

"""Recomputation, the decoded pictures and int8 features. None may change what is learnt."""

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from models.data import dataset as datasets
from models.engine.packed_layers import Float32Product, Int8Product, PackedLayers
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
    checkpointed = colours.run("train", spec | {"train": {"epochs": 2, "activation_memory": 0.3}})
    torch.testing.assert_close(weights(checkpointed), weights(plain), rtol=0, atol=0)
    saved = checkpointed.report["training"]["saved_activations"]
    assert saved["bytes"] <= (0.3 if backbone == "test_vit" else 0.8) * saved["bytes_without"]


def test_recomputing_repeats_a_transformers_dropout(tmp_path):
    yard = Yard(tmp_path / "yard", detection_set(tmp_path / "data"), "detection")
    spec = {"preset": "tiny", "model": {"dropout": 0.2}, "train": {"epochs": 1}}
    plain = yard.run("train", spec, pipeline="dino")
    checkpointed = yard.run("train", spec | {"train": {"epochs": 1, "activation_memory": 0}}, pipeline="dino")
    torch.testing.assert_close(weights(checkpointed), weights(plain), rtol=0, atol=0)
    assert "The rest lies between blocks" in dict(checkpointed.heard.events)["recomputing"]


def test_each_picture_is_decoded_once_and_the_report_says_where_the_time_went(colours, monkeypatch):
    decoded, load = [], datasets.load_rgb
    monkeypatch.setattr(datasets, "load_rgb", lambda path, scale: decoded.append(path) or load(path, scale))
    done = colours.run("train", {"preset": "tiny"})
    # The 24 training pictures are also looked at once beforehand, to see whether a mirror changes their class.
    assert len(decoded) == 24 + 33 + len(done.report["worst"])
    training = done.report["training"]
    assert {"setup", "data", "steps", "validation", "saving"} <= {
        name for name, spent in training["seconds"].items() if spent
    }
    assert sum(training["seconds"].values()) == pytest.approx(training["seconds_of_last_attempt"], abs=0.02)


def test_int8_products_are_close_and_blind_to_their_company():
    torch.manual_seed(0)
    layer, tokens = nn.Linear(256, 256), torch.randn(2, 5, 256)
    tokens[1] *= 1000
    with torch.no_grad(), PackedLayers(layer, Int8Product).applied():
        together, alone = layer(tokens), layer(tokens[:1])
    assert together[:1].equal(alone)
    assert 0 < (alone - layer(tokens[:1])).norm() < 0.03 * alone.norm()


@pytest.mark.parametrize("bias", [True, False])
def test_packed_float32_products_are_exact_for_tokens_in_any_layout(bias):
    torch.manual_seed(0)
    layer, tokens = nn.Linear(256, 300, bias), torch.randn(2, 256, 3, 5).permute(0, 2, 3, 1)
    with torch.no_grad(), PackedLayers(layer, Float32Product).applied():
        got = [layer(each) for each in (tokens, tokens[0, 0], tokens[0, 0, 0])]
    wanted = layer.double()(tokens.double()).float()
    torch.testing.assert_close(got, [wanted, wanted[0, 0], wanted[0, 0, 0]])


def test_scores_never_come_from_int8_features(colours):
    model = {"backbone": "vit_tiny_patch16_224", "frozen": True}
    spec = {"preset": "tiny", "model": model, "train": {"epochs": 2}}
    exact, rough = (colours.run("train", spec | {"data": {"int8_features": use}}, threads=2) for use in (False, True))
    assert [done.report["training"]["int8_features"] for done in (exact, rough)] == [False, True]
    assert rough.report["training"]["features"] == {"computed": 24, "reused": 9}
    wanted, got = (weights(done)["standardise.mean"] for done in (exact, rough))
    assert 0 < (got - wanted).norm() < 0.05 * wanted.norm()


def test_a_cpu_caches_float32_features_whatever_the_precision_of_the_steps(colours, tmp_path):
    def features(precision):
        colours.cache = tmp_path / precision
        train = {"epochs": 1, "precision": precision}
        return weights(colours.run("train", {"preset": "tiny", "model": {"frozen": True}, "train": train}))

    assert features("bf16")["standardise.mean"].equal(features("fp32")["standardise.mean"])

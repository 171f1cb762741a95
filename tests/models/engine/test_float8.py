"""fp8 layers, on torchao's emulation."""

import copy

import pytest
import torch
from torch import nn

from models.core.errors import JobError
from models.core.spec import ModelSpec
from models.engine.float8 import Float8Layers, require_float8
from models.engine.recompute import Recomputed
from models.nets.backbones import build_backbone
from models.tasks.text_recognition.ocrnet.network import TextReader
from tests.support.configs import tiny_config

CPU = torch.device("cpu")


def backbone(name):
    torch.manual_seed(0)
    return build_backbone(ModelSpec(backbone=name, weights=None), (32, 32), "vector", None)


def trained(network):
    """One step's output and whole gradient, on 15 tokens for a ViT."""
    torch.manual_seed(1)
    network.zero_grad()
    (vector,) = network(255 * torch.rand(3, 3, 32, 32))
    (vector * torch.randn(vector.shape)).sum().backward()
    return vector.detach(), torch.cat([parameter.grad.flatten() for parameter in network.parameters()])


def apart(got, wanted):
    return ((got.float() - wanted).norm() / wanted.norm()).item()


def patched(network):
    return {name for name, module in network.named_modules() if "forward" in vars(module)}


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("name", ["test_vit", "mit_b0"])
def test_training_is_close_to_fp32_but_not_equal(name, bf16):
    network = backbone(name)
    exact = trained(network)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        ordinary = trained(network)
        Float8Layers(network, CPU)
        rounded = trained(network)
    for got, before, wanted in zip(rounded, ordinary, exact, strict=True):
        assert got.dtype == before.dtype
        assert apart(got, before) > 1e-3 and apart(got, wanted) < 0.2


def test_outside_training_and_after_undo_the_model_is_an_ordinary_one():
    network, images = backbone("test_vit"), 255 * torch.rand(2, 3, 32, 32)
    ordinary = copy.deepcopy(network)
    layers = Float8Layers(network, CPU)
    assert repr(network) == repr(ordinary)
    torch.testing.assert_close(network.state_dict(), ordinary.state_dict(), atol=0, rtol=0)
    with torch.no_grad():
        assert network(images)[0].equal(ordinary(images)[0])
    assert network.eval()(images)[0].equal(ordinary.eval()(images)[0])
    layers.undo()
    assert not patched(network)
    torch.testing.assert_close(trained(network.train()), trained(ordinary.train()), atol=0, rtol=0)


def test_only_trainable_layers_of_whole_tiles_in_transformer_blocks_are_taken():
    model = {"decoder": "attention", "max_length": 4, "rectifier": True}
    network = TextReader(tiny_config("ocrnet", model=model), None)
    network.attention.classify[1] = nn.Linear(32, 16)
    block = network.attention.layers[0]
    block.recall.requires_grad_(False)
    block.mix[1] = nn.Linear(32, 24)
    assert Float8Layers(network, CPU).count == 5
    names = ["mix.3", *(f"look.attention.{name}" for name in ("query", "key", "value", "output"))]
    assert patched(network) == {f"attention.layers.0.{name}" for name in names}


def test_a_convolutional_networks_linear_layers_are_left_alone():
    network = backbone("test_convnext")
    assert any(isinstance(module, nn.Linear) for module in network.modules())
    assert Float8Layers(network, CPU).count == 0


@pytest.mark.slow
def test_recomputed_and_compiled_blocks_still_multiply_in_fp8():
    network = backbone("test_vit")
    network.body.net.blocks = network.body.net.blocks[:2]
    Float8Layers(network, CPU)
    wanted = trained(network)
    recomputed = Recomputed(network, lambda: network(torch.zeros(3, 3, 32, 32)), 0.1)
    assert recomputed.blocks
    torch.testing.assert_close(trained(network), wanted)
    recomputed.undo()
    block = network.body.net.blocks[0]
    block.forward = torch.compile(block.forward, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(trained(network), wanted)


def test_a_gpu_before_hopper_is_refused_with_the_fix(monkeypatch):
    capabilities = {0: (9, 0), 1: (10, 0), 2: (8, 9)}
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capabilities[device.index])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "L4")
    for name in ("cpu", "cuda:0", "cuda:1"):
        require_float8(torch.device(name))
    with pytest.raises(JobError, match=r"L4 has 8\.9\. Set train\.precision to auto") as failure:
        require_float8(torch.device("cuda:2"))
    assert failure.value.code == "precision_unsupported"

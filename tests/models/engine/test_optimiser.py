import pytest
import torch
from torch import nn

from models.core.spec import TrainSpec
from models.engine.device import Device
from models.engine.optimiser import Optimiser
from models.engine.plan import Phase
from models.pipeline import Network


class Pair(Network):
    head = decode = losses = None

    def __init__(self):
        super().__init__()
        self.backbone = nn.ParameterList([torch.zeros(1)])
        self.weight = nn.Parameter(torch.zeros(1))


def stepped(gradients, **train):
    """Nesterov's first step moves by 1.9 times the learning rate times the gradient."""
    network = Pair()
    spec = TrainSpec(optimizer="sgd", schedule="constant", warmup=0, **train)
    optimiser = Optimiser(network, network.state_dict(), spec, Phase(False, 1.0, 4, 0, 0, 1, 10), Device("cpu", 1))
    network.backbone[0].grad, network.weight.grad = (torch.tensor([value]) for value in gradients)
    optimiser.step(0)
    return [network.backbone[0].item(), network.weight.item()], optimiser


def test_clipping_scales_the_whole_gradient_to_the_norm():
    assert stepped([3.0, 4.0], clip_norm=1)[0] == pytest.approx([-1.9 * 0.6, -1.9 * 0.8], rel=1e-5)


def test_the_backbone_has_its_own_learning_rate():
    assert stepped([1.0, 1.0], backbone_lr_scale=0.1)[0] == pytest.approx([-0.19, -1.9])


@pytest.mark.parametrize(("ema", "kept"), [(0.999, 0.1), (0.05, 0.05)])
def test_a_young_average_keeps_at_most_a_tenth_of_its_start(ema, kept):
    _, optimiser = stepped([1.0, 1.0], ema=ema)
    assert optimiser.average["weight"].item() == pytest.approx(-1.9 * (1 - kept))


def in_fp16(**train):
    network = Pair()
    nn.init.ones_(network.weight)
    spec = TrainSpec(schedule="constant", warmup=0, weight_decay=0, ema=0.9, **train)
    return network, Optimiser(
        network, network.state_dict(), spec, Phase(False, 0.1, 4, 0, 0, 1, 10), Device("cpu", 1, "fp16")
    )


def descend(network, optimiser, step, slope):
    optimiser.scaler.scale(slope * (network.weight + network.backbone[0]).sum()).backward()
    optimiser.step(step)


@pytest.fixture
def nan_in_empty_memory():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("nan_in_empty_memory")
@pytest.mark.parametrize("clip_norm", [None, 100])
@pytest.mark.parametrize(("optimizer", "move"), [("sgd", 0.1 * 1.9 * 2), ("adamw", 0.1)])
def test_a_first_step_that_overflows_leaves_no_trace(optimizer, move, clip_norm):
    network, optimiser = in_fp16(optimizer=optimizer, clip_norm=clip_norm)
    descend(network, optimiser, 0, torch.inf)
    assert network.weight.item() == optimiser.average["weight"].item() == 1
    assert not any(tensor.any() for name, tensor in optimiser.state()[0].items() if not name.startswith("average/"))
    descend(network, optimiser, 1, 2.0)
    assert network.weight.item() == pytest.approx(1 - move)
    assert network.weight.grad is None


@pytest.mark.usefixtures("nan_in_empty_memory")
def test_restoring_keeps_the_stored_momentum_and_starts_the_rest_at_zero():
    network, optimiser = in_fp16(optimizer="sgd")
    optimiser.restore({"0/momentum_buffer": torch.ones(1)}, {})
    descend(network, optimiser, 0, torch.inf)
    descend(network, optimiser, 1, 2.0)
    moved = [1 - network.weight.item(), -network.backbone[0].item()]
    assert moved == pytest.approx([0.1 * (2 + 0.9 * (0.9 + 2)), 0.1 * 1.9 * 2])

"""torch.compile, with the real compiler wherever its result matters."""

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from models.engine.fusion import Fused
from models.nets.attention import AttentionBlock
from tests.support.needs import need_program

FROZEN = {
    "preset": "tiny",
    "model": {"frozen": True},
    "data": {"batch_size": 12},
    "train": {"epochs": 3, "compile": True},
}


@pytest.fixture(autouse=True)
def _fresh_compiler(monkeypatch):
    torch.compiler.reset()
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "")


def saved_by(forward):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor):
        return forward(), saved


class SumAddedBack(nn.Module):
    def __init__(self):
        super().__init__()
        self.vector = nn.Parameter(torch.linspace(20, 40, 131).half())
        self.matrix = nn.Parameter(torch.linspace(-1, 1, 131 * 67).view(131, 67).half())

    def forward(self):
        added = (self.vector[:, None] + self.matrix).float()
        # About 263,000, which half precision can't hold.
        return added + added.sum()


@pytest.mark.slow
def test_a_broadcast_half_vector_summed_and_added_back(tmp_path):
    need_program("g++")
    network, failures = nn.ModuleDict({"pattern": SumAddedBack()}), []
    pattern, weights = network["pattern"], torch.linspace(0, 1e-3, 131 * 67).view(131, 67)

    def run():
        output, saved = saved_by(pattern)
        return output, torch.autograd.grad((output * weights).sum(), [pattern.vector, pattern.matrix]), saved

    eager = run()
    fused = Fused(network, tmp_path, 1.0, failures.append)
    compiled = run()
    assert fused.active, failures
    assert type(compiled[0].grad_fn).__name__.startswith("CompiledFunction")
    exact = pattern.vector.double()[:, None] + pattern.matrix.double()
    slope = weights.double() + weights.double().sum()
    for output, (of_vector, of_matrix), saved in (eager, compiled):
        torch.testing.assert_close(output.double(), exact + exact.sum(), rtol=1e-4, atol=0)
        torch.testing.assert_close(of_matrix.double(), slope, rtol=1e-3, atol=0)
        torch.testing.assert_close(of_vector.double(), slope.sum(1), rtol=1e-3, atol=0)
        assert not [tensor for tensor in saved if tensor.numel() >= 131 * 67]


def test_our_attention_saves_its_masks_and_positions_unexpanded():
    tokens, position = torch.randn(5, 7, 16, requires_grad=True), torch.randn(1, 7, 16)
    padding = torch.arange(7) >= torch.tensor([7, 6, 5, 4, 3])[:, None]
    _, saved = saved_by(lambda: AttentionBlock(16, 2, "padding")(tokens, position=position, padding=padding))
    masks = [tensor for tensor in saved if tensor.dtype == torch.bool or tensor.isinf().any()]
    assert max(tensor.untyped_storage().nbytes() // tensor.element_size() for tensor in masks) == 5 * 7
    assert not [tensor for tensor in saved if tensor.shape == tokens.shape and tensor.equal(position.expand_as(tokens))]


@pytest.mark.slow
def test_a_compiled_job_ends_as_an_eager_one_and_keeps_its_kernels(colours):
    need_program("g++")
    compiled = colours.run("train", FROZEN)
    eager = colours.run("train", {**FROZEN, "train": {"epochs": 3}})
    assert [done.report["training"]["compiled"] for done in (compiled, eager)] == [True, False]
    assert list((colours.cache / "compiled").rglob("*.so")) or list((colours.cache / "compiled").rglob("*.py"))
    # With balanced classes the bias's first gradient is rounding noise, which Adam scales up to a whole step.
    got, wanted = (load_file(done.output / "model.safetensors")["linear.weight"] for done in (compiled, eager))
    torch.testing.assert_close(got, wanted, atol=1e-4, rtol=1e-3)
    assert compiled.heard.curves["loss"] == pytest.approx(eager.heard.curves["loss"], rel=1e-3)


def broken(forward, **_):
    def call(*arguments):
        raise RuntimeError("no compiler")

    return call


def wrong_gradient(forward, **_):
    def call(*arguments):
        outputs = forward(*arguments)
        return outputs + (outputs - outputs.detach()) if torch.is_tensor(outputs) else outputs

    return call


def broken_later(forward, **_):
    calls = iter(range(3))
    return lambda *arguments: forward(*arguments) if next(calls, None) is not None else broken(forward)()


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [(broken, "no compiler"), (wrong_gradient, "gradient differs"), (broken_later, "no compiler")],
)
def test_a_failing_compiler_leaves_the_eager_result(colours, monkeypatch, compiler, cause):
    train = {"epochs": 3, "activation_memory": 0.5}
    eager = colours.run("train", {"preset": "tiny", "train": train})
    monkeypatch.setattr(torch, "compile", compiler)
    tried = colours.run("train", {"preset": "tiny", "train": train | {"compile": True}})
    assert cause in dict(tried.heard.events)["compile_failed"]
    assert cause in tried.report["training"]["eager_because"]
    assert tried.report["training"]["saved_activations"]["blocks"] > 0
    torch.testing.assert_close(
        *(load_file(done.output / "model.safetensors") for done in (tried, eager)), atol=0, rtol=0
    )

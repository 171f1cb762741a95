import io

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch import nn
from torch.nn import functional as F

from models.nets.attention import Attention, AttentionBlock, LayerNorm, RMSNorm

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
WIDTH, HEADS = 16, 4


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def scrambled(module):
    """Biases start at zero and norm weights at one, which would hide a mistake in either."""
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return module.eval()


def by_hand(attention, queries, keys, sees):
    """One query and one head at a time. `sees(sample, query, key)` says what is in sight."""
    q, k, v = attention.query(queries), attention.key(keys), attention.value(keys)
    mixed, size = torch.zeros_like(q), WIDTH // HEADS
    for n, i, head in np.ndindex(len(q), q.shape[1], HEADS):
        part = slice(head * size, (head + 1) * size)
        if seen := [j for j in range(k.shape[1]) if sees(n, i, j)]:
            mixed[n, i, part] = (k[n, seen, part] @ q[n, i, part] / size**0.5).softmax(0) @ v[n, seen, part]
    return attention.output(mixed)


PADDING = torch.tensor([[0, 0, 0, 1, 1], [1, 1, 1, 1, 1], [1, 1, 1, 0, 0]], dtype=torch.bool)
HIDDEN = torch.tensor([[1, 0, 0, 0, 1], [1, 1, 1, 1, 1], [0, 1, 0, 0, 0]], dtype=torch.bool)
CASES = {
    "none": ("none", {}, lambda n, i, j: True),
    "padding": ("padding", {"padding": PADDING}, lambda n, i, j: not PADDING[n, j]),
    "causal": ("causal", {}, lambda n, i, j: j <= i + 2),
    "causal and padded": ("causal", {"padding": PADDING}, lambda n, i, j: j <= i + 2 and not PADDING[n, j]),
    "hidden pairs": ("none", {"hidden": HIDDEN}, lambda n, i, j: not HIDDEN[i, j]),
}


@pytest.mark.parametrize("overridden", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_attention_equals_a_loop_over_the_keys_in_sight(case, overridden):
    mask, arguments, sees = CASES[case]
    other = "causal" if mask == "none" else "none"
    attention = scrambled(Attention(WIDTH, HEADS, other if overridden else mask))
    queries, keys = torch.randn(3, 3, WIDTH), torch.randn(3, 5, WIDTH)
    result = attention(queries, keys, keys, **arguments, mask=mask if overridden else None)
    torch.testing.assert_close(result, by_hand(attention, queries, keys, sees))
    assert attention.mask == (other if overridden else mask)


def test_a_fully_padded_row_has_finite_gradients():
    tokens = torch.randn(3, 5, WIDTH, requires_grad=True)
    AttentionBlock(WIDTH, HEADS, "padding")(tokens, padding=PADDING).square().sum().backward()
    assert tokens.grad.isfinite().all()


@pytest.mark.parametrize(("mask", "padding", "shape"), [("padding", PADDING, (3, 1, 1, 5)), ("causal", None, (5, 5))])
def test_masks_reach_the_kernel_unexpanded(mask, padding, shape, monkeypatch):
    kernel, shapes = F.scaled_dot_product_attention, []

    def spy(queries, keys, values, bias, dropout):
        shapes.append(bias.shape)
        return kernel(queries, keys, values, bias, dropout)

    monkeypatch.setattr(F, "scaled_dot_product_attention", spy)
    AttentionBlock(WIDTH, HEADS, mask)(torch.randn(3, 5, WIDTH), padding=padding)
    assert shapes == [shape]


def test_a_post_norm_block_adds_positions_to_queries_and_keys_only():
    block = scrambled(AttentionBlock(WIDTH, HEADS, norm_first=False))
    tokens, position = torch.randn(2, 2, 5, WIDTH)
    expected = block.norm(tokens + block.attention(tokens + position, tokens + position, tokens))
    torch.testing.assert_close(block(tokens, position=position), expected)


@pytest.mark.parametrize(
    ("mask", "arguments", "message"),
    [
        ("padding", {}, "needs a padding"),
        ("none", {"padding": PADDING}, "takes no padding"),
        ("none", {"mask": "casual"}, "none, padding, causal"),
    ],
)
def test_a_call_that_contradicts_the_mask_type_is_refused(mask, arguments, message):
    with pytest.raises(ValueError, match=message):
        AttentionBlock(WIDTH, HEADS, mask)(torch.randn(3, 5, WIDTH), **arguments)


class ByName(nn.Module):
    def __init__(self, block, names):
        super().__init__()
        self.block, self.names = block, names

    def forward(self, *tensors):
        return self.block(**dict(zip(self.names, tensors, strict=True)))


def exported(module, inputs):
    axes = {name: {0: "batch", 1: f"{name}_length"} for name in inputs}
    file = io.BytesIO()
    options = {"input_names": list(inputs), "dynamic_axes": axes, "opset_version": 18, "dynamo": False}
    torch.onnx.export(ByName(module, list(inputs)).eval(), tuple(inputs.values()), file, **options)
    onnx.checker.check_model(file.getvalue(), full_check=True)
    return file.getvalue()


def block_inputs(mask, cross, dtype, batch, length, context_length):
    inputs = {"tokens": torch.randn(batch, length, WIDTH).to(dtype)}
    if cross:
        inputs["context"] = torch.randn(batch, context_length, WIDTH).to(dtype)
    if mask == "padding":
        inputs["padding"] = torch.rand(batch, context_length if cross else length) < 0.4
        inputs["padding"][2:3] = True  # The traced batch of two has no fully padded row.
    return inputs


@pytest.mark.parametrize("cross", [False, True], ids=["self", "cross"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=["fp32", "fp16"])
@pytest.mark.parametrize("norm", ["layer", "rms"])
@pytest.mark.parametrize("mask", ["none", "padding", "causal"])
def test_onnxruntime_agrees_at_other_batch_sizes_and_lengths(mask, norm, dtype, cross):
    block = scrambled(AttentionBlock(WIDTH, HEADS, mask, norm)).to(dtype)
    session = onnxruntime.InferenceSession(exported(block, block_inputs(mask, cross, dtype, 2, 4, 6)))
    for sizes in [(1, 1, 1), (3, 7, 9), (5, 9, 3)]:
        inputs = block_inputs(mask, cross, dtype, *sizes)
        [actual] = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
        tolerance = 1e-5 if dtype == torch.float32 else 1e-2
        torch.testing.assert_close(torch.from_numpy(actual), block(**inputs), rtol=0, atol=tolerance)


@pytest.mark.parametrize(("ours", "theirs"), [(LayerNorm, nn.LayerNorm), (RMSNorm, nn.RMSNorm)])
def test_fp16_norms_survive_activations_near_300(ours, theirs):
    norm, exact = scrambled(ours(WIDTH)).half(), theirs(WIDTH, eps=1e-5).double()
    exact.load_state_dict(norm.state_dict())
    tokens = (300 * torch.randn(2, 3, WIDTH).sign() + 10 * torch.randn(2, 3, WIDTH)).half()
    model, feed = exported(norm, {"tokens": tokens}), {"tokens": tokens.numpy()}
    # onnxruntime widens float16 on a CPU by itself. The reference evaluator keeps the graph's types, as a GPU would.
    runtimes = [onnxruntime.InferenceSession(model), ReferenceEvaluator(model)]
    for result in [norm(tokens), *(torch.from_numpy(runtime.run(None, feed)[0]) for runtime in runtimes)]:
        assert result.dtype == torch.float16
        torch.testing.assert_close(result.double(), exact(tokens.double()), rtol=0, atol=2e-3)

"""Static quantisation, written as QuantizeLinear and DequantizeLinear nodes around ordinary operators.

onnxruntime's own quantiser scales fp8 by standard deviation, which clips the few large values that transformers depend
on, and can't try out a set of layers without calibrating again.
"""

from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto, TensorProto, helper

from models.export.graph import Graph, rewired, setting
from models.export.precision.ranges import Range

_E4M3 = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)
_CARRIERS = ("Relu", "Add", "MaxPool")


@dataclass(frozen=True)
class Scheme:
    described: str
    activations: np.dtype
    weights: np.dtype
    largest_activation: int
    largest_weight: int

    @property
    def unsigned(self) -> bool:
        """onnxruntime's form, whose integer convolutions also need their bias and their result quantised."""
        return self.activations == np.uint8


# Without VNNI, x86 adds two products in 16 bits, which weights of 8 bits could overflow.
UNSIGNED = Scheme("uint8 with a zero point", np.dtype(np.uint8), np.dtype(np.int8), 255, 63)
SYMMETRIC = Scheme("symmetric int8", np.dtype(np.int8), np.dtype(np.int8), 127, 63)
FP8 = Scheme("E4M3, scaled by the largest magnitude over 448", _E4M3, _E4M3, 448, 448)


def tensors(graph: Graph, layers: list[NodeProto]) -> set[str]:
    """Those whose ranges may be needed."""
    convolved = graph.downstream(node.output[0] for node in layers if node.op_type == "Conv")
    passed = (node.output[0] for node in graph.nodes if node.op_type in ("Conv", *_CARRIERS))
    return {name for node in layers for name in node.input[:2]} | convolved.intersection(passed)


def quantised(graph: Graph, layers: set[str], ranges: dict[str, Range], scheme: Scheme) -> Graph:
    """`layers` are named by their outputs."""
    writer = _Writer(graph, ranges, scheme)
    stored = _stored(graph, layers, ranges) if scheme.unsigned else {}
    for node in graph.nodes:
        node = rewired(node, [writer.rounded[name] if name in stored else name for name in node.input])
        writer.nodes.append(writer.layer(node) if node.output[0] in layers else node)
        if (name := node.output[0]) in stored:
            writer.round(name, ranges[stored[name]])
    return replace(graph, nodes=writer.nodes, constants=writer.constants)


def _stored(graph: Graph, layers: set[str], ranges: dict[str, Range]) -> dict[str, str]:
    """The tensors that stay in integers from one convolution to the next, each with the one whose range it takes."""
    readers, outputs = graph.readers(), {value.name for value in graph.outputs}
    inner = graph.upstream(node.input[0] for node in graph.nodes if node.output[0] in layers) - outputs
    stored: dict[str, str] = {}
    for node in graph.nodes:
        name = node.output[0]
        carries = node.op_type in ("Add", "MaxPool") and stored.keys() >= set(node.input)
        if name in inner and name in ranges and (carries or (node.op_type == "Conv" and name in layers)):
            # Rounding after a ReLU gives all levels to the values that are left, and lets the runtime drop it.
            after = readers[name][0]
            if len(readers[name]) == 1 and after.op_type == "Relu" and after.output[0] in inner:
                name = after.output[0]
            stored[name] = stored[node.input[0]] if node.op_type == "MaxPool" and name == node.output[0] else name
    return stored


def _evenly_rounded(filters: np.ndarray) -> np.ndarray:
    """Rounds so that each kernel keeps its sum (after SQuant, Guo et al. 2022).

    Neighbouring pixels are alike, so errors that cancel within a kernel barely reach its output.
    """
    kernels = filters.reshape(*filters.shape[:2], -1)
    floors = np.floor(kernels)
    rest = kernels - floors
    ranks = np.argsort(np.argsort(-rest, axis=2, kind="stable"), axis=2, kind="stable")
    return (floors + (ranks < np.rint(rest.sum(2, keepdims=True)))).reshape(filters.shape)


class _Writer:
    def __init__(self, graph: Graph, ranges: dict[str, Range], scheme: Scheme) -> None:
        self.nodes: list[NodeProto] = []
        self.constants = dict(graph.constants)
        self.rounded: dict[str, str] = {}
        """For each tensor that has been quantised, the name of what comes back."""
        self._ranges, self._scheme = ranges, scheme
        self._scales: dict[str, np.ndarray] = {}

    def layer(self, node: NodeProto) -> NodeProto:
        source, second, *rest = node.input
        if second not in self.constants:
            return rewired(node, [self._read(source), self._read(second), *rest])
        weight = self.constants[second]
        axis = 0 if node.op_type == "Conv" or setting(node, "transB") else weight.ndim - 1
        if node.op_type != "Conv" and self._scheme is not FP8 and source in self._ranges:
            source, weight = self._balanced(node, weight, 1 - axis)
            second = f"{node.output[0]}/weight"
        else:
            source = self._read(source)
        others = tuple(other for other in range(weight.ndim) if other != axis)
        largest = np.abs(weight).max() if self._scheme is FP8 else np.abs(weight).max(others)
        scale = np.maximum(largest / self._scheme.largest_weight, 1e-12).astype(np.float32)
        if node.op_type == "Conv" and rest and self._scheme.unsigned:
            bias = self.constants[rest[0]]
            # A dead filter's scale would be too small to count its bias in.
            scale = np.maximum(scale, np.abs(bias) / self._scales[source] / 2**30).astype(np.float32)
            second, step = f"{node.output[0]}/weight", scale * self._scales[source]
            rest = [self._held(f"{node.output[0]}/bias", np.rint(bias / step).astype(np.int32), step, 0)]
        levels = weight / (np.expand_dims(scale, others) if scale.ndim else scale)
        if self._scheme is not FP8:
            levels = _evenly_rounded(levels) if node.op_type == "Conv" else np.rint(levels)
        levels = levels.clip(-self._scheme.largest_weight, self._scheme.largest_weight)
        return rewired(node, [source, self._held(second, levels.astype(self._scheme.weights), scale, axis), *rest])

    def round(self, name: str, found: Range) -> str:
        scheme, zero = self._scheme, 0.0
        # One sample's peak would coarsen the steps for all. Those of fp8 don't depend on it.
        ends = (scheme is not FP8 and found.usual) or (float(found.low.min()), float(found.high.max()))
        low, high = min(ends[0], 0), max(ends[1], 0)
        if scheme.unsigned:
            scale = max(high - low, 1e-9) / scheme.largest_activation
            zero = round(-low / scale)
        else:
            scale = max(-low, high, 1e-9) / scheme.largest_activation
        grid = [f"{name}/scale", f"{name}/zero"]
        self.constants[grid[0]], self.constants[grid[1]] = (
            np.array(scale, np.float32),
            np.array(zero, scheme.activations),
        )
        back = self.rounded[name] = f"{name}/rounded"
        self.nodes.append(helper.make_node("QuantizeLinear", [name, *grid], [f"{name}/levels"]))
        self.nodes.append(helper.make_node("DequantizeLinear", [f"{name}/levels", *grid], [back]))
        self._scales[back] = self.constants[grid[0]]
        return back

    def _read(self, name: str) -> str:
        if name in self._scales:
            return name
        return self.rounded.get(name) or self.round(name, self._ranges[name])

    def _balanced(self, node: NodeProto, weight: np.ndarray, axis: int) -> tuple[str, np.ndarray]:
        """Moves half of each input channel's magnitude into the weights (SmoothQuant, Xiao et al. 2023)."""
        found, name = self._ranges[node.input[0]], f"{node.output[0]}/balanced"
        sizes = np.maximum(-found.low, found.high), np.abs(weight).max(1 - axis)
        # The floors keep a channel that happened to be quiet from being stretched without bound.
        inputs, weights = (np.maximum(size, max(0.02 * size.mean(), 1e-9)) for size in sizes)
        factors = np.sqrt(weights / inputs).astype(np.float32)
        self.constants[f"{name}/factors"] = factors
        self.nodes.append(helper.make_node("Mul", [node.input[0], f"{name}/factors"], [name]))
        return self.round(name, Range(found.low * factors, found.high * factors)), weight / np.expand_dims(
            factors, 1 - axis
        )

    def _held(self, name: str, levels: np.ndarray, scale: np.ndarray, axis: int) -> str:
        """A constant that is stored in few bits. Layers that share weights share it."""
        names = [f"{name}/{part}" for part in ("levels", "scale", "zero")]
        if names[0] not in self.constants:
            self.constants |= dict(
                zip(names, (levels, np.asarray(scale), np.zeros(scale.shape, levels.dtype)), strict=True)
            )
            self.nodes.append(helper.make_node("DequantizeLinear", names, [f"{name}/rounded"], axis=axis))
        return f"{name}/rounded"

"""Static quantisation, written as QuantizeLinear and DequantizeLinear nodes around ordinary operators.

onnxruntime's own quantiser scales fp8 by standard deviation, which clips the few large values that transformers depend
on, and can't try out a set of layers without calibrating again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto, TensorProto, helper

from models.engine.packed_layers import LARGEST_WEIGHT
from models.engine.quantisation.simulation import LARGEST_ACTIVATION
from models.export.graph import Graph, rewired, setting
from models.export.precision import placement
from models.export.precision.ranges import Calibration, Range

_E4M3 = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)


@dataclass(frozen=True)
class Scheme:
    described: str
    activations: np.dtype
    weights: np.dtype
    largest_activation: int
    largest_weight: int

    @property
    def unsigned(self) -> bool:
        """onnxruntime's form, whose integer kernels also need their bias in integers."""
        return self.activations == np.uint8


UNSIGNED = Scheme("uint8 with a zero point", np.dtype(np.uint8), np.dtype(np.int8), LARGEST_ACTIVATION, LARGEST_WEIGHT)
SYMMETRIC = Scheme("symmetric int8", np.dtype(np.int8), np.dtype(np.int8), 127, LARGEST_WEIGHT)
FP8 = Scheme("E4M3, scaled by the largest magnitude over 448", _E4M3, _E4M3, 448, 448)


def tensors(graph: Graph, layers: list[NodeProto]) -> set[str]:
    """Those whose ranges may be needed."""
    convolved = graph.downstream(node.output[0] for node in layers if node.op_type == "Conv")
    passed = (node.output[0] for node in graph.nodes if node.op_type in placement.RANGED)
    return {name for node in layers for name in node.input[:2]} | convolved.intersection(passed)


def quantised(graph: Graph, layers: set[str], calibration: Calibration, scheme: Scheme) -> Graph:
    """`layers` are named by their outputs."""
    writer = _Writer(graph, calibration, scheme)
    inner = graph.upstream(node.input[0] for node in graph.nodes if node.output[0] in layers)
    grids = placement.integers(graph, layers, inner | calibration.judged) if scheme is not FP8 else {}
    for node in graph.nodes:
        name = node.output[0]
        node = writer.layer(node) if name in layers else node
        if grid := grids.get(name):
            # No later layer can make up for clipping a network's last scores, so their range holds every sample.
            ends = calibration.learnt.get(grid.name) or calibration.ranges[grid.tensor].ends(grid.tensor in inner)
            writer.nodes.append(rewired(node, outputs=[f"{name}/exact", *node.output[1:]]))
            writer.round(f"{name}/exact", name, grid.tensor, ends)
        else:
            writer.nodes.append(node)
    return replace(graph, nodes=writer.nodes, constants=writer.constants)


def _evenly_rounded(filters: np.ndarray) -> np.ndarray:
    """Rounds so that each kernel keeps its sum (after SQuant, Guo et al. 2022).

    Neighbouring pixels are alike, so errors that cancel within a kernel barely reach its output.
    """
    kernels = filters.reshape(*filters.shape[:2], -1)
    floors = np.floor(kernels)
    rest = kernels - floors
    ranks = np.argsort(np.argsort(-rest, axis=2, kind="stable"), axis=2, kind="stable")
    return (floors + (ranks < np.rint(rest.sum(2, keepdims=True)))).reshape(filters.shape)


def _shift(error: np.ndarray, means: np.ndarray) -> np.ndarray:
    """The mean of each output channel of a layer whose weights, with those channels first, are `error`."""
    sums = error.reshape(*error.shape[:2], -1).sum(2)
    groups = len(means) // sums.shape[1]
    return (sums.reshape(groups, -1, sums.shape[1]) @ means.reshape(groups, -1, 1)).ravel()


class _Writer:
    def __init__(self, graph: Graph, calibration: Calibration, scheme: Scheme) -> None:
        self.nodes: list[NodeProto] = []
        self.constants = dict(graph.constants)
        self._ranges, self._learnt, self._scheme = calibration.ranges, calibration.learnt, scheme
        self._scales: dict[str, np.ndarray] = {}
        """Of each tensor that has been rounded."""

    def layer(self, node: NodeProto) -> NodeProto:
        scheme, (source, second, *rest) = self._scheme, node.input
        if second not in self.constants:
            return rewired(node, [self._read(source), self._read(second), *rest])
        weight, learnt = self.constants[second], self._learnt.get(f"{placement.module_of(node)}/input")
        axis = 0 if node.op_type == "Conv" or setting(node, "transB") else 1
        found = self._ranges.get(source)
        means = found.means if found and scheme is not FP8 and axis == 0 else None
        if node.op_type in ("Gemm", "MatMul") and found and not (scheme is FP8 or learnt or source in self._scales):
            source, factors = self._balanced(node, np.abs(weight).max(axis))
            weight, second = weight / np.expand_dims(factors, axis), f"{node.output[0]}/weight"
            means = None if means is None else means * factors
        else:
            source = self._read(source, learnt)
        others = tuple(other for other in range(weight.ndim) if other != axis)
        largest = np.abs(weight).max() if scheme is FP8 else np.abs(weight).max(others)
        scale = np.maximum(largest / scheme.largest_weight, 1e-12).astype(np.float32)
        bias = self.constants.get(rest[0]) if rest else np.zeros(len(weight), np.float32)
        if means is not None and bias is not None and scheme.unsigned:
            # A dead filter's scale would be too small to count its bias in.
            scale = np.maximum(scale, np.abs(bias) / self._scales[source] / 2**30).astype(np.float32)
            second = f"{node.output[0]}/weight"
        steps = np.expand_dims(scale, others) if scale.ndim else scale
        levels = weight / steps
        if scheme is not FP8:
            levels = _evenly_rounded(levels) if node.op_type == "Conv" else np.rint(levels)
        levels = levels.clip(-scheme.largest_weight, scheme.largest_weight)
        if means is not None and bias is not None:
            # Inputs are far from zero on average, so rounding errors add up to an offset, which the bias takes back
            # (Nagel et al. 2019). In a MobileNet, that is three quarters of what rounding the weights does.
            bias = bias + _shift(weight - levels * steps, means)
            rest = [self._bias(f"{node.output[0]}/bias", bias, scale * self._scales[source])]
        return rewired(node, [source, self._held(second, levels.astype(scheme.weights), scale, axis), *rest])

    def round(self, source: str, result: str, grid: str, ends: Sequence[float]) -> str:
        """Tensors that give the same `grid` share their scale and zero point."""
        scheme, zero = self._scheme, 0.0
        low, high = min(ends[0], 0), max(ends[1], 0)
        if scheme.unsigned:
            scale = max(high - low, 1e-9) / scheme.largest_activation
            zero = round(-low / scale)
        else:
            scale = max(-low, high, 1e-9) / scheme.largest_activation
        settings = {f"{grid}/scale": np.array(scale, np.float32), f"{grid}/zero": np.array(zero, scheme.activations)}
        self.constants |= settings
        self.nodes.append(helper.make_node("QuantizeLinear", [source, *settings], [f"{result}/levels"]))
        self.nodes.append(helper.make_node("DequantizeLinear", [f"{result}/levels", *settings], [result]))
        self._scales[result] = settings[f"{grid}/scale"]
        return result

    def _read(self, name: str, learnt: Sequence[float] | None = None) -> str:
        """The name of a layer's input once it is rounded."""
        if name in self._scales:
            return name
        if (result := f"{name}/rounded") not in self._scales:
            # One sample's peak would coarsen the steps for all. Those of fp8 don't depend on it.
            self.round(name, result, name, learnt or self._ranges[name].ends(usual=self._scheme is not FP8))
        return result

    def _balanced(self, node: NodeProto, weight_sizes: np.ndarray) -> tuple[str, np.ndarray]:
        """Moves half of each input channel's magnitude into the weights (SmoothQuant, Xiao et al. 2023).

        Returns the rounded input, and the factors that the weights must be divided by.
        """
        found, name = self._ranges[node.input[0]], f"{node.output[0]}/balanced"
        sizes = np.maximum(-found.low, found.high), weight_sizes
        # The floors keep a channel that happened to be quiet from being stretched without bound.
        inputs, weights = (np.maximum(size, max(0.02 * size.mean(), 1e-9)) for size in sizes)
        factors = self.constants[f"{name}/factors"] = np.sqrt(weights / inputs).astype(np.float32)
        self.nodes.append(helper.make_node("Mul", [node.input[0], f"{name}/factors"], [name]))
        ends = Range(found.low * factors, found.high * factors).ends(usual=False)
        return self.round(name, f"{name}/rounded", name, ends), factors

    def _bias(self, name: str, bias: np.ndarray, step: np.ndarray) -> str:
        if self._scheme.unsigned:
            return self._held(name, np.rint(bias / step).astype(np.int32), step, 0)
        self.constants[name] = bias.astype(np.float32)
        return name

    def _held(self, name: str, levels: np.ndarray, scale: np.ndarray, axis: int) -> str:
        """A constant that is stored in few bits. Layers that share weights share it."""
        # All zero points are 0, so one array serves all constants of a type and a width.
        names = [f"{name}/levels", f"{name}/scale", f"{levels.dtype}_{scale.size}/zero"]
        if names[0] not in self.constants:
            self.constants |= dict(
                zip(names, (levels, np.asarray(scale), np.zeros(scale.shape, levels.dtype)), strict=True)
            )
            self.nodes.append(helper.make_node("DequantizeLinear", names, [f"{name}/rounded"], axis=axis))
        return f"{name}/rounded"

"""A graph's heavy layers, and the values that its tensors take on real samples."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import NodeProto

from models.data.dataset import Arrays
from models.export.graph import Graph, setting
from models.export.runtime import GraphSession


@dataclass(frozen=True)
class Range:
    """The least and the most at each index of the tensor's last axis."""

    low: np.ndarray
    high: np.ndarray
    usual: tuple[float, float] | None = None
    """The ends within which the whole tensor stays for nine samples in ten."""
    means: np.ndarray | None = None
    """Of each channel, for the input of a convolution or a Gemm."""

    @property
    def largest(self) -> float:
        return float(max(-self.low.min(), self.high.max()))

    def ends(self, usual: bool) -> tuple[float, float]:
        return (usual and self.usual) or (float(self.low.min()), float(self.high.max()))


@dataclass(frozen=True)
class Calibration:
    ranges: dict[str, Range]
    learnt: Mapping[str, Sequence[float]]
    """The ends that quantisation-aware fine-tuning found, by their grids' names. They go before those observed."""
    judged: set[str]
    """The tensors before decoding."""


def products(graph: Graph) -> list[NodeProto]:
    """Linear layers, and the two matrix products of attention."""
    return [
        node
        for node in graph.nodes
        if node.op_type in ("MatMul", "Gemm") and node.input[0] not in graph.constants and not setting(node, "transA")
    ]


def weighted_layers(graph: Graph) -> list[NodeProto]:
    """Convolutions and linear layers, in the graph's order."""
    linear = {node.output[0] for node in products(graph) if np.ndim(graph.constants.get(node.input[1], 0)) == 2}
    return [
        node
        for node in graph.nodes
        if node.output[0] in linear
        or (node.op_type in ("Conv", "ConvTranspose") and graph.constants.keys() >= set(node.input[1:]))
    ]


def observe(graph: Graph, names: Iterable[str], inputs: Iterable[Arrays], threads: int) -> dict[str, Range]:
    """The ranges of those of these tensors that are float32."""
    wanted = set(names) - graph.constants.keys()
    given = wanted & {value.name for value in graph.inputs}
    session = GraphSession(graph.giving(sorted(wanted - given) or [graph.outputs[0].name]), threads)
    ranges: dict[str, Range] = {}
    averaged = {node.input[0] for node in graph.nodes if node.op_type in ("Conv", "Gemm")}
    reaches, means = defaultdict(list), defaultdict(list)
    for sample in inputs:
        for name, values in (session(sample) | {name: sample[name] for name in given}).items():
            if values.dtype == np.float32 and values.size:
                rows = values.reshape(-1, values.shape[-1] if values.ndim else 1)
                low, high = rows.min(0), rows.max(0)
                reaches[name].append((-low.min(), high.max()))
                if name in averaged:
                    means[name].append(values.mean((0, *range(2, values.ndim))))
                if name in ranges:
                    low, high = np.minimum(low, ranges[name].low), np.maximum(high, ranges[name].high)
                ranges[name] = Range(low, high)
    for name in ranges.keys() - given:
        below, above = np.quantile(reaches[name], 0.9, axis=0, method="higher").tolist()
        ranges[name] = replace(ranges[name], usual=(-below, above))
    for name, each in means.items():
        ranges[name] = replace(ranges[name], means=np.mean(each, axis=0))
    return ranges

"""fp16 from the first heavy layer to the last. Geometry, decoding and whatever could overflow stay in float32."""

from dataclasses import replace

import numpy as np
from onnx import NodeProto, TensorProto, helper

from models.export.graph import Graph, reads, rewired
from models.export.precision.ranges import Range

_LARGEST = 30_000
"""Under half of what fp16 holds, since other samples will go further than those seen."""
# LayerNormalization gathers its statistics in float32, whatever it is given.
_OPERATORS = {
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "BatchNormalization", "LayerNormalization", "Softmax"),
    *("Add", "Sub", "Mul", "Div", "Relu", "Clip", "Sigmoid", "Erf", "Gelu", "HardSigmoid", "HardSwish", "Tanh"),
    *("MaxPool", "AveragePool", "Reshape", "Transpose", "Flatten", "Concat", "Split", "Slice", "Gather"),
    *("Squeeze", "Unsqueeze", "DepthToSpace"),
}


def candidates(graph: Graph, layers: list[NodeProto]) -> list[NodeProto]:
    made = {node.output[0] for node in layers}
    between = graph.downstream(made) & graph.upstream(made)
    return [node for node in graph.nodes if node.op_type in _OPERATORS and between.intersection(node.output)]


def tensors(nodes: list[NodeProto]) -> set[str]:
    return {name for node in nodes for name in (*node.input, *node.output) if name}


def halved(graph: Graph, nodes: list[NodeProto], ranges: dict[str, Range]) -> tuple[Graph, set[str]]:
    """Also returns the outputs of those of the `nodes` that had to stay in float32."""
    sizes = {name: found.largest for name, found in ranges.items()}
    for name in tensors(nodes) & graph.constants.keys():
        if (values := graph.constants[name]).dtype == np.float32:
            sizes[name] = float(np.abs(values[np.isfinite(values)]).max(initial=0))
    chosen = {
        node.output[0]
        for node in nodes
        if node.output[0] in sizes and all(sizes.get(name, 0) < _LARGEST for name in (*node.input, *node.output))
    }
    constants, rewritten = dict(graph.constants), []
    available: set[str] = set()
    wanted_whole = {name for node in graph.nodes if node.output[0] not in chosen for name in reads(node)}
    wanted_whole |= {value.name for value in graph.outputs}
    for node in graph.nodes:
        if node.output[0] not in chosen:
            rewritten.append(node)
            continue
        for name in (name for name in dict.fromkeys(node.input) if name in sizes and name not in available):
            if name in constants:
                constants[_half(name)] = constants[name].astype(np.float16)
            else:
                rewritten.append(helper.make_node("Cast", [name], [_half(name)], to=TensorProto.FLOAT16))
        inputs, outputs = (
            [_half(name) if name in sizes else name for name in side] for side in (node.input, node.output)
        )
        rewritten.append(rewired(node, inputs, outputs))
        available.update(node.input, node.output)
        for name in (name for name in node.output if name in sizes and name in wanted_whole):
            rewritten.append(helper.make_node("Cast", [_half(name)], [name], to=TensorProto.FLOAT))
    return replace(graph, nodes=rewritten, constants=constants), {node.output[0] for node in nodes} - chosen


def with_half_weights(graph: Graph, layers: list[NodeProto]) -> Graph:
    """These layers still compute in float32, but their weights take half the room in the file."""
    constants, casts = dict(graph.constants), []
    for name in dict.fromkeys(node.input[1] for node in layers):
        if name in constants and np.abs(constants[name]).max() < _LARGEST:
            constants[_half(name)] = constants.pop(name).astype(np.float16)
            casts.append(helper.make_node("Cast", [_half(name)], [name], to=TensorProto.FLOAT))
    return replace(graph, nodes=casts + graph.nodes, constants=constants)


def _half(name: str) -> str:
    return f"{name}/fp16"

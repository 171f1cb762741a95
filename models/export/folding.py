"""Works out at export what doesn't depend on the input, and merges batch norms into their convolutions."""

from dataclasses import replace

import numpy as np
from onnx import NodeProto, numpy_helper

from models.export.graph import Graph, reads, rewired, setting
from models.export.runtime import GraphSession

# These make much from little, so their results would only swell the file.
_GROWING = ("Expand", "Tile", "ConstantOfShape", "If", "Loop")


def folded(graph: Graph) -> Graph:
    return _without_batch_norms(_without_idle_standardising(with_constants_computed(graph, unless=_GROWING)))


def with_constants_computed(graph: Graph, unless: tuple[str, ...]) -> Graph:
    """`unless` names the operators that stay in the graph even so."""
    constants, outputs = dict(graph.constants), {value.name for value in graph.outputs}
    known: set[str] = set(constants)
    computed: list[NodeProto] = []
    nodes = []
    for node in graph.nodes:
        if node.op_type in unless or outputs.intersection(node.output) or not known.issuperset(reads(node)):
            nodes.append(node)
            continue
        known.update(node.output)
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
        elif node.op_type == "Transpose" and node.input[0] in constants:  # Most of a transformer's weights.
            constants[node.output[0]] = constants[node.input[0]].transpose(setting(node, "perm"))  # type: ignore[call-overload]
        else:
            computed.append(node)
    if wanted := sorted({name for node in nodes for name in reads(node) if name in known} - constants.keys()):
        part = replace(graph, nodes=computed, constants=constants, inputs=[]).giving(wanted)
        constants |= GraphSession(part, threads=1)({})
    return replace(graph, nodes=nodes, constants=constants)


def _without_idle_standardising(graph: Graph) -> Graph:
    """Drops each `(x - 0) * 1`, which is a `Standardise` that was never fitted or was folded into the next layer."""

    def applies(node: NodeProto, operator: str, value: float) -> bool:
        return node.op_type == operator and bool(np.all(graph.constants.get(node.input[1], np.nan) == value))

    outputs = {value.name for value in graph.outputs}
    centred = {node.output[0]: node.input[0] for node in graph.nodes if applies(node, "Sub", 0)}
    same = {
        node.output[0]: centred[node.input[0]]
        for node in graph.nodes
        if applies(node, "Mul", 1) and node.input[0] in centred and node.output[0] not in outputs
    }
    nodes = [
        rewired(node, [same.get(name, name) for name in node.input]) if same.keys() & node.input else node
        for node in graph.nodes
    ]
    return replace(graph, nodes=nodes).pruned()


def _without_batch_norms(graph: Graph) -> Graph:
    constants, readers, outputs = dict(graph.constants), graph.readers(), {value.name for value in graph.outputs}
    merged: set[str] = set()
    nodes: list[NodeProto] = []
    for node in graph.nodes:
        if merged.intersection(node.output):
            continue
        after = readers[node.output[0]]
        norm = after[0] if node.op_type == "Conv" and len(after) == 1 and node.output[0] not in outputs else None
        if norm and norm.op_type == "BatchNormalization" and constants.keys() >= {*node.input[1:], *norm.input[1:]}:
            gain, shift, mean, variance = (constants[name].astype(np.float64) for name in norm.input[1:])
            gain /= np.sqrt(variance + setting(norm, "epsilon", 1e-5))  # type: ignore[operator]
            weight, bias = constants[node.input[1]], constants[node.input[2]] if len(node.input) > 2 else 0
            names = [f"{node.input[1]}/{len(nodes)}/{part}" for part in ("weight", "bias")]
            constants[names[0]] = weight * gain.astype(np.float32).reshape(-1, *[1] * (weight.ndim - 1))
            constants[names[1]] = ((bias - mean) * gain + shift).astype(np.float32)
            merged.add(norm.output[0])
            node = rewired(node, [node.input[0], *names], norm.output[:1])
        nodes.append(node)
    return replace(graph, nodes=nodes, constants=constants)

"""Rewrites a graph so that OpenCV 4 reads it as OpenCV 5 does, and refuses what it doesn't read.

OpenCV 4 works out every shape as it loads a file, and holds every tensor as float32.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from onnx import NodeProto, TensorProto, helper

from models.core.errors import JobError
from models.data.dataset import Arrays
from models.export.folding import with_constants_computed
from models.export.graph import Graph, rewired, setting
from models.export.runtime import Session

# Each of these has given onnxruntime's answer in OpenCV 4.14.
_OPERATORS = frozenset(
    """Abs Add ArgMax AveragePool BatchNormalization Cast Clip Concat Conv ConvTranspose CumSum DepthToSpace
    DequantizeLinear Div Equal Erf Exp Expand Flatten Floor Gather GatherElements Gelu Gemm GlobalAveragePool Greater
    HardSigmoid HardSwish Identity InstanceNormalization LayerNormalization LeakyRelu Less Log LSTM MatMul Max MaxPool
    Min Mul Neg Pad Pow QuantizeLinear Reciprocal ReduceL2 ReduceMax ReduceMean ReduceSum Relu Reshape Resize Sigmoid
    Slice Softmax Split Sqrt Squeeze Sub Tanh Tile TopK Transpose Unsqueeze Where""".split()  # noqa: SIM905
)


def rewritten(graph: Graph, example: Arrays) -> Graph:
    """From a graph whose inputs have fixed shapes. `example` is a batch of any size."""
    graph = graph.pruned()
    asked = [node.output[0] for node in graph.nodes if node.op_type == "Shape"]
    session = Session(graph.giving(asked), threads=1) if asked else None
    shapes = dict(zip(asked, session.run(session.filled(example)), strict=True)) if session else {}
    nodes = [node for node in graph.nodes if node.op_type != "Shape"]
    graph = replace(graph, nodes=nodes, constants=graph.constants | shapes)
    graph = with_constants_computed(graph, unless=("DequantizeLinear", "If"))
    constants = dict(graph.constants)
    nodes = [new for node in graph.nodes for new in _plainer(node, constants)]
    graph = replace(graph, nodes=nodes, constants=constants)
    graph = with_constants_computed(graph, unless=("DequantizeLinear", "If")).pruned()
    if unknown := sorted({node.op_type for node in graph.nodes} - _OPERATORS):
        advice = "Set postprocess to false, train with the edge preset, or choose another target."
        raise JobError("export_failed", f"OpenCV 4 is not known to run {', '.join(unknown)}. {advice}")
    return graph


def _plainer(node: NodeProto, constants: Arrays) -> Iterator[NodeProto]:
    """Nodes that do the same as this one. Their constants are added to `constants`."""
    name, given = node.output[0], [constants.get(each) for each in node.input]
    if node.op_type == "If" and given[0] is not None:
        branch = setting(node, "then_branch" if given[0] else "else_branch")
        outer = {inner.name: outer for inner, outer in zip(branch.output, node.output, strict=True)}
        for inner in branch.node:
            yield rewired(inner, outputs=[outer.get(each, each) for each in inner.output])
    elif node.op_type == "Div" and given[1] is not None and given[1].dtype.kind == "i":
        # It divides indices, and in OpenCV 4 would keep the fraction. The half guards against rounding.
        constants |= {f"{name}/half": np.array(0.5, np.float32), f"{name}/by": given[1].astype(np.float32)}
        yield helper.make_node("Cast", node.input[:1], [f"{name}/float"], to=TensorProto.FLOAT)
        yield helper.make_node("Add", [f"{name}/float", f"{name}/half"], [f"{name}/raised"])
        yield helper.make_node("Div", [f"{name}/raised", f"{name}/by"], [f"{name}/quotient"])
        yield helper.make_node("Floor", [f"{name}/quotient"], [f"{name}/whole"])
        yield helper.make_node("Cast", [f"{name}/whole"], [name], to=helper.np_dtype_to_tensor_dtype(given[1].dtype))
    else:
        yield node

"""Rewrites a graph so that OpenCV 4 and 5 both run it rightly, and refuses what version 4 doesn't read.

OpenCV 4 works out every shape as it loads a file, and holds every tensor as float32.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper

from models.core.contract import Json
from models.core.errors import JobError
from models.data.dataset import Arrays
from models.export.folding import with_constants_computed
from models.export.graph import Graph, rewired, setting
from models.export.runtime import GraphSession

# Each of these has given onnxruntime's answer in OpenCV 4.14.
_OPERATORS = frozenset(
    """Abs Add ArgMax AveragePool BatchNormalization Cast Clip Concat Conv ConvTranspose Cos CumSum DepthToSpace
    DequantizeLinear Div Elu Equal Erf Exp Expand Flatten Floor Gather GatherElements Gelu Gemm GlobalAveragePool
    Greater HardSigmoid HardSwish Identity InstanceNormalization LayerNormalization LeakyRelu Less Log LogSoftmax LSTM
    MatMul Max MaxPool Min Mish Mul Neg Pad Pow PRelu QuantizeLinear Reciprocal ReduceL2 ReduceMax ReduceMean
    ReduceMin ReduceSum Relu Reshape Resize Sigmoid Sin Slice Softmax Softplus Split Sqrt Squeeze Sub Tanh Tile TopK
    Transpose Unsqueeze Where""".split()  # noqa: SIM905
)
_STAYING = ("DequantizeLinear", "If")
"""These are not computed in advance: the first would undo int8, and the second gives way to one of its branches."""
_Step = tuple[str, list[Any], Json]
"""An operator, its constant inputs and its settings."""


def rewritten(graph: Graph, example: Arrays) -> Graph:
    """From a graph whose inputs have fixed shapes. `example` is a batch of any size."""
    graph = graph.pruned()
    seen = _examples(graph, example)
    shapes = {node.output[0]: seen[node.output[0]] for node in graph.nodes if node.op_type == "Shape"}
    nodes = [node for node in graph.nodes if node.op_type != "Shape"]
    graph = with_constants_computed(replace(graph, nodes=nodes, constants=graph.constants | shapes), _STAYING)
    rewriter = _Rewriter(graph, seen)
    nodes = [new for node in graph.nodes for new in rewriter.plainer(node)]
    graph = with_constants_computed(replace(graph, nodes=nodes, constants=rewriter.constants), _STAYING).pruned()
    if faults := sorted({fault for node in graph.nodes for fault in rewriter.faults(node)}):
        advice = "Set postprocess to false, train with the edge preset, or choose another target."
        raise JobError("export_failed", f"OpenCV 4 is not known to run {'; '.join(faults)}. {advice}")
    return graph


def _examples(graph: Graph, example: Arrays) -> Arrays:
    """From one run: each Shape's output, each Cast's input, and the shapes that enter a Conv or leave a MaxPool."""
    names, added = {graph.outputs[0].name}, []
    for node in graph.nodes:
        if node.op_type in ("Conv", "MaxPool"):
            tensor = node.input[0] if node.op_type == "Conv" else node.output[0]
            added.append(helper.make_node("Shape", [tensor], [_shape_of(node)]))
            names.add(_shape_of(node))
        elif node.op_type in ("Shape", "Cast"):
            names.add(node.output[0] if node.op_type == "Shape" else node.input[0])
    session = GraphSession(replace(graph, nodes=graph.nodes + added).giving(names), threads=1)
    return dict(zip(session.outputs, session.run(session.filled(example)), strict=True))


class _Rewriter:
    def __init__(self, graph: Graph, seen: Arrays) -> None:
        """`seen` is as `_examples` gives it."""
        self.constants = dict(graph.constants)
        """The graph's constants, and those that the new nodes need."""
        self._seen, nodes = seen, graph.nodes
        rounded = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
        self._has_int8 = bool(rounded)
        self._int8_sums = {node.output[0] for node in nodes if node.op_type == "Add" and rounded >= set(node.input)}
        self._linear_biases = {name for node in nodes if node.op_type == "Gemm" for name in node.input[2:]}

    def plainer(self, node: NodeProto) -> Iterator[NodeProto]:
        """Nodes that give this one's result in OpenCV. For most, that is the node itself."""
        kind, given = node.op_type, [self.constants.get(name) for name in (*node.input, "")]
        if kind == "If" and given[0] is not None:
            branch = cast(GraphProto, setting(node, "then_branch" if given[0] else "else_branch"))
            outer = dict(zip((value.name for value in branch.output), node.output, strict=True))
            for inner in branch.node:
                yield rewired(inner, outputs=[outer.get(name, name) for name in inner.output])
        elif kind == "Div" and given[1] is not None and given[1].dtype.kind == "i":
            # It divides indices, and OpenCV 4 would keep the fraction. The half guards against rounding.
            yield from self._chain(
                node,
                ("Cast", [], {"to": TensorProto.FLOAT}),
                ("Add", [np.float32(0.5)], {}),
                ("Div", [given[1].astype(np.float32)], {}),
                ("Floor", [], {}),
                ("Cast", [], {"to": helper.np_dtype_to_tensor_dtype(given[1].dtype)}),
            )
        elif kind.startswith("Reduce") and np.size(axes := cast(Any, setting(node, "axes", given[1]))) > 2:
            # Over three axes at once, OpenCV 4 gives a wrong answer. Before opset 18, the axes are a setting.
            steps: list[_Step] = [
                (kind, [], {"axes": [axis]}) if given[1] is None else (kind, [[axis]], {}) for axis in axes
            ]
            yield from self._chain(node, *steps, *[] if setting(node, "keepdims", 1) else [("Squeeze", [axes], {})])
        elif kind == "DequantizeLinear" and node.output[0] in self._linear_biases:
            # OpenCV 4 adds a computed bias to the first sample only, and gives the others what follows it in memory.
            levels, scale, zero = (self.constants[name] for name in node.input)
            self.constants[node.output[0]] = ((levels - zero) * scale).astype(np.float32)
        elif kind == "Relu" and node.input[0] in self._int8_sums:
            yield from self._chain(node, ("Max", [np.float32(0)], {}))  # OpenCV 5.1 fuses the two, and then fails.
        elif kind == "MaxPool" and self._has_int8:
            yield from self._pooled_by_slices(node)  # OpenCV 5.1 would pool a float tensor as int8, and fail.
        elif kind == "AveragePool" and setting(node, "count_include_pad") and any(_pads(node)):
            yield from self._padded_apart(node)  # OpenCV 4 never counts the padding.
        elif (
            kind == "Conv"
            and setting(node, "group", 1) != 1
            and 1 in self._seen[_shape_of(node)][2:]
            and any(_pads(node))
        ):
            yield from self._padded_apart(node)  # On a map of one row or column, OpenCV 4 reads beyond the edge.
        else:
            yield node

    def faults(self, node: NodeProto) -> Iterator[str]:
        kind = node.op_type
        if kind not in _OPERATORS:
            yield f"the operator {kind}"
        if kind == "Conv" and len(cast(list[int], setting(node, "kernel_shape", []))) > 2:
            yield "3D convolutions"
        if any(self.constants[name].dtype == bool for name in node.input if name in self.constants):
            yield "a boolean constant"
        if kind == "Resize" and (setting(node, "mode") == b"cubic" or setting(node, "antialias")):
            yield "cubic or antialiased Resize"
        if kind == "Slice" and node.input[4:] and (self.constants.get(node.input[4], np.ones(1)) < 0).any():
            yield "a Slice that runs backwards"
        to_integer = kind == "Cast" and setting(node, "to") in (TensorProto.INT32, TensorProto.INT64)
        if to_integer and node.input[0] in self._seen and self._seen[node.input[0]].dtype.kind == "f":
            yield "a Cast that drops a fraction"

    def _padded_apart(self, node: NodeProto) -> Iterator[NodeProto]:
        """The node without its padding, after a Pad that adds the zeros."""
        padded, widths = f"{node.output[0]}/padded", f"{node.output[0]}/widths"
        self.constants[widths] = np.pad(np.reshape(_pads(node), (2, -1)), [(0, 0), (2, 0)]).ravel()
        yield helper.make_node("Pad", [node.input[0], widths], [padded])
        yield helper.make_node(node.op_type, [padded, *node.input[1:]], node.output, **_settings(node) | {"pads": None})

    def _pooled_by_slices(self, node: NodeProto) -> Iterator[NodeProto]:
        """A MaxPool, as the maximum of shifted slices along each axis in turn."""
        kernel, strides = (cast(list[int], setting(node, name, [1, 1])) for name in ("kernel_shape", "strides"))
        name, sizes = node.output[0], self._seen[_shape_of(node)]
        source, widths = f"{name}/padded", [0, 0, *(_pads(node) or [0, 0])[:2], 0, 0, *kernel]
        yield from self._chain(rewired(node, outputs=[source]), ("Pad", [widths, np.finfo(np.float32).min], {}))
        for axis, count, stride, result in zip((2, 3), kernel, strides, (f"{name}/rows", name), strict=True):
            parts = [f"{name}/{axis}/{start}" for start in range(count)]
            for start, part in enumerate(parts):
                bounds = [[start], [start + (sizes[axis] - 1) * stride + 1], [axis], [stride]]
                yield from self._chain(rewired(node, [source], [part]), ("Slice", bounds, {}))
            yield helper.make_node("Max", parts, [result])
            source = result

    def _chain(self, node: NodeProto, *steps: _Step) -> Iterator[NodeProto]:
        """Nodes that lead from this one's first input to its output."""
        source = node.input[0]
        for number, (kind, constants, settings) in enumerate(steps, start=1):
            result = node.output[0] if number == len(steps) else f"{node.output[0]}/{number}"
            named = {f"{node.output[0]}/{number}/{index}": np.asarray(each) for index, each in enumerate(constants)}
            self.constants.update(named)
            yield helper.make_node(kind, [source, *named], [result], **settings)
            source = result


def _shape_of(node: NodeProto) -> str:
    """The name under which `_examples` gives a Conv's input shape, or a MaxPool's output shape."""
    return f"{node.output[0]}/seen_shape"


def _settings(node: NodeProto) -> Json:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _pads(node: NodeProto) -> list[int]:
    return cast(list[int], setting(node, "pads", []))

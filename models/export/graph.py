"""An ONNX graph in a form that is easy to rewrite: nodes in order, and constants as arrays."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import NodeProto, ValueInfoProto, helper, numpy_helper


def reads(node: NodeProto) -> Iterator[str]:
    """The tensors that a node needs, with those that its branches take from outside."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield from (name for inner in attribute.g.node for name in reads(inner))
            yield from (value.name for value in attribute.g.output)


def setting(node: NodeProto, name: str, default: object = None) -> object:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def rewired(node: NodeProto, inputs: Iterable[str] | None = None, outputs: Iterable[str] | None = None) -> NodeProto:
    copy = deepcopy(node)
    if inputs is not None:
        copy.input[:] = inputs
    if outputs is not None:
        copy.output[:] = outputs
    return copy


@dataclass(frozen=True)
class Graph:
    """Rewrites make a new graph, which shares the arrays and nodes that stay the same."""

    nodes: list[NodeProto]
    constants: dict[str, np.ndarray]
    inputs: list[ValueInfoProto]
    outputs: list[ValueInfoProto]
    opsets: list[onnx.OperatorSetIdProto]

    @classmethod
    def of(cls, model: onnx.ModelProto) -> "Graph":
        graph = model.graph
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in constants]
        return cls(list(graph.node), constants, inputs, list(graph.output), list(model.opset_import))

    def pruned(self) -> "Graph":
        """Without the nodes and constants that no output needs."""
        needed = self.upstream(value.name for value in self.outputs)
        nodes = [node for node in self.nodes if needed.intersection(node.output)]
        return replace(
            self, nodes=nodes, constants={name: self.constants[name] for name in self.constants if name in needed}
        )

    def to_proto(self) -> onnx.ModelProto:
        needed = self.pruned()
        model = helper.make_model(
            helper.make_graph(needed.nodes, "tuneyard", self.inputs, self.outputs),
            opset_imports=self.opsets,
            producer_name="tuneyard",
            # Older runtimes refuse a newer IR version even when they know every operator in the file.
            ir_version=helper.find_min_ir_version_for(self.opsets, ignore_unknown=True),
        )
        for name, array in needed.constants.items():
            tensor = model.graph.initializer.add(name=name, dims=array.shape)
            tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor.raw_data = array.tobytes()
        return model

    def giving(self, names: Iterable[str]) -> "Graph":
        """The same graph with other tensors as its outputs."""
        return replace(self, outputs=[ValueInfoProto(name=name) for name in names])

    def upstream(self, names: Iterable[str]) -> set[str]:
        """These tensors, and all that they are computed from."""
        found = set(names)
        for node in reversed(self.nodes):
            if found.intersection(node.output):
                found.update(reads(node))
        return found

    def downstream(self, names: Iterable[str]) -> set[str]:
        """These tensors, and all that are computed from their values."""
        found = set(names)
        for node in self.nodes:
            if node.op_type != "Shape" and found.intersection(reads(node)):
                found.update(node.output)
        return found

    def readers(self) -> dict[str, list[NodeProto]]:
        found = defaultdict(list)
        for node in self.nodes:
            for name in reads(node):
                found[name].append(node)
        return found

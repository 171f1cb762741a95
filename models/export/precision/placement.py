"""Which tensors stay in integers from one layer to the next, so that a runtime needs no float kernel between them.

`Recording.integers` applies the same rules to the PyTorch network, and gives the same names.
"""

from typing import NamedTuple

from onnx import NodeProto

from models.engine.quantisation.dataflow import mixed
from models.export.graph import Graph

_MIXING = {"Add": "add", "Concat": "concat", "AveragePool": "pool", "GlobalAveragePool": "pool"}
_MOVING = ("Relu", "MaxPool", "Resize", "Flatten")
RANGED = ("Conv", "Relu", "Clip", *_MIXING)
"""The operators whose results may have a range of their own."""


class Grid(NamedTuple):
    """The values that a tensor is rounded to."""

    tensor: str
    """The one whose range it covers."""
    name: str
    """That of its range in a model that was fine-tuned for int8."""


def module_of(layer: NodeProto) -> str:
    """Weights have their names in PyTorch, to which folding adds a slash and more."""
    return layer.input[1].partition("/")[0].removeprefix("network.").removesuffix(".weight")


def integers(graph: Graph, layers: set[str], within: set[str]) -> dict[str, Grid]:
    """`layers` are named by their outputs. Nothing is rounded beyond the tensors `within`."""
    readers, outputs = graph.readers(), {value.name for value in graph.outputs}
    grids: dict[str, Grid] = {}
    for node in graph.nodes:
        kind, tensor = node.op_type, node.output[0]
        sources = node.input if kind in _MIXING else node.input[:1]
        on_grid = tensor in within and tensor not in grids and grids.keys() >= set(sources)
        if kind == "Conv" and tensor in layers:
            name = module_of(node) + ("/norm" if "/" in node.input[1] else "")
        elif kind in _MIXING and on_grid:
            name = mixed(_MIXING[kind], (grids[source].name for source in sources))
        else:
            if kind in _MOVING and on_grid:
                grids[tensor] = grids[sources[0]]
            continue
        # Rounding after a ReLU gives all levels to the values that are left, and lets the runtime drop it.
        if [reader.op_type for reader in readers[tensor]] in (["Relu"], ["Clip"]) and tensor not in outputs:
            tensor = readers[tensor][0].output[0]
        grids[tensor] = Grid(tensor, name)
    return grids

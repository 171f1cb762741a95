"""From a network to an ONNX graph."""

import hashlib
import io
import json
import logging
import os
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from models.core.errors import JobError
from models.core.files import atomic_write
from models.core.tensors import Tensors
from models.engine.device import is_out_of_memory
from models.export.folding import folded
from models.export.graph import Graph
from models.export.layout import Convert, Layout
from models.pipeline import Network, Signature

log = logging.getLogger(__name__)

BATCH = "batch"
PROBE = "probe/"
"""The prefix of probes: the head's tensors, which are extra outputs until they have been compared with PyTorch's."""
_FREE_AXES = {2: "height", 3: "width"}


class Traced(nn.Module):
    """A function of named tensors, in the form that tracers take: plain tensors in, and plain tensors out."""

    def __init__(self, network: Network, function: Convert, inputs: Collection[str], free_size: bool = False) -> None:
        super().__init__()
        self.network = network
        self.named = function
        self.inputs = list(inputs)
        self.free_size = free_size
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.named(dict(zip(self.inputs, inputs, strict=True))).values())


def probed(network: Network, signature: Signature, layout: Layout) -> Traced:
    """Gives the file's outputs, then the continuous tensors behind them."""

    def named(inputs: Tensors) -> Tensors:
        features = network.encode(layout.restore(inputs))
        raw = network.head(features)
        final = layout.emit(features, raw)
        # A copy, since a tensor that is both a probe and a final output needs two names.
        probes = {PROBE + name: raw[name].clone() for name in signature.continuous or raw}
        return {name: final[name] for name in layout.outputs} | probes

    return Traced(network, named, layout.inputs, layout.free_size)


class GraphCache:
    """Traced graphs without their weights. Next week's model of the same shape needs no tracing."""

    def __init__(self, cache: Path, network: Network, settings: object) -> None:
        """`settings` is everything apart from the network's layers that shapes the graph."""
        digest = hashlib.sha256(json.dumps([repr(network), settings, torch.__version__], default=str).encode())
        stored = network.state_dict()
        for name, buffer in network.named_buffers():
            # These become constants of the graph, but for a loss's class weights, which change with the data.
            if name not in stored and not name.endswith("weights"):
                digest.update(buffer.numpy().tobytes())
        self._path = cache / "graphs" / digest.hexdigest()[:40]
        self.hit = False

    def load(self) -> onnx.ModelProto | None:
        with suppress(Exception):  # It is missing, or damaged in any of the ways that protobuf reports.
            os.utime(self._path)
            proto = onnx.load_from_string(self._path.read_bytes())
            onnx.checker.check_model(proto)
            self.hit = True
            return proto
        return None

    def save(self, proto: onnx.ModelProto) -> None:
        with suppress(OSError), atomic_write(self._path) as temporary:
            temporary.write_bytes(proto.SerializeToString())

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)


def trace(module: Traced, example: Tensors, opset: int, graph_cache: GraphCache | None = None) -> Graph:
    """The graph, with a dynamic batch. Whether it is right is for the proof to say."""
    if (proto := graph_cache.load() if graph_cache else None) is None:
        proto = _traced(module, {name: example[name].contiguous() for name in module.inputs}, opset)
        # Graphs from torch.export hold their weights, so they would not suit another model.
        if graph_cache and not proto.graph.initializer:
            graph_cache.save(proto)
    graph = Graph.of(proto)
    weights = {name: tensor.numpy() for name, tensor in module.state_dict().items()}
    inputs = [value for value in graph.inputs if value.name in module.inputs]
    return folded(replace(graph, constants=weights | graph.constants, inputs=inputs))


def without_probes(graph: Graph) -> Graph:
    """Every node that leads to a final output stays as it is."""
    return replace(graph, outputs=[value for value in graph.outputs if not value.name.startswith(PROBE)])


def _traced(module: Traced, inputs: Tensors, opset: int) -> onnx.ModelProto:
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        outputs = module.named(inputs)
        free = _FREE_AXES if module.free_size else {}
        axes = {name: {0: BATCH} | free for name in [*inputs, *outputs]}
        # TorchScript's tracer is several times faster, and torch.export's covers more operators.
        for tracer in (_with_torchscript, _with_torch_export):
            try:
                proto = tracer(module, inputs, axes, opset)
                break
            except Exception as error:
                if is_out_of_memory(error):
                    raise
                cause = str(error.__cause__ or error).strip()[:500]
                log.warning("Tracing %s failed: %s", tracer.__name__.strip("_").replace("_", " "), cause)
        else:
            raise JobError("export_failed", f"The network can't be written as ONNX ({cause}). Try another backbone.")
    tensors = inputs | outputs
    del proto.graph.value_info[:]
    for value in (*proto.graph.input, *proto.graph.output):
        if value.name in tensors:
            shape = [axes[value.name].get(axis, size) for axis, size in enumerate(tensors[value.name].shape)]
            value.type.CopyFrom(onnx.helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shape))
    return proto


def _with_torchscript(module: Traced, inputs: Tensors, axes: dict[str, dict[int, str]], opset: int) -> onnx.ModelProto:
    """The weights stay inputs, under their own names."""
    written = io.BytesIO()
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        written,  # type: ignore[arg-type]
        dynamo=False,
        opset_version=opset,
        input_names=list(inputs),
        output_names=[name for name in axes if name not in inputs],
        dynamic_axes=axes,
        export_params=False,
        do_constant_folding=False,
        keep_initializers_as_inputs=True,
    )
    return onnx.load_from_string(written.getvalue())


def _with_torch_export(module: Traced, inputs: Tensors, axes: dict[str, dict[int, str]], opset: int) -> onnx.ModelProto:
    program = torch.onnx.export(
        module,
        tuple(inputs.values()),
        dynamo=True,
        verbose=False,
        opset_version=opset,
        input_names=list(inputs),
        output_names=[name for name in axes if name not in inputs],
        dynamic_shapes={"inputs": tuple(dict.fromkeys(axes[name], torch.export.Dim.DYNAMIC) for name in inputs)},
    )
    assert program is not None
    proto = program.model_proto
    if (written := {entry.domain: entry.version for entry in proto.opset_import}.get("")) != opset:
        raise ValueError(f"it can be written only in opset {written}, not {opset}")
    return proto

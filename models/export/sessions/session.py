"""An ONNX graph in some runtime, and the steps around it. This is copied into every bundle's predict.py."""

import base64
import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

METADATA_KEY = "tuneyard"
ADAPTER_KEYS = {"before": "tuneyard.before", "after": "tuneyard.after"}
"""Small ONNX graphs in base64, between the usual tensors and those of a file with another layout."""
ADAPTED = "given_"
"""The prefix of those graphs' inputs."""
_ONNX_TYPES = {1: "float32", 2: "uint8", 6: "int32", 7: "int64", 9: "bool"}

Batch = dict[str, np.ndarray]
Decode = Callable[[Batch, dict[str, Any]], Batch]


class Port(NamedTuple):
    """An input or an output. What the graph leaves open is None."""

    dtype: str | None
    shape: list[int | None]


class Interface:
    """What an ONNX file says about itself. Most runtimes don't pass this on, and a device may lack the onnx library.

    The numbers are those of the fields in onnx.proto.
    """

    def __init__(self, model: Path | bytes) -> None:
        file = _protobuf_fields(model.read_bytes() if isinstance(model, Path) else model)
        graph = _protobuf_fields(*file[7])
        self.inputs, self.outputs = (dict(map(self._port, graph[side])) for side in (11, 12))
        entries = map(_protobuf_fields, file[14])
        self.properties = {str(entry[1][0], "utf-8"): str(entry[2][0], "utf-8") for entry in entries}

    @staticmethod
    def _port(value: memoryview) -> tuple[str, Port]:
        fields = _protobuf_fields(value)
        tensor = _protobuf_fields(*_protobuf_fields(*fields[2])[1])
        axes = map(_protobuf_fields, _protobuf_fields(*tensor[2])[1])
        shape = [axis[1][0] if axis[1] else None for axis in axes]
        return str(fields[1][0], "utf-8"), Port(_ONNX_TYPES.get(tensor[1][0]) if tensor[1] else None, shape)


def _protobuf_fields(message: bytes | memoryview = b"") -> dict[int, list[Any]]:
    """By number, the values of a message that holds only integers, strings and other messages."""
    view, position, fields = memoryview(message), 0, defaultdict[int, list[Any]](list)

    def varint() -> int:
        nonlocal position
        value, start = 0, position
        while position == start or view[position - 1] >= 128:
            value |= (view[position] & 127) << 7 * (position - start)
            position += 1
        return value

    while position < len(view):
        (number, has_length), value = divmod(varint(), 8), varint()
        fields[number].append(view[position : position + value] if has_length else value)
        position += value if has_length else 0
    return fields


class Session(Interface, ABC):
    """Runs a graph on a batch of any size. With `threads` of 0, the runtime chooses how many."""

    runtime: str
    """Its name, version and device."""

    def __init__(self, model: Path | bytes, threads: int) -> None:
        super().__init__(model)
        self.fixed_batch = next((port.shape[0] for port in self.inputs.values() if port.shape), None)
        self.load(model, threads)

    @abstractmethod
    def load(self, model: Path | bytes, threads: int) -> None: ...

    @abstractmethod
    def run(self, inputs: Batch) -> list[np.ndarray]:
        """The outputs in their order, for inputs that have just the graph's types and shapes."""

    def __call__(self, inputs: Mapping[str, Any]) -> Batch:
        if not self.fixed_batch:
            return dict(zip(self.outputs, self.run(self.filled(inputs)), strict=True))
        count, size = len(next(iter(inputs.values()))), self.fixed_batch
        parts = (
            {name: values[start : start + size] for name, values in inputs.items()} for start in range(0, count, size)
        )
        results = zip(*(self.run(self.filled(part)) for part in parts), strict=True)
        return {name: np.concatenate(each)[:count] for name, each in zip(self.outputs, results, strict=True)}

    def filled(self, inputs: Mapping[str, Any]) -> Batch:
        """The inputs as `run` takes them. The last sample fills up a fixed batch."""
        arrays = {name: np.ascontiguousarray(inputs[name], port.dtype) for name, port in self.inputs.items()}
        if size := self.fixed_batch:
            return {name: values.take(range(size), axis=0, mode="clip") for name, values in arrays.items()}
        return arrays


def as_frames(inputs: Mapping[str, Any], channels: str) -> Batch:
    """RGB images [N,3,H,W] as [N,H,W,3] in this order of channels."""
    step = -1 if channels == "BGR" else 1
    return {name: np.asarray(images).transpose(0, 2, 3, 1)[..., ::step] for name, images in inputs.items()}


class ExportedModel:
    """Takes and gives a pipeline's usual tensors, whatever those of its file are.

    The graphs that convert them are run by `adapter`. `decode` does in NumPy what the runtime can't do at all.
    """

    def __init__(
        self, model: Path, threads: int, session: type[Session], adapter: type[Session], decode: Decode | None = None
    ) -> None:
        self.file, self._decode = session(model, threads), decode
        self.metadata: dict[str, Any] = json.loads(self.file.properties[METADATA_KEY])
        stored = {side: self.file.properties.get(key) for side, key in ADAPTER_KEYS.items()}
        self._adapters = {side: adapter(base64.b64decode(text), threads) for side, text in stored.items() if text}

    def __call__(self, inputs: Mapping[str, Any]) -> Batch:
        outputs = self._adapted("after", self.file(self._before(inputs)))
        if not self._decode:
            return outputs
        samples = [dict(zip(outputs, values, strict=True)) for values in zip(*outputs.values(), strict=True)]
        decoded = [self._decode(sample, self.metadata) for sample in samples]
        return {name: np.stack([sample[name] for sample in decoded]) for name in decoded[0]}

    def fed(self, inputs: Mapping[str, Any]) -> Batch:
        """What the file itself takes for these inputs."""
        return self.file.filled(self._before(inputs))

    @property
    def takes_frames(self) -> bool:
        """Whether its images may have any size."""
        return self.metadata["preprocess"].get("resized_in_graph", False)

    def _before(self, inputs: Mapping[str, Any]) -> Batch:
        if self.takes_frames:
            return as_frames(inputs, self.metadata["preprocess"]["channels"])
        return self._adapted("before", inputs)

    def _adapted(self, side: str, arrays: Mapping[str, Any]) -> Batch:
        if adapter := self._adapters.get(side):
            return adapter({name: arrays[name.removeprefix(ADAPTED)] for name in adapter.inputs})
        return dict(arrays)

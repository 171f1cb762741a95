"""TensorRT 10 on a GPU. The engine is built from the ONNX file, which can take minutes."""

import math
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt
from cuda.bindings import runtime as cudart

from models.export.sessions.session import Batch, Session

_ENGINE_BATCH = 8
_LOGGER = tensorrt.Logger(tensorrt.Logger.WARNING)


class TensorrtSession(Session):
    """An engine serves a range of shapes. It is built for the first inputs, and again for any outside that range."""

    runtime = f"TensorRT {tensorrt.__version__}, strongly typed, without TF32"

    def load(self, model: Path | bytes, threads: int) -> None:
        self._model = model.read_bytes() if isinstance(model, Path) else model
        self._ranges: dict[str, tuple[list[int], list[int]]] = {}
        self._engine: _Engine | None = None

    def run(self, inputs: Batch) -> list[np.ndarray]:
        ranges = {name: self._range(name, values.shape) for name, values in inputs.items()}
        if self._engine is None or ranges != self._ranges:
            self._engine = None  # This frees its memory before the next is built.
            self._engine, self._ranges = _Engine(self._model, ranges, list(self.outputs)), ranges
        return self._engine.run(inputs)

    def _range(self, name: str, shape: tuple[int, ...]) -> tuple[list[int], list[int]]:
        """The least and the largest shape that the engine must serve for this input."""
        first = [(batch, *shape[1:]) for batch in (self.fixed_batch or 1, self.fixed_batch or _ENGINE_BATCH)]
        shapes = np.array([shape, *self._ranges.get(name, first)])
        return shapes.min(0).tolist(), shapes.max(0).tolist()


class _Engine:
    def __init__(self, model: bytes, ranges: dict[str, tuple[list[int], list[int]]], outputs: list[str]) -> None:
        self._outputs, self._runtime = outputs, tensorrt.Runtime(_LOGGER)
        self._engine = self._runtime.deserialize_cuda_engine(_built(model, ranges))
        self._context = self._engine and self._engine.create_execution_context()
        if not self._context:
            raise MemoryError("The GPU has no room for TensorRT's engine.")
        (self._stream,) = _checked(cudart.cudaStreamCreate())
        weakref.finalize(self, cudart.cudaStreamDestroy, self._stream)
        for name, (_, largest) in ranges.items():
            self._context.set_input_shape(name, largest)
        self._addresses = {}
        for name in (*ranges, *outputs):
            size = math.prod(self._context.get_tensor_shape(name)) * self._dtype(name).itemsize
            (self._addresses[name],) = _checked(cudart.cudaMalloc(size))
            weakref.finalize(self, cudart.cudaFree, self._addresses[name])
            self._context.set_tensor_address(name, int(self._addresses[name]))

    def run(self, inputs: Batch) -> list[np.ndarray]:
        for name, values in inputs.items():
            self._context.set_input_shape(name, values.shape)
            self._copy(self._addresses[name], values.ctypes.data, values.nbytes)
        if not self._context.execute_async_v3(stream_handle=int(self._stream)):
            raise RuntimeError("TensorRT's engine failed, and its log says why")
        outputs = [np.empty(tuple(self._context.get_tensor_shape(name)), self._dtype(name)) for name in self._outputs]
        for name, values in zip(self._outputs, outputs, strict=True):
            self._copy(values.ctypes.data, self._addresses[name], values.nbytes)
        _checked(cudart.cudaStreamSynchronize(self._stream))
        return outputs

    def _copy(self, target: int, source: int, size: int) -> None:
        _checked(cudart.cudaMemcpyAsync(target, source, size, cudart.cudaMemcpyKind.cudaMemcpyDefault, self._stream))

    def _dtype(self, name: str) -> np.dtype:
        return np.dtype(tensorrt.nptype(self._engine.get_tensor_dtype(name)))


def _built(model: bytes, ranges: dict[str, tuple[list[int], list[int]]]) -> Any:
    """Each layer computes in the type that the file gives it. Otherwise TensorRT would choose faster, coarser ones."""
    builder = tensorrt.Builder(_LOGGER)
    network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = tensorrt.OnnxParser(network, _LOGGER)
    if not parser.parse(model):
        raise RuntimeError("; ".join(str(parser.get_error(index)) for index in range(parser.num_errors)))
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    config.clear_flag(tensorrt.BuilderFlag.TF32)
    for name, (least, largest) in ranges.items():
        profile.set_shape(name, min=least, opt=least, max=largest)
    config.add_optimization_profile(profile)
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise RuntimeError("TensorRT built no engine, and its log says why")
    return plan


def _checked(result: tuple[Any, ...]) -> tuple[Any, ...]:
    """What a call of CUDA returns after its status."""
    if result[0] != cudart.cudaError_t.cudaSuccess:
        raise (MemoryError if result[0] == cudart.cudaError_t.cudaErrorMemoryAllocation else RuntimeError)(
            result[0].name
        )
    return result[1:]

"""A CPU or a GPU: its precision, its memory, and how batches get there."""

import gc
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from types import MethodType
from typing import TypeGuard

import torch
from torch import Tensor, nn

from models.core.errors import JobError
from models.core.tensors import Tensors
from models.engine.float8 import require_float8

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_SHARE_FOR_DATA = 0.35
"""Of a GPU's free memory, the most that one kind of resident data may take."""
_HOST_BYTES_FOR_DATA = 32 * 2**20
"""A CPU reads anything larger from the disk's cache, so that a job's memory doesn't grow with its dataset."""
_FLOATS_IN_A_VECTOR = 16
"""With AVX-512."""
_SHORT_OF_MEMORY = (
    # PyTorch's CPU allocator, and onnxruntime.
    "can't allocate memory",
    "not enough memory",
    "bad_alloc",
    "Failed to allocate memory",
    # The CUDA runtime, the driver, Triton and NCCL; then cuBLAS, cuDNN and their like, which allocate for themselves.
    "out of memory",
    "OUT_OF_MEMORY",
    "cudaErrorMemoryAllocation",
    "_ALLOC_FAILED",
    "_ALLOCATION_FAILED",
)


class Device:
    def __init__(self, name: str, threads: int, precision: str = "fp32", low_memory: bool = False) -> None:
        """With `low_memory` no data is kept on the device. That is for jobs whose memory has run out before."""
        self.torch = torch.device(name)
        self.is_cuda = self.torch.type == "cuda"
        self.threads = max(1, threads)
        torch.set_num_threads(self.threads)
        if self.is_cuda:
            self._start_cuda()
        if precision in ("auto", "mixed") and self.is_cuda:
            precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        elif precision in ("auto", "mixed"):
            precision = "bf16" if precision == "mixed" and torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"
        elif precision == "fp8":
            require_float8(self.torch)
        self.precision = precision
        self._low_memory = low_memory

    @property
    def launches_kernels(self) -> bool:
        """Whether it runs kernels that the host launches one by one, so that launch overhead matters."""
        return self.is_cuda

    def memory(self) -> int | None:
        """A GPU's bytes. None for a CPU."""
        return torch.cuda.get_device_properties(self.torch).total_memory if self.is_cuda else None

    def room(self) -> int:
        """The bytes that a dataset's pictures or features may take, if they are to stay on this device."""
        if self._low_memory:
            return 0
        if not self.is_cuda:
            return _HOST_BYTES_FOR_DATA
        unused = torch.cuda.memory_reserved(self.torch) - torch.cuda.memory_allocated(self.torch)
        return int(_SHARE_FOR_DATA * (torch.cuda.mem_get_info(self.torch)[0] + unused))

    def wait(self) -> None:
        if self.is_cuda:
            torch.cuda.synchronize(self.torch)

    def _start_cuda(self) -> None:
        if not torch.cuda.is_available():
            raise JobError("device_unavailable", "PyTorch can't use this worker's GPU. Run `tuneyard doctor` on it.")
        torch.cuda.set_device(self.torch)
        torch.set_float32_matmul_precision("high")
        torch.backends.cudnn.benchmark = True
        self._copying = torch.cuda.Stream(self.torch)

    def autocast(self) -> AbstractContextManager[object]:
        """Around fp8 layers, all else runs as it would without them."""
        precision = self.precision if self.precision != "fp8" else "bf16" if self.is_cuda else "fp32"
        if precision == "fp32":
            return nullcontext()
        # A CUDA graph must not keep a weight's cast from the step in which it was captured.
        return torch.autocast(self.torch.type, _DTYPES[precision], cache_enabled=False)

    def loader_workers(self, requested: int | None) -> int:
        """On a CPU the network needs every core, and decoding is a few percent of a step."""
        if requested is not None:
            return requested
        return min(8, max(1, self.threads - 1)) if self.is_cuda else 0

    def adopt(self, network: nn.Module) -> None:
        network.to(self.torch)
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)
            if is_slim_shortcut(module):
                module.weight.data = module.weight.data.clone(memory_format=torch.contiguous_format)
                module.register_forward_pre_hook(_plain_layout)
            if self.precision == "bf16" and not self.is_cuda and isinstance(module, nn.Conv2d) and module.groups > 1:
                module.forward = MethodType(_in_float32, module)  # type: ignore[method-assign]

    def inputs(self, tensors: Tensors) -> Tensors:
        """A batch on this device, as networks take it: pixels and stored features become float32."""
        return {name: _widened(tensor.to(self.torch)) for name, tensor in tensors.items()}

    def upload(self, parts: Sequence[Tensors]) -> list[Tensors]:
        """On a GPU the copies have a stream of their own, so they overlap the step that is still running."""
        if not self.is_cuda:
            return [{name: tensor.to(self.torch) for name, tensor in part.items()} for part in parts]
        computing = torch.cuda.current_stream(self.torch)
        with torch.cuda.stream(self._copying):
            moved = [
                {name: tensor.pin_memory().to(self.torch, non_blocking=True) for name, tensor in part.items()}
                for part in parts
            ]
        computing.wait_stream(self._copying)
        for tensor in (tensor for part in moved for tensor in part.values()):
            tensor.record_stream(computing)  # Its memory must not be reused while the step still reads it.
        return moved


def is_slim_shortcut(module: nn.Module) -> TypeGuard[nn.Conv2d]:
    """Whether it is a strided 1x1 convolution on a CPU, with fewer input channels than a vector holds.

    In channels-last and with several threads, oneDNN's kernel for its weight gradient writes beyond a buffer, which
    corrupts the heap. PyTorch picks that kernel if either the weight or the input is channels-last.
    """
    if not isinstance(module, nn.Conv2d) or not module.weight.is_cpu:
        return False
    return module.kernel_size == (1, 1) and max(module.stride) > 1 and module.weight.shape[1] < _FLOATS_IN_A_VECTOR


def _plain_layout(module: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor | None:
    return inputs[0].clone(memory_format=torch.contiguous_format) if torch.is_grad_enabled() else None


def _in_float32(convolution: nn.Conv2d, inputs: Tensor) -> Tensor:
    """A CPU's bf16 kernels for the gradients of grouped convolutions are up to ten times slower than float32's."""
    with torch.autocast("cpu", enabled=False):
        return type(convolution).forward(convolution, inputs.float()).to(inputs.dtype)


def _widened(tensor: Tensor) -> Tensor:
    dtype = torch.float32 if tensor.dtype in (torch.uint8, torch.float16) else tensor.dtype
    return tensor.to(dtype, memory_format=torch.channels_last if tensor.dim() == 4 else torch.contiguous_format)


def is_out_of_memory(error: BaseException) -> bool:
    """Most libraries have no exception type for it."""
    known = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return known or any(sign in str(error) for sign in _SHORT_OF_MEMORY)


def release_memory() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()

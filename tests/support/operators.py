"""Counts the operators that PyTorch dispatches, and those of them that would make the host wait for a GPU."""

from collections import Counter
from contextlib import ExitStack

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

_WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_dim", "bincount", "equal", "nms"}
_READING = {torch.Tensor.tolist, torch.Tensor.numpy}


class _Dispatched(TorchDispatchMode):
    def __init__(self, owner):
        super().__init__()
        self._owner = owner

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        name = operator.overloadpacket.__name__
        self._owner.counts[name] += 1
        masked = name in ("index", "index_put", "index_put_") and any(
            index is not None and index.dtype == torch.bool for index in arguments[1]
        )
        if masked or name in _WAITING or operator is torch.ops.aten.repeat_interleave.Tensor:
            self._owner.on_the_host.append(name)
        return operator(*arguments, **(options or {}))


class _Read(TorchFunctionMode):
    """On a CPU these dispatch nothing."""

    def __init__(self, owner):
        super().__init__()
        self._owner = owner

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function in _READING:
            self._owner.on_the_host.append(function.__name__)
        return function(*arguments, **(options or {}))


class Operators(ExitStack):
    def __init__(self):
        super().__init__()
        self.counts, self.on_the_host = Counter(), []

    def __enter__(self):
        self.enter_context(_Read(self))
        self.enter_context(_Dispatched(self))
        return self

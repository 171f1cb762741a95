"""Follows tensors from a network's convolutions through the operators that int8 runtimes have kernels for.

It watches PyTorch's function calls, so it needs no change to a network, and sees residual sums, which are no modules.
A followed tensor's name says where it came from. The exporter derives the same names from the ONNX graph.
"""

import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from models.nets.standardise import Standardise

Run = Callable[[], Sequence[Tensor]]
"""Runs the network on one batch, and gives the tensors of its head."""
LAYERS = ("conv", "linear")
_FUNCTIONS = {
    "conv": ("conv1d", "conv2d", "conv3d"),
    "linear": ("linear",),
    "norm": ("batch_norm",),
    "standardise": ("standardised",),
    "relu": ("relu", "relu_"),
    "clip": ("relu6", "hardtanh"),
    "move": ("max_pool2d", "max_pool3d", "flatten"),
    "resize": ("interpolate",),
    "add": ("add", "add_"),
    "concat": ("cat",),
    "pool": ("avg_pool2d", "avg_pool3d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"),
    "same": ("float", "contiguous", "clone", "dropout", "dropout2d"),
}
_KINDS = {function: kind for kind, functions in _FUNCTIONS.items() for function in functions}
_MIXING = ("add", "concat", "pool")
"""Their results have a range of their own."""
_KNOWN_BY = {nn.modules.conv._ConvNd: "weight", nn.Linear: "weight", nn.modules.batchnorm._BatchNorm: "running_mean"}


def grid_of(tensor: str) -> str:
    """The name of the 256 values that a tensor is rounded to. It shares them with what is only moved or resized."""
    return tensor.partition("#")[0]


def mixed(kind: str, grids: Iterable[str]) -> str:
    """The name of a sum, a concatenation or an average. Spelt out, it would grow with each residual block."""
    return f"{kind} {zlib.crc32(' '.join(grids).encode()):08x}"


class Step(NamedTuple):
    """One function call. A tensor that isn't followed has None for a name."""

    kind: str
    inputs: tuple[str | None, ...]
    output: str | None
    layer: str = ""
    """The module whose weights it uses."""

    @property
    def entry(self) -> str:
        """A name for a layer's input, wherever that comes from."""
        return f"{self.layer}/input"


class Dataflow(TorchFunctionMode, ABC):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.modules: dict[str, Any] = dict(network.named_modules())
        self._owners = {
            id(getattr(module, attribute)): name
            for name, module in self.modules.items()
            for kind, attribute in (_KNOWN_BY | {Standardise: "mean"}).items()
            if isinstance(module, kind) and getattr(module, attribute) is not None
        }
        self._idle = {name for name, each in self.modules.items() if isinstance(each, Standardise) and each.is_idle()}
        self._names = WeakTensorKeyDictionary()

    @abstractmethod
    def perform(self, step: Step, call: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Run one step of the network, through `call`, and return its result."""

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        step = self._step(_KINDS.get(function.__name__, "other"), arguments, options)
        result = self.perform(step, partial(function, **options), arguments)
        if isinstance(result, Tensor) and (step.output or result in self._names):
            self._names[result] = step.output
        return result

    def _step(self, kind: str, arguments: Sequence[Any], options: dict[str, Any]) -> Step:
        given = [part for each in (*arguments, *options.values()) for part in _listed(each)]
        names = [self._names.get(each) if isinstance(each, Tensor) else None for each in given]
        source, layer = next(iter(names), None), self._owners.get(id(arguments[1]), "") if len(arguments) > 1 else ""
        if kind == "conv" and layer:
            return Step(kind, (source,), layer, layer)
        if kind == "linear" and layer and arguments[0].dim() == 2:  # Those on tokens need SmoothQuant.
            return Step(kind, (source,), None, layer)
        if kind == "norm" and layer and source in self.modules:
            return Step(kind, (source,), f"{source}/norm", layer)
        if source and (kind == "same" or (kind == "standardise" and layer in self._idle)):
            return Step("same", (), source)
        if source and kind in ("standardise", "relu", "clip", "move", "resize"):
            return Step(kind, (source,), f"{source}#{kind}", layer)
        if kind in _MIXING:
            inputs = names[: {"add": 2, "pool": 1, "concat": sum(isinstance(each, Tensor) for each in given)}[kind]]
            if all(inputs):
                return Step(kind, tuple(inputs), mixed(kind, (grid_of(name) for name in inputs if name)))
        return Step("other", tuple(filter(None, names)), None)


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


class Recording(Dataflow):
    """A network's steps, and the values in each channel of the tensors between them."""

    def __init__(self, network: nn.Module, runs: Iterable[Run]) -> None:
        super().__init__(network)
        self.steps: dict[Step, None] = {}
        """In order, each once."""
        self.readers: dict[str | None, set[Step]] = defaultdict(set)
        self.seen: dict[str, list[Tensor]] = defaultdict(list)
        """For each time that a tensor was made, the least, the most and the mean of each channel."""
        self.weights: set[nn.Parameter] = set()
        """Those that were read. A network may hold others, such as a backbone's stages that it skips."""
        for run in runs:
            with torch.no_grad(), self:
                self.outputs = run()
            self._note(Step("other", tuple(filter(None, map(self._names.get, self.outputs))), None))

    def perform(self, step: Step, call: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        self.weights.update(part for each in arguments for part in _listed(each) if isinstance(part, nn.Parameter))
        if step.kind in LAYERS:
            self._measure(step.entry, arguments[0])
        result = call(*arguments)
        if step.inputs and isinstance(next(iter(_listed(result)), None), Tensor):  # Asking for a shape reads no value.
            self._note(step)
            if step.output:
                self._measure(step.output, result)
        return result

    def integers(self) -> tuple[set[str], set[str]]:
        """The tensors that an int8 graph holds in integers, and those of them that have a range of their own.

        A batch norm is folded into its convolution, and an activation into the step before it, if nothing else reads
        what lies between. `models.export.precision.placement` applies the same rules to the ONNX graph.
        """
        stored, leading, fused = set[str](), set[str](), set[Step]()
        for step in self.steps:
            on_grid, name = stored.issuperset(step.inputs), step.output or ""
            if step.kind == "conv" or step in fused or (step.kind in _MIXING and on_grid):
                after = self.readers[name]
                if len({each.output for each in after}) == 1 and next(iter(after)).kind in ("norm", "relu", "clip"):
                    fused |= after
                else:
                    leading.add(name)
                    stored.add(name)
            elif step.kind in ("relu", "move", "resize") and on_grid:
                stored.add(name)
        return stored, leading

    def can_shift(self, layer: str) -> bool:
        return self.modules[layer].bias is not None or {step.kind for step in self.readers[layer]} == {"norm"}

    def shift(self, layer: str, amounts: Tensor) -> None:
        """Add to each channel of a layer's output, through its bias or else its batch norm."""
        if (bias := self.modules[layer].bias) is not None:
            bias.data += amounts
        else:
            for step in self.readers[layer]:
                self.modules[step.layer].running_mean -= amounts

    def _note(self, step: Step) -> None:
        self.steps[step] = None
        for name in step.inputs:
            self.readers[name].add(step)

    def _measure(self, name: str, values: Tensor) -> None:
        rows = values.movedim(1, -1).flatten(0, -2) if values.dim() > 1 else values[None]
        self.seen[name].append(torch.stack([rows.amin(0), rows.amax(0), rows.mean(0)]))


def by_input(module: Any, values: Tensor) -> Tensor:
    """One value for each of a layer's input channels, laid out to multiply its weights."""
    groups, weight = getattr(module, "groups", 1), module.weight
    rows = values.view(groups, 1, -1).expand(-1, len(weight) // groups, -1)
    return rows.reshape(*weight.shape[:2], *[1] * (weight.dim() - 2))

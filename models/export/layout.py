"""Which tensors a file takes and gives, and how they relate to its pipeline's usual ones."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from models.core.tensors import Tensors
from models.export.frames import Frames
from models.pipeline import Network, Signature

Convert = Callable[[Tensors], Tensors]

_LOGITS = "Scores before any softmax or sigmoid, with the batch first."


@dataclass(frozen=True)
class Layout:
    inputs: dict[str, str]
    outputs: dict[str, str]
    """Names, in order, with what each means."""
    emit: Callable[[Tensors, Tensors], Tensors]
    """The file's outputs, from the network's features and its head's tensors."""
    before: Convert | None = None
    """From the usual inputs to the file's. It runs outside the file."""
    restore: Convert = dict
    """The way back, which is the file's first step."""
    after: Convert | None = None
    """From the file's outputs to the usual ones. It runs outside the file."""
    free_size: bool = False
    """Whether the height and the width are dynamic too."""
    labels: list[str] | None = None
    """The name of each index of the outputs, where that is not the classes' order."""
    normalisation: dict[str, object] = field(default_factory=dict)
    """For a file that takes normalised images: `mean` and `std` on a scale of 0 to 255, and `channels`."""
    frames: Frames | None = None
    """For a file that takes frames: the steps that lead from them to `inputs`."""

    def fed(self, inputs: Tensors) -> Tensors:
        return self.before(inputs) if self.before else inputs


def usual(network: Network, signature: Signature, with_probabilities: bool) -> Layout:
    if not (extra := signature.probabilities if with_probabilities else None):
        return Layout(signature.inputs, signature.outputs, lambda _, raw: network.decode(raw))
    outputs = signature.outputs | {extra.name: extra.meaning}
    return Layout(signature.inputs, outputs, lambda _, raw: network.decode(raw) | {extra.name: extra.compute(raw)})


def unprocessed(network: Network, signature: Signature, example: Tensors) -> Layout:
    """The tensors that decoding starts from."""
    raw = _Watched(network.head(network.encode(example)))
    network.decode(raw)
    meanings = {"logits": _LOGITS} | signature.raw
    outputs = {name: f"{meanings[name]} The bundle's predict.py decodes it." for name in raw if name in raw.read}
    return Layout(signature.inputs, outputs, lambda _, raw: raw, after=network.decode)


class _Watched(dict[str, Tensor]):
    def __init__(self, tensors: Tensors) -> None:
        super().__init__(tensors)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Tensor:
        self.read.add(name)
        return super().__getitem__(name)

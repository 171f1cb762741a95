"""The type in which batches, features and outputs are passed around."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

Tensors = dict[str, "Tensor"]


def under(section: str, tensors: Tensors) -> Tensors:
    """With names that let them share a dictionary with others. `within` takes them out again."""
    return {f"{section}/{name}": tensor for name, tensor in tensors.items()}


def within(section: str, tensors: Tensors) -> Tensors:
    prefix = f"{section}/"
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

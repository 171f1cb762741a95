"""Transfers one network's weights to another of its kind that has more classes, or another input size."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from models.pipeline import Network


@dataclass
class Transfer:
    """The names of the weights that could not simply be copied."""

    extended: list[str] = field(default_factory=list)
    """Their old rows are kept. Every class axis comes first, with each class's rows together."""
    resampled: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)


@torch.no_grad()
def transfer_weights(old: Network, new: Network) -> Transfer:
    given, learnt, transfer = old.state_dict(), dict(new.named_parameters()), Transfer()
    for name, tensor in new.state_dict().items():
        source = given.get(name, given.get(new.starts_as(name)))
        if source is not None and (table := _positions(name, source, old, new)) is not None:
            tensor.copy_(table)
            transfer.resampled.append(name)
        elif source is not None and source.shape == tensor.shape:
            tensor.copy_(source)
        elif source is not None and source.shape[1:] == tensor.shape[1:] and _grows(name, learnt):
            rows = min(len(source), len(tensor))
            tensor[:rows] = source[:rows]
            transfer.extended.append(name)
        elif name in learnt:
            transfer.new.append(name)
    return transfer


def _grows(name: str, learnt: dict[str, nn.Parameter]) -> bool:
    """A backbone's buffer whose shape differs is a table that follows from the input's size."""
    return name in learnt or not name.startswith("backbone.")


def _positions(name: str, table: Tensor, old: Network, new: Network) -> Tensor | None:
    """A vision transformer's table of positions, if its grid of patches has changed."""
    if not name.endswith(".pos_embed"):
        return None
    owners = [network.get_submodule(name.removesuffix(".pos_embed")) for network in (old, new)]
    before, after = (getattr(getattr(owner, "patch_embed", None), "grid_size", None) for owner in owners)
    if before is None or after is None or before == after or table.dim() != 3:
        return None
    prefix = table.shape[1] - before[0] * before[1]
    cells = table[:, prefix:].unflatten(1, before).permute(0, 3, 1, 2)
    cells = nn.functional.interpolate(cells, after, mode="bicubic").flatten(2).transpose(1, 2)
    return torch.cat([table[:, :prefix], cells], 1)

"""Standardisation of the backbone maps that a detector reads."""

from collections.abc import Iterable
from itertools import islice

import torch
from torch import Tensor, nn

from models.nets.standardise import Standardise

FITTED_BATCHES, FITTED_CELLS = 64, 256


class StandardMaps(nn.Module):
    """Picks maps from the features by name. It changes none of them until it is fitted."""

    def __init__(self, channels: dict[str, int]) -> None:
        super().__init__()
        self.parts = {name: Standardise(count) for name, count in channels.items()}
        for name, part in self.parts.items():
            self.add_module(name, part)

    def fit(self, batches: Iterable[dict[str, Tensor]]) -> None:
        """The batches can be read only once for all maps, so a few cells of the first ones are kept, not the maps."""
        kept = [{name: _some_cells(batch[name]) for name in self.parts} for batch in islice(batches, FITTED_BATCHES)]
        for name, part in self.parts.items():
            part.fit(cells[name] for cells in kept)

    def forward(self, features: dict[str, Tensor]) -> list[Tensor]:
        return [part(features[name]) for name, part in self.parts.items()]


def _some_cells(maps: Tensor) -> Tensor:
    cells = maps.movedim(1, -1).flatten(0, 2)
    return cells[torch.linspace(0, len(cells) - 1, FITTED_CELLS).long()]

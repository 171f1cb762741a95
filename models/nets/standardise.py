"""Fixed standardisation of a frozen backbone's features."""

from collections.abc import Iterable
from itertools import islice

import torch
from torch import Tensor, nn
from torch.overrides import wrap_torch_function

FITTED_BATCHES, FITTED_CELLS = 64, 256


class Standardise(nn.Module):
    """Centres and scales axis 1. It changes nothing until it is fitted."""

    mean: Tensor
    scale: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(channels))

    def fit(self, batches: Iterable[Tensor]) -> None:
        count, total, squares = 0, self.mean.double() * 0, self.mean.double() * 0
        for batch in batches:
            values = batch.transpose(0, 1).flatten(1).double()
            count, total, squares = count + values.shape[1], total + values.sum(1), squares + values.square().sum(1)
        variance = (squares / count - (total / count).square()).clamp(min=0)
        self.mean.copy_(total / count)
        # The floor keeps a channel that is nearly constant in training from dominating when it does vary.
        self.scale.copy_((variance + 0.05 * variance.mean() + 1e-6).rsqrt())

    def is_idle(self) -> bool:
        return bool((self.mean == 0).all() and (self.scale == 1).all())

    def forward(self, features: Tensor) -> Tensor:
        return standardised(features, self.mean, self.scale)


@wrap_torch_function(lambda *tensors: tensors)
def standardised(features: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
    """The decorator makes this one step to `models.engine.quantisation`, which folds it into the next layer."""
    shape = (-1, *[1] * (features.dim() - 2))
    return (features - mean.view(shape)) * scale.view(shape)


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

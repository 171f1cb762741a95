"""The thin-plate-spline rectifier of RARE (Shi et al. 2016)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation

from models.nets.precision import without_autocast

_LOCATOR_SIZE = (32, 64)
"""The input size of the localisation network, which predicts the control points."""


def edge_points(count: int) -> Tensor:
    """[count, 2]: x and y, from -1 to 1, along an image's top edge and then along its bottom edge."""
    return torch.cartesian_prod(torch.tensor([-1.0, 1.0]), torch.linspace(-1, 1, count // 2)).flip(1)


def spline_weights(points: Tensor, at: Tensor) -> Tensor:
    """The matrix [at, points] that takes the moved control points to the spline's values at the positions `at`."""
    points, at = points.double(), at.double()

    def basis(places: Tensor) -> Tensor:
        squares = (places[:, None] - points).square().sum(2)
        return torch.cat([torch.xlogy(squares, squares), torch.ones_like(places[:, :1]), places], 1)

    fitted = basis(points)
    system = torch.cat([fitted, F.pad(fitted[:, -3:].T, (0, 3))])
    return (basis(at) @ torch.linalg.inv(system)[:, : len(points)]).float()


class Rectifier(nn.Module):
    """Finds points along the text's top and bottom, and resamples the image so that they lie on its edges."""

    points: Tensor
    weights: Tensor

    def __init__(self, size: tuple[int, int], count: int) -> None:
        super().__init__()
        self.size = size
        layers = [Conv2dNormActivation(*channels, stride=2) for channels in ((3, 16), (16, 32), (32, 64), (64, 64))]
        self.look = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(64 * _LOCATOR_SIZE[0] * _LOCATOR_SIZE[1] // 256, 128), nn.ReLU()
        )
        self.shifts = nn.Linear(128, 2 * count)
        # It starts as the identity transform.
        nn.init.zeros_(self.shifts.weight)
        nn.init.zeros_(self.shifts.bias)
        centres = torch.cartesian_prod(*((2 * torch.arange(side) + 1) / side - 1 for side in size)).flip(1)
        self.register_buffer("points", edge_points(count), persistent=False)
        self.register_buffer("weights", spline_weights(self.points, centres), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        shifts = self.shifts(self.look(F.interpolate(images / 127.5 - 1, _LOCATOR_SIZE, mode="bilinear")))
        # Neither half precision nor a matrix product in TF32 can tell neighbouring pixels of a long line apart.
        with without_autocast(images.device):
            moved = self.points + shifts.float().reshape(-1, *self.points.shape)
            grid = (moved.transpose(1, 2)[:, :, None] * self.weights).sum(3).transpose(1, 2)
            return F.grid_sample(images, grid.reshape(-1, *self.size, 2), padding_mode="border", align_corners=False)

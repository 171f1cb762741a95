"""Backbones made for lines of text, which downsample the height much more than the width."""

from timm.models.resnet import BasicBlock
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation as ConvBlock

from models.core.spec import ModelSpec
from models.nets.backbones import Backbone, build_backbone
from models.nets.weights import WeightSource, unavailable

_TALLER = (2, 1)


class _FullContrast(nn.Module):
    """Gives each image a mean of 0 and a deviation of about 1, so that faded print looks like fresh print."""

    def forward(self, images: Tensor) -> Tensor:
        centred = images - images.mean((1, 2, 3), keepdim=True)
        return centred * (centred.square().mean((1, 2, 3), keepdim=True) + 1e-3).rsqrt()


class _OneMap(nn.Sequential):
    def forward(self, images: Tensor) -> list[Tensor]:
        return [super().forward(images)]


def _plain(first: int, second: int, third: int) -> list[nn.Module]:
    return [
        ConvBlock(3, first, stride=2),
        ConvBlock(first, second, stride=2),
        ConvBlock(second, second),
        ConvBlock(second, third, stride=_TALLER),
        ConvBlock(third, third, stride=_TALLER),
    ]


def _residual() -> list[nn.Module]:
    """The ResNet of Cheng et al. 2017, with 1, 2, 5 and 3 blocks."""
    layers: list[nn.Module] = [ConvBlock(3, 32), ConvBlock(32, 64)]
    for before, after, blocks, pool in ((64, 128, 1, 2), (128, 256, 2, 2), (256, 512, 5, _TALLER)):
        projection = nn.Sequential(nn.Conv2d(before, after, 1, bias=False), nn.BatchNorm2d(after))
        layers += [nn.MaxPool2d(pool), BasicBlock(before, after, downsample=projection)]
        layers += [*(BasicBlock(after, after) for _ in range(blocks - 1)), ConvBlock(after, after)]
    return [*layers, *(BasicBlock(512, 512) for _ in range(3)), ConvBlock(512, 512, stride=_TALLER)]


_OWN = {"text_tiny": lambda: _plain(16, 24, 48), "text_small": lambda: _plain(24, 48, 96), "text_resnet": _residual}


def is_own(name: str) -> bool:
    return name in _OWN


def text_backbone(spec: ModelSpec, size: tuple[int, int], source: WeightSource | None) -> Backbone:
    """One of this module's, or any backbone that the other pipelines take."""
    if not is_own(spec.backbone):
        return build_backbone(spec, size, "maps", source)
    if source and spec.weights:
        raise unavailable(spec.backbone, "none are published")
    return Backbone(_OneMap(_FullContrast(), *_OWN[spec.backbone]()), (0.5,) * 3, (0.5,) * 3).measured(size)

"""Makes an image backbone take clips, keeping what its weights have learnt (Carreira and Zisserman 2017)."""

from typing import Any

import torch
from timm.models import ResNet
from torch import nn

from models.core.errors import JobError
from models.nets.backbones import Backbone

_STEM_FRAMES = 5


def widen_input(backbone: Backbone, channels: int, frames: int, flow: bool, staggered: bool = False) -> None:
    """Take `frames` pictures of `channels` as one image, channel-major. A still clip gives its picture's output.

    Each channel starts as its mean over the frames or, if `staggered`, from a frame of its own: red from the first,
    green from the second and blue from the third. Motion then shows as coloured edges, which pretrained kernels detect.
    """
    first = next(module for module in backbone.modules() if isinstance(module, nn.Conv2d))
    if first.in_channels != 3:
        raise JobError("backbone_unusable", "This backbone's first layer can't be widened. Use a ResNet.")
    weight = first.weight.detach()
    if flow:
        weight = weight.sum(1, keepdim=True).repeat(1, channels, 1, 1) / channels
        backbone.mean, backbone.std = (torch.full((1, channels, 1, 1), value) for value in (127.5, 64.0))
    weight = weight.repeat_interleave(frames, 1)
    first.weight = nn.Parameter(weight * torch.eye(channels, frames).view(-1, 1, 1) if staggered else weight / frames)
    first.in_channels = channels * frames
    backbone.mean, backbone.std = (values.repeat_interleave(frames, 1) for values in (backbone.mean, backbone.std))


def inflate(backbone: Backbone) -> None:
    """Give a ResNet's layers a time axis. Only the stem strides in time."""
    resnet = next((module for module in backbone.modules() if isinstance(module, ResNet)), None)
    if resnet is None:
        raise JobError("backbone_unusable", 'model.temporal "3d" needs a ResNet as model.backbone, such as resnet18.')
    stem = next(module for module in resnet.modules() if isinstance(module, nn.Conv2d))
    resnet.global_pool = nn.Sequential(nn.AdaptiveAvgPool3d(1), nn.Flatten())
    for name, module in list(resnet.named_modules()):
        if (inflated := _inflated(module, module is stem)) is not None:
            resnet.set_submodule(name, inflated)
        elif not any(module.children()) and not isinstance(
            module, nn.ReLU | nn.Identity | nn.Flatten | nn.AdaptiveAvgPool3d
        ):
            message = f"The backbone's {type(module).__name__} can't be inflated. Use a plain ResNet, such as resnet18."
            raise JobError("backbone_unusable", message)
    backbone.mean, backbone.std = backbone.mean[..., None], backbone.std[..., None]


def _inflated(module: Any, is_stem: bool) -> nn.Module | None:
    if type(module) is nn.Conv2d:
        depth = _STEM_FRAMES if is_stem else min(module.kernel_size[0], 3)
        conv = nn.Conv3d(
            module.in_channels,
            module.out_channels,
            (depth, *module.kernel_size),  # type: ignore[arg-type]
            (2 if is_stem else 1, *module.stride),  # type: ignore[arg-type]
            (depth // 2, *module.padding),  # type: ignore[arg-type]
            (1, *module.dilation),  # type: ignore[arg-type]
            module.groups,
            bias=False,
        )
        # The 2D kernel goes in the central time step with zeros around it, so at first it acts on each frame alone.
        weight = torch.zeros_like(conv.weight)
        weight[:, :, depth // 2] = module.weight.detach()
        conv.weight, conv.bias = nn.Parameter(weight), module.bias
        return conv
    if type(module) is nn.BatchNorm2d:
        norm = nn.BatchNorm3d(module.num_features, module.eps, module.momentum)
        norm.load_state_dict(module.state_dict())
        return norm
    if type(module) is nn.MaxPool2d:
        return nn.MaxPool3d((1, 3, 3), (2, 2, 2), (0, 1, 1))
    if type(module) is nn.AvgPool2d:
        return nn.AvgPool3d((1, 2, 2), ceil_mode=True, count_include_pad=False)
    return None

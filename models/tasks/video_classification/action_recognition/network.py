"""A backbone for each stream, and one linear layer over all that they give."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.backbones import build_backbone
from models.nets.backbones.base import Output
from models.nets.weights import WeightSource
from models.tasks.classification.network import LinearClassifier
from models.tasks.video_classification.action_recognition.inflate import inflate, widen_input
from models.tasks.video_classification.dataset import clip_lengths

_WAVES = 3
_TRIPLET = 3


class TemporalPooling(nn.Module):
    """From a clip's feature maps [N*L,C,h,w] to a vector, with no weights to learn."""

    waves: Tensor
    quarters: Tensor

    def __init__(self, frames: int, channels: int, size: tuple[int, ...]) -> None:
        super().__init__()
        # The first terms of a DCT over time: the frames' mean, then their slow changes, which depend on their order.
        phases = torch.arange(min(_WAVES, frames))[:, None] * (torch.arange(frames) + 0.5) * (math.pi / frames)
        self.register_buffer("waves", phases.cos() / frames)
        cells = torch.eye(math.prod(size)).unflatten(1, size)
        self.register_buffer("quarters", F.adaptive_avg_pool2d(cells, 2).flatten(1))
        self.shape = frames, channels, len(cells)
        self.width = (len(phases) + 4) * channels

    def forward(self, maps: Tensor) -> Tensor:
        cells = maps.float().reshape(-1, *self.shape)
        # Each cell's standard deviation over time shows what moves, whatever the phase of a repeated action.
        motion = ((cells - cells.mean(1, keepdim=True)).square().mean(1) + 1e-4).sqrt()
        return torch.cat([(self.waves @ cells.mean(3)).flatten(1), (motion @ self.quarters).flatten(1)], 1)


class Stream(nn.Module):
    """From a clip [N,C,L,H,W] to a vector."""

    def __init__(self, config: ModelConfig, flow: bool, frames: int, weights: WeightSource | None) -> None:
        super().__init__()
        self.temporal = temporal = config.spec.model.temporal
        self.shape = (2 if flow else 3, frames, *config.spec.data.image_size)
        # The backbone runs `passes` times for a clip, on `stacked` frames each time.
        self.stacked = {"triplets": _TRIPLET, "2d": frames}.get(temporal, 1)
        self.passes = math.ceil(frames / self.stacked)
        pools = temporal in ("frames", "triplets")
        output: Output = "maps" if pools else "vector"
        self.net = net = build_backbone(config.spec.model, config.spec.data.image_size, output, weights)
        widen_input(net, self.shape[0], self.stacked, flow, staggered=temporal == "triplets" and not flow)
        if temporal == "3d":
            inflate(net)
        self.over_time = TemporalPooling(self.passes, net.channels[-1], net.sizes[-1]) if pools else None
        self.width = self.over_time.width if self.over_time else net.channels[0]

    def forward(self, clips: Tensor) -> Tensor:
        if self.over_time:
            return self.over_time(self.net(self.images(clips))[-1])
        return self.net(clips if self.temporal == "3d" else clips.flatten(1, 2))[0]

    def images(self, clips: Tensor) -> Tensor:
        """[N * passes, C * stacked, H, W]. If the last triplet is short, it repeats the clip's last frame."""
        channels, frames, height, width = self.shape
        if missing := self.passes * self.stacked - frames:
            clips = torch.cat([clips, *[clips[:, :, -1:]] * missing], 2)
        by_pass = clips.reshape(-1, channels, self.passes, self.stacked * height * width).transpose(1, 2)
        return by_pass.reshape(-1, channels * self.stacked, height, width)


class ActionClassifier(LinearClassifier):
    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        streams = {
            name: Stream(config, name == "flow", frames, weights) for name, frames in clip_lengths(config).items()
        }
        super().__init__(config, nn.ModuleDict(streams), sum(stream.width for stream in streams.values()))
        self.dropout = nn.Dropout(config.spec.model.dropout)

    def encode(self, inputs: Tensors) -> Tensors:
        return {"0": torch.cat([stream(inputs[name]) for name, stream in self.backbone.named_children()], 1)}

    def head(self, features: Tensors) -> Tensors:
        return {"logits": self.linear(self.dropout(self.standardise(features["0"])))}

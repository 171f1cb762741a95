"""Spatial-temporal graph convolutions. Tensors inside are [people, channels, frames, joints]."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.weights import WeightSource
from models.tasks.classification.network import SoftmaxClassifier
from models.tasks.skeleton.pose_classification.graph import adjacency, parents
from models.tasks.skeleton.pose_classification.spec import Graph, ModelSpec


class Block(nn.Module):
    links: Tensor

    def __init__(self, inputs: int, width: int, links: Tensor, spec: ModelSpec, first: bool) -> None:
        super().__init__()
        stride, kernel = 2 if width > inputs and not first else 1, spec.temporal_kernel
        self.register_buffer("links", links.clone())
        self.importance = nn.Parameter(torch.ones_like(links), requires_grad=spec.edge_importance)
        self.spatial = nn.Conv2d(len(links) * inputs, width, 1, bias=False)
        self.temporal = nn.Sequential(
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, width, (kernel, 1), (stride, 1), (kernel // 2, 0), bias=False),
            nn.BatchNorm2d(width),
            nn.Dropout(0 if first else spec.dropout),
        )
        self.shortcut: nn.Module | None = None if first else nn.Identity()
        if inputs != width and not first:
            self.shortcut = nn.Sequential(nn.Conv2d(inputs, width, 1, (stride, 1), bias=False), nn.BatchNorm2d(width))

    def forward(self, features: Tensor) -> Tensor:
        # Gathering neighbours before the convolution gives the same sum, and leaves the channels last in memory.
        subsets, joints, _ = self.links.shape
        gather = (self.links * self.importance).permute(2, 0, 1).reshape(joints * subsets, joints)
        gathered = (gather @ features.permute(0, 2, 3, 1)).reshape(
            -1, features.shape[2], joints, self.spatial.in_channels
        )
        mixed = self.temporal(self.spatial(gathered.permute(0, 3, 1, 2)))
        return torch.relu(mixed if self.shortcut is None else mixed + self.shortcut(features))


class Stgcn(nn.Module):
    """From skeletons [N,C,T,V,M] to a vector for each sample: the mean over frames and people, without padding."""

    parents: Tensor

    def __init__(self, spec: ModelSpec, coordinates: int, joints: int) -> None:
        super().__init__()
        assert isinstance(spec.graph, Graph)
        self.centre, self.centred, self.derived = spec.graph.center, spec.centred, spec.derived
        self.register_buffer("parents", torch.from_numpy(parents(spec.graph, joints)))
        widths = [coordinates * (3 if spec.derived else 1), *spec.widths]
        links = torch.from_numpy(adjacency(spec.graph, joints, spec.strategy))
        self.norm = nn.BatchNorm1d(widths[0] * joints)
        blocks = [Block(inputs, width, links, spec, at == 0) for at, (inputs, width) in enumerate(pairwise(widths))]
        self.blocks = nn.Sequential(*blocks)

    def forward(self, skeletons: Tensor) -> Tensor:
        _, coordinates, frames, joints, people = skeletons.shape
        points = skeletons.permute(0, 4, 2, 3, 1)
        seen = (points.abs().sum(4, keepdim=True) > 0).float()
        if self.centred:
            points = (points - self._origin(points, seen)) * seen
        points, seen = points.reshape(-1, frames, joints, coordinates), seen.reshape(-1, frames, joints, 1)
        if self.derived:
            bones = (points - points[:, :, self.parents]) * seen * seen[:, :, self.parents]
            motion = (points[:, 1:] - points[:, :-1]) * seen[:, 1:] * seen[:, :-1]
            points = torch.cat([points, bones, torch.cat([motion, motion[:, -1:]], 1)], 3)
        normed = self.norm(points.reshape(-1, self.norm.num_features)).reshape(points.shape)
        features = self.blocks(normed.permute(0, 3, 1, 2)).mean(3)
        there = seen.amax(2).transpose(1, 2)
        while there.shape[2] > features.shape[2]:
            there = there[:, :, ::2]
        total = (features * there).sum(2).reshape(-1, people, features.shape[1]).sum(1)
        return total / there.sum(2).reshape(-1, people).sum(1, keepdim=True).clamp(min=1)

    def _origin(self, points: Tensor, seen: Tensor) -> Tensor:
        """Where the centre joint is first seen. All people share it, so their relative positions are kept."""
        centres, known = points[:, :, :, self.centre].flatten(1, 2), seen[:, :, :, self.centre].flatten(1, 2)
        return (centres * known * (known.cumsum(1) == 1)).sum(1)[:, None, None, None]


class PoseClassifier(SoftmaxClassifier):
    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__(config)
        self.backbone = Stgcn(config.spec.model, config.details["coordinates"], config.details["joints"])
        self.linear = nn.Linear(config.spec.model.widths[-1], len(config.classes))

    def encode(self, inputs: Tensors) -> Tensors:
        return {"0": self.backbone(inputs["skeletons"])}

    def head(self, features: Tensors) -> Tensors:
        return {"logits": self.linear(features["0"])}

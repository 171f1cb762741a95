"""MAL's student, which is exported, and its teacher, which is a moving average of the student."""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.backbones import build_backbone
from models.nets.standardise import StandardMaps
from models.nets.weights import WeightSource
from models.pipeline import Network
from models.tasks.detection.mal.decoder import Decoder
from models.tasks.detection.mal.losses import coverage, crf_refine, dice, multiple_instance

MASK_STRIDE = 4
_FINEST_STRIDE = 8


class AutoLabeler(Network):
    steps: Tensor

    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__()
        model, size = config.spec.model, config.spec.data.image_size
        self.settings = config.spec.train
        self.backbone = backbone = build_backbone(model, size, "maps", weights)
        self.mask_size = (size[0] // MASK_STRIDE, size[1] // MASK_STRIDE)
        # Every cell is compared with every other, which is too costly on the finest maps.
        levels = [at for at, cells in enumerate(backbone.sizes) if cells[0] <= size[0] / _FINEST_STRIDE + 1]
        self.levels = levels[:2] or [len(backbone.sizes) - 1]
        channels = [backbone.channels[at] for at in self.levels]
        self.maps = StandardMaps(dict(zip(map(str, self.levels), channels, strict=True)))
        self.decoder = Decoder(channels, [backbone.sizes[at] for at in self.levels], self.mask_size, model)
        followed = {"decoder": self.decoder} | ({} if model.frozen else {"backbone": backbone})
        self.teacher = nn.ModuleDict(copy.deepcopy(followed)).requires_grad_(False)
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))

    def encode(self, inputs: Tensors) -> Tensors:
        colours = self._colours(inputs["images"])
        return self._picked(self.backbone(inputs["images"])) | {"boxes": inputs["boxes"], "colours": colours}

    def calibrate(self, features: Iterable[Tensors]) -> None:
        self.maps.fit(features)

    def starts_as(self, tensor: str) -> str:
        """The teacher of a frozen parent has no backbone of its own."""
        return tensor.removeprefix("teacher.")

    def head(self, features: Tensors) -> Tensors:
        return {"logits": self.decoder(self.maps(features), features["boxes"])}

    def decode(self, raw: Tensors) -> Tensors:
        return {"masks": raw["logits"].float().sigmoid()}

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        settings, weights = self.settings, targets["weight"]
        probs, inside = self.decode(self.head(features))["masks"], coverage(features["boxes"], *self.mask_size)
        with torch.no_grad():
            self._update_teacher()
            teacher_probs, colours = self._teacher_masks(features, targets)
            wanted = crf_refine(
                (probs + teacher_probs) / 2, colours, inside, settings.crf_bandwidth, settings.crf_iterations
            )
        ramp = (self.steps / max(1, settings.crf_warmup_steps)).clamp(max=1)
        return {
            "mil": settings.mil_weight * (weights * multiple_instance(probs, inside)).mean(),
            "crf": settings.crf_weight * ramp * (weights * dice(probs, wanted)).mean(),
        }

    def _picked(self, maps: list[Tensor]) -> Tensors:
        return {str(level): maps[level] for level in self.levels}

    def _colours(self, images: Tensor) -> Tensor:
        return F.avg_pool2d(images, MASK_STRIDE) / 255

    def _update_teacher(self) -> None:
        # The momentum warms up. Otherwise the teacher of a short run would stay close to the initial weights.
        momentum = ((1 + self.steps) / (10 + self.steps)).clamp(max=self.settings.teacher_momentum)
        own, student = _floats(self.teacher.values()), _floats(getattr(self, name) for name in self.teacher)
        # _foreach_lerp_ would read the momentum on the host, which forces a GPU sync.
        moves = torch._foreach_sub(student, own)
        torch._foreach_mul_(moves, 1 - momentum)
        torch._foreach_add_(own, moves)
        self.steps += 1

    def _teacher_masks(self, features: Tensors, targets: Tensors) -> tuple[Tensor, Tensor]:
        """The teacher's masks, and the colours that the CRF follows. A frozen backbone serves both networks."""
        self.teacher.eval()
        maps, colours = features, features["colours"]
        if "backbone" in self.teacher:
            colours = self._colours(targets["plain"])
            if any(parameter.requires_grad for parameter in self.backbone.parameters()):
                maps = self._picked(self.teacher["backbone"](targets["plain"]))
        return self.teacher["decoder"](self.maps(maps), features["boxes"]).float().sigmoid(), colours


def _floats(parts: Iterable[nn.Module]) -> list[Tensor]:
    """Weights and running statistics. They are looked up each time, since moving a module replaces its buffers."""
    tensors = (tensor for part in parts for tensor in part.state_dict(keep_vars=True).values())
    return [tensor for tensor in tensors if tensor.is_floating_point()]

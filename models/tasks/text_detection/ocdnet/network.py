import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation

from models.core.config import ModelConfig
from models.core.errors import JobError
from models.core.tensors import Tensors
from models.nets.backbones import Backbone, build_backbone
from models.nets.separable import TopDown, pointwise, separable
from models.nets.weights import WeightSource
from models.pipeline import Network
from models.tasks.text_detection.ocdnet.deformable import make_deformable
from models.tasks.text_detection.ocdnet.loss import binarisation_losses

STRIDE = 4
_OFFSET_LR = 0.1


class TextDetector(Network):
    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__()
        model, data = config.spec.model, config.spec.data
        self.backbone = backbone = build_backbone(model, data.image_size, "maps", weights)
        _check_fit(backbone, config)
        if model.deformable:
            make_deformable(backbone, model.backbone)
        width, narrow, levels = model.width, model.width // 4, len(backbone.channels)
        self.top_down = TopDown(backbone.channels, width) if model.neck == "separable" else None
        if self.top_down:
            self.text, self.threshold = (_map_head(width, separable(width, width)) for _ in range(2))
        else:
            self.lateral = nn.ModuleList(pointwise(channels, width) for channels in backbone.channels)
            self.smooth = nn.ModuleList(Conv2dNormActivation(width, narrow, 3) for _ in range(levels))
            self.text, self.threshold = (
                _map_head(2 * narrow, Conv2dNormActivation(narrow * levels, narrow, 3), pointwise(narrow, 2 * narrow))
                for _ in range(2)
            )
        self.train_spec = config.spec.train

    def fused(self, features: Tensors) -> Tensor:
        """The feature pyramid's levels, resized to the finest and concatenated. The separable neck adds them up."""
        if self.top_down:
            return self.top_down([features[str(level)] for level in range(len(self.top_down.project))])
        levels: list[Tensor] = []
        above = None
        for level in reversed(range(len(self.lateral))):
            maps = self.lateral[level](features[str(level)])
            above = maps if above is None else maps + F.interpolate(above, maps.shape[2:])
            levels.append(F.interpolate(self.smooth[level](above), features["0"].shape[2:]))
        return torch.cat(levels, 1)

    def head(self, features: Tensors) -> Tensors:
        return {"logits": self.text(self.fused(features))}

    def decode(self, raw: Tensors) -> Tensors:
        return {"text_map": raw["logits"].float().sigmoid()}

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        fused = self.fused(features)
        logits, threshold = (head(fused)[:, 0].float() for head in (self.text, self.threshold))
        return binarisation_losses(logits, threshold.sigmoid(), targets, self.train_spec)

    def lr_scale(self, parameter: str) -> float:
        return _OFFSET_LR if ".offsets." in parameter else 1.0


def _map_head(width: int, *hidden: nn.Module) -> nn.Sequential:
    """The paper's two 2x2 transposed convolutions are 1x1 ones and a shuffle here, which a CPU runs much faster."""
    return nn.Sequential(*hidden, nn.Conv2d(width, STRIDE**2, 1), nn.PixelShuffle(STRIDE))


def _check_fit(backbone: Backbone, config: ModelConfig) -> None:
    name, data = config.spec.model.backbone, config.spec.data
    if backbone.sizes[0] != tuple(side // STRIDE for side in data.image_size):
        message = f"{name} has no map at a quarter of the image's size, which small text needs. Use one like resnet18."
        raise JobError("backbone_unusable", message)
    if data.crop_size not in (None, data.image_size):
        try:
            with torch.no_grad():
                backbone.eval()(torch.zeros(1, 3, *data.crop_size))
        except (AssertionError, RuntimeError):
            raise JobError("backbone_unusable", f"{name} takes only one size. Set data.crop_size to null.") from None
        backbone.train()

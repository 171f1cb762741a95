from collections import OrderedDict

from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.precision import without_autocast
from models.nets.weights import WeightSource
from models.pipeline import Network
from models.tasks.text_recognition.ocrnet.backbones import text_backbone
from models.tasks.text_recognition.ocrnet.decoders import AttentionDecoder, CtcDecoder
from models.tasks.text_recognition.ocrnet.rectifier import Rectifier
from models.tasks.text_recognition.ocrnet.spec import COLUMN_PIXELS

_RECTIFIER_LR = 0.1
_AUXILIARY_CTC_WEIGHT = 0.5


class TextReader(Network):
    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__()
        model, size = config.spec.model, config.spec.data.image_size
        features = text_backbone(model, size, weights)
        rectifier = Rectifier(size, model.control_points) if model.rectifier else nn.Identity()
        self.backbone = nn.Sequential(OrderedDict(rectifier=rectifier, features=features))
        self.steps = size[1] // COLUMN_PIXELS
        self.fits = [sides[1] == self.steps for sides in features.sizes]
        self.gather = nn.ModuleList(
            nn.Conv2d(channels, model.width, (sides[0], 1), bias=False)
            for channels, sides in zip(features.channels, features.sizes, strict=True)
        )
        self.norm = nn.BatchNorm2d(model.width)
        self.dropout = nn.Dropout(model.dropout)
        lstms, convolutions = (model.depth, 0) if model.context == "lstm" else (0, model.depth)
        self.neighbours = nn.ModuleList(
            Conv2dNormActivation(model.width, model.width, (1, 5)) for _ in range(convolutions)
        )
        self.sequence = nn.ModuleList(
            nn.LSTM(model.width, model.width // 2, batch_first=True, bidirectional=True) for _ in range(lstms)
        )
        self.ctc = CtcDecoder(model.width, len(config.classes))
        self.attention = None
        if model.decoder == "attention":
            shape = (model.decoder_depth, model.dropout, self.steps, model.max_length)
            self.attention = AttentionDecoder(model.width, len(config.classes), *shape)

    def columns(self, features: Tensors) -> Tensor:
        """[batch, steps, width], from left to right."""
        rows = [gather(features[str(level)]) for level, gather in enumerate(self.gather)]
        first, *others = (
            row if fits else F.interpolate(row, (1, self.steps)) for row, fits in zip(rows, self.fits, strict=True)
        )
        row = self.norm(sum(others, first)).relu()
        for convolution in self.neighbours:
            row = row + convolution(self.dropout(row))
        columns = row.flatten(2).transpose(1, 2)
        # Autocast may run cuDNN's LSTM in fp16 even when bf16 is asked for, and then nothing scales its gradients.
        with without_autocast(columns.device):
            for lstm in self.sequence:
                # The shortcut lets CTC find its first alignments from the columns alone, long before the LSTM helps.
                columns = columns + lstm(self.dropout(columns.float()))[0]
        return self.dropout(columns)

    def head(self, features: Tensors) -> Tensors:
        columns = self.columns(features)
        return {"columns": columns} if self.attention else {"logits": self.ctc(columns)}

    def decode(self, raw: Tensors) -> Tensors:
        if self.attention:
            ids, probs = self.attention.write(raw["columns"])
        else:
            probs, ids = raw["logits"].float().softmax(2).max(2)
        return {"ids": ids, "probs": probs}

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        columns, texts, lengths = self.columns(features), targets["text"], targets["length"]
        ctc = self.ctc.loss(columns, texts, lengths, targets["host_length"])
        if not self.attention:
            return {"ctc": ctc}
        # Without an auxiliary CTC loss, attention memorises a small dataset's texts before it learns where to look.
        return {"cross_entropy": self.attention.loss(columns, texts, lengths), "ctc": _AUXILIARY_CTC_WEIGHT * ctc}

    def lr_scale(self, parameter: str) -> float:
        return _RECTIFIER_LR if parameter.startswith("backbone.rectifier.") else 1.0

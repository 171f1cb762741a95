"""The deformable encoder and decoder. Layers are post-norm, as in the papers.

Boxes are centre x, centre y, width and height in 0-1. An anchor is the logit of a box, and refining it is an addition.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.nets.attention import AttentionBlock, LayerNorm
from models.tasks.detection.detr.levels import cell_centres, cell_levels, sine_code
from models.tasks.detection.detr.sampling import DeformableAttention, Sizes
from models.tasks.detection.detr.spec import ModelSpec
from models.tasks.detection.outputs import PRIOR_LOGIT


class Predictions(NamedTuple):
    logits: Tensor
    """[stages,N,Q,classes]. Each stage is a full set of predictions, such as one decoder layer's."""
    boxes: Tensor
    """[stages,N,Q,4]"""


class Heads(nn.Module):
    """Class logits, and an offset to an anchor. At first every score is 0.01 and anchors stay as they are."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.classify = nn.Linear(width, classes)
        last = nn.Linear(width, 4)
        self.regress = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), last)
        nn.init.constant_(self.classify.bias, PRIOR_LOGIT)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        return self.classify(tokens).float(), self.regress(tokens).float()


class DeformableLayer(nn.Module):
    """Deformable attention and an MLP: all of an encoder layer, and the rest of a decoder layer."""

    def __init__(self, spec: ModelSpec, sizes: Sizes) -> None:
        super().__init__()
        self.attention = DeformableAttention(spec.width, spec.heads, sizes, spec.points)
        self.mlp = nn.Sequential(
            nn.Linear(spec.width, spec.feedforward),
            nn.ReLU(inplace=True),
            nn.Dropout(spec.dropout),
            nn.Linear(spec.feedforward, spec.width),
        )
        self.attention_norm, self.mlp_norm = LayerNorm(spec.width), LayerNorm(spec.width)
        self.dropout = nn.Dropout(spec.dropout)

    def forward(self, tokens: Tensor, position: Tensor, references: Tensor, memory: Tensor, boxes: bool) -> Tensor:
        read = self.attention(tokens + position, references, memory, boxes)
        tokens = self.attention_norm(tokens + self.dropout(read))
        return self.mlp_norm(tokens + self.dropout(self.mlp(tokens)))


class Encoder(nn.Module):
    centres: Tensor
    levels: Tensor

    def __init__(self, spec: ModelSpec, sizes: Sizes, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature
        self.layers = nn.ModuleList(DeformableLayer(spec, sizes) for _ in range(spec.encoder_layers))
        # Without layers it would be an unused parameter, which is an error in DistributedDataParallel.
        self.level_code = nn.Embedding(len(sizes), spec.width) if self.layers else None
        self.register_buffer("centres", cell_centres(sizes)[None], persistent=False)
        self.register_buffer("levels", cell_levels(sizes), persistent=False)

    def forward(self, cells: Tensor) -> Tensor:
        if self.level_code is None:
            return cells
        position = sine_code(self.centres, self.level_code.embedding_dim // 2, self.temperature)
        position = position + self.level_code(self.levels)
        for layer in self.layers:
            cells = layer(cells, position, self.centres, cells, boxes=False)
        return cells


class Decoder(nn.Module):
    def __init__(self, spec: ModelSpec, sizes: Sizes, classes: int, shared_heads: bool, look_twice: bool) -> None:
        super().__init__()
        depth = range(spec.decoder_layers)
        self.mixers = nn.ModuleList(
            AttentionBlock(spec.width, spec.heads, norm_first=False, dropout=spec.dropout) for _ in depth
        )
        self.layers = nn.ModuleList(DeformableLayer(spec, sizes) for _ in depth)
        self.heads = nn.ModuleList(Heads(spec.width, classes) for _ in range(1 if shared_heads else len(depth)))
        self.look_twice = look_twice

    def forward(
        self,
        queries: Tensor,
        anchors: Tensor,
        position_of: Callable[[Tensor], Tensor],
        memory: Tensor,
        hidden: Tensor | None = None,
    ) -> Predictions:
        """Every layer's predictions. `position_of` gives the queries' position codes from their current boxes."""
        logits, boxes = [], []
        base = anchors
        for index, (mixer, layer) in enumerate(zip(self.mixers, self.layers, strict=True)):
            references = anchors.sigmoid()
            position = position_of(references)
            queries = layer(mixer(queries, position=position, hidden=hidden), position, references, memory, boxes=True)
            scores, change = self.heads[index % len(self.heads)](queries)
            logits.append(scores)
            boxes.append((base + change).sigmoid())
            # `base` and `anchors` are equal in value. With DINO's "look forward twice", a layer's offset also gets
            # the gradient of the next layer's box loss.
            refined = anchors.detach() + change
            anchors = refined.detach()
            base = refined if self.look_twice else anchors
        return Predictions(torch.stack(logits), torch.stack(boxes))

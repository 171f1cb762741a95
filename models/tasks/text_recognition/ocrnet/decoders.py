"""The CTC and attention decoders, from a sequence of columns, [batch, steps, width], to characters.

Texts are [batch, any length]: indices into the classes, and then padding.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.nets.attention import Attention, AttentionBlock, LayerNorm
from models.tasks.text_recognition.postprocess import END, FIRST_CHARACTER

_UNSCORED = -100


class CtcDecoder(nn.Linear):
    """Connectionist temporal classification (Graves et al. 2006)."""

    def __init__(self, width: int, characters: int) -> None:
        super().__init__(width, FIRST_CHARACTER["ctc"] + characters)

    def loss(self, columns: Tensor, texts: Tensor, lengths: Tensor, host_lengths: Tensor) -> Tensor:
        """`host_lengths` are `lengths` on the CPU, where PyTorch reads them."""
        log_probs = self(columns).float().log_softmax(2).transpose(0, 1)
        ids, steps = texts + FIRST_CHARACTER["ctc"], torch.full_like(host_lengths, len(log_probs))
        # A text too long for CTC has an infinite loss. That happens only when CTC is attention's auxiliary loss.
        losses = F.ctc_loss(log_probs, ids, steps, host_lengths, reduction="none", zero_infinity=True)
        return (losses / lengths.clamp(min=1)).mean()


class _Layer(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        heads = width // 32 if width % 32 == 0 else width // 16
        self.norm = LayerNorm(width)
        self.recall = Attention(width, heads, "causal")
        self.look = AttentionBlock(width, heads, dropout=dropout)
        self.mix = nn.Sequential(LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))

    def forward(self, tokens: Tensor, columns: Tensor, earlier: Tensor | None) -> tuple[Tensor, Tensor]:
        """The new tokens' outputs, and what the next call needs as `earlier`."""
        normed = self.norm(tokens)
        seen = normed if earlier is None else torch.cat([earlier, normed], 1)
        tokens = self.look(tokens + self.recall(normed, seen, seen), columns)
        return tokens + self.mix(tokens), seen


class AttentionDecoder(nn.Module):
    """A transformer decoder. Id 0 starts a text, and pads it after its end."""

    def __init__(self, width: int, characters: int, depth: int, dropout: float, steps: int, max_length: int) -> None:
        super().__init__()
        ids = FIRST_CHARACTER["attention"] + characters
        self.embed = nn.Embedding(ids, width)
        self.places = nn.Parameter(torch.randn(max_length + 1, width))
        self.column_places = nn.Parameter(_sinusoids(steps, width))
        self.column_norm = LayerNorm(width)
        self.layers = nn.ModuleList(_Layer(width, dropout) for _ in range(depth))
        self.classify = nn.Sequential(LayerNorm(width), nn.Linear(width, ids))

    def forward(self, ids: Tensor, columns: Tensor, earlier: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The logits of what follows each of `ids`, which continue the call that returned `earlier`, if any."""
        start = earlier[0].shape[1] if earlier else 0
        tokens, seen = self.embed(ids) + self.places[start : start + ids.shape[1]], []
        for level, layer in enumerate(self.layers):
            tokens, kept = layer(tokens, columns, earlier[level] if earlier else None)
            seen.append(kept)
        return self.classify(tokens).float(), seen

    def placed(self, columns: Tensor) -> Tensor:
        return self.column_norm(columns) + self.column_places

    def loss(self, columns: Tensor, texts: Tensor, lengths: Tensor) -> Tensor:
        """Texts are padded or cut to the longest that can be written, so the layers always see one shape."""
        ids = F.pad(texts + FIRST_CHARACTER["attention"], (0, len(self.places) - texts.shape[1]))
        past_end = torch.arange(len(self.places), device=texts.device) - lengths[:, None]
        wanted = ids.masked_fill(past_end == 0, END).masked_fill(past_end > 0, _UNSCORED)
        logits, _ = self(F.pad(wanted[:, :-1].clamp(min=0), (1, 0)), self.placed(columns), [])
        return F.cross_entropy(logits.flatten(0, 1), wanted.flatten(), ignore_index=_UNSCORED)

    def write(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Greedy ids and their probabilities. Every step is always taken, so that the graph has no branch."""
        columns = self.placed(columns)
        latest = torch.zeros_like(columns[:, :1, 0], dtype=torch.int64)
        ended = latest == END
        ids, probs = [], []
        earlier: list[Tensor] = []
        for _ in range(len(self.places)):
            logits, earlier = self(latest, columns, earlier)
            best, index = logits.softmax(2)[:, :, END:].max(2)
            latest = index + END
            ids.append(latest.masked_fill(ended, 0))
            probs.append(best.masked_fill(ended, 1.0))
            ended = ended | (latest == END)
        return torch.cat(ids, 1), torch.cat(probs, 1)


def _sinusoids(steps: int, width: int) -> Tensor:
    """Sinusoidal initial values for the position embeddings, so that moving to the next column is easy to learn."""
    angles = torch.arange(steps)[:, None] * (2.0 * steps) ** -torch.linspace(0, 1, width // 2)
    return torch.cat([angles.sin(), angles.cos()], 1)

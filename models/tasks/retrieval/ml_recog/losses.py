"""Metric-learning losses, and a miner, on all the pairs of a batch at once.

Masks choose among the pairs, so no shape depends on the labels. They multiply or add, and never overwrite: a
similarity that isn't finite must reach the loss, where training watches for it.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

# The multi-similarity loss's alpha, beta and lambda.
_POSITIVE_SCALE, _NEGATIVE_SCALE, _BASE = 2, 50, 0.5


class Pairs(NamedTuple):
    """Each is [batch, batch], with a row for each anchor."""

    similarities: Tensor
    """Cosines."""
    positive: Tensor
    negative: Tensor


def all_pairs(vectors: Tensor, labels: Tensor) -> Pairs:
    unit, same = F.normalize(vectors, dim=1), labels[:, None] == labels
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    return Pairs(unit @ unit.T, same & ~itself, ~same)


def hard_pairs(pairs: Pairs, margin: float) -> Pairs:
    """Wang et al. 2019: a pair stays unless it is easier, by `margin`, than its anchor's hardest of the other kind."""
    similarities = pairs.similarities.detach()
    hardest_positive = similarities.masked_fill(~pairs.positive, torch.inf).amin(1, keepdim=True)
    hardest_negative = similarities.masked_fill(~pairs.negative, -torch.inf).amax(1, keepdim=True)
    positive = pairs.positive & (similarities - margin < hardest_negative)
    negative = pairs.negative & (similarities + margin > hardest_positive)
    return Pairs(pairs.similarities, positive, negative)


def multi_similarity(pairs: Pairs) -> Tensor:
    """Wang et al. 2019."""
    pull = F.softplus(_log_sum_exp(_POSITIVE_SCALE * (_BASE - pairs.similarities), pairs.positive))
    push = F.softplus(_log_sum_exp(_NEGATIVE_SCALE * (pairs.similarities - _BASE), pairs.negative))
    return (pull / _POSITIVE_SCALE + push / _NEGATIVE_SCALE).mean()


def supervised_contrastive(pairs: Pairs, temperature: float) -> Tensor:
    """Khosla et al. 2020. A batch of one class has nothing to contrast, and costs nothing."""
    logits = pairs.similarities / temperature
    surprise = _log_sum_exp(logits, pairs.positive | pairs.negative)[:, None] - logits
    by_anchor = (surprise * pairs.positive).sum(1) / pairs.positive.sum(1).clamp(min=1)
    return _mean_above_zero(by_anchor * pairs.negative.any())


def triplet(pairs: Pairs, margin: float, hinge: Callable[[Tensor], Tensor]) -> Tensor:
    """Each anchor with each of its positives and each of its negatives, by the distances between unit vectors."""
    # The floor keeps the gradient finite between two vectors that are the same.
    distances = (2 - 2 * pairs.similarities).clamp(min=1e-12).sqrt()
    # A pair that doesn't count is moved so far the right way that its triplets cost exactly nothing.
    to_positive, to_negative = distances + margin - 1e4 * ~pairs.positive, distances + 1e4 * ~pairs.negative
    return _mean_above_zero(hinge(to_positive[:, :, None] - to_negative[:, None]))


def _log_sum_exp(values: Tensor, among: Tensor) -> Tensor:
    """Of each row. One with nothing marked gives the lowest float, since minus infinity has no gradient."""
    return (values + torch.finfo(values.dtype).min * ~among).logsumexp(1)


def _mean_above_zero(losses: Tensor) -> Tensor:
    """What is already learnt doesn't dilute the rest."""
    return losses.sum() / (losses > 0).sum().clamp(min=1)

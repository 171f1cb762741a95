"""Metric-learning losses, and a miner, on all the pairs of a batch at once.

Pairs are selected by masks, so no shape depends on the labels. Masks are multiplied or added, and never used to
overwrite, so that a NaN or infinite similarity reaches the loss, where the loop detects it.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from models.tasks.retrieval.ml_recog.spec import TrainSpec

# The multi-similarity loss's alpha, beta and lambda.
_POSITIVE_SCALE, _NEGATIVE_SCALE, _BASE = 2, 50, 0.5


class Pairs(NamedTuple):
    """Each is [batch, batch], with a row for each anchor."""

    similarities: Tensor
    """Cosines."""
    positive: Tensor
    negative: Tensor


def metric_loss(vectors: Tensor, labels: Tensor, settings: TrainSpec) -> Tensor:
    pairs = all_pairs(vectors, labels)
    if settings.miner_margin is not None:
        pairs = hard_pairs(pairs, settings.miner_margin)
    if settings.loss == "multi_similarity":
        return multi_similarity(pairs)
    if settings.loss == "contrastive":
        return supervised_contrastive(pairs, settings.temperature)
    return triplet(pairs, settings.margin, F.softplus if settings.loss == "smooth_triplet" else F.relu)


def all_pairs(vectors: Tensor, labels: Tensor) -> Pairs:
    unit, same = F.normalize(vectors, dim=1), labels[:, None] == labels
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    return Pairs(unit @ unit.T, same & ~itself, ~same)


def hard_pairs(pairs: Pairs, margin: float) -> Pairs:
    """Wang et al. 2019: keep the positives within `margin` of an anchor's hardest negative, and the reverse."""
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
    """Khosla et al. 2020. A batch of one class has nothing to contrast, and has a loss of 0."""
    logits = pairs.similarities / temperature
    neg_log_probs = _log_sum_exp(logits, pairs.positive | pairs.negative)[:, None] - logits
    by_anchor = (neg_log_probs * pairs.positive).sum(1) / pairs.positive.sum(1).clamp(min=1)
    return _mean_above_zero(by_anchor * pairs.negative.any())


def triplet(pairs: Pairs, margin: float, hinge: Callable[[Tensor], Tensor]) -> Tensor:
    """Each anchor with each of its positives and each of its negatives, by the distances between unit vectors."""
    # The floor keeps the gradient finite between two vectors that are the same.
    distances = (2 - 2 * pairs.similarities).clamp(min=1e-12).sqrt()
    # A masked pair's distance is shifted so far that the loss of its triplets is exactly 0.
    to_positive, to_negative = distances + margin - 1e4 * ~pairs.positive, distances + 1e4 * ~pairs.negative
    return _mean_above_zero(hinge(to_positive[:, :, None] - to_negative[:, None]))


def _log_sum_exp(values: Tensor, among: Tensor) -> Tensor:
    """Over the entries of each row that `among` marks. With none it is the lowest float, as -inf has no gradient."""
    return (values + torch.finfo(values.dtype).min * ~among).logsumexp(1)


def _mean_above_zero(losses: Tensor) -> Tensor:
    """The mean of the non-zero losses, so that easy cases don't dilute the hard ones."""
    return losses.sum() / (losses > 0).sum().clamp(min=1)

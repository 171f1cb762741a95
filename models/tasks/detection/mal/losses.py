"""Losses that need only a mask's box. Masks are [batch, height, width], and losses have one value for each."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

_MAX_LOG_ODDS = math.log(0.9 / 0.1)
"""The CRF keeps probabilities between 0.1 and 0.9, so that a pixel's neighbours can always outweigh it."""


def coverage(boxes: Tensor, height: int, width: int) -> Tensor:
    """How much of each cell of a grid lies in the box, whose corners are from 0 to 1."""

    def along(start: Tensor, end: Tensor, count: int) -> Tensor:
        cells = torch.arange(count, device=boxes.device, dtype=boxes.dtype)
        return (end * count - cells).clamp(0, 1) - (start * count - cells).clamp(0, 1)

    return along(boxes[:, 1:2], boxes[:, 3:4], height)[:, :, None] * along(boxes[:, 0:1], boxes[:, 2:3], width)[:, None]


def dice(predicted: Tensor, wanted: Tensor) -> Tensor:
    predicted, wanted = predicted.flatten(1), wanted.flatten(1)
    return 1 - (2 * (predicted * wanted).sum(1) + 1e-3) / (predicted.square().sum(1) + wanted.square().sum(1) + 1e-3)


def multiple_instance(probs: Tensor, inside: Tensor) -> Tensor:
    """Each row and column is a bag of pixels, which holds some of the object exactly if it crosses the box."""
    return dice(probs.amax(1), inside.amax(1)) + dice(probs.amax(2), inside.amax(2))


def crf_refine(probs: Tensor, colours: Tensor, inside: Tensor, bandwidth: float, iterations: int) -> Tensor:
    """A mask of 0 and 1, by mean-field inference in a CRF that links neighbouring pixels of similar colour."""
    height, width = probs.shape[1:]

    def around(values: Tensor) -> list[Tensor]:
        padded = F.pad(values, (1, 1, 1, 1))
        return [padded[..., y : y + height, x : x + width] for y in range(3) for x in range(3)]

    affinities = [torch.exp(-(other - colours).square().sum(1) / (2 * bandwidth**2)) for other in around(colours)]
    outside = inside < 0.5
    # With two labels, a round adds up the neighbours' log-odds, each weighted by its colour affinity.
    odds = probs.logit().clamp(-_MAX_LOG_ODDS, _MAX_LOG_ODDS).masked_fill(outside, -_MAX_LOG_ODDS)
    for _ in range(iterations):
        total = torch.zeros_like(odds)
        for affinity, other in zip(affinities, around(odds), strict=True):
            total.addcmul_(affinity, other)
        odds = total.clamp_(-_MAX_LOG_ODDS, _MAX_LOG_ODDS).masked_fill_(outside, -_MAX_LOG_ODDS)
    return (odds > 0).to(probs.dtype)

"""Radix selection: the largest of many values, where how many to take is itself a tensor.

`topk` needs that number on the host, and a sort is several times slower. Floats that aren't negative are in the same
order as their bits, so two histograms, of the high bits and then of the low ones, find the cut exactly.
"""

import torch
from torch import Tensor

_HIGH_BITS, _LOW_BITS = 15, 16


def largest(values: Tensor, among: Tensor, count: Tensor) -> Tensor:
    """1 for the `count` largest magnitudes that `among` marks, else 0. Those that tie for the last places share them.

    `values` are float32, and `among` marks at least `count` of them.
    """
    bits, among = values.abs().flatten().view(torch.int32), among.flatten()
    highs = bits >> _LOW_BITS
    high, places, _ = _cut(highs, among, count, 2**_HIGH_BITS)
    low, places, tied = _cut(bits & (2**_LOW_BITS - 1), among & (highs == high), places, 2**_LOW_BITS)
    cut = high * 2**_LOW_BITS + low
    # The difference is a whole number, so this is 0 below the cut, a share at it, and 1 above it.
    return (((bits - cut).float() + places / tied.clamp(min=1)).clamp(0, 1) * among).view(values.shape)


def _cut(digits: Tensor, among: Tensor, count: Tensor, radix: int) -> tuple[Tensor, Tensor, Tensor]:
    """The `count`-th largest digit, how many places the larger digits leave for it, and how often it occurs."""
    descending = digits.new_zeros(radix).index_add_(0, digits, among.int()).flip(0)
    taken_whole = descending.cumsum(0) < count
    place = taken_whole.sum()
    return radix - 1 - place, count - (descending * taken_whole).sum(), descending.take(place)

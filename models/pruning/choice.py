"""Chooses the channels to remove."""

import math

import numpy as np

from models.core.job_specs import PruneSpec


def channels_to_remove(scores: list[np.ndarray], units: list[int], spec: PruneSpec) -> list[np.ndarray]:
    """For each group, its channels to remove. It has a score for each run of `unit` channels."""
    if spec.mode == "amount":
        wanted = [(1 - spec.amount) * len(own) for own in scores]
    elif spec.mode == "threshold":
        assert spec.threshold
        wanted = [float((own > spec.threshold * own.max()).sum()) for own in scores]
    else:
        # As a share of all in its group that are at least as strong (LAMP, Lee et al. 2021), so that none is emptied.
        shares = [np.sort(own)[::-1] ** 2 / np.cumsum(np.sort(own)[::-1] ** 2).clip(min=1e-24) for own in scores]
        cut = np.quantile(
            np.concatenate([own.repeat(unit) for own, unit in zip(shares, units, strict=True)]), spec.amount
        )
        wanted = [float((own > cut).sum()) for own in shares]
    removed = []
    for own, unit, count in zip(scores, units, wanted, strict=True):
        step = math.lcm(spec.granularity, unit) // unit
        # Its present width is a choice too, even if that is no multiple of the step.
        widths = np.array([len(own), *reversed(range(step, len(own), step))])
        kept = widths[np.abs(widths - count).argmin()]
        weakest = np.argsort(own, kind="stable")[: len(own) - kept]
        removed.append(np.sort((weakest[:, None] * unit + np.arange(unit)).ravel()))
    return removed

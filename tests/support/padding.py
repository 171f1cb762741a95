"""Batched targets made by hand."""

import torch


def batched(targets, rows=8):
    """Each image's rows come last, after rows that are not valid: one of zeros, and then wild values."""
    batch = {"labelled": torch.ones(len(targets), dtype=torch.bool)}
    for name, mask in (("boxes", "valid"), ("labels", "valid"), ("ignore", "ignored")):
        if name in targets[0]:
            shape = (len(targets), rows, *targets[0][name].shape[1:])
            wild = 99 * torch.randn(shape, generator=torch.Generator().manual_seed(0))
            batch[name], batch[mask] = wild.to(targets[0][name].dtype), torch.zeros(shape[:2], dtype=torch.bool)
            batch[name][:, 0] = 0
            for image, target in enumerate(targets):
                first = rows - len(target[name])
                batch[name][image, first:], batch[mask][image, first:] = target[name], True
    return batch

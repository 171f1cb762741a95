"""The steps that every detector's decoding ends with."""

import torch
from torch import Tensor
from torch.nn import functional as F

from models.core.tensors import Tensors


def best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The highest of each sample's `scores` [N,R], and their indices. Of equal ones the first comes first.

    That is ONNX's rule. torch's `topk` has none, and all cells of a flat background have the same score.
    """
    if torch.onnx.is_in_onnx_export():
        return scores.topk(count, dim=1)
    scores, indices = scores.sort(dim=1, descending=True, stable=True)
    return scores[:, :count], indices[:, :count]


def rows(table: Tensor, indices: Tensor) -> Tensor:
    """The rows `indices` [N,K] of each sample's `table` [N,R,C]."""
    return table.gather(1, indices[..., None].expand(-1, -1, int(table.shape[2])))


def padded(boxes: Tensor, scores: Tensor, labels: Tensor, count: int) -> Tensors:
    """The ONNX outputs, filled up with zeros to `count` detections."""
    if missing := count - int(scores.shape[1]):
        boxes = F.pad(boxes, (0, 0, 0, missing))
        scores, labels = F.pad(scores, (0, missing)), F.pad(labels, (0, missing))
    return {"boxes": boxes, "scores": scores, "labels": labels}

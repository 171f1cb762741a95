"""From dense scores to a fixed number of detections, by the same steps in PyTorch and in the ONNX graph."""

import math
from typing import Any

import torch
from torch import Tensor
from torchvision import ops

from models.core.tensors import Tensors
from models.tasks.detection.fcos.numpy_nms import MIN_SCORE, candidate_count
from models.tasks.detection.outputs import gather_rows, pad_detections, top_k

BOXES_PER_CALL = 2**14
"""On a GPU, NMS holds a bit for every pair of boxes: 32 MB for this many."""


def nms(boxes: Tensor, scores: Tensor, count: int, iou: float) -> Tensors:
    """The best `count` detections that survive NMS within their class, from boxes [N,cells,4] and scores [N,cells,C].

    The rest is padding, which is 0 in every output.
    """
    cells, classes = int(scores.shape[1]), int(scores.shape[2])
    candidates = min(candidate_count(count), cells * classes)
    scores, flat = top_k(scores.flatten(1), candidates)
    labels = flat % classes
    boxes = gather_rows(boxes, torch.div(flat, classes, rounding_mode="trunc"))
    # Shifting each class's boxes to a square of their own makes one NMS class-aware. A grid keeps the shifts small.
    columns = math.isqrt(classes) + 1
    shifts = torch.tensor([[index % columns, index // columns] * 2 for index in range(classes)], device=boxes.device)
    kept = _Survivors.apply(boxes + shifts.float()[labels], scores, count, iou)
    scores, order = top_k(scores * kept, min(count, candidates))
    real = scores > 0
    return pad_detections(
        gather_rows(boxes, order) * real[..., None].float(), scores, labels.gather(1, order) * real.long(), count
    )


def survivors(boxes: Tensor, scores: Tensor, iou: float) -> Tensor:
    """1 for each of the boxes [N,K,4] that survives NMS within its image, and 0 for the others, in one call."""
    if len(boxes) > 1:
        # Each image's boxes are shifted clear of the others', in float64 so that the shift doesn't round them.
        places = torch.arange(len(boxes), device=boxes.device)[:, None, None]
        boxes = boxes.double() + places * (boxes.nan_to_num().max() + 1).double()
    kept = ops.nms(boxes.flatten(0, 1), scores.flatten().to(boxes.dtype), iou)
    return scores.new_zeros(scores.numel()).index_fill_(0, kept, 1).view_as(scores)


class _Survivors(torch.autograd.Function):
    """1 for each candidate that survives, and 0 for the others. A custom op, as tracing would fix the batch size."""

    @staticmethod
    def forward(context: Any, boxes: Tensor, scores: Tensor, count: int, iou: float) -> Tensor:
        # On a GPU each call is a sync, so images are batched. On a CPU that would only add pairs to compare.
        images = 1 if boxes.is_cpu else max(1, BOXES_PER_CALL // boxes.shape[1])
        parts = zip(boxes.split(images), scores.split(images), strict=True)
        kept = torch.cat([survivors(*part, iou) for part in parts])
        return kept * ((scores > MIN_SCORE) & (kept.cumsum(1) <= count))

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any, count: int, iou: float) -> Any:
        def constant(value: float) -> Any:
            return graph.op("Constant", value_t=torch.tensor([value]))

        def filled(shape: Any, value: float) -> Any:
            return graph.op("ConstantOfShape", shape, value_t=torch.tensor([value]))

        one_class = graph.op("Unsqueeze", scores, constant(1))
        # Its rows are image, class and candidate: just what ScatterND takes as indices.
        selected = graph.op("NonMaxSuppression", boxes, one_class, constant(count), constant(iou), constant(MIN_SCORE))
        ones = filled(graph.op("Shape", selected, end_i=1), 1.0)
        kept = graph.op("ScatterND", filled(graph.op("Shape", one_class), 0.0), selected, ones)
        return graph.op("Squeeze", kept, constant(1)).setType(scores.type())

"""Which cells learn which object: task-aligned assignment (Feng et al. 2021, TOOD)."""

import torch
from torch import Tensor

from models.tasks.detection.fcos.overlap import iou

CELLS_PER_OBJECT = 10


def inside(cells: Tensor, boxes: Tensor) -> Tensor:
    """Whether each cell's centre is in each of the boxes [N,M,4], as [N,M,cells]."""
    x, y = cells[:, :2].T.contiguous()
    left, top, right, bottom = boxes[..., None].unbind(2)
    return (x.clamp(left, right) == x) & (y.clamp(top, bottom) == y)


@torch.no_grad()
def assign(
    cells: Tensor, logits: Tensor, predicted: Tensor, boxes: Tensor, labels: Tensor, valid: Tensor
) -> tuple[Tensor, Tensor]:
    """The cells that already classify and place each object best, and the score that each should give, as [N,M,K].

    `cells` holds centres and sides. The score is 0 where a cell is not the object's after all, or the object not valid.
    """
    half = torch.maximum((boxes[..., 2:] - boxes[..., :2]) / 2, cells[0, 2:])
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    # An object smaller than the finest cells may hold no cell's centre, so it reaches out to its neighbours.
    candidate = inside(cells, torch.cat([centres - half, centres + half], 2))
    overlap = iou(boxes[:, :, None], predicted[:, None]).clamp_(min=1e-3)
    roots = logits.transpose(1, 2).contiguous().sigmoid().clamp_(min=1e-6).sqrt_()
    images = torch.arange(len(logits), device=logits.device)[:, None]
    # The fit is the root of the score times the sixth power of the IoU.
    fit = overlap.pow(3).square_().mul_(roots[images, labels]).mul_(candidate)
    fit, best = fit.topk(min(CELLS_PER_OBJECT, len(cells)), dim=2)
    overlap = overlap.gather(2, best)
    # A contested cell goes to the object that it overlaps most, but an object's best cell is first of all its own.
    claims = torch.cat([overlap[..., :1] + 1, overlap[..., 1:]], 2) * ((fit > 0) & valid[..., None])
    owned = _won(claims.flatten(1), best.flatten(1), len(cells)).view_as(best)
    fit, overlap = fit * owned, overlap * owned
    # The floor keeps an object that nothing overlaps yet from being taught as background.
    quality = fit / fit.amax(2, keepdim=True) * overlap.amax(2, keepdim=True).clamp(min=0.1)
    return best, quality.masked_fill(~owned, 0)


def _won(claims: Tensor, places: Tensor, count: int) -> Tensor:
    """Whether each of the claims [N,L] is above 0, and the first of the highest on its one of `count` places."""
    images, length = claims.shape
    highest = claims.new_zeros(images, count).scatter_reduce_(1, places, claims, "amax").gather(1, places)
    order = torch.arange(length, device=claims.device)
    leading = torch.where((claims == highest) & (claims > 0), order, length)
    first = leading.new_full((images, count), length).scatter_reduce_(1, places, leading, "amin")
    return first.gather(1, places) == order

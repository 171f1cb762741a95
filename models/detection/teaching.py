"""A detector teaches by its detections, so any kind can teach any other."""

import torch

from models.detection.answer import DEFAULT_THRESHOLD
from models.pipeline import Network, Teaching, Tensors

_DOUBTFUL = 0.6
"""Down to this share of its class's threshold, a detection is neither an object nor background."""


class TaughtBoxes(Teaching):
    def lessons(self, teacher: Network, raw: Tensors) -> list[Tensors]:
        found = teacher.decode(raw)
        boxes, scores, labels = found["boxes"].float(), found["scores"].float(), found["labels"]
        limits = scores.new_tensor(
            [self.teacher.thresholds.get(name, DEFAULT_THRESHOLD) for name in self.teacher.classes]
        )
        real = (boxes[..., 2:] > boxes[..., :2]).all(2) & (scores > 0)
        sure = real & (scores >= limits[labels])
        doubtful = real & ~sure & (scores >= _DOUBTFUL * limits[labels])
        return [
            {"boxes": boxes[row][sure[row]], "labels": labels[row][sure[row]], "ignore": boxes[row][doubtful[row]]}
            for row in range(len(boxes))
        ]

    def losses(self, student: Network, features: Tensors, lessons: list[Tensors], labels: list[Tensors]) -> Tensors:
        """In one pass the teacher labels every image; in the other, only those that have no labels of their own."""
        known, weight = len(self.teacher.classes), self.settings.weight
        taught = [_with_other_classes(lesson, label, known) for lesson, label in zip(lessons, labels, strict=True)]
        losses = {"teacher": weight * torch.stack(list(student.losses(features, taught).values())).sum()}
        own = student.losses(features, [label or lesson for lesson, label in zip(lessons, labels, strict=True)])
        return losses | {name: (1 - weight) * loss for name, loss in own.items()}


def _with_other_classes(lesson: Tensors, label: Tensors, known: int) -> Tensors:
    """Objects of classes that the teacher lacks must not be taught as background."""
    if not label:
        return lesson
    others = label["labels"] >= known
    added = {"boxes": label["boxes"][others], "labels": label["labels"][others], "ignore": label["ignore"]}
    return {name: torch.cat([lesson[name], added[name]]) for name in lesson}

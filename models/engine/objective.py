"""What a run learns from: the labels alone, or also a teacher."""

from collections.abc import Iterable, Iterator
from itertools import tee

import torch

from models.data.manifest import Sample
from models.engine.batches import Batch
from models.engine.plan import Item
from models.engine.workbench import Workbench
from models.job_specs import Distilling
from models.pipeline import Tensors

_TAUGHT = "teacher/"


class Objective:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench

    def samples(self) -> list[Sample]:
        return self._bench.dataset.split("train")

    def prepare(self, items: list[Item]) -> None:
        """Hear which views the epochs on cached features will use."""

    def batches(self, groups: Iterable[list[Item]], cached: bool) -> Iterator[Batch]:
        return self._bench.feed(cached).batches(groups, with_targets=True)

    def losses(self, features: Tensors, targets: list[Tensors]) -> Tensors:
        return self._bench.network.losses(features, targets)


class Distillation(Objective):
    """The teacher sees every view that the student does, at its own input size."""

    def __init__(self, bench: Workbench, teacher: Workbench, settings: Distilling) -> None:
        super().__init__(bench)
        assert bench.pipeline.teaching
        self._teaching = bench.pipeline.teaching(teacher.card, bench.card, settings)
        self._teacher, self._settings = teacher, settings
        teacher.network.eval().requires_grad_(False)

    def samples(self) -> list[Sample]:
        return super().samples() + (self._bench.dataset.split("unlabelled") if self._settings.unlabelled else [])

    def prepare(self, items: list[Item]) -> None:
        self._teacher.cache_features(items, None)

    def batches(self, groups: Iterable[list[Item]], cached: bool) -> Iterator[Batch]:
        teacher = self._teacher
        own, shown = tee(groups)
        seen = teacher.feed(cached).batches(shown)
        for (tensors, targets), (given, _) in zip(super().batches(own, cached), seen, strict=True):
            with teacher.stopwatch("teacher"), torch.no_grad(), self._bench.device.autocast():
                raw = teacher.network.head(given if cached else teacher.network.encode(given))
                lessons = self._teaching.lessons(teacher.network, raw)
            marked = [{_TAUGHT + name: value for name, value in lesson.items()} for lesson in lessons]
            yield tensors, [target | lesson for target, lesson in zip(targets, marked, strict=True)]

    def losses(self, features: Tensors, targets: list[Tensors]) -> Tensors:
        lessons = [
            {name.removeprefix(_TAUGHT): value for name, value in target.items() if name.startswith(_TAUGHT)}
            for target in targets
        ]
        labels = [{name: value for name, value in target.items() if not name.startswith(_TAUGHT)} for target in targets]
        return self._teaching.losses(self._bench.network, features, lessons, labels)

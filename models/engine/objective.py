"""What a run learns from: the labels alone, or also a teacher."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import tee

import torch

from models.core.job_specs import Distilling
from models.core.tensors import Tensors, under, within
from models.data.augmentation.draws import Pane
from models.data.copies import without_copies
from models.data.manifest import SCORED, Sample
from models.engine.batches import Batch, Feed, as_augmented
from models.engine.context import TrainContext
from models.engine.feature_matching import FeatureMatching, matchable
from models.engine.meter import Meter
from models.engine.plan import Item, Phase, Plan, Turn
from models.nets.backbones import Backbone

_OUTPUTS, _FEATURES = "teacher_outputs", "teacher_features"
"""The sections of a batch's targets that come from the teacher."""
_MATCHING = "feature_matching"


class TrainingBatches:
    """One phase's batches for one network."""

    def __init__(self, context: TrainContext, plan: Plan, phase: Phase, with_targets: bool) -> None:
        self._draw: Callable[[list[Turn]], list[Item]] = partial(plan.items, phase)
        self._with_targets = with_targets
        self.feed: Feed = context.feed(phase.cached)
        meter, items = Meter(context.reporter, "loading", None), plan.cached_items() if phase.cached else []

        def cached_panes() -> Iterator[Pane]:
            return (as_augmented(item).panes[0] for item in items)

        self.feed.hold(items, meter)
        panes = cached_panes if phase.cached else plan.coverage
        self.feed.hold_pictures(panes, with_targets, context.request.cache, context.room, meter)

    def one(self, turns: list[Turn]) -> Batch:
        return self.feed.load(self._draw(turns), self._with_targets)

    def each(self, parts: Iterable[list[Turn]]) -> Iterator[Batch]:
        return self.feed.drawn(parts, self._draw, self._with_targets)

    def close(self) -> None:
        self.feed.close()


class Objective:
    def __init__(self, context: TrainContext) -> None:
        self._context = context

    def samples(self) -> list[Sample]:
        return self._context.dataset.split("train")

    def prepare(self, items: list[Item]) -> None:
        """Called with the views that the epochs on cached features will use, before they start."""

    def batches(self, plan: Plan, phase: Phase) -> TrainingBatches:
        return TrainingBatches(self._context, plan, phase, with_targets=True)

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        return self._context.network.losses(features, targets)

    def finish(self) -> None:
        """Called after training, to remove from the network what only the objective needed."""


class Distillation(Objective):
    """The teacher sees every view that the student does, at its own input size."""

    def __init__(self, context: TrainContext, teacher: TrainContext, settings: Distilling) -> None:
        super().__init__(context)
        assert context.pipeline.distiller
        self._distiller = context.pipeline.distiller(teacher.config, context.config, settings)
        self._teacher = teacher
        scored = [sample for split in SCORED for sample in context.dataset.split(split)]
        self._unlabelled = without_copies(context.dataset.split("unlabelled"), scored) if settings.unlabelled else []
        teacher.network.eval().requires_grad_(False)
        teacher.task_dataset.recipe = context.task_dataset.recipe
        teacher.room = context.room
        self._feature_weight = 0.0 if context.config.spec.model.frozen else settings.features
        if self._feature_weight:
            self._matching = FeatureMatching(_expose_features(context), _expose_features(teacher))
            # As a part of the network, it is optimised, checkpointed and shared between ranks with all the rest.
            context.network.add_module(_MATCHING, self._matching.to(context.device.torch))

    def samples(self) -> list[Sample]:
        return super().samples() + self._unlabelled

    def prepare(self, items: list[Item]) -> None:
        self._teacher.cache_features(items, None)

    def batches(self, plan: Plan, phase: Phase) -> TrainingBatches:
        for_teacher = TrainingBatches(self._teacher, plan, phase, with_targets=False)
        return _DistillationBatches(
            self._context, plan, phase, for_teacher, partial(self._teacher_targets, phase.cached)
        )

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        own = {name: value for name, value in targets.items() if not name.startswith((_OUTPUTS, _FEATURES))}
        losses = self._distiller.losses(self._context.network, features, within(_OUTPUTS, targets), own)
        if self._feature_weight:
            losses["features"] = self._feature_weight * self._matching(matchable(features), within(_FEATURES, targets))
        return losses

    def finish(self) -> None:
        if self._feature_weight:
            delattr(self._context.network, _MATCHING)

    def _teacher_targets(self, cached: bool, given: Tensors) -> Tensors:
        network = self._teacher.network
        with self._teacher.stopwatch("teacher"), torch.no_grad(), self._context.device.autocast():
            with self._teacher.cache.packed_layers(int8=True):
                features = given if cached else network.encode(given)
            teacher_targets = self._distiller.teacher_targets(network, network.head(features))
        return under(_OUTPUTS, teacher_targets) | under(_FEATURES, matchable(features))


def _expose_features(context: TrainContext) -> Tensors:
    """Make the network's features include its backbone's last map, and return one sample's."""
    assert isinstance(context.network.backbone, Backbone)
    context.network.backbone.give_last_map()
    inputs, _ = context.feed(cached=False).load(context.items(context.dataset.split("train")[:1])[:1])
    with torch.no_grad():
        return matchable(context.network.eval().encode(inputs))


class _DistillationBatches(TrainingBatches):
    def __init__(
        self,
        context: TrainContext,
        plan: Plan,
        phase: Phase,
        for_teacher: TrainingBatches,
        teacher_targets: Callable[[Tensors], Tensors],
    ) -> None:
        super().__init__(context, plan, phase, with_targets=True)
        self._for_teacher, self._teacher_targets = for_teacher, teacher_targets

    def one(self, turns: list[Turn]) -> Batch:
        return self._joined(super().one(turns), self._for_teacher.one(turns))

    def each(self, parts: Iterable[list[Turn]]) -> Iterator[Batch]:
        own, for_teacher = tee(parts)
        return map(self._joined, super().each(own), self._for_teacher.each(for_teacher))

    def close(self) -> None:
        super().close()
        self._for_teacher.close()

    def _joined(self, own: Batch, for_teacher: Batch) -> Batch:
        return own[0], own[1] | self._teacher_targets(for_teacher[0])

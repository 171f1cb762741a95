"""Retrieval metrics. Each is a mean over the queries that have a true match in the gallery."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np

from models.core.contract import Json
from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.pipeline import Evaluator, Scores
from models.tasks.retrieval.gallery import Gallery

CMC_LENGTH = 20


class Outcome(NamedTuple):
    first: int
    """The rank of the first true match, from 1."""
    average_precision: float
    r_precision: float


_MEASURES: dict[str, Callable[[Outcome], float]] = {
    "precision_at_1": lambda outcome: outcome.first == 1,
    "rank1": lambda outcome: outcome.first == 1,
    "rank5": lambda outcome: outcome.first <= 5,
    "rank10": lambda outcome: outcome.first <= 10,
    "map": lambda outcome: outcome.average_precision,
    "r_precision": lambda outcome: outcome.r_precision,
    "mrr": lambda outcome: 1 / outcome.first,
}


@dataclass
class Ranking(Evaluator):
    _outcomes: dict[str, list[Outcome]] = field(default_factory=lambda: defaultdict(list))
    _skipped: int = 0

    def __post_init__(self) -> None:
        self._gallery = Gallery.of(self.config, self.dataset)

    def update(self, sample: Sample, prediction: Arrays) -> float:
        distances, right = self._gallery.judge(sample, prediction["distances"])
        if not right.any():
            self._skipped += 1
            return 0.0
        # Ties count against the model, so that one that gives all images the same embedding gains nothing by order.
        ranks = 1 + np.flatnonzero(right[np.lexsort((right, distances))])
        precisions = np.arange(1, len(ranks) + 1) / ranks
        outcome = Outcome(int(ranks[0]), float(precisions.mean()), float(np.mean(ranks <= len(ranks))))
        self._outcomes[sample.label["class"]].append(outcome)
        return float(outcome.first - 1)

    def concerns(self, sample: Sample, classes: Collection[str]) -> bool:
        """A query also counts if its identity is not a training class, as is usual in re-identification."""
        return sample.label["class"] in classes or sample.label["class"] not in self.dataset.manifest.classes

    def compute(self) -> Scores:
        outcomes = [outcome for group in self._outcomes.values() for outcome in group]
        ranks = range(1, CMC_LENGTH + 1) if outcomes else ()
        details: Json = {
            "per_class": {name: self._means(group) | {"support": len(group)} for name, group in self._outcomes.items()},
            "cmc": [fmean(outcome.first <= rank for outcome in outcomes) for rank in ranks],
            "references": {"source": self._gallery.source, "count": len(self._gallery.files)},
            "queries_without_match": self._skipped,
            "re_ranked": self.config.spec.matching.re_ranking is not None,
        }
        if protocol := self.dataset.manifest.details.get("protocol"):
            # References stored in a model have no camera ids, since those mean nothing in another dataset.
            details["protocol"] = protocol if self._gallery.samples else "single_camera"
        return Scores(self._means(outcomes), details)

    def _means(self, outcomes: list[Outcome]) -> Json:
        names = self.config.pipeline.metrics.names
        return {name: fmean(map(_MEASURES[name], outcomes)) if outcomes else None for name in names}

"""Images with a class each, in batches made for metric learning, and their distances to a gallery."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from models.core.contract import Json
from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane, View
from models.data.augmentation.patches import Patch
from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.data.views import ImageDataset
from models.engine.plan import steps_per_epoch
from models.tasks.retrieval.gallery import Gallery
from models.tasks.retrieval.postprocess import unpacked
from models.tasks.retrieval.sampling import class_batches
from models.tasks.retrieval.search import Search


class RetrievalDataset(ImageDataset):
    _search: Search | None = None

    def label(self, pane: Pane) -> Parts:
        return {"label": np.array(self.config.class_index[pane.sample.label["class"]])}

    def patches(self, sample: Sample) -> list[Patch]:
        return [Patch(sample.label["class"], self.dataset.picture(sample))]

    def epoch_order(self, samples: list[Sample], batch_size: int, rng: np.random.Generator) -> np.ndarray:
        spec, images = self.config.spec, self.config.spec.data.images_per_class
        batches = steps_per_epoch(spec, len(samples), batch_size) * spec.train.accumulate * spec.train.world_size
        classes = max(2, batch_size // images)
        if batches == 1:
            classes = min(classes, max(2, math.ceil(len(samples) / images)))
        return class_batches([sample.label["class"] for sample in samples], batches, classes, images, rng).ravel()

    def references(self) -> list[Sample]:
        return self._gallery.samples

    def refer(self, outputs: Iterable[Arrays]) -> None:
        self._search = self._searching(np.stack([output["embedding"] for output in outputs]))

    def kept(self) -> Json:
        if self._search is None or not self._gallery.samples:
            return {}
        return {"references": self._gallery.kept(self._search.embeddings, self.config.spec.matching.kept_references)}

    def merge(self, sample: Sample, views: list[View], outputs: list[Arrays]) -> Arrays:
        if self._search is None:
            stored = self.config.details["references"]["embeddings"]
            self._search = self._searching(unpacked(stored, self.config.spec.model.embedding_size))
        distances = self._search.distances(outputs[0]["embedding"])
        if (itself := self._gallery.place_of(sample)) is not None:
            distances[itself] = np.inf
        return outputs[0] | {"distances": distances}

    def _searching(self, embeddings: np.ndarray) -> Search:
        re_ranking = self.config.spec.matching.re_ranking
        return Search(embeddings, re_ranking and re_ranking.model_dump())

    @cached_property
    def _gallery(self) -> Gallery:
        return Gallery.of(self.config, self.dataset)

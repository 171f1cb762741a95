"""Distances from an embedding to those of a gallery. This is copied into every bundle's predict.py.

Re-ranking follows Zhong et al. 2017, "Re-ranking Person Re-identification with k-reciprocal Encoding". The gallery is
encoded once and each query on its own, so that an answer never depends on which other queries were asked.
"""

from collections import defaultdict
from typing import Any

import numpy as np

Encoding = dict[int, float]
"""Weights that sum to 1, by gallery index."""


class Search:
    """Cosine distances between unit vectors, re-ranked if `re_ranking` holds k1, k2 and cosine_weight."""

    def __init__(self, embeddings: np.ndarray, re_ranking: dict[str, Any] | None) -> None:
        self.embeddings = embeddings.astype(np.float32)
        self._re_ranker = ReRanker(self.embeddings, **re_ranking) if re_ranking and len(embeddings) else None

    def distances(self, embedding: np.ndarray) -> np.ndarray:
        plain = cosine_distances(self.embeddings, embedding)
        return self._re_ranker.distances(embedding, plain) if self._re_ranker else plain


def cosine_distances(embeddings: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    return np.maximum(1 - embeddings @ embedding, 0)


def nearest(distances: np.ndarray, count: int) -> list[int]:
    """Of equal distances the lower index comes first. An infinite distance marks what may not be matched."""
    count = min(count, int(np.isfinite(distances).sum()))
    if count == 0:
        return []
    within = np.flatnonzero(distances <= np.partition(distances, count - 1)[count - 1])
    return within[np.argsort(distances[within], kind="stable")][:count].tolist()


class ReRanker:
    def __init__(self, embeddings: np.ndarray, k1: int, k2: int, cosine_weight: float) -> None:
        self._embeddings, self._k1, self._k2, self._cosine_weight = embeddings, k1, k2, cosine_weight
        neighbours, self._reach = [], np.full(len(embeddings), np.inf)
        for index, embedding in enumerate(embeddings):
            plain = cosine_distances(embeddings, embedding)
            plain[index] = -1  # An image ranks before exact duplicates of itself.
            neighbours.append(nearest(plain, max(k1 + 1, k2)))
            if k1 < len(embeddings):
                self._reach[index] = plain[neighbours[index][k1]]
        self._close = self._reciprocal(neighbours, round(k1 / 2))
        self._encodings = list(map(self._encode, embeddings, self._reciprocal(neighbours, k1)))
        columns = defaultdict(list)
        for index, near in enumerate(neighbours):
            for member, weight in self._mean([self._encodings[other] for other in near[:k2]]).items():
                columns[member].append((index, weight))
        self._columns = {member: np.array(entries).T for member, entries in columns.items()}

    def distances(self, embedding: np.ndarray, plain: np.ndarray) -> np.ndarray:
        near = nearest(plain, max(self._k1, self._k2))
        own = self._encode(embedding, {index for index in near[: self._k1] if plain[index] <= self._reach[index]})
        encoding = self._mean([own, *(self._encodings[index] for index in near[: self._k2 - 1])])
        shared = np.zeros(len(plain))
        for member, weight in encoding.items():
            owners, weights = self._columns[member]
            shared[owners.astype(int)] += np.minimum(weights, weight)
        jaccard = 1 - shared / (1 + sum(encoding.values()) - shared)
        return (1 - self._cosine_weight) * jaccard + self._cosine_weight * plain

    def _encode(self, embedding: np.ndarray, members: set[int]) -> Encoding:
        """Expand the k-reciprocal set by each member's own smaller set, if over 2/3 of that is in it already."""
        close = [self._close[member] for member in members]
        widened = sorted(members.union(*(near for near in close if 3 * len(near & members) > 2 * len(near))))
        weights = np.exp(-cosine_distances(self._embeddings[widened], embedding))
        return dict(zip(widened, (weights / weights.sum()).tolist(), strict=True))

    @staticmethod
    def _reciprocal(neighbours: list[list[int]], count: int) -> list[set[int]]:
        sets = [set(near[: count + 1]) for near in neighbours]
        return [{other for other in near if index in sets[other]} for index, near in enumerate(sets)]

    @staticmethod
    def _mean(encodings: list[Encoding]) -> Encoding:
        total: Encoding = defaultdict(float)
        for encoding in encodings:
            for member, weight in encoding.items():
                total[member] += weight / len(encodings)
        return total

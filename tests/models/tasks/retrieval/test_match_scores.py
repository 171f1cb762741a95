from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from models.core.config import ModelConfig
from models.data.manifest import Manifest, Sample
from models.tasks import PIPELINES
from models.tasks.re_identification.re_identification.network import batch_hard_triplet, centre_loss
from models.tasks.retrieval.evaluator import Ranking
from models.tasks.retrieval.sampling import class_batches
from models.tasks.retrieval.search import Search


def scores(pipeline, gallery, *queries):
    """`gallery` has labels, and each query is a label with its distances."""
    samples = [Sample(str(number), {}, label, "reference") for number, label in enumerate(gallery)]
    dataset = SimpleNamespace(manifest=Manifest("", "", [], samples), split=lambda name: samples)
    evaluator = Ranking(
        ModelConfig(PIPELINES[pipeline], PIPELINES[pipeline].spec(), [], {"references": {"classes": []}}), dataset
    )
    for label, distances in queries:
        evaluator.update(Sample("query", {}, label, "val"), {"distances": np.array(distances, float)})
    return evaluator.compute()


def seen(name, camera):
    return {"class": name, "camera": camera}


def test_retrieval_scores():
    a, b = {"class": "a"}, {"class": "b"}
    # The first query finds its class at ranks 1 and 3, the second at ranks 3 and 4.
    found = scores("ml_recog", [a, b, a, b], (a, [1, 2, 3, 4]), (b, [1, 3, 2, 4]))
    assert found.metrics == pytest.approx(
        {"precision_at_1": 1 / 2, "map": (5 / 6 + 5 / 12) / 2, "r_precision": 1 / 4, "mrr": 2 / 3}
    )


def test_a_model_that_tells_nothing_apart_gains_nothing_from_the_gallerys_order():
    a, b = {"class": "a"}, {"class": "b"}
    assert scores("ml_recog", [a, b], (a, [0, 0])).metrics["precision_at_1"] == 0


def test_a_match_in_the_querys_own_camera_counts_neither_way():
    gallery = [seen("a", 1), seen("b", 1), seen("a", 2), seen("c", 3)]
    found = scores("re_identification", gallery, (seen("a", 1), [1, 2, 3, 4]), (seen("c", 3), [4, 3, 2, 1]))
    assert found.metrics == {"rank1": 0, "map": 1 / 2, "rank5": 1, "rank10": 1}
    assert found.details["cmc"][:3] == [0, 1, 1]
    assert found.details["queries_without_match"] == 1


def test_re_ranking_prefers_the_group_whose_neighbour_the_query_is():
    # The query lies at the edge of a loose group, and a little nearer to the first of a tight one.
    angles = np.radians([-10, -18, -26, 9, 9.5, 10, 10.5])
    gallery, query = np.stack([np.cos(angles), np.sin(angles)], 1), np.array([1, 0], np.float32)
    assert Search(gallery, None).distances(query).argmin() == 3
    assert Search(gallery, {"k1": 3, "k2": 1, "cosine_weight": 0.3}).distances(query).argmin() == 0


def test_every_batch_has_p_classes_of_k_images_and_rare_classes_come_as_often():
    labels = ["a"] * 40 + ["b"] * 4 + ["c"] * 2
    batches = class_batches(labels, 30, 2, 4, np.random.default_rng(0))
    for batch in batches:
        assert sorted(Counter(labels[index] for index in batch.ravel()).values()) == [4, 4]
    assert Counter(labels[index] for index in batches.ravel()) == {"a": 80, "b": 80, "c": 80}
    assert set(batches.ravel()) == set(range(46))


def test_the_triplet_loss_takes_the_hardest_pair_of_each_image():
    # Farthest match and nearest other: 2 and 3, 2 and 1, 4 and 1, 4 and 5.
    loss = batch_hard_triplet(torch.tensor([[0.0], [2], [3], [7]]), torch.tensor([0, 0, 1, 1]), 0.5)
    assert loss.item() == pytest.approx((0 + 1.5 + 3.5 + 0) / 4)


def test_the_centre_loss_moves_each_centre_towards_its_class():
    centres = torch.tensor([[1.0], [0], [9]])
    assert centre_loss(torch.tensor([[2.0], [6], [4]]), torch.tensor([0, 0, 1]), centres).item() == (1 + 25 + 16) / 3
    assert centres.ravel().tolist() == pytest.approx([1 + 0.5 * 6 / 3, 0.5 * 4 / 2, 9])

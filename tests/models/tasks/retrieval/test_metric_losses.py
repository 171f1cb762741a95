"""ml_recog's losses and miner, against pytorch-metric-learning's."""

import pytest
import torch
from pytorch_metric_learning import losses, miners

from models.tasks.retrieval.ml_recog.network import MetricLearner
from tests.support.configs import tiny_config

REFERENCES = {
    "multi_similarity": losses.MultiSimilarityLoss(),
    "contrastive": losses.SupConLoss(0.2),
    "triplet": losses.TripletMarginLoss(0.3),
    "smooth_triplet": losses.TripletMarginLoss(0.3, smooth_loss=True),
}
LABELS = {
    "even": torch.arange(24) // 4,
    "uneven, with singles": torch.tensor([0] * 9 + [1] * 2 + [2] * 10 + [3, 4, 5]),
    "one class": torch.zeros(24, dtype=torch.int64),
    "all different": torch.arange(24),
}


@pytest.fixture(scope="module", params=[(name, margin) for name in REFERENCES for margin in (None, 0.1)], ids=str)
def network(request):
    """Its features are its vectors."""
    name, margin = request.param
    train = {"loss": name, "miner_margin": margin, "margin": 0.3, "temperature": 0.2}
    network = MetricLearner(tiny_config("ml_recog", train=train), None)
    network.head = lambda features: features
    return network


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("noise", [0.05, 0.8], ids=["learnt", "overlapping"])
def test_the_loss_and_its_gradient_are_the_librarys(network, labels, noise):
    torch.manual_seed(0)
    vectors = (torch.randn(24, 8)[labels] + noise * torch.randn(24, 8)).requires_grad_()
    name, margin = network.settings.loss, network.settings.miner_margin
    mined = None if margin is None else miners.MultiSimilarityMiner(margin)(vectors, labels)
    wanted, loss = (
        REFERENCES[name](vectors, labels, mined),
        network.losses({"vector": vectors}, {"label": labels})[name],
    )
    torch.testing.assert_close(loss, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(each, vectors)[0] for each in (loss, wanted)))


def test_an_image_that_is_in_the_batch_twice_has_a_finite_gradient(network):
    torch.manual_seed(0)
    vectors = torch.randn(12, 8).repeat_interleave(2, 0).requires_grad_()
    (loss,) = network.losses({"vector": vectors}, {"label": LABELS["even"]}).values()
    loss.backward()
    assert vectors.grad.isfinite().all() and vectors.grad.any()


def test_vectors_that_are_not_finite_show_in_the_loss(network):
    (loss,) = network.losses({"vector": torch.full((24, 8), torch.nan)}, {"label": LABELS["even"]}).values()
    assert loss.isnan()

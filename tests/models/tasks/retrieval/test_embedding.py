"""How features are pooled, and the projection that ml_recog starts from."""

import numpy as np
import pytest
import torch
from scipy.linalg import eigh
from scipy.stats import norm

from models.tasks.retrieval.ml_recog.discriminants import discriminants
from models.tasks.retrieval.pooling import vector_backbone
from models.tasks.retrieval.spec import ModelSpec


def gaussian(height, width, sigma):
    return np.outer(*(norm.pdf((np.arange(side) + 0.5) / side, 0.5, sigma) for side in (height, width))).ravel()


@torch.no_grad()
def test_a_transformer_gives_its_class_token_and_the_moments_of_its_central_patches():
    torch.manual_seed(0)
    model = ModelSpec(backbone="vit_tiny_patch16_224", weights=None, centre_sigma=0.25)
    body, images = vector_backbone(model, (48, 80), None).body.eval(), torch.randn(1, 3, 48, 80)
    token, *patches = body.net.forward_features(images)[0].numpy()
    weights = gaussian(3, 5, 0.25)
    deviation = np.cov(patches, rowvar=False, aweights=weights, ddof=0).diagonal() ** 0.5
    expected = np.concatenate([token, np.average(patches, 0, weights), deviation])
    assert body(images)[0][0].numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("sigma", [None, 0.25])
@torch.no_grad()
def test_all_stages_are_pooled(sigma):
    torch.manual_seed(0)
    model = ModelSpec(backbone="test_resnet", weights=None, all_stages=True, centre_sigma=sigma)
    body, images = vector_backbone(model, (64, 96), None).body.eval(), torch.randn(1, 3, 64, 96)
    stages = [maps[0].numpy() for maps in body.stages(images)]
    means = [maps.mean((1, 2)) for maps in stages]
    if sigma:
        means += [np.average(maps.reshape(len(maps), -1), 1, gaussian(*maps.shape[1:], sigma)) for maps in stages]
    assert len(stages) == 4
    assert body(images)[0][0].numpy() == pytest.approx(np.concatenate(means), abs=1e-4)


@pytest.mark.parametrize("samples", [12, 90], ids=["fewer samples than dimensions", "more"])
def test_discriminants_solve_the_generalised_eigenproblem(samples):
    rng, labels = np.random.default_rng(0), np.arange(samples) % 3 * 7
    vectors = rng.normal(size=(samples, 30)) * np.linspace(1, 3, 30) + rng.normal(size=(15, 30))[labels]
    offsets = np.array([row - vectors[labels == label].mean(0) for row, label in zip(vectors, labels, strict=True)])
    total = np.cov(vectors.T, ddof=0)
    within = (offsets.T @ offsets + 0.05 * total.trace() * np.eye(30)) / samples
    expected = eigh(total, within)[1][:, -5:]
    found = discriminants(torch.tensor(vectors).float(), torch.tensor(labels), 5).numpy()
    assert found.T @ found == pytest.approx(expected @ expected.T, abs=1e-3)


def test_discriminants_of_equal_vectors_are_finite():
    assert discriminants(torch.ones(4, 9), torch.arange(4), 6).isfinite().all()

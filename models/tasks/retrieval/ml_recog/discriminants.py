"""Linear discriminant analysis with shrinkage: a projection in closed form."""

import torch
from torch import Tensor

_SHRINKAGE = 0.05
"""Added to the diagonal of the scatter within classes, as a share of one vector's squared length.

The scatter grows with the number of vectors and this doesn't, so it matters most where they are few.
"""


def discriminants(vectors: Tensor, labels: Tensor, count: int) -> Tensor:
    """Up to `count` directions, as rows, along which the vectors vary most relative to how they vary within a class.

    Each is scaled so that the variance within a class, shrinkage included, is 1. Those that separate the classes come
    first. The rest are ordinary principal directions, whitened, and help to tell new classes apart.
    """
    vectors = vectors - vectors.mean(0)
    # There are often fewer vectors than dimensions, so the work is done in the space that they span.
    basis, transposed = torch.linalg.qr(vectors.T)
    points, classes = transposed.T.double(), labels.unique(return_inverse=True)[1]
    sums = points.new_zeros(int(classes.max()) + 1, points.shape[1]).index_add_(0, classes, points)
    offsets = points - (sums / classes.bincount()[:, None])[classes]
    within = offsets.T @ offsets
    within.diagonal().add_(_SHRINKAGE * points.square().sum(1).mean() + 1e-6)
    root = torch.linalg.cholesky(within / len(points))
    whitened = torch.linalg.solve_triangular(root, points.T, upper=False)
    leading = torch.linalg.eigh(whitened @ whitened.T).eigenvectors.flip(1)[:, :count]
    return (basis @ torch.linalg.solve_triangular(root.T, leading, upper=True).float()).T

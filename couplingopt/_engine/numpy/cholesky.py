"""Solving one symmetric system for each sample."""

import numpy as np
from scipy.linalg.lapack import dposv, dpotrs

from ..._base.arrays import Floats
from .common import quiet


def solve(matrices: Floats, right: Floats) -> Floats:
    """Solve (n, K, K) systems for right-hand sides of shape (n or 1, K, ...).

    A negative pivot changes sign, so that Newton's step descends where the loss curves
    downward, and stays exact elsewhere.
    """
    solution, indefinite = np.empty((len(matrices), *right.shape[1:])), []
    for sample in range(len(matrices)):
        # The transpose is in LAPACK's order.
        own = right[sample % len(right)]
        _, solution[sample], failed = dposv(matrices[sample].T, own, 1)
        if failed:
            indefinite.append(sample)
    if indefinite:
        factors = _factorise_indefinite(matrices[indefinite])
        for sample, factor in zip(indefinite, factors, strict=True):
            solution[sample] = dpotrs(factor.T, right[sample % len(right)])[0]
    return solution


@quiet
def _factorise_indefinite(matrices: Floats) -> Floats:
    """Overwrite the lower triangles with factors, taking each pivot as positive."""
    for j in range(matrices.shape[1]):
        earlier = matrices[:, j:, :j] @ matrices[:, j, :j, None]
        column = matrices[:, j:, j] - earlier[:, :, 0]
        root = np.sqrt(np.abs(column[:, :1]))
        matrices[:, j:, j] = column / root
        matrices[:, j, j] = root[:, 0]
    return matrices

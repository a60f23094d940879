"""The adjoint of the log-odds rule."""

import numpy as np

from ..._base.arrays import Floats
from ..batch import Batch
from ..rules.log_odds import LogOdds, solve_network
from ..solution import Adjoint
from .common import quiet


@quiet
def adjoint(rule: LogOdds, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
    """Solve with the same Laplacian that gave log p."""
    structure, w = batch.structure, batch.w[:, 0]
    potential = cotangent - p * cotangent.sum(axis=1, keepdims=True)
    potential /= structure.n_labels
    uneven = (w != 1).any(axis=1) | (not structure.is_one_vs_one)
    if uneven.any():
        shared = cotangent[uneven, :, None] * p[uneven, None, :]
        potential[uneven] = solve_network(
            structure.pair_table(w[uneven], w[uneven]), shared - shared.swapaxes(1, 2)
        )
    first, second = structure.pairs
    gradient = w * (potential[:, first] - potential[:, second])
    return Adjoint(gradient, np.zeros(p.shape, dtype=bool))

"""The soft votes of the blend that follows coupling."""

import numpy as np

from .._base.arrays import Floats, Indices

_RATES = np.array([1 / 2, 1 / 8]).reshape(2, 1, 1)


def sum_soft_votes(
    logits: Floats, classifiers: Indices, weights: Floats, starts: Indices
) -> Floats:
    """Return each label's weighted sums of tanh(z/2) and of 4·tanh(z/8): (2, n, K).

    Label k's terms run from ``starts[k]`` in ``classifiers`` and ``weights``.
    """
    # No matrix product: BLAS would let a row's last digits depend on the batch.
    terms = np.tanh(logits * _RATES).take(classifiers, axis=2)
    terms *= weights
    sums = np.add.reduceat(terms, starts, axis=2)
    sums[1] *= 4
    return sums

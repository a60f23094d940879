"""How a problem is described to the general kernels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class SimplexProblem(NamedTuple):
    """A code, by the labels of each side, and the loss to minimise on it.

    Row a's +1 side is number 2a and its −1 side is 2a + 1.
    """

    starts: NDArray[np.uint32]
    labels: NDArray[np.uint32]
    n_labels: int
    form: int
    s: float
    prior: NDArray[np.float64]


class SparseRows(NamedTuple):
    """Linear constraints by their non-zero entries, each row's in order of label."""

    starts: NDArray[np.uint32]
    labels: NDArray[np.uint32]
    entries: NDArray[np.float64]
    is_equality: NDArray[np.bool_]

"""What :mod:`.newton` and its kernels share, so as to stay twins."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# On the simplex. A row's multiplier is damped by this share of the loss's own
# resistance, which keeps the Hessian's digits and lets rows be redundant.
DAMPING = 1e-12
# As a share of the row's terms. In a thin set the true slacks would give huge λ.
LEAST_FIRST_SLACK = 0.01
START_DEPTH = 0.9  # a start lies at most this share of the way to the boundary

# On pairs: the penalty's weight, as multiples of the weights' sum.
# It follows the inverse of the last step's length: a long step along a curved
# constraint is cheap, and the multipliers converge as fast as Newton's method does.
# Against cycles among the active rows, it grows with the iterations and falls slowly.
LEAST_PENALTY, MOST_PENALTY, PENALTY_KEPT = 0.1, 1e7, 0.5
FIRST_PENALTY = 30.0  # a weak one would merge the basins that the starts should find
SHORT_STEP = 0.3  # in log p; Newton's multipliers can be trusted after such a step
WIDEST_CONSTRAINED_STEP = 8.0

# How far a converged sample may break a constraint, relative to its terms on pairs.
BREACH = 1e-14


class SparseRows(NamedTuple):
    """Linear constraints by their non-zero entries, each row's in order of label."""

    starts: NDArray[np.uint32]
    labels: NDArray[np.uint32]
    entries: NDArray[np.float64]
    is_equality: NDArray[np.bool_]

    @classmethod
    def of(
        cls, rows: NDArray[np.float64], is_equality: NDArray[np.bool_]
    ) -> "SparseRows":
        """Return the kernels' form of (R, K) rows."""
        row, labels = np.nonzero(rows)
        starts = np.searchsorted(row, np.arange(len(rows) + 1)).astype(np.uint32)
        entries = rows[row, labels]
        return cls(starts, labels.astype(np.uint32), entries, is_equality.copy())

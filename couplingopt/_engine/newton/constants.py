"""The numbers and records that NumPy and the kernels share, so as to stay twins."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Floats, Mask

# A step must gain this share of what its slope promises.
SUFFICIENT_DECREASE = 1e-4
MOST_HALVINGS = 40

# The columns of a kernel's report on each sample.
LOSS, GAP, N_ITER, CONVERGED = range(4)
REPORT_SIZE = 4

# The forms of the loss on the simplex.
# FULL is a divergence on a full code; the last two are those on a code with zeros.
QUADRATIC, FULL, MASS_WEIGHTED, RATIO = range(4)

SMALLEST_PROBABILITY = 1e-140  # its square must not underflow
LONGEST_LOG_STEP = 4.0
TURN = 20  # iterations in p, and then as many in log p

# One-vs-rest.
LARGEST_LABEL_LOGIT = 690.0
MOST_INNER_STEPS = 100

# Pairs.
LARGEST_DIFFERENCE = 700.0
# A loss that is not convex is flat far out, and a label flung there crawls back.
WIDEST_NONCONVEX_STEP = 50.0

# The quadratic rule on weak links. This keeps Q⁻¹1 finite, yet lies far below the
# square of the smallest probability given.
LEAST_LEAK = 1e-48

# Constraints on the simplex. A row's multiplier is damped by this share of the loss's
# own resistance, which keeps the Hessian's digits and lets rows be redundant.
DAMPING = 1e-12
# As a share of the row's terms. In a thin set the true slacks would give huge λ.
LEAST_FIRST_SLACK = 0.01

# Constraints on pairs: the penalty's weight, as multiples of the weights' sum.
# It follows the inverse of the last step's length: a long step along a curved
# constraint is cheap, and the multipliers converge as fast as Newton's method does.
# Against cycles among the active rows, it grows with the iterations and falls slowly.
LEAST_PENALTY, MOST_PENALTY, PENALTY_KEPT = 0.1, 1e7, 0.5
FIRST_PENALTY = 30.0  # a weak one would merge the basins that the starts should find
SHORT_STEP = 0.3  # in log p; Newton's multipliers can be trusted after such a step
WIDEST_CONSTRAINED_STEP = 8.0

# How far a converged sample may break a constraint, relative to its terms on pairs.
BREACH = 1e-14


class SimplexProblem(NamedTuple):
    """A code, by the labels of each side, and the loss on it, for the kernels.

    Row a's +1 side is number 2a and its −1 side is 2a + 1.
    """

    starts: NDArray[np.uint32]
    labels: NDArray[np.uint32]
    n_labels: int
    form: int
    s: float
    prior: Floats


class LinearRows(NamedTuple):
    """Linear constraints that let every label be positive: ``rows @ p`` ≤ 0, or = 0."""

    rows: Floats
    is_equality: Mask
    inside: Callable[[Floats | None], Floats]  # gives allowed p, toward any log p

    def for_kernels(self) -> tuple:
        """Return where each row starts, its labels and entries, and ``is_equality``."""
        row, labels = np.nonzero(self.rows)
        starts = np.searchsorted(row, np.arange(len(self.rows) + 1)).astype(np.uint32)
        entries = self.rows[row, labels]
        return starts, labels.astype(np.uint32), entries, self.is_equality.copy()

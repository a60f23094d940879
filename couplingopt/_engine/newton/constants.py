"""The numbers and records that NumPy and the kernels share, so as to stay twins."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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


class SimplexProblem(NamedTuple):
    """A code, by the labels of each side, and the loss on it, for the kernels.

    Row a's +1 side is number 2a and its −1 side is 2a + 1.
    """

    starts: NDArray[np.uint32]
    labels: NDArray[np.uint32]
    n_labels: int
    form: int
    s: float
    prior: NDArray[np.float64]

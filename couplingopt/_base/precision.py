"""The limits of floating point that define the problem and its tolerances."""

import numpy as np

from .arrays import Floats

EPSILON = 2.0**-52
SMALLEST_NORMAL = 2.0**-1022
LEAST_EXPONENT = -708.0  # exp gives a normal number down to here

# Predictions are kept this far from 0 and 1, so that an optimum always exists.
SMALLEST_PREDICTION = 2.0**-53
# Logits can say far more than probabilities; at this limit r² is still a normal number.
LARGEST_LOGIT = 200.0

# Rounding error of a loss or a gap, as a share of the weights' sum plus the loss.
# Every gap includes it, and no tolerance can ask for less than the floor.
ROUNDING = 4 * EPSILON
TOLERANCE_FLOOR = 64 * EPSILON


def gap_target(tol: float, scale: Floats | float, n_rows: int, loss: Floats) -> Floats:
    """Return the gap to reach: ``tol``, less for small weights, above rounding."""
    mean = scale / n_rows
    asked = tol * (min(mean, 1.0) if isinstance(mean, float) else np.minimum(mean, 1.0))
    return np.maximum(asked, TOLERANCE_FLOOR * (scale + loss))

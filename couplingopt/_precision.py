"""The limits of floating point that define the problem and its tolerances."""

import math

EPSILON = 2.0**-52

# Predictions are kept this far from 0 and 1, so that an optimum always exists.
SMALLEST_PREDICTION = 2.0**-53
LARGEST_LOGIT = 53 * math.log(2)

# Rounding error of a loss or a gap, as a share of the weights' sum plus the loss.
# Every gap includes it, and no tolerance can ask for less than the floor.
ROUNDING = 4 * EPSILON
TOLERANCE_FLOOR = 64 * EPSILON

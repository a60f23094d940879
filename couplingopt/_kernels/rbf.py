"""The exponential at the heart of the Gaussian kernel."""

import numpy as np

from .compilation import kernel
from .elementary import exp


@kernel
def exp_of_negative(values: np.ndarray) -> None:
    """Replace each entry x of a flat array, at most 0 but for rounding, by eˣ."""
    for index in range(values.size):
        x = values[index]
        x = 0.0 if x > 0.0 else x
        # Any smaller, and the products that follow turn subnormal and slow.
        values[index] = exp(-400.0 if x < -400.0 else x)

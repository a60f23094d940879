"""The exponential at the heart of the Gaussian kernel."""

import numpy as np

from .compilation import kernel
from .elementary import exp


@kernel
def gaussian(
    products: np.ndarray, row_terms: np.ndarray, column_terms: np.ndarray
) -> None:
    """Add each row's and each column's term to ``products``, and exponentiate it."""
    for row in range(products.shape[0]):
        values, row_term = products[row], row_terms[row]
        for column in range(values.size):
            x = values[column] + row_term + column_terms[column]
            x = 0.0 if x > 0.0 else x  # positive only by rounding
            # Any smaller, and the products that follow turn subnormal and slow.
            values[column] = exp(-400.0 if x < -400.0 else x)

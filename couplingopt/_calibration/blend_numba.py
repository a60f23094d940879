"""The soft votes of the blend that follows coupling."""

import numpy as np

from .._jit.compilation import kernel
from .._jit.elementary import exp
from .._jit.lanes import WIDTH, empty, full, read_column, where, write_rows


@kernel
def sum_soft_votes(
    logits: np.ndarray,
    entries: tuple,
    sharp_sums: np.ndarray,
    gentle_sums: np.ndarray,
) -> None:
    """Fill the outputs (n, K) with signed sums of tanh(z/2) and of 4·tanh(z/8).

    ``entries`` are the CSR arrays of the code's transpose.
    """
    starts, classifiers, signs = entries
    n_rows, n_labels = logits.shape[1], sharp_sums.shape[1]
    sharp, gentle = empty(n_rows), empty(n_rows)
    sharp_sum, gentle_sum = empty(n_labels), empty(n_labels)
    for first in range(0, len(logits), WIDTH):
        for row in range(n_rows):
            z = read_column(logits, first, row)
            # One exponential and one division serve both.
            small = exp(-0.25 * min(abs(z), 200.0))
            tiny = (small * small) * (small * small)
            signed = where(z < 0.0, -1.0, 1.0) / ((1.0 + small) * (1.0 + tiny))
            sharp[row] = signed * (1.0 - tiny) * (1.0 + small)
            gentle[row] = 4.0 * signed * (1.0 - small) * (1.0 + tiny)
        for label in range(n_labels):
            a = b = full(0.0)
            for term in range(starts[label], starts[label + 1]):
                a += signs[term] * sharp[classifiers[term]]
                b += signs[term] * gentle[classifiers[term]]
            sharp_sum[label], gentle_sum[label] = a, b
        write_rows(sharp_sum, sharp_sums, first)
        write_rows(gentle_sum, gentle_sums, first)

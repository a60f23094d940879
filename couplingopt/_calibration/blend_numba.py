"""The soft votes of the blend that follows coupling."""

import numpy as np

from .._jit.compilation import kernel
from .._jit.elementary import exp
from .._jit.lanes import WIDTH, empty, fill, read_column, where, write_rows


@kernel
def sum_soft_votes(
    logits: np.ndarray,
    entries: tuple,
    sharp_sums: np.ndarray,
    gentle_sums: np.ndarray,
) -> None:
    """Fill the outputs (n, K) with weighted sums of tanh(z/2) and of 4·tanh(z/8).

    ``entries`` holds the classifier, the label and the weight of each term.
    """
    classifiers, labels, weights = entries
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
        fill(sharp_sum, n_labels, 0.0)
        fill(gentle_sum, n_labels, 0.0)
        for term in range(len(weights)):
            sharp_sum[labels[term]] += weights[term] * sharp[classifiers[term]]
            gentle_sum[labels[term]] += weights[term] * gentle[classifiers[term]]
        write_rows(sharp_sum, sharp_sums, first)
        write_rows(gentle_sum, gentle_sums, first)

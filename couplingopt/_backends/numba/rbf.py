"""The Gaussian kernel, and the one-vs-one scores that are built on it."""

import numpy as np
from numba import uintp

from .compilation import inlined, kernel
from .elementary import exp
from .lanes import WIDTH, LaneArray, Lanes, empty, fill, full, read_column, write_rows

# Any smaller, and the products that follow turn subnormal and slow.
_LOWEST_EXPONENT = -400.0


@kernel
def gaussian(distances: np.ndarray, gamma: float, values: np.ndarray) -> None:
    """Fill the flat ``values`` with the kernel at these squared distances."""
    for i in range(values.size):
        x = -gamma * distances[i]
        x = 0.0 if x > 0.0 else x  # positive only by rounding
        values[i] = exp(_LOWEST_EXPONENT if x < _LOWEST_EXPONENT else x)


@inlined
def _distances(x: LaneArray, vectors: np.ndarray, squares: LaneArray) -> None:
    """Find ‖x − v‖² for four vectors at a time, so that no sum waits for itself."""
    last = len(vectors) - 1
    for i in range(0, len(vectors), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a = b = c = d = full(0.0)
        for feature in range(vectors.shape[1]):
            own = x[feature]
            a += _square(own - vectors[uintp(i), uintp(feature)])
            b += _square(own - vectors[uintp(j), uintp(feature)])
            c += _square(own - vectors[uintp(k), uintp(feature)])
            d += _square(own - vectors[uintp(m), uintp(feature)])
        squares[i], squares[i + 1], squares[i + 2], squares[i + 3] = a, b, c, d


@inlined
def _square(x: Lanes) -> Lanes:
    return x * x


@inlined
def _add_to_pairs(
    values: LaneArray,
    dual_coef: np.ndarray,
    label: int,
    start: int,
    size: int,
    pairs: LaneArray,
) -> None:
    """Add one label's weighted kernel values to its pairs, four pairs at a time."""
    last = len(dual_coef) - 1
    for i in range(0, len(dual_coef), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a = b = c = d = full(0.0)
        for vector in range(size):
            value, column = values[vector], uintp(start + vector)
            a += value * dual_coef[uintp(i), column]
            b += value * dual_coef[uintp(j), column]
            c += value * dual_coef[uintp(k), column]
            d += value * dual_coef[uintp(m), column]
        totals = a, b, c, d
        for row in range(i, m + 1):
            low, high = (row, label) if row < label else (label, row + 1)
            pairs[low * (2 * last + 1 - low) // 2 + high - 1] += totals[row - i]


@kernel
def gaussian_pair_scores(
    X: np.ndarray,
    vectors: np.ndarray,
    gamma: float,
    dual_coef: np.ndarray,
    edges: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill ``scores`` (n, pairs) in one pass, without storing a kernel matrix.

    Label k's vectors run from ``edges[k]`` to ``edges[k + 1]``, and ``dual_coef`` has
    LIBSVM's layout: one row for each of the other labels.
    """
    n_features, n_labels = X.shape[1], len(edges) - 1
    x, values = empty(n_features), empty(len(vectors) + 3)
    pairs = empty(scores.shape[1])
    for first in range(0, len(X), WIDTH):
        for feature in range(n_features):
            x[feature] = read_column(X, first, feature)
        fill(pairs, scores.shape[1], 0.0)
        for label in range(n_labels):
            start, size = edges[label], edges[label + 1] - edges[label]
            _distances(x, vectors[start : start + size], values)
            for i in range(size):
                values[i] = exp(max(-gamma * values[i], _LOWEST_EXPONENT))
            _add_to_pairs(values, dual_coef, label, start, size, pairs)
        write_rows(pairs, scores, first)

"""The Gaussian kernel, and the one-vs-one scores that are built on it."""

import numpy as np
from numba import uintp

from .._jit.compilation import inlined, kernel
from .._jit.elementary import exp
from .._jit.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    empty,
    fill,
    full,
    read_column,
    write_rows,
)

# Any smaller, and the products that follow turn subnormal and slow.
_LOWEST_EXPONENT = -400.0
# This many vectors' distances and kernel values stay in the fastest cache.
_TILE = 128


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
    offset: int,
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
            pair = low * (2 * last + 1 - low) // 2 + high - 1
            pairs[offset + pair] += totals[row - i]


@kernel
def gaussian_pair_scores(
    X: np.ndarray,
    vectors: np.ndarray,
    gammas: np.ndarray,
    dual_coef: np.ndarray,
    edges: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill ``scores`` (n, S·pairs) in one pass, without storing a kernel matrix.

    S machines share the vectors; label k's run from ``edges[k]`` to ``edges[k + 1]``.
    ``dual_coef[s]`` has LIBSVM's layout: one row for each of the other labels.
    """
    n_features, n_pairs = X.shape[1], scores.shape[1] // len(gammas)
    x, pairs = empty(n_features), empty(scores.shape[1])
    squares, values = empty(_TILE + 3), empty(_TILE)
    for first in range(0, len(X), WIDTH):
        for feature in range(n_features):
            x[feature] = read_column(X, first, feature)
        fill(pairs, scores.shape[1], 0.0)
        for label in range(len(edges) - 1):
            for start in range(edges[label], edges[label + 1], _TILE):
                size = min(_TILE, edges[label + 1] - start)
                _distances(x, vectors[start : start + size], squares)
                for s in range(len(gammas)):
                    gamma = gammas[s]
                    if s == 0 or gamma != gammas[s - 1]:
                        for i in range(size):
                            values[i] = exp(max(-gamma * squares[i], _LOWEST_EXPONENT))
                    _add_to_pairs(
                        values, dual_coef[s], label, start, size, pairs, s * n_pairs
                    )
        write_rows(pairs, scores, first)

"""The Gaussian kernel, and the one-vs-one scores that are built on it."""

import numpy as np
from numba import uintp

from .._jit.compilation import inlined, kernel
from .._jit.elementary import exp
from .._jit.lanes import (
    WIDTH,
    LaneArray,
    empty,
    fill,
    full,
    read_column,
    write_rows,
)

# Any smaller, and the products that follow turn subnormal and slow.
_LOWEST_EXPONENT = -400.0
# This many vectors' distances and kernel values stay in the fastest cache.
_TILE = 126


@kernel
def gaussian(distances: np.ndarray, gamma: float, values: np.ndarray) -> None:
    """Fill the flat ``values`` with the kernel at these squared distances."""
    for i in range(values.size):
        x = -gamma * distances[i]
        x = 0.0 if x > 0.0 else x  # positive only by rounding
        values[i] = exp(_LOWEST_EXPONENT if x < _LOWEST_EXPONENT else x)


@inlined
def _products(x: LaneArray, vectors: np.ndarray, sums: LaneArray) -> None:
    """Find v·x for six vectors at a time, so that no sum waits for itself."""
    last = len(vectors) - 1
    for i in range(0, len(vectors), 6):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        n, o = min(i + 4, last), min(i + 5, last)
        a = b = c = d = e = f = full(0.0)
        for feature in range(vectors.shape[1]):
            own, column = x[feature], uintp(feature)
            a += own * vectors[uintp(i), column]
            b += own * vectors[uintp(j), column]
            c += own * vectors[uintp(k), column]
            d += own * vectors[uintp(m), column]
            e += own * vectors[uintp(n), column]
            f += own * vectors[uintp(o), column]
        sums[i], sums[i + 1], sums[i + 2] = a, b, c
        sums[i + 3], sums[i + 4], sums[i + 5] = d, e, f


@inlined
def _add_to_pairs(
    values: LaneArray,
    coef: np.ndarray,
    steps: tuple[int, int],
    label: int,
    last: int,
    size: int,
    pairs: LaneArray,
    offset: int,
) -> None:
    """Add one label's weighted kernel values to its pairs, four pairs at a time."""
    for i in range(0, last + 1, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a = b = c = d = full(0.0)
        for vector in range(size):
            value, at = values[vector], vector * steps[1]
            a += value * coef[uintp(at + i * steps[0])]
            b += value * coef[uintp(at + j * steps[0])]
            c += value * coef[uintp(at + k * steps[0])]
            d += value * coef[uintp(at + m * steps[0])]
        totals = a, b, c, d
        for row in range(i, m + 1):
            low, high = (row, label) if row < label else (label, row + 1)
            pair = low * (2 * last + 1 - low) // 2 + high - 1
            pairs[offset + pair] += totals[row - i]


@kernel
def gaussian_pair_scores(
    X: np.ndarray, machines: tuple, steps: tuple, edges: np.ndarray, scores: np.ndarray
) -> None:
    """Fill ``scores`` (n, S·pairs) in one pass, without storing a kernel matrix.

    S machines share the vectors; label k's run from ``edges[k]`` to ``edges[k + 1]``.
    ``dual_coef`` is flat, and has LIBSVM's K − 1 rows for each machine in turn.
    ``steps`` lead to its next row, and to its next column.
    ``norms`` are the vectors' ‖v‖², which must be small enough not to cancel digits.
    """
    vectors, norms, gammas, dual_coef = machines
    n_features, n_pairs = X.shape[1], scores.shape[1] // len(gammas)
    x, last, pairs = empty(n_features), len(edges) - 3, empty(scores.shape[1])
    products, values = empty(_TILE), empty(_TILE)
    for first in range(0, len(X), WIDTH):
        norm = full(0.0)
        for feature in range(n_features):
            x[feature] = own = read_column(X, first, feature)
            norm += own * own
        fill(pairs, scores.shape[1], 0.0)
        for label in range(len(edges) - 1):
            for start in range(edges[label], edges[label + 1], _TILE):
                size = min(_TILE, edges[label + 1] - start)
                _products(x, vectors[start : start + size], products)
                for s in range(len(gammas)):
                    gamma = gammas[s]
                    if s == 0 or gamma != gammas[s - 1]:
                        for i in range(size):
                            square = norm + norms[uintp(start + i)] - 2.0 * products[i]
                            values[i] = exp(max(_LOWEST_EXPONENT, -gamma * square))
                    own = dual_coef[s * (last + 1) * steps[0] + start * steps[1] :]
                    _add_to_pairs(
                        values, own, steps, label, last, size, pairs, s * n_pairs
                    )
        write_rows(pairs, scores, first)

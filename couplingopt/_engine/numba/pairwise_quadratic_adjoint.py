"""Gradients through the quadratic rule on pairs, from the factor that gave p.

Differentiating the very solve that was made keeps the gradient as accurate as p,
even where p is at the level of rounding.
"""

import numpy as np

from ..._jit.compilation import inlined, kernel
from ..._jit.lanes import (
    WIDTH,
    LaneArray,
    empty,
    full,
    read_column,
    sqrt,
    where,
    write_rows,
)
from .cholesky import allocate_matrix, solve
from .pairwise_quadratic import normalise, read_pairs, solve_directly


@inlined
def _to_logits(pairs: np.ndarray, rows: tuple, solved: tuple, v: LaneArray) -> None:
    """Overwrite ``rows[0]`` with the gradient in the logits, given v, that in log p."""
    plus, minus = rows
    n_labels, factor, p = solved
    total, along = full(0.0), full(0.0)
    for label in range(n_labels):
        total += v[label]
    for label in range(n_labels):
        v[label] = where(v[label] == 0.0, 0.0, v[label] / p[label]) - total
    solve(factor, n_labels, v)
    # Σp is fixed, so v has no part along p, where Q is nearly singular.
    for label in range(n_labels):
        along += v[label]
    for label in range(n_labels):
        v[label] -= along * p[label]
    for row in range(pairs.shape[1]):
        i, j = pairs[0, row], pairs[1, row]
        won, lost = plus[row], minus[row]
        slope = (v[i] + v[j]) * (lost * p[i] - won * p[j])
        slope += (p[i] + p[j]) * (lost * v[i] - won * v[j])
        plus[row] = won * lost * slope


@kernel
def pairwise_quadratic_adjoint(
    values: np.ndarray,
    logits: bool,
    weights: np.ndarray,
    pairs: np.ndarray,
    cotangent: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Carry a gradient in log p back to the logits, for samples with every pair."""
    n_rows, n_labels = values.shape[1], cotangent.shape[1]
    rows = plus, _ = empty(n_rows), empty(n_rows)
    matrix, p, v = allocate_matrix(n_labels), empty(n_labels), empty(n_labels)

    for first in range(0, len(values), WIDTH):
        scale = read_pairs(values, logits, weights, first, rows)
        solve_directly(pairs, rows, scale, n_labels, matrix, p)
        normalise(p, n_labels)
        for label in range(n_labels):
            v[label] = read_column(cotangent, first, label)
        _to_logits(pairs, rows, (n_labels, matrix, p), v)
        # Three factors of √w went in, where the gradient has two.
        for row in range(n_rows):
            plus[row] /= sqrt(read_column(weights, first, row))
        write_rows(plus, gradient, first)


@kernel
def pairwise_quadratic_likelihood(
    logits: np.ndarray,
    pairs: np.ndarray,
    n_labels: int,
    targets: np.ndarray,
    floor: float,
    probability: np.ndarray,
) -> None:
    """Find p(y), and overwrite the logits with the gradient of −share · log p(y).

    ``targets`` holds each sample's label y and its share, and ``probability`` is
    (n, 1). Below ``floor`` there is no gradient.
    """
    n_rows = logits.shape[1]
    rows = empty(n_rows), empty(n_rows)
    matrix, p, v = allocate_matrix(n_labels), empty(n_labels), empty(n_labels)
    own, no_weights = empty(1), np.empty((0, n_rows))

    for first in range(0, len(logits), WIDTH):
        scale = read_pairs(logits, True, no_weights, first, rows)
        solve_directly(pairs, rows, scale, n_labels, matrix, p)
        normalise(p, n_labels)
        y, share = read_column(targets, first, 0), read_column(targets, first, 1)
        own[0] = 0.0
        for label in range(n_labels):
            own[0] += where(y == label, p[label], 0.0)
            v[label] = where((y == label) & (p[label] > floor), -share, 0.0)
        _to_logits(pairs, rows, (n_labels, matrix, p), v)
        write_rows(rows[0], logits, first)
        write_rows(own, probability, first)

"""The quadratic rule on pairs: one linear solve.

The loss is pᵀQp, so p is proportional to Q⁻¹1. Q has no positive entry off its
diagonal, and neither has its Cholesky factor; the solve then only adds positive
numbers, which makes every p positive and keeps the small ones accurate.
"""

import numpy as np

from .._precision import EPSILON, ROUNDING
from .cholesky import allocate_matrix, clear_matrix, factorise, row_start, solve
from .common import (
    CONVERGED,
    GAP,
    LOSS,
    N_ITER,
    REPORT_SIZE,
    gap_target,
    read_prediction,
)
from .compilation import kernel
from .lanes import WIDTH, empty, fill, full, read_column, sqrt, where, write_rows


@kernel
def solve_pairwise_quadratic(
    values: np.ndarray,
    logits: bool,
    weights: np.ndarray,
    pairs: np.ndarray,
    tol: float,
    probability: np.ndarray,
    report: np.ndarray,
) -> None:
    """Solve every sample; ``pairs`` (2, M) holds each row's two labels."""
    n_rows, n_labels = values.shape[1], probability.shape[1]
    plus, minus = empty(n_rows), empty(n_rows)
    matrix = allocate_matrix(n_labels)
    p, slope, figures = empty(n_labels), empty(n_labels), empty(REPORT_SIZE)
    unweighted = len(weights) == 1
    for row in range(n_rows):
        unweighted = unweighted and weights[0, row] == 1.0

    for first in range(0, len(values), WIDTH):
        # On its own, this loop lets one exponential start before the last has ended.
        for row in range(n_rows):
            plus[row], minus[row] = read_prediction(values, logits, first, row)
        scale = full(n_rows if unweighted else 0)
        for row in range(0 if unweighted else n_rows):
            weight = read_column(weights, first, row)
            plus[row] *= sqrt(weight)
            minus[row] *= sqrt(weight)
            scale += weight

        clear_matrix(matrix, n_labels)
        for row in range(n_rows):
            i, j = pairs[0, row], pairs[1, row]
            won, lost = plus[row], minus[row]
            matrix[row_start(i) + i] += lost * lost
            matrix[row_start(j) + j] += won * won
            matrix[row_start(max(i, j)) + min(i, j)] -= won * lost
        # Consistent predictions make Q singular. A nudge the size of the
        # factorisation's own rounding error keeps every pivot positive.
        for label in range(n_labels):
            matrix[row_start(label) + label] *= 1.0 + (n_labels + 4) * EPSILON
            p[label] = scale * EPSILON
        factorise(matrix, n_labels)
        solve(matrix, n_labels, p)
        total = full(0.0)
        for label in range(n_labels):
            total += p[label]
        total = 1.0 / total
        for label in range(n_labels):
            p[label] *= total

        loss = full(0.0)
        fill(slope, n_labels, 0.0)
        for row in range(n_rows):
            i, j = pairs[0, row], pairs[1, row]
            residual = minus[row] * p[i] - plus[row] * p[j]
            loss += residual * residual
            slope[i] += minus[row] * residual
            slope[j] -= plus[row] * residual
        lowest = slope[0]
        for label in range(n_labels):
            lowest = min(lowest, slope[label])
        gap = min(loss, max(2.0 * (loss - lowest), 0.0)) + ROUNDING * (scale + loss)
        figures[LOSS], figures[GAP], figures[N_ITER] = loss, gap, 1.0
        figures[CONVERGED] = where(gap <= gap_target(tol, scale, n_rows, loss), 1, 0)
        write_rows(p, probability, first)
        write_rows(figures, report, first)

"""Every fit of many pairs: each C, on all the rows and then in each fold.

A fold gives its held-out rows a box of zero width, so that all of a pair's fits share
its kernel rows, and each can start from an earlier one's solution.
"""

import numpy as np

from .._jit.compilation import helper, kernel
from .rows_numba import Source, open_rows, padded
from .smo_numba import (
    COEF,
    DIAGONAL,
    FINAL,
    GRADIENT,
    HIGH,
    LOW,
    SIGN,
    Limits,
    Workspace,
    extremes,
    minimise,
    subtract_row,
)

# What is reported of each fit. SHIFT moves a fold's scores to the final model's level.
INTERCEPT, STEPS, VIOLATION, SHIFT = range(4)
# A solution that fails its check this often is held back by rounding.
MAX_CHECKS = 4


@helper
def _place(
    table: np.ndarray,
    spans: tuple[int, int, int, int],
    weights: np.ndarray,
    C: float,
    start: tuple[np.ndarray, np.ndarray],
    warm: bool,
) -> None:
    """Set the box and a feasible start, from an earlier fit's coefficients if warm.

    ``spans`` holds the first row and the size of each label; ``start`` is a pair of
    rows of the coefficients.
    """
    first, n_first, second, n_second = spans
    n, excess = n_first + n_second, 0.0
    for i in range(padded(n)):
        sign = 1.0 if i < n_first else -1.0 if i < n else 0.0
        row = first + i if i < n_first else second + i - n_first
        bound = sign * C * weights[row] if i < n and weights[row] > 0.0 else 0.0
        coef = start[int(i >= n_first)][row] if warm and i < n else 0.0
        if bound == 0.0:
            excess, coef = excess - coef, 0.0
        table[SIGN, i], table[COEF, i] = sign, coef
        table[LOW, i], table[HIGH, i] = min(bound, 0.0), max(bound, 0.0)
    # The held-out rows took their share of Σa with them. The heavier side gives up
    # as much: its free coefficients first, since the others tend to stay at the bound.
    low, high = (0, n_first) if excess > 0.0 else (n_first, n)
    excess, free = abs(excess), 0.0
    for i in range(low, high):
        if table[LOW, i] < table[COEF, i] < table[HIGH, i]:
            free += abs(table[COEF, i])
    kept, excess = (1.0 - excess / free, 0.0) if free > excess else (0.0, excess - free)
    for i in range(low, high):
        if table[LOW, i] < table[COEF, i] < table[HIGH, i]:
            table[COEF, i] *= kept
        elif excess > 1e-12 * abs(table[COEF, i]):
            size = abs(table[COEF, i])
            cut = size if excess > (1.0 - 1e-12) * size else excess
            table[COEF, i] -= table[SIGN, i] * cut
            excess -= cut


@helper
def _conclude(table: np.ndarray, n: int, is_final: bool, report: np.ndarray) -> None:
    """Report the intercept, the violation and the shift, from an exact gradient."""
    top, bottom, _ = extremes(table, n)
    total = count = overflow = 0.0
    for i in range(n):
        overflow += 0.0 * (table[GRADIENT, i] + table[DIAGONAL, i])
        if table[LOW, i] < table[COEF, i] < table[HIGH, i]:
            total, count = total + table[GRADIENT, i], count + 1.0
    intercept = total / count if count else (top + bottom) / 2
    plus = minus = n_plus = n_minus = 0.0
    for i in range(n):
        score = table[SIGN, i] - table[GRADIENT, i] + intercept
        if is_final:
            table[FINAL, i] = score
        if table[HIGH, i] > 0.0:
            plus, n_plus = plus + table[FINAL, i] - score, n_plus + 1.0
        elif table[LOW, i] < 0.0:
            minus, n_minus = minus + table[FINAL, i] - score, n_minus + 1.0
    report[INTERCEPT], report[VIOLATION] = intercept + overflow, top - bottom
    report[SHIFT] = (plus / n_plus + minus / n_minus) / 2


@helper
def _recompute_gradient(work: Workspace, n: int) -> None:
    """Find G afresh, free of the rounding that the steps have gathered."""
    table = work.table
    for i in range(padded(n)):
        table[GRADIENT, i] = table[SIGN, i]
    for i in range(n):
        if table[COEF, i] != 0.0:
            subtract_row(table, work.cache, n, i, table[COEF, i])


@kernel
def solve_pairs(
    source: Source,
    work: Workspace,
    rows: np.ndarray,
    edges: np.ndarray,
    pairs: np.ndarray,
    weights: np.ndarray,
    Cs: np.ndarray,
    limits: Limits,
    coef: np.ndarray,
    reports: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Fill ``coef`` (C, fit, K − 1, row) and ``reports`` (C, fit, pair, 4).

    Label k has ``rows[edges[k]:edges[k + 1]]`` of the source. Each row of ``pairs``
    holds a pair's number and its labels. ``weights`` (fit, row) are zero on the rows
    held out, and fit 0 has none. ``Cs`` ascend.
    """
    table = work.table
    for p in range(len(pairs)):
        pair, a, b = pairs[p, 0], pairs[p, 1], pairs[p, 2]
        n_first, n_second = edges[a + 1] - edges[a], edges[b + 1] - edges[b]
        spans, n = (edges[a], n_first, edges[b], n_second), n_first + n_second
        for i in range(n):
            row = edges[a] + i if i < n_first else edges[b] + i - n_first
            work.cache.rows[i] = rows[row]
        open_rows(source, work.cache, n, work.features, table[DIAGONAL])
        for c in range(len(Cs)):
            for fit in range(len(weights)):
                earlier = coef[c - 1, fit] if c else coef[c, 0]
                warm = limits.warm and c + fit > 0
                start = (earlier[b - 1], earlier[a])
                _place(table, spans, weights[fit], Cs[c], start, warm)
                _recompute_gradient(work, n)
                steps = int(np.intp(0))  # a literal would compile minimise twice
                for _ in range(MAX_CHECKS):
                    before = steps
                    steps = minimise(source, work, n, limits, steps, stop)
                    if steps == before:
                        break
                    _recompute_gradient(work, n)
                if stop[0]:
                    return
                _conclude(table, n, fit == 0, reports[c, fit, pair])
                reports[c, fit, pair, STEPS] = steps
                for i in range(n_first):
                    coef[c, fit, b - 1, edges[a] + i] = table[COEF, i]
                for i in range(n_second):
                    coef[c, fit, a, edges[b] + i] = table[COEF, n_first + i]


@kernel
def solve_block(
    source: Source, work: Workspace, n: int, limits: Limits, stop: np.ndarray
) -> int:
    """Improve the n coefficients in the table, the rest of a large pair held fixed."""
    open_rows(source, work.cache, n, work.features, work.table[DIAGONAL])
    return minimise(source, work, n, limits, int(np.intp(0)), stop)


@kernel
def place(
    table: np.ndarray,
    spans: tuple[int, int, int, int],
    weights: np.ndarray,
    C: float,
    start: tuple[np.ndarray, np.ndarray],
    warm: bool,
) -> None:
    """Begin a large pair's fit, as a small one's is begun."""
    _place(table, spans, weights, C, start, warm)


@kernel
def conclude(table: np.ndarray, n: int, is_final: bool, report: np.ndarray) -> None:
    """Report on a large pair's fit, as on a small one's."""
    _conclude(table, n, is_final, report)

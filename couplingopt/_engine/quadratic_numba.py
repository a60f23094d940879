"""The kernels of :mod:`.quadratic` on pairs: one linear solve, and its adjoint.

The adjoint differentiates the very solve that was made. That keeps the gradient as
accurate as p, even where p is at the level of rounding.
"""

import numpy as np

from .._base.precision import EPSILON, ROUNDING
from .._jit.compilation import helper, inlined, kernel
from .._jit.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    empty,
    fill,
    full,
    read_column,
    sqrt,
    where,
    write_rows,
)
from .newton.constants import CONVERGED, GAP, LEAST_LEAK, LOSS, N_ITER, REPORT_SIZE
from .newton.iteration_numba import gap_target, read_prediction
from .newton.linalg_numba import (
    allocate_matrix,
    clear_matrix,
    factorise,
    row_start,
    solve,
)


@helper
def _read_pairs(inputs: tuple, first: int, rows: tuple) -> Lanes:
    """Fill ``rows`` with √w·r and √w·(1 − r), and return the sum of the weights."""
    (values, logits, weights, is_unweighted), (plus, minus) = inputs, rows
    n_rows = values.shape[1]
    # On its own, this loop lets one exponential start before the last has ended.
    for row in range(n_rows):
        plus[row], minus[row] = read_prediction(values, logits, first, row)
    if is_unweighted:
        return full(n_rows)
    scale = full(0.0)
    for row in range(n_rows):
        weight = read_column(weights, first, row)
        plus[row] *= sqrt(weight)
        minus[row] *= sqrt(weight)
        scale += weight
    return scale


@inlined
def _solve_directly(
    pairs: np.ndarray,
    rows: tuple,
    scale: Lanes,
    n_labels: int,
    matrix: LaneArray,
    p: LaneArray,
) -> None:
    """Fill p with a multiple of Q⁻¹1, and leave Q's factor in ``matrix``."""
    plus, minus = rows
    clear_matrix(matrix, n_labels)
    for row in range(pairs.shape[1]):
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


@inlined
def _normalise(p: LaneArray, n_labels: int) -> None:
    total = full(0.0)
    for label in range(n_labels):
        total += p[label]
    total = 1.0 / total
    for label in range(n_labels):
        p[label] *= total


@helper
def _finish(
    pairs: np.ndarray, rows: tuple, scale: Lanes, tol: float, work: tuple
) -> None:
    """Normalise p, and fill in its loss and gap; ``work`` is (K, p, slope, report)."""
    plus, minus = rows
    n_labels, p, slope, figures = work
    _normalise(p, n_labels)
    fill(slope, n_labels, 0.0)
    loss = full(0.0)
    for row in range(pairs.shape[1]):
        i, j = pairs[0, row], pairs[1, row]
        residual = minus[row] * p[i] - plus[row] * p[j]
        loss += residual * residual
        slope[i] += minus[row] * residual
        slope[j] -= plus[row] * residual
    lowest = slope[0]
    for label in range(n_labels):
        lowest = min(lowest, slope[label])
    gap = min(loss, max(2.0 * (loss - lowest), 0.0)) + ROUNDING * (scale + loss)
    target = gap_target(tol, scale, pairs.shape[1], loss)
    figures[LOSS], figures[GAP], figures[N_ITER] = loss, gap, 1.0
    figures[CONVERGED] = where(gap <= target, 1.0, 0.0)


@kernel
def solve_pairwise_quadratic(
    inputs: tuple, until: tuple, answer: tuple, pairs: np.ndarray
) -> None:
    """Solve samples with every pair, by Cholesky's factor."""
    (tol, _, _), (probability, _, report) = until, answer
    (n, n_labels), n_rows = probability.shape, pairs.shape[1]
    rows = empty(n_rows), empty(n_rows)
    matrix, p, figures = allocate_matrix(n_labels), empty(n_labels), empty(REPORT_SIZE)
    work = n_labels, p, empty(n_labels), figures

    for first in range(0, n, WIDTH):
        scale = _read_pairs(inputs, first, rows)
        _solve_directly(pairs, rows, scale, n_labels, matrix, p)
        _finish(pairs, rows, scale, tol, work)
        write_rows(p, probability, first)
        write_rows(figures, report, first)


@inlined
def _merge(network: tuple, i: int, j: int, on_i: Lanes, on_j: Lanes) -> None:
    """Add (on_i·p_i − on_j·p_j)², for j < i, to the one square that the pair keeps."""
    higher, lower, leak = network
    edge = row_start(i) + j
    a, b = higher[edge], lower[edge]
    higher[edge] = length = sqrt(a * a + on_i * on_i)
    inverse = where(length > 0.0, 1.0 / length, 0.0)
    lower[edge] = (a * b + on_i * on_j) * inverse
    mismatch = (a * on_j - on_i * b) * inverse
    leak[j] += where(length > 0.0, mismatch * mismatch, b * b + on_j * on_j)


@kernel
def solve_weakly_linked_quadratic(
    inputs: tuple, until: tuple, answer: tuple, pairs: np.ndarray
) -> None:
    """Solve samples with missing or feeble pairs, keeping Q a sum of squares."""
    (tol, _, _), (probability, _, report) = until, answer
    (n, n_labels), n_rows = probability.shape, pairs.shape[1]
    rows = plus, minus = empty(n_rows), empty(n_rows)
    higher, lower = allocate_matrix(n_labels), allocate_matrix(n_labels)
    leak, p, figures = empty(n_labels), empty(n_labels), empty(REPORT_SIZE)
    network, work = (higher, lower, leak), (n_labels, p, empty(n_labels), figures)

    for first in range(0, n, WIDTH):
        scale = _read_pairs(inputs, first, rows)
        unit = 1.0 / sqrt(scale)
        clear_matrix(higher, n_labels)
        clear_matrix(lower, n_labels)
        fill(leak, n_labels, 0.0)
        fill(p, n_labels, 1.0)
        for row in range(n_rows):
            i, j = pairs[0, row], pairs[1, row]
            on_i, on_j = unit * minus[row], unit * plus[row]
            leak[i] += LEAST_LEAK * on_i * on_i
            leak[j] += LEAST_LEAK * on_j * on_j
            if i < j:
                i, j, on_i, on_j = j, i, on_j, on_i
            _merge(network, i, j, on_i, on_j)

        for k in range(n_labels - 1, -1, -1):
            own, pivot = row_start(k), leak[k]
            for j in range(k):
                pivot += higher[own + j] * higher[own + j]
            root = 1.0 / sqrt(pivot)
            p[k] /= pivot
            for i in range(k):
                higher[own + i] *= root
                leak[i] += leak[k] / pivot * lower[own + i] * lower[own + i]
                for j in range(i):
                    on_i = higher[own + j] * lower[own + i]
                    _merge(network, i, j, on_i, higher[own + i] * lower[own + j])
            for i in range(k):
                lower[own + i] *= higher[own + i] * root
                p[i] += lower[own + i] * pivot * p[k]
        for k in range(n_labels):
            for j in range(k):
                p[k] += lower[row_start(k) + j] * p[j]
        _finish(pairs, rows, scale, tol, work)
        write_rows(p, probability, first)
        write_rows(figures, report, first)


@kernel
def pairwise_quadratic_adjoint(
    inputs: tuple,
    pairs: np.ndarray,
    floor: float,
    cotangent: np.ndarray,
    probability: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Find p, and carry a gradient in log p back to the logits, given every pair.

    Nothing passes through a label below ``floor``. ``gradient`` may be the logits.
    """
    _, _, weights, is_unweighted = inputs
    (n, n_labels), n_rows = cotangent.shape, pairs.shape[1]
    rows = plus, minus = empty(n_rows), empty(n_rows)
    matrix, p, v = allocate_matrix(n_labels), empty(n_labels), empty(n_labels)

    for first in range(0, n, WIDTH):
        scale = _read_pairs(inputs, first, rows)
        _solve_directly(pairs, rows, scale, n_labels, matrix, p)
        _normalise(p, n_labels)
        total, along = full(0.0), full(0.0)
        for label in range(n_labels):
            given = read_column(cotangent, first, label)
            v[label] = where(p[label] < floor, 0.0, given)
            total += v[label]
        for label in range(n_labels):
            v[label] = where(v[label] == 0.0, 0.0, v[label] / p[label]) - total
        solve(matrix, n_labels, v)
        # Σp is fixed, so v has no part along p, where Q is nearly singular.
        for label in range(n_labels):
            along += v[label]
        for label in range(n_labels):
            v[label] -= along * p[label]
        for row in range(n_rows):
            i, j = pairs[0, row], pairs[1, row]
            won, lost = plus[row], minus[row]
            slope = (v[i] + v[j]) * (lost * p[i] - won * p[j])
            slope += (p[i] + p[j]) * (lost * v[i] - won * v[j])
            plus[row] = won * lost * slope
        # Three factors of √w went in, where the gradient has two.
        for row in range(0 if is_unweighted else n_rows):
            plus[row] /= sqrt(read_column(weights, first, row))
        write_rows(p, probability, first)
        write_rows(plus, gradient, first)

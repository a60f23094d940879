"""The loss, gradient and Hessian in p, for any code.

A row depends on p through the sums over its sides alone, so its Hessian has three
distinct entries: one within each side, and one across.
"""

from typing import NamedTuple

from ..._base.precision import EPSILON
from ..._jit.compilation import helper, inlined
from ..._jit.elementary import log
from ..._jit.lanes import LaneArray, Lanes, empty, fill, full, sqrt
from ..constants import FULL, QUADRATIC, RATIO
from .cholesky import clear_matrix, row_start, solve
from .common import divergence
from .problems import SimplexProblem


class Terms(NamedTuple):
    """What :func:`evaluate` finds at p: by label, then by side, then by row."""

    gradient: LaneArray
    size: LaneArray  # the natural size of each label's slope, in the RATIO form
    log_p: LaneArray
    q: LaneArray
    slope: LaneArray
    within: LaneArray
    across: LaneArray


@helper
def allocate_terms(n_rows: int, n_labels: int) -> Terms:
    """Make room for the terms."""
    gradient, size, log_p = empty(n_labels), empty(n_labels), empty(n_labels)
    q, slope, within = empty(2 * n_rows), empty(2 * n_rows), empty(2 * n_rows)
    return Terms(gradient, size, log_p, q, slope, within, empty(n_rows))


@helper
def side_sums(problem: SimplexProblem, vector: LaneArray, sums: LaneArray) -> None:
    """Sum a vector over each side."""
    starts, labels = problem.starts, problem.labels
    for side in range(len(starts) - 1):
        total = full(0.0)
        for member in range(starts[side], starts[side + 1]):
            total += vector[labels[member]]
        sums[side] = total


@helper
def _label_sums(problem: SimplexProblem, by_side: LaneArray, sums: LaneArray) -> None:
    starts, labels = problem.starts, problem.labels
    fill(sums, problem.n_labels, 0.0)
    for side in range(len(starts) - 1):
        value = by_side[side]
        for member in range(starts[side], starts[side + 1]):
            sums[labels[member]] += value


@helper
def evaluate(problem: SimplexProblem, rows: tuple, p: LaneArray, terms: Terms) -> Lanes:
    """Fill ``terms``, and return the loss without its prior."""
    starts, _, n_labels, form, s, _ = problem
    plus, minus, weight = rows
    gradient, size, log_p, q, slope, within, across = terms
    side_sums(problem, p, q)
    loss = full(0.0)
    for row in range(len(starts) >> 1):
        a, b, w = 2 * row, 2 * row + 1, weight[row]
        if form == QUADRATIC:
            residual = minus[row] * q[a] - plus[row] * q[b]
            loss += w * residual * residual
            on_a, on_b = 2.0 * w * minus[row], -2.0 * w * plus[row]
            slope[a], slope[b] = on_a * residual, on_b * residual
            within[a], within[b] = on_a * minus[row], -on_b * plus[row]
            across[row] = -on_a * plus[row]
            continue
        inverse = full(1.0) if form == FULL else 1.0 / (q[a] + q[b])
        won, lost = q[a] * inverse, q[b] * inverse
        value, by_rho, up, down = divergence(s, plus[row], minus[row], won, lost)
        if form == FULL:
            loss += w * value
            slope[a], slope[b] = w * by_rho * lost, -w * by_rho * won
            within[a], within[b] = w * up / won, w * down / lost
            continue
        loss += w * value * (full(1.0) if form == RATIO else q[a] + q[b])
        level = w * value * (0.0 if form == RATIO else 1.0)
        if form == RATIO:
            q[a] = q[b] = w = w * inverse
        slope[a], slope[b] = level + w * by_rho * lost, level - w * by_rho * won
        root = sqrt(w * inverse * (up / won + down / lost))
        on_a, on_b = root * lost, -root * won
        within[a], within[b], across[row] = on_a * on_a, on_b * on_b, on_a * on_b
        if form == RATIO:
            within[a] -= 2.0 * (slope[a] * inverse)
            within[b] -= 2.0 * (slope[b] * inverse)
            across[row] -= slope[a] * inverse + slope[b] * inverse
    _label_sums(problem, slope, gradient)
    if form == RATIO:
        _label_sums(problem, q, size)
    else:
        fill(size, n_labels, 0.0)
    for label in range(n_labels):
        log_p[label] = log(p[label])
    return loss


@inlined
def _add_within(
    problem: SimplexProblem, side: int, value: Lanes, matrix: LaneArray
) -> None:
    """Add to the entry of every two labels on one side."""
    starts, labels = problem.starts, problem.labels
    for i in range(starts[side], starts[side + 1]):
        target = row_start(labels[i])
        for j in range(starts[side], i + 1):
            matrix[target + labels[j]] += value


@helper
def assemble(
    problem: SimplexProblem, terms: Terms, point: tuple, matrix: LaneArray
) -> None:
    """Form the Hessian for relative steps dp/p.

    ``point`` is (p, diagonal, scale). The Hessian can be singular along p, so
    scale·ppᵀ is added, which no step within the simplex feels.
    """
    starts, labels, n_labels, form, _, _ = problem
    p, diagonal, scale = point
    clear_matrix(matrix, n_labels)
    for side in range(len(starts) - 1):
        _add_within(problem, side, terms.within[side], matrix)
    for a in range(0, 0 if form == FULL else len(starts) - 1, 2):
        value = terms.across[a >> 1]
        for i in range(starts[a], starts[a + 1]):
            for j in range(starts[a + 1], starts[a + 2]):
                high, low = max(labels[i], labels[j]), min(labels[i], labels[j])
                matrix[row_start(high) + low] += value
    for i in range(n_labels):
        target = row_start(i)
        for j in range(i + 1):
            matrix[target + j] = (matrix[target + j] + scale) * (p[i] * p[j])
        nudged = matrix[target + i] * (1.0 + (n_labels + 4) * EPSILON)
        matrix[target + i] = nudged + diagonal[i]


@helper
def solve_on_simplex(
    factor: LaneArray, n_labels: int, p: LaneArray, vector: LaneArray, spare: LaneArray
) -> None:
    """Overwrite a right-hand side with the solution d for which p·d = 0."""
    for label in range(n_labels):
        spare[label] = p[label]
    solve(factor, n_labels, vector)
    solve(factor, n_labels, spare)
    drift, unit = full(0.0), full(0.0)
    for label in range(n_labels):
        drift += p[label] * vector[label]
        unit += p[label] * spare[label]
    multiplier = drift / unit
    for label in range(n_labels):
        vector[label] -= multiplier * spare[label]

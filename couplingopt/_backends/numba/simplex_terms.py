"""The loss, gradient and Hessian in p, for any code.

``problem`` is (starts, labels, K, form, s, pseudocount). The first two list the labels
of each side; row a's +1 side is number 2a and its −1 side is 2a + 1. A row depends on
p through the sums over its sides alone, so its Hessian has three distinct entries.
"""

from ..._base.precision import EPSILON
from ..constants import FULL, QUADRATIC, RATIO
from .cholesky import clear_matrix, row_start, solve
from .common import divergence
from .compilation import helper, inlined
from .elementary import log
from .lanes import LaneArray, Lanes, empty, fill, full, sqrt


@helper
def allocate_terms(n_rows: int, n_labels: int) -> tuple:
    """Make room for the gradient, its natural size, and four numbers a side."""
    by_side = empty(2 * n_rows), empty(2 * n_rows), empty(2 * n_rows), empty(2 * n_rows)
    return (empty(n_labels), empty(n_labels)) + by_side  # noqa: RUF005


@helper
def side_sums(problem: tuple, vector: LaneArray, sums: LaneArray) -> None:
    """Sum a vector over each side."""
    starts, labels = problem[0], problem[1]
    for side in range(len(starts) - 1):
        total = full(0.0)
        for member in range(starts[side], starts[side + 1]):
            total += vector[labels[member]]
        sums[side] = total


@helper
def _label_sums(problem: tuple, by_side: LaneArray, sums: LaneArray) -> None:
    starts, labels = problem[0], problem[1]
    fill(sums, problem[2], 0.0)
    for side in range(len(starts) - 1):
        value = by_side[side]
        for member in range(starts[side], starts[side + 1]):
            sums[labels[member]] += value


@helper
def evaluate(
    problem: tuple, rows: tuple, p: LaneArray, terms: tuple
) -> tuple[Lanes, Lanes]:
    """Fill ``terms``; return the loss without its pseudocount, and Σ log p.

    By side, ``slope`` is the gradient. The Hessian is bend·bendᵀ, from which the RATIO
    form takes twist·1ᵀ + 1·twistᵀ; the FULL form has just ``bend`` on its diagonal.
    """
    starts, _, n_labels, form, s, _ = problem
    plus, minus, weight = rows
    gradient, size, q, slope, bend, twist = terms
    side_sums(problem, p, q)
    loss, log_sum = full(0.0), full(0.0)
    for row in range(len(starts) >> 1):
        a, b, w = 2 * row, 2 * row + 1, weight[row]
        if form == QUADRATIC:
            residual = minus[row] * q[a] - plus[row] * q[b]
            loss += w * residual * residual
            pull, root = 2.0 * w * residual, sqrt(2.0 * w)
            slope[a], slope[b] = pull * minus[row], -pull * plus[row]
            bend[a], bend[b] = root * minus[row], -root * plus[row]
            continue
        inverse = full(1.0) if form == FULL else 1.0 / (q[a] + q[b])
        won, lost = q[a] * inverse, q[b] * inverse
        value, pull, up, down = divergence(s, plus[row], minus[row], won, lost)
        if form == FULL:
            loss += w * value
            slope[a], slope[b] = w * pull * lost, -w * pull * won
            bend[a], bend[b] = w * up / won, w * down / lost
            continue
        loss += w * value * (full(1.0) if form == RATIO else q[a] + q[b])
        level = w * value * (0.0 if form == RATIO else 1.0)
        if form == RATIO:
            q[a] = q[b] = w = w * inverse
        slope[a], slope[b] = level + w * pull * lost, level - w * pull * won
        twist[a], twist[b] = slope[a] * inverse, slope[b] * inverse
        root = sqrt(w * inverse * (up / won + down / lost))
        bend[a], bend[b] = root * lost, -root * won
    _label_sums(problem, slope, gradient)
    if form == RATIO:
        _label_sums(problem, q, size)
    else:
        fill(size, n_labels, 0.0)
    for label in range(n_labels):
        log_sum += log(p[label])
    return loss, log_sum


@inlined
def _add_within(problem: tuple, side: int, value: Lanes, matrix: LaneArray) -> None:
    """Add to the entry of every two labels on one side."""
    starts, labels = problem[0], problem[1]
    for i in range(starts[side], starts[side + 1]):
        target = row_start(labels[i])
        for j in range(starts[side], i + 1):
            matrix[target + labels[j]] += value


@helper
def assemble(problem: tuple, terms: tuple, point: tuple, matrix: LaneArray) -> None:
    """Form the Hessian for relative steps dp/p.

    ``point`` is (p, diagonal, scale). The Hessian can be singular along p, so
    scale·ppᵀ is added, which no step within the simplex feels.
    """
    starts, labels, n_labels, form, _, _ = problem
    bend, twist = terms[4], terms[5]
    p, diagonal, scale = point
    clear_matrix(matrix, n_labels)
    for side in range(len(starts) - 1):
        value = bend[side] if form == FULL else bend[side] * bend[side]
        if form == RATIO:
            value -= 2.0 * twist[side]
        _add_within(problem, side, value, matrix)
    for a in range(0, 0 if form == FULL else len(starts) - 1, 2):
        value = bend[a] * bend[a + 1]
        if form == RATIO:
            value -= twist[a] + twist[a + 1]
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

"""The loss, gradient and Hessian in p, for any code.

``problem`` is (offsets, labels, sides, K, form, s, pseudocount), where the first three
list each row's members. A row depends on p through q = (q⁺, q⁻) alone, and in q its
gradient is level·1 + slope·v and its Hessian is stiffness·vvᵀ − twist·(v1ᵀ + 1vᵀ).
"""

from .._precision import EPSILON
from .cholesky import clear_matrix, row_start, solve
from .common import divergence
from .compilation import helper, inlined
from .elementary import log
from .lanes import LaneArray, Lanes, Mask, empty, fill, full, where

# MASS_WEIGHTED is also the form of every divergence on a full code.
QUADRATIC, MASS_WEIGHTED, RATIO = range(3)


@helper
def allocate_terms(n_rows: int, n_labels: int) -> tuple:
    """Make room for the gradient, its natural size, and v, stiffness and twist."""
    by_label = empty(n_labels), empty(n_labels)
    return by_label[0], by_label[1], empty(2 * n_rows), empty(n_rows), empty(n_rows)


@inlined
def side_sums(problem: tuple, row: int, vector: LaneArray) -> tuple[Lanes, Lanes]:
    """Sum a vector over each side of a row."""
    offsets, labels, sides = problem[0], problem[1], problem[2]
    positive, negative = full(0.0), full(0.0)
    for member in range(offsets[row], offsets[row + 1]):
        if sides[member]:
            negative += vector[labels[member]]
        else:
            positive += vector[labels[member]]
    return positive, negative


@helper
def evaluate(
    problem: tuple, rows: tuple, p: LaneArray, terms: tuple
) -> tuple[Lanes, Lanes]:
    """Fill ``terms``; return the loss without its pseudocount, and Σ log p."""
    offsets, labels, sides, n_labels, form, s, _ = problem
    plus, minus, weight = rows
    gradient, size, v, stiffness, twist = terms
    fill(gradient, n_labels, 0.0)
    fill(size, n_labels, 0.0)
    loss, log_sum = full(0.0), full(0.0)
    for row in range(len(offsets) - 1):
        q_plus, q_minus = side_sums(problem, row, p)
        w, level = weight[row], full(0.0)
        if form == QUADRATIC:
            residual = minus[row] * q_plus - plus[row] * q_minus
            loss += w * residual * residual
            v[2 * row], v[2 * row + 1] = minus[row], -plus[row]
            slope, stiffness[row] = 2.0 * w * residual, 2.0 * w
        else:
            mass = q_plus + q_minus
            inverse = 1.0 / mass
            won, lost = q_plus * inverse, q_minus * inverse
            value, slope, up, down = divergence(s, plus[row], minus[row], won, lost)
            v[2 * row], v[2 * row + 1] = lost, -won
            if form == RATIO:
                w *= inverse
                twist[row] = w * slope * inverse
            else:
                level = w * value
            loss += w * mass * value
            slope *= w
            stiffness[row] = w * inverse * (up * lost + down * won) / (won * lost)
        for member in range(offsets[row], offsets[row + 1]):
            gradient[labels[member]] += level + slope * v[2 * row + sides[member]]
        if form == RATIO:
            for member in range(offsets[row], offsets[row + 1]):
                size[labels[member]] += w
    for label in range(n_labels):
        log_sum += log(p[label])
    return loss, log_sum


@helper
def assemble(
    problem: tuple, terms: tuple, point: tuple, exact: Mask, matrix: LaneArray
) -> None:
    """Form the Hessian for relative steps dp/p; without ``exact``, its convex part.

    ``point`` is (p, diagonal, scale, scratch). The Hessian is singular along p, so
    scale·ppᵀ is added, which no step within the simplex feels.
    """
    offsets, labels, sides, n_labels, form, _, _ = problem
    _, _, v, stiffness, twist = terms
    p, diagonal, scale, along = point
    clear_matrix(matrix, n_labels)
    for row in range(len(offsets) - 1):
        start, count = offsets[row], offsets[row + 1] - offsets[row]
        for member in range(count):
            along[member] = v[2 * row + sides[start + member]]
        for i in range(count):
            target = row_start(labels[start + i])
            factor = stiffness[row] * along[i]
            if form == RATIO:
                cross = where(exact, twist[row], 0.0)
                factor, shift = factor - cross, cross * along[i]
                for j in range(i + 1):
                    matrix[target + labels[start + j]] += factor * along[j] - shift
            else:
                for j in range(i + 1):
                    matrix[target + labels[start + j]] += factor * along[j]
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

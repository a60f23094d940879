"""Wu, Lin and Weng's second method: on any code, and on pairs by one linear solve.

On pairs the loss is pᵀQp, so p is proportional to Q⁻¹1. Q has no positive entry off its
diagonal, and neither has its Cholesky factor; the solve then only adds positive
numbers, which makes every p positive and keeps the small ones accurate.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dposv

from .._base.arrays import Floats, Indices, Mask, frozen, row_of_ones, scatter_add
from .._base.precision import EPSILON, ROUNDING, SMALLEST_NORMAL, gap_target
from .._codes.structure import Structure
from .batch import Batch
from .newton.constants import LEAST_LEAK, QUADRATIC
from .newton.linalg import exchange, solve_symmetric, step_differences
from .newton.method import NewtonMethod, kernel_inputs, solve_by_kernel
from .newton.simplex import SimplexNewton
from .rule import CvxpyForm, Objective, linear_gap
from .solver import Adjoint, Settings, Solution, status_of

if TYPE_CHECKING:
    import cvxpy

_CHOLESKY_LABELS = 32
# For each label; equally likely labels with every pair have a condition of about 2.
_MOST_CONDITION = 30.0


class Quadratic(Objective):
    """Minimise Σ w·((1 − r)·q⁺ − r·q⁻)² over the simplex."""

    name = "quadratic"
    least_loss = 0.0
    has_gradient = True

    def method(self, structure: Structure) -> NewtonMethod:
        if structure.is_pairwise:
            return PairwiseQuadratic()
        return self.on_simplex(structure)

    @staticmethod
    def on_simplex(structure: Structure) -> SimplexNewton:
        """Return the method that serves any code."""
        return SimplexNewton(structure, QUADRATIC, 0.0, np.zeros(structure.n_labels))

    @staticmethod
    def _residuals(batch: Batch, p: NDArray[np.inexact]) -> NDArray[np.inexact]:
        """Return each row's residual, and its negative, as (n, 2, M)."""
        crossed = batch.r[:, ::-1] * batch.structure.side_sums(p)
        return crossed - crossed[:, ::-1]

    def loss(self, batch: Batch, p: NDArray[np.inexact]) -> NDArray[np.inexact]:
        return (batch.w[:, 0] * self._residuals(batch, p)[:, 0] ** 2).sum(axis=1)

    def optimality(self, batch: Batch, p: Floats) -> Floats:
        by_side = 2 * batch.w * self._residuals(batch, p) * batch.r[:, ::-1]
        return linear_gap(p, batch.structure.label_sums(by_side))

    def cvxpy_form(
        self, batch: Batch, x: "cvxpy.Expression", in_logs: bool
    ) -> CvxpyForm:
        import cvxpy as cp

        sides, n_rows = batch.structure.sides, batch.structure.n_classifiers
        won, lost = cp.Parameter(batch.values.shape), cp.Parameter(batch.values.shape)
        plus, minus = x @ sides[:n_rows].T, x @ sides[n_rows:].T
        loss = cp.sum_squares(cp.multiply(lost, plus) - cp.multiply(won, minus))

        def assign(r: Floats, w: Floats, prior: Floats) -> None:
            won.value, lost.value = np.sqrt(w) * r.swapaxes(0, 1)

        return CvxpyForm(loss, [], assign)


class PairwiseQuadratic(NewtonMethod):
    """The direct solve. Samples with a weak link are passed on."""

    task = "pairwise_quadratic"

    def too_hard_to_solve(self, batch: Batch) -> tuple[Mask, NewtonMethod] | None:
        """Find the samples with a pair that is missing, or barely counts."""
        if not batch.structure.is_one_vs_one:
            return np.ones(len(batch), dtype=bool), _WeaklyLinked()
        if batch.is_unweighted:
            return None
        weak = batch.weights.min(axis=1) < 1e-4 * batch.weights.max(axis=1)
        if not weak.any():
            return None
        return np.broadcast_to(weak, len(batch)), _WeaklyLinked()

    def direct_probability(self, batch: Batch) -> Floats | None:
        if not batch.structure.is_one_vs_one:
            return None
        return _minimiser(_system(batch.structure, batch.r)[1])

    def solve_numpy(self, batch: Batch, settings: Settings) -> Solution:
        sides, scale = _weighted_sides(batch)
        losses, matrix = _system(batch.structure, sides)
        p = _minimiser(matrix)
        crossed = np.multiply(losses, p[:, :, None], out=matrix)
        residual = crossed - crossed.swapaxes(1, 2)
        flat = residual.reshape(len(p), -1)
        loss, slope = 0.5 * np.vecdot(flat, flat), np.vecdot(losses, residual)
        return _certified(p, loss, slope, scale, sides.shape[2], settings.tol)

    def adjoint_numpy(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        """Differentiate the very solve that gives p, so that both are as accurate."""
        matrix = _system(batch.structure, _weighted_sides(batch)[0])[1]
        p = _minimiser(matrix)
        by_p = np.where(cotangent == 0, 0.0, cotangent / p)
        v = solve_symmetric(matrix, by_p - cotangent.sum(axis=1, keepdims=True))
        # Σp is fixed, so v has no part along p, where Q is nearly singular.
        v -= v.sum(axis=1, keepdims=True) * p
        (p_i, p_j), (v_i, v_j) = (
            x.take(batch.structure.pairs, axis=1).swapaxes(0, 1) for x in (p, v)
        )
        won, lost = batch.r[:, 0], batch.r[:, 1]
        slope = (v_i + v_j) * (lost * p_i - won * p_j)
        slope += (p_i + p_j) * (lost * v_i - won * v_j)
        gradient = batch.weights * won * lost * slope
        return Adjoint(gradient, np.zeros(p.shape, dtype=bool))

    def solve_numba(self, batch: Batch, settings: Settings) -> Solution:
        from .quadratic_numba import solve_pairwise_quadratic as kernel

        return solve_by_kernel(kernel, batch, settings, batch.structure.pairs)

    def adjoint_numba(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        from .quadratic_numba import pairwise_quadratic_adjoint as kernel

        gradient, pairs = np.empty(batch.values.shape), batch.structure.pairs
        given = kernel_inputs(batch), pairs, 0.0, frozen(cotangent)
        kernel(*given, np.empty(p.shape), gradient)
        return Adjoint(gradient, np.zeros(p.shape, dtype=bool))


@lru_cache(maxsize=8)
def _losing_side(structure: Structure) -> Indices:
    """Where, among r and then 1 − r, the chance that i loses to j lies: (K, K)."""
    first, second = structure.pairs
    rows = np.arange(structure.n_classifiers)
    places = np.zeros((structure.n_labels, structure.n_labels), dtype=np.intp)
    places[first, second], places[second, first] = rows + len(rows), rows
    return places


def _weighted_sides(batch: Batch) -> tuple[Floats, Floats | float]:
    """Return √w·r and √w·(1 − r) as (n, 2, M), and the sum of the weights."""
    if batch.is_unweighted:
        return batch.r, float(batch.structure.n_classifiers)
    return batch.r * np.sqrt(batch.weights)[:, None], batch.total_weight


def _diagonal(tables: Floats) -> Floats:
    return tables.reshape(len(tables), -1)[:, :: tables.shape[1] + 1]


def _system(structure: Structure, sides: Floats) -> tuple[Floats, Floats]:
    """Return A, such that the residual of a pair is A_ij·p_i − A_ji·p_j, and Q."""
    losses = sides.reshape(len(sides), -1).take(_losing_side(structure), axis=1)
    _diagonal(losses)[:] = 0.0
    matrix = -losses
    matrix *= losses.swapaxes(1, 2)
    # Consistent predictions make Q singular. A nudge the size of the
    # factorisation's own rounding error keeps every pivot positive.
    nudge = 1.0 + (structure.n_labels + 4) * EPSILON
    np.multiply(np.vecdot(losses, losses), nudge, out=_diagonal(matrix))
    return losses, matrix


def _minimiser(matrix: Floats) -> Floats:
    shares = solve_symmetric(matrix, row_of_ones(matrix.shape[1]))
    shares /= np.add.reduce(shares, axis=1, keepdims=True)
    return shares


def _certified(
    p: Floats,
    loss: Floats,
    slope: Floats,
    scale: Floats | float,
    n_rows: int,
    tol: float,
) -> Solution:
    """Return the solution of a direct solve, given half the gradient at p."""
    gap = loss - np.minimum.reduce(slope, axis=1)
    gap = np.minimum(loss, np.maximum(gap + gap, 0.0)) + ROUNDING * (scale + loss)
    status = status_of(gap <= gap_target(tol, scale, n_rows, loss))
    return Solution(p, loss, gap, np.ones(len(p), dtype=np.int32), status)


class _WeaklyLinked(NewtonMethod):
    """The direct solve on pairs of which some are missing or feeble.

    Two likely labels may then be linked only through an unlikely one, by less than the
    rounding error in Q. So Q stays a sum of squares, one for each pair and a leak for
    each label, while the labels are eliminated; no pivot involves a subtraction.

    In NumPy that is slow on many labels, where a Cholesky solve is tried first, and
    kept if its condition shows that no link was lost.
    """

    task = "pairwise_quadratic"

    def adjoint_numpy(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        """Solve for u = dp/p on a network, which keeps the weak links too.

        With a = (1 − r)·p_i and b = r·p_j, the Hessian at the optimum gives each pair
        the conductance w·a·b, and every two labels loss·p_i·p_j more.
        """
        structure, w = batch.structure, batch.weights
        (i, j), won, lost = structure.pairs, batch.r[:, 0], batch.r[:, 1]
        p_i, p_j = p.take(i, axis=1), p.take(j, axis=1)
        a, b = lost * p_i, won * p_j
        # A weak link would magnify a residual that is only rounding error.
        is_real = np.abs(a - b) > structure.n_labels * EPSILON * (a + b)
        residual = np.where(is_real, a - b, 0.0)
        loss = (w * (residual**2 + LEAST_LEAK * (a * a + b * b))).sum(axis=1)
        conductance = structure.pair_table(w * a * b, w * a * b) + SMALLEST_NORMAL
        conductance += loss[:, None, None] * p[:, :, None] * p[:, None, :]
        apart = step_differences(conductance, exchange(p, cotangent))
        u = np.vecdot(apart, p[:, None])
        slope = (p_i * u[:, i] + p_j * u[:, j]) * residual
        slope += (p_i + p_j) * (a * apart[:, i, j] + residual * u[:, j])
        return Adjoint(w * won * lost * slope, np.zeros(p.shape, dtype=bool))

    def solve_numpy(self, batch: Batch, settings: Settings) -> Solution:
        structure, (sides, scale) = batch.structure, _weighted_sides(batch)
        ends, size = structure.pairs, structure.n_labels
        # The residual of a row is the difference of its two ends' factor·p.
        factor = np.ascontiguousarray(sides[:, ::-1])
        unit = factor / np.reshape(np.sqrt(scale), (-1, 1, 1))
        p = np.full((len(batch), size), np.nan)
        for sample in range(len(batch) if size >= _CHOLESKY_LABELS else 0):
            if (easy := _by_cholesky(structure, unit[sample])) is not None:
                p[sample] = easy
        if (hard := np.isnan(p[:, 0])).any():
            p[hard] = _by_squares(structure, unit[hard])
        p /= p.sum(axis=1, keepdims=True)
        crossed = factor * p.take(ends, axis=1)
        residual = crossed - crossed[:, ::-1]
        loss = (residual[:, 0] * residual[:, 0]).sum(axis=1)
        slope = scatter_add(factor * residual, ends.ravel(), size)
        return _certified(p, loss, slope, scale, structure.n_classifiers, settings.tol)

    def solve_numba(self, batch: Batch, settings: Settings) -> Solution:
        from .quadratic_numba import solve_weakly_linked_quadratic as kernel

        return solve_by_kernel(kernel, batch, settings, batch.structure.pairs)


class _Squares:
    """Σ (higher_ij·p_i − lower_ij·p_j)² over j < i, plus Σ leak_i·p_i²."""

    def __init__(self, leak: Floats) -> None:
        self.leak, (n, size) = leak, leak.shape
        self.higher, self.lower = np.zeros((2, n, size, size))

    def merge(self, i: Indices, j: Indices, on_i: Floats, on_j: Floats) -> None:
        """Add (on_i·p_i − on_j·p_j)² to the one square that each pair j < i keeps."""
        n, size = self.leak.shape
        higher, lower = self.higher.reshape(n, -1), self.lower.reshape(n, -1)
        edge = i * size + j
        a, b = higher.take(edge, axis=1), lower.take(edge, axis=1)
        length = np.sqrt(a * a + on_i * on_i)
        inverse = np.where(length > 0, 1.0 / length, 0.0)
        mismatch = (a * on_j - on_i * b) * inverse
        left_over = np.where(length > 0, mismatch * mismatch, b * b + on_j * on_j)
        # A pair that only other samples have must not even change by rounding.
        present = on_i + on_j > 0
        higher[:, edge] = np.where(present, length, a)
        lower[:, edge] = np.where(present, (a * b + on_i * on_j) * inverse, b)
        self.leak += scatter_add(np.where(present, left_over, 0.0), j, size)

    def minimiser(self) -> Floats:
        """Return a multiple of Q⁻¹1, overwriting the squares."""
        leak, size = self.leak, self.leak.shape[1]
        p, (later, earlier) = np.ones(leak.shape), np.tril_indices(size, -1)
        for k in range(size - 1, -1, -1):
            higher, lower = self.higher[:, k, :k], self.lower[:, k, :k]
            pivot = leak[:, k, None] + (higher * higher).sum(axis=1, keepdims=True)
            root = 1.0 / np.sqrt(pivot)
            p[:, k, None] /= pivot
            higher *= root
            leak[:, :k] += leak[:, k, None] / pivot * lower * lower
            linked = np.flatnonzero((higher + lower).any(axis=0))
            if n_pairs := len(linked) * (len(linked) - 1) // 2:
                i, j = linked[later[:n_pairs]], linked[earlier[:n_pairs]]
                on_i = higher.take(j, axis=1) * lower.take(i, axis=1)
                self.merge(i, j, on_i, higher.take(i, axis=1) * lower.take(j, axis=1))
            lower *= higher * root
            p[:, :k] += lower * pivot * p[:, k, None]
        for k in range(1, size):
            p[:, k] += (self.lower[:, k, :k] * p[:, :k]).sum(axis=1)
        return p


def _rounds(structure: Structure) -> list[Indices]:
    """Deal the rows into groups within which no pair comes twice."""
    low, high = np.sort(structure.pairs, axis=0)
    edge, rows = high * structure.n_labels + low, np.arange(structure.n_classifiers)
    groups = []
    while rows.size:
        firsts = np.unique(edge[rows], return_index=True)[1]
        groups.append(rows[firsts])
        rows = np.delete(rows, firsts)
    return groups


def _by_squares(structure: Structure, factor: Floats) -> Floats:
    """Return a multiple of p, given each row's factors (n, 2, M) on its two ends."""
    ends, size = structure.pairs, structure.n_labels
    squares = _Squares(scatter_add(LEAST_LEAK * factor * factor, ends.ravel(), size))
    for rows in _rounds(structure):
        high = ends[:, rows].argmax(axis=0)
        i, j = ends[high, rows], ends[1 - high, rows]
        squares.merge(i, j, factor[:, high, rows], factor[:, 1 - high, rows])
    return squares.minimiser()


def _by_cholesky(structure: Structure, factor: Floats) -> Floats | None:
    """Return one sample's p, unless the rounding errors in Q could move it."""
    ends, size = structure.pairs, structure.n_labels
    links = np.bincount(ends[0] * size + ends[1], factor[0] * factor[1], size * size)
    matrix = -(links.reshape(size, size) + links.reshape(size, size).T)
    diagonal = np.bincount(ends.ravel(), (factor * factor).ravel(), size)
    # Consistent predictions make Q singular.
    np.fill_diagonal(matrix, diagonal * (1.0 + (size + 4) * EPSILON))
    _, p, failed = dposv(matrix, np.ones(size))
    if failed:
        return None
    p = p / p.sum()
    # With the likeliest label held still, solve for the effect on the others of a
    # relative error in Q's entries, and of the error that it leaves in the loss.
    rest = np.arange(size) != p.argmax()
    errors = diagonal * p + diagonal @ (p * p)
    _, moves, failed = dposv(matrix[np.ix_(rest, rest)], errors[rest])
    is_accurate = not failed and (moves <= _MOST_CONDITION * size * p[rest]).all()
    return p if is_accurate else None

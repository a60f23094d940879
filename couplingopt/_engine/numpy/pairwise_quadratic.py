"""The quadratic rule on pairs: one linear solve, and its adjoint.

The loss is pᵀQp, so p is proportional to Q⁻¹1. Q has no positive entry off its
diagonal, and neither has its Cholesky factor; the solve then only adds positive
numbers, which makes every p positive and keeps the small ones accurate.
"""

import numpy as np

from ..._base.arrays import Floats, Indices, row_of_ones
from ..._base.precision import EPSILON, ROUNDING, gap_target
from ..._codes.structure import Structure
from ..batch import Batch
from ..interface import Outcome, Settings
from ..rules.quadratic import Quadratic
from ..solution import Adjoint
from . import cholesky
from .common import per_structure, quiet


@per_structure
def _losing_side(structure: Structure) -> Indices:
    """Where, among r and then 1 − r, the chance that i loses to j lies: (K, K)."""
    first, second = structure.pairs
    rows = np.arange(structure.n_classifiers)
    places = np.zeros((structure.n_labels, structure.n_labels), dtype=np.intp)
    places[first, second], places[second, first] = rows + len(rows), rows
    return places


def weighted_sides(batch: Batch) -> tuple[Floats, Floats | float]:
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
    shares = cholesky.solve(matrix, row_of_ones(matrix.shape[1]))
    shares /= np.add.reduce(shares, axis=1, keepdims=True)
    return shares


def certified(
    p: Floats,
    loss: Floats,
    slope: Floats,
    scale: Floats | float,
    n_rows: int,
    tol: float,
) -> Outcome:
    """Return the outcome of a direct solve, given half the gradient at p."""
    gap = loss - np.minimum.reduce(slope, axis=1)
    gap = np.minimum(loss, np.maximum(gap + gap, 0.0)) + ROUNDING * (scale + loss)
    converged = gap <= gap_target(tol, scale, n_rows, loss)
    return Outcome(p, loss, gap, np.ones(len(p), dtype=np.int32), converged)


def probability(batch: Batch) -> Floats | None:
    """Return the p of unweighted samples, if the code has every pair."""
    if not batch.structure.is_one_vs_one:
        return None
    return _minimiser(_system(batch.structure, batch.r)[1])


def solve(
    rule: Quadratic, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    """Solve samples with every pair."""
    sides, scale = weighted_sides(batch)
    losses, matrix = _system(batch.structure, sides)
    p = _minimiser(matrix)
    crossed = np.multiply(losses, p[:, :, None], out=matrix)
    residual = crossed - crossed.swapaxes(1, 2)
    flat = residual.reshape(len(p), -1)
    loss, slope = 0.5 * np.vecdot(flat, flat), np.vecdot(losses, residual)
    return certified(p, loss, slope, scale, sides.shape[2], settings.tol)


@quiet
def adjoint(rule: Quadratic, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
    """Differentiate the very solve that gives p, which keeps both equally accurate."""
    matrix = _system(batch.structure, weighted_sides(batch)[0])[1]
    p = _minimiser(matrix)
    by_p = np.where(cotangent == 0, 0.0, cotangent / p)
    v = cholesky.solve(matrix, by_p - cotangent.sum(axis=1, keepdims=True))
    # Σp is fixed, so v has no part along p, where Q is nearly singular.
    v -= v.sum(axis=1, keepdims=True) * p
    (p_i, p_j), (v_i, v_j) = (
        x.take(batch.structure.pairs, axis=1).swapaxes(0, 1) for x in (p, v)
    )
    won, lost = batch.r[:, 0], batch.r[:, 1]
    slope = (v_i + v_j) * (lost * p_i - won * p_j)
    slope += (p_i + p_j) * (lost * v_i - won * v_j)
    return Adjoint(batch.weights * won * lost * slope, np.zeros(p.shape, dtype=bool))

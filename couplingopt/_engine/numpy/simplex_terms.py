"""The loss, gradient and Hessian in p, for any code.

A row depends on p through the sums over its sides alone, so its Hessian has three
distinct entries: one within each side, and one across.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._base.arrays import Floats
from ..._base.precision import EPSILON
from ..._codes.structure import Structure
from ..constants import FULL, QUADRATIC, RATIO
from ..forms import SimplexLoss
from . import cholesky
from .common import Data, divergence, per_structure

# BLAS multiplies this many times as fast as a sparse product does.
_DENSE_ADVANTAGE = 16


class Point(NamedTuple):
    """p (n, K), and the loss without its prior and its derivatives there."""

    p: Floats
    fit: Floats
    gradient: Floats
    size: Floats  # the natural size of each label's slope, in the RATIO form
    within: Floats  # (n, 2, M)
    across: Floats  # (n, M)


def evaluate(structure: Structure, loss: SimplexLoss, data: Data, p: Floats) -> Point:
    """Return the terms at p."""
    q, w, size = structure.side_sums(p), data.w, np.zeros(p.shape)
    if loss.form == QUADRATIC:
        factor = _opposed(data.r)
        residual = (factor * q).sum(axis=1)
        fit, slope = w * residual * residual, (2.0 * w * residual)[:, None] * factor
        within = (2.0 * w)[:, None] * factor * factor
        across = 2.0 * w * factor[:, 0] * factor[:, 1]
        return Point(
            p, fit.sum(axis=1), structure.label_sums(slope), size, within, across
        )
    mass = q[:, 0] + q[:, 1]
    rho = q if loss.form == FULL else q / mass[:, None]
    value, by_rho, up, down = divergence(loss.s, data.r, rho)
    fit, factor = w * value, _opposed(rho)
    if loss.form == FULL:
        slope = (w * by_rho)[:, None] * factor
        within, across = (
            w[:, None] * np.stack([up, down], axis=1) / rho,
            np.zeros(w.shape),
        )
        return Point(
            p, fit.sum(axis=1), structure.label_sums(slope), size, within, across
        )
    if loss.form == RATIO:
        w = w / mass
    slope = (w * by_rho)[:, None] * factor
    root = np.sqrt(w / mass * (up / rho[:, 0] + down / rho[:, 1]))[:, None] * factor
    within, across = root * root, root[:, 0] * root[:, 1]
    if loss.form == RATIO:
        per_mass = slope / mass[:, None]
        within -= 2.0 * per_mass
        across -= per_mass[:, 0] + per_mass[:, 1]
        size = structure.label_sums(np.stack([w, w], axis=1))
    else:
        slope += fit[:, None]
        fit *= mass
    return Point(p, fit.sum(axis=1), structure.label_sums(slope), size, within, across)


def _opposed(sides: Floats) -> Floats:
    """Turn (a, b) into (b, −a): the gradient of b·q⁺ − a·q⁻."""
    opposed = np.empty(sides.shape)
    opposed[:, 0] = sides[:, 1]
    np.negative(sides[:, 0], out=opposed[:, 1])
    return opposed


def _pairs_of_members(
    left: sparse.csr_array, right: sparse.csr_array
) -> sparse.csr_array:
    """Return the (K², rows) indicator of a label of ``left`` with one of ``right``."""
    n_rows, size = left.shape
    row = np.repeat(np.arange(n_rows), np.diff(left.indptr))
    partners = right[row]
    entry = np.repeat(np.arange(len(row)), np.diff(partners.indptr))
    places = left.indices[entry].astype(np.intp) * size + partners.indices
    return sparse.csr_array(
        (np.ones(len(entry)), (places, row[entry])), shape=(size * size, n_rows)
    )


@per_structure
def _spreader(structure: Structure) -> Callable[[Floats, Floats], Floats]:
    """Return the function that adds the rows' three entries into (n, K, K) tables."""
    sides, n_rows, size = structure.sides, structure.n_classifiers, structure.n_labels
    others = sides[np.roll(np.arange(2 * n_rows), n_rows)]
    members = np.diff(sides.indptr).reshape(2, -1).sum(axis=0).astype(float)
    if _DENSE_ADVANTAGE * (members @ members) < 2 * n_rows * size * size:
        blocks = [_pairs_of_members(sides, right) for right in (sides, others)]
        operator = sparse.hstack(blocks, format="csr")

        def spread_sparsely(within: Floats, across: Floats) -> Floats:
            entries = np.hstack([within.reshape(len(within), -1), across, across])
            return np.ascontiguousarray((operator @ entries.T).T).reshape(
                -1, size, size
            )

        return spread_sparsely
    own, other = sides.toarray(), others.toarray()

    def spread_densely(within: Floats, across: Floats) -> Floats:
        by_side = within.reshape(len(within), -1, 1) * own
        by_side += np.hstack([across, across])[:, :, None] * other
        return own.T @ by_side

    return spread_densely


def assemble(
    structure: Structure, point: Point, diagonal: Floats, scale: Floats
) -> Floats:
    """Form the Hessian for relative steps dp/p, with ``diagonal`` added.

    The Hessian can be singular along p, so scale·ppᵀ is added, which no step within
    the simplex feels.
    """
    p, size = point.p, structure.n_labels
    matrix = _spreader(structure)(point.within, point.across)
    matrix += scale[:, None, None]
    matrix *= p[:, :, None] * p[:, None, :]
    own = matrix.reshape(len(p), -1)[:, :: size + 1]
    own *= 1.0 + (size + 4) * EPSILON
    own += diagonal
    return matrix


def solve_on_simplex(matrix: Floats, p: Floats, right: Floats) -> Floats:
    """Return the solution d for which p·d = 0."""
    both = cholesky.solve(matrix, np.stack([right, p], axis=2))
    free, unit = both[:, :, 0], both[:, :, 1]
    multiplier = (p * free).sum(axis=1) / (p * unit).sum(axis=1)
    return free - multiplier[:, None] * unit

"""The quadratic rule on pairs of which some are missing or feeble.

Two likely labels may then be linked only through an unlikely one, by less than the
rounding error in Q. So Q stays a sum of squares, one for each pair and a leak for each
label, while the labels are eliminated; no pivot involves a subtraction.

That is slow on many labels, where a Cholesky solve is tried first, and kept if its
condition shows that no link was lost.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from ..._base.arrays import Floats, Indices
from ..._base.precision import EPSILON
from ..._codes.structure import Structure
from ..batch import Batch
from ..constants import LEAST_LEAK
from ..interface import Outcome, Settings
from ..rules.quadratic import Quadratic
from .common import per_structure, quiet, scatter_add
from .pairwise_quadratic import certified, weighted_sides

_CHOLESKY_LABELS = 32
# For each label; equally likely labels with every pair have a condition of about 2.
_MOST_CONDITION = 30.0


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


@per_structure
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


@quiet
def solve(
    rule: Quadratic, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    """Solve samples with missing or feeble pairs."""
    structure, (sides, scale) = batch.structure, weighted_sides(batch)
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
    return certified(p, loss, slope, scale, structure.n_classifiers, settings.tol)

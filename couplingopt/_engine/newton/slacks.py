"""Linear constraints within the primal-dual method of :mod:`.simplex`.

Each loose row g·p ≤ 0 has a slack s and a multiplier λ, with λ·s = τ on the central
path. A tight row has no slack, and a free λ. The Lagrangian's tangent gives the gap,
and the merit is the barrier problem's Lagrangian, with the new multipliers.
"""

import numpy as np

from ..._base.arrays import Floats, Mask, Selection
from ..._base.precision import EPSILON
from .constants import DAMPING, LEAST_FIRST_SLACK, LinearRows


class Slacks:
    """Each row's slack and λ, (n, R). An iteration calls the methods in their order."""

    def __init__(self, limits: LinearRows, p: Floats, tau: Floats) -> None:
        self._rows, self._loose = limits.rows, ~limits.is_equality
        values, sizes = _combine(p, self._rows.T), _combine(p, np.abs(self._rows.T))
        slack = np.maximum(-values, LEAST_FIRST_SLACK * sizes)
        self._slack = np.where(self._loose, slack, 1.0)
        self._multiplier = self._loose * tau / self._slack

    def add_multipliers(self, p: Floats, gradient: Floats) -> tuple[Floats, ...]:
        """Add Σ λ·g to the gradient, and return that with its rounding error too.

        Then come Σ|λ·g·p|, the size of that sum's terms, the most that a row is broken,
        and the largest λ·s.
        """
        values, force = _combine(p, self._rows.T), np.abs(self._multiplier)
        gradient += _combine(self._multiplier, self._rows)
        sizes = _combine(force, np.abs(self._rows))
        return (
            gradient + 2.0 * EPSILON * sizes,
            np.vecdot(force, np.abs(values)),
            np.vecdot(sizes, p),
            np.where(self._loose, values, np.abs(values)).max(axis=1, initial=0.0),
            (self._loose * force * self._slack).max(axis=1, initial=0.0),
        )

    def retain(self, going: Mask) -> None:
        """Drop the other samples."""
        self._slack, self._multiplier = self._slack[going], self._multiplier[going]

    def eliminate(self, p: Floats, tau: Floats, matrix: Floats) -> Floats:
        """Add the rows to Newton's matrix; return their part of the right-hand side."""
        self._terms = terms = self._rows * p[:, None, :]
        resistance = np.abs(matrix.diagonal(0, 1, 2))[:, None, :]
        give = DAMPING * np.vecdot(terms * terms, 1.0 / resistance)
        inverse = np.where(self._loose, 1.0 / self._multiplier, 0.0)
        self._weight = 1.0 / (self._slack * inverse + give)
        self._offset = terms.sum(axis=2) + tau * inverse
        matrix += terms.swapaxes(1, 2) @ (self._weight[:, :, None] * terms)
        return -p * _combine(self._weight * self._offset, self._rows)

    def recover(self, step: Floats, tau: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the rows' part of the descent, and the relative steps of s and λ."""
        slack, multiplier = self._slack, self._multiplier
        along = np.vecdot(self._terms, step[:, None, :])
        self._change = change = self._weight * (along + self._offset)
        self._step = np.where(self._loose, (tau / slack - change) / multiplier - 1, 0)
        self._drift = np.vecdot(multiplier + change, along + slack * self._step)
        descent = (multiplier * along + tau * self._step).sum(axis=1) - self._drift
        return descent, self._step, np.where(self._loose, change / multiplier, 0.0)

    def merit(self, some: Selection, length: Floats, tau: Floats) -> Floats:
        """Return what the rows add to some samples' merit, at this step length."""
        logs = np.log(1.0 + length[:, None] * self._step[some])
        return length * self._drift[some] - (tau[some] * logs).sum(axis=1)

    def advance(self, length: Floats, dual_length: Floats, tau: Floats) -> None:
        """Take the step."""
        self._slack *= 1.0 + length * self._step
        floor = np.where(self._loose, 1e-3 * tau / self._slack, -np.inf)
        moved = self._multiplier + dual_length * self._change
        self._multiplier = np.maximum(moved, floor)


def _combine(weights: Floats, rows: Floats) -> Floats:
    """Return ``weights @ rows``, summed alike whatever the number of samples."""
    return np.vecdot(weights[:, None, :], np.ascontiguousarray(rows.T))

"""How a softmax's probabilities move with each feature, and the derivatives of that."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats
from .softmax import Tying, log_probability


class Effect(NamedTuple):
    """One feature's effect on the K labels, at each of some rows.

    ``values`` is (n, K). ``jacobian`` is that of their weighted mean, (K, P).
    """

    values: Floats
    jacobian: Floats


@dataclass(frozen=True)
class Margins:
    """The effects at some rows, (n, D), on p or, with ``in_logs``, on log p."""

    rows: Floats
    weight: Floats
    tying: Tying
    coefficients: Floats
    in_logs: bool

    def slope(self, feature: int, *, relative: bool) -> Effect:
        """Return the derivative in a feature or, if ``relative``, in its log."""
        p, slopes = self._probability, self.coefficients[1 + feature]
        of_log = slopes - (p @ slopes)[:, None]
        factor = np.ones(p.shape) if self.in_logs else p
        if relative:
            factor = factor * self.rows[:, [feature]]
        values = factor * of_log
        share = self.weight[:, None]
        # The coefficients act through the mean slope, through p, and directly.
        jacobian = -self._mixed(share * factor, p * of_log, self.rows)
        if not self.in_logs:
            jacobian += self._through_log_p(share * values, p, self.rows)
        direct = np.diag(self.weight @ factor) - (share * factor).T @ p
        jacobian[:, :, 1 + feature] += direct
        return Effect(values, self._by_params(jacobian))

    def change(self, feature: int, low: Floats | float, high: Floats | float) -> Effect:
        """Return what changes when a feature moves from one value to another."""
        ends = []
        for value in low, high:
            rows = self.rows.copy()
            rows[:, feature] = value
            log_p = log_probability(rows, self.coefficients)
            p = np.exp(log_p)
            factor = self.weight[:, None] * (np.ones(p.shape) if self.in_logs else p)
            jacobian = self._by_params(self._through_log_p(factor, p, rows))
            ends.append(Effect(log_p if self.in_logs else p, jacobian))
        before, after = ends
        return Effect(after.values - before.values, after.jacobian - before.jacobian)

    @cached_property
    def _probability(self) -> Floats:
        return np.exp(log_probability(self.rows, self.coefficients))

    def _through_log_p(self, factor: Floats, p: Floats, rows: Floats) -> Floats:
        """Return Σₙ factor[n, k] · ∂log p[n, k]/∂coefficients, (K, K, 1 + D)."""
        jacobian = -self._mixed(factor, p, rows)
        own = np.arange(p.shape[1])
        jacobian[own, own] += np.column_stack([factor.sum(axis=0), factor.T @ rows])
        return jacobian

    @staticmethod
    def _mixed(left: Floats, right: Floats, rows: Floats) -> Floats:
        """Return Σₙ left[n, k] · right[n, j] · (1, rows[n]), (K, K, 1 + D)."""
        products = (right.T * column for column in left.T)
        return np.array([np.c_[each.sum(axis=1), each @ rows] for each in products])

    def _by_params(self, jacobian: Floats) -> Floats:
        return jacobian.reshape(len(jacobian), -1) @ self.tying.matrix

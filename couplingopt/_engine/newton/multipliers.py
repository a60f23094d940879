"""Linear constraints within Newton's method in θ = log p, of :mod:`.pairs`.

A row becomes c(θ) ≤ 0, where c is the log of its positive terms over its negative ones.
That means the same among rare labels as among common ones, and is convex if one term is
negative. The method of multipliers adds λ·c + penalty·c²/2 to the loss while
λ + penalty·c is positive. Those terms are a network too, so weak links stay accurate.

For KL, Newton's step and its multipliers are a dual point, as without constraints,
provided that only convex rows have a multiplier.
"""

import numpy as np

from ..._base.arrays import Floats, Mask, Selection
from ..._base.precision import EPSILON
from .constants import (
    FIRST_PENALTY,
    LEAST_PENALTY,
    MOST_PENALTY,
    PENALTY_KEPT,
    SHORT_STEP,
    LinearRows,
)


class Multipliers:
    """Each row's λ (n, R), and the penalty's weight (n, 1).

    An iteration calls the methods in their order.
    """

    def __init__(self, limits: LinearRows, scale: Floats) -> None:
        sizes = np.stack([limits.rows, -limits.rows]).clip(0)
        self._log_sizes, self._is_equality = np.log(sizes), limits.is_equality
        self._is_sole = np.count_nonzero(sizes, axis=2) == 1
        self._multiplier = np.zeros((len(scale), len(limits.rows)))
        self._penalty = FIRST_PENALTY * scale[:, None]

    def _evaluate(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return c (n, R), and each term's share of its sign's total: (n, 2, R, K)."""
        logs = theta[:, None, None, :] + self._log_sizes
        top = logs.max(axis=3, keepdims=True)
        shares = np.exp(logs - top)
        total = shares.sum(axis=3, keepdims=True)
        by_sign = (top + np.log(total))[..., 0]
        return by_sign[:, 0] - by_sign[:, 1], shares / total

    def add_to_network(self, theta: Floats, conductance: Floats, flow: Floats) -> None:
        """Add the Hessian and the gradient of the rows that the penalty acts on."""
        self._c, shares = self._evaluate(theta)
        force = self._multiplier + self._penalty * self._c
        active, above, below = (
            self._is_equality | (force > 0),
            shares[:, 0],
            shares[:, 1],
        )
        self._force, self._weight = active * force, active * self._penalty
        self._slopes = above - below
        conductance -= _outer(self._weight, self._slopes, self._slopes)
        conductance += _outer(self._force, above, above) - _outer(
            self._force, below, below
        )
        exchange = _outer(self._force, above, below)
        flow += exchange - exchange.swapaxes(1, 2)

    def dual_gap(
        self, step: Floats, reach: Floats, scale: Floats
    ) -> tuple[Floats, Mask, Floats]:
        """Return the rows' part of the gap, if only convex ones act, and the breach.

        The step moves a row's shares too, which its multiplier must be able to pay for.
        """
        (positive, negative), c, equal = self._is_sole, self._c, self._is_equality
        multiplier = self._force + self._weight * np.vecdot(self._slopes, step[:, None])
        self._estimate = np.where(equal, multiplier, multiplier.clip(0))
        noise = EPSILON * scale[:, None]
        moved = ~(positive & negative) * np.abs(self._force) * reach[:, None]
        size = np.where(equal, np.abs(multiplier), multiplier)
        gap = np.abs(multiplier * c) + moved * moved / np.maximum(size, moved + noise)
        gap = np.where(size >= moved - noise, gap, np.inf).sum(axis=1)
        convex = np.where(multiplier > 0, negative, positive) | (size <= noise)
        breach = np.where(equal, np.abs(c), c).max(axis=1, initial=0.0)
        return gap, convex.all(axis=1), breach

    def retain(self, going: Mask) -> None:
        """Drop the other samples."""
        self._multiplier, self._penalty = self._multiplier[going], self._penalty[going]
        self._estimate, self._c = self._estimate[going], self._c[going]

    def merit(self, some: Selection, theta: Floats | None = None) -> Floats:
        """Return what the rows add to some samples' loss: at θ, or where they are."""
        multiplier, penalty = self._multiplier[some], self._penalty[some]
        c = self._c[some] if theta is None else self._evaluate(theta)[0]
        c = np.where(self._is_equality, c, np.maximum(c, -multiplier / penalty))
        return np.vecdot(c, multiplier + 0.5 * penalty * c)

    def advance(
        self, iteration: int, reach: Floats, length: Floats, scale: Floats
    ) -> None:
        """Take Newton's multipliers after a short, full step; and a new penalty."""
        short = (reach <= SHORT_STEP) & (length == 1.0)
        self._multiplier[short] = self._estimate[short]
        wanted = LEAST_PENALTY * (iteration + 2) / np.minimum(reach, 1.0)
        wanted = (np.minimum(wanted, MOST_PENALTY) * scale)[:, None]
        self._penalty = np.maximum(wanted, PENALTY_KEPT * self._penalty)


def _outer(weights: Floats, left: Floats, right: Floats) -> Floats:
    """Return the weighted sum over the rows of their outer products: (n, K, K)."""
    return left.swapaxes(1, 2) @ (weights[:, :, None] * right)

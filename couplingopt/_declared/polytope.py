"""The probabilities that linear constraints allow.

As Σp = 1, every linear constraint can be written without a constant: g·p ≤ 0 or
g·p = 0, where g holds its values at the simplex's corners.
"""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.special import softmax

from .._base.arrays import Floats, Indices, Mask

# HiGHS's tightest tolerances.
LP_OPTIONS = {
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
}
# Constraints that miss each other by more than this do not do so by rounding.
_ROUNDED_APART = 1e-14
_LEAST_CEILING = 1e-140
# The user's own arithmetic can leave a row's constant this far out. Loosened by one of
# the widths, such rows leave a sliver that HiGHS can see, and no other row is as near.
_MISSTATED, _SLIVER_WIDTHS = 1e-12, (1e-8, 1e-6, 1e-10)
START_DEPTH = 0.9  # a start lies at most this share of the way to the boundary
UNDECIDED = (
    "The constraints are too badly scaled to tell whether any probabilities satisfy "
    "them. Loosen the most extreme bound or ratio."
)


class Infeasible(ValueError):
    """No probabilities satisfy the constraints."""

    def __init__(
        self,
        message: str = "The constraints are infeasible: no probabilities, which are "
        "non-negative and sum to 1, satisfy them all. Remove or loosen one.",
    ) -> None:
        super().__init__(message)


class Interior(NamedTuple):
    """A point (K,) well inside, and the rows that every allowed p meets exactly.

    The point is zero at the labels that the constraints force to zero.
    """

    centre: Floats
    is_tight: Mask


class Polytope:
    """The p with ``rows @ p <= 0``, and ``== 0`` where ``is_equality``.

    Each row is scaled to a range of 1, so that ``p["a"] <= 0.3`` gives p_a − 0.3.
    """

    def __init__(self, rows: Floats, is_equality: Mask) -> None:
        high, low = rows.max(axis=1, initial=0.0), rows.min(axis=1, initial=0.0)
        matters = (high > 0) | (is_equality & (low < 0))
        self.rows = rows[matters] / (high - low)[matters, None]
        self.is_equality = is_equality[matters]
        self.n_labels = rows.shape[1]

    def on(self, labels: Indices) -> "Polytope":
        """Return the constraints on these labels, all the others being zero."""
        return Polytope(self.rows[:, labels], self.is_equality)

    def with_rows(self, more: Floats) -> "Polytope":
        """Add inequalities, skipping any with a NaN."""
        more = more[np.isfinite(more).all(axis=1)]
        is_equality = np.append(self.is_equality, np.zeros(len(more), dtype=bool))
        return Polytope(np.vstack([self.rows, more]), is_equality)

    def values(self, p: Floats) -> tuple[Floats, Floats]:
        """Return each row's value at (n, K) points, and the size of its terms."""
        # Unlike a matrix product, this sums alike whatever the number of samples.
        points = p[:, None, :]
        return np.vecdot(points, self.rows), np.vecdot(points, np.abs(self.rows))

    def excess(self, values: Floats) -> Floats:
        """Turn the rows' (n, R) values into the amounts by which they are broken."""
        return np.where(self.is_equality, np.abs(values), values)

    @property
    def inequalities(self) -> Floats:
        """The rows, with each equality in both directions."""
        return np.vstack([self.rows, -self.rows[self.is_equality]])

    @property
    def is_convex_in_logs(self) -> bool:
        """Whether each row bounds one label from below by a sum of others."""
        positive, negative = ((sign * self.rows > 0).sum(1) == 1 for sign in (1, -1))
        return bool((negative & (positive | ~self.is_equality)).all())

    @cached_property
    def support(self) -> Indices:
        """The labels that can have a positive probability; raises if none can."""
        return np.flatnonzero(self.interior.centre)

    @cached_property
    def basis(self) -> Floats:
        """Orthonormal columns that span the moves that keep Σp and the tight rows."""
        fixed = np.vstack([np.ones(self.n_labels), self.rows[self.interior.is_tight]])
        return linalg.null_space(fixed, rcond=1e-12)

    @cached_property
    def directions(self) -> Floats:
        """The (K, K) projection onto those moves."""
        return self.basis @ self.basis.T

    def toward(self, p: Floats, share: float) -> Floats:
        """Go from the centre toward (n, K) points, at most a share of the way out."""
        centre, is_tight = self.interior
        move = np.vecdot((p - centre)[:, None, :], self.directions)
        loose = self.rows[~is_tight]
        slack = (-loose @ centre).clip(1e-300)
        rates = [-move / centre, np.vecdot(move[:, None, :], loose) / slack]
        fastest = np.hstack(rates).max(axis=1, keepdims=True)
        return centre + move * (share / np.maximum(fastest, share))

    def start(self, log_start: Floats | None) -> Floats:
        """Return (n or 1, K) points strictly inside, toward any given log p."""
        if log_start is None:
            return self.interior.centre[None]
        return self.toward(softmax(log_start, axis=1), START_DEPTH)

    def reconciled(self) -> "Polytope":
        """Make rows meet that cross by rounding, and so leave nothing or force zeros.

        p₀ = 0.0005 and p₁ + p₂ = 0.9995 are such a pair.
        """
        n_positive = 0
        with suppress(ValueError):
            n_positive = len(self.support)
        for width in _SLIVER_WIDTHS if n_positive < self.n_labels else ():
            with suppress(ValueError):
                if len((moved := self._through_sliver(width)).support) > n_positive:
                    return moved
        return self

    def _through_sliver(self, width: float) -> "Polytope":
        """Loosen the rows, then move those that are close through one point."""
        rows, sides = self.rows, self.inequalities
        loose = Polytope(sides - width * (sides != 0), np.zeros(len(sides), dtype=bool))
        p = loose.interior.centre
        is_close = rows @ p > -4 * width
        fixed = np.vstack([np.ones(len(p)), rows[is_close]])
        miss = fixed @ p - np.eye(1, len(fixed))[0]
        p = p - np.linalg.lstsq(fixed, miss, rcond=1e-10)[0]
        p[p < _ROUNDED_APART] = 0
        in_row = is_close[:, None] & (rows != 0)
        shift = in_row * (rows @ p / (in_row @ p).clip(1e-200))[:, None]
        if np.abs(shift).max() > _MISSTATED:
            raise Infeasible
        return Polytope(rows - shift, self.is_equality)

    @cached_property
    def interior(self) -> Interior:
        """Find the relative interior, or raise :class:`Infeasible`."""
        rows, is_equality = self.rows, self.is_equality
        if not len(rows):
            return Interior(np.full(self.n_labels, 1 / self.n_labels), is_equality)
        # A row of one sign forces its labels to zero, however small its entries.
        one_signed = (rows >= 0).all(axis=1) | (rows <= 0).all(axis=1)
        if one_signed.any():
            return self._interior_on(~rows[one_signed].any(axis=0))
        # The solver ignores tiny entries, so measure each label against its ceiling.
        ceilings = _ceilings(self.inequalities)
        balanced = rows * ceilings
        balanced /= np.abs(balanced).max(axis=1, keepdims=True)
        is_tight = is_equality
        if (centre := _deepest_point(balanced, is_tight)) is None:
            can_be_positive, is_tight = _find_slack(balanced, is_equality)
            if not can_be_positive.all():
                return self._interior_on(can_be_positive)
            centre = _deepest_point(balanced, is_tight)
        if centre is None:
            raise Infeasible
        tight = balanced[is_tight] * centre
        centre *= 1 - np.linalg.lstsq(tight, tight.sum(axis=1), rcond=1e-12)[0]
        miss = np.abs(balanced[is_tight] @ centre).max(initial=0.0)
        if miss > _ROUNDED_APART or not centre.sum() > 0.5:
            raise Infeasible
        return Interior(centre * ceilings / (centre @ ceilings), is_tight)

    def _interior_on(self, kept: Mask) -> Interior:
        if not kept.any():
            raise Infeasible
        centre = np.zeros(self.n_labels)
        centre[kept] = self.on(np.flatnonzero(kept)).interior.centre
        return Interior(centre, np.abs(self.rows @ centre) <= _ROUNDED_APART)


def log_ratios(rows: Floats, p: Floats) -> tuple[Floats, Floats]:
    """Return each row's log(positive terms / negative terms), and slopes in log p."""
    above, below = rows.clip(0) * p, (-rows).clip(0) * p
    upper, lower = above.sum(axis=1), below.sum(axis=1)
    return np.log(upper / lower), above / upper[:, None] - below / lower[:, None]


def _ceilings(rows: Floats) -> Floats:
    """Return upper bounds on p, passed along chains of inequalities such as ratios."""
    ceilings, (row, label) = np.ones(rows.shape[1]), np.nonzero(rows > 0)
    for _ in range(len(ceilings)):
        room, lower = (-rows).clip(0) @ ceilings, ceilings.copy()
        np.minimum.at(lower, label, room[row] / rows[row, label])
        if (lower >= 0.9 * ceilings).all():
            break
        ceilings = lower.clip(_LEAST_CEILING)
    return ceilings


def _deepest_point(rows: Floats, is_tight: Mask) -> Floats | None:
    """Return the p whose least entry or slack is largest; None if that is zero."""
    fit = optimize.linprog(
        np.ones(rows.shape[1]),
        rows[~is_tight],
        np.full((~is_tight).sum(), -1.0),
        rows[is_tight],
        np.zeros(is_tight.sum()),
        bounds=(1, None),
        options=LP_OPTIONS,
    )
    return fit.x / fit.x.sum() if fit.status == 0 else None


def _find_slack(rows: Floats, is_equality: Mask) -> tuple[Mask, Mask]:
    """Return the labels that can be positive, and the rows that can have no slack.

    The constraints allow any multiple of p, so one point has an entry or a slack of 1
    wherever any point has more than 0.
    """
    size = rows.shape[1]
    sides = np.vstack([-np.eye(size), rows[~is_equality]])
    fit = optimize.linprog(
        np.append(np.zeros(size), -np.ones(len(sides))),
        np.hstack([sides, np.eye(len(sides))]),
        np.zeros(len(sides)),
        np.pad(rows[is_equality], ((0, 0), (0, len(sides)))),
        np.zeros(is_equality.sum()),
        bounds=[(0, None)] * size + [(0, 1)] * len(sides),
        options=LP_OPTIONS,
    )
    if fit.status != 0:
        raise ValueError(UNDECIDED)
    has_slack, is_tight = fit.x[size:] > 0.5, is_equality.copy()
    is_tight[~is_equality] = ~has_slack[size:]
    return has_slack[:size], is_tight

"""The user's constraints on p: read once, checked, and kept as arrays if linear."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from .._base.arrays import Floats, Indices, Mask
from .._base.conic import CVXPY_LOCK, conic_settings, try_solve, value_of
from .._base.precision import ROUNDING
from .polytope import Infeasible, Polytope
from .statements import ConstraintFunction, Curved, call_constraints

if TYPE_CHECKING:
    import cvxpy

__all__ = ["Constraints", "ConstraintsArgument", "Infeasible", "read_constraints"]

# How far a conic solver's or SciPy's answer may break a constraint.
FEASIBILITY = 1e-8
# A slack below this share of a constraint's terms is a solver's error.
_NO_SLACK = 1e-7


class StoredConstraints(TypedDict):
    """Linear constraints in a pickle: the arguments of :class:`Polytope`."""

    rows: Floats
    is_equality: Mask


ConstraintsArgument = ConstraintFunction | StoredConstraints | None


class Constraints:
    """The linear constraints, and any others."""

    def __init__(self, linear: Polytope, curved: Curved | None = None) -> None:
        self.linear, self.curved = linear, curved

    @classmethod
    def none(cls, n_labels: int) -> Constraints:
        """Return the whole simplex."""
        return cls(Polytope(np.empty((0, n_labels)), np.empty(0, dtype=bool)))

    @property
    def argument(self) -> ConstraintFunction | StoredConstraints:
        """What states these constraints again."""
        if self.curved:
            return self.curved.function
        return {"rows": self.linear.rows, "is_equality": self.linear.is_equality}

    def __str__(self) -> str:
        count = len(self.linear.rows)
        linear = f"{count} linear constraint{'s' * (count != 1)}"
        return "convex constraints" if self.curved else linear

    def on(self, labels: Indices) -> Constraints:
        """Return the constraints on these labels, all the others being zero."""
        return Constraints(
            self.linear.on(labels), self.curved and self.curved.on(labels)
        )

    def violation(self, p: Floats) -> Floats:
        """Return the most by which each of (n, K) points breaks a constraint."""
        excess = self.linear.excess(self.linear.values(p)[0])
        return np.maximum(excess.max(axis=1, initial=0.0), self._most_curved(p))

    def hold(self, p: Floats) -> Mask:
        """Tell which points satisfy the constraints, among their rarest labels too."""
        values, sizes = self.linear.values(p)
        linear = (self.linear.excess(values) <= ROUNDING * sizes).all(axis=1)
        return linear & (self._most_curved(p) <= 0)

    def active(self, p: Floats) -> Mask:
        """Tell which linear constraints have no slack at each point: (n, R)."""
        values, sizes = self.linear.values(p)
        return (values >= -_NO_SLACK * sizes) | self.linear.is_equality

    def curved_bind(self, p: Floats) -> Mask:
        """Tell at which points a constraint that is not linear has no slack."""
        return self._most_curved(p) >= -_NO_SLACK

    def _most_curved(self, p: Floats) -> Floats:
        if self.curved is None:
            return np.full(len(p), -np.inf)
        values = self.curved.values
        return np.array([np.nan if np.isnan(x).any() else values(x).max() for x in p])

    def for_cvxpy(
        self, p: cvxpy.Expression, margin: object = 0
    ) -> list[cvxpy.Constraint]:
        """State the constraints for p. Solve under ``CVXPY_LOCK``."""
        rows, equal = self.linear.rows, self.linear.is_equality
        stated = self.curved.for_cvxpy(p, margin) if self.curved else []
        if equal.any():
            stated.append(rows[equal] @ p == 0)
        if not equal.all():
            stated.append(rows[~equal] @ p <= 0)
        return stated

    def for_cvxpy_in_logs(self, theta: cvxpy.Expression) -> list[cvxpy.Constraint]:
        """State constraints that are convex in logs, for p = softmax(θ)."""
        import cvxpy as cp

        stated = []
        for row, equal in zip(self.linear.rows, self.linear.is_equality, strict=True):
            lower, upper = np.flatnonzero(row > 0), row.argmin()
            terms = theta[lower] + np.log(row[lower] / -row[upper])
            total = terms[0] if len(lower) == 1 else cp.log_sum_exp(terms)
            stated.append(total == theta[upper] if equal else total <= theta[upper])
        return stated

    def toward(self, p: Floats, share: float) -> Floats:
        """Go from inside toward (n, K) points, at most a share of the way out."""
        inside = self.linear.toward(p, share)
        if self.curved is None:
            return inside
        return np.array([self.curved.toward(self.centre, x, share) for x in inside])

    @cached_property
    def centre(self) -> Floats:
        """A point well inside the constraints; raises :class:`Infeasible` if none."""
        inside = self.linear.interior.centre
        if self.curved is None or self.curved.values(inside).max() < -1e-3:
            return inside
        import cvxpy as cp

        p, margin = cp.Variable(len(inside), nonneg=True), cp.Variable()
        limits = [cp.sum(p) == 1, p >= margin * inside, *self.for_cvxpy(p, margin)]
        problem = cp.Problem(cp.Maximize(margin), limits)
        with CVXPY_LOCK:
            for arguments in conic_settings(100_000):
                if try_solve(problem, arguments):
                    found = np.where(inside > 0, value_of(p), 0)
                    if self.violation(found[None])[0] <= FEASIBILITY:
                        return found / found.sum()
                if problem.status in (cp.INFEASIBLE, cp.OPTIMAL):
                    break
        raise Infeasible


def read_constraints(
    argument: ConstraintFunction | StoredConstraints, labels: Sequence[Hashable]
) -> Constraints:
    """Call the user's function once, and refuse constraints that nothing satisfies."""
    if isinstance(argument, dict) and argument.keys() == {"rows", "is_equality"}:
        constraints = Constraints(Polytope(**argument))
    elif callable(argument):
        found = call_constraints(argument, labels)
        curved = Curved(argument, labels, found) if found.convex else None
        constraints = Constraints(Polytope(found.rows, found.is_equality), curved)
    else:
        raise ValueError(
            "constraints must be a function of p that returns cvxpy constraints, as in "
            f'lambda p: [p["cat"] >= p["dog"]]; got a {type(argument).__name__}.'
        )
    try:
        _ = constraints.centre
    except Infeasible:
        raise Infeasible(
            "The constraints are infeasible: no probabilities, which are non-negative "
            "and sum to 1, satisfy them all. Remove or loosen one."
        ) from None
    return constraints

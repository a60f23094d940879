"""Convex constraints that are not linear, which stay cvxpy expressions."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence
from threading import RLock
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import optimize, sparse

from .._base.arrays import Floats, Indices
from .statements import ConstraintFunction, Statements, call_constraints

if TYPE_CHECKING:
    import cvxpy

# An expression holds its variable's value, so threads must take turns with it.
CVXPY_LOCK = RLock()
# cvxpy gives an entropy or a root no slope at all if one of its entries is 0.
_NEARLY_ZERO = 1e-200


def value_of(expression: cvxpy.Expression) -> Floats:
    """Return an expression's value as a flat array; NaN if it has none."""
    return np.asarray(expression.value, dtype=float).ravel()


def jacobian(expression: cvxpy.Expression, variable: cvxpy.Variable) -> Floats:
    """Return subgradients at the variable's value, one a row; NaN if there are none."""
    shape = variable.size, expression.size
    try:
        with np.errstate(all="ignore"):
            found = expression.grad.get(variable, np.zeros(shape))
    except NotImplementedError:
        found = None
    if found is None:
        return np.full(shape[::-1], np.nan)
    return np.reshape(found.toarray() if sparse.issparse(found) else found, shape).T


class Curved:
    """Constraints f(p) ≤ 0, for a p over some of the labels, the others being zero."""

    def __init__(
        self,
        function: ConstraintFunction,
        labels: Sequence[Hashable],
        statements: Statements,
    ) -> None:
        self.function, self._labels = function, labels
        self._places = np.arange(len(labels))
        self._statements: Statements | None = statements

    def __getstate__(self) -> dict[str, object]:
        # cvxpy numbers its variables by process, so an expression must not travel.
        return vars(self) | {"_statements": None}

    @property
    def _stated(self) -> Statements:
        with CVXPY_LOCK:
            if self._statements is None:
                self._statements = call_constraints(self.function, self._labels)
            return self._statements

    def on(self, labels: Indices) -> Self:
        """Return the constraints on these labels, all the others being zero."""
        fewer = copy.copy(self)
        fewer._places, fewer._statements = self._places[labels], self._statements
        return fewer

    def for_cvxpy(
        self, p: cvxpy.Expression, margin: object = 0
    ) -> list[cvxpy.Constraint]:
        """State the constraints for p. Solve under :data:`CVXPY_LOCK`."""
        spread = sparse.eye_array(len(self._labels), format="csc")[:, self._places]
        link = self._stated.variable == spread @ p
        return [link, *(each + margin <= 0 for each in self._stated.convex)]

    @np.errstate(all="ignore")
    def values(self, p: Floats) -> Floats:
        """Return f at one point, which is infinite outside f's domain."""
        with CVXPY_LOCK:
            self._move_to(p)
            stated = self._stated
            found = [
                value_of(f) + (0 if all(d.value(1e-12) for d in domain) else np.inf)
                for f, domain in zip(stated.convex, stated.domains, strict=True)
            ]
        return np.nan_to_num(np.concatenate(found), nan=np.inf, posinf=np.inf)

    def tangents(self, p: Floats) -> Floats:
        """Return each f's tangent at one point, by its values at the corners: (R, K).

        A row is NaN where cvxpy has no subgradient.
        """
        with CVXPY_LOCK:
            values, variable = self.values(p), self._stated.variable
            self._move_to(p, _NEARLY_ZERO)
            slopes = np.vstack([jacobian(f, variable) for f in self._stated.convex])
        slopes = slopes[:, self._places]
        return slopes + (values - slopes @ p)[:, None]

    def toward(self, centre: Floats, p: Floats, share: float) -> Floats:
        """Return p if it is allowed, else go a share of the way out toward it."""

        def worst(length: float) -> float:
            return min(self.values(centre + length * (p - centre)).max(), 1e6)

        if worst(1.0) <= 0:
            return p
        if worst(0.0) >= 0:
            return centre
        return centre + share * optimize.brentq(worst, 0, 1, disp=False) * (p - centre)

    def _move_to(self, p: Floats, others: float = 0.0) -> None:
        whole = np.full(len(self._labels), others)
        whole[self._places] = p.clip(0)
        self._stated.variable.value = whole

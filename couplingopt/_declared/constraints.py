"""The user's constraints on p: read once, checked, and kept as arrays if linear.

The others stay cvxpy expressions.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, NoReturn, Self, TypedDict

import numpy as np
from scipy import optimize, sparse

from .._base.arrays import Floats, Indices, Mask
from .._base.conic import CVXPY_LOCK, conic_settings, try_solve, value_of
from .._base.messages import listing
from .._base.precision import ROUNDING
from .polytope import Infeasible, Polytope

if TYPE_CHECKING:
    import cvxpy

# How far a conic solver's or SciPy's answer may break a constraint.
FEASIBILITY = 1e-8
# A slack below this share of a constraint's terms is a solver's error.
_NO_SLACK = 1e-7
_EXAMPLE = 'constraints=lambda p: [p["cat"] >= p["dog"]]'
# cvxpy gives an entropy or a root no slope at all if one of its entries is 0.
_NEARLY_ZERO = 1e-200


class Probabilities:
    """The p that ``constraints`` receives: cvxpy expressions, indexed by label."""

    def __init__(self, variable: cvxpy.Variable, labels: Sequence[Hashable]) -> None:
        self.labels = tuple(labels)
        self._variable = variable
        self._positions = {label: place for place, label in enumerate(labels)}

    def __getitem__(self, key: Hashable | Iterable[Hashable]) -> cvxpy.Expression:
        if isinstance(key, slice):
            if key != slice(None):
                raise ValueError(
                    "p is indexed by label, so it takes no slice but p[:]. List the "
                    "labels instead, as in p[['cat', 'dog']]."
                )
            return self._variable
        if isinstance(key, str | bytes) or not isinstance(key, Iterable):
            return self._variable[self._position(key)]
        if not (positions := [self._position(label) for label in key]):
            raise ValueError("The constraints index p with no labels. Name some.")
        return self._variable[positions]

    def _position(self, label: Hashable) -> int:
        # True and False would pass for the labels 1 and 0.
        is_flag = isinstance(label, bool | np.bool_)
        place = self._positions.get(label) if isinstance(label, Hashable) else None
        if place is None or (is_flag and not isinstance(self.labels[place], bool)):
            raise ValueError(
                f"The constraints name an unknown label, {label!r}. The labels are "
                f"{listing(self.labels)}."
            )
        return place

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"<p, indexed by the labels {listing(self.labels)}>"

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise ValueError(
            "Index p before using it: p['cat'] for one label, p[['cat', 'dog']] for "
            "several, or p[:] for all. p.labels lists them."
        )

    __array__ = __iter__ = __le__ = __ge__ = __eq__ = __neg__ = _refuse
    __add__ = __sub__ = __mul__ = __matmul__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rmatmul__ = _refuse


ConstraintFunction = Callable[
    [Probabilities], "cvxpy.Constraint | Iterable[cvxpy.Constraint]"
]


class StoredConstraints(TypedDict):
    """Linear constraints in a pickle: the arguments of :class:`Polytope`."""

    rows: Floats
    is_equality: Mask


ConstraintsArgument = ConstraintFunction | StoredConstraints | None


class Constraints:
    """The linear constraints, and any others."""

    def __init__(self, linear: Polytope, curved: Curved | None = None) -> None:
        self.linear, self.curved = linear, curved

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

    def are_met(self, p: Floats) -> Mask:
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


class Curved:
    """Constraints f(p) ≤ 0, for a p over some of the labels, the others being zero."""

    def __init__(
        self,
        function: ConstraintFunction,
        labels: Sequence[Hashable],
        statements: _Statements,
    ) -> None:
        self.function, self._labels = function, labels
        self._places = np.arange(len(labels))
        self._statements: _Statements | None = statements

    def __getstate__(self) -> dict[str, object]:
        # cvxpy numbers its variables by process, so an expression must not travel.
        return vars(self) | {"_statements": None}

    @property
    def _stated(self) -> _Statements:
        with CVXPY_LOCK:
            if self._statements is None:
                self._statements = _call_constraints(self.function, self._labels)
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


def read_constraints(
    argument: ConstraintFunction | StoredConstraints, labels: Sequence[Hashable]
) -> Constraints:
    """Call the user's function once, and refuse constraints that nothing satisfies."""
    if isinstance(argument, dict) and argument.keys() == {"rows", "is_equality"}:
        constraints = Constraints(Polytope(**argument))
    elif callable(argument):
        found = _call_constraints(argument, labels)
        curved = Curved(argument, labels, found) if found.convex else None
        constraints = Constraints(Polytope(found.rows, found.is_equality), curved)
    else:
        raise ValueError(
            "constraints must be a function of p that returns cvxpy constraints, as in "
            f'lambda p: [p["cat"] >= p["dog"]]; got a {type(argument).__name__}.'
        )
    _ = constraints.centre  # raises if there is none
    return constraints


class _Statements(NamedTuple):
    """The linear constraints as in :class:`Polytope`, and the others as f(p) ≤ 0."""

    rows: Floats
    is_equality: Mask
    variable: cvxpy.Variable
    convex: list[cvxpy.Expression]
    # Outside these an f's value is not meant: inv_pos(−1) evaluates to −1, for one.
    domains: list[list[cvxpy.Constraint]]


def _call_constraints(
    function: ConstraintFunction, labels: Sequence[Hashable]
) -> _Statements:
    """Call the function, and refuse anything but convex constraints on p."""
    import cvxpy as cp

    variable = cp.Variable(len(labels), name="p", nonneg=True)
    linear, is_equality, convex = [], [], []
    for constraint in _flatten(function(Probabilities(variable, labels))):
        _check(constraint, variable)
        expression, equal = _at_most_zero(constraint)
        if expression.is_affine():
            linear.append(expression)
            is_equality += [equal] * expression.size
        else:
            convex.append(cp.vec(with_subgradients(expression), order="F"))
    rows = _corner_values(linear, variable)
    equalities = np.array(is_equality, dtype=bool)
    # p ≤ inf says nothing.
    vacuous = np.isneginf(rows).all(axis=1) & ~equalities
    if not np.isfinite(rows[~vacuous]).all():
        raise ValueError("A constraint holds NaN or infinity. Use finite numbers.")
    domains = [[d for d in each.domain if not _is_assured(d)] for each in convex]
    return _Statements(rows[~vacuous], equalities[~vacuous], variable, convex, domains)


def with_subgradients(expression: cvxpy.Expression) -> cvxpy.Expression:
    """Restate each maximum norm, for which cvxpy has no subgradient."""
    import cvxpy as cp
    from cvxpy.atoms.atom import Atom

    if not isinstance(expression, Atom) or cp.norm_inf not in expression.atoms():
        return expression
    restated = expression.copy([with_subgradients(each) for each in expression.args])
    if not isinstance(restated, cp.norm_inf):
        return restated
    return cp.max(cp.abs(restated.args[0]), restated.axis, restated.keepdims)


def _is_assured(limit: cvxpy.Constraint) -> bool:
    """Tell whether a limit of a domain follows from p ≥ 0."""
    import cvxpy as cp

    return isinstance(limit, cp.constraints.Inequality) and limit.expr.is_nonpos()


def _flatten(returned: object) -> Iterator[cvxpy.Constraint]:
    import cvxpy as cp

    if isinstance(returned, cp.Constraint):
        yield returned
    elif isinstance(returned, Iterable) and not isinstance(
        returned, str | cp.Expression
    ):
        for item in returned:
            yield from _flatten(item)
    else:
        raise ValueError(
            f"constraints must return cvxpy constraints on p, as in {_EXAMPLE}, but "
            f"it gave {returned!r}."
        )


def _check(constraint: cvxpy.Constraint, variable: cvxpy.Variable) -> None:
    if any(other is not variable for other in constraint.variables()):
        raise ValueError(
            f"The constraint {constraint} has a variable other than p. Write it with "
            "p alone; cvxpy's atoms bring the extra variables that they need."
        )
    if any(parameter.value is None for parameter in constraint.parameters()):
        raise ValueError(
            f"The constraint {constraint} has a parameter without a value. Give it one."
        )
    if not constraint.is_dcp():
        raise ValueError(
            f"The constraint {constraint} is not convex by cvxpy's rules (DCP). Use "
            "convex <= concave, or affine == affine. Multiply a ratio out: "
            "p['a'] <= 2 * p['b']."
        )


def _at_most_zero(constraint: cvxpy.Constraint) -> tuple[cvxpy.Expression, bool]:
    """Return a convex expression that must be at most 0, and if it must equal 0."""
    import cvxpy as cp
    from cvxpy.constraints import PSD, SOC, Equality, Inequality, NonNeg, Zero

    if isinstance(constraint, Inequality | Equality | Zero):
        return constraint.expr, not isinstance(constraint, Inequality)
    if isinstance(constraint, NonNeg):
        return -constraint.expr, False
    if isinstance(constraint, PSD):
        return cp.lambda_max(-(constraint.expr + constraint.expr.T) / 2), False
    if isinstance(constraint, SOC):
        radius, vectors = constraint.args
        axis = constraint.axis if vectors.ndim > 1 else None
        return cp.norm(vectors, 2, axis=axis) - radius, False
    raise ValueError(
        f"A {type(constraint).__name__} constraint cannot be used. State it with <=, "
        ">= or ==, and cvxpy's atoms."
    )


def _corner_values(affine: list[cvxpy.Expression], variable: cvxpy.Variable) -> Floats:
    """Evaluate the expressions at each corner of the simplex: (R, K)."""

    def at(point: Floats) -> Floats:
        variable.value = point
        return np.concatenate(
            [[], *(np.asarray(each.value).ravel() for each in affine)]
        )

    rows = np.column_stack([at(corner) for corner in np.eye(variable.size)])
    # (0.1 + 0.2)·p ≤ 0.3 must not leave a stray entry.
    rows[np.abs(rows) < ROUNDING * np.abs(at(np.zeros(variable.size)))[:, None]] = 0
    return rows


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

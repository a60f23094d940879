"""Calling the user's ``constraints``, and sorting what it returns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import numpy as np

from .._base.arrays import Floats, Mask
from .._base.messages import listing
from .._base.precision import ROUNDING

if TYPE_CHECKING:
    import cvxpy

_EXAMPLE = 'constraints=lambda p: [p["cat"] >= p["dog"]]'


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


class Statements(NamedTuple):
    """The linear constraints as in :class:`Polytope`, and the others as f(p) ≤ 0."""

    rows: Floats
    is_equality: Mask
    variable: cvxpy.Variable
    convex: list[cvxpy.Expression]
    # Outside these an f's value is not meant: inv_pos(−1) evaluates to −1, for one.
    domains: list[list[cvxpy.Constraint]]


def call_constraints(
    function: ConstraintFunction, labels: Sequence[Hashable]
) -> Statements:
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
    return Statements(rows[~vacuous], equalities[~vacuous], variable, convex, domains)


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

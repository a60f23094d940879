"""A problem as the user gets it for cvxpy, which this module loads."""

import cvxpy as cp
import numpy as np

from .._base.arrays import Indices
from .._declared.constrained import Constrained
from .._engine.rule import (
    CvxpyForm,
    Objective,
    Rule,
    convex_choices,
    cvxpy_variable,
    sum_rule,
)
from .plain_problem import Problem

_LOG_OF_ZERO = -800.0  # its exponential is exactly 0 in floating point
_NOT_IN_P = (
    "KL on pairs is not convex in p, so the variable is 'log_strength', whose softmax "
    "is p. To constrain p itself, use rule='quadratic' or AlphaDivergence(-1, "
    "mass_weighted=True), which are convex in p on every code."
)


class _Variables(dict[str, cp.Variable]):
    def __missing__(self, name: str) -> cp.Variable:
        raise KeyError(_NOT_IN_P if name == "probability" else name)


class _ProblemInLogs(cp.Problem):
    """Says why there is no p, to a user who asks for it."""

    @property
    def var_dict(self) -> dict[str, cp.Variable]:
        return _Variables(super().var_dict)


def cvxpy_problem(problem: Problem, shape: tuple[int, ...]) -> cp.Problem:
    """State every sample, in one variable of this shape that has every label."""
    if not problem.size:
        raise ValueError("The problem has no samples, so cvxpy cannot state it.")
    parts, size = list(problem.parts()), problem.code.n_labels
    open_parts = [part for _, part in parts if len(part.support) > 1]
    in_logs = _is_in_logs(open_parts or [problem], alone=len(shape) == 1)
    variable = cvxpy_variable(shape, in_logs)
    losses, constraints, is_zero = [], [], np.ones(variable.size, dtype=bool)

    def select(cells: Indices) -> cp.Expression:
        own: cp.Expression = variable
        if not np.array_equal(cells.ravel(), np.arange(variable.size)):
            own = cp.vec(variable, order="C")[cells.ravel()]
        return own if own.shape == cells.shape else cp.reshape(own, cells.shape, "C")

    for place, part in parts:
        cells = size * place.rows[:, None] + place.labels[:, part.support]
        is_zero[cells], x = False, select(cells)
        constraints.append(sum_rule(x, in_logs))
        if part.code.n_labels > 1:
            form = _with_constants(part, x, in_logs)
            losses.append(form.loss)
            constraints += form.constraints
    if is_zero.any():
        constraints.append(select(np.flatnonzero(is_zero)) == in_logs * _LOG_OF_ZERO)
    kind = _ProblemInLogs if in_logs else cp.Problem
    return kind(cp.Minimize(sum(losses[1:], *losses[:1])), constraints)


def _is_in_logs(parts: list[Problem], alone: bool) -> bool:
    """Choose the variable in which every part is convex, or refuse."""
    if not isinstance(rule := parts[0].rule, Objective):
        raise _cannot_state(rule, "is a formula")
    cases = [
        (p.rule, p.code._structure) for p in parts if isinstance(p.rule, Objective)
    ]
    if all(own.is_convex_in_p(structure) for own, structure in cases):
        return alone and all(own.prefers_logs(structure) for own, structure in cases)
    if all(own.is_convex_in_logs(structure) for own, structure in cases):
        return True
    where = "under these constraints" if rule.is_declared else "on this code"
    raise _cannot_state(rule, f"is not convex {where}")


def _cannot_state(rule: Rule, fault: str) -> ValueError:
    return ValueError(
        f"rule={rule.name!r} {fault}, so cvxpy cannot state it; {convex_choices()}."
    )


def _with_constants(part: Problem, x: cp.Expression, in_logs: bool) -> CvxpyForm:
    """State a part, in the labels that are not forced to zero, without parameters.

    cvxpy's time and memory are quadratic in their number.
    """
    rule, batch, constant = part.rule, part.batch(slice(0, part.size)), 0.0
    assert isinstance(rule, Objective)
    if isinstance(rule, Constrained) and rule.forces_zeros:
        centre = np.tile(rule.constraints.centre, (len(batch), 1))
        constant, reduction = (
            rule.loss(batch, centre).sum(),
            rule.reduced(batch.structure),
        )
        if len(reduction.labels) == 1:
            return CvxpyForm(cp.Constant(constant), [])
        rule, batch = reduction.rule, reduction.batch(batch)
        constant -= rule.loss(batch, centre[:, reduction.labels]).sum()
    loss, constraints, assign = rule.cvxpy_form(batch, x, in_logs)
    if assign is not None:
        assign(batch.r, batch.w[:, 0], rule.prior(x.shape[1]))
        loss = loss.tree_copy(
            {id(own): cp.Constant(own.value) for own in loss.parameters()}
        )
    return CvxpyForm(loss + np.nan_to_num(constant, posinf=0), constraints)

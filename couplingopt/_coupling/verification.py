"""Checking an answer independently: by its loss, by a reference solve, or in cvxpy."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .._base.arrays import Floats, Mask
from .._declared.constrained import constraints_of
from .._engine.batch import Batch
from .._engine.choices import Unidentified
from .._engine.plan import identified, normalised
from .._engine.rule import Formula, Objective, Rule
from .plain_problem import Problem
from .solving import run_plan

if TYPE_CHECKING:
    import cvxpy

# A probability this near to 0 counts as 0.
NEGLIGIBLE = 1e-6


def losses(problem: Problem, p: Floats) -> Floats:
    """Return the loss at (n, K) points; infinite for mass outside the candidates."""
    if not isinstance(problem.rule, Objective):
        return np.full(len(p), np.nan)
    loss = np.zeros(len(p))
    for place, part in problem.parts():
        own = place.by_label(p).clip(0)
        mass = own.sum(axis=1, keepdims=True)
        if part.code.n_labels > 1 and isinstance(part.rule, Objective):
            own = np.where(mass > 0, own, 1) / np.where(mass > 0, mass, own.shape[1])
            loss[place.rows] = part.map_batches(part.rule.loss, own)
        outside = p[place.rows].clip(0).sum(axis=1) - mass[:, 0]
        loss[place.rows[outside > NEGLIGIBLE]] = np.inf
    loss[np.isnan(p).any(axis=1)] = np.nan
    return loss.clip(problem.rule.least_loss)


def reference_solver(problem: Problem, solver: str) -> str:
    """Check the choice of solver. "auto" shares no arithmetic with the default one."""
    if solver not in ("auto", "cvxpy", "scipy"):
        raise ValueError(
            f"verify needs an independent solver: 'auto', 'cvxpy' or 'scipy', not "
            f"{solver!r}."
        )
    rule, structure = problem.rule, problem.code._structure
    if solver == "auto" and isinstance(rule, Formula):
        return "definition"
    if solver == "auto":
        is_taken = rule.default_solver(structure) == "cvxpy"
        solver = "cvxpy" if rule.is_convex(structure) and not is_taken else "scipy"
    return problem.plan(solver).solver.name


def verify(
    problem: Problem, claimed: Floats, solver: str, atol: float
) -> tuple[Floats, dict[str, Floats | Mask]]:
    """Solve every sample again, and compare the (n, K) claim with that.

    Returns
    -------
    reference : ndarray of shape (n, K)
    figures : dict
        The result's other variables, each of shape (n,).
    """
    reference, solved = np.zeros(claimed.shape), np.ones(problem.size, dtype=bool)
    outside = np.where(problem.masks(slice(0, problem.size)), 0, claimed)
    agreed = np.abs(outside).max(axis=1) <= atol
    for place, part in problem.parts():
        own = place.by_label(claimed)
        if part.code.n_labels == 1:
            place.put_by_label(reference, 1)
            agreed[place.rows] &= np.abs(own[:, 0] - 1) <= atol
            continue
        p, solved[place.rows] = _solve_again(part, own, solver)
        place.put_by_label(reference, p)
        agreed[place.rows] &= part.map_batches(
            partial(_agrees, part.rule, atol), own, p
        )
    figures = {
        "difference": np.abs(reference - claimed).max(axis=1),
        "verified": solved & agreed,
        "reference_converged": solved,
    }
    if constraints := constraints_of(problem.rule):
        figures["violation"] = constraints.violation(claimed)
    if not problem.rule.has_unique_minimiser:
        least = losses(problem, reference)
        figures["excess_loss"] = losses(problem, claimed) - least
    return reference, figures


def _solve_again(part: Problem, claimed: Floats, solver: str) -> tuple[Floats, Mask]:
    """Return the reference p, and where its solve succeeded."""
    if isinstance(part.rule, Formula):
        p = part.map_batches(partial(_by_definition, part.rule))
        return p, np.isfinite(p).all(axis=1)
    try:
        plan = part.plan(solver)
    except Unidentified:
        return np.full(claimed.shape, np.nan), np.zeros(part.size, dtype=bool)
    start = None
    if not part.rule.is_convex(plan.structure):
        # Where there are several minima, descending from the claimed one too keeps
        # SciPy from settling for a worse one. A wrong claim moves, or loses.
        start = np.nan_to_num(claimed, nan=0).clip(0, 1).reshape(*part.shape, -1)
    solution = run_plan(plan, part, start, also_search=True)
    return solution.probability, solution.converged


def _by_definition(rule: Formula, batch: Batch) -> Floats:
    structure = batch.structure
    reference = np.full((len(batch), structure.n_labels), np.nan)
    if rule.confounded(structure):
        return reference
    known = identified(rule, batch)
    for row in range(len(batch)) if known is None else np.flatnonzero(known):
        weights = batch.w[row, 0] / batch.w[row, 0].max()
        shares = rule.reference(structure.matrix, batch.r[row], weights)
        reference[row] = shares / shares.sum()
    return reference


def _agrees(
    rule: Rule, atol: float, batch: Batch, claimed: Floats, reference: Floats
) -> Mask:
    """Tell which (n, K) claims are feasible, and as good as the reference."""
    if rule.has_unique_minimiser:
        same = np.abs(claimed - reference).max(axis=1) <= atol
    else:
        total = claimed.sum(axis=1)
        same = (np.abs(total - 1) <= atol) & (claimed.min(axis=1) >= -atol)
        p = np.where(same[:, None], claimed.clip(0), reference)
        for rows, scaled, some, _ in normalised(rule, batch):
            assert isinstance(scaled, Objective)
            ours, theirs = (
                scaled.loss(some, q / q.sum(axis=1, keepdims=True)).real
                for q in (p[rows], reference[rows])
            )
            mean_weight = some.total_weight / some.structure.n_classifiers
            same[rows] &= ours - theirs <= atol * mean_weight
    if constraints := constraints_of(rule):
        same &= constraints.violation(claimed) <= atol
    return same


def cvxpy_problem(sample: Problem) -> cvxpy.Problem:
    """State one sample's problem, in a variable that has every label."""
    import cvxpy as cp

    ((place, part),) = sample.parts()
    size, kept = sample.code.n_labels, place.labels[0, part.support]
    dropped = np.setdiff1d(np.arange(size), kept)
    if part.code.n_labels == 1:
        # The whole problem says which variable to use, and refuses a formula.
        whole = sample.rule.cvxpy_problem(sample.batch(slice(0, 1))).var_dict
        in_logs = "log_strength" in whole
        lone = cp.Variable(1, name="log_strength" if in_logs else "probability")
        problem = cp.Problem(cp.Minimize(0), [lone == (0 if in_logs else 1)])
    else:
        problem = part.rule.cvxpy_problem(part.batch(slice(0, 1)))
    if not len(dropped):
        return problem
    in_logs = "log_strength" in problem.var_dict
    own = problem.var_dict["log_strength" if in_logs else "probability"]
    full = cp.Variable(size, name=own.name(), nonneg=not in_logs)
    substitute = {id(own): full[kept]}
    zero = -800.0 if in_logs else 0  # exp(−800) is exactly 0 in floating point
    return cp.Problem(
        problem.objective.tree_copy(substitute),
        [constraint.tree_copy(substitute) for constraint in problem.constraints]
        + [full[dropped] == zero],
    )

"""Checking an answer: by its loss, or against a reference from another solver.

A claim is *verified* if a minimiser lies within ``atol`` of it: the reference, or a
point that is proven to be as good. It is *rejected* if it is not allowed, or if the
reference is better. Otherwise the reference is at fault, and has not converged.

All this is judged where the terms that decide p are of a size near 1, so the verdict
does not depend on the scale of the weights, the loss or the constraints.
"""

from collections.abc import Collection

import numpy as np

from .._base.arrays import Floats, Mask
from .._base.messages import warn
from .._base.precision import ROUNDING
from .._declared.constrained import constraints_of
from .._declared.expressions import FEASIBILITY
from .._engine.batch import Batch
from .._engine.choices import Unidentified, able_solvers
from .._engine.plan import Plan, identified, is_unresolved, normalised
from .._engine.rule import Formula, Objective
from .plain_problem import Problem, SolveOptions

# A probability this near to 0 counts as 0.
NEGLIGIBLE = 1e-6
# A loss this near to the proven bound is as good as the least.
_TIE = 1e-11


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


def reference_solver(problem: Problem, solver: str, used: Collection[str]) -> str:
    """Check the choice of solver, and keep it from those that found the claim.

    If none is named, the claim is taken to be the default solver's.
    """
    if solver not in ("auto", "cvxpy", "scipy"):
        raise ValueError(
            f"verify needs an independent solver: 'auto', 'cvxpy' or 'scipy', not "
            f"{solver!r}."
        )
    rule, structure = problem.rule, problem.code._structure
    if solver == "auto" and isinstance(rule, Formula):
        return "definition"
    if solver != "auto" and problem.plan(SolveOptions(solver)).solver.name not in used:
        return solver
    able = set(able_solvers(rule, structure)) - set(
        used or [rule.default_solver(structure)]
    )
    others = [name for name in ("cvxpy", "scipy", "newton") if name in able]
    if not others:
        raise ValueError(
            "No solver but the result's own can take this problem, so there is no "
            "independent reference. The result's gap is its proof."
        )
    if solver != "auto":
        warn(
            f"solver={solver!r} found this result, and cannot check itself. The "
            f"reference is from {others[0]!r}."
        )
    return others[0]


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
        p, solved[place.rows], is_minimiser = _solve_again(part, own, solver, atol)
        place.put_by_label(reference, p)
        agreed[place.rows] &= is_minimiser
    figures = {
        "difference": np.abs(reference - claimed).max(axis=1),
        "verified": solved & agreed,
        "reference_converged": solved,
    }
    if constraints := constraints_of(problem.rule):
        figures["violation"] = constraints.violation(claimed)
    if not problem.rule.has_unique_minimiser:
        figures["excess_loss"] = losses(problem, claimed) - losses(problem, reference)
    return reference, figures


def _solve_again(
    part: Problem, claimed: Floats, solver: str, atol: float
) -> tuple[Floats, Mask, Mask]:
    """Return the reference p, where it converged, and where it bears the claim out."""
    if isinstance(rule := part.rule, Formula):
        p = part.map_batches(lambda batch: _by_definition(rule, batch))
        return p, np.isfinite(p).all(axis=1), np.abs(claimed - p).max(axis=1) <= atol
    p, (solved, agreed) = claimed * np.nan, np.zeros((2, part.size), dtype=bool)
    try:
        plan = part.plan(SolveOptions(solver))
    except Unidentified:
        return p, solved, agreed

    def work(block: slice, batch: Batch) -> None:
        for rows, scaled, some, _ in normalised(rule, batch):
            at = np.arange(block.start, block.stop)[rows]
            own = plan._replace(rule=scaled)
            p[at], solved[at], agreed[at] = _verdict(own, some, claimed[at], atol)

    part.for_each_batch(work, plan.batch_size())
    return p, solved, agreed


@np.errstate(invalid="ignore")
def _verdict(
    plan: Plan, batch: Batch, claimed: Floats, atol: float
) -> tuple[Floats, Mask, Mask]:
    """Do that for a batch whose weights are normalised."""
    rule, usable = plan.rule, np.nan_to_num(claimed).clip(0, 1)
    assert isinstance(rule, Objective)
    # Where there are several minima, descending from the claimed one too keeps the
    # reference from settling for a worse one. A wrong claim moves, or loses.
    start = None if rule.is_convex(plan.structure) else usable
    reference = plan.solve(batch, start, also_search=True)
    solved = reference.converged & ~is_unresolved(reference)
    others = {*able_solvers(rule, plan.structure)} - {plan.solver.name}
    if not solved.all() and "newton" in others:
        # Beside heavy terms rounding leaves no proof, but two methods can still agree.
        second = Plan(rule, plan.structure).solve(batch)
        apart = np.abs(second.probability - reference.probability).max(axis=1)
        solved |= second.converged & (apart <= NEGLIGIBLE)
    solved &= rule.is_feasible(reference.probability)
    agreed = np.abs(claimed - reference.probability).max(axis=1) <= atol
    differs = solved & ~agreed & np.isfinite(claimed).all(axis=1)
    for row in np.flatnonzero(differs).tolist():
        sample, p = batch.take([row]), usable[row] / usable[row].sum()
        radius = FEASIBILITY
        if not rule.has_unique_minimiser:
            p, radius = rule.best_near(sample, claimed[row], atol), 1.001 * atol
        if np.abs(p - claimed[row]).max() <= radius and rule.is_feasible(p[None]):
            least = reference.loss[row]
            excess = rule.loss(sample, p[None]).real[0] - least
            is_tie = excess + reference.gap[row] <= _TIE + 16 * ROUNDING * abs(least)
            agreed[row] = is_tie and not rule.has_unique_minimiser
            rounding = ROUNDING * (sample.total_weight[0] + abs(least))
            solved[row] = agreed[row] or excess > np.fmin(rounding, reference.gap[row])
    return reference.probability, solved, agreed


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

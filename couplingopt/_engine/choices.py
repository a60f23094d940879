"""The rules and solvers by name, and the refusal of one that does not suit."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np
from scipy.special import softmax

from .._base.messages import listing, option, worded
from .._base.status import Status
from .._codes.structure import Structure
from .batch import Batch
from .divergence import NAMED_ALPHAS, AlphaDivergence, Divergence, log_starts
from .formulas import LogOdds, Markov, Normalize, Pkpd, Vote
from .ikeda import em_step, iterate, mm_sweep
from .quadratic import Quadratic
from .references import CVXPY, SCIPY
from .rule import Formula, Objective, Rule, convex_choices
from .solver import Settings, Solution, Solver

RULES: dict[str, Rule] = {
    rule.name: rule
    for rule in (
        *(Divergence(AlphaDivergence(alpha)) for alpha in NAMED_ALPHAS),
        Quadratic(),
        Markov(),
        Pkpd(),
        LogOdds(),
        Vote(),
        Normalize(),
    )
}

# The kernels hold eight Hessians at a time: 128 MB at this size.
_MOST_HESSIAN_LABELS = 2000


def _solve_formula(rule: Formula, batch: Batch, settings: Settings) -> Solution:
    shares, n = np.ascontiguousarray(rule.shares(batch)), len(batch)
    loss, gap = np.full((2, n), np.nan)
    status = np.full(n, Status.CLOSED_FORM, dtype=np.int8)
    figures = loss, gap, np.zeros(n, dtype=np.int32), status
    if rule.in_logs:
        return Solution(softmax(shares, axis=1), *figures, log_shares=shares)
    return Solution(shares / shares.sum(axis=1, keepdims=True), *figures)


def _solve_by_newton(rule: Objective, batch: Batch, settings: Settings) -> Solution:
    """Run the rule's own method for the code."""
    method = rule.method(batch.structure)
    assert method is not None  # or the solver was refused
    solution = method.solve(batch, settings)
    if settings.history:
        # Solving again with each limit keeps the methods lean.
        history = np.full((len(batch), int(solution.n_iter.max()) + 1, 2), np.nan)
        for limit in range(history.shape[1]):
            rows = solution.n_iter >= limit
            so_far = method.solve(batch.take(rows), Settings(settings.tol, limit))
            history[rows, limit] = np.column_stack([so_far.loss, so_far.gap])
        solution.history = history
    return solution


NEWTON: Solver = Solver("newton", _solve_by_newton, log_starts)
_SOLVERS = {
    solver.name: solver
    for solver in (
        Solver("closed_form", _solve_formula, log_starts),
        NEWTON,
        Solver("em", partial(iterate, em_step), log_starts, 1e-9, 50_000),
        Solver("mm", partial(iterate, mm_sweep), log_starts, 1e-12, 10_000),
        CVXPY,
        SCIPY,
    )
}


class Unidentified(ValueError):
    """The code cannot determine the probabilities."""


def check_rule(
    rule: Rule,
    structure: Structure,
    labels: Sequence[Hashable],
    must_identify: bool = True,
) -> None:
    """Refuse a rule that is not defined on the code, or a code too weak for it."""
    if needed := rule.needs(structure):
        others = [name for name, other in RULES.items() if not other.needs(structure)]
        raise ValueError(
            f"{option('rule', rule.name)} needs {needed}. For this code use one of "
            f"{listing(others, len(others))}."
        )
    if (
        must_identify
        and not rule.has_full_prior
        and (groups := rule.confounded(structure))
    ):
        named = [f"({listing(labels[i] for i in group)})" for group in groups[:8]]
        fault = (
            f"no classifier links these groups of labels: {', '.join(named)}"
            if len(groups) > 1
            else f"it leaves the shares of these labels open: {named[0]}"
        )
        prior = worded(
            python="AlphaDivergence(alpha, pseudocount=0.01)",
            command="--pseudocount 0.01",
        )
        raise Unidentified(
            f"The code cannot separate its labels: {fault}. Add classifiers that "
            f"compare them, or use {prior}."
        )


def check_differentiable(rule: Rule, structure: Structure | None = None) -> None:
    """Refuse a rule that has no gradient: on this code, or else on any."""
    has_gradient = rule.has_gradient
    if structure is not None and isinstance(rule, Objective):
        has_gradient = has_gradient and rule.method(structure) is not None
    if not has_gradient:
        able = [name for name, other in RULES.items() if other.has_gradient]
        raise ValueError(
            f"rule={rule.name!r} has no gradient. Use one of "
            f"{listing(able, len(able))}, or an AlphaDivergence."
        )


def choose_solver(name: object, rule: Rule, structure: Structure) -> Solver:
    """Return the named solver, or refuse it and name those that can do the problem."""
    if not isinstance(name, str) or (name != "auto" and name not in _SOLVERS):
        raise ValueError(f"Unknown solver {name!r}. Use 'auto', {listing(_SOLVERS)}.")
    if name == "auto":
        name = rule.default_solver(structure)
    if obstacle := _obstacle(name, rule, structure):
        able = able_solvers(rule, structure)
        able = ["auto"] * (rule.default_solver(structure) in able) + able
        advice = f"Use one of {listing(able)}." if able else "Use another code or rule."
        # A name such as "alpha=0.3" is no value of the flag.
        the_rule = worded(python="rule=", command="the rule ") + repr(rule.name)
        raise ValueError(
            f"{option('solver', name)} cannot solve {the_rule} on this code: "
            f"{obstacle}. {advice}"
        )
    return rule.adapt(_SOLVERS[name], structure)


def able_solvers(rule: Rule, structure: Structure) -> list[str]:
    """Name the solvers that can do the problem."""
    return [name for name in _SOLVERS if not _obstacle(name, rule, structure)]


def _obstacle(name: str, rule: Rule, structure: Structure) -> str | None:
    """Say what keeps the named solver from the problem, if anything."""
    if own := rule.obstacle(name):
        return own
    if not _meets_need(name, rule, structure):
        return _unmet_need(name, rule, structure)
    forms_hessian = name == "scipy"
    if name == "newton":
        if (method := rule.method(structure)) is None:
            return "the solver needs a routine written for the rule, which has none"
        forms_hessian = method.forms_hessian
    if forms_hessian and structure.n_labels > _MOST_HESSIAN_LABELS:
        return (
            f"its Hessian is limited to {_MOST_HESSIAN_LABELS:,} labels, whereas "
            "the divergences on one-vs-rest need none"
        )
    return None


def _meets_need(name: str, rule: Rule, structure: Structure) -> bool:
    if not isinstance(rule, Objective):
        return name == "closed_form"
    if name == "cvxpy":
        return rule.suits_cvxpy(structure)
    if name == "em" and isinstance(rule, Divergence):
        # With a pseudocount, the projections stand still at α = 1.
        return structure.is_full and not (rule.pseudocount and rule.s == 0)
    if name == "mm" and isinstance(rule, Divergence):
        return rule.s == 1 and (structure.is_full or not rule.mass_weighted)
    return name in ("newton", "scipy")


def _unmet_need(name: str, rule: Rule, structure: Structure) -> str:
    """Say what the named solver needs, and what the rule offers instead."""
    needs = {
        "closed_form": "a closed form",
        "newton": "a loss to minimise",
        "scipy": "a loss to minimise",
        "cvxpy": "a convex problem",
        "em": "an α-divergence on a code without zeros, with no pseudocount at "
        + option("alpha", 1),
        "mm": f"the likelihood of {option('rule', 'kl')}, not weighted by mass",
    }
    met = [need for other, need in needs.items() if _meets_need(other, rule, structure)]
    need, offers = needs[name], " and ".join(dict.fromkeys(met))
    if name == "cvxpy" and isinstance(rule, Objective):
        offers += f" that is not convex; {convex_choices()}"
    elif name == "cvxpy":  # a formula lacks more than convexity
        need = needs["scipy"]
    return f"the solver needs {need}, and the rule offers {offers}"

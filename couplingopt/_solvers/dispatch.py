"""Which solver can do which problem, and the refusal when one cannot."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import Floats
from .._base.messages import listing
from .._codes.structure import Structure
from .._rules import RULES
from .._rules.alpha import Divergence
from .._rules.base import Formula, Objective, Rule
from .._rules.batch import Batch
from .._rules.quadratic import Quadratic
from .cvxpy import CvxpySolver
from .em import em_step
from .iterate import iterate
from .mm import mm_sweep
from .newton import solve_newton
from .outcome import Outcome, Settings
from .scipy import solve_scipy

Solve = Callable[[Any, Batch, Floats | None, Settings], Outcome]

# The kernels hold eight Hessians at a time: 128 MB at this size.
MOST_HESSIAN_LABELS = 2000
CONVEX_CHOICES = (
    "rule='quadratic' and AlphaDivergence(alpha, mass_weighted=True) are convex on "
    "every code, and rule='kl' on one-vs-one"
)


class Solver(NamedTuple):
    """A solver: what it lacks for a problem, if anything, and its defaults."""

    name: str
    obstacle: Callable[[Rule, Structure], str | None]
    make: Callable[[], Solve]
    tol: float = 1e-12
    max_iter: int = 1000
    keeps_history: bool = True
    uses_threads: bool = True


def _solve_formula(
    rule: Formula, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    shares, n = np.ascontiguousarray(rule.probability(batch)), len(batch)
    nothing = np.full(n, np.nan)
    probability = shares / shares.sum(axis=1, keepdims=True)
    return Outcome(probability, nothing, nothing, np.zeros(n, int), np.ones(n, bool))


def _formula_obstacle(rule: Rule, structure: Structure) -> str | None:
    return None if isinstance(rule, Formula) else "the rule has no closed form"


def _objective_obstacle(rule: Rule, structure: Structure) -> str | None:
    return None if isinstance(rule, Objective) else "the rule minimises nothing"


def _hessian_obstacle(rule: Rule, structure: Structure) -> str | None:
    if structure.n_labels > MOST_HESSIAN_LABELS:
        return (
            f"its Hessian is limited to {MOST_HESSIAN_LABELS:,} labels, whereas the "
            "divergences on one-vs-rest need none"
        )
    return None


def _scipy_obstacle(rule: Rule, structure: Structure) -> str | None:
    return _objective_obstacle(rule, structure) or _hessian_obstacle(rule, structure)


def _newton_obstacle(rule: Rule, structure: Structure) -> str | None:
    if isinstance(rule, Divergence) and structure.is_one_vs_rest:
        return None
    if isinstance(rule, Divergence | Quadratic):
        return _hessian_obstacle(rule, structure)
    return _objective_obstacle(rule, structure) or "it has no kernel for the rule"


def _em_obstacle(rule: Rule, structure: Structure) -> str | None:
    if not isinstance(rule, Divergence):
        return "it is for α-divergences"
    if not structure.is_full:
        return "it needs a code without zeros"
    if rule.pseudocount and rule.s == 0:
        return "with a pseudocount it stands still at alpha=1"
    return None


def _mm_obstacle(rule: Rule, structure: Structure) -> str | None:
    if not isinstance(rule, Divergence) or rule.s != 1:
        return "it is for rule='kl'"
    if rule.mass_weighted and not structure.is_full:
        return "it cannot weight by mass"
    return None


def _cvxpy_obstacle(rule: Rule, structure: Structure) -> str | None:
    if not rule.is_convex(structure):
        return f"the problem is not convex; {CONVEX_CHOICES}"
    return _objective_obstacle(rule, structure)


_REFERENCE: dict[str, Any] = {
    "tol": 1e-6,
    "keeps_history": False,
    "uses_threads": False,
}

SOLVERS = {
    solver.name: solver
    for solver in (
        Solver("closed_form", _formula_obstacle, lambda: _solve_formula),
        Solver("newton", _newton_obstacle, lambda: solve_newton),
        Solver("em", _em_obstacle, lambda: partial(iterate, em_step), 1e-9, 50_000),
        Solver("mm", _mm_obstacle, lambda: partial(iterate, mm_sweep), 1e-12, 10_000),
        Solver("cvxpy", _cvxpy_obstacle, CvxpySolver, max_iter=100_000, **_REFERENCE),
        Solver(
            "scipy", _scipy_obstacle, lambda: solve_scipy, max_iter=5000, **_REFERENCE
        ),
    )
}


def check_rule(rule: Rule, structure: Structure, labels: tuple[Any, ...]) -> None:
    """Refuse a rule that is not defined on the code, or a code too weak for it."""
    if needed := rule.needs(structure):
        others = [name for name, other in RULES.items() if not other.needs(structure)]
        raise ValueError(
            f"rule={rule.name!r} needs {needed}. For this code use one of "
            f"{listing(others, len(others))}."
        )
    if not rule.pseudocount and (groups := rule.confounded(structure)):
        named = [f"({listing(labels[i] for i in group)})" for group in groups[:8]]
        fault = (
            f"no classifier links these groups of labels: {', '.join(named)}"
            if len(groups) > 1
            else f"it leaves the shares of these labels open: {named[0]}"
        )
        raise ValueError(
            f"The code cannot separate its labels: {fault}. Add classifiers that "
            "compare them, or use AlphaDivergence(alpha, pseudocount=0.01)."
        )


def choose_solver(name: Any, rule: Rule, structure: Structure) -> Solver:
    """Return the named solver, or refuse it and name those that can do the problem."""
    if not isinstance(name, str) or (name != "auto" and name not in SOLVERS):
        raise ValueError(f"Unknown solver {name!r}. Use 'auto', {listing(SOLVERS)}.")
    if name == "auto":
        # A slow solver must not take over unasked where the fast one hits a limit.
        fast = isinstance(rule, Divergence | Quadratic)
        name = (
            "closed_form"
            if isinstance(rule, Formula)
            else "newton"
            if fast
            else "scipy"
        )
    if obstacle := SOLVERS[name].obstacle(rule, structure):
        able = [
            n for n, other in SOLVERS.items() if not other.obstacle(rule, structure)
        ]
        able = ["auto"] * bool({"closed_form", "newton"} & set(able)) + able
        advice = f"Use one of {listing(able)}." if able else "Use another code or rule."
        raise ValueError(
            f"solver={name!r} cannot solve rule={rule.name!r} on this code: "
            f"{obstacle}. {advice}"
        )
    return SOLVERS[name]


def make_settings(solver: Solver, tol: Any, max_iter: Any, history: bool) -> Settings:
    """Check the limits, and fill in the solver's own where none is given."""
    if tol is not None and not (isinstance(tol, Real) and 0 <= float(tol) < np.inf):
        raise ValueError(f"tol must be a finite number of at least 0, not {tol!r}.")
    if max_iter is not None and not (
        isinstance(max_iter, Integral) and int(max_iter) >= 0
    ):
        raise ValueError(
            f"max_iter must be a whole number of at least 0, not {max_iter!r}."
        )
    if history and not solver.keeps_history:
        raise ValueError(
            f"solver={solver.name!r} records no history. Use 'newton', 'em' or 'mm'."
        )
    return Settings(
        solver.tol if tol is None else float(tol),
        solver.max_iter if max_iter is None else int(max_iter),
        bool(history),
    )

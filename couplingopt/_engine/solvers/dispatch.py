"""Which solver can do which problem, and the refusal when one cannot."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ..._base.arrays import Floats
from ..._base.messages import listing, option, option_name, worded
from ..._codes.structure import Structure
from ..batch import Batch
from ..interface import Outcome, Settings, Solve
from ..rule import Formula, Objective, Rule
from ..rules.abilities import Ability
from ..table import find_method
from .cvxpy import CvxpySolver, convex_choices
from .em import em_step
from .iterate import iterate
from .mm import mm_sweep
from .newton import solve_newton
from .scipy import reference_log_starts, solve_scipy
from .starts import Propose, few_log_starts, log_starts

# The kernels hold eight Hessians at a time: 128 MB at this size.
MOST_HESSIAN_LABELS = 2000


class Solver(NamedTuple):
    """A solver: what it needs of a rule, how to make one, and its defaults."""

    name: str
    needs: tuple[Ability, ...]
    make: Callable[[], Solve]
    tol: float = 1e-12
    max_iter: int = 1000
    needs_routine: bool = False  # a solve in the back ends' table
    forms_hessian: bool = False
    is_reference: bool = False  # sample by sample: no threads and no history
    # Where to start on a problem that is not convex.
    log_starts: Propose = log_starts

    @property
    def takes_constraints(self) -> bool:
        """Whether it works from a loss, and not from one rule's own iteration."""
        return Ability.LOSS in self.needs

    def obstacle(self, rule: Rule, structure: Structure) -> str | None:
        """Say what keeps this solver from the problem, if anything."""
        offered, forms_hessian = rule.abilities(structure), self.forms_hessian
        if rule.constraints and not self.takes_constraints:
            return "the solver cannot take constraints"
        if rule.constraints and rule.constraints.curved and self.needs_routine:
            return "the solver takes linear constraints only"
        for need in self.needs:
            if need not in offered:
                has = " and ".join(str(a) for a in Ability if a in offered)
                fault = f"the solver needs {need}, and the rule offers {has}"
                if need is Ability.CONVEX_FORM:
                    fault += f" that is not convex; {convex_choices()}"
                return fault
        if self.needs_routine:
            method = find_method(rule, structure)
            if method.numpy.solve is None:
                return "the solver needs a routine written for the rule, which has none"
            forms_hessian = method.forms_hessian
        if forms_hessian and structure.n_labels > MOST_HESSIAN_LABELS:
            return (
                f"its Hessian is limited to {MOST_HESSIAN_LABELS:,} labels, whereas "
                "the divergences on one-vs-rest need none"
            )
        return None

    def __reduce__(self) -> tuple[Callable[[str], "Solver"], tuple[str]]:
        # A plan travels to dask's workers, and a lambda cannot.
        return _solver_named, (self.name,)


def _solver_named(name: str) -> Solver:
    return SOLVERS[name]


def _solve_formula(
    rule: Formula, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    shares, n = np.ascontiguousarray(rule.shares(batch)), len(batch)
    nothing = np.full(n, np.nan)
    figures = nothing, nothing, np.zeros(n, int), np.ones(n, bool)
    if rule.in_logs:
        return Outcome(softmax(shares, axis=1), *figures, log_shares=shares)
    return Outcome(shares / shares.sum(axis=1, keepdims=True), *figures)


SOLVERS = {
    solver.name: solver
    for solver in (
        Solver("closed_form", (Ability.CLOSED_FORM,), lambda: _solve_formula),
        Solver("newton", (Ability.LOSS,), lambda: solve_newton, needs_routine=True),
        Solver(
            "em",
            (Ability.PROJECTIONS,),
            lambda: partial(iterate, em_step),
            1e-9,
            50_000,
        ),
        Solver(
            "mm",
            (Ability.LIKELIHOOD,),
            lambda: partial(iterate, mm_sweep),
            1e-12,
            10_000,
        ),
        Solver(
            "cvxpy",
            (Ability.LOSS, Ability.CONVEX_FORM),
            CvxpySolver,
            tol=1e-6,
            max_iter=100_000,
            is_reference=True,
            log_starts=few_log_starts,
        ),
        Solver(
            "scipy",
            (Ability.LOSS,),
            lambda: solve_scipy,
            tol=1e-6,
            max_iter=5000,
            forms_hessian=True,
            is_reference=True,
            log_starts=reference_log_starts,
        ),
    )
}


def is_declared(rule: Rule) -> bool:
    """Tell whether the user wrote the loss, or constraints on it."""
    return isinstance(rule, Objective) and bool(rule.constraints or not rule.is_smooth)


def default_solver(rule: Rule, structure: Structure) -> str:
    """Name the solver that ``"auto"`` stands for."""
    if rule.constraints and rule.constraints.curved:
        return "cvxpy"
    # A slow solver must not take over unasked where the fast one hits a limit.
    if find_method(rule, structure).numpy.solve is not None:
        return "newton"
    if not isinstance(rule, Objective):
        return "closed_form"
    return "cvxpy" if is_declared(rule) and rule.is_convex(structure) else "scipy"


def choose_solver(name: object, rule: Rule, structure: Structure) -> Solver:
    """Return the named solver, or refuse it and name those that can do the problem."""
    if not isinstance(name, str) or (name != "auto" and name not in SOLVERS):
        raise ValueError(f"Unknown solver {name!r}. Use 'auto', {listing(SOLVERS)}.")
    if name == "auto":
        name = default_solver(rule, structure)
    if obstacle := SOLVERS[name].obstacle(rule, structure):
        able = [
            n for n, other in SOLVERS.items() if not other.obstacle(rule, structure)
        ]
        able = ["auto"] * (default_solver(rule, structure) in able) + able
        advice = f"Use one of {listing(able)}." if able else "Use another code or rule."
        # A name such as "alpha=0.3" is no value of the flag.
        the_rule = worded(python="rule=", command="the rule ") + repr(rule.name)
        raise ValueError(
            f"{option('solver', name)} cannot solve {the_rule} on this code: "
            f"{obstacle}. {advice}"
        )
    return SOLVERS[name]


def make_settings(
    solver: Solver, tol: float | None, max_iter: int | None, history: bool
) -> Settings:
    """Check the limits, and fill in the solver's own where none is given."""
    if tol is not None and not (isinstance(tol, Real) and 0 <= float(tol) < np.inf):
        raise ValueError(
            f"{option_name('tol')} must be a finite number of at least 0, not {tol!r}."
        )
    if max_iter is not None and not (
        isinstance(max_iter, Integral) and int(max_iter) >= 0
    ):
        raise ValueError(
            f"{option_name('max_iter')} must be a whole number of at least 0, "
            f"not {max_iter!r}."
        )
    if history and solver.is_reference:
        raise ValueError(
            f"solver={solver.name!r} records no history. Use 'newton', 'em' or 'mm'."
        )
    return Settings(
        solver.tol if tol is None else float(tol),
        solver.max_iter if max_iter is None else int(max_iter),
        bool(history),
    )

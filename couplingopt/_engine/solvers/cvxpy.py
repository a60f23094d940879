"""The reference solver for convex problems: the stated objective, given to cvxpy."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from ..._base.arrays import Floats
from ..._base.conic import Arguments, conic_settings, try_solve
from ..._base.messages import worded
from ..._declared.constrained import Constrained
from ..._declared.constraints import FEASIBILITY
from ..._declared.curved import CVXPY_LOCK, value_of
from ..._declared.sequential import SequentialSolver
from ..batch import Batch
from ..interface import Outcome, Settings, join
from ..rule import CvxpyForm, Objective, Rule
from .outcome import Verdict, judge
from .scipy import solve_scipy

if TYPE_CHECKING:
    import cvxpy

_SLIGHT_BREACH = 1e-5


def convex_choices() -> str:
    """Say which rules are convex, for a message that refuses another."""
    return worded(
        python="rule='quadratic' and AlphaDivergence(alpha, mass_weighted=True) are "
        "convex on every code, and rule='kl' on one-vs-one, where it stays so under "
        "orders, ratios and lower bounds on single labels",
        command="--rule quadratic and --mass-weighted are convex on every code, and "
        "--rule kl on one-vs-one",
    )


def sample_problem(rule: Rule, sample: Batch) -> cvxpy.Problem:
    """State one sample's problem, without the labels that are forced to zero."""
    import cvxpy as cp

    structure, constant = sample.structure, 0.0
    if not isinstance(rule, Objective) or not rule.is_convex(structure):
        where = "under these constraints" if rule.constraints else "on this code"
        fault = (
            f"is not convex {where}" if isinstance(rule, Objective) else "is a formula"
        )
        raise ValueError(
            f"rule={rule.name!r} {fault}, so cvxpy cannot state it; {convex_choices()}."
        )
    if isinstance(rule, Constrained) and rule.forces_zeros:
        reduction, centre = rule.reduced(structure), rule.constraints.centre[None]
        if len(reduction.labels) == 1:
            raise ValueError(
                "The constraints leave one label, and so nothing to solve."
            )
        constant = rule.loss(sample, centre)[0]
        rule, sample = reduction.rule, reduction.batch(sample)
        constant -= rule.loss(sample, centre[:, reduction.labels])[0]
    form = rule.cvxpy_form(sample)
    form.assign(sample.r[0], sample.weights[0], rule.prior(form.variable.size))
    objective = (
        cp.Minimize(form.objective.expr + constant) if constant else form.objective
    )
    return cp.Problem(objective, form.constraints)


def _lacks_tangents(rule: Objective, p: Floats, gap: Floats) -> bool:
    """Tell whether a proof failed for want of cvxpy's subgradients."""
    if not rule.is_smooth and np.isinf(gap[0]):
        return True
    curved = rule.constraints and rule.constraints.curved
    return bool(curved and np.isnan(curved.tangents(p[0])).any())


class _Attempt(NamedTuple):
    """One conic solve: p (1, K), its iterations, and if it met its own tolerance."""

    p: Floats
    n_iter: int
    accurate: bool


class CvxpySolver:
    """Compiles the problem once, then solves sample after sample."""

    def __init__(self) -> None:
        self._form: CvxpyForm | None = None
        self._problems: dict[object, cvxpy.Problem] = {}
        self._sequential = SequentialSolver()

    def __call__(
        self, rule: Objective, batch: Batch, start: Floats | None, settings: Settings
    ) -> Outcome:
        """Solve a batch; a convex problem has no use for a start."""
        if isinstance(rule, Constrained) and not rule.is_convex(batch.structure):
            return self._sequential(rule, batch, start, settings)
        return join(
            [self._best(rule, batch.take([i]), settings) for i in range(len(batch))]
        )

    def _best(self, rule: Objective, sample: Batch, settings: Settings) -> Outcome:
        """Try the conic solvers in turn, until one has a good enough answer."""
        if self._form is None or not self._form.serves_every_sample:
            self._form, self._problems = rule.cvxpy_form(sample), {}
        tol, nothing = settings.tol, np.full(1, np.nan)
        best = _Attempt(np.full((1, sample.structure.n_labels), np.nan), 0, False)
        verdict = Verdict(nothing, nothing, np.zeros(1, dtype=bool))
        witness, is_plain = None, rule.is_smooth and not rule.constraints
        for arguments in conic_settings(settings.max_iter):
            attempt = self._solve(self._form, rule, sample, arguments)
            if np.isnan(attempt.p).any():
                continue
            own = judge(rule, sample, attempt.p, tol)
            # Under constraints a lower loss may just be a less feasible point.
            trusted = attempt.accurate and not is_plain
            if own.loss[0] >= verdict.loss[0] and not trusted:
                continue
            best, verdict = attempt, own
            if own.gap[0] <= tol**2 * sample.total_weight[0]:
                break
            is_close = trusted or (not is_plain and own.gap[0] <= 1e-3 * tol)
            if is_close and own.converged[0]:
                break
            if trusted and _lacks_tangents(rule, best.p, own.gap):
                verdict = Verdict(own.loss, nothing, np.ones(1, dtype=bool))
                break
            if not rule.is_smooth:
                continue
            # A conic solver's tiniest entries are noise, which ruins the gap of a good
            # answer. SciPy's refinement of it gives the bound instead.
            witness = witness or solve_scipy(rule, sample, np.log(best.p), settings)
            verdict = judge(rule, sample, best.p, tol, witness.loss - witness.gap)
            if np.abs(best.p - witness.probability).max() <= tol / 10:
                break
        loss, gap, converged = verdict
        return Outcome(best.p, loss, gap, np.array([best.n_iter]), converged)

    def _solve(
        self, form: CvxpyForm, rule: Objective, sample: Batch, arguments: Arguments
    ) -> _Attempt:
        import cvxpy as cp

        # A Problem keeps the compiled form for one solver only.
        if arguments["solver"] not in self._problems:
            made = cp.Problem(form.objective, form.constraints)
            self._problems[arguments["solver"]] = made
        problem, size = self._problems[arguments["solver"]], form.variable.size
        # Only the weights' ratios matter, and conic solvers like numbers near 1.
        w, failed = sample.w[0, 0], _Attempt(np.full((1, size), np.nan), 0, False)
        unit = max(w.mean(), rule.pseudocount)
        form.assign(sample.r[0], w / unit, rule.prior(size) / unit)
        with CVXPY_LOCK:
            if not try_solve(problem, arguments):
                return failed
        value = value_of(form.variable)
        in_logs = form.variable.name() == "log_strength"
        p = softmax(value) if in_logs else value.clip(1e-16)
        p = p[None].clip(1e-280) / p.sum()
        if constraints := rule.constraints:
            # A root of a label at zero magnifies the solver's error.
            if FEASIBILITY < (breach := constraints.violation(p)[0]) <= _SLIGHT_BREACH:
                p = constraints.toward(p, 1 - 1e-10)
            elif not breach <= FEASIBILITY:
                return failed
        return _Attempt(
            p, problem.solver_stats.num_iters or 0, problem.status == cp.OPTIMAL
        )

"""The reference solver for convex problems: the stated objective, given to cvxpy."""

import warnings
from typing import Any

import numpy as np
from scipy.special import softmax

from .._rules.base import CvxpyForm, Objective
from .._rules.batch import Batch, Floats
from .outcome import Outcome, Settings, judge


def conic_settings(max_iter: int) -> list[dict[str, Any]]:
    """Return the arguments of ``Problem.solve`` to try, in turn.

    At its defaults Clarabel is good to only 1e-4 in p. SCS gets closer when it
    converges, and Clarabel copes with more.
    """
    tight = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-13)
    limit = max(max_iter, 1)
    return [
        {"solver": "SCS", "eps_abs": 1e-12, "eps_rel": 1e-12, "max_iters": limit},
        {"solver": "CLARABEL", "max_iter": min(limit, 500), **tight},
        {"solver": "CLARABEL", "max_iter": min(limit, 500), "max_step_fraction": 0.8},
    ]


def try_solve(problem: Any, arguments: dict[str, Any]) -> bool:
    """Solve from scratch; tell whether the variables now hold a point to judge."""
    import cvxpy as cp

    try:
        with warnings.catch_warnings():
            # The gap decides whether a solve was accurate, not its status.
            warnings.filterwarnings("ignore", message="Solution may be inaccurate")
            warnings.filterwarnings("ignore", category=RuntimeWarning)
            problem.solve(warm_start=False, **arguments)
    except cp.SolverError:
        return False
    return all(variable.value is not None for variable in problem.variables())


class CvxpySolver:
    """Compiles the problem once, then solves sample after sample."""

    def __init__(self) -> None:
        self._form: CvxpyForm | None = None
        self._problems: dict[str, Any] = {}

    def __call__(
        self, rule: Objective, batch: Batch, start: Floats | None, settings: Settings
    ) -> Outcome:
        """Solve a batch; cvxpy has no use for a start."""
        n = len(batch)
        probability = np.full((n, batch.structure.n_labels), np.nan)
        n_iter = np.zeros(n, dtype=int)
        for row in range(n):
            sample, lowest = batch.take([row]), np.inf
            for arguments in conic_settings(settings.max_iter):
                p, steps = self._solve(rule, sample, arguments)
                loss, _, converged = judge(rule, sample, p, settings.tol)
                if converged[0] or loss[0] < lowest:
                    probability[row], n_iter[row], lowest = p[0], steps, loss[0]
                if converged[0]:
                    break
        loss, gap, converged = judge(rule, batch, probability, settings.tol)
        return Outcome(probability, loss, gap, n_iter, converged)

    def _solve(
        self, rule: Objective, sample: Batch, arguments: dict[str, Any]
    ) -> tuple[Floats, int]:
        import cvxpy as cp

        form = self._form = self._form or rule.cvxpy_form(sample.structure)
        # A Problem keeps the compiled form for one solver only.
        if arguments["solver"] not in self._problems:
            self._problems[arguments["solver"]] = cp.Problem(*form[:2])
        problem = self._problems[arguments["solver"]]
        # Only the weights' ratios matter, and conic solvers like numbers near 1.
        w = sample.w[0, 0]
        unit = max(w.mean(), rule.pseudocount)
        form.assign(sample.r[0], w / unit, rule.pseudocount / unit)
        if not try_solve(problem, arguments):
            return np.full((1, form.variable.size), np.nan), 0
        value = form.variable.value
        p = softmax(value) if form.variable.name() == "log_strength" else value
        p = p.clip(1e-100)[None]
        return p / p.sum(), problem.solver_stats.num_iters or 0

"""The reference solver for convex problems: the stated objective, given to cvxpy."""

from typing import Any

import numpy as np
from scipy.special import softmax

from .._backends.interface import Outcome, Settings
from .._base.arrays import Floats
from .._base.conic import Arguments, conic_settings, try_solve
from .._rules.base import CvxpyForm, Objective
from .._rules.batch import Batch
from .outcome import judge
from .scipy import solve_scipy


class CvxpySolver:
    """Compiles the problem once, then solves sample after sample."""

    def __init__(self) -> None:
        self._form: CvxpyForm | None = None
        self._problems: dict[object, Any] = {}

    def __call__(
        self, rule: Objective, batch: Batch, start: Floats | None, settings: Settings
    ) -> Outcome:
        """Solve a batch; cvxpy has no use for a start."""
        parts = [self._best(rule, batch.take([i]), settings) for i in range(len(batch))]
        probability, n_iter, bound = (
            np.array(part) for part in zip(*parts, strict=True)
        )
        loss, gap, converged = judge(rule, batch, probability, settings.tol, bound)
        return Outcome(probability, loss, gap, n_iter, converged)

    def _best(
        self, rule: Objective, sample: Batch, settings: Settings
    ) -> tuple[Floats, int, float]:
        """Return the best conic solve, its iterations and a bound on the minimum."""
        best, steps = np.full((1, sample.structure.n_labels), np.nan), 0
        witness, lowest, bound = None, np.inf, 0.0
        for arguments in conic_settings(settings.max_iter):
            p, n_iter = self._solve(rule, sample, arguments)
            loss, gap, _ = judge(rule, sample, p, settings.tol)
            if not loss[0] < lowest:
                continue
            best, steps, lowest = p, n_iter, loss[0]
            if gap[0] <= settings.tol**2 * sample.total_weight[0]:
                break
            # A conic solver's tiniest entries are noise, which ruins the gap of a good
            # answer. SciPy's refinement of it gives the bound instead.
            if witness is None:
                witness = solve_scipy(rule, sample, np.log(p), settings)
                bound = np.fmax(witness.loss[0] - witness.gap[0], 0)
            if np.abs(p - witness.probability).max() <= settings.tol / 10:
                break
        return best[0], steps, bound

    def _solve(
        self, rule: Objective, sample: Batch, arguments: Arguments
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
        in_logs = form.variable.name() == "log_strength"
        p = softmax(value) if in_logs else value.clip(1e-16)
        return p[None].clip(1e-280) / p.sum(), problem.solver_stats.num_iters or 0

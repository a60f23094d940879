"""The reference solvers: the stated problem, given to SciPy or to cvxpy.

Neither uses a derivative of the fast solvers, so none can be wrong here too. SciPy's
gradient is the loss's own, by the complex step.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize
from scipy.special import softmax

from .._base.arrays import Floats
from .._base.conic import Attempt, conic_attempts, try_solve, value_of
from .._base.status import Status
from .batch import Batch
from .divergence import MOST_MOVED_LABELS, log_starts
from .rule import IMAGINARY_STEP, Objective, cvxpy_variable, sum_rule
from .solver import Settings, Solution, Solver

if TYPE_CHECKING:
    import cvxpy

_FEW_STARTS = 8
_RANDOM_STARTS = 6


def _scipy_log_starts(batch: Batch, prior: Floats) -> Floats:
    """Return (n, starts, K) values of log p that owe nothing to the kernels."""
    size = batch.structure.n_labels
    answered = batch.structure.label_sums(np.repeat(batch.w, 2, axis=1))
    wins = batch.structure.label_sums(batch.w * batch.r) / answered.clip(1e-300)
    leaders = np.argsort(-wins, axis=1, kind="stable")[:, :MOST_MOVED_LABELS]
    scattered = np.random.default_rng(0).normal(0, 3, (_RANDOM_STARTS, size))
    fixed = np.vstack([np.zeros(size), scattered])
    peaked = 4 * (np.eye(size)[leaders] + wins[:, None])
    return np.concatenate([np.tile(fixed, (len(batch), 1, 1)), peaked], axis=1)


def _cvxpy_log_starts(batch: Batch, prior: Floats) -> Floats:
    """Return the first of the usual starts, for a solver that is slow on each."""
    return log_starts(batch, prior)[:, :_FEW_STARTS]


def sample_by_sample(
    solve: Callable[[Any, Batch, Settings], Solution],
    rule: Objective,
    batch: Batch,
    settings: Settings,
) -> Solution:
    """Solve a batch by a routine that takes one sample."""
    return Solution.join([solve(rule, one, settings) for one in batch.samples()])


@np.errstate(all="ignore")
def _solve_by_scipy(rule: Objective, sample: Batch, settings: Settings) -> Solution:
    """Solve one sample of a smooth loss without constraints."""
    size, max_iter = sample.structure.n_labels, settings.max_iter
    copies = sample.take(np.zeros(size, dtype=int))
    unit = sample.total_weight[0] + rule.prior(size).sum()
    # With p ∝ x², a zero probability is an ordinary minimum and not a limit.
    in_logs = rule.depends_on_pair_odds(sample.structure)

    def to_simplex(x: NDArray[np.inexact]) -> NDArray[np.inexact]:
        shares = np.exp(x - x.real.max()) + 1e-280 if in_logs else x * x + 1e-100
        return shares / shares.sum(axis=-1, keepdims=True)

    def value_and_gradient(x: Floats) -> tuple[float, Floats]:
        nudged = x + 1j * IMAGINARY_STEP * np.eye(size)
        # The second term pins the one direction in x that leaves p unchanged.
        drift = nudged.mean(axis=1) if in_logs else (nudged * nudged).sum(axis=1) - 1
        values = rule.loss(copies, to_simplex(nudged)) / unit + drift * drift
        return values[0].real, values.imag / IMAGINARY_STEP

    start = sample.log_guess[0] - sample.log_guess.mean()
    if not in_logs:
        start = np.exp((start - start.max()) / 2).clip(1e-3)
        start /= np.linalg.norm(start)
    options = {"gtol": 1e-12, "maxiter": max_iter}
    fit = optimize.minimize(value_and_gradient, start, jac=True, options=options)
    x = fit.x
    if fit.nit < max_iter:
        # A line search stalls where the loss stops resolving; the gradient goes on.
        root = optimize.root(lambda x: value_and_gradient(x)[1], x, tol=1e-14).x
        if value_and_gradient(root)[0] <= fit.fun + 1e-15 * (1 + fit.fun):
            x = root
    return rule.judge(sample, to_simplex(x).real[None], settings.tol, fit.nit)


def _solve_by_cvxpy(rule: Objective, batch: Batch, settings: Settings) -> Solution:
    """Solve a convex problem, which needs no start, sample after sample."""
    in_logs, form, parts = rule.prefers_logs(batch.structure), None, []
    x = cvxpy_variable((1, batch.structure.n_labels), in_logs)
    for sample in batch.samples():
        if form is None or form.assign is None:
            form = rule.cvxpy_form(sample, x, in_logs)
            limits = [sum_rule(x, in_logs), *form.constraints]
            attempts = conic_attempts(form.loss, limits, settings.max_iter)
        if form.assign is not None:
            # Only the weights' ratios matter, and conic solvers like numbers near 1.
            unit = max(sample.weights.mean(), rule.pseudocount)
            form.assign(sample.r, sample.weights / unit, rule.prior(x.size) / unit)
        answers = _conic_answers(rule, attempts, x, in_logs)
        parts.append(_best_answer(rule, answers, sample, settings))
    return Solution.join(parts)


def _conic_answers(
    rule: Objective, attempts: list[Attempt], x: "cvxpy.Variable", in_logs: bool
) -> Iterator[tuple[Floats, int, bool]]:
    """Yield each p (1, K), its iterations, and if it met the solver's own tolerance."""
    for problem, arguments in attempts:
        if try_solve(problem, arguments):
            shares = softmax(value_of(x)) if in_logs else value_of(x).clip(1e-16)
            p = rule.made_feasible(shares[None].clip(1e-280) / shares.sum())
            if p is not None and not np.isnan(p).any():
                n_iter = problem.solver_stats.num_iters or 0
                yield p, n_iter, problem.status == "optimal"


def _best_answer(
    rule: Objective,
    answers: Iterator[tuple[Floats, int, bool]],
    sample: Batch,
    settings: Settings,
) -> Solution:
    """Take the conic solvers' answers in turn, until one is good enough."""
    tol, scipy, witness = settings.tol, rule.adapt(SCIPY, sample.structure), None
    best = Solution.unsolved(1, sample.structure.n_labels)
    best.status[:] = Status.MAX_ITER
    for p, n_iter, is_accurate in answers:
        own = rule.judge(sample, p, tol, n_iter)
        # Under constraints a lower loss may just be a less feasible point.
        trusted = is_accurate and rule.is_declared
        if own.loss[0] >= best.loss[0] and not (trusted and own.gap[0] < best.gap[0]):
            continue
        best = own
        if own.gap[0] <= tol**2 * np.median(sample.weights) * sample.weights.size:
            break
        is_close = own.gap[0] <= (tol if trusted else 1e-3 * tol)
        if rule.is_declared and is_close and own.converged[0]:
            break
        if trusted and rule.lacks_tangents(sample, p[0]):
            best.gap[:], best.status[:] = np.nan, Status.LOCAL
            break
        # A conic solver's tiniest entries are noise, which ruins the gap of a good
        # answer. SciPy's refinement of it gives the bound instead.
        if witness is None:
            witness = scipy.solve(rule, sample.starting_at(np.log(p)), settings)
        best = rule.judge(sample, p, tol, n_iter, witness.loss - witness.gap)
        if np.abs(p - witness.probability).max() <= tol / 10:
            break
    if not (rule.is_smooth or np.isfinite(best.loss[0])):
        scipy.solve(rule, sample, settings)  # refuses a loss with no finite value
    return best


SCIPY = Solver(
    "scipy",
    partial(sample_by_sample, _solve_by_scipy),
    _scipy_log_starts,
    1e-6,
    5000,
    is_reference=True,
)
CVXPY = Solver(
    "cvxpy", _solve_by_cvxpy, _cvxpy_log_starts, 1e-6, 100_000, is_reference=True
)

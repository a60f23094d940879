"""The reference solver for any problem: the stated loss, given to SciPy.

The gradient is the loss's own, by the complex step, so no derivative that the fast
solvers use can be wrong here too.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from ..._base.arrays import Floats
from ..._declared import cutting_planes, slsqp
from ..._declared.constrained import Constrained
from ..._declared.constraints import Constraints
from ..._declared.convex import OwnLoss
from ..batch import Batch
from ..interface import Outcome, Settings, join
from ..rule import IMAGINARY_STEP, Objective
from .outcome import judge

_MOST_PEAKED_STARTS = 12
_RANDOM_STARTS = 6


def reference_log_starts(batch: Batch, prior: Floats) -> Floats:
    """Return (n, starts, K) values of log p that owe nothing to the kernels."""
    size = batch.structure.n_labels
    answered = batch.structure.label_sums(np.repeat(batch.w, 2, axis=1))
    wins = batch.structure.label_sums(batch.w * batch.r) / answered.clip(1e-300)
    leaders = np.argsort(-wins, axis=1, kind="stable")[:, :_MOST_PEAKED_STARTS]
    scattered = np.random.default_rng(0).normal(0, 3, (_RANDOM_STARTS, size))
    fixed = np.vstack([np.zeros(size), scattered])
    peaked = 4 * (np.eye(size)[leaders] + wins[:, None])
    return np.concatenate([np.tile(fixed, (len(batch), 1, 1)), peaked], axis=1)


def solve_scipy(
    rule: Objective, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    """Solve sample after sample."""
    n, size = len(batch), batch.structure.n_labels
    starts = np.zeros((n, size)) if log_start is None else log_start
    return join([_solve(rule, batch.take([i]), starts[i], settings) for i in range(n)])


def _solve(
    rule: Objective, sample: Batch, log_start: Floats, settings: Settings
) -> Outcome:
    free = rule.free if isinstance(rule, Constrained) else rule
    if isinstance(free, OwnLoss):
        constraints = rule.constraints or Constraints.none(len(log_start))
        return cutting_planes.minimise(free, constraints, sample, settings)

    def outcome(p: Floats, n_iter: int) -> Outcome:
        loss, gap, converged = judge(rule, sample, p[None], settings.tol)
        return Outcome(p[None], loss, gap, np.array([n_iter]), converged)

    if not isinstance(rule, Constrained):
        return outcome(*_minimise(rule, sample, log_start, settings.max_iter))
    for found in slsqp.attempts(rule, sample, log_start, settings.max_iter):
        if (latest := outcome(*found)).converged[0]:
            break
    return latest


@np.errstate(all="ignore")
def _minimise(
    rule: Objective, sample: Batch, log_start: Floats, max_iter: int
) -> tuple[Floats, int]:
    size = sample.structure.n_labels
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

    start = log_start - log_start.mean()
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
    return to_simplex(x).real, fit.nit

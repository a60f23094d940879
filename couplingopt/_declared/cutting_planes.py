"""SciPy on a user's loss, which may have kinks: Kelley's method of cutting planes.

It needs only the loss's values and subgradients, and linear programs. So it owes
nothing to cvxpy's conic form or to its solvers.
"""

import numpy as np

from .._engine.batch import Batch
from .._engine.interface import Outcome, Settings
from .._engine.solvers.outcome import certify
from .bounds import LowerBound
from .constraints import Constraints
from .convex import OwnLoss, SampleLoss

_MOST_ROUNDS = 300
# After this many rounds without a gain, the linear programs resolve no more.
_PATIENCE = 10


def minimise(
    rule: OwnLoss, constraints: Constraints, sample: Batch, settings: Settings
) -> Outcome:
    """Solve one sample: add tangents where those gathered so far are lowest."""
    loss, curved = SampleLoss(rule, sample), constraints.curved
    model, best = LowerBound(constraints, loss.weights), constraints.centre
    lowest, bound, n_iter = loss.value(best), -np.inf, 0
    model.add(loss.tangents(best))
    # The reference must be well inside the tolerance that it is to check.
    enough = 1e-2 * settings.tol * min(loss.weights.mean(), loss.size(best))
    allowed = 0.1 * settings.tol * min(loss.weights.mean(), 1.0)
    gaps = [np.inf] * _PATIENCE
    while n_iter < min(settings.max_iter, _MOST_ROUNDS):
        found, point = model.lowest()
        bound, n_iter = max(bound, found), n_iter + 1
        gaps.append(lowest - bound)
        has_stalled = allowed > gaps[-1] > 0.9 * gaps[-1 - _PATIENCE]
        if point is None or gaps[-1] <= enough or has_stalled:
            break
        # The lowest point jumps about the boundary, where a tangent can be too steep
        # to use. So tangents are taken part of the way there.
        origin = best
        for share in (0.3, 0.9, 1.0):
            tried = origin + share * (point - origin)
            if curved:
                tried = curved.toward(constraints.centre, tried, 1 - 1e-10)
                model.add_constraints_at(tried)
            if share < 1:
                model.add(loss.tangents(tried))
            if not (value := loss.value(tried)) >= lowest and np.isfinite(value):
                best, lowest = tried, value
    gap = np.array([max(lowest - bound, 0.0)])
    verdict = certify(rule, sample, np.array([lowest]), gap, settings.tol)
    return Outcome(
        best[None], verdict.loss, verdict.gap, np.array([n_iter]), verdict.converged
    )

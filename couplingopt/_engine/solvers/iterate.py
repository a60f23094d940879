"""The loop around Ikeda's algorithms: each sample stops on its own gap."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from ..._base.arrays import Floats
from ..batch import Batch
from ..divergence.rule import Divergence
from ..interface import Outcome, Settings
from .outcome import judge

Step = Callable[[Divergence, Batch, Floats], Floats]

# These updates multiply, so a label that reached zero could never come back.
_SMALLEST_PROBABILITY = 1e-280


def iterate(
    step: Step,
    rule: Divergence,
    batch: Batch,
    log_start: Floats | None,
    settings: Settings,
) -> Outcome:
    """Apply ``step`` until every sample has converged or used up its iterations."""
    n, size = len(batch), batch.structure.n_labels
    p = softmax(np.zeros((n, size)) if log_start is None else log_start, axis=1)
    outcome = Outcome(p, np.empty(n), np.empty(n), np.zeros(n, int), np.zeros(n, bool))
    running, history = np.arange(n), []
    for iteration in range(settings.max_iter + 1):
        p = np.maximum(p, _SMALLEST_PROBABILITY)
        loss, gap, converged = judge(rule, batch, p, settings.tol)
        if settings.history:
            history.append(np.full((n, 2), np.nan))
            history[-1][running] = np.column_stack([loss, gap])
        stopped = converged | (iteration == settings.max_iter)
        if stopped.any():
            rows = running[stopped]
            outcome.probability[rows], outcome.n_iter[rows] = p[stopped], iteration
            outcome.loss[rows], outcome.gap[rows] = loss[stopped], gap[stopped]
            outcome.converged[rows] = converged[stopped]
            if stopped.all():
                break
            running, batch, p = running[~stopped], batch.take(~stopped), p[~stopped]
        p = step(rule, batch, p)
    if settings.history:
        outcome.history = np.stack(history, axis=1)
    return outcome

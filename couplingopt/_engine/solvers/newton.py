"""The default solver: the routine that the table lists for the rule and the code."""

import numpy as np

from ..._base.arrays import Floats
from ..batch import Batch
from ..interface import Outcome, Settings, Solve
from ..rule import Objective
from ..table import find_method


def solve_newton(
    rule: Objective, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    """Solve a batch on the back end that the whole call has chosen."""
    method = find_method(rule, batch.structure)
    outcome = method.solve(rule, batch, log_start, settings)
    if settings.history:
        outcome.history = _replay(
            method.solve, rule, batch, log_start, settings.tol, outcome
        )
    return outcome


def _replay(
    solve: Solve,
    rule: Objective,
    batch: Batch,
    log_start: Floats | None,
    tol: float,
    final: Outcome,
) -> Floats:
    """Record the history by solving with each limit, which keeps the routines lean."""
    history = np.full((len(batch), int(final.n_iter.max()) + 1, 2), np.nan)
    for limit in range(history.shape[1]):
        rows = final.n_iter >= limit
        start = None if log_start is None else log_start[rows]
        so_far = solve(rule, batch.take(rows), start, Settings(tol, limit))
        history[rows, limit] = np.column_stack([so_far.loss, so_far.gap])
    return history

"""The algorithms of Ikeda's memo, and the loop that stops each sample on its gap."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from .._base.arrays import Floats
from .batch import Batch
from .divergence import Divergence, box_cox
from .solver import Settings, Solution

# These updates multiply, so a label that reached zero could never come back.
_SMALLEST_PROBABILITY = 1e-280


def mm_sweep(rule: Divergence, batch: Batch, p: Floats) -> Floats:
    """Update each label in turn; one sweep counts as one iteration.

    This is Algorithm 1, which is Huang, Weng and Lin's, with weights.
    """
    structure, mu = batch.structure, rule.prior(p.shape[1])
    p = p.copy()
    for i, column in enumerate(structure.matrix.T):
        rows = np.flatnonzero(column)
        side = (column[rows] < 0).astype(np.intp)
        q = structure.side_sums(p)
        w, r = batch.w[:, 0, rows], batch.r[:, side, rows]

        # Step 2(a): the label's part of its sides' wins, over its rows' games.
        wins = p[:, i] * _total(w * r / q[:, side, rows]) + mu[i]
        games = _total(w / (q[:, 0, rows] + q[:, 1, rows])) + mu.sum()
        # A label that no classifier speaks of keeps its value.
        p[:, i] = np.divide(wins, games, out=p[:, i].copy(), where=games > 0)

        # Step 2(b).
        p /= p.sum(axis=1, keepdims=True)
    return p


def _total(terms: Floats) -> Floats:
    """Sum each sample's terms in an order that does not depend on the batch."""
    return np.ascontiguousarray(terms).sum(axis=1)


def em_step(rule: Divergence, batch: Batch, p: Floats) -> Floats:
    """Project p onto each classifier's prediction, then mix the projections.

    This is Algorithms 2 and 3. Step 2(a), eq. (3), gives u_y = p_y·r/q, with r and q
    taken on y's side of the classifier. Step 2(b), eqs. (4) and (5), is the weighted
    power mean of the u with the exponent s = (1 − α)/2. As printed it overflows near
    α = 1, so the mean is formed from G = Σ w·((r/q)ˢ − 1)/s.
    """
    s, total = rule.s, batch.total_weight[:, None]
    q = batch.structure.side_sums(p)
    g = batch.structure.label_sums(batch.w * box_cox(s, np.log(batch.r / q)))

    if rule.pseudocount:
        p = p * (total + s * g).clip(0) + s * rule.prior(p.shape[1])
    elif s == 0:
        p = p * np.exp(g / total)
    else:
        with np.errstate(divide="ignore"):
            p = p * np.exp(np.log1p((s * g / total).clip(-1)) / s)
    return p / p.sum(axis=1, keepdims=True)


def iterate(
    step: Callable[[Divergence, Batch, Floats], Floats],
    rule: Divergence,
    batch: Batch,
    settings: Settings,
) -> Solution:
    """Apply ``step`` until every sample has converged or used up its iterations."""
    n, size = len(batch), batch.structure.n_labels
    p = softmax(batch.log_guess, axis=1)
    solution, running, history = Solution.unsolved(n, size), np.arange(n), []
    for iteration in range(settings.max_iter + 1):
        p = np.maximum(p, _SMALLEST_PROBABILITY)
        latest = rule.judge(batch, p, settings.tol, iteration)
        if settings.history:
            history.append(np.full((n, 2), np.nan))
            history[-1][running] = np.column_stack([latest.loss, latest.gap])
        stopped = latest.converged | (iteration == settings.max_iter)
        if stopped.any():
            solution.put(running[stopped], latest.take(stopped))
            if stopped.all():
                break
            running, batch, p = running[~stopped], batch.take(~stopped), p[~stopped]
        p = step(rule, batch, p)
    if settings.history:
        solution.history = np.stack(history, axis=1)
    return solution

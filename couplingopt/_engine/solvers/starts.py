"""Solving a problem that is not convex from several starts."""

from collections.abc import Callable

import numpy as np

from ..._base.arrays import Floats
from ..._base.precision import TOLERANCE_FLOOR
from ..batch import Batch
from ..divergence.rule import AlphaDivergence, Divergence
from ..interface import Outcome, Settings, Solve
from ..rule import Rule
from .newton import solve_newton

_MOST_MOVED_LABELS = 12
_MOST_STARTS = 32
_MARGIN = 4.0
_FEW_STARTS = 8

# Returns (n, starts, K) values of log p, given the labels' pseudocounts.
Propose = Callable[[Batch, Floats], Floats]


def count_starts(n_labels: int) -> int:
    """Return how many starts each sample gets."""
    return min(max(2 + 2 * n_labels, 8 * (n_labels - 1)), _MOST_STARTS)


def log_starts(batch: Batch, prior: Floats) -> Floats:
    """Return (n, starts, K) values of log p that depend on no label's position.

    The minima differ in which classifiers they overrule, that is, in how they rank
    the labels. So beside a convex rule's answer and the uniform vector, each leading
    label of that answer is tried once at the top and once at the bottom. The other
    starts are scattered, by a fixed table that is indexed by rank in that answer.
    """
    structure, n = batch.structure, len(batch)
    settings = AlphaDivergence(-1, tuple(prior), not structure.is_pairwise)
    convex = Divergence(settings, range(len(prior)))
    guess = solve_newton(convex, batch, None, Settings(1e-8, 100)).probability
    centre = np.log(guess.clip(1e-300 if structure.is_pairwise else 1e-4))
    starts = np.repeat(centre[:, None], count_starts(structure.n_labels), axis=1)
    starts[:, 1] = 0
    ranking = np.argsort(-centre, axis=1, kind="stable")
    leaders = ranking[:, :_MOST_MOVED_LABELS]
    scattered = starts[:, 2 + 2 * leaders.shape[1] :]
    table = np.random.default_rng(0).normal(0, _MARGIN, scattered.shape[1:])
    scattered[:] = table[:, np.argsort(ranking, axis=1)].swapaxes(0, 1)
    samples, slots = np.arange(n)[:, None], 2 + 2 * np.arange(leaders.shape[1])
    starts[samples, slots, leaders] = centre.max(axis=1, keepdims=True) + _MARGIN
    starts[samples, slots + 1, leaders] = centre.min(axis=1, keepdims=True) - _MARGIN
    return starts


def few_log_starts(batch: Batch, prior: Floats) -> Floats:
    """Return the first of those starts, for a solver that is slow on each."""
    return log_starts(batch, prior)[:, :_FEW_STARTS]


def search(
    solve: Solve,
    propose: Propose,
    rule: Rule,
    batch: Batch,
    extra: Floats | None,
    settings: Settings,
) -> Outcome:
    """Solve from ``extra`` and the proposed starts; keep each sample's lowest loss."""
    starts = propose(batch, rule.prior(batch.structure.n_labels))
    if extra is not None:
        starts = np.concatenate([extra[:, None], starts], axis=1)
    n, n_starts, size = starts.shape
    copies = batch.take(np.repeat(np.arange(n), n_starts))
    every = solve(rule, copies, starts.reshape(-1, size), settings)
    loss = np.nan_to_num(every.loss.reshape(n, n_starts), nan=np.inf)
    lowest = loss.min(axis=1, keepdims=True)
    # Among losses that only rounding separates, take the first that converged.
    tied = loss <= lowest + 16 * TOLERANCE_FLOOR * (
        batch.total_weight[:, None] + np.abs(lowest)
    )
    merit = tied * (1 + every.converged.reshape(n, n_starts))
    return every.take(np.arange(n) * n_starts + merit.argmax(axis=1))

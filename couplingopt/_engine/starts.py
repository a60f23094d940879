"""Where to start on a problem that is not convex."""

import numpy as np

from .._base.arrays import Floats
from .batch import Batch
from .divergence.rule import AlphaDivergence, Divergence
from .solver import Settings

_MOST_MOVED_LABELS = 12
_MOST_STARTS = 32
_MARGIN = 4.0
_FEW_STARTS = 8
_RANDOM_STARTS = 6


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
    argument = AlphaDivergence(-1, tuple(prior), not structure.is_pairwise)
    convex = Divergence(argument, range(len(prior)))
    guess = convex.method(structure).solve(batch, None, Settings(1e-8, 100)).probability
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


def reference_log_starts(batch: Batch, prior: Floats) -> Floats:
    """Return (n, starts, K) values of log p that owe nothing to the kernels."""
    size = batch.structure.n_labels
    answered = batch.structure.label_sums(np.repeat(batch.w, 2, axis=1))
    wins = batch.structure.label_sums(batch.w * batch.r) / answered.clip(1e-300)
    leaders = np.argsort(-wins, axis=1, kind="stable")[:, :_MOST_MOVED_LABELS]
    scattered = np.random.default_rng(0).normal(0, 3, (_RANDOM_STARTS, size))
    fixed = np.vstack([np.zeros(size), scattered])
    peaked = 4 * (np.eye(size)[leaders] + wins[:, None])
    return np.concatenate([np.tile(fixed, (len(batch), 1, 1)), peaked], axis=1)

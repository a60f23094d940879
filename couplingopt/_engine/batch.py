"""Some samples of one problem, checked and ready to solve."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from .._base.arrays import Floats, Selection
from .._base.precision import LARGEST_LOGIT, SMALLEST_PREDICTION
from .._codes.structure import Structure

BATCH_NUMBERS = 2**19  # about how many the solve of one batch may hold


@dataclass(frozen=True)
class Batch:
    """Predictions (n, M) without NaN, and weights (n or 1, M), 0 for an abstention."""

    structure: Structure
    values: Floats
    logits: bool
    weights: Floats
    is_unweighted: bool = False  # known to have weights of 1, without a look at them
    log_start: Floats | None = None  # (n, K) values of log p to solve from

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Selection) -> "Batch":
        """Select samples by an index array, a mask or a slice."""
        weights = self.weights if len(self.weights) == 1 else self.weights[rows]
        start = None if self.log_start is None else self.log_start[rows]
        numbers = self.values[rows], self.logits, weights, self.is_unweighted
        return Batch(self.structure, *numbers, start)

    def starting_at(self, log_start: Floats | None) -> "Batch":
        """Return the same samples with another start, or with none."""
        return replace(self, log_start=log_start)

    @property
    def log_guess(self) -> Floats:
        """The start, or else the uniform p, for a solver that knows no better one."""
        shape = len(self), self.structure.n_labels
        return np.zeros(shape) if self.log_start is None else self.log_start

    def samples(self) -> Iterator["Batch"]:
        """Yield each sample as a batch of one."""
        return (self.take([row]) for row in range(len(self)))

    @cached_property
    def r(self) -> Floats:
        """The clipped r and 1 − r, as (n, 2, M)."""
        sides = np.empty((len(self.values), 2, self.values.shape[1]))
        if self.logits:
            z = self.values.clip(-LARGEST_LOGIT, LARGEST_LOGIT, out=sides[:, 0])
            np.negative(z, out=sides[:, 1])
            return expit(sides, out=sides)
        r = self.values.clip(SMALLEST_PREDICTION, 1 - SMALLEST_PREDICTION, sides[:, 0])
        np.subtract(1.0, r, out=sides[:, 1])
        return sides

    @cached_property
    def w(self) -> Floats:
        """The weights as (n, 1, M), to go with :attr:`r`."""
        return np.broadcast_to(self.weights, self.values.shape)[:, None, :]

    @cached_property
    def total_weight(self) -> Floats:
        """W, for each sample."""
        return np.broadcast_to(self.weights.sum(axis=1), len(self))


def batch_size(structure: Structure, copies: int = 1) -> int:
    """Return how many samples make a batch that is small, yet worth a call."""
    size, n_rows = structure.n_labels, structure.n_classifiers
    numbers = n_rows + size * size // 2
    if structure.is_one_vs_rest:
        numbers = 16 * size
    elif not structure.is_pairwise:
        numbers += n_rows * size * size // 16
    return max(BATCH_NUMBERS // (numbers * copies) // 8 * 8, 8 if copies == 1 else 1)

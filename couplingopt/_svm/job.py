"""What a trainer is asked to do, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Indices
from .._base.runner import Advance
from .._calibration.folds import Fold
from .._calibration.training_set import TrainingSet
from .kernels import Kernel, KernelInput, is_dense_enough
from .scoring import Machine

# The arguments of SVC that steer its solver, each a field of a Job.
SOLVER_PARAMETERS = ("shrinking", "tol", "cache_size", "max_iter")

# A larger pair is solved faster by blocks; a block is never made smaller than this.
_MOST_ROWS_AT_ONCE, _FEWEST_ROWS_AT_ONCE = 2048, 128
# From this many features on, our trainer gains by sharing a matrix.
MANY_FEATURES = 100
# A larger max_iter, for each row of a pair, is only a guard against an endless fit.
_GUARD_STEPS_PER_ROW = 50


class Trained(NamedTuple):
    """One setting's machine, and its folds' stacked scores before any levelling.

    ``level_difference(fold)`` is (M,): the machine's levels less that fold's.
    ``violation`` is the worst of any fit that rounding kept from ``tol``, or 0.
    """

    machine: Machine
    scores: Floats
    level_difference: Callable[[int], Floats]
    timed_out: bool = False
    violation: float = 0.0


@dataclass(frozen=True)
class Job:
    """A training set, its folds, and ``SVC``'s settings.

    ``X`` stands in for the data's own: it is checked rows or a kernel matrix. With
    ``nu``, the machines are ``NuSVC``'s. Among several optima, ``same_optimum`` asks
    for the one that LIBSVM finds. ``final`` is the machine on all the rows, if that is
    known already. A trainer tells ``advance`` of its progress, in fits of all pairs.
    """

    X: KernelInput
    data: TrainingSet
    folds: list[Fold]
    kernel: Kernel
    nu: float | None
    tol: float
    max_iter: int
    shrinking: bool
    cache_size: float
    n_threads: int
    advance: Advance
    same_optimum: bool = False
    final: Machine | None = None

    @cached_property
    def counts(self) -> Indices:
        """The number of rows of each label."""
        return np.bincount(self.data.y[self.data.rows])

    @property
    def largest_pair(self) -> int:
        """The number of rows of the two largest labels."""
        return int(np.sort(self.counts)[-2:].sum())

    @property
    def room(self) -> int:
        """How many kernel values the cache holds."""
        return int(min(self.cache_size, 2**30) * 2**17)

    @property
    def most_rows_at_once(self) -> int:
        """The size of the largest pair that each thread can solve whole."""
        # A pair takes 1.25 n² values, and a shared matrix up to half of the cache.
        fitting = isqrt(2 * self.room // (5 * self.n_threads))
        return min(max(fitting, _FEWEST_ROWS_AT_ONCE), _MOST_ROWS_AT_ONCE)

    def shares_matrix(self, fewest_features: float) -> bool:
        """Tell whether to compute the whole kernel matrix once, for all the fits.

        With fewer features, a trainer does better to compute the rows that it uses.
        """
        if self.kernel["kernel"] == "precomputed":
            return False
        wide = self.X.shape[1] >= fewest_features or not is_dense_enough(self.X)
        return wide and 2 * len(self.data.y) ** 2 <= self.room

    @property
    def counts_steps(self) -> bool:
        """Whether ``max_iter`` may end a fit, so that its steps must be LIBSVM's."""
        return 0 <= self.max_iter < _GUARD_STEPS_PER_ROW * self.largest_pair

    def span(self, fold: int) -> slice:
        """Return where a fold's rows lie among the stacked scores."""
        return slice(*self._ends[fold : fold + 2])

    def empty_scores(self) -> Floats:
        """Return room for the folds' stacked scores."""
        n_labels = len(self.counts)
        return np.empty((self._ends[-1], n_labels * (n_labels - 1) // 2))

    @cached_property
    def _ends(self) -> Indices:
        return np.cumsum([0, *(len(fold.test) for fold in self.folds)])

"""What solvers are told, what they return, and when they may stop."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats
from .._base.precision import ROUNDING, TOLERANCE_FLOOR
from .._rules.base import Objective
from .._rules.batch import Batch


class Settings(NamedTuple):
    """How hard to try, and whether to record every iteration."""

    tol: float
    max_iter: int
    history: bool = False


@dataclass
class Outcome:
    """A solver's answer for a batch. ``gap`` is the KKT residual if not convex."""

    probability: Floats
    loss: Floats
    gap: Floats
    n_iter: NDArray[Any]
    converged: NDArray[np.bool_]
    history: Floats | None = None  # (n, iterations, 2): the loss and the gap

    def take(self, rows: Any) -> "Outcome":
        """Select samples."""
        parts = (getattr(self, field.name) for field in fields(self))
        return Outcome(*(None if part is None else part[rows] for part in parts))  # type: ignore[arg-type]


@dataclass
class Solution:
    """The answer for all samples, along one axis."""

    probability: Floats
    loss: Floats
    gap: Floats
    n_iter: NDArray[np.int32]
    status: NDArray[np.int8]
    history: Floats | None = None


def judge(
    rule: Objective, batch: Batch, p: Floats, tol: float, bound: Any = 0.0
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Return the loss at p, its gap or KKT residual, and whether that meets ``tol``.

    ``bound`` is known to lie below the minimum; zero always does.
    """
    structure = batch.structure
    loss, gap = rule.loss(batch, p).clip(0), rule.optimality(batch, p).clip(0)
    if rule.is_convex(structure):
        gap = np.fmin(gap, (loss - bound).clip(0))
    scale = batch.total_weight + structure.n_labels * rule.pseudocount
    gap = gap + ROUNDING * (scale + loss)
    asked = tol * np.minimum(scale / structure.n_classifiers, 1)
    target = np.maximum(asked, TOLERANCE_FLOOR * (scale + loss))
    return loss, gap, np.isfinite(gap) & (gap <= target)

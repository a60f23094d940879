"""Choosing a penalty by cross-validation, along a path from strong to weak."""

from collections.abc import Callable, Iterable
from typing import TypedDict

import numpy as np

from .._base.arrays import Floats

PENALTY_FOLDS = 5


class PenaltyPath(TypedDict):
    """Each penalty that was tried, and its out-of-fold log loss."""

    penalty: Floats
    log_loss: Floats


def no_path() -> PenaltyPath:
    """Return the path of a penalty that was not searched for."""
    return PenaltyPath(penalty=np.empty(0), log_loss=np.empty(0))


def search_path(
    penalties: Iterable[float],
    log_loss_at: Callable[[float], float],
    is_finished: Callable[[PenaltyPath], bool],
    *,
    interpolate: bool = False,
) -> tuple[float, PenaltyPath]:
    """Return the penalty of least out-of-fold log loss, and the path that was tried.

    ``penalties`` fall by a constant factor. They are tried in order, so that each fit
    can start from those before it, until ``is_finished`` says so of the path. With
    ``interpolate``, a parabola through the best three, in logs, gives the answer.
    """
    path = no_path()
    for penalty in penalties:
        path["penalty"] = np.append(path["penalty"], penalty)
        path["log_loss"] = np.append(path["log_loss"], log_loss_at(penalty))
        if is_finished(path):
            break
    tried, best = path["penalty"], path["log_loss"].argmin()
    if not (interpolate and 0 < best < len(tried) - 1):
        return float(tried[best]), path
    before, at, after = np.log(path["log_loss"][best - 1 : best + 2])
    steps = (before - after) / (2 * max(before - 2 * at + after, 1e-300))
    return float(tried[best] * (tried[0] / tried[1]) ** -steps), path

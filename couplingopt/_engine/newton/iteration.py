"""NumPy's parts of an iteration: the divergence, the line search, the best iterate.

Samples lie along the first axis and never mix. So that a sample's last digits cannot
depend on its batch, sums run along a contiguous last axis or in a fixed sequence, and
BLAS only ever sees one sample's matrices.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from ..._base.arrays import Floats, Mask, Selection
from ..._base.precision import LEAST_EXPONENT, ROUNDING
from ..._base.runner import check_not_abandoned
from ..batch import Batch
from ..solver import Solution, status_of
from .constants import MOST_HALVINGS, SUFFICIENT_DECREASE

_Arrays = TypeVar("_Arrays", bound=tuple[Floats, ...])


def take(arrays: _Arrays, rows: Selection) -> _Arrays:
    """Select samples from every array of a named tuple."""
    return type(arrays)(*(array[rows] for array in arrays))


class Observations(NamedTuple):
    """r and 1 − r (n, 2, M), the weights (n, M), and their sum with the prior's."""

    r: Floats
    w: Floats
    scale: Floats


def read(batch: Batch, prior: Floats) -> Observations:
    """Return a batch's numbers, with a row of weights for each sample."""
    w = np.ascontiguousarray(batch.w[:, 0])
    return Observations(batch.r, w, w.sum(axis=1) + prior.sum())


def sigmoids(logit: Floats, limit: float) -> Floats:
    """Return σ(z) and σ(−z) as (n, 2, M), to full relative accuracy, |z| limited."""
    sides = np.empty((len(logit), 2, logit.shape[1]))
    odds = np.exp(np.minimum(np.maximum(logit, -limit), limit))
    np.divide(1.0, 1.0 + odds, out=sides[:, 1])
    np.multiply(odds, sides[:, 1], out=sides[:, 0])
    return sides


def log_softmax(theta: Floats) -> Floats:
    """Return log p, given log p up to a constant."""
    centred = theta - theta.max(axis=1, keepdims=True)
    return centred - np.log(_positive_exp(centred).sum(axis=1, keepdims=True))


def softmax(theta: Floats) -> Floats:
    """Return p, which is never quite zero, given log p up to a constant."""
    shares = _positive_exp(theta - theta.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def _positive_exp(x: Floats) -> Floats:
    """Return eˣ, held above underflow as in the kernels."""
    return np.exp(np.maximum(x, LEAST_EXPONENT))


def _box_cox(power: float, log_ratio: Floats) -> Floats:
    return np.expm1(power * log_ratio) * (1.0 / power) if power else log_ratio


def divergence(s: float, r: Floats, rho: Floats) -> tuple[Floats, ...]:
    """Return D_α[r; ρ], its slope in ρ, and (r/ρ)ˢ for each side, all (n, M).

    Both r and ρ are (n, 2, M), and s = (1 − α)/2.
    """
    ratio = r / rho
    log_ratio = np.log(ratio)
    if s == 1.0:
        by_side, rise, factor = r * log_ratio, ratio, 1.0
    else:
        rise = _box_cox(s, log_ratio)
        ratio = 1.0 + s * rise
        # Two forms of one sum; each divides by a number that is at least a half.
        if s <= 0.5:
            by_side, factor = rho * rise, -1.0 / (1.0 - s)
        else:
            by_side, factor = r * _box_cox(1.0 - s, -log_ratio), -1.0 / s
    value = (by_side[:, 0] + by_side[:, 1]) * factor
    return value, rise[:, 1] - rise[:, 0], ratio[:, 0], ratio[:, 1]


def logit_slope(s: float, r: Floats, rho: Floats) -> Floats:
    """Return the derivative of D_α[r; ρ] in logit r."""
    rise = _box_cox(1.0 - s, np.log(rho / r))
    return r[:, 0] * r[:, 1] * (rise[:, 1] - rise[:, 0])


def backtrack(
    attempt: Callable[[Selection, Floats], tuple[Floats, _Arrays]],
    length: Floats,
    merit: Floats,
    descent: Floats,
    scale: Floats,
) -> _Arrays:
    """Halve each sample's ``length`` until its merit falls enough; return that point.

    ``attempt(rows, length)`` gives those samples' merit and point after the step.
    """
    allowed, rows = merit + ROUNDING * (scale + merit), np.arange(len(merit))
    reached, point = attempt(slice(None), length)
    for _ in range(MOST_HALVINGS - 1):
        promised = SUFFICIENT_DECREASE * length[rows] * descent[rows]
        too_far = ~(reached <= allowed[rows] - promised)
        if not too_far.any():
            break
        rows = rows[too_far]
        length[rows] *= 0.5
        reached, nearer = attempt(rows, length[rows])
        for whole, part in zip(point, nearer, strict=True):
            whole[rows] = part
    return point


class Progress:
    """Each sample's best iterate so far, and which samples are still running.

    A solve that is cut short thus never gets worse with more iterations.
    """

    def __init__(self, n: int, n_labels: int) -> None:
        self._running = np.arange(n)
        self.best = Solution(
            np.full((n, n_labels), np.nan),
            np.full(n, np.inf),
            np.full(n, np.inf),
            np.zeros(n, dtype=np.int32),
            status_of(np.zeros(n, dtype=bool)),
        )

    def record(
        self,
        iteration: int,
        point: Floats,
        loss: Floats,
        gap: Floats,
        converged: Mask,
        scale: Floats,
    ) -> None:
        """Keep the running samples' iterates, unless an earlier one was better."""
        check_not_abandoned()
        best, rounding = self.best, ROUNDING * (scale + np.abs(loss))
        # A proven iterate gives way to an unproven one only for a real gain.
        margin = np.where(best.converged[self._running], -rounding, rounding)
        keep = converged | (loss <= best.loss[self._running] + margin)
        rows, loss = self._running[keep], np.maximum(loss, 0.0)
        best.probability[rows], best.loss[rows] = point[keep], loss[keep]
        best.gap[rows] = (np.fmin(loss, np.maximum(gap, 0.0)) + rounding)[keep]
        best.status[rows] = status_of(converged[keep])
        best.n_iter[self._running] = iteration

    def discard(self) -> None:
        """Let the next iterates replace the running samples' best, however good."""
        self.best.loss[self._running] = np.inf

    def leave_unproven(self, which: Mask) -> None:
        """Give these of the running samples no gap."""
        self.best.gap[self._running[which]] = np.nan

    def retain(self, going: Mask) -> None:
        """Stop the other running samples."""
        self._running = self._running[going]

"""Choosing a softmax's penalty by cross-validation."""

from dataclasses import replace
from typing import TypedDict

import numpy as np
from scipy.special import log_softmax

from .._base.arrays import Floats
from .._calibration.folds import Fold
from .._calibration.held_out import HeldOut
from .softmax import SoftmaxLoss
from .softmax_fit import fit_softmax

# n·penalty is the precision of a normal prior on each weight. Held-out votes can be
# separable by luck, and a weaker prior than this would then claim certainty.
_WEAKEST_PRECISION = 0.03
_STEP = 10**-0.5
_RISES_TO_STOP = 2
_TOL = 1e-5


class PenaltyPath(TypedDict):
    """Each penalty that was tried, and its held-out log loss."""

    penalty: Floats
    log_loss: Floats


def no_path() -> PenaltyPath:
    """Return the path of a penalty that was not searched for."""
    return PenaltyPath(penalty=np.empty(0), log_loss=np.empty(0))


def lightest_row(weight: Floats, target: np.ndarray) -> float:
    """Return the typical weight of a row of the lightest label."""
    return float(min(np.median(weight[target == k]) for k in np.unique(target)))


def row_counts(held_out: HeldOut) -> Floats:
    """Return the weights in units of one distinct row of the lightest label."""
    whole = held_out.weight * np.bincount(held_out.rows)[held_out.rows]
    return held_out.weight / lightest_row(whole, held_out.y)


def choose_penalty(
    loss: SoftmaxLoss, folds: list[Fold], n_rows: float
) -> tuple[float, PenaltyPath]:
    """Return the penalty of least held-out log loss, and the path that was tried.

    The path runs down from 1, each fit starting from the one before, and ends
    once the loss has clearly turned. ``n_rows`` is the total weight, in rows of
    the lightest label. Without folds the penalty is 1/``n_rows``.
    """
    penalties: list[float] = []
    log_losses: list[float] = []
    starts: list[np.ndarray | None] = [None] * len(folds)
    penalty, tol = 1.0, _TOL * min(1.0, len(loss.target) / n_rows)
    while folds and penalty * n_rows >= _WEAKEST_PRECISION:
        total = 0.0
        for index, (train, test) in enumerate(folds):
            starts[index] = params = fit_softmax(
                _on_rows(loss, train), penalty, tol=tol, start=starts[index]
            ).params
            held = _on_rows(loss, test)
            value = held.value(log_softmax(held.scores(params), axis=1))
            total += value * loss.weight[test].sum()
        penalties.append(penalty)
        log_losses.append(total / sum(loss.weight[test].sum() for _, test in folds))
        if len(log_losses) - 1 - np.argmin(log_losses) == _RISES_TO_STOP:
            break
        penalty *= _STEP
    best = penalties[int(np.argmin(log_losses))] if penalties else 1 / n_rows
    return best, PenaltyPath(penalty=np.array(penalties), log_loss=np.array(log_losses))


def _on_rows(loss: SoftmaxLoss, rows: np.ndarray) -> SoftmaxLoss:
    weight = loss.weight[rows]
    return replace(
        loss,
        features=loss.features[rows],
        target=loss.target[rows],
        weight=weight / weight.sum(),
    )

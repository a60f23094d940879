"""Choosing the penalty of joint or separate training by cross-validation."""

from dataclasses import replace

import numpy as np

from .._base.arrays import Floats
from .._calibration.folds import Fold
from .._calibration.out_of_fold import OutOfFold, lightest_row
from .._calibration.penalty_path import PenaltyPath, no_path
from .training import JointTrainer, LinearFit, Stopping

_STEP = 10.0
_MAX_STEPS = 24
# Without folds to judge by: the memo's penalty, for a kernel whose values reach one.
_FALLBACK = 1e-3
# The path ends where the prior allows a logit of this variance, in one row's weight.
_WIDEST_PRIOR = 1e7
# A rise in the loss ends the path: a slight one after a real gain, or else a large one.
_SLIGHT, _LARGE = 1.02, 1.2
# Ranking penalties a decade apart needs the objective to three digits.
_ROUGH = Stopping(tol=0.0, max_iter=200, least_gain=1e-3, memory=5)


def choose_joint_penalty(
    trainer: JointTrainer,
    folds: list[Fold],
    out_of_fold: OutOfFold,
    *,
    joint: bool,
    linear: bool,
) -> tuple[float, PenaltyPath]:
    """Return the penalty of least held-out log loss, and the path that was tried.

    The path runs down by decades from the features' total variance, so their unit
    does not matter. All folds train together, each from a straight-line extension of
    its last two fits. A parabola in log penalty then finds the minimum between them.
    ``out_of_fold`` has the labels and weights of the folds' test rows.
    """
    variance = trainer.centred.variance
    scale = float(variance.sum())
    if scale == 0 or len(np.unique(out_of_fold.y)) < 2:
        return _FALLBACK * (scale or 1.0), no_path()
    seen = np.zeros((len(trainer.target), len(folds)), dtype=bool)
    for index, (train, _) in enumerate(folds):
        seen[train, index] = True
    trainer = replace(trainer, seen=seen)
    fit_at = trainer.jointly if joint else trainer.separately
    # A linear model's features may differ in scale: each must have had its turn.
    finest = float(variance[variance > 0].min()) if linear else scale
    weakest = finest * lightest_row(trainer.share, trainer.target) / _WIDEST_PRIOR

    penalties: list[float] = []
    losses: list[float] = []
    fits: list[LinearFit] = []
    for penalty in scale * _STEP ** -np.arange(_MAX_STEPS):
        fit = fit_at(penalty, _ROUGH, _extended(fits))
        fits = [*fits[-1:], fit]
        probability = np.vstack(
            [trainer.probability(fit, k, test) for k, (_, test) in enumerate(folds)]
        )
        penalties.append(penalty)
        losses.append(
            _wary_log_loss(probability, out_of_fold.y, out_of_fold.row_counts())
        )
        if penalty < weakest or (penalty < finest / _STEP and _has_turned(losses)):
            break
    path = PenaltyPath(penalty=np.array(penalties), log_loss=np.array(losses))
    return _vertex(path), path


def _wary_log_loss(probability: Floats, target: np.ndarray, count: Floats) -> float:
    """Return the log loss as if one more row had gone to its best wrong label.

    Held-out rows can all be right by luck. Without this allowance for an unseen error,
    the loss would then fall for ever and the model would claim certainty.
    """
    own = np.arange(probability.shape[1]) == target[:, None]
    error = -np.log(np.where(own, 0.0, probability).max(axis=1)).mean()
    return float((error - count @ np.log(probability[own])) / (count.sum() + 1))


def _extended(fits: list[LinearFit]) -> LinearFit | None:
    """Predict the next fit: the weights grow about linearly in log penalty."""
    if len(fits) < 2:
        return fits[0] if fits else None
    before, last = fits
    return LinearFit(
        2 * last.weights - before.weights, 2 * last.intercept - before.intercept
    )


def _has_turned(losses: list[float]) -> bool:
    best = min(losses)
    return losses[-1] > best * (_SLIGHT if losses[0] > best * _LARGE else _LARGE)


def _vertex(path: PenaltyPath) -> float:
    """Return the lowest point of the parabola through the best three."""
    best = int(path["log_loss"].argmin())
    if not 0 < best < len(path["penalty"]) - 1:
        return float(path["penalty"][best])
    before, at, after = np.log(path["log_loss"][best - 1 : best + 2])
    shift = (before - after) / (2 * max(before - 2 * at + after, 1e-300))
    return float(path["penalty"][best] * _STEP**-shift)

"""The path of penalties that joint or separate training is cross-validated on."""

from dataclasses import replace

import numpy as np

from .._base.arrays import Floats
from .._calibration.folds import Fold
from .._calibration.out_of_fold import OutOfFold, lightest_row
from .._calibration.penalty_path import PenaltyPath, no_path, search_path
from .training import JointTrainer, LinearFit, Stopping

_DECADES = 10.0 ** -np.arange(24)
# Without folds to judge by: Ikeda's penalty, for a kernel whose values reach one.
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
    """Return the penalty of least out-of-fold log loss, and the path that was tried.

    The path runs down by decades from the features' total variance, so their unit
    does not matter, and the minimum is interpolated. All folds train together.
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
    fits: list[LinearFit] = []

    def log_loss_at(penalty: float) -> float:
        fit = fit_at(penalty, _ROUGH, _extrapolated(fits))
        fits[:] = [*fits[-1:], fit]
        probability = np.vstack(
            [trainer.probability(fit, k, test) for k, (_, test) in enumerate(folds)]
        )
        return _smoothed_log_loss(probability, out_of_fold)

    def is_finished(path: PenaltyPath) -> bool:
        penalty, losses = path["penalty"][-1], path["log_loss"]
        rise = _SLIGHT if losses[0] > losses.min() * _LARGE else _LARGE
        has_turned = losses[-1] > losses.min() * rise
        return bool(penalty < weakest or (penalty < finest / 10 and has_turned))

    return search_path(scale * _DECADES, log_loss_at, is_finished, interpolate=True)


def _smoothed_log_loss(probability: Floats, out_of_fold: OutOfFold) -> float:
    """Return the log loss as if one more row had gone to its best wrong label.

    Held-out rows can all be right by luck. Without this allowance for an unseen error,
    the loss would then fall for ever and the model would claim certainty.
    """
    own = np.arange(probability.shape[1]) == out_of_fold.y[:, None]
    error = -np.log(np.where(own, 0.0, probability).max(axis=1)).mean()
    count = out_of_fold.row_counts()
    return float((error - count @ np.log(probability[own])) / (count.sum() + 1))


def _extrapolated(fits: list[LinearFit]) -> LinearFit | None:
    """Predict the next fit: the weights grow about linearly in log penalty."""
    if len(fits) < 2:
        return fits[0] if fits else None
    before, last = fits
    return LinearFit(
        2 * last.weights - before.weights, 2 * last.intercept - before.intercept
    )

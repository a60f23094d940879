"""Platt's sigmoids for all the classifiers of a code at once."""

import numpy as np
from scipy.special import expit

from .held_out import HeldOut

# Each sigmoid leans on the shared one, and that on the default, by this many rows.
_BORROWED_ROWS = 4.0
# Logits per typical score when no data say otherwise: an SVM's margin reads as 0.88.
_DEFAULT_SLOPE = 2.0
# The flattest sigmoid allowed, in the same unit. A falling one would invert the model.
_MIN_SLOPE = 1e-3
_MAX_ITER = 100


def fit_sigmoids(
    held_out: HeldOut, matrix: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a positive slope and an intercept that turn each score into a logit.

    The targets are Platt's, (n₊ + 1)/(n₊ + 2) and 1/(n₋ + 2), as in LIBSVM. A
    classifier without held-out rows on both sides takes the shared sigmoid.
    """
    n_classifiers = len(matrix)
    label_rows = held_out.label_rows(matrix.shape[1])
    n_plus, n_minus = (matrix > 0) @ label_rows, (matrix < 0) @ label_rows
    informed = (n_plus > 0) & (n_minus > 0)
    row, column = np.nonzero((matrix.T * informed)[held_out.y])
    slope = np.full(n_classifiers, _DEFAULT_SLOPE)
    intercept = np.zeros(n_classifiers)
    if not len(row):
        return slope, intercept

    weight = held_out.weight[row]
    score = held_out.scores[row, column]
    unit = float(np.sqrt(np.average(score**2, weights=weight))) or 1.0
    score = score / unit
    target = np.where(
        matrix[column, held_out.y[row]] > 0,
        ((n_plus + 1) / (n_plus + 2))[column],
        (1 / (n_minus + 2))[column],
    )

    pooled = np.zeros_like(column)
    shared, _ = _fit_lines(pooled, score, target, weight, _DEFAULT_SLOPE, centred=True)
    slope[:] = shared
    column = (np.cumsum(informed) - 1)[column]
    slope[informed], intercept[informed] = _fit_lines(
        column, score, target, weight, shared[0]
    )
    return slope / unit, intercept


def _fit_lines(
    column: np.ndarray,
    score: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
    prior_slope: float,
    *,
    centred: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve one logistic regression per column, by Newton's method.

    ``centred`` holds the intercepts at zero.
    """

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(column, values)

    # Borrowing moves each target toward the prior's answer at the same score, which
    # means the same whatever the scale and offset of the scores.
    mass = total(weight)
    borrowed = (_BORROWED_ROWS / (mass + _BORROWED_ROWS))[column]
    target = target + borrowed * (expit(prior_slope * score) - target)
    weight = weight / mass[column]
    mean = np.zeros_like(mass) if centred else total(weight * score)
    score = score - mean[column]
    # Scores that differ only by rounding say nothing about a slope.
    ridge = 1e-12

    def loss_at(slope: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logit = slope[column] * score + level[column]
        small = np.exp(-np.abs(logit))
        loss = np.log1p(small) + np.maximum(logit, 0) - target * logit
        return total(weight * loss), np.where(logit > 0, 1, small) / (1 + small)

    # At a slope of zero, the loss falls to the right only if the scores help.
    base_rate = total(weight * target)
    rising = total(weight * (target - 0.5) * score) > ridge
    slope = np.where(rising, prior_slope, 0.0)
    level = np.zeros_like(mass) if centred else np.log(base_rate / (1 - base_rate))
    loss, fitted = loss_at(slope, level)
    for _ in range(_MAX_ITER):
        residual, curvature = weight * (target - fitted), weight * fitted * (1 - fitted)
        pull, push = total(residual * score), total(residual)
        stiffness, bulk = total(curvature * score**2) + ridge, total(curvature) + ridge
        if centred:
            slope_step, level_step = pull / stiffness, np.zeros_like(mass)
        else:
            lever = total(curvature * score) / bulk
            slope_step = (pull - lever * push) / (stiffness - lever**2 * bulk)
            level_step = push / bulk - lever * slope_step
        # Newton's decrement estimates the loss still to be gained.
        length = 1.0 * (rising & (slope_step * pull + level_step * push > 1e-12))
        if not length.any():
            break
        for _ in range(60):
            trial = slope + length * slope_step, level + length * level_step
            trial_loss, fitted = loss_at(*trial)
            if not (worse := trial_loss > loss).any():
                break
            length[worse] /= 2
        (slope, level), loss = trial, trial_loss
    slope = np.maximum(slope, _MIN_SLOPE)
    return slope, level - slope * mean

"""Many logistic regressions of two parameters, solved at once by Newton's method."""

from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Indices

# The flattest line allowed, per typical score. A falling one would invert the model.
_MIN_SLOPE = 1e-3
# Scores that differ only by rounding say nothing about a slope.
_RIDGE = 1e-12
# Newton's decrement, which estimates the loss still to be gained, at which to stop.
_TOLERANCE = 1e-7
_MAX_ITER = 100
_MAX_HALVINGS = 60


class Points(NamedTuple):
    """Rows whose own side has the logit ``slope · margin + level · sign``.

    Attributes
    ----------
    margin, sign : ndarray
        The score and the constant, each turned toward the row's own side.
    doubt : ndarray
        The target probability of the other side.
    weight : ndarray
        Scaled so that each regression's loss is of the order of 1.
    """

    margin: Floats
    sign: Floats
    doubt: Floats
    weight: Floats


def fit_lines(points: Points, sizes: Indices, start: float) -> tuple[Floats, Floats]:
    """Return a positive slope and a level for each run of ``sizes`` points.

    ``start`` is a guess at the slopes.
    """
    margin, sign, doubt, weight = points
    firsts = sizes.cumsum() - sizes

    def total(values: Floats) -> Floats:
        return np.add.reduceat(values, firsts)

    # Centring keeps the digits of scores whose offset dwarfs their spread.
    signed_weight = weight * sign
    centre = total(signed_weight * margin) / (total(signed_weight * sign) + 1e-300)
    margin = margin - centre.repeat(sizes) * sign

    def loss_at(slope: Floats, level: Floats) -> tuple[Floats, Floats]:
        """Return each line's loss, and each point's probability of the other side."""
        logit = slope.repeat(sizes) * margin + level.repeat(sizes) * sign
        odds = np.exp(-logit.clip(-700, 700))
        loss = np.log1p(odds) + doubt * logit - np.minimum(logit + 700, 0)
        return total(weight * loss), odds / (1 + odds)

    # The best flat line is the base rate. From it, the loss falls only if scores help.
    flat = np.zeros(len(sizes))
    if (np.abs(sign) == 1).all():
        first_side = total(weight * np.where(sign > 0, 1 - doubt, doubt))
        second_side = total(weight * np.where(sign > 0, doubt, 1 - doubt))
        flat = np.log(first_side / second_side)
    rising = total(weight * (0.5 - doubt) * margin) > _RIDGE
    slope, level = np.where(rising, start, 0.0), flat
    loss, other = loss_at(slope, level)
    for _ in range(_MAX_ITER):
        residual, curvature = weight * (other - doubt), weight * other * (1 - other)
        by_slope, by_level = total(residual * margin), total(residual * sign)
        signed = curvature * sign
        level_curvature = total(signed * sign) + _RIDGE
        mean = total(signed * margin) / level_curvature
        variance = total(curvature * margin * margin) - mean**2 * level_curvature
        slope_step = rising * (by_slope - mean * by_level) / (variance.clip(0) + _RIDGE)
        level_step = by_level / level_curvature - mean * slope_step
        length = 1.0 * (slope_step * by_slope + level_step * by_level > _TOLERANCE)
        if not length.any():
            break
        for _ in range(_MAX_HALVINGS):
            trial = slope + length * slope_step, level + length * level_step
            trial_loss, other = loss_at(*trial)
            if not (worse := trial_loss > loss).any():
                break
            length[worse] /= 2
        (slope, level), loss = trial, trial_loss
    # The last step is too short to need a trial, and doubles the digits.
    slope = np.maximum(slope + (length == 0) * slope_step, _MIN_SLOPE)
    return slope, level + (length == 0) * level_step - slope * centre

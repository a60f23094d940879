"""Platt's sigmoids for all the classifiers of a code at once.

Each sigmoid is shrunk toward one that they all share, and that toward a default.
Shrinking moves each row's target toward the other sigmoid's answer at the same score,
which means the same whatever the scale and offset of the scores.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._base.arrays import Floats, Indices, Mask
from .._codes.code import Code
from .out_of_fold import OutOfFold, pseudo_row_weight

# A sigmoid is shrunk toward another as if by this many rows.
_PRIOR_ROWS = 4.0
# With this many rows in two labels, a sigmoid takes half of the shared one besides,
_FEW_ROWS = 30.0
# unless the scores' offsets have about this many times the variance of chance.
_OFFSET_RATIO = 5.0
# Logits per typical score when no data say otherwise: an SVM's margin reads as 0.88.
_DEFAULT_SLOPE = 2.0
# Margins and logits this small are the rounding of a zero.
_ROUNDING = 1e-10
# Scores vanish if their root mean square is below this, and most are far below that.
_SMALL_UNIT = 0.1
_SMALL_MEDIAN = 0.5
# Scores on no more rows than this are degenerate too.
_HANDFUL = 8
# The shared sigmoid has two parameters, and gains nothing from more scores.
_MAX_SHARED_SCORES = 2**13
# The flattest sigmoid allowed, per typical score. A falling one would invert the model.
_MIN_SLOPE = 1e-3
# Scores that differ only by rounding say nothing about a slope.
_RIDGE = 1e-12
# Newton's decrement, which estimates the loss still to be gained, at which to stop.
_TOLERANCE = 1e-7
_MAX_ITER = 100
_MAX_HALVINGS = 60


class Sigmoids(NamedTuple):
    """Each classifier's logit is ``slope · score + intercept``, with a positive slope.

    Attributes
    ----------
    slope, intercept : ndarray of shape (M,)
    degenerate : bool
        Whether a new row may well score far beyond all the out-of-fold ones: if
        these are a handful, or mostly vanish, as under a narrow kernel.
    pooling : float
        From 0 to 1: how far few rows drew the sigmoids toward the shared one.
    """

    slope: Floats
    intercept: Floats
    degenerate: bool = False
    pooling: float = 0.0


def fit_sigmoids(out_of_fold: OutOfFold, code: Code) -> Sigmoids:
    """Return the sigmoids that turn each classifier's score into a logit.

    The targets are Platt's, (n₊ + 1)/(n₊ + 2) and 1/(n₋ + 2), as in LIBSVM. A
    classifier without out-of-fold rows on both sides takes the shared sigmoid.
    """
    y, row_weight = out_of_fold.y, out_of_fold.weight
    label_rows = out_of_fold.label_rows(code.n_labels)
    label_mass = np.bincount(y, row_weight, code.n_labels)
    # Each of these is (M, 2): the +1 side, then the −1 side.
    n_labels, n_seen, n_rows, mass = code._structure.side_sums(
        np.array([np.ones(code.n_labels), label_rows > 0, label_rows, label_mass])
    ).transpose(0, 2, 1)
    informed = (n_rows > 0).all(axis=1)
    if not informed.any():
        return Sigmoids(np.full(len(mass), _DEFAULT_SLOPE), np.zeros(len(mass)))
    side, row, score = _scores_by_side(out_of_fold, code, informed)
    n_rows, mass = n_rows[informed], mass[informed]
    column, sign = side >> 1, 1.0 - 2.0 * (side & 1)

    # Weights between labels move the intercepts; they say nothing of a typical score.
    within_label = (row_weight * label_rows[y] / label_mass[y])[row]
    score, unit, degenerate = _standardise(score, within_label, int(label_rows.sum()))
    margin, smoothing = sign * score, (1 / (n_rows + 2)).ravel()[side]

    log_odds = np.log(n_labels[:, 0] / n_labels[:, 1])
    shared_slope, per_log_odds = _fit_shared(
        margin, sign * log_odds[informed][column], smoothing, within_label
    )
    slope, intercept = np.full(len(log_odds), shared_slope), per_log_odds * log_odds

    pooling = _pooling(n_rows / n_seen[informed])
    if pooling.max() > 1e-3:
        ratio = _offset_ratio(side, score, within_label, log_odds[informed], pooling)
        pooling /= 1 + (ratio / _OFFSET_RATIO) ** 4
    own_share = (1 - pooling) / (1 + _PRIOR_ROWS / n_rows.sum(axis=1))
    shared = expit(-shared_slope * margin - sign * intercept[informed][column])
    smoothing = shared + own_share[column] * (smoothing - shared)
    pseudo_weight = pseudo_row_weight(mass[:, ::-1], n_rows[:, ::-1], mass, n_rows)
    smoothing *= pseudo_weight.ravel()[side]
    weight = row_weight[row] / mass.min(axis=1)[column]
    slope[informed], intercept[informed] = _fit_logistic(
        margin, sign, smoothing, weight, np.bincount(column), shared_slope
    )
    return Sigmoids(slope / unit, intercept, degenerate, float(pooling.mean()))


def _scores_by_side(
    out_of_fold: OutOfFold, code: Code, informed: Mask
) -> tuple[Indices, Indices, Floats]:
    """Return the side, row and value of each score on a row that it involves.

    They are sorted by side: 2m is the m-th informed classifier's +1 side, and 2m + 1
    its −1 side.
    """
    columns = np.flatnonzero(informed)
    sides = code._structure.sides[(columns[:, None] + [0, len(informed)]).ravel()]
    counts = np.bincount(out_of_fold.y, minlength=code.n_labels)
    sizes = counts[sides.indices]
    # Each label of each side brings that label's run of the sorted rows.
    jumps = (counts.cumsum() - counts)[sides.indices] - (sizes.cumsum() - sizes)
    by_label = np.argsort(out_of_fold.y, kind="stable")
    row = by_label[np.repeat(jumps, sizes) + np.arange(sizes.sum())]
    side = np.repeat(np.arange(2 * len(columns)), np.diff(sides.indptr)).repeat(sizes)
    return side, row, out_of_fold.scores[row, columns[side >> 1]]


def _standardise(
    score: Floats, weight: Floats, n_rows: int
) -> tuple[Floats, float, bool]:
    """Return the scores in their own unit, that unit, and if they are degenerate."""
    unit = float(np.sqrt(np.average(score**2, weights=weight)))
    vanishing = unit < _SMALL_UNIT and np.median(np.abs(score)) <= _SMALL_MEDIAN * unit
    degenerate = bool(vanishing or n_rows <= _HANDFUL or unit < _ROUNDING)
    # It takes many rows to show that tiny, degenerate scores deserve a steep slope.
    if degenerate and unit < max(1 / n_rows**2, _ROUNDING):
        return np.zeros_like(score), 1.0, degenerate
    return score / unit, unit, degenerate


def _fit_shared(
    margin: Floats, log_odds: Floats, smoothing: Floats, weight: Floats
) -> tuple[float, float]:
    """Return one slope for all, and the intercept per unit of ``log_odds``.

    That is the log ratio of a classifier's two sides' numbers of labels, so pairs
    share no intercept.
    """
    prior_share = _PRIOR_ROWS / (weight.sum() + _PRIOR_ROWS)
    if len(margin) > _MAX_SHARED_SCORES:
        # All the errors, which are often rare, and an even sample of the rest.
        stride = len(margin) // _MAX_SHARED_SCORES | 1
        wrong = margin < 0
        kept = np.flatnonzero(wrong | (np.arange(len(margin)) % stride == 0))
        weight = weight[kept] * np.where(wrong[kept], 1, stride)
        margin, log_odds, smoothing = margin[kept], log_odds[kept], smoothing[kept]
    smoothing = smoothing + prior_share * (expit(-_DEFAULT_SLOPE * margin) - smoothing)
    share, sizes = weight / weight.sum(), np.array([len(margin)])
    (slope,), (intercept,) = _fit_logistic(
        margin, log_odds, smoothing, share, sizes, _DEFAULT_SLOPE
    )
    return float(slope), float(intercept)


def _pooling(rows_a_label: Floats) -> Floats:
    """Return, from 0 to 1, how few and how alike in number two sides' rows are.

    Unequal sides need their own intercept, which holds their base rate.
    """
    total = rows_a_label.sum(axis=1)
    balance = 4 * rows_a_label.prod(axis=1) / total**2
    return balance**2 / (1 + (total / _FEW_ROWS) ** 4)


def _offset_ratio(
    side: Indices, score: Floats, weight: Floats, log_odds: Floats, pooling: Floats
) -> float:
    """Return the F ratio of the classifiers' offsets, which one sigmoid cannot fit.

    An offset is the score midway between two sides' means, less what ``log_odds``
    explains. A strong penalty on unequal labels makes them far larger than chance.
    """
    n_rows = np.bincount(side, weight)
    mean = np.bincount(side, weight * score) / n_rows
    offset = mean.reshape(-1, 2).mean(axis=1)
    # Both sides count in the spread: two folds of one row each give a side no spread.
    squares = np.bincount(side >> 1, weight * (score - offset[side >> 1]) ** 2)
    variance = pooling @ squares / (pooling @ (n_rows[::2] + n_rows[1::2] - 1))
    if log_odds.any():
        offset -= log_odds * (log_odds @ offset) / (log_odds @ log_odds)
    by_chance = variance * (1 / n_rows).reshape(-1, 2).sum(axis=1) / 4
    return float(pooling @ offset**2 / (pooling @ by_chance + 1e-20))


def _fit_logistic(
    margin: Floats,
    sign: Floats,
    smoothing: Floats,
    weight: Floats,
    sizes: Indices,
    start: float,
) -> tuple[Floats, Floats]:
    """Return the positive slopes, and the intercepts, of many logistic regressions.

    Each has a run of ``sizes`` rows, and Newton's method takes them all at once, from
    the slope ``start``. A row's own side has the logit ``slope · margin + intercept ·
    sign``, and the other side has the target ``smoothing``. The weights should make
    each regression's loss of the order of 1.
    """
    firsts = sizes.cumsum() - sizes

    def total(values: Floats) -> Floats:
        return np.add.reduceat(values, firsts)

    # Centring keeps the digits of scores whose offset dwarfs their spread.
    signed_weight = weight * sign
    centre = total(signed_weight * margin) / (total(signed_weight * sign) + 1e-300)
    margin = margin - centre.repeat(sizes) * sign

    def loss_at(slope: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        """Return each regression's loss, and each row's p of the other side."""
        logit = slope.repeat(sizes) * margin + intercept.repeat(sizes) * sign
        odds = np.exp(-logit.clip(-700, 700))
        loss = np.log1p(odds) + smoothing * logit - np.minimum(logit + 700, 0)
        return total(weight * loss), odds / (1 + odds)

    # The best flat fit is the base rate. From it, the loss falls only if scores help.
    flat = np.zeros(len(sizes))
    if (np.abs(sign) == 1).all():
        first_side = total(weight * np.where(sign > 0, 1 - smoothing, smoothing))
        second_side = total(weight * np.where(sign > 0, smoothing, 1 - smoothing))
        flat = np.log(first_side / second_side)
    rising = total(weight * (0.5 - smoothing) * margin) > _RIDGE
    slope, intercept = np.where(rising, start, 0.0), flat
    loss, other = loss_at(slope, intercept)
    for _ in range(_MAX_ITER):
        residual, curvature = weight * (other - smoothing), weight * other * (1 - other)
        by_slope, by_intercept = total(residual * margin), total(residual * sign)
        signed = curvature * sign
        information = total(signed * sign) + _RIDGE
        mean = total(signed * margin) / information
        variance = total(curvature * margin * margin) - mean**2 * information
        by_slope_alone = rising * (by_slope - mean * by_intercept)
        slope_step = by_slope_alone / (variance.clip(0) + _RIDGE)
        intercept_step = by_intercept / information - mean * slope_step
        decrement = slope_step * by_slope + intercept_step * by_intercept
        length = 1.0 * (decrement > _TOLERANCE)
        if not length.any():
            break
        for _ in range(_MAX_HALVINGS):
            trial = slope + length * slope_step, intercept + length * intercept_step
            trial_loss, other = loss_at(*trial)
            if not (worse := trial_loss > loss).any():
                break
            length[worse] /= 2
        (slope, intercept), loss = trial, trial_loss
    # The last step is too short to need a trial, and doubles the digits.
    slope = np.maximum(slope + (length == 0) * slope_step, _MIN_SLOPE)
    return slope, intercept + (length == 0) * intercept_step - slope * centre

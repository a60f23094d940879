"""Platt's sigmoids for all the classifiers of a code at once.

Each sigmoid leans on one that they all share, and that on a default. Leaning moves
each row's target toward the other sigmoid's answer at the same score, which means the
same whatever the scale and offset of the scores.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._base.arrays import Floats, Indices, Mask
from .._codes.code import Code
from .out_of_fold import OutOfFold, lighter_by

# A sigmoid leans on another as if on this many rows.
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
_HANDFUL = 8
# The shared sigmoid has two parameters, and gains nothing from more scores.
_MAX_SHARED_SCORES = 2**13
# The flattest line allowed, per typical score. A falling one would invert the model.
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
    erratic : bool
        Whether a new row may well score far beyond all the held-out ones: if these
        are a handful, or mostly vanish, as under a narrow kernel.
    scarcity : float
        From 0 to 1: how far few rows made the sigmoids give way to the shared one.
    """

    slope: Floats
    intercept: Floats
    erratic: bool = False
    scarcity: float = 0.0


class _Entries(NamedTuple):
    """Held-out scores on the rows that their classifiers involve, one side at a time.

    ``side`` is 2m on classifier m's +1 side, and 2m + 1 on its −1 side.
    """

    side: Indices
    row: Indices
    score: Floats


def fit_sigmoids(out_of_fold: OutOfFold, code: Code) -> Sigmoids:
    """Return the sigmoids that turn each classifier's score into a logit.

    The targets are Platt's, (n₊ + 1)/(n₊ + 2) and 1/(n₋ + 2), as in LIBSVM. A
    classifier without held-out rows on both sides takes the shared sigmoid.
    """
    label_rows = out_of_fold.label_rows(code.n_labels)
    label_mass = np.bincount(out_of_fold.y, out_of_fold.weight, code.n_labels)
    # Each of these is (M, 2): the +1 side, then the −1 side.
    n_labels, n_seen, n_rows, mass = code._structure.side_sums(
        np.array([np.ones(code.n_labels), label_rows > 0, label_rows, label_mass])
    ).transpose(0, 2, 1)
    informed = (n_rows > 0).all(axis=1)
    if not informed.any():
        return Sigmoids(np.full(len(mass), _DEFAULT_SLOPE), np.zeros(len(mass)))
    side, row, score = _entries(out_of_fold, code, informed)
    n_rows, mass = n_rows[informed], mass[informed]
    column, sign = side >> 1, 1.0 - 2.0 * (side & 1)

    # Weights between labels move the intercepts; they say nothing of a typical score.
    natural = out_of_fold.weight * label_rows[out_of_fold.y] / label_mass[out_of_fold.y]
    natural = natural[row]
    unit = float(np.sqrt(np.average(score**2, weights=natural)))
    vanishing = unit < _SMALL_UNIT and np.median(np.abs(score)) <= _SMALL_MEDIAN * unit
    erratic = bool(vanishing or label_rows.sum() <= _HANDFUL or unit < _ROUNDING)
    # It takes many rows to show that tiny, erratic scores deserve a steep slope.
    if erratic and unit < max(1 / label_rows.sum() ** 2, _ROUNDING):
        unit, score = 1.0, np.zeros_like(score)
    score /= unit
    doubt = (1 / (n_rows + 2)).ravel()[side]

    lopsided = np.log(n_labels[:, 0] / n_labels[:, 1])
    margin = sign * score
    shared_slope, shared_level = _fit_shared(
        margin, sign * lopsided[informed][column], doubt, natural
    )
    slope, intercept = np.full(len(lopsided), shared_slope), shared_level * lopsided

    scarcity = _scarcity(n_rows / n_seen[informed])
    if scarcity.max() > 1e-3:
        ratio = _offset_ratio(side, score, natural, lopsided[informed], scarcity)
        scarcity /= 1 + (ratio / _OFFSET_RATIO) ** 4
    own_share = (1 - scarcity) / (1 + _PRIOR_ROWS / n_rows.sum(axis=1))
    shared_doubt = expit(-shared_slope * margin - sign * intercept[informed][column])
    doubt = shared_doubt + own_share[column] * (doubt - shared_doubt)
    doubt *= lighter_by(mass[:, ::-1], n_rows[:, ::-1], mass, n_rows).ravel()[side]
    weight = out_of_fold.weight[row] / mass.min(axis=1)[column]
    slope[informed], intercept[informed] = fit_lines(
        Points(margin, sign, doubt, weight), np.bincount(column), shared_slope
    )
    return Sigmoids(slope / unit, intercept, erratic, float(scarcity.mean()))


def _entries(out_of_fold: OutOfFold, code: Code, informed: Mask) -> _Entries:
    """Return the informed classifiers' entries, sorted by side and numbered anew."""
    columns = np.flatnonzero(informed)
    sides = code._structure.sides[(columns[:, None] + [0, len(informed)]).ravel()]
    counts = np.bincount(out_of_fold.y, minlength=code.n_labels)
    sizes = counts[sides.indices]
    # Each label of each side brings that label's run of the sorted rows.
    jumps = (counts.cumsum() - counts)[sides.indices] - (sizes.cumsum() - sizes)
    by_label = np.argsort(out_of_fold.y, kind="stable")
    row = by_label[np.repeat(jumps, sizes) + np.arange(sizes.sum())]
    side = np.repeat(np.arange(2 * len(columns)), np.diff(sides.indptr)).repeat(sizes)
    return _Entries(side, row, out_of_fold.scores[row, columns[side >> 1]])


def _fit_shared(
    margin: Floats, lopsided: Floats, doubt: Floats, weight: Floats
) -> tuple[float, float]:
    """Return one slope for all, and the intercept per unit of ``lopsided``.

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
        margin, lopsided, doubt = margin[kept], lopsided[kept], doubt[kept]
    doubt = doubt + prior_share * (expit(-_DEFAULT_SLOPE * margin) - doubt)
    points = Points(margin, lopsided, doubt, weight / weight.sum())
    (slope,), (level,) = fit_lines(points, np.array([len(margin)]), _DEFAULT_SLOPE)
    return float(slope), float(level)


def _scarcity(rows_a_label: Floats) -> Floats:
    """Return, from 0 to 1, how few and how alike in number two sides' rows are.

    Unequal sides need their own intercept, which holds their base rate.
    """
    total = rows_a_label.sum(axis=1)
    balance = 4 * rows_a_label.prod(axis=1) / total**2
    return balance**2 / (1 + (total / _FEW_ROWS) ** 4)


def _offset_ratio(
    side: Indices, score: Floats, weight: Floats, lopsided: Floats, scarcity: Floats
) -> float:
    """Return the F ratio of the classifiers' offsets, which one sigmoid cannot fit.

    An offset is the score midway between two sides' means, less what ``lopsided``
    explains. A strong penalty on unequal labels makes them far larger than chance.
    """
    n_rows = np.bincount(side, weight)
    mean = np.bincount(side, weight * score) / n_rows
    offset = mean.reshape(-1, 2).mean(axis=1)
    # Both sides count in the spread: two folds of one row each give a side no spread.
    squares = np.bincount(side >> 1, weight * (score - offset[side >> 1]) ** 2)
    variance = scarcity @ squares / (scarcity @ (n_rows[::2] + n_rows[1::2] - 1))
    if lopsided.any():
        offset -= lopsided * (lopsided @ offset) / (lopsided @ lopsided)
    by_chance = variance * (1 / n_rows).reshape(-1, 2).sum(axis=1) / 4
    return float(scarcity @ offset**2 / (scarcity @ by_chance + 1e-20))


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

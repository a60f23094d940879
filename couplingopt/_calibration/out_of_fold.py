"""The scores that a calibration learns from: their level, and what each row counts.

Under a strong penalty, one more training row of a class moves a model's intercept
further than its scores vary. A fold's scores then describe the final model only after

    scores += level of the final model - level of the fold's model

on the classifiers whose prior the fold shifts, and whose scores have a low variance.

Both levels are taken on the fold's *training* rows. So a fold of one row can be
levelled, and little of what the final model learnt about the held-out rows gets in.
Where scoring those rows takes work, a stratified sample stands for them.

In levelling, ``scores`` is (n, M), and ``sides`` is the code's entry for each of them:
``code.matrix.T[y[rows]]``. A score whose entry is 0 is never read.
"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Indices, Mask
from .._codes.code import Code

Counts = Floats | Indices

# A label of n rows keeps an effective size of this many times √n, or n/2 if less.
_KEPT_PER_ROOT = 4.0
# No held-out rows could tell a weight this far below the largest from a smaller one.
_LEAST_SHARE = 1e-9
# Copies are deliberate if they make one label grow this many times as much as another.
_REBALANCED = 1.25
# Margins and logits that spread further than this come from no strong penalty.
_WIDEST_SPREAD = 0.75
_SAMPLE_PER_LABEL = 64


@dataclass(frozen=True)
class OutOfFold:
    """Scores from models that never saw the scored rows.

    Attributes
    ----------
    scores : ndarray of shape (n, M)
        A positive score favours the classifier's +1 side.
    y : ndarray of shape (n,)
        Each row's label, as a column of the code.
    weight : ndarray of shape (n,)
        Row weights. They sum to the effective number of distinct rows, whatever the
        scale of the user's weights and however often a row is repeated.
    rows : ndarray of shape (n,)
        Each row's position in the training data; for a copy, its original's.
    """

    scores: Floats
    y: Indices
    weight: Floats
    rows: Indices

    def label_rows(self, n_labels: int) -> Indices:
        """Return how many distinct rows each label has."""
        _, first = np.unique(self.rows, return_index=True)
        return np.bincount(self.y[first], minlength=n_labels)

    def row_counts(self) -> Floats:
        """Return the weights in units of one distinct row of the lightest label."""
        whole = self.weight * np.bincount(self.rows)[self.rows]
        return self.weight / lightest_row(whole, self.y)

    def unweighted(self) -> "OutOfFold":
        """Return the same rows with each counted once, however weighted or copied."""
        return replace(self, weight=1 / np.bincount(self.rows)[self.rows])


def weigh_rows(
    scores: Floats,
    rows: Indices,
    y: Indices,
    weight: Floats | None,
    copies: Indices | None = None,
) -> OutOfFold:
    """Attach labels and weights to the ``scores`` of the training set's ``rows``.

    A row that is scored twice counts once, and so does a row with its copies.
    ``copies`` names each training row's original.
    """
    if copies is not None:
        original, weight = _merge_copies(copies, y, weight)
        rows = original[rows]
    distinct, position, repeats = np.unique(
        rows, return_inverse=True, return_counts=True
    )
    share = np.ones(len(distinct))
    if weight is not None and len(rows):
        share = _trimmed(weight[distinct] / weight[distinct].max(), y[distinct])
        share = (share / share.max()).clip(_LEAST_SHARE)
        # Kish's effective sample size, so that priors weigh the same at any scale.
        share *= share.sum() / (share @ share)
    return OutOfFold(scores, y[rows], (share / repeats)[position], rows)


def pseudo_row_weight(
    other_mass: Counts, other_rows: Counts, own_mass: Counts, own_rows: Counts
) -> Floats:
    """Return what a pseudo-row of the other side weighs beside one's own, up to 1.

    Smoothed targets allow for an error that was not seen. At a heavy label's weight,
    that one error would outweigh all the real rows of a light label.
    """
    ratio = other_mass / own_mass
    return np.maximum(ratio, ratio * own_rows / other_rows).clip(None, 1)


def _merge_copies(
    copies: Indices, y: Indices, weight: Floats | None
) -> tuple[Indices, Floats]:
    """Return each row's original within its label, and the originals' weights.

    Copies add weight only if they change the labels' shares, as oversampling does.
    """
    _, first, kind, counts = np.unique(
        copies * (y.max() + 2) + y,
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    total = np.bincount(kind, None if weight is None else weight / weight.max())
    _, n_rows = np.unique(y[y >= 0], return_counts=True)
    growth = n_rows / np.unique(y[first][y[first] >= 0], return_counts=True)[1]
    rebalanced = growth.max() > _REBALANCED * growth.min()
    return first[kind], (total / (1 if rebalanced else counts))[kind]


def _trimmed(weight: Floats, y: Indices) -> Floats:
    """Return the weights, trimmed if a few rows would decide a label's share."""
    weight = weight.clip(np.finfo(float).tiny)
    _, label, n_rows = np.unique(y, return_inverse=True, return_counts=True)
    caps = np.array([_cap(weight[label == k]) for k in range(len(n_rows))])
    capped = np.minimum(weight, caps[label])
    if (capped == weight).all() or len(n_rows) == 1:
        return capped
    # Such weights also set the labels apart by chance. Shrink that part away, as
    # James and Stein do, and keep what is left, such as class weights.
    logs = np.log(weight)
    deviation = logs - (np.bincount(label, logs) / n_rows)[label]
    by_chance = 2 * (deviation @ deviation) / (len(y) - len(n_rows)) / n_rows
    level = np.log(np.bincount(label, capped) / n_rows)
    level -= np.average(level, weights=n_rows)
    real = max(level @ level / (len(level) - 1) - by_chance.mean(), 0)
    return capped * np.exp(-level * by_chance / (by_chance + real))[label]


def _cap(weight: Floats) -> float:
    """Return the highest cap under which no few of a label's rows drown the rest."""
    size, ordered = len(weight), np.sort(weight)
    # The effective size with each weight in turn as the cap, in logs against underflow.
    logs, above = np.log(ordered), np.arange(size)[::-1]
    total = np.exp(np.logaddexp.accumulate(logs) - logs) + above
    squares = np.exp(np.logaddexp.accumulate(2 * logs) - 2 * logs) + above
    enough = total**2 / squares >= min(_KEPT_PER_ROOT * np.sqrt(size), size / 2)
    return float(ordered[enough][-1])


def lightest_row(weight: Floats, target: np.ndarray) -> float:
    """Return the typical weight of a row of the lightest label."""
    return float(min(np.median(weight[target == k]) for k in np.unique(target)))


def prior_shifted_columns(
    code: Code, y: Indices, weight: Floats | None, train: Indices
) -> Mask:
    """Tell which classifiers' sides weigh otherwise in a fold than in all the rows.

    The others have no offset, and levelling them would only add noise.
    """
    weight = np.ones(len(y)) if weight is None else weight / weight.max()
    masses = [
        np.bincount(y[rows], weight[rows], code.n_labels) for rows in (train, y >= 0)
    ]
    (plus, minus), (all_plus, all_minus) = code._structure.side_sums(np.array(masses))
    return ~np.isclose(plus * all_minus, all_plus * minus, rtol=1e-9, atol=0)


def low_variance_columns(scores: Floats, sides: NDArray[np.int8]) -> Mask:
    """Tell which classifiers' held-out scores, in one fold, hardly vary."""
    row, column = np.divmod(np.flatnonzero(sides != 0), sides.shape[1])
    values, size = scores[row, column], sides.shape[1]
    count = np.bincount(column, minlength=size).clip(1)
    mean = np.bincount(column, values, size) / count
    variance = np.bincount(column, (values - mean[column]) ** 2, size) / count
    return variance < _WIDEST_SPREAD**2


def stratified_sample(y: Indices, train: Indices) -> Indices:
    """Return enough of a fold's training rows, of every label, to take levels on."""
    by_label = train[np.argsort(y[train], kind="stable")]
    parts = np.split(by_label, np.flatnonzero(np.diff(y[by_label])) + 1)
    return np.concatenate(
        [part[:: ceil(len(part) / _SAMPLE_PER_LABEL)] for part in parts]
    )


def levels(scores: Floats, sides: NDArray[np.int8]) -> Floats:
    """Return each classifier's score midway between its two sides' means.

    It is linear, so a side's mean can stand for its rows.
    """
    plus, minus = (scores.mean(axis=0, where=sides == sign) for sign in (1, -1))
    return (plus + minus) / 2

"""The one way to move a fold's scores to the final model's level.

Under a strong penalty, one more training row of a class moves a model's intercept
further than its scores vary. A fold's scores then describe the final model only after

    scores += level of the final model - level of the fold's model

on the classifiers whose prior the fold shifts, and whose scores have a low variance.

Both levels are taken on the fold's *training* rows. So a fold of one row can be
levelled, and little of what the final model learnt about the held-out rows gets in.
Where scoring those rows takes work, a stratified sample stands for them.

Here ``scores`` is (n, M), and ``sides`` is the code's entry for each of them:
``code.matrix.T[y[rows]]``. A score whose entry is 0 is never read.
"""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Indices, Mask
from .._codes.code import Code

# Margins and logits that spread further than this come from no strong penalty.
_WIDEST_SPREAD = 0.75
_SAMPLE_PER_LABEL = 64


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

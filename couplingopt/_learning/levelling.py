"""The one way to move a fold's scores to the final model's level.

Under a strong penalty, one more training row of a class moves a model's intercept
further than its scores vary. A fold's scores then describe the final model only after

    scores[:, narrow] += (level of the final model - level of the fold's model)[narrow].

Both levels are taken on the fold's *training* rows. So a fold of one row can be
levelled, and what the final model learnt about the held-out rows stays out of it.

Here ``scores`` is (n, M), and ``sides`` is the code's entry for each of them:
``code.matrix.T[y[rows]]``. A score whose entry is 0 is never read.
"""

from math import ceil

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Indices, Mask

# Margins and logits that spread further than this come from no strong penalty.
_WIDEST_SPREAD = 0.75
_ANCHORS_PER_LABEL = 64


def narrow_columns(scores: Floats, sides: NDArray[np.int8]) -> Mask:
    """Tell which classifiers need levelling, from one fold's held-out scores."""
    row, column = np.divmod(np.flatnonzero(sides != 0), sides.shape[1])
    values, size = scores[row, column], sides.shape[1]
    count = np.bincount(column, minlength=size).clip(1)
    mean = np.bincount(column, values, size) / count
    variance = np.bincount(column, (values - mean[column]) ** 2, size) / count
    return variance < _WIDEST_SPREAD**2


def anchor_rows(y: Indices, train: Indices) -> Indices:
    """Return enough of a fold's training rows, of every label, to take levels on."""
    by_label = train[np.argsort(y[train], kind="stable")]
    parts = np.split(by_label, np.flatnonzero(np.diff(y[by_label])) + 1)
    return np.concatenate(
        [part[:: ceil(len(part) / _ANCHORS_PER_LABEL)] for part in parts]
    )


def levels(scores: Floats, sides: NDArray[np.int8]) -> Floats:
    """Return each classifier's score midway between its two sides' means."""
    plus, minus = (scores.mean(axis=0, where=sides == sign) for sign in (1, -1))
    return (plus + minus) / 2

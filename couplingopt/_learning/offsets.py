"""Folds whose models differ from the final one by a constant.

Under a strong penalty, one more training row of a class moves a model's intercept
further than its scores vary. The folds' scores then sit at different levels, and say
little about the final model until they are moved to its own.
"""

from itertools import pairwise

import numpy as np

# Levels matter once their variance is this share of the variance within the folds,
_LEAST_SHARE = 0.25
# and this many times what chance would give.
_LEAST_F_RATIO = 4.0
# Margins and logits that spread further than this come from no strong penalty.
_WIDEST_SPREAD = 0.5


def offset_columns(scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the columns whose level differs between the folds that ``edges`` bound."""
    folds = [fold for fold in np.split(scores, edges[1:-1]) if len(fold) > 1]
    if len(folds) < 2:
        return np.empty(0, dtype=np.intp)
    between = np.var([fold.mean(axis=0) for fold in folds], axis=0, ddof=1)
    within = np.mean([fold.var(axis=0, ddof=1) for fold in folds], axis=0)
    by_chance = np.mean([1 / len(fold) for fold in folds])
    uneven = between > max(_LEAST_SHARE, _LEAST_F_RATIO * by_chance) * within
    return np.flatnonzero(uneven & (within < _WIDEST_SPREAD**2))


def offsets(difference: np.ndarray, sides: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return each row's offset, from the final model's score minus its fold's.

    The final model has seen these rows. What it learnt from them moves the ``sides``
    apart, so only a move that several sides share, and all their rows, is an offset.
    """
    shift = np.zeros(len(difference))
    for start, stop in pairwise(edges):
        moves = difference[start:stop]
        if np.ptp(sides[start:stop]) and ((moves > 0).all() or (moves < 0).all()):
            shift[start:stop] = moves.mean()
    return shift

"""Each label's mean soft votes: tanh(z/2) and 4·tanh(z/8) of the logits z."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .._base.arrays import Floats, Indices, frozen
from .._codes.code import Code
from .._codes.structure import Structure
from .._jit.backend import run_on
from . import soft_votes_numpy as with_numpy


class Voters(NamedTuple):
    """The terms of the labels' means, label by label from ``starts``."""

    classifiers: Indices
    labels: Indices
    weights: Floats
    starts: Indices


_known_voters: WeakKeyDictionary[Structure, Voters] = WeakKeyDictionary()


def soft_votes(logits: Floats, code: Code) -> Floats:
    """Return both votes, (2, n, K), of logits (n, M)."""
    classifiers, labels, weights, starts = voters_of(code)

    def compiled() -> Floats:
        from .soft_votes_numba import sum_soft_votes

        votes = np.empty((2, len(logits), code.n_labels))
        sum_soft_votes(frozen(logits), (classifiers, labels, weights), *votes)
        return votes

    return run_on(
        numpy=lambda: with_numpy.sum_soft_votes(logits, classifiers, weights, starts),
        numba=compiled,
    )


def voters_of(code: Code) -> Voters:
    """Return the code's entries other than 0, worked out once for each code."""
    if (voters := _known_voters.get(code._structure)) is None:
        sides, size = code._structure.sides.tocoo(), code.n_classifiers
        counts = np.bincount(sides.col, minlength=code.n_labels)
        # A label that no classifier involves gets one term, of weight zero.
        unused = np.flatnonzero(counts == 0)
        labels = np.r_[sides.col, unused]
        classifiers = np.r_[sides.row % size, 0 * unused]
        signs = np.r_[np.where(sides.row < size, 1, -1), 0 * unused]
        order, counts = np.lexsort((classifiers, labels)), counts.clip(1)
        classifiers, labels = classifiers[order], labels[order]
        weights = signs[order] / counts[labels]
        voters = Voters(classifiers, labels, weights, counts.cumsum() - counts)
        _known_voters[code._structure] = voters
    return voters

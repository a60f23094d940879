"""The step after coupling: one temperature, or a blend with soft votes.

The blend gives label k the logit

    a·log p_k + b·p_k + c·v_k + d·u_k + intercept_k,

where p is the coupled vector, and v and u are the label's mean soft votes, tanh(z/2)
and 4·tanh(z/8). The votes keep what coupling discards: how the classifiers that do
not involve the leading labels answered. A temperature is the first term alone.
"""

from typing import NamedTuple, NotRequired, TypedDict
from weakref import WeakKeyDictionary

import numpy as np

from .._base.arrays import Floats, Indices, frozen
from .._codes.code import Code
from .._codes.structure import Structure
from .._jit.backend import run_on

_RATES = np.array([1 / 2, 1 / 8]).reshape(2, 1, 1)


class Blend(TypedDict):
    """The weights a, b, c and d with an intercept for each label, or a alone."""

    weights: Floats
    intercept: NotRequired[Floats]


class _Voters(NamedTuple):
    """The terms of the labels' mean votes, label by label from ``starts``."""

    classifiers: Indices
    labels: Indices
    weights: Floats
    starts: Indices


_known_voters: WeakKeyDictionary[Structure, _Voters] = WeakKeyDictionary()


def blend_terms(log_coupled: Floats, logits: Floats, code: Code) -> Floats:
    """Return log p, p and the two soft votes, (4, n, K). All but log p are bounded."""
    terms = np.empty((4, *log_coupled.shape))
    terms[0], terms[2:] = log_coupled, _soft_votes(logits, code)
    np.exp(log_coupled, out=terms[1])
    return terms


def mix_terms(blend: Blend, terms: Floats) -> Floats:
    """Return the final log probabilities from as many terms as there are weights."""
    scores = np.add.reduce(terms * blend["weights"][:, None, None])
    if "intercept" in blend:
        scores += blend["intercept"]
    return normalise_logs(scores)


def normalise_logs(scores: Floats) -> Floats:
    """Turn finite scores (n, K) into their log softmax, in place.

    SciPy's takes several times as long on one row.
    """
    scores -= np.maximum.reduce(scores, axis=1, keepdims=True)
    # NumPy's order of summing follows the layout, which must not follow the batch.
    scores -= np.log(np.add.reduce(np.exp(scores, order="C"), axis=1, keepdims=True))
    return scores


def _soft_votes(logits: Floats, code: Code) -> Floats:
    """Return both votes, (2, n, K), of logits (n, M)."""
    classifiers, labels, weights, starts = _voters_of(code)

    def in_numpy() -> Floats:
        # No matrix product: BLAS would let a row's last digits depend on the batch.
        terms = np.tanh(logits * _RATES).take(classifiers, axis=2)
        terms *= weights
        votes = np.add.reduceat(terms, starts, axis=2)
        votes[1] *= 4
        return votes

    def compiled() -> Floats:
        from .blend_numba import sum_soft_votes

        votes = np.empty((2, len(logits), code.n_labels))
        sum_soft_votes(frozen(logits), (classifiers, labels, weights), *votes)
        return votes

    return run_on(numpy=in_numpy, numba=compiled)


def _voters_of(code: Code) -> _Voters:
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
        voters = _Voters(classifiers, labels, weights, counts.cumsum() - counts)
        _known_voters[code._structure] = voters
    return voters

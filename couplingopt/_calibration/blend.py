"""The step after coupling: one temperature, or a blend with soft votes.

The blend gives label k the logit

    a·log p_k + b·p_k + c·v_k + d·u_k + intercept_k,

where p is the coupled vector, and v and u are the label's mean soft votes, tanh(z/2)
and 4·tanh(z/8). The votes keep what coupling discards: how the classifiers that do
not involve the leading labels answered. A temperature is the first term alone.
"""

from typing import NotRequired, TypedDict

import numpy as np

from .._base.arrays import Floats
from .._codes.code import Code
from .soft_votes import soft_votes


class Blend(TypedDict):
    """The weights a, b, c and d with an intercept for each label, or a alone."""

    weights: Floats
    intercept: NotRequired[Floats]


def blend_terms(log_coupled: Floats, logits: Floats, code: Code) -> Floats:
    """Return log p, p and the two soft votes, (4, n, K). All but log p are bounded."""
    terms = np.empty((4, *log_coupled.shape))
    terms[0], terms[2:] = log_coupled, soft_votes(logits, code)
    np.exp(log_coupled, out=terms[1])
    return terms


def apply_blend(
    blend: Blend, log_coupled: Floats, logits: Floats, code: Code
) -> Floats:
    """Return the final log probabilities."""
    if len(blend["weights"]) == 1:
        return mix_terms(blend, log_coupled[None])
    return mix_terms(blend, blend_terms(log_coupled, logits, code))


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

"""Several models' probabilities combined as softmax(Σ_s w_s·log p_s), with w ≥ 0."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from .._base.arrays import Floats
from .._codes.code import Code
from .blend import Blend, blend_terms, mix_terms
from .calibration import Calibration


class Stack(TypedDict):
    """The members' floors (S, 1), and one blend of all their terms.

    A member's log p is a sum of terms less a constant, which the softmax ignores.
    """

    floors: Floats
    blend: Blend


def merge(calibrations: Sequence[Calibration], weights: Floats) -> Stack:
    """Return the stack of members that were calibrated by one method."""
    unchanged: Blend = {"weights": np.ones(1)}
    blends = [each["blend"] or unchanged for each in calibrations]
    by_term = np.transpose([each["weights"] for each in blends]) * weights
    blend: Blend = {"weights": by_term.ravel()}
    if "intercept" in blends[0]:
        blend["intercept"] = weights @ np.array([each["intercept"] for each in blends])
    floors = np.array([[each["floor"]] for each in calibrations])
    return {"floors": floors, "blend": blend}


def stacked_log_probability(
    stack: Stack, coupled: Floats, logits: Floats, code: Code
) -> Floats:
    """Return log p (n, K) from ``coupled`` (n·S, K) and ``logits`` (n·S, M)."""
    floors, n_labels = stack["floors"], code.n_labels
    shape = (-1, len(floors), n_labels)
    terms = np.log(np.maximum(coupled.reshape(shape), floors))
    n_rows = len(terms)
    if len(stack["blend"]["weights"]) > len(floors):
        terms = blend_terms(terms.reshape(-1, n_labels), logits, code)
    by_term = terms.reshape(-1, n_rows, *shape[1:]).swapaxes(1, 2)
    return mix_terms(stack["blend"], by_term.reshape(-1, n_rows, n_labels))

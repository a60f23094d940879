"""Bringing extreme weights into the range where the solvers' arithmetic is safe.

Only the ratios of a sample's weights and its pseudocount shape its answer. Dividing
them all by a power of two is exact.
"""

from typing import NamedTuple

import numpy as np

from .._base.arrays import Selection
from .._base.precision import SMALLEST_NORMAL
from .._rules.base import Rule
from .._rules.batch import Batch

# The largest weight is brought to between one and two steps of binary digits from 1,
# on its own side of 1. A tolerance means the same there as it did further out.
_STEP = 32


class Part(NamedTuple):
    """Some rows of a batch. Their true loss is 2 ** ``exponent`` times this one's."""

    rows: Selection
    rule: Rule
    batch: Batch
    exponent: int = 0


def moderated(rule: Rule, batch: Batch) -> list[Part]:
    """Split a batch into parts whose weights are of moderate size; usually just one."""
    whole = [Part(slice(None), rule, batch)]
    if batch.is_unweighted and rule.pseudocount <= 1:
        return whole
    digits = np.frexp(np.maximum(batch.weights.max(axis=1), rule.pseudocount))[1]
    excess = np.sign(digits) * _STEP * np.maximum((np.abs(digits) - 1) // _STEP - 1, 0)
    if not excess.any():
        return whole
    parts = []
    for exponent in np.unique(excess).tolist():
        rows = np.flatnonzero(np.broadcast_to(excess == exponent, len(batch)))
        some = batch.take(rows)
        if exponent:
            # A classifier that answered must not come to abstain by underflow.
            scaled = np.ldexp(some.weights, -exponent).clip(SMALLEST_NORMAL)
            weights = np.where(some.weights > 0, scaled, 0)
            some = Batch(some.structure, some.values, some.logits, weights)
        parts.append(Part(rows, rule.in_units_of(exponent), some, exponent))
    return parts

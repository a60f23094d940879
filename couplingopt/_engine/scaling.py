"""Bringing extreme weights into the range where the solvers' arithmetic is safe.

Only the ratios of a sample's weights and its pseudocount shape its answer. Dividing
them all by a power of two is exact.
"""

from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Indices, Selection
from .._base.precision import SMALLEST_NORMAL
from .batch import Batch
from .rule import Rule

# The largest weight is brought to between one and two steps of binary digits from 1,
# on its own side of 1. A tolerance means the same there as it did further out.
_STEP = 32
# A proof from tangents has few digits to spare, so there it is brought close to 1.
_FINE_STEP = 8


class ScaledRows(NamedTuple):
    """Some rows of a batch. Their true loss is 2 ** ``exponent`` times this one's."""

    rows: Selection
    rule: Rule
    batch: Batch
    exponent: int = 0


def rescaled(rule: Rule, batch: Batch) -> list[ScaledRows]:
    """Split a batch into parts whose weights are of a safe size; usually just one."""
    if batch.is_unweighted and rule.pseudocount <= 1:
        return [ScaledRows(slice(None), rule, batch)]
    digits = np.frexp(_largest_weight(rule, batch))[1]
    excess = np.sign(digits) * _STEP * np.maximum((np.abs(digits) - 1) // _STEP - 1, 0)
    return _split(rule, batch, excess, np.zeros_like(excess))


def normalised(rule: Rule, batch: Batch) -> list[ScaledRows]:
    """Split a batch into parts whose weights, and whose terms, are of a size near 1."""
    sizes = _largest_weight(rule, batch), rule.term_size(batch)
    steps = ((np.frexp(size)[1] + _FINE_STEP // 2 - 1) // _FINE_STEP for size in sizes)
    return _split(rule, batch, *(_FINE_STEP * step for step in steps))


def _largest_weight(rule: Rule, batch: Batch) -> Floats:
    return np.maximum(batch.weights.max(axis=1), rule.pseudocount)


def _split(
    rule: Rule, batch: Batch, of_weights: Indices, of_terms: Indices
) -> list[ScaledRows]:
    """Divide each sample's weights and terms by these powers of two."""
    if not (of_weights.any() or of_terms.any()):
        return [ScaledRows(slice(None), rule, batch)]
    excess, parts = np.empty((len(batch), 2), dtype=int), []
    excess[:, 0], excess[:, 1] = of_weights, of_terms
    for exponent, own in np.unique(excess, axis=0).tolist():
        rows = np.flatnonzero((excess == (exponent, own)).all(axis=1))
        some = batch.take(rows)
        if exponent:
            # A classifier that answered must not come to abstain by underflow.
            scaled = np.ldexp(some.weights, -exponent).clip(SMALLEST_NORMAL)
            weights = np.where(some.weights > 0, scaled, 0)
            some = Batch(some.structure, some.values, some.logits, weights)
        scaled_rule = rule.in_units_of(exponent).with_terms_divided(own)
        parts.append(ScaledRows(rows, scaled_rule, some, exponent + own))
    return parts

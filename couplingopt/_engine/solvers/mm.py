"""Algorithm 1 of Ikeda's memo, which is Huang, Weng and Lin's, with weights."""

import numpy as np

from ..._base.arrays import Floats
from ..batch import Batch
from ..divergence.rule import Divergence


def mm_sweep(rule: Divergence, batch: Batch, p: Floats) -> Floats:
    """Update each label in turn; one sweep counts as one iteration."""
    structure, mu = batch.structure, rule.prior(p.shape[1])
    p = p.copy()
    for i, column in enumerate(structure.matrix.T):
        rows = np.flatnonzero(column)
        side = (column[rows] < 0).astype(np.intp)
        q = structure.side_sums(p)
        w, r = batch.w[:, 0, rows], batch.r[:, side, rows]

        # Step 2(a): the label's part of its sides' wins, over its rows' games.
        wins = p[:, i] * _total(w * r / q[:, side, rows]) + mu[i]
        games = _total(w / (q[:, 0, rows] + q[:, 1, rows])) + mu.sum()
        # A label that no classifier speaks of keeps its value.
        p[:, i] = np.divide(wins, games, out=p[:, i].copy(), where=games > 0)

        # Step 2(b).
        p /= p.sum(axis=1, keepdims=True)
    return p


def _total(terms: Floats) -> Floats:
    """Sum each sample's terms in an order that does not depend on the batch."""
    return np.ascontiguousarray(terms).sum(axis=1)

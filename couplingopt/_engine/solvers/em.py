"""Algorithms 2 and 3 of Ikeda's memo."""

import numpy as np

from ..._base.arrays import Floats
from ..batch import Batch
from ..divergence.rule import Divergence, box_cox


@np.errstate(divide="ignore")
def em_step(rule: Divergence, batch: Batch, p: Floats) -> Floats:
    """Project p onto each classifier's prediction, then mix the projections.

    Step 2(a), eq. (3), gives u_y = p_y·r/q, with r and q taken on y's side of the
    classifier. Step 2(b), eqs. (4) and (5), is the weighted power mean of the u with
    the exponent s = (1 − α)/2. As printed it overflows near α = 1, so the mean is
    formed from G = Σ w·((r/q)ˢ − 1)/s.
    """
    s, total = rule.s, batch.total_weight[:, None]
    q = batch.structure.side_sums(p)
    g = batch.structure.label_sums(batch.w * box_cox(s, np.log(batch.r / q)))

    if rule.pseudocount:
        p = p * (total + s * g).clip(0) + s * rule.prior(p.shape[1])
    elif s == 0:
        p = p * np.exp(g / total)
    else:
        p = p * np.exp(np.log1p((s * g / total).clip(-1)) / s)
    return p / p.sum(axis=1, keepdims=True)

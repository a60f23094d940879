"""α-divergences on one-vs-rest."""

import numpy as np

from ..._base.arrays import Floats
from ..._rules.alpha import Divergence
from ..._rules.batch import Batch
from ..interface import Adjoint


@np.errstate(divide="ignore", invalid="ignore")
def adjoint(rule: Divergence, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
    """Differentiate "every label's slope is −λ, and Σp = 1", in O(K).

    At α = 1 this is Ikeda's eqs. (7) and (8): (1 − p_y)(δ_yb − v_b/Σv), v = p(1 − p).
    """
    structure, w = batch.structure, batch.w[:, 0]
    sides = np.where(structure.lone_is_positive, batch.r, batch.r[:, ::-1])
    r, rest = sides[:, 0], sides[:, 1]
    p, cotangent = (x.take(structure.lone_label, axis=1) for x in (p, cotangent))
    # 1 − p has lost its digits where p is near 1; the other labels still hold them.
    is_top = np.arange(p.shape[1]) == p.argmax(axis=1)[:, None]
    others = np.where(is_top, np.where(is_top, 0, p).sum(axis=1, keepdims=True), 1 - p)
    up, down = (r / p) ** rule.s, (rest / others) ** rule.s
    log_response = 1 / (w * (up + down * p / others) + rule.pseudocount / p)
    direct, v = log_response * cotangent, log_response * p
    # Summing over the other labels avoids cancelling against the largest v.
    is_top = np.arange(p.shape[1]) == v.argmax(axis=1)[:, None]
    v_sum, direct_sum = v.sum(axis=1, keepdims=True), direct.sum(axis=1, keepdims=True)
    shift = direct - v * direct_sum / v_sum
    shift = np.where(
        is_top, -np.where(is_top, 0, shift).sum(axis=1, keepdims=True), shift
    )
    signs = np.where(structure.lone_is_positive, 1, -1)
    gradient = signs * w * (up * rest + down * r) * shift
    return Adjoint(gradient, np.zeros(p.shape, dtype=bool))

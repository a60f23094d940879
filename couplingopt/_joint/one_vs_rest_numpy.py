"""The training loss of one-vs-rest at α = 1, for all rows at once.

The compiled twin, ``numba/joint_one_vs_rest.py``, derives the equation for v.
"""

import numpy as np

from .._base.arrays import Floats


def loss_and_gradient(logits: Floats, target: np.ndarray, share: Floats) -> float:
    """Return the weighted log loss, and overwrite the logits with its gradient."""
    # With the labels first, each sum over them adds whole rows of memory.
    z = logits.T.copy()
    rows = np.arange(len(logits))
    top = logits.argmax(axis=1)
    first = z[top, rows]
    z[top, rows] = -np.inf
    second = z.max(axis=0)
    e = np.exp(np.maximum(z - second, -300.0))
    e[top, rows] = 0.0
    log_h = (second - first) / 2
    h = np.exp(np.maximum(log_h, -300.0))
    he = h * e

    v = np.ones(len(rows))
    for _ in range(100):
        inverse, top_inverse = 1 / (he + v), 1 / (1 + h * v)
        terms = e * inverse
        value = v * top_inverse - terms.sum(axis=0)
        terms *= inverse
        slope = top_inverse**2 + terms.sum(axis=0)
        if not (-value > 1e-14 * v * slope).any():
            break
        v -= value / slope

    is_top, own = target == top, he[target, rows] + v
    losses = np.where(
        is_top, np.log1p(h * v), np.log(own) - log_h - (logits[rows, target] - second)
    )
    residual = share * v * np.where(is_top, h * top_inverse, 1 / own)
    # The memo's eqs. (7) and (8): a label's p(1 − p) is its term of the slope.
    terms[top, rows] = top_inverse**2
    terms *= residual / slope
    terms[target, rows] -= residual
    logits[:] = terms.T
    return float(share @ losses)

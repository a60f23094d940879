"""The training loss of Ikeda's own case, one-vs-rest at α = 1, in one pass.

There p = σ(z − λ), with λ such that Σp = 1. Let z₁ ≥ z₂ be the two largest logits,
h = exp((z₂ − z₁)/2), e = exp(z − z₂) and v = exp(λ − (z₁ + z₂)/2). The top label
has 1 − p = hv/(1 + hv) and each other one p = he/(he + v), so v solves

    v/(1 + hv) − Σ e/(he + v) = 0,

in which nothing can overflow. The left side is concave, increasing and not positive
at v = 1, so Newton's method climbs from there to the root.
"""

import numpy as np

from .._jit.compilation import kernel
from .._jit.elementary import exp


@kernel
def loss_and_gradient(
    logits: np.ndarray, target: np.ndarray, share: np.ndarray
) -> float:
    """Return the weighted log loss, and overwrite the logits with its gradient."""
    n_labels = logits.shape[1]
    e = np.empty(n_labels)
    loss = 0.0
    for row in range(len(logits)):
        z, own = logits[row], target[row]
        top, first, second = 0, z[0], -np.inf
        for label in range(1, n_labels):
            if z[label] > first:
                top, first, second = label, z[label], first
            elif z[label] > second:
                second = z[label]
        for label in range(n_labels):
            # Held off the subnormal range, where arithmetic is very slow.
            e[label] = exp(max(z[label] - second, -300.0))
        e[top] = 0.0
        log_h = (second - first) / 2
        h = exp(max(log_h, -300.0))

        v, slope = 1.0, 1.0
        for _ in range(100):
            value, slope = v / (1 + h * v), 1 / (1 + h * v) ** 2
            for label in range(n_labels):
                inverse = 1 / (h * e[label] + v)
                value -= e[label] * inverse
                slope += e[label] * inverse * inverse
            if -value <= 1e-14 * v * slope:
                break
            v -= value / slope

        if own == top:
            loss += share[row] * np.log1p(h * v)
            residual = share[row] * h * v / (1 + h * v)
        else:
            loss += share[row] * (np.log(h * e[own] + v) - log_h - (z[own] - second))
            residual = share[row] * v / (h * e[own] + v)
        # Ikeda's eqs. (7) and (8): a label's p(1 − p) is its term of the slope.
        for label in range(n_labels):
            z[label] = residual * e[label] / (slope * (h * e[label] + v) ** 2)
        z[top] = residual / (slope * (1 + h * v) ** 2)
        z[own] -= residual
    return loss

"""The sigmoids and the temperature, trained through the coupling.

Classifier m's logit becomes exp(s + u_m)·z_m + v_m, where z is Platt's logit. Priors
pull each u and v to zero, so the sigmoids move together unless the data insist.
"""

from typing import Any

import numpy as np

from .._codes.code import Code
from .._solvers import solve_arrays
from .._solvers.gradient import backpropagate
from .blend import Blend, HeldOutLoss, fit_temperature, minimize_near
from .held_out import HeldOut

# Prior precisions of one over the temperature and s, then of each u and each v.
_SHARED_PRECISION = 1.0
_STRETCH_PRECISION = 30.0
_SHIFT_PRECISION = 3.0


def fit_jointly(
    held_out: HeldOut,
    code: Code,
    rule: Any,
    slope: np.ndarray,
    intercept: np.ndarray,
    *,
    floor: float,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray, Blend]:
    """Return new slopes and intercepts, and the temperature that goes with them."""
    loss = HeldOutLoss(held_out, code.n_labels)
    platt = held_out.scores * slope + intercept
    size = code.n_classifiers

    def couple(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = solve_arrays(logits, code, rule, logits=True, n_jobs=n_jobs).probability
        return p, np.log(np.maximum(p, floor))

    def unpack(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        own, shift = parameters[2:].reshape(2, size)
        return parameters[0], np.exp(parameters[1] + own), shift

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        sharpness, stretch, shift = unpack(parameters)
        logits = platt * stretch + shift
        p, log_p = couple(logits)
        values = log_p.T[loss.seen]
        value, residual = loss(sharpness * values)
        cotangent = np.zeros_like(p)
        cotangent[:, loss.seen] = sharpness * residual.T
        by_logit = backpropagate(logits, code, rule, p, cotangent * (p > floor))
        by_stretch = np.einsum("nm,nm->m", by_logit, platt) * stretch
        shared = np.vdot(residual, values), by_stretch.sum()
        return value, np.r_[shared, by_stretch, by_logit.sum(axis=0)]

    precision = np.repeat(
        [_SHARED_PRECISION, _STRETCH_PRECISION, _SHIFT_PRECISION], [2, size, size]
    )
    prior = np.zeros_like(precision)
    prior[0] = 1.0
    p, log_p = couple(platt)
    start = prior * fit_temperature(held_out, log_p)["weights"]
    # Roughly, each doubtful row informs the shared values and a few of the others.
    doubtful = held_out.weight @ (1 - p.max(axis=1) ** (1 / start[0].clip(1)))
    curvature = doubtful * np.repeat([1, 1 / size], [2, 2 * size])
    best = minimize_near(
        prior, precision, objective, start, curvature=curvature, tol=1e-3, max_iter=100
    )
    _, stretch, shift = unpack(best)
    return slope * stretch, intercept * stretch + shift, {"weights": best[:1]}

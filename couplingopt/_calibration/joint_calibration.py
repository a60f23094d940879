"""The sigmoids and the temperature, trained through the coupling.

Classifier m's logit becomes exp(s + u_m)·z_m + v_m, where z is Platt's logit. Priors
draw each u and v to zero, so the sigmoids move together unless the data insist.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, minimize

from .._base.arrays import Floats
from .._codes.code import Code
from .._coupling.sensitivity import backpropagate
from .._coupling.solving import solve_logits
from .._declared.stated import RuleLike
from .blend import Blend
from .blend_fit import MIN_INVERSE_TEMPERATURE, SmoothedLogLoss, fit_temperature
from .out_of_fold import OutOfFold

# Prior precisions of one over the temperature and s, then of each u and each v.
_SHARED_PRECISION = 1.0
_STRETCH_PRECISION = 30.0
_SHIFT_PRECISION = 3.0


def fit_jointly(
    out_of_fold: OutOfFold,
    code: Code,
    rule: RuleLike,
    slope: Floats,
    intercept: Floats,
    *,
    floor: float,
    n_jobs: int | None = None,
) -> tuple[Floats, Floats, Blend]:
    """Return new slopes and intercepts, and the temperature that goes with them."""
    loss = SmoothedLogLoss(out_of_fold, code.n_labels)
    platt = out_of_fold.scores * slope + intercept
    size = code.n_classifiers

    def couple(logits: Floats) -> tuple[Floats, Floats]:
        p = solve_logits(logits, code, rule, n_jobs=n_jobs).probability
        return p, np.log(np.maximum(p, floor))

    def unpack(parameters: Floats) -> tuple[float, Floats, Floats]:
        own, shift = parameters[2:].reshape(2, size)
        return parameters[0], np.exp(parameters[1] + own), shift

    def objective(parameters: Floats) -> tuple[float, Floats]:
        inverse_temperature, stretch, shift = unpack(parameters)
        logits = platt * stretch + shift
        p, log_p = couple(logits)
        values = log_p.T[loss.seen]
        value, residual = loss(inverse_temperature * values)
        cotangent = np.zeros_like(p)
        cotangent[:, loss.seen] = inverse_temperature * residual.T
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
    start = prior * fit_temperature(out_of_fold, log_p)["weights"]
    # Roughly, each doubtful row informs the shared values and a few of the others.
    doubtful = out_of_fold.weight @ (1 - p.max(axis=1) ** (1 / start[0].clip(1)))
    curvature = doubtful * np.repeat([1, 1 / size], [2, 2 * size])
    best = minimize_near(prior, precision, objective, start, curvature)
    _, stretch, shift = unpack(best)
    return slope * stretch, intercept * stretch + shift, {"weights": best[:1]}


def minimize_near(
    prior: Floats,
    precision: Floats,
    objective: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    curvature: Floats,
) -> Floats:
    """Minimise ``objective`` plus a Gaussian prior; the first parameter is positive.

    ``curvature`` estimates the diagonal of the objective's Hessian, so that the
    tolerance is roughly in standard errors.
    """
    scale = 1 / np.sqrt(precision + curvature)

    def penalised(scaled: Floats) -> tuple[float, Floats]:
        parameters = scaled * scale
        value, gradient = objective(parameters)
        by_prior = precision * (parameters - prior)
        value += float(by_prior @ (parameters - prior)) / 2
        return value, (gradient + by_prior) * scale

    lower = np.full(len(start), -np.inf)
    lower[0] = MIN_INVERSE_TEMPERATURE / scale[0]
    result = minimize(
        penalised,
        start / scale,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lower, np.inf),
        options={"gtol": 1e-3, "ftol": 1e-15, "maxiter": 100, "maxcor": 20},
    )
    return result.x * scale

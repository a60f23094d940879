"""The recipe of a calibration: the sigmoids, a floor, and then a blend."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, minimize

from .._base.arrays import Floats
from .._base.messages import warn
from .._base.runner import count_threads, for_each_block
from .._codes.code import Code
from .._coupling.sensitivity import backpropagate
from .._coupling.solving import coupling_cost, solve_logits
from .._declared.stated import RuleLike
from .blend import (
    INTERCEPT_PRECISION,
    WEIGHT_PRECISION,
    SmoothedLogLoss,
    blend_terms,
    fit_blend,
    mix_terms,
)
from .fitted_model import Calibration, blend_of, block_rows
from .out_of_fold import OutOfFold
from .rule_choice import probability_floor, sample_floor
from .sigmoids import MIN_SLOPE, PRIOR_ROWS, Sigmoids, fit_sigmoids

# About how often the joint fit couples every row, or differentiates the coupling.
_JOINT_PASSES = 60
# Gentle sigmoids make the coupling average the scores, and sharp ones count the wins,
# which does better on few rows. The temperature then takes the confidence back.
_POOLED_SHARPENING = 2.0


def calibration_cost(
    code: Code, rule: RuleLike, method: str | None, n_rows: int
) -> float:
    """Return the cost of calibrating on that many out-of-fold rows."""
    passes = _JOINT_PASSES if method == "joint" else 1
    return passes * coupling_cost(rule, code, n_rows)


def fit_calibration(
    out_of_fold: OutOfFold,
    code: Code,
    rule: RuleLike,
    method: str | None,
    *,
    n_rows: int,
    n_jobs: int | None = None,
) -> tuple[Calibration, Callable[[], Floats]]:
    """Fit the steps that ``method`` names. ``n_rows`` is the training set's size.

    The function that comes with them gives their out-of-fold log p (n, K), and couples
    the rows only if the fit has not.
    """
    floor, size = probability_floor(rule, code, n_rows), code.n_classifiers
    sigmoids, terms = Sigmoids(np.ones(size), np.zeros(size)), None
    if method is not None:
        # Platt allows for an unseen error on each side, and the blend for one in all.
        unseen = 0.5 if method == "auto" and code.n_labels == 2 else 1.0
        sigmoids = fit_sigmoids(out_of_fold, code, unseen)
        method = _feasible_method(method, out_of_fold, code, rule)
    floor = max(floor, min(sigmoids.doubt, sample_floor(code, n_rows)))
    fitted = Calibration(
        slope=sigmoids.slope, intercept=sigmoids.intercept, floor=floor, blend=None
    )
    if method == "joint":
        fitted = _fit_jointly(out_of_fold, code, rule, fitted, n_jobs)
    elif method in ("auto", "temperature"):
        scale = 1 + _POOLED_SHARPENING * sigmoids.pooling * (code.n_labels > 2)
        fitted["slope"] = scale * sigmoids.slope
        fitted["intercept"] = scale * sigmoids.intercept
        terms = _terms(out_of_fold, code, rule, fitted, n_jobs, votes=method == "auto")
        fitted["blend"] = fit_blend(out_of_fold, terms, 1 / scale)

    def log_p() -> Floats:
        if terms is not None:
            return mix_terms(blend_of(fitted), terms)
        log_coupled = _terms(out_of_fold, code, rule, fitted, n_jobs, votes=False)
        return mix_terms(blend_of(fitted), log_coupled)

    return fitted, log_p


def _feasible_method(
    method: str, out_of_fold: OutOfFold, code: Code, rule: RuleLike
) -> str:
    """Return the method, or a simpler one if the labels leave no more to fit."""
    if len(np.unique(out_of_fold.y)) < 2:
        warn(
            "The probabilities are not calibrated: fewer than two classes could be "
            "held out while still being trained on. Give each class two distinct rows "
            "(or groups) or more, and a cv that mixes the classes, such as an integer."
        )
        return "sigmoid"
    if method == "auto" and code.n_labels == 2:
        # Two labels lose nothing in coupling, unless by a vote, and a blend could
        # reorder the rows.
        return "temperature" if rule == "vote" else "sigmoid"
    return method


def _terms(
    out_of_fold: OutOfFold,
    code: Code,
    rule: RuleLike,
    fitted: Calibration,
    n_jobs: int | None,
    *,
    votes: bool,
) -> Floats:
    """Couple the held-out rows, and return a blend's four terms or log p alone."""
    terms = np.empty((4 if votes else 1, len(out_of_fold.y), code.n_labels))

    def fill(start: int, stop: int) -> None:
        logits = out_of_fold.scores[start:stop] * fitted["slope"]
        logits += fitted["intercept"]
        coupled = solve_logits(logits, code, rule).probability
        log_coupled = np.log(np.maximum(coupled, fitted["floor"]))
        terms[:, start:stop] = (
            blend_terms(log_coupled, logits, code) if votes else log_coupled
        )

    step = block_rows({"code": code, "scorer": {}})
    for_each_block(fill, len(out_of_fold.y), step, count_threads(n_jobs))
    return terms


def _fit_jointly(
    out_of_fold: OutOfFold,
    code: Code,
    rule: RuleLike,
    sigmoids: Calibration,
    n_jobs: int | None,
) -> Calibration:
    """Train the sigmoids and a temperature through the coupling.

    Classifier m's logit becomes exp(s + u_m)·z_m + v_m, where z is Platt's logit.
    Priors draw each u and v to zero, so the sigmoids move together unless the data
    insist.
    """
    slope, intercept = sigmoids["slope"], sigmoids["intercept"]
    floor = sigmoids["floor"]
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
        [WEIGHT_PRECISION, PRIOR_ROWS, INTERCEPT_PRECISION], [2, size, size]
    )
    prior = np.zeros_like(precision)
    prior[0] = 1.0
    p, log_p = couple(platt)
    start = prior * fit_blend(out_of_fold, log_p[None])["weights"]
    # Roughly, each doubtful row informs the shared values and a few of the others.
    doubtful = out_of_fold.weight @ (1 - p.max(axis=1) ** (1 / start[0].clip(1)))
    curvature = doubtful * np.repeat([1, 1 / size], [2, 2 * size])
    best = minimize_near(prior, precision, objective, start, curvature)
    _, stretch, shift = unpack(best)
    return Calibration(
        slope=slope * stretch,
        intercept=intercept * stretch + shift,
        floor=floor,
        blend={"weights": best[:1]},
    )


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
    lower[0] = MIN_SLOPE / scale[0]
    result = minimize(
        penalised,
        start / scale,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(lower, np.inf),
        options={"gtol": 1e-3, "ftol": 1e-15, "maxiter": 100, "maxcor": 20},
    )
    return result.x * scale

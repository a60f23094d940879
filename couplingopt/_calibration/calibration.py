"""Fitting a calibration to out-of-fold scores: the sigmoids, then a blend."""

import numpy as np

from .._base.arrays import Floats
from .._base.messages import warn
from .._base.runner import count_threads, for_each_block
from .._codes.code import Code
from .._coupling.solving import coupling_cost, solve_logits
from .._declared.stated import RuleLike
from .blend import blend_terms, mix_terms
from .blend_fit import fit_blend, fit_temperature
from .fitted_model import Calibration
from .joint_calibration import fit_jointly
from .out_of_fold import OutOfFold
from .rule_choice import probability_floor, sample_floor
from .sigmoids import Sigmoids, fit_sigmoids

_BLOCK_VALUES = 2**18
# About how often the joint fit couples every row, or differentiates the coupling.
_JOINT_PASSES = 60
# Gentle sigmoids make the coupling average the scores, and sharp ones count the wins,
# which does better on few rows. The temperature then takes the confidence back.
_POOLED_SHARPENING = 2.0


def fit_calibration(
    out_of_fold: OutOfFold,
    code: Code,
    rule: RuleLike,
    method: str | None,
    *,
    n_rows: int,
    n_jobs: int | None = None,
) -> Calibration:
    """Fit the steps that ``method`` names. ``n_rows`` is the training set's size."""
    return _fit(out_of_fold, code, rule, method, n_rows, n_jobs)[0]


def fit_calibration_out_of_fold(
    out_of_fold: OutOfFold,
    code: Code,
    rule: RuleLike,
    method: str | None,
    *,
    n_rows: int,
    n_jobs: int | None = None,
) -> tuple[Calibration, Floats]:
    """Return :func:`fit_calibration`'s result, and its out-of-fold log p (n, K)."""
    fitted, terms = _fit(out_of_fold, code, rule, method, n_rows, n_jobs)
    if terms is None:
        terms = _terms(out_of_fold, code, rule, fitted, blended=False, n_jobs=n_jobs)
    blend = fitted["blend"] or {"weights": np.ones(1)}
    return fitted, mix_terms(blend, terms)


def calibration_cost(
    code: Code, rule: RuleLike, method: str | None, n_rows: int
) -> float:
    """Return the cost of calibrating on that many out-of-fold rows."""
    passes = _JOINT_PASSES if method == "joint" else 1
    return passes * coupling_cost(rule, code, n_rows)


def _fit(
    out_of_fold: OutOfFold,
    code: Code,
    rule: RuleLike,
    method: str | None,
    n_rows: int,
    n_jobs: int | None,
) -> tuple[Calibration, Floats | None]:
    """Return the calibration, and the terms of its blend if it needed them."""
    floor, size = probability_floor(rule, code, n_rows), code.n_classifiers
    sigmoids = Sigmoids(np.ones(size), np.zeros(size))
    if method is not None:
        sigmoids = fit_sigmoids(out_of_fold, code)
        method = _feasible_method(method, out_of_fold, code, rule)
    if sigmoids.degenerate:
        floor = sample_floor(code, n_rows)
    fitted = Calibration(
        slope=sigmoids.slope, intercept=sigmoids.intercept, floor=floor, blend=None
    )
    if method in (None, "sigmoid"):
        return fitted, None

    if method == "joint":
        fitted["slope"], fitted["intercept"], fitted["blend"] = fit_jointly(
            out_of_fold,
            code,
            rule,
            sigmoids.slope,
            sigmoids.intercept,
            floor=floor,
            n_jobs=n_jobs,
        )
        return fitted, None
    scale = 1 + _POOLED_SHARPENING * sigmoids.pooling * (code.n_labels > 2)
    fitted["slope"] = scale * sigmoids.slope
    fitted["intercept"] = scale * sigmoids.intercept
    terms = _terms(
        out_of_fold, code, rule, fitted, blended=method == "auto", n_jobs=n_jobs
    )
    if method == "auto":
        fitted["blend"] = fit_blend(out_of_fold, terms, 1 / scale, sigmoids.pooling)
    else:
        fitted["blend"] = fit_temperature(out_of_fold, terms[0], 1 / scale)
    return fitted, terms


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
    *,
    blended: bool,
    n_jobs: int | None,
) -> Floats:
    """Couple the held-out rows, and return a blend's four terms or log p alone."""
    terms = np.empty((4 if blended else 1, len(out_of_fold.y), code.n_labels))

    def fill(start: int, stop: int) -> None:
        logits = out_of_fold.scores[start:stop] * fitted["slope"]
        logits += fitted["intercept"]
        coupled = solve_logits(logits, code, rule).probability
        log_coupled = np.log(np.maximum(coupled, fitted["floor"]))
        terms[:, start:stop] = (
            blend_terms(log_coupled, logits, code) if blended else log_coupled
        )

    step = max(32, _BLOCK_VALUES // code.n_classifiers)
    for_each_block(fill, len(out_of_fold.y), step, count_threads(n_jobs))
    return terms

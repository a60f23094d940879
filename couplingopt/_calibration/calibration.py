"""From base scores to final probabilities: sigmoids, coupling, then a blend.

A fitted calibration is a dictionary of arrays and numbers, so that it pickles safely.
"""

import warnings
from typing import NamedTuple, TypedDict

import numpy as np

from .._base.arrays import Floats
from .._base.runner import count_threads, for_each_block
from .._codes.code import Code
from .._engine.rules import RuleLike
from .._engine.rules.alpha import AlphaDivergence
from .._engine.solvers.driver import make_plan, numpy_seconds, solve_arrays
from .._engine.solvers.gradient import check_differentiable
from .._jit.backend import Backend, choose_backend, using
from .blend import Blend, apply_blend, blend_terms, mix_terms, normalise_logs
from .blend_fit import fit_blend, fit_temperature
from .boundary import (
    PSEUDOCOUNT,
    ROUNDING_FLOOR,
    probability_floor,
    sample_floor,
    with_pseudocount,
)
from .held_out import HeldOut
from .joint_calibration import fit_jointly
from .platt import Sigmoids, fit_sigmoids

_METHODS = ("auto", "sigmoid", "temperature", "joint")
_BLOCK_VALUES = 2**18
# About how often the joint fit couples every row, or differentiates the coupling.
_JOINT_PASSES = 60
# Gentle sigmoids make the coupling average the scores, and sharp ones count the wins,
# which does better on few rows. The temperature then takes the confidence back.
_SCARCE_SHARPENING = 2.0


class Calibration(TypedDict):
    """What follows coupling: a floor for its answer, then any blend."""

    floor: float
    blend: Blend | None


class Calibrated(NamedTuple):
    """The sigmoids' slopes and intercepts, and the step after coupling."""

    slope: Floats
    intercept: Floats
    calibration: Calibration


def choose_rule(rule: RuleLike, code: Code, method: str | None) -> RuleLike:
    """Return the rule to couple with, or refuse the settings before any training."""
    if not (method is None or (isinstance(method, str) and method in _METHODS)):
        raise ValueError(
            f"calibration must be None or one of {_METHODS}; got {method!r}."
        )
    if isinstance(rule, str) and rule == "auto":
        rule = _best_rule(code)
    rule = with_pseudocount(rule, code)
    plan = make_plan(code, rule)
    if method == "joint":
        check_differentiable(plan.rule)
    return rule


def fit_calibration(
    held_out: HeldOut,
    code: Code,
    rule: RuleLike,
    method: str | None,
    *,
    n_rows: int,
    n_jobs: int | None = None,
) -> Calibrated:
    """Fit the steps that ``method`` names. ``n_rows`` is the training set's size."""
    with using(_backend_for(held_out, code, rule, method)):
        return _fit(held_out, code, rule, method, n_rows, n_jobs)[0]


def fit_calibration_out_of_fold(
    held_out: HeldOut,
    code: Code,
    rule: RuleLike,
    method: str | None,
    *,
    n_rows: int,
    n_jobs: int | None = None,
) -> tuple[Calibrated, Floats]:
    """Return :func:`fit_calibration`'s result, and its log p (n, K) on ``held_out``."""
    with using(_backend_for(held_out, code, rule, method)):
        fitted, terms = _fit(held_out, code, rule, method, n_rows, n_jobs)
        if terms is None:
            terms = _terms(held_out, code, rule, fitted, blended=False, n_jobs=n_jobs)
    blend = fitted.calibration["blend"] or {"weights": np.ones(1)}
    return fitted, mix_terms(blend, terms)


def _backend_for(
    held_out: HeldOut, code: Code, rule: RuleLike, method: str | None
) -> Backend:
    passes = _JOINT_PASSES if method == "joint" else 1
    return choose_backend(passes * numpy_seconds(rule, code, len(held_out.y)))


def _fit(
    held_out: HeldOut,
    code: Code,
    rule: RuleLike,
    method: str | None,
    n_rows: int,
    n_jobs: int | None,
) -> tuple[Calibrated, Floats | None]:
    """Return the calibration, and the terms of its blend if it needed them."""
    floor, size = probability_floor(rule, code, n_rows), code.n_classifiers
    sigmoids = Sigmoids(np.ones(size), np.zeros(size))
    if method is not None:
        sigmoids = fit_sigmoids(held_out, code)
        method = _feasible_method(method, held_out, code, rule)
    if sigmoids.erratic:
        floor = sample_floor(code, n_rows)
    calibration: Calibration = {"floor": floor, "blend": None}
    fitted = Calibrated(sigmoids.slope, sigmoids.intercept, calibration)
    if method in (None, "sigmoid"):
        return fitted, None

    if method == "joint":
        slope, intercept, calibration["blend"] = fit_jointly(
            held_out,
            code,
            rule,
            fitted.slope,
            fitted.intercept,
            floor=floor,
            n_jobs=n_jobs,
        )
        return Calibrated(slope, intercept, calibration), None
    scale = 1 + _SCARCE_SHARPENING * sigmoids.scarcity * (code.n_labels > 2)
    fitted = Calibrated(scale * fitted.slope, scale * fitted.intercept, calibration)
    terms = _terms(
        held_out, code, rule, fitted, blended=method == "auto", n_jobs=n_jobs
    )
    if method == "auto":
        calibration["blend"] = fit_blend(held_out, terms, 1 / scale, sigmoids.scarcity)
    else:
        calibration["blend"] = fit_temperature(held_out, terms[0], 1 / scale)
    return fitted, terms


def _feasible_method(method: str, held_out: HeldOut, code: Code, rule: RuleLike) -> str:
    """Return the method, or a simpler one if the labels leave no more to fit."""
    if len(np.unique(held_out.y)) < 2:
        warnings.warn(
            "The probabilities are not calibrated: fewer than two classes could be "
            "held out while still being trained on. Give each class two distinct rows "
            "(or groups) or more, and a cv that mixes the classes, such as an integer.",
            stacklevel=6,
        )
        return "sigmoid"
    if method == "auto" and code.n_labels == 2:
        # Two labels lose nothing in coupling, unless by a vote, and a blend could
        # reorder the rows.
        return "temperature" if rule == "vote" else "sigmoid"
    return method


def _terms(
    held_out: HeldOut,
    code: Code,
    rule: RuleLike,
    fitted: Calibrated,
    *,
    blended: bool,
    n_jobs: int | None,
) -> Floats:
    """Couple the held-out rows, and return a blend's four terms or log p alone."""
    terms = np.empty((4 if blended else 1, len(held_out.y), code.n_labels))

    def fill(start: int, stop: int) -> None:
        logits = held_out.scores[start:stop] * fitted.slope
        logits += fitted.intercept
        coupled = solve_arrays(logits, code, rule, logits=True).probability
        log_coupled = np.log(np.maximum(coupled, fitted.calibration["floor"]))
        terms[:, start:stop] = (
            blend_terms(log_coupled, logits, code) if blended else log_coupled
        )

    step = max(32, _BLOCK_VALUES // code.n_classifiers)
    for_each_block(fill, len(held_out.y), step, count_threads(n_jobs))
    return terms


def final_log_probability(
    coupled: Floats,
    logits: Floats,
    code: Code,
    calibration: Calibration | None = None,
) -> Floats:
    """Return finite log probabilities from the coupled ones."""
    calibration = calibration or {"floor": ROUNDING_FLOOR, "blend": None}
    log_coupled = np.log(np.maximum(coupled, calibration["floor"]))
    if calibration["blend"] is None:
        return normalise_logs(log_coupled)
    return apply_blend(calibration["blend"], log_coupled, logits, code)


def _best_rule(code: Code) -> RuleLike:
    """Return the convex rule that does best on this kind of code in the benchmark."""
    if code.is_pairwise:
        return "quadratic"
    if code.is_full:
        return "reverse_kl"
    return AlphaDivergence(-1.0, pseudocount=PSEUDOCOUNT, mass_weighted=True)

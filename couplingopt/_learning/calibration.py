"""From base scores to final probabilities: sigmoids, coupling, then a blend.

A fitted calibration is a dictionary of arrays and numbers, so that it pickles safely.
"""

import warnings
from typing import Any, TypedDict

import numpy as np

from .._backends.choice import choose_backend, using
from .._base.blocks import count_threads, for_each_chunk
from .._codes.code import Code
from .._rules.alpha import AlphaDivergence
from .._solvers.driver import make_plan, solve_arrays
from .._solvers.gradient import check_differentiable
from .blend import (
    Blend,
    apply_blend,
    blend_terms,
    fit_blend,
    fit_temperature,
    normalise_logs,
)
from .boundary import PSEUDOCOUNT, ROUNDING_FLOOR, probability_floor, with_pseudocount
from .held_out import HeldOut
from .joint_calibration import fit_jointly
from .platt import fit_sigmoids

_METHODS = ("auto", "sigmoid", "temperature", "joint")
_BLOCK_VALUES = 2**18
_NUMPY_SECONDS_PER_SCORE = 1e-7
_JOINT_PASSES = 40


class Calibration(TypedDict):
    """What follows coupling: a floor for its answer, then any blend."""

    floor: float
    blend: Blend | None


def choose_rule(rule: Any, code: Code, method: str | None) -> Any:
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
    rule: Any,
    method: str | None,
    *,
    n_rows: int,
    n_jobs: int | None = None,
) -> tuple[np.ndarray, np.ndarray, Calibration]:
    """Return the sigmoids' slopes and intercepts, and the step after coupling.

    ``n_rows`` is the size of the training set.
    """
    passes = _JOINT_PASSES if method == "joint" else 1
    seconds = _NUMPY_SECONDS_PER_SCORE * held_out.scores.size * passes
    with using(choose_backend(seconds)):
        return _fit(held_out, code, rule, method, n_rows, n_jobs)


def _fit(
    held_out: HeldOut,
    code: Code,
    rule: Any,
    method: str | None,
    n_rows: int,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray, Calibration]:
    floor = probability_floor(rule, code, n_rows)
    calibration: Calibration = {"floor": floor, "blend": None}
    if method is None:
        return np.ones(code.n_classifiers), np.zeros(code.n_classifiers), calibration

    if method == "auto" and code.n_labels == 2:
        # Two labels lose nothing in coupling, unless by a vote, and a blend could
        # reorder the rows.
        method = "temperature" if rule == "vote" else "sigmoid"
    slope, intercept = fit_sigmoids(held_out, code.matrix)
    if len(np.unique(held_out.y)) < 2:
        warnings.warn(
            "The probabilities are not calibrated: fewer than two classes could be "
            "held out while still being trained on. Give each class two rows (or "
            "groups) or more, and a cv that mixes the classes, such as an integer.",
            stacklevel=5,
        )
    elif method == "joint":
        slope, intercept, calibration["blend"] = fit_jointly(
            held_out, code, rule, slope, intercept, floor=floor, n_jobs=n_jobs
        )
    elif method != "sigmoid":
        blended = method != "temperature"
        terms = np.empty((4 if blended else 1, len(held_out.y), code.n_labels))

        def fill(start: int, stop: int) -> None:
            logits = held_out.scores[start:stop] * slope + intercept
            coupled = solve_arrays(logits, code, rule, logits=True).probability
            log_coupled = np.log(np.maximum(coupled, floor))
            terms[:, start:stop] = (
                blend_terms(log_coupled, logits, code) if blended else log_coupled
            )

        step = max(64, _BLOCK_VALUES // code.n_classifiers)
        for_each_chunk(fill, len(held_out.y), step, count_threads(n_jobs))
        if blended:
            calibration["blend"] = fit_blend(held_out, terms)
        else:
            calibration["blend"] = fit_temperature(held_out, terms[0])
    return slope, intercept, calibration


def final_log_probability(
    coupled: np.ndarray,
    logits: np.ndarray,
    code: Code,
    calibration: Calibration | None = None,
) -> np.ndarray:
    """Return finite log probabilities from the coupled ones."""
    calibration = calibration or {"floor": ROUNDING_FLOOR, "blend": None}
    log_coupled = np.log(np.maximum(coupled, calibration["floor"]))
    if calibration["blend"] is None:
        return normalise_logs(log_coupled)
    return apply_blend(calibration["blend"], log_coupled, logits, code)


def _best_rule(code: Code) -> Any:
    """Return the convex rule that does best on this kind of code in the benchmark."""
    if code.is_pairwise:
        return "quadratic"
    if code.is_full:
        return "reverse_kl"
    return AlphaDivergence(-1.0, pseudocount=PSEUDOCOUNT, mass_weighted=True)

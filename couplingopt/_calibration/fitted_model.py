"""What a fitted classifier is, and the way from its scores to its probabilities.

    rows → scorer → scores → sigmoids → logits → rule → coupled p → floor, blend → log p

A stack is S such models in one record, and gives softmax(Σ_s w_s·log p_s). Its scores
and sigmoids have an axis for the members, so that all of them take each step at once.

The record holds only arrays, builtins and public classes, so that it pickles safely.
"""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np
from sklearn.exceptions import NotFittedError

from .._base.arrays import Floats
from .._base.precision import LARGEST_LOGIT
from .._base.status import Status
from .._codes.code import Code
from .._coupling.solving import coupling_cost, direct_probability, solve_logits
from .._declared.stated import RuleLike
from .._engine.divergence import AlphaDivergence
from .._engine.solver import Solution
from .blend import Blend, blend_terms, mix_terms, normalise_logs

# With the two largest logits centred within this, clipping moves no p by 1e-11.
_HARMLESS = 10.0
_MAX_ITER = np.int8(Status.MAX_ITER)  # NumPy is slow to compare with an enum


class Calibration(TypedDict):
    """The steps before and after coupling.

    Attributes
    ----------
    slope, intercept : ndarray of shape (M,), or (S, M) in a stack
        The sigmoids. There are none if the scorer itself was trained to give logits.
    floor : float, or ndarray of shape (S, 1) in a stack
        The least that a coupled probability is taken to be.
    blend : Blend or None
        In a stack, each of its terms has a weight for every member.
    """

    slope: NotRequired[Floats]
    intercept: NotRequired[Floats]
    floor: float | Floats
    blend: Blend | None


class Member(TypedDict):
    """One model of a stack, whose code and rule it shares."""

    scorer: Any
    calibration: Calibration


class FittedModel(TypedDict):
    """All that a classifier predicts from.

    Attributes
    ----------
    code : Code
    scorer : dict
        What takes rows to scores (n, M), or in a stack (n, S, M): SVMs, logistic
        models or the user's estimators. The classifiers know how each kind scores.
    rule : str or AlphaDivergence
    calibration : Calibration
        A model that does not couple its scores has neither this nor a rule.
    best : Member
        In a stack, the one model whose scores and certificates are shown.
    """

    code: Code
    scorer: Any
    rule: NotRequired[RuleLike]
    calibration: NotRequired[Calibration]
    best: NotRequired[Member]


def stack_calibrations(members: Sequence[Calibration], weights: Floats) -> Calibration:
    """Return a stack's calibration, from members that one method has calibrated.

    A member's log p is a sum of terms less a constant, which the softmax ignores. So
    one blend of all their terms serves.
    """
    blends = [blend_of(each) for each in members]
    by_term = np.transpose([each["weights"] for each in blends]) * weights
    blend: Blend = {"weights": by_term.ravel()}
    if "intercept" in blends[0]:
        blend["intercept"] = weights @ np.array([each["intercept"] for each in blends])
    return Calibration(
        slope=np.array([each["slope"] for each in members]),
        intercept=np.array([each["intercept"] for each in members]),
        floor=np.array([[each["floor"]] for each in members]),
        blend=blend,
    )


def is_stack(model: FittedModel) -> bool:
    """Tell whether the model's arrays have an axis for members, even if for one."""
    return "best" in model


def count_members(model: FittedModel) -> int:
    """Return how many times each row is scored and coupled."""
    return len(model["calibration"]["slope"]) if is_stack(model) else 1


def block_rows(model: FittedModel) -> int:
    """Return how many rows keep the working memory to some tens of MB.

    Ctrl-C is heard between blocks. Those of our own SVMs are small enough to stay in
    the processor's cache, since they cost no call of an estimator for each classifier.
    """
    is_svm = "dual_coef" in model["scorer"]
    n_logits, fewest_rows = (2**18, 8) if is_svm else (2**20, 64)
    n_rows = n_logits // (count_members(model) * model["code"].n_classifiers)
    return min(max(n_rows, fewest_rows), 8192)


def best_member(model: FittedModel) -> FittedModel:
    """Return a stack's best model, and any other model as it is."""
    if not is_stack(model):
        return model
    return {"code": model["code"], "rule": model["rule"], **model["best"]}


def calibration_of(model: FittedModel) -> Calibration:
    """Return the calibration, unless the model was fitted without one."""
    if "calibration" not in model:
        raise NotFittedError(
            "predict_proba is not available when fitted with probability=False. "
            "Fit again with probability=True."
        )
    return model["calibration"]


def blend_of(calibration: Calibration) -> Blend:
    """Return the blend, which is a temperature of one if none was fitted."""
    return calibration["blend"] or {"weights": np.ones(1)}


def temperature_of(calibration: Calibration) -> float:
    """Return what one model's coupled log probabilities are divided by."""
    return float(1 / blend_of(calibration)["weights"][0])


def model_coupling_cost(model: FittedModel, n_rows: int) -> float:
    """Return the cost of :func:`log_probability` on that many rows."""
    if "rule" not in model:
        return 0.0
    return coupling_cost(model["rule"], model["code"], n_rows * count_members(model))


def log_probability(model: FittedModel, scores: Floats) -> tuple[Floats, int]:
    """Return log p (n, K), and how many couplings stopped short of their tolerance.

    The scores are overwritten.
    """
    logits, code = to_logits(model, scores), model["code"]
    coupled, n_short = direct_probability(logits, code, model["rule"]), 0
    if coupled is None:
        solution = solve(model, logits)
        coupled, n_short = solution.probability, count_unconverged(solution)
    return final_log_probability(coupled, logits, code, model["calibration"]), n_short


def to_logits(model: FittedModel, scores: Floats) -> Floats:
    """Turn scores into logits (n·S, M) in place, with each row's members together."""
    calibration = calibration_of(model)
    if "slope" in calibration:
        scores *= calibration["slope"]
        scores += calibration["intercept"]
    return scores if scores.ndim == 2 else scores.reshape(-1, scores.shape[2])


def solve(model: FittedModel, logits: Floats) -> Solution:
    """Couple the logits, with a certificate for each row."""
    if "slope" in model["calibration"]:
        return solve_logits(logits, model["code"], model["rule"])
    return couple_trained_logits(logits, model["code"], model["rule"])


def count_unconverged(solution: Solution) -> int:
    """Return the number of rows on which the solver ran out of iterations."""
    return int(np.count_nonzero(solution.status == _MAX_ITER))


def final_log_probability(
    coupled: Floats, logits: Floats, code: Code, calibration: Calibration
) -> Floats:
    """Return finite log p (n, K) from ``coupled`` (n·S, K) and ``logits`` (n·S, M)."""
    floor, blend = calibration["floor"], calibration["blend"]
    if isinstance(floor, np.ndarray) and blend is not None:
        return _stacked_log_probability(coupled, logits, code, floor, blend)
    log_coupled = np.log(np.maximum(coupled, floor))
    if blend is None:
        return normalise_logs(log_coupled)
    if len(blend["weights"]) == 1:
        return mix_terms(blend, log_coupled[None])
    return mix_terms(blend, blend_terms(log_coupled, logits, code))


def _stacked_log_probability(
    coupled: Floats, logits: Floats, code: Code, floors: Floats, blend: Blend
) -> Floats:
    n_members, n_weights = len(floors), len(blend["weights"])
    shape = len(coupled) // n_members, n_members, code.n_labels
    terms = np.log(np.maximum(coupled.reshape(shape), floors))
    if n_weights > n_members:
        terms = blend_terms(terms.reshape(coupled.shape), logits, code)
    by_member = terms.reshape(n_weights // n_members, *shape).swapaxes(1, 2)
    return mix_terms(blend, by_member.reshape(n_weights, shape[0], shape[2]))


def couple_trained_logits(logits: Floats, code: Code, rule: RuleLike) -> Solution:
    """Couple logits that no sigmoid has tamed, and may lie far past the rules' clip."""
    if is_ikedas_one_vs_rest(code, rule):
        # Here a common shift changes nothing, while clipping would make two large
        # logits tie. So move the two largest to either side of zero.
        leaders = np.partition(logits, -2, axis=1)[:, -2:].mean(axis=1, keepdims=True)
        clipped = np.abs(logits).max(axis=1, keepdims=True) > LARGEST_LOGIT
        logits = logits - np.where(clipped & (np.abs(leaders) > _HARMLESS), leaders, 0)
    return solve_logits(logits, code, rule)


def is_ikedas_one_vs_rest(code: Code, rule: RuleLike) -> bool:
    """Tell whether this is Ikeda's α = 1 on the usual one-vs-rest code."""
    return rule in ("reverse_kl", AlphaDivergence(1.0)) and np.array_equal(
        code.matrix, 2 * np.eye(code.n_labels) - 1
    )

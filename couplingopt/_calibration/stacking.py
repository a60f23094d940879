"""Several models' probabilities combined as softmax(Σ_s w_s·log p_s), with w ≥ 0."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy import linalg, optimize

from .._base.arrays import Floats
from .._codes.code import Code
from .blend import Blend, blend_terms, mix_terms
from .blend_fit import HeldOutLoss
from .calibration import Calibration

# The penalty is half of this times ‖w‖², against a log loss summed over the rows.
_PRECISION = 10.0
_TOLERANCE = 1e-9
_MAX_ITER = 50


class Stack(TypedDict):
    """The members' floors (S, 1), and one blend of all their terms.

    A member's log p is a sum of terms less a constant, which the softmax ignores.
    """

    floors: Floats
    blend: Blend


def merge(calibrations: Sequence[Calibration], weights: Floats) -> Stack:
    """Return the stack of members that were calibrated by one method."""
    unchanged: Blend = {"weights": np.ones(1)}
    blends = [each["blend"] or unchanged for each in calibrations]
    by_term = np.transpose([each["weights"] for each in blends]) * weights
    blend: Blend = {"weights": by_term.ravel()}
    if "intercept" in blends[0]:
        blend["intercept"] = weights @ np.array([each["intercept"] for each in blends])
    floors = np.array([[each["floor"]] for each in calibrations])
    return {"floors": floors, "blend": blend}


def stacked_log_probability(
    stack: Stack, coupled: Floats, logits: Floats, code: Code
) -> Floats:
    """Return log p (n, K) from ``coupled`` (n·S, K) and ``logits`` (n·S, M)."""
    floors, n_labels = stack["floors"], code.n_labels
    shape = (-1, len(floors), n_labels)
    terms = np.log(np.maximum(coupled.reshape(shape), floors))
    n_rows = len(terms)
    if len(stack["blend"]["weights"]) > len(floors):
        terms = blend_terms(terms.reshape(-1, n_labels), logits, code)
    by_term = terms.reshape(-1, n_rows, *shape[1:]).swapaxes(1, 2)
    return mix_terms(stack["blend"], by_term.reshape(-1, n_rows, n_labels))


def fit_stack(loss: HeldOutLoss, log_p: Floats) -> Floats:
    """Return the weights of the models whose held-out log p are (S, n, K).

    Each Newton step is a non-negative least-squares problem, so the models that add
    nothing get a weight of exactly zero.
    """
    terms = np.ascontiguousarray(log_p.transpose(0, 2, 1)[:, loss.seen])
    n_models, shape = len(terms), terms.shape[1:]
    flat = terms.reshape(n_models, -1)

    def evaluate(weights: Floats) -> tuple[float, Floats]:
        value, residual = loss((weights @ flat).reshape(shape))
        return value + _PRECISION * float(weights @ weights) / 2, residual

    weights = np.full(n_models, 1 / n_models)
    value, residual = evaluate(weights)
    for _ in range(_MAX_ITER):
        gradient = flat @ residual.ravel() + _PRECISION * weights
        mass = (residual + loss.target).clip(0)  # each row's p, times its weight
        mean = np.einsum("skn,kn->sn", terms, mass) / loss.weight
        spread = ((terms - mean[:, None]) * np.sqrt(mass)).reshape(n_models, -1)
        root = linalg.cholesky(spread @ spread.T + _PRECISION * np.eye(n_models))
        wanted = root @ weights - linalg.solve_triangular(root, gradient, trans="T")
        best = optimize.nnls(root, wanted, maxiter=100 * n_models)[0]
        step = best - weights
        if -gradient @ step < _TOLERANCE * (1 + value):
            return best
        while (trial := evaluate(weights + step))[0] > value:
            step /= 2
        weights, (value, residual) = weights + step, trial
    return weights

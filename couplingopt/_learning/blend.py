"""The step after coupling: one temperature, or a blend with soft votes.

The blend gives label k the logit

    a·log p_k + b·p_k + c·v_k + d·u_k + intercept_k,

where p is the coupled vector, and v and u are the label's mean soft votes, tanh(z/2)
and 4·tanh(z/8). The votes keep what coupling discards: how the classifiers that do
not involve the leading labels answered. A temperature is the first term alone.
Either is a convex fit, shrunk toward leaving p as it is.
"""

from typing import Any, NotRequired, TypedDict

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._base.arrays import Floats
from .._codes.code import Code
from .held_out import HeldOut
from .soft_votes import soft_votes

# Precisions of the Gaussian priors, against a log likelihood summed over the rows.
_TERM_PRECISION = 1.0
_INTERCEPT_PRECISION = 5.0
# However poor the held-out scores, the temperature stays positive and finite.
_MIN_SHARPNESS = 1e-3


class Blend(TypedDict):
    """The weights a, b, c and d with an intercept for each label, or a alone."""

    weights: Floats
    intercept: NotRequired[Floats]


def blend_terms(log_coupled: Floats, logits: Floats, code: Code) -> Floats:
    """Return log p, p and the two soft votes, (4, n, K). All but log p are bounded."""
    terms = np.empty((4, *log_coupled.shape))
    terms[0], terms[2:] = log_coupled, soft_votes(logits, code)
    np.exp(log_coupled, out=terms[1])
    return terms


def apply_blend(
    blend: Blend, log_coupled: Floats, logits: Floats, code: Code
) -> Floats:
    """Return the final log probabilities."""
    weights = blend["weights"]
    if len(weights) == 1:
        return normalise_logs(weights[0] * log_coupled)
    terms = blend_terms(log_coupled, logits, code)
    terms *= weights[:, None, None]
    scores = np.add.reduce(terms)
    scores += blend["intercept"]
    return normalise_logs(scores)


def normalise_logs(scores: Floats) -> Floats:
    """Turn finite scores (n, K) into their log softmax, in place.

    SciPy's takes several times as long on one row.
    """
    scores -= np.maximum.reduce(scores, axis=1, keepdims=True)
    # NumPy's order of summing follows the layout, which must not follow the batch.
    scores -= np.log(np.add.reduce(np.exp(scores, order="C"), axis=1, keepdims=True))
    return scores


def fit_temperature(held_out: HeldOut, log_coupled: np.ndarray) -> Blend:
    """Return the blend that only multiplies log p, by one over the temperature."""
    loss = HeldOutLoss(held_out, log_coupled.shape[1])
    values = log_coupled.T[loss.seen]

    def objective(sharpness: np.ndarray) -> tuple[float, np.ndarray]:
        value, residual = loss(sharpness * values)
        return value, np.array([np.vdot(residual, values)])

    start = np.ones(1)
    return {"weights": minimize_near(start, _TERM_PRECISION, objective, start)}


def fit_blend(held_out: HeldOut, terms: np.ndarray) -> Blend:
    """Return the weights of :func:`blend_terms`, and the intercepts."""
    log_coupled, n_labels = terms[0], terms.shape[2]
    loss = HeldOutLoss(held_out, n_labels)
    terms = np.ascontiguousarray(terms.transpose(0, 2, 1)[:, loss.seen])
    n_terms, n_seen, _ = terms.shape
    flat = terms.reshape(n_terms, -1)

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scores = (parameters[:n_terms] @ flat).reshape(n_seen, -1)
        value, residual = loss(scores + parameters[n_terms:, None])
        return value, np.r_[flat @ residual.ravel(), residual.sum(axis=1)]

    precision = np.repeat([_TERM_PRECISION, _INTERCEPT_PRECISION], [n_terms, n_seen])
    prior = np.zeros_like(precision)
    prior[0] = 1.0
    start = prior * fit_temperature(held_out, log_coupled)["weights"]
    fitted = np.exp(log_softmax(start[0] * terms[0], axis=0))
    variances = [
        (fitted * (term - (fitted * term).sum(axis=0)) ** 2).sum(axis=0)
        for term in terms
    ]
    curvature = np.vstack([*variances, fitted * (1 - fitted)]) @ held_out.weight
    best = minimize_near(prior, precision, objective, start, curvature=curvature)

    intercept = np.zeros(n_labels)
    intercept[loss.seen] = best[n_terms:]
    return {"weights": best[:n_terms], "intercept": intercept}


class HeldOutLoss:
    """The weighted log loss of a softmax over the labels that have held-out rows.

    A label with none is left out: its absence there is no evidence against it. As
    in Platt's method, the targets allow for one error more than was seen, which
    keeps the fit finite when the folds make no mistake.
    """

    def __init__(self, held_out: HeldOut, n_labels: int) -> None:
        self.seen = np.flatnonzero(held_out.label_rows(n_labels))
        self._weight = held_out.weight
        doubt = 1 / (held_out.weight.sum() + 2)
        own = self.seen[:, None] == held_out.y
        others = doubt / (len(self.seen) - 1)
        self._target = np.where(own, 1 - doubt, others) * held_out.weight

    def __call__(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the loss of scores (seen labels, rows), and its gradient."""
        shifted = scores - scores.max(axis=0)
        value = -np.vdot(self._target, shifted)
        residual = np.exp(shifted, out=shifted)
        total = residual.sum(axis=0)
        residual *= self._weight / total
        residual -= self._target
        return float(value + self._weight @ np.log(total)), residual


def minimize_near(
    prior: np.ndarray,
    precision: Any,
    objective: Any,
    start: np.ndarray,
    *,
    curvature: Any = 0.0,
    tol: float = 1e-5,
    max_iter: int = 500,
) -> np.ndarray:
    """Minimise ``objective`` plus a Gaussian prior; the first parameter is positive.

    ``curvature`` estimates the diagonal of the objective's Hessian, so that ``tol``
    is roughly in standard errors.
    """
    scale = np.broadcast_to(1 / np.sqrt(precision + curvature), start.shape)

    def penalised(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = scaled * scale
        value, gradient = objective(parameters)
        pull = precision * (parameters - prior)
        return value + pull @ (parameters - prior) / 2, (gradient + pull) * scale

    bounds = [(_MIN_SHARPNESS / scale[0], None)] + [(None, None)] * (len(start) - 1)
    result = minimize(
        penalised,
        start / scale,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"gtol": tol, "ftol": 1e-15, "maxiter": max_iter, "maxcor": 20},
    )
    return result.x * scale

"""The convex fit of a blend or a temperature, shrunk toward leaving p as it is."""

import numpy as np
from scipy import linalg, optimize

from .._base.arrays import Floats
from .blend import Blend
from .out_of_fold import OutOfFold, lighter_by

# Precisions of the Gaussian priors, against a log likelihood summed over the rows.
_TERM_PRECISION = 1.0
_INTERCEPT_PRECISION = 5.0
_STACK_PRECISION = 10.0
# However poor the held-out scores, the temperature stays positive and finite.
MIN_SHARPNESS = 1e-3
# Newton's decrement, in squared standard errors, below which one more step is the last.
_TOLERANCE = 1e-4
_MAX_ITER = 100
# Past this many values a term, a fit on a sample of the rows gives the start.
_SAMPLE_VALUES = 2**14
_SAMPLE_STRIDE = 7


class SmoothedLogLoss:
    """The weighted log loss of a softmax over the labels that have held-out rows.

    A label with none is left out: its absence there is no evidence against it. As
    in Platt's method, the targets allow for one error more than was seen, which
    keeps the fit finite when the folds make no mistake.

    Attributes
    ----------
    seen : ndarray
        The labels that have held-out rows.
    target : ndarray of shape (seen labels, n)
        Each row's target probabilities, times its weight.
    weight : ndarray of shape (n,)
    """

    def __init__(self, out_of_fold: OutOfFold, n_labels: int) -> None:
        n_rows = out_of_fold.label_rows(n_labels)
        self.seen, self.weight = np.flatnonzero(n_rows), out_of_fold.weight
        own, n_rows = np.searchsorted(self.seen, out_of_fold.y), n_rows[self.seen]
        mass = np.bincount(own, self.weight)
        table = lighter_by(mass[:, None], n_rows[:, None], mass, n_rows)
        table /= (mass.sum() + 2) * (len(mass) - 1)
        np.fill_diagonal(table, 0)
        np.fill_diagonal(table, 1 - table.sum(axis=0))
        self.target = table.take(own, axis=1) * self.weight

    def __call__(self, scores: Floats) -> tuple[float, Floats]:
        """Return the loss of scores (seen labels, rows), and its gradient."""
        fitted, log_total = _softmax(scores.copy())
        value = self.weight @ log_total - np.vdot(self.target, scores)
        return float(value), fitted * self.weight - self.target


def fit_temperature(
    out_of_fold: OutOfFold, log_coupled: Floats, sharpness: float = 1.0
) -> Blend:
    """Return the blend that only multiplies log p, by one over the temperature.

    The prior draws that weight toward ``sharpness``.
    """
    loss = SmoothedLogLoss(out_of_fold, log_coupled.shape[1])
    terms = np.ascontiguousarray(log_coupled.T[None, loss.seen])
    precision = np.array([_TERM_PRECISION])
    return {"weights": _minimise(terms, loss.target, loss.weight, precision, sharpness)}


def fit_blend(
    out_of_fold: OutOfFold, terms: Floats, sharpness: float = 1.0, scarcity: float = 0.0
) -> Blend:
    """Return the weights of the terms (4, n, K), and the intercepts.

    The prior draws the first weight toward ``sharpness`` and the rest toward zero. As
    ``scarcity`` goes from 0 to 1, it holds the intercepts ever closer.
    """
    n_terms, _, n_labels = terms.shape
    loss = SmoothedLogLoss(out_of_fold, n_labels)
    by_label = np.ascontiguousarray(terms.transpose(0, 2, 1).take(loss.seen, axis=1))
    precision = np.repeat(
        [_TERM_PRECISION, _INTERCEPT_PRECISION / max(1 - scarcity, 1e-6)],
        [n_terms, len(loss.seen)],
    )
    best = _minimise(by_label, loss.target, loss.weight, precision, sharpness)
    intercept = np.zeros(n_labels)
    intercept[loss.seen] = best[n_terms:]
    return {"weights": best[:n_terms], "intercept": intercept}


def _minimise(
    terms: Floats, target: Floats, weight: Floats, precision: Floats, sharpness: float
) -> Floats:
    """Return the weights of ``terms`` (T, K, n), then any intercepts, by Newton.

    ``precision`` has an entry for each intercept only if there are to be any.
    """
    n_terms, size = len(terms), len(precision)
    flat = terms.reshape(n_terms, -1)
    observed = np.r_[flat @ target.ravel(), target.sum(axis=1)][:size]
    prior = np.eye(1, size)[0] * sharpness

    def evaluate(point: Floats) -> tuple[float, Floats]:
        scores = (point[:n_terms] @ flat).reshape(target.shape)
        if size > n_terms:
            scores += point[n_terms:, None]
        fitted, log_total = _softmax(scores)
        penalty = precision @ (point - prior) ** 2 / 2
        return weight @ log_total - observed @ point + penalty, fitted

    point = prior
    if target.size > _SAMPLE_VALUES and len(weight) > 4 * _SAMPLE_STRIDE * size:
        some_terms, some_target, some_weight = (
            part[..., ::_SAMPLE_STRIDE].copy() for part in (terms, target, weight)
        )
        point = _minimise(some_terms, some_target, some_weight, precision, sharpness)
    value, fitted = evaluate(point)
    for _ in range(_MAX_ITER):
        expected, covariance = _moments(terms, fitted, weight, size)
        gradient = expected - observed + precision * (point - prior)
        step = _bounded_step(covariance + np.diag(precision), gradient, point[0])
        if -gradient @ step < _TOLERANCE:
            return point + step
        while (trial := evaluate(point + step))[0] > value:
            step /= 2
        point, (value, fitted) = point + step, trial
    return point


def _bounded_step(hessian: Floats, gradient: Floats, sharpness: float) -> Floats:
    """Return Newton's step, or the best one that keeps the first weight positive."""
    step = -np.linalg.solve(hessian, gradient).astype(float)
    if sharpness + step[0] < MIN_SHARPNESS:
        step[0] = MIN_SHARPNESS - sharpness
        rest = gradient[1:] + hessian[1:, 0] * step[0]
        step[1:] = -np.linalg.solve(hessian[1:, 1:], rest)
    return step


def _moments(
    terms: Floats, fitted: Floats, weight: Floats, size: int
) -> tuple[Floats, Floats]:
    """Sum each row's mean and covariance of the terms and the labels' indicators."""
    n_terms = len(terms)
    mean = np.einsum("tkn,kn->tn", terms, fitted)
    centred = terms - mean[:, None]
    weighted = fitted * weight
    products = centred * weighted
    covariance = np.empty((size, size))
    covariance[:n_terms, :n_terms] = (
        products.reshape(n_terms, -1) @ centred.reshape(n_terms, -1).T
    )
    if size == n_terms:
        return mean @ weight, covariance
    mass = weighted.sum(axis=1)
    covariance[:n_terms, n_terms:] = products.sum(axis=2)
    covariance[n_terms:, :n_terms] = covariance[:n_terms, n_terms:].T
    covariance[n_terms:, n_terms:] = np.diag(mass) - weighted @ fitted.T
    return np.r_[mean @ weight, mass], covariance


def _softmax(scores: Floats) -> tuple[Floats, Floats]:
    """Return the softmax of scores (K, n), made in place, and its log normaliser."""
    top = scores.max(axis=0)
    scores -= top
    # Below this, exp gives subnormal numbers, on which arithmetic is slow.
    fitted = np.exp(scores.clip(-300, None, out=scores), out=scores)
    total = fitted.sum(axis=0)
    fitted /= total
    return fitted, top + np.log(total)


def fit_stack(out_of_fold: OutOfFold, log_p: Floats) -> Floats:
    """Return the weights of the models whose held-out log p are (S, n, K).

    Each Newton step is a non-negative least-squares problem, so the models that add
    nothing get a weight of exactly zero.
    """
    loss = SmoothedLogLoss(out_of_fold, log_p.shape[2])
    terms = np.ascontiguousarray(log_p.transpose(0, 2, 1)[:, loss.seen])
    n_models, shape = len(terms), terms.shape[1:]
    flat = terms.reshape(n_models, -1)

    def evaluate(weights: Floats) -> tuple[float, Floats]:
        value, residual = loss((weights @ flat).reshape(shape))
        return value + _STACK_PRECISION * float(weights @ weights) / 2, residual

    weights = np.full(n_models, 1 / n_models)
    value, residual = evaluate(weights)
    for _ in range(_MAX_ITER):
        gradient = flat @ residual.ravel() + _STACK_PRECISION * weights
        mass = (residual + loss.target).clip(0)  # each row's p, times its weight
        mean = np.einsum("skn,kn->sn", terms, mass) / loss.weight
        spread = ((terms - mean[:, None]) * np.sqrt(mass)).reshape(n_models, -1)
        root = linalg.cholesky(spread @ spread.T + _STACK_PRECISION * np.eye(n_models))
        wanted = root @ weights - linalg.solve_triangular(root, gradient, trans="T")
        best = optimize.nnls(root, wanted, maxiter=100 * n_models)[0]
        step = best - weights
        if -gradient @ step < 1e-9 * (1 + value):
            return best
        while (trial := evaluate(weights + step))[0] > value:
            step /= 2
        weights, (value, residual) = weights + step, trial
    return weights

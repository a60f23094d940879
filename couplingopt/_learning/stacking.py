"""Several models' probabilities combined as softmax(Σ_s w_s·log p_s), with w ≥ 0."""

import numpy as np
from scipy import linalg, optimize

from .._base.arrays import Floats
from .blend_fit import HeldOutLoss

# The penalty is half of this times ‖w‖², against a log loss summed over the rows.
_PRECISION = 10.0
_TOLERANCE = 1e-9
_MAX_ITER = 50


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
        return value + _PRECISION * (weights @ weights) / 2, residual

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

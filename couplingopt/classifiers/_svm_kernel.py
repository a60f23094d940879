"""LIBSVM's kernels as matrix products.

A kernel is a dictionary of ``SVC``'s ``kernel``, ``gamma``, ``degree`` and ``coef0``,
with ``gamma`` a number.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

# Sparse rows at least this full are multiplied faster, and in little more memory,
# as dense ones.
_DENSE_ENOUGH = 0.1


def resolve_gamma(gamma: Any, X: Any) -> float:
    """Return the number that ``SVC`` would use for ``gamma`` on ``X``."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1.0 / X.shape[1]
    variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    return float(1.0 / (X.shape[1] * variance)) if variance != 0 else 1.0


def kernel_against(vectors: Any, kernel: dict[str, Any]) -> Callable[[Any], np.ndarray]:
    """Return the function that takes rows X to the (vectors, rows) kernel matrix."""
    name, gamma = kernel["kernel"], kernel["gamma"]
    if callable(name):
        return lambda X: dense(name(X, vectors)).T
    if is_dense_enough(vectors):
        vectors = dense(vectors)
    if name == "rbf":
        return _gaussian(vectors, gamma)

    def evaluate(X: Any) -> np.ndarray:
        values = _products(vectors, X)
        if name == "linear":
            return values
        values *= gamma
        values += kernel["coef0"]
        if name == "sigmoid":
            return np.tanh(values, out=values)
        power = np.ones_like(values)
        for _ in range(kernel["degree"]):  # many times faster than **
            power *= values
        return power

    return evaluate


def is_dense_enough(X: Any) -> bool:
    """Return whether ``X`` is an array, or sparse but worth turning into one."""
    return not sparse.issparse(X) or X.nnz >= _DENSE_ENOUGH * X.shape[0] * X.shape[1]


def dense(X: Any) -> np.ndarray:
    """Return ``X`` as an array of floats."""
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)


def _gaussian(vectors: Any, gamma: float) -> Callable[[Any], np.ndarray]:
    from .._kernels.rbf import exp_of_negative

    if sparse.issparse(vectors):
        vector_norms = _squared_norms(vectors)[:, None]

        def exponent(X: Any) -> np.ndarray:
            distances = vector_norms + _squared_norms(X) - 2 * _products(vectors, X)
            return -gamma * distances
    else:
        # Centred, so that a large common offset does not cancel the digits that
        # matter; and padded, so that one product gives the whole of -γ‖v - x‖².
        centre = vectors.mean(axis=0)
        left = np.ones((len(vectors), len(centre) + 2))
        centred = np.subtract(vectors, centre, out=left[:, :-2])
        left[:, -2] = -gamma * _squared_norms(centred)
        centred *= 2 * gamma

        def exponent(X: Any) -> np.ndarray:
            right = np.ones((X.shape[0], left.shape[1]))
            shifted = np.subtract(dense(X), centre, out=right[:, :-2])
            right[:, -1] = -gamma * _squared_norms(shifted)
            return left @ right.T

    def evaluate(X: Any) -> np.ndarray:
        values = np.ascontiguousarray(exponent(X))
        exp_of_negative(values.reshape(-1))
        return values

    return evaluate


def _products(vectors: Any, X: Any) -> np.ndarray:
    return dense(vectors @ (X if sparse.issparse(vectors) else dense(X)).T)


def _squared_norms(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", X, X)

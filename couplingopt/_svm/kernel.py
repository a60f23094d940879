"""LIBSVM's kernels as matrix products.

A kernel is a dictionary of ``SVC``'s ``kernel``, ``gamma``, ``degree`` and ``coef0``,
with ``gamma`` a number.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

# Sparse rows at least this full are multiplied faster, and in little more memory,
# as dense ones.
_DENSE_ENOUGH = 0.1
# Expanding γ‖v − x‖² into terms larger than this loses more than 1e-9 to rounding.
_LARGEST_TERM = 1e7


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
        return _gaussian(vectors, gamma, *kernel.get("spread") or spread_of(vectors))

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


def spread_of(vectors: Any) -> tuple[Any, np.ndarray]:
    """Return a centre, None for sparse vectors, and the squared distances from it.

    A kernel that keeps this under ``"spread"`` spares each prediction the work.
    """
    if not is_dense_enough(vectors):
        return None, _squared_norms(vectors)
    vectors = dense(vectors)
    centre = vectors.sum(axis=0) / max(len(vectors), 1)
    return centre, _squared_norms(vectors - centre)


def _gaussian(
    vectors: Any, gamma: float, centre: Any, distances: np.ndarray
) -> Callable[[Any], np.ndarray]:
    from .._backends.numba.rbf import gaussian

    vector_terms = -gamma * distances
    if vector_terms.min(initial=0) < -_LARGEST_TERM:
        return lambda X: np.exp(-gamma * _squared_distances(vectors, X))

    def evaluate(X: Any) -> np.ndarray:
        # ‖v − x‖² is expanded about the centre, so that a large common offset does
        # not cancel the digits that matter.
        offsets = 0.0
        if centre is not None:
            X = dense(X) - centre
            offsets = X @ centre
        values = np.ascontiguousarray(_products(vectors, 2 * gamma * X))
        gaussian(values, vector_terms, -gamma * (_squared_norms(X) + 2 * offsets))
        return values

    return evaluate


def _squared_distances(vectors: Any, X: Any) -> np.ndarray:
    """Return ‖v − x‖² from the differences: slower, but exact at any scale."""
    if not sparse.issparse(vectors):
        return cdist(vectors, dense(X), "sqeuclidean")
    vectors, X = sparse.csr_array(vectors), sparse.csr_array(X)
    repeats = np.ones(X.shape[0], dtype=np.intp)
    return np.array(
        [_squared_norms(X - vectors[row * repeats]) for row in range(vectors.shape[0])]
    )


def _products(vectors: Any, X: Any) -> np.ndarray:
    return dense(vectors @ (X if sparse.issparse(vectors) else dense(X)).T)


def _squared_norms(X: Any) -> np.ndarray:
    if sparse.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", X, X)

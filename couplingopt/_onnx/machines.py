"""One-vs-one SVMs: their kernel values, scores and votes."""

from itertools import pairwise

import numpy as np

from .._base.arrays import Floats
from .._svm.kernels import dense
from .._svm.scoring import Machine, linear_coef
from .coupling import sum_by_label
from .graph import Tensor

# Expanding γ‖v − x‖² into terms larger than this loses more than 1e-7 to rounding.
_LARGEST_TERM = 1e9
_BLOCK_FEATURES = 8


def pairwise_scores(X: Tensor, machine: Machine) -> Tensor:
    """Return the scores (n, M) of rows (n, features)."""
    n_vectors, n_pairs = len(machine["support"]), len(machine["intercept"])
    if machine["kernel"] == "linear" and n_pairs <= n_vectors:
        return X @ dense(linear_coef(machine)).T + machine["intercept"]
    values = _kernel_values(X, machine)
    # Each label's support vectors serve its K − 1 pairs, in one product.
    edges = np.cumsum([0, *machine["n_support"]]).tolist()
    parts = X.graph.concatenate(
        [
            values[:, start:stop] @ machine["dual_coef"][:, start:stop].T
            for start, stop in pairwise(edges)
        ]
    )
    width = len(machine["n_support"]) - 1
    first, second = np.triu_indices(width + 1, 1)
    scores = parts.take(first * width + second - 1) + parts.take(second * width + first)
    return scores + machine["intercept"]


def votes(scores: Tensor, n_labels: int) -> Tensor:
    """Count each label's wins as LIBSVM does: a score of zero goes to the second."""
    won = scores.apply("Greater", 0.0)
    return sum_by_label(won.as_float(), won.apply("Not").as_float(), n_labels)


def one_vs_rest_scores(scores: Tensor, n_labels: int) -> Tensor:
    """Return ``SVC``'s scores for ``decision_function_shape="ovr"``."""
    lost = scores.apply("Less", 0.0)
    wins = sum_by_label(lost.apply("Not").as_float(), lost.as_float(), n_labels)
    total = sum_by_label(scores, -scores, n_labels)
    return wins + total / ((total.apply("Abs") + 1.0) * 3.0)


def _kernel_values(X: Tensor, machine: Machine) -> Tensor:
    """Return the kernel between the rows and the support vectors."""
    name = machine["kernel"]
    if name == "precomputed":
        return X.take(machine["support"])
    vectors = dense(machine["vectors"])
    if name == "linear":
        return X @ vectors.T
    gamma = float(machine["gamma"])
    if name == "rbf":
        return (_squared_distances(X, vectors, gamma) * -gamma).apply("Exp")
    if name == "laplacian":
        return (_summed_differences(X, vectors, power=1) * -gamma).apply("Exp")
    affine = X @ vectors.T * gamma + float(machine["coef0"])
    if name == "sigmoid":
        return affine.apply("Tanh")
    if name == "poly":
        return affine.apply("Pow", float(machine["degree"]))
    raise ValueError(f"kernel={name!r} cannot be exported. Use another kernel.")


def _summed_differences(X: Tensor, vectors: Floats, *, power: int) -> Tensor:
    """Return Σ|x − v|ᵖᵒʷᵉʳ, over a few features at a time to bound the memory."""
    sums = []
    for start in range(0, vectors.shape[1], _BLOCK_FEATURES):
        block = slice(start, start + _BLOCK_FEATURES)
        differences = X[:, block].unsqueeze(1) - vectors[:, block]
        sums.append(differences.apply("Abs").apply("Pow", float(power)).sum())
    return sum(sums[1:], sums[0])


def _squared_distances(X: Tensor, vectors: Floats, gamma: float) -> Tensor:
    centre = vectors.sum(axis=0) / max(len(vectors), 1)
    centred = vectors - centre
    norms = (centred**2).sum(axis=1)
    if gamma * norms.max(initial=0) > _LARGEST_TERM:
        return _summed_differences(X, vectors, power=2)
    # Expanding about the centre keeps a common offset from cancelling the digits.
    X -= centre
    expanded = (X * X).sum(keepdims=True) + X @ (-2 * centred.T) + norms
    return expanded.apply("Max", 0.0)

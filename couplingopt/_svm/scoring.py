"""A fitted set of one-vs-one SVMs, and its scores.

Scores come in the order (0, 1), (0, 2), ..., (1, 2), ... and favour the first label,
with two labels too.
"""

from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NotRequired

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .._base.arrays import Floats, Indices, frozen
from .._base.containers import take
from .._base.runner import for_each_block
from .._jit.backend import run_on
from .._jit.costs import cost
from .kernels import (
    BLOCK_VALUES,
    MIN_BLOCK_ROWS,
    Kernel,
    KernelBasis,
    KernelInput,
    check_finite,
    dense,
    expand,
    spread_of,
)

# On so few features, matrix products spend most of their time on memory.
MAX_FEATURES_IN_ONE_PASS = 48
# NumPy sums this many terms in the time that it takes to begin a matrix product.
_TERMS_PER_CALL = 1000
# Sparse feature weights score many times faster than their vectors, and each entry of
# a vector appears in at most K − 1 of them.
_MOST_LABELS_FOR_SPARSE_COEF = 32


class PairSums(KernelBasis):
    """One-vs-one scores in LIBSVM's layout, as arrays and builtins.

    The support vectors are sorted by label, ``n_support`` of each. ``dual_coef`` has
    one row for each of a vector's other labels, in order. ``coef`` is kept for a
    linear kernel, unless it is large.
    """

    n_support: np.ndarray
    dual_coef: Floats
    intercept: Floats
    coef: NotRequired[KernelInput]


class Machine(PairSums):
    """Trained one-vs-one SVMs, with ``SVC``'s ``n_iter_`` and ``fit_status_``."""

    n_iter: np.ndarray
    fit_status: int


def pairwise_scores(machine: PairSums, X: KernelInput) -> Floats:
    """Return the one-vs-one scores (n, M) of checked rows."""

    def by_products() -> Floats:
        dual_coef, counts = machine["dual_coef"], machine["n_support"]
        return expand(machine, X, lambda values: sum_by_pair(dual_coef, counts, values))

    if "coef" in machine:
        scores = dense(X @ machine["coef"].T)
    elif suits_one_pass(machine):
        scores = run_on(
            numpy=by_products,
            numba=lambda: in_one_pass(machine, [machine["gamma"]], X),
        )
    else:
        scores = by_products()
    scores += machine["intercept"]
    return check_finite(scores)


def scoring_cost(machine: PairSums, n_rows: int) -> float:
    """Return the cost of scoring that many rows, as far as compiling can save it."""
    if machine["kernel"] != "rbf":
        return 0.0
    shape = len(machine["support"]), len(machine["intercept"])
    return cost("gaussian_scores", n_rows, *shape)


def weighted_sum(
    kernel: Kernel, vectors: KernelInput, coef: Floats, X: KernelInput
) -> Floats:
    """Return k(X, vectors) @ coef."""
    if kernel["kernel"] == "linear":
        return X @ (coef @ vectors)
    machine: PairSums = {
        **kernel,
        "support": np.arange(len(coef)),
        "vectors": vectors,
        "n_support": np.array([len(coef), 0]),
        "dual_coef": coef[None],
        "intercept": np.zeros(1),
    }
    return pairwise_scores(machine, X)[:, 0]


def sum_by_pair(dual_coef: Floats, counts: np.ndarray, values: Floats) -> Floats:
    """Return each pair's weighted sum (rows, M) of kernel values (vectors, rows).

    Given the ``dual_coef`` of S machines, one below another, it returns (rows, S·M).
    """
    n_labels, n_rows = len(counts), values.shape[1]
    if n_labels == 2:
        return values.T @ dual_coef.T
    edges = [0, *accumulate(sizes := counts.tolist())]
    if n_rows == 1 and dual_coef.size <= _TERMS_PER_CALL * n_labels and all(sizes):
        parts = np.add.reduceat(values * dual_coef.T, edges[:-1])
    else:
        # Each label's support vectors serve its K - 1 pairs, in one product.
        parts = np.empty((n_labels, len(dual_coef), n_rows))
        for label, (start, stop) in enumerate(pairwise(edges)):
            np.matmul(dual_coef[:, start:stop], values[start:stop], parts[label])
    parts = parts.reshape(-1, n_rows)
    first, second = pair_slots(n_labels, len(dual_coef) // (n_labels - 1))
    return (parts.take(first, 0) + parts.take(second, 0)).T


@lru_cache(maxsize=16)
def pair_slots(n_labels: int, n_machines: int = 1) -> tuple[Indices, Indices]:
    """Return where each pair's two labels hold it, in a flat (K, S, K − 1) table."""
    first, second = np.triu_indices(n_labels, 1)
    shape = n_labels, n_machines, n_labels - 1
    slots = np.arange(np.prod(shape)).reshape(shape)
    return slots[first, :, second - 1].T.ravel(), slots[second, :, first].T.ravel()


def linear_coef(machine: PairSums) -> KernelInput:
    """Return the feature weights (M, features) of a linear kernel's pairs.

    They are sparse if the support vectors are. The result may be the machine's own.
    """
    if "coef" in machine:
        return machine["coef"]
    vectors, dual_coef = machine["vectors"], machine["dual_coef"]
    if not sparse.issparse(vectors):
        return np.ascontiguousarray(
            sum_by_pair(dual_coef, machine["n_support"], vectors).T
        )
    as_sparse = type(vectors)
    parts = sparse.vstack(
        [
            as_sparse(dual_coef[:, start:stop]) @ vectors[start:stop]
            for start, stop in pairwise(np.cumsum([0, *machine["n_support"]]))
        ],
        format="csr",
    )
    first, second = pair_slots(len(machine["n_support"]))
    return as_sparse(parts[first] + parts[second])


def suits_one_pass(basis: KernelBasis) -> bool:
    """Return whether :func:`in_one_pass` is the fastest way to score on this basis."""
    is_gaussian = basis["kernel"] == "rbf"
    return is_gaussian and basis["vectors"].shape[1] <= MAX_FEATURES_IN_ONE_PASS


def in_one_pass(machines: PairSums, gammas: ArrayLike, X: KernelInput) -> Floats:
    """Return the sums (n, S·M) of one Gaussian machine or several, by compiled code."""
    from .scoring_numba import gaussian_pair_scores

    vectors, gammas = frozen(dense(machines["vectors"])), frozen(gammas)
    edges = np.cumsum([0, *machines["n_support"]])
    shape = len(gammas), len(edges) - 2, len(vectors)
    dual_coef = frozen(machines["dual_coef"]).reshape(shape)
    scores = np.empty((X.shape[0], machines["intercept"].size))

    def fill(start: int, stop: int) -> None:
        rows = frozen(dense(X[start:stop]))
        gaussian_pair_scores(
            rows, vectors, gammas, dual_coef, edges, scores[start:stop]
        )

    step = max(MIN_BLOCK_ROWS, 16 * BLOCK_VALUES // max(edges[-1], 1))
    for_each_block(fill, len(scores), step)
    return scores


def with_vectors(machine: Machine, X: KernelInput) -> Machine:
    """Give a machine its vectors as the user gave them, and what speeds its scoring."""
    name, support = machine["kernel"], machine["support"]
    if name == "precomputed":
        return machine
    machine["vectors"] = take(X, support)
    if name == "rbf":
        machine["spread"] = spread_of(machine["vectors"])
    elif name == "linear" and (
        len(machine["n_support"]) <= _MOST_LABELS_FOR_SPARSE_COEF
        if sparse.issparse(X)
        else len(machine["intercept"]) <= len(support)
    ):
        machine["coef"] = linear_coef(machine)
    return machine

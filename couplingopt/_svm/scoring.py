"""A fitted set of one-vs-one SVMs, or an ensemble of such sets, and its scores.

Scores come in the order (0, 1), (0, 2), ..., (1, 2), ... and favour the first label,
with two labels too.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate, groupby, pairwise
from math import comb
from typing import Literal, NotRequired, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn import get_config

from .._base.arrays import Floats, Indices, frozen
from .._base.containers import count_rows, take
from .._base.runner import for_each_block
from .._jit.backend import run_on
from .._jit.costs import cost
from .kernels import (
    BLOCK_VALUES,
    LARGEST_TERM,
    MIN_BLOCK_ROWS,
    Kernel,
    KernelBasis,
    KernelInput,
    KernelLike,
    apply_kernel,
    check_finite,
    dense,
    expand,
    less,
    products,
    spread_of,
)

KERNELS_WITH_GAMMA = ("rbf", "laplacian", "poly", "sigmoid")
# On more features, a matrix product gains more than its passes over memory lose.
_MOST_FEATURES_IN_ONE_PASS = 256
# NumPy sums this many terms in the time that it takes to begin a sparse product.
_FEW_TERMS = 2**14
# One row's sparse product takes as long as beginning this many labels' dense ones.
_LABELS_PER_ROW = 16
# Sparse feature weights score many times faster than their vectors, and each entry of
# a vector appears in at most K − 1 of them.
_MOST_LABELS_FOR_SPARSE_COEF = 32


class PairSums(KernelBasis):
    """One-vs-one scores in LIBSVM's layout, as arrays and builtins.

    The support vectors are sorted by label, ``n_support`` of each. ``dual_coef`` has
    one row for each of a vector's other labels, in order. ``coef`` is kept for a
    linear kernel, unless it is larger than the rest.
    """

    n_support: np.ndarray
    dual_coef: Floats
    intercept: Floats
    coef: NotRequired[KernelInput]


class Machine(PairSums):
    """Trained one-vs-one SVMs, with ``SVC``'s ``n_iter_`` and ``fit_status_``."""

    n_iter: np.ndarray
    fit_status: int


class Ensemble(PairSums):
    """S machines on the union of their support vectors, which share kernel values.

    ``kernels`` and ``gammas`` are (S,), ``dual_coef`` (S, K − 1, vectors) and
    ``intercept`` (S, M). ``kernel`` is the first one's, and ``gamma`` the largest.
    """

    kernels: list[KernelLike]
    gammas: Floats


_Machines = TypeVar("_Machines", bound=PairSums)


def pairwise_scores(machines: PairSums, X: KernelInput) -> Floats:
    """Return the one-vs-one scores of checked rows: (n, M), an ensemble's (n, S, M)."""
    if "coef" in machines:
        coef = machines["coef"]
        scores = products(coef, X).T.copy() if sparse.issparse(coef) else X @ coef.T
    elif "kernels" in machines:
        scores = _ensemble_sums(cast(Ensemble, machines), X)
    else:
        scores = _sums(machines, [machines["gamma"]], X)
    scores += machines["intercept"]
    return check_finite(scores)


def scoring_cost(machine: PairSums, n_rows: int) -> float:
    """Return the cost of scoring that many rows, as far as compiling can save it."""
    if machine["kernel"] != "rbf":
        return 0.0
    shape = len(machine["support"]), len(machine["intercept"])
    return cost("gaussian_scores", n_rows, *shape)


def weighted_sum(
    kernel: Kernel, vectors: KernelInput, coef: Floats
) -> Callable[[KernelInput], Floats]:
    """Return the function that takes rows X to k(X, vectors) @ coef."""
    if kernel["kernel"] == "linear":
        weights = coef @ vectors
        return lambda X: X @ weights
    machine: PairSums = {
        **kernel,
        "support": np.arange(len(coef)),
        "vectors": vectors,
        "n_support": np.array([len(coef), 0]),
        "dual_coef": coef[None],
        "intercept": np.zeros(1),
    }
    machine = with_shortcuts(machine)
    return lambda X: pairwise_scores(machine, X)[:, 0]


def sum_by_pair(dual_coef: Floats, counts: np.ndarray, values: Floats) -> Floats:
    """Return each pair's weighted sum (rows, M) of kernel values (vectors, rows).

    Given the ``dual_coef`` of S machines, one below another, it returns (rows, S·M).
    """
    n_labels, n_rows = len(counts), values.shape[1]
    if n_labels == 2:
        return values.T @ dual_coef.T
    edges = [0, *accumulate(sizes := counts.tolist())]
    first, second = pair_slots(n_labels, len(dual_coef) // (n_labels - 1))
    # Each label's support vectors serve its K - 1 pairs.
    if n_rows == 1 and dual_coef.size <= _FEW_TERMS and all(sizes):
        parts = np.add.reduceat(values * dual_coef.T, edges[:-1])
    elif (n_rows - 1) * _LABELS_PER_ROW < n_labels:
        sums, size = np.empty((n_rows, len(first))), len(values)
        entries = values[:, 0], np.arange(size), edges
        by_label = sparse.csr_array(entries, (n_labels, size))
        for row in range(n_rows):
            by_label.data = values[:, row]
            parts = by_label @ dual_coef.T
            np.add(parts.take(first), parts.take(second), out=sums[row])
        return sums
    else:
        parts = np.empty((n_rows, n_labels, len(dual_coef)))
        for label, (start, stop) in enumerate(pairwise(edges)):
            np.matmul(values[start:stop].T, dual_coef.T[start:stop], parts[:, label])
    parts = parts.reshape(n_rows, -1)
    return parts.take(first, 1) + parts.take(second, 1)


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


def with_vectors(machine: Machine, X: KernelInput) -> Machine:
    """Give a machine its vectors from the training rows, and its shortcuts."""
    return with_shortcuts(_with_rows(machine, X))


def _with_rows(machines: _Machines, X: KernelInput) -> _Machines:
    if callable(machines["kernel"]):
        machines["vectors"] = take(X, np.arange(count_rows(X)))  # a copy
        machines["has_all_rows"] = True
    elif sparse.issparse(X):  # in the class that scikit-learn is set to give
        as_array = get_config().get("sparse_interface") == "sparray"
        kind = sparse.csr_array if as_array else sparse.csr_matrix
        machines["vectors"] = kind(X[machines["support"]])
    elif machines["kernel"] != "precomputed":
        machines["vectors"] = X[machines["support"]]
    return machines


def with_shortcuts(machine: _Machines) -> _Machines:
    """Give a machine what speeds its scoring."""
    machine["dual_coef"] = np.asfortranarray(machine["dual_coef"])
    if machine["kernel"] == "rbf":
        machine["spread"] = spread_of(machine["vectors"], machine["gamma"])
    elif machine["kernel"] == "linear" and (
        len(machine["n_support"]) <= _MOST_LABELS_FOR_SPARSE_COEF
        if sparse.issparse(machine["vectors"])
        else len(machine["intercept"]) * machine["vectors"].shape[1]
        <= machine["vectors"].size + machine["dual_coef"].size
    ):
        machine["coef"] = linear_coef(machine)
    return machine


def ensemble_of(machines: Sequence[Machine], X: KernelInput, y: Indices) -> Ensemble:
    """Return the ensemble of machines that were trained on ``X`` and ``y``."""
    first = machines[0]
    name, n_labels = first["kernel"], len(first["n_support"])
    support = np.unique(np.concatenate([machine["support"] for machine in machines]))
    support = support[np.argsort(y[support], kind="stable")]
    position = np.empty(len(y), np.intp)
    position[support] = np.arange(len(support))
    dual_coef = np.zeros((len(machines), n_labels - 1, len(support)))
    for own, machine in zip(dual_coef, machines, strict=True):
        own[:, position[machine["support"]]] = machine["dual_coef"]
    gammas = np.array([machine["gamma"] for machine in machines])
    ensemble: Ensemble = {
        "kernel": name,
        "gamma": float(gammas.max()),
        "degree": first["degree"],
        "coef0": first["coef0"],
        "support": support,
        "vectors": np.empty((0, 0)),
        "kernels": [machine["kernel"] for machine in machines],
        "gammas": gammas,
        "n_support": np.bincount(y[support], minlength=n_labels),
        "dual_coef": dual_coef,
        "intercept": np.array([machine["intercept"] for machine in machines]),
    }
    ensemble = _with_rows(ensemble, X)
    if "rbf" in ensemble["kernels"]:
        ensemble["spread"] = spread_of(ensemble["vectors"], ensemble["gamma"])
    return ensemble


def _ensemble_sums(ensemble: Ensemble, X: KernelInput) -> Floats:
    parts, start = [], 0
    for kernel, same in groupby(ensemble["kernels"]):
        own, part = slice(start, start := start + len(list(same))), ensemble.copy()
        part["kernel"], part["dual_coef"] = kernel, ensemble["dual_coef"][own]
        parts.append(_sums(part, ensemble["gammas"][own].tolist(), X))
    sums = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    return sums.reshape(-1, *ensemble["intercept"].shape)


def _sums(machines: PairSums, gammas: list[float], X: KernelInput) -> Floats:
    """Return the scores (n, S·M), less their intercepts, of one kernel's S machines."""
    dual_coef, counts = machines["dual_coef"], machines["n_support"]
    raw = machines["kernel"] in KERNELS_WITH_GAMMA

    def at_each_gamma(argument: Floats) -> Floats:
        sums, start = [], 0
        for gamma, same in groupby(gammas):
            stop = start + len(list(same))
            values = apply_kernel(machines, argument, gamma) if raw else argument
            own = dual_coef[start:stop].reshape((stop - start) * (len(counts) - 1), -1)
            sums.append(sum_by_pair(own, counts, values))
            start = stop
        return np.concatenate(sums, axis=1)

    def by_products() -> Floats:
        if dual_coef.ndim == 2:  # one machine, whose values overwrite their argument
            return expand(machines, X, partial(sum_by_pair, dual_coef, counts))
        return expand(machines, X, at_each_gamma, raw=raw)

    def in_one_pass() -> Floats:
        from .scoring_numba import gaussian_pair_scores

        vectors = dense(machines["vectors"])
        centre, norms = machines.get("spread") or spread_of(vectors, max(gammas))
        if not max(gammas) * norms.max(initial=0) <= LARGEST_TERM:
            return by_products()
        # A copy in another order would cost as much as scoring a few rows.
        order: Literal["C", "F"] = "F" if dual_coef.ndim == 2 else "C"
        steps = (1, len(counts) - 1) if order == "F" else (len(vectors), 1)
        arrays = less(vectors, centre), norms, gammas, dual_coef.ravel(order)
        model = tuple(map(frozen, arrays)), steps, np.cumsum([0, *counts])
        scores = np.empty((X.shape[0], len(gammas) * comb(len(counts), 2)))

        def fill(start: int, stop: int) -> None:
            rows = frozen(less(dense(X[start:stop]), centre))
            gaussian_pair_scores(rows, *model, scores[start:stop])

        step = max(MIN_BLOCK_ROWS, 16 * BLOCK_VALUES // max(len(vectors), 1))
        for_each_block(fill, len(scores), step)
        return scores

    if machines["kernel"] == "rbf" and X.shape[1] <= _MOST_FEATURES_IN_ONE_PASS:
        return run_on(numpy=by_products, numba=in_one_pass)
    return by_products()

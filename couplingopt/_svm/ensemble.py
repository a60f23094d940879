"""Machines trained on the same rows, scored on one set of kernel values."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from .._base.arrays import Floats, Indices
from .._base.rows import take
from .kernel import Basis, Rows, apply_kernel, check_finite, expand, spread_of
from .scoring import Machine, sum_by_pair

KERNELS_WITH_GAMMA = ("rbf", "poly", "sigmoid")


class Ensemble(Basis):
    """S machines on the union of their support vectors; ``gamma`` is the largest.

    ``gammas`` is (S,), ``dual_coef`` (S, K − 1, vectors) and ``intercept`` (S, M).
    """

    gammas: Floats
    n_support: Indices
    dual_coef: Floats
    intercept: Floats


def join(machines: Sequence[Machine], X: Rows, y: Indices) -> Ensemble:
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
        "vectors": np.empty((0, 0)) if name == "precomputed" else take(X, support),
        "gammas": gammas,
        "n_support": np.bincount(y[support], minlength=n_labels),
        "dual_coef": dual_coef,
        "intercept": np.array([machine["intercept"] for machine in machines]),
    }
    if name == "rbf":
        ensemble["spread"] = spread_of(ensemble["vectors"])
    return ensemble


def map_scores(
    ensemble: Ensemble, X: Rows, finish: Callable[[Floats], Floats]
) -> Floats:
    """Apply ``finish`` to the scores (S, rows, M) of each block of checked rows."""
    raw = ensemble["kernel"] in KERNELS_WITH_GAMMA
    counts, (n_machines, n_pairs) = ensemble["n_support"], ensemble["intercept"].shape

    def combine(argument: Floats) -> Floats:
        n_vectors, n_rows = argument.shape
        scores, start = np.empty((n_machines, n_rows, n_pairs)), 0
        for gamma, same in groupby(ensemble["gammas"].tolist()):
            size = len(list(same))
            own, start = slice(start, start + size), start + size
            values = argument
            if raw:
                values = apply_kernel({**ensemble, "gamma": gamma}, argument)
            dual_coef = ensemble["dual_coef"][own].reshape(-1, n_vectors)
            sums = sum_by_pair(dual_coef, counts, values)
            scores[own] = sums.reshape(n_rows, size, n_pairs).transpose(1, 0, 2)
        scores += ensemble["intercept"][:, None]
        return finish(check_finite(scores))

    return expand(ensemble, X, combine, raw=raw)

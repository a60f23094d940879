"""Machines trained on the same rows, scored on one set of kernel values."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from .._base.arrays import Floats, Indices
from .._base.containers import take
from .._jit.backend import run_on
from .kernels import KernelInput, apply_kernel, check_finite, expand, spread_of
from .scoring import (
    Machine,
    PairSums,
    in_one_pass,
    suits_one_pass,
    sum_by_pair,
)

KERNELS_WITH_GAMMA = ("rbf", "laplacian", "poly", "sigmoid")


class Ensemble(PairSums):
    """S machines on the union of their support vectors.

    ``kernels`` and ``gammas`` are (S,), ``dual_coef`` (S, K − 1, vectors) and
    ``intercept`` (S, M). ``kernel`` is the first one's, and ``gamma`` the largest.
    """

    kernels: list[str | Callable[[KernelInput, KernelInput], KernelInput]]
    gammas: Floats


def join(machines: Sequence[Machine], X: KernelInput, y: Indices) -> Ensemble:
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
        "kernels": [machine["kernel"] for machine in machines],
        "gammas": gammas,
        "n_support": np.bincount(y[support], minlength=n_labels),
        "dual_coef": dual_coef,
        "intercept": np.array([machine["intercept"] for machine in machines]),
    }
    if "rbf" in ensemble["kernels"]:
        ensemble["spread"] = spread_of(ensemble["vectors"])
    return ensemble


def members_of(ensemble: Ensemble) -> list[PairSums]:
    """Return each machine by itself, still on all of the ensemble's vectors."""
    members: list[PairSums] = []
    for number, kernel in enumerate(ensemble["kernels"]):
        member = ensemble.copy()
        member["kernel"], member["gamma"] = kernel, ensemble["gammas"][number]
        member["dual_coef"] = ensemble["dual_coef"][number]
        member["intercept"] = ensemble["intercept"][number]
        members.append(member)
    return members


def ensemble_scores(ensemble: Ensemble, X: KernelInput) -> Floats:
    """Return the one-vs-one scores (n, S, M) of checked rows."""
    parts, start = [], 0
    for kernel, same in groupby(ensemble["kernels"]):
        own, part = slice(start, start := start + len(list(same))), ensemble.copy()
        part["kernel"], part["gammas"] = kernel, ensemble["gammas"][own]
        part["dual_coef"] = ensemble["dual_coef"][own]
        part["intercept"] = ensemble["intercept"][own]
        parts.append(_sums(part, X))
    sums = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    scores = sums.reshape(-1, *ensemble["intercept"].shape)
    scores += ensemble["intercept"]
    return check_finite(scores)


def _sums(ensemble: Ensemble, X: KernelInput) -> Floats:
    """Return the scores (n, S·M), less their intercepts, of one kernel's machines."""
    raw, gammas = ensemble["kernel"] in KERNELS_WITH_GAMMA, ensemble["gammas"]

    def combine(argument: Floats) -> Floats:
        sums, start = [], 0
        for gamma, same in groupby(gammas.tolist()):
            stop, values = start + len(list(same)), argument
            if raw:
                values = apply_kernel(ensemble, argument, gamma)
            dual_coef = ensemble["dual_coef"][start:stop]
            dual_coef = dual_coef.reshape((stop - start) * dual_coef.shape[1], -1)
            sums.append(sum_by_pair(dual_coef, ensemble["n_support"], values))
            start = stop
        return np.concatenate(sums, axis=1)

    def by_products() -> Floats:
        return expand(ensemble, X, combine, raw=raw)

    if not suits_one_pass(ensemble):
        return by_products()
    return run_on(
        numpy=by_products,
        numba=lambda: in_one_pass(ensemble, gammas, X),
    )

"""One-vs-one SVMs: trained by LIBSVM, and scored a block of rows at a time.

A fitted machine is a dictionary of arrays and builtins. Its scores come in the order
(0, 1), (0, 2), ..., (1, 2), ... and favour the first label, with two labels too.
"""

from math import ceil
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import SVC, NuSVC

from .._base.rows import take
from .._base.tasks import interruptibly, run_tasks
from .._learning.folds import Fold, HeldOut, gather
from .._learning.training_set import TrainingSet
from .kernel import dense, is_dense_enough, kernel_against, resolve_gamma, spread_of
from .rows import check_rows
from .scoring import Machine, linear_coef, pairwise_scores, scoring_seconds

__all__ = [
    "SVC_PARAMETERS",
    "Machine",
    "check_rows",
    "fit_pairwise_svm",
    "linear_coef",
    "pairwise_scores",
    "scoring_seconds",
]

SVC_PARAMETERS = (
    *("C", "kernel", "degree", "gamma", "coef0"),
    *("shrinking", "tol", "cache_size", "verbose", "max_iter"),
)

# With fewer features, LIBSVM computes a kernel value faster than it fetches one.
_MIN_FEATURES_TO_SHARE = 32
# A pair is saturated once its dual coefficients reach this share of their bounds.
_SATURATED = 0.9
_LEVEL_ROWS = 64


def fit_pairwise_svm(
    parameters: dict[str, Any],
    data: TrainingSet,
    folds: list[Fold],
    *,
    n_jobs: int | None = None,
) -> tuple[Machine, HeldOut]:
    """Return the machine trained on all the data, and the folds' scores.

    ``parameters`` are any of ``SVC_PARAMETERS``; ``data`` carries the class weights.
    ``data.X`` has been through :func:`check_rows`.
    """
    # The seed is unused, but without one SVC draws from NumPy's global state.
    parameters = _model(parameters | {"random_state": 0}).get_params()
    _check_parameters(parameters)
    name = parameters["kernel"]
    X, rows = data.X, data.rows
    on_gram = parameters | {"kernel": "precomputed"}

    if callable(name) or name == "precomputed":
        gram = dense(name(X, X)) if callable(name) else X
        whole = in_folds = (on_gram, gram)
    else:
        # The folds use the final model's gamma, not one of their own.
        kept = X if len(rows) == X.shape[0] else X[rows]
        parameters["gamma"] = resolve_gamma(parameters["gamma"], kept)
        whole = in_folds = (parameters, X)
        if len(folds) > 1 and _worth_sharing(X, parameters):
            in_folds = (on_gram, kernel_against(X, parameters)(X))

    (machine, _), *fitted = run_tasks(
        _fit_one,
        [(*whole, data.y, data.weight, rows, None)]
        + [(*in_folds, data.y, data.weight, *fold) for fold in folds],
        n_jobs=n_jobs,
        prefer="threads",  # LIBSVM releases the GIL
    )
    # Where nearly all of a pair's coefficients are at their bound, as with a small C,
    # one row more swings the intercept further than the scores vary. A fold's scores
    # then describe the final machine only once they are moved to its level.
    loose = np.any([machine["saturated"], *(m["saturated"] for m, _ in fitted)], axis=0)
    if folds and loose.any():
        for (train, _), (in_fold, held_out) in zip(folds, fitted, strict=True):
            if in_fold["kernel"] != "precomputed":
                in_fold["vectors"] = X[in_fold["support"]]
            shift = _level(machine, whole[1], data.y, train)
            shift -= _level(in_fold, in_folds[1], data.y, train)
            held_out[:, loose] += shift[loose]
    scores = [held_out for _, held_out in fitted]
    if callable(name):
        machine |= {"kernel": name, "vectors": take(X, machine["support"])}
    stacked = np.concatenate(scores or [np.empty((0, len(machine["intercept"])))])
    return machine, gather(stacked, folds, data.y, data.weight)


def _model(parameters: dict[str, Any]) -> SVC | NuSVC:
    return (NuSVC if "nu" in parameters else SVC)(**parameters)


def _check_parameters(parameters: dict[str, Any]) -> None:
    """Raise ``SVC``'s own error for a bad value, before it is used here."""
    names = ("kernel", "gamma", "degree", "coef0", "cache_size")
    trial = {name: parameters[name] for name in names}
    if callable(trial["kernel"]):
        trial["kernel"] = "precomputed"
    SVC(**trial, random_state=0).fit(np.eye(2), [0, 1])


def _worth_sharing(X: Any, parameters: dict[str, Any]) -> bool:
    """Return whether the folds should share one Gram matrix, within ``cache_size``."""
    wide = X.shape[1] >= _MIN_FEATURES_TO_SHARE or not is_dense_enough(X)
    return wide and 8 * X.shape[0] ** 2 <= parameters["cache_size"] * 2**20


def _saturated(machine: Machine, bounds: np.ndarray) -> np.ndarray:
    """Return which pairs are saturated, from each label's total of C × weight."""
    first, second = np.triu_indices(len(bounds), 1)
    by_label = np.split(machine["dual_coef"], np.cumsum(machine["n_support"])[:-1], 1)
    totals = np.array([np.abs(part).sum(axis=1) for part in by_label])
    reached = totals[first, second - 1] + totals[second, first]
    return reached > _SATURATED * (bounds[first] + bounds[second])


def _level(machine: Machine, X: Any, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return each pair's score midway between its labels, on some of ``rows``."""
    n_labels = len(machine["n_support"])
    first, second = np.triu_indices(n_labels, 1)
    level = np.zeros(len(first))
    for label in range(n_labels):
        own = rows[y[rows] == label]
        scores = pairwise_scores(machine, X[own[:: ceil(len(own) / _LEVEL_ROWS)]])
        level += scores.mean(axis=0) * ((first == label) | (second == label)) / 2
    return level


def _fit_one(
    parameters: dict[str, Any],
    X: Any,
    y: np.ndarray,
    weight: np.ndarray | None,
    train: np.ndarray,
    test: np.ndarray | None,
) -> tuple[Machine, Any]:
    """Return the machine fitted on ``train``, and its scores on any ``test``.

    With ``test``, the machine comes without its vectors, to save memory.
    """
    precomputed = parameters["kernel"] == "precomputed"
    everything = len(train) == len(y) and test is None
    mass = np.bincount(y[train], None if weight is None else weight[train])
    if "nu" in parameters and test is not None:
        feasible = 0.999 * 2 * mass.min() / (mass.min() + mass.max())
        parameters = parameters | {"nu": min(parameters["nu"], feasible)}
    svc = interruptibly(
        _model(parameters).fit,
        X if everything else take(X, train, train if precomputed else None),
        y[train],
        sample_weight=None if weight is None else weight[train],
    )
    # Alone among SVC's models, the one for two labels favours the second.
    sign = -1.0 if len(svc.classes_) == 2 else 1.0
    machine = {key: parameters[key] for key in ("kernel", "gamma", "degree", "coef0")}
    machine |= {
        "support": train[svc.support_].astype(svc.support_.dtype),
        "vectors": svc.support_vectors_,
        "n_support": svc.n_support_,
        "dual_coef": sign * dense(svc.dual_coef_),
        "intercept": sign * svc.intercept_,
        "n_iter": svc.n_iter_,
        "fit_status": svc.fit_status_,
    }
    if parameters["kernel"] == "linear":
        if sparse.issparse(X) or len(svc.intercept_) <= len(svc.support_):
            machine["coef"] = linear_coef(machine)
    elif parameters["kernel"] == "rbf":
        machine["spread"] = spread_of(svc.support_vectors_)
    machine["saturated"] = (
        np.full(len(svc.intercept_), parameters["nu"] > _SATURATED)
        if "nu" in parameters
        else _saturated(machine, parameters["C"] * mass)
    )
    if test is None:
        return machine, None
    return machine | {"vectors": None}, pairwise_scores(machine, X[test])

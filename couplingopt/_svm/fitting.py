"""Fitting one-vs-one SVMs, with the out-of-fold scores that calibrate them.

The problem alone, and no timing, decides between LIBSVM and our own trainer.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, product
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from .._base.containers import count_rows
from .._base.messages import warn
from .._base.runner import Advance, progress
from .._calibration.folds import Fold
from .._calibration.levelling import needs_levelling
from .._calibration.out_of_fold import OutOfFold
from .._calibration.training_set import TrainingSet
from .._codes.code import Code
from .._jit.backend import run_on
from .._jit.costs import cost
from . import libsvm
from .job import MANY_FEATURES, SOLVER_PARAMETERS, Job, Trained
from .kernels import (
    Kernel,
    KernelInput,
    KernelLike,
    call_kernel,
    check_rows,
    dense,
    gamma_from_spread,
    is_dense_enough,
    resolve_gamma,
)
from .scoring import Machine, sum_by_pair, with_vectors

SVC_PARAMETERS: tuple[str, ...] = (
    "C",
    "kernel",
    "degree",
    "gamma",
    "coef0",
    "verbose",
    *SOLVER_PARAMETERS,
)

# A sparse product costs as much to set up as LIBSVM takes for a pair of this size.
_TINY_PAIR_ROWS = 64
# A coefficient this near a bound, as a share of the largest, is there but for rounding.
_AT_BOUND = 1e-9


def fit_pairwise_svm(
    parameters: Mapping[str, Any],
    data: TrainingSet,
    folds: list[Fold],
    *,
    n_jobs: int | None = None,
    same_optimum: bool = False,
    final: Machine | None = None,
) -> tuple[Machine, OutOfFold]:
    """Return the machine trained on all the data, and the folds' scores.

    ``parameters`` are any of ``SVC_PARAMETERS``, with ``nu`` in place of ``C`` for
    ``NuSVC``. ``data`` carries the class weights, and its ``X`` has been through
    :func:`check_rows`. With ``same_optimum``, a problem that has several optima gets
    the machine that scikit-learn finds. Without, the kernel may also be "laplacian".
    ``final`` is the machine from an earlier call that had other folds.
    """
    settings = _check_parameters(parameters, allow_laplacian=not same_optimum)
    with progress(1 + len(folds), settings["verbose"]) as advance:
        job = _make_job(settings, data, folds, n_jobs, advance)
        job = replace(job, same_optimum=same_optimum, final=final)
        return next(_fit(job, settings["kernel"], [settings["C"]], [1.0]))


def fit_grid(
    parameters: Mapping[str, Any],
    data: TrainingSet,
    folds: list[Fold],
    Cs: Sequence[float],
    multiples: Sequence[float],
    *,
    n_jobs: int | None = None,
    advance: Advance = lambda n_settings: None,
) -> Iterator[tuple[Machine, OutOfFold]]:
    """Yield :func:`fit_pairwise_svm`'s result for each multiple of gamma, and each C.

    ``Cs`` ascend, and vary fastest. ``advance`` is told how many settings are done.
    """
    settings = _check_parameters(parameters, allow_laplacian=True)
    is_scaled = settings["kernel"] == "rbf" and settings["gamma"] == "scale"
    if is_scaled:
        settings["gamma"] = gamma_from_spread("rbf", _weighty_rows(data))
    n_fits = 1 + len(folds)
    job = _make_job(settings, data, folds, n_jobs, lambda done: advance(done / n_fits))
    if is_scaled and is_dense_enough(job.X):  # LIBSVM loses digits far from zero
        job = replace(job, X=dense(job.X) - dense(job.X[data.rows[:1]]))
    return _fit(job, settings["kernel"], Cs, multiples)


def _fit(
    job: Job, kernel: KernelLike, Cs: Sequence[float], multiples: Sequence[float]
) -> Iterator[tuple[Machine, OutOfFold]]:
    data = job.data
    gammas = [multiple * job.kernel["gamma"] for multiple in multiples]
    code = Code.one_vs_one(data.labels) if job.folds else None
    results = _train(job, Cs, gammas)
    for (gamma, _), trained in zip(product(gammas, Cs), results, strict=True):
        if code is not None:
            _level_folds(job, code, trained)
        _warn_if_unconverged(job, trained)
        machine = trained.machine
        machine["kernel"], machine["gamma"] = kernel, gamma
        yield with_vectors(machine, data.X), data.out_of_fold(trained.scores, job.folds)


def training_cost(X: KernelInput, n_fits: int) -> float:
    """Return LIBSVM's cost for that many fits on checked rows, from their shape."""
    n_rows, length = count_rows(X), 0.0
    if sparse.issparse(X):
        length = 8 * X.nnz / n_rows
    elif isinstance(X, np.ndarray) and X.shape != (n_rows, n_rows):  # no kernel matrix
        length = X.size / n_rows
    return cost("svm_fit", n_fits, n_rows, length)


def _check_parameters(
    parameters: Mapping[str, Any], *, allow_laplacian: bool
) -> dict[str, Any]:
    """Return them with their defaults, or raise scikit-learn's error for a bad one."""
    kind = libsvm.NuSVC if "nu" in parameters else libsvm.SVC
    model = kind(**parameters, random_state=0)
    settings = vars(model).copy()
    if allow_laplacian and model.kernel == "laplacian":
        model.kernel = "rbf"  # which has the same parameters
    # scikit-learn checks the parameters first, and only then finds that X is missing.
    try:
        model.fit(None, None)
    except (ValueError, TypeError) as error:
        if type(error).__name__ == "InvalidParameterError":
            raise
    return settings


def _is_indefinite(kernel: Kernel) -> bool:
    name = kernel["kernel"]
    return name == "sigmoid" or (name == "poly" and kernel["coef0"] < 0)


def _weighty_rows(data: TrainingSet) -> KernelInput:
    return data.X if (data.y >= 0).all() else data.X[data.rows]


def _make_job(
    settings: Mapping[str, Any],
    data: TrainingSet,
    folds: list[Fold],
    n_jobs: int | None,
    advance: Advance,
) -> Job:
    X, name, gamma = data.X, settings["kernel"], 0.0
    if callable(name):
        X, name = check_rows(call_kernel(name, X, X), "precomputed"), "precomputed"
    elif name == "laplacian" and settings["gamma"] == "scale":
        gamma = gamma_from_spread(name, _weighty_rows(data))
    elif name != "precomputed":
        # The folds use the final model's gamma, not one of their own.
        gamma = resolve_gamma(settings["gamma"], _weighty_rows(data))
    kernel = Kernel(
        kernel=name, gamma=gamma, degree=settings["degree"], coef0=settings["coef0"]
    )
    return Job(
        X=X,
        data=data,
        folds=folds,
        kernel=kernel,
        nu=settings["nu"] or None,  # SVC's is 0
        n_threads=effective_n_jobs(n_jobs),
        advance=advance,
        **{name: settings[name] for name in SOLVER_PARAMETERS},
    )


def _suits_trainer(job: Job) -> bool:
    """Return whether our trainer does what is asked, and is faster at this shape."""
    if job.nu is not None:
        return False
    if job.counts_steps and job.largest_pair > job.most_rows_at_once:
        return False
    if 2 * job.counts.mean() >= _TINY_PAIR_ROWS or job.shares_matrix(MANY_FEATURES):
        return True
    # Among many tiny pairs one is usually loose, and LIBSVM then trains them all again.
    return is_dense_enough(job.X) and bool(job.folds or not job.same_optimum)


def _has_loose_intercept(job: Job, C: float, machine: Machine) -> bool:
    """Return whether some pair has all its coefficients at their bounds.

    Its intercept is then optimal over a whole interval, and rounding picks the point.
    """
    sizes, weight = np.abs(machine["dual_coef"]), job.data.weight
    bounds = C if weight is None else C * weight[machine["support"]]
    is_free = np.minimum(sizes, bounds - sizes) > _AT_BOUND * sizes.max(initial=0)
    ones = np.ones((sizes.shape[1], 1))
    return not sum_by_pair(is_free.astype(float), machine["n_support"], ones).all()


def _train(job: Job, Cs: Sequence[float], gammas: Sequence[float]) -> Iterator[Trained]:
    # An indefinite kernel has local optima, and only LIBSVM's steps lead to LIBSVM's.
    needs_libsvm = job.same_optimum and _is_indefinite(job.kernel)

    def compiled() -> Iterator[Trained]:
        from . import trainer

        results = trainer.train(job, Cs, gammas)
        first = next(results)  # compiles here, where it can fall back
        is_loose = job.same_optimum and _has_loose_intercept(job, Cs[0], first.machine)
        if is_loose or needs_libsvm:
            alone = replace(job, folds=[], advance=lambda n_fits: None)
            final = next(libsvm.train(alone, Cs, gammas)).machine
            moved = final["intercept"] - first.machine["intercept"] if is_loose else 0.0
            first = first._replace(machine=final, scores=first.scores + moved)
        return chain([first], results)

    by_libsvm = partial(libsvm.train, job, Cs, gammas)
    if _suits_trainer(job) and (job.folds or not needs_libsvm):
        return run_on(numpy=by_libsvm, numba=compiled)
    return by_libsvm()


def _level_folds(job: Job, code: Code, trained: Trained) -> None:
    """Move the folds' scores to the machine's level, for the pairs that need it."""
    for number, fold in enumerate(job.folds):
        scores = trained.scores[job.span(number)]
        chosen = needs_levelling(code.matrix, job.data.y, job.data.weight, fold, scores)
        if chosen.any():
            scores += chosen * trained.level_difference(number)


def _warn_if_unconverged(job: Job, trained: Trained) -> None:
    if trained.timed_out:
        warn(
            f"Solver terminated early (max_iter={job.max_iter}).  Consider "
            "pre-processing your data with StandardScaler or MinMaxScaler. Or raise "
            "max_iter.",
            ConvergenceWarning,
        )
    if trained.violation:
        warn(
            f"Rounding stopped the solver at a violation of {trained.violation:.1e}, "
            f"short of tol={job.tol}. Scale the features, lower C or raise tol.",
            ConvergenceWarning,
        )

"""The same fits by LIBSVM, through scikit-learn: one call for each setting and fold."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import repeat

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config

# The whole package takes these from here, which loads before patch_sklearn can act.
from sklearn.svm import SVC, NuSVC

from .._base.arrays import Floats, Indices
from .._base.containers import take
from .._base.runner import interruptibly, run_tasks
from .._calibration.folds import Fold
from .job import MANY_FEATURES, SOLVER_PARAMETERS, Job, Trained
from .kernels import Kernel, KernelBasis, KernelInput, dense, expand, kernel_matrices
from .scoring import Machine, pairwise_scores, sum_by_pair

# At the largest feasible nu no vector is free, and the intercept is infinite.
_FEASIBLE_SHARE = 0.999


def train(job: Job, Cs: Sequence[float], gammas: Sequence[float]) -> Iterator[Trained]:
    """Yield the result of each setting, gamma by gamma."""
    # LIBSVM would compute its values anew for each C, and more slowly than we do.
    shares = job.shares_matrix(MANY_FEATURES / (2 * len(Cs))) and len(job.folds) > 1
    matrices = (
        kernel_matrices(job.X, job.kernel, gammas, job.room // 2, job.n_threads)
        if shares or _needs_matrix(job)
        else repeat(None)
    )
    for gamma, matrix in zip(gammas, matrices, strict=False):
        for C in Cs:
            yield _train_one(job, C, {**job.kernel, "gamma": gamma}, matrix)


def nu_limit(mass: np.ndarray) -> float:
    """Return the largest feasible nu for labels of these weights.

    It is twice the lighter label's share of the most uneven pair.
    """
    return float(2 * mass.min() / (mass.min() + mass.max()))


def _needs_matrix(job: Job) -> bool:
    return job.kernel["kernel"] == "laplacian"  # LIBSVM has no such kernel


def _train_one(job: Job, C: float, kernel: Kernel, matrix: Floats | None) -> Trained:
    on_matrix: Kernel = {**kernel, "kernel": "precomputed"}
    X, in_folds = (job.X, kernel) if matrix is None else (matrix, on_matrix)

    def fit(fold: Fold | None) -> tuple[Machine, Floats | None]:
        if fold is None:
            whole = (in_folds, X) if _needs_matrix(job) else (kernel, job.X)
            return job.final or _fit(job, C, *whole, job.data.rows, job.nu), None
        nu, (train, test) = job.nu, fold
        if nu is not None:  # a fold's labels may be too uneven for it
            weight = None if job.data.weight is None else job.data.weight[train]
            limit = nu_limit(np.bincount(job.data.y[train], weight))
            nu = min(nu, _FEASIBLE_SHARE * limit)
        machine = _fit(job, C, in_folds, X, train, nu)
        return {**machine, "vectors": None}, pairwise_scores(machine, X[test])

    tasks = [(fold,) for fold in (None, *job.folds)]
    # LIBSVM releases the GIL.
    results = run_tasks(fit, tasks, n_jobs=job.n_threads, prefer="threads")
    machines, scores = [], job.empty_scores()
    for fold, (machine, fold_scores) in enumerate(results, -1):
        machines.append(machine)
        job.advance(1)
        if fold >= 0:
            scores[job.span(fold)] = fold_scores
    final = machines.pop(0)

    mean_kernel = cache(lambda: _mean_kernel(job, in_folds, X))

    def level_difference(fold: int) -> Floats:
        means = mean_kernel()[:, fold]
        return _levels(final, means) - _levels(machines[fold], means)

    return Trained(final, scores, level_difference)


def _mean_kernel(job: Job, kernel: Kernel, X: KernelInput) -> Floats:
    """Return each row's mean kernel value (n, folds, K) on a label's training rows."""
    n_rows, n_labels = len(job.data.y), len(job.counts)
    parts = []
    for train, _ in job.folds:
        label = job.data.y[train]
        entries = 1 / np.bincount(label)[label], (label, train)
        parts.append(sparse.csr_array(entries, shape=(n_labels, n_rows)))
    mean = sparse.vstack(parts, format="csr")
    basis: KernelBasis = {**kernel, "support": np.arange(n_rows), "vectors": X}
    means = expand(basis, X, lambda values: (mean @ values).T)
    return means.reshape(n_rows, -1, n_labels)


def _levels(machine: Machine, means: Floats) -> Floats:
    """Return each pair's level, from the mean kernel values (n, K): it is linear."""
    counts, intercept = machine["n_support"], machine["intercept"]
    sums = sum_by_pair(machine["dual_coef"], counts, means[machine["support"]])
    by_side = sums[np.triu_indices(len(counts), 1), np.arange(len(intercept))]
    return by_side.mean(axis=0) + intercept


def _fit(
    job: Job, C: float, kernel: Kernel, X: KernelInput, train: Indices, nu: float | None
) -> Machine:
    data = job.data
    settings = {name: getattr(job, name) for name in SOLVER_PARAMETERS}
    # The seed is unused, but without one SVC draws from NumPy's global state.
    settings |= {**kernel, "random_state": 0}
    # The labels' weights go apart from the rows', so that LIBSVM rounds its bounds as
    # it does in scikit-learn.
    by_label = data.class_weight[data.classes.searchsorted(data.labels)]
    settings["class_weight"] = dict(enumerate(by_label))
    model = SVC(C=C, **settings) if nu is None else NuSVC(nu=nu, **settings)
    if not np.array_equal(train, np.arange(len(data.y))):
        X = take(X, train, train if kernel["kernel"] == "precomputed" else None)
    # scikit-learn's settings belong to a thread. The parameters have been checked.
    config = get_config() | {"skip_parameter_validation": True}
    fit = config_context(**config)(model.fit)
    interruptibly(lambda stop: fit(X, data.y[train], data.sample_weight[train]))
    # Alone among SVC's models, the one for two labels favours the second.
    sign = -1.0 if len(model.classes_) == 2 else 1.0
    return {
        **kernel,
        "support": train[model.support_].astype(model.support_.dtype),
        "vectors": model.support_vectors_,
        "n_support": model.n_support_,
        "dual_coef": sign * dense(model.dual_coef_),
        "intercept": sign * model.intercept_,
        "n_iter": model.n_iter_,
        "fit_status": model.fit_status_,
    }

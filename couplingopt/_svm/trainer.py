"""Our own trainer: all the pairs, in all the folds, for a grid of settings.

Importing this imports numba.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from .._base.arrays import Floats, Indices, Mask
from .._base.runner import check_not_abandoned, for_each_block, interruptibly
from . import pairs_numba as svm_pairs
from .decomposition import PairKernel, solve_by_blocks
from .job import Job, Trained
from .kernel import (
    Kernel,
    Rows,
    dense,
    is_dense_enough,
    kernel_against,
    kernel_matrices,
)
from .pairs_numba import INTERCEPT, SHIFT, STEPS, VIOLATION
from .scoring import Machine, pairwise_scores
from .smo_numba import COEF, Limits
from .workspace import new_table, new_workspace, source_of

# Beyond this a fold could keep a trace of the held-out rows from a warm start.
_LOOSEST_WARM_TOL = 1e-2


@dataclass(frozen=True)
class _Fits:
    """All the fits for one gamma, on the rows sorted by label.

    The arrays are those of ``svm_pairs.solve_pairs``.
    """

    X: Rows
    kernel: Kernel
    rows: Indices
    edges: Indices
    weights: Floats
    Cs: Floats
    limits: Limits
    coef: Floats
    reports: Floats


def train(job: Job, Cs: Sequence[float], gammas: Sequence[float]) -> Iterator[Trained]:
    """Yield the result of each setting, gamma by gamma. ``Cs`` ascend."""
    y, n_labels = job.y, len(job.counts)
    rows = np.argsort(y, kind="stable")[np.count_nonzero(y < 0) :]
    weights = np.zeros((1 + len(job.folds), len(y)))
    for own, kept in zip(weights, [rows, *(f.train for f in job.folds)], strict=True):
        own += np.bincount(kept, minlength=len(y))  # a bootstrap repeats rows
    weights = (weights if job.weight is None else weights * job.weight).take(rows, 1)
    warm = job.kernel["kernel"] != "sigmoid" and job.tol <= _LOOSEST_WARM_TOL
    limits = Limits(
        tol=float(job.tol),
        max_iter=int(job.max_iter) if job.max_iter >= 0 else np.iinfo(np.intp).max,
        shrinking=bool(job.shrinking) and not job.counts_steps,
        warm=bool(warm) and not job.counts_steps,
    )
    edges, grid = np.cumsum([0, *job.counts]), np.array(Cs, dtype=float)
    shape = (len(Cs), len(weights))
    for X, kernel in _sources(job, gammas):
        coef = np.zeros((*shape, n_labels - 1, len(rows)))
        reports = np.zeros((*shape, n_labels * (n_labels - 1) // 2, 4))
        fits = _Fits(X, kernel, rows, edges, weights, grid, limits, coef, reports)
        _solve(job, fits)
        if not np.isfinite(reports[..., INTERCEPT]).all():
            raise ValueError(
                "The dual coefficients or intercepts are not finite. X holds values "
                "too large for the kernel: scale the features."
            )
        for c in range(len(Cs)):
            yield _collect(job, fits, c)


def _sources(job: Job, gammas: Sequence[float]) -> Iterator[tuple[Rows, Kernel]]:
    """Yield the rows and the kernel to train on, for each gamma."""
    X, kernel = job.X, job.kernel
    if job.shares_matrix:
        for matrix in kernel_matrices(X, kernel, gammas, job.room // 2):
            yield matrix, {**kernel, "kernel": "precomputed"}
    else:
        X = np.ascontiguousarray(dense(X)) if is_dense_enough(X) else X
        for gamma in gammas:
            yield X, {**kernel, "gamma": gamma}


def _solve(job: Job, fits: _Fits) -> None:
    first, second = np.triu_indices(len(job.counts), 1)
    pairs = np.column_stack([np.arange(len(first)), first, second])
    sizes = job.counts[first] + job.counts[second]
    whole = sizes <= job.most_rows_at_once
    n_threads = job.n_threads

    def spread(solve: partial[None], chosen: Indices, threads: int) -> None:
        def run(start: int, _: int) -> None:
            interruptibly(partial(solve, np.ascontiguousarray(chosen[start::threads])))

        for_each_block(run, threads, 1, threads)

    if whole.any():
        solve = partial(_solve_whole, fits, sizes[whole].max())
        spread(solve, pairs[whole], min(n_threads, whole.sum()))
    if not whole.all():
        # Too few pairs to go round: the threads share each pair's kernel rows instead.
        outer = n_threads if (~whole).sum() >= 2 * n_threads else 1
        size = job.most_rows_at_once
        room = job.room * 9 // (10 * outer)  # the rest is for the blocks
        solve = partial(_solve_large, fits, size, room, n_threads // outer)
        spread(solve, pairs[~whole], outer)


def _solve_whole(fits: _Fits, size: int, pairs: Indices, stop: Mask) -> None:
    """Solve pairs whose kernel rows all fit in the cache."""
    X, edges = fits.X, fits.edges
    has_features = not sparse.issparse(X) and fits.kernel["kernel"] != "precomputed"
    work = new_workspace(size, X.shape[1] if has_features else 0)
    rest = fits.weights, fits.Cs, fits.limits, fits.coef, fits.reports, stop
    if not sparse.issparse(X):
        source = source_of(X, fits.kernel)
        svm_pairs.solve_pairs(source, work, fits.rows, edges, pairs, *rest)
        return
    local = np.zeros_like(fits.rows)
    for pair in pairs:
        check_not_abandoned()
        own = _positions(edges, *pair[1:])
        local[own], rows = np.arange(len(own)), X[fits.rows[own]]
        source = source_of(kernel_against(rows, fits.kernel)(rows))
        svm_pairs.solve_pairs(source, work, local, edges, pair[None], *rest)


def _solve_large(
    fits: _Fits, size: int, room: int, n_threads: int, pairs: Indices, stop: Mask
) -> None:
    """Solve pairs by blocks, in the order and from the starts of the small ones."""
    edges = fits.edges.tolist()
    for pair, a, b in pairs.tolist():
        own = _positions(fits.edges, a, b)
        kernel = PairKernel(fits.X, fits.rows[own], fits.kernel, room, n_threads)
        n, n_first = len(own), edges[a + 1] - edges[a]
        table, spans = new_table(n), (edges[a], n_first, edges[b], n - n_first)
        for c, fit in np.ndindex(fits.coef.shape[:2]):
            earlier = fits.coef[c - 1, fit] if c else fits.coef[c, 0]
            start, warm = (earlier[b - 1], earlier[a]), fits.limits.warm and c + fit > 0
            C = float(fits.Cs[c])
            svm_pairs.place(table, spans, fits.weights[fit], C, start, warm)
            report = fits.reports[c, fit, pair]
            report[STEPS] = solve_by_blocks(
                kernel, table[:, :n], size, fits.limits, stop
            )
            svm_pairs.conclude(table, n, fit == 0, report)
            fits.coef[c, fit, b - 1, own[:n_first]] = table[COEF, :n_first]
            fits.coef[c, fit, a, own[n_first:]] = table[COEF, n_first:n]


def _positions(edges: Indices, a: int, b: int) -> Indices:
    return np.r_[edges[a] : edges[a + 1], edges[b] : edges[b + 1]]


def _collect(job: Job, fits: _Fits, c: int) -> Trained:
    """Return the machine for the c-th C, and its folds' scores."""
    reports = fits.reports[c]
    timed_out = reports[..., STEPS] >= fits.limits.max_iter
    failed = timed_out | ~(reports[..., VIOLATION] <= job.tol)

    def machine(fit: int) -> Machine:
        used = np.flatnonzero(fits.coef[c, fit].any(axis=0))
        support = fits.rows[used].astype(np.int32)
        has_vectors = fits.kernel["kernel"] != "precomputed"
        return {
            **fits.kernel,
            "support": support,
            "vectors": fits.X[support] if has_vectors else np.empty((0, 0)),
            "n_support": np.diff(used.searchsorted(fits.edges)).astype(np.int32),
            "dual_coef": fits.coef[c, fit].take(used, axis=1),
            "intercept": reports[fit, :, INTERCEPT].copy(),
            "n_iter": reports[fit, :, STEPS].clip(0, 2**31 - 1).astype(np.int32),
            "fit_status": int(failed[fit].any()),
        }

    scores = job.empty_scores()

    def score(fold: int, _: int) -> None:
        test = job.folds[fold].test
        scores[job.span(fold)] = pairwise_scores(machine(fold + 1), fits.X[test])

    for_each_block(score, len(job.folds), 1, job.n_threads if job.folds else 1)
    stalled = reports[..., VIOLATION][failed & ~timed_out]
    return Trained(
        machine(0),
        scores,
        lambda fold: reports[fold + 1, :, SHIFT],
        timed_out=bool(timed_out.any()),
        violation=float(stalled.max(initial=0.0)),
    )

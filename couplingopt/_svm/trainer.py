"""Our own trainer: all the pairs, in all the folds, for a grid of settings.

The compiled solver takes a small pair whole. A large one is solved by decomposition:
each round takes the coefficients that most violate optimality, improves them with the
others held fixed, and updates the gradient in one batch of kernel rows.

Importing this imports numba.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil, prod

import numpy as np
from scipy import sparse

from .._base.arrays import Floats, Indices, Mask, frozen
from .._base.runner import Advance, check_not_abandoned, for_each_block, interruptibly
from . import smo_numba
from .job import MANY_FEATURES, Job, Trained
from .kernels import (
    BLOCK_VALUES,
    MIN_BLOCK_ROWS,
    Kernel,
    KernelInput,
    compact,
    kernel_against,
    kernel_matrices,
)
from .scoring import Machine, pairwise_scores, weighted_sum
from .smo_numba import (
    COEF,
    FINAL,
    GRADIENT,
    HIGH,
    INTERCEPT,
    LOW,
    MAX_CHECKS,
    ON_MINUS,
    ON_PLUS,
    SIGN,
    STEPS,
    STRIDE,
    VIOLATION,
    KernelSource,
    Limits,
    RowCache,
    Workspace,
    solve_block,
)

# Beyond this a fold could keep a trace of the held-out rows from a warm start.
_LOOSEST_WARM_TOL = 1e-2
# A block is solved until its violation has fallen to this share of the pair's.
_PROGRESS = 0.1
_MOST_STEPS_PER_ROW = 200
# Up to this many features, a value is computed about as fast as it is read from memory.
_CHEAP_FEATURES = 48
# Every row of a block is computed, moved or not, so costly rows come in small blocks.
_COSTLY_BLOCK_ROWS = 512
# Kernel values between two looks at Ctrl-C.
_UNINTERRUPTED_VALUES = 2**23
# Small pairs are handed out in lots of about this many kernel values.
_LOT_VALUES = 2**21
_SCORED_ROWS = 2048
_KINDS: dict[object, int] = {
    "precomputed": smo_numba.GRAM,
    "linear": smo_numba.LINEAR,
    "poly": smo_numba.POLYNOMIAL,
    "rbf": smo_numba.GAUSSIAN,
    "laplacian": smo_numba.LAPLACIAN,
    "sigmoid": smo_numba.SIGMOID,
}


@dataclass(frozen=True)
class _Fits:
    """All the fits for one gamma, on the rows sorted by label.

    The arrays are those of ``smo_numba.solve_pairs``.
    """

    X: KernelInput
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
    y, weight, n_labels = job.data.y, job.data.weight, len(job.counts)
    rows = np.argsort(y, kind="stable")[np.count_nonzero(y < 0) :]
    weights = np.zeros((1 + len(job.folds), len(y)))
    for own, kept in zip(weights, [rows, *(f.train for f in job.folds)], strict=True):
        own += np.bincount(kept, minlength=len(y))  # a bootstrap repeats rows
    weights = (weights if weight is None else weights * weight).take(rows, 1)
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
        if job.final is not None:
            places = np.argsort(rows)[np.sort(rows).searchsorted(job.final["support"])]
            coef[0, 0][:, places] = job.final["dual_coef"]
        reports = np.zeros((*shape, n_labels * (n_labels - 1) // 2, ON_MINUS + 1))
        fits = _Fits(X, kernel, rows, edges, weights, grid, limits, coef, reports)
        _solve(job, fits)
        if not np.isfinite(reports[..., INTERCEPT]).all():
            raise ValueError(
                "The dual coefficients or intercepts are not finite. X holds values "
                "too large for the kernel: scale the features."
            )
        for c in range(len(Cs)):
            yield _collect(job, fits, c)


def _sources(job: Job, gammas: Sequence[float]) -> Iterator[tuple[KernelInput, Kernel]]:
    """Yield the rows and the kernel to train on, for each gamma."""
    X, kernel = job.X, job.kernel
    if job.shares_matrix(MANY_FEATURES):
        for matrix in kernel_matrices(X, kernel, gammas, job.room // 2, job.n_threads):
            yield matrix, {**kernel, "kernel": "precomputed"}
    else:
        X = X if sparse.issparse(X := compact(X)) else np.ascontiguousarray(X)
        for gamma in gammas:
            yield X, {**kernel, "gamma": gamma}


def _solve(job: Job, fits: _Fits) -> None:
    first, second = np.triu_indices(len(job.counts), 1)
    sizes = job.counts[first] + job.counts[second]
    # The largest come first, so that the threads finish together.
    order = np.argsort(-sizes, kind="stable")
    pairs, sizes = np.column_stack([order, first[order], second[order]]), sizes[order]
    n_large = np.count_nonzero(sizes > job.most_rows_at_once)
    values = sizes.astype(float) ** 2

    def spread(solve: Callable[..., None], lots: list[Indices], threads: int) -> None:
        work = partial(solve, iter(lots))  # each thread takes the next that is left
        for_each_block(lambda *_: interruptibly(work), threads, 1, threads)

    def advance(n_values: float) -> None:
        job.advance(n_values / values.sum())

    # Each thread takes whole pairs, and all share those that are left over. They also
    # share a pair whose costly rows would not fit in one thread's part of the cache.
    n_tight = np.count_nonzero(values[:n_large] * job.n_threads > job.room)
    n_tight *= _is_costly(fits.X, fits.kernel)
    end = n_large - (n_large - n_tight) % job.n_threads
    shared = np.r_[pairs[:n_tight], pairs[end:n_large]]
    for chosen, outer in (shared, 1), (pairs[n_tight:end], job.n_threads):
        room = job.room * 9 // (10 * outer)  # the rest is for the blocks
        inner, size = job.n_threads // outer, job.most_rows_at_once
        solve = partial(_solve_large, fits, size, room, inner, advance)
        if len(chosen):
            spread(solve, list(chosen), outer)
    if n_large < len(pairs):
        lot = values[n_large:].cumsum() // _LOT_VALUES
        lots = np.split(pairs[n_large:], np.flatnonzero(np.diff(lot)) + 1)
        solve = partial(_solve_whole, fits, int(sizes[n_large]), advance)
        spread(solve, lots, min(job.n_threads, len(lots)))


def _solve_whole(
    fits: _Fits, size: int, advance: Advance, lots: Iterator[Indices], stop: Mask
) -> None:
    """Solve pairs whose kernel rows all fit in the cache."""
    X, edges = fits.X, fits.edges
    has_features = not sparse.issparse(X) and fits.kernel["kernel"] != "precomputed"
    work = _new_workspace(size, X.shape[1] if has_features else 0)
    rest = fits.weights, fits.Cs, fits.limits, fits.coef, fits.reports, stop
    local = np.zeros_like(fits.rows)
    for pairs in lots:
        if not sparse.issparse(X):
            source = _source_of(X, fits.kernel)
            smo_numba.solve_pairs(source, work, fits.rows, edges, pairs, *rest)
        for pair in pairs if sparse.issparse(X) else ():
            check_not_abandoned()
            own = _positions(edges, *pair[1:])
            local[own], rows = np.arange(len(own)), X[fits.rows[own]]
            source = _source_of(kernel_against(rows, fits.kernel)(rows))
            smo_numba.solve_pairs(source, work, local, edges, pair[None], *rest)
        check_not_abandoned()
        sizes = np.diff(edges)[pairs[:, 1:]].sum(axis=1)
        advance(sizes @ sizes * prod(fits.coef.shape[:2]))


def _solve_large(
    fits: _Fits,
    size: int,
    room: int,
    n_threads: int,
    advance: Advance,
    pairs: Iterator[Indices],
    stop: Mask,
) -> None:
    """Solve pairs by blocks, in the order and from the starts of the small ones."""
    edges = fits.edges.tolist()
    for pair, a, b in pairs:
        own = _positions(fits.edges, a, b)
        kernel = _PairKernel(fits.X, fits.rows[own], fits.kernel, room, n_threads)
        n, n_first = len(own), edges[a + 1] - edges[a]
        table, spans = _new_table(n), (edges[a], n_first, edges[b], n - n_first)
        for c, fit in np.ndindex(fits.coef.shape[:2]):
            earlier = fits.coef[c - 1, fit] if c else fits.coef[c, 0]
            start, C = (earlier[b - 1], earlier[a]), float(fits.Cs[c])
            smo_numba.place(table, spans, fits.weights[fit], C, start, fits.limits.warm)
            report = fits.reports[c, fit, pair]
            report[STEPS] = _solve_by_blocks(
                kernel, table[:, :n], size, fits.limits, advance, stop
            )
            smo_numba.conclude(table, n, fit == 0, report)
            fits.coef[c, fit, b - 1, own[:n_first]] = table[COEF, :n_first]
            fits.coef[c, fit, a, own[n_first:]] = table[COEF, n_first:n]


def _is_costly(X: KernelInput, kernel: Kernel) -> bool:
    """Tell whether a kernel row is better kept than computed again."""
    is_wide = sparse.issparse(X) or X.shape[1] > _CHEAP_FEATURES
    return is_wide and kernel["kernel"] not in ("linear", "precomputed")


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

    def score(fold: int, own: Machine, start: int, stop: int) -> None:
        rows = fits.X[job.folds[fold].test[start:stop]]
        scores[job.span(fold)][start:stop] = pairwise_scores(own, rows)

    for fold, (_, test) in enumerate(job.folds):
        step = min(-(-len(test) // job.n_threads), _SCORED_ROWS)
        work = partial(score, fold, machine(fold + 1))
        for_each_block(work, len(test), max(step, MIN_BLOCK_ROWS), job.n_threads)
    stalled = reports[..., VIOLATION][failed & ~timed_out]
    return Trained(
        machine(0),
        scores,
        lambda fold: reports[fold + 1, :, ON_PLUS:].mean(axis=1),
        timed_out=bool(timed_out.any()),
        violation=float(stalled.max(initial=0.0)),
    )


class _PairKernel:
    """The kernel on one pair's rows, keeping as many costly rows as there is room for.

    ``room`` counts values. A precomputed kernel is read where it lies.
    """

    def __init__(
        self, X: KernelInput, rows: Indices, kernel: Kernel, room: int, n_threads: int
    ) -> None:
        self._kernel, self._n_threads, n = kernel, n_threads, len(rows)
        self._is_matrix = kernel["kernel"] == "precomputed"
        if self._is_matrix:
            self._X, self._kept, self._slot, self._columns = X, X, rows, rows
            self._free, self.n_features = rows[:0], 0
            return
        self._X = X[rows]
        narrow = not sparse.issparse(X) and X.shape[1] <= _CHEAP_FEATURES
        self.n_features = X.shape[1] if narrow else 0
        capacity = min(n, room // n) if _is_costly(X, kernel) else 0
        self._kept, self._free = np.empty((capacity, n)), np.arange(capacity)
        self._slot, self._columns = np.full(n, -1), np.arange(n)
        if capacity:
            self._against = kernel_against(self._X, kernel)

    def block(self, rows: Indices) -> tuple[KernelSource, Indices]:
        """Return a source of the kernel among ``rows``, and their numbers in it."""
        if self._is_matrix:
            return _source_of(self._X), self._slot[rows]
        if self.n_features:
            return _source_of(self._X, self._kernel), rows
        self._keep(rows)
        if (self._slot[rows] >= 0).all():
            matrix = self._kept[np.ix_(self._slot[rows], rows)]
        else:
            matrix = kernel_against(X := self._X[rows], self._kernel)(X)
        return _source_of(matrix), np.arange(len(rows))

    def times(self, rows: Indices, coef: Floats, targets: Indices) -> Floats:
        """Return K[targets, rows] @ coef."""
        self._keep(rows)
        kept = self._slot[rows] >= 0
        total = np.zeros(len(targets))
        if kept.any():
            entries = coef[kept], self._slot[rows[kept]], [0, kept.sum()]
            selector = sparse.csr_array(entries, shape=(1, len(self._kept)))
            total += (selector @ self._kept)[0, self._columns[targets]]
        if kept.all():
            return total
        evaluate = weighted_sum(self._kernel, self._X[rows[~kept]], coef[~kept])

        def add(start: int, stop: int) -> None:
            check_not_abandoned()
            total[start:stop] += evaluate(self._X[targets[start:stop]])

        self._in_parts(add, len(targets), _UNINTERRUPTED_VALUES // int((~kept).sum()))
        return total

    def release(self, unwanted: Mask) -> None:
        """Make room, if there is none, by forgetting these rows."""
        if not (self._is_matrix or len(self._free)):
            self._free = self._slot[unwanted & (self._slot >= 0)]
            self._slot[unwanted] = -1

    def _keep(self, rows: Indices) -> None:
        new = rows[self._slot[rows] < 0][: len(self._free)]
        self._slot[new], self._free = np.split(self._free, [len(new)])

        def fill(start: int, stop: int) -> None:
            check_not_abandoned()
            some = new[start:stop]
            self._kept[self._slot[some]] = self._against(self._X[some]).T

        if len(new):
            self._in_parts(fill, len(new), BLOCK_VALUES // len(self._slot))

    def _in_parts(self, work: Callable[[int, int], None], n: int, most: int) -> None:
        """Work through n rows in parts of about ``most``, as many for each thread."""
        n_rounds = ceil(n / (self._n_threads * max(most, MIN_BLOCK_ROWS)))
        for_each_block(work, n, ceil(n / (self._n_threads * n_rounds)), self._n_threads)


def _solve_by_blocks(
    kernel: _PairKernel,
    table: Floats,
    size: int,
    limits: Limits,
    advance: Advance,
    stop: Mask,
) -> int:
    """Optimise ``table`` in blocks of ``size``, and return the number of steps.

    The gradient that it leaves is computed afresh from the coefficients. In all,
    ``advance`` is told of n² values.
    """
    coef, gradient = table[COEF], table[GRADIENT]
    every = np.arange(table.shape[1])
    trained = np.flatnonzero(table[LOW] < table[HIGH])
    if not kernel.n_features:
        size = min(size, _COSTLY_BLOCK_ROWS)
    work = _new_workspace(size, kernel.n_features)
    steps, first_excess, left = 0, 0.0, 1.0

    def report(excess: float) -> None:
        """Roughly, the time left follows the fourth root of the summed violations."""
        nonlocal first_excess, left
        first_excess, before = first_excess or excess, left
        left = min(left, (excess / first_excess) ** 0.25) if excess else 0.0
        advance((before - left) * len(every) ** 2)

    def improve(block: Indices, tol: float, active: Indices) -> int:
        source, work.cache.rows[: len(block)] = kernel.block(block)
        work.table[:, : len(block)], work.table[:, len(block) :] = table[:, block], 0
        allowed = min(limits.max_iter - steps, _MOST_STEPS_PER_ROW * size)
        inner = limits._replace(tol=tol, max_iter=allowed)
        taken = solve_block(source, work, len(block), inner, stop)
        improved = work.table[COEF, : len(block)]
        moved = improved != coef[block]
        change = (improved - coef[block])[moved]
        coef[block] = improved
        kernel.release(coef == 0)
        gradient[active] -= kernel.times(block[moved], change, active)
        return taken if moved.any() else 0

    def descend(active: Indices) -> None:
        """Bring the violation among a shrinking set of rows below ``tol``."""
        nonlocal steps
        recent = active[:0]
        while steps < limits.max_iter:
            check_not_abandoned()
            rising, falling = _open_gradients(table, active)
            top, bottom = rising.max(), falling.min()
            if not top - bottom >= limits.tol:
                return
            middle = (top + bottom) / 2
            report(float(np.maximum(rising - middle, middle - falling).clip(0).sum()))
            block, recent = _choose(active, rising, falling, recent, size)
            if limits.shrinking:
                active = active[(rising >= bottom) | (falling <= top)]
            taken = improve(block, max(limits.tol, _PROGRESS * (top - bottom)), active)
            if not taken:
                return
            steps += taken

    # Shrinking may have left out a row that came to violate. A check fails for that
    # reason ever less, and for rounding always about as much.
    least, failures = np.inf, 0
    while True:
        support = np.flatnonzero(coef)
        gradient[:] = table[SIGN] - kernel.times(support, coef[support], every)
        rising, falling = _open_gradients(table, trained)
        violation = rising.max() - falling.min()
        failures = 0 if violation < least else failures + 1
        least, before = min(least, violation), steps
        if failures < 4 * MAX_CHECKS:
            descend(trained)
        if steps == before:
            report(0.0)
            return steps


def _open_gradients(table: Floats, rows: Indices) -> tuple[Floats, Floats]:
    """Return G where a coefficient can rise and where it can fall, else infinities."""
    coef, gradient = table[COEF, rows], table[GRADIENT, rows]
    return (
        np.where(coef < table[HIGH, rows], gradient, -np.inf),
        np.where(coef > table[LOW, rows], gradient, np.inf),
    )


def _choose(
    active: Indices, rising: Floats, falling: Floats, recent: Indices, size: int
) -> tuple[Indices, Indices]:
    """Return the next block, and its new rows.

    Keeping the last block's new rows stops two blocks from undoing each other's work.
    """
    if len(active) <= size:
        return active, active[:0]
    old = np.isin(active, recent, kind="table")
    count = (size - old.sum()) // 2
    worst = [
        np.argpartition(np.where(old, np.inf, g), count)[:count]
        for g in (-rising, falling)
    ]
    new = active[np.union1d(*worst)]
    return np.union1d(active[old], new), new[:: -(-len(new) // (size // 2))]


def _source_of(matrix: Floats, kernel: Kernel | None = None) -> KernelSource:
    """Return dense features with their kernel, or without one a kernel matrix."""
    if kernel is None:
        return KernelSource(frozen(matrix), smo_numba.GRAM, 0.0, 0, 0.0)
    gamma, degree, coef0 = kernel["gamma"], kernel["degree"], kernel["coef0"]
    kind = _KINDS[kernel["kernel"]]
    return KernelSource(frozen(matrix), kind, float(gamma), int(degree), float(coef0))


def _new_table(n: int) -> Floats:
    """Return a table of zeros for up to n coefficients."""
    table = _aligned(FINAL + 1, _width(n))
    table.fill(0.0)
    return table


def _new_workspace(n: int, n_features: int) -> Workspace:
    """Return room for up to n rows. Kernel rows take memory only once computed."""

    def cache(size: int) -> RowCache:
        start, rows = np.zeros((2, _width(n) + 1), np.intp)
        return RowCache(_aligned(size * _width(size)), start, rows)

    features = _aligned(_width(n) * n_features)
    return Workspace(_new_table(n), cache(n), _new_table(n), cache(n // 2), features)


def _width(n: int) -> int:
    # An odd number of strides keeps the table's rows apart in the processor's cache.
    return (-(-n // STRIDE) | 1) * STRIDE


def _aligned(*shape: int) -> Floats:
    """Return an empty array that starts on a cache line."""
    storage = np.empty(prod(shape) + 8)
    start = -storage.ctypes.data % 64 // 8
    return storage[start : start + prod(shape)].reshape(shape)

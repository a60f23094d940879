"""A pair too large to solve at once, solved a block of coefficients at a time.

Each round takes the coefficients that most violate optimality, improves them with the
others held fixed, and updates the gradient in one batch of kernel rows.
"""

import numpy as np
from scipy import sparse

from .._base.arrays import Floats, Indices, Mask
from .._base.runner import check_not_abandoned, for_each_block
from .kernel import BLOCK_VALUES, MIN_BLOCK_ROWS, Kernel, Rows, kernel_against
from .pairs_numba import MAX_CHECKS, solve_block
from .rows_numba import Source
from .scoring import MAX_FEATURES_IN_ONE_PASS, weighted_sum
from .smo_numba import COEF, GRADIENT, HIGH, LOW, SIGN, Limits
from .workspace import new_workspace, source_of

# A block is solved until its violation has fallen to this share of the pair's.
_PROGRESS = 0.1
_MOST_STEPS_PER_ROW = 200
# Every row of a block is computed, moved or not, so costly rows come in small blocks.
_COSTLY_BLOCK_ROWS = 512
# Kernel values between two looks at Ctrl-C.
_CHUNK_VALUES = 2**23


class PairKernel:
    """The kernel on one pair's rows, keeping as many costly rows as there is room for.

    ``room`` counts values. A precomputed kernel is read where it lies.
    """

    def __init__(
        self, X: Rows, rows: Indices, kernel: Kernel, room: int, n_threads: int
    ) -> None:
        self._kernel, self._n_threads, n = kernel, n_threads, len(rows)
        self._is_matrix = kernel["kernel"] == "precomputed"
        if self._is_matrix:
            self._X, self._kept, self._slot, self._columns = X, X, rows, rows
            self._free, self.n_features = rows[:0], 0
            return
        self._X = X[rows]
        narrow = not sparse.issparse(X) and X.shape[1] <= MAX_FEATURES_IN_ONE_PASS
        self.n_features = X.shape[1] if narrow else 0
        # Otherwise a value is computed about as fast as it is read from memory.
        capacity = 0 if narrow or kernel["kernel"] == "linear" else min(n, room // n)
        self._kept, self._free = np.empty((capacity, n)), np.arange(capacity)
        self._slot, self._columns = np.full(n, -1), np.arange(n)
        if capacity:
            self._against = kernel_against(self._X, kernel)

    def block(self, rows: Indices) -> tuple[Source, Indices]:
        """Return a source of the kernel among ``rows``, and their numbers in it."""
        if self._is_matrix:
            return source_of(self._X), self._slot[rows]
        if self.n_features:
            return source_of(self._X, self._kernel), rows
        self._keep(rows)
        if (self._slot[rows] >= 0).all():
            matrix = self._kept[np.ix_(self._slot[rows], rows)]
        else:
            matrix = kernel_against(X := self._X[rows], self._kernel)(X)
        return source_of(matrix), np.arange(len(rows))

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
        vectors, coef = self._X[rows[~kept]], coef[~kept]

        def add(start: int, stop: int) -> None:
            check_not_abandoned()
            X = self._X[targets[start:stop]]
            total[start:stop] += weighted_sum(self._kernel, vectors, coef, X)

        step = min(_CHUNK_VALUES // len(coef), -(-len(targets) // self._n_threads))
        for_each_block(add, len(targets), max(step, MIN_BLOCK_ROWS), self._n_threads)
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

        step = max(MIN_BLOCK_ROWS, BLOCK_VALUES // len(self._slot))
        for_each_block(fill, len(new), step, self._n_threads if len(new) else 1)


def solve_by_blocks(
    kernel: PairKernel, table: Floats, size: int, limits: Limits, stop: Mask
) -> int:
    """Optimise ``table`` in blocks of ``size``, and return the number of steps.

    The gradient that it leaves is computed afresh from the coefficients.
    """
    coef, gradient = table[COEF], table[GRADIENT]
    every = np.arange(table.shape[1])
    trained = np.flatnonzero(table[LOW] < table[HIGH])
    if not kernel.n_features:
        size = min(size, _COSTLY_BLOCK_ROWS)
    work = new_workspace(size, kernel.n_features)
    steps = 0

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

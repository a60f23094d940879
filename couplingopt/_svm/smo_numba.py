"""Sequential minimal optimisation of the pairs' duals, in float64 throughout.

With signs y, it maximises y·a − aᵀKa/2 over a box, subject to Σa = 0. The gradient is
G = y − Ka. The *violation* is the largest G among the coefficients that can rise, less
the smallest among those that can fall; at the optimum it is not positive. Each step
moves the two that Fan, Chen and Lin choose in "Working set selection using second
order information for training support vector machines".

A kernel row is computed when it is first needed, and then kept. A fold gives its
held-out rows a box of zero width, so that all of a pair's fits share those rows, and
each can start from an earlier one's solution.
"""

from typing import NamedTuple

import numpy as np

from .._base.precision import EPSILON
from .._jit.compilation import helper, inlined, kernel
from .._jit.elementary import exp, expm1
from .._jit.lanes import WIDTH, Lanes, full, lane_numbers, largest, load, store, where

# The kinds of source. The last two are functions of a distance.
GRAM, LINEAR, POLYNOMIAL, SIGMOID, GAUSSIAN, LAPLACIAN = range(6)
# Rows are padded to whole strides: two sets of lanes that never wait for each other.
STRIDE = 2 * WIDTH
# Any smaller, and the products that follow turn subnormal and slow.
_LOWEST_EXPONENT = -300.0
# The rows of a table, which has one column for each coefficient. RISE and FALL are
# added to G in the searches: zero if that move is open, else an infinity.
LOW, HIGH, COEF, GRADIENT, DIAGONAL, RISE, FALL, SIGN, FINAL = range(9)
# Stands in for a curvature that is not positive, as in LIBSVM.
_LEAST_CURVATURE = 1e-12
# A shrunken problem is solved until its violation has fallen to this share.
_PROGRESS = 0.1
_STEPS_BETWEEN_SHRINKING = 64
_MOST_SHRUNKEN_STEPS = 20_000
# What is reported of each fit. The last two are the final model's mean score less the
# fit's own, on its training rows of each sign.
INTERCEPT, STEPS, VIOLATION, ON_PLUS, ON_MINUS = range(5)
# A solution that fails its check this often is held back by rounding.
MAX_CHECKS = 4


class KernelSource(NamedTuple):
    """The kernel's values if ``kind`` is ``GRAM``, else the features that give them."""

    matrix: np.ndarray
    kind: int
    gamma: float
    degree: int
    coef0: float


class RowCache(NamedTuple):
    """Kernel rows in the order of their first use.

    Row i starts at ``values[start[i]]``, unless that is -1. ``start[-1]`` is where the
    next one goes, and ``rows[i]`` is the row's number in what it is taken from.
    """

    values: np.ndarray
    start: np.ndarray
    rows: np.ndarray


@inlined
def padded(n: int) -> int:
    """Round up to whole strides."""
    return (n + STRIDE - 1) // STRIDE * STRIDE


@helper
def clear(cache: RowCache, n: int) -> None:
    """Forget every row, once ``cache.rows`` names n new ones."""
    for i in range(padded(n)):
        cache.start[i] = -1
    cache.start[-1] = 0
    for i in range(n, padded(n)):
        cache.rows[i] = cache.rows[0]


@inlined
def reserve(cache: RowCache, i: int, n: int) -> int:
    """Return the place for row i."""
    start = cache.start[i] = cache.start[-1]
    cache.start[-1] += padded(n)
    return start


@inlined
def _apply(source: KernelSource, x: Lanes) -> Lanes:
    """Return the kernel, from its distance or inner product."""
    if source.kind >= GAUSSIAN:
        return exp(max(-source.gamma * x, _LOWEST_EXPONENT))
    if source.kind == LINEAR:
        return x
    x = source.gamma * x + source.coef0
    if source.kind == SIGMOID:
        grown = expm1(2.0 * x)
        return grown / (grown + 2.0)
    power = full(1.0)
    for _ in range(source.degree):
        power *= x
    return power


@helper
def open_rows(
    source: KernelSource,
    cache: RowCache,
    n: int,
    features: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    """Begin on the n rows of ``cache.rows``: lay out their features, and find K_ii."""
    clear(cache, n)
    matrix, n_features = source.matrix, source.matrix.shape[1]
    for i in range(padded(n)):
        row = cache.rows[i]
        if source.kind == GRAM:
            diagonal[i] = matrix[row, row]
            continue
        # Each stride of rows is stored by feature, so a kernel row is one sweep.
        start, total = i // STRIDE * STRIDE * n_features + i % STRIDE, 0.0
        for feature in range(n_features):
            value = matrix[np.uintp(row), np.uintp(feature)]
            features[np.uintp(start + STRIDE * feature)] = value
            total += value * value
        diagonal[i] = 0.0 if source.kind >= GAUSSIAN else total
    if source.kind != GRAM:
        for k in range(0, padded(n), WIDTH):
            store(diagonal, k, _apply(source, load(diagonal, k)))


@helper
def fetch(
    source: KernelSource, cache: RowCache, n: int, features: np.ndarray, i: int
) -> None:
    """Compute row i, which the cache lacks."""
    start, values = reserve(cache, i, n), cache.values
    own, n_features = source.matrix[cache.rows[i]], source.matrix.shape[1]
    if source.kind == GRAM:
        gather(own, 0, cache, start, n)
        return
    for k in range(0, padded(n), STRIDE):
        a = b = full(0.0)
        at = k * n_features
        if source.kind == GAUSSIAN:
            for feature in range(n_features):
                x = own[np.uintp(feature)]
                u, v = load(features, at) - x, load(features, at + WIDTH) - x
                a, b, at = a + u * u, b + v * v, at + STRIDE
        elif source.kind == LAPLACIAN:
            for feature in range(n_features):
                x = own[np.uintp(feature)]
                u, v = load(features, at) - x, load(features, at + WIDTH) - x
                a, b, at = a + abs(u), b + abs(v), at + STRIDE
        else:
            for feature in range(n_features):
                x = own[np.uintp(feature)]
                a += load(features, at) * x
                b += load(features, at + WIDTH) * x
                at += STRIDE
        store(values, start + k, a)
        store(values, start + k + WIDTH, b)
    for k in range(start, start + padded(n), WIDTH):
        store(values, k, _apply(source, load(values, k)))


@inlined
def gather(whole: np.ndarray, offset: int, cache: RowCache, start: int, n: int) -> None:
    """Copy the cache's columns of the longer row that begins at ``whole[offset]``."""
    values, rows = cache.values, cache.rows
    for k in range(padded(n)):
        values[np.uintp(start + k)] = whole[np.uintp(offset + rows[np.uintp(k)])]


class Workspace(NamedTuple):
    """One thread's memory: for a pair, and for the part that shrinking leaves."""

    table: np.ndarray
    cache: RowCache
    part_table: np.ndarray
    part_cache: RowCache
    features: np.ndarray


class Limits(NamedTuple):
    """When to stop, and which short cuts to take."""

    tol: float
    max_iter: int
    shrinking: bool
    warm: bool


@inlined
def _mark(table: np.ndarray, i: int) -> None:
    table[RISE, i] = 0.0 if table[COEF, i] < table[HIGH, i] else -np.inf
    table[FALL, i] = 0.0 if table[COEF, i] > table[LOW, i] else np.inf


@inlined
def _last_best(best: Lanes, place: Lanes) -> int:
    """Return the place of the best lane; as in LIBSVM, the last of equals."""
    return int(largest(where(best >= largest(best), place, 0.0)))


@helper
def extremes(table: np.ndarray, n: int) -> tuple[float, float, float]:
    """Mark the open moves. Return the two G of the violation, and G's rounding."""
    width = table.shape[1]
    top = bottom = full(-np.inf)
    term = full(0.0)
    for k in range(0, padded(n), WIDTH):
        a, g = load(table, COEF * width + k), load(table, GRADIENT * width + k)
        rise = where(a < load(table, HIGH * width + k), 0.0, -np.inf)
        fall = where(a > load(table, LOW * width + k), 0.0, np.inf)
        store(table, RISE * width + k, rise)
        store(table, FALL * width + k, fall)
        top, bottom = max(top, g + rise), max(bottom, -(g + fall))
        term = max(term, abs(a * load(table, DIAGONAL * width + k)))
    high, low = largest(top), -largest(bottom)
    size = max(1.0 + largest(term), abs(high))
    return high, low, 4 * EPSILON * size


@inlined
def _move(table: np.ndarray, i: int, j: int, curvature: float) -> float:
    """Raise a_i and lower a_j by the best step in the box, and return that step."""
    up, down = table[HIGH, i] - table[COEF, i], table[COEF, j] - table[LOW, j]
    curvature = curvature if curvature > 0.0 else _LEAST_CURVATURE
    step = min((table[GRADIENT, i] - table[GRADIENT, j]) / curvature, min(up, down))
    # A coefficient that rounding left beside its bound would pass for a free one.
    reach = step + 16 * EPSILON * (step + abs(table[COEF, i]) + abs(table[COEF, j]))
    table[COEF, i] = table[HIGH, i] if up <= reach else table[COEF, i] + step
    table[COEF, j] = table[LOW, j] if down <= reach else table[COEF, j] - step
    _mark(table, i)
    _mark(table, j)
    return step


@helper
def _steps(
    table: np.ndarray,
    values: np.ndarray,
    start: np.ndarray,
    n: int,
    tol: float,
    left: int,
    i: int,
    j: int,
) -> tuple[int, int, int, int]:
    """Take steps until ``tol`` is met, none are ``left`` or a kernel row is lacking.

    Return that row or -1, the steps left, and the i and j to resume with, which are
    -1 until chosen.
    """
    width, end = table.shape[1], padded(n)
    g_at, rise_at, fall_at = GRADIENT * width, RISE * width, FALL * width
    if i < 0:
        best, place, here = full(-np.inf), full(0.0), lane_numbers()
        for k in range(0, end, WIDTH):
            g = load(table, g_at + k) + load(table, rise_at + k)
            place, best = where(g >= best, here, place), max(best, g)
            here += WIDTH
        i = _last_best(best, place)
    while left > 0 and table[RISE, i] == 0.0:
        row_i = start[i]
        if row_i < 0:
            return i, left, i, -1
        if j < 0:
            top, own = table[GRADIENT, i], table[DIAGONAL, i]
            best, place, here = full(-np.inf), full(0.0), lane_numbers()
            widest = full(0.0)
            for k in range(0, end, WIDTH):
                slope = max(
                    top - (load(table, g_at + k) + load(table, fall_at + k)), 0.0
                )
                curvature = own + load(table, DIAGONAL * width + k)
                curvature -= 2.0 * load(values, row_i + k)
                curvature = where(curvature > 0.0, curvature, _LEAST_CURVATURE)
                gain = slope * slope / curvature
                place, best = where(gain >= best, here, place), max(best, gain)
                widest = max(widest, slope)
                here += WIDTH
            if not (largest(widest) >= tol and largest(best) > 0.0):
                break
            j = _last_best(best, place)
        row_j = start[j]
        if row_j < 0:
            return j, left, i, j
        bend = table[DIAGONAL, i] + table[DIAGONAL, j] - 2.0 * values[row_i + j]
        step = _move(table, i, j, bend)
        best, place, here = full(-np.inf), full(0.0), lane_numbers()
        for k in range(0, end, WIDTH):
            change = load(values, row_i + k) - load(values, row_j + k)
            g = load(table, g_at + k) - step * change
            store(table, g_at + k, g)
            g += load(table, rise_at + k)
            place, best = where(g >= best, here, place), max(best, g)
            here += WIDTH
        i, j, left = _last_best(best, place), -1, left - 1
    return -1, left, -1, -1


@inlined
def subtract_row(table: np.ndarray, cache: RowCache, n: int, i: int, by: float) -> None:
    """Lower G by a multiple of kernel row i, which the cache holds."""
    at, row = GRADIENT * table.shape[1], cache.start[i]
    for k in range(0, padded(n), WIDTH):
        store(table, at + k, load(table, at + k) - by * load(cache.values, row + k))


@helper
def _shrink(work: Workspace, n: int, top: float, bottom: float) -> int:
    """Copy out the coefficients that may yet move, and count them; 0 if too many."""
    table, part, rows = work.table, work.part_table, work.part_cache.rows
    size = 0
    for i in range(n):
        g = table[GRADIENT, i]
        rows[size] = i
        size += (g + table[RISE, i] >= bottom) | (g + table[FALL, i] <= top)
    if 2 * size > n:
        return 0
    for row in range(FALL + 1):
        for k in range(size):
            part[row, k] = table[row, rows[k]]
        for k in range(size, padded(size)):
            part[row, k] = -np.inf if row == RISE else np.inf if row == FALL else 0.0
    clear(work.part_cache, size)
    return size


@helper
def minimise(
    source: KernelSource,
    work: Workspace,
    n: int,
    limits: Limits,
    done: int,
    stop: np.ndarray,
) -> int:
    """Improve the table until a limit is met. Return the steps, with those ``done``."""
    table, cache, part, part_cache, features = work
    while done < limits.max_iter and not stop[0]:
        top, bottom, rounding = extremes(table, n)
        tol = max(limits.tol, rounding)
        if not top - bottom >= tol:
            break
        size = _shrink(work, n, top, bottom) if limits.shrinking else 0
        allowed = _MOST_SHRUNKEN_STEPS if size else _STEPS_BETWEEN_SHRINKING
        left = allowed = min(allowed, limits.max_iter - done)
        if size:
            tol = max(tol, _PROGRESS * (top - bottom))
        active, rows, count = (part, part_cache, size) if size else (table, cache, n)
        i = j = int(np.intp(-1))  # a literal would compile _steps twice
        while not stop[0]:
            lacking, left, i, j = _steps(
                active, rows.values, rows.start, count, tol, left, i, j
            )
            if lacking < 0:
                break
            whole = part_cache.rows[lacking] if size else lacking
            if cache.start[whole] < 0:
                fetch(source, cache, n, features, whole)
            if size:
                place = reserve(part_cache, lacking, size)
                gather(cache.values, cache.start[whole], part_cache, place, size)
        for k in range(size):
            whole = part_cache.rows[k]
            if part[COEF, k] != table[COEF, whole]:
                subtract_row(table, cache, n, whole, part[COEF, k] - table[COEF, whole])
                table[COEF, whole] = part[COEF, k]
        if left == allowed:  # only a kernel that overflows leaves no step to take
            break
        done += allowed - left
    return done


@helper
def _place(
    table: np.ndarray,
    spans: tuple[int, int, int, int],
    weights: np.ndarray,
    C: float,
    start: tuple[np.ndarray, np.ndarray],
    warm: bool,
) -> None:
    """Set the box and a feasible start, from an earlier fit's coefficients if warm.

    ``spans`` holds the first row and the size of each label; ``start`` is a pair of
    rows of the coefficients.
    """
    first, n_first, second, n_second = spans
    n, excess = n_first + n_second, 0.0
    for i in range(padded(n)):
        sign = 1.0 if i < n_first else -1.0 if i < n else 0.0
        row = first + i if i < n_first else second + i - n_first
        bound = sign * C * weights[row] if i < n and weights[row] > 0.0 else 0.0
        coef = start[int(i >= n_first)][row] if warm and i < n else 0.0
        if bound == 0.0:
            excess, coef = excess - coef, 0.0
        table[SIGN, i], table[COEF, i] = sign, coef
        table[LOW, i], table[HIGH, i] = min(bound, 0.0), max(bound, 0.0)
    # The held-out rows took their share of Σa with them. The heavier side gives up
    # as much: its free coefficients first, since the others tend to stay at the bound.
    low, high = (0, n_first) if excess > 0.0 else (n_first, n)
    excess, free = abs(excess), 0.0
    for i in range(low, high):
        if table[LOW, i] < table[COEF, i] < table[HIGH, i]:
            free += abs(table[COEF, i])
    kept, excess = (1.0 - excess / free, 0.0) if free > excess else (0.0, excess - free)
    for i in range(low, high):
        if table[LOW, i] < table[COEF, i] < table[HIGH, i]:
            table[COEF, i] *= kept
        elif excess > 1e-12 * abs(table[COEF, i]):
            size = abs(table[COEF, i])
            cut = size if excess > (1.0 - 1e-12) * size else excess
            table[COEF, i] -= table[SIGN, i] * cut
            excess -= cut


@helper
def _conclude(table: np.ndarray, n: int, is_final: bool, report: np.ndarray) -> None:
    """Fill in a fit's report, all but its steps, from an exact gradient."""
    top, bottom, _ = extremes(table, n)
    total = count = overflow = 0.0
    for i in range(n):
        overflow += 0.0 * (table[GRADIENT, i] + table[DIAGONAL, i])
        if table[LOW, i] < table[COEF, i] < table[HIGH, i]:
            total, count = total + table[GRADIENT, i], count + 1.0
    intercept = total / count if count else (top + bottom) / 2
    plus = minus = n_plus = n_minus = 0.0
    for i in range(n):
        score = table[SIGN, i] - table[GRADIENT, i] + intercept
        if is_final:
            table[FINAL, i] = score
        if table[HIGH, i] > 0.0:
            plus, n_plus = plus + table[FINAL, i] - score, n_plus + 1.0
        elif table[LOW, i] < 0.0:
            minus, n_minus = minus + table[FINAL, i] - score, n_minus + 1.0
    report[INTERCEPT], report[VIOLATION] = intercept + overflow, top - bottom
    report[ON_PLUS], report[ON_MINUS] = plus / n_plus, minus / n_minus


@helper
def _recompute_gradient(source: KernelSource, work: Workspace, n: int) -> None:
    """Find G afresh, free of the rounding that the steps have gathered."""
    table = work.table
    for i in range(padded(n)):
        table[GRADIENT, i] = table[SIGN, i]
    for i in range(n):
        if table[COEF, i] != 0.0:
            if work.cache.start[i] < 0:  # the start came from another call
                fetch(source, work.cache, n, work.features, i)
            subtract_row(table, work.cache, n, i, table[COEF, i])


@kernel
def solve_pairs(
    source: KernelSource,
    work: Workspace,
    rows: np.ndarray,
    edges: np.ndarray,
    pairs: np.ndarray,
    weights: np.ndarray,
    Cs: np.ndarray,
    limits: Limits,
    coef: np.ndarray,
    reports: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Fill ``coef`` (C, fit, K − 1, row) and ``reports`` (C, fit, pair, 5).

    Label k has ``rows[edges[k]:edges[k + 1]]`` of the source. Each row of ``pairs``
    holds a pair's number and its labels. ``weights`` (fit, row) are zero on the rows
    held out, and fit 0 has none. ``Cs`` ascend. ``coef[0, 0]`` is the first start.
    """
    table = work.table
    for p in range(len(pairs)):
        pair, a, b = pairs[p, 0], pairs[p, 1], pairs[p, 2]
        n_first, n_second = edges[a + 1] - edges[a], edges[b + 1] - edges[b]
        spans, n = (edges[a], n_first, edges[b], n_second), n_first + n_second
        for i in range(n):
            row = edges[a] + i if i < n_first else edges[b] + i - n_first
            work.cache.rows[i] = rows[row]
        open_rows(source, work.cache, n, work.features, table[DIAGONAL])
        for c in range(len(Cs)):
            for fit in range(len(weights)):
                earlier = coef[c - 1, fit] if c else coef[c, 0]
                start = (earlier[b - 1], earlier[a])
                _place(table, spans, weights[fit], Cs[c], start, limits.warm)
                _recompute_gradient(source, work, n)
                steps = int(np.intp(0))  # a literal would compile minimise twice
                for _ in range(MAX_CHECKS):
                    before = steps
                    steps = minimise(source, work, n, limits, steps, stop)
                    if steps == before:
                        break
                    _recompute_gradient(source, work, n)
                if stop[0]:
                    return
                _conclude(table, n, fit == 0, reports[c, fit, pair])
                reports[c, fit, pair, STEPS] = steps
                for i in range(n_first):
                    coef[c, fit, b - 1, edges[a] + i] = table[COEF, i]
                for i in range(n_second):
                    coef[c, fit, a, edges[b] + i] = table[COEF, n_first + i]


@kernel
def solve_block(
    source: KernelSource, work: Workspace, n: int, limits: Limits, stop: np.ndarray
) -> int:
    """Improve the n coefficients in the table, the rest of a large pair held fixed."""
    open_rows(source, work.cache, n, work.features, work.table[DIAGONAL])
    return minimise(source, work, n, limits, int(np.intp(0)), stop)


@kernel
def place(
    table: np.ndarray,
    spans: tuple[int, int, int, int],
    weights: np.ndarray,
    C: float,
    start: tuple[np.ndarray, np.ndarray],
    warm: bool,
) -> None:
    """Begin a large pair's fit, as a small one's is begun."""
    _place(table, spans, weights, C, start, warm)


@kernel
def conclude(table: np.ndarray, n: int, is_final: bool, report: np.ndarray) -> None:
    """Report on a large pair's fit, as on a small one's."""
    _conclude(table, n, is_final, report)

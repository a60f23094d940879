"""Sequential minimal optimisation of one pair's dual, in float64 throughout.

With signs y, it maximises y·a − aᵀKa/2 over a box, subject to Σa = 0. The gradient is
G = y − Ka. The *violation* is the largest G among the coefficients that can rise, less
the smallest among those that can fall; at the optimum it is not positive. Each step
moves the two that Fan, Chen and Lin choose in "Working set selection using second
order information for training support vector machines".
"""

from typing import NamedTuple

import numpy as np

from .._jit.compilation import helper, inlined
from .._jit.lanes import WIDTH, Lanes, full, lane_numbers, largest, load, store, where
from .rows_numba import Cache, Source, clear, fetch, gather, padded, reserve

# The rows of a table, which has one column for each coefficient. RISE and FALL are
# added to G in the searches: zero if that move is open, else an infinity.
LOW, HIGH, COEF, GRADIENT, DIAGONAL, RISE, FALL, SIGN, FINAL = range(9)
TABLE_ROWS = 9

_EPSILON = 2.0**-52
# Stands in for a curvature that is not positive, as in LIBSVM.
_LEAST_CURVATURE = 1e-12
# A shrunken problem is solved until its violation has fallen to this share.
_PROGRESS = 0.1
_STEPS_BETWEEN_SHRINKING = 64
_MOST_SHRUNKEN_STEPS = 20_000


class Workspace(NamedTuple):
    """One thread's memory: for a pair, and for the part that shrinking leaves."""

    table: np.ndarray
    cache: Cache
    part_table: np.ndarray
    part_cache: Cache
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
    return high, low, 4 * _EPSILON * size


@inlined
def _move(table: np.ndarray, i: int, j: int, curvature: float) -> float:
    """Raise a_i and lower a_j by the best step in the box, and return that step."""
    up, down = table[HIGH, i] - table[COEF, i], table[COEF, j] - table[LOW, j]
    curvature = curvature if curvature > 0.0 else _LEAST_CURVATURE
    step = min((table[GRADIENT, i] - table[GRADIENT, j]) / curvature, min(up, down))
    # A coefficient that rounding left beside its bound would pass for a free one.
    reach = step + 16 * _EPSILON * (step + abs(table[COEF, i]) + abs(table[COEF, j]))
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
def subtract_row(table: np.ndarray, cache: Cache, n: int, i: int, by: float) -> None:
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
    source: Source,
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

"""One pair's kernel rows, each computed when it is first needed and then kept."""

from typing import NamedTuple

import numpy as np

from .._jit.compilation import helper, inlined
from .._jit.elementary import exp, expm1
from .._jit.lanes import WIDTH, Lanes, full, load, store

# The kinds of source. The last two are functions of a distance.
GRAM, LINEAR, POLYNOMIAL, SIGMOID, GAUSSIAN, LAPLACIAN = range(6)
# Rows are padded to whole strides: two sets of lanes that never wait for each other.
STRIDE = 2 * WIDTH
# Any smaller, and the products that follow turn subnormal and slow.
_LOWEST_EXPONENT = -300.0


class Source(NamedTuple):
    """The kernel's values if ``kind`` is ``GRAM``, else the features that give them."""

    matrix: np.ndarray
    kind: int
    gamma: float
    degree: int
    coef0: float


class Cache(NamedTuple):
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
def clear(cache: Cache, n: int) -> None:
    """Forget every row, once ``cache.rows`` names n new ones."""
    for i in range(padded(n)):
        cache.start[i] = -1
    cache.start[-1] = 0
    for i in range(n, padded(n)):
        cache.rows[i] = cache.rows[0]


@inlined
def reserve(cache: Cache, i: int, n: int) -> int:
    """Return the place for row i."""
    start = cache.start[i] = cache.start[-1]
    cache.start[-1] += padded(n)
    return start


@inlined
def _apply(source: Source, x: Lanes) -> Lanes:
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
    source: Source, cache: Cache, n: int, features: np.ndarray, diagonal: np.ndarray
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
def fetch(source: Source, cache: Cache, n: int, features: np.ndarray, i: int) -> None:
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
def gather(whole: np.ndarray, offset: int, cache: Cache, start: int, n: int) -> None:
    """Copy the cache's columns of the longer row that begins at ``whole[offset]``."""
    values, rows = cache.values, cache.rows
    for k in range(padded(n)):
        values[np.uintp(start + k)] = whole[np.uintp(offset + rows[np.uintp(k)])]

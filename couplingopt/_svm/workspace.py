"""What the compiled solver is handed. Importing this imports numba."""

from math import prod

import numpy as np

from .._base.arrays import Floats, frozen
from . import rows_numba as svm_rows
from .kernel import Kernel
from .rows_numba import STRIDE, Cache, Source
from .smo_numba import TABLE_ROWS, Workspace

_KINDS: dict[object, int] = {
    "precomputed": svm_rows.GRAM,
    "linear": svm_rows.LINEAR,
    "poly": svm_rows.POLYNOMIAL,
    "rbf": svm_rows.GAUSSIAN,
    "laplacian": svm_rows.LAPLACIAN,
    "sigmoid": svm_rows.SIGMOID,
}


def source_of(matrix: Floats, kernel: Kernel | None = None) -> Source:
    """Return dense features with their kernel, or without one a kernel matrix."""
    if kernel is None:
        return Source(frozen(matrix), svm_rows.GRAM, 0.0, 0, 0.0)
    gamma, degree, coef0 = kernel["gamma"], kernel["degree"], kernel["coef0"]
    kind = _KINDS[kernel["kernel"]]
    return Source(frozen(matrix), kind, float(gamma), int(degree), float(coef0))


def new_table(n: int) -> Floats:
    """Return a table of zeros for up to n coefficients."""
    table = _aligned(TABLE_ROWS, _width(n))
    table.fill(0.0)
    return table


def new_workspace(n: int, n_features: int) -> Workspace:
    """Return room for up to n rows. Kernel rows take memory only once computed."""

    def cache(size: int) -> Cache:
        start, rows = np.zeros((2, _width(n) + 1), np.intp)
        return Cache(_aligned(size * _width(size)), start, rows)

    features = _aligned(_width(n) * n_features)
    return Workspace(new_table(n), cache(n), new_table(n), cache(n // 2), features)


def _width(n: int) -> int:
    # An odd number of strides keeps the table's rows apart in the processor's cache.
    return (-(-n // STRIDE) | 1) * STRIDE


def _aligned(*shape: int) -> Floats:
    """Return an empty array that starts on a cache line."""
    storage = np.empty(prod(shape) + 8)
    start = -storage.ctypes.data % 64 // 8
    return storage[start : start + prod(shape)].reshape(shape)

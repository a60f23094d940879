"""The array types that every layer speaks in."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
# Some rows of an array.
Selection = slice | Indices | Mask | list[int]
# A NumPy or a dask array of real numbers.
Numbers: TypeAlias = Any


def frozen(array: ArrayLike) -> Floats:
    """Give an input the one array type that the kernels are compiled for."""
    view = np.ascontiguousarray(array, dtype=np.float64).view()
    view.flags.writeable = False
    return view


@lru_cache(maxsize=16)
def row_of_ones(width: int) -> Floats:
    """Return a read-only (1, width) array of ones, without the cost of making one."""
    return frozen(np.ones((1, width)))


def scatter_add(values: Floats, places: Indices, size: int) -> Floats:
    """Add up each sample's (n, L) values at the (L,) places of an (n, size) array."""
    n = len(values)
    flat = places if n == 1 else (size * np.arange(n)[:, None] + places).ravel()
    return np.bincount(flat, values.ravel(), n * size).reshape(n, size)  # type: ignore[return-value]

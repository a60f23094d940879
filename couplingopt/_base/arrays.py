"""The array types that every layer speaks in."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
# Some rows of an array.
Selection = slice | Indices | Mask | list[int]


def frozen(array: ArrayLike) -> Floats:
    """Give an input the one array type that the kernels are compiled for."""
    view = np.ascontiguousarray(array, dtype=np.float64).view()
    view.flags.writeable = False
    return view

"""Cholesky's factorisation of one small matrix per lane.

A matrix is its lower triangle, row after row, padded to an even size. The factor
overwrites it, with reciprocals on the diagonal.
"""

from ..._jit.compilation import helper, inlined
from ..._jit.lanes import LaneArray, empty, fill, sqrt


@inlined
def row_start(row: int) -> int:
    """Return where a row begins."""
    return row * (row + 1) >> 1


@helper
def allocate_matrix(size: int) -> LaneArray:
    """Make room for a matrix and its padding."""
    return empty(row_start(size + 1))


@helper
def clear_matrix(matrix: LaneArray, size: int) -> None:
    """Zero a matrix, and make its padding harmless."""
    fill(matrix, row_start(size + 1), 0.0)
    matrix[row_start(size) + size] = 1.0


@helper
def factorise(matrix: LaneArray, size: int) -> None:
    """Factorise in place.

    A negative pivot changes sign, so that Newton's step descends where the loss curves
    downward, and stays exact elsewhere.
    """
    # Tiles of two rows by two columns stay in registers, which halves the loads.
    for j in range(0, size, 2):
        left, right = row_start(j), row_start(j + 1)
        for i in range(j, size, 2):
            top, bottom = row_start(i), row_start(i + 1)
            a, b = matrix[top + j], matrix[top + j + 1]
            c, d = matrix[bottom + j], matrix[bottom + j + 1]
            for k in range(j):
                upper, lower = matrix[top + k], matrix[bottom + k]
                first, second = matrix[left + k], matrix[right + k]
                a -= upper * first
                b -= upper * second
                c -= lower * first
                d -= lower * second
            if i == j:
                matrix[top + j] = inverse = 1.0 / sqrt(abs(a))
                matrix[bottom + j] = c = c * inverse
                d -= c * c
                matrix[bottom + j + 1] = 1.0 / sqrt(abs(d))
            else:
                inverse, link = matrix[left + j], matrix[right + j]
                matrix[top + j] = a = a * inverse
                matrix[bottom + j] = c = c * inverse
                matrix[top + j + 1] = (b - a * link) * matrix[right + j + 1]
                matrix[bottom + j + 1] = (d - c * link) * matrix[right + j + 1]


@helper
def solve(factor: LaneArray, size: int, vector: LaneArray) -> None:
    """Overwrite a right-hand side with the solution."""
    for i in range(size):
        row, value = row_start(i), vector[i]
        for k in range(i):
            value -= factor[row + k] * vector[k]
        vector[i] = value * factor[row + i]
    for i in range(size - 1, -1, -1):
        row = row_start(i)
        vector[i] = value = vector[i] * factor[row + i]
        for k in range(i):
            vector[k] -= factor[row + k] * value

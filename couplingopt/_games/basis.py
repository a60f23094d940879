"""Units for the covariates in which tolerances mean the same for all data.

Covariates may be tiny or huge, or nearly repeat each other, as a year does its
square. The solvers see columns of typical size 1 that are far from parallel.
"""

from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Mask

# A column is replaced by its own part if that is less than this share of it.
_NEARLY_PARALLEL = 0.1
# What rounding leaves of a column that repeats others, by the precision of its source.
_DOUBLE_ROUNDING = 1e-12
_SINGLE_ROUNDING = 5e-7


class Basis(NamedTuple):
    """The solvers' covariates are ``[at_home, exog / unit] @ mixing[:, 1:]``.

    So ``mixing @ coefficients`` gives the home advantage, then the coefficients of
    ``exog / unit``. A covariate that only repeats earlier columns becomes zero.
    """

    unit: Floats
    mixing: Floats


def change_basis(at_home: Mask, exog: Floats) -> tuple[Floats, Basis]:
    """Return the covariates as the solvers see them, and the way back."""
    unit = np.array([_typical_size(column) for column in exog.T])
    mixing = np.eye(1 + len(unit))
    if not len(unit):
        return exog, Basis(unit, mixing)
    columns = np.empty((len(exog), len(mixing)), order="F")
    columns[:, 0], columns[:, 1:] = at_home, exog / unit
    weight = row_weights(columns)
    orthonormal = np.zeros_like(columns)
    to_orthonormal = np.zeros_like(mixing)
    for at in range(len(mixing)):
        own, recipe = weight * columns[:, at], mixing[:, at].copy()
        length = np.linalg.norm(own)
        for _ in range(2):  # Gram and Schmidt's method needs a second pass
            overlap = own @ orthonormal[:, :at]
            own -= orthonormal[:, :at] @ overlap
            recipe -= to_orthonormal[:, :at] @ overlap
        left = np.linalg.norm(own)
        if left < _NEARLY_PARALLEL * length:
            sources = exog[:, np.abs(recipe[1:]) > 1e-5]
            if left <= _rounding(sources) * length:
                columns[:, at], mixing[:, at] = 0.0, recipe
                continue
            columns[:, at] = own / weight * (length / left)
            mixing[:, at] = recipe * (length / left)
        if left:
            orthonormal[:, at], to_orthonormal[:, at] = own / left, recipe / left
    return columns[:, 1:], Basis(unit, mixing)


def row_weights(exog: Floats) -> Floats:
    """Return factors that keep an outlying row from outweighing all the others."""
    return 1 / np.abs(exog).max(axis=1, initial=1.0)


def _typical_size(column: Floats) -> float:
    """Return a power of two, by which division is exact, near the median size."""
    sizes = np.abs(column[column != 0])
    if not len(sizes):
        return 1.0
    median = np.quantile(sizes[:: 1 + len(sizes) // 10_000], 0.5, method="lower")
    return float(np.ldexp(0.5, np.frexp(max(median, 1e-100 * sizes.max()))[1]))


def _rounding(exog: Floats) -> float:
    with np.errstate(over="ignore"):
        is_single = (exog.astype(np.float32) == exog).all(axis=0)
    is_exact = (exog * 256 % 1 == 0).all(axis=0)  # whole numbers, halves and so on
    return _SINGLE_ROUNDING if (is_single & ~is_exact).any() else _DOUBLE_ROUNDING

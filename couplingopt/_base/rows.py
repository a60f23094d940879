"""Rows of any container, which keeps its own type."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from .arrays import Indices

# An array, a sequence, or a frame or column of any library: they share no static type.
Data: TypeAlias = Any


def library(data: Data) -> str:
    """Name the package that a container's class comes from, without importing it."""
    return type(data).__module__.partition(".")[0]


def is_lazy(data: Data) -> bool:
    """Tell a dask array or frame from one in memory."""
    return hasattr(type(data), "__dask_graph__") and data.__dask_graph__() is not None


def is_dask_frame(data: Data) -> bool:
    """Tell whether this is a dask DataFrame or Series."""
    return hasattr(type(data), "to_dask_array")


def wrapped(data: Data) -> Data:
    """Return narwhals' view of a frame or a column; None for anything else."""
    if library(data) in ("builtins", "numpy", "scipy", "xarray"):
        return None
    import narwhals as nw

    view = nw.from_native(data, allow_series=True, pass_through=True)
    return view if isinstance(view, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def in_memory(data: Data) -> Data:
    """Compute a lazy array or frame, and return all else unchanged."""
    if is_lazy(data):
        return data.compute()
    if library(data) != "pandas" and hasattr(view := wrapped(data), "collect"):
        return view.collect().to_native()
    return data


def count_rows(X: Data) -> int:
    """Return the number of rows of any container in memory."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take(X: Data, rows: slice | ArrayLike, columns: Indices | None = None) -> Data:
    """Return rows, by slice, position or mask, of any container in memory.

    With ``columns``, X is a precomputed kernel, and only those of its columns are kept.
    """
    if columns is None and type(X) is np.ndarray:
        return X[rows]  # type: ignore[index]
    at = rows if isinstance(rows, slice) else _positions(rows)
    if sparse.issparse(X):
        X = X if X.format in ("csr", "csc", "lil") else X.tocsr()
        return X[at] if columns is None else X[at][:, columns]
    if columns is not None:
        X = np.asarray(X)
        return X[at, columns] if isinstance(at, slice) else X[np.ix_(at, columns)]
    if hasattr(X, "iloc"):
        # Unlike iloc, take gives a copy that a base model may write to.
        return X.iloc[at] if isinstance(at, slice) else X.take(at)
    if library(X) == "pyarrow":
        return X[at] if isinstance(at, slice) else X.take(at)
    if (view := wrapped(X)) is not None:
        return view[at].to_native()
    if hasattr(X, "__array__") and not hasattr(X, "__getitem__"):
        X = np.asarray(X)
    if hasattr(X, "shape") or isinstance(at, slice):
        return X[at]
    return [X[row] for row in at.tolist()]


def _positions(rows: ArrayLike) -> Indices:
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp)

"""The one way in for the arrays, tables and columns of any library.

Rows can be taken from any container, which keeps its type. Whatever narwhals reads can
also become pandas, so the rest of the package has one kind of frame to know.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, ValuesView
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from .arrays import Indices

if TYPE_CHECKING:
    import xarray as xr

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


def to_pandas(data: Data) -> Data:
    """Return a frame or a column of any library as pandas, and all else unchanged.

    A lazy frame is computed. Record arrays, dicts of columns and lists of named rows
    count as frames. Only where :func:`row_index` gives an index does the result's
    index mean anything.
    """
    if isinstance(data, pd.DataFrame | pd.Series) or library(data) == "xarray":
        return data
    if isinstance(data, np.ndarray):
        return pd.DataFrame(np.atleast_1d(data)) if data.dtype.names else data
    if isinstance(data, Mapping):
        are_columns = any(np.ndim(column) for column in data.values())
        columns = {name: to_pandas(column) for name, column in data.items()}
        return pd.DataFrame(columns) if are_columns else pd.Series(columns)
    if isinstance(data, list | tuple):
        if not data or not all(map(_is_named_row, data)):
            return data
        rows = (row.to_series() if library(row) == "xarray" else row for row in data)
        return pd.DataFrame([dict(row) for row in rows])
    if is_dask_frame(data):
        return data.compute()
    if library(data) == "pyarrow" and hasattr(data, "to_pandas"):
        return data.to_pandas()  # unlike narwhals, it reads batches and plain arrays
    if wrapped(data) is None:
        return data
    converted = wrapped(in_memory(data)).to_pandas()
    if isinstance(converted, pd.DataFrame):
        # Polars makes these names up for an array's columns, as pandas does numbers.
        numbers = range(converted.shape[1])
        if list(converted.columns) == [f"column_{j}" for j in numbers]:
            converted.columns = numbers
    return converted


def as_column(data: Data) -> Data:
    """Bring any library's column into memory, as something that NumPy can read."""
    if isinstance(data, Iterator | ValuesView):
        return list(data)
    is_builtin = data is None or isinstance(data, str | list | tuple | Mapping)
    return data if is_builtin else to_pandas(in_memory(data))


def _is_named_row(row: Data) -> bool:
    if library(row) == "xarray":
        return getattr(row, "ndim", 0) == 1 and row.dims[0] in row.coords
    return isinstance(row, Mapping | pd.Series)


def row_index(data: Data) -> pd.Index | None:
    """Return the labels of the rows; None for a container that has only positions."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.index
    if library(data) == "xarray":
        has_rows = hasattr(data, "coords") and getattr(data, "ndim", 0) > 0
        return dimension_index(data.coords, data.dims[0]) if has_rows else None
    if is_dask_frame(data):
        return data.index.compute()
    if isinstance(data, Mapping):
        indexed = any(isinstance(column, pd.Series) for column in data.values())
        return to_pandas(data).index if indexed else None
    if library(data) == "pyarrow" and hasattr(data, "schema"):
        # A table made from pandas holds its index as columns, unless it was a range.
        stored = (data.schema.pandas_metadata or {}).get("index_columns", [])
        if stored and all(name in data.schema.names for name in stored):
            return data.select(stored).to_pandas().index
    return None


def dimension_index(coords: "xr.Coordinates", dim: Hashable) -> pd.Index | None:
    """Return the labels along a dimension, whether or not xarray indexes them."""
    return coords[dim].to_index() if dim in coords else None


def plain_names(names: Iterable[object]) -> list[Any]:
    """Return the labels of an axis as builtins, with bytes as text."""
    listed = names.tolist() if hasattr(names, "tolist") else names
    return [name if type(name) is str else decoded(name) for name in listed]


def decoded(name: object) -> object:
    """Return bytes, as netCDF's padded character arrays give them, as text."""
    if isinstance(name, tuple):
        return tuple(map(decoded, name))
    if not isinstance(name, bytes):
        return name
    try:
        return name.decode().rstrip(" \0")
    except UnicodeDecodeError:
        return name.decode("latin-1").rstrip(" \0")

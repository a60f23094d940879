"""The one way in for the tables and columns of any library.

Whatever narwhals reads becomes pandas here, so the rest of the package has one kind
of frame to know, and every kind follows the same rules.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .messages import decoded
from .rows import Data, in_memory, is_dask_frame, library, wrapped

if TYPE_CHECKING:
    import xarray as xr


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

"""Row labels as coordinates that a netCDF file can hold."""

from collections.abc import Hashable, Iterable
from copy import deepcopy

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .containers import plain_names
from .messages import repeated

_NUMBERS = ("integer", "floating", "mixed-integer-float", "boolean")
_TIMES = ("date", "datetime", "datetime64")
# The years that nanoseconds can count, which older versions of xarray insist on.
_YEARS = range(1678, 2262)


def storable(dim: Hashable, labels: pd.Index | NDArray[np.generic]) -> xr.Variable:
    """Return labels as a coordinate that ``to_netcdf`` can write.

    Dates become times, in UTC if they have a zone; periods, intervals and tuples become
    text. Other objects, such as a mix of numbers and text, are text only in the file.
    """
    index = labels if isinstance(labels, pd.Index) else _flat_index(labels)
    if isinstance(index, pd.CategoricalIndex):
        index = _flat_index(np.asarray(index))
    kind = None if isinstance(index, pd.DatetimeIndex) else index.inferred_type
    if kind in _TIMES and all(time.year in _YEARS for time in index.dropna()):
        zoned = any(getattr(time, "tzinfo", None) for time in index)
        index = pd.to_datetime(index.astype(object), utc=zoned).as_unit("ns")
    elif kind in (*_NUMBERS, "timedelta"):
        index = index.infer_objects()
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        times = index.tz_convert(None).to_numpy()
        return xr.Variable([dim], times, {"time_zone": "UTC"})
    values = index.to_numpy()
    if values.dtype.kind in "biufmM" or isinstance(index, xr.CFTimeIndex):
        return xr.Variable([dim], values)
    if pd.api.types.infer_dtype(values, skipna=False) in ("string", "bytes"):
        return xr.Variable([dim], values)
    text = as_text(values)
    if any(isinstance(label, pd.Interval | pd.Period | tuple) for label in values):
        return xr.Variable([dim], text)
    return written_as_text(dim, values)


def written_as_text(dim: Hashable, values: NDArray[np.generic]) -> xr.Variable:
    """Return a coordinate that keeps its objects, and that a file holds as text."""
    width = max(map(len, as_text(values)), default=0)
    # The margin is for longer labels that a concatenation may add.
    return xr.Variable([dim], values, encoding={"dtype": np.dtype(f"U{width + 32}")})


def as_text(labels: Iterable[object]) -> NDArray[np.object_]:
    """Return labels as a file that holds them as text gives them back."""
    return np.array([str(label) for label in plain_names(labels)], dtype=object)


def _flat_index(values: NDArray[np.generic]) -> pd.Index:
    dtype = object if values.dtype.kind in "OS" else None
    return pd.Index(values, dtype=dtype, tupleize_cols=False)


def index_coords(index: pd.Index | None) -> xr.Coordinates:
    """Copy an index into the coordinate ``sample``, or into one for each level."""
    if index is None:
        return xr.Coordinates()
    index = index.copy(deep=True)
    if not isinstance(index, pd.MultiIndex):
        return xr.Coordinates({"sample": storable("sample", index)})
    coords = (storable("sample", level) for level in levels(index))
    return xr.Coordinates(dict(zip(level_names(index), coords, strict=True)))


def level_names(index: pd.MultiIndex) -> list[str]:
    """Return a distinct name for each level, of the kind that netCDF allows."""
    names = [
        str(level if name is None else name).replace("/", "_")
        for level, name in enumerate(index.names)
    ]
    if repeated(names):
        names = [f"{name}_{level}" for level, name in enumerate(names)]
    if not all(isinstance(name, str) and name for name in index.names):
        return [f"level_{name}" for name in names]
    return [f"input_{name}" if name == "classifier" else name for name in names]


def storable_coords(coords: xr.Coordinates) -> xr.Coordinates:
    """Return a DataArray's coordinates in a form that ``to_netcdf`` can write.

    A stacked dimension is left as it is, so that the result can be unstacked.
    """
    indexes = coords.indexes
    changed = {}
    for name, coord in coords.items():
        native = isinstance(coord.dtype, np.dtype) and coord.dtype != object
        if native or coord.chunks or isinstance(indexes.get(name), pd.MultiIndex):
            continue
        labels = indexes.get(name, coord.to_numpy().ravel())
        flat = storable("flat", labels)
        changed[name] = xr.Variable(
            coord.dims,
            flat.to_numpy().reshape(coord.shape),
            coord.attrs | flat.attrs,
            coord.encoding | flat.encoding,
        )
    return coords.assign(changed) if changed else coords


def copy_coords(*parts: xr.Coordinates) -> xr.Coordinates:
    """Join coordinates into ones that share no array, index or attributes with them."""
    variables, indexes = {}, {}
    for coords in filter(len, parts):
        # xarray's own deep copy leaves an index's variables on the old memory.
        indexed = {}
        for index, own in coords.xindexes.group_by_index():
            index = index.copy(deep=True)
            indexes.update(dict.fromkeys(own, index))
            indexed.update(index.create_variables(own))
        for name, coord in coords.variables.items():
            if name in indexed:
                variables[name] = indexed[name]
                variables[name].attrs = deepcopy(coord.attrs)
            else:  # given no data, it would copy each string of an array in turn
                variables[name] = coord.copy(deep=True, data=coord.data.copy())
    return xr.Coordinates(variables, indexes)


def levels(index: pd.Index) -> list[pd.Index]:
    """Return each row's label at each level; a plain index has one level."""
    return [index.get_level_values(level) for level in range(index.nlevels)]

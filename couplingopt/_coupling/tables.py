"""Any container of numbers in; a plain array and the labels of its axes out."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import DTypeLike, NDArray

from .._base.alignment import match_rows
from .._base.containers import (
    Data,
    dimension_index,
    is_dask_frame,
    is_lazy,
    plain_names,
    row_index,
    to_pandas,
)
from .._base.coordinates import index_coords, level_names, storable_coords
from .._codes.names import Label

# A NumPy or a dask array of real numbers.
Numbers: TypeAlias = Any


@dataclass(frozen=True)
class Table:
    """Numbers with one named last axis, and the labels of the other axes."""

    data: Numbers
    columns: list[Label] | None
    dims: tuple[Hashable, ...]
    coords: xr.Coordinates = field(default_factory=xr.Coordinates)
    # The row labels as they came; ``coords`` holds them as a file can.
    indexes: Mapping[Hashable, pd.Index] = field(default_factory=dict)
    names_its_dims: bool = False
    last_axis_was: int = -1


def read_table(values: Data, last_dim: str, what: str, masked: float = np.nan) -> Table:
    """Split any container into numbers and labels, with ``last_dim`` last."""
    if isinstance(values, xr.Dataset):
        raise ValueError(
            f"{what} is a Dataset. Pick its variable, or if each variable is a "
            f"{last_dim}, call .to_dataarray({last_dim!r})."
        )
    if isinstance(values, xr.DataArray):
        return _from_xarray(values, last_dim, what, masked)
    index = row_index(values)
    if is_dask_frame(values) and values.ndim == 2:
        _from_pandas(values.partitions[0].compute(), what)  # names a column of text
        data = values.astype(float).to_dask_array(lengths=True)
        return with_rows(data, _names(values.columns), index)
    # Not told by the index's type: pandas makes a range of a dict's keys 2, 1, 0.
    is_named = index is not None or isinstance(values, Mapping)
    values = to_pandas(values)
    if isinstance(values, pd.DataFrame):
        return with_rows(_from_pandas(values, what), _names(values.columns), index)
    if isinstance(values, pd.Series):
        data = _from_pandas(values.to_frame().T, what)[0]
        return Table(data, _names(values.index) if is_named else None, ())
    data = as_numbers(values, what, masked)
    if data.ndim == 0:
        raise ValueError(f"{what} needs one value per {last_dim}, on its last axis.")
    dims = [f"sample_{axis}" for axis in range(data.ndim - 1)]
    return Table(data, None, ("sample",) if data.ndim == 2 else tuple(dims))


def with_rows(
    data: Numbers, columns: list[Label] | None, index: pd.Index | None
) -> Table:
    """Return the table of a frame, whose rows are samples."""
    indexes: dict[Hashable, pd.Index] = {} if index is None else {"sample": index}
    return Table(data, columns, ("sample",), index_coords(index), indexes, True)


def _names(columns: pd.Index) -> list[Label]:
    """Return plain names; a pair (a, b), as a pivot gives, reads 'a/b'."""
    names = plain_names(columns)
    if not names or not all(isinstance(name, tuple) for name in names):
        return names
    # A pivot's outer levels hold one value, such as the variable's name.
    while len({name[0] for name in names}) == 1 and (
        len(names[0]) > 2 or (len(names[0]) == 2 and "/" in str(names[0][1]))
    ):
        names = [name[1:] for name in names]
    return ["/".join(map(str, name)) for name in names]


def as_numbers(values: Data, what: str, masked: float = np.nan) -> Numbers:
    """Return real numbers in their own precision, with ``masked`` for a hidden one."""
    if is_lazy(values) and hasattr(values, "map_blocks"):
        if np.isnan(values.size):
            raise ValueError(f"{what} has unknown chunks. Call .compute_chunk_sizes().")
        dtype = as_numbers(np.empty(0, values.dtype), what).dtype
        dtype = dtype if dtype.kind == "f" else np.dtype(float)
        # Only a block can tell whether it is masked.
        meta = np.empty((0,) * values.ndim, dtype)
        return values.map_blocks(_block_as_numbers, what, masked, dtype, meta=meta)
    try:
        if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
            values = np.ma.array(values)
        if np.ma.isMaskedArray(values) and values.dtype.kind in "biufO":
            values = np.where(np.ma.getmaskarray(values), masked, values.data)
        data = np.asarray(values)
        if data.dtype == object:
            data = np.where(pd.isna(data), np.nan, data).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{what} must be a rectangular array of numbers: {error}"
        ) from None
    if data.dtype.kind not in "biuf":
        raise ValueError(f"{what} must be real numbers, not of type {data.dtype}.")
    return data


def _block_as_numbers(
    block: Data, what: str, masked: float, dtype: DTypeLike
) -> NDArray[np.floating]:
    return as_numbers(block, what, masked).astype(dtype, copy=False)


def _from_xarray(
    values: xr.DataArray, last_dim: str, what: str, masked: float
) -> Table:
    if last_dim not in values.dims:
        raise ValueError(
            f"{what} has the dimensions {values.dims} but none called {last_dim!r}. "
            f"Rename the right one, as in .rename({{'name': {last_dim!r}}})."
        )
    along = [name for name, coord in values.coords.items() if last_dim in coord.dims]
    ordered = values.transpose(..., last_dim)
    indexes = {dim: dimension_index(values.coords, dim) for dim in values.dims}
    columns = indexes.pop(last_dim)
    return Table(
        as_numbers(ordered.data, what, masked),
        None if columns is None else _names(columns),
        ordered.dims[:-1],
        storable_coords(ordered.coords.to_dataset().drop_vars(along).coords),
        {dim: index for dim, index in indexes.items() if index is not None},
        True,
        values.dims.index(last_dim),
    )


def _from_pandas(frame: pd.DataFrame, what: str) -> NDArray[np.number]:
    dtypes = set(frame.dtypes)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
        return frame.to_numpy()
    columns = np.empty(frame.shape, order="F")
    for position, (name, column) in enumerate(frame.items()):
        try:
            if column.dtype.kind in "cmM":
                raise TypeError
            columns[:, position] = column.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError):
            raise ValueError(
                f"The column {name!r} of {what} is not numeric. Drop it, or make it "
                "the index of a pandas frame."
            ) from None
    return columns


def align_samples(other: Table, given: Table, what: str) -> Numbers:
    """Return ``other``'s numbers so that they broadcast against ``given``'s samples."""
    data, shape = other.data, given.data.shape[:-1]
    if other.names_its_dims:
        if set(other.dims) <= set(given.dims):
            dims = other.dims
        elif len(other.dims) == len(given.dims) == 1:
            dims = given.dims
        elif other.dims == ("sample",) and not other.coords and not other.indexes:
            return align_samples(replace(other, names_its_dims=False), given, what)
        else:
            raise ValueError(
                f"{what} has the dimensions {other.dims}, but the predictions' samples "
                f"have {given.dims}. Rename or select so that they agree."
            )
        variable = xr.Variable((*dims, "_last"), data)
        for own_dim, dim in zip(other.dims, dims, strict=True):
            if keys := _keys(other, own_dim, given, dim):
                rows = match_rows(*keys, what, "the predictions")
                variable = variable if rows is None else variable.isel({dim: rows})
        data = variable.set_dims((*given.dims, "_last")).data
    sizes = zip(data.shape[-2::-1], shape[::-1], strict=False)
    if data.ndim > len(shape) + 1 or any(a not in (1, b) for a, b in sizes):
        raise ValueError(
            f"{what} has samples of shape {data.shape[:-1]}, but the predictions have "
            f"{shape}. Give one row for all samples, or one for each."
        )
    return data


def _keys(
    other: Table, own_dim: Hashable, given: Table, dim: Hashable
) -> tuple[pd.Index, pd.Index] | None:
    """Return the labels by which two tables' samples are matched, if they have any."""
    own, wanted = other.indexes.get(own_dim), given.indexes.get(dim)
    if own is not None and wanted is not None and own.nlevels == wanted.nlevels:
        return own, wanted
    # A result holds the levels of an index as separate coordinates.
    ours, theirs = _coords_along(other, own_dim), _coords_along(given, dim)
    shared = [name for name in theirs if name in ours]
    for index in (wanted, own):
        if isinstance(index, pd.MultiIndex):
            shared = [name.removeprefix("input_") for name in level_names(index)]
    if shared and all(name in ours and name in theirs for name in shared):
        return tuple(
            pd.MultiIndex.from_arrays([coords[name] for name in shared])
            for coords in (ours, theirs)
        )
    return None if own is None or wanted is None else (own, wanted)


def _coords_along(table: Table, dim: Hashable) -> dict[str, NDArray[np.generic]]:
    return {
        str(name).removeprefix("input_"): coord.to_numpy()
        for name, coord in table.coords.variables.items()
        if coord.dims == (dim,) and not coord.chunks
    }

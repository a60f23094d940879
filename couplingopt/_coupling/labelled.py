"""Arrays, pandas, xarray and dask in; plain arrays and their labels out."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .._base.messages import listing
from .._codes.code import Code
from .._codes.columns import Match, match_columns, resolve_code
from .._codes.names import as_labels

# pairs_from_matrix records each pair's labels here, since names lose their type.
PAIR_COORDS = ("first_label", "second_label")


@dataclass(frozen=True)
class Table:
    """Numbers with one named last axis, and the labels of the other axes."""

    data: Any
    columns: list[Any] | None
    dims: tuple[Hashable, ...]
    coords: xr.Coordinates
    last_axis_was: int = -1


@dataclass(frozen=True)
class Input:
    """Predictions as they came, and how their columns map to the code."""

    table: Table
    code: Code
    match: Match

    @property
    def dims(self) -> tuple[Hashable, ...]:
        """The dimensions that run over samples."""
        return self.table.dims

    @property
    def coords(self) -> xr.Coordinates:
        """The coordinates along those dimensions."""
        return self.table.coords

    @property
    def shape(self) -> tuple[int, ...]:
        """The sizes of those dimensions."""
        return self.table.data.shape[:-1]

    @property
    def flipped(self) -> NDArray[np.bool_]:
        """Which of the code's classifiers came the other way round."""
        return self.match.flipped

    @property
    def values(self) -> Any:
        """The columns in the code's order."""
        data = self.table.data
        return data[..., self.match.order] if self.match.is_reordered else data

    @cached_property
    def column_code(self) -> Code:
        """The code with its rows arranged as the columns are, which spares a copy."""
        if not self.match.is_reordered and not self.flipped.any():
            return self.code
        signs = np.where(self.flipped, -1, 1).astype(np.int8)[:, None]
        matrix = (self.code.matrix * signs)[np.argsort(self.match.order)]
        return Code(matrix, self.code.labels, self.table.columns)

    def describe_sample(self, row: int) -> str:
        """Name a sample by its coordinates, or by its position where it has none."""
        position, parts = np.unravel_index(row, self.shape), []
        for dim, index in zip(self.dims, position, strict=True):
            indexed = dim in self.coords and self.coords[dim].ndim == 1
            value = self.coords[dim].values[index] if indexed else index
            shown = repr(str(value)) if isinstance(value, str) else str(value)
            parts.append(f"{dim} {shown}")
        return ", ".join(parts) or "sample 0"


def is_lazy(data: Any) -> bool:
    """Tell a dask array from one in memory, without importing dask."""
    return hasattr(data, "__dask_graph__")


def read_input(values: Any, code: Any) -> Input:
    """Take the labels off predictions, and match their columns to the code."""
    table = read_table(values, "classifier", "predictions")
    if isinstance(code, str) and code == "ovo":
        code = _recorded_pairs(values) or code
    n_columns = table.data.shape[-1]
    code = resolve_code(code, table.columns, n_columns)
    return Input(table, code, match_columns(code, table.columns, n_columns))


def _recorded_pairs(values: Any) -> Code | None:
    if not isinstance(values, xr.DataArray) or not all(
        name in values.coords for name in ("classifier", *PAIR_COORDS)
    ):
        return None
    ends = np.stack([values.coords[name].values for name in PAIR_COORDS], axis=1)
    columns, labels = pd.factorize(ends.ravel())
    identity = np.eye(len(labels), dtype=np.int8)
    matrix = identity[columns[::2]] - identity[columns[1::2]]
    recorded = Code(matrix, as_labels(labels))
    # Renamed columns outrank the record.
    return recorded if list(recorded.names) == [*values["classifier"].values] else None


def read_table(values: Any, last_dim: str, what: str) -> Table:
    """Split any array-like into numbers and labels, with ``last_dim`` last."""
    if isinstance(values, xr.Dataset):
        raise ValueError(
            f"{what} is a Dataset. Pick its variable, or if each variable is a "
            f"{last_dim}, call .to_dataarray({last_dim!r})."
        )
    if isinstance(values, xr.DataArray):
        return _from_xarray(values, last_dim, what)
    if isinstance(values, pd.DataFrame):
        data = _from_pandas(values, what)
        return Table(data, _names(values.columns), ("sample",), _row_coords(values))
    if isinstance(values, pd.Series):
        data = _from_pandas(values.to_frame().T, what)[0]
        return Table(data, _names(values.index), (), xr.Coordinates())
    data = as_numbers(values, what)
    if data.ndim == 0:
        raise ValueError(f"{what} needs one value per {last_dim}, on its last axis.")
    dims = [f"sample_{axis}" for axis in range(data.ndim - 1)]
    return Table(
        data, None, ("sample",) if data.ndim == 2 else tuple(dims), xr.Coordinates()
    )


def _names(columns: Any) -> list[Any]:
    """Return plain names; a pair (a, b), as a pivot gives, reads 'a/b'."""
    names = columns.tolist()
    if not names or not all(isinstance(name, tuple) for name in names):
        return names
    # A pivot's outer levels hold one value, such as the variable's name.
    while len({name[0] for name in names}) == 1 and (
        len(names[0]) > 2 or (len(names[0]) == 2 and "/" in str(names[0][1]))
    ):
        names = [name[1:] for name in names]
    return ["/".join(map(str, name)) for name in names]


def as_numbers(values: Any, what: str) -> Any:
    """Return real numbers in their own precision, masked entries as NaN."""
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        data = values if is_lazy(values) else np.asarray(values)
        if data.dtype == object:
            data = np.where(pd.isna(data), np.nan, data).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{what} must be a rectangular array of numbers: {error}"
        ) from None
    if np.isnan(data.size):
        raise ValueError(f"{what} has unknown chunks. Call .compute_chunk_sizes().")
    if data.dtype.kind not in "biuf":
        raise ValueError(f"{what} must be real numbers, not of type {data.dtype}.")
    return data


def _from_xarray(values: xr.DataArray, last_dim: str, what: str) -> Table:
    if last_dim not in values.dims:
        raise ValueError(
            f"{what} has the dimensions {values.dims} but none called {last_dim!r}. "
            f"Rename the right one, as in .rename({{'name': {last_dim!r}}})."
        )
    along = [name for name, coord in values.coords.items() if last_dim in coord.dims]
    ordered = values.transpose(..., last_dim)
    return Table(
        as_numbers(ordered.data, what),
        _names(values[last_dim].values) if last_dim in values.coords else None,
        ordered.dims[:-1],
        ordered.coords.to_dataset().drop_vars(along).coords,
        values.dims.index(last_dim),
    )


def _from_pandas(frame: pd.DataFrame, what: str) -> NDArray[Any]:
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
                "the index with set_index."
            ) from None
    return columns


def _row_coords(frame: pd.DataFrame) -> xr.Coordinates:
    """Carry the index through, in a form that netCDF can hold."""
    index = frame.index
    if not isinstance(index, pd.MultiIndex):
        return xr.Coordinates({"sample": _storable(index)})
    levels = index.to_frame(index=False).add_prefix(
        "" if all(index.names) else "level_"
    )
    return xr.Coordinates(
        {name: _storable(pd.Index(level)) for name, level in levels.items()}
    )


def _storable(index: pd.Index) -> tuple[Any, ...]:
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        return "sample", index.tz_convert(None).to_numpy(), {"time_zone": "UTC"}
    if isinstance(index, pd.PeriodIndex | pd.IntervalIndex):
        index = index.astype(str)
    return "sample", index.to_numpy()


def align_samples(other: Table, given: Input, what: str, labelled: bool) -> Any:
    """Return ``other``'s numbers so that they broadcast against the samples."""
    data = other.data
    if labelled and set(other.dims) <= set(given.dims):
        data = _align_by_name(other, given, what)
    elif labelled and len(other.dims) == len(given.dims) == 1:
        renamed = other.coords.to_dataset().swap_dims({other.dims[0]: given.dims[0]})
        if other.dims[0] in renamed.coords:
            renamed = renamed.assign_coords(
                {given.dims[0]: renamed[other.dims[0]].data}
            )
        data = _align_by_name(
            Table(data, None, given.dims, renamed.coords), given, what
        )
    elif labelled:
        raise ValueError(
            f"{what} has the dimensions {other.dims}, but the predictions' samples "
            f"have {given.dims}. Rename or select so that they agree."
        )
    sizes = zip(data.shape[-2::-1], given.shape[::-1], strict=False)
    if data.ndim > len(given.shape) + 1 or any(a not in (1, b) for a, b in sizes):
        raise ValueError(
            f"{what} has samples of shape {data.shape[:-1]}, but the predictions have "
            f"{given.shape}. Give one row for all samples, or one for each."
        )
    return data


def _align_by_name(other: Table, given: Input, what: str) -> Any:
    variable = xr.Variable((*other.dims, "_last"), other.data)
    for dim in other.dims:
        if dim not in other.coords.indexes or dim not in given.coords.indexes:
            continue
        own, wanted = other.coords.indexes[dim], given.coords.indexes[dim]
        if own.equals(wanted):
            continue
        rows = own.get_indexer(wanted) if own.is_unique else np.array([-1])
        if (rows < 0).any():
            raise ValueError(
                f"The {dim!r} index of {what} does not match that of the predictions. "
                "Give both the same index, or pass a plain array to match by position."
            )
        variable = variable.isel({dim: rows})
    return variable.set_dims((*given.dims, "_last")).data


def is_labelled(values: Any) -> bool:
    """Tell whether values carry names for their samples."""
    return isinstance(values, xr.DataArray | pd.DataFrame)


def read_weights(weights: Any, given: Input) -> Any:
    """Return weights in the order of the predictions' columns."""
    shape = given.table.data.shape
    if isinstance(weights, dict):
        weights = pd.Series(weights)
    if isinstance(weights, xr.DataArray) and "classifier" not in weights.dims:
        weights = weights.expand_dims(classifier=shape[-1])
    table = read_table(weights, "classifier", "weights")
    data, n_columns = table.data, table.data.shape[-1]
    if not is_labelled(weights) and data.ndim == len(shape):
        # A plain array is laid out as the predictions were.
        data = np.moveaxis(data, given.table.last_axis_was, -1)
        table, n_columns = Table(data, None, table.dims, table.coords), data.shape[-1]
    if n_columns != shape[-1]:
        raise ValueError(
            f"weights has {n_columns} columns for {shape[-1]} classifiers. Give one "
            "weight per classifier, or an array shaped like the predictions."
        )
    data = align_samples(table, given, "weights", is_labelled(weights))
    if table.columns is not None and table.columns == given.table.columns:
        return data
    match = match_columns(given.column_code, table.columns, n_columns)
    if match.by_name:
        return data[..., match.order]
    if table.columns and set(table.columns) == set(given.table.columns or ()):
        return data[..., pd.Index(table.columns).get_indexer(given.table.columns)]
    unclear = table.data.ndim == 1 and given.match.is_reordered
    if unclear and (table.data != table.data[given.match.order]).any():
        raise ValueError(
            "The columns are not in the code's order, so unnamed weights could follow "
            "either. Name them, as in pd.Series(weights, index=code.names)."
        )
    return data


def read_probability(probability: Any, given: Input, what: str) -> NDArray[np.float64]:
    """Return one vector per sample, in the order of the code's labels."""
    if isinstance(probability, xr.Dataset):
        # A classifier's Dataset keeps the solver's own answer under the longer name.
        probability = probability.get("coupled_probability", probability["probability"])
    table = read_table(probability, "label", what)
    labels = given.code.labels
    data = np.asarray(
        align_samples(table, given, what, is_labelled(probability)), float
    )
    if data.shape[-1] != len(labels):
        raise ValueError(
            f"{what} has {data.shape[-1]} columns for {len(labels)} labels."
        )
    columns = table.columns
    if columns is not None and set(columns) == set(labels):
        data = data[..., [columns.index(label) for label in labels]]
    elif columns is not None and columns != list(range(len(labels))):
        raise ValueError(
            f"{what} has the labels {listing(columns)}, but the code has "
            f"{listing(labels)}. Pass a plain array to match by position."
        )
    return np.broadcast_to(data, (*given.shape, len(labels)))


def read_outcomes(y: Any, given: Input) -> NDArray[np.intp]:
    """Return the position, among the code's labels, of each sample's label: (n,)."""
    labels = given.code.labels
    flat = np.asarray(y, dtype=object).ravel()
    columns = pd.Index(labels, dtype=object).get_indexer(pd.Index(flat, dtype=object))
    if (columns < 0).any():
        raise ValueError(
            f"y holds {listing(dict.fromkeys(flat[columns < 0]))}, but the code's "
            f"labels are {listing(labels)}. Pass labels, not positions."
        )
    columns = columns.reshape(*np.shape(y), 1)
    table = Table(columns, None, (), xr.Coordinates())
    if isinstance(y, pd.Series):
        table = Table(columns, None, ("sample",), _row_coords(y.to_frame()))
    elif isinstance(y, xr.DataArray):
        table = Table(columns, None, y.dims, y.coords)
    aligned = align_samples(table, given, "y", bool(table.dims))
    return np.broadcast_to(aligned[..., 0], given.shape).ravel()

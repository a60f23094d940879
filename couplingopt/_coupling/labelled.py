"""Reading labelled input: any container in, a plain array and its axes' labels out.

The predictions set the samples and the classifiers. Every other argument is matched to
them by name where it has names, and else by position.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from .._base.alignment import match_rows
from .._base.arrays import Floats, Indices, Numbers
from .._base.containers import (
    Data,
    decoded,
    dimension_index,
    in_memory,
    is_dask_frame,
    is_lazy,
    plain_names,
    row_index,
    to_pandas,
)
from .._base.coordinates import index_coords, level_names, storable_coords
from .._base.messages import listing, worded
from .._codes.code import Code
from .._codes.columns import Match, code_of_pairs, match_columns, resolve_code
from .._codes.names import Label, spellings

# pairs_from_matrix records each pair's labels here, since names lose their type.
PAIR_COORDS = ("first_label", "second_label")


@dataclass(frozen=True)
class Axes:
    """The labels of an array's last axis, and of the others, which run over samples."""

    shape: tuple[int, ...]  # the samples'
    dims: tuple[Hashable, ...] = ()
    columns: list[Label] | None = None
    coords: xr.Coordinates = field(default_factory=xr.Coordinates)
    # The row labels as they came; ``coords`` holds them as a file can.
    indexes: Mapping[Hashable, pd.Index] = field(default_factory=dict)
    names_its_dims: bool = False
    last_axis_was: int = -1

    def describe_sample(self, row: int) -> str:
        """Name a sample by its coordinates, or by its position where it has none."""
        position, parts = np.unravel_index(row, self.shape), []
        for dim, index in zip(self.dims, position, strict=True):
            labels = self.indexes.get(dim)
            value = index if labels is None else plain_names(labels[[index]])[0]
            shown = repr(str(value)) if isinstance(value, str) else str(value)
            parts.append(f"{dim} {shown}")
        return ", ".join(parts) or "sample 0"


def read_scores(values: Data, code: Code | str) -> tuple[Numbers, Axes, Match]:
    """Read a number from each classifier, and match the columns to the code.

    The numbers stay in the order and direction in which they came.
    """
    data, axes = read_array(values, "classifier", "predictions")
    if isinstance(code, str) and code == "ovo":
        code = _recorded_pairs(values, axes) or code
    code = resolve_code(code, axes.columns, data.shape[-1])
    return data, axes, match_columns(code, axes.columns, data.shape[-1])


def _recorded_pairs(values: Data, axes: Axes) -> Code | None:
    if not isinstance(values, xr.DataArray) or not all(
        name in values.coords for name in ("classifier", *PAIR_COORDS)
    ):
        return None
    first, second = (plain_names(values[name].to_index()) for name in PAIR_COORDS)
    recorded = code_of_pairs(list(zip(first, second, strict=True)))
    # Renamed columns outrank the record.
    return recorded if list(recorded.names) == axes.columns else None


def read_by_classifier(values: Data, given: Axes, match: Match, what: str) -> Numbers:
    """Return a number for each classifier, in the order of the predictions' columns."""
    n_classifiers = match.code.n_classifiers
    if isinstance(values, xr.DataArray) and "classifier" not in values.dims:
        values = values.expand_dims(classifier=n_classifiers)
    data, axes = read_array(values, "classifier", what, masked=0)
    if not axes.names_its_dims and len(axes.shape) == len(given.shape):
        # A plain array is laid out as the predictions were.
        data = np.moveaxis(data, given.last_axis_was, -1)
    if data.shape[-1] != n_classifiers:
        each = worded(python=", or an array shaped like the predictions", command="")
        raise ValueError(
            f"{what} has {data.shape[-1]} columns for {n_classifiers} classifiers. "
            f"Give one {what[:-1]} per classifier{each}."
        )
    aligned = _align_samples(data, axes, given, what)
    if axes.columns is not None and axes.columns == given.columns:
        return aligned
    own = match_columns(match.column_code, axes.columns, n_classifiers)
    if own.by_name:
        return aligned[..., own.order]
    if axes.columns and set(axes.columns) == set(given.columns or ()):
        return aligned[..., pd.Index(axes.columns).get_indexer(given.columns)]
    if data.ndim == 1 and match.is_reordered and (data != data[match.order]).any():
        how = worded(
            python=f"as in pd.Series({what}, index=code.names)", command="in a header"
        )
        raise ValueError(
            f"The columns are not in the code's order, so unnamed {what} could follow "
            f"either. Name them, {how}."
        )
    return aligned


def read_candidates(candidates: Data, given: Axes, code: Code) -> Numbers:
    """Return a truth value for each label, which is checked as it is used."""
    if isinstance(candidates, set | frozenset) or (
        isinstance(candidates, list | tuple)
        and any(isinstance(c, str) for c in candidates)
    ):
        raise ValueError(
            "candidates must hold True or False for each label, not the labels "
            "themselves. Pass [label in chosen for label in code.labels]."
        )
    dense = candidates.toarray() if sparse.issparse(candidates) else candidates
    return _read_by_label(dense, given, code, "candidates")


def read_probability(probability: Data, given: Axes, code: Code, what: str) -> Floats:
    """Return one vector per sample, in the order of the code's labels."""
    if isinstance(probability, xr.Dataset):
        probability = with_all_coords(probability)
        # A classifier's Dataset keeps the solver's own answer under the longer name.
        probability = probability.get("coupled_probability", probability["probability"])
    data = np.asarray(_read_by_label(probability, given, code, what), float)
    return np.broadcast_to(data, (*given.shape, code.n_labels))


def read_outcomes(y: Data, given: Axes, code: Code) -> Indices:
    """Return the position, among the code's labels, of each sample's label: (n,)."""
    y, labels = in_memory(y), code.labels
    values = to_pandas(y)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if np.ma.is_masked(values):
        raise ValueError("y has masked entries. Give every sample a label.")
    flat = np.asarray(values, dtype=object).ravel()
    which, names = pd.factorize(flat, use_na_sentinel=False)
    columns = np.array(_find_labels(names.tolist(), labels), dtype=np.intp)
    if (columns < 0).any():
        raise ValueError(
            f"y holds {listing(names[columns < 0])}, but the code's labels are "
            f"{listing(labels)}. Pass labels, not positions."
        )
    columns = columns[which].reshape(*np.shape(values), 1)
    axes = Axes(columns.shape[:-1])
    if isinstance(y, xr.DataArray):
        labelled = xr.DataArray(columns, y.coords, (*y.dims, "_last"))
        columns, axes = read_array(labelled, "_last", "y")
    elif isinstance(values, pd.Series):
        index = row_index(values if isinstance(y, Mapping) else y)
        axes = _frame_axes(len(columns), None, index)
    aligned = _align_samples(columns, axes, given, "y")
    return np.broadcast_to(aligned[..., 0], given.shape).ravel()


def with_all_coords(result: xr.Dataset) -> xr.Dataset:
    """Restore the coordinates that a file could not mark, for a space in their name."""
    return result.set_coords([name for name in result.data_vars if " " in str(name)])


def _read_by_label(values: Data, given: Axes, code: Code, what: str) -> Numbers:
    """Return a number for each label, in the code's order, to broadcast on samples."""
    data, axes = read_array(values, "label", what)
    data, labels = _align_samples(data, axes, given, what), code.labels
    if data.shape[-1] != len(labels):
        raise ValueError(
            f"{what} has {data.shape[-1]} columns for {len(labels)} labels."
        )
    if axes.columns is None:
        return data
    places = _find_labels(axes.columns, labels)
    if sorted(places) == list(range(len(labels))):
        return data[..., np.argsort(places)]
    if axes.columns != list(range(len(labels))):
        raise ValueError(
            f"{what} has the labels {listing(axes.columns)}, but the code has "
            f"{listing(labels)}. Pass a plain array to match by position."
        )
    return data


def _find_labels(names: list[Label], labels: tuple[Label, ...]) -> list[int]:
    """Return each name's place among the labels, or −1.

    Files and most frames hold names as text only, so text may spell a label.
    """
    exact, spelt = {label: j for j, label in enumerate(labels)}, spellings(labels)
    known: dict[Label, int] = {**spelt, **exact}  # type: ignore[dict-item]
    return [known.get(name, known.get(decoded(name), -1)) for name in names]


def read_array(
    values: Data, last_dim: str, what: str, masked: float = np.nan
) -> tuple[Numbers, Axes]:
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
        return data, _frame_axes(len(data), _names(values.columns), index)
    # Not told by the index's type: pandas makes a range of a dict's keys 2, 1, 0.
    is_named = index is not None or isinstance(values, Mapping)
    values = to_pandas(values)
    if isinstance(values, pd.DataFrame):
        data = _from_pandas(values, what)
        return data, _frame_axes(len(data), _names(values.columns), index)
    if isinstance(values, pd.Series):
        data = _from_pandas(values.to_frame().T, what)[0]
        return data, Axes((), (), _names(values.index) if is_named else None)
    data = as_numbers(values, what, masked)
    if data.ndim == 0:
        raise ValueError(f"{what} needs one value per {last_dim}, on its last axis.")
    dims = [f"sample_{axis}" for axis in range(data.ndim - 1)]
    return data, Axes(data.shape[:-1], ("sample",) if data.ndim == 2 else tuple(dims))


def _frame_axes(
    n_rows: int, columns: list[Label] | None, index: pd.Index | None
) -> Axes:
    indexes: dict[Hashable, pd.Index] = {} if index is None else {"sample": index}
    return Axes((n_rows,), ("sample",), columns, index_coords(index), indexes, True)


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
) -> tuple[Numbers, Axes]:
    if last_dim not in values.dims:
        raise ValueError(
            f"{what} has the dimensions {values.dims} but none called {last_dim!r}. "
            f"Rename the right one, as in .rename({{'name': {last_dim!r}}})."
        )
    along = [name for name, coord in values.coords.items() if last_dim in coord.dims]
    ordered = values.transpose(..., last_dim)
    indexes = {dim: dimension_index(values.coords, dim) for dim in values.dims}
    columns = indexes.pop(last_dim)
    return as_numbers(ordered.data, what, masked), Axes(
        ordered.shape[:-1],
        ordered.dims[:-1],
        None if columns is None else _names(columns),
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


def _align_samples(data: Numbers, other: Axes, given: Axes, what: str) -> Numbers:
    """Return numbers on the ``other`` axes so that they broadcast on the given ones."""
    if other.names_its_dims:
        if set(other.dims) <= set(given.dims):
            dims = other.dims
        elif len(other.dims) == len(given.dims) == 1:
            dims = given.dims
        elif other.dims == ("sample",) and not other.coords and not other.indexes:
            unnamed = replace(other, names_its_dims=False)
            return _align_samples(data, unnamed, given, what)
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
    sizes = zip(data.shape[-2::-1], given.shape[::-1], strict=False)
    if data.ndim > len(given.shape) + 1 or any(a not in (1, b) for a, b in sizes):
        raise ValueError(
            f"{what} has samples of shape {data.shape[:-1]}, but the predictions have "
            f"{given.shape}. Give one row for all samples, or one for each."
        )
    return data


def _keys(
    other: Axes, own_dim: Hashable, given: Axes, dim: Hashable
) -> tuple[pd.Index, pd.Index] | None:
    """Return the labels by which two arrays' samples are matched, if they have any."""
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


def _coords_along(axes: Axes, dim: Hashable) -> dict[str, NDArray[np.generic]]:
    return {
        str(name).removeprefix("input_"): coord.to_numpy()
        for name, coord in axes.coords.variables.items()
        if coord.dims == (dim,) and not coord.chunks
    }

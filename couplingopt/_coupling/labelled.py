"""A problem's arguments, matched by name to its samples, classifiers and labels."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from .._base.arrays import Floats, Indices, Mask
from .._base.containers import Data, in_memory, plain_names, row_index, to_pandas
from .._base.messages import decoded, listing
from .._codes.code import Code
from .._codes.columns import Match, code_of_pairs, match_columns, resolve_code
from .._codes.names import Label, spellings
from .tables import Numbers, Table, align_samples, read_table, with_rows

# pairs_from_matrix records each pair's labels here, since names lose their type.
PAIR_COORDS = ("first_label", "second_label")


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
    def flipped(self) -> Mask:
        """Which of the code's classifiers came the other way round."""
        return self.match.flipped

    @property
    def values(self) -> Numbers:
        """The columns in the code's order."""
        data = self.table.data
        return data[..., self.match.order] if self.match.is_reordered else data

    @cached_property
    def column_code(self) -> Code:
        """The code with its rows arranged as the columns are, which spares a copy."""
        if not self.match.is_reordered and not self.flipped.any():
            return self.code
        rows, labels = np.argsort(self.match.order), self.code.labels
        names = [str(column) for column in self.table.columns or ()]
        if self.code.is_pairwise:
            pairs = self.code._structure.pairs
            pairs = np.where(self.flipped, pairs[::-1], pairs)
            return Code._of_pairs(pairs[:, rows], labels, names)
        signs = np.where(self.flipped, -1, 1).astype(np.int8)[:, None]
        return Code((self.code.matrix * signs)[rows], labels, names)

    def describe_sample(self, row: int) -> str:
        """Name a sample by its coordinates, or by its position where it has none."""
        position, parts = np.unravel_index(row, self.shape), []
        for dim, index in zip(self.dims, position, strict=True):
            labels = self.table.indexes.get(dim)
            value = index if labels is None else plain_names(labels[[index]])[0]
            shown = repr(str(value)) if isinstance(value, str) else str(value)
            parts.append(f"{dim} {shown}")
        return ", ".join(parts) or "sample 0"


def read_input(values: Data, code: Code | str) -> Input:
    """Take the labels off predictions, and match their columns to the code."""
    table = read_table(values, "classifier", "predictions")
    if isinstance(code, str) and code == "ovo":
        code = _recorded_pairs(values, table) or code
    n_columns = table.data.shape[-1]
    code = resolve_code(code, table.columns, n_columns)
    return Input(table, code, match_columns(code, table.columns, n_columns))


def _recorded_pairs(values: Data, table: Table) -> Code | None:
    if not isinstance(values, xr.DataArray) or not all(
        name in values.coords for name in ("classifier", *PAIR_COORDS)
    ):
        return None
    first, second = (plain_names(values[name].to_index()) for name in PAIR_COORDS)
    recorded = code_of_pairs(list(zip(first, second, strict=True)))
    # Renamed columns outrank the record.
    return recorded if list(recorded.names) == table.columns else None


def read_weights(weights: Data, given: Input, what: str = "weights") -> Numbers:
    """Return a number for each classifier, in the order of the predictions' columns."""
    shape = given.table.data.shape
    if isinstance(weights, xr.DataArray) and "classifier" not in weights.dims:
        weights = weights.expand_dims(classifier=shape[-1])
    table = read_table(weights, "classifier", what, masked=0)
    if not table.names_its_dims and table.data.ndim == len(shape):
        # A plain array is laid out as the predictions were.
        data = np.moveaxis(table.data, given.table.last_axis_was, -1)
        table = replace(table, data=data)
    if (n_columns := table.data.shape[-1]) != shape[-1]:
        raise ValueError(
            f"{what} has {n_columns} columns for {shape[-1]} classifiers. Give one "
            f"{what[:-1]} per classifier, or an array shaped like the predictions."
        )
    data = align_samples(table, given.table, what)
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
            f"The columns are not in the code's order, so unnamed {what} could follow "
            f"either. Name them, as in pd.Series({what}, index=code.names)."
        )
    return data


def read_by_label(values: Data, given: Input, what: str) -> Numbers:
    """Return a number for each label, in the code's order, to broadcast on samples."""
    table, labels = read_table(values, "label", what), given.code.labels
    data = align_samples(table, given.table, what)
    if data.shape[-1] != len(labels):
        raise ValueError(
            f"{what} has {data.shape[-1]} columns for {len(labels)} labels."
        )
    if table.columns is None:
        return data
    places = _find_labels(table.columns, labels)
    if sorted(places) == list(range(len(labels))):
        return data[..., np.argsort(places)]
    if table.columns != list(range(len(labels))):
        raise ValueError(
            f"{what} has the labels {listing(table.columns)}, but the code has "
            f"{listing(labels)}. Pass a plain array to match by position."
        )
    return data


def read_candidates(candidates: Data, given: Input) -> Numbers:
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
    return read_by_label(dense, given, "candidates")


def _find_labels(names: list[Label], labels: tuple[Label, ...]) -> list[int]:
    """Return each name's place among the labels, or −1.

    Files and most frames hold names as text only, so text may spell a label.
    """
    exact, spelt = {label: j for j, label in enumerate(labels)}, spellings(labels)
    known: dict[Label, int] = {**spelt, **exact}  # type: ignore[dict-item]
    return [known.get(name, known.get(decoded(name), -1)) for name in names]


def with_all_coords(result: xr.Dataset) -> xr.Dataset:
    """Restore the coordinates that a file could not mark, for a space in their name."""
    return result.set_coords([name for name in result.data_vars if " " in str(name)])


def read_probability(probability: Data, given: Input, what: str) -> Floats:
    """Return one vector per sample, in the order of the code's labels."""
    if isinstance(probability, xr.Dataset):
        probability = with_all_coords(probability)
        # A classifier's Dataset keeps the solver's own answer under the longer name.
        probability = probability.get("coupled_probability", probability["probability"])
    data = np.asarray(read_by_label(probability, given, what), float)
    return np.broadcast_to(data, (*given.shape, given.code.n_labels))


def read_outcomes(y: Data, given: Input) -> Indices:
    """Return the position, among the code's labels, of each sample's label: (n,)."""
    y, labels = in_memory(y), given.code.labels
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
    if isinstance(y, xr.DataArray):
        labelled = xr.DataArray(columns, y.coords, (*y.dims, "_last"))
        table = read_table(labelled, "_last", "y")
    elif isinstance(values, pd.Series):
        table = with_rows(
            columns, None, row_index(values if isinstance(y, Mapping) else y)
        )
    else:
        table = Table(columns, None, ())
    aligned = align_samples(table, given.table, "y")
    return np.broadcast_to(aligned[..., 0], given.shape).ravel()

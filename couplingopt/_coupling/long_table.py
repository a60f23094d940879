"""Reading a long table: its queries, their labels and their pairs, all numbered."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from .._base.arguments import check_flag, outside_unit_interval
from .._base.arrays import Floats, Indices, Mask, Selection
from .._base.containers import Data, plain_names, to_pandas
from .._base.messages import listing
from .._base.precision import LARGEST_LOGIT
from .._codes.code import Code
from .._engine.rule import Rule
from .candidates import equal_groups, places_among_equals, to_logits
from .plain_problem import Problem


@dataclass(frozen=True)
class Comparisons:
    """A checked table, sorted by ``cell``, which counts through each query's pairs."""

    queries: pd.Index | None
    names: pd.Index  # every distinct label
    sizes: Indices  # each query's number of labels
    labels: Indices  # those labels, query after query, as places in ``names``
    cell: Indices
    ends: Indices  # (2, rows): the places of a and b among their query's labels
    logits: Floats
    weights: Floats | None

    @cached_property
    def starts(self) -> Indices:
        """Where each query's rows start, and where the last one's end."""
        bounds = np.cumsum(np.append(0, self.sizes * (self.sizes - 1) // 2))
        return np.searchsorted(self.cell, bounds)

    @cached_property
    def first_label(self) -> Indices:
        """Where each query's labels start."""
        return np.cumsum(self.sizes) - self.sizes

    def by_size(self) -> Iterator[tuple[Indices, Indices]]:
        """Yield the queries of each size, and their labels' places as (n, size)."""
        for queries in equal_groups(self.sizes):
            slots = np.arange(self.sizes[queries[0]])
            yield queries, self.first_label[queries, None] + slots

    def rows_of(self, queries: Indices) -> tuple[Indices, Indices]:
        """Return some queries' rows, and for each its query's place among them."""
        first, counts = self.starts[queries], self.starts[queries + 1]
        counts -= first
        sample = np.repeat(np.arange(len(queries)), counts)
        shift = first - np.cumsum(counts) + counts
        return np.arange(len(sample)) + shift[sample], sample

    def problem(self, rule: Rule, query: int) -> Problem:
        """Return one query's problem, on the code of its own rows and labels."""
        own, first = slice(*self.starts[query : query + 2]), self.first_label[query]
        labels = self.names[self.labels[first : first + self.sizes[query]]].tolist()
        code = Code._of_pairs(self.ends[:, own], labels)
        weights = None if self.weights is None else self.weights[None, own]
        return Problem(self.logits[None, own], code, rule, True, weights)

    def forward(self, rows: Selection) -> Floats:
        """Return those rows' log-odds of the earlier label against the later."""
        logits = self.logits[rows]
        return np.where(self.ends[0, rows] < self.ends[1, rows], logits, -logits)

    @cached_property
    def answering(self) -> Floats:
        """Each row's weight, which is 0 if it abstains."""
        weights = 1.0 if self.weights is None else self.weights
        return np.where(np.isnan(self.logits), 0.0, weights)

    def less(self, bias: float) -> "Comparisons":
        """Subtract a number from every row's log-odds."""
        logits = self.logits.clip(-LARGEST_LOGIT, LARGEST_LOGIT)
        return replace(self, logits=logits - bias)

    def merged(self) -> "Comparisons":
        """Replace each pair's rows by their mean probability."""
        first = np.flatnonzero(places_among_equals(self.cell) == 0)
        odds = np.exp(self.forward(slice(None)).clip(-LARGEST_LOGIT, LARGEST_LOGIT))
        shares = np.nan_to_num([odds / (1 + odds), 1 / (1 + odds)])
        won, lost = np.add.reduceat(shares, first, axis=1)
        with np.errstate(invalid="ignore"):  # a pair with no answer stays NaN
            logits = np.log(won / lost)
        ends = np.sort(self.ends[:, first], axis=0)
        return replace(self, cell=self.cell[first], ends=ends, logits=logits)

    def describe(self, query: int) -> str:
        """Name a query for a message."""
        if self.queries is None:
            return "the only query"
        return f"query {plain_names(self.queries[[query]])[0]!r}"


def read_comparisons(
    table: Data,
    a: Hashable,
    b: Hashable,
    probability: Hashable,
    by: Hashable | Sequence[Hashable] | None,
    weight: Hashable | None,
    logits: bool,
) -> Comparisons:
    """Check a table's columns, and number its queries, labels and pairs."""
    check_flag("logits", logits)
    frame = table.to_dataframe() if isinstance(table, xr.Dataset) else to_pandas(table)
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"table must be a frame with named columns, not {type(table).__name__}. "
            "For an array of predictions, use couple."
        )
    query, queries = _queries(frame, by)
    # With each query's rows together, hashing its labels stays within the cache.
    together = _sorting(query)
    query = query[together]
    sides = [_column(frame, "a", a), _column(frame, "b", b)]
    gathered = (side.reset_index(drop=True).iloc[together] for side in sides)
    label, names = pd.factorize(pd.concat(gathered, ignore_index=True))
    label = label.reshape(2, -1)
    for side, own in zip(sides, label, strict=True):
        _refuse(side, own < 0, "Every row needs both of its labels.", together)
    advice = f"So is {a!r}; drop such rows."
    _refuse(sides[1], label[0] == label[1], advice, together)

    values = _numbers(column := _column(frame, "probability", probability))
    if not logits:
        advice = (
            "That is outside [0, 1]. For log-odds, pass logits=True; for percentages, "
            "divide by 100."
        )
        _refuse(column, outside_unit_interval(values), advice)
        values = to_logits(values)
    weights = None
    if weight is not None:
        weights = _numbers(column := _column(frame, "weight", weight))
        advice = "Weights must be finite and non-negative; 0 makes a row abstain."
        _refuse(column, ~((weights >= 0) & (weights < np.inf)), advice)

    # An entry is a label within a query.
    label += query * len(names)
    entry, entries = pd.factorize(label.ravel(), size_hint=len(names))
    del label
    owner, named = np.divmod(entries, max(len(names), 1))
    by_query, slot = np.argsort(owner, kind="stable"), np.empty(len(entries), np.int32)
    slot[by_query] = places_among_equals(owner[by_query])
    sizes, ends = np.bincount(owner), slot[entry].reshape(2, -1)
    del entry

    n_pairs, low = sizes * (sizes - 1) // 2, np.minimum(*ends)
    cell = low * (2 * sizes[query] - low - 3) // 2 + np.maximum(*ends) - 1
    cell += (np.cumsum(n_pairs) - n_pairs)[query]
    order = _sorting(cell)
    cell, values = cell[order], values[together][order]
    ends = ends if isinstance(order, slice) else ends.take(order, axis=1)
    weights = None if weights is None else weights[together][order]
    return Comparisons(
        queries, names, sizes, named[by_query], cell, ends, values, weights
    )


def _sorting(keys: Indices) -> Selection:
    """Return what sorts non-negative keys, with equal ones in their own order."""
    if not (keys[1:] < keys[:-1]).any():
        return slice(None)
    shift = len(keys).bit_length()
    if int(keys.max()).bit_length() + shift > 62:
        return np.argsort(keys, kind="stable")
    # NumPy sorts values several times as fast as it finds their stable order.
    return np.sort(keys << shift | np.arange(len(keys))) & (1 << shift) - 1


def _queries(
    frame: pd.DataFrame, by: Hashable | Sequence[Hashable] | None
) -> tuple[Indices, pd.Index | None]:
    if by is None:
        return np.zeros(len(frame), dtype=np.intp), None
    several = isinstance(by, list) or (
        isinstance(by, tuple) and by not in frame.columns
    )
    keys = [_column(frame, "by", name) for name in (by if several else [by])]  # type: ignore[union-attr]
    if not keys:
        return _queries(frame, None)
    for key in keys:
        _refuse(key, key.isna().to_numpy(), "Every row needs its query.")
    query, distinct = pd.factorize(keys[0])
    if len(keys) == 1:
        return query, distinct
    for key in keys[1:]:
        own, distinct = pd.factorize(key)
        query = pd.factorize(query * len(distinct) + own)[0]
    first = np.unique(query, return_index=True)[1]
    return query, pd.MultiIndex.from_arrays([key.iloc[first] for key in keys])


def _column(frame: pd.DataFrame, argument: str, name: object) -> pd.Series:
    if pd.api.types.is_hashable(name) and name is not None:
        if name in frame.columns and isinstance(column := frame[name], pd.Series):
            return column
        if name not in frame.columns and name in frame.index.names:
            return frame.index.get_level_values(name).to_series(frame.index)
    shown = repr(name) if pd.api.types.is_hashable(name) else type(name).__name__
    raise ValueError(
        f"{argument} must name one column of the table, not {shown}. The columns are "
        f"{listing(frame.columns)}."
    )


def _numbers(column: pd.Series) -> Floats:
    if column.dtype.kind in "cmM":
        _refuse(column, np.ones(len(column), dtype=bool), "That is not a real number.")
    if column.dtype.kind not in "biuf":
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        _refuse(
            column,
            (numbers.isna() & column.notna()).to_numpy(),
            "That is not a number.",
        )
        column = numbers
    return column.to_numpy(dtype=float, na_value=np.nan)


def _refuse(
    column: pd.Series, bad: Mask, advice: str, order: Selection = slice(None)
) -> None:
    """Name the first bad row, if any. ``bad`` runs through the rows in ``order``."""
    if bad.any():
        cell = column.iloc[[np.arange(len(column))[order][bad].min()]]
        row, value = plain_names(cell.index)[0], cell.tolist()[0]
        shown = "missing" if cell.isna().all() else repr(value)
        raise ValueError(f"In row {row!r}, {column.name!r} is {shown}. {advice}")

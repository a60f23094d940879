"""The one way in which rows are matched by their index.

Where two arguments both have row labels, their rows are matched by label. Where either
has none, they are matched by position. Labels that do not match are never passed over
in silence, nor is a position that could refer to either of two orders.
"""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from .arrays import Indices
from .containers import Data, in_memory, row_index, take
from .messages import listing, repeated, warn


class RowOrder(NamedTuple):
    """The order of a table's rows, to which further columns can be matched.

    Attributes
    ----------
    labels : pandas.Index or None
        The rows' labels, if any column had them.
    rivals : str or None
        Names two columns that came in different orders, either of which a column
        without labels might follow.
    """

    labels: pd.Index | None = None
    rivals: str | None = None

    def check_position(self, data: Data, what: str) -> None:
        """Refuse a column without labels, if its positions are ambiguous."""
        if self.rivals and pd.api.types.is_list_like(data) and row_index(data) is None:
            raise ValueError(
                f"{self.rivals} have the same index in different orders, and {what} "
                f"has no index, so it could follow either. Give {what} its index, or "
                "put all the arguments in one order."
            )

    def align(self, data: Data, what: str, *, strict: bool = True) -> Data:
        """Return ``data`` in memory, in this order; see :func:`match_rows`."""
        data = in_memory(data)
        self.check_position(data, what)
        if self.labels is None or (own := row_index(data)) is None:
            return data
        strict = strict or self.rivals is not None
        rows = match_rows(own, self.labels, what, "the model's rows", strict=strict)
        return data if rows is None else take(data, rows)


def align_columns(
    columns: dict[str, Data], *, leading: Collection[str] = (), strict: bool = True
) -> tuple[dict[str, Data], RowOrder]:
    """Put the named columns of one table in the order of the first that has labels.

    A column of another length is left as it is, for the caller to refuse: no row of a
    table is dropped or repeated to make it fit.

    Parameters
    ----------
    columns : dict
        Containers, lone values or None, by the names that messages give them.
    leading : collection of str
        The first few columns, which say what a row is. A column without labels
        follows their order. If the orders differ and these do not settle on one, such
        a column is refused.
    strict : bool, default True
        As for :func:`match_rows`.

    Returns
    -------
    columns : dict
        The same names, with the columns in memory.
    order : RowOrder
    """
    aligned = {name: in_memory(column) for name, column in columns.items()}
    by_index = _group_by_index(aligned)
    if not by_index:
        return aligned, RowOrder()
    (labels, [whose, *_]), *others = by_index
    if len(others) > 1:  # positions are no guide beside columns that are shuffled
        strict |= len({frozenset(index) for index, _ in by_index}) < len(by_index)
    rivals = None
    for own, names in others:
        if len(own) != len(labels):
            continue
        rows = match_rows(own, labels, names[0], whose, strict=strict, one_to_one=True)
        if rows is not None:
            aligned |= {name: take(aligned[name], rows) for name in names}
            if names[0] in leading or whose not in leading:
                rivals = rivals or f"{whose} and {names[0]}"
    order = RowOrder(labels, rivals)
    for name, column in aligned.items():
        order.check_position(column, name)
    return aligned, order


def match_rows(
    own: pd.Index,
    wanted: pd.Index,
    what: str,
    whose: str,
    *,
    strict: bool = True,
    one_to_one: bool = False,
) -> Indices | None:
    """Find each of the ``wanted`` labels among one's ``own``.

    Labels that have been through a file match the ones that they were.

    Parameters
    ----------
    own, wanted : pandas.Index
    what, whose : str
        The owners of the two indexes, for the message.
    strict : bool, default True
        If False, equally many rows with other labels are paired by position, with a
        warning. That is for the calls in which a release paired them so.
    one_to_one : bool, default False
        Whether equally many rows must all be used, as they must unless ``strict``.
        Otherwise one row may serve a label that ``wanted`` repeats.

    Returns
    -------
    ndarray or None
        The positions, or None if the rows stay as they are.
    """
    if (
        own.nlevels > 1
        and set(own.names) == set(wanted.names)
        and not repeated(own.names)
    ):
        own = own.reorder_levels(wanted.names)
    if _dtypes(own) == _dtypes(wanted) and own.equals(wanted):
        return None
    must_use_all = (one_to_one or not strict) and len(own) == len(wanted)
    fault = f"They have {own.nlevels} and {wanted.nlevels} levels."
    if own.nlevels == wanted.nlevels:
        ours, theirs = _comparable(own), _comparable(wanted)
        if ours.equals(theirs):
            return None
        if not ours.is_unique:
            fault = f"It repeats {listing(own[ours.duplicated()].unique(), 3)}."
        elif (rows := ours.get_indexer(theirs)).min(initial=0) < 0:
            fault = f"It lacks {listing(wanted[rows < 0].unique(), 3)}."
        elif must_use_all and not theirs.is_unique:
            twice = wanted[theirs.duplicated()].unique()
            fault = f"The latter repeats {listing(twice, 3)}."
        else:
            return rows
    mismatch = f"The index of {what} does not match that of {whose}. {fault}"
    cure = "Give both the same index, or pass a plain array to match by position."
    if strict or len(own) != len(wanted) or set(own) == set(wanted):
        raise ValueError(f"{mismatch} {cure}")
    warn(f"{mismatch} Their rows are paired by position, which may be wrong. {cure}")
    return None


def align_entries(data: Data, labels: pd.Index, what: str, whose: str) -> Data:
    """Put a pandas object with a row for each label in their order, if it uses any.

    Labels that match only in part give a warning, as in :func:`match_rows`.
    """
    if not isinstance(data, pd.Series | pd.DataFrame) or len(data) != len(labels):
        return data
    if data.index.equals(labels) or set(data.index).isdisjoint(labels):
        return data
    rows = match_rows(data.index, labels, what, whose, strict=False)
    return data if rows is None else data.iloc[rows]


def warn_if_indexes_differ(first: Data, second: Data, names: str, cure: str) -> None:
    """Warn of two columns that go by position, although their labels disagree."""
    ours, theirs = row_index(first), row_index(second)
    if ours is not None and theirs is not None and not ours.equals(theirs):
        warn(
            f"{names} have different indexes. They are paired by position, which may "
            f"be wrong. {cure}, or pass plain arrays."
        )


def _group_by_index(columns: dict[str, Data]) -> list[tuple[pd.Index, list[str]]]:
    """Return each distinct index, with the names of the columns that have it."""
    groups: list[tuple[pd.Index, list[str]]] = []
    for name, column in columns.items():
        if (own := row_index(column)) is None:
            continue
        for index, names in groups:
            if own.equals(index):
                names.append(name)
                break
        else:
            groups.append((own, [name]))
    return groups


def _dtypes(index: pd.Index) -> list[str]:
    return [str(level.dtype) for level in getattr(index, "levels", [index])]


def _comparable(index: pd.Index) -> pd.Index:
    from .coordinates import as_text, levels, storable  # classifiers need no xarray

    stored = (storable("row", level).to_numpy() for level in levels(index))
    plain = [as_text(level) if level.dtype.kind in "Oc" else level for level in stored]
    return pd.MultiIndex.from_arrays(plain) if plain[1:] else pd.Index(plain[0])

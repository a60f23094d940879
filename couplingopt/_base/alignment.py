"""The one way in which rows are matched by their index.

Where two arguments both have row labels, their rows are matched by label. Where either
has none, they are matched by position. Labels that do not match are never passed over
in silence.
"""

import pandas as pd

from .arrays import Indices
from .containers import Data, in_memory, row_index, take
from .coordinates import as_text, levels, storable
from .messages import listing, repeated, warn


def align(
    data: Data, index: pd.Index | None, what: str, whose: str, *, strict: bool = True
) -> Data:
    """Return ``data`` in memory, with its rows in the order of ``index``.

    The other arguments are those of :func:`match_rows`.
    """
    data = in_memory(data)
    own = None if index is None else row_index(data)
    rows = None if own is None else match_rows(own, index, what, whose, strict=strict)
    return data if rows is None else take(data, rows)


def align_columns(
    columns: dict[str, Data], *, strict: bool = True
) -> tuple[dict[str, Data], pd.Index | None]:
    """Put the named columns of one table in the order of the first that has labels.

    A column of another length is left as it is, for the caller to refuse: no row of a
    table is dropped to make it fit.

    Returns
    -------
    columns : dict
        The same names, with the columns in memory.
    index : pandas.Index or None
        The rows' labels, if any column has them.
    """
    aligned = {name: in_memory(column) for name, column in columns.items()}
    index, whose = None, ""
    for name, column in aligned.items():
        own = row_index(column)
        if index is None:
            index, whose = own, name
        elif own is not None and len(own) == len(index):
            aligned[name] = align(column, index, name, whose, strict=strict)
    return aligned, index


def match_rows(
    own: pd.Index, wanted: pd.Index, what: str, whose: str, *, strict: bool = True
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
    fault = f"They have {own.nlevels} and {wanted.nlevels} levels."
    if own.nlevels == wanted.nlevels:
        ours, theirs = _comparable(own), _comparable(wanted)
        if ours.equals(theirs):
            return None
        if not ours.is_unique:
            fault = f"It repeats {listing(own[ours.duplicated()].unique(), 3)}."
        elif (rows := ours.get_indexer(theirs)).min(initial=0) >= 0:
            return rows
        else:
            fault = f"It lacks {listing(wanted[rows < 0].unique(), 3)}."
    mismatch = f"The index of {what} does not match that of {whose}. {fault}"
    cure = "Give both the same index, or pass a plain array to match by position."
    if strict or len(own) != len(wanted) or set(own) == set(wanted):
        raise ValueError(f"{mismatch} {cure}")
    warn(f"{mismatch} Their rows are paired by position, which may be wrong. {cure}")
    return None


def _dtypes(index: pd.Index) -> list[str]:
    return [str(level.dtype) for level in getattr(index, "levels", [index])]


def _comparable(index: pd.Index) -> pd.Index:
    stored = (storable("row", level).to_numpy() for level in levels(index))
    plain = [as_text(level) if level.dtype.kind in "Oc" else level for level in stored]
    return pd.MultiIndex.from_arrays(plain) if plain[1:] else pd.Index(plain[0])

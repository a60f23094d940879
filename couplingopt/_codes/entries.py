"""Reading and checking the matrix and the names that a code is made from."""

from collections.abc import Iterable
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.containers import Data
from .._base.messages import decoded, listing, repeated
from .names import Label

MOST_ENTRIES = 2**29
TRANSPOSE_ADVICE = (
    "A code has one row per classifier and one column per label. If yours is labels "
    "× classifiers, as MATLAB's CodingMatrix and scikit-learn's code_book_ are, "
    "transpose it: Code(matrix.T)."
)


class Unlabelled(NamedTuple):
    """A table's entries, and the labels and names that it brought, if any."""

    entries: ArrayLike
    labels: list[Label] | None = None
    names: list[str] | None = None


def unlabel(matrix: Data) -> Unlabelled:
    """Split a DataArray or a frame into its entries, labels and names."""
    if type(matrix) is np.ndarray and not matrix.dtype.names:
        return Unlabelled(matrix)
    from .._base.containers import plain_names, to_pandas

    if set(getattr(matrix, "dims", ())) == {"classifier", "label"}:
        matrix = matrix.transpose("classifier", "label").to_pandas()
    matrix = to_pandas(matrix)
    if not hasattr(matrix, "columns"):
        return Unlabelled(matrix)
    names = plain_names(matrix.index)
    named = all(isinstance(name, str) for name in names)
    return Unlabelled(
        matrix.to_numpy(), plain_names(matrix.columns), names if named else None
    )


def check_size(n_classifiers: int, n_labels: int) -> None:
    """Refuse a code whose matrix would not fit in memory."""
    if isinstance(n_classifiers, Integral) and (
        int(n_classifiers) * n_labels > MOST_ENTRIES
    ):
        raise ValueError(
            f"A code of {n_classifiers:,} classifiers × {n_labels:,} labels is past "
            f"the limit of {MOST_ENTRIES:,} entries. Use fewer classifiers, as "
            "Code.one_vs_rest does, or BradleyTerry for a sparse set of pairs."
        )


def checked_matrix(
    matrix: ArrayLike, labels: tuple[Label, ...] | None
) -> NDArray[np.int8]:
    """Return the entries, if they make a code with these labels."""
    entries = np.asarray(matrix)
    if entries.ndim != 2 or not entries.size:
        raise ValueError(
            "A code's matrix must be classifiers × labels, with at least one row; "
            f"got the shape {entries.shape}."
        )
    stray = (entries != 1) & (entries != 0) & (entries != -1)
    if stray.any():
        row, column = np.argwhere(stray)[0]
        raise ValueError(
            f"A code holds only +1, 0 and -1, but row {row}, column {column} is "
            f"{entries[row].tolist()[column]!r}."
        )
    entries = entries.astype(np.int8, copy=False)
    if entries.min() >= 0:
        raise ValueError(
            "The code has only 0 and 1, but 0 means that a classifier ignores the "
            f"label. Convert it with 2 * matrix - 1. {TRANSPOSE_ADVICE}"
        )
    if labels is not None and len(labels) != entries.shape[1]:
        raise ValueError(
            f"There are {len(labels)} labels for {entries.shape[1]} columns. "
            f"{TRANSPOSE_ADVICE}"
        )
    one_sided = np.flatnonzero((entries.max(axis=1) < 1) | (entries.min(axis=1) > -1))
    if one_sided.size:
        raise ValueError(
            "Every classifier needs a +1 and a -1 label, but these rows lack one: "
            f"{listing(one_sided.tolist())}. Remove them. {TRANSPOSE_ADVICE}"
        )
    return entries


def listed_names(names: Iterable[object]) -> list[object]:
    """Return one name or a column of them as a list, with bytes as text."""
    if isinstance(names, str):
        return [names]
    column = names if hasattr(names, "__array__") else list(names)
    return [decoded(name) for name in np.asarray(column).tolist()]


def checked_names(names: Iterable[str], n_classifiers: int) -> tuple[str, ...]:
    """Return the names as text, if there is a distinct one for each classifier."""
    names = tuple(map(str, listed_names(names)))
    if len(names) != n_classifiers:
        raise ValueError(
            f"There are {len(names)} names for {n_classifiers} rows. {TRANSPOSE_ADVICE}"
        )
    if twice := repeated(names):
        raise ValueError(f"Names must be distinct; repeated: {listing(twice)}.")
    return names

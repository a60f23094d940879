"""Which training rows are copies of one another.

A copy on the far side of a fold gives a held-out row's label away, so copies belong
in one fold. Natural repeats, as of a few discrete features, do not: new rows will
repeat the training rows too, and folds that never saw a value would misjudge the model.
"""

import pickle
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import chdtri

from .._base.arrays import Floats, Indices, Mask
from .._base.containers import Data

NumericRows: TypeAlias = NDArray[np.generic] | sparse.csr_array

# Related features repeat more often than independent ones would: by up to this factor.
_DEPENDENCE = 20
# A list of a few values: hardly a row is alone, and each recurs this often on average.
_RECURRENCES = 5
_FEW = 0.1
# Whole numbers need fewer, if the counts' variance is about this share of their mean.
_DISCRETE_RECURRENCES, _POISSON_LIKE = 3, 0.7
# A long tail: a row this many times as common as usual, and this many different counts.
_POPULAR, _DEGREES = 8, 6
# Oversampling spreads its draws more unevenly than the test allows only this often.
_RARELY = 1e-4
_FEWEST_ORIGINALS = 5
_BLOCK_VALUES = 2**18


def find_copies(X: Data, y: Indices) -> Indices | None:
    """Return the number of the first row that each row copies, or None if none does.

    Rows where ``y`` is -1 are left out. They, and all originals, get their own number.
    """
    rows = np.flatnonzero(y >= 0)
    table, has_features = _as_table(X)
    _, first, kind, counts = np.unique(
        _row_keys(table)[rows],
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    if counts.max() == 1:
        return None
    mixed = np.bincount(kind, y[rows] != y[rows[first]][kind]) > 0
    distinct, label = table[rows[first]], y[rows[first]]
    copied = _could_be_copied(distinct, label, counts, mixed)
    if has_features and copied.any():
        copied &= ~_likely_by_chance(distinct, counts)
    copied |= _oversampled(kind, y[rows])[label] & (counts > 1)
    if not copied.any():
        return None
    original = np.arange(len(y))
    original[rows] = np.where(copied[kind], rows[first][kind], rows)
    return original


def _could_be_copied(
    distinct: NumericRows, label: Indices, counts: Indices, mixed: Mask
) -> Mask:
    """Tell which distinct rows may be copied, from their counts and mixed labels."""
    repeated, recurrences = counts > 1, counts.mean()
    evenly = np.bincount(counts)[2:].max() >= (1 - _FEW) * len(counts)
    if evenly and recurrences < len(counts):  # many rows, each as often: no accident
        return repeated
    # A copy keeps its label, and a new draw of the same values may not.
    drawn_afresh = mixed.sum() > _FEW * repeated.sum()
    few_values = recurrences >= _RECURRENCES and repeated.mean() > 1 - _FEW
    natural = _long_tailed(counts, label) or _drawn_from_a_list(distinct, counts)
    return repeated & ~(mixed | drawn_afresh | few_values | natural)


def _long_tailed(counts: Indices, label: Indices) -> bool:
    """Tell whether some label's rows recur as popular items do, which no copying gives.

    A few of them are far more common than the rest, and every degree lies between.
    """
    by_label = pd.Series(counts).groupby(label)
    popular = counts >= _POPULAR * by_label.transform("mean").to_numpy()
    share = pd.Series(counts * popular).groupby(label).sum() / by_label.sum()
    return bool(((share > _FEW) & (by_label.nunique() >= _DEGREES)).any())


def _drawn_from_a_list(distinct: NumericRows, counts: Indices) -> bool:
    """Tell whether rows of whole numbers recur often, and as unevenly as random draws.

    A bootstrap of several times the data's size looks the same, but is rarer.
    """
    often = counts.mean() >= _DISCRETE_RECURRENCES and (counts == 1).mean() <= 2 * _FEW
    if not (often and counts.var() >= _POISSON_LIKE * counts.mean()):
        return False
    return not any((cells.data % 1).any() for cells in _column_blocks(distinct))


def _oversampled(kind: Indices, y: Indices) -> Mask:
    """Tell which labels were filled up to another's size by drawing their own rows.

    That shows even where the features have few values: the other label hardly repeats
    a row, and these repeat each of theirs about equally often, as a Poisson count.
    """
    n_labels = y.max() + 1
    pairs, counts = np.unique(kind * n_labels + y, return_counts=True)
    label = pairs % n_labels
    n_rows, n_distinct = np.bincount(y), np.bincount(label).clip(1)
    full_size = n_distinct.max() / (1 - _FEW) >= n_rows.max()
    filled = (n_rows >= (1 - _FEW / 2) * n_rows.max()) & (n_rows >= 2 * n_distinct)
    extra = n_rows / n_distinct - 1
    squares = np.bincount(label, (counts - 1 - extra[label]) ** 2)
    even = squares <= extra * chdtri(n_distinct, _RARELY)
    return full_size & filled & even & (n_distinct >= _FEWEST_ORIGINALS)


def _likely_by_chance(distinct: NumericRows, counts: Indices) -> Mask:
    """Tell which distinct rows would recur as often if the features were independent.

    A column's background, which is zero or else a value that most rows have, counts
    as certain. That is exact for one-hot columns, which are far from independent.
    """
    n_rows = counts.sum()
    # The log of expected over observed repeats, which each feature can only lower.
    # A row's repeats raise the share of one of its values, and not of each of them.
    margin = np.full(len(counts), np.log(_DEPENDENCE * n_rows))
    for cells in _column_blocks(distinct):
        value, _ = pd.factorize(_cell_keys(cells.data, cells.col))
        own = counts[cells.row]
        alike = np.bincount(value, own)[value]
        without_zeros = np.bincount(cells.col, own)[cells.col] == n_rows
        log_share = np.log((alike - own + 1) / n_rows)
        log_share[without_zeros & (2 * alike > n_rows)] = 0
        margin += np.bincount(cells.row, log_share, len(counts))
        if (margin[counts > 1] < 0).all():
            break
    return margin >= 0


def _column_blocks(table: NumericRows) -> Iterator[sparse.coo_array]:
    """Yield the cells other than zero, some whole columns at a time."""
    if sparse.issparse(table):
        yield sparse.coo_array(table)
        return
    step = max(_BLOCK_VALUES // 8 // table.shape[0], 1)
    for start in range(0, table.shape[1], step):
        yield sparse.coo_array(table[:, start : start + step].astype(float))


def _row_keys(table: NumericRows) -> NDArray[np.uint64]:
    """Return a hash of each row."""
    n_rows, n_columns = table.shape
    keys = np.zeros(n_rows, np.uint64)
    if isinstance(table, sparse.csr_array):
        row = np.repeat(np.arange(n_rows), np.diff(table.indptr))
        np.add.at(keys, row, _cell_keys(table.data, table.indices))
        return keys
    step = max(_BLOCK_VALUES // max(n_columns, 1), 1)
    for start in range(0, n_rows, step):
        cells = _cell_keys(table[start : start + step], np.arange(n_columns))
        keys[start : start + step] = cells.sum(axis=1)
    return keys


def _cell_keys(values: NDArray[np.generic], columns: Indices) -> NDArray[np.uint64]:
    """Return a hash of each value with its column, blind to the last six digits.

    Copies that have been through a matrix product differ in those.
    """
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # -0 becomes 0
    bits += np.uint64(2**19)
    bits >>= np.uint64(20)
    bits += pd.util.hash_array(columns)
    return pd.util.hash_array(bits.ravel()).reshape(bits.shape)


def _as_table(X: Data) -> tuple[NumericRows, bool]:
    """Return the rows as numbers, and whether the columns are separate features."""
    if sparse.issparse(X):
        table = sparse.csr_array(X, dtype=float, copy=True)
        table.sum_duplicates()
        table.eliminate_zeros()
        return table, True
    if isinstance(X, list | tuple) and not _is_numeric_table(X):
        return _numbered(X)[:, None], False
    array = np.asarray(X)
    columns = array.reshape(len(array), -1)
    if array.dtype.kind in "biuf":
        return columns, True
    return np.column_stack([_numbered(each) for each in columns.T]), array.ndim > 1


def _is_numeric_table(rows: Data) -> bool:
    try:
        return np.asarray(rows[0]).dtype.kind in "biuf" and np.ndim(rows) > 0
    except ValueError:  # the rows differ in length
        return False


def _numbered(items: Iterable[object]) -> Floats:
    """Give equal items, of any type, the same number from 1 up."""
    values = np.fromiter(items, object)
    try:
        return pd.factorize(values, use_na_sentinel=False)[0] + 1.0
    except TypeError:  # token lists, dictionaries, graphs
        return _numbered(map(_content, values))


def _content(item: object) -> bytes | int:
    try:
        return pickle.dumps(item)
    except (pickle.PicklingError, TypeError, AttributeError):
        return id(item)

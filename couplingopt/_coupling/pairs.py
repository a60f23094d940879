"""One-vs-one predictions from a square table."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from .._base.arguments import check_flag
from .._base.arrays import Floats, Indices, Mask
from .._base.containers import Data, plain_names, row_index, to_pandas
from .._base.coordinates import copy_coords
from .._base.messages import listing, option, worded
from .._codes.code import Code
from .._codes.names import Label, as_labels, label_coord
from .._codes.structure import every_pair
from .labelled import PAIR_COORDS, as_numbers, read_array

# Leaves room for a table printed to three decimals.
_ROUNDING = 1.5e-3


def pairs_from_matrix(
    square: Data, labels: Iterable[Label] | None = None, *, average: bool = False
) -> xr.DataArray:
    """Turn a table of pairwise probabilities into one-vs-one predictions.

    Parameters
    ----------
    square : array_like, frame or DataArray of shape (..., K, K)
        Entry [i, j] is the probability of label i given i or j. The diagonal is
        ignored. Either triangle may be left empty, as NaN or all zeros; where both
        are given, [i, j] and [j, i] must add up to 1, unless ``average`` is set.
        A frame without an index may name its rows in one column of text.
    labels : sequence, optional
        By default the table's own labels, or 0 to K − 1. Its own labels in another
        order reorder it.
    average : bool, default False
        Take the mean of [i, j] and 1 − [j, i], which may then disagree. A judge's
        liking for whichever comes first then shrinks a lead, but cannot reverse it. In
        a table of 0 and 1 alone, a triangle of zeros is verdicts; only NaN is empty.

    Returns
    -------
    xarray.DataArray
        Predictions along ``classifier``, ready for ``couple(pairs, "ovo")``.

    Examples
    --------
    >>> import couplingopt as co
    >>> table = [[0, 0.9, 0.4], [0.1, 0, 0.7], [0.6, 0.3, 0]]
    >>> pairs = co.pairs_from_matrix(table, ["pear", "apple", "fig"])
    >>> pairs.to_series().to_dict()
    {'pear/apple': 0.9, 'pear/fig': 0.4, 'apple/fig': 0.7}
    """
    check_flag("average", average)
    if isinstance(frame := to_pandas(square), pd.DataFrame):
        square = _from_frame(frame, row_index(square))
    own_labels = None
    if isinstance(square, xr.DataArray) and square.ndim >= 2:
        square, own_labels = _align_axes(square)
    data = as_numbers(
        square.data if isinstance(square, xr.DataArray) else square, "square"
    )
    if data.ndim < 2 or data.shape[-1] != data.shape[-2]:
        raise ValueError(f"square must have the shape (..., K, K), not {data.shape}.")
    if isinstance(square, xr.DataArray):
        first_row = square.isel({square.dims[-2]: 0}, drop=True)
        _, axes = read_array(first_row, str(square.dims[-1]), "square")
    else:
        _, axes = read_array(data[..., 0, :], "label", "square")
    n_labels = data.shape[-1]
    chosen = as_labels(labels if labels is not None else own_labels or n_labels)
    if len(chosen) != n_labels:
        raise ValueError(f"There are {len(chosen)} labels for {n_labels} columns.")
    # Labels that are the table's own reorder it; any others rename it.
    stored = own_labels if own_labels and {*own_labels} == {*chosen} else chosen
    ends = every_pair(n_labels)
    places = np.array([stored.index(label) for label in chosen])
    pairs = xr.apply_ufunc(
        _merge_triangles,
        xr.DataArray(data, copy_coords(axes.coords), (*axes.dims, "_row", "_column")),
        kwargs={"labels": stored, "wanted": places[ends], "average": average},
        input_core_dims=[["_row", "_column"]],
        output_core_dims=[["classifier"]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={
            "output_sizes": {"classifier": len(ends[0])},
            "allow_rechunk": True,
        },
    )
    recorded = {
        name: label_coord(chosen, "classifier")[end]
        for name, end in zip(PAIR_COORDS, ends, strict=True)
    }
    names = list(Code.one_vs_one(chosen).names)
    return pairs.assign_coords(classifier=names, **recorded).rename("prediction")


def _from_frame(frame: pd.DataFrame, index: pd.Index | None) -> xr.DataArray:
    """Label a frame's rows. Without an index, a column may do it, as in a pivot."""
    if index is None:
        text = frame.select_dtypes(exclude=["number", "bool"]).dropna(axis=1, how="all")
        names = {str(name) for name in frame.columns[1:]}
        if text.shape[1] == 1:
            frame = frame.set_index(text.columns[0])
        elif (
            len(names)
            and names & set(frame.iloc[:, 0].astype(str))
            and (frame.shape[1] == len(frame) + 1)
        ):
            frame = frame.set_index(frame.columns[0])
    axes = {"row": frame.index.to_numpy(), "column": frame.columns.to_numpy()}
    return xr.DataArray(read_array(frame, "label", "square")[0], axes, tuple(axes))


def _align_axes(square: xr.DataArray) -> tuple[xr.DataArray, list[Label] | None]:
    """Give the rows and the columns the same labels, in the same order."""
    dims = square.dims[-2:]
    axes = [plain_names(square[dim].values) for dim in dims]
    default = [axis == list(range(len(axis))) for axis in axes]
    if all(default):
        return square, None
    texts = [[str(label) for label in axis] for axis in axes]
    if not set(texts[0]) & set(texts[1]):
        if any(default):
            return square, axes[default.index(False)]
        raise ValueError(
            f"The rows are {listing(axes[0])} but the columns are {listing(axes[1])}. "
            "Give both the same labels, or pass a plain array."
        )
    # A pivot of the pairs has no row for the last label, nor column for the first.
    union: dict[str, Label] = {}
    for text, label in zip(texts[0] + texts[1], axes[0] + axes[1], strict=True):
        union.setdefault(text, label)
    square = square.assign_coords(dict(zip(dims, texts, strict=True)))
    return square.reindex(dict.fromkeys(dims, np.array([*union]))), list(union.values())


def _is_padding(own: Floats, other: Floats, average: bool) -> Mask:
    """Tell whether a triangle has no nonzero entry, while the other has something."""
    # Beside hard verdicts, zeros can be a judge for whom the second always wins.
    filled = (other > 0) & (other < 1) if average else ~np.isnan(other)
    blank = ~np.nan_to_num(own).any(-1, keepdims=True)
    return np.asarray(blank & filled.any(-1, keepdims=True))


def _merge_triangles(
    square: Floats, labels: Sequence[Label], wanted: Indices, average: bool
) -> Floats:
    first, second = np.triu_indices(len(labels), 1)
    upper = square[..., first, second].astype(float)
    lower = square[..., second, first].astype(float)
    upper, lower = (
        np.where(_is_padding(own, other, average), np.nan, own)
        for own, other in ((upper, lower), (lower, upper))
    )
    if average:
        faulty = np.fmax(np.abs(upper - 0.5), np.abs(lower - 0.5)) > 0.5 + _ROUNDING
        fault = "are not both probabilities."
    else:
        faulty = np.abs(upper + lower - 1) > _ROUNDING
        fault = (
            "do not add up to 1. To take the mean of two orders, pass "
            f"{option('average', True)}."
        )
    if faulty.any():
        *sample, pair = at = tuple(np.argwhere(faulty)[0].tolist())
        i, j = labels[first[pair]], labels[second[pair]]
        raise ValueError(
            f"The entries [{i!r}, {j!r}] = {upper[at]:g} and [{j!r}, {i!r}] = "
            f"{lower[at]:g}{f' of sample {listing(sample)}' if sample else ''} {fault} "
            "For counts of wins, "
            + worded(python="pass wins / (wins + wins.T).", command="use rank.")
        )
    if average:
        both = ~np.isnan(upper + lower)
        upper, lower = (
            np.where(both, (own + (1 - other)) / 2, own)
            for own, other in ((upper, lower), (lower, upper))
        )
    whole = np.empty(square.shape)
    whole[..., first, second] = np.where(np.isnan(upper), 1 - lower, upper)
    whole[..., second, first] = np.where(np.isnan(lower), 1 - upper, lower)
    return whole[..., wanted[0], wanted[1]]

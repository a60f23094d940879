"""One-vs-one predictions from a square table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._base.messages import listing
from .._codes.code import Code
from .._codes.names import as_labels, label_array
from .labelled import PAIR_COORDS
from .tables import as_numbers, read_table

# Leaves room for a table printed to three decimals.
_ROUNDING = 1.5e-3


def pairs_from_matrix(square: Any, labels: Iterable[Any] | None = None) -> xr.DataArray:
    """Turn a table of pairwise probabilities into one-vs-one predictions.

    Parameters
    ----------
    square : array_like, DataFrame or DataArray of shape (..., K, K)
        Entry [i, j] is the probability of label i given i or j. The diagonal is
        ignored. Either triangle may be left empty, as NaN or all zeros; where both
        are given, [i, j] and [j, i] must add up to 1.
    labels : sequence, optional
        By default the table's own labels, or 0 to K − 1. Its own labels in another
        order reorder it.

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
    if isinstance(square, pd.DataFrame):
        numbers = read_table(square, "label", "square").data
        axes = {"row": square.index.to_numpy(), "column": square.columns.to_numpy()}
        square = xr.DataArray(numbers, axes, tuple(axes))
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
        table = read_table(first_row, str(square.dims[-1]), "square")
    else:
        table = read_table(data[..., 0, :], "label", "square")
    n_labels = data.shape[-1]
    chosen = as_labels(labels if labels is not None else own_labels or n_labels)
    if len(chosen) != n_labels:
        raise ValueError(f"There are {len(chosen)} labels for {n_labels} columns.")
    # Labels that are the table's own reorder it; any others rename it.
    stored = own_labels if own_labels and {*own_labels} == {*chosen} else chosen
    ends = np.triu_indices(n_labels, 1)
    places = np.array([stored.index(label) for label in chosen])
    pairs = xr.apply_ufunc(
        _merge_triangles,
        xr.DataArray(data, dims=(*table.dims, "_row", "_column"), coords=table.coords),
        kwargs={"labels": stored, "wanted": (places[ends[0]], places[ends[1]])},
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
        name: ("classifier", label_array(chosen)[end])
        for name, end in zip(PAIR_COORDS, ends, strict=True)
    }
    names = list(Code.one_vs_one(chosen).names)
    return pairs.assign_coords(classifier=names, **recorded).rename("prediction")


def _align_axes(square: xr.DataArray) -> tuple[xr.DataArray, Any]:
    """Give the rows and the columns the same labels, in the same order."""
    dims = square.dims[-2:]
    axes = [square[dim].values.tolist() for dim in dims]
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
    union: dict[str, Any] = {}
    for text, label in zip(texts[0] + texts[1], axes[0] + axes[1], strict=True):
        union.setdefault(text, label)
    square = square.assign_coords(dict(zip(dims, texts, strict=True)))
    return square.reindex(dict.fromkeys(dims, np.array([*union]))), list(union.values())


def _merge_triangles(square: Any, labels: Any, wanted: tuple[Any, Any]) -> Any:
    first, second = np.triu_indices(len(labels), 1)
    upper = square[..., first, second].astype(float)
    lower = square[..., second, first].astype(float)
    # A triangle without one nonzero entry is padding, if the other has any entry.
    no_upper, no_lower = (
        ~np.nan_to_num(own).any(-1, keepdims=True)
        & ~np.isnan(other).all(-1, keepdims=True)
        for own, other in ((upper, lower), (lower, upper))
    )
    upper = np.where(no_upper, np.nan, upper)
    lower = np.where(no_lower, np.nan, lower)
    if (clash := np.abs(upper + lower - 1) > _ROUNDING).any():
        *sample, pair = at = tuple(np.argwhere(clash)[0].tolist())
        i, j = labels[first[pair]], labels[second[pair]]
        raise ValueError(
            f"The entries [{i!r}, {j!r}] = {upper[at]:g} and [{j!r}, {i!r}] = "
            f"{lower[at]:g}{f' of sample {listing(sample)}' if sample else ''} do not "
            "add up to 1. For counts of wins, pass wins / (wins + wins.T)."
        )
    whole = np.empty(square.shape)
    whole[..., first, second] = np.where(np.isnan(upper), 1 - lower, upper)
    whole[..., second, first] = np.where(np.isnan(lower), 1 - upper, lower)
    return whole[..., wanted[0], wanted[1]]

"""One-vs-one predictions from a square table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ._code import Code
from ._labelled import PAIR_COORDS, is_lazy, read_table
from ._names import as_labels, label_array, listing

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
        By default the table's own labels, or 0 to K − 1.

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
    if np.ndim(square) < 2 or np.shape(square)[-1] != np.shape(square)[-2]:
        raise ValueError(f"square must have the shape (..., K, K): {np.shape(square)}.")
    if isinstance(square, pd.DataFrame):
        square = xr.DataArray(square.rename_axis(index="row", columns="column"))
    if isinstance(square, xr.DataArray):
        square, own_labels = _align_axes(square, labels)
        template = square.isel({square.dims[-2]: 0}, drop=True)
        table = read_table(template, str(square.dims[-1]), "square")
        data = (
            np.asarray(square, dtype=float) if not is_lazy(square.data) else square.data
        )
    else:
        data, own_labels = read_table(square, "label", "square").data, None
        table = read_table(data[..., 0, :], "label", "square")
    n_labels = data.shape[-1]
    chosen = as_labels(labels if labels is not None else own_labels or n_labels)
    if len(chosen) != n_labels:
        raise ValueError(f"There are {len(chosen)} labels for {n_labels} columns.")
    ends = np.triu_indices(n_labels, 1)
    pairs = xr.apply_ufunc(
        _merge_triangles,
        xr.DataArray(data, dims=(*table.dims, "_row", "_column"), coords=table.coords),
        kwargs={"labels": chosen},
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


def _align_axes(square: xr.DataArray, labels: Any) -> tuple[xr.DataArray, Any]:
    """Put rows and columns in one order: that of ``labels``, if they are its own."""
    axes = [dim for dim in square.dims[-2:] if dim in square.coords]
    named = {
        dim: own
        for dim in axes
        if (own := square[dim].values.tolist()) != list(range(len(own)))
    }
    if not named:
        return square, None
    first, *others = named.values()
    if others and set(map(str, others[0])) != set(map(str, first)):
        raise ValueError(
            f"The rows are {listing(first)} but the columns are {listing(others[0])}. "
            "Give both the same labels, or pass a plain array."
        )
    if labels is not None and set(as_labels(labels)) == set(first):
        first = list(as_labels(labels))
    order = {
        dim: pd.Index(map(str, named.get(dim, next(iter(named.values()))))).get_indexer(
            [str(label) for label in first]
        )
        for dim in square.dims[-2:]
    }
    return square.isel(order), first


def _merge_triangles(square: Any, labels: tuple[Any, ...]) -> Any:
    first, second = np.triu_indices(len(labels), 1)
    upper = square[..., first, second].astype(float)
    lower = square[..., second, first].astype(float)
    # Zeros are real predictions only where the other triangle agrees with them.
    no_lower = (lower == 0).all(axis=-1, keepdims=True) & ~np.isnan(upper)
    no_upper = (upper == 0).all(axis=-1, keepdims=True) & ~np.isnan(lower)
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
    return np.where(np.isnan(upper), 1 - lower, upper)

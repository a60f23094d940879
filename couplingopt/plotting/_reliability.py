"""The reliability curve."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._base.alignment import align_columns
from .._base.arrays import Floats, Indices
from .._base.containers import Data, as_column
from ._common import axes, label_positions, literal

_DIAGONAL = "couplingopt-diagonal"


def plot_reliability(
    y: ArrayLike,
    probability: Data,
    *,
    label: Hashable | None = None,
    labels: ArrayLike | None = None,
    n_bins: int = 10,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot how often the most probable label is right, against its probability.

    With ``label``, plot how often that one label is the true one, against its
    probability. Points above the diagonal mark probabilities that are too low.
    Call it again with the same ``ax`` to compare models.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The true labels.
    probability : array-like of shape (n_samples, n_labels), or Dataset
        The output of ``predict_proba`` or of :func:`couplingopt.couple`. With
        ``label``, that label's column is enough.
    label : label, optional
        The class whose curve to draw, against all the others.
    labels : array-like, optional
        Each column's label, such as a classifier's ``classes_``. By default those
        that ``probability`` carries, or else the sorted values of ``y``. Columns
        that are already named by these labels keep their names.
    n_bins : int, default 10
        The number of points. Each stands for about the same number of samples.
    name : str, optional
        The curve's name in the legend.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import couplingopt as co
    >>> probability = [[0.8, 0.2], [0.4, 0.6], [0.3, 0.7]]
    >>> ax = co.plotting.plot_reliability(["a", "a", "b"], probability, n_bins=2)
    >>> ax = co.plotting.plot_reliability(["a", "a", "b"], probability, label="b")
    """
    if n_bins < 1:
        raise ValueError(f"n_bins must be at least 1, not {n_bins}.")
    if label is not None and np.ndim(as_column(probability)) == 1:
        y = _on_rows_of(probability, y)
        y, probability, labels = _against_the_rest(y, probability, label, labels)
        values, truth, _ = _probabilities_and_truth(y, probability, labels)
        column: np.intp | Indices = np.intp(1)
    else:
        values, truth, labels = _probabilities_and_truth(y, probability, labels)
        column = values.argmax(axis=1) if label is None else _column_of(label, labels)
    confidence, correct = values[np.arange(len(values)), column], truth == column
    edges = np.quantile(confidence, np.linspace(0, 1, n_bins + 1)[1:-1])
    _, bins, counts = np.unique(
        np.searchsorted(edges, confidence), return_inverse=True, return_counts=True
    )

    ax = axes(ax, (5, 5))
    ax.plot(
        np.bincount(bins, confidence) / counts,
        np.bincount(bins, correct) / counts,
        marker="o",
        markersize=4,
        label=None if name is None else literal(name),
    )
    curves = [line for line in ax.lines if line.get_gid() != _DIAGONAL]
    if len(curves) == len(ax.lines):
        ax.axline((1, 1), slope=1, color="0.6", ls="--", lw=1, zorder=0, gid=_DIAGONAL)
    lowest, highest = min(*ax.dataLim.min, 0.9), 1.0
    if label is not None:  # a rare label's curve stays near zero
        lowest, highest = 0.0, max(np.max(line.get_xydata()) for line in curves) or 1.0
    margin = 0.05 * (highest - lowest)
    limits = (lowest - margin, highest + margin)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    if label is None:
        ax.set(xlabel="Probability of the predicted label", ylabel="Share correct")
    else:
        # Curves of several labels may share the axes.
        titles = {"", f"Probability of {literal(label)}"}
        subject = literal(label) if ax.get_xlabel() in titles else "the label"
        ax.set(xlabel=f"Probability of {subject}", ylabel="Observed share")
    if name is not None:
        ax.legend(loc="lower right", fontsize="small")
    return ax


def _on_rows_of(probability: Data, y: Data) -> Data:
    columns, _ = align_columns({"probability": probability, "y": y}, strict=False)
    return columns["y"]


def _against_the_rest(
    y: ArrayLike, probability: Data, label: Hashable, labels: ArrayLike | None
) -> tuple[Indices, Floats, list[int]]:
    """State one label's probabilities as a problem of two classes."""
    own = np.asarray(as_column(probability), dtype=float)
    labels = pd.unique(np.ravel(as_column(y))) if labels is None else labels
    is_label = label_positions(y, labels, len(own)) == _column_of(label, labels)
    return is_label.astype(np.intp), np.c_[1 - own, own], [0, 1]


def _column_of(label: Hashable, labels: ArrayLike) -> np.intp:
    known = np.asarray(labels).tolist()
    if label not in known:
        raise ValueError(f"label={label!r} is not among the labels {known}.")
    return np.intp(known.index(label))


def _probabilities_and_truth(
    y: ArrayLike, probability: Data, labels: ArrayLike | None
) -> tuple[Floats, Indices, ArrayLike]:
    """Return the rows that have probabilities, their true columns, and the labels."""
    carried: Data = None
    if isinstance(probability, xr.Dataset):
        probability = probability["probability"]
    if isinstance(probability, xr.DataArray) and "label" in probability.dims:
        probability = probability.transpose(..., "label")
        carried = probability["label"].values
    elif isinstance(probability, pd.DataFrame):
        carried = probability.columns
    y = _on_rows_of(probability, y)
    y, probability = as_column(y), as_column(probability)
    if carried is None and isinstance(probability, pd.DataFrame):
        # Other libraries name every column with text, which may or may not be a label.
        known = np.unique(np.asarray(y)) if labels is None else np.ravel(labels)
        by_text = {str(label): label for label in known.tolist()}
        if set(by_text) <= set(probability.columns):
            carried = np.array([by_text.get(c, c) for c in probability], dtype=object)
    values = np.asarray(probability, dtype=float)
    if values.ndim < 2:
        raise ValueError(
            "probability needs a row per sample and a column per label. For one "
            "label's column, name it with label=."
        )
    values = values.reshape(-1, values.shape[-1])

    if (values < -1e-6).any() or (values > 1 + 1e-6).any():
        raise ValueError("probability must lie in [0, 1]. Are these scores or logits?")
    # Columns that only count, as an array's do, may be given other labels.
    is_named = carried is not None and list(carried) != list(range(values.shape[1]))
    if labels is None:
        labels = np.unique(np.asarray(y)) if carried is None else carried
    elif is_named and set(np.ravel(labels)) == set(carried):
        labels = carried
    if np.size(labels) != values.shape[1]:
        raise ValueError(
            f"probability has {values.shape[1]} columns for {np.size(labels)} labels. "
            "Name each column's label with labels=, such as a classifier's classes_."
        )
    truth = label_positions(y, labels, len(values))
    is_complete = ~np.isnan(values).any(axis=1)
    if not is_complete.any():
        raise ValueError("probability has no complete row to plot.")
    return values[is_complete], truth[is_complete], labels

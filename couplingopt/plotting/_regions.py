"""A classifier's decision regions."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from .._base.arrays import Floats
from .._base.containers import Data, as_column
from ._common import axes, label_positions, literal

_GRID_POINTS = 250


def plot_decision_regions(
    classifier: Any, X: Data, y: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Colour the plane by the predicted label, paler where it is less probable.

    Parameters
    ----------
    classifier : fitted classifier
        Takes two features. Without ``predict_proba`` the colours are flat.
    X : array-like of shape (n_samples, 2)
        Points that set the extent of the plot.
    y : array-like of shape (n_samples,), optional
        Their labels. If given, the points are drawn.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import couplingopt as co
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0, 0], [1, 0], [0, 1]], ["a", "b", "c"]
    >>> ax = co.plotting.plot_decision_regions(LogisticRegression().fit(X, y), X, y)
    """
    X = as_column(X)
    points = np.asarray(X, dtype=float)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(
            f"Decision regions need two features, but X has shape {points.shape}. "
            "Fit the classifier on two columns, or on two principal components."
        )
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = 0.08 * np.where(high > low, high - low, 1.0)
    across, up = np.linspace(low - margin, high + margin, _GRID_POINTS).T
    grid: Any = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    if hasattr(classifier, "feature_names_in_"):
        names = list(classifier.feature_names_in_)
        drawn = X.columns if isinstance(X, pd.DataFrame) else names
        if set(drawn) != set(names):
            raise ValueError(f"X has the columns {list(drawn)}, not {names}.")
        grid = pd.DataFrame(grid, columns=drawn)[names]

    labels = np.asarray(classifier.classes_)
    if hasattr(classifier, "predict_proba"):
        probability = np.asarray(classifier.predict_proba(grid))
    else:
        probability = 1.0 * (classifier.predict(grid)[:, None] == labels)
    probability = probability.reshape(_GRID_POINTS, _GRID_POINTS, -1)
    colours = _label_colours(len(labels))
    winner = probability.argmax(axis=-1)
    certainty = (len(labels) * probability.max(axis=-1) - 1) / max(len(labels) - 1, 1)
    image = colours[winner]
    image[..., 3] = 0.08 + 0.42 * certainty.clip(0, 1)

    ax = axes(ax, (5.5, 4.8))
    extent = (across[0], across[-1], up[0], up[-1])
    ax.imshow(image, extent=extent, origin="lower", aspect="auto")
    for index in np.unique(winner):
        rivals = np.delete(probability, index, axis=-1).max(axis=-1, initial=0)
        lead = probability[..., index] - rivals
        if lead.min() < 0 < lead.max():
            ax.contour(across, up, lead, levels=[0], colors="0.25", linewidths=0.7)
    if y is not None:
        truth = label_positions(y, labels, len(points))
        first, second = points.T
        ax.scatter(first, second, 16, colours[truth], edgecolors="0.15", lw=0.4)
    ax.legend(
        [Patch(color=colour) for colour in colours],
        [literal(label) for label in labels],
        fontsize="small",
        ncols=-(-len(labels) // 10),
    )
    if isinstance(X, pd.DataFrame):
        ax.set(xlabel=literal(X.columns[0]), ylabel=literal(X.columns[1]))
    return ax


def _label_colours(count: int) -> Floats:
    if count <= 10:
        return to_rgba_array([f"C{index}" for index in range(count)])
    return plt.get_cmap("turbo")(np.linspace(0, 1, count))

"""Plots of predictions, solvers, codes and ratings.

Each function draws on ``ax``, or on a new figure, and returns the axes. They need
matplotlib, which the ``plot`` extra installs.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from ._base.columns import check_aligned

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.colors import ListedColormap, to_rgba_array
    from matplotlib.patches import Patch
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError(
        "Plots need matplotlib. Install couplingopt with its 'plot' extra "
        '(pip install ".[plot]" in its folder), or run: pip install matplotlib'
    ) from error

if TYPE_CHECKING:
    from ._codes.code import Code

__all__ = [
    "plot_code",
    "plot_convergence",
    "plot_decision_regions",
    "plot_reliability",
    "plot_strengths",
]

_MAX_TICKS = 60
_GRID_POINTS = 250
_DIAGONAL = "couplingopt-diagonal"


def plot_reliability(
    y: ArrayLike,
    probability: Any,
    *,
    labels: ArrayLike | None = None,
    n_bins: int = 10,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot how often the most probable label is right, against its probability.

    Points above the diagonal are underconfident and points below it overconfident.
    Call it again with the same ``ax`` to compare models.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The true labels.
    probability : array-like of shape (n_samples, n_labels), or Dataset
        The output of ``predict_proba`` or of :func:`couplingopt.couple`.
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
    """
    if n_bins < 1:
        raise ValueError(f"n_bins must be at least 1, not {n_bins}.")
    values, truth = _probabilities_and_truth(y, probability, labels)
    confidence = values.max(axis=1)
    correct = values.argmax(axis=1) == truth
    edges = np.quantile(confidence, np.linspace(0, 1, n_bins + 1)[1:-1])
    _, bins, counts = np.unique(
        np.searchsorted(edges, confidence), return_inverse=True, return_counts=True
    )

    ax = _axes(ax, (5, 5))
    ax.plot(
        np.bincount(bins, confidence) / counts,
        np.bincount(bins, correct) / counts,
        marker="o",
        markersize=4,
        label=None if name is None else _literal(name),
    )
    if not any(line.get_gid() == _DIAGONAL for line in ax.lines):
        ax.axline((1, 1), slope=1, color="0.6", ls="--", lw=1, zorder=0, gid=_DIAGONAL)
    lowest = min(ax.dataLim.x0, ax.dataLim.y0, 0.9)
    margin = 0.05 * (1 - lowest)
    limits = (lowest - margin, 1 + margin)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    ax.set(xlabel="Probability of the predicted label", ylabel="Share correct")
    if name is not None:
        ax.legend(loc="lower right", fontsize="small")
    return ax


def plot_decision_regions(
    classifier: Any, X: ArrayLike, y: ArrayLike | None = None, *, ax: Axes | None = None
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

    ax = _axes(ax, (5.5, 4.8))
    extent = (across[0], across[-1], up[0], up[-1])
    ax.imshow(image, extent=extent, origin="lower", aspect="auto")
    for index in np.unique(winner):
        rivals = np.delete(probability, index, axis=-1).max(axis=-1, initial=0)
        lead = probability[..., index] - rivals
        if lead.min() < 0 < lead.max():
            ax.contour(across, up, lead, levels=[0], colors="0.25", linewidths=0.7)
    if y is not None:
        truth = _positions(y, labels, len(points))
        first, second = points.T
        ax.scatter(first, second, 16, colours[truth], edgecolors="0.15", lw=0.4)
    ax.legend(
        [Patch(color=colour) for colour in colours],
        [_literal(label) for label in labels],
        fontsize="small",
        ncols=-(-len(labels) // 10),
    )
    if isinstance(X, pd.DataFrame):
        ax.set(xlabel=_literal(X.columns[0]), ylabel=_literal(X.columns[1]))
    return ax


def plot_convergence(
    results: xr.Dataset | Iterable[xr.Dataset] | Mapping[str, xr.Dataset],
    *,
    sample: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot how far each solver is from the minimum, iteration by iteration.

    The curves show the proven ``gap``. If a result has none, as on a problem that
    is not convex, all show the loss above the lowest that any of them reached.

    Parameters
    ----------
    results : Dataset, or a sequence or mapping of them
        Results of ``CouplingProblem.solve(history=True)``. A curve is named by its
        key in the mapping, or else by its solver.
    sample : int, default 0
        The position of the sample to show, counted over all sample dimensions.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import couplingopt as co
    >>> problem = co.CouplingProblem([[0.9, 0.6, 0.1]], "ovr")
    >>> results = [problem.solve(solver, history=True) for solver in ("em", "mm")]
    >>> ax = co.plotting.plot_convergence(results)
    """
    if isinstance(results, xr.Dataset):
        results = [results]
    if isinstance(results, Mapping):
        named = list(results.items())
    else:
        named = [(str(result["solver"].values.flat[0]), result) for result in results]
    if not named or any("loss_history" not in result for _, result in named):
        raise ValueError("Give results of CouplingProblem.solve(history=True).")

    curves = [_history(result["gap_history"], sample) for _, result in named]
    quantity = "Gap (proven bound on the excess loss)"
    if not all(np.isfinite(curve).any() for curve in curves):
        losses = [_history(result["loss_history"], sample) for _, result in named]
        lowest = np.fmin.reduce(np.concatenate(losses), initial=np.inf)
        curves = [loss - lowest for loss in losses]
        quantity = "Loss above the lowest found"

    ax = _axes(ax, (6, 4))
    for (name, result), curve in zip(named, curves, strict=True):
        # An exact zero has no place on a log scale, so it is drawn at rounding level.
        ax.semilogy(
            result["iteration"].values,
            np.maximum(curve, 1e-16),
            marker="o" if np.isfinite(curve).sum() <= 40 else "",
            markersize=3,
            label=_literal(name),
        )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Iteration", ylabel=quantity)
    ax.legend()
    return ax


def plot_code(code: Code, *, ax: Axes | None = None) -> Axes:
    """Draw a code's matrix: a row for each classifier and a column for each label.

    Parameters
    ----------
    code : Code
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import couplingopt as co
    >>> ax = co.plotting.plot_code(co.Code.one_vs_one(["pear", "apple", "fig"]))
    """
    n_rows, n_labels = code.matrix.shape
    colours = {"−1 side": "#ef8a62", "not involved": "#f2f2f2", "+1 side": "#2166ac"}
    ax = _axes(ax, (min(4 + 0.3 * n_labels, 14), min(1.8 + 0.2 * n_rows, 12)))
    ax.pcolormesh(
        np.arange(n_labels + 1) - 0.5,
        np.arange(n_rows + 1) - 0.5,
        code.matrix,
        cmap=ListedColormap(list(colours.values())),
        vmin=-1,
        vmax=1,
        edgecolors="white" if max(n_rows, n_labels) <= _MAX_TICKS else "none",
        linewidth=0.5,
    )
    if n_labels <= _MAX_TICKS:
        labels = [_literal(label) for label in code.labels]
        ax.set_xticks(
            range(n_labels), labels, rotation=90 * (len("".join(labels)) > 30)
        )
    if n_rows <= _MAX_TICKS and max(map(len, code.names)) <= 32:
        ax.set_yticks(range(n_rows), map(_literal, code.names), fontsize="small")
    else:
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Label", ylabel="Classifier", ylim=(n_rows - 0.5, -0.5))
    ax.legend(
        handles=[Patch(color=colours[side], label=side) for side in reversed(colours)],
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
    )
    return ax


def plot_strengths(
    results: Any, *, alpha: float = 0.05, max_players: int = 50, ax: Axes | None = None
) -> Axes:
    """Plot log-strengths with confidence intervals, the strongest player on top.

    A strength of zero has no logarithm, and is an arrow at the left edge.

    Parameters
    ----------
    results : BradleyTerryResults
    alpha : float, default 0.05
        The intervals cover with probability ``1 - alpha``.
    max_players : int, default 50
        With more players, only this many of the strongest are shown.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import couplingopt as co
    >>> model = co.BradleyTerry(["a", "a", "b"], ["b", "c", "c"], [6, 7, 5], [3, 2, 4])
    >>> ax = co.plotting.plot_strengths(model.fit())
    """
    if max_players < 1:
        raise ValueError(f"max_players must be at least 1, not {max_players}.")
    everyone = np.asarray(results.params, dtype=float)
    shown = np.argsort(-everyone, kind="stable")[:max_players]
    estimate = everyone[shown]
    lower, upper = np.asarray(results.conf_int(alpha=alpha), dtype=float)[shown].T
    rows = np.arange(len(shown))
    zero = np.isneginf(estimate)

    ax = _axes(ax, (6, 1.4 + 0.24 * len(rows)))
    (dots,) = ax.plot(estimate[~zero], rows[~zero], "o", markersize=5)
    ax.hlines(rows[~zero], lower[~zero], upper[~zero], color=dots.get_color())
    if zero.any():
        edge = np.full(zero.sum(), 0.02)
        along_edge = ax.get_yaxis_transform()
        ax.plot(
            edge, rows[zero], "<", c="0.4", transform=along_edge, label="strength 0"
        )
        ax.legend(loc="lower right")
    ax.set_yticks(rows, [_literal(player) for player in results.params.index[shown]])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel(f"Log-strength, with {100 * (1 - alpha):g}% interval")
    if len(shown) < len(everyone):
        ax.set_title(f"The strongest {len(shown)} of {len(everyone):,} players")
    ax.grid(axis="x", color="0.9")
    ax.set_axisbelow(True)
    return ax


def _axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def _literal(label: object) -> str:
    """Keep matplotlib from reading a label with dollar signs as mathematics."""
    return str(label).replace("$", r"\$")


def _label_colours(count: int) -> NDArray[np.float64]:
    if count <= 10:
        return to_rgba_array([f"C{index}" for index in range(count)])
    return plt.get_cmap("turbo")(np.linspace(0, 1, count))


def _positions(y: ArrayLike, labels: ArrayLike, n_samples: int) -> NDArray[np.intp]:
    """Return the position of each of ``y`` among ``labels``."""
    y = np.ravel(y)
    if len(y) != n_samples:
        raise ValueError(f"y has {len(y)} labels for {n_samples} samples.")
    positions = pd.Index(np.asarray(labels)).get_indexer(y)
    if (positions < 0).any():
        raise ValueError(
            f"y holds {y[positions < 0].tolist()[0]!r}, which is not among the labels "
            f"{np.asarray(labels).tolist()}."
        )
    return positions


def _probabilities_and_truth(
    y: ArrayLike, probability: Any, labels: ArrayLike | None
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Return the rows that have probabilities, and the true column of each."""
    carried: Any = None
    if isinstance(probability, xr.Dataset):
        probability = probability["probability"]
    if isinstance(probability, xr.DataArray) and "label" in probability.dims:
        probability = probability.transpose(..., "label")
        carried = probability["label"].values
    elif isinstance(probability, pd.DataFrame):
        carried = probability.columns
        check_aligned(y=y, probability=probability)
    values = np.asarray(probability, dtype=float)
    if values.ndim < 2:
        raise ValueError("probability needs a row per sample and a column per label.")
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
    truth = _positions(y, labels, len(values))
    known = ~np.isnan(values).any(axis=1)
    if not known.any():
        raise ValueError("probability has no complete row to plot.")
    return values[known], truth[known]


def _history(history: xr.DataArray, sample: int) -> NDArray[np.float64]:
    rows = history.transpose(..., "iteration").values
    rows = rows.reshape(-1, rows.shape[-1])
    if not -len(rows) <= sample < len(rows):
        raise ValueError(f"sample must be below {len(rows)}, not {sample}.")
    return rows[sample]

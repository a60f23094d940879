"""Plots of predictions, solvers, codes and ratings.

Each function draws on ``ax``, or on a new figure, and returns the axes. They need
matplotlib, which the ``plot`` extra installs.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ._base.alignment import align_columns
from ._base.arguments import outside_unit_interval
from ._base.arrays import Floats, Indices
from ._base.containers import Data, as_column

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
    from ._games.results import BradleyTerryResults

__all__ = [
    "plot_code",
    "plot_convergence",
    "plot_decision_regions",
    "plot_reliability",
    "plot_strengths",
]

_DIAGONAL = "couplingopt-diagonal"
_GRID_POINTS = 250
_MAX_TICKS = 60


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

    ax = _axes(ax, (5, 5))
    ax.plot(
        np.bincount(bins, confidence) / counts,
        np.bincount(bins, correct) / counts,
        marker="o",
        markersize=4,
        label=None if name is None else _literal(name),
    )
    curves = [line for line in ax.lines if line.get_gid() != _DIAGONAL]
    if len(curves) == len(ax.lines):
        ax.axline((1, 1), slope=1, color="0.6", ls="--", lw=1, zorder=0, gid=_DIAGONAL)
    lowest, highest = min(*ax.dataLim.min, 0.9), 1.0
    if label is not None:  # a rare label's curve stays near zero
        points = np.vstack([line.get_xydata() for line in curves])
        lowest, highest = 0.0, points.max() or 1.0
    margin = 0.05 * (highest - lowest)
    limits = (lowest - margin, highest + margin)
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    if label is None:
        ax.set(xlabel="Probability of the predicted label", ylabel="Share correct")
    else:
        # Curves of several labels may share the axes.
        titles = {"", f"Probability of {_literal(label)}"}
        subject = _literal(label) if ax.get_xlabel() in titles else "the label"
        ax.set(xlabel=f"Probability of {subject}", ylabel="Observed share")
    if name is not None:
        ax.legend(loc="lower right", fontsize="small")
    return ax


def _on_rows_of(table: Data, y: Data, name: str = "probability") -> Data:
    """Return ``y`` in the order of a table's index, if both have one."""
    columns, _ = align_columns({name: table, "y": y}, strict=False)
    return columns["y"]


def _against_the_rest(
    y: ArrayLike, probability: Data, label: Hashable, labels: ArrayLike | None
) -> tuple[Indices, Floats, list[int]]:
    """State one label's probabilities as a problem of two classes."""
    own = np.asarray(as_column(probability), dtype=float)
    labels = pd.unique(np.ravel(as_column(y))) if labels is None else labels
    is_label = _label_positions(y, labels, len(own)) == _column_of(label, labels)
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

    if outside_unit_interval(values).any():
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
    truth = _label_positions(y, labels, len(values))
    is_complete = ~np.isnan(values).any(axis=1)
    if not is_complete.any():
        raise ValueError("probability has no complete row to plot.")
    return values[is_complete], truth[is_complete], labels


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
    X, y = as_column(X), _on_rows_of(X, y, "X")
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
        truth = _label_positions(y, labels, len(points))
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


def _label_colours(count: int) -> Floats:
    if count <= 10:
        return to_rgba_array([f"C{index}" for index in range(count)])
    return plt.get_cmap("turbo")(np.linspace(0, 1, count))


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


def _history(history: xr.DataArray, sample: int) -> Floats:
    rows = history.transpose(..., "iteration").values
    rows = rows.reshape(-1, rows.shape[-1])
    if not -len(rows) <= sample < len(rows):
        raise ValueError(f"sample must be below {len(rows)}, not {sample}.")
    return rows[sample]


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
    results: BradleyTerryResults,
    *,
    scale: str = "log",
    ranks: bool = False,
    alpha: float = 0.05,
    max_players: int = 50,
    ax: Axes | None = None,
) -> Axes:
    """Plot ratings with confidence intervals, the strongest player on top.

    A strength of zero has no logarithm, and is an arrow at the left edge.

    Parameters
    ----------
    results : BradleyTerryResults
    scale : {"log", "elo"}, default "log"
        As in the results' ``leaderboard``.
    ranks : bool, default False
        Write each player's interval of ranks on the right. These intervals hold for
        all players at once.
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
    >>> ax = co.plotting.plot_strengths(model.fit(), scale="elo", ranks=True)
    """
    if max_players < 1:
        raise ValueError(f"max_players must be at least 1, not {max_players}.")
    everyone = (
        results.leaderboard(scale, alpha) if ranks else results._ratings(scale, alpha)
    )
    shown = everyone.sort_values("rating", ascending=False, kind="stable").head(
        max_players
    )
    estimate, lower, upper = shown[["rating", "lower", "upper"]].to_numpy().T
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
    ax.set_yticks(rows, [_literal(player) for player in shown.index])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    level = f"{100 * (1 - alpha):g}%"
    quantity = "Elo rating" if scale == "elo" else "Log-strength"
    ax.set_xlabel(f"{quantity}, with {level} interval")
    if ranks:
        ends = zip(shown["best_rank"], shown["worst_rank"], strict=True)
        right = ax.secondary_yaxis("right")
        right.set_yticks(rows, [f"{a}" if a == b else f"{a}–{b}" for a, b in ends])
        right.set_ylabel(f"Rank ({level} for all at once)")
    if len(shown) < len(everyone):
        ax.set_title(f"The strongest {len(shown)} of {len(everyone):,} players")
    ax.grid(axis="x", color="0.9")
    ax.set_axisbelow(True)
    return ax


def _axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """Return the given axes, or those of a new figure."""
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def _literal(label: object) -> str:
    """Keep matplotlib from reading a label with dollar signs as mathematics."""
    return str(label).replace("$", r"\$")


def _label_positions(y: ArrayLike, labels: ArrayLike, n_samples: int) -> Indices:
    """Return the position of each of ``y`` among ``labels``."""
    y = np.ravel(as_column(y))
    if len(y) != n_samples:
        raise ValueError(f"y has {len(y)} labels for {n_samples} samples.")
    positions = pd.Index(np.asarray(labels)).get_indexer(y)
    if (positions < 0).any():
        raise ValueError(
            f"y holds {y[positions < 0].tolist()[0]!r}, which is not among the labels "
            f"{np.asarray(labels).tolist()}."
        )
    return positions

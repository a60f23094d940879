"""Plots of a coupling problem: its code, and its solvers' progress."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from .._base.arrays import Floats
from ._common import axes, literal

if TYPE_CHECKING:
    from .._codes.code import Code

_MAX_TICKS = 60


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

    ax = axes(ax, (6, 4))
    for (name, result), curve in zip(named, curves, strict=True):
        # An exact zero has no place on a log scale, so it is drawn at rounding level.
        ax.semilogy(
            result["iteration"].values,
            np.maximum(curve, 1e-16),
            marker="o" if np.isfinite(curve).sum() <= 40 else "",
            markersize=3,
            label=literal(name),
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
    ax = axes(ax, (min(4 + 0.3 * n_labels, 14), min(1.8 + 0.2 * n_rows, 12)))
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
        labels = [literal(label) for label in code.labels]
        ax.set_xticks(
            range(n_labels), labels, rotation=90 * (len("".join(labels)) > 30)
        )
    if n_rows <= _MAX_TICKS and max(map(len, code.names)) <= 32:
        ax.set_yticks(range(n_rows), map(literal, code.names), fontsize="small")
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


def _history(history: xr.DataArray, sample: int) -> Floats:
    rows = history.transpose(..., "iteration").values
    rows = rows.reshape(-1, rows.shape[-1])
    if not -len(rows) <= sample < len(rows):
        raise ValueError(f"sample must be below {len(rows)}, not {sample}.")
    return rows[sample]

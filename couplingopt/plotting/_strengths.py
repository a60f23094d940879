"""The ratings of a Bradley-Terry fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from ._common import axes, literal

if TYPE_CHECKING:
    from .._games.results import BradleyTerryResults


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

    ax = axes(ax, (6, 1.4 + 0.24 * len(rows)))
    (dots,) = ax.plot(estimate[~zero], rows[~zero], "o", markersize=5)
    ax.hlines(rows[~zero], lower[~zero], upper[~zero], color=dots.get_color())
    if zero.any():
        edge = np.full(zero.sum(), 0.02)
        along_edge = ax.get_yaxis_transform()
        ax.plot(
            edge, rows[zero], "<", c="0.4", transform=along_edge, label="strength 0"
        )
        ax.legend(loc="lower right")
    ax.set_yticks(rows, [literal(player) for player in shown.index])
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

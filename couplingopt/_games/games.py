"""The checked results, with one row per distinct fixture."""

from collections.abc import Iterator, ValuesView
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .sides import Name, read_sides, row_error


class Games(NamedTuple):
    """Fixtures that were played, with teams as in `Sides`.

    A draw is already half a win each way, and the home side, if any, is ``a``.
    """

    players: list[Name]
    starts: np.ndarray
    members: np.ndarray
    a: np.ndarray
    b: np.ndarray
    at_home: np.ndarray
    wins_a: np.ndarray
    wins_b: np.ndarray

    @property
    def n_players(self) -> int:
        return len(self.players)

    @property
    def n_teams(self) -> int:
        return len(self.starts) - 1

    @property
    def has_teams(self) -> bool:
        return len(self.members) > self.n_teams

    @property
    def has_home(self) -> bool:
        return bool(self.at_home.any())

    @property
    def owner(self) -> np.ndarray:
        """The team of each entry of ``members``."""
        return np.repeat(np.arange(self.n_teams), np.diff(self.starts))

    def team_totals(self, for_a: np.ndarray, for_b: np.ndarray) -> np.ndarray:
        """Add up, by team, a value for each side of each fixture."""
        return np.bincount(self.a, for_a, self.n_teams) + np.bincount(
            self.b, for_b, self.n_teams
        )

    def victories(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the winner, the loser and the winner's ground of each result seen."""
        won, lost = np.flatnonzero(self.wins_a > 0), np.flatnonzero(self.wins_b > 0)
        ground = self.at_home.astype(np.int8)
        return (
            np.r_[self.a[won], self.b[lost]],
            np.r_[self.b[won], self.a[lost]],
            np.r_[ground[won], -ground[lost]],
        )


def read_table(
    side_a: Any, side_b: Any, wins_a: Any, wins_b: Any, draws: Any, home: Any
) -> Games:
    """Check the columns of a results table and merge its repeated fixtures."""
    check_aligned(
        side_a=side_a,
        side_b=side_b,
        wins_a=wins_a,
        wins_b=wins_b,
        draws=draws,
        home=home,
    )
    others = [wins_a, wins_b, draws, home]
    players, starts, members, a, b = read_sides(side_a, side_b, others)
    won = _read_counts(wins_a, "wins_a", len(a))
    lost = _read_counts(wins_b, "wins_b", len(a))
    if draws is not None:
        halves = _read_counts(draws, "draws", len(a)) / 2
        won, lost = won + halves, lost + halves
    ground = read_home(home, len(a))

    swap = (ground < 0) | ((ground == 0) & (a > b))
    n_teams = len(starts) - 1
    first = a + swap * (b - a)
    pair = first.astype(np.int64) * n_teams + (a + b - first)
    fixture, keys = pd.factorize(2 * pair + (ground != 0))
    cells = 2 * fixture + swap
    totals = np.bincount(cells, won, 2 * len(keys))
    totals += np.bincount(cells ^ 1, lost, 2 * len(keys))
    won, lost = totals[::2], totals[1::2]
    played = (won > 0) | (lost > 0)
    if not played.any():
        raise ValueError("There are no games: give a row with a win or a draw.")
    if max(won.max(), lost.max()) > 1e250:
        raise ValueError("Counts above 1e250 would overflow. Scale them all down.")
    pair, at_home = np.divmod(keys[played], 2)
    a, b = np.divmod(pair, n_teams)

    # A team that was listed but never played must not turn singles into team games.
    sizes = np.diff(starts)
    if len(members) > n_teams and sizes[a].max() == sizes[b].max() == 1:
        a, b = members[starts[a]], members[starts[b]]
        starts, members = np.arange(len(players) + 1), np.arange(len(players))
    return Games(
        players, starts, members, a, b, at_home == 1, won[played], lost[played]
    )


def check_aligned(**columns: Any) -> None:
    """Refuse pandas columns that would pair up differently by label and by position."""
    indexes = [
        (argument, column.index)
        for argument, column in columns.items()
        if isinstance(column, pd.Series | pd.DataFrame)
    ]
    for position, (argument, index) in enumerate(indexes):
        for other, other_index in indexes[:position]:
            if (
                len(index) == len(other_index)
                and not index.equals(other_index)
                and set(index) == set(other_index)
            ):
                raise ValueError(
                    f"{other} and {argument} have the same index in different orders. "
                    "Align them, or pass `.to_numpy()` to pair their rows by position."
                )


def read_home(home: Any, n_rows: int) -> np.ndarray:
    """Return +1, 0 or -1 for each row."""
    ground = _read_numbers(0 if home is None else home, "home", n_rows)
    (bad,) = np.nonzero((ground != 0) & (np.abs(ground) != 1))
    if len(bad):
        raise row_error(
            bad[0],
            f"home is {ground[bad[0]]:g}. Use 1 if side a is at home, -1 if side b "
            "is, and 0 on neutral ground.",
        )
    return ground


def _read_counts(values: Any, argument: str, n_rows: int) -> np.ndarray:
    counts = _read_numbers(values, argument, n_rows)
    (bad,) = np.nonzero((counts < 0) | np.isinf(counts))
    if len(bad):
        raise row_error(
            bad[0],
            f"{argument} is {counts[bad[0]]:g}. It cannot be negative or infinite.",
        )
    return counts


def _read_numbers(values: Any, argument: str, n_rows: int) -> np.ndarray:
    """Return one float per row; a lone number serves every row."""
    if isinstance(values, Iterator | ValuesView):
        values = list(values)
    try:
        cells = np.asarray(values)
    except ValueError:  # ragged
        cells = np.fromiter(values, dtype=object)
    if cells.shape not in ((), (n_rows,)):
        raise ValueError(
            f"{argument} must be one number, or one for each of the {n_rows} rows; "
            f"it has shape {cells.shape}."
        )
    if cells.dtype.kind in "biuf":
        numbers = cells.astype(float)
    else:
        numbers = np.array([_to_float(cell) for cell in cells.flat])
    if np.ma.isMaskedArray(values):
        numbers[np.ma.getmaskarray(values)] = np.nan
    numbers = np.full(n_rows, numbers)
    (bad,) = np.nonzero(np.isnan(numbers))
    if len(bad):
        cell = np.broadcast_to(cells, n_rows)[bad[0]]
        raise row_error(
            bad[0],
            f"{argument} is missing or not a number ({cell}). Correct it or drop the "
            "row.",
        )
    return numbers


def _to_float(cell: Any) -> float:
    try:
        return np.nan if np.iscomplexobj(cell) else float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan

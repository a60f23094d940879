"""Reading rankings, and choices, which are rankings with only a first place."""

import re
from collections.abc import Mapping, Set

import numpy as np
import pandas as pd

from .._base.alignment import RowOrder, align_columns
from .._base.arguments import read_numbers, row_error
from .._base.arrays import Mask
from .._base.containers import Data, as_column
from .._base.messages import listing, warn
from .input import LONE_NAMES, Scoresheet, number_players, read_column, read_counts

_EXAMPLE = "[['a', 'b', 'c'], ['c', 'a']]"


def read_rankings(rankings: Data, top: Data, weights: Data) -> Scoresheet:
    """Check lists of entrants, best first."""
    columns = {"rankings": rankings, "top": top, "weights": weights}
    columns, order = align_columns(columns, leading=["rankings"])
    table = as_column(columns["rankings"])
    if isinstance(table, pd.DataFrame) and _may_hold_places(table):
        warn(
            "Each row of rankings is read as names, best first. If its numbers are "
            f"the places of {listing(table.columns, 3)}, pass [row.dropna()"
            ".sort_values().index for _, row in rankings.iterrows()] instead."
        )
    rows = read_column(table, "rankings", "ranking", _EXAMPLE)
    for at, row in enumerate(rows):
        if type(row) is not list and isinstance(row, Set):
            raise row_error(at, "the ranking is a set, which has no order. Use a list.")
    entrants = _entrants(rows, "the ranking")
    return _scoresheet(entrants, "the ranking", columns, order)


def read_choices(chosen: Data, offered: Data, weights: Data) -> Scoresheet:
    """Check what was chosen from each set, and list it first."""
    offered = as_column(offered)
    is_flat = pd.api.types.is_list_like(offered) and getattr(offered, "ndim", 1) == 1
    is_one_set = is_flat and all(isinstance(name, LONE_NAMES) for name in offered)
    is_one_set &= not isinstance(offered, Mapping | pd.Series)
    sets = {} if is_one_set else {"offered": offered}
    columns = {"chosen": chosen, **sets, "weights": weights}
    columns, order = align_columns(columns, leading=["chosen", "offered"])
    winners = read_column(columns["chosen"], "chosen", "name", "['a', 'c']")
    rows = [offered] * len(winners)
    if not is_one_set:
        rows = read_column(columns["offered"], "offered", "set", _EXAMPLE)
    if isinstance(chosen, LONE_NAMES):
        winners *= len(rows)
    if len(winners) != len(rows):
        raise ValueError(
            f"chosen has {len(winners)} rows and offered has {len(rows)}; they must be "
            "equal."
        )
    entrants = _entrants(rows, "offered")
    for at, (winner, row) in enumerate(zip(winners, entrants, strict=True)):
        try:
            place = row.index(winner)
        except (ValueError, TypeError):  # pandas' NA cannot be compared
            raise row_error(
                at,
                f"{winner!r} was chosen, but is not among those offered. Each row "
                "needs one name as chosen, and offered must include it.",
            ) from None
        entrants[at] = [row[place], *row[:place], *row[place + 1 :]]
    return _scoresheet(entrants, "offered", columns | {"top": 1}, order)


def _may_hold_places(table: pd.DataFrame) -> bool:
    """Tell whether a table seems to have a column for each player, not each place."""
    names_places = re.search(r"\d|first|winner|best", " ".join(map(str, table)), re.I)
    is_place = table.isin(range(table.shape[1] + 1)) | table.isna()
    return not names_places and is_place.all(axis=None)


def _entrants(rows: list, subject: str) -> list[list]:
    """Return each row as a list, without the missing cells that pad a short one."""
    entrants = []
    for at, row in enumerate(rows):
        if type(row) is not list and (
            isinstance(row, str | bytes | Mapping) or not np.iterable(row)
        ):
            raise row_error(
                at, f"{subject} is {row!r}. Give lists of names, such as {_EXAMPLE}."
            )
        names = row if type(row) is list else list(row)
        end = len(names)
        while end and _is_missing(names[end - 1]):
            end -= 1
        if not end:
            raise row_error(at, f"{subject} is empty. Fill it in or drop the row.")
        entrants.append(names if end == len(names) else names[:end])
    return entrants


def _is_missing(cell: object) -> bool:
    is_name = type(cell) in (str, int)  # pandas takes far longer to tell
    return not is_name and (cell is np.ma.masked or pd.isna(cell) is True)


def _scoresheet(
    entrants: list[list], subject: str, columns: dict[str, Data], order: RowOrder
) -> Scoresheet:
    n_rows = len(entrants)
    rows, sizes = np.arange(n_rows), np.fromiter(map(len, entrants), np.intp, n_rows)
    owner, starts = np.repeat(rows, sizes), np.r_[0, np.cumsum(sizes)]

    def member_error(is_bad: Mask, problem: str) -> ValueError:
        row = owner[entry := is_bad.argmax()]
        if pd.api.types.is_list_like(name := entrants[row][entry - starts[row]]):
            problem = (
                f"has {name!r} in one place. The model has no tied places and no "
                "teams: give each place one name, or use top= to stop above a tie."
            )
        return row_error(row, f"{subject} {problem}")

    players, members = number_players(entrants, member_error)
    entries = np.sort(owner * len(players) + members)
    for entry in entries[1:][np.diff(entries) == 0][:1]:
        row, player = divmod(entry, len(players))
        raise row_error(
            row, f"{subject} lists {players[player]!r} twice. List each entrant once."
        )

    places, weights = sizes - 1, columns["weights"]
    if columns["top"] is not None:
        top = read_numbers(columns["top"], "top", n_rows)
        for row in np.flatnonzero((top < 1) | (top != np.floor(top)))[:1]:
            raise row_error(row, f"top is {top[row]:g}. Use a whole number, 1 or more.")
        places = np.minimum(places, top).astype(np.intp)
    weights = read_counts(1 if weights is None else weights, "weights", n_rows)
    return {
        "players": players,
        "starts": starts,
        "members": members,
        "a": rows,
        "b": rows,
        "ground": np.zeros(n_rows),
        "exog": np.empty((n_rows, 0)),
        "exog_names": [],
        "exog_is_named": False,
        "index": order.labels,
        "rivals": order.rivals,
        "wins_a": weights * (places > 0),  # a lone entrant shows nothing
        "wins_b": np.zeros(n_rows),
        "draws": None,
        "places": places,
    }

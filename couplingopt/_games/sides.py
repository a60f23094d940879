"""From the names on each side of a game to numbered players and teams."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set, Sized
from itertools import chain, count
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._base.arguments import row_error
from .._base.arrays import Indices, Mask
from .._base.containers import Data, as_column

Name = str | int | float

_LONE_NAMES = (str, Real)
_TEAMS = (tuple, list, set, frozenset, np.ndarray)


class Sides(NamedTuple):
    """Who played in each row.

    Team ``t`` is ``members[starts[t]:starts[t + 1]]``, as positions in ``players``,
    and ``a`` and ``b`` hold one team per row. In singles, team ``t`` is player ``t``.
    """

    players: list[Name]
    starts: Indices
    members: Indices
    a: Indices
    b: Indices


def read_sides(side_a: Data, side_b: Data, others: Sequence[Data]) -> Sides:
    """Check both columns of sides, and number their players in sorted order.

    Two lone names meet once for each row of the ``others`` columns.
    """
    if isinstance(side_a, _LONE_NAMES) and isinstance(side_b, _LONE_NAMES):
        columns = (as_column(c) for c in others if not isinstance(c, Iterator))
        listed = filter(pd.api.types.is_list_like, columns)
        side_a = [side_a] * next((len(c) for c in listed if isinstance(c, Sized)), 1)
    team_of, teams = _distinct_teams(_equal_columns(side_a, side_b))
    n_rows = len(team_of) // 2

    def team_error(is_bad: Mask, problem: str) -> ValueError:
        row, side = np.argwhere(is_bad[team_of].reshape(2, n_rows).T)[0]
        return row_error(row, f"side_{'ab'[side]} {problem}")

    sizes = np.fromiter(map(len, teams), np.intp, len(teams))
    if not sizes.all():
        raise team_error(sizes == 0, "is empty. Each side needs a player.")
    owner = np.repeat(np.arange(len(teams)), sizes)

    def member_error(is_bad: Mask, problem: str) -> ValueError:
        return team_error(np.bincount(owner, is_bad) > 0, problem)

    name_of, raw_names = _factorize(*teams)
    names = []
    for position, raw in enumerate(raw_names):
        try:
            names.append(_clean_name(raw))
        except ValueError as error:
            raise member_error(name_of == position, str(error)) from None
    players = sorted(set(names), key=lambda name: (isinstance(name, str), name))
    position_of = {name: position for position, name in enumerate(players)}
    members = np.array([position_of[name] for name in names], np.intp)[name_of]
    for number in players:
        if not isinstance(number, str) and str(number) in position_of:
            raise member_error(
                members == position_of[str(number)],
                f"has the text '{number}', but the number {number} is a name too. "
                "Convert all names to one type.",
            )

    members = members[np.lexsort((members, owner))]
    repeated = np.r_[False, (np.diff(members) == 0) & (np.diff(owner) == 0)]
    if repeated.any():
        raise member_error(repeated, "lists a player twice.")
    if len(members) == len(teams):
        team_of = members[team_of]
        members = np.arange(len(players))
        sizes = np.ones_like(members)
    starts = np.r_[0, np.cumsum(sizes)]
    sides = Sides(players, starts, members, team_of[:n_rows], team_of[n_rows:])
    _check_opponents(sides)
    return sides


def may_be_one_team(column: Data) -> bool:
    """Say whether a column is a bare tuple of names, which is how a team is written."""
    is_tuple = isinstance(column, tuple) and len(column) > 1
    return is_tuple and all(isinstance(side, _LONE_NAMES) for side in column)


def _equal_columns(side_a: Data, side_b: Data) -> tuple[list, list]:
    a, b = _column(side_a, "side_a"), _column(side_b, "side_b")
    if isinstance(side_a, _LONE_NAMES):
        return a * len(b), b
    if isinstance(side_b, _LONE_NAMES):
        return a, b * len(a)
    if len(a) != len(b):
        raise ValueError(
            f"side_a has {len(a)} rows and side_b has {len(b)}; they must be equal."
        )
    return a, b


def _column(values: Data, argument: str) -> list:
    if isinstance(values, _LONE_NAMES):
        return [values]
    values = as_column(values)
    if isinstance(values, Set | Mapping | bytes) or not np.iterable(values):
        raise ValueError(
            f"{argument} must list one side per row, in order, such as "
            f"['a', ('b', 'c')]; got a {type(values).__name__}."
        )
    if isinstance(values, np.ndarray):
        return values.tolist()
    if hasattr(values, "ndim"):  # a DataFrame would iterate over its column names
        return np.asarray(values, dtype=object).tolist()
    return values if isinstance(values, list) else list(values)


def _factorize(*parts: Sequence) -> tuple[Indices, list]:
    """Return a code for each entry of the joined parts, and the entry of each code."""
    code_of: dict[object, int] = defaultdict(count().__next__)
    try:
        size = sum(map(len, parts))
        codes = np.fromiter(map(code_of.__getitem__, chain(*parts)), np.intp, size)
    except TypeError:  # lists and sets have no hash
        entries = list(chain(*parts))
        return np.arange(len(entries)), entries
    return codes, list(code_of)


def _distinct_teams(columns: tuple[list, list]) -> tuple[Indices, list[tuple]]:
    """Return the team of each side, and the teams as tuples."""
    codes, sides = _factorize(*columns)
    if all(type(side) is str for side in sides):  # singles, already distinct
        return codes, list(zip(sides))
    recodes, teams = _factorize(
        [tuple(side) if isinstance(side, _TEAMS) else (side,) for side in sides]
    )
    return recodes[codes], teams


def _clean_name(raw: object) -> Name:
    """Return a name as a builtin, so that 7, 7.0 and np.int8(7) are one player."""
    if isinstance(raw, str):
        if not raw.strip():
            raise ValueError("has an empty name. Fill it in or drop the row.")
        return str.__str__(raw)
    if pd.isna(raw) is True:
        raise ValueError("has a missing name. Fill it in or drop the row.")
    if isinstance(raw, bool) or not isinstance(raw, Real) or math.isinf(raw):
        raise ValueError(
            f"holds {raw!r}. A name is text or a finite number, and a team is a "
            "tuple, list or set of names."
        )
    number: Any = raw
    return int(number) if number % 1 == 0 else float(number)


def _check_opponents(sides: Sides) -> None:
    if len(sides.members) == len(sides.starts) - 1:
        (rows,) = np.nonzero(sides.a == sides.b)
        players = sides.a[rows]
    else:
        present = np.ones(len(sides.members), bool)
        teams = sparse.csr_array((present, sides.members, sides.starts))
        rows, players = (teams[sides.a] * teams[sides.b]).nonzero()
    if len(rows):
        raise row_error(rows[0], f"{sides.players[players[0]]!r} is on both sides.")

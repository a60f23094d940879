"""From the names on each side of a game to numbered players and teams."""

import math
from collections.abc import Iterable, Mapping
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

Name = str | int | float

_TEAMS = (tuple, list, set, frozenset, np.ndarray)


class Sides(NamedTuple):
    """Who played in each row.

    Team ``t`` is ``members[starts[t]:starts[t + 1]]``, as positions in ``players``,
    and ``a`` and ``b`` hold one team per row. In singles, team ``t`` is player ``t``.
    """

    players: list[Name]
    starts: np.ndarray
    members: np.ndarray
    a: np.ndarray
    b: np.ndarray


def row_error(row: Any, problem: str) -> ValueError:
    """Return the error for one row; the command line maps it to a file's line."""
    return ValueError(f"In row {row} (counting from 0): {problem}")


def read_sides(side_a: Any, side_b: Any) -> Sides:
    """Check both columns of sides, and number their players in sorted order."""
    entries = np.concatenate(_equal_columns(side_a, side_b))
    team_of, teams = _distinct(entries)
    n_rows = len(entries) // 2

    def team_error(is_bad: np.ndarray, problem: str) -> ValueError:
        row, side = np.argwhere(is_bad[team_of].reshape(2, n_rows).T)[0]
        return row_error(row, f"side_{'ab'[side]} {problem}")

    sizes = np.fromiter(map(len, teams), np.intp, len(teams))
    if not sizes.all():
        raise team_error(sizes == 0, "is empty. Each side needs a player.")
    owner = np.repeat(np.arange(len(teams)), sizes)

    def member_error(is_bad: np.ndarray, problem: str) -> ValueError:
        return team_error(np.bincount(owner, is_bad) > 0, problem)

    name_of, raw_names = _factorize(_objects(chain.from_iterable(teams)))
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


def _equal_columns(side_a: Any, side_b: Any) -> list[np.ndarray]:
    a, b = _column(side_a, "side_a"), _column(side_b, "side_b")
    if a.ndim and b.ndim and len(a) != len(b):
        raise ValueError(
            f"side_a has {len(a)} rows and side_b has {len(b)}; they must be equal."
        )
    return [np.atleast_1d(column) for column in np.broadcast_arrays(a, b)]


def _column(values: Any, argument: str) -> np.ndarray:
    """Return one object per row, or a 0-d array for a lone name."""
    if isinstance(values, str | Real):
        return np.array(values, dtype=object)
    if isinstance(values, set | frozenset | Mapping) or not isinstance(
        values, Iterable
    ):
        raise ValueError(
            f"{argument} must list one side per row, in order, such as "
            f"['a', ('b', 'c')]; got a {type(values).__name__}."
        )
    if not hasattr(values, "ndim"):
        return _objects(values)
    array = np.array(values, dtype=object)
    if np.ma.isMaskedArray(values):
        array[np.ma.getmaskarray(values)] = None
    return array if array.ndim < 2 else _objects(map(tuple, array))


def _objects(values: Iterable[Any]) -> np.ndarray:
    return np.fromiter(values, dtype=object)  # np.array would unpack the teams


def _factorize(entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each entry's code and the distinct entries, with None for missing."""
    try:
        codes, distinct = pd.factorize(entries)
    except TypeError:  # lists and sets have no hash
        return np.arange(len(entries)), entries
    if (codes < 0).any():
        return np.where(codes < 0, len(distinct), codes), _objects([*distinct, None])
    return codes, distinct


def _distinct(entries: np.ndarray) -> tuple[np.ndarray, list[tuple]]:
    """Return each entry's team, and the teams as tuples."""
    codes, distinct = _factorize(entries)
    recodes, teams = _factorize(
        _objects(tuple(e) if isinstance(e, _TEAMS) else (e,) for e in distinct)
    )
    return recodes[codes], list(teams)


def _clean_name(raw: Any) -> Name:
    """Return a name as a builtin, so that 7, 7.0 and np.int8(7) are one player."""
    name: Any = raw.item() if isinstance(raw, np.str_ | np.number) else raw
    if name is None or (isinstance(name, float) and math.isnan(name)):
        raise ValueError("has a missing name. Fill it in or drop the row.")
    if isinstance(name, str):
        if not name.strip():
            raise ValueError("has an empty name. Fill it in or drop the row.")
        return str.__str__(name)
    if isinstance(name, bool) or not isinstance(name, Real) or abs(name) == math.inf:
        raise ValueError(
            f"holds {raw!r}. A name is text or a finite number, and a team is a "
            "tuple, list or set of names."
        )
    number = name if isinstance(name, int) else float(name)
    return int(number) if number % 1 == 0 else number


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

"""The checked input, row by row: numbered players and teams, counts and covariates."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set, Sized
from itertools import chain, count
from numbers import Real
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from .._base.alignment import align_columns
from .._base.arguments import read_numbers, row_error
from .._base.arrays import Floats, Indices, Mask
from .._base.containers import (
    Data,
    as_column,
    dimension_index,
    in_memory,
    plain_names,
    row_index,
    to_pandas,
)
from .._base.messages import listing, repeated, warn

Name = str | int | float
LONE_NAMES = (str, Real)


class Lineups(TypedDict):
    """Who played in each row.

    Team ``t`` is ``members[starts[t]:starts[t + 1]]``, as positions in ``players``,
    and ``a`` and ``b`` hold one team per row. In singles, team ``t`` is player ``t``.
    """

    players: list[Name]
    starts: Indices
    members: Indices
    a: Indices
    b: Indices


class Fixtures(Lineups):
    """Who meets whom, and under what conditions.

    ``ground`` is 1, 0 or -1, and ``exog`` has a column for each of ``exog_names``.
    ``index`` and ``rivals`` are the fields of `RowOrder`.
    """

    ground: Floats
    exog: Floats
    exog_names: list[Hashable]
    exog_is_named: bool
    index: pd.Index | None
    rivals: str | None


class Scoresheet(Fixtures):
    """Fixtures with their results; ``draws`` is None if there were none to read.

    Only rankings have ``places``, the number of each row's places that are known. Both
    sides are then the team of the entrants, best first, and ``wins_a`` is the weight.
    """

    wins_a: Floats
    wins_b: Floats
    draws: Floats | None
    places: Indices | None


class _Covariates(NamedTuple):
    columns: dict[Hashable, Data]
    is_named: bool
    is_table: bool = True


def read_rows(
    side_a: Data,
    side_b: Data,
    wins_a: Data,
    wins_b: Data,
    draws: Data,
    home: Data,
    exog: Data,
) -> Scoresheet:
    """Check the columns of a table of results."""
    counts = {"wins_a": wins_a, "wins_b": wins_b, "draws": draws}
    fixtures, counts = _read_fixtures(side_a, side_b, home, _split(exog), counts)
    wins_a, wins_b, draws = counts.values()
    n_rows = len(fixtures["a"])
    return {
        **fixtures,
        "wins_a": read_counts(wins_a, "wins_a", n_rows),
        "wins_b": read_counts(wins_b, "wins_b", n_rows),
        "draws": None if draws is None else read_counts(draws, "draws", n_rows),
        "places": None,
    }


def read_new_fixtures(
    side_a: Data, side_b: Data, home: Data, exog: Data, fitted: Fixtures
) -> Fixtures:
    """Check fixtures to predict, and put their covariates in the fitted order."""
    names = fitted["exog_names"]
    columns = dict.fromkeys(names, 0.0) if exog is None else _select(exog, fitted)
    fixtures, _ = _read_fixtures(side_a, side_b, home, _Covariates(columns, True), {})
    if _has_teams(fitted) and (_may_be_one_team(side_a) or _may_be_one_team(side_b)):
        warn(
            f"A bare tuple of names is read as {len(fixtures['a'])} fixtures. For one "
            "match of teams write predict([('a', 'b')], [('c', 'd')]); for several "
            "fixtures, pass lists."
        )
    return fixtures


def count_games(rows: Scoresheet) -> Floats:
    """Return the number of games in each row."""
    decided = rows["wins_a"] + rows["wins_b"]
    return decided if rows["draws"] is None else decided + rows["draws"]


def holds_game(rows: Scoresheet) -> Floats:
    """Return 1 for each row that counts as an observation, and 0 for an empty one."""
    return np.sign(count_games(rows))


def without_rows(rows: Scoresheet) -> Scoresheet:
    """Return an empty table with the same players, teams and covariates."""
    teams, numbers = np.empty(0, np.intp), np.empty(0)
    if rows["places"] is not None:
        rows = {
            **rows,
            "starts": np.zeros(1, np.intp),
            "members": teams,
            "places": teams,
        }
    return {
        **rows,
        "a": teams,
        "b": teams,
        "ground": numbers,
        "exog": rows["exog"][:0].copy(),
        "index": None,
        "wins_a": numbers,
        "wins_b": numbers,
        "draws": None,
    }


def membership(lineups: Lineups) -> sparse.csr_array:
    """Return the matrix of teams by players, with 1 for each member."""
    members = lineups["members"]
    present = np.ones(len(members), np.float32)
    return sparse.csr_array((present, members, lineups["starts"]))


def _has_teams(lineups: Lineups) -> bool:
    return len(lineups["members"]) > len(lineups["starts"]) - 1


def _may_be_one_team(column: Data) -> bool:
    """Say whether a column is a bare tuple of names, which is how a team is written."""
    is_tuple = isinstance(column, tuple) and len(column) > 1
    return is_tuple and all(isinstance(side, LONE_NAMES) for side in column)


def _read_fixtures(
    side_a: Data,
    side_b: Data,
    home: Data,
    covariates: _Covariates,
    counts: dict[str, Data],
) -> tuple[Fixtures, dict[str, Data]]:
    """Return the fixtures, and the columns of counts in their order."""
    sides = {"side_a": side_a, "side_b": side_b}
    exog_columns = {f"exog {name!r}": x for name, x in covariates.columns.items()}
    columns = sides | counts | {"home": home} | exog_columns
    columns, order = align_columns(columns, leading=sides, strict=False)
    side_a, side_b, *others = columns.values()
    lineups = _read_sides(side_a, side_b, others)
    n_rows = len(lineups["a"])
    exog = np.empty((n_rows, len(covariates.columns)), order="F")
    for at, argument in enumerate(exog_columns):
        exog[:, at] = read_numbers(columns[argument], argument, n_rows)
        for row in np.flatnonzero(np.isinf(exog[:, at]))[:1]:
            raise row_error(row, f"{argument} is infinite. Correct it or drop the row.")
    fixtures: Fixtures = {
        **lineups,
        "ground": _read_home(columns["home"], n_rows),
        "exog": exog,
        "exog_names": list(covariates.columns),
        "exog_is_named": covariates.is_named,
        "index": order.labels,
        "rivals": order.rivals,
    }
    return fixtures, {name: columns[name] for name in counts}


def _read_home(home: Data, n_rows: int) -> Floats:
    if home is None:
        return np.zeros(n_rows)
    ground = read_numbers(home, "home", n_rows)
    for row in np.flatnonzero((ground != 0) & (np.abs(ground) != 1))[:1]:
        raise row_error(
            row,
            f"home is {ground[row]:g}. Use 1 if side a is at home, -1 if side b is, "
            "and 0 on neutral ground.",
        )
    return ground


def read_counts(values: Data, argument: str, n_rows: int) -> Floats:
    counts = read_numbers(values, argument, n_rows)
    for row in np.flatnonzero((counts < 0) | np.isinf(counts))[:1]:
        raise row_error(
            row, f"{argument} is {counts[row]:g}. It cannot be negative or infinite."
        )
    return counts


def _split(exog: Data) -> _Covariates:
    """Split a table of any kind into columns, each with any row labels that it has."""
    if exog is None:
        return _Covariates({}, False)
    if isinstance(exog, Mapping):
        return _Covariates(
            dict(zip(plain_names(exog), exog.values(), strict=True)), True
        )
    exog = in_memory(exog)
    is_indexed, table = row_index(exog) is not None, as_column(to_pandas(exog))
    names: Any = None
    if isinstance(table, pd.DataFrame):
        names, columns = table.columns, [column for _, column in table.items()]
    elif isinstance(table, xr.DataArray) and table.ndim == 2:
        names, columns = dimension_index(table.coords, table.dims[1]), list(table.T)
    elif isinstance(table, pd.Series | xr.DataArray):
        names, columns = [table.name] if table.name else None, [table]
    else:
        columns = _array_columns(table)
    is_table = np.ndim(table) == 2
    if not is_indexed:
        columns = [c.to_numpy() if isinstance(c, pd.Series) else c for c in columns]
    is_named = names is not None and list(names) != list(range(len(columns)))
    if names is None:
        names = [f"x{number + 1}" for number in range(len(columns))]
    if twice := repeated(names := plain_names(names)):
        raise ValueError(f"exog has several columns named {listing(twice)}.")
    return _Covariates(dict(zip(names, columns, strict=True)), is_named, is_table)


def _array_columns(table: Data) -> list[Data]:
    try:
        cells = table.toarray() if sparse.issparse(table) else np.asanyarray(table)
    except ValueError:
        raise ValueError("The rows of exog must be equally long.") from None
    if cells.ndim > 2:
        raise ValueError(
            f"exog needs a column for each covariate; it has shape {cells.shape}."
        )
    return list(cells.T) if cells.ndim == 2 else [cells]


def _select(exog: Data, fitted: Fixtures) -> dict[Hashable, Data]:
    """Find the fitted covariates: by name if both have names, or else by position."""
    names = fitted["exog_names"]
    if not names:
        raise ValueError(
            "No covariates were estimated. Fit a model with `exog`, or leave it out "
            "here."
        )
    is_text = all(isinstance(name, str) for name in names)
    if isinstance(exog, pd.Series) and is_text and all(n in exog.index for n in names):
        exog = exog.to_dict()  # one row, by name
    columns, is_named, is_table = _split(exog)
    if is_table and is_named and set(names) <= set(columns):
        return {name: columns[name] for name in names}
    if is_table and is_named and fitted["exog_is_named"]:
        raise ValueError(
            f"exog lacks {listing(name for name in names if name not in columns)}. It "
            "needs every fitted covariate; pass a plain array to match by position."
        )
    given = list(columns.values())
    if not is_table and len(names) > 1 and np.shape(given[0]) == (len(names),):
        given = [] if row_index(exog) is not None else list(given[0])  # a lone row
    if len(given) != len(names):
        raise ValueError(
            f"exog needs a column for each of the fitted covariates, {listing(names)}; "
            f"it has {len(columns)}."
        )
    return dict(zip(names, given, strict=True))


def _read_sides(side_a: Data, side_b: Data, others: Sequence[Data]) -> Lineups:
    """Check both columns of sides, and number their players in sorted order.

    Two lone names meet once for each row of the ``others`` columns.
    """
    if isinstance(side_a, LONE_NAMES) and isinstance(side_b, LONE_NAMES):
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

    players, members = number_players(teams, member_error)
    members = members[np.lexsort((members, owner))]
    is_repeat = np.r_[False, (np.diff(members) == 0) & (np.diff(owner) == 0)]
    if is_repeat.any():
        raise member_error(is_repeat, "lists a player twice.")
    if len(members) == len(teams):
        team_of = members[team_of]
        members = np.arange(len(players))
        sizes = np.ones_like(members)
    starts = np.r_[0, np.cumsum(sizes)]
    a, b = team_of[:n_rows], team_of[n_rows:]
    lineups = Lineups(players=players, starts=starts, members=members, a=a, b=b)
    _check_opponents(lineups)
    return lineups


def number_players(
    teams: Sequence[Sequence], member_error: Callable[[Mask, str], ValueError]
) -> tuple[list[Name], Indices]:
    """Return the sorted names, and the position among them of each team's members."""
    name_of, raw_names = _factorize(*teams)
    names = []
    for position, raw in enumerate(raw_names):
        try:
            names.append(clean_name(raw))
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
    return players, members


def _equal_columns(side_a: Data, side_b: Data) -> tuple[list, list]:
    a, b = read_column(side_a, "side_a"), read_column(side_b, "side_b")
    if isinstance(side_a, LONE_NAMES):
        return a * len(b), b
    if isinstance(side_b, LONE_NAMES):
        return a, b * len(a)
    if len(a) != len(b):
        raise ValueError(
            f"side_a has {len(a)} rows and side_b has {len(b)}; they must be equal."
        )
    return a, b


def read_column(
    values: Data, argument: str, entry: str = "side", example: str = "['a', ('b', 'c')]"
) -> list:
    """List the rows of any container; a lone name is one row."""
    if isinstance(values, LONE_NAMES):
        return [values]
    values = as_column(values)
    if isinstance(values, Set | Mapping | bytes) or not np.iterable(values):
        raise ValueError(
            f"{argument} must list one {entry} per row, in order, such as "
            f"{example}; got a {type(values).__name__}."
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
    collections = tuple, list, set, frozenset, np.ndarray
    recodes, teams = _factorize(
        [tuple(side) if isinstance(side, collections) else (side,) for side in sides]
    )
    return recodes[codes], teams


def clean_name(raw: object) -> Name:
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


def _check_opponents(lineups: Lineups) -> None:
    a, b = lineups["a"], lineups["b"]
    if not _has_teams(lineups):
        (rows,) = np.nonzero(a == b)
        players = a[rows]
    else:
        teams = membership(lineups)
        rows, players = (teams[a] * teams[b]).nonzero()
    if len(rows):
        player = lineups["players"][players[0]]
        raise row_error(rows[0], f"{player!r} is on both sides.")

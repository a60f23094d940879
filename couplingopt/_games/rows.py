"""The checked input, row by row."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from .._base.arguments import check_aligned, read_numbers, row_error
from .._base.arrays import Floats, Indices
from .._base.containers import (
    Data,
    as_column,
    dimension_index,
    in_memory,
    plain_names,
    row_index,
    to_pandas,
)
from .._base.messages import listing, repeated
from .sides import Name, read_sides


class Fixtures(TypedDict):
    """Who meets whom, and under what conditions. Teams are as in `Sides`.

    ``ground`` is 1, 0 or -1, and ``exog`` has a column for each of ``exog_names``.
    """

    players: list[Name]
    starts: Indices
    members: Indices
    a: Indices
    b: Indices
    ground: Floats
    exog: Floats
    exog_names: list[Hashable]
    exog_is_named: bool
    index: pd.Index | None


class Rows(Fixtures):
    """Fixtures with their results; ``draws`` is None if there were none to read."""

    wins_a: Floats
    wins_b: Floats
    draws: Floats | None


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
) -> Rows:
    """Check the columns of a table of results."""
    counts = {"wins_a": wins_a, "wins_b": wins_b, "draws": draws}
    fixtures = _read_fixtures(side_a, side_b, home, _split(exog), counts)
    n_rows = len(fixtures["a"])
    return {
        **fixtures,
        "wins_a": _read_counts(wins_a, "wins_a", n_rows),
        "wins_b": _read_counts(wins_b, "wins_b", n_rows),
        "draws": None if draws is None else _read_counts(draws, "draws", n_rows),
    }


def read_new_fixtures(
    side_a: Data, side_b: Data, home: Data, exog: Data, fitted: Fixtures
) -> Fixtures:
    """Check fixtures to predict, and put their covariates in the fitted order."""
    names = fitted["exog_names"]
    columns = dict.fromkeys(names, 0.0) if exog is None else _select(exog, fitted)
    return _read_fixtures(side_a, side_b, home, _Covariates(columns, True), {})


def check_groups(rows: Rows, groups: Data) -> None:
    """Hold the clusters' row labels to the same rule as the other columns'."""
    if rows["index"] is not None:
        is_pair = isinstance(groups, list | tuple) and len(groups) == 2
        for column in groups if is_pair else [groups]:
            check_aligned(games=pd.DataFrame(index=rows["index"]), groups=column)


def count_games(rows: Rows) -> Floats:
    """Return the number of games in each row."""
    decided = rows["wins_a"] + rows["wins_b"]
    return decided if rows["draws"] is None else decided + rows["draws"]


def holds_game(rows: Rows) -> Floats:
    """Return 1 for each row that counts as an observation, and 0 for an empty one."""
    return np.sign(count_games(rows))


def without_rows(rows: Rows) -> Rows:
    """Return an empty table with the same players, teams and covariates."""
    teams, numbers = np.empty(0, np.intp), np.empty(0)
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


def _read_fixtures(
    side_a: Data,
    side_b: Data,
    home: Data,
    covariates: _Covariates,
    counts: dict[str, Data],
) -> Fixtures:
    exog_columns = {f"exog {name!r}": x for name, x in covariates.columns.items()}
    others = counts | {"home": home} | exog_columns
    index = check_aligned(side_a=side_a, side_b=side_b, **others)
    players, starts, members, a, b = read_sides(side_a, side_b, [*others.values()])
    exog = np.empty((len(a), len(covariates.columns)), order="F")
    for at, (argument, column) in enumerate(exog_columns.items()):
        exog[:, at] = read_numbers(column, argument, len(a))
        for row in np.flatnonzero(np.isinf(exog[:, at]))[:1]:
            raise row_error(row, f"{argument} is infinite. Correct it or drop the row.")
    return {
        "players": players,
        "starts": starts,
        "members": members,
        "a": a,
        "b": b,
        "ground": _read_home(home, len(a)),
        "exog": exog,
        "exog_names": list(covariates.columns),
        "exog_is_named": covariates.is_named,
        "index": index,
    }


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


def _read_counts(values: Data, argument: str, n_rows: int) -> Floats:
    counts = read_numbers(values, argument, n_rows)
    for row in np.flatnonzero((counts < 0) | np.isinf(counts))[:1]:
        raise row_error(
            row, f"{argument} is {counts[row]:g}. It cannot be negative or infinite."
        )
    return counts

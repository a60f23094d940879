"""Reading the table of the players' own covariates."""

from collections.abc import Hashable, Mapping
from typing import TypedDict

import numpy as np
import pandas as pd
import xarray as xr

from .._base.arrays import Floats
from .._base.containers import Data, in_memory, plain_names, row_index, to_pandas
from .._base.messages import listing, repeated
from .input import Name, clean_name


class PlayerExog(TypedDict):
    """Covariates by player: first those who played, in their order, then any others."""

    players: list[Name]
    names: list[Hashable]
    values: Floats


def read_player_exog(data: Data, players: list[Name]) -> PlayerExog:
    """Check a table indexed by player. Rows that have no use may be incomplete."""
    table = _as_frame(in_memory(data))
    names, labels = plain_names(table.columns), plain_names(table.index)
    try:
        labels = [clean_name(label) for label in labels]
    except ValueError as error:
        raise ValueError(f"The index of player_exog {error}") from None
    if twice := repeated(labels) + repeated(names):
        raise ValueError(
            f"player_exog has several rows or columns for {listing(twice)}."
        )
    row_of = {label: row for row, label in enumerate(labels)}
    if absent := [player for player in players if player not in row_of]:
        raise ValueError(
            f"player_exog has no row for {listing(absent)}. It must be indexed by "
            f"player, and its index holds {listing(labels, 3)}."
        )
    values = np.empty(table.shape)
    for at, (_, column) in enumerate(table.items()):
        numbers = column if column.dtype.kind in "biuf" else column.astype(str)
        values[:, at] = pd.to_numeric(numbers, errors="coerce").astype(float)
    rows = [row_of.pop(player) for player in players]
    for row, at in np.argwhere(~np.isfinite(values[rows]))[:1]:
        raise ValueError(
            f"The player covariate {names[at]!r} is missing or not a finite number "
            f"({table.iloc[rows[row], at]}) for {players[row]!r}. Fill it in or leave "
            "it out; for categories, use pandas.get_dummies with drop_first=True."
        )
    rows += [row for row in row_of.values() if np.isfinite(values[row]).all()]
    return {
        "players": [labels[r] for r in rows],
        "names": names,
        "values": values[rows],
    }


def _as_frame(data: Data) -> pd.DataFrame:
    if isinstance(data, Mapping) and not any(map(np.ndim, data.values())):
        is_nested = any(isinstance(column, Mapping) for column in data.values())
        data = pd.DataFrame(data) if is_nested else pd.Series(data)
    if isinstance(data, xr.Dataset):
        data = data.to_pandas()[list(data)]
    if row_index(data) is not None:
        data = data.to_pandas() if isinstance(data, xr.DataArray) else to_pandas(data)
    if isinstance(data, pd.Series):
        data = data.to_frame("x1" if data.name is None else data.name)
    if not isinstance(data, pd.DataFrame) or not data.shape[1]:
        raise ValueError(
            "player_exog must be indexed by player, with a column for each covariate: "
            "pandas.DataFrame({'height': heights}, index=names), for example."
        )
    return data

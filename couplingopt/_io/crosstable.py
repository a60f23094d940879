"""A square table of each row's wins over each column."""

import re
from typing import NamedTuple

import numpy as np

from .cells import name_key, readings
from .columns import Texts, why_no_number
from .identifiers import are_default_names
from .messages import listing, log
from .roles import usual_roles
from .table import Table

_MARGIN = re.compile(r"(grand)?totals?|sum|all")
_CROSSED_OUT = re.compile(r"[xX×*\\/■-]+")


class Crosstable(NamedTuple):
    """The column that names the rows, if any, and the columns of wins."""

    row_names: int | None
    columns: list[int]


def find_crosstable(table: Table) -> Crosstable | None:
    """Recognise one by the same names on both axes, or else by an empty diagonal."""
    filled = [j for j, name in enumerate(table.names) if name or any(table.head[j])]
    if len(filled) < 2:
        return None
    first, *rest = filled
    down = [name for name in table.head[first] if not _is_margin(name)]
    players = [j for j in rest if table.names[j] and not _is_margin(table.names[j])]
    own, across = set(map(_key, down)), {_key(table.names[j]) for j in players}
    # A table with a slip in a name is taken too, so that the slip can be named.
    alike = own == across or 2 * len(own & across) > len(own) > 2
    if alike and len(own) == len(down) > 1:
        return Crosstable(first, players)
    if len(usual_roles(list(map(name_key, table.names)))) > 2:
        return None
    for square in (Crosstable(None, filled), Crosstable(first, rest)):
        heads = [table.head[j] for j in square.columns]
        names = [table.names[j] for j in square.columns]
        numbered = not table.has_header or are_default_names(names)
        if (square.row_names is None or numbered) and len(heads) > 2:
            cells = [head[i] for i, head in enumerate(heads) if len(head) == len(heads)]
            numeric = all(table.kinds[j] != "text" for j in square.columns)
            if numeric and cells and not any(readings(c).get(".") for c in cells):
                return square
    return None


def _is_margin(name: str) -> bool:
    return _MARGIN.fullmatch(name_key(name)) is not None


def _key(name: str) -> str:
    """Return a name as it is once R has made a column's name of it."""
    return re.sub(r"^X(?=\d)", "", re.sub(r"\W", ".", name))


def read_crosstable(
    table: Table, square: Crosstable
) -> tuple[list[Texts], dict[str, np.ndarray]]:
    """Return the two sides and their wins, for each pair that has met."""
    row_names, columns = square
    read = table.read(
        columns, [] if row_names is None else [row_names], lenient=True, counts=True
    )
    names = [table.title(column) for column in columns]
    rows = list(range(len(read.numbers)))
    if row_names is not None:
        down = table.texts(read, row_names).map(str, object).tolist()
        rows = [row for row in rows if not _is_margin(down[row])]
        for key in (str, _key):
            place = {key(down[row]): row for row in rows}
            if len(place) == len(rows) and sorted(place) == sorted(map(key, names)):
                rows = [place[key(name)] for name in names]
                break
        else:
            if table.has_header and not are_default_names(names):
                odd = sorted(set(names) ^ {down[row] for row in rows}) or down
                raise ValueError(
                    "a square table names each player once down and once across, "
                    f"unlike {listing(odd)}. Spell them alike, or add what is lacking, "
                    "with zeros."
                )
        names = [down[row] for row in rows]
    if len(rows) != len(columns):
        raise ValueError(f"the table has {len(rows)} rows for {len(columns)} columns.")

    wins = read.numbers[rows]
    for j, column in enumerate(columns):
        for row, text in read.others[column].items():
            if re.fullmatch(r"\d+ ?[-–:] ?\d+", text):
                raise ValueError(
                    f"{table.where(row, column)}: a square table holds numbers of "
                    "wins. List scores a game to a row, under side_a, side_b, score."
                )
            if row in rows and not (row == rows[j] and _CROSSED_OUT.fullmatch(text)):
                raise ValueError(f"{table.where(row, column)}: {why_no_number(text)}")
    for wrong, cause in (
        ((wins < 0) | np.isinf(wins), "this is not a count of games."),
        (np.isnan(wins) & (wins.T >= 0), "the count is missing. Write 0 for no wins."),
    ):
        for i, j in np.argwhere(wrong):
            raise ValueError(f"{table.where(rows[i], columns[j])}: {cause}")
    a, b = np.nonzero(np.triu(wins + wins.T > 0))
    log.info("The file is read as a square table of each row's wins over each column.")
    pairs = (wins + wins.T)[a, b][a != b]
    if np.allclose(pairs, 1, atol=0.02) and (wins[a, b][a != b] % 0.5).any():
        log.warning("The cells look like shares. Each pair counts as just one game.")

    def side(players: np.ndarray) -> Texts:
        used, codes = np.unique(players, return_inverse=True)
        return Texts(
            codes.astype(np.int32),
            [names[player] for player in used],
            lambda pair: table.where(rows[a[pair]], columns[b[pair]]),
        )

    return [side(a), side(b)], {"wins_a": wins[a, b], "wins_b": wins[b, a]}

"""Files of games between players or teams."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .cells import is_missing, is_number, readings
from .form import Form, Row, Source
from .identifiers import check_near_twins, without_zero_decimals
from .messages import counted, log, quote
from .table import Table, name_key, open_table

ROLES = ("side_a", "side_b", "wins_a", "wins_b", "winner", "loser", "draws", "home")

# The usual names of each role, as `name_key` spells them, the likeliest first.
_SIDES = ("side{}", "team{}", "player{}", "{}team", "{}player", "model{}", "{}")
_WINS = ("wins{}", "win{}", "{}wins", "won{}", "team{}wins", "player{}wins")
_ENDS = (("a", "b"), ("1", "2"), ("home", "away"), ("white", "black"))
_OTHER_NAMES = {
    "winner": ("winner", "winners", "winnername", "winnerid", "winningteam"),
    "loser": ("loser", "losers", "losername", "loserid", "losingteam"),
    "count": ("count", "wins", "frequency", "freq"),
    "draws": ("draws", "draw", "drawn", "ties", "tie", "tied"),
    "home": ("home",),
}
_DRAW_WORDS = ("draw", "drawn", "tie", "tied")
_YES_NO = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def read_games(
    path: Source,
    *,
    side_a: str | None = None,
    side_b: str | None = None,
    wins_a: str | None = None,
    wins_b: str | None = None,
    winner: str | None = None,
    loser: str | None = None,
    draws: str | None = None,
    home: str | None = None,
    team_separator: str | None = "+",
    exact_names: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    missing: Sequence[str] = (),
    progress: bool = False,
) -> pd.DataFrame:
    r"""Read the results of games, ready for ``BradleyTerry(**games)``.

    The file has the columns ``side_a, side_b, wins_a, wins_b``, or ``winner, loser``,
    or ``side_a, side_b, winner``; ``draws`` and ``home`` are optional. Usual synonyms,
    such as ``player1`` or ``Team A``, are recognised.

    Parameters
    ----------
    path : str, path or open file
        ``"-"`` is standard input.
    side_a, side_b, wins_a, wins_b, winner, loser, draws, home : str, optional
        The column for each role, by name or by position from 1. ``home`` holds +1, 0
        and -1, or the name of the side at home; it may be one of the sides' columns.
    team_separator : str or None, default "+"
        What joins the players of a team. With None every name is one player.
    exact_names : bool, default False
        Whether to accept a name that occurs once and differs from a frequent one only
        by case or punctuation.
    sheet, encoding, delimiter, decimal, header, missing, progress
        As for :func:`read_predictions`, which reads the same kinds of file.

    Returns
    -------
    pandas.DataFrame
        The columns ``side_a``, ``side_b``, ``wins_a`` and ``wins_b``, and ``draws`` and
        ``home`` where the file has them. A side is a text, or a tuple of texts.

    Raises
    ------
    ValueError
        If the file is wrong or ambiguous. The message names the cell.

    Examples
    --------
    >>> import couplingopt as co
    >>> import io
    >>> co.read_games(io.StringIO("Winner,Loser\nwren,rook\nrook+lark,wren"))
             side_a side_b  wins_a  wins_b
    0          wren   rook     1.0     0.0
    1  (rook, lark)   wren     1.0     0.0
    """
    form = Form(sheet, encoding, delimiter, decimal, header, missing, progress)
    named = (side_a, side_b, wins_a, wins_b, winner, loser, draws, home)
    stated = dict(zip(ROLES, named, strict=True))
    return load_games(path, form, stated, team_separator, exact_names)


def load_games(
    source: Source,
    form: Form,
    stated: Mapping[str, str | None],
    team_separator: str | None,
    exact_names: bool,
) -> pd.DataFrame:
    """Read games, given the columns that the user has named."""
    named = {role: name for role, name in stated.items() if name is not None}
    keys = {name_key(str(name)) for name in named.values() if not str(name).isdecimal()}

    def is_header(row: Row) -> bool:
        own = list(map(name_key, row))
        known = len(_usual_roles(own)) + len(keys.intersection(own))
        return known >= 2 and not any(map(is_number, row))

    with open_table(source, form, is_header) as table:
        roles = _find_roles(table, named)
        counts = [
            roles[role] for role in ("wins_a", "wins_b", "count") if role in roles
        ]
        if "draws" in roles and table.kinds[roles["draws"]] != "text":
            counts.append(roles["draws"])
        texts = sorted(set(roles.values()) - set(counts))
        read = table.read(counts, texts, counts=True)
        if not len(read.numbers):
            raise ValueError("there are no games below the header.")
        cells = {**dict(zip(counts, read.numbers.T, strict=True)), **read.texts}
        games = _Games(table, roles, cells).frame(team_separator, exact_names)
        table.report_unused(list(roles.values()))
        first = table.title(roles.get("side_a", 0))
        if "home" not in roles and name_key(first).startswith("home"):
            log.info(f"--home {quote(first)} would also estimate the home advantage.")
        return games


def _usual_roles(keys: list[str]) -> dict[str, int]:
    """Return the columns whose names are usual for a role."""
    found: dict[str, int] = {}
    for roles, patterns in ((ROLES[:2], _SIDES), (ROLES[2:4], _WINS)):
        options = (
            [pattern.format(end) for end in ends]
            for ends in _ENDS
            for pattern in patterns
            if not (pattern == "{}" and ends[0] == "1")
        )
        for names in options:
            if set(names) <= set(keys):
                found.update(zip(roles, map(keys.index, names), strict=True))
                break
    for role, synonyms in _OTHER_NAMES.items():
        places = [keys.index(name) for name in synonyms if name in keys]
        if places and places[0] not in found.values():
            found[role] = places[0]
    return found


def _find_roles(table: Table, named: Mapping[str, str]) -> dict[str, int]:
    """Return the column of each role that will be used."""
    stated = {role: table.find(name) for role, name in named.items()}
    taken = [column for role, column in stated.items() if role != "home"]
    if len(set(taken)) < len(taken):
        twice = max(taken, key=taken.count)
        raise ValueError(f"column {quote(table.title(twice))} is given two roles.")
    keys = list(map(name_key, table.names))
    usual = _usual_roles(keys) if table.has_header else _unnamed_roles(table)
    roles = {role: j for role, j in usual.items() if j not in taken} | stated
    for role, column in roles.items():
        if role not in stated and keys[column] and keys.count(keys[column]) > 1:
            raise ValueError(f"two columns are named {quote(table.names[column])}.")

    forms = [ROLES[:4], ("side_a", "side_b", "winner"), ("winner", "loser")]
    asked = set(stated) - {"draws", "home"}
    for form in forms:
        if set(form) <= set(roles) and asked <= set(form):
            optional = ["draws", "home"] + ["count"] * ("winner" in form)
            return {role: roles[role] for role in (*form, *optional) if role in roles}
    nearest = max(
        forms, key=lambda form: (len(set(form) & (asked or set(roles))), len(form) != 3)
    )
    absent = [role for role in nearest if role not in roles]
    if not absent:
        raise ValueError("name either wins or winners with the flags, but not both.")
    flags = ", ".join(f"--{role.replace('_', '-')}" for role in absent)
    if len(absent) == len(nearest):
        flags += ", or --winner, --loser"
    raise ValueError(
        "games need the columns side_a, side_b, wins_a, wins_b, or else winner, loser. "
        f"{table.describe()} Name the right ones with {flags}."
    )


def _unnamed_roles(table: Table) -> dict[str, int]:
    """Without a header, take two columns of names and two of counts in order."""
    sides = [column for column, kind in enumerate(table.kinds) if kind == "text"]
    wins = [column for column, kind in enumerate(table.kinds) if kind == "number"]
    if not len(sides) == len(wins) == 2:
        return {}
    return dict(zip(ROLES[:4], sides + wins, strict=True))


class _Games:
    """The cells of a file of games, checked so that each fault names its cell."""

    def __init__(
        self, table: Table, roles: dict[str, int], cells: dict[int, NDArray[Any]]
    ) -> None:
        self._table, self._roles = table, roles
        self._cells = {role: cells[column] for role, column in roles.items()}
        self._sides = ("winner", "loser") if "loser" in roles else ("side_a", "side_b")
        for role in {*self._sides, "winner"} & set(roles):
            self._cells[role] = without_zero_decimals(self._cells[role])

    def frame(self, team_separator: str | None, exact_names: bool) -> pd.DataFrame:
        """Return the arguments of ``BradleyTerry``."""
        teams = self._teams(team_separator)
        if not exact_names:
            self._check_spelling(teams)
        columns = {}
        for name, role in zip(ROLES[:2], self._sides, strict=True):
            sides = (teams[text] for text in self._cells[role])
            players = (side if len(side) > 1 else side[0] for side in sides)
            columns[name] = np.fromiter(players, object)
        columns |= self._counts() if "wins_a" in self._roles else self._single_games()
        if "home" in self._roles:
            columns["home"] = self._home()
        games = pd.DataFrame(columns)
        unplayed = games["wins_a"].isna().to_numpy()
        if unplayed.all():
            raise ValueError("no game has a result.")
        if unplayed.any():
            log.warning(
                f"Skipped {counted(unplayed.sum(), 'game')} with no result, the first "
                f"in {self._table.where(int(unplayed.argmax()))}."
            )
        return games[~unplayed].reset_index(drop=True)

    def _fail(self, row: int, role: str, cause: str) -> NoReturn:
        raise ValueError(f"{self._table.where(row, self._roles[role])}: {cause}")

    def _refuse(self, wrong: NDArray[np.bool_], role: str, cause: str) -> None:
        """Fail on the first wrong row, with its cell in place of {} in the cause."""
        if wrong.any():
            row = int(wrong.argmax())
            cell = self._cells[role][row]
            shown = quote(cell) if isinstance(cell, str) else f"{cell:g}"
            self._fail(row, role, cause.replace("{}", shown))

    def _teams(self, separator: str | None) -> dict[str, tuple[str, ...]]:
        """Return the players behind each text, having checked every side."""
        teams: dict[str, tuple[str, ...]] = {}
        for role in self._sides:
            cells = self._cells[role]
            self._refuse(cells == "", role, "the side is empty.")
            for text in (text for text in pd.unique(cells) if text not in teams):
                players = text.split(separator) if separator else [text]
                team = teams[text] = tuple(player.strip() for player in players)
                if not all(team):
                    cure = "If it is one name, choose another --team-separator."
                    self._refuse(cells == text, role, "{} lacks a player. " + cure)
                if len(set(team)) < len(team):
                    self._refuse(cells == text, role, "{} has a player twice.")
        if odd := [text for text in teams if text in ("NA", "NaN", "#N/A", "NULL")]:
            log.warning(f"{quote(odd[0])} is taken to be a player's name.")
        first, second = (self._cells[role] for role in self._sides)
        for row, (ours, theirs) in enumerate(zip(first, second, strict=True)):
            for player in teams[ours]:
                if player in teams[theirs]:
                    self._fail(
                        row, self._sides[1], f"{quote(player)} is on both sides."
                    )
        return teams

    def _check_spelling(self, teams: dict[str, tuple[str, ...]]) -> None:
        def locate(player: str) -> str:
            return next(
                self._table.where(row, self._roles[role])
                for role in self._sides
                for row, text in enumerate(self._cells[role])
                if player in teams[text]
            )

        cells = (text for role in self._sides for text in self._cells[role])
        check_near_twins([player for text in cells for player in teams[text]], locate)

    def _count(self, role: str) -> NDArray[np.float64]:
        values = self._cells[role]
        if values.dtype == object:
            words = [_YES_NO.get(text.lower() or "no", np.inf) for text in values]
            values = np.array(words)
        self._refuse(
            (values < 0) | np.isinf(values), role, "{} is not a count of games."
        )
        return np.nan_to_num(values) if role == "draws" else values

    def _counts(self) -> dict[str, NDArray[Any]]:
        roles = [*ROLES[2:4], *{"draws"}.intersection(self._roles)]
        counts: dict[str, NDArray[Any]] = {role: self._count(role) for role in roles}
        unplayed = np.isnan(counts["wins_a"]) & np.isnan(counts["wins_b"])
        unplayed &= counts.get("draws", 0) == 0
        for role in ("wins_a", "wins_b"):
            cause = "the count is missing. Write 0 for no wins."
            self._refuse(np.isnan(counts[role]) & ~unplayed, role, cause)
        return counts

    def _single_games(self) -> dict[str, NDArray[Any]]:
        """Return the counts of a file that names each row's winner."""
        n_rows = len(self._cells["winner"])
        outcome = np.ones(n_rows)
        if "loser" not in self._roles:
            words = dict.fromkeys(_DRAW_WORDS, 0.0)
            outcome = self._which_side(
                "winner", words, np.nan, "neither side, nor 'draw'"
            )
        if "draws" in self._roles:
            drawn = self._count("draws")
            cause = "{} is not 0 or 1, yet the row is one game."
            self._refuse(~np.isin(drawn, (0, 1)), "draws", cause)
            outcome[drawn == 1] = 0
        count = self._count("count") if "count" in self._roles else np.ones(n_rows)
        if "count" in self._roles:
            self._refuse(np.isnan(count), "count", "the count is missing.")
            title = self._table.title(self._roles["count"])
            log.info(f"Column {quote(title)} counts each row's games.")
        count = np.where(np.isnan(outcome), np.nan, count)
        counts = {"wins_a": count * (outcome > 0), "wins_b": count * (outcome < 0)}
        if "draws" in self._roles or (outcome == 0).any():
            counts["draws"] = count * (outcome == 0)
        return counts

    def _home(self) -> NDArray[np.int64]:
        for sign, role in zip((1, -1), self._sides, strict=True):
            if self._roles["home"] == self._roles[role]:
                return np.full(len(self._cells[role]), sign)
        words = dict.fromkeys(("neutral", "neither"), 0.0)
        return self._which_side(
            "home", words, 0.0, "not +1 (first side at home), -1, 0 or a side's name"
        ).astype(np.int64)

    def _which_side(
        self, role: str, words: dict[str, float], if_missing: float, otherwise: str
    ) -> NDArray[np.float64]:
        """Return +1 where a cell points to the first side, and -1 for the second."""
        cells = self._cells[role]
        titles = [
            name_key(self._table.names[self._roles[side]]) for side in self._sides
        ]
        words = words | {"a": 1.0, "b": -1.0, titles[0]: 1.0, titles[1]: -1.0}
        meaning = {}
        for text in pd.unique(cells):
            number = readings(text).get(".") if role == "home" else None
            if is_missing(text):
                meaning[text] = if_missing
            elif number is not None:
                meaning[text] = number if number in (-1, 0, 1) else np.inf
            else:
                meaning[text] = words.get(name_key(text), np.inf)
        signs = np.array([meaning[text] for text in cells])
        # Where all are +1, 0 and -1, a player who happens to be called 1 is not meant.
        if role != "home" or np.isinf(signs).any() or not any(map(readings, meaning)):
            for sign, side in zip((1, -1), self._sides, strict=True):
                signs[cells == self._cells[side]] = sign
        self._refuse(np.isinf(signs), role, "{} is " + otherwise + ".")
        return signs

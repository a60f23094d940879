"""Files of games between players or teams."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .cells import is_missing, is_number, readings
from .form import Form, Row, Source
from .identifiers import check_near_twins, zero_decimal_spellings
from .messages import counted, log, quote
from .roles import ROLES, find_roles, usual_roles, warn_of_unread
from .table import Table, name_key, open_table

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
        known = len(usual_roles(own)) + len(keys.intersection(own))
        known -= {"a", "b"} <= set(own)  # alone, these are as likely to be players
        return known >= 2 and not any(map(is_number, row))

    with open_table(source, form, is_header) as table:
        roles = find_roles(table, named)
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
        games = _Games(table, roles, cells, team_separator).frame(
            form.missing, exact_names
        )
        warn_of_unread(table, roles)
        table.report_unused(list(roles.values()))
        first = table.title(roles.get("side_a", 0))
        if "home" not in roles and name_key(first).startswith("home"):
            log.info(f"--home {quote(first)} would also estimate the home advantage.")
        return games


def _team(text: str, separator: str | None) -> tuple[str, ...]:
    """Return the players in ``a+b``, or in ``('a', 'b')`` as pandas saves a team."""
    if separator and text[:1] + text[-1:] in ("()", "[]", "{}"):
        try:
            team = ast.literal_eval(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text))
        except (ValueError, TypeError, SyntaxError):
            team = None
        if isinstance(team, tuple | list | set):
            names = tuple(map(str, team)) or ("",)
            return tuple(sorted(names)) if isinstance(team, set) else names
    return tuple(map(str.strip, text.split(separator))) if separator else (text,)


class _Games:
    """The cells of a file of games, checked so that each fault names its cell."""

    def __init__(
        self,
        table: Table,
        roles: dict[str, int],
        cells: dict[int, NDArray[Any]],
        team_separator: str | None,
    ) -> None:
        self._table, self._roles = table, roles
        self._cells = {role: cells[column] for role, column in roles.items()}
        self._sides = ("winner", "loser") if "loser" in roles else ("side_a", "side_b")
        named = [role for role in roles if role in (*self._sides, "winner", "home")]
        texts = {role: pd.unique(self._cells[role]) for role in named}
        teams = {
            text: _team(text, team_separator) for role in named for text in texts[role]
        }
        sides = (teams[text] for role in self._sides for text in texts[role])
        players = {name for team in sides for name in team}
        names = {name for team in teams.values() for name in team}
        spelling = zero_decimal_spellings(names, players)
        self._teams = {
            text: tuple(spelling.get(name, name) for name in team)
            for text, team in teams.items()
        }
        self._players = {spelling.get(name, name) for name in players}

    def frame(self, missing: Sequence[str], exact_names: bool) -> pd.DataFrame:
        """Return the arguments of ``BradleyTerry``."""
        self._check_teams(missing)
        if not exact_names:
            self._check_spelling()
        columns = {}
        for name, role in zip(ROLES[:2], self._sides, strict=True):
            sides = (self._teams[text] for text in self._cells[role])
            players = (side if len(side) > 1 else side[0] for side in sides)
            columns[name] = np.fromiter(players, object)
        columns |= self._counts() if "wins_a" in self._roles else self._single_games()
        if "home" in self._roles:
            columns["home"] = self._home()
        games = pd.DataFrame(columns)
        unplayed = games["wins_a"].isna().to_numpy()
        no_games = (games.filter(regex="wins|draws") == 0).all(axis=1).to_numpy()
        left_out = unplayed | self._diagonal(no_games | unplayed)
        if left_out.all():
            raise ValueError("no game has a result.")
        if unplayed.any():
            log.warning(
                f"Skipped {counted(unplayed.sum(), 'game')} with no result, the first "
                f"in {self._table.where(int(unplayed.argmax()))}."
            )
        return games[~left_out].reset_index(drop=True)

    def _fail(self, row: int, role: str, cause: str) -> NoReturn:
        raise ValueError(f"{self._table.where(row, self._roles[role])}: {cause}")

    def _refuse(self, wrong: NDArray[np.bool_], role: str, cause: str) -> None:
        """Fail on the first wrong row, with its cell in place of {} in the cause."""
        if wrong.any():
            row = int(wrong.argmax())
            cell = self._cells[role][row]
            shown = quote(cell) if isinstance(cell, str) else f"{cell:g}"
            self._fail(row, role, cause.replace("{}", shown))

    def _check_teams(self, missing: Sequence[str]) -> None:
        for role in self._sides:
            cells = self._cells[role]
            self._refuse(cells == "", role, "the side is empty.")
            for text in pd.unique(cells):
                team = self._teams[text]
                if any(player in missing for player in team):
                    self._refuse(cells == text, role, "{} has a missing name.")
                if not all(team):
                    cure = "If it is one name, choose another --team-separator."
                    self._refuse(cells == text, role, "{} lacks a player. " + cure)
                if len(set(team)) < len(team):
                    self._refuse(cells == text, role, "{} has a player twice.")
        for name in sorted(self._players):
            if is_missing(name) or name.lower() in _DRAW_WORDS:
                log.warning(f"{quote(name)} is taken to be a player's name.")

    def _diagonal(self, no_games: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Refuse a player on both sides, but for the empty diagonal of R's table()."""
        first, second = (self._cells[role] for role in self._sides)
        diagonal, teams = no_games & (first == second), self._teams
        for row, (ours, theirs) in enumerate(zip(first, second, strict=True)):
            for player in teams[ours]:
                if player in teams[theirs] and not diagonal[row]:
                    self._fail(
                        row, self._sides[1], f"{quote(player)} is on both sides."
                    )
        return diagonal

    def _check_spelling(self) -> None:
        teams = self._teams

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
        texts = pd.unique(cells)
        keys = set(map(name_key, texts))
        # Beside H, or a side that is at home, A means away and not side a.
        if role == "home" and "b" not in keys:
            letters = {"h": 1.0, "a": -1.0, "n": 0.0} if "h" in keys else {}
        elif role != "home" and titles[0].startswith("home") and "b" not in keys:
            letters = {"h": 1.0, "a": -1.0, "d": 0.0}
        else:
            letters = {"a": 1.0, "b": -1.0}
        words = words | letters | {titles[0]: 1.0, titles[1]: -1.0}

        def meaning(text: str) -> float:
            number = readings(text).get(".") if role == "home" else None
            if number is not None:
                return number if number in (-1, 0, 1) else np.inf
            return if_missing if is_missing(text) else words.get(name_key(text), np.inf)

        meanings = {text: meaning(text) for text in texts}
        # Where all are +1, 0 and -1, a player who happens to be called 1 is not meant.
        all_codes = np.isfinite(list(meanings.values())).all()
        if role == "home" and all_codes and any(map(readings, texts)):
            return np.array([meanings[text] for text in cells])
        # Otherwise a player's name is never a code for something else.
        names = set(map(name_key, self._players)) - {""}
        for text in texts:
            if name_key(self._teams[text][0]) in names and not is_missing(text):
                meanings[text] = np.inf
        signs = np.array([meanings[text] for text in cells])
        numbers: dict[frozenset[str], int] = {}
        number_of = {
            text: numbers.setdefault(frozenset(team), len(numbers))
            for text, team in self._teams.items()
        }
        named, *sides = (
            np.array([number_of[text] for text in self._cells[own]])
            for own in (role, *self._sides)
        )
        for sign, side in zip((1, -1), sides, strict=True):
            signs[named == side] = sign
        self._refuse(np.isinf(signs), role, "{} is " + otherwise + ".")
        return signs

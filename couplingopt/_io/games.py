"""Files of games: a row for each game or fixture, or a square table of wins."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from .._base.arguments import outside_unit_interval
from .._base.arrays import Floats, Mask
from .._base.messages import option
from .cells import MISSING, TextColumn, is_missing, name_key, readings, why_no_number
from .formats import open_table
from .identifiers import are_default_names, as_in_r, places_of
from .messages import counted, listing, log, quote
from .mirrors import second_listings, warn_if_mirrored
from .roles import (
    ROLES,
    SCORES,
    SIDES,
    WINS,
    Roles,
    find_roles,
    is_games_header,
    usual_roles,
    warn_of_unread,
)
from .sides import YES_NO, SideColumns, draw_marks, home_sides, winners
from .source import FileOptions, Source
from .table import Table

_MARGIN = re.compile(r"(grand)?totals?|sum|all")
_CROSSED_OUT = re.compile(r"[xX×*\\/■-]+")


def read_games(
    path: Source,
    *,
    side_a: str | None = None,
    side_b: str | None = None,
    wins_a: str | None = None,
    wins_b: str | None = None,
    winner: str | None = None,
    loser: str | None = None,
    score_a: str | None = None,
    score_b: str | None = None,
    score: str | None = None,
    draws: str | None = None,
    home: str | None = None,
    weight: str | None = None,
    soft: bool = False,
    outcomes: Mapping[object, str] | None = None,
    covariates: Sequence[str] = (),
    cluster: str | None = None,
    team_separator: str | None = "+",
    exact_names: bool = False,
    skip_self_play: bool = False,
    mirrored: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    missing: Sequence[str] = (),
    progress: bool = False,
) -> pd.DataFrame:
    r"""Read the results of games, ready for ``BradleyTerry(**games)``.

    The file has the columns ``winner, loser``, or it has ``side_a, side_b`` and a
    result: ``wins_a, wins_b``, or ``winner``, or ``score_a, score_b``, or ``score``.
    Usual synonyms, such as ``player1`` or ``home_goals``, are recognised. So are a
    square table of each row's wins over each column, and chess games in PGN.

    Parameters
    ----------
    path : str, path or open file
        ``"-"`` is standard input.
    side_a, side_b, winner, loser : str, optional
        The column for each role, by name or by position from 1.
    wins_a, wins_b, draws : str, optional
        The columns that count games. Beside a winner, ``draws`` marks the drawn ones.
    score_a, score_b, score : str, optional
        The columns of goals or points, or one column of cells such as ``2-1``. The
        row is one game, which the higher score wins.
    home : str, optional
        The column that holds +1, 0 and -1, words such as ``Home`` and ``Away``, or the
        name of the side at home. It may be one of the sides' columns.
    weight : str, optional
        The column of how much each row counts. It multiplies the wins and the draws.
    soft : bool, default False
        Whether ``winner`` or ``score`` holds side a's share of one win, such as 0.9.
    outcomes : mapping, optional
        What cells of ``winner`` or ``score`` mean: ``"a"``, ``"b"``, ``"draw"`` or
        ``"skip"``. For example ``{0: "a", 1: "b"}``.
    covariates : sequence of str, optional
        Columns of numbers to keep, for ``exog``. ``"x - y"`` is the difference of two.
    cluster : str, optional
        A column of names to keep, for the ``groups`` of clustered standard errors.
    team_separator : str or None, default "+"
        What joins the players of a team. With None every name is one player.
    exact_names : bool, default False
        Whether to accept a name that occurs once and differs from a frequent one only
        by case or punctuation.
    skip_self_play : bool, default False
        Whether to skip the rows in which a side meets itself, and not refuse them.
    mirrored : bool, default False
        Whether the file lists each game twice, once from each side. One row is kept.
    sheet, encoding, delimiter, decimal, header, missing, progress
        As for :func:`read_predictions`, which reads the same kinds of file.

    Returns
    -------
    pandas.DataFrame
        A row for each row with a result; rows are never merged. The columns are
        ``side_a``, ``side_b``, ``wins_a`` and ``wins_b``, and ``draws`` and ``home``
        where the file has them. A side is a text, or a tuple of texts. ``covariates``
        and ``cluster`` follow, named as they were given: ``pop`` them before ``**``.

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
    options = FileOptions(
        sheet, encoding, delimiter, decimal, header, missing, progress
    )
    names = (side_a, side_b, wins_a, wins_b, winner, loser, score_a, score_b, score)
    stated = zip(ROLES, (*names, draws, home, weight), strict=True)
    named = {role: str(name) for role, name in stated if name is not None}
    kept = [covariates] if isinstance(covariates, str) else list(map(str, covariates))
    cluster = None if cluster is None else str(cluster)

    with open_table(path, options, partial(is_games_header, named=named)) as table:
        if set(named) <= {"weight"} and (square := _find_crosstable(table)):
            if kept or cluster or outcomes or named or soft:
                raise ValueError("a square table has only wins, and no other columns.")
            pair, counts = _read_crosstable(table, *square)
            sides = SideColumns(pair, [], team_separator, table.is_typed)
            sides.check_names(table.missing, exact_names)
            return _frame(sides, counts, pair[0].where, skip_self_play, mirrored)
        rows = _GameRows(
            table, named, kept, cluster, team_separator, outcomes or {}, soft
        )
        columns = rows.weighted(rows.results()) | rows.home()
        for name, values in rows.kept(np.isnan(columns["wins_a"])).items():
            if name in (*SIDES, *columns):
                raise ValueError(
                    f"{quote(name)} names a column of the games already. Give the "
                    "column's position instead."
                )
            columns[name] = values
        rows.sides.check_names(table.missing, exact_names)
        games = _frame(rows.sides, columns, table.where, skip_self_play, mirrored)
        rows.report()
        return games


def _frame(
    sides: SideColumns,
    columns: Mapping[str, np.ndarray],
    where: Callable[[int], str],
    skip_self_play: bool,
    mirrored: bool,
) -> pd.DataFrame:
    """Return the arguments of ``BradleyTerry``, without the rows that hold no game."""
    unplayed = np.isnan(columns["wins_a"])
    # R's table() lists each player against themself, with no games.
    played = (columns["wins_a"] > 0) | (columns["wins_b"] > 0)
    played |= columns.get("draws", 0) > 0
    alone = sides.self_play(~played | skip_self_play)
    if (unplayed | alone).all():
        raise ValueError("no game between two sides has a result.")
    for skipped, note in (
        (unplayed, "Skipped {} with no result"),
        (alone & played, "Skipped {} of a side against itself"),
    ):
        if skipped.any():
            first = where(int(skipped.argmax()))
            rows = counted(int(skipped.sum()), "row")
            log.warning(f"{note.format(rows)}, first {first}.")
    left_out, numbered = unplayed | alone, {**columns, "a": sides.a, "b": sides.b}
    if mirrored:
        left_out |= second_listings(numbered, played & ~left_out, where)
    elif columns["wins_b"].any():  # winners and losers have no two ways round
        warn_if_mirrored(numbered, played & ~left_out)
    games = pd.DataFrame({**sides.columns(), **columns}, copy=False)
    return games[~left_out].reset_index(drop=True) if left_out.any() else games


class _GameRows:
    """The cells of a file with a row for each game or fixture."""

    def __init__(
        self,
        table: Table,
        stated: Mapping[str, str],
        covariates: Sequence[str],
        cluster: str | None,
        team_separator: str | None,
        outcomes: Mapping[object, str],
        soft: bool,
    ) -> None:
        self._table, self._outcomes = table, outcomes
        self._terms = {name: _terms(table, name) for name in covariates}
        self._cluster = {cluster: table.find(cluster)} if cluster else {}
        terms = [column for own in self._terms.values() for column in own]
        self._roles = roles = find_roles(table, stated, terms)
        self._pair = ("winner", "loser") if "loser" in roles else SIDES
        self._titles = [table.keys[roles[role]] for role in self._pair]
        roles |= self._neutral_ground()
        result = [r for r in ("winner", "score") if r in roles and "side_a" in roles]
        if (outcomes or soft) and not result:
            flag = option("soft", True) if soft else option("outcomes")
            raise ValueError(
                f"{flag} explains a column of results beside two sides. Name that "
                f"column with {option('winner')}."
            )
        if soft and outcomes:
            raise ValueError(
                f"with {option('soft', True)} every result is a number from 0 to 1, so "
                f"leave out {option('outcomes')}."
            )
        self._soft = roles[result[0]] if soft else None

        measures = [*WINS, *SCORES, "count", "weight", "draws", "neutral"]
        measures += result if soft else []
        numeric = {roles[role] for role in measures if role in roles} | {*terms}
        named = {column for role, column in roles.items() if role not in measures}
        worded = {*named, *self._cluster.values()}
        table.refuse_two_roles(sorted([*numeric, *worded]))
        self._used = numeric | worded
        worded |= {j for j in numeric if _holds_yes_and_no(table.head[j])}
        if "draws" in roles and "wins_a" not in roles:
            worded.add(roles["draws"])
        numbers, texts = sorted(numeric - worded), sorted(worded)
        read = table.read(numbers, texts, counts=True)
        if not len(read):
            raise ValueError("there are no games below the header.")
        self._n_rows = len(read)
        self._numbers = dict(zip(numbers, read.T, strict=True))
        self._texts = {column: table.texts(column) for column in texts}
        pa.default_memory_pool().release_unused()  # what follows is NumPy's
        self.sides = SideColumns(
            [self._texts[roles[role]] for role in self._pair],
            [self._texts[column] for column in named],
            team_separator,
            table.is_typed,
        )

    def _neutral_ground(self) -> Roles:
        """Find a column that says when the side named as home was not at home."""
        if "neutral" not in self._table.keys or not self._home_sign():
            return {}
        column = self._table.keys.index("neutral")
        is_flag = _holds_yes_and_no(self._table.head[column], or_digits=True)
        return {"neutral": column} if is_flag else {}

    def _home_sign(self) -> int:
        a, b, home = map(self._roles.get, (*self._pair, "home"))
        return (home == a) - (home == b)

    def _values(self, column: int) -> Floats:
        if column in self._numbers:
            return self._numbers[column]
        texts = self._texts[column]
        known = YES_NO | dict.fromkeys(MISSING, np.nan)
        values = texts.map(lambda text: known.get(text.lower(), np.inf), float)
        texts.refuse(np.isinf(values), "{} is neither true nor false.")
        return values

    def _count(self, role: str) -> Floats:
        values = self._values(self._roles[role])
        wrong = (values < 0) | np.isinf(values)
        cell = values[wrong.argmax()]
        self._refuse(wrong, role, f"{cell:g} is not a count of games.")
        return values if role in (*WINS, "count") else np.nan_to_num(values)

    def _refuse(self, wrong: Mask, role: str, cause: str) -> None:
        self._table.refuse(wrong, self._roles[role], cause)

    def results(self) -> dict[str, np.ndarray]:
        """Return each row's wins and draws, with NaN wins if it has no result."""
        roles = self._roles
        if "wins_a" in roles:
            counts = {r: self._count(r) for r in (*WINS, "draws") if r in roles}
            unplayed = np.isnan(counts["wins_a"]) & np.isnan(counts["wins_b"])
            unplayed &= counts.get("draws", 0) == 0
            for role in WINS:
                cause = "the count is missing. Write 0 for no wins."
                self._refuse(np.isnan(counts[role]) & ~unplayed, role, cause)
            return counts

        share = self._shares()
        drawn = (share == 0.5) & (self._soft is None)
        if "draws" in roles:
            drawn |= self._drawn()
        counts = {"wins_a": share, "wins_b": np.nan_to_num(1 - share)}
        if "draws" not in roles and not drawn.any():
            return counts
        counts = {name: np.where(drawn, 0.0, wins) for name, wins in counts.items()}
        return counts | {"draws": drawn.astype(float)}

    def weighted(self, counts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Multiply each row's games by its count and by its weight."""
        roles, factors = self._roles, []
        if "count" in roles:
            factors.append(times := self._count("count"))
            self._refuse(np.isnan(times), "count", "the count is missing.")
            title = self._table.title(roles["count"])
            log.info(f"Column {quote(title)} counts each row's games.")
        if "weight" in roles:
            factors.append(own := self._values(roles["weight"]))
            self._table.check_weights(own, roles["weight"], np.isnan(counts["wins_a"]))
        return {name: math.prod(factors, start=own) for name, own in counts.items()}

    def _drawn(self) -> Mask:
        """Return the rows, each one game, that the column of draws marks."""
        column = self._texts[self._roles["draws"]]
        marks, odd = draw_marks(set(column.values) - {*self._table.missing})
        wrong = column.among(odd)
        cell = column.values[column.codes[wrong.argmax()]][:40]
        self._refuse(wrong, "draws", f"{cell} is not 0 or 1, yet the row is one game.")
        if marks:
            title = quote(self._table.title(self._roles["draws"]))
            log.info(f"In column {title}, {listing(sorted(marks), 3)} marks a draw.")
        return column.among(marks)

    def _shares(self) -> Floats:
        """Return side a's share of each row's game: 1 for a win, and 0.5 for a draw."""
        roles = self._roles
        if "loser" in roles:
            return np.ones(self._n_rows)
        if self._soft is not None:
            share = self._values(self._soft)
            cause = "a share of a win runs from 0 to 1, or from 0% to 100%."
            self._table.refuse(outside_unit_interval(share), self._soft, cause)
            first = quote(self._table.title(roles["side_a"]))
            log.info(f"Each row is one game, and its result the share won by {first}.")
            return share.clip(0, 1)
        if "score_a" not in roles:
            column = self._texts[roles["winner" if "winner" in roles else "score"]]
            words = self._outcomes, self._table.missing
            return (winners(column, self.sides, self._titles, *words) + 1.0).astype(
                float
            ) / 2
        scores = [self._values(roles[role]) for role in SCORES]
        for role, own, other in zip(SCORES, scores, scores[::-1], strict=True):
            self._refuse(np.isinf(own), role, "the score is infinite.")
            self._refuse(np.isnan(own) > np.isnan(other), role, "the score is missing.")
        first, second = (quote(self._table.title(roles[role])) for role in SCORES)
        log.info(f"Each row is one game, won by the higher of {first} and {second}.")
        return (np.sign(scores[0] / 2 - scores[1] / 2) + 1) / 2

    def home(self) -> dict[str, np.ndarray]:
        """Return the sign of the side at home, if the file says."""
        if "home" not in self._roles:
            return {}
        if not (sign := self._home_sign()):
            column = self._texts[self._roles["home"]]
            return {"home": home_sides(column, self.sides, self._titles)}
        if "neutral" not in self._roles:
            return {"home": np.full(self._n_rows, sign)}
        log.info("Column 'neutral' marks the games in which neither side was at home.")
        return {"home": np.where(self._count("neutral") > 0, 0, sign)}

    def kept(self, unused: Mask) -> dict[str, np.ndarray]:
        """Return the covariates and the clusters. Only unused rows may lack them."""
        kept = {}
        for name, terms in self._terms.items():
            values = list(map(self._values, terms))
            cause = "a covariate needs a finite number. Fill it in, or remove the row."
            for column, own in zip(terms, values, strict=True):
                self._table.refuse(~np.isfinite(own) & ~unused, column, cause)
            kept[name] = values[0] - values[1] if values[1:] else values[0]
        for name, column in self._cluster.items():
            groups = self._texts[column]
            absent = groups.among(self._table.no_names("NA"))
            groups.refuse(absent & ~unused, "the cluster is missing. Give the row one.")
            kept[name] = groups.map(str, object)
        return kept

    def report(self) -> None:
        """Say which columns were not read, and what more the file could give."""
        warn_of_unread(self._table, self._roles, self._used, self._n_rows)
        self._table.report_unused(self._used)
        for role, title in zip(self._pair, self._titles, strict=True):
            if "home" not in self._roles and title.startswith("home"):
                flag = option("home", self._table.title(self._roles[role]))
                log.info(f"{flag} would also estimate the home advantage.")


def _holds_yes_and_no(cells: list[str], or_digits: bool = False) -> bool:
    words = {cell.lower() for cell in cells if not is_missing(cell)}
    return words <= set(YES_NO) and (or_digits or bool(words - {"0", "1"}))


def _terms(table: Table, name: str) -> list[int]:
    """Return a covariate's column, or the two columns of a difference, x - y."""
    keys = set(table.keys)
    if name_key(name) not in keys:
        for dash in (i for i, character in enumerate(name) if character == "-"):
            halves = [name[:dash], name[dash + 1 :]]
            if all(
                name_key(half) in keys - {""} or half.strip().isdecimal()
                for half in halves
            ):
                return table.find_all(halves)
    return [table.find(name)]


def _find_crosstable(table: Table) -> tuple[int | None, list[int]] | None:
    """Return a square table's column of row names, if any, and its columns of wins.

    It is recognised by the same names on both axes, or else by an empty diagonal.
    """
    filled = [j for j, name in enumerate(table.names) if name or any(table.head[j])]
    filled.sort(key=lambda column: column not in table.index)
    if len(filled) < 2:
        return None
    first, *rest = filled
    down = [name for name in table.head[first] if not _is_margin(name)]
    players = [j for j in rest if table.names[j] and not _is_margin(table.names[j])]
    own, across = set(map(as_in_r, down)), {as_in_r(table.names[j]) for j in players}
    # A table with a slip in a name is taken too, so that the slip can be named.
    alike = own == across or 2 * len(own & across) > len(own) > 2
    if alike and len(own) == len(down) > 1:
        return first, players
    if len(usual_roles(table.keys)) > 2:
        return None
    for row_names, columns in ((None, filled), (first, rest)):
        heads = [table.head[j] for j in columns]
        names = [table.names[j] for j in columns]
        numbered = not table.has_header or are_default_names(names)
        if (row_names is None or numbered) and len(heads) > 2:
            cells = [head[i] for i, head in enumerate(heads) if len(head) == len(heads)]
            numeric = all(table.kinds[j] != "text" for j in columns)
            if numeric and cells and not any(readings(c).get(".") for c in cells):
                return row_names, columns
    return None


def _is_margin(name: str) -> bool:
    return _MARGIN.fullmatch(name_key(name)) is not None


def _read_crosstable(
    table: Table, row_names: int | None, columns: list[int]
) -> tuple[list[TextColumn], dict[str, np.ndarray]]:
    """Return the two sides and their wins, for each pair that has met."""
    texts = [] if row_names is None else [row_names]
    read = table.read(columns, texts, lenient=True, counts=True)
    names = [table.title(column) for column in columns]
    rows = list(range(len(read)))
    if row_names is not None:
        down = table.texts(row_names).map(str, object).tolist()
        rows = [row for row in rows if not _is_margin(down[row])]
        players = [down[row] for row in rows]
        if len(rows) == len(names) and (order := places_of(names, players, as_in_r)):
            rows = [rows[place] for place in order]
        elif table.has_header and not are_default_names(names):
            odd = sorted(set(names) ^ set(players)) or down
            raise ValueError(
                "a square table names each player once down and once across, unlike "
                f"{listing(odd)}. Spell them alike, or add what is lacking, with zeros."
            )
        names = [down[row] for row in rows]
    if len(rows) != len(columns):
        raise ValueError(f"the table has {len(rows)} rows for {len(columns)} columns.")

    wins = read[rows]
    for j, column in enumerate(columns):
        for row, text in table.others[column].items():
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

    def side(players: np.ndarray) -> TextColumn:
        used, codes = np.unique(players, return_inverse=True)
        return TextColumn(
            codes.astype(np.int32),
            [names[player] for player in used],
            lambda pair: table.where(rows[a[pair]], columns[b[pair]]),
        )

    return [side(a), side(b)], {"wins_a": wins[a, b], "wins_b": wins[b, a]}

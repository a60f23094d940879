"""The two sides of each game, and the cells that point to one: winners and hosts.

A sign is +1 for side a, -1 for side b, 0 for neither, and NaN for no result.
"""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf, nan

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._base.arrays import Mask
from .._base.messages import option
from .cells import TextColumn, clean, is_missing, name_key, readings, text_of
from .identifiers import check_near_twins, zero_decimal_spellings
from .messages import listing, log, quote

_Team = tuple[str, ...]
SideSigns = NDArray[np.float32]

# What tells the two sides' columns apart, as in player1 and player2.
ENDS = (
    *(("a", "b"), ("1", "2"), ("home", "away"), ("white", "black")),
    *(("left", "right"), ("first", "second"), ("home", "visitor")),
    *(("home", "visiting"), ("home", "road"), ("red", "blue"), ("h", "a"), ("h", "v")),
)
DRAW_WORDS = (
    *("draw", "drawn", "tie", "tied", "equal"),
    *("tiebothbad", "tiebothgood", "bothbad", "bothgood"),
)
YES_NO = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0, "1": 1.0, "0": 0.0}
_TICKS = YES_NO | {"t": 1.0, "y": 1.0, "x": 1.0, "f": 0.0, "n": 0.0}
_MEANINGS = {"a": 1.0, "b": -1.0, "draw": 0.0, "skip": nan}
_POINTS = r"(1/2|\d{0,3}½|\d{1,3}(?:[.,]\d)?)"
SCORE = re.compile(rf"{_POINTS} ?[-–—−:] ?{_POINTS}( ?\(.*\)| [^\d]+)?")
_LISTED_SCORE = re.compile(r"^\['?(\d+)'?, '?(\d+)'?\]$")  # as in JSON and Parquet
_WON = re.compile(r"^winner(?=.)|(?<=.)(?:wins?|won)$")


def _team(text: str, separator: str | None, is_typed: bool) -> _Team:
    """Return the players in ``a+b``, or in ``('a', 'b')`` as pandas saves a team."""
    # A list that the file stores as one is a team, whatever joins the others.
    is_stored = is_typed and text.startswith(("['", '["', "[]"))
    if (separator or is_stored) and text[:1] + text[-1:] in ("()", "[]", "{}"):
        try:
            team = ast.literal_eval(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text))
        except (ValueError, TypeError, SyntaxError, RecursionError):
            team = None
        if isinstance(team, tuple | list | set):
            spell = text_of if is_typed else str
            names = tuple(clean(spell(player)) for player in team or [""])
            return tuple(sorted(names)) if isinstance(team, set) else names
    return tuple(map(str.strip, text.split(separator))) if separator else (text,)


class SideColumns:
    """Two columns of sides. ``others`` are columns whose cells may name one of them.

    Attributes
    ----------
    teams : dict
        The players in each distinct cell.
    players : set of str
    a, b : array of int
        The number of each row's team on that side.
    """

    def __init__(
        self,
        pair: Sequence[TextColumn],
        others: Sequence[TextColumn],
        separator: str | None,
        is_typed: bool,
    ) -> None:
        self._pair, self._separator = pair, separator
        texts = {text for column in (*pair, *others) for text in column.values}
        self.teams = teams = {text: _team(text, separator, is_typed) for text in texts}
        players = {name for side in pair for t in side.values for name in teams[t]}
        names = {name for team in teams.values() for name in team}
        if spelling := {} if is_typed else zero_decimal_spellings(names, players):
            for text, team in teams.items():
                teams[text] = tuple(spelling.get(name, name) for name in team)
        self.players = {spelling.get(name, name) for name in players}
        members = np.fromiter(map(frozenset, teams.values()), object)
        numbers, self._members = pd.factorize(members)
        self._number_of = dict(zip(teams, numbers.tolist(), strict=True))
        self.a, self.b = map(self._numbers, pair)

    def _numbers(self, column: TextColumn) -> NDArray[np.unsignedinteger]:
        """Return the number of each row's team, in as few bytes as will hold it."""
        smallest = np.min_scalar_type(len(self._members)).type
        return column.map(self._number_of.get, smallest)

    def named_by(self, column: TextColumn) -> NDArray[np.int8]:
        """Return +1 where a cell names side a, -1 where it names side b, and else 0."""
        named = self._numbers(column)
        return np.where(named == self.b, np.int8(-1), named == self.a)

    def columns(self) -> dict[str, pd.Series]:
        """Return each side as a name, or as a tuple of names."""
        columns = {}
        for role, side in zip(("side_a", "side_b"), self._pair, strict=True):
            teams = map(self.teams.__getitem__, side.values)
            distinct = np.fromiter((t if len(t) > 1 else t[0] for t in teams), object)
            by_row = pd.Series(distinct).array.take(side.codes)
            columns[role] = pd.Series(by_row, copy=False)
        return columns

    def check_names(self, missing: Sequence[str], exact_names: bool) -> None:
        """Refuse a side that is empty or incomplete, and a name that is a slip."""
        cure = f"If it is one name, pass {option('team_separator', None)}."
        counts: Counter[str] = Counter()
        for side in self._pair:
            times = np.zeros(len(side.values), int)
            np.add.at(times, side.codes, 1)  # bincount would copy the codes
            for code, text in enumerate(side.values):
                team, cause = self.teams[text], None
                if not text:
                    cause = "the side is empty."
                elif not {*team}.isdisjoint(missing):
                    cause = "{} has a missing name."
                elif not all(team):
                    cause = "{} lacks a player. " + cure
                elif len(set(team)) < len(team):
                    cause = "{} has a player twice. " + cure
                if cause:
                    side.refuse(side.codes == code, cause)
                for player in team:
                    counts[player] += int(times[code])
        cells = (text for side in self._pair for text in side.values)
        if joined := [t for t in cells if self._separator and self.teams[t][1:]]:
            log.info(
                f"Teams were read: {quote(joined[0])} is "
                f"{listing(self.teams[joined[0]])}. {cure}"
            )
        for name in sorted(self.players):
            if is_missing(name) or name.lower() in ("draw", "drawn", "tie", "tied"):
                log.warning(f"{quote(name)} is taken to be a player's name.")
        if not exact_names:
            check_near_twins(counts, self._locate)

    def _locate(self, player: str) -> str:
        return next(
            side.where(int((side.codes == code).argmax()))
            for side in self._pair
            for code, text in enumerate(side.values)
            if player in self.teams[text]
        )

    def self_play(self, allowed: Mask) -> Mask:
        """Return the allowed rows where a side meets itself, and refuse any overlap."""
        same = self.a == self.b
        self._pair[1].refuse(
            same & ~allowed,
            f"{{}} is on both sides. {option('skip_self_play', True)} skips such rows.",
        )
        if any(len(members) > 1 for members in self._members):
            ours, theirs = self._members[self.a], self._members[self.b]
            apart = np.fromiter(map(frozenset.isdisjoint, ours, theirs), bool) | same
            if not apart[row := int(apart.argmin())]:
                shared = quote(min(ours[row] & theirs[row]))
                raise ValueError(
                    f"{self._pair[1].where(row)}: {shared} is on both sides, as part "
                    "of a team. If each cell is one name, "
                    f"pass {option('team_separator', None)}."
                )
        return same


def orientation(titles: Sequence[str], ends: tuple[str, str]) -> int:
    """Return +1 if the sides' titles have these ends, -1 if the other way, else 0."""
    for sign in (1, -1):
        first, second = ends[::sign]
        for has in (str.startswith, str.endswith):
            if has(titles[0], first) and has(titles[1], second):
                return sign
    return 0


def _stated_signs(outcomes: Mapping[object, str]) -> dict[str | float, float]:
    """Return the sign of each word or code that the user has explained."""
    signs = {}
    for cell, meaning in outcomes.items():
        if meaning not in _MEANINGS:
            raise ValueError(
                f"In {option('outcomes')}, {quote(cell)} must mean one of "
                f"{listing(_MEANINGS)}, not {quote(meaning)}."
            )
        signs[_outcome_key(clean(str(cell)))] = _MEANINGS[meaning]
    return signs


def _outcome_key(text: str) -> str | float:
    """Return what 1 and 1.0, or Draw and draw, have in common."""
    return readings(text).get(".", text.casefold())


def winners(
    column: TextColumn,
    sides: SideColumns,
    titles: Sequence[str],
    outcomes: Mapping[object, str],
    missing: Sequence[str],
) -> SideSigns:
    """Return who won: a cell names a side, is a word or a code, or is a score."""
    stated = _stated_signs(outcomes)
    texts = [t for t in column.values if not (is_missing(t) or t in (*missing, "*"))]
    keys = {text: _WON.sub("", name_key(text)) for text in texts}
    words, customary = _result_words(titles, set(keys.values()))
    codes = {_outcome_key(text) for text in texts} - set(stated)
    numbers: dict[str | float, float] = {}
    # Alone, 0, 1 and 2 might be points, or the winner's position counted from 0 or 1.
    if 0.5 in codes and codes <= {0, 0.5, 1}:
        numbers = {1: 1.0, 0.5: 0.0, 0: -1.0}
        log.info("The results are side a's points: 1 for a win, 0.5 for a draw.")
    elif codes <= {1, 2, "x", *DRAW_WORDS} and codes & {2, "x"}:
        sign = orientation(titles, ("1", "2")) or int("x" in codes)
        numbers = {1: sign, "x": 0.0, 2: -sign} if sign else {}

    def meaning(text: str) -> float:
        if text not in keys:
            return nan
        if text == "0-0" and orientation(titles, ("white", "black")):
            return nan  # in chess, both forfeited
        if score := SCORE.fullmatch(_LISTED_SCORE.sub(r"\1-\2", text)):
            lead = _points(score[1]) - _points(score[2])
            return np.sign(lead) if lead or not score[3] else inf  # a shoot-out?
        return numbers.get(_outcome_key(text), words.get(keys[text], inf))

    signs = _signs(column, sides, meaning)
    if stated:
        explained = column.map(lambda t: stated.get(_outcome_key(t), inf), np.float32)
        signs = np.where(np.isinf(explained), signs, explained)
    if (unknown := np.isinf(signs)).any():
        example = {"first": "a", "second": "b", "level": "draw", "void": "skip"}
        cure = (
            "Correct it, or say what each such word or code means, as in "
            f"{option('outcomes', example)}."
        )
        if any(0 < n < 1 and n != 0.5 for t in texts for n in readings(t).values()):
            cure = (
                "If the numbers are the first side's share of a win, pass "
                f"{option('soft', True)}."
            )
        column.refuse(unknown, "{} is neither side, nor a draw. " + cure)
    for text in (text for text in texts if keys[text] in customary):
        if text not in sides.players and _outcome_key(text) not in stated:
            side = "a" if words[keys[text]] > 0 else "b"
            log.warning(
                f"{quote(text)} is taken to mean that side {side} won. If not, say "
                f"what each word means with {option('outcomes')}."
            )
            break
    return signs


def _result_words(
    titles: Sequence[str], keys: set[str]
) -> tuple[dict[str, float], set[str]]:
    """Return the sign of each word, and the words that only custom gives a side."""
    words = dict.fromkeys((*DRAW_WORDS, "d"), 0.0)
    words |= {"win": 1.0, "won": 1.0, "loss": -1.0, "lost": -1.0, "lose": -1.0}
    if {"w", "l"} <= keys:
        words |= {"w": 1.0, "l": -1.0}
    customary: set[str] = set()
    for first, second in ENDS[2:7]:
        sign = orientation(titles, (first, second))
        if sign or first not in words:
            words |= {first: sign or 1.0, second: -sign or -1.0}
            customary -= {first, second}
            customary |= set() if sign else {first, second}
        # Beside a home side A means away, unless there is a B.
        if sign and not (first == "home" and "b" in keys):
            words |= {first[0]: sign, second[0]: -sign}
    if titles[0].startswith("home") and "b" not in keys:
        words |= {"h": 1.0, "a": -1.0}
    for ends in ENDS[:2]:
        sign = orientation(titles, ends)
        for stem in ("side", "team", "player", "model"):
            words |= {stem + ends[0]: sign or 1.0, stem + ends[1]: -sign or -1.0}
    if "a" not in words:
        words = {"a": words["sidea"], "b": words["sideb"]} | words
    return words | {titles[0]: 1.0, titles[1]: -1.0}, customary - set(titles)


def _points(text: str) -> float:
    return float(text.replace("1/2", "½").replace("½", ".5").replace(",", "."))


def draw_marks(cells: Iterable[str]) -> tuple[set[str], set[str]]:
    """Return the cells that mark a game as drawn, and those that cannot be read so.

    A column may hold flags, the winner's points, or words and scores.
    """
    texts = {text for text in cells if not is_missing(text)}
    words = (*DRAW_WORDS, "d") if set(map(str.lower, texts)) <= {*"wld"} else DRAW_WORDS
    scores = filter(None, map(SCORE.fullmatch, texts))
    level = {score[0] for score in scores if score[1] == score[2] and not score[3]}
    level |= {text for text in texts if name_key(text) in words}
    if level:
        affirmed = {text for text in texts if text.lower() in ("true", "yes")}
        return level | affirmed, set()
    number = {text: min(readings(text).values(), default=2) for text in texts}
    value = {text: _TICKS.get(text.lower(), number[text]) for text in texts}
    mark = 0.5 if set(value.values()) == {0.5, 1} else 1
    odd = {text for text in texts if value[text] not in (0, mark, 1)}
    return {text for text in texts if value[text] == mark}, odd


def home_sides(
    column: TextColumn, sides: SideColumns, titles: Sequence[str]
) -> NDArray[np.int64]:
    """Return who was at home: a cell is a sign or a letter, or names a side."""
    keys = set(map(name_key, column.values))
    words = {"neutral": 0.0, "neither": 0.0, "home": 1.0, "vs": 1.0, "away": -1.0}
    if "b" in keys:
        words |= {"a": 1.0, "b": -1.0}
    elif keys & {"h", "home", "vs"} or "@" in column.values:
        words |= {"h": 1.0, "a": -1.0, "n": 0.0}
    words |= {titles[0]: 1.0, titles[1]: -1.0}
    symbols = {"@": -1.0}
    if {"@", ""} <= {*column.values} and not keys & {"h", "home", "vs", "1"}:
        symbols[""] = 1.0
        log.info("Beside '@' for away, an empty cell is taken to mean at home.")

    def meaning(text: str) -> float:
        if text in symbols:
            return symbols[text]
        if (number := readings(text).get(".")) is not None:
            return number if number in (-1, 0, 1) else inf
        return 0.0 if is_missing(text) else words.get(name_key(text), inf)

    signs = column.map(meaning, np.float32)
    # Where all are +1, 0 and -1, a player who happens to be called 1 is not meant.
    if np.isinf(signs).any() or not any(map(readings, column.values)):
        signs = _signs(column, sides, meaning)
    cause = "{} is not +1 (first side at home), -1, 0, H, A, N or a side's name."
    column.refuse(np.isinf(signs), cause)
    return signs.astype(np.int64)


def _signs(
    column: TextColumn, sides: SideColumns, meaning: Callable[[str], float]
) -> SideSigns:
    """Return the side that each cell names, or else its meaning; inf if it has none."""
    names = set(map(name_key, sides.players)) - {""}

    def unless_a_name(text: str) -> float:
        # A player's name is never a code for something else.
        is_name = name_key(sides.teams[text][0]) in names and not is_missing(text)
        is_score = SCORE.fullmatch(text) and text not in sides.players
        return inf if is_name and not is_score else meaning(text)

    signs = column.map(unless_a_name, np.float32)
    if any(sides.players.issuperset(sides.teams[text]) for text in column.values):
        named = sides.named_by(column)
        signs = np.where(named, named, signs)
    return signs

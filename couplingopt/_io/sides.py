"""The two sides of each game: their players, and the faults in their names."""

import ast
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._base.messages import option
from .cells import is_missing
from .columns import Texts
from .identifiers import check_near_twins, zero_decimal_spellings
from .messages import log, quote

Team = tuple[str, ...]


def _team(text: str, separator: str | None) -> Team:
    """Return the players in ``a+b``, or in ``('a', 'b')`` as pandas saves a team."""
    if separator and text[:1] + text[-1:] in ("()", "[]", "{}"):
        try:
            team = ast.literal_eval(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text))
        except (ValueError, TypeError, SyntaxError, RecursionError):
            team = None
        if isinstance(team, tuple | list | set):
            names = tuple(map(str, team)) or ("",)
            return tuple(sorted(names)) if isinstance(team, set) else names
    return tuple(map(str.strip, text.split(separator))) if separator else (text,)


class Sides:
    """Two columns of sides. ``others`` are columns whose cells may name one of them.

    Attributes
    ----------
    teams : dict
        The players in each distinct cell.
    players : set of str
    """

    def __init__(
        self, pair: Sequence[Texts], others: Sequence[Texts], separator: str | None
    ) -> None:
        self._pair = pair
        texts = {text for column in (*pair, *others) for text in column.values}
        self.teams = teams = {text: _team(text, separator) for text in texts}
        players = {name for side in pair for t in side.values for name in teams[t]}
        names = {name for team in teams.values() for name in team}
        if spelling := zero_decimal_spellings(names, players):
            for text, team in teams.items():
                teams[text] = tuple(spelling.get(name, name) for name in team)
        self.players = {spelling.get(name, name) for name in players}
        number: dict[frozenset[str], int] = {}
        self._number_of = {
            text: number.setdefault(frozenset(team), len(number))
            for text, team in self.teams.items()
        }
        self._members = np.fromiter(number, object, len(number))
        self._a, self._b = map(self._numbers, pair)

    def _numbers(self, column: Texts) -> NDArray[np.unsignedinteger]:
        """Return the number of each row's team, in as few bytes as will hold it."""
        smallest = np.min_scalar_type(len(self._members)).type
        return column.map(self._number_of.get, smallest)

    def named_by(self, column: Texts) -> NDArray[np.int8]:
        """Return +1 where a cell names side a, -1 where it names side b, and else 0."""
        named = self._numbers(column)
        return np.where(named == self._b, np.int8(-1), named == self._a)

    def columns(self) -> dict[str, pd.Series]:
        """Return each side as a name, or as a tuple of names."""
        columns = {}
        for role, side in zip(("side_a", "side_b"), self._pair, strict=True):
            teams = map(self.teams.__getitem__, side.values)
            distinct = np.fromiter((t if len(t) > 1 else t[0] for t in teams), object)
            columns[role] = pd.Series(
                pd.Series(distinct).array.take(side.codes), copy=False
            )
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

    def self_play(self, allowed: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return the allowed rows where a side meets itself, and refuse any overlap."""
        same = self._a == self._b
        self._pair[1].refuse(
            same & ~allowed,
            f"{{}} is on both sides. {option('skip_self_play', True)} skips such rows.",
        )
        if any(len(members) > 1 for members in self._members):
            ours, theirs = self._members[self._a], self._members[self._b]
            apart = np.fromiter(map(frozenset.isdisjoint, ours, theirs), bool) | same
            if not apart[row := int(apart.argmin())]:
                shared = quote(min(ours[row] & theirs[row]))
                raise ValueError(
                    f"{self._pair[1].where(row)}: {shared} is on both sides, as part "
                    "of a team. If each cell is one name, "
                    f"pass {option('team_separator', None)}."
                )
        return same

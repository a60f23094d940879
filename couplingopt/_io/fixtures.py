"""A table with a row for each game, or for each fixture of several games."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .._base.messages import option
from .cells import is_missing, name_key
from .messages import log, quote
from .outcomes import Signs, home_sides, stated_signs, winners
from .roles import SCORES, SIDES, WINS, Roles, find_roles, warn_of_unread
from .sides import Sides
from .table import Table

_YES_NO = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0, "1": 1.0, "0": 0.0}

_Numbers = NDArray[np.float64]


@dataclass
class GameOptions:
    """What a user may state about games. `read_games` describes each option."""

    columns: Mapping[str, str] = field(default_factory=dict)
    outcomes: Mapping[object, str] = field(default_factory=dict)
    covariates: Sequence[str] = ()
    cluster: str | None = None
    team_separator: str | None = "+"
    exact_names: bool = False
    skip_self_play: bool = False


class Fixtures:
    """The cells of a file with a row for each game or fixture."""

    def __init__(self, table: Table, options: GameOptions) -> None:
        self._table, self._options = table, options
        self._terms = {name: _terms(table, name) for name in options.covariates}
        self._cluster = [table.find(options.cluster)] if options.cluster else []
        covariates = [column for terms in self._terms.values() for column in terms]
        self._roles = roles = find_roles(table, options.columns, covariates)
        self._pair = ("winner", "loser") if "loser" in roles else SIDES
        self._titles = [name_key(table.names[roles[role]]) for role in self._pair]
        roles |= self._neutral_ground()

        measures = (*WINS, *SCORES, "count", "draws", "neutral")
        numeric = {roles[role] for role in measures if role in roles} | {*covariates}
        named = {column for role, column in roles.items() if role not in measures}
        if both := numeric & {*named, *self._cluster}:
            raise ValueError(f"column {quote(table.title(min(both)))} has two roles.")
        self._used = numeric | named | {*self._cluster}
        worded = {j for j in numeric if _holds_yes_and_no(table.head[j])}
        numbers = sorted(numeric - worded)
        texts = sorted(self._used - {*numbers})
        read = table.read(numbers, texts, counts=True)
        if not len(read.numbers):
            raise ValueError("there are no games below the header.")
        self._n_rows = len(read.numbers)
        self._numbers = dict(zip(numbers, read.numbers.T, strict=True))
        self._texts = {column: table.texts(read, column) for column in texts}
        self.sides = Sides(
            [self._texts[roles[role]] for role in self._pair],
            [self._texts[column] for column in named],
            options.team_separator,
        )

    def _neutral_ground(self) -> Roles:
        """Find a column that says when the side named as home was not at home."""
        keys = list(map(name_key, self._table.names))
        if "neutral" not in keys or not self._home_sign():
            return {}
        column = keys.index("neutral")
        is_flag = _holds_yes_and_no(self._table.head[column], or_digits=True)
        return {"neutral": column} if is_flag else {}

    def _home_sign(self) -> int:
        a, b, home = map(self._roles.get, (*self._pair, "home"))
        return (home == a) - (home == b)

    def _values(self, column: int) -> _Numbers:
        if column in self._numbers:
            return self._numbers[column]
        texts = self._texts[column]
        values = texts.map(
            lambda text: (
                np.nan if is_missing(text) else _YES_NO.get(text.lower(), np.inf)
            ),
            float,
        )
        texts.refuse(np.isinf(values), "{} is neither true nor false.")
        return values

    def _count(self, role: str) -> _Numbers:
        values = self._values(self._roles[role])
        wrong = (values < 0) | np.isinf(values)
        self._refuse(
            wrong, role, f"{values[wrong.argmax()]:g} is not a count of games."
        )
        return values if role in (*WINS, "count") else np.nan_to_num(values)

    def _refuse(self, wrong: NDArray[np.bool_], role: str, cause: str) -> None:
        self._table.refuse(wrong, self._roles[role], cause)

    def results(self, missing: Sequence[str]) -> dict[str, np.ndarray]:
        """Return each row's wins and draws, with NaN wins if it has no result."""
        roles = self._roles
        if self._options.outcomes and not (
            "side_a" in roles and {"winner", "score"} & {*roles}
        ):
            raise ValueError(
                f"{option('outcomes')} explains a column of results beside two sides. "
                f"Name that column with {option('winner')}."
            )
        if "wins_a" in roles:
            counts = {r: self._count(r) for r in (*WINS, "draws") if r in roles}
            unplayed = np.isnan(counts["wins_a"]) & np.isnan(counts["wins_b"])
            unplayed &= counts.get("draws", 0) == 0
            for role in WINS:
                cause = "the count is missing. Write 0 for no wins."
                self._refuse(np.isnan(counts[role]) & ~unplayed, role, cause)
            return counts

        signs = self._signs(missing)
        if "draws" in roles:
            drawn = self._count("draws")
            wrong = (drawn != 0) & (drawn != 1)
            cause = f"{drawn[wrong.argmax()]:g} is not 0 or 1, yet the row is one game."
            self._refuse(wrong, "draws", cause)
            signs[drawn == 1] = 0
        outcomes = {"wins_a": 1, "wins_b": -1, "draws": 0}
        if "draws" not in roles and signs.all():
            del outcomes["draws"]
        counts = {name: (signs == own).astype(float) for name, own in outcomes.items()}
        counts["wins_a"][np.isnan(signs)] = np.nan
        if "count" not in roles:
            return counts
        times = self._count("count")
        self._refuse(np.isnan(times), "count", "the count is missing.")
        title = self._table.title(roles["count"])
        log.info(f"Column {quote(title)} counts each row's games.")
        return {name: times * values for name, values in counts.items()}

    def _signs(self, missing: Sequence[str]) -> Signs:
        """Return +1 where side a won a row's game, -1 where b did, and 0 for a draw."""
        roles = self._roles
        if "loser" in roles:
            return np.ones(self._n_rows, np.float32)
        if "score_a" not in roles:
            column = self._texts[roles["winner" if "winner" in roles else "score"]]
            stated = stated_signs(self._options.outcomes)
            return winners(column, self.sides, self._titles, stated, missing)
        scores = [self._values(roles[role]) for role in SCORES]
        for role, own, other in zip(SCORES, scores, scores[::-1], strict=True):
            self._refuse(np.isinf(own), role, "the score is infinite.")
            self._refuse(np.isnan(own) > np.isnan(other), role, "the score is missing.")
        first, second = (quote(self._table.title(roles[role])) for role in SCORES)
        log.info(f"Each row is one game, won by the higher of {first} and {second}.")
        return np.sign(scores[0] / 2 - scores[1] / 2).astype(np.float32)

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

    def kept(
        self, unused: NDArray[np.bool_], missing: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """Return the covariates and the clusters. Only unused rows may lack them."""
        kept = {}
        for name, terms in self._terms.items():
            values = list(map(self._values, terms))
            for column, own in zip(terms, values, strict=True):
                cause = (
                    "a covariate needs a finite number. Fill it in, or remove the row."
                )
                self._table.refuse(~np.isfinite(own) & ~unused, column, cause)
            kept[name] = values[0] - values[1] if values[1:] else values[0]
        for column in self._cluster:
            groups = self._texts[column]
            absent = groups.map(lambda text: text in ("", "NA", *missing), bool)
            groups.refuse(absent & ~unused, "the cluster is missing. Give the row one.")
            kept[str(self._options.cluster)] = groups.map(str, object)
        return kept

    def report(self) -> None:
        """Say which columns were not read, and what more the file could give."""
        warn_of_unread(self._table, self._roles, self._used)
        self._table.report_unused(self._used)
        for role, title in zip(self._pair, self._titles, strict=True):
            if "home" not in self._roles and title.startswith("home"):
                flag = option("home", self._table.title(self._roles[role]))
                log.info(f"{flag} would also estimate the home advantage.")


def _holds_yes_and_no(cells: list[str], or_digits: bool = False) -> bool:
    words = {cell.lower() for cell in cells if not is_missing(cell)}
    return words <= set(_YES_NO) and (or_digits or bool(words - {"0", "1"}))


def _terms(table: Table, name: str) -> list[int]:
    """Return a covariate's column, or the two columns of a difference, x - y."""
    keys = set(map(name_key, table.names))
    if name_key(name) not in keys:
        for dash in (i for i, character in enumerate(name) if character == "-"):
            halves = [name[:dash], name[dash + 1 :]]
            if all(
                name_key(half) in keys - {""} or half.strip().isdecimal()
                for half in halves
            ):
                return table.find_all(halves)
    return [table.find(name)]

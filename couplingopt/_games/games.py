"""The games as the solvers see them, and the layout of the parameters."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from .._base.arrays import Floats, Indices, Mask
from .input import Name, Scoresheet, count_games
from .linear import GroundedSystem, Information, RestrictedSystem


class Traits(NamedTuple):
    """The players' covariates, if any, as the solvers see them.

    The log-strengths are then confined to the span of the ``columns`` and a constant,
    and ``coordinates`` maps them to their coefficients on the columns. ``mixing`` and
    ``scales`` are as in `Games`.
    """

    names: list[Hashable]
    columns: Floats
    coordinates: Floats
    mixing: Floats
    scales: Floats

    @classmethod
    def of(cls, names: list[Hashable], values: Floats) -> "Traits":
        """Prepare a table with a row for each player."""
        constant = np.ones(len(values), bool)
        columns, mixing, scales = _change_basis(constant, values)
        weight = row_weights(columns)
        inverse = np.linalg.pinv(np.c_[constant, columns] * weight[:, None]) * weight
        return cls(names, columns, inverse[1:], mixing[1:, 1:], scales[1:])

    @property
    def reporting(self) -> Floats:
        """The map from log-strengths to the coefficients of the given covariates."""
        return self.mixing @ self.coordinates / self.scales[:, None]


class Games(NamedTuple):
    """Fixtures that were played, with teams as in `Lineups`.

    The home side, if any, is ``a``. The wins include half of each draw. ``draws`` is
    None unless they have a parameter.

    The parameters are the players' log-strengths, then the *effects*: the log home
    advantage, which keeps its place when unused, the coefficients of ``exog``, and
    log ν if there are ``draws``.

    The given covariates are divided by their ``scales`` and then mixed, so that the
    reported effects are ``mixing @ effects / scales``. A covariate that only repeats
    earlier columns is zero in ``exog``.
    """

    players: list[Name]
    starts: Indices
    members: Indices
    a: Indices
    b: Indices
    at_home: Mask
    wins_a: Floats
    wins_b: Floats
    draws: Floats | None
    exog: Floats
    exog_names: list[Hashable]
    mixing: Floats
    scales: Floats
    traits: Traits

    @property
    def n_players(self) -> int:
        return len(self.players)

    @property
    def n_teams(self) -> int:
        return len(self.starts) - 1

    @property
    def n_params(self) -> int:
        return self.covariates.stop + (self.draws is not None)

    @property
    def has_teams(self) -> bool:
        return len(self.members) > self.n_teams

    @property
    def has_home(self) -> bool:
        return bool(self.at_home.any())

    @property
    def is_plain(self) -> bool:
        """Whether the strengths are free, and the only effect is the home advantage."""
        return self.n_params == self.n_players + 1 and not self.traits.names

    @property
    def covariates(self) -> slice:
        """Where the coefficients of ``exog`` are among the parameters."""
        return slice(self.n_players + 1, self.n_players + 1 + len(self.exog_names))

    @property
    def design(self) -> Floats:
        """The logits' derivatives in the home advantage and the coefficients."""
        return np.array([self.at_home, *self.exog.T], float).T

    @property
    def is_estimated(self) -> Mask:
        """Which parameters the model uses."""
        return (np.arange(self.n_params) != self.n_players) | self.has_home

    @property
    def owner(self) -> Indices:
        """The team of each entry of ``members``."""
        return np.repeat(np.arange(self.n_teams), np.diff(self.starts))

    @property
    def basis(self) -> Floats:
        """With traits, the moves of the parameters: by each trait, then each effect."""
        effects = np.eye(self.n_params - self.n_players)
        return linalg.block_diag(self.traits.columns, effects)

    def system(
        self, matrix: Information, shift: float = 1e-15, dense_limit: int = 400
    ) -> GroundedSystem | RestrictedSystem:
        """Prepare to solve with a matrix, for the moves that the model allows."""
        if self.traits.names:
            return RestrictedSystem(matrix, self.basis, shift)
        return GroundedSystem(matrix, self.n_players, shift, dense_limit)

    def flat_direction(self, matrix: Information, shift: float) -> Floats:
        """Return the part of a random move of the parameters that a matrix cannot see.

        It is near zero unless the scaled matrix has an eigenvalue below ``shift``.
        """
        system, rng = self.system(matrix, shift), np.random.default_rng(0)
        direction = system.free_move(rng.uniform(1, 2, self.n_params))
        for _ in range(4):
            direction -= system.solve(matrix @ direction)
            if np.abs(direction).max() < 1e-6:
                break
        return direction

    def reported(self, params: Floats) -> Floats:
        """Convert the solvers' parameters to those of the covariates as given."""
        if not self.exog_names:
            return params
        players, effects = np.split(params, [self.n_players])
        return np.r_[players, self.mixing @ effects / self.scales]

    def unreported(self, params: Floats) -> Floats:
        """Invert `reported`."""
        if not self.exog_names:
            return params
        players, effects = np.split(params, [self.n_players])
        effects = linalg.solve_triangular(self.mixing, effects * self.scales)
        return np.r_[players, effects]

    def take(self, keep: Mask) -> "Games":
        """Return some of the fixtures."""
        if keep.all():
            return self
        return self._replace(
            a=self.a[keep],
            b=self.b[keep],
            at_home=self.at_home[keep],
            wins_a=self.wins_a[keep],
            wins_b=self.wins_b[keep],
            draws=None if self.draws is None else self.draws[keep],
            exog=self.exog[keep],
        )

    def above_boundary(self, on_boundary: Mask) -> Mask:
        """Mark the fixtures in which somebody has some strength."""
        is_void = np.logical_and.reduceat(on_boundary[self.members], self.starts[:-1])
        return ~(is_void[self.a] & is_void[self.b])

    def team_totals(self, for_a: Floats, for_b: Floats) -> Floats:
        """Add up, by team, a value for each side of each fixture."""
        return add_up(self.a, for_a, self.n_teams) + add_up(self.b, for_b, self.n_teams)

    def results(self) -> list[Floats]:
        """Return how often side a won, lost and, if that has a parameter, drew."""
        if self.draws is None:
            return [self.wins_a, self.wins_b]
        return [self.wins_a - self.draws / 2, self.wins_b - self.draws / 2, self.draws]

    def victories(self) -> tuple[Indices, Indices, np.ndarray]:
        """Return each result's winner, loser and winner's ground; both win a draw."""
        won, lost = np.flatnonzero(self.wins_a > 0), np.flatnonzero(self.wins_b > 0)
        ground = self.at_home.astype(np.int8)
        return (
            np.r_[self.a[won], self.b[lost]],
            np.r_[self.b[won], self.a[lost]],
            np.r_[ground[won], -ground[lost]],
        )


def add_up(groups: Indices, values: Floats, n_groups: int = 0) -> Floats:
    """Return the total of the values in each group."""
    return np.bincount(groups, values, n_groups).astype(float, copy=False)


def merge_rows(rows: Scoresheet) -> Scoresheet:
    """Add up the rows of each fixture, which must have no covariates."""
    a, b, ground = rows["a"], rows["b"], rows["ground"]
    at_home = ground != 0
    swap = np.where(at_home, ground < 0, a > b) if at_home.any() else a > b
    n_teams = len(rows["starts"]) - 1
    # In place, since new arrays of this size cost more than the arithmetic.
    key = (b - a).astype(np.int64, copy=False)
    key *= swap
    key *= n_teams - 1
    key += a * np.int64(n_teams)
    key += b  # first team · n_teams + second team
    key *= 2
    key += at_home
    fixture, keys = pd.factorize(key, size_hint=min(len(a), n_teams**2))
    cells = np.multiply(fixture, 2, out=key)
    cells += swap
    totals = add_up(cells, rows["wins_a"], 2 * len(keys))
    cells ^= 1
    totals += add_up(cells, rows["wins_b"], 2 * len(keys))
    a, b = np.divmod(keys >> 1, n_teams)
    draws = rows["draws"]
    return {
        **rows,
        "a": a,
        "b": b,
        "ground": (keys & 1).astype(float),
        "exog": np.empty((len(keys), 0)),
        "index": None,
        "wins_a": totals[::2].copy(),
        "wins_b": totals[1::2].copy(),
        "draws": None if draws is None else add_up(fixture, draws, len(keys)),
    }


def played_games(rows: Scoresheet, is_davidson: bool, traits: Traits) -> Games:
    """Return one fixture for each row that holds a game, in the same order."""
    counts = count_games(rows)
    played = slice(None) if counts.all() else counts > 0
    a, b, ground = rows["a"][played], rows["b"][played], rows["ground"][played]
    won, lost = rows["wins_a"][played], rows["wins_b"][played]
    exog, draws = rows["exog"][played], None
    if rows["draws"] is not None:
        draws = rows["draws"][played]
        won, lost = won + draws / 2, lost + draws / 2
    if max(won.max(), lost.max()) > 1e250:
        raise ValueError("Counts above 1e250 would overflow. Scale them all down.")
    if (swap := ground < 0).any():
        a, b = np.where(swap, b, a), np.where(swap, a, b)
        won, lost = np.where(swap, lost, won), np.where(swap, won, lost)
        exog = np.where(swap[:, None], -exog, exog)

    # A team that was listed but never played must not turn singles into team games.
    players, starts, members = rows["players"], rows["starts"], rows["members"]
    sizes = np.diff(starts)
    if len(members) > len(sizes) and sizes[a].max() == sizes[b].max() == 1:
        a, b = members[starts[a]], members[starts[b]]
        starts, members = np.arange(len(players) + 1), np.arange(len(players))
    if not (is_davidson and draws is not None and draws.any()):
        draws = None
    at_home, names = ground != 0, rows["exog_names"]
    exog, mixing, scales = _change_basis(at_home, exog)
    if draws is not None:
        mixing, scales = linalg.block_diag(mixing, 1.0), np.r_[scales, 1.0]
    fixtures = a, b, at_home, won, lost, draws
    covariates = exog, names, mixing, scales, traits
    return Games(players, starts, members, *fixtures, *covariates)


def _change_basis(first: Mask, exog: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the covariates as the solvers see them, their mixing and their scales.

    Covariates may be tiny or huge, or nearly repeat each other, as a year does its
    square. The solvers see columns of typical size 1 that are far from parallel, so
    that their tolerances mean the same for all data. The mixing and the scales begin
    with a column that is given, ``first``: the games at home, or a constant.
    """
    scales = np.array([1.0, *map(_typical_size, exog.T)])
    mixing = np.eye(len(scales))
    if not exog.size:
        return exog, mixing, scales
    columns = np.empty((len(exog), len(mixing)), order="F")
    columns[:, 0], columns[:, 1:] = first, exog / scales[1:]
    weight = row_weights(columns)
    orthonormal = np.zeros_like(columns)
    to_orthonormal = np.zeros_like(mixing)
    for at in range(len(mixing)):
        own, recipe = weight * columns[:, at], mixing[:, at].copy()
        length = np.linalg.norm(own)
        for _ in range(2):  # Gram and Schmidt's method needs a second pass
            overlap = own @ orthonormal[:, :at]
            own -= orthonormal[:, :at] @ overlap
            recipe -= to_orthonormal[:, :at] @ overlap
        left = np.linalg.norm(own)
        if left < 0.1 * length:  # nearly parallel to the others: keep its own part
            sources = exog[:, np.abs(recipe[1:]) > 1e-5]
            if left <= _rounding(sources) * length:
                columns[:, at], mixing[:, at] = 0.0, recipe
                continue
            columns[:, at] = own / weight * (length / left)
            mixing[:, at] = recipe * (length / left)
        if left:
            orthonormal[:, at], to_orthonormal[:, at] = own / left, recipe / left
    return columns[:, 1:], mixing, scales


def row_weights(exog: Floats) -> Floats:
    """Return factors that keep an outlying row from outweighing all the others."""
    return 1 / np.abs(exog).max(axis=1, initial=1.0)


def _typical_size(column: Floats) -> float:
    """Return a power of two, by which division is exact, near the median size."""
    sizes = np.abs(column[column != 0])
    if not len(sizes):
        return 1.0
    median = np.quantile(sizes[:: 1 + len(sizes) // 10_000], 0.5, method="lower")
    return float(np.ldexp(0.5, np.frexp(max(median, 1e-100 * sizes.max()))[1]))


def _rounding(exog: Floats) -> float:
    """Return what rounding leaves of a column that repeats these, at most."""
    with np.errstate(over="ignore"):
        is_single = (exog.astype(np.float32) == exog).all(axis=0)
    is_exact = (exog * 256 % 1 == 0).all(axis=0)  # whole numbers, halves and so on
    return 5e-7 if (is_single & ~is_exact).any() else 1e-12

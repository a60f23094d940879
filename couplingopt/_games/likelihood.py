"""The negative log-likelihood and its derivatives, in log-strengths.

`Games` gives the layout of the parameters.
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from .._base.arrays import Floats, Indices
from .games import Games, add_up
from .linear import Matrix
from .ties import (
    Curvature,
    Outcomes,
    outcome_chances,
    outcome_curvature,
    outcome_llf,
)

# A player with less influence than this is taken to have no strength at all.
NO_INFLUENCE = 1e-10
# Up to this many cells, a dense product costs less than building a sparse matrix.
_DENSE_CELLS = 20_000


def team_log_strengths(
    log_strength: Floats, starts: Indices, members: Indices
) -> Floats:
    """Return the log of each team's summed strength."""
    return np.logaddexp.reduceat(log_strength[members], starts[:-1])


def normalised(log_strength: Floats) -> Floats:
    """Shift log-strengths so that the strengths sum to one."""
    shifted = log_strength - log_strength.max()
    return shifted - np.log(np.exp(shifted).sum())


class Likelihood:
    """What is minimised: minus the log-likelihood, minus pseudocount · Σ log p."""

    def __init__(self, games: Games, pseudocount: float) -> None:
        self.games = games
        self.pseudocount = pseudocount
        self.owner = games.owner
        self.counts = games.wins_a + games.wins_b
        longest = max(len(games.a), games.n_teams, games.n_players)
        self.is_small = longest * (games.n_params + 1) <= _DENSE_CELLS

    def at(self, params: Floats) -> "Point":
        """Evaluate at these parameters."""
        return Point(self, params)

    def matrix(
        self, values: Floats, rows: Indices, columns: Indices, n_rows: int
    ) -> Matrix:
        """Assemble a matrix with a column per parameter, and one for the penalty."""
        shape = n_rows, self.games.n_params + 1
        if self.is_small:
            cells = add_up(rows * shape[1] + columns, values, n_rows * shape[1])
            return cells.reshape(shape)
        # SciPy's graph routines and SuperLU want 32-bit indices.
        where = rows.astype(np.int32), columns.astype(np.int32)
        return sparse.csr_array((values, where), shape=shape)

    @cached_property
    def _lineups(self) -> tuple[Indices, Indices, Floats]:
        """The fixture, the entry of ``members`` and the side of each appearance."""
        games = self.games
        teams = np.r_[games.a, games.b]
        sizes = np.diff(games.starts)[teams]
        side = np.repeat(np.arange(len(teams)), sizes)
        offsets = games.starts[teams] - (np.cumsum(sizes) - sizes)
        is_b, fixture = np.divmod(side, len(games.a))
        return fixture, offsets[side] + np.arange(len(side)), 1.0 - 2.0 * is_b

    def jacobian(self, share: Floats) -> Matrix:
        """Return the logits' derivatives in the strengths and the home advantage.

        ``share`` is each member's part of their team's strength.
        """
        _, entry, sign = self._lineups
        rows, columns = self._jacobian_cells
        values = np.ones(len(rows))
        values[: len(entry)] = sign * share[entry]
        return self.matrix(values, rows, columns, len(self.games.a))

    @cached_property
    def _jacobian_cells(self) -> tuple[Indices, Indices]:
        """The row and the column of each appearance, then of each game at home."""
        games = self.games
        fixture, entry, _ = self._lineups
        (hosted,) = np.nonzero(games.at_home)
        home = np.full(len(hosted), games.n_players)
        return np.r_[fixture, hosted], np.r_[games.members[entry], home]

    @cached_property
    def _singles_layout(self) -> tuple[Indices, Indices, Indices]:
        """Where the values that `singles_information` lists go in a CSR matrix."""
        a, b, n_players = self.games.a, self.games.b, self.games.n_players
        player, home = np.arange(n_players), np.full(n_players, n_players)
        rows = np.concatenate([b, home, a, player, player, home[:1]], dtype=np.int32)
        columns = np.concatenate([a, player, b, home, player, home[:1]], dtype=np.int32)
        # A counting sort by row, which leaves repeated cells to add up when used.
        by_row = sparse.csc_array(
            (columns, rows, np.arange(len(rows) + 1, dtype=np.int32)),
            shape=(self.games.n_params + 1, len(rows)),
        ).tocsr()
        source = np.r_[: len(a) + n_players, : len(a) + 2 * n_players + 1]
        return source.take(by_row.indices), by_row.data, by_row.indptr

    def singles_information(self, variance: Floats) -> Matrix:
        """Return `gram` of the Jacobian, several times faster than by multiplying."""
        games = self.games
        hosted = variance[games.at_home]
        with_home = add_up(games.a[games.at_home], hosted, games.n_players)
        with_home = with_home - add_up(games.b[games.at_home], hosted, games.n_players)
        own = games.team_totals(variance, variance)
        values = np.r_[-variance, with_home, own, hosted.sum()]
        order, columns, row_starts = self._singles_layout
        return sparse.csr_array(
            (values.take(order), columns.copy(), row_starts.copy()),
            shape=(games.n_params + 1,) * 2,
        )


def _share(odds_against: Floats) -> Floats:
    """Overwrite odds with 1/(1 + odds); new arrays of this size cost more than sums."""
    odds_against += 1
    return np.divide(1, odds_against, out=odds_against)


class Point:
    """The likelihood at one set of parameters; each part is computed on demand.

    ``chance_a`` and ``chance_b`` count a draw half. Davidson's model also has the
    chances of its three ``outcomes``.
    """

    def __init__(self, likelihood: Likelihood, params: Floats) -> None:
        self.likelihood = likelihood
        self.games = games = likelihood.games
        self.params = params
        team = team_log_strengths(params, games.starts, games.members)
        self.share = np.exp(params[games.members] - team[likelihood.owner])
        self.logit = self._contrast(team, params)
        self.outcomes: Outcomes | None = None
        # Both chances keep their relative accuracy, however lopsided the game.
        with np.errstate(over="ignore", divide="ignore"):
            if games.draws is None:
                odds = np.exp(self.logit)
                self.chance_a, self.chance_b = _share(1 / odds), _share(odds)
            else:
                a, draw, b = self.outcomes = outcome_chances(self.logit, params[-1])
                self.chance_a, self.chance_b = a + draw / 2, b + draw / 2

    def _contrast(self, by_team: Floats, params: Floats) -> Floats:
        games = self.games
        difference = by_team.take(games.a)
        difference -= by_team.take(games.b)
        if home := params[games.n_players]:
            difference += home * games.at_home
        if games.exog_names:
            difference += games.exog @ params[games.covariates]
        return difference

    def logit_change(self, direction: Floats) -> Floats:
        """Return the derivative of each logit along a direction."""
        parts = self.share * direction[self.games.members]
        return self._contrast(add_up(self.likelihood.owner, parts), direction)

    @cached_property
    def log_strength(self) -> Floats:
        """The logs of strengths that sum to one."""
        return normalised(self.params[: self.games.n_players])

    @cached_property
    def llf(self) -> float:
        games, counts = self.games, self.likelihood.counts
        if games.draws is not None:
            won, lost = games.outright_wins()
            return outcome_llf(
                Outcomes(won, games.draws, lost), self.logit, self.params[-1]
            )
        scratch = np.maximum(self.logit, 0)
        upsets = games.wins_b @ scratch
        upsets -= games.wins_a @ np.minimum(self.logit, 0, out=scratch)
        np.minimum(self.chance_a, self.chance_b, out=scratch)
        log_favourite = np.log1p(np.negative(scratch, out=scratch), out=scratch)
        return float(counts @ log_favourite - upsets)

    @cached_property
    def loss(self) -> float:
        return -self.llf - self.likelihood.pseudocount * float(self.log_strength.sum())

    @cached_property
    def curvature(self) -> Curvature:
        """Each fixture's Fisher information."""
        counts = self.likelihood.counts
        if self.outcomes is None:
            return Curvature(counts * self.chance_a * self.chance_b)
        return outcome_curvature(self.outcomes, counts)

    @cached_property
    def shortfall(self) -> Floats:
        """Side a's expected wins minus its actual wins: the slope in each logit."""
        return self.games.wins_b * self.chance_a - self.games.wins_a * self.chance_b

    @cached_property
    def draw_shortfall(self) -> Floats:
        """The expected draws minus the actual ones: the slope in log ν."""
        assert self.outcomes is not None
        assert self.games.draws is not None
        a, draw, b = self.outcomes
        won, lost = self.games.outright_wins()
        return (won + lost) * draw - self.games.draws * (a + b)

    def by_team(self, by_fixture: Floats) -> Floats:
        """Add up each team's values as side a, less those as side b."""
        games = self.games
        return add_up(games.a, by_fixture, games.n_teams) - add_up(
            games.b, by_fixture, games.n_teams
        )

    def by_parameter(self, by_fixture: Floats, in_log_nu: float = 0.0) -> Floats:
        """Apply the chain rule to derivatives in each logit, and one in log ν."""
        games = self.games
        return np.concatenate(
            [
                self.credit(self.by_team(by_fixture)),
                [by_fixture[games.at_home].sum()],
                by_fixture @ games.exog,
                [] if games.draws is None else [in_log_nu],
            ]
        )

    @cached_property
    def prior_wins(self) -> Floats:
        """Each player's expected part of all the pseudocounts."""
        total = self.likelihood.pseudocount * self.games.n_players
        return total * np.exp(self.log_strength)

    def credit(self, by_team: Floats) -> Floats:
        """Divide each team's value among its members, in proportion to strength."""
        parts = self.share * by_team[self.likelihood.owner]
        return add_up(self.games.members, parts, self.games.n_players)

    def actual_wins(self) -> Floats:
        """Return the wins credited to each player, with the pseudocount."""
        wins = self.games.team_totals(self.games.wins_a, self.games.wins_b)
        return self.credit(wins) + self.likelihood.pseudocount

    def expected_wins(self) -> Floats:
        """Return what `actual_wins` would be at a maximum."""
        counts = self.likelihood.counts
        wins = self.games.team_totals(counts * self.chance_a, counts * self.chance_b)
        return self.credit(wins) + self.prior_wins

    @cached_property
    def gradient(self) -> Floats:
        in_log_nu = 0.0 if self.outcomes is None else self.draw_shortfall.sum()
        gradient = self.by_parameter(self.shortfall, in_log_nu)
        gradient[: self.games.n_players] += (
            self.prior_wins - self.likelihood.pseudocount
        )
        return gradient

    @cached_property
    def influence(self) -> Floats:
        """Each player's largest part in a side that won, or in a chance of winning."""
        games = self.games
        stake = np.zeros(games.n_teams)
        np.maximum.at(stake, games.a, np.where(games.wins_a > 0, 1, self.chance_a))
        np.maximum.at(stake, games.b, np.where(games.wins_b > 0, 1, self.chance_b))
        influence = np.zeros(games.n_players)
        np.maximum.at(
            influence, games.members, self.share * stake[self.likelihood.owner]
        )
        return influence

    @cached_property
    def jacobian(self) -> Matrix:
        return self.likelihood.jacobian(self.share)

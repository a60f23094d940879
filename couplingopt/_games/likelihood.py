"""The negative log-likelihood and its derivatives, in log-strengths.

The parameters are each player's log-strength, then the log home advantage.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .games import Games

# A player with less influence than this is taken to have no strength at all.
NO_INFLUENCE = 1e-10
# Up to this many cells, a dense product costs less than building a sparse matrix.
_DENSE_CELLS = 20_000


def team_log_strengths(
    log_strength: np.ndarray, starts: np.ndarray, members: np.ndarray
) -> np.ndarray:
    """Return the log of each team's summed strength."""
    return np.logaddexp.reduceat(log_strength[members], starts[:-1])


class Likelihood:
    """What is minimised: minus the log-likelihood, minus pseudocount · Σ log p."""

    def __init__(self, games: Games, pseudocount: float) -> None:
        self.games = games
        self.pseudocount = pseudocount
        self.owner = games.owner
        self.counts = games.wins_a + games.wins_b
        longest = max(len(games.a), games.n_teams, games.n_players)
        self.is_small = longest * (games.n_players + 2) <= _DENSE_CELLS

    def at(self, params: np.ndarray) -> "Point":
        """Evaluate at these parameters."""
        return Point(self, params)

    def matrix(self, values: Any, rows: Any, columns: Any, n_rows: int) -> Any:
        """Assemble a matrix with a column per parameter, and one for the penalty."""
        shape = n_rows, self.games.n_players + 2
        if self.is_small:
            cells = np.bincount(rows * shape[1] + columns, values, n_rows * shape[1])
            return cells.reshape(shape)
        # SciPy's graph routines and SuperLU want 32-bit indices.
        where = rows.astype(np.int32), columns.astype(np.int32)
        return sparse.csr_array((values, where), shape=shape)

    @cached_property
    def _lineups(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The fixture, the entry of ``members`` and the side of each appearance."""
        games = self.games
        teams = np.r_[games.a, games.b]
        sizes = np.diff(games.starts)[teams]
        side = np.repeat(np.arange(len(teams)), sizes)
        offsets = games.starts[teams] - (np.cumsum(sizes) - sizes)
        is_b, fixture = np.divmod(side, len(games.a))
        return fixture, offsets[side] + np.arange(len(side)), 1.0 - 2.0 * is_b

    def jacobian(self, share: np.ndarray) -> Any:
        """Return the derivatives of the logits, given each member's share of a team."""
        games = self.games
        fixture, entry, sign = self._lineups
        (hosted,) = np.nonzero(games.at_home)
        return self.matrix(
            np.r_[sign * share[entry], np.ones(len(hosted))],
            np.r_[fixture, hosted],
            np.r_[games.members[entry], np.full(len(hosted), games.n_players)],
            len(games.a),
        )

    @cached_property
    def _singles_layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where the values that `singles_information` lists go in a CSR matrix."""
        a, b, n_players = self.games.a, self.games.b, self.games.n_players
        player, home = np.arange(n_players), np.full(n_players, n_players)
        rows = np.concatenate([b, home, a, player, player, home[:1]], dtype=np.int32)
        columns = np.concatenate([a, player, b, home, player, home[:1]], dtype=np.int32)
        # A counting sort by row, which leaves repeated cells to add up when used.
        by_row = sparse.csc_array(
            (columns, rows, np.arange(len(rows) + 1, dtype=np.int32)),
            shape=(n_players + 2, len(rows)),
        ).tocsr()
        source = np.r_[: len(a) + n_players, : len(a) + 2 * n_players + 1]
        return source.take(by_row.indices), by_row.data, by_row.indptr

    def singles_information(self, variance: np.ndarray) -> Any:
        """Return `gram` of the Jacobian, several times faster than by multiplying."""
        games = self.games
        hosted = variance[games.at_home]
        with_home = np.bincount(games.a[games.at_home], hosted, games.n_players)
        with_home = with_home - np.bincount(
            games.b[games.at_home], hosted, games.n_players
        )
        own = games.team_totals(variance, variance)
        values = np.r_[-variance, with_home, own, hosted.sum()]
        order, columns, row_starts = self._singles_layout
        return sparse.csr_array(
            (values.take(order), columns.copy(), row_starts.copy()),
            shape=(games.n_players + 2,) * 2,
        )


def _share(odds_against: np.ndarray) -> np.ndarray:
    """Overwrite odds with 1/(1 + odds); new arrays of this size cost more than sums."""
    odds_against += 1
    return np.divide(1, odds_against, out=odds_against)


class Point:
    """The likelihood at one set of parameters; each part is computed on demand."""

    def __init__(self, likelihood: Likelihood, params: np.ndarray) -> None:
        self.likelihood = likelihood
        self.games = games = likelihood.games
        self.params = params
        team = team_log_strengths(params, games.starts, games.members)
        self.share = np.exp(params[games.members] - team[likelihood.owner])
        self.logit = self._contrast(team, params[-1])
        # Both chances keep their relative accuracy, however lopsided the game.
        with np.errstate(over="ignore", divide="ignore"):
            odds = np.exp(self.logit)
            self.chance_a, self.chance_b = _share(1 / odds), _share(odds)

    def _contrast(self, by_team: np.ndarray, home: float) -> np.ndarray:
        difference = by_team.take(self.games.a)
        difference -= by_team.take(self.games.b)
        return difference + home * self.games.at_home if home else difference

    def logit_change(self, direction: np.ndarray) -> np.ndarray:
        """Return the derivative of each logit along a direction."""
        parts = self.share * direction[self.games.members]
        return self._contrast(np.bincount(self.likelihood.owner, parts), direction[-1])

    @cached_property
    def log_strength(self) -> np.ndarray:
        """The logs of strengths that sum to one."""
        shifted = self.params[:-1] - self.params[:-1].max()
        return shifted - np.log(np.exp(shifted).sum())

    @cached_property
    def llf(self) -> float:
        scratch = np.maximum(self.logit, 0)
        upsets = self.games.wins_b @ scratch
        upsets -= self.games.wins_a @ np.minimum(self.logit, 0, out=scratch)
        np.minimum(self.chance_a, self.chance_b, out=scratch)
        log_favourite = np.log1p(np.negative(scratch, out=scratch), out=scratch)
        return float(self.likelihood.counts @ log_favourite - upsets)

    @cached_property
    def loss(self) -> float:
        return -self.llf - self.likelihood.pseudocount * float(self.log_strength.sum())

    @cached_property
    def variance(self) -> np.ndarray:
        """Each fixture's information about its own logit."""
        return self.likelihood.counts * self.chance_a * self.chance_b

    @cached_property
    def _shortfall(self) -> np.ndarray:
        """Side a's expected wins minus its actual wins."""
        return self.games.wins_b * self.chance_a - self.games.wins_a * self.chance_b

    @cached_property
    def _team_shortfall(self) -> np.ndarray:
        games, size = self.games, self.games.n_teams
        return np.bincount(games.a, self._shortfall, size) - np.bincount(
            games.b, self._shortfall, size
        )

    @cached_property
    def _prior_wins(self) -> np.ndarray:
        """Each player's expected part of all the pseudocounts."""
        total = self.likelihood.pseudocount * self.games.n_players
        return total * np.exp(self.log_strength)

    def credit(self, by_team: np.ndarray) -> np.ndarray:
        """Divide each team's value among its members, in proportion to strength."""
        parts = self.share * by_team[self.likelihood.owner]
        return np.bincount(self.games.members, parts, self.games.n_players)

    def actual_wins(self) -> np.ndarray:
        """Return the wins credited to each player, with the pseudocount."""
        wins = self.games.team_totals(self.games.wins_a, self.games.wins_b)
        return self.credit(wins) + self.likelihood.pseudocount

    def expected_wins(self) -> np.ndarray:
        """Return what `actual_wins` would be at a maximum."""
        counts = self.likelihood.counts
        wins = self.games.team_totals(counts * self.chance_a, counts * self.chance_b)
        return self.credit(wins) + self._prior_wins

    @cached_property
    def gradient(self) -> np.ndarray:
        penalty = self._prior_wins - self.likelihood.pseudocount
        return np.append(
            self.credit(self._team_shortfall) + penalty,
            self._shortfall[self.games.at_home].sum(),
        )

    @cached_property
    def influence(self) -> np.ndarray:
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
    def jacobian(self) -> Any:
        return self.likelihood.jacobian(self.share)

    def information(self) -> Any:
        """Return the Fisher information plus the pseudocount's curvature.

        The latter is dense, diag(p) − ppᵀ. It is stored sparsely, as links from
        every player to one more variable, whose elimination gives it exactly.
        """
        if self.games.has_teams or self.likelihood.is_small:
            information = gram(self.jacobian, self.variance)
        else:
            information = self.likelihood.singles_information(self.variance)
        if not self.likelihood.pseudocount:
            return information
        n_players = self.games.n_players
        player = np.arange(n_players)
        links = self.likelihood.matrix(
            np.repeat([1.0, -1.0], n_players),
            np.r_[player, player],
            np.r_[player, np.full(n_players, n_players + 1)],
            n_players,
        )
        return information + gram(links, self._prior_wins)

    def team_curvature(self) -> np.ndarray:
        """Return the `springs` that turn `information` into the Hessian."""
        return self.share * self._team_shortfall[self.likelihood.owner]

    def springs(self, stiffness: np.ndarray) -> Any:
        """Return the matrix of Σ stiffness · (a member's move − their team's move)².

        There is one stiffness for each entry of ``members``.
        """
        games, owner = self.games, self.likelihood.owner

        def by_team(values: np.ndarray) -> Any:
            return self.likelihood.matrix(values, owner, games.members, games.n_teams)

        total = np.bincount(owner, stiffness)[owner]
        half = by_team(self.share).T @ by_team(self.share * total / 2 - stiffness)
        return self.diagonal(np.bincount(games.members, stiffness)) + half + half.T

    def diagonal(self, values: np.ndarray) -> Any:
        """Return a diagonal matrix of the same shape as `information`."""
        at = np.arange(len(values))
        return self.likelihood.matrix(values, at, at, self.games.n_players + 2)


def gram(matrix: Any, weights: np.ndarray) -> Any:
    """Return matrixᵀ · diag(weights) · matrix."""
    if not sparse.issparse(matrix):
        return matrix.T @ (weights[:, None] * matrix)
    weighted = matrix.copy()
    weighted.data *= np.repeat(weights, np.diff(matrix.indptr))
    return matrix.T.tocsr() @ weighted

"""The negative log-likelihood of games, with its gradient and its information.

`Games` gives the layout of the parameters. Matrices of second derivatives are dense
only when small. They have a row for every parameter, and one more for the pseudocount.

In Davidson's model of ties, side a wins, draws and loses in the ratio
e^(z/2) : ν : e^(−z/2), where z is the logit. So a game tells of two quantities, z and
log ν, through its score (1, ½ or 0) and through whether it was drawn.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from .._base.arguments import row_error
from .._base.arrays import Floats, Indices
from .games import Games, add_up
from .input import Fixtures, Name, Scoresheet, count_games
from .linear import Matrix, gram

# A player with less influence than this is taken to have no strength at all.
NO_INFLUENCE = 1e-10


class WinDrawLoss(NamedTuple):
    """A number for each of a fixture's three results."""

    a: Floats
    draw: Floats
    b: Floats


class FixtureInformation(NamedTuple):
    """Each fixture's information about its logit and, with ties, about log ν."""

    logit: Floats
    mixed: Floats | None = None
    tie: Floats | None = None


class Likelihood:
    """What is minimised: minus the log-likelihood, minus pseudocount · Σ log p."""

    def __init__(self, games: Games, pseudocount: float) -> None:
        self.games = games
        self.pseudocount = pseudocount
        self.owner = games.owner
        self.counts = games.wins_a + games.wins_b
        longest = max(len(games.a), games.n_teams, games.n_players)
        # Up to this many cells, a dense product costs less than a sparse matrix.
        self.is_small = longest * (games.n_params + 1) <= 20_000

    def at(self, params: Floats) -> "Evaluation":
        """Evaluate at these parameters."""
        return Evaluation(self, params)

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
    def _jacobian_layout(self) -> tuple[Indices, Floats, Indices, Indices]:
        """Each appearance's entry of ``members`` and sign, and the cells that are set.

        The rows and columns list the appearances, then the games at home.
        """
        games = self.games
        teams = np.r_[games.a, games.b]
        sizes = np.diff(games.starts)[teams]
        side = np.repeat(np.arange(len(teams)), sizes)
        offsets = games.starts[teams] - (np.cumsum(sizes) - sizes)
        is_b, fixture = np.divmod(side, len(games.a))
        entry = offsets[side] + np.arange(len(side))
        (hosted,) = np.nonzero(games.at_home)
        columns = np.r_[games.members[entry], np.full(len(hosted), games.n_players)]
        return entry, 1.0 - 2.0 * is_b, np.r_[fixture, hosted], columns

    def jacobian(self, share: Floats) -> Matrix:
        """Return the logits' derivatives in the strengths and the home advantage.

        ``share`` is each member's part of their team's strength.
        """
        entry, sign, rows, columns = self._jacobian_layout
        values = np.ones(len(rows))
        values[: len(entry)] = sign * share[entry]
        return self.matrix(values, rows, columns, len(self.games.a))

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


class Evaluation:
    """The likelihood at one set of parameters; each part is computed on demand.

    ``chance_a`` and ``chance_b`` count a draw half. Davidson's model also has the
    chances of its three ``outcomes``.
    """

    def __init__(self, likelihood: Likelihood, params: Floats) -> None:
        self.likelihood = likelihood
        self.games = games = likelihood.games
        self.params = params
        team = _team_log_strengths(params, games.starts, games.members)
        self.share = np.exp(params[games.members] - team[likelihood.owner])
        self.logit = self._contrast(team, params)
        self.outcomes: WinDrawLoss | None = None
        # Both chances keep their relative accuracy, however lopsided the game.
        with np.errstate(over="ignore", divide="ignore"):
            if games.draws is None:
                odds = np.exp(self.logit)
                self.chance_a, self.chance_b = _chance(1 / odds), _chance(odds)
            else:
                a, draw, b = self.outcomes = outcome_chances(self.logit, params[-1])
                self.chance_a, self.chance_b = a + draw / 2, b + draw / 2

    def moved(self, where: int | slice, change: Floats) -> "Evaluation":
        """Evaluate with a change added to some of the parameters."""
        params = self.params.copy()
        params[where] += change
        return Evaluation(self.likelihood, params)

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
            return _outcome_llf(
                WinDrawLoss(won, games.draws, lost), self.logit, self.params[-1]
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
    def curvature(self) -> FixtureInformation:
        """Each fixture's Fisher information."""
        counts = self.likelihood.counts
        if self.outcomes is None:
            return FixtureInformation(counts * self.chance_a * self.chance_b)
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


def fixture_logits(
    fixtures: Fixtures, params: dict[Name, float], effects: Floats
) -> Floats:
    """Return side a's log odds; NaN if both sides have zero strength.

    ``effects`` starts with the home advantage and the covariates' coefficients.
    """
    names = fixtures["players"]
    starts, members = fixtures["starts"], fixtures["members"]
    a, b, exog = fixtures["a"], fixtures["b"], fixtures["exog"]
    log_strength = np.array([params.get(name, np.nan) for name in names])
    with np.errstate(invalid="ignore"):
        team = _team_log_strengths(log_strength, starts, members)
        logit = team[a] - team[b]
    for row in np.flatnonzero(np.isnan(team[a]) | np.isnan(team[b]))[:1]:
        side = a[row] if np.isnan(team[a[row]]) else b[row]
        lineup = [names[at] for at in members[starts[side] : starts[side + 1]]]
        stranger = next(name for name in lineup if name not in params)
        raise row_error(
            row,
            f"{stranger!r} is unknown, being in none of the fitted games. Names look "
            f"like {next(iter(params))!r}.",
        )
    shift = fixtures["ground"] * effects[0] + exog @ effects[1 : 1 + exog.shape[1]]
    return logit + shift


def saturated_llf(rows: Scoresheet, is_davidson: bool) -> float:
    """Return the log-likelihood if every row's chances were its own shares."""
    results, draws = [rows["wins_a"], rows["wins_b"]], rows["draws"]
    if draws is not None:
        results = [*results, draws] if is_davidson else [w + draws / 2 for w in results]
    counts = count_games(rows)
    counts[counts == 0] = 1.0
    return float(sum(xlogy(result, result / counts).sum() for result in results))


def _team_log_strengths(
    log_strength: Floats, starts: Indices, members: Indices
) -> Floats:
    """Return the log of each team's summed strength."""
    return np.logaddexp.reduceat(log_strength[members], starts[:-1])


def normalised(log_strength: Floats) -> Floats:
    """Shift log-strengths so that the strengths sum to one."""
    shifted = log_strength - log_strength.max()
    return shifted - np.log(np.exp(shifted).sum())


def _chance(odds_against: Floats) -> Floats:
    """Overwrite odds with 1/(1 + odds); new arrays of this size cost more than sums."""
    odds_against += 1
    return np.divide(1, odds_against, out=odds_against)


def outcome_chances(logit: Floats, log_nu: float) -> WinDrawLoss:
    """Return the three chances, each to full relative accuracy."""
    lead = np.abs(logit)
    draw_lead = log_nu - lead / 2  # a draw's log odds against the favourite's win
    favourite = np.exp(-np.maximum(draw_lead, 0))
    draw, upset = np.exp(np.minimum(draw_lead, 0)), np.exp(-lead)
    total = favourite * (1 + upset) + draw
    favourite /= total
    underdog, leads = upset * favourite, logit > 0
    return WinDrawLoss(
        np.where(leads, favourite, underdog),
        draw / total,
        np.where(leads, underdog, favourite),
    )


def _outcome_llf(counts: WinDrawLoss, logit: Floats, log_nu: float) -> float:
    """Return the log-likelihood as a sum of terms of one sign, so that none cancel."""
    half = logit / 2
    favourite = np.abs(half)
    top = np.maximum(favourite, log_nu)
    rest = np.log1p(np.exp(-np.abs(favourite - log_nu)) + np.exp(-favourite - top))
    a, draw, b = counts
    below_top = a @ (top - half) + draw @ (top - log_nu) + b @ (top + half)
    return -float(below_top + (a + draw + b) @ rest)


def outcome_curvature(weights: WinDrawLoss, scale: Floats) -> FixtureInformation:
    """Add up the squared gradients of the log odds between each pair of results.

    A pair counts ``scale`` times the product of its weights. With the chances as
    weights and the number of games as the scale, this is the Fisher information.
    """
    a, draw, b = weights
    drawn = scale * draw
    tie = drawn * (a + b)
    return FixtureInformation(scale * a * b + tie / 4, drawn * (b - a) / 2, tie)


def information(point: Evaluation) -> Matrix:
    """Return the Fisher information plus the pseudocount's curvature.

    The latter is dense, diag(p) − ppᵀ. It is stored sparsely, as links from every
    player to one more variable, whose elimination gives it exactly.
    """
    games, likelihood = point.games, point.likelihood
    fisher = assemble(point, point.curvature)
    if not likelihood.pseudocount:
        return fisher
    player = np.arange(games.n_players)
    links = likelihood.matrix(
        np.repeat([1.0, -1.0], games.n_players),
        np.r_[player, player],
        np.r_[player, np.full(games.n_players, games.n_params)],
        games.n_players,
    )
    return fisher + gram(links, point.prior_wins)


def hessian(point: Evaluation) -> Matrix:
    """Return the loss's Hessian, which for singles is `information`."""
    if not point.games.has_teams:
        return information(point)
    return information(point) + within_teams(point, team_curvature(point))


def assemble(point: Evaluation, curvature: FixtureInformation) -> Matrix:
    """Turn information about each fixture into information about the parameters."""
    games, likelihood = point.games, point.likelihood
    if games.has_teams or likelihood.is_small:
        plain = gram(point.jacobian, curvature.logit)
    else:
        plain = likelihood.singles_information(curvature.logit)
    if games.is_plain:
        return plain
    # The covariates and ν touch every fixture, so their rows are dense.
    _, mixed, tie = curvature
    dense = [
        point.by_parameter(curvature.logit * x, 0.0 if mixed is None else mixed @ x)
        for x in games.exog.T
    ]
    if mixed is not None and tie is not None:
        dense.append(point.by_parameter(mixed, tie.sum()))
    border, first = np.array(dense), games.covariates.start
    border[:, first:] /= 2  # the transpose adds the other half
    rows, columns = np.indices(border.shape).reshape(2, -1)
    half = likelihood.matrix(border.ravel(), first + rows, columns, games.n_params + 1)
    return plain + (half + half.T)


def team_curvature(point: Evaluation) -> Floats:
    """Return the weights for `within_teams` that turn `information` into `hessian`."""
    return point.share * point.by_team(point.shortfall)[point.likelihood.owner]


def within_teams(point: Evaluation, weights: Floats) -> Matrix:
    """Return the matrix of Σ weight · (a member's move − their team's move)².

    There is one weight for each entry of ``members``.
    """
    games, owner = point.games, point.likelihood.owner

    def by_team(values: Floats) -> Matrix:
        return point.likelihood.matrix(values, owner, games.members, games.n_teams)

    total = add_up(owner, weights)[owner]
    half = by_team(point.share).T @ by_team(point.share * total / 2 - weights)
    return diagonal(point, add_up(games.members, weights)) + half + half.T


def diagonal(point: Evaluation, values: Floats) -> Matrix:
    """Return a diagonal matrix of the same shape as `information`."""
    at = np.arange(len(values))
    return point.likelihood.matrix(values, at, at, point.games.n_params + 1)

"""The negative log-likelihood of games, with its gradient and its information.

`Games` gives the layout of the parameters. Matrices of second derivatives are dense
only when small.

In Davidson's model of ties, side a wins, draws and loses in the ratio
e^(z/2) : ν : e^(−z/2), where z is the logit. So a game tells of two quantities, z and
log ν, through its score (1, ½ or 0) and through whether it was drawn.
"""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse, special

from .._base.arrays import Floats, Indices
from .games import Games, add_up
from .linear import Information, Links, Matrix, gram

if TYPE_CHECKING:
    import cvxpy as cp

# A player with less influence than this is taken to have no strength at all.
NO_INFLUENCE = 1e-10
# The slopes, in z and in log ν, of the logs of that ratio's terms: win, loss and draw.
RESULT_SLOPES = np.array([[0.5, 0.0], [-0.5, 0.0], [0.0, 1.0]])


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
        self.is_small = longest * games.n_params <= 20_000
        # Strengths near zero slow conjugate gradients down, so teams factorise longer.
        self.dense_limit = 1200 if games.has_teams else 400
        self.has_boundary = games.has_teams and not (pseudocount or games.traits.names)

    def at(self, params: Floats) -> "Evaluation":
        """Evaluate at these parameters."""
        return Evaluation(self, params)

    def cvxpy_loss(self, params: "cp.Expression") -> tuple["cp.Expression", list]:
        """Return minus the log-likelihood of singles, and any constraints it needs."""
        import cvxpy as cp

        games = self.games
        logit = self.jacobian(np.ones(games.n_players)) @ params
        logit += games.design @ params[games.n_players : games.covariates.stop]
        if games.draws is None:
            return self.counts @ cp.logistic(logit) - games.wins_a @ logit, []
        terms = cp.vstack([logit / 2, -logit / 2, params[-1] * np.ones(len(games.a))])
        seen = cp.sum(cp.multiply(np.array(games.results()), terms))
        return self.counts @ cp.log_sum_exp(terms, axis=0) - seen, []

    def matrix(
        self, values: Floats, rows: Indices, columns: Indices, n_rows: int
    ) -> Matrix:
        """Assemble a matrix with a column for each parameter."""
        shape = n_rows, self.games.n_params
        if self.is_small:
            cells = add_up(rows * shape[1] + columns, values, n_rows * shape[1])
            return cells.reshape(shape)
        # SciPy's graph routines and SuperLU want 32-bit indices.
        where = rows.astype(np.int32), columns.astype(np.int32)
        return sparse.csr_array((values, where), shape=shape)

    @cached_property
    def links(self) -> Links:
        """The pairs of players who meet, in singles."""
        return Links(self.games.a, self.games.b, self.games.n_params)

    def diagonal(self, values: Floats) -> Matrix:
        """Return a diagonal matrix over the parameters, with zeros after the values."""
        at = np.arange(len(values))
        return self.matrix(values, at, at, self.games.n_params)

    @cached_property
    def _appearances(self) -> tuple[Indices, Floats, Indices]:
        """Each appearance of a player: its entry of ``members``, sign and fixture."""
        games = self.games
        teams = np.r_[games.a, games.b]
        sizes = np.diff(games.starts)[teams]
        side = np.repeat(np.arange(len(teams)), sizes)
        offsets = games.starts[teams] - (np.cumsum(sizes) - sizes)
        is_b, fixture = np.divmod(side, len(games.a))
        return offsets[side] + np.arange(len(side)), 1.0 - 2.0 * is_b, fixture

    def jacobian(self, share: Floats) -> Matrix:
        """Return the logits' derivatives in the strengths, and zero for the effects.

        ``share`` is each member's part of their team's strength.
        """
        (entry, sign, fixture), games = self._appearances, self.games
        values = sign * share[entry]
        return self.matrix(values, fixture, games.members[entry], len(games.a))


class Evaluation:
    """The likelihood at one set of parameters; each part is computed on demand.

    ``logs`` and ``chances`` have a row for each of `Games.results`.
    """

    def __init__(self, likelihood: Likelihood, params: Floats) -> None:
        self.likelihood = likelihood
        self.games = games = likelihood.games
        self.params = params
        team = team_log_strengths(params, games.starts, games.members)
        self.share = np.exp(params[games.members] - team[likelihood.owner])
        self.logit = self._contrast(team, params)

    def moved(self, where: int | slice, change: Floats) -> "Evaluation":
        """Evaluate with a change added to some of the parameters."""
        params = self.params.copy()
        params[where] += change
        return self.likelihood.at(params)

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
        return special.log_softmax(self.params[: self.games.n_players])

    @cached_property
    def logs(self) -> Floats:
        log_nu = None if self.games.draws is None else self.params[-1]
        return log_chances(self.logit, log_nu)

    @cached_property
    def chances(self) -> Floats:
        if self.games.draws is not None:
            return np.exp(self.logs)
        # In place, since new arrays of this size cost more than the arithmetic.
        against = np.empty((2, len(self.logit)))
        with np.errstate(over="ignore", divide="ignore"):
            np.reciprocal(np.exp(self.logit, out=against[1]), out=against[0])
        against += 1
        return np.reciprocal(against, out=against)

    @cached_property
    def llf(self) -> float:
        return float(sum(map(np.dot, self.games.results(), self.logs)))

    @cached_property
    def loss(self) -> float:
        return -self.llf - self.likelihood.pseudocount * float(self.log_strength.sum())

    @cached_property
    def curvature(self) -> FixtureInformation:
        """Each fixture's Fisher information."""
        return result_curvature(self.chances, self.likelihood.counts)

    @cached_property
    def shortfall(self) -> Floats:
        """Side a's expected wins minus its actual wins: the slope in each logit."""
        for_a, for_b = expected_scores(self.chances)
        return self.games.wins_b * for_a - self.games.wins_a * for_b

    @cached_property
    def draw_shortfall(self) -> Floats:
        """The expected draws minus the actual ones: the slope in log ν."""
        (a, b, draw), (won, lost, drawn) = self.chances, self.games.results()
        return (won + lost) * draw - drawn * (a + b)

    def allows(self, direction: Floats) -> bool:
        """Tell whether no chance is negative, to first order, after this move."""
        slopes = RESULT_SLOPES[: len(self.chances)]
        growth = slopes[:, :1] * self.logit_change(direction)
        growth += slopes[:, 1:] * direction[-1]
        growth -= (self.chances * growth).sum(axis=0)
        return not self.chances[growth < -1].any()

    def own_curvature(self) -> Floats:
        """Return about the loss's second derivative in each log-strength of singles."""
        variance = self.curvature.logit
        return self.games.team_totals(variance, variance) + self.prior_wins

    def fisher(self) -> Information:
        """Return the Fisher information."""
        return Information(assemble(self, self.curvature))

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

    @cached_property
    def gradient(self) -> Floats:
        in_log_nu = 0.0 if self.games.draws is None else self.draw_shortfall.sum()
        gradient = self.by_parameter(self.shortfall, in_log_nu)
        gradient[: self.games.n_players] += (
            self.prior_wins - self.likelihood.pseudocount
        )
        return gradient

    @cached_property
    def influence(self) -> Floats:
        """Each player's largest part in a side that won, or in a chance of winning."""
        games, (for_a, for_b) = self.games, expected_scores(self.chances)
        stake = np.zeros(games.n_teams)
        np.maximum.at(stake, games.a, np.where(games.wins_a > 0, 1, for_a))
        np.maximum.at(stake, games.b, np.where(games.wins_b > 0, 1, for_b))
        influence = np.zeros(games.n_players)
        np.maximum.at(
            influence, games.members, self.share * stake[self.likelihood.owner]
        )
        return influence


def team_log_strengths(
    log_strength: Floats, starts: Indices, members: Indices
) -> Floats:
    """Return the log of each team's summed strength."""
    return np.logaddexp.reduceat(log_strength[members], starts[:-1])


def log_chances(logit: Floats, log_nu: float | None) -> Floats:
    """Return the logs of the chances that a wins, loses and, given ν, draws.

    Each keeps its relative accuracy, however lopsided the game.
    """
    logs = np.multiply.outer([1.0, -1.0], logit)
    np.minimum(logs, 0, out=logs)
    upset = logs[0] + logs[1]
    logs -= np.log1p(np.exp(upset, out=upset), out=upset)
    if log_nu is None:
        return logs
    draw_logit = log_nu + logs.mean(axis=0)
    return np.r_[logs - np.logaddexp(0, draw_logit), [-np.logaddexp(0, -draw_logit)]]


def expected_scores(chances: Floats) -> Floats:
    """Return each side's chance of winning, with a draw counting half."""
    return chances if len(chances) == 2 else chances[:2] + chances[2] / 2


def result_curvature(weights: Floats, scale: Floats) -> FixtureInformation:
    """Add up the squared gradients of the log odds between each pair of results.

    A pair counts ``scale`` times the product of its weights. With the chances as
    weights and the number of games as the scale, this is the Fisher information.
    """
    a, b = weights[:2]
    if len(weights) == 2:
        return FixtureInformation(scale * a * b)
    drawn = scale * weights[2]
    tie = drawn * (a + b)
    return FixtureInformation(scale * a * b + tie / 4, drawn * (b - a) / 2, tie)


def information(point: Evaluation) -> Information:
    """Return the Fisher information plus the pseudocount's curvature, diag(p) − ppᵀ."""
    fisher = point.fisher()
    if not point.likelihood.pseudocount:
        return fisher
    prior = np.zeros((1, point.games.n_params))
    prior[0, : point.games.n_players] = point.prior_wins
    links = prior / 2, prior / prior.sum()
    local = fisher.local + point.likelihood.diagonal(point.prior_wins)
    return Information(local, (*fisher.bundles, links))


def hessian(point: Evaluation) -> Information:
    """Return the loss's Hessian, which for singles is `information`."""
    if not point.games.has_teams:
        return information(point)
    return information(point).plus(within_teams(point, team_curvature(point)))


def assemble(point: Evaluation, curvature: FixtureInformation) -> Matrix:
    """Turn information about each fixture into information about the parameters."""
    games, likelihood = point.games, point.likelihood
    if games.has_teams:
        plain = gram(likelihood.jacobian(point.share), curvature.logit)
    else:
        plain = likelihood.links.laplacian(curvature.logit)
    if not games.is_estimated[games.n_players :].any():
        return plain
    # The effects touch every fixture, so their rows are dense.
    _, mixed, tie = curvature
    dense = [
        point.by_parameter(curvature.logit * x, 0.0 if mixed is None else mixed @ x)
        for x in games.design.T
    ]
    if mixed is not None and tie is not None:
        dense.append(point.by_parameter(mixed, tie.sum()))
    border, first = np.array(dense), games.n_players
    border[:, first:] /= 2  # the transpose adds the other half
    rows, columns = np.indices(border.shape).reshape(2, -1)
    half = likelihood.matrix(border.ravel(), first + rows, columns, games.n_params)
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
    return point.likelihood.diagonal(add_up(games.members, weights)) + half + half.T

"""Second derivatives of the loss, as matrices that are dense only when small.

Each has a row for every parameter, and one more for the pseudocount.
"""

import numpy as np

from .._base.arrays import Floats
from .games import add_up
from .likelihood import Point
from .linear import Matrix, gram
from .ties import Curvature


def information(point: Point) -> Matrix:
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


def hessian(point: Point) -> Matrix:
    """Return the loss's Hessian, which for singles is `information`."""
    if not point.games.has_teams:
        return information(point)
    return information(point) + within_teams(point, team_curvature(point))


def assemble(point: Point, curvature: Curvature) -> Matrix:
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


def team_curvature(point: Point) -> Floats:
    """Return the weights for `within_teams` that turn `information` into `hessian`."""
    return point.share * point.by_team(point.shortfall)[point.likelihood.owner]


def within_teams(point: Point, weights: Floats) -> Matrix:
    """Return the matrix of Σ weight · (a member's move − their team's move)².

    There is one weight for each entry of ``members``.
    """
    games, owner = point.games, point.likelihood.owner

    def by_team(values: Floats) -> Matrix:
        return point.likelihood.matrix(values, owner, games.members, games.n_teams)

    total = add_up(owner, weights)[owner]
    half = by_team(point.share).T @ by_team(point.share * total / 2 - weights)
    return diagonal(point, add_up(games.members, weights)) + half + half.T


def diagonal(point: Point, values: Floats) -> Matrix:
    """Return a diagonal matrix of the same shape as `information`."""
    at = np.arange(len(values))
    return point.likelihood.matrix(values, at, at, point.games.n_params + 1)

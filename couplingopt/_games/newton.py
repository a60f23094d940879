"""Newton's method in log-strengths, whose step also judges the other solvers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from .._base.arrays import Floats, Mask
from .._base.precision import ROUNDING
from .information import diagonal, information, team_curvature, within_teams
from .likelihood import NO_INFLUENCE, Likelihood, Point
from .linear import GroundedSystem, Matrix

# A strength on its way to zero stops changing the loss some steps before it arrives.
_PATIENCE = 40
_LOSS_NOISE = 1e-14


class Step(NamedTuple):
    """Newton's step from a point, and what it says about that point.

    ``error`` estimates the largest distance of a parameter from its optimum.
    """

    direction: Floats
    error: float
    on_boundary: Mask


class Run(NamedTuple):
    """Where a solver ended. ``is_final`` says that more steps would not help."""

    point: Point
    step: Step
    n_iter: int
    is_final: bool


def solve_newton(
    likelihood: Likelihood, start: Floats, tol: float, max_iter: int
) -> Run:
    """Descend until the step is within ``tol``, or rounding hides all progress."""
    point = likelihood.at(start)
    if not (likelihood.games.has_teams or likelihood.is_small):
        point = _warm_up(point)
    n_idle = 0
    for n_iter in range(max_iter):
        step = newton_step(point)
        if step.error <= tol:
            return Run(point, step, n_iter, True)
        moved = line_search(point, step.direction)
        if moved is None or n_idle == _PATIENCE:
            return Run(point, step, n_iter, True)
        n_idle = 0 if moved.loss < point.loss * (1 - _LOSS_NOISE) else n_idle + 1
        point = moved
    step = newton_step(point)
    return Run(point, step, max_iter, step.error <= tol)


def newton_step(point: Point) -> Step:
    """Return the step from this point, with its error estimate."""
    games = point.games
    direction, is_sound = _direction(point)
    distance = np.abs(direction)
    on_boundary = np.zeros(games.n_players, bool)
    if games.has_teams and not point.likelihood.pseudocount:
        # At zero the condition is one-sided: more strength must not fit better.
        on_boundary = point.influence < NO_INFLUENCE
        distance[: games.n_players][on_boundary] = -_relative_slope(point)[on_boundary]
    error = distance.max() if is_sound else np.inf
    if games.exog_names:  # in an outlying row, a tiny step still moves the logit
        change = np.abs(games.exog @ direction[games.covariates])
        error = max(error, (change / (1 + np.abs(point.logit))).max())
    return Step(direction, error, on_boundary)


def _warm_up(start: Point) -> Point:
    """Try steps that move each player alone, which are cheap and suit mixed leagues."""
    point, n_players = start, start.games.n_players
    for _ in range(5):
        variance = point.curvature.logit
        curvature = point.games.team_totals(variance, variance)
        slope = point.gradient[:n_players]
        bound = np.abs(slope) / 2 + np.finfo(float).tiny  # no step is longer than 2
        params = point.params.copy()
        params[:n_players] -= slope / np.maximum(curvature, bound)
        point = point.likelihood.at(params)
    return point if point.loss < start.loss else start


def _direction(point: Point) -> tuple[Floats, bool]:
    """Return a descent direction, and whether its length can be trusted."""
    gradient, n_players = point.gradient, point.games.n_players
    # Strengths near zero slow conjugate gradients down, so teams factorise for longer.
    dense_limit = 1200 if point.games.has_teams else 400
    for matrix in _curvatures(point):
        try:
            system = GroundedSystem(matrix, n_players, dense_limit=dense_limit)
            direction = system.solve(-gradient)
        except LinAlgError:
            continue
        if np.isfinite(direction).all():
            return direction, not gradient[~system.is_informed[:-1]].any()
    damped = matrix + diagonal(point, abs(gradient))
    return GroundedSystem(damped, n_players, shift=1e-6).solve(-gradient), False


def _curvatures(point: Point) -> Iterator[Matrix]:
    """Yield the Hessian then, in case it is indefinite, ever safer stand-ins."""
    games, fisher = point.games, information(point)
    if not games.has_teams:
        yield fisher
        return
    # In logs, the loss is concave in a weak partner who should be stronger. Adding
    # curvature as large as the slope mends that and vanishes at an optimum, like the
    # scaling in Coleman and Li's interior method.
    wins = games.team_totals(games.wins_a, games.wins_b)[point.likelihood.owner]
    slope = point.share * wins * _relative_slope(point)[games.members]
    hessian = fisher + within_teams(point, team_curvature(point) + abs(slope) - slope)
    yield hessian
    # Fisher scoring alone would take hundreds of steps to leave a saddle.
    scoring = fisher + within_teams(point, abs(slope))
    for weight in 0.02, 0.1, 0.4:
        yield (1 - weight) * hessian + weight * scoring
    yield scoring


def _relative_slope(point: Point) -> Floats:
    """Return each player's expected wins over actual wins, minus one."""
    slope = point.gradient[: point.games.n_players]
    return slope / np.maximum(point.actual_wins(), 1e-300)


def duality_gap(point: Point, step: Step) -> float:
    """Bound the loss minus its minimum; NaN for teams, or if there is no proof.

    The chances after a linearised step are feasible for the dual problem if they
    stay in [0, 1]. The duality gap is then their divergence from the present ones,
    which is at most their chi-square distance: the squared Newton decrement.
    """
    if point.games.has_teams or np.isinf(step.error):
        return np.nan
    direction = step.direction
    change = point.logit_change(direction)
    # Each result's chance grows by its log odds' change against the others, on average.
    if point.outcomes is None:
        chances = [point.chance_a, point.chance_b]
        growths = [change * point.chance_b, -change * point.chance_a]
    else:
        a, draw, b = chances = [*point.outcomes]
        over_draw, under_draw = change / 2 - direction[-1], change / 2 + direction[-1]
        growths = [
            b * change + draw * over_draw,
            b * under_draw - a * over_draw,
            -a * change - draw * under_draw,
        ]
    gap = 0.0
    for chance, growth in zip(chances, growths, strict=True):
        if chance[growth < -1].any():
            return np.nan
        gap += float(point.likelihood.counts @ (chance * growth**2))
    if pseudocount := point.likelihood.pseudocount:
        strength = np.exp(point.log_strength)
        moves = direction[: len(strength)]
        growth = moves - strength @ moves
        if growth.min() < -1:
            return np.nan
        gap += pseudocount * len(strength) * float(strength @ growth**2)
    return float(gap + ROUNDING * point.loss)


def line_search(point: Point, direction: Floats) -> Point | None:
    """Backtrack from the longest step that cannot saturate an even game."""
    change = np.abs(point.logit_change(direction))
    reach = (change / (3 + np.abs(point.logit))).max()
    if point.games.has_teams:  # nor make a partner vanish at once
        moves, starts = direction[point.games.members], point.games.starts[:-1]
        spread = np.maximum.reduceat(moves, starts) - np.minimum.reduceat(moves, starts)
        reach = max(reach, spread.max() / 4)
    if point.outcomes is not None:
        reach = max(reach, abs(direction[-1]) / 3)
    length = 1 / max(reach, 1.0)
    slope = point.gradient @ direction
    for _ in range(60):
        moved = point.likelihood.at(point.params + length * direction)
        if moved.loss <= point.loss * (1 + _LOSS_NOISE) + 1e-4 * length * slope:
            return moved
        length /= 2
    return None

"""The solvers of the games' likelihood, each of which runs from one start.

Newton's method works in log-strengths, and its step also judges the others: Ikeda's
minorisation, and cvxpy and SciPy, which serve as independent checks.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError

from .._base.arrays import Floats, Mask
from .._base.conic import conic_settings, try_solve
from .._base.precision import ROUNDING
from .games import Games
from .likelihood import (
    NO_INFLUENCE,
    Evaluation,
    Likelihood,
    expected_scores,
    information,
    team_curvature,
    within_teams,
)
from .linear import Information, Matrix, RestrictedSystem

_LOSS_NOISE = 1e-14


class NewtonStep(NamedTuple):
    """Newton's step from a point, and what it says about that point.

    ``error`` estimates the largest distance of a parameter from its optimum.
    """

    direction: Floats
    error: float
    on_boundary: Mask


class SolverRun(NamedTuple):
    """Where a solver ended. ``is_final`` says that more steps would not help."""

    point: Evaluation
    step: NewtonStep
    n_iter: int
    is_final: bool


def solve_newton(
    likelihood: Likelihood, start: Floats, tol: float, max_iter: int
) -> SolverRun:
    """Descend until the step is within ``tol``, or rounding hides all progress."""
    point, games = likelihood.at(start), likelihood.games
    if not (games.has_teams or games.traits.names or likelihood.is_small):
        point = _warm_up(point)
    n_idle = 0
    for n_iter in range(max_iter):
        step = _newton_step(point)
        if step.error <= tol:
            return SolverRun(point, step, n_iter, True)
        moved = _line_search(point, step.direction)
        # A strength on its way to zero stops changing the loss before it arrives.
        if moved is None or n_idle == 40:
            return SolverRun(point, step, n_iter, True)
        n_idle = 0 if moved.loss < point.loss * (1 - _LOSS_NOISE) else n_idle + 1
        point = moved
    step = _newton_step(point)
    return SolverRun(point, step, max_iter, step.error <= tol)


def _newton_step(point: Evaluation) -> NewtonStep:
    """Return the step from this point, with its error estimate."""
    games = point.games
    direction, is_sound = _direction(point)
    distance = np.abs(direction)
    on_boundary = np.zeros(games.n_players, bool)
    if point.likelihood.has_boundary:
        # At zero the condition is one-sided: more strength must not fit better.
        on_boundary = point.influence < NO_INFLUENCE
        distance[: games.n_players][on_boundary] = -_relative_slope(point)[on_boundary]
    if games.traits.names:  # an outlying trait gives a huge log-strength
        distance /= 1 + 1e-3 * np.abs(point.params)
    error = distance.max() if is_sound else np.inf
    if games.exog_names:  # in an outlying row, a tiny step still moves the logit
        change = np.abs(games.exog @ direction[games.covariates])
        error = max(error, (change / (1 + np.abs(point.logit))).max())
    return NewtonStep(direction, error, on_boundary)


def _warm_up(start: Evaluation) -> Evaluation:
    """Try steps that move each player alone, which are cheap and suit mixed leagues."""
    point, n_players = start, start.games.n_players
    for _ in range(5):
        slope, curvature = point.gradient[:n_players], point.own_curvature()
        bound = np.abs(slope) / 2 + np.finfo(float).tiny  # no step is longer than 2
        point = point.moved(slice(n_players), -slope / np.maximum(curvature, bound))
    return point if point.loss < start.loss else start


def _direction(point: Evaluation) -> tuple[Floats, bool]:
    """Return a descent direction, and whether its length can be trusted."""
    gradient, games = point.gradient, point.games
    for matrix in _curvatures(point):
        try:
            system = games.system(matrix, dense_limit=point.likelihood.dense_limit)
            direction = system.solve(-gradient)
        except LinAlgError:
            continue
        if np.isfinite(direction).all():
            return direction, not gradient[~system.is_informed].any()
    damped = matrix.plus(point.likelihood.diagonal(abs(gradient)))
    return games.system(damped, shift=1e-6).solve(-gradient), False


def _curvatures(point: Evaluation) -> Iterator[Information]:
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
    if games.traits.names:  # then a player's own slope does not vanish
        slope[:] = 0.0
    # Fisher scoring alone would take hundreds of steps to leave a saddle.
    observed = team_curvature(point) - slope
    for weight in 1.0, 0.98, 0.9, 0.6, 0.0:
        yield fisher.plus(within_teams(point, abs(slope) + weight * observed))


def _relative_slope(point: Evaluation) -> Floats:
    """Return each player's expected wins over actual wins, minus one."""
    slope = point.gradient[: point.games.n_players]
    return slope / np.maximum(point.actual_wins(), 1e-300)


def _line_search(point: Evaluation, direction: Floats) -> Evaluation | None:
    """Backtrack from the longest step that cannot saturate an even game."""
    change = np.abs(point.logit_change(direction))
    reach = (change / (3 + np.abs(point.logit))).max()
    if point.games.has_teams:  # nor make a partner vanish at once
        moves, starts = direction[point.games.members], point.games.starts[:-1]
        spread = np.maximum.reduceat(moves, starts) - np.minimum.reduceat(moves, starts)
        reach = max(reach, spread.max() / 4)
    if point.games.draws is not None:
        reach = max(reach, abs(direction[-1]) / 3)
    length = 1 / max(reach, 1.0)
    slope = point.gradient @ direction
    for _ in range(60):
        moved = point.likelihood.at(point.params + length * direction)
        if moved.loss <= point.loss * (1 + _LOSS_NOISE) + 1e-4 * length * slope:
            return moved
        length /= 2
    return None


def duality_gap(point: Evaluation, step: NewtonStep) -> float:
    """Bound the loss minus its minimum; NaN for teams, or if there is no proof.

    The chances after a linearised step are feasible for the dual problem if they
    stay in [0, 1]. The duality gap is then their divergence from the present ones,
    which is at most their chi-square distance: the squared Newton decrement.
    """
    direction = step.direction
    if point.games.has_teams or np.isinf(step.error) or not point.allows(direction):
        return np.nan
    moves = direction[: point.games.n_players]
    growth = moves - np.exp(point.log_strength) @ moves
    if point.likelihood.pseudocount and growth.min() < -1:
        return np.nan
    return float(abs(point.gradient @ direction) + ROUNDING * point.loss)


def solve_mm(
    likelihood: Likelihood, start: Floats, tol: float, max_iter: int
) -> SolverRun:
    """Run Algorithm 1 of Ikeda's memo, with its weights, on all players at once.

    It stops when Newton's step, rather than its own, is within ``tol``.
    """
    point = likelihood.at(start)
    next_check = 10
    for n_iter in range(max_iter):
        if n_iter == next_check:
            step = _newton_step(point)
            if step.error <= tol:
                return SolverRun(point, step, n_iter, True)
            next_check += max(10, n_iter // 5)
        point = _mm_update(point)
    step = _newton_step(point)
    return SolverRun(point, step, max_iter, step.error <= tol)


def _mm_update(point: Evaluation) -> Evaluation:
    """Multiply the strengths, then θ, then ν, by actual over expected counts."""
    games, counts = point.games, point.likelihood.counts
    if not games.traits.names:
        excess = np.maximum(_relative_slope(point), ROUNDING - 1)
        point = point.moved(slice(games.n_players), -np.log1p(excess))
    if games.has_home:
        actual = games.wins_a[games.at_home].sum()
        expected = (counts * expected_scores(point.chances)[0])[games.at_home].sum()
        point = point.moved(games.n_players, np.log(actual / expected))
    if games.draws is not None:
        point = point.moved(-1, np.log(games.draws.sum() / (counts @ point.chances[2])))
    return (
        _update_covariates(point) if games.exog_names or games.traits.names else point
    )


def _update_covariates(point: Evaluation) -> Evaluation:
    """Take a Newton step in θ and the coefficients, which have no closed form."""
    games = point.games
    basis = games.basis[:, : len(games.traits.names) + 1 + len(games.exog_names)]
    system = RestrictedSystem(information(point), basis, 1e-12)
    return _line_search(point, system.solve(-point.gradient)) or point


def solve_cvxpy(
    likelihood: Likelihood, start: Floats, tol: float, max_iter: int
) -> SolverRun:
    """Solve singles, which are convex in the log-strengths."""
    import cvxpy as cp

    games, origin = likelihood.games, likelihood.at(start)
    moves = _moves(games)
    params = moves @ cp.Variable(moves.shape[1])
    log_strength = params[: games.n_players]
    loss, constraints = likelihood.cvxpy_loss(params)
    if likelihood.pseudocount:
        log_total = games.n_players * cp.log_sum_exp(log_strength)
        loss += likelihood.pseudocount * (log_total - cp.sum(log_strength))
    if not games.traits.names:
        constraints.append(cp.sum(log_strength) == 0)
    if not games.has_home:
        constraints.append(params[games.n_players] == 0)
    problem = cp.Problem(cp.Minimize(loss / likelihood.counts.mean()), constraints)
    runs = [SolverRun(origin, _newton_step(origin), 0, False)]
    for arguments in conic_settings(max_iter):
        if try_solve(problem, arguments):
            point = likelihood.at(np.asarray(params.value))
            n_iter = problem.solver_stats.num_iters or 0
            runs.append(SolverRun(point, _newton_step(point), n_iter, False))
            if runs[-1].step.error <= tol:
                return runs[-1]._replace(is_final=True)
    return min(runs, key=lambda run: run.point.loss)


def solve_scipy(
    likelihood: Likelihood, start: Floats, tol: float, max_iter: int
) -> SolverRun:
    """Minimise by L-BFGS, which sees only the loss and its gradient."""
    from scipy.optimize import minimize

    unit, moves = likelihood.counts.mean(), _moves(likelihood.games)
    point, n_iter = likelihood.at(start), 0

    def objective(lengths: Floats) -> tuple[float, Floats]:
        moved = point.moved(slice(None), moves @ lengths)
        return moved.loss / unit, moved.gradient @ moves / unit

    for _ in range(5):
        options = {"maxiter": max_iter - n_iter, "maxcor": 30, "ftol": 0, "gtol": 0}
        here = np.zeros(moves.shape[1])
        found = minimize(objective, here, jac=True, method="L-BFGS-B", options=options)
        n_iter += found.nit
        point = point.moved(slice(None), moves @ found.x)
        if likelihood.has_boundary:
            # Finish the fall of strengths that have become too small to move the loss.
            fall = np.where(point.influence < 1e-6, -30.0, 0.0)
            point = point.moved(slice(len(fall)), fall)
        step = _newton_step(point)
        if step.error <= tol or n_iter >= max_iter:
            break
    return SolverRun(point, step, n_iter, step.error <= tol)


def _moves(games: Games) -> Matrix:
    """Return the map from a general solver's variables to the parameters."""
    return games.basis if games.traits.names else sparse.eye_array(games.n_params)

"""The solvers of the games' likelihood, each of which runs from one start.

Newton's method works in log-strengths, and its step also judges the others: Ikeda's
minorisation, and cvxpy and SciPy, which serve as independent checks.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from .._base.arrays import Floats, Mask
from .._base.conic import conic_settings, try_solve
from .._base.precision import ROUNDING
from .likelihood import (
    NO_INFLUENCE,
    Evaluation,
    Likelihood,
    diagonal,
    information,
    team_curvature,
    within_teams,
)
from .linear import GroundedSystem, Matrix, gram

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
    point = likelihood.at(start)
    if not (likelihood.games.has_teams or likelihood.is_small):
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
    if games.has_teams and not point.likelihood.pseudocount:
        # At zero the condition is one-sided: more strength must not fit better.
        on_boundary = point.influence < NO_INFLUENCE
        distance[: games.n_players][on_boundary] = -_relative_slope(point)[on_boundary]
    error = distance.max() if is_sound else np.inf
    if games.exog_names:  # in an outlying row, a tiny step still moves the logit
        change = np.abs(games.exog @ direction[games.covariates])
        error = max(error, (change / (1 + np.abs(point.logit))).max())
    return NewtonStep(direction, error, on_boundary)


def _warm_up(start: Evaluation) -> Evaluation:
    """Try steps that move each player alone, which are cheap and suit mixed leagues."""
    point, n_players = start, start.games.n_players
    for _ in range(5):
        variance = point.curvature.logit
        curvature = point.games.team_totals(variance, variance)
        slope = point.gradient[:n_players]
        bound = np.abs(slope) / 2 + np.finfo(float).tiny  # no step is longer than 2
        point = point.moved(slice(n_players), -slope / np.maximum(curvature, bound))
    return point if point.loss < start.loss else start


def _direction(point: Evaluation) -> tuple[Floats, bool]:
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


def _curvatures(point: Evaluation) -> Iterator[Matrix]:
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


def duality_gap(point: Evaluation, step: NewtonStep) -> float:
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
    tiny = np.finfo(float).tiny  # leaves a strength alone once it has vanished
    growth = np.log(point.actual_wins() + tiny) - np.log(point.expected_wins() + tiny)
    point = point.moved(slice(games.n_players), growth)
    if games.has_home:
        actual = games.wins_a[games.at_home].sum()
        expected = (counts * point.chance_a)[games.at_home].sum()
        point = point.moved(games.n_players, np.log(actual / expected))
    if games.draws is not None and point.outcomes is not None:
        growth = np.log(games.draws.sum() / (counts @ point.outcomes.draw))
        point = point.moved(-1, growth)
    return _update_covariates(point) if games.exog_names else point


def _update_covariates(point: Evaluation) -> Evaluation:
    """Take a Newton step in the coefficients alone, which have no closed form."""
    games, direction = point.games, np.zeros_like(point.params)
    hessian = gram(games.exog, point.curvature.logit)
    scale = 1 / np.sqrt(np.maximum(np.diag(hessian), 1e-300))
    inverse = np.linalg.pinv(scale * hessian * scale[:, None], hermitian=True)
    slope = point.gradient[games.covariates]
    direction[games.covariates] = -scale * (inverse @ (scale * slope))
    return _line_search(point, direction) or point


def solve_cvxpy(
    likelihood: Likelihood, start: Floats, tol: float, max_iter: int
) -> SolverRun:
    """Solve singles, which are convex in the log-strengths."""
    import cvxpy as cp

    games, origin = likelihood.games, likelihood.at(start)
    params = cp.Variable(games.n_params)
    log_strength = params[: games.n_players]
    logit = origin.jacobian[:, :-1] @ params
    if games.exog_names:
        logit += games.exog @ params[games.covariates]
    if games.draws is None:
        loss = likelihood.counts @ cp.logistic(logit) - games.wins_a @ logit
    else:
        log_nu = params[-1]
        terms = cp.vstack([logit / 2, log_nu * np.ones(len(games.a)), -logit / 2])
        loss = likelihood.counts @ cp.log_sum_exp(terms, axis=0)
        loss -= (games.wins_a - games.wins_b) @ logit / 2 + games.draws.sum() * log_nu
    if likelihood.pseudocount:
        log_total = games.n_players * cp.log_sum_exp(log_strength)
        loss += likelihood.pseudocount * (log_total - cp.sum(log_strength))
    constraints = [cp.sum(log_strength) == 0]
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

    unit = likelihood.counts.mean()

    def objective(params: Floats) -> tuple[float, Floats]:
        point = likelihood.at(params)
        return point.loss / unit, point.gradient / unit

    point, n_iter = likelihood.at(start), 0
    for _ in range(5):
        options = {"maxiter": max_iter - n_iter, "maxcor": 30, "ftol": 0, "gtol": 0}
        found = minimize(
            objective, point.params, jac=True, method="L-BFGS-B", options=options
        )
        n_iter += found.nit
        point = _hasten_falls(likelihood.at(found.x))
        step = _newton_step(point)
        if step.error <= tol or n_iter >= max_iter:
            break
    return SolverRun(point, step, n_iter, step.error <= tol)


def _hasten_falls(point: Evaluation) -> Evaluation:
    """Finish the fall of strengths that have become too small to move the loss."""
    if not point.games.has_teams or point.likelihood.pseudocount:
        return point
    fall = np.where(point.influence < 1e-6, -30.0, 0.0)
    return point.moved(slice(len(fall)), fall)

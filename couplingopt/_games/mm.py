"""Algorithm 1 of Ikeda's memo, with its weights, on all players at once."""

import numpy as np

from .._base.arrays import Floats
from .likelihood import Likelihood, Point
from .linear import gram
from .newton import Run, line_search, newton_step


def solve_mm(likelihood: Likelihood, start: Floats, tol: float, max_iter: int) -> Run:
    """Iterate until Newton's step, rather than this method's own, is within ``tol``."""
    point = likelihood.at(start)
    next_check = 10
    for n_iter in range(max_iter):
        if n_iter == next_check:
            step = newton_step(point)
            if step.error <= tol:
                return Run(point, step, n_iter, True)
            next_check += max(10, n_iter // 5)
        point = mm_update(point)
    step = newton_step(point)
    return Run(point, step, max_iter, step.error <= tol)


def mm_update(point: Point) -> Point:
    """Multiply the strengths, then θ, then ν, by actual over expected counts."""
    games, counts = point.games, point.likelihood.counts
    tiny = np.finfo(float).tiny  # leaves a strength alone once it has vanished
    growth = np.log(point.actual_wins() + tiny) - np.log(point.expected_wins() + tiny)
    point = _moved(point, slice(games.n_players), growth)
    if games.has_home:
        actual = games.wins_a[games.at_home].sum()
        expected = (counts * point.chance_a)[games.at_home].sum()
        point = _moved(point, games.n_players, np.log(actual / expected))
    if games.draws is not None and point.outcomes is not None:
        growth = np.log(games.draws.sum() / (counts @ point.outcomes.draw))
        point = _moved(point, -1, growth)
    return _update_covariates(point) if games.exog_names else point


def _moved(point: Point, where: int | slice, growth: Floats) -> Point:
    params = point.params.copy()
    params[where] += growth
    return point.likelihood.at(params)


def _update_covariates(point: Point) -> Point:
    """Take a Newton step in the coefficients alone, which have no closed form."""
    games, direction = point.games, np.zeros_like(point.params)
    hessian = gram(games.exog, point.curvature.logit)
    scale = 1 / np.sqrt(np.maximum(np.diag(hessian), 1e-300))
    inverse = np.linalg.pinv(scale * hessian * scale[:, None], hermitian=True)
    slope = point.gradient[games.covariates]
    direction[games.covariates] = -scale * (inverse @ (scale * slope))
    return line_search(point, direction) or point

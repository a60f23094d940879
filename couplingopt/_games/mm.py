"""Algorithm 1 of Ikeda's memo, with its weights, on all players at once."""

import numpy as np

from .likelihood import Likelihood, Point
from .newton import Run, newton_step


def solve_mm(
    likelihood: Likelihood, start: np.ndarray, tol: float, max_iter: int
) -> Run:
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
    """Multiply each strength, then the home advantage, by actual / expected wins."""
    games, likelihood = point.games, point.likelihood
    tiny = np.finfo(float).tiny  # leaves a strength alone once it has vanished
    growth = np.log(point.actual_wins() + tiny) - np.log(point.expected_wins() + tiny)
    point = likelihood.at(point.params + np.append(growth, 0.0))
    if not games.has_home:
        return point
    actual = games.wins_a[games.at_home].sum()
    expected = (likelihood.counts * point.chance_a)[games.at_home].sum()
    params = point.params.copy()
    params[-1] += np.log(actual / expected)
    return likelihood.at(params)

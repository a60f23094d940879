"""The same problem handed to cvxpy or SciPy, to check the built-in solvers."""

import warnings

import numpy as np

from .._rules.alpha_cvxpy import log_strength_prior, pairwise_log_loss
from .likelihood import Likelihood, Point
from .newton import Run, newton_step


def solve_cvxpy(
    likelihood: Likelihood, start: np.ndarray, tol: float, max_iter: int
) -> Run:
    """Solve singles, which are convex in the log-strengths."""
    import cvxpy as cp

    games = likelihood.games
    params = cp.Variable(games.n_players + 1)
    log_strength = params[:-1]
    logit = likelihood.at(start).jacobian[:, :-1] @ params
    loss = pairwise_log_loss(logit, games.wins_a, likelihood.counts)
    if likelihood.pseudocount:
        loss += likelihood.pseudocount * log_strength_prior(log_strength)
    constraints = [cp.sum(log_strength) == 0]
    if not games.has_home:
        constraints.append(params[-1] == 0)
    problem = cp.Problem(cp.Minimize(loss / likelihood.counts.mean()), constraints)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(solver="SCS", eps=1e-10, max_iters=max_iter)
    point = likelihood.at(start if params.value is None else params.value)
    return Run(point, newton_step(point), problem.solver_stats.num_iters or 0, False)


def solve_scipy(
    likelihood: Likelihood, start: np.ndarray, tol: float, max_iter: int
) -> Run:
    """Minimise by L-BFGS, which sees only the loss and its gradient."""
    from scipy.optimize import minimize

    unit = likelihood.counts.mean()

    def objective(params: np.ndarray) -> tuple[float, np.ndarray]:
        point = likelihood.at(params)
        return point.loss / unit, point.gradient / unit

    point, n_iter = likelihood.at(start), 0
    for _ in range(5):
        options = {"maxiter": max_iter - n_iter, "maxcor": 30, "ftol": 0, "gtol": 0}
        found = minimize(
            objective, point.params, jac=True, method="L-BFGS-B", options=options
        )
        n_iter += found.nit
        point = _settle(likelihood.at(found.x))
        step = newton_step(point)
        if step.error <= tol or n_iter >= max_iter:
            break
    return Run(point, step, n_iter, False)


def _settle(point: Point) -> Point:
    """Finish the fall of strengths that have become too small to move the loss."""
    if not point.games.has_teams or point.likelihood.pseudocount:
        return point
    return point.likelihood.at(
        point.params - 30.0 * np.append(point.influence < 1e-6, False)
    )

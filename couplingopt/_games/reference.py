"""The same problem handed to cvxpy or SciPy, to check the built-in solvers."""

import numpy as np

from .._base.arrays import Floats
from .._base.conic import conic_settings, try_solve
from .likelihood import Likelihood, Point
from .newton import Run, newton_step


def solve_cvxpy(
    likelihood: Likelihood, start: Floats, tol: float, max_iter: int
) -> Run:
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
    runs = [Run(origin, newton_step(origin), 0, False)]
    for arguments in conic_settings(max_iter):
        if try_solve(problem, arguments):
            point = likelihood.at(np.asarray(params.value))
            n_iter = problem.solver_stats.num_iters or 0
            runs.append(Run(point, newton_step(point), n_iter, False))
            if runs[-1].step.error <= tol:
                return runs[-1]._replace(is_final=True)
    return min(runs, key=lambda run: run.point.loss)


def solve_scipy(
    likelihood: Likelihood, start: Floats, tol: float, max_iter: int
) -> Run:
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
        step = newton_step(point)
        if step.error <= tol or n_iter >= max_iter:
            break
    return Run(point, step, n_iter, step.error <= tol)


def _hasten_falls(point: Point) -> Point:
    """Finish the fall of strengths that have become too small to move the loss."""
    if not point.games.has_teams or point.likelihood.pseudocount:
        return point
    params = point.params.copy()
    params[: point.games.n_players] -= 30.0 * (point.influence < 1e-6)
    return point.likelihood.at(params)

"""Choose a solver, run it from each start, and judge the best run."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from .._base.arguments import check_choice, check_count
from .._base.arrays import Floats, Mask
from .._base.messages import option, worded
from .._base.status import Status
from .existence import check_maximum, check_rival_maxima, check_separation, diagnose
from .likelihood import NO_INFLUENCE, Evaluation, Likelihood, information
from .solvers import (
    NewtonStep,
    SolverRun,
    duality_gap,
    solve_cvxpy,
    solve_mm,
    solve_newton,
    solve_scipy,
)

# Losses this close, in proportion, count as equal.
_TIE = 1e-12
# Each solver, with its default tol and max_iter.
_SOLVERS = {
    "newton": (solve_newton, 1e-7, 1000),
    "mm": (solve_mm, 1e-8, 20_000),
    "cvxpy": (solve_cvxpy, 1e-5, 100_000),
    "scipy": (solve_scipy, 1e-5, 10_000),
}


class GamesFit(NamedTuple):
    """The estimate, how it was reached, and any doubts about its identification.

    ``params`` are for the covariates as they were given.
    """

    params: Floats
    on_boundary: Mask
    llf: float
    gap: float
    n_iter: int
    n_starts: int
    status: Status
    solver: str
    doubts: list[str]


def fit_games(
    likelihood: Likelihood,
    solver: str,
    tol: float | None,
    max_iter: int | None,
    n_starts: int | None,
) -> GamesFit:
    """Maximise the likelihood, or raise ``ValueError`` if the data cannot answer."""
    games = likelihood.games
    check_choice("solver", solver, ("auto", *_SOLVERS))
    solver = "newton" if solver == "auto" else solver
    _check_options(games.has_teams, solver, tol, max_iter=max_iter, n_starts=n_starts)
    solve, default_tol, default_max_iter = _SOLVERS[solver]
    tol, max_iter = tol or default_tol, max_iter or default_max_iter
    doubts = [diagnose(likelihood)]

    starts = _starts(likelihood, n_starts)
    pilot = None if games.is_plain else _check_effects(likelihood, starts[0])
    is_default = (solver, tol) == ("newton", default_tol)
    if pilot is not None and is_default and pilot.n_iter <= max_iter:
        runs = [pilot]
    else:
        runs = [solve(likelihood, start, tol, max_iter) for start in starts]
    if likelihood.has_boundary:
        runs = [_settle(run) for run in runs]
    lowest = min(run.point.loss for run in runs)
    tied = [run for run in runs if run.point.loss <= lowest * (1 + _TIE)]
    point, step, n_iter, is_final = min(tied, key=lambda run: run.step.error)

    converged, gap = step.error <= tol, duality_gap(point, step)
    is_unrestrained = not (games.is_plain or likelihood.pseudocount)
    if games.has_teams and is_final:
        if not likelihood.pseudocount:
            doubts.append(check_maximum(point, step.on_boundary))
        rivals = [run.point for run in tied if run.is_final]
        doubts.append(check_rival_maxima(point, rivals))
    elif converged:
        converged = _is_resolved(point)
    elif games.has_teams and is_unrestrained and n_iter >= default_max_iter:
        check_maximum(point, step.on_boundary)  # an effect can creep to infinity
    status = Status.LOCAL if games.has_teams else Status.OPTIMAL
    if not converged or (status == Status.OPTIMAL and np.isnan(gap)):
        status = Status.MAX_ITER
    if converged and solver == "newton" and step.error < 1e-3:
        # This step is already paid for, and squares the error.
        last = likelihood.at(point.params + step.direction)
        point = last if last.loss <= point.loss * (1 + _TIE) else point
    return GamesFit(
        games.reported(point.params),
        step.on_boundary,
        point.llf,
        gap if converged or not is_final else np.nan,
        n_iter,
        len(runs),
        status,
        solver,
        [doubt for doubt in doubts if doubt],
    )


def _check_options(
    has_teams: bool, solver: str, tol: float | None, **counts: int | None
) -> None:
    if solver == "cvxpy" and has_teams:
        raise ValueError(
            f"{option('solver', 'cvxpy')} needs the convex likelihood of singles, and "
            "these games have teams. Use 'newton', 'mm' or, as an independent check, "
            "'scipy'."
        )
    if tol is not None and not (isinstance(tol, Real) and 0 < tol < math.inf):
        raise ValueError(
            f"{option('tol', bare=True)} must be a positive number"
            f"{worded(python=' or None', command='')}; got {tol!r}."
        )
    for name, count in counts.items():
        if count is not None:
            check_count(name, count)


def _starts(likelihood: Likelihood, n_starts: int | None) -> Floats:
    """Return equal strengths and, for teams, random ones that never vary."""
    games = likelihood.games
    if not games.has_teams:
        n_starts = 1
    elif n_starts is None:
        n_starts = int(np.clip(50_000 // len(games.a), 3, 12))
    starts = np.random.default_rng(0).normal(0, 2, (n_starts, games.n_players + 1))
    starts[0] = starts[:, -1] = 0.0
    starts = np.c_[starts, np.zeros((n_starts, games.n_params - starts.shape[1]))]
    if n_traits := len(games.traits.names):
        starts[:, : games.n_players] = starts[:, :n_traits] @ games.traits.columns.T
    if games.draws is not None:
        decided = np.sum(games.results()[:2])
        starts[:, -1] = (
            np.log(2 * games.draws.sum()) - np.log(decided) if decided else 0
        )
    return starts


def _check_effects(likelihood: Likelihood, start: Floats) -> SolverRun | None:
    """Raise if a covariate or ν has no finite estimate; return any fit that has one.

    A certified optimum is a far cheaper proof than the linear program.
    """
    games = likelihood.games
    if not games.has_teams:
        # On separated games each step divides some chances by about e. After 25 they
        # are still far above rounding, so convergence cannot be an illusion.
        _, tol, _ = _SOLVERS["newton"]
        run = solve_newton(likelihood, start, tol, 25)
        if run.step.error <= tol and not np.isnan(duality_gap(run.point, run.step)):
            return run
    check_separation(games, not (games.has_teams or likelihood.pseudocount))
    return None


def _settle(run: SolverRun) -> SolverRun:
    """Put the strengths that have all but vanished at exactly zero."""
    point, step = run.point, run.step
    fall = step.on_boundary.astype(float)
    if run.is_final:
        tier = _vanished_tier(point)
        if (tier & ~step.on_boundary).any():
            # Its members beat each other, so their steps never became small.
            fall += tier
            moves, effects = np.split(step.direction, [len(fall)])
            error = max(np.ptp(moves[fall == 0]), np.abs(effects).max())
            step = NewtonStep(step.direction, error, fall > 0)
    # This underflows to zero, without infinities.
    return run._replace(point=point.moved(slice(len(fall)), -1e4 * fall), step=step)


def _vanished_tier(point: Evaluation) -> Mask:
    """Mark the players below a gulf in strength across which no side ever won."""
    games, log_strength = point.games, point.params[: point.games.n_players]
    best = np.maximum.reduceat(log_strength[games.members], games.starts[:-1])
    winner, loser, _ = games.victories()
    ranked = np.sort(log_strength)[::-1]
    for level in ranked[1:][np.diff(ranked) < np.log(NO_INFLUENCE)]:
        if not ((best[winner] <= level) & (best[loser] > level)).any():
            return log_strength <= level
    return np.zeros(games.n_players, bool)


def _is_resolved(point: Evaluation) -> bool:
    """Tell whether light fixtures still count beside heavy ones, in floating point."""
    variance = point.curvature.logit
    lightest = min(variance.min(), point.likelihood.pseudocount or np.inf)
    if lightest > 1e-8 * variance.max():
        return True
    games = point.games
    try:
        lost = games.flat_direction(information(point), 1e-14)
    except LinAlgError:
        return False
    return bool(np.abs(lost[games.is_estimated]).max() < 1e-3)

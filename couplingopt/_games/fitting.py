"""Choose a solver, run it from each start, and judge the best run."""

import math
from collections.abc import Callable
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError

from .._base.arguments import check_choice, check_count
from .._base.arrays import Floats, Mask
from .._base.status import Status
from .boundary import settle
from .diagnosis import check_maximum, diagnose
from .information import information
from .likelihood import Likelihood, Point
from .linear import flat_direction
from .messages import PSEUDOCOUNT_CURE, listed
from .mm import solve_mm
from .newton import Run, duality_gap, solve_newton
from .reference import solve_cvxpy, solve_scipy
from .separation import check_separation

# Losses this close, in proportion, count as equal.
_TIE = 1e-12
# On separated games each Newton step divides some chances by about e. After this many
# they are still far above rounding, so convergence cannot be an illusion.
_PILOT_STEPS = 25


class Solver(NamedTuple):
    """A solver with its defaults."""

    solve: Callable[[Likelihood, Floats, float, int], Run]
    tol: float
    max_iter: int


_SOLVERS = {
    "newton": Solver(solve_newton, 1e-7, 1000),
    "mm": Solver(solve_mm, 1e-8, 20_000),
    "cvxpy": Solver(solve_cvxpy, 1e-5, 100_000),
    "scipy": Solver(solve_scipy, 1e-5, 10_000),
}


class Fit(NamedTuple):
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
) -> Fit:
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
    if games.has_teams:
        runs = [settle(run) for run in runs]
    lowest = min(run.point.loss for run in runs)
    tied = [run for run in runs if run.point.loss <= lowest * (1 + _TIE)]
    point, step, n_iter, is_final = min(tied, key=lambda run: run.step.error)

    converged, gap = step.error <= tol, duality_gap(point, step)
    is_unrestrained = not (games.is_plain or likelihood.pseudocount)
    if games.has_teams and is_final:
        if not likelihood.pseudocount:
            doubts.append(check_maximum(point, step.on_boundary))
        doubts.append(_rival_maxima(point, [r.point for r in tied if r.is_final]))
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
    return Fit(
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
            "solver='cvxpy' needs the convex likelihood of singles, and these games "
            "have teams. Use 'newton', 'mm' or, as an independent check, 'scipy'."
        )
    if tol is not None and not (isinstance(tol, Real) and 0 < tol < math.inf):
        raise ValueError(f"tol must be a positive number or None; got {tol!r}.")
    for name, count in counts.items():
        if count is not None:
            check_count(name, count)


def _check_effects(likelihood: Likelihood, start: Floats) -> Run | None:
    """Raise if a covariate or ν has no finite estimate; return any fit that has one.

    A certified optimum is a far cheaper proof than the linear program.
    """
    games = likelihood.games
    if not games.has_teams:
        tol = _SOLVERS["newton"].tol
        run = solve_newton(likelihood, start, tol, _PILOT_STEPS)
        if run.step.error <= tol and not np.isnan(duality_gap(run.point, run.step)):
            return run
    check_separation(games, not (games.has_teams or likelihood.pseudocount))
    return None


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
    if games.draws is not None:
        decided = sum(wins.sum() for wins in games.outright_wins())
        starts[:, -1] = (
            np.log(2 * games.draws.sum()) - np.log(decided) if decided else 0
        )
    return starts


def _rival_maxima(best: Point, equally_good: list[Point]) -> str | None:
    """Raise, or with a pseudocount return a warning, if equal maxima disagree."""
    strengths = np.exp([point.log_strength for point in equally_good])
    differs = np.ptp(strengths, axis=0) > 1e-3 * strengths.max()
    if not differs.any():
        return None
    problem = (
        "Several estimates fit equally well, and they disagree about "
        f"{listed(best.games, differs)}."
    )
    if not best.likelihood.pseudocount:
        raise ValueError(f"{problem} {PSEUDOCOUNT_CURE}")
    return f"{problem} This is one of them; a larger pseudocount may leave only one."


def _is_resolved(point: Point) -> bool:
    """Tell whether light fixtures still count beside heavy ones, in floating point."""
    variance = point.curvature.logit
    lightest = min(variance.min(), point.likelihood.pseudocount or np.inf)
    if lightest > 1e-8 * variance.max():
        return True
    games = point.games
    try:
        lost = flat_direction(information(point), games.n_players, 1e-14)
    except LinAlgError:
        return False
    return bool(np.abs(lost[games.is_estimated]).max() < 1e-3)

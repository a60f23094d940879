"""Strengths of zero, which team games allow."""

import numpy as np

from .._base.arrays import Mask
from .games import Games
from .likelihood import NO_INFLUENCE, Point
from .newton import Run, Step

# Lowering a log-strength by this much makes it exactly zero, without infinities.
_UNDERFLOW = 1e4


def settle(run: Run) -> Run:
    """Put the strengths that have all but vanished at exactly zero."""
    point, step = run.point, run.step
    fall = step.on_boundary.astype(float)
    if run.is_final and not point.likelihood.pseudocount:
        tier = _vanished_tier(point)
        if (tier & ~step.on_boundary).any():
            # Its members beat each other, so their steps never became small.
            fall += tier
            moves, effects = np.split(step.direction, [len(fall)])
            error = max(np.ptp(moves[fall == 0]), np.abs(effects).max())
            step = Step(step.direction, error, fall > 0)
    params = point.params.copy()
    params[: len(fall)] -= _UNDERFLOW * fall
    return run._replace(point=point.likelihood.at(params), step=step)


def above_boundary(games: Games, on_boundary: Mask) -> Mask:
    """Mark the fixtures in which somebody has some strength."""
    is_void = np.logical_and.reduceat(on_boundary[games.members], games.starts[:-1])
    return ~(is_void[games.a] & is_void[games.b])


def _vanished_tier(point: Point) -> Mask:
    """Mark the players below a gulf in strength across which no side ever won."""
    games, log_strength = point.games, point.params[: point.games.n_players]
    best = np.maximum.reduceat(log_strength[games.members], games.starts[:-1])
    winner, loser, _ = games.victories()
    ranked = np.sort(log_strength)[::-1]
    for level in ranked[1:][np.diff(ranked) < np.log(NO_INFLUENCE)]:
        if not ((best[winner] <= level) & (best[loser] > level)).any():
            return log_strength <= level
    return np.zeros(games.n_players, bool)

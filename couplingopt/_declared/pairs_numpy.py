"""α-divergences on pairs under linear constraints: Newton's method in θ = log p.

A row becomes c(θ) ≤ 0, where c is the log of its positive terms over its negative
ones. That means the same among rare labels as among common ones, and is convex if one
term is negative. The method of multipliers adds λ·c + penalty·c²/2 to the loss while
λ + penalty·c is positive. Those terms are a network too, so weak links stay accurate.
"""

from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Mask, Selection
from .._base.precision import EPSILON, ROUNDING, gap_target
from .._engine.batch import Batch
from .._engine.constants import (
    BREACH,
    FIRST_PENALTY,
    LEAST_PENALTY,
    MOST_PENALTY,
    PENALTY_KEPT,
    SHORT_STEP,
    WIDEST_CONSTRAINED_STEP,
)
from .._engine.divergence.rule import Divergence
from .._engine.interface import Outcome, Settings
from .._engine.numpy.common import Data, Progress, backtrack, quiet, read, softmax, take
from .._engine.numpy.network import newton_step
from .._engine.numpy.pairwise_divergence import PairPoint, PairProblem
from .constrained import Constrained
from .polytope import Polytope


class _Dual(NamedTuple):
    """Each row's λ (n, R), and the penalty's weight (n, 1)."""

    multiplier: Floats
    penalty: Floats


class _Rows:
    """The constraints as functions of θ."""

    def __init__(self, polytope: Polytope) -> None:
        self.is_equality, self.sole_label = polytope.is_equality, polytope.sole_label
        self._log_sizes = np.log(np.stack([polytope.rows, -polytope.rows]).clip(0))

    def evaluate(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return c (n, R), and each term's share of its sign's total: (n, 2, R, K)."""
        logs = theta[:, None, None, :] + self._log_sizes
        top = logs.max(axis=3, keepdims=True)
        shares = np.exp(logs - top)
        total = shares.sum(axis=3, keepdims=True)
        by_sign = (top + np.log(total))[..., 0]
        return by_sign[:, 0] - by_sign[:, 1], shares / total

    def active(self, c: Floats, dual: _Dual) -> Mask:
        """Tell which rows the penalty acts on."""
        return self.is_equality | (dual.multiplier + dual.penalty * c > 0)

    def merit(self, point: PairPoint, c: Floats, dual: _Dual) -> Floats:
        """Return the augmented Lagrangian."""
        c = np.where(self.active(c, dual), c, -dual.multiplier / dual.penalty)
        return point.loss + np.vecdot(c, dual.multiplier + 0.5 * dual.penalty * c)


@quiet
def solve(
    rule: Constrained, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    """Solve every sample. The gap is NaN where nothing is proven.

    For KL, Newton's step and its multipliers are a dual point, as without constraints,
    provided that only convex rows have a multiplier.
    """
    structure, tol, free = batch.structure, settings.tol, rule.free
    assert isinstance(free, Divergence)
    problem = PairProblem(structure, free.s, free.prior(structure.n_labels))
    data, rows = read(batch, problem.prior), _Rows(rule.constraints.linear)
    progress = Progress(len(batch), structure.n_labels)
    theta = (
        np.zeros((len(batch), structure.n_labels)) if log_start is None else log_start
    )
    point = problem.evaluate(data, theta - theta.max(axis=1, keepdims=True))
    multiplier = np.zeros((len(batch), len(rows.is_equality)))
    dual = _Dual(multiplier, FIRST_PENALTY * data.scale[:, None])

    for iteration in range(settings.max_iter + 1):
        loss, scale, (c, shares) = point.loss, data.scale, rows.evaluate(point.theta)
        active, above, below = rows.active(c, dual), shares[:, 0], shares[:, 1]
        force, slopes = active * (dual.multiplier + dual.penalty * c), above - below
        exchange = _outer(force, above, below)
        conductance = problem.conductance(point) - _outer(
            active * dual.penalty, slopes, slopes
        )
        conductance += _outer(force, above, above) - _outer(force, below, below)
        flow = problem.flow(point) + (exchange - exchange.swapaxes(1, 2))
        step, descent, longest = newton_step(conductance, flow, damp=True)
        width = np.ptp(step, axis=1)
        reach = np.maximum(width, longest)
        multiplier = force + active * dual.penalty * np.vecdot(slopes, step[:, None, :])

        spread = 1.0 + np.ptp(point.theta, axis=1)
        gap, convex = _dual_gap(rows, c, force, multiplier, reach, scale)
        gap = np.where(reach <= 1.0, np.abs(descent) + gap, np.inf)
        breach = np.where(rows.is_equality, np.abs(c), c).max(axis=1, initial=0.0)
        converged = (breach <= BREACH * spread) & (
            gap + ROUNDING * (scale + loss)
            <= gap_target(tol, scale, structure.n_classifiers, loss)
        )
        gap = np.where(convex & (free.s == 1.0), gap, np.nan)
        progress.overwrite(iteration, point.theta, loss, gap, converged, scale)
        # A small gap says little about log p, so carry on until that has settled.
        going = ~(converged & (reach <= max(tol, 1e-10))) & ~np.isnan(loss + descent)
        if iteration == settings.max_iter or not going.any():
            break
        if not going.all():
            progress.retain(going)
            data, point, dual = take(data, going), take(point, going), take(dual, going)
        move = _Move(step, descent, width, scale * spread, c)
        point, length = _search(problem, rows, data, point, dual, take(move, going))
        short = ((reach[going] <= SHORT_STEP) & (length == 1.0))[:, None]
        multiplier = np.where(rows.is_equality, multiplier, multiplier.clip(0))[going]
        penalty = LEAST_PENALTY * (iteration + 2) / np.minimum(reach, 1.0)
        penalty = (np.minimum(penalty, MOST_PENALTY) * scale)[going, None]
        multiplier = np.where(short, multiplier, dual.multiplier)
        dual = _Dual(multiplier, np.maximum(penalty, PENALTY_KEPT * dual.penalty))
    outcome = progress.best
    outcome.log_shares = outcome.probability
    outcome.probability = softmax(outcome.log_shares)
    return outcome


def _outer(weights: Floats, left: Floats, right: Floats) -> Floats:
    """Return the weighted sum over the rows of their outer products: (n, K, K)."""
    return left.swapaxes(1, 2) @ (weights[:, :, None] * right)


def _dual_gap(
    rows: _Rows,
    c: Floats,
    force: Floats,
    multiplier: Floats,
    reach: Floats,
    scale: Floats,
) -> tuple[Floats, Mask]:
    """Return the rows' part of the gap, and whether only convex ones take part.

    The step moves a row's shares too, which its multiplier must be able to pay for.
    """
    positive, negative = rows.sole_label
    noise = EPSILON * scale[:, None]
    moved = ~(positive & negative) * np.abs(force) * reach[:, None]
    size = np.where(rows.is_equality, np.abs(multiplier), multiplier)
    gap = np.abs(multiplier * c) + moved * moved / np.maximum(size, moved + noise)
    convex = np.where(multiplier > 0, negative, positive) | (size <= noise)
    return np.where(size >= moved - noise, gap, np.inf).sum(axis=1), convex.all(axis=1)


class _Move(NamedTuple):
    """A step, its slope and range, the size of the merit's terms, and c before it."""

    step: Floats
    descent: Floats
    width: Floats
    size: Floats
    c: Floats


def _search(
    problem: PairProblem,
    rows: _Rows,
    data: Data,
    point: PairPoint,
    dual: _Dual,
    move: _Move,
) -> tuple[PairPoint, Floats]:
    """Return the next point, and the share of the step that leads there."""
    taken = np.fmin(1.0, WIDEST_CONSTRAINED_STEP / move.width)

    def attempt(some: Selection, length: Floats) -> tuple[Floats, PairPoint]:
        taken[some] = length
        theta = point.theta[some] + length[:, None] * move.step[some]
        theta -= theta.max(axis=1, keepdims=True)
        reached = problem.evaluate(take(data, some), theta)
        return rows.merit(reached, rows.evaluate(theta)[0], take(dual, some)), reached

    merit = rows.merit(point, move.c, dual)
    return backtrack(attempt, taken.copy(), merit, move.descent, move.size), taken

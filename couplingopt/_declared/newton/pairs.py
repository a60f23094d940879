"""α-divergences on pairs under linear constraints: Newton's method in θ = log p.

A row becomes c(θ) ≤ 0, where c is the log of its positive terms over its negative
ones. That means the same among rare labels as among common ones, and is convex if one
term is negative. The method of multipliers adds λ·c + penalty·c²/2 to the loss while
λ + penalty·c is positive. Those terms are a network too, so weak links stay accurate.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Mask, Selection, frozen
from ..._base.precision import EPSILON, ROUNDING, gap_target
from ..._engine.batch import Batch
from ..._engine.divergence.pairs import PairPoint, PairwiseNewton
from ..._engine.newton.iteration import Observations, Progress, backtrack, read, take
from ..._engine.newton.linalg import newton_step
from ..._engine.newton.method import kernel_inputs, solve_by_kernel
from ..._engine.solver import Settings, Solution
from ..polytope import Polytope
from . import (
    BREACH,
    FIRST_PENALTY,
    LEAST_PENALTY,
    MOST_PENALTY,
    PENALTY_KEPT,
    SHORT_STEP,
    WIDEST_CONSTRAINED_STEP,
    SparseRows,
)
from .simplex import ConstrainedSimplexNewton


class _Multipliers(NamedTuple):
    """Each row's λ (n, R), and the penalty's weight (n, 1)."""

    multiplier: Floats
    penalty: Floats


class _LogRatios:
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

    def active(self, c: Floats, dual: _Multipliers) -> Mask:
        """Tell which rows the penalty acts on."""
        return self.is_equality | (dual.multiplier + dual.penalty * c > 0)

    def merit(self, point: PairPoint, c: Floats, dual: _Multipliers) -> Floats:
        """Return the augmented Lagrangian."""
        c = np.where(self.active(c, dual), c, -dual.multiplier / dual.penalty)
        return point.loss + np.vecdot(c, dual.multiplier + 0.5 * dual.penalty * c)


@dataclass
class ConstrainedPairwiseNewton(ConstrainedSimplexNewton):
    """Solves in log p, by ``pairwise``. The adjoint is the one in p."""

    pairwise: PairwiseNewton

    def _at_zero(self, p: Floats) -> Mask:
        return np.zeros(p.shape, dtype=bool)

    @np.errstate(all="ignore")
    def solve_numpy(
        self, batch: Batch, log_start: Floats | None, settings: Settings
    ) -> Solution:
        """Solve every sample. The gap is NaN where nothing is proven.

        For KL, Newton's step and its multipliers are a dual point, as without
        constraints, provided that only convex rows have a multiplier.
        """
        structure, tol, problem = batch.structure, settings.tol, self.pairwise
        data, rows = read(batch, problem.prior), _LogRatios(self.constraints.linear)
        progress = Progress(len(batch), structure.n_labels)
        shape = len(batch), structure.n_labels
        theta = np.zeros(shape) if log_start is None else log_start
        point = problem.evaluate(data, theta - theta.max(axis=1, keepdims=True))
        multiplier = np.zeros((len(batch), len(rows.is_equality)))
        dual = _Multipliers(multiplier, FIRST_PENALTY * data.scale[:, None])

        for iteration in range(settings.max_iter + 1):
            loss, scale = point.loss, data.scale
            c, shares = rows.evaluate(point.theta)
            active, above, below = rows.active(c, dual), shares[:, 0], shares[:, 1]
            force, slopes = active * (dual.multiplier + dual.penalty * c), above - below
            exchange = _outer(force, above, below)
            weight = active * dual.penalty
            conductance = problem.conductance(point) - _outer(weight, slopes, slopes)
            conductance += _outer(force, above, above) - _outer(force, below, below)
            flow = problem.flow(point) + (exchange - exchange.swapaxes(1, 2))
            step, descent, longest = newton_step(conductance, flow, damp=True)
            width = np.ptp(step, axis=1)
            reach = np.maximum(width, longest)
            multiplier = force + weight * np.vecdot(slopes, step[:, None, :])

            spread = 1.0 + np.ptp(point.theta, axis=1)
            gap, convex = _dual_gap(rows, c, force, multiplier, reach, scale)
            gap = np.where(reach <= 1.0, np.abs(descent) + gap, np.inf)
            breach = np.where(rows.is_equality, np.abs(c), c).max(axis=1, initial=0.0)
            converged = (breach <= BREACH * spread) & (
                gap + ROUNDING * (scale + loss)
                <= gap_target(tol, scale, structure.n_classifiers, loss)
            )
            gap = np.where(convex & (problem.s == 1.0), gap, np.nan)
            progress.overwrite(iteration, point.theta, loss, gap, converged, scale)
            # A small gap says little about log p, so carry on until that has settled.
            settled = reach <= max(tol, 1e-10)
            going = ~(converged & settled) & ~np.isnan(loss + descent)
            if iteration == settings.max_iter or not going.any():
                break
            if not going.all():
                progress.retain(going)
                data, point = take(data, going), take(point, going)
                dual = take(dual, going)
            move = _Move(step, descent, width, scale * spread, c)
            point, length = _line_search(
                problem, rows, data, point, dual, take(move, going)
            )
            short = ((reach[going] <= SHORT_STEP) & (length == 1.0))[:, None]
            multiplier = np.where(rows.is_equality, multiplier, multiplier.clip(0))
            penalty = LEAST_PENALTY * (iteration + 2) / np.minimum(reach, 1.0)
            penalty = (np.minimum(penalty, MOST_PENALTY) * scale)[going, None]
            dual = _Multipliers(
                np.where(short, multiplier[going], dual.multiplier),
                np.maximum(penalty, PENALTY_KEPT * dual.penalty),
            )
        return progress.best_in_logs()

    def solve_numba(
        self, batch: Batch, log_start: Floats | None, settings: Settings
    ) -> Solution:
        from .pairs_numba import solve_constrained_pairs as kernel

        polytope = self.constraints.linear
        rows = SparseRows.of(polytope.rows, polytope.is_equality)
        shape = len(batch), polytope.n_labels
        start = frozen(np.zeros(shape) if log_start is None else log_start)
        problem = *kernel_inputs(batch), self.pairwise.for_kernels(), rows, start
        arguments = *problem, settings.tol, settings.max_iter
        return solve_by_kernel(kernel, batch, arguments, in_logs=True, can_stop=True)


def _outer(weights: Floats, left: Floats, right: Floats) -> Floats:
    """Return the weighted sum over the rows of their outer products: (n, K, K)."""
    return left.swapaxes(1, 2) @ (weights[:, :, None] * right)


def _dual_gap(
    rows: _LogRatios,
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


def _line_search(
    problem: PairwiseNewton,
    rows: _LogRatios,
    data: Observations,
    point: PairPoint,
    dual: _Multipliers,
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

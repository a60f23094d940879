"""Newton's method under linear constraints: in p on any code, or in log p on pairs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._base.arrays import Floats, Mask, Selection, frozen
from .._base.precision import EPSILON, ROUNDING, gap_target
from .._engine.batch import Batch
from .._engine.newton.constants import RATIO, SMALLEST_PROBABILITY
from .._engine.newton.iteration import Observations, Progress, backtrack, read, take
from .._engine.newton.linalg import newton_step
from .._engine.newton.method import NewtonMethod, kernel_inputs, solve_by_kernel
from .._engine.newton.pairs import PairPoint, PairwiseNewton
from .._engine.newton.simplex import (
    SimplexNewton,
    SimplexPoint,
    centred,
    longest_step,
    penalised,
    solve_on_simplex,
)
from .._engine.solver import Adjoint, Settings, Solution
from .constraints import Constraints
from .newton_constants import (
    BREACH,
    DAMPING,
    FIRST_PENALTY,
    LEAST_FIRST_SLACK,
    LEAST_PENALTY,
    MOST_PENALTY,
    PENALTY_KEPT,
    SHORT_STEP,
    START_DEPTH,
    WIDEST_CONSTRAINED_STEP,
    SparseRows,
)
from .polytope import Polytope

# The barrier leaves a label that belongs at zero below this.
_ZERO = 1e-11


class _BarrierDuals(NamedTuple):
    """τ (n, 1); p times the multiplier of p ≥ 0; and each row's slack and λ."""

    tau: Floats
    product: Floats
    slack: Floats  # 1 on a tight row
    multiplier: Floats


@dataclass
class ConstrainedSimplexNewton(NewtonMethod):
    """The ``free`` method, under constraints that let every label be positive.

    Each loose row g·p ≤ 0 has a slack s and a multiplier λ, with λ·s = τ on the central
    path. A tight row has no slack, and a free λ. The Lagrangian's tangent gives the
    gap. For derivatives, the rows without slack are held as equalities.
    """

    free: SimplexNewton
    constraints: Constraints

    task = "constrained"

    def _feasible_start(self, n_samples: int, log_start: Floats | None) -> Floats:
        """Return (n, K) points strictly inside, toward the given ones."""
        polytope = self.constraints.linear
        if log_start is None:
            return np.tile(polytope.interior.centre, (n_samples, 1))
        return polytope.toward(softmax(log_start, axis=1), START_DEPTH)

    @np.errstate(all="ignore")
    def solve_numpy(self, batch: Batch, settings: Settings) -> Solution:
        """Solve every sample. The gap is NaN if the loss is not convex."""
        structure, tol = batch.structure, settings.tol
        polytope = self.constraints.linear
        free, loose = self.free, ~polytope.interior.is_tight
        data = read(batch, free.prior)
        progress = Progress(len(batch), structure.n_labels)
        is_ratio, count = free.form == RATIO, structure.n_labels + loose.sum()
        point = free.evaluate(data, self._feasible_start(len(batch), batch.log_start))
        # A strong barrier would merge the basins that the starts are meant to find.
        tau = data.scale[:, None] * ((1e-3 if is_ratio else 0.1) / count)
        values, sizes = polytope.values(point.p)
        slack = np.where(loose, np.maximum(-values, LEAST_FIRST_SLACK * sizes), 1.0)
        dual = _BarrierDuals(
            tau, np.maximum(tau, free.prior), slack, loose * tau / slack
        )

        for iteration in range(settings.max_iter + 1):
            scale, value = data.scale, penalised(point, free.prior)
            (values, sizes), force = polytope.values(point.p), np.abs(dual.multiplier)
            # A slope within its own rounding error of zero is taken for zero.
            noise = 2.0 * EPSILON * _spread(force, np.abs(polytope.rows))
            slope = point.gradient + _spread(dual.multiplier, polytope.rows) + noise
            gap = free.gap(point._replace(gradient=slope), scale)
            gap += np.vecdot(force, np.abs(values))
            size = value + np.vecdot(force, sizes)
            bound = gap if is_ratio else np.minimum(gap, value)
            converged = bound + ROUNDING * (scale + value) <= gap_target(
                tol, scale, structure.n_classifiers, size
            )
            converged &= (np.where(loose, values, np.abs(values)) <= BREACH).all(axis=1)
            progress.record(iteration, point.p, value, gap, converged, scale)

            scale, gap = scale[:, None], gap[:, None]
            shrink = np.minimum(np.sqrt(gap / scale), 0.1)
            least = scale * ((1e-16 if is_ratio else 1e-24) / count)
            tau = np.maximum(np.fmin(dual.tau, shrink * gap / count), least)
            # Where a row only just binds, the error in p is the barrier's root.
            excess = np.hstack(
                [dual.product - 2.0 * free.prior, loose * dual.multiplier * dual.slack]
            )
            settled = (excess <= 2.0 * least + scale * tol**1.5).all(axis=1)
            going = ~(converged & settled) & ~np.isnan(value)
            if iteration == settings.max_iter or not going.any():
                break
            dual, room = dual._replace(tau=tau), 1.0 - shrink.clip(1e-6, 0.01)
            if not going.all():
                progress.retain(going)
                data, point = take(data, going), take(point, going)
                dual = take(dual, going)
                room = room[going]
            room = np.minimum(room, 0.9) if is_ratio else room
            point, dual = self._step(data, point, dual, room)
        if is_ratio:
            progress.best.gap[:] = np.nan
        return progress.best

    def _step(
        self, data: Observations, point: SimplexPoint, dual: _BarrierDuals, room: Floats
    ) -> tuple[SimplexPoint, _BarrierDuals]:
        """Take Newton's step, as far as it stays inside and lowers the merit."""
        free, polytope = self.free, self.constraints.linear
        p, (tau, product, slack, multiplier) = point.p, dual
        loose, barrier = ~polytope.interior.is_tight, np.maximum(tau, free.prior)
        matrix = free.hessian(point, product, data.scale)
        terms = polytope.rows * p[:, None, :]
        give = np.vecdot(
            terms * terms, 1.0 / np.abs(matrix.diagonal(0, 1, 2))[:, None, :]
        )
        weight = 1.0 / (np.where(loose, slack / multiplier, 0.0) + DAMPING * give)
        offset = terms.sum(axis=2) + np.where(loose, tau / multiplier, 0.0)
        matrix += terms.swapaxes(1, 2) @ (weight[:, :, None] * terms)
        slope = point.gradient + _spread(multiplier, polytope.rows)
        total = barrier.sum(axis=1, keepdims=True)
        downhill = barrier - p * (centred(point._replace(gradient=slope)) + total)
        right = downhill - p * _spread(weight * offset, polytope.rows)
        step = solve_on_simplex(matrix, p, right)

        along = np.vecdot(terms, step[:, None, :])
        change = weight * (along + offset)
        # The steps of the positive quantities are relative, like that of p.
        slack_step = np.where(loose, (tau / slack - change) / multiplier - 1.0, 0.0)
        product_step = barrier / product - 1.0 - step
        length = longest_step(-np.hstack([step, slack_step]), room)
        dual_steps = product_step, np.where(loose, change / multiplier, 0.0)
        dual_length = longest_step(-np.hstack(dual_steps), room)
        # The merit is the barrier problem's Lagrangian, with the new multipliers.
        drift = np.vecdot(multiplier + change, along + slack * slack_step)
        descent = np.vecdot(step, downhill) + np.vecdot(multiplier, along) - drift
        descent += tau[:, 0] * slack_step.sum(axis=1)
        taken = length.copy()

        def attempt(rows: Selection, length: Floats) -> tuple[Floats, SimplexPoint]:
            taken[rows] = length[:, None]
            moved = p[rows] * (1.0 + taken[rows] * step[rows])
            moved = np.maximum(moved, SMALLEST_PROBABILITY)
            moved /= moved.sum(axis=1, keepdims=True)
            reached = free.evaluate(take(data, rows), moved)
            log_slacks = np.log(1.0 + taken[rows] * slack_step[rows])
            freed = (tau[rows] * log_slacks).sum(axis=1)
            merit = penalised(reached, barrier[rows]) - freed + length * drift[rows]
            return merit, reached

        merit = penalised(point, barrier)
        point = backtrack(attempt, length[:, 0], merit, descent, data.scale)
        product = product * (1.0 + dual_length * product_step) * point.p / p
        slack = slack * (1.0 + taken * slack_step)
        multiplier = multiplier + dual_length * change
        multiplier = np.where(
            loose, np.maximum(multiplier, 1e-3 * tau / slack), multiplier
        )
        return point, _BarrierDuals(
            tau, np.maximum(product, 1e-3 * barrier), slack, multiplier
        )

    def solve_numba(self, batch: Batch, settings: Settings) -> Solution:
        from .newton_numba import solve_constrained_simplex as kernel

        polytope = self.constraints.linear
        rows = SparseRows.of(polytope.rows, polytope.interior.is_tight)
        start = frozen(self._feasible_start(len(batch), batch.log_start))
        problem = *kernel_inputs(batch), self.free.for_kernels(), rows, start
        arguments = *problem, settings.tol, settings.max_iter
        return solve_by_kernel(kernel, batch, arguments, can_stop=True)

    def _at_zero(self, p: Floats) -> Mask:
        return (p < _ZERO) & (self.free.prior == 0)

    def is_held(self, p: Floats) -> Mask:
        """Tell at which samples a constraint shapes the derivative."""
        vanishing = ~self._at_zero(p) @ (self.constraints.linear.rows.T != 0) == 0
        return (self.constraints.active(p) | vanishing).any(axis=1)

    @np.errstate(all="ignore")
    def adjoint_numpy(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        free, identity, at_zero = self.free, np.eye(p.shape[1]), self._at_zero(p)
        data, p = read(batch, free.prior), np.maximum(p, SMALLEST_PROBABILITY)
        hessian = free.hessian(free.evaluate(data, p), free.prior, data.scale)

        # In units that give the Hessian a unit diagonal, project onto allowed moves.
        unit = ~at_zero / np.sqrt(np.abs(hessian.diagonal(0, 1, 2)))
        held = self.constraints.active(p)[:, :, None] * self.constraints.linear.rows
        held = np.concatenate([np.ones_like(held[:, :1]), held], axis=1)
        held *= (p * unit)[:, None]
        held /= np.linalg.norm(held, axis=2, keepdims=True).clip(1e-300)
        fixed = np.linalg.pinv(held, 1e-10) @ held + at_zero[:, :, None] * identity
        allowed = (identity - fixed) * unit[:, :, None]
        reduced = allowed.swapaxes(1, 2) @ hessian @ allowed + fixed
        right = allowed.swapaxes(1, 2) @ cotangent[:, :, None]
        response = allowed @ np.linalg.pinv(reduced, 1e-15, hermitian=True) @ right
        return Adjoint(free.logit_response(data, p, response[..., 0]), at_zero)


def _spread(by_row: Floats, rows: Floats) -> Floats:
    """Return ``by_row @ rows``, summed alike whatever the number of samples."""
    return np.vecdot(by_row[:, None, :], np.ascontiguousarray(rows.T))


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
    """The method in θ = log p, by ``pairwise``. The adjoint is the one in p.

    A row becomes c(θ) ≤ 0, where c is the log of its positive terms over its negative
    ones. That means the same among rare labels as among common ones, and is convex if
    one term is negative. The method of multipliers adds λ·c + penalty·c²/2 to the loss
    while λ + penalty·c is positive. Those terms are a network too, so weak links stay
    accurate.
    """

    pairwise: PairwiseNewton

    def _at_zero(self, p: Floats) -> Mask:
        return np.zeros(p.shape, dtype=bool)

    @np.errstate(all="ignore")
    def solve_numpy(self, batch: Batch, settings: Settings) -> Solution:
        """Solve every sample. The gap is NaN where nothing is proven.

        For KL, Newton's step and its multipliers are a dual point, as without
        constraints, provided that only convex rows have a multiplier.
        """
        structure, tol, problem = batch.structure, settings.tol, self.pairwise
        data, rows = read(batch, problem.prior), _LogRatios(self.constraints.linear)
        progress = Progress(len(batch), structure.n_labels)
        theta = batch.log_guess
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
            step, descent, longest = newton_step(conductance, flow)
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

    def solve_numba(self, batch: Batch, settings: Settings) -> Solution:
        from .newton_numba import solve_constrained_pairs as kernel

        polytope = self.constraints.linear
        rows = SparseRows.of(polytope.rows, polytope.is_equality)
        start = frozen(batch.log_guess)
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

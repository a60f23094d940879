"""Any code and objective under linear constraints: primal-dual Newton in p.

Each loose row g·p ≤ 0 has a slack s and a multiplier λ, with λ·s = τ on the central
path. A tight row has no slack, and a free λ. The Lagrangian's tangent gives the gap.

For derivatives, the rows without slack are held as equalities.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ..._base.arrays import Floats, Mask, Selection, frozen
from ..._base.precision import EPSILON, ROUNDING, gap_target
from ..._engine.batch import Batch
from ..._engine.newton import RATIO, SMALLEST_PROBABILITY
from ..._engine.newton.iteration import Observations, Progress, backtrack, read, take
from ..._engine.newton.method import NewtonMethod, kernel_inputs, solve_by_kernel
from ..._engine.newton.simplex import (
    SimplexNewton,
    SimplexPoint,
    centred,
    longest_step,
    penalised,
    solve_on_simplex,
)
from ..._engine.solver import Adjoint, Settings, Solution
from ..constraints import Constraints
from . import BREACH, DAMPING, LEAST_FIRST_SLACK, START_DEPTH, SparseRows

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
    """The ``free`` method, under constraints that let every label be positive."""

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
    def solve_numpy(
        self, batch: Batch, log_start: Floats | None, settings: Settings
    ) -> Solution:
        """Solve every sample. The gap is NaN if the loss is not convex."""
        structure, tol = batch.structure, settings.tol
        polytope = self.constraints.linear
        free, loose = self.free, ~polytope.interior.is_tight
        data = read(batch, free.prior)
        progress = Progress(len(batch), structure.n_labels)
        is_ratio, count = free.form == RATIO, structure.n_labels + loose.sum()
        point = free.evaluate(data, self._feasible_start(len(batch), log_start))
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

    def solve_numba(
        self, batch: Batch, log_start: Floats | None, settings: Settings
    ) -> Solution:
        from .simplex_numba import solve_constrained_simplex as kernel

        polytope = self.constraints.linear
        rows = SparseRows.of(polytope.rows, polytope.interior.is_tight)
        start = frozen(self._feasible_start(len(batch), log_start))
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

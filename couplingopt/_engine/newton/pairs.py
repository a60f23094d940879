"""α-divergences on pairs: Newton's method in θ = log p, and its adjoint."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Indices, Mask, Selection, frozen, scatter_add
from ..._base.precision import ROUNDING, SMALLEST_NORMAL, gap_target
from ..._codes.structure import Structure
from ..batch import Batch
from ..solver import Adjoint, Settings, Solution
from .constants import (
    BREACH,
    LARGEST_DIFFERENCE,
    WIDEST_CONSTRAINED_STEP,
    WIDEST_NONCONVEX_STEP,
    LinearRows,
)
from .iteration import (
    Observations,
    Progress,
    backtrack,
    divergence,
    log_softmax,
    read,
    sigmoids,
    softmax,
    take,
)
from .linalg import LaplacianStep, exchange, newton_step, step_differences
from .method import NewtonMethod, kernel_inputs, solve_by_kernel
from .multipliers import Multipliers

# Below this log, p has too few digits to give θ back.
_LEAST_HELD = -700.0
_TO_THE_END = Settings(tol=1e-12, max_iter=1000)


class PairPoint(NamedTuple):
    """θ, the loss there, and each row's slope and curvature in its difference."""

    theta: Floats
    loss: Floats
    slope: Floats
    curvature: Floats


@dataclass
class PairwiseNewton(NewtonMethod):
    """The method for a divergence, with s = (1 − α)/2 and each label's μ."""

    structure: Structure
    s: float
    prior: Floats
    limits: LinearRows | None = None  # for solving only
    task: str = "pairwise_divergence"

    def _differences(self, theta: Floats) -> Floats:
        first, second = self.structure.pairs
        return theta.take(first, axis=1) - theta.take(second, axis=1)

    def evaluate(self, data: Observations, theta: Floats) -> PairPoint:
        """Return the terms at θ."""
        rho = sigmoids(self._differences(theta), LARGEST_DIFFERENCE)
        won, lost = rho[:, 0], rho[:, 1]
        value, slope, up, down = divergence(self.s, data.r, rho)
        loss = (data.w * value).sum(axis=1)
        if self.prior.any():
            loss -= (self.prior * log_softmax(theta)).sum(axis=1)
        curvature = variance = data.w * won * lost
        if self.s != 1.0:
            curvature = variance * (up * lost + down * won + (lost - won) * slope)
        return PairPoint(theta, loss, variance * slope, curvature)

    def conductance(self, point: PairPoint) -> Floats:
        """Lay the Hessian out on the edges."""
        table = self.structure.pair_table(point.curvature, point.curvature)
        if self.prior.any():
            p = softmax(point.theta)
            table += self.prior.sum() * p[:, :, None] * p[:, None, :]
        return table

    def flow(self, point: PairPoint) -> Floats:
        """Lay the gradient out on the edges."""
        flow = self.structure.pair_table(point.slope, -point.slope)
        if self.prior.any():
            flow += exchange(softmax(point.theta), self.prior)
        return flow

    def _mean_log_odds(self, data: Observations) -> Floats:
        """Start from the log-odds rule: exact for consistent complete pairs."""
        (first, second), size = self.structure.pairs, self.structure.n_labels
        odds = data.w * np.log(data.r[:, 0] / data.r[:, 1])
        total = scatter_add(odds, first, size) - scatter_add(odds, second, size)
        degree = scatter_add(data.w, first, size) + scatter_add(data.w, second, size)
        return total * ((1.0 - 1.0 / size) / (degree + self.prior))

    @property
    def _widest_step(self) -> float:
        if self.limits:
            return WIDEST_CONSTRAINED_STEP
        return np.inf if self.s == 1.0 else WIDEST_NONCONVEX_STEP

    def _line_search(
        self,
        data: Observations,
        point: PairPoint,
        step: LaplacianStep,
        dual: Multipliers | None,
    ) -> tuple[PairPoint, Floats]:
        """Return the next point, and the share of the step that leads there."""

        def attempt(rows: Selection, length: Floats) -> tuple[Floats, PairPoint]:
            theta = point.theta[rows] + length[:, None] * step.step[rows]
            if dual:
                theta -= theta.max(axis=1, keepdims=True)
            reached = self.evaluate(take(data, rows), theta)
            return reached.loss + (dual.merit(rows, theta) if dual else 0.0), reached

        length = np.fmin(1.0, self._widest_step / np.ptp(step.step, axis=1))
        merit, size = point.loss, data.scale
        if dual:
            merit = merit + dual.merit(slice(None))
            size = size * (1.0 + np.ptp(point.theta, axis=1))
        return backtrack(attempt, length, merit, step.descent, size), length

    def solve_numpy(self, batch: Batch, settings: Settings) -> Solution:
        """Solve every sample.

        While no two labels move more than 1 apart, Newton's step gives a dual point,
        and for KL its decrement bounds the gap. Otherwise that is the KKT residual.
        """
        structure, tol = batch.structure, settings.tol
        data = read(batch, self.prior)
        progress = Progress(len(batch), structure.n_labels)
        dual = self.limits and Multipliers(self.limits, data.scale)
        if dual:
            theta = batch.log_guess - batch.log_guess.max(axis=1, keepdims=True)
        else:
            given = batch.log_start
            theta = self._mean_log_odds(data) if given is None else given
        point = self.evaluate(data, np.ascontiguousarray(theta))
        for iteration in range(settings.max_iter + 1):
            network = self.conductance(point), self.flow(point)
            if dual:
                dual.add_to_network(point.theta, *network)
            step, loss, scale = newton_step(*network), point.loss, data.scale
            reach = np.maximum(np.ptp(step.step, axis=1), step.longest)
            gap = np.where(reach <= 1.0, step.descent, np.inf)
            is_met: Mask | bool = True
            if dual:
                by_rows, convex, breach = dual.dual_gap(step.step, reach, scale)
                gap = np.where(reach <= 1.0, np.abs(gap) + by_rows, np.inf)
                is_met = breach <= BREACH * (1.0 + np.ptp(point.theta, axis=1))
                progress.discard()  # the loss rises on the way in
            elif self.s == 1.0:
                gap = np.minimum(gap, loss)
            target = gap_target(tol, scale, structure.n_classifiers, loss)
            converged = is_met & (gap + ROUNDING * (scale + loss) <= target)
            progress.record(iteration, point.theta, loss, gap, converged, scale)
            if dual:
                progress.leave_unproven(~convex | np.isnan(gap) | (self.s != 1.0))
            # A small gap says little about log p, so carry on until that has settled.
            settled = reach <= max(tol, 1e-10)
            going = ~(converged & settled) & ~np.isnan(loss + step.descent)
            if iteration == settings.max_iter or not going.any():
                break
            if not going.all():
                progress.retain(going)
                data, point = take(data, going), take(point, going)
                step = take(step, going)
                if dual:
                    dual.retain(going)
            point, length = self._line_search(data, point, step, dual)
            if dual:
                dual.advance(iteration, reach[going], length, data.scale)
        shares = progress.best.probability
        return replace(progress.best, probability=softmax(shares), log_shares=shares)

    def _log_optimum(self, batch: Batch, p: Floats) -> Floats:
        """Return θ, solving on from p where that has underflowed."""
        theta = np.log(p.clip(SMALLEST_NORMAL))
        if (lost := (theta < _LEAST_HELD).any(axis=1)).any():
            exact = self.solve(batch.starting_at(theta).take(lost), _TO_THE_END)
            theta[lost] = exact.log_probability
        return theta

    def adjoint_numpy(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        data, theta = read(batch, self.prior), self._log_optimum(batch, p)
        conductance = self.conductance(self.evaluate(data, theta))
        flow = exchange(softmax(theta), cotangent)
        moved = step_differences(conductance, flow)[:, *self.structure.pairs]
        rho = sigmoids(self._differences(theta), LARGEST_DIFFERENCE)
        _, _, up, down = divergence(self.s, data.r, rho)
        response = rho[:, 0] * rho[:, 1] * (up * data.r[:, 1] + down * data.r[:, 0])
        return Adjoint(data.w * response * moved, np.zeros(p.shape, dtype=bool))

    def for_kernels(self) -> tuple[Indices, int, float, Floats]:
        """Describe the loss and the code to the kernels."""
        return self.structure.pairs, self.structure.n_labels, self.s, frozen(self.prior)

    def solve_numba(self, batch: Batch, settings: Settings) -> Solution:
        from .pairs_numba import solve_pairwise_divergence as kernel

        limits = self.limits and self.limits.for_kernels()
        has_start = limits or batch.log_start is not None
        start = frozen(batch.log_guess if has_start else np.empty((0, 0)))
        problem = self.for_kernels(), start, self._widest_step, limits
        return solve_by_kernel(
            kernel, batch, settings, *problem, in_logs=True, can_stop=True
        )

    def adjoint_numba(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        from .pairs_numba import pairwise_divergence_adjoint as kernel

        gradient, problem = np.empty(batch.values.shape), self.for_kernels()
        theta = frozen(self._log_optimum(batch, p))
        kernel(kernel_inputs(batch), problem, theta, frozen(cotangent), gradient)
        return Adjoint(gradient, np.zeros(p.shape, dtype=bool))

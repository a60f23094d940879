"""α-divergences on pairs: Newton's method in θ = log p, and its adjoint."""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Indices, Selection
from ..._base.precision import ROUNDING, SMALLEST_NORMAL, gap_target
from ..._codes.structure import Structure
from ..batch import Batch
from ..constants import LARGEST_DIFFERENCE, WIDEST_NONCONVEX_STEP
from ..divergence.rule import Divergence
from ..interface import Outcome, Settings
from ..solution import Adjoint
from .common import (
    Data,
    Progress,
    backtrack,
    divergence,
    log_softmax,
    per_structure,
    quiet,
    read,
    scatter_add,
    sigmoids,
    softmax,
    take,
)
from .network import Step, newton_step


class PairPoint(NamedTuple):
    """θ, the loss there, and each row's slope and curvature in its difference."""

    theta: Floats
    loss: Floats
    slope: Floats
    curvature: Floats


@per_structure
def _edges(structure: Structure) -> tuple[Indices, Floats]:
    """Return each row's place below a table's diagonal, and its direction there."""
    first, second = structure.pairs
    places = np.maximum(first, second) * structure.n_labels + np.minimum(first, second)
    return places, np.where(first > second, 1.0, -1.0)


class PairProblem(NamedTuple):
    """A divergence on a pairwise code, as a function of θ."""

    structure: Structure
    s: float
    prior: Floats

    def differences(self, theta: Floats) -> Floats:
        first, second = self.structure.pairs
        return theta.take(first, axis=1) - theta.take(second, axis=1)

    def evaluate(self, data: Data, theta: Floats) -> PairPoint:
        rho = sigmoids(self.differences(theta), LARGEST_DIFFERENCE)
        won, lost = rho[:, 0], rho[:, 1]
        value, slope, up, down = divergence(self.s, data.r, rho)
        loss = (data.w * value).sum(axis=1)
        if self.prior.any():
            loss -= (self.prior * log_softmax(theta)).sum(axis=1)
        curvature = variance = data.w * won * lost
        if self.s != 1.0:
            curvature = variance * (up * lost + down * won + (lost - won) * slope)
        return PairPoint(theta, loss, variance * slope, curvature)

    def _table(self, by_row: Floats) -> Floats:
        size = self.structure.n_labels
        flat = scatter_add(by_row, _edges(self.structure)[0], size * size)
        return flat.reshape(-1, size, size)

    def conductance(self, point: PairPoint) -> Floats:
        """Lay the Hessian out on the edges."""
        table = self._table(point.curvature)
        if self.prior.any():
            p = softmax(point.theta)
            table += self.prior.sum() * p[:, :, None] * p[:, None, :]
        return table

    def flow(self, point: PairPoint) -> Floats:
        """Lay the gradient out on the edges."""
        flow = self._table(point.slope * _edges(self.structure)[1])
        if self.prior.any():
            flow += _exchange(softmax(point.theta), self.prior)
        return flow

    def step(self, point: PairPoint) -> Step:
        return newton_step(self.conductance(point), self.flow(point), damp=True)

    def mean_log_odds(self, data: Data) -> Floats:
        """Start from the log-odds rule: exact for consistent complete pairs."""
        (first, second), size = self.structure.pairs, self.structure.n_labels
        odds = data.w * np.log(data.r[:, 0] / data.r[:, 1])
        total = scatter_add(odds, first, size) - scatter_add(odds, second, size)
        degree = scatter_add(data.w, first, size) + scatter_add(data.w, second, size)
        return total * ((1.0 - 1.0 / size) / (degree + self.prior))

    def search(self, data: Data, point: PairPoint, step: Step) -> PairPoint:
        def attempt(rows: Selection, length: Floats) -> tuple[Floats, PairPoint]:
            theta = point.theta[rows] + length[:, None] * step.step[rows]
            reached = self.evaluate(take(data, rows), theta)
            return reached.loss, reached

        length = np.ones(len(point.loss))
        if self.s != 1.0:
            length = np.fmin(length, WIDEST_NONCONVEX_STEP / np.ptp(step.step, axis=1))
        return backtrack(attempt, length, point.loss, step.descent, data.scale)


def _exchange(p: Floats, counts: Floats) -> Floats:
    """Return the flows whose totals are the gradient of −Σ counts·log p."""
    shared = p[:, :, None] * counts[..., None, :]
    return shared - shared.swapaxes(1, 2)


@quiet
def solve(
    rule: Divergence, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    """Solve every sample.

    While no two labels move more than 1 apart, Newton's step gives a dual point, and
    for KL its decrement bounds the gap. Otherwise the decrement is the KKT residual.
    """
    structure, tol = batch.structure, settings.tol
    problem = PairProblem(structure, rule.s, rule.prior(structure.n_labels))
    data, progress = (
        read(batch, problem.prior),
        Progress(len(batch), structure.n_labels),
    )
    theta = problem.mean_log_odds(data) if log_start is None else log_start
    point = problem.evaluate(data, np.ascontiguousarray(theta))
    for iteration in range(settings.max_iter + 1):
        step, loss, scale = problem.step(point), point.loss, data.scale
        reach = np.maximum(np.ptp(step.step, axis=1), step.longest)
        gap = np.where(reach <= 1.0, step.descent, np.inf)
        if rule.s == 1.0:
            gap = np.minimum(gap, loss)
        target = gap_target(tol, scale, structure.n_classifiers, loss)
        converged = gap + ROUNDING * (scale + loss) <= target
        progress.record(iteration, point.theta, loss, gap, converged, scale)
        # A small gap says little about log p, so carry on until that has settled.
        going = ~(converged & (reach <= max(tol, 1e-10))) & ~np.isnan(loss)
        if iteration == settings.max_iter or not going.any():
            break
        if not going.all():
            progress.retain(going)
            data, point, step = take(data, going), take(point, going), take(step, going)
        point = problem.search(data, point, step)
    outcome = progress.best
    outcome.log_shares = outcome.probability
    outcome.probability = softmax(outcome.log_shares)
    return outcome


@quiet
def adjoint(rule: Divergence, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
    """Carry a gradient in log p back to the logits, at the optimum p."""
    structure = batch.structure
    problem = PairProblem(structure, rule.s, rule.prior(structure.n_labels))
    data, theta = read(batch, problem.prior), np.log(p.clip(SMALLEST_NORMAL))
    conductance = problem.conductance(problem.evaluate(data, theta))
    step = newton_step(
        conductance, _exchange(softmax(theta), cotangent), damp=False
    ).step
    rho = sigmoids(problem.differences(theta), LARGEST_DIFFERENCE)
    _, _, up, down = divergence(rule.s, data.r, rho)
    response = rho[:, 0] * rho[:, 1] * (up * data.r[:, 1] + down * data.r[:, 0])
    gradient = data.w * response * problem.differences(step)
    return Adjoint(gradient, np.zeros(p.shape, dtype=bool))

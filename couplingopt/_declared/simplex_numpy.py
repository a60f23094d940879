"""Any code and objective under linear constraints: primal-dual Newton in p.

Each loose row g·p ≤ 0 has a slack s and a multiplier λ, with λ·s = τ on the central
path. A tight row has no slack, and a free λ. The Lagrangian's tangent gives the gap.
"""

from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Selection
from .._base.precision import EPSILON, ROUNDING, gap_target
from .._codes.structure import Structure
from .._engine.batch import Batch
from .._engine.constants import (
    BREACH,
    DAMPING,
    LEAST_FIRST_SLACK,
    RATIO,
    SMALLEST_PROBABILITY,
)
from .._engine.forms import Describe, SimplexLoss, feasible_start
from .._engine.interface import Outcome, Settings
from .._engine.numpy.common import Data, Progress, backtrack, quiet, read, take
from .._engine.numpy.simplex import centred, longest_step, penalised, simplex_gap
from .._engine.numpy.simplex_terms import Point, assemble, evaluate, solve_on_simplex
from .constrained import Constrained
from .polytope import Polytope


class _Dual(NamedTuple):
    """τ (n, 1); p times the multiplier of p ≥ 0; and each row's slack and λ."""

    tau: Floats
    product: Floats
    slack: Floats  # 1 on a tight row
    multiplier: Floats


def _spread(by_row: Floats, rows: Floats) -> Floats:
    """Return ``by_row @ rows``, summed alike whatever the number of samples."""
    return np.vecdot(by_row[:, None, :], np.ascontiguousarray(rows.T))


@quiet
def solve(
    describe: Describe,
    rule: Constrained,
    batch: Batch,
    log_start: Floats | None,
    settings: Settings,
) -> Outcome:
    """Solve every sample. The gap is NaN if the loss is not convex."""
    structure, tol, polytope = batch.structure, settings.tol, rule.constraints.linear
    loss, loose = describe(rule.free, structure), ~polytope.interior.is_tight
    data, progress = read(batch, loss.prior), Progress(len(batch), structure.n_labels)
    is_ratio, count = loss.form == RATIO, structure.n_labels + loose.sum()
    point = evaluate(structure, loss, data, feasible_start(rule, batch, log_start))
    # A strong barrier would merge the basins that the starts are meant to find.
    tau = data.scale[:, None] * ((1e-3 if is_ratio else 0.1) / count)
    values, sizes = polytope.values(point.p)
    slack = np.where(loose, np.maximum(-values, LEAST_FIRST_SLACK * sizes), 1.0)
    dual = _Dual(tau, np.maximum(tau, loss.prior), slack, loose * tau / slack)

    for iteration in range(settings.max_iter + 1):
        scale, value = data.scale, penalised(point, loss.prior)
        (values, sizes), force = polytope.values(point.p), np.abs(dual.multiplier)
        # A slope within its own rounding error of zero is taken for zero.
        noise = 2.0 * EPSILON * _spread(force, np.abs(polytope.rows))
        slope = point.gradient + _spread(dual.multiplier, polytope.rows) + noise
        gap = simplex_gap(loss, point._replace(gradient=slope), scale)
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
            [dual.product - 2.0 * loss.prior, loose * dual.multiplier * dual.slack]
        )
        settled = (excess <= 2.0 * least + scale * tol**1.5).all(axis=1)
        going = ~(converged & settled) & ~np.isnan(value)
        if iteration == settings.max_iter or not going.any():
            break
        dual, room = dual._replace(tau=tau), 1.0 - shrink.clip(1e-6, 0.01)
        if not going.all():
            progress.retain(going)
            data, point, dual = take(data, going), take(point, going), take(dual, going)
            room = room[going]
        room = np.minimum(room, 0.9) if is_ratio else room
        point, dual = _step(structure, loss, polytope, data, point, dual, room)
    if is_ratio:
        progress.best.gap[:] = np.nan
    return progress.best


def _step(
    structure: Structure,
    loss: SimplexLoss,
    polytope: Polytope,
    data: Data,
    point: Point,
    dual: _Dual,
    room: Floats,
) -> tuple[Point, _Dual]:
    """Take Newton's step, as far as it stays inside and lowers the barrier problem."""
    p, (tau, product, slack, multiplier) = point.p, dual
    loose, barrier = ~polytope.interior.is_tight, np.maximum(tau, loss.prior)
    matrix = assemble(structure, point, product, data.scale)
    terms = polytope.rows * p[:, None, :]
    give = np.vecdot(terms * terms, 1.0 / np.abs(matrix.diagonal(0, 1, 2))[:, None, :])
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

    def attempt(rows: Selection, length: Floats) -> tuple[Floats, Point]:
        taken[rows] = length[:, None]
        moved = p[rows] * (1.0 + taken[rows] * step[rows])
        moved = np.maximum(moved, SMALLEST_PROBABILITY)
        moved /= moved.sum(axis=1, keepdims=True)
        reached = evaluate(structure, loss, take(data, rows), moved)
        freed = (tau[rows] * np.log(1.0 + taken[rows] * slack_step[rows])).sum(axis=1)
        return penalised(reached, barrier[rows]) - freed + length * drift[rows], reached

    merit = penalised(point, barrier)
    point = backtrack(attempt, length[:, 0], merit, descent, data.scale)
    product = product * (1.0 + dual_length * product_step) * point.p / p
    slack = slack * (1.0 + taken * slack_step)
    multiplier = multiplier + dual_length * change
    multiplier = np.where(loose, np.maximum(multiplier, 1e-3 * tau / slack), multiplier)
    return point, _Dual(tau, np.maximum(product, 1e-3 * barrier), slack, multiplier)

"""Any code and objective: primal-dual Newton over the simplex, and its adjoint.

The barrier −τ·Σ log p is a pseudocount, so τ simply stops falling at the real one.
The RATIO form has valleys that are straight in p, along sums, and others that are
straight in log p, along ratios. So its steps take turns in the two.
"""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Selection
from ..._base.precision import ROUNDING, gap_target
from ..._codes.structure import Structure
from ..batch import Batch
from ..constants import (
    BINDING,
    LONGEST_LOG_STEP,
    MASS_WEIGHTED,
    QUADRATIC,
    RATIO,
    SMALLEST_PROBABILITY,
    TURN,
)
from ..forms import Describe, SimplexLoss
from ..interface import Outcome, Settings
from ..rule import Objective
from ..solution import Adjoint
from .common import (
    Data,
    Progress,
    backtrack,
    divergence,
    logit_slope,
    quiet,
    read,
    softmax,
    take,
)
from .simplex_terms import Point, assemble, evaluate, solve_on_simplex


class _Path(NamedTuple):
    """Where the samples are on the way down the central path."""

    tau: Floats  # (n, 1)
    # p times the multiplier of p ≥ 0; on the path it equals the label's barrier.
    product: Floats
    shrink: Floats  # (n, 1)


def centred(point: Point) -> Floats:
    """Return the gradient within the simplex."""
    return point.gradient - (point.p * point.gradient).sum(axis=1, keepdims=True)


def simplex_gap(loss: SimplexLoss, point: Point, scale: Floats) -> Floats:
    """Return the gap, or the KKT residual where there is no gap."""
    slope = centred(point) + (loss.prior.sum() - loss.prior / point.p)
    if loss.form != RATIO:
        return np.maximum(-slope.min(axis=1), 0.0)
    # Among rare labels a slope is large by nature; judge it by their mass.
    spread = (point.p * np.maximum(slope, 0.0)).sum(axis=1)
    slope *= scale[:, None] / (point.size + scale[:, None])
    return np.maximum(-slope.min(axis=1), 0.0) + spread


def penalised(point: Point, counts: Floats) -> Floats:
    """Return the loss with these pseudocounts."""
    return point.fit - (counts * np.log(point.p)).sum(axis=1)


@quiet
def solve(
    describe: Describe,
    rule: Objective,
    batch: Batch,
    log_start: Floats | None,
    settings: Settings,
) -> Outcome:
    """Solve every sample."""
    structure, tol = batch.structure, settings.tol
    loss, n, size = describe(rule, structure), len(batch), structure.n_labels
    data, progress = read(batch, loss.prior), Progress(n, size)
    is_ratio, p = loss.form == RATIO, np.full((n, size), 1.0 / size)
    if log_start is not None:
        p = (1.0 - 1e-4) * softmax(np.ascontiguousarray(log_start)) + 1e-4 / size
    point = evaluate(structure, loss, data, p)
    # A strong barrier would merge the basins that the starts are meant to find.
    tau = data.scale[:, None] * ((1e-3 if is_ratio else 1.0) / size)

    for iteration in range(settings.max_iter + 1):
        scale, value = data.scale, penalised(point, loss.prior)
        gap = simplex_gap(loss, point, scale)
        target = gap_target(tol, scale, structure.n_classifiers, value)
        bound = gap if is_ratio else np.minimum(gap, value)
        converged = bound + ROUNDING * (scale + value) <= target
        progress.record(iteration, point.p, value, gap, converged, scale)

        in_logs = is_ratio and iteration // TURN % 2 == 1
        scale, gap = scale[:, None], gap[:, None]
        shrink = np.minimum(np.sqrt(gap / scale), 0.1)
        least = scale * ((1e-15 if is_ratio else 1e-24) / size)
        tau = np.maximum(np.fmin(tau, shrink * gap / size), least)
        if iteration == 0:
            product = np.maximum(
                np.maximum(tau, loss.prior), np.minimum(gap, scale) / size
            )
        elif in_logs or (is_ratio and iteration % TURN == 0):
            product = np.maximum(tau, loss.prior)
        # Where a label only just reaches zero, its error is the barrier's root.
        low_enough = 2.0 * np.maximum(least, loss.prior) + scale * tol**1.5
        going = ~(converged & (product <= low_enough).all(axis=1)) & ~np.isnan(value)
        if iteration == settings.max_iter or not going.any():
            break
        path = _Path(tau, product, shrink)
        if not going.all():
            progress.retain(going)
            data, point, path = take(data, going), take(point, going), take(path, going)
        point, product = _step(structure, loss, data, point, path, in_logs)
        tau = path.tau
    return progress.best


def _step(
    structure: Structure,
    loss: SimplexLoss,
    data: Data,
    point: Point,
    path: _Path,
    in_logs: bool,
) -> tuple[Point, Floats]:
    """Return the next point, and the next products of p and its multipliers."""
    p, product, barrier = point.p, path.product, np.maximum(path.tau, loss.prior)
    total = barrier.sum(axis=1, keepdims=True)
    if in_logs:
        # The Hessian in log p. The barrier's share stops a label that has sunk too
        # far from asking for a huge step, and vanishes on the path.
        slope = p * (point.gradient + total)
        product = slope + np.minimum(np.maximum(barrier - slope, 0.0), barrier)
    downhill = barrier - p * (centred(point) + total)
    step = solve_on_simplex(
        assemble(structure, point, product, data.scale), p, downhill
    )
    dual_step = barrier / product - 1.0 - step

    room: Floats | float = 1.0 - np.minimum(np.maximum(path.shrink, 1e-6), 0.01)
    if loss.form == RATIO:
        room = LONGEST_LOG_STEP if in_logs else 0.9
    length = longest_step(np.abs(step) if in_logs else -step, room)
    dual_length = longest_step(-dual_step, room)

    def attempt(rows: Selection, length: Floats) -> tuple[Floats, Point]:
        move = length[:, None] * step[rows]
        moved = p[rows] * (np.exp(move) if in_logs else 1.0 + move)
        moved = np.maximum(moved, SMALLEST_PROBABILITY)
        moved /= moved.sum(axis=1, keepdims=True)
        reached = evaluate(structure, loss, take(data, rows), moved)
        return penalised(reached, barrier[rows]), reached

    merit, descent = penalised(point, barrier), (step * downhill).sum(axis=1)
    point = backtrack(attempt, length[:, 0], merit, descent, data.scale)
    growth = (1.0 + dual_length * dual_step) * point.p / p
    return point, np.maximum(product * growth, 1e-3 * barrier)


def longest_step(rate: Floats, room: Floats | float) -> Floats:
    """Return the (n, 1) length, at most 1, at which the fastest rate fills the room."""
    return room / np.maximum(np.fmax.reduce(rate, axis=1, keepdims=True), room)


@quiet
def adjoint(
    describe: Describe, rule: Objective, batch: Batch, p: Floats, cotangent: Floats
) -> Adjoint:
    """Carry a gradient in log p back to the logits, at the optimum p."""
    structure = batch.structure
    loss = describe(rule, structure)
    data, p = read(batch, loss.prior), np.maximum(p, SMALLEST_PROBABILITY)
    point = evaluate(structure, loss, data, p)
    multiplier = np.maximum(centred(point) + loss.prior.sum(), 0.0)
    multiplier *= loss.bounded & (loss.prior == 0)
    matrix = assemble(structure, point, loss.prior + p * multiplier, data.scale)
    step = solve_on_simplex(matrix, p, cotangent)
    relative = multiplier / (data.scale[:, None] + point.size)
    gradient = logit_response(structure, loss, data, p, step)
    return Adjoint(gradient, relative > np.maximum(BINDING, p))


def logit_response(
    structure: Structure, loss: SimplexLoss, data: Data, p: Floats, step: Floats
) -> Floats:
    """Return how each logit changes the fall of the loss along a relative step."""
    response = structure.side_sums(p * step)
    q, r, rest = structure.side_sums(p), data.r[:, 0], data.r[:, 1]
    a_plus, a_minus, mass = response[:, 0], response[:, 1], q[:, 0] + q[:, 1]
    if loss.form == QUADRATIC:
        along = mass * (rest * a_plus - r * a_minus)
        residual = rest * q[:, 0] - r * q[:, 1]
        change = 2.0 * r * rest * (along + residual * (a_plus + a_minus))
    else:
        rho = q / mass[:, None]
        _, _, up, down = divergence(loss.s, data.r, rho)
        change = (up * rest + down * r) * (rho[:, 1] * a_plus - rho[:, 0] * a_minus)
        if loss.form == RATIO:
            change /= mass
        elif loss.form == MASS_WEIGHTED:
            change -= logit_slope(loss.s, data.r, rho) * (a_plus + a_minus)
    return data.w * change

"""The kernel of :mod:`.simplex`: primal-dual Newton in p under linear constraints."""

from typing import NamedTuple

import numpy as np

from ..._base.precision import EPSILON, ROUNDING
from ..._engine.newton import (
    MOST_HALVINGS,
    RATIO,
    SMALLEST_PROBABILITY,
    SUFFICIENT_DECREASE,
    SimplexProblem,
)
from ..._engine.newton.iteration_numba import (
    GAP,
    REPORT_SIZE,
    allocate_rows,
    gap_target,
    keep_best,
    read_rows,
    start_report,
    total_of,
)
from ..._engine.newton.linalg_numba import allocate_matrix, factorise, row_start
from ..._engine.newton.simplex_numba import (
    allocate_terms,
    assemble,
    evaluate,
    measure,
    penalised,
    solve_on_simplex,
)
from ..._jit.compilation import helper, kernel
from ..._jit.elementary import log
from ..._jit.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    any_lane,
    empty,
    full,
    read_column,
    sqrt,
    where,
    write_rows,
)
from . import BREACH, DAMPING, LEAST_FIRST_SLACK, SparseRows


class _RowDuals(NamedTuple):
    """Each row's value, slack and λ, and its own parts of Newton's step."""

    value: LaneArray
    slack: LaneArray
    multiplier: LaneArray
    weight: LaneArray
    offset: LaneArray
    change: LaneArray  # of λ
    slack_step: LaneArray  # relative


@helper
def _add_multipliers(
    limits: SparseRows,
    dual: _RowDuals,
    p: LaneArray,
    slope: LaneArray,
    gradient: LaneArray,
) -> tuple[Lanes, Lanes, Lanes]:
    """Add Σ λ·g to ``slope``, and that and its rounding error to ``gradient``.

    Returns Σ|λ·g·p|, the size of that sum's terms, and the most that a row is broken.
    """
    starts, labels, entries, is_tight = limits
    unused, size, breach = full(0.0), full(0.0), full(0.0)
    for row in range(len(is_tight)):
        value, multiplier = full(0.0), dual.multiplier[row]
        for at in range(starts[row], starts[row + 1]):
            label, term = labels[at], multiplier * entries[at]
            value += entries[at] * p[label]
            size += abs(term) * p[label]
            slope[label] += term
            gradient[label] += term + 2.0 * EPSILON * abs(term)
        dual.value[row] = value
        unused += abs(multiplier * value)
        breach = max(abs(value) if is_tight[row] else value, breach)
    return unused, size, breach


@helper
def _add_rows(
    limits: SparseRows,
    dual: _RowDuals,
    p: LaneArray,
    tau: Lanes,
    matrix: LaneArray,
    right: LaneArray,
) -> None:
    """Eliminate the slacks and multipliers from Newton's equations."""
    starts, labels, entries, is_tight = limits
    for row in range(len(is_tight)):
        give = full(0.0)
        for at in range(starts[row], starts[row + 1]):
            term = entries[at] * p[labels[at]]
            give += term * term / abs(matrix[row_start(labels[at]) + labels[at]])
        inverse = full(0.0) if is_tight[row] else 1.0 / dual.multiplier[row]
        dual.weight[row] = 1.0 / (dual.slack[row] * inverse + DAMPING * give)
        dual.offset[row] = dual.value[row] + tau * inverse
    for row in range(len(is_tight)):
        for at in range(starts[row], starts[row + 1]):
            weighted = dual.weight[row] * entries[at] * p[labels[at]]
            right[labels[at]] -= weighted * dual.offset[row]
            target = row_start(labels[at])
            for other in range(starts[row], at + 1):
                term = entries[other] * p[labels[other]]
                matrix[target + labels[other]] += weighted * term


@helper
def _row_steps(
    limits: SparseRows, dual: _RowDuals, p: LaneArray, step: LaneArray, tau: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Recover the rows' steps from that of p.

    Returns the merit's linear part and the rows' share of its descent, and the fastest
    relative falls of a slack and of a multiplier.
    """
    starts, labels, entries, is_tight = limits
    drift, descent, steepest, steepest_dual = full(0.0), full(0.0), full(0.0), full(0.0)
    for row in range(len(is_tight)):
        along, slack, multiplier = full(0.0), dual.slack[row], dual.multiplier[row]
        for at in range(starts[row], starts[row + 1]):
            along += entries[at] * p[labels[at]] * step[labels[at]]
        dual.change[row] = change = dual.weight[row] * (along + dual.offset[row])
        slack_step = full(0.0)
        if not is_tight[row]:
            slack_step = (tau / slack - change) / multiplier - 1.0
            steepest = max(steepest, -slack_step)
            steepest_dual = max(steepest_dual, -change / multiplier)
        dual.slack_step[row] = slack_step
        drift += (multiplier + change) * (along + slack * slack_step)
        descent += multiplier * along + tau * slack_step
    return drift, descent - drift, steepest, steepest_dual


@kernel
def solve_constrained_simplex(
    values: np.ndarray,
    logits: bool,
    weights: np.ndarray,
    problem: SimplexProblem,
    limits: SparseRows,
    start: np.ndarray,
    tol: float,
    max_iter: int,
    probability: np.ndarray,
    report: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Solve every sample from a feasible start; NaN is a gap not proven."""
    _, _, n_labels, form, _, prior = problem
    is_tight, n_rows, n_limits = limits.is_equality, values.shape[1], len(limits[3])
    count = n_labels + n_limits - is_tight.sum()
    rows, terms = allocate_rows(n_rows), allocate_terms(n_rows, n_labels)
    matrix, best, figures = (
        allocate_matrix(n_labels),
        empty(n_labels),
        empty(REPORT_SIZE),
    )
    p, trial, step = empty(n_labels), empty(n_labels), empty(n_labels)
    # p times the multiplier of p ≥ 0; on the central path it is the label's barrier.
    product, slope, spare = empty(n_labels), empty(n_labels), empty(n_labels)
    dual = _RowDuals(
        empty(n_limits),
        empty(n_limits),
        empty(n_limits),
        empty(n_limits),
        empty(n_limits),
        empty(n_limits),
        empty(n_limits),
    )

    for first in range(0, len(values), WIDTH):
        scale = read_rows(values, logits, weights, first, rows) + total_of(prior)
        # A strong barrier would merge the basins that the starts are meant to find.
        tau = scale * ((1e-3 if form == RATIO else 0.1) / count)
        least = scale * ((1e-16 if form == RATIO else 1e-24) / count)
        for label in range(n_labels):
            p[label] = read_column(start, first, label)
            product[label] = max(tau, prior[label])
        for row in range(n_limits):
            value, size = full(0.0), full(0.0)
            for at in range(limits.starts[row], limits.starts[row + 1]):
                term = limits.entries[at] * p[limits.labels[at]]
                value, size = value + term, size + abs(term)
            slack = max(-value, LEAST_FIRST_SLACK * size)
            dual.slack[row] = full(1.0) if is_tight[row] else slack
            dual.multiplier[row] = full(0.0) if is_tight[row] else tau / slack
        start_report(n_labels, best, figures)
        fit, running = evaluate(problem, rows, p, terms), scale > 0.0

        for iteration in range(max_iter + 1):
            if stop[0]:
                return
            for label in range(n_labels):
                slope[label] = terms.gradient[label]
            unused, size, breach = _add_multipliers(
                limits, dual, p, slope, terms.gradient
            )
            loss = penalised(fit, terms, prior, full(0.0))
            gap = measure(problem, p, terms, scale)[1] + unused
            bound = gap if form == RATIO else min(gap, loss)
            converged = (breach <= BREACH) & (
                bound + ROUNDING * (scale + loss)
                <= gap_target(tol, scale, n_rows, loss + size)
            )
            iterate = p, loss, gap, iteration
            keep_best(iterate, (running, converged, scale), n_labels, best, figures)

            shrink = min(sqrt(gap / scale), 0.1)
            tau = max(min(tau, shrink * gap / count), least)
            excess, level = full(0.0), full(0.0)
            for label in range(n_labels):
                excess = max(product[label] - 2.0 * prior[label], excess)
                level += max(tau, prior[label]) - p[label] * slope[label]
            for row in range(n_limits):
                if not is_tight[row]:
                    excess = max(dual.multiplier[row] * dual.slack[row], excess)
            # Where a row only just binds, the error in p is the barrier's root.
            settled = excess <= 2.0 * least + scale * tol * np.sqrt(tol)
            running = running & ~(converged & settled) & (loss == loss)
            if iteration == max_iter or not any_lane(running):
                break

            assemble(problem, terms, (p, product, scale), matrix)
            for label in range(n_labels):
                downhill = max(tau, prior[label]) - p[label] * (slope[label] + level)
                step[label] = trial[label] = downhill
            _add_rows(limits, dual, p, tau, matrix, step)
            factorise(matrix, n_labels)
            solve_on_simplex(matrix, n_labels, p, step, spare)
            drift, descent, steepest, steepest_dual = _row_steps(
                limits, dual, p, step, tau
            )
            for label in range(n_labels):
                descent += step[label] * trial[label]
                steepest = max(steepest, -step[label])
                spare[label] = (
                    max(tau, prior[label]) / product[label] - 1.0 - step[label]
                )
                steepest_dual = max(steepest_dual, -spare[label])
            room = full(0.9) if form == RATIO else 1.0 - min(max(shrink, 1e-6), 0.01)
            length = room / max(room, steepest)
            dual_length = room / max(room, steepest_dual)

            # The merit is the barrier problem's Lagrangian, with the new multipliers.
            merit = penalised(fit, terms, prior, tau)
            for halvings in range(MOST_HALVINGS):
                total = full(0.0)
                for label in range(n_labels):
                    moved = p[label] * (1.0 + length * step[label])
                    trial[label] = max(moved, SMALLEST_PROBABILITY)
                    total += trial[label]
                for label in range(n_labels):
                    trial[label] = where(running, trial[label] / total, p[label])
                fit = evaluate(problem, rows, trial, terms)
                reached = penalised(fit, terms, prior, tau) + length * drift
                for row in range(n_limits):
                    reached -= tau * log(1.0 + length * dual.slack_step[row])
                allowed = merit + ROUNDING * (scale + merit)
                too_far = running & ~(
                    reached <= allowed - SUFFICIENT_DECREASE * length * descent
                )
                if halvings == MOST_HALVINGS - 1 or not any_lane(too_far):
                    break
                length = where(too_far, 0.5 * length, length)
            for label in range(n_labels):
                growth = (1.0 + dual_length * spare[label]) * trial[label] / p[label]
                floor = 1e-3 * max(tau, prior[label])
                product[label] = max(product[label] * growth, floor)
            for row in range(n_limits):
                dual.slack[row] *= 1.0 + length * dual.slack_step[row]
                dual.multiplier[row] += dual_length * dual.change[row]
                if not is_tight[row]:
                    floor = 1e-3 * tau / dual.slack[row]
                    dual.multiplier[row] = max(dual.multiplier[row], floor)
            p, trial = trial, p
        if form == RATIO:
            figures[GAP] = np.nan
        write_rows(best, probability, first)
        write_rows(figures, report, first)

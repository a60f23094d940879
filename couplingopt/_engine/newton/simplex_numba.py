"""The kernels of :mod:`.simplex`: primal-dual Newton on any code, and its adjoint."""

from typing import NamedTuple

import numpy as np

from ..._base.precision import EPSILON, ROUNDING
from ..._jit.compilation import helper, inlined, kernel
from ..._jit.elementary import exp, log
from ..._jit.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    any_lane,
    empty,
    fill,
    full,
    read_column,
    sqrt,
    where,
    write_rows,
)
from . import slacks_numba as slacks
from .constants import (
    BREACH,
    FULL,
    LONGEST_LOG_STEP,
    MASS_WEIGHTED,
    MOST_HALVINGS,
    QUADRATIC,
    RATIO,
    REPORT_SIZE,
    SMALLEST_PROBABILITY,
    SUFFICIENT_DECREASE,
    TURN,
    SimplexProblem,
)
from .iteration_numba import (
    divergence,
    gap_target,
    keep_best,
    logit_slope,
    read_rows,
    start_report,
    total_of,
)
from .linalg_numba import allocate_matrix, clear_matrix, factorise, row_start, solve


class SimplexTerms(NamedTuple):
    """What :func:`evaluate` finds at p: by label, then by side, then by row."""

    gradient: LaneArray
    size: LaneArray  # the natural size of each label's slope, in the RATIO form
    log_p: LaneArray
    q: LaneArray
    slope: LaneArray
    within: LaneArray
    across: LaneArray


@helper
def allocate_terms(n_rows: int, n_labels: int) -> SimplexTerms:
    """Make room for the terms."""
    gradient, size, log_p = empty(n_labels), empty(n_labels), empty(n_labels)
    q, slope, within = empty(2 * n_rows), empty(2 * n_rows), empty(2 * n_rows)
    return SimplexTerms(gradient, size, log_p, q, slope, within, empty(n_rows))


@helper
def _side_sums(problem: SimplexProblem, vector: LaneArray, sums: LaneArray) -> None:
    """Sum a vector over each side."""
    starts, labels = problem.starts, problem.labels
    for side in range(len(starts) - 1):
        total = full(0.0)
        for member in range(starts[side], starts[side + 1]):
            total += vector[labels[member]]
        sums[side] = total


@helper
def _label_sums(problem: SimplexProblem, by_side: LaneArray, sums: LaneArray) -> None:
    starts, labels = problem.starts, problem.labels
    fill(sums, problem.n_labels, 0.0)
    for side in range(len(starts) - 1):
        value = by_side[side]
        for member in range(starts[side], starts[side + 1]):
            sums[labels[member]] += value


@helper
def evaluate(
    problem: SimplexProblem, rows: tuple, p: LaneArray, terms: SimplexTerms
) -> Lanes:
    """Fill ``terms``, and return the loss without its prior."""
    starts, _, n_labels, form, s, _ = problem
    plus, minus, weight = rows
    gradient, size, log_p, q, slope, within, across = terms
    _side_sums(problem, p, q)
    loss = full(0.0)
    for row in range(len(starts) >> 1):
        a, b, w = 2 * row, 2 * row + 1, weight[row]
        if form == QUADRATIC:
            residual = minus[row] * q[a] - plus[row] * q[b]
            loss += w * residual * residual
            on_a, on_b = 2.0 * w * minus[row], -2.0 * w * plus[row]
            slope[a], slope[b] = on_a * residual, on_b * residual
            within[a], within[b] = on_a * minus[row], -on_b * plus[row]
            across[row] = -on_a * plus[row]
            continue
        inverse = full(1.0) if form == FULL else 1.0 / (q[a] + q[b])
        won, lost = q[a] * inverse, q[b] * inverse
        value, by_rho, up, down = divergence(s, plus[row], minus[row], won, lost)
        if form == FULL:
            loss += w * value
            slope[a], slope[b] = w * by_rho * lost, -w * by_rho * won
            within[a], within[b] = w * up / won, w * down / lost
            continue
        loss += w * value * (full(1.0) if form == RATIO else q[a] + q[b])
        level = w * value * (0.0 if form == RATIO else 1.0)
        if form == RATIO:
            q[a] = q[b] = w = w * inverse
        slope[a], slope[b] = level + w * by_rho * lost, level - w * by_rho * won
        root = sqrt(w * inverse * (up / won + down / lost))
        on_a, on_b = root * lost, -root * won
        within[a], within[b], across[row] = on_a * on_a, on_b * on_b, on_a * on_b
        if form == RATIO:
            within[a] -= 2.0 * (slope[a] * inverse)
            within[b] -= 2.0 * (slope[b] * inverse)
            across[row] -= slope[a] * inverse + slope[b] * inverse
    _label_sums(problem, slope, gradient)
    if form == RATIO:
        _label_sums(problem, q, size)
    else:
        fill(size, n_labels, 0.0)
    for label in range(n_labels):
        log_p[label] = log(p[label])
    return loss


@inlined
def _add_within(
    problem: SimplexProblem, side: int, value: Lanes, matrix: LaneArray
) -> None:
    """Add to the entry of every two labels on one side."""
    starts, labels = problem.starts, problem.labels
    for i in range(starts[side], starts[side + 1]):
        target = row_start(labels[i])
        for j in range(starts[side], i + 1):
            matrix[target + labels[j]] += value


@helper
def assemble(
    problem: SimplexProblem, terms: SimplexTerms, point: tuple, matrix: LaneArray
) -> None:
    """Form the Hessian for relative steps dp/p.

    ``point`` is (p, diagonal, scale). The Hessian can be singular along p, so
    scale·ppᵀ is added, which no step within the simplex feels.
    """
    starts, labels, n_labels, form, _, _ = problem
    p, diagonal, scale = point
    clear_matrix(matrix, n_labels)
    for side in range(len(starts) - 1):
        _add_within(problem, side, terms.within[side], matrix)
    for a in range(0, 0 if form == FULL else len(starts) - 1, 2):
        value = terms.across[a >> 1]
        for i in range(starts[a], starts[a + 1]):
            for j in range(starts[a + 1], starts[a + 2]):
                high, low = max(labels[i], labels[j]), min(labels[i], labels[j])
                matrix[row_start(high) + low] += value
    for i in range(n_labels):
        target = row_start(i)
        for j in range(i + 1):
            matrix[target + j] = (matrix[target + j] + scale) * (p[i] * p[j])
        nudged = matrix[target + i] * (1.0 + (n_labels + 4) * EPSILON)
        matrix[target + i] = nudged + diagonal[i]


@helper
def solve_on_simplex(
    factor: LaneArray, n_labels: int, p: LaneArray, vector: LaneArray, spare: LaneArray
) -> None:
    """Overwrite a right-hand side with the solution d for which p·d = 0."""
    for label in range(n_labels):
        spare[label] = p[label]
    solve(factor, n_labels, vector)
    solve(factor, n_labels, spare)
    drift, unit = full(0.0), full(0.0)
    for label in range(n_labels):
        drift += p[label] * vector[label]
        unit += p[label] * spare[label]
    multiplier = drift / unit
    for label in range(n_labels):
        vector[label] -= multiplier * spare[label]


@helper
def _mean(p: LaneArray, gradient: LaneArray, n_labels: int) -> Lanes:
    mean = full(0.0)
    for label in range(n_labels):
        mean += p[label] * gradient[label]
    return mean


@helper
def _gap(
    problem: SimplexProblem,
    p: LaneArray,
    gradient: LaneArray,
    size: LaneArray,
    scale: Lanes,
) -> Lanes:
    """Return the gap, or the KKT residual where there is no gap."""
    _, _, n_labels, form, _, prior = problem
    mean, prior_total = _mean(p, gradient, n_labels), total_of(prior)
    worst, spread = full(0.0), full(0.0)
    for label in range(n_labels):
        slope = gradient[label] - mean + (prior_total - prior[label] / p[label])
        if form == RATIO:
            # Among rare labels a slope is large by nature; judge it by their mass.
            spread += p[label] * max(slope, 0.0)
            slope *= scale / (size[label] + scale)
        worst = max(-slope, worst)
    return worst + spread


@helper
def penalised(fit: Lanes, terms: SimplexTerms, prior: np.ndarray, tau: Lanes) -> Lanes:
    """Return the loss with each label's pseudocount raised to at least τ."""
    penalty = full(0.0)
    for label in range(len(prior)):
        penalty -= max(tau, prior[label]) * terms.log_p[label]
    return fit + penalty


@kernel
def solve_simplex(
    inputs: tuple,
    until: tuple,
    answer: tuple,
    problem: SimplexProblem,
    barriers: tuple,
    start: np.ndarray,
    limits: tuple | None,
) -> None:
    """Solve every sample. Without ``limits``, numba compiles none of their code."""
    _, _, n_labels, form, _, prior = problem
    (tol, max_iter, stop), (probability, _, report) = until, answer
    n_rows, (count, first_tau, least_tau) = inputs[0].shape[1], barriers
    rows = empty(n_rows), empty(n_rows), empty(n_rows)
    terms = allocate_terms(n_rows, n_labels)
    takes_turns = form == RATIO and limits is None
    gradient, matrix = terms.gradient, allocate_matrix(n_labels)
    p, trial, step = empty(n_labels), empty(n_labels), empty(n_labels)
    # p times the multiplier of p ≥ 0; on the central path it is the label's barrier.
    product, barrier, spare = empty(n_labels), empty(n_labels), empty(n_labels)
    best, figures = empty(n_labels), empty(REPORT_SIZE)

    for first in range(0, len(probability), WIDTH):
        scale = read_rows(inputs, first, rows) + total_of(prior)
        tau, least, running = scale * first_tau, scale * least_tau, scale > 0.0
        for label in range(n_labels):
            p[label] = read_column(start, first, label)
            product[label] = max(tau, prior[label])
        if limits is not None:
            dual = slacks.start(limits, p, tau)
        start_report(n_labels, best, figures)
        fit = evaluate(problem, rows, p, terms)

        for iteration in range(max_iter + 1):
            if stop[0]:
                return
            loss = penalised(fit, terms, prior, full(0.0))
            for label in range(n_labels):
                spare[label] = gradient[label]
            unused = size = breach = largest = drift = full(0.0)
            if limits is not None:
                unused, size, breach, largest = slacks.add_multipliers(
                    dual, p, gradient, spare
                )
            gap = _gap(problem, p, spare, terms.size, scale) + unused
            target = gap_target(tol, scale, n_rows, loss + size)
            bound = gap if form == RATIO else min(gap, loss)
            converged = bound + ROUNDING * (scale + loss) <= target
            converged = converged & (breach <= BREACH)
            iterate = p, loss, gap, iteration
            keep_best(iterate, (running, converged, scale), n_labels, best, figures)

            in_logs = takes_turns and iteration // TURN % 2 == 1
            shrink = min(sqrt(gap / scale), 0.1)
            tau = max(min(tau, shrink * gap / count), least)
            total_barrier, excess = full(0.0), largest - 2.0 * least
            for label in range(n_labels):
                barrier[label] = max(tau, prior[label])
                total_barrier += barrier[label]
                if iteration == 0 and limits is None:
                    product[label] = max(barrier[label], min(gap, scale) / n_labels)
                elif in_logs or (takes_turns and iteration % TURN == 0):
                    product[label] = barrier[label]
                excess = max(product[label] - 2.0 * max(least, prior[label]), excess)
            # Where a bound only just binds, the error in p is the barrier's root.
            settled = excess <= scale * tol * np.sqrt(tol)
            running = running & ~(converged & settled) & (loss == loss)
            if iteration == max_iter or not any_lane(running):
                break

            for label in range(n_labels if in_logs else 0):
                # The Hessian in log p. The barrier's share stops a label that has sunk
                # too far from asking for a huge step, and vanishes on the path.
                slope = p[label] * (gradient[label] + total_barrier)
                product[label] = slope + min(
                    max(barrier[label] - slope, 0.0), barrier[label]
                )
            assemble(problem, terms, (p, product, scale), matrix)
            mean = _mean(p, gradient, n_labels)
            for label in range(n_labels):
                centred = gradient[label] - mean + total_barrier
                step[label] = trial[label] = barrier[label] - p[label] * centred
            if limits is not None:
                slacks.eliminate(dual, p, tau, matrix, step)
            factorise(matrix, n_labels)
            solve_on_simplex(matrix, n_labels, p, step, spare)

            descent, steepest, steepest_dual = full(0.0), full(0.0), full(0.0)
            if limits is not None:
                drift, descent, steepest, steepest_dual = slacks.recover(
                    dual, p, step, tau
                )
            for label in range(n_labels):
                descent += step[label] * trial[label]
                steepest = max(steepest, abs(step[label]) if in_logs else -step[label])
                spare[label] = barrier[label] / product[label] - 1.0 - step[label]
                steepest_dual = max(steepest_dual, -spare[label])
            room = 1.0 - min(max(shrink, 1e-6), 0.01)
            if form == RATIO:
                room = full(LONGEST_LOG_STEP if in_logs else 0.9)
            length = room / max(room, steepest)
            dual_length = room / max(room, steepest_dual)

            merit = penalised(fit, terms, prior, tau)
            for halvings in range(MOST_HALVINGS):
                total = full(0.0)
                for label in range(n_labels):
                    move = length * step[label]
                    moved = p[label] * (exp(move) if in_logs else 1.0 + move)
                    trial[label] = max(moved, SMALLEST_PROBABILITY)
                    total += trial[label]
                for label in range(n_labels):
                    trial[label] = where(running, trial[label] / total, p[label])
                fit = evaluate(problem, rows, trial, terms)
                reached = penalised(fit, terms, prior, tau)
                if limits is not None:
                    reached += length * drift - tau * slacks.log_growth(dual, length)
                allowed = merit + ROUNDING * (scale + merit)
                too_far = running & ~(
                    reached <= allowed - SUFFICIENT_DECREASE * length * descent
                )
                if halvings == MOST_HALVINGS - 1 or not any_lane(too_far):
                    break
                length = where(too_far, 0.5 * length, length)
            if limits is not None:
                slacks.advance(dual, length, dual_length, tau)
            for label in range(n_labels):
                growth = (1.0 + dual_length * spare[label]) * trial[label] / p[label]
                product[label] = max(product[label] * growth, 1e-3 * barrier[label])
            p, trial = trial, p
        write_rows(best, probability, first)
        write_rows(figures, report, first)


@kernel
def simplex_adjoint(
    inputs: tuple,
    problem: SimplexProblem,
    bounded: bool,
    probability: np.ndarray,
    cotangent: np.ndarray,
    gradient: np.ndarray,
    multipliers: np.ndarray,
) -> None:
    """Carry a gradient in log p back to the logits, at the optimum ``probability``.

    If ``bounded``, p ≥ 0 can bind on a label without a prior. ``multipliers`` (n, K)
    receives the multipliers of those bounds, as shares of the weights' sum.
    """
    _, _, n_labels, form, s, prior = problem
    n, n_rows = gradient.shape
    rows = plus, minus, weight = empty(n_rows), empty(n_rows), empty(n_rows)
    terms, prior_total = allocate_terms(n_rows, n_labels), total_of(prior)
    matrix, result = allocate_matrix(n_labels), empty(n_rows)
    p, adjoint = empty(n_labels), empty(n_labels)
    diagonal, spare = empty(n_labels), empty(n_labels)
    q, response = empty(2 * n_rows), empty(2 * n_rows)

    for first in range(0, n, WIDTH):
        scale = read_rows(inputs, first, rows) + prior_total
        for label in range(n_labels):
            p[label] = max(read_column(probability, first, label), SMALLEST_PROBABILITY)
            adjoint[label] = read_column(cotangent, first, label)
        evaluate(problem, rows, p, terms)
        mean = _mean(p, terms.gradient, n_labels)
        for label in range(n_labels):
            multiplier = full(0.0)
            if bounded and prior[label] == 0.0:
                multiplier = max(terms.gradient[label] - mean + prior_total, 0.0)
            diagonal[label] = prior[label] + p[label] * multiplier
            spare[label] = multiplier / (scale + terms.size[label])
        write_rows(spare, multipliers, first)
        assemble(problem, terms, (p, diagonal, scale), matrix)
        factorise(matrix, n_labels)
        solve_on_simplex(matrix, n_labels, p, adjoint, spare)
        for label in range(n_labels):
            adjoint[label] *= p[label]

        _side_sums(problem, p, q)
        _side_sums(problem, adjoint, response)
        for row in range(n_rows):
            q_plus, q_minus = q[2 * row], q[2 * row + 1]
            a_plus, a_minus = response[2 * row], response[2 * row + 1]
            r, rest, mass = plus[row], minus[row], q_plus + q_minus
            if form == QUADRATIC:
                along = mass * (rest * a_plus - r * a_minus)
                residual = rest * q_plus - r * q_minus
                change = 2.0 * r * rest * (along + residual * (a_plus + a_minus))
            else:
                won, lost = q_plus / mass, q_minus / mass
                _, _, up, down = divergence(s, r, rest, won, lost)
                change = (up * rest + down * r) * (lost * a_plus - won * a_minus)
                if form == RATIO:
                    change /= mass
                elif form == MASS_WEIGHTED:
                    change -= logit_slope(s, r, rest, won, lost) * (a_plus + a_minus)
            result[row] = weight[row] * change
        write_rows(result, gradient, first)

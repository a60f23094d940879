"""Any code and objective: primal-dual Newton over the simplex, and its adjoint.

The barrier −τ·Σ log p is a pseudocount, so τ simply stops falling at the real one.
The RATIO form has valleys that are straight in p, along sums, and others that are
straight in log p, along ratios. So its steps take turns in the two.
"""

import numpy as np

from ..._base.precision import ROUNDING
from ..._jit.compilation import helper, kernel
from ..._jit.elementary import exp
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
from ..constants import (
    LONGEST_LOG_STEP,
    MASS_WEIGHTED,
    MOST_HALVINGS,
    QUADRATIC,
    RATIO,
    SMALLEST_PROBABILITY,
    SUFFICIENT_DECREASE,
    TURN,
)
from .cholesky import allocate_matrix, factorise
from .common import (
    REPORT_SIZE,
    allocate_rows,
    divergence,
    gap_target,
    keep_best,
    logit_slope,
    read_rows,
    softmax,
    start_report,
    total_of,
)
from .problems import SimplexProblem
from .simplex_terms import (
    Terms,
    allocate_terms,
    assemble,
    evaluate,
    side_sums,
    solve_on_simplex,
)


@helper
def measure(
    problem: SimplexProblem, p: LaneArray, terms: Terms, scale: Lanes
) -> tuple[Lanes, Lanes]:
    """Return p·gradient, and the gap, or the KKT residual where there is no gap."""
    _, _, n_labels, form, _, prior = problem
    gradient, size, prior_total = terms.gradient, terms.size, total_of(prior)
    mean = full(0.0)
    for label in range(n_labels):
        mean += p[label] * gradient[label]
    worst, spread = full(0.0), full(0.0)
    for label in range(n_labels):
        slope = gradient[label] - mean + (prior_total - prior[label] / p[label])
        if form == RATIO:
            # Among rare labels a slope is large by nature; judge it by their mass.
            spread += p[label] * max(slope, 0.0)
            slope *= scale / (size[label] + scale)
        worst = max(-slope, worst)
    return mean, worst + spread


@helper
def penalised(fit: Lanes, terms: Terms, prior: np.ndarray, tau: Lanes) -> Lanes:
    """Return the loss with each label's pseudocount raised to at least τ."""
    penalty = full(0.0)
    for label in range(len(prior)):
        penalty -= max(tau, prior[label]) * terms.log_p[label]
    return fit + penalty


@kernel
def solve_simplex(
    values: np.ndarray,
    logits: bool,
    weights: np.ndarray,
    problem: SimplexProblem,
    log_start: np.ndarray,
    tol: float,
    max_iter: int,
    probability: np.ndarray,
    report: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Solve every sample."""
    _, _, n_labels, form, _, prior = problem
    n_rows = values.shape[1]
    rows, terms = allocate_rows(n_rows), allocate_terms(n_rows, n_labels)
    gradient, matrix = terms.gradient, allocate_matrix(n_labels)
    p, trial, step = empty(n_labels), empty(n_labels), empty(n_labels)
    # p times the multiplier of p ≥ 0; on the central path it is the label's barrier.
    product, barrier, spare = empty(n_labels), empty(n_labels), empty(n_labels)
    best, figures = empty(n_labels), empty(REPORT_SIZE)

    for first in range(0, len(values), WIDTH):
        scale = read_rows(values, logits, weights, first, rows) + total_of(prior)
        fill(p, n_labels, 1.0 / n_labels)
        if len(log_start):
            for label in range(n_labels):
                step[label] = read_column(log_start, first, label)
            softmax(step, n_labels, p)
            for label in range(n_labels):
                p[label] = (1.0 - 1e-4) * p[label] + 1e-4 / n_labels
        start_report(n_labels, best, figures)
        fit = evaluate(problem, rows, p, terms)
        running = scale > 0.0
        # A strong barrier would merge the basins that the starts are meant to find.
        tau = scale * ((1e-3 if form == RATIO else 1.0) / n_labels)
        least = scale * ((1e-15 if form == RATIO else 1e-24) / n_labels)

        for iteration in range(max_iter + 1):
            if stop[0]:
                return
            loss = penalised(fit, terms, prior, full(0.0))
            mean, gap = measure(problem, p, terms, scale)
            target = gap_target(tol, scale, n_rows, loss)
            bound = gap if form == RATIO else min(gap, loss)
            converged = bound + ROUNDING * (scale + loss) <= target
            iterate = p, loss, gap, iteration
            keep_best(iterate, (running, converged, scale), n_labels, best, figures)

            in_logs = form == RATIO and iteration // TURN % 2 == 1
            shrink = min(sqrt(gap / scale), 0.1)
            tau = max(min(tau, shrink * gap / n_labels), least)
            total_barrier, excess = full(0.0), full(-np.inf)
            for label in range(n_labels):
                barrier[label] = max(tau, prior[label])
                total_barrier += barrier[label]
                if iteration == 0:
                    product[label] = max(barrier[label], min(gap, scale) / n_labels)
                elif in_logs or (form == RATIO and iteration % TURN == 0):
                    product[label] = barrier[label]
                excess = max(product[label] - 2.0 * max(least, prior[label]), excess)
            # Where a label only just reaches zero, its error is the barrier's root.
            settled = excess <= scale * tol * np.sqrt(tol)
            running = running & ~(converged & settled)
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
            factorise(matrix, n_labels)
            for label in range(n_labels):
                centred = gradient[label] - mean + total_barrier
                step[label] = trial[label] = barrier[label] - p[label] * centred
            solve_on_simplex(matrix, n_labels, p, step, spare)

            descent, steepest, steepest_dual = full(0.0), full(0.0), full(0.0)
            for label in range(n_labels):
                descent += step[label] * trial[label]
                steepest = max(steepest, abs(step[label]) if in_logs else -step[label])
                spare[label] = barrier[label] / product[label] - 1.0 - step[label]
                steepest_dual = max(steepest_dual, -spare[label])
            room = 1.0 - min(max(shrink, 1e-6), 0.01)
            if form == RATIO:
                room = full(LONGEST_LOG_STEP if in_logs else 0.9)
            length = min(room / steepest, 1.0)
            dual_length = min(room / steepest_dual, 1.0)

            merit = penalised(fit, terms, prior, tau)
            for _ in range(MOST_HALVINGS):
                total = full(0.0)
                for label in range(n_labels):
                    move = length * step[label]
                    moved = p[label] * (exp(move) if in_logs else 1.0 + move)
                    trial[label] = max(moved, SMALLEST_PROBABILITY)
                    total += trial[label]
                for label in range(n_labels):
                    trial[label] = where(running, trial[label] / total, p[label])
                fit = evaluate(problem, rows, trial, terms)
                allowed = merit + ROUNDING * (scale + merit)
                too_far = running & ~(
                    penalised(fit, terms, prior, tau)
                    <= allowed - SUFFICIENT_DECREASE * length * descent
                )
                if not any_lane(too_far):
                    break
                length = where(too_far, 0.5 * length, length)
            for label in range(n_labels):
                growth = (1.0 + dual_length * spare[label]) * trial[label] / p[label]
                product[label] = max(product[label] * growth, 1e-3 * barrier[label])
            p, trial = trial, p
        write_rows(best, probability, first)
        write_rows(figures, report, first)


@kernel
def simplex_adjoint(
    values: np.ndarray,
    logits: bool,
    weights: np.ndarray,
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
    n_rows = values.shape[1]
    rows, terms = allocate_rows(n_rows), allocate_terms(n_rows, n_labels)
    plus, minus, weight = rows
    prior_total = total_of(prior)
    matrix, result = allocate_matrix(n_labels), empty(n_rows)
    p, adjoint = empty(n_labels), empty(n_labels)
    diagonal, spare = empty(n_labels), empty(n_labels)
    q, response = empty(2 * n_rows), empty(2 * n_rows)

    for first in range(0, len(values), WIDTH):
        scale = read_rows(values, logits, weights, first, rows) + total_of(prior)
        for label in range(n_labels):
            p[label] = max(read_column(probability, first, label), SMALLEST_PROBABILITY)
            adjoint[label] = read_column(cotangent, first, label)
        evaluate(problem, rows, p, terms)
        mean, _ = measure(problem, p, terms, scale)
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

        side_sums(problem, p, q)
        side_sums(problem, adjoint, response)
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

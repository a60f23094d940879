"""The kernels of :mod:`.pairs`: Newton's method in θ = log p, and its adjoint."""

import numpy as np

from ..._base.precision import EPSILON, ROUNDING
from ..._jit.compilation import helper, kernel
from ..._jit.elementary import log
from ..._jit.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    any_lane,
    empty,
    fill,
    full,
    read_column,
    where,
    write_rows,
)
from . import multipliers_numba as multipliers
from .constants import (
    BREACH,
    FIRST_PENALTY,
    GAP,
    LARGEST_DIFFERENCE,
    LOSS,
    MOST_HALVINGS,
    REPORT_SIZE,
    SUFFICIENT_DECREASE,
)
from .iteration_numba import (
    divergence,
    gap_target,
    keep_best,
    read_rows,
    sigmoids,
    softmax,
    start_report,
    total_of,
)
from .linalg_numba import edge_start, newton_step, step_differences


@helper
def evaluate(problem: tuple, rows: tuple, theta: LaneArray, terms: tuple) -> Lanes:
    """Return the loss at θ, and fill ``terms``: p, each row's slope and curvature."""
    pairs, n_labels, s, prior = problem
    plus, minus, weight = rows
    p, slopes, curvatures = terms
    top, log_total = softmax(theta, n_labels, p)
    loss = full(0.0)
    for label in range(n_labels):
        loss -= prior[label] * ((theta[label] - top) - log_total)
    for row in range(pairs.shape[1]):
        difference = theta[pairs[0, row]] - theta[pairs[1, row]]
        won, lost = sigmoids(difference, LARGEST_DIFFERENCE)
        value, slope, up, down = divergence(s, plus[row], minus[row], won, lost)
        loss += weight[row] * value
        variance = weight[row] * won * lost
        slopes[row] = variance * slope
        curvatures[row] = variance
        if s != 1.0:
            curvatures[row] *= up * lost + down * won + (lost - won) * slope
    return loss


@helper
def build_network(problem: tuple, terms: tuple, network: tuple) -> None:
    """Lay the Hessian out as conductances, and the gradient as flows."""
    pairs, n_labels, _, prior = problem
    p, slopes, curvatures = terms
    conductance, flow = network
    prior_total = total_of(prior)
    for i in range(n_labels):
        for j in range(i):
            conductance[edge_start(i) + j] = prior_total * p[i] * p[j]
            flow[edge_start(i) + j] = prior[j] * p[i] - prior[i] * p[j]
    for row in range(pairs.shape[1]):
        i, j = pairs[0, row], pairs[1, row]
        edge = edge_start(max(i, j)) + min(i, j)
        conductance[edge] += curvatures[row]
        flow[edge] += slopes[row] if i > j else -slopes[row]


@helper
def _mean_log_odds(problem: tuple, rows: tuple, theta: LaneArray) -> None:
    """Start from the log-odds rule, which is exact for consistent complete pairs."""
    pairs, n_labels, _, prior = problem
    plus, minus, weight = rows
    degree = empty(n_labels)
    fill(theta, n_labels, 0.0)
    for label in range(n_labels):
        degree[label] = prior[label]
    for row in range(pairs.shape[1]):
        odds = weight[row] * log(plus[row] / minus[row])
        theta[pairs[0, row]] += odds
        theta[pairs[1, row]] -= odds
        degree[pairs[0, row]] += weight[row]
        degree[pairs[1, row]] += weight[row]
    for label in range(n_labels):
        theta[label] *= (1.0 - 1.0 / n_labels) / degree[label]


@kernel
def solve_pairwise_divergence(
    inputs: tuple,
    until: tuple,
    answer: tuple,
    problem: tuple,
    log_start: np.ndarray,
    widest_step: float,
    limits: tuple | None,
) -> None:
    """Solve every sample; ``problem`` is (pairs, K, s, prior).

    While no two labels move more than 1 apart, Newton's step gives a dual point, and
    for KL its decrement bounds the gap. Otherwise the decrement is the KKT residual.
    Without ``limits``, numba compiles none of their code.
    """
    (_, n_labels, s, prior), n_rows = problem, inputs[0].shape[1]
    (tol, max_iter, stop), (probability, log_shares, report) = until, answer
    rows = empty(n_rows), empty(n_rows), empty(n_rows)
    terms = empty(n_labels), empty(n_rows), empty(n_rows)
    conductance, flow = empty(edge_start(n_labels)), empty(edge_start(n_labels))
    theta, trial, step = empty(n_labels), empty(n_labels), empty(n_labels)
    best, figures = empty(n_labels), empty(REPORT_SIZE)
    if limits is not None:
        dual = multipliers.allocate(limits)

    for first in range(0, len(probability), WIDTH):
        scale = read_rows(inputs, first, rows) + total_of(prior)
        if len(log_start):
            for label in range(n_labels):
                theta[label] = read_column(log_start, first, label)
        else:
            _mean_log_odds(problem, rows, theta)
        start_report(n_labels, best, figures)
        spread, penalty, running = full(1.0), FIRST_PENALTY * scale, scale > 0.0
        if limits is not None:
            fill(dual.multiplier, len(dual.counts), 0.0)
            spread = 1.0 + multipliers.evaluate(dual, theta, n_labels)
        loss = evaluate(problem, rows, theta, terms)

        for iteration in range(max_iter + 1):
            if stop[0]:
                return
            build_network(problem, terms, (conductance, flow))
            if limits is not None:
                multipliers.add_to_network(dual, penalty, conductance, flow)
            descent, longest = newton_step(conductance, flow, n_labels, step)
            low = high = step[0]
            for label in range(n_labels):
                low, high = min(step[label], low), max(step[label], high)
            reach, is_met, merit = max(high - low, longest), running, loss
            gap = where(reach <= 1.0, descent, np.inf)
            if limits is not None:
                by_rows, convex, breach = multipliers.dual_gap(
                    dual, penalty, step, reach, EPSILON * scale
                )
                gap = where(reach <= 1.0, abs(gap) + by_rows, np.inf)
                is_met = breach <= BREACH * spread
                merit += multipliers.merit(dual, penalty)
                # The loss rises on the way in, so the latest iterate is the best.
                figures[LOSS] = where(running, np.inf, figures[LOSS])
            elif s == 1.0:
                gap = min(gap, loss)
            target = gap_target(tol, scale, n_rows, loss)
            converged = is_met & (gap + ROUNDING * (scale + loss) <= target)
            iterate = theta, loss, gap, iteration
            keep_best(iterate, (running, converged, scale), n_labels, best, figures)
            if limits is not None:
                unproven = running & ~(convex & (full(s) == 1.0))
                figures[GAP] = where(unproven, np.nan, figures[GAP])
            # A small gap says little about log p, so carry on until that has settled.
            running = running & ~(converged & (reach <= max(tol, 1e-10)))
            running = running & (loss + descent == loss + descent)
            if iteration == max_iter or not any_lane(running):
                break

            allowed = merit + ROUNDING * (scale * spread + merit)
            length = min(full(1.0), widest_step / (high - low))
            for _ in range(MOST_HALVINGS):
                for label in range(n_labels):
                    moved = theta[label] + length * step[label]
                    trial[label] = where(running, moved, theta[label])
                added = full(0.0)
                if limits is not None:
                    spread = 1.0 + multipliers.evaluate(dual, trial, n_labels)
                    added = multipliers.merit(dual, penalty)
                loss = evaluate(problem, rows, trial, terms)
                too_far = running & ~(
                    loss + added <= allowed - SUFFICIENT_DECREASE * length * descent
                )
                if not any_lane(too_far):
                    break
                length = where(too_far, 0.5 * length, length)
            theta, trial = trial, theta
            if limits is not None:
                penalty = multipliers.advance(
                    dual, penalty, iteration, reach, length, scale
                )
        softmax(best, n_labels, trial)
        write_rows(trial, probability, first)
        write_rows(best, log_shares, first)
        write_rows(figures, report, first)


@kernel
def pairwise_divergence_adjoint(
    inputs: tuple,
    problem: tuple,
    log_shares: np.ndarray,
    cotangent: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Carry a gradient in log p back to the logits, at the optimum ``log_shares``."""
    (pairs, n_labels, s, _), (n, n_rows) = problem, gradient.shape
    rows = plus, minus, weight = empty(n_rows), empty(n_rows), empty(n_rows)
    terms = empty(n_labels), empty(n_rows), empty(n_rows)
    conductance, flow = empty(edge_start(n_labels)), empty(edge_start(n_labels))
    theta, by_log_p, spare = empty(n_labels), empty(n_labels), empty(n_labels)
    p, result = terms[0], empty(n_rows)

    for first in range(0, n, WIDTH):
        read_rows(inputs, first, rows)
        for label in range(n_labels):
            theta[label] = read_column(log_shares, first, label)
            by_log_p[label] = read_column(cotangent, first, label)
        evaluate(problem, rows, theta, terms)
        build_network(problem, terms, (conductance, flow))
        for i in range(n_labels):
            for j in range(i):
                flow[edge_start(i) + j] = by_log_p[j] * p[i] - by_log_p[i] * p[j]
        step_differences(conductance, flow, n_labels, spare)
        for row in range(n_rows):
            i, j = pairs[0, row], pairs[1, row]
            won, lost = sigmoids(theta[i] - theta[j], LARGEST_DIFFERENCE)
            _, _, up, down = divergence(s, plus[row], minus[row], won, lost)
            response = won * lost * (up * minus[row] + down * plus[row])
            moved = flow[edge_start(i) + j] if i > j else -flow[edge_start(j) + i]
            result[row] = weight[row] * response * moved
        write_rows(result, gradient, first)

"""The kernel of :mod:`.one_vs_rest`: a scalar root for each sample."""

import numpy as np

from ..._base.precision import EPSILON, ROUNDING, SMALLEST_PREDICTION
from ..._jit.compilation import helper, kernel
from ..._jit.elementary import log
from ..._jit.lanes import (
    WIDTH,
    LaneMask,
    Lanes,
    any_lane,
    empty,
    full,
    sqrt,
    where,
    write_rows,
)
from .constants import LARGEST_LABEL_LOGIT, MOST_INNER_STEPS, REPORT_SIZE
from .iteration_numba import (
    divergence,
    gap_target,
    keep_best,
    read_rows,
    sigmoids,
    start_report,
    total_of,
)
from .linalg_numba import damped


@helper
def _gain(
    s: float, pseudocount: float, row: tuple, p: Lanes, rest: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Return a label's loss, its gain, and how fast that falls with logit p."""
    plus, minus, weight = row
    value, slope, up, down = divergence(s, plus, minus, p, rest)
    loss, gain = weight * value, -weight * slope
    fall = weight * (up * rest + down * p)
    if pseudocount > 0.0:
        prior = pseudocount / p
        return loss - pseudocount * log(p), gain + prior, fall + prior * rest
    return loss, gain, fall


@helper
def _bracketed_step(x: Lanes, move: Lanes, bracket: tuple) -> tuple[Lanes, tuple]:
    """Take Newton's move if it stays in the bracket and shrinks; else bisect."""
    low, high, last, before = bracket
    low, high = where(move > 0.0, x, low), where(move < 0.0, x, high)
    good = (x + move >= low) & (x + move <= high) & (abs(move) <= 0.5 * before)
    new = where(good, x + move, 0.5 * (low + high))
    return new, (low, high, abs(new - x), last)


@helper
def _logit_at(
    s: float,
    pseudocount: float,
    row: tuple,
    multiplier: Lanes,
    x: Lanes,
    running: LaneMask,
) -> Lanes:
    """Return the logit at which a label's gain is the multiplier, starting from x."""
    plus, minus, weight = row
    if s == 0.0 and pseudocount == 0.0:
        return log(plus / minus) - multiplier / weight
    if s == 1.0:
        # p and 1 − p each solve a quadratic; take the form that does not cancel.
        total = weight + pseudocount
        r = (weight * plus + pseudocount) / total
        rest = max(weight * minus / total, 1e-200)
        level = multiplier / total
        lean = level + rest - r
        root = sqrt(lean * lean + 4.0 * r * rest)
        odds = where(lean > 0.0, 2.0 * r / (root + lean), (root - lean) / (2.0 * rest))
        return log(odds)
    wide = full(LARGEST_LABEL_LOGIT)
    bracket = -wide, wide, 4.0 * wide, 4.0 * wide
    for _ in range(MOST_INNER_STEPS):
        p, rest = sigmoids(x, LARGEST_LABEL_LOGIT)
        _, gain, fall = _gain(s, pseudocount, row, p, rest)
        move = (gain - multiplier) / fall
        noise = 4.0 * EPSILON * (weight + abs(multiplier))
        running = running & (abs(gain - multiplier) > noise)
        new, bracket = _bracketed_step(x, damped(move), bracket)
        x = where(running, new, x)
        running = running & (bracket[2] > 1e-9)
        if not any_lane(running):
            break
    return x


@helper
def _orient(rows: tuple, lone_is_positive: np.ndarray, stand_in: Lanes) -> None:
    """Put each lone label on the +1 side, and give an abstainer what is left over.

    That prediction leaves the optimum where it was, and unlike a weight of zero it
    ties the label's p to the multiplier. ``stand_in`` is its weight.
    """
    plus, minus, weight = rows
    claimed = full(0.0)
    for a in range(len(lone_is_positive)):
        if not lone_is_positive[a]:
            plus[a], minus[a] = minus[a], plus[a]
        claimed += where(weight[a] > 0.0, plus[a], 0.0)
    claimed = min(claimed, 1.0 - SMALLEST_PREDICTION)
    for a in range(len(lone_is_positive)):
        answered = weight[a] > 0.0
        plus[a] = where(answered, plus[a], 1.0 - claimed)
        minus[a] = where(answered, minus[a], max(claimed, SMALLEST_PREDICTION))
        weight[a] = where(answered, weight[a], stand_in)


@kernel
def solve_one_vs_rest(
    inputs: tuple, until: tuple, answer: tuple, problem: tuple
) -> None:
    """Solve every sample; ``problem`` is (lone label, its side is +1, s, its μ)."""
    lone_label, lone_is_positive, s, prior = problem
    (tol, max_iter, _), (probability, _, report) = until, answer
    (n, size), prior_total = probability.shape, total_of(prior)
    rows = plus, minus, weight = empty(size), empty(size), empty(size)
    x, share, complement, p = empty(size), empty(size), empty(size), empty(size)
    best, figures = empty(size), empty(REPORT_SIZE)

    for first in range(0, n, WIDTH):
        scale = read_rows(inputs, first, rows) + prior_total
        low, high, uniform = full(np.inf), full(-np.inf), full(1.0 / size)
        _orient(rows, lone_is_positive, scale * (0.0 if prior_total else 1.0 / size))
        for a in range(size):
            row = plus[a], minus[a], weight[a]
            # Some p is at least uniform and some at most, which brackets λ.
            gain = _gain(s, prior[a], row, uniform, 1.0 - uniform)[1]
            low, high = min(low, gain), max(high, gain)
            x[a] = log(plus[a] / minus[a])
        multiplier = min(max(full(prior_total), low), high)
        bracket = low, high, 4.0 * (high - low), 4.0 * (high - low)
        start_report(size, best, figures)
        running = scale > 0.0
        was_converged = ~running

        for iteration in range(max_iter + 1):
            top, top_row = full(-np.inf), full(0.0)
            for a in range(size):
                row = plus[a], minus[a], weight[a]
                x[a] = _logit_at(s, prior[a], row, multiplier, x[a], running)
                top_row = where(x[a] > top, a, top_row)
                top = max(top, x[a])
            others, others_rate, top_rate = full(0.0), full(0.0), full(0.0)
            for a in range(size):
                share[a], complement[a] = sigmoids(x[a], LARGEST_LABEL_LOGIT)
                row = plus[a], minus[a], weight[a]
                fall = _gain(s, prior[a], row, share[a], complement[a])[2]
                others += where(top_row == a, 0.0, share[a])
                others_rate += where(top_row == a, 0.0, share[a] * complement[a] / fall)
                top_rate += where(top_row == a, share[a] / fall, 0.0)
            top_share, top_complement = sigmoids(top, LARGEST_LABEL_LOGIT)

            inverse = 1.0 / (top_share + others)
            loss, mean, largest = full(0.0), full(0.0), full(-np.inf)
            for a in range(size):
                p[lone_label[a]] = own = share[a] * inverse
                rest = where(top_row == a, others * inverse, 1.0 - own)
                row = plus[a], minus[a], weight[a]
                value, gain, _ = _gain(s, prior[a], row, own, rest)
                loss += value
                mean += own * gain
                largest = max(gain, largest)
            gap = largest - mean
            rounding = ROUNDING * (scale + loss)
            converged = min(gap, loss) + rounding <= gap_target(tol, scale, size, loss)
            iterate = p, loss, gap, iteration
            keep_best(iterate, (running, converged, scale), size, best, figures)

            # Σp = 1, stated in logs so that it keeps its meaning near a vertex.
            excess = log(others / top_complement)
            # One step past the tolerance costs little, and makes log p accurate too.
            settled = was_converged | (abs(excess) <= 16.0 * EPSILON)
            running = running & ~(converged & settled)
            was_converged = converged
            if iteration == max_iter or not any_lane(running):
                break
            move = excess / (others_rate / others + top_rate)
            multiplier, bracket = _bracketed_step(multiplier, move, bracket)
        write_rows(best, probability, first)
        write_rows(figures, report, first)

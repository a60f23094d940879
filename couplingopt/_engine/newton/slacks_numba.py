"""The kernels' form of :mod:`.slacks`."""

from typing import NamedTuple

from ..._base.precision import EPSILON
from ..._jit.compilation import helper
from ..._jit.elementary import log
from ..._jit.lanes import LaneArray, Lanes, empty, full
from .constants import DAMPING, LEAST_FIRST_SLACK
from .linalg_numba import row_start


class RowDuals(NamedTuple):
    """The rows; each one's value, slack and λ; and its own parts of Newton's step."""

    limits: tuple
    value: LaneArray
    slack: LaneArray
    multiplier: LaneArray
    weight: LaneArray
    offset: LaneArray
    change: LaneArray  # of λ
    slack_step: LaneArray  # relative


@helper
def start(limits: tuple, p: LaneArray, tau: Lanes) -> RowDuals:
    """Return the rows' state at the first point."""
    (starts, labels, entries, is_tight), n = limits, len(limits[3])
    steps = empty(n), empty(n), empty(n), empty(n)
    dual = RowDuals(limits, empty(n), empty(n), empty(n), *steps)
    for row in range(n):
        value, size = full(0.0), full(0.0)
        for at in range(starts[row], starts[row + 1]):
            term = entries[at] * p[labels[at]]
            value, size = value + term, size + abs(term)
        slack = max(-value, LEAST_FIRST_SLACK * size)
        dual.slack[row] = full(1.0) if is_tight[row] else slack
        dual.multiplier[row] = full(0.0) if is_tight[row] else tau / slack
    return dual


@helper
def add_multipliers(
    dual: RowDuals, p: LaneArray, gradient: LaneArray, judged: LaneArray
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Add Σ λ·g to ``gradient``, and that and its rounding error to ``judged``.

    Returns Σ|λ·g·p|, the size of that sum's terms, the most that a row is broken, and
    the largest λ·s.
    """
    starts, labels, entries, is_tight = dual.limits
    unused, size, breach, largest = full(0.0), full(0.0), full(0.0), full(0.0)
    for row in range(len(is_tight)):
        value, multiplier = full(0.0), dual.multiplier[row]
        for at in range(starts[row], starts[row + 1]):
            label, term = labels[at], multiplier * entries[at]
            value += entries[at] * p[label]
            size += abs(term) * p[label]
            gradient[label] += term
            judged[label] += term + 2.0 * EPSILON * abs(term)
        dual.value[row] = value
        unused += abs(multiplier * value)
        breach = max(abs(value) if is_tight[row] else value, breach)
        if not is_tight[row]:
            largest = max(multiplier * dual.slack[row], largest)
    return unused, size, breach, largest


@helper
def eliminate(
    dual: RowDuals, p: LaneArray, tau: Lanes, matrix: LaneArray, right: LaneArray
) -> None:
    """Eliminate the slacks and multipliers from Newton's equations."""
    starts, labels, entries, is_tight = dual.limits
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
def recover(
    dual: RowDuals, p: LaneArray, step: LaneArray, tau: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Recover the rows' steps from that of p.

    Returns the merit's linear part and the rows' share of its descent, and the fastest
    relative falls of a slack and of a multiplier.
    """
    starts, labels, entries, is_tight = dual.limits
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


@helper
def log_growth(dual: RowDuals, length: Lanes) -> Lanes:
    """Return how much Σ log s grows, after this much of the step."""
    total = full(0.0)
    for row in range(len(dual.limits[3])):
        total += log(1.0 + length * dual.slack_step[row])
    return total


@helper
def advance(dual: RowDuals, length: Lanes, dual_length: Lanes, tau: Lanes) -> None:
    """Take the step."""
    is_tight = dual.limits[3]
    for row in range(len(is_tight)):
        dual.slack[row] *= 1.0 + length * dual.slack_step[row]
        dual.multiplier[row] += dual_length * dual.change[row]
        if not is_tight[row]:
            floor = 1e-3 * tau / dual.slack[row]
            dual.multiplier[row] = max(dual.multiplier[row], floor)

"""The kernels' form of :mod:`.multipliers`."""

from typing import NamedTuple

import numpy as np

from ..._jit.compilation import helper, inlined
from ..._jit.elementary import exp, log
from ..._jit.lanes import LaneArray, LaneMask, Lanes, empty, full, where
from .constants import LEAST_PENALTY, MOST_PENALTY, PENALTY_KEPT, SHORT_STEP
from .linalg_numba import edge_start


class RowState(NamedTuple):
    """The constraints, what follows from them alone, and their state at θ."""

    limits: tuple
    log_sizes: np.ndarray  # by entry
    counts: np.ndarray  # (R, 2): a row's positive entries, and its negative ones
    c: LaneArray
    slope: LaneArray  # by entry: its share of its sign's total, with that sign
    multiplier: LaneArray
    estimate: LaneArray  # the multiplier after Newton's step


@helper
def allocate(limits: tuple) -> RowState:
    """Make room for the state."""
    starts, _, entries, is_equality = limits
    n_limits, n_entries = len(is_equality), len(entries)
    log_sizes, counts = np.empty(n_entries), np.zeros((n_limits, 2))
    for row in range(n_limits):
        for at in range(starts[row], starts[row + 1]):
            log_sizes[at] = np.log(abs(entries[at]))
            counts[row, int(entries[at] < 0.0)] += 1
    by_row = empty(n_limits), empty(n_limits), empty(n_limits)
    return RowState(limits, log_sizes, counts, by_row[0], empty(n_entries), *by_row[1:])


@helper
def evaluate(rows: RowState, theta: LaneArray, n_labels: int) -> Lanes:
    """Shift θ's largest entry to 0, fill in c and its slopes, and return θ's range."""
    starts, labels, entries, is_equality = rows.limits
    low = high = theta[0]
    for label in range(n_labels):
        low, high = min(theta[label], low), max(theta[label], high)
    for label in range(n_labels):
        theta[label] -= high
    for row in range(len(is_equality)):
        rows.c[row] = 0.0
        for side in range(2):
            sign, top, total = 1.0 - 2.0 * side, full(-np.inf), full(0.0)
            for at in range(starts[row], starts[row + 1]):
                if sign * entries[at] > 0.0:
                    top = max(theta[labels[at]] + rows.log_sizes[at], top)
                    rows.slope[at] = sign
            if rows.counts[row, side] > 1:
                for at in range(starts[row], starts[row + 1]):
                    if sign * entries[at] > 0.0:
                        term = exp(theta[labels[at]] + rows.log_sizes[at] - top)
                        rows.slope[at], total = term, total + term
                for at in range(starts[row], starts[row + 1]):
                    if sign * entries[at] > 0.0:
                        rows.slope[at] *= sign / total
                top += log(total)
            rows.c[row] += sign * top
    return high - low


@inlined
def _force(rows: RowState, row: int, penalty: Lanes) -> tuple[LaneMask, Lanes]:
    """Return whether the penalty acts on a row, and its derivative in c."""
    force = rows.multiplier[row] + penalty * rows.c[row]
    active = force > (-np.inf if rows.limits[3][row] else 0.0)
    return active, where(active, force, 0.0)


@helper
def merit(rows: RowState, penalty: Lanes) -> Lanes:
    """Return what the rows add to the loss."""
    added = full(0.0)
    for row in range(len(rows.counts)):
        multiplier = rows.multiplier[row]
        c = where(_force(rows, row, penalty)[0], rows.c[row], -multiplier / penalty)
        added += c * (multiplier + 0.5 * penalty * c)
    return added


@helper
def add_to_network(
    rows: RowState, penalty: Lanes, conductance: LaneArray, flow: LaneArray
) -> None:
    """Add the Hessian and the gradient of the rows that the penalty acts on."""
    starts, labels, entries, _ = rows.limits
    for row in range(len(rows.counts)):
        active, force = _force(rows, row, penalty)
        weight = where(active, penalty, 0.0)
        for at in range(starts[row], starts[row + 1]):
            signed = force if entries[at] > 0.0 else -force
            for other in range(starts[row], at):
                edge = edge_start(labels[at]) + labels[other]
                both = rows.slope[at] * rows.slope[other]
                if (entries[at] > 0.0) == (entries[other] > 0.0):
                    conductance[edge] += (signed - weight) * both
                else:
                    conductance[edge] -= weight * both
                    flow[edge] -= signed * both


@helper
def dual_gap(
    rows: RowState, penalty: Lanes, step: LaneArray, reach: Lanes, noise: Lanes
) -> tuple[Lanes, LaneMask, Lanes]:
    """Return the rows' part of the gap, if only convex ones take part, and the breach.

    The step moves a row's shares too, which its multiplier must be able to pay for.
    """
    starts, labels, _, is_equality = rows.limits
    gap, convex, breach = full(0.0), full(0.0) == 0.0, full(-np.inf)
    for row in range(len(is_equality)):
        (active, force), along, c = _force(rows, row, penalty), full(0.0), rows.c[row]
        for at in range(starts[row], starts[row + 1]):
            along += rows.slope[at] * step[labels[at]]
        multiplier = force + where(active, penalty * along, 0.0)
        rows.estimate[row] = multiplier if is_equality[row] else max(multiplier, 0.0)
        is_flat = starts[row + 1] - starts[row] == 2
        moved = full(0.0) if is_flat else abs(force) * reach
        size = abs(multiplier) if is_equality[row] else multiplier
        own = abs(multiplier * c) + moved * moved / max(size, moved + noise)
        gap += where(size >= moved - noise, own, np.inf)
        opposed = where(multiplier > 0.0, rows.counts[row, 1], rows.counts[row, 0])
        convex = convex & ((opposed == 1.0) | (size <= noise))
        breach = max(abs(c) if is_equality[row] else c, breach)
    return gap, convex, breach


@helper
def advance(
    rows: RowState,
    penalty: Lanes,
    iteration: int,
    reach: Lanes,
    length: Lanes,
    scale: Lanes,
) -> Lanes:
    """Take Newton's multipliers after a short, full step; return the new penalty."""
    short = (reach <= SHORT_STEP) & (length == 1.0)
    for row in range(len(rows.counts)):
        rows.multiplier[row] = where(short, rows.estimate[row], rows.multiplier[row])
    wanted = LEAST_PENALTY * (iteration + 2) / min(reach, 1.0)
    return max(min(wanted, MOST_PENALTY) * scale, PENALTY_KEPT * penalty)

"""The kernels' parts of an iteration: the data, the divergence, the best iterate.

Every kernel takes ``inputs``: the values (n, M), whether they are logits, the weights
(n or 1, M), and whether those are all 1. None is NaN. One that solves then takes
``until``: ``tol``, ``max_iter`` and a flag that tells it to stop. It fills ``answer``:
p (n, K), the log shares if it works in logs, and a report (n, 4), whose columns are the
loss, the gap, the iterations and whether the sample converged.
"""

import numpy as np

from ..._base.precision import (
    LARGEST_LOGIT,
    ROUNDING,
    SMALLEST_PREDICTION,
    TOLERANCE_FLOOR,
)
from ..._jit.compilation import helper, inlined
from ..._jit.elementary import exp, expm1, log
from ..._jit.lanes import LaneArray, LaneMask, Lanes, full, read_column, where
from .constants import CONVERGED, GAP, LOSS, N_ITER


@inlined
def sigmoids(logit: Lanes, limit: float) -> tuple[Lanes, Lanes]:
    """Return σ(z) and σ(−z), both to full relative accuracy, with |z| limited."""
    odds = exp(-min(abs(logit), limit))
    larger = 1.0 / (1.0 + odds)
    smaller = odds * larger
    return where(logit < 0.0, smaller, larger), where(logit < 0.0, larger, smaller)


@inlined
def read_prediction(
    values: np.ndarray, logits: bool, first: int, row: int
) -> tuple[Lanes, Lanes]:
    """Return one classifier's clipped r and 1 − r."""
    value = read_column(values, first, row)
    if logits:
        return sigmoids(value, LARGEST_LOGIT)
    value = min(max(value, SMALLEST_PREDICTION), 1.0 - SMALLEST_PREDICTION)
    return value, 1.0 - value


@helper
def read_rows(inputs: tuple, first: int, rows: tuple) -> Lanes:
    """Fill ``rows`` with a block's r, 1 − r and weights; return the weights' sum."""
    values, logits, weights, _ = inputs
    plus, minus, weight = rows
    total = full(0.0)
    for row in range(values.shape[1]):
        plus[row], minus[row] = read_prediction(values, logits, first, row)
        weight[row] = read_column(weights, first, row)
        total += weight[row]
    return total


@inlined
def _box_cox(power: float, log_ratio: Lanes) -> Lanes:
    return log_ratio if power == 0.0 else expm1(power * log_ratio) * (1.0 / power)


@inlined
def divergence(
    s: float, plus: Lanes, minus: Lanes, rho_plus: Lanes, rho_minus: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return D_α[r; ρ], its slope in ρ, and (r/ρ)ˢ for each side; s = (1 − α)/2."""
    up, down = plus / rho_plus, minus / rho_minus
    log_up, log_down = log(up), log(down)
    if s == 1.0:
        return plus * log_up + minus * log_down, down - up, up, down
    rise, fall = _box_cox(s, log_up), _box_cox(s, log_down)
    t = 1.0 - s
    # Two forms of one sum; each divides by a number that is at least a half.
    if s <= 0.5:
        value = (rho_plus * rise + rho_minus * fall) * (-1.0 / t)
    else:
        value = (plus * _box_cox(t, -log_up) + minus * _box_cox(t, -log_down)) / -s
    # A fused multiply-add can take a vanishing power below zero.
    return value, fall - rise, max(1.0 + s * rise, 0.0), max(1.0 + s * fall, 0.0)


@helper
def logit_slope(
    s: float, plus: Lanes, minus: Lanes, rho_plus: Lanes, rho_minus: Lanes
) -> Lanes:
    """Return the derivative of D_α[r; ρ] in logit r."""
    rise = _box_cox(1.0 - s, log(rho_plus / plus))
    return plus * minus * (_box_cox(1.0 - s, log(rho_minus / minus)) - rise)


@inlined
def gap_target(tol: float, scale: Lanes, n_rows: int, loss: Lanes) -> Lanes:
    """Return the gap to reach: ``tol``, less for small weights, above rounding."""
    return max(tol * min(scale / n_rows, 1.0), TOLERANCE_FLOOR * (scale + loss))


@helper
def keep_best(
    iterate: tuple, state: tuple, n_labels: int, best: LaneArray, report: LaneArray
) -> None:
    """Record an iterate in the lanes still running, unless an earlier one was better.

    ``iterate`` is (p, loss, gap, iteration) and ``state`` is (running, converged,
    scale). So a solve that is cut short never gets worse with more iterations.
    """
    p, loss, gap, iteration = iterate
    running, converged, scale = state
    rounding = ROUNDING * (scale + abs(loss))
    # A proven iterate gives way to an unproven one only for a real gain.
    margin = where(report[CONVERGED] > 0.0, -rounding, rounding)
    keep: LaneMask = running & (converged | (loss <= report[LOSS] + margin))
    for label in range(n_labels):
        best[label] = where(keep, p[label], best[label])
    loss = max(loss, 0.0)
    report[LOSS] = where(keep, loss, report[LOSS])
    report[GAP] = where(keep, min(loss, max(gap, 0.0)) + rounding, report[GAP])
    report[CONVERGED] = where(keep, where(converged, 1.0, 0.0), report[CONVERGED])
    report[N_ITER] = where(running, iteration, report[N_ITER])


@helper
def start_report(n_labels: int, best: LaneArray, report: LaneArray) -> None:
    """Forget the previous block's best iterate."""
    for label in range(n_labels):
        best[label] = np.nan
    report[LOSS] = report[GAP] = np.inf
    report[N_ITER] = report[CONVERGED] = 0.0


@helper
def softmax(theta: LaneArray, n_labels: int, p: LaneArray) -> tuple[Lanes, Lanes]:
    """Fill p with the softmax of θ; return a and b such that log p = (θ − a) − b."""
    top = theta[0]
    for label in range(n_labels):
        top = max(top, theta[label])
    total = full(0.0)
    for label in range(n_labels):
        p[label] = exp(theta[label] - top)
        total += p[label]
    for label in range(n_labels):
        p[label] /= total
    return top, log(total)


@inlined
def total_of(prior: np.ndarray) -> float:
    """Return the sum of the pseudocounts."""
    total = 0.0
    for label in range(len(prior)):
        total += prior[label]
    return total

"""α-divergences on one-vs-rest: a scalar root, in time linear in the labels.

At the optimum each label's marginal gain h(p) = −w·D′(p) + μ/p equals one multiplier
λ. The gain falls as p rises, so λ gives every p, and Σp = 1 gives λ. Labels are held
as logits, which keeps p accurate near 0 and near 1.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Mask, frozen
from ..._base.precision import EPSILON, ROUNDING, SMALLEST_PREDICTION, gap_target
from ..batch import Batch
from ..solver import Adjoint, Settings, Solution
from .constants import LARGEST_LABEL_LOGIT, MOST_INNER_STEPS
from .iteration import Observations, Progress, divergence, read, sigmoids, take
from .linalg import damped
from .method import NewtonMethod, solve_by_kernel
from .simplex import SimplexNewton


@dataclass
class OneVsRestNewton(NewtonMethod):
    """The method for a divergence; it leaves hard samples to the ``general`` one."""

    general: SimplexNewton

    task = "one_vs_rest"
    forms_hessian = False

    def _prior_by_row(self) -> Floats:
        return self.general.prior[self.general.structure.lone_label]

    def too_hard_to_differentiate(
        self, batch: Batch
    ) -> tuple[Mask, NewtonMethod] | None:
        """Find the samples in which a label just gets what is left over."""
        if batch.is_unweighted:
            return None
        free = ((batch.weights == 0) & (self._prior_by_row() == 0)).any(axis=1)
        return (np.broadcast_to(free, len(batch)), self.general) if free.any() else None

    def too_hard_to_solve(self, batch: Batch) -> tuple[Mask, NewtonMethod] | None:
        """Find those of them where other labels have a prior, so no stand-in serves."""
        if not self.general.prior.any():
            return None
        return self.too_hard_to_differentiate(batch)

    def solve_numpy(self, batch: Batch, settings: Settings) -> Solution:
        n, size, lone = len(batch), batch.structure.n_labels, batch.structure.lone_label
        s, prior, progress = self.general.s, self._prior_by_row(), Progress(n, size)
        data = _with_stand_ins(_oriented(batch, prior), prior)
        # Some p is at least uniform and some at most, which brackets λ.
        uniform = np.empty(data.r.shape)
        uniform[:, 0], uniform[:, 1] = 1.0 / size, 1.0 - 1.0 / size
        gain = _gain(s, prior, data, uniform).gain
        low, high = gain.min(axis=1), gain.max(axis=1)
        first = np.minimum(np.maximum(prior.sum(), low), high)
        width = 4.0 * (high - low)
        bracket = _Bracket(first, low, high, width, width)
        x, was_converged = np.log(data.r[:, 0] / data.r[:, 1]), np.zeros(n, dtype=bool)

        for iteration in range(settings.max_iter + 1):
            x = _logits_at(s, prior, data, bracket.x[:, None], x)
            top = np.arange(len(x)), x.argmax(axis=1)
            sides = sigmoids(x, LARGEST_LABEL_LOGIT)
            share, complement = sides[:, 0], sides[:, 1]
            rate = share / _gain(s, prior, data, sides).fall
            rest, rest_rate = share.copy(), rate * complement
            rest[top] = rest_rate[top] = 0.0
            others = rest.sum(axis=1)
            # Σp = 1, stated in logs so that it keeps its meaning near a vertex.
            excess = np.log(others / complement[top])
            move = excess / (rest_rate.sum(axis=1) / others + rate[top])

            total = share[top] + others
            share /= total[:, None]
            np.subtract(1.0, share, out=complement)
            complement[top] = others / total
            by_label, gain, _ = _gain(s, prior, data, sides)
            loss, scale = by_label.sum(axis=1), data.scale
            gap = gain.max(axis=1) - (share * gain).sum(axis=1)
            target = gap_target(settings.tol, scale, size, loss)
            converged = np.minimum(gap, loss) + ROUNDING * (scale + loss) <= target
            progress.record(iteration, share, loss, gap, converged, scale)

            # One step past the tolerance costs little, and makes log p accurate too.
            going = ~(converged & (was_converged | (np.abs(excess) <= 16.0 * EPSILON)))
            if iteration == settings.max_iter or not going.any():
                break
            bracket, was_converged = bracket.moved(move), converged
            if not going.all():
                progress.retain(going)
                data, bracket = take(data, going), take(bracket, going)
                x, was_converged = x[going], was_converged[going]
        solution = progress.best
        solution.probability = solution.probability.take(np.argsort(lone), axis=1)
        return solution

    def solve_numba(self, batch: Batch, settings: Settings) -> Solution:
        from .one_vs_rest_numba import solve_one_vs_rest

        lone = batch.structure.lone_label, batch.structure.lone_is_positive
        problem = *lone, self.general.s, frozen(self._prior_by_row())
        return solve_by_kernel(solve_one_vs_rest, batch, settings, problem)

    def adjoint_numpy(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        """Differentiate "every label's gain is λ, and Σp = 1", in O(K).

        At α = 1 this is Ikeda's eqs. (7) and (8):
        (1 − p_y)(δ_yb − v_b/Σv), v = p(1 − p).
        """
        structure, s, prior = batch.structure, self.general.s, self._prior_by_row()
        sides, w, _ = _oriented(batch, prior)
        r, rest = sides[:, 0], sides[:, 1]
        p, cotangent = (x.take(structure.lone_label, axis=1) for x in (p, cotangent))
        # 1 − p has lost its digits where p is near 1; the other labels still hold them.
        is_top = np.arange(p.shape[1]) == p.argmax(axis=1)[:, None]
        others = np.where(
            is_top, np.where(is_top, 0, p).sum(axis=1, keepdims=True), 1 - p
        )
        up, down = (r / p) ** s, (rest / others) ** s
        log_response = 1 / (w * (up + down * p / others) + prior / p)
        direct, v = log_response * cotangent, log_response * p
        # Summing over the other labels avoids cancelling against the largest v.
        is_top = np.arange(p.shape[1]) == v.argmax(axis=1)[:, None]
        v_sum = v.sum(axis=1, keepdims=True)
        direct_sum = direct.sum(axis=1, keepdims=True)
        shift = direct - v * direct_sum / v_sum
        shift = np.where(
            is_top, -np.where(is_top, 0, shift).sum(axis=1, keepdims=True), shift
        )
        signs = np.where(structure.lone_is_positive, 1, -1)
        gradient = signs * w * (up * rest + down * r) * shift
        return Adjoint(gradient, np.zeros(p.shape, dtype=bool))


class _Gain(NamedTuple):
    """Each label's loss, its marginal gain, and how fast that falls with logit p."""

    loss: Floats
    gain: Floats
    fall: Floats


class _Bracket(NamedTuple):
    """A point, bounds on the root, and the lengths of the last two moves."""

    x: Floats
    low: Floats
    high: Floats
    last: Floats
    before: Floats

    def moved(self, move: Floats) -> "_Bracket":
        """Take Newton's move if it stays in the bracket and shrinks; else bisect."""
        x, new = self.x, self.x + move
        low, high = np.where(move > 0, x, self.low), np.where(move < 0, x, self.high)
        good = (new >= low) & (new <= high) & (np.abs(move) <= 0.5 * self.before)
        new = np.where(good, new, 0.5 * (low + high))
        return _Bracket(new, low, high, np.abs(new - x), self.last)


def _gain(s: float, prior: Floats, data: Observations, sides: Floats) -> _Gain:
    """Evaluate the labels at p and 1 − p, given as (n, 2, K)."""
    p, rest, w = sides[:, 0], sides[:, 1], data.w
    value, slope, up, down = divergence(s, data.r, sides)
    loss, gain, fall = w * value, -w * slope, w * (up * rest + down * p)
    if not prior.any():
        return _Gain(loss, gain, fall)
    extra = prior / p
    return _Gain(loss - prior * np.log(sides)[:, 0], gain + extra, fall + extra * rest)


def _logits_at(
    s: float, prior: Floats, data: Observations, multiplier: Floats, x: Floats
) -> Floats:
    """Return the logits at which the gains equal the multiplier, starting from x."""
    plus, minus, w = data.r[:, 0], data.r[:, 1], data.w
    if s == 0.0 and not prior.any():
        return np.log(plus / minus) - multiplier / w
    if s == 1.0:
        # p and 1 − p each solve a quadratic; take the form that does not cancel.
        total = w + prior
        r, rest = (w * plus + prior) / total, np.maximum(w * minus / total, 1e-200)
        lean = multiplier / total + rest - r
        root = np.sqrt(lean * lean + 4.0 * r * rest)
        odds = np.where(lean > 0, 2.0 * r / (root + lean), (root - lean) / (2.0 * rest))
        return np.log(odds)
    wide = np.full(x.shape, LARGEST_LABEL_LOGIT)
    bracket = _Bracket(x, -wide, wide, 4.0 * wide, 4.0 * wide)
    noise, running = 4.0 * EPSILON * (w + np.abs(multiplier)), np.ones(x.shape, bool)
    for _ in range(MOST_INNER_STEPS):
        _, gain, fall = _gain(s, prior, data, sigmoids(x, LARGEST_LABEL_LOGIT))
        running &= np.abs(gain - multiplier) > noise
        bracket = bracket.moved(damped((gain - multiplier) / fall))
        x = np.where(running, bracket.x, x)
        running &= bracket.last > 1e-9
        if not running.any():
            break
    return x


def _oriented(batch: Batch, prior: Floats) -> Observations:
    """Put each lone label on the +1 side."""
    data = read(batch, prior)
    is_positive = batch.structure.lone_is_positive
    if is_positive.all():
        return data
    return data._replace(r=np.where(is_positive, data.r, data.r[:, ::-1]).copy())


def _with_stand_ins(data: Observations, prior: Floats) -> Observations:
    """Let an abstainer predict what is left over.

    That leaves the optimum where it was, and unlike a weight of zero it ties the
    label's p to the multiplier. A prior does so by itself.
    """
    answered = data.w > 0
    if prior.any() or answered.all():
        return data
    claimed = np.where(answered, data.r[:, 0], 0.0).sum(axis=1, keepdims=True)
    claimed = np.minimum(claimed, 1.0 - SMALLEST_PREDICTION)
    left = np.stack([1.0 - claimed, np.maximum(claimed, SMALLEST_PREDICTION)], axis=1)
    w = np.where(answered, data.w, data.scale[:, None] / answered.shape[1])
    return Observations(np.where(answered[:, None], data.r, left), w, data.scale)

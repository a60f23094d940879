"""Any code and objective: primal-dual Newton over the simplex, and its adjoint.

The barrier −τ·Σ log p is a pseudocount, so τ simply stops falling at the real one.
The RATIO form has valleys that are straight in p, along sums, and others that are
straight in log p, along ratios. So its steps take turns in the two, unless constraints
keep them straight in p.

A row depends on p through the sums over its sides alone, so its Hessian has three
distinct entries: one within each side, and one across.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..._base.arrays import Floats, Selection, frozen
from ..._base.precision import EPSILON, ROUNDING, gap_target
from ..._codes.structure import Structure
from ..batch import Batch
from ..solver import Adjoint, Settings, Solution
from .constants import (
    BREACH,
    FULL,
    LONGEST_LOG_STEP,
    MASS_WEIGHTED,
    QUADRATIC,
    RATIO,
    SMALLEST_PROBABILITY,
    TURN,
    LinearRows,
    SimplexProblem,
)
from .iteration import (
    Observations,
    Progress,
    backtrack,
    divergence,
    logit_slope,
    read,
    softmax,
    take,
)
from .linalg import solve_symmetric
from .method import NewtonMethod, kernel_inputs, solve_by_kernel
from .slacks import Slacks

# A multiplier of p ≥ 0 past this share of the weights is no rounding error.
_BINDING = 1e-9
# BLAS multiplies this many times as fast as a sparse product does.
_DENSE_ADVANTAGE = 16


class SimplexPoint(NamedTuple):
    """p (n, K), and the loss without its prior and its derivatives there."""

    p: Floats
    fit: Floats
    gradient: Floats
    size: Floats  # the natural size of each label's slope, in the RATIO form
    within: Floats  # (n, 2, M)
    across: Floats  # (n, M)


class _CentralPath(NamedTuple):
    """Where the samples are on the way down the central path."""

    tau: Floats  # (n, 1)
    # p times the multiplier of p ≥ 0; on the path it equals the label's barrier.
    product: Floats
    shrink: Floats  # (n, 1)


@dataclass
class SimplexNewton(NewtonMethod):
    """The method for a loss of this form, with s = (1 − α)/2 and each label's μ."""

    structure: Structure
    form: int
    s: float
    prior: Floats
    limits: LinearRows | None = None  # for solving only
    task: str = "simplex"

    @property
    def _is_bounded(self) -> bool:
        """Whether p ≥ 0 can bind. On pairs the quadratic p is positive by itself."""
        return not (self.form == QUADRATIC and self.structure.is_pairwise)

    def evaluate(self, data: Observations, p: Floats) -> SimplexPoint:
        """Return the terms at p."""
        structure = self.structure
        q, w, size = structure.side_sums(p), data.w, np.zeros(p.shape)
        if self.form == QUADRATIC:
            factor = _opposed(data.r)
            residual = (factor * q).sum(axis=1)
            fit, slope = w * residual * residual, (2.0 * w * residual)[:, None] * factor
            within = (2.0 * w)[:, None] * factor * factor
            across = 2.0 * w * factor[:, 0] * factor[:, 1]
        elif self.form == FULL:
            value, by_rho, up, down = divergence(self.s, data.r, q)
            fit, slope = w * value, (w * by_rho)[:, None] * _opposed(q)
            within = w[:, None] * np.stack([up, down], axis=1) / q
            across = np.zeros(w.shape)
        else:
            mass = q[:, 0] + q[:, 1]
            rho = q / mass[:, None]
            value, by_rho, up, down = divergence(self.s, data.r, rho)
            fit, factor = w * value, _opposed(rho)
            if self.form == RATIO:
                w = w / mass
            slope = (w * by_rho)[:, None] * factor
            curvature = w / mass * (up / rho[:, 0] + down / rho[:, 1])
            root = np.sqrt(curvature)[:, None] * factor
            within, across = root * root, root[:, 0] * root[:, 1]
            if self.form == RATIO:
                per_mass = slope / mass[:, None]
                within -= 2.0 * per_mass
                across -= per_mass[:, 0] + per_mass[:, 1]
                size = structure.label_sums(np.stack([w, w], axis=1))
            else:
                slope += fit[:, None]
                fit *= mass
        gradient = structure.label_sums(slope)
        return SimplexPoint(p, fit.sum(axis=1), gradient, size, within, across)

    def hessian(self, point: SimplexPoint, diagonal: Floats, scale: Floats) -> Floats:
        """Form the Hessian for relative steps dp/p, with ``diagonal`` added.

        The Hessian can be singular along p, so scale·ppᵀ is added, which no step within
        the simplex feels.
        """
        p, size = point.p, self.structure.n_labels
        matrix = _spreader(self.structure)(point.within, point.across)
        matrix += scale[:, None, None]
        matrix *= p[:, :, None] * p[:, None, :]
        own = matrix.reshape(len(p), -1)[:, :: size + 1]
        own *= 1.0 + (size + 4) * EPSILON
        own += diagonal
        return matrix

    def _gap(self, point: SimplexPoint, gradient: Floats, scale: Floats) -> Floats:
        """Return the gap, or the KKT residual where there is no gap."""
        slope = centred(point.p, gradient) + (self.prior.sum() - self.prior / point.p)
        if self.form != RATIO:
            return np.maximum(-slope.min(axis=1), 0.0)
        # Among rare labels a slope is large by nature; judge it by their mass.
        spread = (point.p * np.maximum(slope, 0.0)).sum(axis=1)
        slope *= scale[:, None] / (point.size + scale[:, None])
        return np.maximum(-slope.min(axis=1), 0.0) + spread

    def _start(self, batch: Batch) -> Floats:
        """Return points (n or 1, K) that are strictly inside."""
        size = self.structure.n_labels
        if self.limits:
            return self.limits.inside(batch.log_start)
        if batch.log_start is None:
            return np.full((1, size), 1.0 / size)
        p = softmax(np.ascontiguousarray(batch.log_start))
        return (1.0 - 1e-4) * p + 1e-4 / size

    def _barriers(self) -> tuple[int, float, float]:
        """Return their count, and the first and least τ as shares of the scale."""
        count, limits = self.structure.n_labels, self.limits
        count += int((~limits.is_equality).sum()) if limits else 0
        # A strong barrier would merge the basins that the starts are meant to find.
        if self.form == RATIO:
            return count, 1e-3 / count, (1e-16 if limits else 1e-15) / count
        return count, (0.1 if limits else 1.0) / count, 1e-24 / count

    def solve_numpy(self, batch: Batch, settings: Settings) -> Solution:
        structure, tol, is_ratio = self.structure, settings.tol, self.form == RATIO
        shape = len(batch), structure.n_labels
        data, progress = read(batch, self.prior), Progress(*shape)
        point = self.evaluate(data, np.full(shape, self._start(batch)))
        count, first_tau, least_tau = self._barriers()
        tau = data.scale[:, None] * first_tau
        product = np.maximum(tau, self.prior)
        slacks = self.limits and Slacks(self.limits, point.p, tau)

        for iteration in range(settings.max_iter + 1):
            scale, value = data.scale, penalised(point, self.prior)
            judged, (unused, size, breach, largest) = point.gradient, np.zeros((4, 1))
            if slacks:
                judged, unused, size, breach, largest = slacks.add_multipliers(
                    point.p, point.gradient
                )
            gap = self._gap(point, judged, scale) + unused
            target = gap_target(tol, scale, structure.n_classifiers, value + size)
            bound = gap if is_ratio else np.minimum(gap, value)
            converged = bound + ROUNDING * (scale + value) <= target
            converged &= breach <= BREACH
            progress.record(iteration, point.p, value, gap, converged, scale)

            takes_turns = is_ratio and not slacks
            in_logs = takes_turns and iteration // TURN % 2 == 1
            scale, gap = scale[:, None], gap[:, None]
            shrink, least = np.minimum(np.sqrt(gap / scale), 0.1), scale * least_tau
            tau = np.maximum(np.fmin(tau, shrink * gap / count), least)
            if iteration == 0 and not slacks:
                product = np.maximum(
                    np.maximum(tau, self.prior), np.minimum(gap, scale) / count
                )
            elif in_logs or (takes_turns and iteration % TURN == 0):
                product = np.maximum(tau, self.prior)
            # Where a bound only just binds, the error in p is the barrier's root.
            slight = scale * tol**1.5
            settled = (product <= 2.0 * np.maximum(least, self.prior) + slight).all(1)
            settled &= largest <= (2.0 * least + slight)[:, 0]
            going = ~(converged & settled) & ~np.isnan(value)
            if iteration == settings.max_iter or not going.any():
                break
            path = _CentralPath(tau, product, shrink)
            if not going.all():
                progress.retain(going)
                data, point = take(data, going), take(point, going)
                path = take(path, going)
                if slacks:
                    slacks.retain(going)
            point, product = self._step(data, point, path, slacks, in_logs)
            tau = path.tau
        return progress.best

    def _step(
        self,
        data: Observations,
        point: SimplexPoint,
        path: _CentralPath,
        slacks: Slacks | None,
        in_logs: bool,
    ) -> tuple[SimplexPoint, Floats]:
        """Return the next point, and the next products of p and its multipliers."""
        p, (tau, product, shrink) = point.p, path
        barrier = np.maximum(tau, self.prior)
        total = barrier.sum(axis=1, keepdims=True)
        if in_logs:
            # The Hessian in log p. The barrier's share stops a label that has sunk too
            # far from asking for a huge step, and vanishes on the path.
            slope = p * (point.gradient + total)
            product = slope + np.minimum(np.maximum(barrier - slope, 0.0), barrier)
        matrix = self.hessian(point, product, data.scale)
        downhill = barrier - p * (centred(p, point.gradient) + total)
        right = downhill + slacks.eliminate(p, tau, matrix) if slacks else downhill
        step = solve_on_simplex(matrix, p, right)
        dual_step = barrier / product - 1.0 - step
        descent = (step * downhill).sum(axis=1)

        room: Floats | float = 1.0 - np.minimum(np.maximum(shrink, 1e-6), 0.01)
        if self.form == RATIO:
            room = LONGEST_LOG_STEP if in_logs else 0.9
        length = longest_step(np.abs(step) if in_logs else -step, room)
        dual_length = longest_step(-dual_step, room)
        if slacks:
            by_rows, slack_step, multiplier_step = slacks.recover(step, tau)
            descent += by_rows
            length = np.minimum(length, longest_step(-slack_step, room))
            dual_length = np.minimum(dual_length, longest_step(-multiplier_step, room))

        def attempt(rows: Selection, length: Floats) -> tuple[Floats, SimplexPoint]:
            move = length[:, None] * step[rows]
            moved = p[rows] * (np.exp(move) if in_logs else 1.0 + move)
            moved = np.maximum(moved, SMALLEST_PROBABILITY)
            moved /= moved.sum(axis=1, keepdims=True)
            reached = self.evaluate(take(data, rows), moved)
            by_rows = slacks.merit(rows, length, tau) if slacks else 0.0
            return penalised(reached, barrier[rows]) + by_rows, reached

        merit = penalised(point, barrier)
        point = backtrack(attempt, length[:, 0], merit, descent, data.scale)
        if slacks:
            slacks.advance(length, dual_length, tau)
        growth = (1.0 + dual_length * dual_step) * point.p / p
        return point, np.maximum(product * growth, 1e-3 * barrier)

    def adjoint_numpy(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        data, p = read(batch, self.prior), np.maximum(p, SMALLEST_PROBABILITY)
        point = self.evaluate(data, p)
        multiplier = np.maximum(centred(p, point.gradient) + self.prior.sum(), 0.0)
        multiplier *= self._is_bounded & (self.prior == 0)
        matrix = self.hessian(point, self.prior + p * multiplier, data.scale)
        step = solve_on_simplex(matrix, p, cotangent)
        relative = multiplier / (data.scale[:, None] + point.size)
        gradient = self.logit_response(data, p, step)
        return Adjoint(gradient, relative > np.maximum(_BINDING, p))

    def logit_response(self, data: Observations, p: Floats, step: Floats) -> Floats:
        """Return how each logit changes the fall of the loss along a relative step."""
        response = self.structure.side_sums(p * step)
        q, r, rest = self.structure.side_sums(p), data.r[:, 0], data.r[:, 1]
        a_plus, a_minus, mass = response[:, 0], response[:, 1], q[:, 0] + q[:, 1]
        if self.form == QUADRATIC:
            along = mass * (rest * a_plus - r * a_minus)
            residual = rest * q[:, 0] - r * q[:, 1]
            change = 2.0 * r * rest * (along + residual * (a_plus + a_minus))
        else:
            rho = q / mass[:, None]
            _, _, up, down = divergence(self.s, data.r, rho)
            change = (up * rest + down * r) * (rho[:, 1] * a_plus - rho[:, 0] * a_minus)
            if self.form == RATIO:
                change /= mass
            elif self.form == MASS_WEIGHTED:
                change -= logit_slope(self.s, data.r, rho) * (a_plus + a_minus)
        return data.w * change

    def for_kernels(self) -> SimplexProblem:
        """Describe the loss and the code to the kernels."""
        (starts, labels), size = self.structure.members, self.structure.n_labels
        return SimplexProblem(
            starts, labels, size, self.form, self.s, frozen(self.prior)
        )

    def solve_numba(self, batch: Batch, settings: Settings) -> Solution:
        from .simplex_numba import solve_simplex

        problem = self.for_kernels(), self._barriers(), frozen(self._start(batch))
        limits = self.limits and self.limits.for_kernels()
        return solve_by_kernel(
            solve_simplex, batch, settings, *problem, limits, can_stop=True
        )

    def adjoint_numba(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        from .simplex_numba import simplex_adjoint

        gradient, multiplier = np.empty(batch.values.shape), np.empty(p.shape)
        problem = kernel_inputs(batch), self.for_kernels(), self._is_bounded
        simplex_adjoint(*problem, frozen(p), frozen(cotangent), gradient, multiplier)
        return Adjoint(gradient, multiplier > np.maximum(_BINDING, p))


def centred(p: Floats, gradient: Floats) -> Floats:
    """Return the gradient within the simplex."""
    return gradient - (p * gradient).sum(axis=1, keepdims=True)


def penalised(point: SimplexPoint, counts: Floats) -> Floats:
    """Return the loss with these pseudocounts."""
    return point.fit - (counts * np.log(point.p)).sum(axis=1)


def longest_step(rate: Floats, room: Floats | float) -> Floats:
    """Return the (n, 1) length, at most 1, at which the fastest rate fills the room."""
    return room / np.maximum(np.fmax.reduce(rate, 1, keepdims=True, initial=0.0), room)


def solve_on_simplex(matrix: Floats, p: Floats, right: Floats) -> Floats:
    """Return the solution d for which p·d = 0."""
    both = solve_symmetric(matrix, np.stack([right, p], axis=2))
    free, unit = both[:, :, 0], both[:, :, 1]
    multiplier = (p * free).sum(axis=1) / (p * unit).sum(axis=1)
    return free - multiplier[:, None] * unit


def _opposed(sides: Floats) -> Floats:
    """Turn (a, b) into (b, −a): the gradient of b·q⁺ − a·q⁻."""
    opposed = np.empty(sides.shape)
    opposed[:, 0] = sides[:, 1]
    np.negative(sides[:, 0], out=opposed[:, 1])
    return opposed


def _pairs_of_members(
    left: sparse.csr_array, right: sparse.csr_array
) -> sparse.csr_array:
    """Return the (K², rows) indicator of a label of ``left`` with one of ``right``."""
    n_rows, size = left.shape
    row = np.repeat(np.arange(n_rows), np.diff(left.indptr))
    partners = right[row]
    entry = np.repeat(np.arange(len(row)), np.diff(partners.indptr))
    places = left.indices[entry].astype(np.intp) * size + partners.indices
    return sparse.csr_array(
        (np.ones(len(entry)), (places, row[entry])), shape=(size * size, n_rows)
    )


@lru_cache(maxsize=4)
def _spreader(structure: Structure) -> Callable[[Floats, Floats], Floats]:
    """Return the function that adds the rows' three entries into (n, K, K) tables."""
    sides, n_rows, size = structure.sides, structure.n_classifiers, structure.n_labels
    others = sides[np.roll(np.arange(2 * n_rows), n_rows)]
    members = np.diff(sides.indptr).reshape(2, -1).sum(axis=0).astype(float)
    if _DENSE_ADVANTAGE * (members @ members) < 2 * n_rows * size * size:
        blocks = [_pairs_of_members(sides, right) for right in (sides, others)]
        operator = sparse.hstack(blocks, format="csr")

        def spread_sparsely(within: Floats, across: Floats) -> Floats:
            entries = np.hstack([within.reshape(len(within), -1), across, across])
            flat = np.ascontiguousarray((operator @ entries.T).T)
            return flat.reshape(-1, size, size)

        return spread_sparsely
    own, other = sides.toarray(), others.toarray()

    def spread_densely(within: Floats, across: Floats) -> Floats:
        by_side = within.reshape(len(within), -1, 1) * own
        by_side += np.hstack([across, across])[:, :, None] * other
        return own.T @ by_side

    return spread_densely

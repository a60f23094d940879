"""From a rule and a solver that suit a code, to the answer for one batch.

The plan sets aside the samples that determine nothing, and brings extreme weights into
the range where the solvers' arithmetic is safe.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Indices, Mask, Selection
from .._base.precision import LARGEST_LOGIT, SMALLEST_NORMAL, SMALLEST_PREDICTION
from .._base.status import Status
from .._codes.structure import Structure
from .._jit.costs import cost
from .batch import BATCH_NUMBERS, Batch, batch_size
from .choices import NEWTON, check_differentiable, check_rule, choose_solver
from .divergence import count_starts
from .references import CVXPY
from .rule import Objective, Rule
from .solver import Adjoint, Settings, Solution, Solver

# The largest weight is brought to between one and two steps of binary digits from 1,
# on its own side of 1. A tolerance means the same there as it did further out.
_STEP = 32
# A proof from tangents has few digits to spare. There the weight that decides p is
# brought close to 1, unless it is more digits below the largest than this.
_FINE_STEP, _MOST_DIGITS = 4, 64


class ScaledRows(NamedTuple):
    """Some rows of a batch. Their true loss is 2 ** ``exponent`` times this one's."""

    rows: Selection
    rule: Rule
    batch: Batch
    exponent: int = 0


class Plan(NamedTuple):
    """How to solve batches of one code. It can be pickled.

    :func:`make_plan` checks the parts against each other. Only solving needs the solver
    and its settings, so ``Plan(rule, structure)`` serves for costs and derivatives.
    """

    rule: Rule
    structure: Structure
    solver: Solver = NEWTON
    settings: Settings = NEWTON.settings()

    def cost(self, n_samples: int) -> float:
        """Return the cost of solving this many samples, for ``choose_backend``."""
        once = self.adjoint_cost(n_samples)
        if not once or self.rule.is_convex(self.structure):
            return once
        # A start far from the optimum takes about three times the iterations.
        return 3 * count_starts(self.structure.n_labels) * once

    def adjoint_cost(self, n_samples: int) -> float:
        """Return the cost of differentiating this many samples."""
        # Kernels work on eight samples at once, so they save nothing on the first.
        if n_samples <= 1 or (method := self.rule.method(self.structure)) is None:
            return 0.0
        shape = self.structure.n_labels, self.structure.n_classifiers
        return cost(method.task, n_samples - 1, *shape)

    def batch_size(self, *, search: bool = True) -> int:
        """Return how many samples to solve at a time; ``search`` if given no start."""
        if search and not self.rule.is_convex(self.structure):
            return batch_size(self.structure, count_starts(self.structure.n_labels))
        if self.solver.is_reference:
            # It holds one sample's matrices at a time, and cvxpy compiles each batch.
            return max(BATCH_NUMBERS // self.structure.n_classifiers, 1)
        return batch_size(self.structure)

    def solve(
        self, batch: Batch, start: Floats | None = None, *, also_search: bool = False
    ) -> Solution:
        """Solve a batch on the active back end, from (n or 1, K) probabilities if any.

        A problem that is not convex is solved from several starts, unless ``start`` is
        given. With ``also_search``, that one joins the others.
        """
        settings, solved = self.settings, []
        if start is not None:
            batch = batch.starting_at(_log_start(start, len(batch)))
            settings = settings._replace(search=also_search)
        for part in self._parts(batch):
            own = part.rule.solve(self.solver, part.batch, settings)
            self._restate(own, part)
            if part.batch is batch:
                return own
            solved.append((part.rows, own))
        shape, history = (len(batch), self.structure.n_labels), self.settings.history
        logs = any(own.log_shares is not None for _, own in solved)
        solution = Solution.unsolved(*shape, history=history, logs=logs)
        for rows, own in solved:
            solution.put(rows, own)
        return solution

    @property
    def _by_tangents(self) -> bool:
        return self.solver.is_reference and self.rule.is_declared

    def _parts(self, batch: Batch) -> list[ScaledRows]:
        """Return the samples that determine p, in parts whose weights are safe."""
        scale = normalised if self._by_tangents else rescaled
        if (known := identified(self.rule, batch)) is None:
            return scale(self.rule, batch)
        rows = np.flatnonzero(known)
        parts = scale(self.rule, batch.take(rows)) if rows.size else []
        return [part._replace(rows=rows[part.rows]) for part in parts]

    def _restate(self, solution: Solution, part: ScaledRows) -> None:
        """Turn a solver's statuses and figures into those that the user is to see."""
        (_, rule, batch, exponent), settings = part, self.settings
        if isinstance(rule, Objective):
            solution.status[solution.converged & np.isnan(solution.gap)] = Status.LOCAL
        if self._by_tangents:
            solution.status[is_unresolved(solution, settings.tol)] = Status.MAX_ITER
        if settings.history and solution.history is None:
            solution.history = np.full((len(batch), 1, 2), np.nan)
        if not rule.is_convex(self.structure):
            if solution.history is not None:
                solution.history[..., 1] = np.nan
            if rule.least_loss == 0:
                # No minimum lies much below a loss that is next to zero.
                p, loss, gap = solution.probability, solution.loss, solution.gap
                own = rule.certify(batch, p, loss, loss, settings.tol)
                solution.gap = np.where(own.converged, np.fmin(gap, own.gap), gap)
                solution.status[own.converged] = Status.OPTIMAL
        if exponent:
            with np.errstate(over="ignore"):
                for figure in (solution.loss, solution.gap, solution.history):
                    if figure is not None:
                        np.ldexp(figure, exponent, out=figure)

    def direct_probability(self, batch: Batch) -> Floats | None:
        """Return exactly NumPy's p for an unweighted batch, in a third of the time.

        This skips the certificate, so it serves only a direct solve, which cannot stop
        short. For any other it returns None.
        """
        method = self.rule.method(self.structure)
        return None if method is None else method.direct_probability(batch)

    def adjoint(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        """Carry a gradient in log p, (n, K), back to the logits, at the optimum p."""
        check_differentiable(self.rule, self.structure)
        p = np.ascontiguousarray(p, dtype=np.float64)
        cotangent = np.ascontiguousarray(cotangent, dtype=np.float64)
        gradient, at_zero = np.empty(batch.values.shape), np.empty(p.shape, dtype=bool)
        for rows, rule, some, _ in rescaled(self.rule, batch):
            own = rule.adjoint(some, p[rows], cotangent[rows])
            if some is batch:
                gradient, at_zero = own
            else:
                gradient[rows], at_zero[rows] = own
        gradient[_clipped(batch)] = 0
        return Adjoint(gradient, at_zero)


def make_plan(
    rule: Rule,
    structure: Structure,
    labels: Sequence[Hashable],
    solver: str = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    history: bool = False,
    *,
    must_identify: bool = True,
) -> Plan:
    """Check everything that does not depend on the predictions' values."""
    chosen = choose_solver(solver, rule, structure)
    check_rule(rule, structure, labels, must_identify)
    return Plan(rule, structure, chosen, chosen.settings(tol, max_iter, history))


def _log_start(start: Floats, n_samples: int) -> Floats:
    # An earlier result may hold zeros, or NaN for an unidentified sample.
    usable = np.where(np.isnan(start).any(axis=1, keepdims=True), 1, start)
    logs = np.log(np.where(usable > 0, usable, 1e-16))
    return np.broadcast_to(logs, (n_samples, start.shape[1]))


def identified(rule: Rule, batch: Batch) -> Mask | None:
    """Tell which samples' answering classifiers determine p; None if all do."""
    if batch.is_unweighted or rule.has_full_prior or batch.weights.all():
        return None
    answered = batch.weights > 0
    packed = np.packbits(answered, axis=1)
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
    known = rule.identifies(batch.structure, answered[first])[pattern]
    return None if known.all() else np.broadcast_to(known, len(batch))


def _clipped(batch: Batch) -> Mask:
    if batch.logits:
        return (batch.values < -LARGEST_LOGIT) | (batch.values > LARGEST_LOGIT)
    return (batch.values < SMALLEST_PREDICTION) | (batch.values >= 1)


def rescaled(rule: Rule, batch: Batch) -> list[ScaledRows]:
    """Split a batch into parts whose weights are of a safe size; usually just one.

    Only the ratios of a sample's weights and its pseudocount shape its answer. Dividing
    them all by a power of two is exact.
    """
    if batch.is_unweighted and rule.pseudocount <= 1:
        return [ScaledRows(slice(None), rule, batch)]
    digits = np.frexp(_largest_weight(rule, batch))[1]
    excess = np.sign(digits) * _STEP * np.maximum((np.abs(digits) - 1) // _STEP - 1, 0)
    return _split(rule, batch, excess, np.zeros_like(excess))


def normalised(rule: Rule, batch: Batch) -> list[ScaledRows]:
    """Split a batch into parts in which the terms that decide p are of a size near 1.

    A tolerance then means the same at any scale, and no heavy term hides the others.
    """
    sizes = rule.term_sizes(batch)
    usual = np.median(sizes, axis=1)
    least_prior = rule.prior(batch.structure.n_labels).min()
    deciding = [
        max(_deciding_weight(batch.structure, weights), least_prior) or 1.0
        for weights in batch.weights * sizes / usual[:, None]
    ]
    floor = np.ldexp(_largest_weight(rule, batch), -_MOST_DIGITS)
    digits = (np.log2(size) for size in (np.maximum(deciding, floor), usual))
    steps = (np.round(own / _FINE_STEP).astype(int) for own in digits)
    return _split(rule, batch, *(_FINE_STEP * step for step in steps))


def is_unresolved(solution: Solution, tol: float = 0.0) -> Mask:
    """Tell which gaps of a normalised batch met only the rounding of heavy terms."""
    return solution.gap > max(tol, CVXPY.tol)


def _deciding_weight(structure: Structure, weights: Floats) -> float:
    """Return about the largest w such that the weights of w or more determine p."""
    levels = np.unique(2.0 ** np.floor(np.log2(weights[weights > 0])))
    if len(levels) > 1:
        enough = structure.identifies(weights >= levels[:, None])
        levels = levels[enough] if enough.any() else levels[:1]
    return levels.max(initial=0.0)


def _largest_weight(rule: Rule, batch: Batch) -> Floats:
    return np.maximum(batch.weights.max(axis=1), rule.pseudocount)


def _split(
    rule: Rule, batch: Batch, of_weights: Indices, of_terms: Indices
) -> list[ScaledRows]:
    """Divide each sample's weights and terms by these powers of two."""
    if not (of_weights.any() or of_terms.any()):
        return [ScaledRows(slice(None), rule, batch)]
    excess, parts = np.empty((len(batch), 2), dtype=int), []
    excess[:, 0], excess[:, 1] = of_weights, of_terms
    for exponent, own in np.unique(excess, axis=0).tolist():
        rows = np.flatnonzero((excess == (exponent, own)).all(axis=1))
        some = batch.take(rows)
        if exponent:
            # A classifier that answered must not come to abstain by underflow.
            scaled = np.ldexp(some.weights, -exponent).clip(SMALLEST_NORMAL)
            weights = np.where(some.weights > 0, scaled, 0)
            some = replace(some, weights=weights, is_unweighted=False)
        parts.append(
            ScaledRows(rows, rule.divided(exponent, own), some, exponent + own)
        )
    return parts

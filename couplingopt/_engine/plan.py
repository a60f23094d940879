"""From a rule and a solver that suit a code, to the answer for one batch."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Mask
from .._base.messages import listing, option, worded
from .._base.precision import LARGEST_LOGIT, SMALLEST_PREDICTION
from .._base.status import Status
from .._codes.structure import Structure
from .._jit.costs import cost
from .batch import Batch, batch_size
from .named_rules import RULES
from .named_solvers import NEWTON, choose_solver
from .rule import Objective, Rule
from .scaling import ScaledRows, normalised, rescaled
from .solution import Adjoint, Solution
from .solver import Settings, Solver
from .starts import count_starts


class Unidentified(ValueError):
    """The code cannot determine the probabilities."""


class Plan(NamedTuple):
    """How to solve batches of one code. It can be pickled.

    :func:`make_plan` checks the parts against each other. Only :meth:`solve` uses the
    solver and its settings, so ``Plan(rule, structure)`` serves all the rest.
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
        return batch_size(self.structure)

    def solve(
        self, batch: Batch, start: Floats | None = None, *, also_search: bool = False
    ) -> Solution:
        """Solve a batch on the active back end, from (n or 1, K) probabilities if any.

        A problem that is not convex is solved from several starts, unless ``start`` is
        given. With ``also_search``, that one joins the others.
        """
        log_start = None if start is None else _log_start(start, len(batch))
        search, solved = start is None or also_search, []
        for part in self._parts(batch):
            own_start = None if log_start is None else log_start[part.rows]
            own = part.rule.solve(
                self.solver, part.batch, own_start, self.settings, search
            )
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

    def _parts(self, batch: Batch) -> list[ScaledRows]:
        """Return the samples that determine p, in parts whose weights are safe."""
        by_tangents = self.solver.is_reference and self.rule.is_declared
        scale = normalised if by_tangents else rescaled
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
        if settings.history and solution.history is None:
            solution.history = np.full((len(batch), 1, 2), np.nan)
        if not rule.is_convex(self.structure):
            if solution.history is not None:
                solution.history[..., 1] = np.nan
            if rule.is_nonnegative:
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
            gradient[rows], at_zero[rows] = rule.adjoint(some, p[rows], cotangent[rows])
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


def check_differentiable(rule: Rule, structure: Structure | None = None) -> None:
    """Refuse a rule that has no gradient: on this code, or else on any."""
    has_gradient = rule.has_gradient
    if structure is not None and isinstance(rule, Objective):
        has_gradient = has_gradient and rule.method(structure) is not None
    if not has_gradient:
        able = [name for name, other in RULES.items() if other.has_gradient]
        raise ValueError(
            f"rule={rule.name!r} has no gradient. Use one of "
            f"{listing(able, len(able))}, or an AlphaDivergence."
        )


def _clipped(batch: Batch) -> Mask:
    if batch.logits:
        return np.abs(batch.values) > LARGEST_LOGIT
    return (batch.values < SMALLEST_PREDICTION) | (batch.values >= 1)


def check_rule(
    rule: Rule,
    structure: Structure,
    labels: Sequence[Hashable],
    must_identify: bool = True,
) -> None:
    """Refuse a rule that is not defined on the code, or a code too weak for it."""
    if needed := rule.needs(structure):
        others = [name for name, other in RULES.items() if not other.needs(structure)]
        raise ValueError(
            f"{option('rule', rule.name)} needs {needed}. For this code use one of "
            f"{listing(others, len(others))}."
        )
    if (
        must_identify
        and not rule.has_full_prior
        and (groups := rule.confounded(structure))
    ):
        named = [f"({listing(labels[i] for i in group)})" for group in groups[:8]]
        fault = (
            f"no classifier links these groups of labels: {', '.join(named)}"
            if len(groups) > 1
            else f"it leaves the shares of these labels open: {named[0]}"
        )
        prior = worded(
            python="AlphaDivergence(alpha, pseudocount=0.01)",
            command="--pseudocount 0.01",
        )
        raise Unidentified(
            f"The code cannot separate its labels: {fault}. Add classifiers that "
            f"compare them, or use {prior}."
        )

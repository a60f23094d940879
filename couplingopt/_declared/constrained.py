"""A rule's loss, minimised under the user's constraints.

Only the labels and the samples that the constraints touch are solved under them. A gap
is NaN unless it is proven, which can differ from sample to sample.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Indices, Mask
from .._codes.structure import Structure
from .._engine.batch import Batch
from .._engine.choices import NEWTON, Unidentified
from .._engine.divergence import Divergence
from .._engine.newton.constants import LinearRows
from .._engine.newton.method import NewtonMethod
from .._engine.quadratic import Quadratic
from .._engine.references import sample_by_sample
from .._engine.rule import CvxpyForm, Objective, Rule
from .._engine.solver import Adjoint, Settings, Solution, Solver, status_of
from .adjoint import held_gradient
from .bounds import log_multipliers, tangent_gap
from .constraints import Constraints
from .convex import OwnLoss
from .ellipsoid import Oracle, minimise_by_cuts
from .expressions import FEASIBILITY
from .references import SlsqpProgram, solve_sequentially

if TYPE_CHECKING:
    import cvxpy

_SLIGHT_BREACH = 1e-5
# The barrier leaves a label that belongs at zero below this.
_ZERO = 1e-11


class Reduction(NamedTuple):
    """A problem without the labels that its constraints force to zero."""

    rule: Constrained
    structure: Structure
    labels: Indices
    rows: Indices

    def batch(self, whole: Batch) -> Batch:
        """Return the samples' predictions on the rows that are left."""
        if whole.structure is self.structure:
            return whole
        values, weights = (a.take(self.rows, 1) for a in (whole.values, whole.weights))
        start = (
            None if whole.log_start is None else whole.log_start.take(self.labels, 1)
        )
        numbers = values, whole.logits, weights, whole.is_unweighted
        return Batch(self.structure, *numbers, start)


class Constrained(Objective):
    """The ``free`` rule under ``constraints``.

    Solvers take the :meth:`reduced` problem, in which every label can be positive.
    """

    is_declared = True
    is_symmetric = False

    def __init__(self, free: Objective, constraints: Constraints) -> None:
        self.free, self.constraints, self.name = free, constraints, free.name
        self.pseudocount, self.has_full_prior = free.pseudocount, free.has_full_prior
        self.least_loss, self.is_smooth = free.least_loss, free.is_smooth
        self.has_unique_minimiser = free.has_unique_minimiser
        self.has_gradient = free.has_gradient
        self._reductions: dict[Structure, Reduction] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_reductions": {}}

    @cached_property
    def forces_zeros(self) -> bool:
        """Whether some label cannot be positive."""
        return not self.constraints.linear.interior.centre.all()

    def reduced(self, structure: Structure) -> Reduction:
        """Drop the labels forced to zero, and the rows that then say nothing of p."""
        labels = self.constraints.linear.support
        if not self.forces_zeros:
            return Reduction(self, structure, labels, np.arange(len(structure.matrix)))
        if structure not in self._reductions:
            matrix = structure.matrix[:, labels]
            counts = matrix.any(axis=1)
            if self.free.needs_both_sides(structure):
                counts = _has_both_sides(matrix)
            rows = np.flatnonzero(counts)
            self._reductions[structure] = Reduction(
                self.restrict(labels, rows), Structure(matrix[rows]), labels, rows
            )
        return self._reductions[structure]

    def restrict(self, labels: Indices, rows: Indices) -> Constrained:
        constraints = self.constraints.on(labels)
        _ = constraints.centre  # raises if there is none
        return Constrained(self.free.restrict(labels, rows), constraints)

    def divided(self, of_weights: int, of_terms: int) -> Constrained:
        return Constrained(self.free.divided(of_weights, of_terms), self.constraints)

    def term_sizes(self, batch: Batch) -> Floats:
        return self.free.term_sizes(batch)

    def prior(self, n_labels: int) -> Floats:
        return self.free.prior(n_labels)

    def needs(self, structure: Structure) -> str | None:
        _, small, labels, _ = self.reduced(structure)
        if len(labels) > 1 and not _has_both_sides(small.matrix).any():
            # No other rule would do better, so none is suggested.
            raise Unidentified(
                "The code needs a classifier that compares the labels which the "
                "constraints leave. Add one, or loosen the constraints."
            )
        return self.free.needs(structure)

    def identifies(self, structure: Structure, answered: Mask) -> Mask:
        rule, small, labels, rows = self.reduced(structure)
        if len(labels) == 1:
            return np.ones(len(answered), dtype=bool)
        telling = rows[_has_both_sides(small.matrix)]
        return rule.free.identifies(_two_sided(small), answered[:, telling])

    def confounded(self, structure: Structure) -> list[list[int]]:
        rule, small, labels, _ = self.reduced(structure)
        if len(labels) == 1:
            return []
        groups = rule.free.confounded(_two_sided(small))
        return [labels[group].tolist() for group in groups]

    def is_convex_in_p(self, structure: Structure) -> bool:
        rule, small, labels, _ = self.reduced(structure)
        return len(labels) == 1 or rule.free.is_convex_in_p(small)

    def is_convex_in_logs(self, structure: Structure) -> bool:
        rule, small, _, _ = self.reduced(structure)
        linear, curved = rule.constraints.linear, rule.constraints.curved
        return (
            rule.free.is_convex_in_logs(small)
            and not curved
            and linear.is_convex_in_logs
        )

    def prefers_logs(self, structure: Structure) -> bool:
        return not self.is_convex_in_p(structure)

    def depends_on_pair_odds(self, structure: Structure) -> bool:
        rule, small, _, _ = self.reduced(structure)
        in_p = self.is_convex_in_p(structure)
        return not in_p and rule.free.depends_on_pair_odds(small)

    def loss(self, batch: Batch, p: NDArray[np.inexact]) -> NDArray[np.inexact]:
        """Return the loss, less the terms that are infinite at every allowed p."""
        if not self.forces_zeros:
            return self.free.loss(batch, p)
        return self.free.loss_on(batch, p, self.constraints.linear.support)

    def optimality(self, batch: Batch, p: Floats) -> Floats:
        """Judge p by the best multipliers that it admits, whoever found it."""
        gap = np.full(len(p), np.inf)
        for i in np.flatnonzero(self.is_feasible(p)).tolist():
            gap[i] = self._optimality(batch.take([i]), p[i])
        return gap

    def _optimality(self, sample: Batch, p: Floats) -> float:
        structure, free = sample.structure, self.free
        if isinstance(free, OwnLoss):
            return free.gap_within(sample, p, self.constraints)
        gradient = free.gradient(sample, p)
        if self.is_convex_in_p(structure):
            return tangent_gap(self.constraints, p, gradient)
        if self.is_convex(structure):
            assert isinstance(free, Divergence)  # no other is convex in log p alone
            tilt, slack = log_multipliers(self.constraints.linear, p, gradient)
            return free.dual_gap(sample, p[None], tilt[None])[0] + slack
        # Among rare labels a slope is large by nature, so only small moves count.
        room = 2 * p + (0.0 if self.depends_on_pair_odds(structure) else 1e-3)
        return tangent_gap(self.constraints, p, gradient, room)

    def cvxpy_form(self, batch: Batch, x: cvxpy.Expression, in_logs: bool) -> CvxpyForm:
        form, own = self.free.cvxpy_form(batch, x, in_logs), self.constraints
        added = own.for_cvxpy_in_logs(x) if in_logs else own.for_cvxpy(x)
        return form._replace(constraints=form.constraints + added)

    def best_near(self, sample: Batch, p: Floats, radius: float) -> Floats:
        reduction, best = self.reduced(sample.structure), np.zeros(len(p))
        free, labels = reduction.rule.free, reduction.labels
        assert isinstance(free, OwnLoss)
        best[labels] = free.best_near(
            reduction.batch(sample), p[labels], radius, reduction.rule.constraints
        )
        return best

    def is_feasible(self, p: Floats) -> Mask:
        return self.constraints.breach(p) <= FEASIBILITY

    def made_feasible(self, p: Floats) -> Floats | None:
        breach = self.constraints.breach(p)[0]
        # A root of a label at zero magnifies the solver's error.
        if FEASIBILITY < breach <= _SLIGHT_BREACH:
            return self.constraints.toward(p, 1 - 1e-10)
        return p if breach <= FEASIBILITY else None

    def lacks_tangents(self, sample: Batch, p: Floats) -> bool:
        curved = self.constraints.curved
        if self.free.lacks_tangents(sample, p):
            return True
        return bool(curved and np.isnan(curved.tangents(p)).any())

    def method(self, structure: Structure) -> NewtonMethod | None:
        """Return the method for the reduced problem, under the linear constraints."""
        rule, small, _, _ = self.reduced(structure)
        free, linear = rule.free, rule.constraints.linear
        if type(free) is Divergence and self.depends_on_pair_odds(structure):
            limits = LinearRows(linear.rows, linear.is_equality, linear.start)
            return replace(free.on_pairs(small), limits=limits, task="constrained")
        # A subclass may have another loss, and a divergence's kernels need both sides.
        if type(free) is Quadratic or (
            type(free) is Divergence and _has_both_sides(small.matrix).all()
        ):
            limits = LinearRows(linear.rows, linear.interior.is_tight, linear.start)
            return replace(free.on_simplex(small), limits=limits, task="constrained")
        return None

    def default_solver(self, structure: Structure) -> str:
        return "cvxpy" if self.constraints.curved else super().default_solver(structure)

    def suits_cvxpy(self, structure: Structure) -> bool:
        # cvxpy can take a loss that is not convex one convex model at a time.
        return bool(self.constraints.curved) or self.is_convex(structure)

    def obstacle(self, solver: str) -> str | None:
        if solver not in ("newton", "cvxpy", "scipy"):
            return "the solver cannot take constraints"
        if solver == "newton" and self.constraints.curved:
            return "the solver takes linear constraints only"
        return None

    def adapt(self, solver: Solver, structure: Structure) -> Solver:
        if solver.name == "scipy":
            return solver._replace(solve=partial(sample_by_sample, _by_scipy))
        if solver.name == "cvxpy" and not self.is_convex(structure):
            return solver._replace(solve=_sequentially)
        return solver

    def solve(self, solver: Solver, batch: Batch, settings: Settings) -> Solution:
        """Solve the reduced problem, and put back the labels that are zero."""
        n, reduction = len(batch), self.reduced(batch.structure)
        rule, small, labels = reduction.rule, reduction.batch(batch), reduction.labels
        if len(labels) == 1:
            (loss, gap), status = np.zeros((2, n)), status_of(np.ones(n, dtype=bool))
            solution = Solution(
                np.ones((n, 1)), loss, gap, np.zeros(n, np.int32), status
            )
        else:
            search = settings.search and not self.is_convex(batch.structure)
            solution = rule._solve_reduced(
                solver, small, settings._replace(search=search)
            )
        if not self.forces_zeros:
            return solution
        p = np.zeros((n, batch.structure.n_labels))
        p[:, labels], solution.probability = solution.probability, p
        if solution.log_shares is not None:
            logs = np.full(p.shape, -np.inf)
            logs[:, labels], solution.log_shares = solution.log_shares, logs
        loss = self.loss(batch, p).real.clip(self.least_loss)
        if solution.history is not None:
            solution.history[..., 0] += (loss - solution.loss)[:, None]
        solution.loss = loss
        return solution

    def _solve_reduced(
        self, solver: Solver, batch: Batch, settings: Settings
    ) -> Solution:
        """Keep the free rule's answer where it is allowed, and solve the rest."""
        is_default = solver.name == self.default_solver(batch.structure)
        # A reference solve must owe nothing to the kernels.
        if not (is_default and self.method(batch.structure)):
            return self._solve_bound(solver, batch, settings)
        exact = settings
        if solver.name != "newton":
            exact = NEWTON.settings()._replace(search=settings.search)
        solution = self.free.solve(NEWTON, batch, exact)
        rest = np.flatnonzero(~self.constraints.are_met(solution.probability))
        if rest.size:
            start = solution.log_shares if batch.log_start is None else batch.log_start
            if start is None:
                start = np.log(solution.probability.clip(1e-300))
            bound = batch.starting_at(start).take(rest)
            solution.put(rest, self._solve_bound(solver, bound, settings))
        return solution

    def _solve_bound(
        self, solver: Solver, batch: Batch, settings: Settings
    ) -> Solution:
        """Solve samples that the constraints may bind, searching where it must."""
        inside = solver._replace(solve=partial(_solve_inside, solver))
        if not settings.search:
            return inside.solve(self, batch, settings)
        if not (solver.name == "newton" and self.free.is_convex(batch.structure)):
            return inside.search(self, batch, settings)
        # Where only convex rows bind, one solve proves its answer.
        solution = inside.solve(self, batch, settings)
        if (rest := np.flatnonzero(np.isnan(solution.gap) | ~solution.converged)).size:
            solution.put(rest, inside.search(self, batch.take(rest), settings))
        return solution

    def adjoint(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        """Differentiate the reduced problem: as the free one, where nothing binds."""
        if self.constraints.curved_bind(p).any():
            raise ValueError(
                "A constraint that is not linear binds at some samples, so their "
                "derivatives are not available. Use linear constraints, or select the "
                "samples where it is slack."
            )
        gradient, at_zero = np.zeros(batch.values.shape), p == 0
        reduction = self.reduced(batch.structure)
        rule, small, labels = reduction.rule, reduction.batch(batch), reduction.labels
        solved = np.isfinite(p).all(axis=1)
        gradient[~solved] = np.nan
        if len(labels) > 1 and (rows := np.flatnonzero(solved)).size:
            cells = np.ix_(rows, labels)
            part = rule._adjoint_reduced(small.take(rows), p[cells], cotangent[cells])
            gradient[np.ix_(rows, reduction.rows)], at_zero[cells] = part
        return Adjoint(gradient, at_zero)

    def _adjoint_reduced(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        free, limits = self.free, self.constraints.linear.rows
        assert isinstance(free, Divergence | Quadratic)  # or the rule was refused
        gradient, active = np.empty(batch.values.shape), self.constraints.active(p)
        at_zero = (p < _ZERO) & (self.prior(p.shape[1]) == 0)
        at_zero &= not self.depends_on_pair_odds(batch.structure)
        is_held = (active | (~at_zero @ (limits.T != 0) == 0)).any(axis=1)
        if (rows := np.flatnonzero(is_held)).size:
            task = batch.take(rows), p[rows], cotangent[rows]
            held = active[rows, :, None] * limits, at_zero[rows]
            gradient[rows] = held_gradient(
                free.on_simplex(batch.structure), *task, *held
            )
        if (rows := np.flatnonzero(~is_held)).size:
            task = batch.take(rows), p[rows], cotangent[rows]
            gradient[rows], at_zero[rows] = free.adjoint(*task)
        return Adjoint(gradient, at_zero)


def constraints_of(rule: Rule) -> Constraints | None:
    """Return the constraints that a rule is under, if any."""
    return rule.constraints if isinstance(rule, Constrained) else None


def _by_scipy(rule: Constrained, sample: Batch, settings: Settings) -> Solution:
    """Run SLSQP on a smooth loss, and the ellipsoid method where that falls short."""
    free, constraints = rule.free, rule.constraints
    if isinstance(free, OwnLoss):
        return free.solve_by_cuts(sample, settings, constraints)
    solution = SlsqpProgram(rule, constraints, sample).solve(settings)
    if solution.gap[0] <= settings.tol or not rule.is_convex_in_p(sample.structure):
        return solution

    def value(p: Floats) -> float:
        return rule.loss(sample, p[None])[0]

    def tangents(p: Floats) -> Floats:
        gradient = rule.gradient(sample, p)
        return (gradient - gradient @ p + value(p))[None]

    oracle = Oracle(value, tangents, lambda p: np.empty((0, len(p))))
    p, loss, gap, n_iter = minimise_by_cuts(oracle, constraints, settings.max_iter)
    return rule.judge(
        sample, p[None], settings.tol, n_iter, loss - gap if gap else -np.inf
    )


def _sequentially(rule: Constrained, batch: Batch, settings: Settings) -> Solution:
    assert isinstance(rule.free, Divergence)  # every other loss is convex in p
    return solve_sequentially(rule.free, rule.constraints, batch, settings)


def _solve_inside(
    solver: Solver, rule: Constrained, batch: Batch, settings: Settings
) -> Solution:
    """Solve, and bring a solve that stopped outside the constraints inside."""
    solution = solver.solve(rule, batch, settings)
    is_convex = rule.is_convex(batch.structure)
    # Only the method on pairs can tell which of its gaps are proven all the same.
    if not (is_convex or (solver.name == "newton" and solution.log_shares is not None)):
        solution.gap[:] = np.nan
    short = np.flatnonzero(~solution.converged)
    breach = rule.constraints.breach(solution.probability[short])
    if (outside := short[breach > FEASIBILITY]).size:
        some = batch.take(outside)
        p = rule.constraints.toward(solution.probability[outside], 1 - 1e-9)
        loss = rule.loss(some, p).real
        gap = loss - rule.least_loss if is_convex else np.full(len(p), np.nan)
        solution.probability[outside], solution.loss[outside] = p, loss
        solution.gap[outside] = rule.certify(some, p, loss, gap, settings.tol).gap
        if solution.log_shares is not None:
            solution.log_shares[outside] = np.log(p)
    return solution


def _two_sided(structure: Structure) -> Structure:
    telling = _has_both_sides(structure.matrix)
    return structure if telling.all() else Structure(structure.matrix[telling])


def _has_both_sides(matrix: NDArray[np.int8]) -> Mask:
    return np.ptp(matrix, axis=1) == 2

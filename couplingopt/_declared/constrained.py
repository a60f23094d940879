"""A rule's loss, minimised under the user's constraints."""

import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Indices, Mask
from .._codes.structure import Structure
from .._engine.batch import Batch
from .._engine.divergence.rule import Divergence
from .._engine.rule import CvxpyForm, Objective, Rule
from .._engine.rules.abilities import Ability
from .bounds import log_multipliers, tangent_gap
from .constraints import FEASIBILITY, Constraints


class Reduction(NamedTuple):
    """A problem without the labels that its constraints force to zero."""

    rule: "Constrained"
    structure: Structure
    labels: Indices
    rows: Indices

    def batch(self, whole: Batch) -> Batch:
        """Return the samples' predictions on the rows that are left."""
        if whole.structure is self.structure:
            return whole
        values, weights = (a.take(self.rows, 1) for a in (whole.values, whole.weights))
        return Batch(self.structure, values, whole.logits, weights, whole.is_unweighted)


class Constrained(Objective):
    """The ``free`` rule under ``constraints``.

    Solvers take the :meth:`reduced` problem, in which every label can be positive.
    """

    constraints: Constraints
    is_symmetric = False

    def __init__(self, free: Objective, constraints: Constraints) -> None:
        self.free, self.constraints, self.name = free, constraints, free.name
        self.pseudocount, self.has_full_prior = free.pseudocount, free.has_full_prior
        self.is_nonnegative, self.is_smooth = free.is_nonnegative, free.is_smooth
        self.has_unique_minimiser = free.has_unique_minimiser
        self._reductions: dict[Structure, Reduction] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_reductions": {}}

    @property
    def listed_as(self) -> type[Rule]:
        return type(self.free)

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

    def restrict(self, labels: Indices, rows: Indices) -> "Constrained":
        constraints = self.constraints.on(labels)
        _ = constraints.centre  # raises if there is none
        return Constrained(self.free.restrict(labels, rows), constraints)

    def in_units_of(self, exponent: int) -> Self:
        rule = copy.copy(self)
        rule.free, rule._reductions = self.free.in_units_of(exponent), {}
        rule.pseudocount = rule.free.pseudocount
        return rule

    def term_size(self, batch: Batch) -> Floats:
        return self.free.term_size(batch)

    def with_terms_divided(self, exponent: int) -> Self:
        rule = copy.copy(self)
        rule.free, rule._reductions = self.free.with_terms_divided(exponent), {}
        return rule

    def prior(self, n_labels: int) -> Floats:
        return self.free.prior(n_labels)

    def needs(self, structure: Structure) -> str | None:
        _, small, labels, _ = self.reduced(structure)
        if len(labels) > 1 and not _has_both_sides(small.matrix).any():
            return "a classifier that compares the labels which the constraints leave"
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

    def is_convex(self, structure: Structure) -> bool:
        if self.is_convex_in_p(structure):
            return True
        rule, small, _, _ = self.reduced(structure)
        linear, curved = rule.constraints.linear, rule.constraints.curved
        return rule.free.is_convex(small) and not curved and linear.is_convex_in_logs

    def depends_on_pair_odds(self, structure: Structure) -> bool:
        rule, small, _, _ = self.reduced(structure)
        in_p = self.is_convex_in_p(structure)
        return not in_p and rule.free.depends_on_pair_odds(small)

    def abilities(self, structure: Structure) -> set[Ability]:
        # cvxpy can take a loss that is not convex one convex model at a time.
        if self.constraints.curved:
            return {Ability.LOSS, Ability.CONVEX_FORM}
        return super().abilities(structure)

    def code_kind(self, structure: Structure) -> str:
        rule, small, _, _ = self.reduced(structure)
        if self.depends_on_pair_odds(structure):
            return "constrained_pairs"
        if rule.free.takes_empty_sides or _has_both_sides(small.matrix).all():
            return "constrained"
        return "constrained_with_empty_sides"

    def loss(self, batch: Batch, p: NDArray[np.inexact]) -> NDArray[np.inexact]:
        """Return the loss, less the terms that are infinite at every allowed p."""
        if not self.forces_zeros:
            return self.free.loss(batch, p)
        return self.free.loss_on(batch, p, self.constraints.linear.support)

    def optimality(self, batch: Batch, p: Floats) -> Floats:
        """Judge p by the best multipliers that it admits, whoever found it."""
        feasible = self.constraints.violation(p) <= FEASIBILITY
        return np.array(
            [
                self._optimality(batch.take([i]), p[i]) if feasible[i] else np.inf
                for i in range(len(p))
            ]
        )

    def _optimality(self, sample: Batch, p: Floats) -> float:
        structure, free = sample.structure, self.free
        if self.is_convex_in_p(structure):
            return free.gap_within(sample, p, self.constraints)
        gradient = free.gradient(sample, p)
        if self.is_convex(structure):
            assert isinstance(free, Divergence)  # no other is convex in log p alone
            tilt, slack = log_multipliers(self.constraints.linear, p, gradient)
            return free.tilted_gap(sample, p, tilt) + slack
        # Among rare labels a slope is large by nature, so only small moves count.
        room = 2 * p + (0.0 if self.depends_on_pair_odds(structure) else 1e-3)
        return tangent_gap(self.constraints, p, gradient, room)

    def cvxpy_form(self, sample: Batch) -> CvxpyForm:
        if self.is_convex_in_p(sample.structure):
            form = self.free.form_in_p(sample)
            added = self.constraints.for_cvxpy(form.variable)
        else:
            form = self.free.cvxpy_form(sample)
            added = self.constraints.for_cvxpy_in_logs(form.variable)
        return form._replace(constraints=form.constraints + added)


def _two_sided(structure: Structure) -> Structure:
    telling = _has_both_sides(structure.matrix)
    return structure if telling.all() else Structure(structure.matrix[telling])


def _has_both_sides(matrix: NDArray[np.int8]) -> Mask:
    return np.ptp(matrix, axis=1) == 2


def constraints_of(rule: Rule) -> Constraints | None:
    """Return the constraints that a rule is under, if any."""
    return rule.constraints if isinstance(rule, Constrained) else None

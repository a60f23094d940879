"""What a rule provides. A new rule is one subclass of Objective or Formula."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Indices
from .._codes.structure import Structure
from .._declared.bounds import tangent_gap
from .._declared.constraints import Constraints
from .batch import Batch
from .rules.abilities import Ability

if TYPE_CHECKING:
    import cvxpy

IMAGINARY_STEP = 1e-30


class Rule(ABC):
    """A definition of the class probabilities that predictions imply."""

    name: str
    constraints: Constraints | None = None
    pseudocount: float = 0.0  # the largest of the labels' pseudocounts
    # A pseudocount on every label determines p whichever classifiers answer.
    has_full_prior: bool = False
    has_unique_minimiser: bool = True
    is_symmetric: bool = True  # treats all labels, and all rows, alike
    takes_weights: bool = True
    # A loss that cannot be negative is itself a gap.
    is_nonnegative: bool = False

    @property
    def least_loss(self) -> float:
        """What the loss can never fall below."""
        return 0.0 if self.is_nonnegative else -np.inf

    @property
    def listed_as(self) -> type[Rule]:
        """The class under which the back ends' table lists the rule."""
        return type(self)

    @abstractmethod
    def abilities(self, structure: Structure) -> set[Ability]:
        """Declare what the rule offers to solvers on this code."""

    def code_kind(self, structure: Structure) -> str:
        """Name the kind of code, as the back ends' table lists it for this rule."""
        return "general"

    def default_solver(self, structure: Structure) -> str:
        """Name the solver that ``"auto"`` stands for."""
        from .solvers.dispatch import default_solver

        return default_solver(self, structure)

    def cvxpy_problem(self, sample: Batch) -> cvxpy.Problem:
        """State one sample's problem, or refuse."""
        from .solvers.cvxpy import sample_problem

        return sample_problem(self, sample)

    def prior(self, n_labels: int) -> Floats:
        """Return each label's pseudocount μ, which adds −Σ μ·log p to the loss."""
        return np.full(n_labels, self.pseudocount)

    def restrict(self, labels: Indices, rows: Indices) -> Self:
        """Return the rule for a code that keeps only these labels and rows."""
        return self

    def in_units_of(self, exponent: int) -> Self:
        """Return the rule to use once the weights are divided by 2 ** ``exponent``."""
        return self

    def term_size(self, batch: Batch) -> Floats:
        """Return roughly how much each sample's unweighted terms vary with p."""
        return np.ones(len(batch))

    def with_terms_divided(self, exponent: int) -> Self:
        """Divide the terms by 2 ** ``exponent``. Only a rule of unknown size must."""
        return self

    def needs(self, structure: Structure) -> str | None:
        """Name the kind of code that the rule needs, if this is not one."""
        return None

    def is_convex(self, structure: Structure) -> bool:
        """Tell whether every local minimum is the global one."""
        return True

    def identifies(
        self, structure: Structure, answered: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Tell, for each pattern of classifiers that answered, if p is determined."""
        return structure.identifies(answered)

    def confounded(self, structure: Structure) -> list[list[int]]:
        """Return the groups of labels that the whole code cannot tell apart."""
        return structure.confounded


class Formula(Rule):
    """A rule that is computed directly and minimises nothing."""

    in_logs: bool = False

    def abilities(self, structure: Structure) -> set[Ability]:
        return {Ability.CLOSED_FORM}

    @abstractmethod
    def shares(self, batch: Batch) -> Floats:
        """Return (n, K) numbers proportional to p; their logarithms if ``in_logs``."""

    @abstractmethod
    def reference(self, matrix: NDArray[np.int8], r: Floats, w: Floats) -> Floats:
        """Return one sample's shares from its r (2, M), by the literal definition.

        This is what ``verify`` compares with, so it shares no code with the above.
        """


class CvxpyForm(NamedTuple):
    """A parametrised cvxpy model; ``assign`` takes one sample's r (2, M), w and μ."""

    objective: cvxpy.Minimize
    constraints: list[cvxpy.Constraint]
    variable: cvxpy.Variable
    assign: Callable[[Floats, Floats, Floats], None]
    serves_every_sample: bool = True


class Objective(Rule):
    """A rule whose answer minimises a loss over the simplex."""

    is_smooth: bool = True
    # Whether the kernels can take a row that has lost all the labels of one side.
    takes_empty_sides: bool = False

    def abilities(self, structure: Structure) -> set[Ability]:
        if self.is_convex(structure):
            return {Ability.LOSS, Ability.CONVEX_FORM}
        return {Ability.LOSS}

    def is_convex_in_p(self, structure: Structure) -> bool:
        """Tell whether the loss is convex in p itself, and not just in log p."""
        return self.is_convex(structure)

    def needs_both_sides(self, structure: Structure) -> bool:
        """Tell whether a row says nothing of p once one of its sides is zero."""
        return False

    def depends_on_pair_odds(self, structure: Structure) -> bool:
        """Tell whether each term depends on the ratio of two labels alone."""
        return False

    @abstractmethod
    def loss(self, batch: Batch, p: NDArray[np.inexact]) -> NDArray[np.inexact]:
        """Return each sample's loss. If it is smooth, complex p must work too."""

    def loss_on(
        self, batch: Batch, p: NDArray[np.inexact], labels: Indices
    ) -> NDArray[np.inexact]:
        """Return the loss, less the terms that are infinite if only these are not 0."""
        return self.loss(batch, p)

    def gradient(self, sample: Batch, p: Floats) -> Floats:
        """Differentiate one sample's loss at a (K,) point, by the complex step.

        That is exact, and owes nothing to the fast solvers' derivatives.
        """
        p = p.clip(1e-200)
        copies = sample.take(np.zeros(len(p), dtype=np.intp))
        nudged = p + 1j * IMAGINARY_STEP * np.diag(p)
        return self.loss(copies, nudged).imag / (IMAGINARY_STEP * p)

    def gap_within(self, sample: Batch, p: Floats, constraints: Constraints) -> float:
        """Bound one sample's excess loss under constraints, if it is convex in p."""
        return tangent_gap(constraints, p, self.gradient(sample, p))

    @abstractmethod
    def optimality(self, batch: Batch, p: Floats) -> Floats:
        """Bound the excess loss at p; return the KKT residual if not convex."""

    @abstractmethod
    def cvxpy_form(self, sample: Batch) -> CvxpyForm:
        """State the problem, which must be convex, for cvxpy."""

    def form_in_p(self, sample: Batch) -> CvxpyForm:
        """State a problem that is convex in p, with p as the variable."""
        return self.cvxpy_form(sample)


def linear_gap(p: Floats, gradient: Floats) -> Floats:
    """Return how far a convex loss's tangent plane falls over the simplex."""
    return (p * gradient).sum(axis=1) - gradient.min(axis=1)

"""What a rule provides. A new rule is one subclass of Objective or Formula."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats
from .._codes.structure import Structure
from .abilities import Ability
from .batch import Batch


class Rule(ABC):
    """A definition of the class probabilities that predictions imply."""

    name: str
    pseudocount: float = 0.0
    takes_weights: bool = True
    # A loss that cannot be negative is itself a gap.
    is_nonnegative: bool = False

    @abstractmethod
    def abilities(self, structure: Structure) -> set[Ability]:
        """Declare what the rule offers to solvers on this code."""

    def code_kind(self, structure: Structure) -> str:
        """Name the kind of code, as the back ends' table lists it for this rule."""
        return "general"

    def prior(self, n_labels: int) -> Floats:
        """Return each label's pseudocount μ, which adds −Σ μ·log p to the loss."""
        return np.full(n_labels, self.pseudocount)

    def in_units_of(self, exponent: int) -> Self:
        """Return the rule to use once the weights are divided by 2 ** ``exponent``."""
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

    objective: Any
    constraints: list[Any]
    variable: Any
    assign: Callable[[Floats, Floats, float], None]


class Objective(Rule):
    """A rule whose answer minimises a loss over the simplex."""

    def abilities(self, structure: Structure) -> set[Ability]:
        if self.is_convex(structure):
            return {Ability.LOSS, Ability.CONVEX_FORM}
        return {Ability.LOSS}

    def depends_on_pair_odds(self, structure: Structure) -> bool:
        """Tell whether each term depends on the ratio of two labels alone."""
        return False

    @abstractmethod
    def loss(self, batch: Batch, p: NDArray[Any]) -> NDArray[Any]:
        """Return each sample's loss. Complex p must work: SciPy's gradient uses it."""

    @abstractmethod
    def optimality(self, batch: Batch, p: Floats) -> Floats:
        """Bound the excess loss at p; return the KKT residual if not convex."""

    @abstractmethod
    def cvxpy_form(self, structure: Structure) -> CvxpyForm:
        """State the problem, which must be convex, for cvxpy."""


def linear_gap(p: Floats, gradient: Floats) -> Floats:
    """Return how far a convex loss's tangent plane falls over the simplex."""
    return (p * gradient).sum(axis=1) - gradient.min(axis=1)

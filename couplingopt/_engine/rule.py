"""What a rule provides. A new rule is one subclass of Objective or Formula."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Indices, Mask
from .._base.messages import worded
from .._base.precision import ROUNDING, gap_target
from .._codes.structure import Structure
from .batch import Batch
from .newton.method import NewtonMethod
from .solver import Adjoint, Settings, Solution, Solver, status_of

if TYPE_CHECKING:
    import cvxpy

IMAGINARY_STEP = 1e-30


class Rule(ABC):
    """A definition of the class probabilities that predictions imply."""

    name: str
    pseudocount: float = 0.0  # the largest of the labels' pseudocounts
    # A pseudocount on every label determines p whichever classifiers answer.
    has_full_prior: bool = False
    has_gradient: bool = False  # on some code
    has_unique_minimiser: bool = True
    is_declared: bool = False  # the user wrote the loss, or constraints on it
    is_symmetric: bool = True  # treats all labels, and all rows, alike
    takes_weights: bool = True
    # What the loss can never fall below. The distance from it is itself a gap.
    least_loss: float = -np.inf

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A subclass may change the loss, and must never be solved or differentiated
        # as if it were its parent. So it has only the method that it names itself.
        for name in ("method", "has_gradient"):
            if name not in vars(cls):
                setattr(cls, name, getattr(Rule, name))

    def prior(self, n_labels: int) -> Floats:
        """Return each label's pseudocount μ, which adds −Σ μ·log p to the loss."""
        return np.full(n_labels, self.pseudocount)

    def needs(self, structure: Structure) -> str | None:
        """Name the kind of code that the rule needs, if this is not one."""
        return None

    def is_convex(self, structure: Structure) -> bool:
        """Tell whether every local minimum is the global one."""
        return True

    def identifies(self, structure: Structure, answered: Mask) -> Mask:
        """Tell, for each pattern of classifiers that answered, if p is determined."""
        if not self.takes_weights:  # not even the zero of an abstention
            return np.all(answered, axis=1)
        return structure.identifies(answered)

    def confounded(self, structure: Structure) -> list[list[int]]:
        """Return the groups of labels that the whole code cannot tell apart."""
        return structure.confounded

    def restrict(self, labels: Indices, rows: Indices) -> Self:
        """Return the rule for a code that keeps only these labels and rows."""
        return self

    def term_sizes(self, batch: Batch) -> Floats:
        """Return roughly how much each unweighted term varies with p: (n, M)."""
        return np.ones(batch.values.shape)

    def divided(self, of_weights: int, of_terms: int) -> Self:
        """Return the rule for weights, and terms, divided by these powers of two.

        Only a rule that has :meth:`term_sizes` of its own is asked for the latter.
        """
        return self

    def method(self, structure: Structure) -> NewtonMethod | None:
        """Return the method that is written for this loss and code, if there is one."""
        return None

    @abstractmethod
    def default_solver(self, structure: Structure) -> str:
        """Name the solver that ``"auto"`` stands for."""

    def obstacle(self, solver: str) -> str | None:
        """Say what of the user's own keeps the named solver away, if anything."""
        return None

    def adapt(self, solver: Solver, structure: Structure) -> Solver:
        """Return the solver, with another routine if this rule needs one."""
        return solver

    def solve(self, solver: Solver, batch: Batch, settings: Settings) -> Solution:
        """Solve a batch, searching as the settings allow if it is not convex."""
        if self.is_convex(batch.structure):
            return solver.solve(self, batch, settings)
        solve = solver.search if settings.search else solver.solve
        solution = solve(self, batch, settings)
        # A KKT residual proves nothing about the loss, so it is not reported as a gap.
        solution.gap[:] = np.nan
        return solution

    def adjoint(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        """Carry a gradient in log p back to the logits, at the optimum p."""
        method = self.method(batch.structure)
        assert method is not None  # or the rule was refused
        return method.adjoint(batch, p, cotangent)

    def certify(
        self,
        batch: Batch,
        p: Floats,
        loss: Floats,
        gap: Floats,
        tol: float,
        n_iter: int = 0,
    ) -> Solution:
        """Add the rounding error to a gap, and compare it with the tolerance."""
        structure = batch.structure
        scale = batch.total_weight + self.prior(structure.n_labels).sum()
        gap = gap + ROUNDING * (scale + np.abs(loss))
        target = gap_target(tol, scale, structure.n_classifiers, np.abs(loss))
        status = status_of(np.isfinite(gap) & (gap <= target))
        return Solution(p, loss, gap, np.full(len(p), n_iter, dtype=np.int32), status)


class Formula(Rule):
    """A rule that is computed directly and minimises nothing."""

    in_logs: bool = False

    def default_solver(self, structure: Structure) -> str:
        return "closed_form"

    @abstractmethod
    def shares(self, batch: Batch) -> Floats:
        """Return (n, K) numbers proportional to p; their logarithms if ``in_logs``."""

    @abstractmethod
    def reference(self, matrix: NDArray[np.int8], r: Floats, w: Floats) -> Floats:
        """Return one sample's shares from its r (2, M), by the literal definition.

        This is what ``verify`` compares with, so it shares no code with the above.
        """


class CvxpyForm(NamedTuple):
    """A batch's total loss in cvxpy, and the constraints that go with it.

    ``assign`` gives its parameters the r (n, 2, M), w (n, M) and μ of any batch of that
    size. A form without it has its own batch's numbers built in.
    """

    loss: cvxpy.Expression
    constraints: list[cvxpy.Constraint]
    assign: Callable[[Floats, Floats, Floats], None] | None = None


class Objective(Rule):
    """A rule whose answer minimises a loss over the simplex."""

    is_smooth: bool = True

    def default_solver(self, structure: Structure) -> str:
        # A slow solver must not take over unasked where the fast one hits a limit.
        if self.method(structure) is not None:
            return "newton"
        return "cvxpy" if self.is_declared and self.is_convex(structure) else "scipy"

    def is_convex(self, structure: Structure) -> bool:
        return self.is_convex_in_p(structure) or self.is_convex_in_logs(structure)

    def suits_cvxpy(self, structure: Structure) -> bool:
        """Tell whether that solver can take the problem."""
        return self.is_convex(structure)

    def is_convex_in_p(self, structure: Structure) -> bool:
        """Tell whether the loss is convex in p itself, and not just in log p."""
        return True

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

    @abstractmethod
    def optimality(self, batch: Batch, p: Floats) -> Floats:
        """Bound the excess loss at p; return the KKT residual if not convex."""

    def judge(
        self,
        batch: Batch,
        p: Floats,
        tol: float,
        n_iter: int,
        bound: Floats | float = -np.inf,
    ) -> Solution:
        """Judge p, given a ``bound`` that is known to lie below the minimum."""
        loss = self.loss(batch, p).real.clip(self.least_loss)
        gap, bound = self.optimality(batch, p).clip(0), np.fmax(bound, self.least_loss)
        if self.is_convex(batch.structure):
            # Outside the constraints, a low loss shows nothing.
            bound = np.where(self.is_feasible(p), bound, -np.inf)
            gap = np.fmin(gap, (loss - bound).clip(0))
        return self.certify(batch, p, loss, gap, tol, n_iter)

    def is_feasible(self, p: Floats) -> Mask | bool:
        """Tell which points of the simplex the rule allows."""
        return True

    def made_feasible(self, p: Floats) -> Floats | None:
        """Bring a conic solver's (1, K) answer inside; None if it is too far out."""
        return p

    def lacks_tangents(self, sample: Batch, p: Floats) -> bool:
        """Tell whether cvxpy has no subgradients at a (K,) point, and so no proof."""
        return False

    def best_near(self, sample: Batch, p: Floats, radius: float) -> Floats:
        """Return the best allowed point within ``radius`` of a (K,) one; NaN if none.

        Only a rule that can have many minimisers is asked.
        """
        raise NotImplementedError

    def is_convex_in_logs(self, structure: Structure) -> bool:
        """Tell whether cvxpy can take the problem in log p."""
        return False

    def prefers_logs(self, structure: Structure) -> bool:
        """Tell whether cvxpy is to have it so, when it may choose."""
        return self.is_convex_in_logs(structure)

    @abstractmethod
    def cvxpy_form(self, batch: Batch, x: cvxpy.Expression, in_logs: bool) -> CvxpyForm:
        """State the loss of x (n, K), which is p or log p, whichever is convex."""


def cvxpy_variable(shape: tuple[int, ...], in_logs: bool) -> cvxpy.Variable:
    """Return p, or the log-strengths whose softmax it is."""
    import cvxpy as cp

    name = "log_strength" if in_logs else "probability"
    return cp.Variable(shape, name, nonneg=not in_logs)


def sum_rule(x: cvxpy.Expression, in_logs: bool) -> cvxpy.Constraint:
    """Make each row of p sum to 1, or of log-strengths to 0."""
    import cvxpy as cp

    return cp.sum(x, axis=1) == (0 if in_logs else 1)


def convex_choices() -> str:
    """Say which rules are convex, for a message that refuses another."""
    return worded(
        python="rule='quadratic' and AlphaDivergence(alpha, mass_weighted=True) are "
        "convex on every code, and rule='kl' on one-vs-one, where it stays so under "
        "orders, ratios and lower bounds on single labels",
        command="--rule quadratic and --mass-weighted are convex on every code, and "
        "--rule kl on one-vs-one",
    )


def linear_gap(p: Floats, gradient: Floats) -> Floats:
    """Return how far a convex loss's tangent plane falls over the simplex."""
    return (p * gradient).sum(axis=1) - gradient.min(axis=1)

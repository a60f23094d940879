"""A loss of the user's own, written in cvxpy; and SciPy's way to minimise it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Indices, Mask
from .._base.conic import value_of
from .._base.stored import public
from .._codes.structure import Structure
from .._engine.batch import Batch
from .._engine.references import sample_by_sample
from .._engine.rule import CvxpyForm, Objective
from .._engine.solver import Settings, Solution, Solver
from .bounds import MOST_ROUNDS, NEARBY, LowerBound
from .constraints import Constraints, jacobian, with_subgradients
from .polytope import Polytope

if TYPE_CHECKING:
    import cvxpy

LossFunction = Callable[
    [Floats, "cvxpy.Expression", "cvxpy.Expression"], "cvxpy.Expression"
]

# Tangents are taken at least this far inside, where a logarithm has a slope.
_INSIDE = 1e-11
_MOST_CUTS = 300
# After this many rounds without a gain, the linear programs resolve no more.
_PATIENCE = 10


@public
@dataclass(frozen=True)
class ConvexRule:
    """The rule that minimises Σ w·ℓ(r, q⁺, q⁻) over the simplex, for your convex ℓ.

    cvxpy solves one sample at a time. The minimiser need not be unique, so
    :meth:`CouplingProblem.verify` compares losses, and not probabilities.

    Parameters
    ----------
    function : callable
        ``function(r, plus, minus)`` returns the M classifiers' losses, as a convex
        cvxpy expression. ``r`` is one sample's predictions, as a NumPy array of
        probabilities. ``plus`` and ``minus`` are cvxpy expressions: the sums of p over
        each classifier's two sides. All three follow the code's rows. A classifier
        that abstains has ½ in each, and its loss is ignored. To pickle the rule, use
        a function defined at the top of a module.
    name : str, default "convex"
        The result's ``rule``.

    Notes
    -----
    The gap is proven by tangents of the loss. Where cvxpy can give none, the gap is
    NaN, and a sample that cvxpy solved has the status ``LOCAL``.

    Examples
    --------
    >>> import couplingopt as co
    >>> import cvxpy as cp
    >>> def absolute(r, plus, minus):
    ...     return cp.abs(cp.multiply(1 - r, plus) - cp.multiply(r, minus))
    >>> rule = co.ConvexRule(absolute, name="absolute")
    >>> co.couple([0.625, 5 / 7, 0.6], "ovo", rule=rule).probability.values.round(3)
    array([0.5, 0.3, 0.2])
    """

    function: LossFunction
    name: str = "convex"

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(
                "ConvexRule needs a function of (r, plus, minus) that returns a cvxpy "
                f"expression; got a {type(self.function).__name__}."
            )
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"name must be some text, not {self.name!r}.")


class OwnLoss(Objective):
    """The definition behind a :class:`ConvexRule`.

    Column a of a batch is the code's row ``places[a]``, reversed where ``flipped``.
    """

    has_unique_minimiser = False
    is_declared = True
    is_smooth = is_symmetric = False
    unit = 1.0  # what the user's terms are divided by

    def __init__(self, argument: ConvexRule, places: Indices, flipped: Mask) -> None:
        self.function, self.name = argument.function, argument.name
        self.n_rows, self.places, self.flipped = len(places), places, flipped

    def adapt(self, solver: Solver, structure: Structure) -> Solver:
        if solver.name == "scipy":
            return solver._replace(solve=partial(sample_by_sample, OwnLoss._by_scipy))
        return solver

    def _by_scipy(self, sample: Batch, start: Floats, settings: Settings) -> Solution:
        return solve_by_cutting_planes(self, _whole_simplex(sample), sample, settings)

    def lacks_tangents(self, solution: Solution) -> bool:
        return bool(np.isinf(solution.gap[0]))

    def restrict(self, labels: Indices, rows: Indices) -> Self:
        rule = copy.copy(self)
        rule.places, rule.flipped = self.places[rows], self.flipped[rows]
        return rule

    def term_size(self, batch: Batch) -> Floats:
        return np.array([SampleLoss(self, one).variation() for one in batch.samples()])

    def divided(self, of_weights: int, of_terms: int) -> Self:
        rule = copy.copy(self)
        rule.unit = self.unit * 2.0**of_terms
        return rule

    def loss(self, batch: Batch, p: NDArray[np.inexact]) -> Floats:
        points = zip(batch.samples(), p.real, strict=True)
        return np.array([SampleLoss(self, one).value(x) for one, x in points])

    def optimality(self, batch: Batch, p: Floats) -> Floats:
        simplex, points = _whole_simplex(batch), zip(batch.samples(), p, strict=True)
        return np.array([self.gap_within(one, x, simplex) for one, x in points])

    def gap_within(self, sample: Batch, p: Floats, constraints: Constraints) -> float:
        """Bound one sample's excess loss under constraints, by tangents around p."""
        loss = SampleLoss(self, sample)
        if not np.isfinite(value := loss.value(p)):
            return np.inf
        model, gap = loss.lower_bound(constraints, p), np.inf
        enough = 1e-9 * min(loss.weights.sum(), loss.size(p))
        for _ in range(MOST_ROUNDS):
            bound, point = model.lowest()
            gap = min(gap, value - bound)
            if point is None or gap <= enough:
                break
            gain = value - loss.value(p + 0.1 * (point - p))
            if gain > 0.01 * gap and not constraints.curved:
                break  # p is far from the best, and its gap near the truth
            nearby = p + NEARBY * (point - p)
            model.add(loss.tangents(nearby))
            model.add_constraints_at(nearby)
        # A bound above the loss shows a wrong subgradient, which proves nothing.
        return gap if gap >= -1e-7 * loss.size(p) else np.inf

    def cvxpy_form(self, sample: Batch) -> CvxpyForm:
        import cvxpy as cp

        loss = SampleLoss(self, sample)
        p = cp.Variable(sample.structure.n_labels, name="probability", nonneg=True)
        links = [q == side @ p for q, side in zip(loss.sums, loss.sides, strict=True)]
        weights = cp.Parameter(self.n_rows, nonneg=True)

        def assign(r: Floats, w: Floats, prior: Floats) -> None:
            weights.value = np.bincount(self.places, w, self.n_rows)

        objective = cp.Minimize(weights @ loss.terms)
        return CvxpyForm(objective, [cp.sum(p) == 1, *links], p, assign, False)


def _whole_simplex(batch: Batch) -> Constraints:
    no_rows = np.empty((0, batch.structure.n_labels))
    return Constraints(Polytope(no_rows, np.empty(0, dtype=bool)))


class SampleLoss:
    """The user's losses for one sample, in the order of the code's rows."""

    def __init__(self, rule: OwnLoss, sample: Batch) -> None:
        import cvxpy as cp

        n_rows, structure, w = rule.n_rows, sample.structure, sample.w[0, 0]
        heard = w > 0
        places, flipped = rule.places[heard], rule.flipped[heard]
        r = np.full(n_rows, 0.5)
        r[places] = np.where(flipped, *sample.r[0, ::-1][:, heard])
        matrix = structure.matrix[heard] * np.where(flipped, -1, 1)[:, None]
        # As Σp = 1, a side of halves has the sum ½.
        self.sides = np.full((2, n_rows, structure.n_labels), 0.5)
        self.sides[:, places] = matrix > 0, matrix < 0
        self.weights = np.zeros(n_rows)
        self.weights[rule.places] = w
        self.sums = [
            cp.Variable(n_rows, name, nonneg=True) for name in ("plus", "minus")
        ]
        terms = self._checked(rule.function(r, *self.sums), rule.name)
        self.terms = terms if rule.unit == 1 else terms / rule.unit

    def _checked(self, terms: object, name: str) -> cvxpy.Expression:
        import cvxpy as cp

        n_rows, start = len(self.weights), f"The function of ConvexRule {name!r}"
        if not isinstance(terms, cp.Expression):
            raise ValueError(
                f"{start} must return a cvxpy expression, not a {type(terms).__name__}."
                " Use cvxpy's functions on plus and minus, such as cp.multiply."
            )
        if terms.size != n_rows:
            raise ValueError(
                f"{start} must return one loss for each of the {n_rows} classifiers, "
                f"not an expression of shape {terms.shape}. Leave the sum out, and "
                "multiply elementwise with cp.multiply."
            )
        if not terms.is_convex():
            raise ValueError(
                f"{start} returned a loss that is not convex by cvxpy's rules (DCP). "
                "A ratio such as plus / (plus + minus) is not: multiply it out."
            )
        if any(all(v is not q for q in self.sums) for v in terms.variables()):
            raise ValueError(f"{start} may use no variables but plus and minus.")
        return cp.vec(with_subgradients(terms), order="F")

    @np.errstate(all="ignore")
    def _terms_at(self, sums: Floats) -> Floats:
        for variable, value in zip(self.sums, sums, strict=True):
            variable.value = value
        return np.where(self.weights > 0, value_of(self.terms), 0.0)

    def value(self, p: Floats) -> float:
        """Return the loss at one point."""
        if np.isnan(p).any():
            return np.nan
        return float(self.weights @ self._terms_at(self.sides @ p.clip(0)))

    def size(self, p: Floats) -> float:
        """Return how large the terms are at p and at the uniform vector."""
        points = self.sides @ p.clip(0), self.sides.mean(axis=2)
        sizes = np.abs([self._terms_at(sums) for sums in points])
        return float(self.weights @ np.where(np.isfinite(sizes), sizes, 0).sum(axis=0))

    def variation(self) -> float:
        """Return how much a typical term changes with its two sums; 1 if unknown."""
        points = np.array([(0.9, 0.1), (0.1, 0.9), (0.5, 0.5), (0.1, 0.1)])
        ones = np.ones(len(self.weights))
        terms = np.array([self._terms_at(np.outer(point, ones)) for point in points])
        ranges = np.ptp(terms[:, np.isfinite(terms).all(axis=0)], axis=0)
        return float(np.median(ranges[ranges > 0])) if ranges.any() else 1.0

    @np.errstate(all="ignore")
    def _tangents_at(self, sums: Floats) -> Floats:
        offset, tangents = self._terms_at(sums), np.zeros(self.sides.shape[1:])
        for variable, value, side in zip(self.sums, sums, self.sides, strict=True):
            slopes = jacobian(self.terms, variable)
            offset, tangents = offset - slopes @ value, tangents + slopes @ side
        return tangents + offset[:, None]

    def tangents(self, p: Floats) -> Floats:
        """Return each term's tangent next to p, by its values at the corners."""
        return self._tangents_at((self.sides @ p).clip(_INSIDE, 1 - _INSIDE))

    def lower_bound(self, constraints: Constraints, p: Floats) -> LowerBound:
        """Start a bound with tangents on every side of p."""
        model, sums = LowerBound(constraints, self.weights), self.sides @ p
        for signs in ((1, -1), (-1, 1), (1, 1), (-1, -1)):
            step = NEARBY * np.array(signs)[:, None] * np.sqrt(sums + NEARBY**2)
            nearby = np.maximum(sums + step, 0.5 * sums)
            model.add(self._tangents_at(nearby.clip(_INSIDE, 1 - _INSIDE)))
        model.add_constraints_at(p)
        return model


def solve_by_cutting_planes(
    rule: OwnLoss, constraints: Constraints, sample: Batch, settings: Settings
) -> Solution:
    """Solve one sample by Kelley's method: add tangents where the others are lowest.

    That needs only the loss's values and subgradients, and SciPy's linear programs. So
    it takes kinks, and owes nothing to cvxpy's conic form or to its solvers.
    """
    loss, curved = SampleLoss(rule, sample), constraints.curved
    model, best = LowerBound(constraints, loss.weights), constraints.centre
    lowest, bound, n_iter = loss.value(best), -np.inf, 0
    model.add(loss.tangents(best))
    # The reference must be well inside the tolerance that it is to check.
    enough = 1e-2 * settings.tol * min(loss.weights.mean(), loss.size(best))
    allowed = 0.1 * settings.tol * min(loss.weights.mean(), 1.0)
    gaps = [np.inf] * _PATIENCE
    while n_iter < min(settings.max_iter, _MOST_CUTS):
        found, point = model.lowest()
        bound, n_iter = max(bound, found), n_iter + 1
        gaps.append(lowest - bound)
        has_stalled = allowed > gaps[-1] > 0.9 * gaps[-1 - _PATIENCE]
        if point is None or gaps[-1] <= enough or has_stalled:
            break
        # The lowest point jumps about the boundary, where a tangent can be too steep
        # to use. So tangents are taken part of the way there.
        origin = best
        for share in (0.3, 0.9, 1.0):
            tried = origin + share * (point - origin)
            if curved:
                tried = curved.toward(constraints.centre, tried, 1 - 1e-10)
                model.add_constraints_at(tried)
            if share < 1:
                model.add(loss.tangents(tried))
            if not (value := loss.value(tried)) >= lowest and np.isfinite(value):
                best, lowest = tried, value
    gap = np.array([max(lowest - bound, 0.0)])
    return rule.certify(
        sample, best[None], np.array([lowest]), gap, settings.tol, n_iter
    )

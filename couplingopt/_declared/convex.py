"""A loss of the user's own, written in cvxpy."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Sequence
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
from .._engine.solver import Settings, Solution, Solver, status_of
from .bounds import MOST_ROUNDS, NEARBY, LowerBound
from .constraints import Constraints, Probabilities, typical
from .ellipsoid import Oracle, minimise_by_cuts
from .expressions import ConvexFunction, domain_limits
from .polytope import Polytope

if TYPE_CHECKING:
    import cvxpy

LossFunction = Callable[
    [Floats, "cvxpy.Expression", "cvxpy.Expression"], "cvxpy.Expression"
]
Penalty = Callable[[Probabilities], "cvxpy.Expression"]

# A bound's first tangents are taken this far inside, where a logarithm has a slope.
_INSIDE = 1e-11
_MOST_EVALUATIONS = 5000


@public
@dataclass(frozen=True)
class ConvexRule:
    """The rule that minimises Σ w·ℓ(r, q⁺, q⁻) + penalty(p), for your convex functions.

    cvxpy solves one sample at a time. The loss is infinite outside the domain of its
    atoms. The minimiser need not be unique, and :meth:`CouplingProblem.verify` accepts
    any.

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
    penalty : callable, optional
        Takes p, which is indexed by label as in ``constraints``, and returns a convex
        scalar that is added to each sample's loss. ``-counts @ cp.log(p[:])`` is a
        prior. With a penalty, a sample is solved however many classifiers abstain.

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
    penalty: Penalty | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(
                "ConvexRule needs a function of (r, plus, minus) that returns a cvxpy "
                f"expression; got a {type(self.function).__name__}."
            )
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"name must be some text, not {self.name!r}.")
        if not (self.penalty is None or callable(self.penalty)):
            raise ValueError(
                "penalty must be a function of p, as in lambda p: cp.sum_squares(p[:]);"
                f" got a {type(self.penalty).__name__}."
            )


class OwnLoss(Objective):
    """The definition behind a :class:`ConvexRule`.

    Column a of a batch is the code's row ``places[a]``, reversed where ``flipped``. Its
    label k is ``labels[kept[k]]``.
    """

    has_unique_minimiser = False
    is_declared = True
    is_smooth = is_symmetric = False
    term_unit = penalty_unit = 1.0  # what the user's expressions are divided by

    def __init__(
        self,
        argument: ConvexRule,
        labels: Sequence[Hashable],
        places: Indices,
        flipped: Mask,
    ) -> None:
        self.function, self.name = argument.function, argument.name
        self.penalty, self.has_full_prior = argument.penalty, bool(argument.penalty)
        self.n_rows, self.places, self.flipped = len(places), places, flipped
        self.labels, self.kept = labels, np.arange(len(labels))

    def adapt(self, solver: Solver, structure: Structure) -> Solver:
        if solver.name == "scipy":
            solve = partial(sample_by_sample, OwnLoss.solve_by_cuts)
            return solver._replace(solve=solve)
        return solver

    def identifies(self, structure: Structure, answered: Mask) -> Mask:
        return structure.identifies(answered) | self.has_full_prior

    def confounded(self, structure: Structure) -> list[list[int]]:
        return [] if self.has_full_prior else structure.confounded

    def solve_by_cuts(
        self, sample: Batch, settings: Settings, constraints: Constraints | None = None
    ) -> Solution:
        """Solve one sample by the ellipsoid method, which needs no start."""
        loss, constraints = SampleLoss(self, sample), constraints or _simplex(sample)
        p, value, gap, n_iter = minimise_by_cuts(
            loss.oracle, constraints, settings.max_iter
        )
        if value == np.inf and gap == 0:
            raise ValueError(
                f"ConvexRule {self.name!r} is infeasible for the predictions "
                f"{loss.r.round(3).tolist()}: no allowed p is in the domain of its "
                "loss. Widen the domain, or loosen the constraints or the candidates."
            )
        status = status_of(np.array([gap <= settings.tol]))
        figures = np.array([value]), np.array([gap]), np.array([n_iter], np.int32)
        return Solution(p[None], *figures, status)

    def best_near(
        self,
        sample: Batch,
        p: Floats,
        radius: float,
        constraints: Constraints | None = None,
    ) -> Floats:
        oracle, constraints = (
            SampleLoss(self, sample).oracle,
            constraints or _simplex(sample),
        )
        found = minimise_by_cuts(oracle, constraints, _MOST_EVALUATIONS, p, radius)
        return found.p if found.loss < np.inf else p * np.nan

    def lacks_tangents(self, sample: Batch, p: Floats) -> bool:
        return bool(np.isnan(SampleLoss(self, sample).tangents(p)).any())

    def restrict(self, labels: Indices, rows: Indices) -> Self:
        rule = copy.copy(self)
        rule.places, rule.flipped = self.places[rows], self.flipped[rows]
        rule.kept = self.kept[labels]
        return rule

    def term_sizes(self, batch: Batch) -> Floats:
        sizes = [SampleLoss(self, one).variations() for one in batch.samples()]
        return np.array(sizes)[:, self.places]

    def divided(self, of_weights: int, of_terms: int) -> Self:
        rule = copy.copy(self)
        rule.term_unit = self.term_unit * 2.0**of_terms
        rule.penalty_unit = self.penalty_unit * 2.0 ** (of_weights + of_terms)
        return rule

    def loss(self, batch: Batch, p: NDArray[np.inexact]) -> Floats:
        points = zip(batch.samples(), p.real, strict=True)
        return np.array([SampleLoss(self, one).value(x) for one, x in points])

    def optimality(self, batch: Batch, p: Floats) -> Floats:
        simplex, points = _simplex(batch), zip(batch.samples(), p, strict=True)
        return np.array([self.gap_within(one, x, simplex) for one, x in points])

    def gap_within(self, sample: Batch, p: Floats, constraints: Constraints) -> float:
        """Bound one sample's excess loss under constraints, by tangents around p."""
        loss = SampleLoss(self, sample)
        if not np.isfinite(value := loss.value(p)):
            return np.inf
        model, gap = loss.lower_bound(constraints, p), np.inf
        for _ in range(MOST_ROUNDS):
            bound, point = model.lowest()
            previous, gap = gap, min(gap, value - bound)
            if point is None or gap <= 1e-9 or gap == previous:
                break
            gain = value - loss.value(p + 0.1 * (point - p))
            if gain > 0.01 * gap and not constraints.curved:
                break  # p is far from the best, and its gap near the truth
            nearby = p + NEARBY * (point - p)
            model.add(loss.tangents(nearby))
            model.add_constraints_at(nearby)
        # A bound above the loss shows a wrong subgradient, which proves nothing.
        return gap if gap >= -1e-7 else np.inf

    def cvxpy_form(self, batch: Batch, x: cvxpy.Expression, in_logs: bool) -> CvxpyForm:
        import cvxpy as cp

        if len(batch) > 1 and (whole := _stated_at_once(self, batch, x)):
            return whole
        losses, links = [], []
        for row, sample in enumerate(batch.samples()):
            own = SampleLoss(self, sample)
            losses.append(own.weights @ cp.hstack(own.terms.parts))
            links.append(cp.hstack(own.terms.variables) == own.lift @ x[row])
            links += [f <= 0 for part in own.terms.parts for f in domain_limits(part)]
        return CvxpyForm(cp.sum(cp.hstack(losses)), links)

    def by_row(self, batch: Batch) -> tuple[Floats, Floats, Floats]:
        """Return r and w (n, M) and the sides (2, M, K), in the order of the code."""
        r, w = np.zeros((2, len(batch), self.n_rows))
        r[:, self.places] = np.where(self.flipped, batch.r[:, 1], batch.r[:, 0])
        np.add.at(w.T, self.places, batch.w[:, 0].T)
        matrix = batch.structure.matrix * np.where(self.flipped, -1, 1)[:, None]
        sides = np.zeros((2, self.n_rows, batch.structure.n_labels))
        sides[:, self.places] = matrix > 0, matrix < 0
        return np.where(w > 0, r, 0.5), w, sides

    def penalty_on(self, p: cvxpy.Variable) -> cvxpy.Expression:
        """Return the penalty of one p, which has every label, or refuse it."""
        import cvxpy as cp

        assert self.penalty is not None
        penalty = self.penalty(Probabilities(p, self.labels))
        if not (
            isinstance(penalty, cp.Expression)
            and penalty.size == 1
            and penalty.is_convex()
            and all(variable is p for variable in penalty.variables())
        ):
            raise ValueError(
                f"The penalty of ConvexRule {self.name!r} must return one number: a "
                "cvxpy expression of p alone that is convex by cvxpy's rules (DCP), "
                f"such as cp.sum_squares(p[:]). It gave {penalty!r}."
            )
        return penalty / self.penalty_unit


def _simplex(batch: Batch) -> Constraints:
    no_rows = np.empty((0, batch.structure.n_labels))
    return Constraints(Polytope(no_rows, np.empty(0, dtype=bool)))


def _stated_at_once(
    rule: OwnLoss, batch: Batch, p: cvxpy.Expression
) -> CvxpyForm | None:
    """Call the function on (n, M) arrays; None unless it treats rows alone."""
    import cvxpy as cp

    (r, w, sides), n = rule.by_row(batch), len(batch)
    trial = np.random.default_rng(0).uniform(0.2, 0.8, (2, *r.shape))
    sums = [p @ side.T for side in sides]
    if not w.all():
        sums = [cp.multiply(w > 0, q) + 0.5 * (w == 0) for q in sums]
    try:  # a function that was written for vectors may fail in any way on matrices
        with np.errstate(all="ignore"):
            values = np.array(rule.function(r.copy(), *map(cp.Constant, trial)).value)
            for row in np.unique(np.linspace(0, n - 1, 8, dtype=int)):
                alone = rule.function(r[row].copy(), *map(cp.Constant, trial[:, row]))
                np.testing.assert_allclose(values[row], value_of(alone))
        terms = rule.function(r, *sums)
    except Exception:
        return None
    limits = [limit <= 0 for limit in domain_limits(terms)]
    is_proper = terms.shape == r.shape and {*terms.variables()} <= {*p.variables()}
    if not (is_proper and terms.is_convex()) or (limits and not w.all()):
        return None
    loss = cp.sum(cp.multiply(w / rule.term_unit, terms))
    if rule.penalty is not None:
        lift = np.eye(len(rule.labels))[:, rule.kept]
        each = [cp.Variable(len(lift), "p", nonneg=True) for _ in range(n)]
        loss += cp.sum(cp.hstack([rule.penalty_on(own) for own in each]))
        limits.append(cp.vstack(each) == p @ lift.T)
    return CvxpyForm(loss, limits)


class SampleLoss:
    """One sample's terms: one for each of the code's rows, and then any penalty.

    They are functions of z = ``lift`` @ p, which holds plus, minus and any p.
    """

    def __init__(self, rule: OwnLoss, sample: Batch) -> None:
        import cvxpy as cp

        (self.r,), (self.weights,), sides = rule.by_row(sample)
        sums = [
            cp.Variable(rule.n_rows, name, nonneg=True) for name in ("plus", "minus")
        ]
        losses = _checked(rule.function(self.r.copy(), *sums), sums, rule.name)
        parts, lift = (
            [losses if rule.term_unit == 1 else losses / rule.term_unit],
            [*sides],
        )
        if rule.penalty is not None:
            sums.append(cp.Variable(len(rule.labels), "p", nonneg=True))
            parts.append(rule.penalty_on(sums[2]))
            lift.append(np.eye(len(rule.labels))[:, rule.kept])
        self.terms, self.lift = ConvexFunction(parts, sums), np.vstack(lift)
        # As Σp = 1, a side of halves has the sum ½. No domain may rule that out.
        if (silent := np.flatnonzero(np.tile(self.weights == 0, 2))).size:
            halves = self.terms.inside(np.full(len(self.lift), 0.5), 0.01)
            self.lift[silent] = np.nan_to_num(halves[silent, None], nan=0.5)
        self.weights = np.append(self.weights, [1.0] * (len(parts) - 1))

    @property
    def oracle(self) -> Oracle:
        """The loss as the ellipsoid method takes it."""

        def weighted(p: Floats) -> Floats:
            heard = self.weights > 0
            return self.weights[heard, None] * self.tangents(p)[heard]

        def broken(p: Floats) -> Floats:
            limits = self.terms.limits
            is_inside = limits is None or (limits.values(self.lift @ p) <= 0).all()
            return self.lift[:0] if is_inside else self.fences(p)

        return Oracle(self.value, weighted, broken)

    def value(self, p: Floats) -> float:
        """Return the loss at one point; infinite outside its domain."""
        if np.isnan(p).any():
            return np.nan
        heard = self.weights > 0
        return float(self.weights[heard] @ self.terms.values(self.lift @ p)[heard])

    def variations(self) -> Floats:
        """Return how much each row's term changes with its two sums."""
        n_rows, values = len(self.r), []
        for sums in ((0.9, 0.1), (0.1, 0.9), (0.5, 0.5), (0.1, 0.1)):
            z = np.append(np.repeat(sums, n_rows), self.lift[2 * n_rows :].mean(axis=1))
            values.append(self.terms.values(self.terms.inside(z, 0.05))[:n_rows])
        with np.errstate(invalid="ignore"):
            ranges = np.ptp(values, axis=0)
        return np.where((ranges > 0) & (ranges < np.inf), ranges, typical(ranges))

    def tangents(self, p: Floats) -> Floats:
        """Return each term's tangent at p, by its values at the corners."""
        return self.terms.tangents(self.lift @ p, self.lift)

    def fences(self, p: Floats) -> Floats:
        """Return the tangents at p of the domain's limits."""
        limits = self.terms.limits
        return limits.tangents(self.lift @ p, self.lift) if limits else self.lift[:0]

    def lower_bound(self, constraints: Constraints, p: Floats) -> LowerBound:
        """Start a bound with tangents on every side of p."""
        model, z = LowerBound(constraints, self.weights, self.fences(p)), self.lift @ p
        for signs in ((1, -1, 1), (-1, 1, -1), (1, 1, 0), (-1, -1, 0)):
            sign = np.repeat(signs, [len(self.r)] * 2 + [len(z) - 2 * len(self.r)])
            nearby = np.maximum(z + NEARBY * sign * np.sqrt(z + NEARBY**2), 0.5 * z)
            model.add(self.terms.tangents(nearby.clip(_INSIDE), self.lift))
        model.add_constraints_at(p)
        return model


def _checked(terms: object, sums: list[cvxpy.Variable], name: str) -> cvxpy.Expression:
    import cvxpy as cp

    n_rows, start = sums[0].size, f"The function of ConvexRule {name!r}"
    if not isinstance(terms, cp.Expression):
        raise ValueError(
            f"{start} must return a cvxpy expression, not a {type(terms).__name__}. "
            "Use cvxpy's functions on plus and minus, such as cp.multiply."
        )
    if terms.size != n_rows:
        raise ValueError(
            f"{start} must return one loss for each of the {n_rows} classifiers, not "
            f"an expression of shape {terms.shape}. Leave the sum out, and multiply "
            "elementwise with cp.multiply."
        )
    if not terms.is_convex():
        raise ValueError(
            f"{start} returned a loss that is not convex by cvxpy's rules (DCP). A "
            "ratio such as plus / (plus + minus) is not: multiply it out."
        )
    if any(all(v is not q for q in sums) for v in terms.variables()):
        raise ValueError(f"{start} may use no variables but plus and minus.")
    return terms

"""The α-divergence rule: its arguments, loss and gap, cvxpy forms and starts.

Each cvxpy form is linear in its parameters, so that it compiles once, and keeps its
constant, so that the objective's value is the loss. No other rule's loss can have
several minima, so no other needs starts.
"""

import copy
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from .._base.arguments import check_flag
from .._base.arrays import Floats, Indices, Mask
from .._base.messages import listing, option, repeated
from .._base.precision import SMALLEST_NORMAL
from .._base.stored import public
from .._codes.structure import Structure
from .batch import Batch
from .newton.constants import FULL, MASS_WEIGHTED, RATIO
from .newton.method import NewtonMethod
from .newton.one_vs_rest import OneVsRestNewton
from .newton.pairs import PairwiseNewton
from .newton.simplex import SimplexNewton
from .rule import CvxpyForm, Objective, linear_gap
from .solver import Settings

if TYPE_CHECKING:
    import cvxpy

Pseudocount = float | Sequence[float] | Mapping[Hashable, float]

NAMED_ALPHAS: dict[float, str] = {-1.0: "kl", 0.0: "hellinger", 1.0: "reverse_kl"}

# Below this mass, floating point no longer holds the ratio of a row's two sides.
_UNDERFLOW = 1e-290
_MOST_SHOWN = 12  # pseudocounts, in a rule's name

# Where to start on a problem that is not convex.
MOST_MOVED_LABELS = 12
_MOST_STARTS = 32
_MARGIN = 4.0


@public
@dataclass(frozen=True)
class AlphaDivergence:
    """The rule that minimises Σ w·D_α[r; ρ] − Σ μ·log p over the simplex.

    Here r is a classifier's prediction, and ρ = q⁺/(q⁺ + q⁻) is the prediction that
    p implies, q⁺ and q⁻ being the sums of p over the classifier's two sides.

    Parameters
    ----------
    alpha : float
        From −1 to 1. The rules ``"kl"``, ``"hellinger"`` and ``"reverse_kl"`` are
        −1, 0 and 1.
    pseudocount : float, mapping or sequence, default 0
        μ, in the units of the weights: one number for all the labels, or one for each,
        by label or in the code's order. It acts as that many observations of the
        label. Any positive value keeps the label's probability above zero; 1e-3 to
        1e-2 suits a dense code.
    mass_weighted : bool, default False
        Multiply each term by q⁺ + q⁻. That makes the problem convex on every code.
        It is another estimator on codes with zeros, and the same on full ones.

    Examples
    --------
    >>> import couplingopt as co
    >>> rule = co.AlphaDivergence(0.5, pseudocount=0.01)
    >>> co.couple([0.9, 0.6, 0.1], "ovr", rule=rule).probability.values.round(3)
    array([0.669, 0.292, 0.04 ])
    """

    alpha: float
    pseudocount: Pseudocount = 0.0
    mass_weighted: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.alpha, Real) or not -1 <= self.alpha <= 1:
            raise ValueError(
                f"{option('alpha', bare=True)} must be from -1 to 1, "
                f"not {self.alpha!r}."
            )
        check_flag("mass_weighted", self.mass_weighted)
        object.__setattr__(self, "alpha", float(self.alpha))
        object.__setattr__(self, "pseudocount", _checked_pseudocount(self.pseudocount))
        object.__setattr__(self, "mass_weighted", bool(self.mass_weighted))

    def __hash__(self) -> int:
        counts = self.pseudocount
        key = frozenset(counts.items()) if isinstance(counts, dict) else counts
        return hash((self.alpha, key, self.mass_weighted))


def _checked_pseudocount(given: object) -> Pseudocount:
    """Return a float, a tuple or a new dict, or refuse."""
    if getattr(given, "ndim", None) == 1 and getattr(given, "indexes", None):
        given = given.to_series()  # type: ignore[attr-defined]
    if hasattr(given, "items"):  # a mapping or a Series
        items = [(_plain(label), count) for label, count in given.items()]
        if twice := repeated(label for label, _ in items):
            raise ValueError(f"pseudocount names {listing(twice)} more than once.")
        return {label: _count(count) for label, count in items}
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | set):
        counts = np.asarray(given, dtype=object).tolist()
        return (
            tuple(map(_count, counts)) if isinstance(counts, list) else _count(counts)
        )
    return _count(given)


def _plain(label: Hashable) -> Hashable:
    return label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label


def _count(value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(
            f"{option('pseudocount', bare=True)} must be finite and at least 0, "
            f"not {value!r}."
        )
    return float(value)


def counts_by_label(pseudocount: Pseudocount, labels: Sequence[Hashable]) -> Floats:
    """Return the (K,) pseudocounts in the order of the labels."""
    if isinstance(pseudocount, Mapping):
        known = set(labels)
        if unknown := [label for label in pseudocount if label not in known]:
            raise ValueError(
                f"pseudocount names unknown labels: {listing(unknown)}. The labels are "
                f"{listing(labels)}."
            )
        if missing := [label for label in labels if label not in pseudocount]:
            raise ValueError(
                f"pseudocount has no value for {listing(missing)}. Give one for every "
                "label; 0 is allowed."
            )
        return np.array([pseudocount[label] for label in labels])
    if isinstance(pseudocount, Sequence) and len(pseudocount) != len(labels):
        raise ValueError(
            f"pseudocount has {len(pseudocount)} values, but there are {len(labels)} "
            f"labels: {listing(labels)}. Give one for each, or one number for all."
        )
    return np.full(len(labels), pseudocount)


def _describe(counts: Floats) -> str:
    """Write the pseudocounts for a rule's name."""
    if (counts == counts[0]).all():
        return str(float(counts[0]))
    if len(counts) > _MOST_SHOWN:
        return f"{counts.min():g} to {counts.max():g}"
    return f"({', '.join(f'{count:g}' for count in counts)})"


def box_cox(power: float, log_ratio: NDArray[np.inexact]) -> NDArray[np.inexact]:
    """Return (ratioᵖᵒʷᵉʳ − 1)/power, which tends to the logarithm."""
    return np.expm1(power * log_ratio) / power if power else log_ratio


class Divergence(Objective):
    """The definition behind an :class:`AlphaDivergence`; s, t = (1 ∓ α)/2."""

    least_loss = 0.0
    has_gradient = True

    def __init__(
        self, argument: AlphaDivergence, labels: Sequence[Hashable] = ()
    ) -> None:
        self.s, self.t = (1 - argument.alpha) / 2, (1 + argument.alpha) / 2
        given = argument.pseudocount
        self._set_counts(
            np.array([given])
            if isinstance(given, float)
            else counts_by_label(given, labels)
        )
        self.mass_weighted = argument.mass_weighted
        parts = [NAMED_ALPHAS.get(argument.alpha, f"alpha={argument.alpha}")]
        parts += [f"pseudocount={_describe(self._counts)}"] if self.pseudocount else []
        self.name = ", ".join(parts + ["mass_weighted"] * self.mass_weighted)

    def _set_counts(self, counts: Floats) -> None:
        """Take one pseudocount for each label, or a single one for all."""
        self._counts, self.pseudocount = counts, float(counts.max())
        self.has_full_prior = bool(counts.all())
        self.is_symmetric = len(counts) == 1

    def _with_counts(self, counts: Floats) -> Self:
        rule = copy.copy(self)
        rule._set_counts(counts)
        return rule

    def prior(self, n_labels: int) -> Floats:
        return np.full(n_labels, self._counts)

    def restrict(self, labels: Indices, rows: Indices) -> Self:
        return (
            self._with_counts(self._counts[labels]) if len(self._counts) > 1 else self
        )

    def _with_prior_links(self, structure: Structure) -> Structure:
        """Add a row between each label that has a pseudocount and the next such."""
        counted = np.flatnonzero(self.prior(structure.n_labels))
        if len(counted) < 2:
            return structure
        links = np.diff(np.eye(structure.n_labels, dtype=np.int8)[counted], axis=0)
        return Structure(np.vstack([structure.matrix, links]))

    def identifies(self, structure: Structure, answered: Mask) -> Mask:
        if self.has_full_prior:
            return np.ones(len(answered), dtype=bool)
        linked = self._with_prior_links(structure)
        added = linked.n_classifiers - structure.n_classifiers
        if added:
            answered = np.pad(answered, ((0, 0), (0, added)), constant_values=True)
        return linked.identifies(answered)

    def confounded(self, structure: Structure) -> list[list[int]]:
        if self.has_full_prior or not structure.confounded:
            return []
        return self._with_prior_links(structure).confounded

    def method(self, structure: Structure) -> NewtonMethod:
        if structure.is_one_vs_rest:
            return OneVsRestNewton(self.on_simplex(structure))
        if self.depends_on_pair_odds(structure):
            return self.on_pairs(structure)
        return self.on_simplex(structure)

    def on_simplex(self, structure: Structure) -> SimplexNewton:
        """Return the method in p, which serves any code."""
        with_zeros = MASS_WEIGHTED if self.mass_weighted else RATIO
        form = FULL if structure.is_full else with_zeros
        return SimplexNewton(structure, form, self.s, self.prior(structure.n_labels))

    def on_pairs(self, structure: Structure) -> PairwiseNewton:
        """Return the method in log p, for a loss that depends on pairs' odds alone."""
        return PairwiseNewton(structure, self.s, self.prior(structure.n_labels))

    def divided(self, of_weights: int, of_terms: int) -> Self:
        if not (self.pseudocount and of_weights):
            return self
        scaled = np.ldexp(self._counts, -of_weights).clip(SMALLEST_NORMAL)
        return self._with_counts(np.where(self._counts > 0, scaled, 0.0))

    def needs_both_sides(self, structure: Structure) -> bool:
        # Otherwise the row's term is constant, or infinite, and not just its factor.
        return self.s == 1 or structure.is_full or not self.mass_weighted

    def is_convex_in_p(self, structure: Structure) -> bool:
        return self.mass_weighted or structure.is_full

    def depends_on_pair_odds(self, structure: Structure) -> bool:
        if structure.is_full:  # two labels
            return structure.is_one_vs_one and self.s == 1
        return structure.is_pairwise and not self.mass_weighted

    def is_convex_in_logs(self, structure: Structure) -> bool:
        """Tell whether this is KL on pairs, which is convex in log p."""
        return self.s == 1 and self.depends_on_pair_odds(structure)

    def _divergence(self, r: Floats, rho: NDArray[np.inexact]) -> NDArray[np.inexact]:
        """Return D_α as (n, 1, M), in a form that divides by at least a half."""
        log_ratio = np.log(r / rho)
        if self.s > 0.5:
            cross = np.where(rho == 0, -r / self.t, r * box_cox(self.t, -log_ratio))
            by_side = (rho - r - cross) / self.s
        else:
            cross = np.where(rho == 0, 0, rho * box_cox(self.s, log_ratio))
            by_side = (r - rho - cross) / self.t
        return by_side.sum(axis=1, keepdims=True)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def loss(self, batch: Batch, p: NDArray[np.inexact]) -> NDArray[np.inexact]:
        q = batch.structure.side_sums(p)
        mass = q.sum(axis=1, keepdims=True)
        weight = batch.w * mass if self.mass_weighted else batch.w
        terms = weight * self._divergence(batch.r, q / mass)
        silent = (batch.w == 0) | (mass.real < _UNDERFLOW)
        loss = np.where(silent, 0, terms).sum(axis=(1, 2))
        if self.pseudocount:
            mu = self._counts
            loss -= np.where(mu > 0, mu * np.log(p), 0).sum(axis=1)
        return loss

    def loss_on(
        self, batch: Batch, p: NDArray[np.inexact], labels: Indices
    ) -> NDArray[np.inexact]:
        structure, weights = batch.structure, batch.weights
        possible = np.isin(np.arange(structure.n_labels), labels)
        if self.s == 1:
            weights = weights * structure.side_sums(possible[None] * 1.0).all(axis=1)
        finite = self._with_counts(self._counts * possible)
        return finite.loss(Batch(structure, batch.values, batch.logits, weights), p)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def optimality(self, batch: Batch, p: Floats) -> Floats:
        structure, mu = batch.structure, self.prior(p.shape[1])
        q = structure.side_sums(p)
        mass = q.sum(axis=1, keepdims=True)
        if self.is_convex_in_logs(structure):
            return self.dual_gap(batch, p, np.zeros(p.shape))
        by_prior = np.where(mu > 0, mu / p, 0)
        power_ratio = box_cox(self.s, np.log(batch.r * mass / q))
        value = 0 if structure.is_full else self._divergence(batch.r, q / mass)
        if self.is_convex_in_p(structure):
            gradient = structure.label_sums(batch.w * (self.s * value - power_ratio))
            return linear_gap(p, gradient - by_prior)
        # Among rare labels a slope is large by nature; judge it by their mass.
        per_mass = np.broadcast_to(batch.w / mass, q.shape)
        gradient = structure.label_sums(-per_mass * (power_ratio + self.t * value))
        gradient += mu.sum() - by_prior
        scale = (batch.total_weight + mu.sum())[:, None]
        rising = -gradient * scale / (structure.label_sums(per_mass) + scale)
        return rising.max(axis=1).clip(0) + (p * gradient.clip(0)).sum(axis=1)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def dual_gap(self, batch: Batch, p: Floats, tilt: Floats) -> Floats:
        """Bound the gap of KL on pairs plus tilt·log p, where Σ tilt = 0.

        No term is negative, so dropping saturated pairs and adding their loss still
        bounds it. What is left no longer hangs on links that rounding cannot resolve.
        """
        q = batch.structure.side_sums(p)
        rho = q / q.sum(axis=1, keepdims=True)
        gap = self._decrement(batch, p, rho, batch.w, tilt)
        for saturation in (1e-13, 1e-10, 1e-7):
            if (rows := np.flatnonzero(~np.isfinite(gap))).size == 0:
                break
            rest = batch.take(rows)
            weak = (rest.r + rho[rows]).min(axis=1, keepdims=True) < saturation
            terms = np.where(weak, rest.w * self._divergence(rest.r, rho[rows]), 0)
            strong = self._decrement(
                rest, p[rows], rho[rows], rest.w * ~weak, tilt[rows]
            )
            gap[rows] = strong + terms.sum(axis=(1, 2))
        return gap

    def _decrement(
        self, batch: Batch, p: Floats, rho: Floats, w: Floats, tilt: Floats
    ) -> Floats:
        """Return the gap to the dual point that a Newton step Δ in log p gives.

        While Δ moves no two labels more than 1 apart, ρ′ = ρ + ρ(1 − ρ)·CΔ is a
        probability, and KL(ρ′‖ρ) is at most the χ² that Newton's decrement sums.
        """
        structure, mu, r = batch.structure, self.prior(p.shape[1]), batch.r
        identity = np.eye(structure.n_labels)
        gradient = structure.label_sums(w * (rho * r[:, ::-1] - rho[:, ::-1] * r))
        gradient += mu.sum() * p - mu + tilt
        hessian = structure.laplacian(w[:, 0] * rho.prod(axis=1))
        hessian += mu.sum() * p[:, :, None] * (identity - p[:, None, :])
        # A nudge to the diagonal pins the level of each group of linked labels.
        hessian += identity * (1e-13 * hessian + 1e-300)
        step = np.linalg.solve(hessian, -gradient[:, :, None])[:, :, 0]
        bounded = np.ptp(step, axis=1) <= 1
        return np.where(bounded, -(step * gradient).sum(axis=1), np.inf)

    def cvxpy_form(
        self, batch: Batch, x: "cvxpy.Expression", in_logs: bool
    ) -> CvxpyForm:
        has_prior = self.prior(batch.structure.n_labels) > 0
        if in_logs:
            return _bradley_terry_form(batch.structure, x, has_prior.any())
        return _simplex_form(batch.structure, x, self.s, has_prior)


def _bradley_terry_form(
    structure: Structure, theta: "cvxpy.Expression", has_prior: np.bool_
) -> CvxpyForm:
    """State KL on pairs, in log p."""
    import cvxpy as cp

    n_rows = structure.n_classifiers
    difference = theta @ (structure.sides[:n_rows] - structure.sides[n_rows:]).T
    difference = cp.vec(difference, order="C")
    games, wins = (cp.Parameter(difference.size, nonneg=True) for _ in range(2))
    constant, prior = cp.Parameter(), cp.Parameter(structure.n_labels, nonneg=True)
    loss = games @ cp.logistic(difference) - wins @ difference + constant
    if has_prior:
        levels = cp.sum(cp.log_sum_exp(theta, axis=1))
        loss += cp.sum(prior) * levels - cp.sum(theta @ prior)

    def assign(r: Floats, w: Floats, counts: Floats) -> None:
        prior.value = counts
        games.value, wins.value = w.ravel(), (w * r[:, 0]).ravel()
        constant.value = np.sum(w[:, None] * r * np.log(r))

    return CvxpyForm(loss, [], assign)


def _simplex_form(
    structure: Structure, p: "cvxpy.Expression", s: float, has_prior: Mask
) -> CvxpyForm:
    """State the mass-weighted problem in p; on a full code every mass is 1."""
    import cvxpy as cp

    t, sides, full = 1 - s, structure.sides, structure.is_full
    constraints: list[cp.Constraint] = []
    both = sides + sides[np.roll(np.arange(sides.shape[0]), structure.n_classifiers)]
    straight = cp.vec(p @ (sides if s == 0 else both).T, order="C")
    if full and s != 0:
        straight = cp.Constant(np.ones(straight.size))
    # Constraints can empty a side, whose cone would then have no interior.
    present = np.flatnonzero(np.diff(sides.indptr))
    q, mass = (cp.vec(p @ sums[present].T, order="C") for sums in (sides, both))
    if t == 0:
        curved = -cp.log(q) if full else cp.rel_entr(mass, q)
    elif s == 0:
        curved = -cp.entr(q) if full else cp.rel_entr(q, mass)
    elif full:
        curved = -cp.power(q, t, approx=False)
    else:
        mean = cp.Variable(q.size, name="geometric_mean")
        constraints.append(cp.PowCone3D(q, mass, mean, t))
        curved = -mean
    on_curved = cp.Parameter(q.size, nonneg=True)
    on_straight = cp.Parameter(straight.size)
    prior = cp.Parameter(structure.n_labels, nonneg=True)
    loss = on_curved @ curved + on_straight @ straight
    if (counted := np.flatnonzero(has_prior)).size:
        loss -= cp.sum(cp.log(p[:, counted]) @ prior[counted])

    def assign(r: Floats, w: Floats, counts: Floats) -> None:
        prior.value = counts
        if t == 0:
            factors = r, r * np.log(r)
        elif s == 0:
            factors = np.ones_like(r), -np.log(r)
        else:
            factors = r**s / (s * t), r / (s * t)
        first, second = ((w[:, None] * own).reshape(len(w), -1) for own in factors)
        on_curved.value, on_straight.value = first[:, present].ravel(), second.ravel()

    return CvxpyForm(loss, constraints, assign)


def count_starts(n_labels: int) -> int:
    """Return how many starts each sample gets."""
    return min(max(2 + 2 * n_labels, 8 * (n_labels - 1)), _MOST_STARTS)


def log_starts(batch: Batch, prior: Floats) -> Floats:
    """Return (n, starts, K) values of log p that depend on no label's position.

    The minima differ in which classifiers they overrule, that is, in how they rank
    the labels. So beside a convex rule's answer and the uniform vector, each leading
    label of that answer is tried once at the top and once at the bottom. The other
    starts are scattered, by a fixed table that is indexed by rank in that answer.
    """
    structure, n = batch.structure, len(batch)
    argument = AlphaDivergence(-1, tuple(prior), not structure.is_pairwise)
    convex = Divergence(argument, range(len(prior)))
    method, rough = convex.method(structure), Settings(1e-8, 100)
    guess = method.solve(batch.starting_at(None), rough).probability
    centre = np.log(guess.clip(1e-300 if structure.is_pairwise else 1e-4))
    starts = np.repeat(centre[:, None], count_starts(structure.n_labels), axis=1)
    starts[:, 1] = 0
    ranking = np.argsort(-centre, axis=1, kind="stable")
    leaders = ranking[:, :MOST_MOVED_LABELS]
    scattered = starts[:, 2 + 2 * leaders.shape[1] :]
    table = np.random.default_rng(0).normal(0, _MARGIN, scattered.shape[1:])
    scattered[:] = table[:, np.argsort(ranking, axis=1)].swapaxes(0, 1)
    samples, slots = np.arange(n)[:, None], 2 + 2 * np.arange(leaders.shape[1])
    starts[samples, slots, leaders] = centre.max(axis=1, keepdims=True) + _MARGIN
    starts[samples, slots + 1, leaders] = centre.min(axis=1, keepdims=True) - _MARGIN
    return starts

"""Position bias: one number h, added to the log-odds of whichever label is shown first.

The fit minimises Σ w·KL(r ‖ σ(θ_a − θ_b + h)) − Σ μ·log p, which is convex in θ = log p
and h together. It goes on from the plain solver's answer by Newton's method. Only h
links the queries, so a step takes two solves with each query's own Laplacian.

No step needs a line search. A row's curvature grows at most e-fold for each unit that
its log-odds move, so a step that is `damped` always descends. A full step that
moves none by over a small R gives a dual point, and leaves a gap under R⁴·Σ (w + μ).
"""

from collections.abc import Iterator
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from .._base.arrays import Floats, Indices, Mask
from .._base.messages import option, warn
from .._base.precision import LARGEST_LOGIT, ROUNDING
from .._engine.newton.constants import LARGEST_DIFFERENCE
from .._engine.newton.iteration import sigmoids
from .._engine.newton.linalg import damped, exchange, step_differences
from .._engine.solver import Solution, status_of
from .candidates import to_logits
from .long_table import Comparisons

_LOT_CELLS = 2**16  # about how many numbers an array may hold, to stay in the cache
# Moves in log-odds: h waits for queries that are further off than the first, and a
# step as short as the second leaves a gap far below rounding error.
_NEAR, _SETTLED = 0.9, 1e-5
_WORST_CONDITION = 1e7  # at which a step still has seven digits


def read_bias(given: object) -> float | None:
    """Return a fixed bias, or None for one that is to be estimated."""
    if given is True or given is np.True_:
        return None
    number = np.asarray(given)[()] if getattr(given, "ndim", None) == 0 else given
    if not (isinstance(number, Real) and abs(float(number)) <= LARGEST_LOGIT):
        raise ValueError(
            f"{option('position_bias', bare=True)} must be log-odds from "
            f"{-LARGEST_LOGIT:g} to {LARGEST_LOGIT:g}, not {given!r}. To estimate it, "
            f"pass {option('position_bias', True)}."
        )
    return float(number)


def _is_hard(logits: Floats) -> Mask:
    """Tell which rows are verdicts of 0 or 1, and finite only by clipping."""
    sizes = np.abs(logits)
    return (sizes >= LARGEST_LOGIT) | np.isin(sizes, abs(to_logits(np.arange(2.0))))


def guess_bias(rows: Comparisons) -> float:
    """Return the mean log-odds, which is near h if the order is random."""
    w, logits = rows.answering, np.nan_to_num(rows.logits)
    logits = np.where(_is_hard(logits), 2 * np.sign(logits), logits)
    return float(np.average(logits, weights=w / w.max())) if w.any() else 0.0


def warn_if_biased(rows: Comparisons) -> None:
    """Warn if pairs come in both orders, and the first label wins nearly all."""
    if not (rows.cell[1:] == rows.cell[:-1]).any():
        return
    answers = rows.answering > 0
    first = np.flatnonzero(np.diff(rows.cell, prepend=-1))
    forward = rows.ends[0] < rows.ends[1]
    one_way, other_way, won = (
        np.add.reduceat(answers & own, first, dtype=np.int32)
        for own in (forward, ~forward, rows.logits > 0)
    )
    shown, both = one_way + other_way, (one_way > 0) & (other_way > 0)
    if (n_won := won[both].sum()) < 0.8 * (n_rows := shown[both].sum()) + 1:
        return
    # A list of winners and losers has both orders too. But there the first never
    # loses, and a repeated pair is split evenly at most half the time.
    n_even = np.count_nonzero(both & (one_way == other_way))
    needed = max(0.8 * (shown > 1).sum(), min(8, (shown > 0).sum()))
    if n_even >= needed or (rows.logits[answers] < 0).any():
        warn(
            f"Where pairs come in both orders, the first wins {n_won:,} of {n_rows:,} "
            "rows. The judge seems to favour that position, and averaging the orders "
            f"does not undo that. Pass {option('position_bias', True)} to estimate the "
            f"bias, or {option('position_bias', 0)} if there is none."
        )


def warn_if_hard(rows: Comparisons, bias: float, rule: str) -> None:
    """Warn of the rows from whose log-odds no bias can be subtracted."""
    if bias and (count := np.count_nonzero(rows.answering[_is_hard(rows.logits)])):
        warn(
            f"The rule {rule!r} subtracts the position bias from the log-odds, which "
            f"leaves a verdict of 0 or 1 as it is, in {count:,} of {len(rows.cell):,} "
            f"rows. {option('rule', 'kl')} allows for the bias in those too."
        )


class _Lot:
    """Some queries of one size, and their rows. ``slots`` place their labels."""

    def __init__(self, rows: Comparisons, queries: Indices, slots: Indices) -> None:
        self.queries, self.slots, size = queries, slots, slots.shape[1]
        own, self.sample = rows.rows_of(queries)
        self.first = np.searchsorted(self.sample, np.arange(len(queries)))
        self.a, self.b = rows.ends[:, own] + size * self.sample
        self.cell = size * self.a + rows.ends[1, own]
        self.w, self.logits = rows.answering[own], np.nan_to_num(rows.logits[own])
        self.r = sigmoids(self.logits[None], LARGEST_LOGIT)[0]

    def table(self, by_row: Floats | Mask, sign: int = 0) -> Floats:
        """Add up the rows' values at [a, b], and ``sign`` times them at [b, a]."""
        n, size = self.slots.shape
        table = np.bincount(self.cell, by_row, n * size * size).reshape(n, size, size)
        return table + float(sign) * table.swapaxes(1, 2)

    def total(self, by_row: Floats) -> Floats:
        """Add up each query's rows."""
        return np.add.reduceat(by_row, self.first)

    def largest(self, by_row: Floats) -> Floats:
        """Return the largest value among each query's rows that answer, or 0."""
        return np.maximum.reduceat(np.where(self.w > 0, by_row, 0), self.first).clip(0)


class _Direction(NamedTuple):
    """A direction in θ (n, K), with the loss's derivatives along it in each query."""

    step: Floats
    slope: Floats
    curvature: Floats
    reach: Floats  # the longest move of any log-odds
    risk: Floats  # the longest towards even odds, where the curvature grows


class BiasedFit:
    """The fit of every query, from a ``start`` in log p that is NaN if unidentified.

    Such a query's rows still tell of the bias. ``prior`` holds each label's μ.
    """

    def __init__(
        self, rows: Comparisons, start: Floats, prior: Floats, bias: float, limit: int
    ) -> None:
        self._rows, self._limit, self.bias = rows, limit, bias
        self._open, self._theta = np.isnan(start), np.nan_to_num(start)
        self._prior = np.where(self._open, 0.0, prior)
        self._n_iter = np.zeros(len(rows.sizes), dtype=np.int32)
        self._lots = []
        for queries, slots in rows.by_size():
            n_lots = min(slots.size * slots.shape[1] // _LOT_CELLS + 1, len(slots))
            for some in np.array_split(np.arange(len(slots)), n_lots):
                self._lots.append(_Lot(rows, queries[some], slots[some]))

    @np.errstate(all="ignore")
    def solve(self, estimate: bool) -> tuple[Solution, Floats]:
        """Fit θ, and h too if ``estimate``. Return the figures, and log p."""
        solution, log_p = Solution.unsolved(len(self._n_iter), 0), self._theta.copy()
        settled = estimate and self._estimate()
        for lot in self._lots:
            met = np.full(len(lot.queries), settled)
            if not estimate:
                move = self._settle(lot, _SETTLED)[0]
                met = move.reach <= _SETTLED
                self._theta[lot.slots[met]] += move.step[met]
            log_p[lot.slots] = own = log_softmax(self._theta[lot.slots], axis=1)
            terms = lot.w * (lot.r * np.log(lot.r / self._implied(lot))).sum(axis=0)
            prior = self._prior[lot.slots]
            loss = (lot.total(terms) - (prior * own).sum(axis=1)).clip(0)
            # No loss is negative, so short of a proof the loss itself is the gap.
            gap = loss * ~met + ROUNDING * (lot.total(lot.w) + prior.sum(axis=1) + loss)
            status = status_of(met & np.isfinite(gap))
            figures = Solution(own[:, :0], loss, gap, self._n_iter[lot.queries], status)
            known = ~self._open[lot.slots[:, 0]]
            solution.put(lot.queries[known], figures.take(known))
        return solution, np.where(self._open, np.nan, log_p)

    def _estimate(self) -> bool:
        """Move θ and h together, and tell whether they have settled."""
        self._check_estimable()
        reach = np.inf
        while reach > _SETTLED:
            settled = (self._settle(lot, _NEAR) for lot in self._lots)
            pairs = [(own, next(rest)) for own, rest in settled]
            slope = sum(rise.slope.sum() for _, rise in pairs)
            change = -slope / sum(rise.curvature.sum() for _, rise in pairs)
            reach = np.max([(a.reach + abs(change) * b.reach).max() for a, b in pairs])
            if not np.isfinite(reach) or self._n_iter.max() >= self._limit:
                return False
            length = _length(reach)
            for lot, (own, rise) in zip(self._lots, pairs, strict=True):
                self._theta[lot.slots] += length * (own.step + change * rise.step)
            self.bias += float(length * change)
            self._n_iter += 1
        return True

    def _settle(
        self, lot: _Lot, near: float
    ) -> tuple[_Direction, Iterator[_Direction]]:
        """Bring each query this near its optimum at today's h, and return the moves."""
        move, some = next(moves := self._moves(lot)), lot
        while True:
            far = (move.reach > near) & np.isfinite(move.reach)
            far &= self._n_iter[some.queries] < self._limit
            if not far.any():
                break
            if not far.all():
                some = _Lot(self._rows, some.queries[far], some.slots[far])
            self._theta[some.slots] += _length(move.risk[far, None]) * move.step[far]
            self._n_iter[some.queries] += 1
            move = next(moves := self._moves(some))
        if some is not lot:
            move = next(moves := self._moves(lot))
        return move, moves

    def _implied(self, lot: _Lot) -> Floats:
        """Return ρ and 1 − ρ for each row."""
        theta = self._theta[lot.slots].ravel()
        logits = theta[lot.a] - theta[lot.b] + self.bias
        return sigmoids(logits[None], LARGEST_DIFFERENCE)[0]

    def _moves(self, lot: _Lot) -> Iterator[_Direction]:
        """Yield Newton's step in θ, and then the way that θ follows a rise in h."""
        (won, lost), prior = self._implied(lot), self._prior[lot.slots]
        slopes = lot.w * (won * lot.r[1] - lost * lot.r[0])
        curvatures, inward = lot.w * won * lost, np.sign(lost - won)
        links, flow = lot.table(curvatures, 1), lot.table(slopes, -1)
        if has_prior := prior.any():
            p, mass = softmax(self._theta[lot.slots], axis=1), prior.sum(axis=1)
            links += mass[:, None, None] * p[:, :, None] * p[:, None, :]
            flow += exchange(p, prior)
        # A nudge pins the level of each group of labels that no row links.
        if (apart := self._open[lot.slots[:, 0]]).any():
            links[apart, :, 0] += 1e-200 * lot.total(lot.w)[apart, None] + 1e-300
        for rise, step in enumerate(_steps(links, flow, lot.table(curvatures, -1))):
            moved = step.take(lot.a) - step.take(lot.b) + rise
            slope, curvature = map(lot.total, (slopes * moved, curvatures * moved**2))
            reach, risk = lot.largest(abs(moved)), lot.largest(inward * moved)
            if has_prior:
                centred = step - (p * step).sum(axis=1, keepdims=True)
                slope -= (prior * centred).sum(axis=1)
                curvature += mass * (p * centred**2).sum(axis=1)
                spread = np.ptp(step, axis=1) * (mass > 0)
                reach, risk = np.maximum(reach, spread), np.maximum(risk, spread)
            yield _Direction(step, slope, curvature, reach, risk)

    def _check_estimable(self) -> None:
        """Refuse a table whose loss never rises as h goes off to one side."""
        cure = f"or fix the bias, as in {option('position_bias', 0.5)}."
        if not any(_bounds_bias(lot, 1) for lot in self._lots):
            raise ValueError(
                "The table cannot tell a position bias from the strengths: in every "
                "query, the labels can be given levels with each row's first one level "
                "above its second, as in a chain, or if one group is always shown "
                f"first. Add some pairs in the other order, {cure}"
            )
        for sign, side in (1, "first"), (-1, "second"):
            if not any(
                _bounds_bias(lot, sign, self._prior[lot.slots]) for lot in self._lots
            ):
                raise ValueError(
                    "The position bias has no finite estimate: with verdicts of 0 and "
                    f"1, no liking for the {side} label is too strong to fit the rows. "
                    "Give the judge's probabilities or log-odds instead, add more "
                    f"pairs in both orders, {cure}"
                )


def _steps(links: Floats, *flows: Floats) -> Iterator[Floats]:
    """Solve Laplacian · step = −gradient for each table of flows, with label 0 still.

    LAPACK is several times as fast as `step_differences`, but loses weak links. A
    column of ones shows where, since the inverse has no negative entry.
    """
    ones = np.ones(links.shape[1])
    degree, laplacian = links @ ones, -links[:, 1:, 1:]
    largest = degree.max(axis=1, keepdims=True) + 1e-290
    diagonal = np.arange(len(ones) - 1)
    laplacian[:, diagonal, diagonal] += (
        degree[:, 1:] + 1e-14 * largest
    )  # never singular
    steps = np.stack([*(-(flow @ ones) for flow in flows), largest * ones], axis=2)
    steps[:, 0], steps[:, 1:] = 0, np.linalg.solve(laplacian, steps[:, 1:])
    weak = ~(abs(steps[:, :, -1]).max(axis=1) < _WORST_CONDITION)
    for column, flow in enumerate(flows):
        step = steps[:, :, column].copy()
        if weak.any():
            step[weak] = step_differences(links[weak], flow[weak])[:, :, 0]
        yield step


def _length(risk: Floats) -> Floats:
    """Return the share of a Newton step that is sure to descend."""
    return damped(np.maximum(risk, 1.0)) / np.maximum(risk, 1.0)


def _bounds_bias(lot: _Lot, sign: int, prior: Floats | None = None) -> bool:
    """Tell whether some query's loss must rise if h goes far enough this way.

    It need not if θ can follow so that no row's log-odds move against a label that
    has won some of that row. Those are bounds on differences of θ, which can all be met
    unless they add up to less than zero round some cycle. Without ``prior``, every
    row counts as won in part by both labels.
    """
    lean = 0 if prior is None else np.sign(lot.logits) * _is_hard(lot.logits)
    first_won, second_won = (lot.table((lot.w > 0) & (lean != s)) > 0 for s in (-1, 1))
    # At [i, j], the most by which j may rise against i.
    limit = np.minimum(
        np.where(first_won, sign, np.inf),
        np.where(second_won, -sign, np.inf).swapaxes(1, 2),
    )
    if prior is not None:  # a label with a pseudocount may fall behind no other
        limit = np.minimum(limit, np.where(prior > 0, 0, np.inf)[:, :, None])
    for k in range(limit.shape[1]):  # Floyd and Warshall
        np.minimum(limit, limit[:, :, k, None] + limit[:, None, k], out=limit)
        if (limit.diagonal(axis1=1, axis2=2) < 0).any():
            return True
    return False

"""The likelihood of rankings, as a variant of that of games.

A ranking is a choice of the winner, then of the best of the rest, and so on. Its
*skeleton* is the games in which each entrant loses to the nearest known place above.
These have an estimate just when the rankings do, and carry the gradient as flows along
their links. So only the likelihood's value, those flows and the curvature are new.

Let S(k) be the strength that is left at choice k. The information links the entrants
i above j by p(i)·p(j)·Σ S(k)⁻², over the choices that i took part in.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from .._base.arrays import Floats, Indices, Mask
from .games import Games
from .input import Scoresheet
from .likelihood import Evaluation, Likelihood
from .linear import Information, Links

if TYPE_CHECKING:
    import cvxpy as cp

# Up to this many entrants, a ranking's pairs are listed one by one.
_SHORT = 16


class RankingBlock(NamedTuple):
    """Rankings of one length and one number of known places, with a column for each.

    ``entry`` gives the positions in the scoresheet's ``members``.
    """

    n_places: int
    rows: Indices
    weight: Floats
    entry: Indices
    player: Indices

    @property
    def above(self) -> Indices:
        """The last choice that each entrant but the very last took part in."""
        return np.minimum(np.arange(len(self.player) - 1), self.n_places - 1)

    def splits(self) -> Iterator[tuple[Indices, Indices, Indices, Indices]]:
        """Yield places above splits and their splits, then the same for those below.

        Halving the places again and again parts any two of them just once, so n
        entrants need n·log n numbers. A split is the first place below it. Last come
        the unplaced, on both sides.
        """
        rank = np.minimum(np.arange(len(self.player)), self.n_places)
        for level in range(self.n_places.bit_length()):
            half = rank >> level
            split = (half | 1) << level
            above, below = (
                np.flatnonzero((split <= self.n_places) & (half % 2 == bit))
                for bit in (0, 1)
            )
            yield above, split[above], below, split[below]
        if len(unplaced := np.flatnonzero(rank == self.n_places)) > 1:
            yield unplaced, rank[unplaced], unplaced, rank[unplaced]


def blocks_of(rows: Scoresheet, is_kept: Mask) -> list[RankingBlock]:
    """Sort some of the rankings by their shape."""
    (kept,), starts = np.nonzero(is_kept), rows["starts"]
    shapes = pd.DataFrame({"size": np.diff(starts), "places": rows["places"]})[is_kept]
    blocks = []
    for (size, n_places), at in shapes.groupby(["size", "places"]).indices.items():
        # Small blocks stay in the processor's cache.
        for own in np.array_split(kept[at], min(1 + len(at) * size // 16_000, len(at))):
            entry = starts[own] + np.arange(size)[:, None]
            weight, player = rows["wins_a"][own], rows["members"][entry]
            blocks.append(RankingBlock(int(n_places), own, weight, entry, player))
    return blocks


def skeleton(rows: Scoresheet, blocks: list[RankingBlock]) -> Scoresheet:
    """Return the games, among which each place shares one win."""
    a = joined(block.player[block.above] for block in blocks)
    n_players, nothing = len(rows["players"]), np.zeros(len(a))
    shares = (b.weight / np.bincount(b.above)[b.above, None] for b in blocks)
    return {
        **rows,
        "starts": np.arange(n_players + 1),
        "members": np.arange(n_players),
        "a": a,
        "b": joined(block.player[1:] for block in blocks),
        "ground": nothing,
        "exog": np.empty((len(a), 0)),
        "wins_a": joined(shares),
        "wins_b": nothing,
    }


def joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Lay the blocks' values end to end."""
    return np.concatenate([part.ravel() for part in parts] or [np.empty(0, np.intp)])


class _Arithmetic(NamedTuple):
    """Operations on positive numbers, which are held as they are or as their logs."""

    times: np.ufunc
    inverse: np.ufunc
    value: Callable[[Floats], Floats]
    log1p: Callable[[Floats], Floats]
    running_sums: Callable[[Floats], Floats]


def _running_sums(terms: Floats) -> Floats:
    """Sum down the columns; NumPy's own way is slow for many short ones."""
    return np.tri(len(terms)) @ terms if len(terms) <= _SHORT else terms.cumsum(axis=0)


_PLAIN = _Arithmetic(np.multiply, np.reciprocal, np.asarray, np.log1p, _running_sums)
_IN_LOGS = _Arithmetic(
    np.add, np.negative, np.exp, partial(np.logaddexp, 0), np.logaddexp.accumulate
)


class Choices:
    """A block's choices: each entrant's ``own`` strength, and S, which is ``left``."""

    def __init__(
        self, block: RankingBlock, strength: Floats, arithmetic: _Arithmetic
    ) -> None:
        self.block, self._do, self._k = block, arithmetic, block.n_places
        self.own = strength.take(block.player)
        self.left = arithmetic.running_sums(self.own[::-1])[::-1]

    @classmethod
    def of(cls, blocks: list[RankingBlock], log_strength: Floats) -> list["Choices"]:
        """Evaluate blocks; in logs, which are slow, only if squares may overflow."""
        if np.ptp(log_strength) > 300:
            return [cls(block, log_strength, _IN_LOGS) for block in blocks]
        strength = np.exp(log_strength - log_strength.max())
        return [cls(block, strength, _PLAIN) for block in blocks]

    def losses(self) -> Floats:
        """Return minus the log of each ranking's probability."""
        return self._do.log1p(self._odds()).sum(axis=0)

    def chi_squares(self) -> Floats:
        """Return each ranking's χ², which adds up the odds against its choices."""
        return self._do.value(self._odds()).sum(axis=0)

    def flows(self) -> Floats:
        """Return the wins that the choices so far expected of all beyond each link."""
        do, k = self._do, self._k
        exposure = do.running_sums(do.inverse(self.left[:k]))[self.block.above]
        return self.weighted(np.vstack([self.left[1:k], self.own[k:]]), exposure)

    @cached_property
    def pull(self) -> Floats:
        """Each entrant's link to one of strength 1 below."""
        do, left = self._do, self.left[: self._k]
        squares = do.running_sums(do.inverse(do.times(left, left)))
        return do.times(self.own, squares[np.append(self.block.above, self._k - 1)])

    def weighted(self, first: Floats, second: Floats) -> Floats:
        """Return a product, times each ranking's weight."""
        product = self._do.value(self._do.times(first, second))
        return np.multiply(product, self.block.weight, out=product)

    def bundles(self) -> Iterator[tuple[tuple[np.ndarray, ...], ...]]:
        """Yield the values, bundles and players of links' upper and lower sides."""
        (k, _, _, entry, player), do = self.block, self._do
        for i, above, j, below in self.block.splits():
            # Dividing by the strength below the split keeps both sides in range.
            upper = self.weighted(self.pull[i], self.left[above])
            lower = do.value(do.times(self.own[j], do.inverse(self.left[below])))
            if i[0] == k:  # the unplaced take a free number, and each pair comes twice
                upper, above, below = upper / 2, above - k, below - k
            yield (upper, entry[above], player[i]), (lower, entry[below], player[j])

    def _odds(self) -> Floats:
        do, k = self._do, self._k
        return do.times(self.left[1 : k + 1], do.inverse(self.own[:k]))


class RankingLikelihood(Likelihood):
    """The likelihood of rankings, whose skeleton is ``games``."""

    def __init__(
        self, games: Games, pseudocount: float, blocks: list[RankingBlock]
    ) -> None:
        super().__init__(games, pseudocount)
        self.blocks = blocks
        if sum(len(b.player) * b.player.size for b in blocks) > 1e5 + 50 * len(games.a):
            self.dense_limit = 0  # a dense matrix would visit every pair of entrants

    def at(self, params: Floats) -> "RankingEvaluation":
        return RankingEvaluation(self, params)

    def cvxpy_loss(self, params: "cp.Expression") -> tuple["cp.Expression", list]:
        import cvxpy as cp

        losses, bounds = [], []
        for k, _, weight, _, player in self.blocks:
            own, left = params[player], cp.Variable((k, len(weight)))
            losses.append(cp.sum(left - own[:k], axis=0) @ weight)
            bounds.append(left[-1] >= cp.log_sum_exp(own[k - 1 :], axis=0))
            if k > 1:
                later = left[1:]
                bounds.append(left[:-1] >= later + cp.logistic(own[: k - 1] - later))
        return cp.sum(cp.hstack(losses)), bounds

    @cached_property
    def links(self) -> Links:
        """The pairs of entrants in the short rankings."""
        short = [block.player for block in self.blocks if len(block.player) <= _SHORT]
        upper, lower = (
            joined(player[np.triu_indices(len(player), 1)[side]] for player in short)
            for side in (0, 1)
        )
        return Links(upper, lower, self.games.n_params)


class RankingEvaluation(Evaluation):
    """The likelihood of rankings at one set of parameters."""

    likelihood: RankingLikelihood

    @cached_property
    def _choices(self) -> list[Choices]:
        return Choices.of(self.likelihood.blocks, self.params[: self.games.n_players])

    @cached_property
    def llf(self) -> float:
        return -float(sum(part.losses() @ part.block.weight for part in self._choices))

    @cached_property
    def shortfall(self) -> Floats:
        return -joined(part.flows() for part in self._choices)

    def allows(self, direction: Floats) -> bool:
        # No entrant then falls by more than 1 against any mean of the others.
        blocks = self.likelihood.blocks
        return all(np.ptp(direction[b.player], axis=0).max() <= 1 for b in blocks)

    def own_curvature(self) -> Floats:
        curvature = self.actual_wins() + self.gradient[: self.games.n_players]
        for part in self._choices:
            squares = part.weighted(part.pull, part.own)
            np.subtract.at(curvature, part.block.player.ravel(), squares.ravel())
        return curvature

    def fisher(self) -> Information:
        likelihood, links = self.likelihood, []
        bundles: list[tuple] = []
        for part in self._choices:
            if (size := len(part.own)) <= _SHORT:
                for at in range(size - 1):
                    links.append(part.weighted(part.pull[at], part.own[at + 1 :]))
            else:
                bundles += part.bundles()
        local = likelihood.links.laplacian(joined(links))
        if not bundles:
            return Information(local)
        n_bundles = max(block.entry[-1, -1] for block in likelihood.blocks) + 1
        u, v = (
            likelihood.matrix(joined(values), joined(rows), joined(players), n_bundles)
            for side in zip(*bundles, strict=True)
            for values, rows, players in [zip(*side, strict=True)]
        )
        degree = v.sum(axis=1) @ u + u.sum(axis=1) @ v
        return Information(local + likelihood.diagonal(degree), ((u, v),))

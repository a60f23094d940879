"""The likelihood of rankings, as a variant of that of games.

A ranking is a choice of the winner, then of the best of the rest, and so on. Its
*skeleton* is the games in which each entrant loses to the nearest known place above.
These have an estimate just when the rankings do, and carry the gradient as flows along
their links. So only the likelihood's value, those flows and the curvature are new.

Let S(k) be the strength that is left at choice k. The information links the entrants
i above j by p(i)·p(j)·Σ S(k)⁻², over the choices that i took part in.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._base.arrays import Floats, Indices
from .games import Games
from .input import Scoresheet
from .likelihood import Evaluation, Likelihood, diagonal
from .linear import Information, Matrix

if TYPE_CHECKING:
    import cvxpy as cp


class Entries:
    """The entrants of all rankings, in one list; positions refer to that list.

    Attributes
    ----------
    player, row, weight : ndarray
        For each entry.
    first, n_places, rank : ndarray
        For each entry: where its ranking starts, how many places of that are known,
        and its own place from 0. All who are unplaced share the rank ``n_places``.
    chosen : ndarray
        The positions of the known places.
    winner, loser : ndarray
        The positions in each game of the skeleton, which leaves out weightless rows.
    """

    def __init__(self, rows: Scoresheet) -> None:
        assert rows["places"] is not None
        starts, self._sizes = rows["starts"][:-1], np.diff(rows["starts"])
        self.player, self.row = rows["members"], np.repeat(rows["a"], self._sizes)
        self.weight, self.first = rows["wins_a"][self.row], starts[self.row]
        self.n_places = rows["places"][self.row]
        place = np.arange(len(self.row)) - self.first
        self.rank = np.minimum(place, self.n_places)
        (self.chosen,) = np.nonzero(place < self.n_places)
        (self.loser,) = np.nonzero((place > 0) & (self.weight > 0))
        self.winner = (self.first + self.rank - 1)[self.loser]
        self._by_size = [
            starts[self._sizes == size, None] + np.arange(size)
            for size in np.unique(self._sizes)
        ]

    def skeleton(self, rows: Scoresheet) -> Scoresheet:
        """Return the games, among which each place shares one win."""
        n_players, nothing = len(rows["players"]), np.zeros(len(self.loser))
        return {
            **rows,
            "starts": np.arange(n_players + 1),
            "members": np.arange(n_players),
            "a": self.player[self.winner],
            "b": self.player[self.loser],
            "ground": nothing,
            "exog": np.empty((len(nothing), 0)),
            "wins_a": self.weight[self.winner] / np.bincount(self.winner)[self.winner],
            "wins_b": nothing,
        }

    def accumulate(self, logs: Floats, step: int = 1) -> Floats:
        """Return the logs of running sums down each ranking, or with −1 up it."""
        sums = np.empty_like(logs)
        for block in self._by_size:
            at = block[:, ::step]
            sums[at] = np.logaddexp.accumulate(logs[at], axis=1)
        return sums

    @cached_property
    def bundles(self) -> list[tuple[float, Indices, Indices]]:
        """Groups of entries that are linked all to all, with a factor for the links.

        Halving the ranks again and again parts any two of them just once, so n entrants
        need n·log n numbers. Each side of the splits is two rows: the entries, and the
        first entry below their split. The unplaced are also linked among themselves,
        where each pair comes twice.
        """
        above: list[list[Indices]] = []
        below: list[list[Indices]] = []
        for level in range(int(self.n_places.max()).bit_length()):
            half = self.rank >> level
            split = (half | 1) << level
            for bit, side in enumerate([above, below]):
                (at,) = np.nonzero((split <= self.n_places) & (half & 1 == bit))
                side.append([at, self.first[at] + split[at]])
        bundles = [(1.0, np.hstack(above), np.hstack(below))]
        has_several = self._sizes[self.row] > self.n_places + 1
        if (at := np.flatnonzero(has_several & (self.rank == self.n_places))).size:
            unplaced = np.array([at, self.first[at] + self.rank[at]])
            bundles.append((0.5, unplaced, unplaced))
        return bundles


class RankingLikelihood(Likelihood):
    """The likelihood of rankings, whose skeleton is ``games``."""

    def __init__(self, games: Games, pseudocount: float, entries: Entries) -> None:
        super().__init__(games, pseudocount)
        self.entries = entries
        if len(entries.row) > 50 * (entries.row[-1] + 1) and not self.is_small:
            self.dense_limit = 0  # a dense matrix would visit every pair of entrants

    def at(self, params: Floats) -> "RankingEvaluation":
        return RankingEvaluation(self, params)

    def cvxpy_loss(self, params: "cp.Expression") -> tuple["cp.Expression", list]:
        import cvxpy as cp

        # A choice's log S bounds the next one's, with those who take no part in that.
        entries, chosen = self.entries, self.entries.chosen
        log_total, (at,) = cp.Variable(len(chosen)), np.nonzero(entries.n_places)
        last = np.searchsorted(chosen, at, side="right") - 1
        (goes_on,) = np.nonzero(np.diff(chosen) == 1)
        parts = cp.hstack([params[entries.player[at]], log_total[goes_on + 1]])
        choice = np.r_[last, goes_on]
        total = sparse.csr_array((np.ones(len(choice)), (choice, range(len(choice)))))
        loss = entries.weight[chosen] @ (log_total - params[entries.player[chosen]])
        return loss, [total @ cp.exp(parts - log_total[choice]) <= 1]


class RankingEvaluation(Evaluation):
    """The likelihood of rankings at one set of parameters."""

    likelihood: RankingLikelihood

    @cached_property
    def _own(self) -> Floats:
        """Each entry's log-strength."""
        return self.params[self.likelihood.entries.player]

    @cached_property
    def _left(self) -> Floats:
        """The log of each entry's strength with that of all below it."""
        return self.likelihood.entries.accumulate(self._own, -1)

    @cached_property
    def surprise(self) -> Floats:
        """The log odds against each choice."""
        chosen = self.likelihood.entries.chosen
        return self._left[chosen + 1] - self._own[chosen]

    @cached_property
    def llf(self) -> float:
        entries = self.likelihood.entries
        return -float(entries.weight[entries.chosen] @ np.logaddexp(0, self.surprise))

    @cached_property
    def shortfall(self) -> Floats:
        """Minus the wins that the choices so far expected of all beyond each link."""
        entries = self.likelihood.entries
        beyond = np.where(entries.rank < entries.n_places, self._left, self._own)
        exposure = entries.accumulate(-self._left)[entries.winner]
        return -entries.weight[entries.loser] * np.exp(beyond[entries.loser] + exposure)

    def allows(self, direction: Floats) -> bool:
        # No entrant then falls by more than 1 against any mean of the others.
        entries = self.likelihood.entries
        moves, (starts,) = direction[entries.player], np.nonzero(entries.rank == 0)
        return (np.maximum.reduceat(moves, starts)[entries.row] - moves).max() <= 1

    def fisher(self) -> Information:
        entries, own, left = self.likelihood.entries, self._own, self._left
        last = entries.first + np.minimum(entries.rank, entries.n_places - 1)
        pull = own + entries.accumulate(-2 * left)[last]

        def side(values: Floats, at: Indices, bundle: Indices) -> Matrix:
            return self.likelihood.matrix(values, bundle, entries.player[at], len(own))

        bundles, degree = [], np.zeros(self.games.n_params)
        for factor, (above, upper), (below, lower) in entries.bundles:
            # Dividing by the strength below the split keeps both factors in range.
            weight = factor * entries.weight[above]
            u = side(weight * np.exp(pull[above] + left[upper]), above, upper)
            v = side(np.exp(own[below] - left[lower]), below, lower)
            degree += u.T @ v.sum(axis=1) + v.T @ u.sum(axis=1)
            bundles.append((u, v))
        return Information(diagonal(self, degree), tuple(bundles))

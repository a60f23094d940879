"""The Bradley-Terry model of games between players or teams."""

import copy
from collections.abc import Hashable, Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Self

import numpy as np
import pandas as pd

from .._base.alignment import RowOrder
from .._base.arguments import check_choice, check_non_negative
from .._base.arrays import Indices
from .._base.containers import Data
from .._base.messages import option, warn
from .._base.status import Status
from .._base.stored import State, public
from .._inference.sandwich import check_units, read_covariance
from ..exceptions import ConvergenceWarning, IdentificationWarning
from .covariance import thinly_measured
from .fitting import fit_games
from .games import Games, Traits, merge_rows, played_games
from .input import Scoresheet, holds_game, read_rows, without_rows
from .likelihood import Likelihood
from .plackett_luce import RankingBlock, RankingLikelihood, blocks_of, joined, skeleton
from .player_exog import read_player_exog
from .rankings import read_choices, read_rankings
from .results import BradleyTerryResults


@public
class BradleyTerry:
    """Strengths of players, from games between players or teams.

    Side a beats side b with probability ``θ·qa / (θ·qa + qb)``, where ``q`` is the
    sum of a side's strengths and ``θ`` is the home advantage if a is at home, its
    inverse if b is, and 1 on neutral ground. Covariates multiply ``qa`` by
    ``exp(exog @ β)``. In Davidson's model of ties, side a wins, draws and loses in
    the ratio ``θ·qa : ν·√(θ·qa·qb) : qb``. `from_rankings` and `from_choices` read
    contests of more than two.

    Parameters
    ----------
    side_a, side_b : sequence
        One side per row: a name (text or a number), or a team as a tuple, list or
        set of names. Teams may differ in size.
    wins_a, wins_b : array_like or float
        How often each side won; fractions act as weights. A lone number serves
        every row, so ``BradleyTerry(winners, losers, 1, 0)`` reads a list of games.
    draws : array_like or float, optional
        Drawn games.
    home : array_like or int, optional
        1 where side a is at home, -1 where side b is, and 0 on neutral ground.
    exog : array_like, DataFrame or dict of columns, optional
        Covariates, on any scale. A row adds ``exog @ β`` to side a's log odds, so a
        trait of the sides enters as a's value minus b's. A constant is the advantage
        of being listed first.
    ties : {"half", "davidson"}, default "half"
        Count a draw as half a win for both sides, or give it a probability.
    pseudocount : float, default 0
        Adds ``pseudocount * sum(log(strength))`` to the log-likelihood, with
        strengths that sum to one. Any positive value keeps them all above zero.
    player_exog : DataFrame or Series, optional
        The players' own covariates, indexed by player, with no constant. The
        log-strengths are then ``player_exog @ γ`` and not free. Anyone with a row can
        be predicted, even without games.

    Raises
    ------
    ValueError
        For a row with a negative or missing count, a missing name or covariate, an
        empty side or a player on both sides. The message names the row.

    Warns
    -----
    UserWarning
        If two columns have different row labels. They are then paired by position.

    See Also
    --------
    BradleyTerryResults : What `fit` returns.

    Notes
    -----
    Columns that have an index are matched by it, and the first of them gives the rows
    their order. Columns without one follow the sides. They are refused if the indexes
    come in different orders and the sides do not settle on one.

    Examples
    --------
    >>> import couplingopt as co
    >>> model = co.BradleyTerry(
    ...     ["wren", "wren", ("wren", "lark")], ["lark", "kite", "kite"],
    ...     wins_a=[6, 3, 4], wins_b=[2, 4, 4],
    ... )
    >>> model.fit().strength.round(3).to_dict()
    {'kite': 0.5, 'lark': 0.125, 'wren': 0.375}
    """

    def __init__(
        self,
        side_a: Data,
        side_b: Data,
        wins_a: Data,
        wins_b: Data,
        *,
        draws: Data = None,
        home: Data = None,
        exog: Data = None,
        ties: str = "half",
        pseudocount: float = 0.0,
        player_exog: Data = None,
    ) -> None:
        check_choice("ties", ties, ("half", "davidson"))
        rows = read_rows(side_a, side_b, wins_a, wins_b, draws, home, exog)
        self._hold(rows, "game", pseudocount, player_exog, ties)
        self._was_given_home = home is not None

    @classmethod
    def from_rankings(
        cls,
        rankings: Data,
        *,
        top: Data = None,
        weights: Data = None,
        pseudocount: float = 0.0,
        player_exog: Data = None,
    ) -> Self:
        """Make the Plackett-Luce model of rankings, such as the results of races.

        The winner is drawn from the entrants in proportion to strength, then the
        second from the rest, and so on.

        Parameters
        ----------
        rankings : sequence of sequences, array or DataFrame
            Each row lists its entrants' names, best first, with no ties. Whoever is
            not listed took no part. Missing cells may pad the end of a short row.
        top : int or array_like, optional
            Only so many places are known, in all rows or in each. The entrants after
            them lost to those, and their own order means nothing.
        weights : array_like, optional
            How often each ranking occurred. Robust errors take a row as one unit.
        pseudocount, player_exog
            As for the class.

        Returns
        -------
        BradleyTerry

        Examples
        --------
        >>> import couplingopt as co
        >>> races = [["wren", "lark", "kite"], ["kite", "wren"], ["lark", "wren"]]
        >>> model = co.BradleyTerry.from_rankings(races, weights=[3, 1, 1])
        >>> model.fit().leaderboard().index.tolist()
        ['wren', 'lark', 'kite']
        """
        rows = read_rankings(rankings, top, weights)
        return cls.__new__(cls)._hold(rows, "ranking", pseudocount, player_exog)

    @classmethod
    def from_choices(
        cls,
        chosen: Data,
        offered: Data,
        *,
        weights: Data = None,
        pseudocount: float = 0.0,
        player_exog: Data = None,
    ) -> Self:
        """Make Luce's model of choices, each in proportion to strength within its set.

        Parameters
        ----------
        chosen : sequence
            One name for each row.
        offered : sequence of collections, array or DataFrame
            The names that each row chose from, including the one chosen. One flat list
            of names serves every row.
        weights, pseudocount, player_exog
            As for `from_rankings`.

        Returns
        -------
        BradleyTerry

        Examples
        --------
        >>> import couplingopt as co
        >>> menu = ["fig", "pear", "plum"]
        >>> model = co.BradleyTerry.from_choices(menu, menu, weights=[5, 3, 2])
        >>> model.fit().strength.round(3).to_dict()
        {'fig': 0.5, 'pear': 0.3, 'plum': 0.2}
        """
        rows = read_choices(chosen, offered, weights)
        return cls.__new__(cls)._hold(rows, "choice", pseudocount, player_exog)

    def __repr__(self) -> str:
        rows, size = self._rows, len(self._rows["a"])
        counted = f"{size} {self._unit}s"
        if rows["places"] is None:
            counted = f"{size and len(self._games.a)} fixtures"
        return f"<BradleyTerry: {len(self.players)} players, {counted}>"

    def __getstate__(self) -> State:
        derived = "_games", "_traits", "_blocks"
        return {name: part for name, part in vars(self).items() if name not in derived}

    @property
    def players(self) -> pd.Index:
        """The names, sorted."""
        return pd.Index(self._rows["players"], name="player")

    @property
    def exog_names(self) -> list[Hashable]:
        """The covariates' names; an array's columns are x1, x2 and so on."""
        return list(self._rows["exog_names"])

    @property
    def endog_names(self) -> str:
        """What was observed, which heads a column of statsmodels' ``summary_col``."""
        return f"{self._unit}s"

    @property
    def data(self) -> SimpleNamespace:
        """The players as ``param_names``, where statsmodels' tools look for them."""
        return SimpleNamespace(param_names=[*map(str, self._rows["players"])])

    @property
    def ties(self) -> str:
        """How draws are modelled."""
        return self._ties

    @property
    def pseudocount(self) -> float:
        """The weight of ``sum(log(strength))`` in the objective."""
        return self._pseudocount

    def fit(
        self,
        solver: str = "auto",
        reference: str | float | None = None,
        *,
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Data] | None = None,
        use_t: bool | None = False,
        tol: float | None = None,
        max_iter: int | None = None,
        n_starts: int | None = None,
    ) -> BradleyTerryResults:
        """Estimate the strengths by maximum likelihood.

        Parameters
        ----------
        solver : {"auto", "newton", "mm", "cvxpy", "scipy"}
            ``"auto"`` is sparse Newton. ``"mm"`` is Algorithm 1 of Ikeda's memo.
            ``"cvxpy"`` (not for teams) and ``"scipy"`` are independent checks.
        reference : str or number, optional
            The player whose log-strength is zero. By default they sum to zero.
        cov_type : {"nonrobust", "HC0", "cluster"}, default "nonrobust"
            What the standard errors assume: that the model holds and games are
            independent, only that input rows are independent, or only that clusters
            of rows are.
        cov_kwds : dict, optional
            For ``"cluster"``: ``groups`` gives each row's cluster, in one column or,
            for two-way clusters, two. They are matched by index, as the model's columns
            are. ``use_correction`` and ``df_correction`` are as in statsmodels.
        use_t : bool, default False
            Base intervals and tests on Student's t, which helps with few clusters.
        tol : float, optional
            The error allowed in a log-strength, as estimated by a Newton step.
            The default depends on the solver, and is 1e-7 for ``"newton"``.
        max_iter : int, optional
            The most iterations from one start. The default depends on the solver.
        n_starts : int, optional
            How many starts a team fit tries: by default 12, falling to 3 for large
            data. The starts are the same on every call. Singles need only one.

        Returns
        -------
        BradleyTerryResults

        Raises
        ------
        ValueError
            If the games have no finite or no single estimate. The message names
            the players: unbeaten, winless, never compared or never apart. It also
            names a covariate that is confounded or that separates the games.

        Warns
        -----
        IdentificationWarning
            If the pseudocount alone decides part of the estimate, if players of zero
            strength played each other, or if there are too few rows or clusters for
            ``cov_type``.
        ConvergenceWarning
            If the solver stops short of ``tol``.
        """
        likelihood = self._likelihood(self._games, self.pseudocount)
        is_robust = str(cov_type).lower() != "nonrobust"
        rows = self._input(f"cov_type={cov_type!r}") if is_robust else self._rows
        n_rows, order = len(rows["a"]), RowOrder(rows["index"], rows["rivals"])
        options = read_covariance(cov_type, cov_kwds, n_rows, order, strict=False)
        players = likelihood.games.players
        if reference is not None and reference not in players:
            raise ValueError(
                f"reference={reference!r} is not a player. Names look like "
                f"{players[0]!r}; `players` lists them all."
            )
        fit = fit_games(likelihood, solver, tol, max_iter, n_starts)
        position = None if reference is None else players.index(reference)
        if position is not None and fit.on_boundary[position]:
            strongest = players[fit.params[: len(players)].argmax()]
            raise ValueError(
                f"{reference!r} cannot be the reference, because that strength is zero "
                f"(on the boundary). Choose another, such as "
                f"{strongest!r}, or set a pseudocount."
            )
        if self._was_given_home and not likelihood.games.has_home:
            fit.doubts.append(
                "Every game was on neutral ground, so home_advantage is NaN."
            )
        results = BradleyTerryResults(self, fit, position, options, bool(use_t))
        if is_robust:
            if not check_units(options, holds_game(rows), results._n_free):
                # That has warned already, so only the summary gets this.
                results._doubts = [
                    *fit.doubts,
                    "With so few independent units, the standard errors may be too "
                    "small.",
                ]
            elif thin := thinly_measured(rows, self._player_exog, options):
                fit.doubts.append(thin)
        for doubt in fit.doubts:
            warn(doubt, IdentificationWarning)
        if fit.status == Status.MAX_ITER:
            faster = f", or use {option('solver', 'auto')}" * (fit.solver != "newton")
            warn(
                f"{option('solver', fit.solver)} stopped after {fit.n_iter} "
                "iterations, short of its tolerance; the results hold its last "
                f"iterate. Raise {option('max_iter', bare=True)}, "
                f"{option('tol', bare=True)} or the pseudocount{faster}.",
                ConvergenceWarning,
            )
        return results

    def _hold(
        self,
        rows: Scoresheet,
        unit: str,
        pseudocount: float,
        player_exog: Data,
        ties: str = "half",
    ) -> Self:
        self._pseudocount: float = check_non_negative("pseudocount", pseudocount)
        self._rows, self._unit, self._ties = rows, unit, ties
        # Otherwise the rows are merged fixtures or, if they cannot merge, are gone.
        self._has_input = True
        self._was_given_home = False
        if not holds_game(rows).any():
            wanted = "a win or a draw" if unit == "game" else "two names and a weight"
            raise ValueError(f"There are no {unit}s: give a row with {wanted}.")
        self._player_exog = (
            None
            if player_exog is None
            else read_player_exog(player_exog, rows["players"])
        )
        self._games  # noqa: B018 (refuses counts that would overflow)
        return self

    @property
    def _merges(self) -> bool:
        """Whether the fixtures' totals are all that a fit needs."""
        return self._rows["places"] is None and not self.exog_names

    @cached_property
    def _traits(self) -> Traits:
        size, given = len(self._rows["players"]), self._player_exog
        if given is None:
            return Traits.of([], np.empty((size, 0)))
        return Traits.of(given["names"], given["values"][:size])

    @cached_property
    def _blocks(self) -> list[RankingBlock]:
        return blocks_of(self._rows, self._rows["wins_a"] > 0)

    @cached_property
    def _games(self) -> Games:
        rows = merge_rows(self._rows) if self._merges else self._input("A new fit")
        if rows["places"] is not None:
            rows = skeleton(rows, self._blocks)
        return played_games(rows, self.ties == "davidson", self._traits)

    def _likelihood(self, games: Games, pseudocount: float) -> Likelihood:
        if self._rows["places"] is None:
            return Likelihood(games, pseudocount)
        return RankingLikelihood(games, pseudocount, self._blocks)

    def _fixtures_by_row(self) -> tuple[Games, Indices]:
        """Return fixtures that keep the rows apart, and the row of each."""
        rows = self._input("A sandwich")
        if rows["places"] is not None:
            return self._games, joined(
                np.tile(b.rows, len(b.above)) for b in self._blocks
            )
        games = self._games
        if self._merges:
            games = played_games(rows, self.ties == "davidson", self._traits)
        return games, np.flatnonzero(holds_game(rows))

    def _input(self, purpose: str) -> Scoresheet:
        if not self._has_input:
            raise ValueError(
                f"{purpose} needs the input rows, which this model does not hold: they "
                "were removed, or it was saved by a release that kept only each "
                "fixture's totals. Build the model from the data again."
            )
        return self._rows

    def _without_data(self) -> Self:
        """Return a copy with only the fixtures' totals, if they are enough."""
        if not self._has_input:
            return self
        model, rows = copy.copy(self), self._rows
        model._rows = merge_rows(rows) if self._merges else without_rows(rows)
        model._has_input = False
        return model

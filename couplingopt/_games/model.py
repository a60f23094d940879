"""The Bradley-Terry model of games between players or teams."""

import copy
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Self

import pandas as pd

from .._base.alignment import RowOrder
from .._base.arguments import check_choice, check_non_negative
from .._base.containers import Data
from .._base.messages import option, warn
from .._base.status import Status
from .._base.stored import State, public
from .._inference.sandwich import check_units, read_covariance
from ..exceptions import ConvergenceWarning, IdentificationWarning
from .covariance import thinly_measured
from .fitting import fit_games
from .games import Games, merge_rows, played_games
from .input import Scoresheet, holds_game, read_rows, without_rows
from .likelihood import Likelihood
from .results import BradleyTerryResults


@public
class BradleyTerry:
    """Strengths of players, from games between players or teams.

    Side a beats side b with probability ``θ·qa / (θ·qa + qb)``, where ``q`` is the
    sum of a side's strengths and ``θ`` is the home advantage if a is at home, its
    inverse if b is, and 1 on neutral ground. Covariates multiply ``qa`` by
    ``exp(exog @ β)``. In Davidson's model of ties, side a wins, draws and loses in
    the ratio ``θ·qa : ν·√(θ·qa·qb) : qb``.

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
    ) -> None:
        self._pseudocount: float = check_non_negative("pseudocount", pseudocount)
        check_choice("ties", ties, ("half", "davidson"))
        self._ties = ties
        self._rows = read_rows(side_a, side_b, wins_a, wins_b, draws, home, exog)
        # Otherwise the rows are merged fixtures or, with covariates, are gone.
        self._has_input = True
        self._was_given_home: bool = home is not None
        self._games  # noqa: B018 (refuses a table without games)

    def __repr__(self) -> str:
        n_fixtures = len(self._games.a) if len(self._rows["a"]) else 0
        return f"<BradleyTerry: {len(self.players)} players, {n_fixtures} fixtures>"

    def __getstate__(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "_games"}

    @property
    def players(self) -> pd.Index:
        """The names, sorted."""
        return pd.Index(self._rows["players"], name="player")

    @property
    def exog_names(self) -> list[Hashable]:
        """The covariates' names; an array's columns are x1, x2 and so on."""
        return list(self._rows["exog_names"])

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
            ``"cvxpy"`` (singles only) and ``"scipy"`` are independent checks.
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
        likelihood = Likelihood(self._games, self.pseudocount)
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
            elif thin := thinly_measured(rows, options):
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

    @cached_property
    def _games(self) -> Games:
        rows = self._input("A new fit") if self.exog_names else merge_rows(self._rows)
        return played_games(rows, self.ties == "davidson")

    def _input(self, purpose: str) -> Scoresheet:
        if not self._has_input:
            raise ValueError(
                f"{purpose} needs the input rows, which this model does not hold: they "
                "were removed, or it was saved by a release that kept only each "
                "fixture's totals. Build the model from the data again."
            )
        return self._rows

    def _without_data(self) -> Self:
        """Return a copy with only the fixtures' totals, or with covariates none."""
        if not self._has_input:
            return self
        model, rows = copy.copy(self), self._rows
        model._rows = without_rows(rows) if self.exog_names else merge_rows(rows)
        model._has_input = False
        return model

"""The Bradley-Terry model of games between players or teams."""

import warnings
from typing import Any

import pandas as pd

from .._base.arguments import check_non_negative
from .._base.status import Status
from .._base.stored import public
from .._games.fitting import fit_games
from .._games.games import Games, read_table
from .._games.likelihood import Likelihood
from ..exceptions import ConvergenceWarning, IdentificationWarning
from ._bradley_terry_results import BradleyTerryResults


@public
class BradleyTerry:
    """Strengths of players, from games between players or teams.

    Side a beats side b with probability ``θ·qa / (θ·qa + qb)``, where ``q`` is the
    sum of a side's strengths and ``θ`` is the home advantage if a is at home, its
    inverse if b is, and 1 on neutral ground.

    Parameters
    ----------
    side_a, side_b : sequence
        One side per row: a name (text or a number), or a team as a tuple, list or
        set of names. Teams may differ in size.
    wins_a, wins_b : array_like or float
        How often each side won; fractions act as weights. A lone number serves
        every row, so ``BradleyTerry(winners, losers, 1, 0)`` reads a list of games.
    draws : array_like or float, optional
        Drawn games. Each counts as half a win for both sides.
    home : array_like or int, optional
        1 where side a is at home, -1 where side b is, and 0 on neutral ground.
    pseudocount : float, default 0
        Adds ``pseudocount * sum(log(strength))`` to the log-likelihood, with
        strengths that sum to one. Any positive value keeps them all above zero.

    Raises
    ------
    ValueError
        For a row with a negative or missing count, a missing name, an empty side
        or a player on both sides. The message names the row.

    See Also
    --------
    BradleyTerryResults : What `fit` returns.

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
        side_a: Any,
        side_b: Any,
        wins_a: Any,
        wins_b: Any,
        *,
        draws: Any = None,
        home: Any = None,
        pseudocount: float = 0.0,
    ) -> None:
        self._pseudocount: float = check_non_negative("pseudocount", pseudocount)
        games = read_table(side_a, side_b, wins_a, wins_b, draws, home)
        # A plain dict, so that pickles hold no private class.
        self._games: dict[str, Any] = games._asdict()
        self._was_given_home: bool = home is not None

    def __repr__(self) -> str:
        games = Games(**self._games)
        return f"<BradleyTerry: {games.n_players} players, {len(games.a)} fixtures>"

    @property
    def players(self) -> pd.Index:
        """The names, sorted."""
        return pd.Index(self._games["players"], name="player")

    @property
    def pseudocount(self) -> float:
        """The weight of ``sum(log(strength))`` in the objective."""
        return self._pseudocount

    def fit(
        self,
        solver: str = "auto",
        reference: str | float | None = None,
        *,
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
            the players: unbeaten, winless, never compared or never apart.

        Warns
        -----
        IdentificationWarning
            If the pseudocount alone decides part of the estimate, or if players
            of zero strength played each other.
        ConvergenceWarning
            If the solver stops short of ``tol``.
        """
        likelihood = Likelihood(Games(**self._games), self.pseudocount)
        players = likelihood.games.players
        if reference is not None and reference not in players:
            raise ValueError(
                f"reference={reference!r} is not a player. Names look like "
                f"{players[0]!r}; `players` lists them all."
            )
        fit = fit_games(likelihood, solver, tol, max_iter, n_starts)
        position = None if reference is None else players.index(reference)
        if position is not None and fit.on_boundary[position]:
            raise ValueError(
                f"{reference!r} cannot be the reference, because that strength is zero "
                f"(on the boundary). Choose another, such as "
                f"{players[fit.params[:-1].argmax()]!r}, or set a pseudocount."
            )
        if self._was_given_home and not likelihood.games.has_home:
            fit.doubts.append(
                "Every game was on neutral ground, so home_advantage is NaN."
            )
        for doubt in fit.doubts:
            warnings.warn(doubt, IdentificationWarning, stacklevel=2)
        if fit.status == Status.MAX_ITER:
            warnings.warn(
                f"solver={fit.solver!r} stopped after {fit.n_iter} iterations, short "
                "of its tolerance; the results hold its last iterate. Raise max_iter, "
                "tol or the pseudocount"
                + ("." if fit.solver == "newton" else ", or use solver='auto'."),
                ConvergenceWarning,
                stacklevel=2,
            )
        return BradleyTerryResults(self, fit, position)

"""Intervals, tests and ranks from a Bradley-Terry fit."""

import re
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._base.arguments import check_choice
from .._base.arrays import Floats
from .._base.messages import listing
from .._inference import contrasts as _contrasts
from .._inference.contrasts import Estimates, Hypothesis, Restrictions
from .covariance import DENSE_PLAYERS
from .estimates import SINGULAR, BradleyTerryEstimates
from .existence import undetermined
from .likelihood import Likelihood
from .ranks import ranks_from_covariance, ranks_from_errors

if TYPE_CHECKING:
    from statsmodels.stats.contrast import ContrastResults

# Text that an equation would take for a number or an operator.
_NOT_A_NAME = re.compile(r"[-+*/=,().\d\s]+|[-+]?[\d.]+e[-+]?\d+", re.IGNORECASE)


class BradleyTerryInference(BradleyTerryEstimates):
    """The part of `BradleyTerryResults` that uses the covariance."""

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return Wald intervals for `params`.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level.

        Returns
        -------
        pandas.DataFrame
            The lower and upper limits in columns 0 and 1; NaN on the boundary.
        """
        if not (isinstance(alpha, Real) and 0 < alpha < 1):
            raise ValueError(f"alpha must be between 0 and 1; got {alpha!r}.")
        margin = self._quantile(alpha / 2) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of `params`, with NaN for players on the boundary."""
        players = self.model.players
        return pd.DataFrame(self._matrix(len(players)), players, players, copy=False)

    def leaderboard(self, scale: str = "log", alpha: float = 0.05) -> pd.DataFrame:
        """Return ratings with their intervals, and the ranks that each player may have.

        Parameters
        ----------
        scale : {"log", "elo"}, default "log"
            ``"log"`` gives `params`, and ``"elo"`` gives 1000 + 400·params/ln 10.
        alpha : float, default 0.05
            One minus the confidence level.

        Returns
        -------
        pandas.DataFrame
            By player, strongest first. ``lower`` and ``upper`` are `conf_int` for the
            ``rating``, one player at a time. ``best_rank`` and ``worst_rank`` hold
            for all players at once; rank 1 is the strongest.

        Examples
        --------
        >>> import couplingopt as co
        >>> model = co.BradleyTerry(["wren", "kite"], "lark", [80, 48], [20, 52])
        >>> board = model.fit().leaderboard("elo")
        >>> board.loc["lark"].round().astype(int).to_dict()
        {'rating': 924, 'lower': 888, 'upper': 961, 'best_rank': 2, 'worst_rank': 3}
        """
        board = self._ratings(scale, alpha)
        params, errors = self.params.to_numpy(), self.bse.to_numpy()
        if len(params) > DENSE_PLAYERS or np.isnan(errors).all():
            ranks = ranks_from_errors(params, errors, alpha, self._quantile)
        else:
            covariance = self._matrix(len(params))
            ranks = ranks_from_covariance(params, covariance, alpha, self._quantile)
        board["best_rank"], board["worst_rank"] = ranks
        return board.iloc[np.argsort(-params, kind="stable")]

    def t_test(
        self, r_matrix: Restrictions, *, use_t: bool | None = None
    ) -> "ContrastResults":
        """Test linear hypotheses, each on its own.

        Parameters
        ----------
        r_matrix : str, array_like, (array_like, array_like), Series or DataFrame
            Equations such as ``"wren = lark, length = 0"``, in the names of players
            and covariates, ``home`` and ``tie_parameter``. A player whose name is a
            number, or one of those other names, is written ``player[7]``. Or a matrix
            R, or a pair (R, q), for R·b = q. Then b is `params`, optionally followed
            by whichever the model has of `home_advantage`, `exog_params` and
            `tie_parameter`. A Series or DataFrame gives R by name.
        use_t : bool, optional
            Use Student's t, not the normal distribution. The default is the fit's.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Raises
        ------
        ValueError
            If the games cannot estimate a contrast, or the reference or the sum to
            zero fixes it.

        Examples
        --------
        >>> import couplingopt as co
        >>> results = co.BradleyTerry(["wren"], ["lark"], [30], [10]).fit()
        >>> round(float(results.t_test("wren = lark").pvalue), 4)
        0.0026
        """
        use_t = self.use_t if use_t is None else use_t
        return _contrasts.t_test(*self._prepare(r_matrix, use_t), use_t)

    def wald_test(
        self, r_matrix: Restrictions, *, use_f: bool | None = None, scalar: bool = True
    ) -> "ContrastResults":
        """Test linear hypotheses jointly.

        Restrictions that follow from the others add no degree of freedom, so an
        identity matrix tests that all players are equal.

        Parameters
        ----------
        r_matrix : str, array_like, (array_like, array_like), Series or DataFrame
            As for `t_test`.
        use_f : bool, optional
            Use F, not chi-square. The default is the fit's ``use_t``.
        scalar : bool, default True
            Whether the statistic is a number, not an array of shape (1, 1).

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Raises
        ------
        ValueError
            As `t_test` does, or if there are too few clusters for so many
            restrictions.
        """
        use_f = self.use_t if use_f is None else use_f
        return _contrasts.wald_test(*self._prepare(r_matrix, use_f), use_f, scalar)

    def _ratings(self, scale: str, alpha: float) -> pd.DataFrame:
        """Return the leaderboard's ratings and intervals, in the players' order."""
        check_choice("scale", scale, ("log", "elo"))
        ratings = self.conf_int(alpha).set_axis(["lower", "upper"], axis=1)
        ratings.insert(0, "rating", self.params)
        return 1000 + 400 * ratings / np.log(10) if scale == "elo" else ratings

    def _matrix(self, size: int) -> Floats:
        if self._kept_covariance is not None:
            return self._kept_covariance[:size, :size].copy()
        try:
            return self._covariance().matrix(size)
        except np.linalg.LinAlgError:
            raise ValueError(SINGULAR) from None

    @cached_property
    def _undetermined(self) -> Floats:
        """A move of the parameters that only the pseudocount resists; often zero."""
        if not (self.model.pseudocount and self._doubts):
            return np.zeros_like(self._estimate)
        games = self.model._games
        move = undetermined(Likelihood(games, 0.0))
        players, effects = np.split(move, [games.n_players])
        players -= self._origin @ players
        return np.r_[np.where(abs(players) > 1e-7, players, 0), effects / games.units()]

    def _prepare(
        self, r_matrix: Restrictions, needs_df: bool
    ) -> tuple[Hypothesis, Estimates]:
        """State a hypothesis over the parameters in use, with ν for its log."""
        n_players = len(self._origin)
        in_use = (np.arange(len(self._estimate)) != n_players) | self._has_home
        params = np.r_[self.params.where(~self._on_boundary, 0), self._effects]
        slope = np.ones(len(params))
        if self._has_ties:
            params[-1] = slope[-1] = self.tie_parameter
        names = self._names()
        hypothesis = _contrasts.read_hypothesis(
            r_matrix, list(names), aliases=names, short=n_players
        )
        is_zero = hypothesis.matrix[:, :n_players].any(axis=0) & self._on_boundary
        if is_zero.any():
            raise ValueError(
                f"The hypothesis cannot be estimated: the strength of "
                f"{listing(self.model.players[is_zero])} is zero, with no logarithm "
                "and no standard error. Set a pseudocount."
            )
        move = self._undetermined[in_use]
        if (
            abs(hypothesis.matrix @ move) > 1e-6 * abs(hypothesis.matrix) @ abs(move)
        ).any():
            raise ValueError(
                "The hypothesis cannot be estimated from these games: only the "
                "pseudocount decides it. Test a contrast that the games determine."
            )

        def covariance(matrix: Floats) -> Floats:
            contrasts = np.zeros((len(matrix), len(in_use)))
            contrasts[:, in_use] = matrix * slope[in_use]
            return self._covariance_of(contrasts)

        origin = np.pad(self._origin, (0, len(names) - n_players))[:, None]
        df = self._df if needs_df else np.nan
        return hypothesis, Estimates(params[in_use], covariance, df, fixed=origin)

    def _covariance_of(self, contrasts: Floats) -> Floats:
        if (kept := self._kept_covariance) is not None:
            used = contrasts.any(axis=0)
            return contrasts[:, used] @ kept[used][:, used] @ contrasts[:, used].T
        try:
            return self._covariance().of(contrasts)
        except np.linalg.LinAlgError:
            raise ValueError(SINGULAR) from None

    def _names(self) -> dict[str, object]:
        """Map the name that an equation uses for each parameter to its own label."""
        before = {"home": "home"} if self._has_home else {}
        after = {"tie_parameter": "tie_parameter"} if self._has_ties else {}
        taken = {*before, *after}

        def written(kind: str, labels: list) -> dict[str, object]:
            names = {}
            for label in labels:
                name = str(label)
                while name in taken or _NOT_A_NAME.fullmatch(name):
                    name = f"{kind}[{name}]"
                taken.add(name)
                names[name] = label
            return names

        covariates = written("exog", self.model.exog_names)
        return (
            written("player", self.model._rows["players"]) | before | covariates | after
        )

"""The estimates of a Bradley-Terry fit and their standard errors."""

import warnings
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from .._base.arrays import Floats, Mask
from .._base.migrations import State
from .._base.status import Status
from .._inference.sandwich import CovarianceOptions, independent_units, inference_df
from ..exceptions import IdentificationWarning
from .covariance import Covariance, StandardErrors
from .fitting import GamesFit
from .games import played_games
from .input import holds_game
from .likelihood import Likelihood, normalised
from .prediction import saturated_llf

if TYPE_CHECKING:
    from .model import BradleyTerry

SINGULAR = (
    "There are no standard errors: the information matrix is singular to working "
    "precision. Set a pseudocount, or raise it."
)
# Past this the covariance's factors are too large to keep between calls.
_MOST_PLAYERS_CACHED = 2000


class BradleyTerryEstimates:
    """The part of `BradleyTerryResults` that holds and reports the fitted state."""

    def __init__(
        self,
        model: "BradleyTerry",
        fit: GamesFit,
        reference: int | None,
        options: CovarianceOptions,
        use_t: bool,
    ) -> None:
        self.model = model
        games = model._games
        self.reference = None if reference is None else games.players[reference]
        self.llf = fit.llf
        self.nobs = float(games.wins_a.sum() + games.wins_b.sum())
        self.status = fit.status
        self.gap = fit.gap
        self.n_iter = fit.n_iter
        self.n_starts = fit.n_starts
        self.solver = fit.solver
        self.use_t = use_t
        self._estimate = fit.params
        self._on_boundary = fit.on_boundary
        self._doubts = fit.doubts
        self._has_home = games.has_home
        self._options = options
        self._kept_covariance: Floats | None = None
        in_origin = ~fit.on_boundary
        if reference is not None:
            in_origin = np.arange(len(in_origin)) == reference
        self._origin = in_origin / in_origin.sum()

    def __getstate__(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "_factors"}

    @property
    def converged(self) -> bool:
        """Whether the solver met its tolerance."""
        return self.status != Status.MAX_ITER

    @property
    def cov_type(self) -> str:
        """The kind of standard errors."""
        return self._options["cov_type"]

    @property
    def params(self) -> pd.Series:
        """Log-strengths by player; -inf on the boundary."""
        raw = self._estimate[: len(self._origin)]
        return self._by_player("params", raw - self._origin @ raw, -np.inf)

    @property
    def bse(self) -> pd.Series:
        """Standard errors of `params`; NaN on the boundary."""
        return self._by_player("bse", self._errors["params"], np.nan)

    @property
    def tvalues(self) -> pd.Series:
        """`params` in standard errors from the reference or the mean."""
        return (self.params / self.bse).rename("tvalues")

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of `tvalues`."""
        return self._pvalue(self.tvalues).rename("pvalues")

    @property
    def strength(self) -> pd.Series:
        """Strengths that sum to one."""
        strength = np.exp(normalised(self._estimate[: len(self._origin)]))
        return self._by_player("strength", strength, 0.0)

    @property
    def strength_se(self) -> pd.Series:
        """Standard errors of `strength`; NaN on the boundary."""
        return self._by_player("strength_se", self._errors["strength"], np.nan)

    @property
    def on_boundary(self) -> pd.Series:
        """Whether each player's strength is zero, which only teams allow."""
        return self._by_player("on_boundary", self._on_boundary, True)

    @property
    def home_advantage(self) -> float:
        """What playing at home adds to the log-odds; NaN if no side was at home."""
        return float(self._effects[0]) if self._has_home else np.nan

    @property
    def home_advantage_se(self) -> float:
        """The standard error of `home_advantage`."""
        return float(self._errors["effects"][0]) if self._has_home else np.nan

    @property
    def exog_params(self) -> pd.Series:
        """What one unit of each covariate adds to side a's log-odds."""
        return self._by_covariate("exog_params", self._effects)

    @property
    def exog_bse(self) -> pd.Series:
        """Standard errors of `exog_params`."""
        return self._by_covariate("exog_bse", self._errors["effects"])

    @property
    def tie_parameter(self) -> float:
        """Davidson's ν: 0 if no game was drawn, and NaN with ``ties="half"``."""
        if self._has_ties:
            return float(np.exp(self._effects[-1]))
        return 0.0 if self.model.ties == "davidson" else np.nan

    @property
    def tie_parameter_se(self) -> float:
        """The standard error of `tie_parameter`; NaN unless that is positive."""
        if not self._has_ties:
            return np.nan
        return self.tie_parameter * float(self._errors["effects"][-1])

    @property
    def df_model(self) -> int:
        """The number of parameters: the players less one, home, covariates and ν."""
        n_effects = self._has_home + len(self.model.exog_names)
        return len(self._origin) - 1 + n_effects + (self.model.ties == "davidson")

    @cached_property
    def df_resid(self) -> int:
        """The rows with a game, twice if ν is positive, less the free parameters."""
        return int(self._played("df_resid").sum()) * (1 + self._has_ties) - self._n_free

    @cached_property
    def deviance(self) -> float:
        """Twice the log-likelihood's shortfall from a perfect fit to each input row."""
        saturated = saturated_llf(self.model._input("deviance"), self._has_ties)
        return max(2 * (saturated - self.llf), 0.0)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self.df_model - 2 * self.llf

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, counting each game."""
        return float(np.log(self.nobs) * self.df_model - 2 * self.llf)

    @property
    def _effects(self) -> Floats:
        return self._estimate[len(self._origin) :]

    @property
    def _has_ties(self) -> bool:
        return len(self._effects) > 1 + len(self.model.exog_names)

    @property
    def _n_free(self) -> int:
        """The parameters that neither the origin nor a boundary fixes."""
        n_effects = len(self._effects) - (not self._has_home)
        return int(np.count_nonzero(~self._on_boundary)) - 1 + n_effects

    @cached_property
    def _df(self) -> float:
        """The degrees of freedom of t and F."""
        return inference_df(self._options, self._played("A t or F test"), self.df_resid)

    @cached_property
    def _errors(self) -> StandardErrors:
        try:
            return self._covariance().standard_errors()
        except np.linalg.LinAlgError:
            warnings.warn(SINGULAR, IdentificationWarning, stacklevel=4)
        unknown = np.full(len(self._origin), np.nan)
        return {
            "params": unknown,
            "strength": unknown,
            "effects": self._effects * np.nan,
        }

    def _covariance(self) -> Covariance:
        covariance = self._factors
        if len(self._origin) > _MOST_PLAYERS_CACHED:
            del self._factors
        return covariance

    @cached_property
    def _factors(self) -> Covariance:
        model, games, units = self.model, self.model._games, None
        is_robust = self.cov_type != "nonrobust"
        if is_robust and not games.exog_names:  # covariates keep the rows apart anyway
            games = played_games(model._input("A sandwich"), self._has_ties)
        is_kept = games.above_boundary(self._on_boundary)
        likelihood = Likelihood(games.take(is_kept), model.pseudocount)
        if is_robust:
            played = self._played("A sandwich")
            rows = np.flatnonzero(played)[is_kept]
            units = independent_units(self._options, played, self._n_free)
            if len(rows) < len(played):
                units = [unit._replace(totals=unit.totals[:, rows]) for unit in units]
        point = likelihood.at(games.unreported(self._estimate))
        return Covariance(point, self._origin, units)

    def _played(self, purpose: str) -> Floats:
        return holds_game(self.model._input(purpose))

    def _quantile(self, upper_tail: float) -> float:
        if self.use_t:
            return -special.stdtrit(self._df, upper_tail)
        return -special.ndtri(upper_tail)

    def _pvalue(self, statistic: pd.Series) -> pd.Series:
        tail = -statistic.abs()
        return 2 * (special.stdtr(self._df, tail) if self.use_t else special.ndtr(tail))

    def _by_player(self, name: str, values: Floats | Mask, at_zero: float) -> pd.Series:
        values = np.where(self._on_boundary, at_zero, values)
        return pd.Series(values, self.model.players, name=name)

    def _by_covariate(self, name: str, effects: Floats) -> pd.Series:
        names = self.model.exog_names
        index = pd.Index(names, name="exog", tupleize_cols=False)
        return pd.Series(effects[1 : 1 + len(names)], index, name=name, copy=True)

"""What a Bradley-Terry fit returns."""

import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri

from .._base.status import Status, status_attrs
from .._base.stored import FORMAT_VERSION, public
from .._games.boundary import above_boundary
from .._games.covariance import covariance_matrix, standard_errors
from .._games.fitting import Fit
from .._games.games import Games, check_aligned, read_home
from .._games.likelihood import Likelihood, Point, team_log_strengths
from .._games.sides import may_be_one_team, read_sides, row_error
from .._games.summary import summarise

if TYPE_CHECKING:
    import xarray as xr
    from statsmodels.iolib.summary import Summary

    from ._bradley_terry import BradleyTerry


@public
class BradleyTerryResults:
    """The estimates of a `BradleyTerry` model, as returned by its ``fit``.

    Standard errors come from the Fisher information, plus the pseudocount's
    curvature if there is one. They are computed on first use, and treat the
    strengths on the boundary as known to be zero.

    Attributes
    ----------
    model : BradleyTerry
    reference : str, number or None
        The player whose log-strength is zero; None if they sum to zero.
    llf : float
        The log-likelihood, without binomial constants or the pseudocount's term.
    nobs : float
        The number of games.
    status : Status
        ``OPTIMAL`` for singles, ``LOCAL`` for teams, or ``MAX_ITER``.
    gap : float
        A proven bound on how far the maximised objective could still rise; NaN
        where there is no proof, as for teams.
    n_iter : int
        The iterations from the best start.
    n_starts : int
    solver : str
        The solver that ran.

    Examples
    --------
    >>> import couplingopt as co
    >>> results = co.BradleyTerry(["wren"], ["lark"], [6], [2]).fit(reference="lark")
    >>> results.params.round(3).to_dict(), results.bse.round(3).to_dict()
    ({'lark': 0.0, 'wren': 1.099}, {'lark': 0.0, 'wren': 0.816})
    >>> results.predict(["lark"], ["wren"])
    array([0.25])
    """

    def __init__(self, model: "BradleyTerry", fit: Fit, reference: int | None) -> None:
        self.model = model
        games = model._games
        self.reference = None if reference is None else games["players"][reference]
        self.llf = fit.llf
        self.nobs = float(games["wins_a"].sum() + games["wins_b"].sum())
        self.status = fit.status
        self.gap = fit.gap
        self.n_iter = fit.n_iter
        self.n_starts = fit.n_starts
        self.solver = fit.solver
        self._estimate = fit.params
        self._on_boundary = fit.on_boundary
        self._doubts = fit.doubts
        self._has_home = bool(games["at_home"].any())
        in_origin = ~fit.on_boundary
        if reference is not None:
            in_origin = np.arange(len(in_origin)) == reference
        self._origin = in_origin / in_origin.sum()

    def __repr__(self) -> str:
        return (
            f"<BradleyTerryResults: {len(self._origin)} players, llf={self.llf:.6g}, "
            f"{self.status.name}>"
        )

    @property
    def converged(self) -> bool:
        """Whether the solver met its tolerance."""
        return self.status != Status.MAX_ITER

    @property
    def params(self) -> pd.Series:
        """Log-strengths by player; -inf on the boundary."""
        centred = self._estimate[:-1] - self._origin @ self._estimate[:-1]
        return self._by_player("params", centred, -np.inf)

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
        """Two-sided normal p-values of `tvalues`."""
        return (2 * ndtr(-self.tvalues.abs())).rename("pvalues")

    @property
    def strength(self) -> pd.Series:
        """Strengths that sum to one."""
        return self._by_player("strength", np.exp(self._point().log_strength), 0.0)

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
        return float(self._estimate[-1]) if self._has_home else np.nan

    @property
    def home_advantage_se(self) -> float:
        """The standard error of `home_advantage`."""
        return float(self._errors["home"]) if self._has_home else np.nan

    @property
    def df_model(self) -> int:
        """The number of parameters: the players less one, and any home advantage."""
        return len(self._origin) - 1 + self._has_home

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self.df_model - 2 * self.llf

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, counting each game."""
        return float(np.log(self.nobs) * self.df_model - 2 * self.llf)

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
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1; got {alpha!r}.")
        margin = -ndtri(alpha / 2) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    def cov_params(self) -> pd.DataFrame:
        """Return the covariance of `params`, with NaN for players on the boundary."""
        covariance = covariance_matrix(self._point(), self._origin)
        players = self.model.players
        return pd.DataFrame(covariance, players, players, copy=False)

    def predict(self, side_a: Any, side_b: Any, home: Any = None) -> np.ndarray:
        """Return the probability that side a wins each fixture.

        Parameters
        ----------
        side_a, side_b : sequence
            One side per fixture, as for `BradleyTerry`. A single doubles match is
            ``predict([("a", "b")], [("c", "d")])``. A lone name plays in every row.
        home : array_like or int, optional
            1, 0 or -1 per fixture. The default is neutral ground.

        Returns
        -------
        numpy.ndarray
            One probability per fixture, a draw counting half. It is NaN if both
            sides have zero strength.
        """
        check_aligned(side_a=side_a, side_b=side_b, home=home)
        names, starts, members, a, b = read_sides(side_a, side_b, [home])
        in_doubt = may_be_one_team(side_a) or may_be_one_team(side_b)
        if in_doubt and Games(**self.model._games).has_teams:
            warnings.warn(
                f"A bare tuple of names is read as {len(a)} fixtures. For one match "
                "of teams write predict([('a', 'b')], [('c', 'd')]); for several "
                "fixtures, pass lists.",
                stacklevel=2,
            )
        ground = read_home(home, len(a))
        if ground.any() and not self._has_home:
            raise ValueError(
                "No home advantage was estimated. Fit a model with `home`, or leave "
                "it out here."
            )
        known = dict(zip(self.model._games["players"], self.params, strict=True))
        log_strength = np.array([known.get(name, np.nan) for name in names])
        with np.errstate(invalid="ignore"):
            team = team_log_strengths(log_strength, starts, members)
            logit = team[a] - team[b] + ground * self._estimate[-1]
        for row in np.flatnonzero(np.isnan(team[a]) | np.isnan(team[b]))[:1]:
            side = a[row] if np.isnan(team[a[row]]) else b[row]
            lineup = [names[at] for at in members[starts[side] : starts[side + 1]]]
            stranger = next(name for name in lineup if name not in known)
            raise row_error(
                row,
                f"{stranger!r} is unknown, being in none of the fitted games. Names "
                f"look like {next(iter(known))!r}.",
            )
        return expit(logit)

    def summary(self, alpha: float = 0.05) -> "Summary":
        """Return a printable statsmodels summary, strongest player first.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level of the intervals.
        """
        return summarise(self, alpha, self._doubts)

    def to_xarray(self) -> "xr.Dataset":
        """Return the estimates, their errors and the convergence data as a Dataset.

        Its one dimension is ``player``. It can be saved with ``to_netcdf``; for
        that, a mixture of text and numeric names becomes text.
        """
        import xarray as xr

        by_player = ["params", "bse", "strength", "strength_se", "on_boundary"]
        scalars = ["home_advantage", "home_advantage_se", "llf", "nobs", "gap"]
        scalars += ["n_iter", "n_starts", "converged", "solver"]
        players = self.model.players.to_numpy()
        attrs = {
            "format_version": FORMAT_VERSION,
            "model": "BradleyTerry",
            "pseudocount": self.model.pseudocount,
        }
        if players.dtype == object:
            players = players.astype(str)
        if self.reference is not None:
            attrs["reference"] = players[self._origin.argmax()].item()
        return xr.Dataset(
            {
                name: ("player", getattr(self, name).to_numpy(copy=True))
                for name in by_player
            }
            | {name: getattr(self, name) for name in scalars}
            | {"status": ((), np.int8(self.status), status_attrs())},
            coords={"player": players},
            attrs=attrs,
        )

    @cached_property
    def _errors(self) -> dict[str, np.ndarray]:
        return standard_errors(self._point(), self._origin)

    def _point(self) -> Point:
        games = above_boundary(Games(**self.model._games), self._on_boundary)
        return Likelihood(games, self.model.pseudocount).at(self._estimate)

    def _by_player(self, name: str, values: np.ndarray, at_zero: float) -> pd.Series:
        values = np.where(self._on_boundary, at_zero, values)
        return pd.Series(values, self.model.players, name=name)

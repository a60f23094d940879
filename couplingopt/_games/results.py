"""What a Bradley-Terry fit returns."""

import copy
import math
from collections.abc import Callable, Hashable
from functools import cached_property
from os import PathLike
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse, special

from .._base.arguments import check_choice
from .._base.arrays import Floats, Mask
from .._base.containers import Data
from .._base.messages import listing, warn
from .._base.status import Status, status_attrs
from .._base.stored import FORMAT_VERSION, State, public
from .._inference.contrasts import (
    Estimates,
    Hypothesis,
    Restrictions,
    equation_names,
    read_hypothesis,
)
from .._inference.results import Results
from .._inference.sandwich import CovarianceOptions, independent_units, inference_df
from ..exceptions import IdentificationWarning
from .covariance import DENSE_PLAYERS, Covariance, StandardErrors
from .existence import undetermined
from .fitting import GamesFit
from .input import Fixtures, count_games, holds_game, read_new_fixtures
from .likelihood import expected_scores
from .prediction import Predictor, RowFit
from .ranks import ranks_from_covariance, ranks_from_errors

if TYPE_CHECKING:
    from statsmodels.genmod.generalized_linear_model import PredictionResultsMean
    from statsmodels.iolib.summary import Summary

_SINGULAR = (
    "There are no standard errors: the information matrix is singular to working "
    "precision. Set a pseudocount, or raise it."
)


@public
class BradleyTerryResults(Results):
    """The estimates of a `BradleyTerry` model, as returned by its ``fit``.

    Standard errors are of the fit's ``cov_type``, and include the pseudocount's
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
        The number of games, rankings or choices, which is what `bic` counts.
    use_t : bool
        Whether intervals and tests use Student's t, not the normal distribution.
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

    Notes
    -----
    `t_test` and `wald_test` take the names of players and covariates, ``home`` and
    ``tie_parameter``. A player whose name is a number, or one of those other names, is
    written ``player[7]``. A matrix has a column for each of `params`, optionally
    followed by whichever the model has of `home_advantage`, `exog_params`,
    `tie_parameter` and `player_exog_params`. So an identity matrix tests that all
    players are equal.

    Examples
    --------
    >>> import couplingopt as co
    >>> results = co.BradleyTerry(["wren"], ["lark"], [6], [2]).fit(reference="lark")
    >>> results.params.round(3).to_dict(), results.bse.round(3).to_dict()
    ({'lark': 0.0, 'wren': 1.099}, {'lark': 0.0, 'wren': 0.816})
    >>> results.predict(["lark"], ["wren"])
    array([0.25])
    """

    def __init__(
        self,
        model: Any,
        fit: GamesFit,
        reference: int | None,
        options: CovarianceOptions,
        use_t: bool,
    ) -> None:
        self.model = model
        games = model._games
        self.reference = None if reference is None else games.players[reference]
        self.llf = fit.llf
        self.nobs = float(count_games(model._rows).sum())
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

    def __repr__(self) -> str:
        return (
            f"<BradleyTerryResults: {len(self._origin)} players, llf={self.llf:.6g}, "
            f"{self.status.name}>"
        )

    def __getstate__(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "_factors"}

    @property
    def converged(self) -> bool:  # type: ignore[override]
        """Whether the solver met its tolerance."""
        return self.status != Status.MAX_ITER

    @property
    def params(self) -> pd.Series:
        """Log-strengths by player; -inf on the boundary."""
        own = self._log_strength[: len(self._origin)]
        return self._by_player("params", own, -np.inf)

    @property
    def bse(self) -> pd.Series:
        """Standard errors of `params`; NaN on the boundary."""
        return self._by_player("bse", self._errors["params"], np.nan)

    @property
    def strength(self) -> pd.Series:
        """Strengths that sum to one."""
        strength = special.softmax(self._estimate[: len(self._origin)])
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
        return _by_name("exog_params", self.model.exog_names, self._effects[1:])

    @property
    def exog_bse(self) -> pd.Series:
        """Standard errors of `exog_params`."""
        return _by_name("exog_bse", self.model.exog_names, self._errors["effects"][1:])

    @property
    def player_exog_params(self) -> pd.Series:
        """What one unit of each of the players' covariates adds to a log-strength."""
        traits = self.model._traits
        values = traits.reporting @ self._estimate[: len(self._origin)]
        return _by_name("player_exog_params", traits.names, values)

    @property
    def player_exog_bse(self) -> pd.Series:
        """Standard errors of `player_exog_params`."""
        errors = self._errors["effects"][len(self._effects) :]
        return _by_name("player_exog_bse", self.model._traits.names, errors)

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
        return self.tie_parameter * float(
            self._errors["effects"][len(self._effects) - 1]
        )

    @property
    def df_model(self) -> int:
        """The parameters: players less one or their covariates, home, exog and ν."""
        n_strengths = len(self.model._traits.names) or len(self._origin) - 1
        n_effects = self._has_home + len(self.model.exog_names)
        return n_strengths + n_effects + (self.model.ties == "davidson")

    @cached_property
    def df_resid(self) -> int:
        """The rows with a game, less the free parameters.

        A row counts twice if ν is positive, and a ranking once for each known place.
        """
        played, places = self._played("df_resid"), self.model._rows["places"]
        per_row = 1 + self._has_ties if places is None else places
        return int((played * per_row).sum()) - self._n_free

    @cached_property
    def deviance(self) -> float:
        """Twice the log-likelihood's shortfall from a perfect fit to each input row."""
        rows = self.model._input("deviance")
        return float(self._predictor(exact=True).row_fit(rows).deviance.sum())

    @property
    def fittedvalues(self) -> pd.Series:
        """`predict` for each input row, with the input's index if it had one.

        For a ranking or a choice, it is the probability of what was seen.
        """
        return self._by_row("fittedvalues", lambda fit: fit.fitted)

    @property
    def resid_pearson(self) -> pd.Series:
        """The root of each input row's χ², negative if side a did worse than expected.

        A ranking adds up its choices, and its residual is never negative.
        """
        return self._by_row("resid_pearson", lambda fit: fit.sign * fit.chi_square**0.5)

    @property
    def resid_deviance(self) -> pd.Series:
        """The root of each row's part of `deviance`, signed as `resid_pearson` is."""
        return self._by_row("resid_deviance", lambda fit: fit.sign * fit.deviance**0.5)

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
            ranks = ranks_from_errors(params, errors, alpha, self._t_df)
        else:
            covariance = self._matrix(len(params))
            ranks = ranks_from_covariance(params, covariance, alpha, self._t_df)
        board["best_rank"], board["worst_rank"] = ranks
        return board.iloc[np.argsort(-params, kind="stable")]

    def predict(
        self, side_a: Data, side_b: Data, home: Data = None, exog: Data = None
    ) -> Floats:
        """Return the probability that side a wins each fixture, a draw counting half.

        Parameters
        ----------
        side_a, side_b : sequence
            One side per fixture, as for `BradleyTerry`. A single doubles match is
            ``predict([("a", "b")], [("c", "d")])``. A lone name plays in every row.
        home : array_like or int, optional
            1, 0 or -1 per fixture. The default is neutral ground.
        exog : array_like, DataFrame or dict, optional
            The covariates: by name if they have names, and else in the fitted order.
            By default all are zero, so that only the strengths count.

        Returns
        -------
        numpy.ndarray
            One probability per fixture, in the order of the first argument that has
            an index. It is NaN if both sides have zero strength.
        """
        logs = self._predictor().logs(self._read(side_a, side_b, home, exog))
        return expected_scores(np.exp(logs))[0]

    def get_prediction(
        self,
        side_a: Data = None,
        side_b: Data = None,
        home: Data = None,
        exog: Data = None,
    ) -> "PredictionResultsMean":
        """Return `predict` with standard errors and intervals, as a GLM does.

        Parameters
        ----------
        side_a, side_b, home, exog
            As for `predict`. The default is the fitted games.

        Returns
        -------
        statsmodels.genmod.generalized_linear_model.PredictionResultsMean
            It has ``predicted_mean``, ``se_mean``, ``conf_int`` and ``summary_frame``.
            The intervals come from the log-odds, so they stay within 0 and 1.

        Examples
        --------
        >>> import couplingopt as co
        >>> results = co.BradleyTerry("wren", "lark", 30, 10).fit()
        >>> results.get_prediction("wren", "lark").conf_int().round(3)
        array([[0.595, 0.86 ]])
        """
        if all(part is None for part in (side_a, side_b, home, exog)):
            if self.model._unit != "game":
                raise ValueError(
                    f"A {self.model._unit} has no two sides. Name a pair to predict, "
                    "or see fittedvalues for the chance of each row."
                )
            fixtures = self.model._input("get_prediction without sides")
        else:
            fixtures = self._read(side_a, side_b, home, exog)
        with np.errstate(invalid="ignore"):
            logit, by_player, by_effect = self._predictor().score_logit(fixtures)
        if (given := self.model._player_exog) is not None:
            by_effect = np.c_[by_effect, by_player @ given["values"]]
            by_player = sparse.csr_array((len(logit), len(self._origin)))
        slopes = sparse.hstack([by_player, np.nan_to_num(by_effect)], format="csr")
        return self._prediction(logit, self._variances(slopes), fixtures["index"])

    def predict_outcomes(
        self, side_a: Data, side_b: Data, home: Data = None, exog: Data = None
    ) -> pd.DataFrame:
        """Return the probabilities of a win, a draw and a loss, in Davidson's model.

        Parameters
        ----------
        side_a, side_b, home, exog
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
            A row for each fixture, with the columns ``a``, ``draw`` and ``b``.

        Examples
        --------
        >>> import couplingopt as co
        >>> model = co.BradleyTerry("wren", "lark", 5, 2, draws=3, ties="davidson")
        >>> model.fit().predict_outcomes("wren", "lark").round(3)
             a  draw    b
        0  0.5   0.3  0.2
        """
        if self.model.ties != "davidson":
            raise ValueError(
                "A draw has no probability when it counts as half a win. Fit a model "
                "with ties='davidson', or use `predict`."
            )
        fixtures = self._read(side_a, side_b, home, exog)
        logs = self._predictor().logs(fixtures)
        chances = dict(zip(["a", "b", "draw"], np.exp(logs), strict=False))
        frame = pd.DataFrame(chances, fixtures["index"])
        return frame.reindex(columns=["a", "draw", "b"], fill_value=0.0)

    def to_xarray(self) -> xr.Dataset:
        """Return the estimates, their errors and the convergence data as a Dataset.

        Its dimensions are ``player`` and, with covariates, ``exog`` or ``player_exog``.
        It can be saved with ``to_netcdf``; for that, a mixture of text and numeric
        names becomes text.
        """
        by_player = ["params", "bse", "strength", "strength_se", "on_boundary"]
        dims = dict.fromkeys(by_player, "player")
        scalars = ["home_advantage", "home_advantage_se", "llf", "nobs", "gap"]
        scalars += ["n_iter", "n_starts", "converged", "solver"]
        scalars += ["tie_parameter", "tie_parameter_se"]
        coords = {"player": _storable(self.model.players)}
        attrs = {
            "format_version": FORMAT_VERSION,
            "model": "BradleyTerry",
            "pseudocount": self.model.pseudocount,
            "ties": self.model.ties,
            "cov_type": self.cov_type,
        }
        for dim in "exog", "player_exog":
            if len(names := getattr(self, f"{dim}_params").index):
                dims |= {f"{dim}_params": dim, f"{dim}_bse": dim}
                coords[dim] = _storable(names)
        if self.reference is not None:
            attrs["reference"] = coords["player"][self._origin.argmax()].item()
        return xr.Dataset(
            {
                name: (dim, getattr(self, name).to_numpy(copy=True))
                for name, dim in dims.items()
            }
            | {name: getattr(self, name) for name in scalars}
            | {"status": ((), np.int8(self.status), status_attrs())},
            coords=coords,
            attrs=attrs,
        )

    def save(
        self, fname: str | PathLike[str] | IO[bytes], remove_data: bool = False
    ) -> None:
        """Pickle the results.

        Parameters
        ----------
        fname : str, path or binary file
        remove_data : bool, default False
            Save them as `remove_data` would leave them. These results keep theirs.
        """
        from statsmodels.iolib.smpickle import save_pickle

        saved = copy.copy(self)
        if remove_data:
            saved.remove_data()
        save_pickle(saved, fname)

    @classmethod
    def load(cls, fname: str | PathLike[str] | IO[bytes]) -> Self:
        """Open results that `save` wrote. A pickle can run code: trust its source.

        Parameters
        ----------
        fname : str, path or binary file
        """
        from statsmodels.iolib.smpickle import load_pickle

        results = load_pickle(fname)
        if not isinstance(results, cls):
            raise ValueError(
                f"The file holds a {type(results).__name__}, not {cls.__name__}."
            )
        return results

    # The estimates

    @property
    def _log_strength(self) -> Floats:
        """Of all who can be predicted; finite, even on the boundary."""
        size = len(self._origin)
        if (given := self.model._player_exog) is None:
            return self._estimate[:size] - self._origin @ self._estimate[:size]
        # Row by row, so that equal covariates give exactly equal strengths.
        centred = given["values"] - self._origin @ given["values"][:size]
        return (centred * self.player_exog_params.to_numpy()).sum(axis=1)

    @property
    def _effects(self) -> Floats:
        return self._estimate[len(self._origin) :]

    @property
    def _has_ties(self) -> bool:
        return len(self._effects) > 1 + len(self.model.exog_names)

    @property
    def _n_params(self) -> int:
        return self.df_model

    @property
    def _n_free(self) -> int:
        """The parameters that neither the origin nor a boundary fixes."""
        is_nu_zero = self.model.ties == "davidson" and not self._has_ties
        return self.df_model - int(np.count_nonzero(self._on_boundary)) - is_nu_zero

    def _played(self, purpose: str) -> Floats:
        return holds_game(self.model._input(purpose))

    def _by_player(self, name: str, values: Floats | Mask, at_zero: float) -> pd.Series:
        values = np.where(self._on_boundary, at_zero, values)
        return pd.Series(values, self.model.players, name=name)

    def _by_row(self, name: str, part: Callable[[RowFit], Floats]) -> pd.Series:
        rows = self.model._input(name)
        return pd.Series(
            part(self._predictor().row_fit(rows)), rows["index"], name=name
        )

    def _ratings(self, scale: str, alpha: float) -> pd.DataFrame:
        """Return the leaderboard's ratings and intervals, in the players' order."""
        check_choice("scale", scale, ("log", "elo"))
        ratings = self.conf_int(alpha).set_axis(["lower", "upper"], axis=1)
        ratings.insert(0, "rating", self.params)
        return 1000 + 400 * ratings / np.log(10) if scale == "elo" else ratings

    # Predictions

    def _read(self, side_a: Data, side_b: Data, home: Data, exog: Data) -> Fixtures:
        fixtures = read_new_fixtures(side_a, side_b, home, exog, self.model._rows)
        if fixtures["ground"].any() and not self._has_home:
            raise ValueError(
                "No home advantage was estimated. Fit a model with `home`, or leave "
                "it out here."
            )
        return fixtures

    def _predictor(self, *, exact: bool = False) -> Predictor:
        """With ``exact``, strengths of zero keep their ratios, as they do in `llf`."""
        params = self._log_strength
        if not exact:
            params[np.flatnonzero(self._on_boundary)] = -np.inf
        players = (self.model._player_exog or self.model._rows)["players"]
        log_nu = self._effects[-1] if self._has_ties else None
        return Predictor(players, params, self._effects, log_nu)

    # The covariance

    @cached_property
    def _errors(self) -> StandardErrors:
        try:
            return self._covariance().standard_errors()
        except np.linalg.LinAlgError:
            warn(_SINGULAR, IdentificationWarning)
        unknown = np.full(len(self._origin), np.nan)
        return {
            "params": unknown,
            "strength": unknown,
            "effects": np.r_[self._effects, self.player_exog_params] * np.nan,
        }

    def _covariance(self) -> Covariance:
        covariance = self._factors
        if len(self._origin) > 2000:  # too large to keep between calls
            del self._factors
        return covariance

    @cached_property
    def _factors(self) -> Covariance:
        model, games, units = self.model, self.model._games, None
        if is_robust := self.cov_type != "nonrobust":
            games, rows = model._fixtures_by_row()
        is_kept = games.above_boundary(self._on_boundary)
        if is_robust:
            played, rows = self._played("A sandwich"), rows[is_kept]
            units = independent_units(self._options, played, self._n_free)
            if not np.array_equal(rows, np.arange(len(played))):
                units = [unit._replace(totals=unit.totals[:, rows]) for unit in units]
        likelihood = model._likelihood(games.take(is_kept), model.pseudocount)
        point = likelihood.at(games.unreported(self._estimate))
        return Covariance(point, self._origin, units)

    def _matrix(self, size: int) -> Floats:
        if self._kept_covariance is not None:
            return self._kept_covariance[:size, :size].copy()
        try:
            return self._covariance().matrix(size)
        except np.linalg.LinAlgError:
            raise ValueError(_SINGULAR) from None

    def _covariance_of(self, contrasts: Floats) -> Floats:
        """Take contrasts of the players, all the effects and any traits."""
        contrasts, by_trait = np.split(contrasts, [len(self._estimate)], axis=1)
        contrasts[:, : len(self._origin)] += by_trait @ self.model._traits.reporting
        if (kept := self._kept_covariance) is not None:
            used = contrasts.any(axis=0)
            return contrasts[:, used] @ kept[used][:, used] @ contrasts[:, used].T
        try:
            return self._covariance().of(contrasts)
        except np.linalg.LinAlgError:
            raise ValueError(_SINGULAR) from None

    def _variances(self, contrasts: sparse.csr_array) -> Floats:
        """Return the diagonal of `_covariance_of`, for any number of contrasts."""
        used, (n_rows, size) = np.unique(contrasts.indices), contrasts.shape
        if len(self._origin) > DENSE_PLAYERS and len(used) > 200 and n_rows > 1:
            halves = contrasts[: n_rows // 2], contrasts[n_rows // 2 :]
            return np.concatenate([self._variances(half) for half in halves])
        selection = sparse.eye_array(size, format="csr")[used].toarray()
        covariance, variance = self._covariance_of(selection), np.empty(n_rows)
        for at in range(0, n_rows, 1000):
            block = contrasts[at : at + 1000][:, used]
            variance[at : at + 1000] = (block * (block @ covariance)).sum(axis=1)
        return variance

    def _keep_inference(self) -> None:
        if not self.model._has_input:
            return
        for cached in "_errors", "_df", "_undetermined", "deviance", "_signature":
            getattr(self, cached)
        if np.isnan(self._errors["params"]).all():
            self._kept_covariance = np.full((len(self._estimate),) * 2, np.nan)
        elif not self.model._merges or self.cov_type != "nonrobust":
            self._kept_covariance = self._matrix(len(self._estimate))
        vars(self).pop("_factors", None)

    # Tests

    @cached_property
    def _df(self) -> float:
        return inference_df(self._options, self._played("A t or F test"), self.df_resid)

    @cached_property
    def _undetermined(self) -> Floats:
        """A move of the parameters that only the pseudocount resists; often zero."""
        if not (self.model.pseudocount and self._doubts):
            return np.zeros(len(self._estimate) + len(self.player_exog_params))
        games = self.model._games
        players, effects = np.split(undetermined(games), [games.n_players])
        players -= self._origin @ players
        effects /= np.r_[games.scales, games.traits.scales]
        return np.r_[np.where(abs(players) > 1e-7, players, 0), effects]

    @cached_property
    def _signature(self) -> float:
        """The log-likelihood at random strengths, which tells data sets apart."""
        games = self.model._games
        params, rng = np.zeros(games.n_params), np.random.default_rng(0)
        params[: games.n_players] = rng.normal(size=games.n_players)
        return self.model._likelihood(games, 0.0).at(params).llf

    def _incomparable(self, restricted: Self) -> str | None:
        ours, theirs = self.model, restricted.model
        if ours.pseudocount or theirs.pseudocount:
            return "a pseudocount keeps a fit from the maximum. Fit both without one"
        if ours.ties != theirs.ties:
            return (
                "half ties and Davidson's model give likelihoods to different events. "
                "Fit both with the same `ties`"
            )
        is_same = math.isclose(self._signature, restricted._signature, rel_tol=1e-11)
        if not (is_same and ours.players.equals(theirs.players)):
            return f"they are of different data. Fit both to the same {ours._unit}s"
        if (traits := ours._traits).names and not ours.exog_names:
            strengths = restricted._estimate[: len(self._origin)]
            misfit = strengths - traits.columns @ (traits.coordinates @ strengths)
            if np.ptp(misfit) > 1e-6 * (1 + np.ptp(strengths)):
                return (
                    "the strengths of restricted do not follow from this model's "
                    "player_exog, so it is not a special case. Call "
                    "larger.compare_lr_test(smaller), or compare their aic"
                )
        return None

    def _hypothesis(self, r_matrix: Restrictions) -> Hypothesis:
        names, n_players = self._names(), len(self._origin)
        hypothesis = read_hypothesis(r_matrix, [*names], aliases=names, short=n_players)
        is_zero = hypothesis.matrix[:, :n_players].any(axis=0) & self._on_boundary
        if is_zero.any():
            raise ValueError(
                f"The hypothesis cannot be estimated: the strength of "
                f"{listing(self.model.players[is_zero])} is zero, with no logarithm "
                "and no standard error. Set a pseudocount."
            )
        if (given := self.model._player_exog) is None:
            return hypothesis
        # The players' parameters only repeat the coefficients, so test those.
        values, matrix = given["values"][:n_players], hypothesis.matrix.copy()
        centred = values - self._origin @ values
        by_trait = matrix[:, :n_players] @ centred
        by_trait[abs(by_trait) < 1e-12 * abs(matrix[:, :n_players]) @ abs(values)] = 0.0
        matrix[:, -values.shape[1] :] += by_trait
        matrix[:, :n_players] = 0.0
        return Hypothesis(matrix, hypothesis.values)

    def _estimates(self, needs_df: bool) -> Estimates:
        """Return the parameters in use, with ν in place of its log."""
        players = self.params.where(~self._on_boundary, 0)
        params = np.r_[players, self._effects, self.player_exog_params]
        in_use = (np.arange(len(params)) != len(players)) | self._has_home
        slope, last = np.ones(len(params)), len(self._estimate) - 1
        if self._has_ties:
            params[last] = slope[last] = self.tie_parameter

        def covariance(matrix: Floats) -> Floats:
            contrasts = np.zeros((len(matrix), len(in_use)))
            contrasts[:, in_use] = matrix * slope[in_use]
            return self._covariance_of(contrasts)

        return Estimates(
            params[in_use],
            covariance,
            # The first release's results have no rows to count.
            self._df if needs_df else np.nan,
            fixed=np.pad(self._origin, (0, len(params) - len(players)))[in_use, None],
            undetermined=self._undetermined[in_use, None],
            refusal="The hypothesis cannot be estimated from these games: only the "
            "pseudocount decides it. Test a contrast that the games determine.",
        )

    def _names(self) -> dict[str, object]:
        """Map the name that an equation uses for each parameter to its own label."""
        before = {"home": "home"} if self._has_home else {}
        after = {"tie_parameter": "tie_parameter"} if self._has_ties else {}
        covariates = equation_names(self.model.exog_names, "exog", taken=before | after)
        others = before | covariates | after
        others |= equation_names(self.model._traits.names, "player_exog", taken=others)
        players = self.model._rows["players"]
        return equation_names(players, "player", taken=others) | others

    # The summary

    def _add_tables(self, summary: "Summary", alpha: float) -> None:
        from .summary import summary_tables  # which loads statsmodels

        summary.tables += summary_tables(self, alpha, self._t_df)

    def _notes(self) -> list[str]:
        notes = ["The finite log-strengths sum to zero."]
        if self.reference is not None:
            notes = [f"Log-strengths are relative to {self.reference}."]
        if self.model._player_exog is not None:
            notes.append(
                "They follow from the players' covariates, and the errors assume that "
                "those explain all differences in strength."
            )
        if self.status == Status.LOCAL:
            notes.append(
                f"This is a local optimum, the best from {self.n_starts} starts: with "
                "teams, a higher one may exist."
            )
        if not self.converged:
            notes.append("The solver did not converge; these are its last values.")
        if self.on_boundary.any():
            names = ", ".join(map(str, self.params.index[self.on_boundary]))
            notes.append(
                f"On the boundary, with zero strength and no standard error: {names}. "
                "The other errors take these zeros as known."
            )
        if self.tie_parameter == 0:
            notes.append(
                "No game was drawn, so Davidson's nu is 0, with no standard error."
            )
        if self.model.pseudocount:
            notes.append("The standard errors include the pseudocount's information.")
        return notes + self._doubts


def _by_name(name: str, labels: list[Hashable], values: Floats) -> pd.Series:
    """Label the first few values by covariate."""
    index = pd.Index(labels, name=name.rpartition("_")[0], tupleize_cols=False)
    return pd.Series(values[: len(labels)], index, name=name, copy=True)


def _storable(labels: pd.Index) -> np.ndarray:
    values = labels.to_numpy()
    return np.array([*map(str, values)]) if values.dtype == object else values

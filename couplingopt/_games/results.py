"""What a Bradley-Terry fit returns."""

import copy
import warnings
from os import PathLike
from typing import IO, TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from .._base.arrays import Floats
from .._base.containers import Data
from .._base.status import status_attrs
from .._base.stored import FORMAT_VERSION, public
from .inference import BradleyTerryInference
from .input import Fixtures, may_be_one_team, read_new_fixtures
from .likelihood import outcome_chances
from .prediction import logits

if TYPE_CHECKING:
    import xarray as xr
    from statsmodels.iolib.summary import Summary


@public
class BradleyTerryResults(BradleyTerryInference):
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
        The number of games.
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

    Examples
    --------
    >>> import couplingopt as co
    >>> results = co.BradleyTerry(["wren"], ["lark"], [6], [2]).fit(reference="lark")
    >>> results.params.round(3).to_dict(), results.bse.round(3).to_dict()
    ({'lark': 0.0, 'wren': 1.099}, {'lark': 0.0, 'wren': 0.816})
    >>> results.predict(["lark"], ["wren"])
    array([0.25])
    """

    def __repr__(self) -> str:
        return (
            f"<BradleyTerryResults: {len(self._origin)} players, llf={self.llf:.6g}, "
            f"{self.status.name}>"
        )

    @property
    def fittedvalues(self) -> pd.Series:
        """`predict` for each input row, with the input's index if it had one."""
        rows = self.model._input("fittedvalues")
        return pd.Series(self._expected_score(rows), rows["index"], name="fittedvalues")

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
            One probability per fixture. It is NaN if both sides have zero strength.
        """
        return self._expected_score(self._read(side_a, side_b, home, exog))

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
        log_nu = self._effects[-1] if self._has_ties else -np.inf
        chances = outcome_chances(self._logits(fixtures), log_nu)
        return pd.DataFrame(chances._asdict(), fixtures["index"])

    def summary(self, alpha: float = 0.05) -> "Summary":
        """Return a printable statsmodels summary, strongest player first.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level of the intervals.
        """
        from .summary import summarise

        return summarise(self, alpha)

    def to_xarray(self) -> "xr.Dataset":
        """Return the estimates, their errors and the convergence data as a Dataset.

        Its dimensions are ``player`` and, with covariates, ``exog``. It can be saved
        with ``to_netcdf``; for that, a mixture of text and numeric names becomes text.
        """
        import xarray as xr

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
        if self.model.exog_names:
            dims |= {"exog_params": "exog", "exog_bse": "exog"}
            coords["exog"] = _storable(self.exog_params.index)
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

    def remove_data(self) -> None:
        """Drop the input rows from these results; all but `fittedvalues` still works.

        With covariates or robust errors, the covariance matrix is kept in their place.
        The model that was fitted is left whole.
        """
        if not self.model._has_input:
            return
        for cached in "_errors", "_df", "_undetermined", "deviance":
            getattr(self, cached)
        if np.isnan(self._errors["params"]).all():
            self._kept_covariance = np.full((len(self._estimate),) * 2, np.nan)
        elif self.model.exog_names or self.cov_type != "nonrobust":
            self._kept_covariance = self._matrix(len(self._estimate))
        vars(self).pop("_factors", None)
        self._options = {**self._options, "groups": None}
        self.model = self.model._without_input()

    def _read(self, side_a: Data, side_b: Data, home: Data, exog: Data) -> Fixtures:
        fitted = self.model._rows
        fixtures = read_new_fixtures(side_a, side_b, home, exog, fitted)
        has_teams = len(fitted["members"]) >= len(fitted["starts"])
        if has_teams and (may_be_one_team(side_a) or may_be_one_team(side_b)):
            warnings.warn(
                f"A bare tuple of names is read as {len(fixtures['a'])} fixtures. For "
                "one match of teams write predict([('a', 'b')], [('c', 'd')]); for "
                "several fixtures, pass lists.",
                stacklevel=3,
            )
        if fixtures["ground"].any() and not self._has_home:
            raise ValueError(
                "No home advantage was estimated. Fit a model with `home`, or leave "
                "it out here."
            )
        return fixtures

    def _logits(self, fixtures: Fixtures) -> Floats:
        params = dict(zip(self.model._rows["players"], self.params, strict=True))
        return logits(fixtures, params, self._effects)

    def _expected_score(self, fixtures: Fixtures) -> Floats:
        if not self._has_ties:
            return expit(self._logits(fixtures))
        chances = outcome_chances(self._logits(fixtures), self._effects[-1])
        return chances.a + chances.draw / 2


def _storable(labels: pd.Index) -> np.ndarray:
    values = labels.to_numpy()
    return np.array([*map(str, values)]) if values.dtype == object else values

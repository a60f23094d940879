"""The base of every model's results: intervals, tests and the summary."""

import textwrap
from abc import ABC, abstractmethod
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from .._base.arrays import Floats
from .._base.messages import warn
from .contrasts import Estimates, Hypothesis, Restrictions, read_hypothesis
from .sandwich import CovarianceOptions

if TYPE_CHECKING:
    from statsmodels.genmod.generalized_linear_model import PredictionResultsMean
    from statsmodels.iolib.summary import Summary
    from statsmodels.stats.contrast import ContrastResults


class Results(ABC):
    """What follows from an estimate and its covariance, whatever the model.

    A subclass sets the attributes below and writes the abstract members. Every test
    goes through `_hypothesis`, which reads it, and `_estimates`, which runs it.
    Only a test or a summary loads statsmodels.
    """

    # A model imports its results, so they cannot name its class.
    model: Any
    params: pd.Series
    llf: float
    nobs: float
    use_t: bool
    converged: bool
    _options: CovarianceOptions

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self._n_params - 2 * self.llf

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, for `nobs` observations."""
        return float(np.log(self.nobs) * self._n_params - 2 * self.llf)

    @cached_property  # unlike a property, it can be assigned, as in statsmodels
    def cov_type(self) -> str:
        """The kind of standard errors."""
        return self._options["cov_type"]

    @property
    @abstractmethod
    def bse(self) -> pd.Series:
        """Standard errors of `params`."""

    @property
    def tvalues(self) -> pd.Series:
        """``params / bse``; NaN for a parameter that has no test."""
        return self._like_params("tvalues", self.params / self.bse)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of `tvalues`."""
        return self._like_params("pvalues", two_sided_pvalue(self.tvalues, self._t_df))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return Wald intervals for `params`.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level.

        Returns
        -------
        pandas.DataFrame
            The lower and upper limits in columns 0 and 1; NaN where `bse` is.
        """
        margin = critical_value(alpha, self._t_df) * self.bse
        return pd.DataFrame({0: self.params - margin, 1: self.params + margin})

    def t_test(
        self, r_matrix: Restrictions, *, use_t: bool | None = None
    ) -> "ContrastResults":
        """Test linear hypotheses, each on its own.

        Parameters
        ----------
        r_matrix : str, array_like, (array_like, array_like), Series or DataFrame
            Equations in the parameters' names, such as ``"wren = lark, home = 0"``.
            Or a matrix R, or a pair (R, q), for R·b = q. A Series or DataFrame gives R
            by name. The class's documentation gives the names, and their order in b.
        use_t : bool, optional
            Use Student's t, not the normal distribution. The default is the fit's.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults

        Raises
        ------
        ValueError
            If the data cannot estimate a contrast, or a convention fixes it, such as a
            reference or a sum of zero.

        Examples
        --------
        >>> import couplingopt as co
        >>> results = co.BradleyTerry(["wren"], ["lark"], [30], [10]).fit()
        >>> round(float(results.t_test("wren = lark").pvalue), 4)
        0.0026
        """
        use_t = self.use_t if use_t is None else use_t
        hypothesis = self._hypothesis(r_matrix)
        return self._estimates(use_t).t_test(hypothesis, use_t)

    def wald_test(
        self, r_matrix: Restrictions, *, use_f: bool | None = None, scalar: bool = True
    ) -> "ContrastResults":
        """Test linear hypotheses jointly.

        Restrictions that follow from the others add no degree of freedom, so an
        identity matrix tests that all of `params` are zero.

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
        hypothesis = self._hypothesis(r_matrix)
        return self._estimates(use_f).wald_test(hypothesis, use_f, scalar)

    def f_test(
        self, r_matrix: Restrictions, *args: Any, **kwargs: Any
    ) -> "ContrastResults":
        """Return `wald_test` with the F distribution; the arguments are as there."""
        return self.wald_test(r_matrix, *args, use_f=True, **kwargs)

    def compare_lr_test(self, restricted: Self) -> tuple[float, float, int]:
        """Test a smaller model against this one, by the ratio of their likelihoods.

        Parameters
        ----------
        restricted : results of the same class
            A fit to the same data, of a special case of this model.

        Returns
        -------
        lr_stat, p_value : float
            Twice the gain in log-likelihood, and its χ² p-value.
        df_diff : int
            How many more parameters this model has.

        Raises
        ------
        ValueError
            If the likelihoods cannot be compared: the data or the treatment of ties
            differ, a fit is penalised or did not converge, or ``restricted`` has no
            fewer parameters or fits better.

        Warns
        -----
        UserWarning
            If a fit has robust errors, which this test cannot use.
        """
        if not isinstance(restricted, type(self)):
            raise ValueError(
                f"restricted must be a {type(self).__name__}, as `fit` returns; got a "
                f"{type(restricted).__name__}."
            )
        problem = self._incomparable(restricted)
        if not (problem or (self.converged and restricted.converged)):
            problem = "a fit did not reach a maximum. See its warning"
        if problem:
            raise ValueError(f"These likelihoods cannot be compared: {problem}.")
        df = round(self._n_params - restricted._n_params)
        statistic = 2 * (self.llf - restricted.llf)
        if df <= 0 or statistic < 1e-9 * self.llf:
            raise ValueError(
                "restricted is not a special case of this model: it has "
                f"{restricted._n_params:g} parameters against {self._n_params:g}, and "
                f"a log-likelihood of {restricted.llf:.6g} against {self.llf:.6g}. "
                "Call larger.compare_lr_test(smaller), or compare their aic."
            )
        if {self.cov_type, restricted.cov_type} != {"nonrobust"}:
            warn(
                "The likelihood ratio test assumes independent rows and a correct "
                "model, whatever the cov_type. wald_test uses the robust errors."
            )
        statistic = max(statistic, 0.0)
        return statistic, float(special.chdtrc(df, statistic)), df

    def summary(self, alpha: float = 0.05, title: str | None = None) -> "Summary":
        """Return the fit and its estimates as printable tables.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the confidence level of the intervals.
        title : str, optional
            Replaces the default heading.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        from statsmodels.iolib.summary import Summary

        summary = Summary()
        self._add_tables(summary, alpha)
        if title:
            summary.tables[0].title = title
        summary.add_extra_txt([textwrap.fill(note, 78) for note in self._notes()])
        return summary

    def remove_data(self) -> None:
        """Drop the input rows from these results, and leave the fitted model whole.

        The errors, tests, summary and ``predict`` remain; ``fittedvalues`` does not.
        Where the covariance needs the rows, its matrix is kept in their place.
        """
        self._keep_inference()
        self._options = {**self._options, "groups": None}
        self.model = self.model._without_data()

    @property
    @abstractmethod
    def _n_params(self) -> float:
        """The number of parameters that the information criteria count."""

    @property
    @abstractmethod
    def _df(self) -> float:
        """The degrees of freedom of t and F."""

    @abstractmethod
    def _estimates(self, needs_df: bool) -> Estimates:
        """Return the parameters that a hypothesis is about, with their covariance."""

    @abstractmethod
    def _incomparable(self, restricted: Self) -> str | None:
        """Say why two log-likelihoods are not maxima for the same data, if so."""

    @abstractmethod
    def _add_tables(self, summary: "Summary", alpha: float) -> None:
        """Add the facts of the fit, then the estimates."""

    @abstractmethod
    def _notes(self) -> list[str]:
        """Return the paragraphs that follow the summary's tables."""

    @abstractmethod
    def _keep_inference(self) -> None:
        """Compute and store all that needs the rows and must outlast them."""

    def _hypothesis(self, r_matrix: Restrictions) -> Hypothesis:
        return read_hypothesis(r_matrix, self.params.index)

    @property
    def _t_df(self) -> float | None:
        """The degrees of freedom of intervals; None for the normal distribution."""
        return self._df if self.use_t else None

    def _prediction(
        self, logit: Floats, variance: Floats, index: pd.Index | None
    ) -> "PredictionResultsMean":
        """Return probabilities, with errors and intervals by way of their logits."""
        from statsmodels.genmod.families.links import Logit
        from statsmodels.genmod.generalized_linear_model import PredictionResultsMean
        from statsmodels.regression.linear_model import PredictionResults

        variance = np.where(np.isfinite(logit) & (variance >= 0), variance, np.nan)
        law = {"df": self._t_df, "dist": "t" if self.use_t else "norm"}
        chance = special.expit(logit)
        return PredictionResultsMean(
            chance,
            variance * (chance * special.expit(-logit)) ** 2,
            row_labels=index,
            linpred=PredictionResults(logit, variance, 0.0, row_labels=index, **law),
            link=Logit(),
            **law,
        )

    def _like_params(self, name: str, values: pd.Series) -> pd.Series:
        """Name a Series only if `params` has a name, as statsmodels' do not."""
        return values.rename(None if self.params.name is None else name)


def upper_quantile(tail: float, df: float | None = None) -> float:
    """Return what t, or without ``df`` the normal, exceeds with this probability."""
    return -(special.ndtri(tail) if df is None else special.stdtrit(df, tail))


def critical_value(alpha: float, df: float | None = None) -> float:
    """Return the half-width of an interval of level 1 − alpha, in standard errors."""
    if not (isinstance(alpha, Real | np.ndarray) and 0 < alpha < 1):
        raise ValueError(f"alpha must be between 0 and 1; got {alpha!r}.")
    return upper_quantile(alpha / 2, df)


def two_sided_pvalue(statistic: ArrayLike, df: float | None = None) -> Floats:
    """Return the p-value under t or, without ``df``, under the normal distribution."""
    tail = -np.abs(statistic)
    return 2 * (special.ndtr(tail) if df is None else special.stdtr(df, tail))


def limit_headings(alpha: float) -> list[str]:
    """Return statsmodels' headings for the two ends of an interval."""
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]

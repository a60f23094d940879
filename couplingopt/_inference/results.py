"""The base of every model's results: intervals, tests and the summary."""

import textwrap
from abc import ABC, abstractmethod
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from .._base.arrays import Floats
from .contrasts import Estimates, Hypothesis, Restrictions, read_hypothesis
from .sandwich import CovarianceOptions

if TYPE_CHECKING:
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

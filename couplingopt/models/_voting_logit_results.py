"""What a fitted voting-feature model reports."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.iolib.summary import Summary

from .._base.status import Status, status_attrs
from .._base.stored import FORMAT_VERSION, public
from .._codes.names import label_array
from .._coupling.dataset import free_coords
from .._learning.softmax import MAX_HESSIAN_SIZE
from .._learning.softmax_fit import inverse_curvature
from .._learning.voting import BINS, weight_table


@public
class VotingFeatureLogitResults(LikelihoodModelResults):
    """A fitted :class:`VotingFeatureLogit`.

    statsmodels' ``t_test``, ``wald_test``, ``save`` and ``load`` work as usual.
    The covariance is computed on first use, for up to 10,000 parameters. It is
    the inverse of the penalised information, so with a penalty the intervals
    are those of a normal prior on the weights, around shrunken estimates.

    Attributes
    ----------
    params : Series
        ``intercept[label]``, which sum to zero; then ``shared`` and
        ``deviation[classifier][label]``, or for the full structure
        ``weight[classifier][label]``. Margin features add ``[bin]``. Where
        several unpenalised estimates fit equally well, this is the shortest.
    nobs : int
        The number of rows.
    llnull : float
        The log-likelihood of intercepts alone.
    converged : bool
        False if the fit stopped early, or if separation leaves no estimate.
    mle_retvals : dict
        ``converged``, ``separated``, ``iterations``, the objective ``fopt`` and
        its largest derivative ``gradient_norm``.

    Examples
    --------
    >>> import couplingopt as co
    >>> scores = [[1.0], [2.0], [0.5], [-1.0], [0.3], [-2.0], [-0.7], [-1.5]]
    >>> model = co.VotingFeatureLogit(
    ...     list("aaaabbbb"), scores, structure="shared", penalty=0
    ... )
    >>> results = model.fit()
    >>> print(f"{results.params['shared']:.3f} ± {results.bse['shared']:.3f}")
    1.099 ± 0.816
    """

    def __init__(
        self, model: Any, params: np.ndarray, mle_retvals: dict[str, Any]
    ) -> None:
        super().__init__(model, pd.Series(params, model.exog_names))
        self.mle_retvals = mle_retvals
        self.converged = mle_retvals["converged"]
        self.cov_type = "nonrobust"
        self.nobs = len(model.endog)
        self._llf = model.loglike(params)
        counts = np.bincount(model.endog)
        self.llnull = float(counts @ np.log(counts / self.nobs))

    @cached_property
    def _inference(self) -> tuple[np.ndarray, float]:
        """The covariance and the effective number of parameters."""
        if self.mle_retvals["separated"]:
            return np.full((len(self.params),) * 2, np.nan), np.nan
        covariance, count = inverse_curvature(
            self.model._loss(), self.predict(), self.model.penalty
        )
        covariance /= self.nobs
        return covariance, count

    @property
    def normalized_cov_params(self) -> np.ndarray:
        """The covariance of ``params``, as an array."""
        return self._inference[0]

    @normalized_cov_params.setter
    def normalized_cov_params(self, value: None) -> None:
        # The base class's constructor assigns None, which must not end the laziness.
        if value is not None:
            raise AttributeError("The covariance is computed, and cannot be set.")

    @property
    def llf(self) -> float:
        """The log-likelihood, without the penalty."""
        return self._llf

    @property
    def bse(self) -> pd.Series:
        """Standard errors; NaN under separation."""
        variance = np.maximum(self.normalized_cov_params.diagonal(), 0)
        return pd.Series(np.sqrt(variance), self.params.index)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of ``params / bse``, from the normal distribution."""
        return pd.Series(2 * stats.norm.sf(self.tvalues.abs()), self.params.index)

    @property
    def df_model(self) -> float:
        """The effective number of weights: without a penalty, those identified."""
        return self._inference[1] - (self.model.code.n_labels - 1)

    @property
    def df_resid(self) -> float:
        """The rows less the effective number of parameters."""
        return self.nobs - self._inference[1]

    @property
    def aic(self) -> float:
        """Akaike's criterion, with the effective number of parameters."""
        return 2 * self._inference[1] - 2 * self.llf

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the effective number of parameters."""
        return float(np.log(self.nobs)) * self._inference[1] - 2 * self.llf

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R²."""
        return 1 - self.llf / self.llnull

    def cov_params(self, *args: Any, **kwargs: Any) -> Any:
        """Return the covariance as a DataFrame, or statsmodels' contrasts of it."""
        if args or kwargs:
            return super().cov_params(*args, **kwargs)
        names = self.params.index
        return pd.DataFrame(self.normalized_cov_params, names, names, copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return normal intervals of level 1 − ``alpha``, in columns 0 and 1."""
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must lie between 0 and 1, not {alpha!r}.")
        reach = stats.norm.isf(alpha / 2) * self.bse
        return pd.DataFrame({0: self.params - reach, 1: self.params + reach})

    def t_test(self, *args: Any, **kwargs: Any) -> Any:
        """Test linear hypotheses one by one, such as ``"shared = 1"``."""
        return self._unlabelled().t_test(*args, **kwargs)

    def wald_test(self, *args: Any, **kwargs: Any) -> Any:
        """Test linear hypotheses jointly."""
        return self._unlabelled().wald_test(*args, **kwargs)

    def _unlabelled(self) -> LikelihoodModelResults:
        """Return the results on plain arrays, which statsmodels' tests expect."""
        results = LikelihoodModelResults(
            self.model, self.params.to_numpy(), self.normalized_cov_params
        )
        results.df_resid = self.df_resid
        return results

    def predict(self, decision_values: Any = None) -> Any:
        """Return each label's probability, in the order of ``model.code.labels``.

        Parameters
        ----------
        decision_values : array_like of shape (..., M), DataFrame or DataArray, optional
            Raw scores, as the model took them. The training rows by default.

        Returns
        -------
        ndarray of shape (..., K), DataFrame or DataArray
            Labelled if the input was.
        """
        return self.model.predict(self.params.to_numpy(), decision_values)

    def to_xarray(self) -> xr.Dataset:
        """Return the training rows' probabilities, the estimate and how the fit ended.

        Returns
        -------
        Dataset
            ``probability`` (sample, label); ``params`` (parameter); ``intercept``
            (label); the total ``weight`` (classifier, label, and bin for margin
            features); and the scalars ``llf``, ``loss`` (the penalised objective),
            ``gradient_norm``, ``n_iter``, ``status`` and ``converged``. ``OPTIMAL``
            means that ``gradient_norm`` is within ``tol``, on a convex problem.
            Separation is ``UNIDENTIFIED``.
        """
        model, ending = self.model, self.mle_retvals
        probability, code, params = self.predict(), model.code, self.params.to_numpy()
        weight = weight_table(params, code, model.features, model.structure)
        status = Status.OPTIMAL if self.converged else Status.MAX_ITER
        if ending["separated"]:
            status = Status.UNIDENTIFIED
        result = xr.Dataset(
            {
                "probability": ((*model._row_dims, "label"), probability),
                "params": ("parameter", params.copy()),
                "intercept": ("label", params[: code.n_labels].copy()),
                "weight": (("classifier", "label", "bin")[: weight.ndim], weight),
                "llf": self.llf,
                "loss": ending["fopt"],
                "gradient_norm": ending["gradient_norm"],
                "n_iter": ending["iterations"],
                "status": ((), np.int8(status), status_attrs()),
                "converged": self.converged,
                "solver": "newton",
            },
            coords={
                "label": label_array(code.labels),
                "classifier": list(code.names),
                "parameter": model.exog_names,
                **({"bin": list(BINS)} if model.features == "margin" else {}),
            },
            attrs={
                "format_version": FORMAT_VERSION,
                "features": model.features,
                "structure": model.structure,
                "penalty": model.penalty,
            },
        )
        rows = free_coords(model._row_dims, model._row_coords, {*result.variables})
        return result.assign_coords(rows)

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Summary:
        """Return the fit and its parameters as a table.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have level 1 − ``alpha``.
        title : str, optional
            Replaces the default heading.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        model = self.model
        has_covariance = len(self.params) <= MAX_HESSIAN_SIZE
        left = {
            "Dep. Variable:": model.endog_names,
            "Features:": model.features,
            "Structure:": model.structure,
            "Penalty:": f"{model.penalty:g}",
            "Converged:": self.converged,
            "Iterations:": self.mle_retvals["iterations"],
        }
        right = {
            "No. Observations:": self.nobs,
            "No. Labels:": model.code.n_labels,
            "Effective Df Model:": f"{self.df_model:.1f}" if has_covariance else "",
            "Log-Likelihood:": f"{self.llf:.3f}",
            "LL-Null:": f"{self.llnull:.3f}",
            "Pseudo R-squ.:": f"{self.prsquared:.4f}",
        }
        summary = Summary()
        summary.add_table_2cols(
            self,
            gleft=[(name, [str(value)]) for name, value in left.items()],
            gright=[(name, [str(value)]) for name, value in right.items()],
            title=title or "VotingFeatureLogit Results",
        )
        if has_covariance:
            summary.add_table_params(self, alpha=alpha, use_t=False)
        summary.add_extra_txt(self._notes(has_covariance))
        return summary

    def _notes(self, has_covariance: bool) -> list[str]:
        notes = ["The intercepts sum to zero: no label is a reference."]
        if not has_covariance:
            notes.append(
                f"Standard errors are limited to {MAX_HESSIAN_SIZE:,} parameters. The "
                f"{len(self.params):,} estimates are in params."
            )
        elif self.mle_retvals["separated"]:
            notes.append(
                "Separation: no maximum-likelihood estimate exists, and so no\n"
                "standard errors. Use a positive penalty."
            )
        elif self.model.penalty > 0:
            notes.append(
                "Standard errors come from a penalised fit. The weights are shrunk,\n"
                "so tests and intervals are approximate."
            )
            if self.model.structure == "local":
                notes.append(
                    "Only the penalty tells the shared weight from the deviations. To\n"
                    'test it, fit structure="shared".'
                )
        else:
            notes.append(
                "Of the estimates that fit equally well, this is the shortest."
            )
        return notes

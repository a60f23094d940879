"""The standard errors, intervals and tests of a fitted voting model."""

import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults

from .._base.arrays import Floats, Mask
from .._inference import contrasts as _contrasts
from .._inference.contrasts import Estimates, Hypothesis, Restrictions, read_hypothesis
from .._inference.sandwich import CovarianceOptions
from ..exceptions import IdentificationWarning
from .design import SEPARATION
from .identification import Identification
from .inference import Inference, infer, is_material, no_inference, penalty_bias
from .summary import BIASED, NOT_IDENTIFIED, critical_value

if TYPE_CHECKING:
    from .model import VotingFeatureLogit


class FitEnding(TypedDict):
    """How Newton's method ended."""

    converged: bool
    separated: bool
    iterations: int
    fopt: float
    gradient_norm: float


class VotingTests(LikelihoodModelResults):
    """The part of the results that rests on the covariance."""

    model: "VotingFeatureLogit"
    params: pd.Series
    mle_retvals: FitEnding
    nobs: float
    cov_type: str
    _options: CovarianceOptions
    _cluster_df: float
    _is_identified: bool

    @cached_property
    def _inference(self) -> Inference:
        if self.mle_retvals["separated"]:
            return no_inference(len(self.params))
        model = self.model
        loss = model._loss()
        return infer(
            loss,
            model._probability(self.params),
            model.penalty,
            model._repeats(),
            self._options,
            Identification.of(model._design, loss) if self._is_identified else None,
        )

    @property
    def normalized_cov_params(self) -> Floats:
        """The nonrobust covariance of ``params``, as an array."""
        return self._inference["bread"]

    @normalized_cov_params.setter
    def normalized_cov_params(self, value: None) -> None:
        # The base class's constructor assigns None, which must not end the laziness.
        if value is not None:
            raise AttributeError("The covariance is computed, and cannot be set.")

    @property
    def cov_params_default(self) -> Floats:
        """The covariance of ``cov_type``, as an array."""
        return self._inference["covariance"]

    @property
    def bse(self) -> pd.Series:
        """Standard errors; NaN for a parameter that has no test.

        The exception is one that only the prior of a penalised, nonrobust fit knows.
        """
        variance = self.cov_params_default.diagonal()
        is_known = (self._inference["fixed"] ** 2).sum(axis=1) < 1 - 1e-9
        if self.model.penalty == 0 or self.cov_type != "nonrobust":
            is_known &= ~self._inference["undetermined"].any(axis=1)
        variance = np.where(is_known & (variance >= 0), variance, np.nan)
        return pd.Series(np.sqrt(variance), self.params.index)

    @property
    def tvalues(self) -> pd.Series:
        """``params / bse``; NaN where ``t_test`` would refuse, and under separation."""
        is_undetermined = self._inference["undetermined"].any(axis=1)
        return (self.params / self.bse).mask(is_undetermined)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of ``tvalues``."""
        law = stats.t(self.df_resid_inference) if self.use_t else stats.norm
        return pd.Series(2 * law.sf(self.tvalues.abs()), self.params.index)

    @property
    def df_resid(self) -> float:
        """The rows less the effective number of parameters."""
        return self.nobs - self._inference["n_params"]

    @property
    def df_resid_inference(self) -> float:
        """The degrees of freedom of t and F: ``df_resid``, or the clusters less one."""
        return self.df_resid if np.isnan(self._cluster_df) else self._cluster_df

    def cov_params(self, *args: Any, **kwargs: Any) -> Any:
        """Return the covariance as a DataFrame, or statsmodels' contrasts of it."""
        if args or kwargs:
            return super().cov_params(*args, **kwargs)
        names = self.params.index
        return pd.DataFrame(self.cov_params_default, names, names, copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return intervals of level 1 − ``alpha``, in columns 0 and 1."""
        df = self.df_resid_inference if self.use_t else None
        reach = critical_value(alpha, df) * self.bse
        return pd.DataFrame({0: self.params - reach, 1: self.params + reach})

    def t_test(
        self,
        r_matrix: Restrictions,
        cov_p: ArrayLike | None = None,
        use_t: bool | None = None,
    ) -> ContrastResults:
        """Test linear hypotheses one by one, such as ``"shared = 1"``.

        The arguments are statsmodels'. A contrast that the data cannot determine, or
        that is zero by convention, raises ``ValueError``. If the penalty is strong
        enough to distort the test, there is an ``IdentificationWarning``.
        """
        hypothesis = read_hypothesis(r_matrix, self.params.index)
        use_t = self.use_t if use_t is None else use_t
        test = _contrasts.t_test(hypothesis, self._estimates(cov_p), use_t)
        bias = penalty_bias(self._inference, *hypothesis) / test.sd
        if is_material(np.max(bias**2), 1):
            warnings.warn(BIASED, IdentificationWarning, stacklevel=2)
        return test

    def wald_test(
        self,
        r_matrix: Restrictions,
        cov_p: ArrayLike | None = None,
        invcov: ArrayLike | None = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> ContrastResults:
        """Test linear hypotheses jointly, and refuse as :meth:`t_test` does.

        A restriction that follows from the others, as the last of "every deviation is
        0" does, adds no degree of freedom.
        """
        if self.mle_retvals["separated"]:
            raise ValueError(SEPARATION)
        hypothesis = read_hypothesis(r_matrix, self.params.index)
        use_f = self.use_t if use_f is None else use_f
        estimates = self._estimates(cov_p)
        test = _contrasts.wald_test(hypothesis, estimates, use_f, scalar)
        if (bias := penalty_bias(self._inference, *hypothesis)).any():
            matrix = hypothesis.matrix
            shifted = Hypothesis(matrix, matrix @ estimates.params - bias)
            alone = _contrasts.wald_test(shifted, estimates, use_f=False)
            if is_material(alone.statistic, alone.df_denom):
                warnings.warn(BIASED, IdentificationWarning, stacklevel=2)
        if invcov is None and df_constraints is None:
            return test
        plain = LikelihoodModelResults(
            self.model, estimates.params, self.cov_params_default
        )
        plain.df_resid = estimates.df
        return plain.wald_test(
            tuple(hypothesis), cov_p, invcov, use_f, df_constraints, scalar
        )

    def _estimates(self, cov_p: ArrayLike | None) -> Estimates:
        if not self._is_identified and self.model.structure == "local":
            warnings.warn(NOT_IDENTIFIED, IdentificationWarning, stacklevel=3)
        covariance = np.asarray(self.cov_params_default if cov_p is None else cov_p)
        return Estimates(
            self.params.to_numpy(),
            lambda matrix: matrix @ covariance @ matrix.T,
            self.df_resid_inference,
            self._inference["fixed"],
            self._inference["undetermined"],
        )

    def _is_estimable(self, contrasts: Floats) -> Mask:
        """Tell which contrasts, along the last axis, the data determine."""
        blind = self._inference["undetermined"]
        size = np.linalg.norm(contrasts, axis=-1, keepdims=True)
        limit = 1e-6 * size * np.linalg.norm(blind, axis=0)
        return (np.abs(contrasts @ blind) <= limit).all(axis=-1)

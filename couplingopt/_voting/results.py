"""What a fitted voting-feature model reports."""

from functools import cached_property
from typing import Any, NoReturn, Self, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import linalg, special, stats
from statsmodels.base.model import LikelihoodModel, LikelihoodModelResults
from statsmodels.genmod.generalized_linear_model import PredictionResultsMean
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.summary2 import Summary as Summary2
from statsmodels.iolib.summary2 import summary_params
from statsmodels.stats.contrast import ContrastResults

from .._base.alignment import align_entries
from .._base.arrays import Floats, Mask
from .._base.containers import Data, row_index
from .._base.coordinates import copy_coords
from .._base.messages import warn
from .._base.status import Status, status_attrs
from .._base.stored import FORMAT_VERSION, public
from .._codes.names import label_coord
from .._coupling.results import free_coords
from .._inference.contrasts import Estimates, Hypothesis, Restrictions, is_estimable
from .._inference.results import Results
from .._inference.sandwich import CovarianceOptions, inference_df
from ..exceptions import IdentificationWarning
from .design import SEPARATION
from .features import BINS, name_of
from .identification import (
    Identification,
    VotingCovariance,
    estimate_covariance,
    unknown_covariance,
)
from .margins import AtExog, MarginalEffects, marginal_effects
from .softmax import MAX_HESSIAN_SIZE
from .softmax_fit import SoftmaxFit

Probabilities: TypeAlias = Floats | pd.DataFrame | xr.DataArray

_TITLE = "VotingFeatureLogit Results"
_BIASED = (
    "The penalty biases the estimates enough for true hypotheses to be rejected too "
    "often. For tests, fit with a smaller penalty, or with penalty=0."
)
_NOT_IDENTIFIED = (
    "These results were saved by an earlier couplingopt, which did not tell the shared "
    "weight from the deviations. Tests of either mislead: fit the model again."
)


@public
class VotingFeatureLogitResults(Results, LikelihoodModelResults):
    """A fitted :class:`VotingFeatureLogit`.

    It has the tools of statsmodels' ``MNLogit`` results, for all K labels. The
    covariance is computed on first use, for up to 10,000 parameters. By default it is
    the inverse of the penalised information, so with a penalty the intervals are
    those of a normal prior on the weights, around shrunken estimates.

    Attributes
    ----------
    params : Series
        ``intercept[label]``; then ``shared`` and ``deviation[classifier][label]``, or
        for the full structure ``weight[classifier][label]``. Margin features add
        ``[bin]``. :class:`VotingFeatureLogit` says which of them sum to zero.
    nobs : int or float
        The number of rows, or the sum of ``freq_weights``.
    cov_type : str
    use_t : bool
        Whether tests and intervals use t and F distributions. It may be set.
    llnull : float
        The log-likelihood of intercepts alone.
    aic, bic : float
        These count the effective number of parameters.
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
        self,
        model: LikelihoodModel,
        params: Floats,
        fit: SoftmaxFit,
        options: CovarianceOptions,
        use_t: bool,
    ) -> None:
        super().__init__(model, pd.Series(params, model.exog_names))
        self.mle_retvals = {
            "converged": fit.converged,
            "separated": fit.separated,
            "iterations": fit.n_iter,
            "fopt": fit.loss,
            "gradient_norm": fit.gradient_norm,
        }
        self.converged, self.use_t, self._options = fit.converged, use_t, options
        repeats = model._repeats()
        self.nobs = len(repeats) if model.freq_weights is None else float(repeats.sum())
        self._cluster_df = inference_df(options, repeats, np.nan)
        self._is_identified = True  # not so in the first release's pickles
        self._llf = model.loglike(params)
        counts = np.bincount(model.endog, repeats)
        self.llnull = float(counts @ np.log(counts / self.nobs))

    @property
    def llf(self) -> float:  # type: ignore[override]
        """The log-likelihood, without the penalty."""
        return self._llf

    @property
    def df_model(self) -> float:
        """The effective number of weights: without a penalty, those identified."""
        return self._n_params - (self.model.code.n_labels - 1)

    @property
    def df_resid(self) -> float:
        """The rows less the effective number of parameters."""
        return self.nobs - self._n_params

    @property
    def df_resid_inference(self) -> float:
        """The degrees of freedom of t and F: ``df_resid``, or the clusters less one."""
        return self._df

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R²."""
        return 1 - self.llf / self.llnull

    @property
    def llr(self) -> float:
        """The likelihood ratio statistic against the intercepts alone."""
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        """The χ² p-value of ``llr``, for independent rows.

        Its degrees of freedom are the statistic's mean on useless votes. Without a
        penalty that is ``df_model``.
        """
        df = self._inference["test_df"] - (self.model.code.n_labels - 1)
        return float(stats.chi2.sf(self.llr, df))

    @property
    def fittedvalues(self) -> Floats:
        """The linear predictors, (n, K): their softmax is :meth:`predict`."""
        return self.model._loss().scores(self.params.to_numpy())

    @property
    def resid_response(self) -> Floats:
        """Each row's label as K indicators, less its probabilities."""
        probability = self.model._probability(self.params)
        return np.eye(self.model.code.n_labels)[self.model.endog] - probability

    @property
    def resid_pearson(self) -> Floats:
        """`resid_response` over its standard deviation, √(p·(1 − p)); (n, K)."""
        log_p = self.model._log_probability(self.params)
        with np.errstate(divide="ignore", over="ignore"):
            root_odds = np.sqrt(np.expm1(-log_p))  # against the label
            is_label = np.arange(log_p.shape[1]) == self.model.endog[:, None]
            return np.where(is_label, root_odds, -1 / root_odds)

    @property
    def resid_deviance(self) -> Floats:
        """√(−2 log p) of each row's label, (n,). Among K labels it has no sign."""
        log_p = self.model._log_probability(self.params)
        return np.sqrt(-2 * log_p[np.arange(len(log_p)), self.model.endog])

    @property
    def resid_misclassified(self) -> Floats:
        """1 for each row whose most probable label is wrong, and else 0."""
        return (self.fittedvalues.argmax(axis=1) != self.model.endog).astype(float)

    def pred_table(self) -> Floats:
        """Return how often label i was the truth and label j the most probable."""
        best, model = self.fittedvalues.argmax(axis=1), self.model
        table = np.zeros((model.code.n_labels,) * 2)
        np.add.at(table, (model.endog, best), model._repeats())
        return table

    def predict(self, decision_values: Data = None) -> Probabilities:
        """Return each label's probability, in the order of ``model.code.labels``.

        Parameters
        ----------
        decision_values : array_like of shape (..., M), DataFrame or DataArray, optional
            Raw scores, as the model took them. The training rows by default.

        Returns
        -------
        ndarray of shape (..., K), DataFrame or DataArray
            Labelled if the input's rows were.
        """
        return self.model.predict(self.params.to_numpy(), decision_values)

    def get_prediction(self, decision_values: Data = None) -> PredictionResultsMean:
        """Return :meth:`predict` with standard errors and intervals, as a GLM does.

        Parameters
        ----------
        decision_values : array_like of shape (..., M), DataFrame or DataArray, optional
            As for :meth:`predict`.

        Returns
        -------
        statsmodels.genmod.generalized_linear_model.PredictionResultsMean
            Its entries are those of ``predict().ravel()``, and ``summary_frame`` labels
            them by row and label. The error is NaN where the data leave a chance open.
        """
        model, index = self.model, row_index(decision_values)
        if decision_values is None:
            features, index = model._training_features(), model._row_index
        else:
            features = model._design.map.matrix(model._read_scores(decision_values)[0])
        log_p = model._log_probability(self.params, features)
        logit, variance, rows = np.empty_like(log_p), np.empty_like(log_p), len(log_p)
        for label in range(model.code.n_labels):
            others = np.where(np.arange(log_p.shape[1]) == label, -np.inf, log_p)
            logit[:, label] = log_p[:, label] - special.logsumexp(others, axis=1)
            # The logit's gradient is the loss's, if the other labels shared all chance.
            loss = model._design.loss(features, np.full(rows, label), np.ones(rows))
            slopes = loss.row_gradients(special.softmax(others, axis=1))
            spread = np.einsum("np,np->n", slopes @ self.cov_params_default, slopes)
            is_known = is_estimable(slopes, self._inference["undetermined"])
            variance[:, label] = np.where(is_known, spread, np.nan)
        samples = range(rows) if index is None or len(index) != rows else list(index)
        cells = pd.MultiIndex.from_product(
            [samples, model.code.labels], names=["sample", "label"]
        )
        return self._prediction(logit.ravel(), variance.ravel(), cells)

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
        weight = model._design.weight_table(params)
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
                "label": label_coord(code.labels),
                "classifier": list(code.names),
                "parameter": model.exog_names,
                **({"bin": list(BINS)} if model.features == "margin" else {}),
            },
            attrs={
                "format_version": FORMAT_VERSION,
                "features": name_of(model.features),
                "structure": model.structure,
                "penalty": model.penalty,
            },
        )
        rows = free_coords(model._row_dims, model._row_coords, {*result.variables})
        return result.assign_coords(copy_coords(rows))

    # The covariance and tests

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

    def cov_params(self, *args: Any, **kwargs: Any) -> Any:
        """Return the covariance as a DataFrame, or statsmodels' contrasts of it."""
        if args or kwargs:
            return super().cov_params(*args, **kwargs)
        names = self.params.index
        return pd.DataFrame(self.cov_params_default, names, names, copy=True)

    @property
    def bse(self) -> pd.Series:
        """Standard errors; NaN for a parameter that has no test.

        The exception is one that only the prior of a penalised, nonrobust fit knows.
        """
        variance = self.cov_params_default.diagonal()
        is_known = (self._inference["fixed"] ** 2).sum(axis=1) < 1 - 1e-9
        if self.model.penalty == 0 or self.cov_type != "nonrobust":
            is_known &= ~self._is_undetermined
        variance = np.where(is_known & (variance >= 0), variance, np.nan)
        return pd.Series(np.sqrt(variance), self.params.index)

    @property
    def tvalues(self) -> pd.Series:
        """``params / bse``; NaN where ``t_test`` would refuse, and under separation."""
        return super().tvalues.mask(self._is_undetermined)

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
        use_t = self.use_t if use_t is None else use_t
        hypothesis = self._hypothesis(r_matrix)
        test = self._estimates(cov_p=cov_p).t_test(hypothesis, use_t)
        bias = self._penalty_bias(hypothesis) / test.sd
        if _is_material(np.max(bias**2), 1):
            warn(_BIASED, IdentificationWarning)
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
        use_f = self.use_t if use_f is None else use_f
        hypothesis, estimates = self._hypothesis(r_matrix), self._estimates(cov_p=cov_p)
        test = estimates.wald_test(hypothesis, use_f, scalar)
        if (bias := self._penalty_bias(hypothesis)).any():
            matrix = hypothesis.matrix
            shifted = Hypothesis(matrix, matrix @ estimates.params - bias)
            alone = estimates.wald_test(shifted, use_f=False)
            if _is_material(alone.statistic, alone.df_denom):
                warn(_BIASED, IdentificationWarning)
        if invcov is None and df_constraints is None:
            return test
        plain = LikelihoodModelResults(
            self.model, estimates.params, self.cov_params_default
        )
        plain.df_resid = estimates.df
        cov_p = None if cov_p is None else self._read_cov(cov_p)
        return plain.wald_test(
            tuple(hypothesis), cov_p, invcov, use_f, df_constraints, scalar
        )

    def t_test_pairwise(self, *args: object, **kwargs: object) -> NoReturn:
        """Refuse: it compares the levels of a formula's term, and there is none."""
        raise NotImplementedError(
            "t_test_pairwise needs a categorical term, and a voting model has no "
            'formula. Name the pairs instead: t_test("intercept[a] = intercept[b]").'
        )

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: AtExog = None,
        dummy: bool = False,
        count: bool = False,
    ) -> MarginalEffects:
        """Return each feature's effect on each label's probability.

        Parameters
        ----------
        at : {"overall", "mean", "median", "zero", "all"}, default "overall"
            Average the effects over the rows, take them at one point, or keep each
            row's.
        method : {"dydx", "eyex", "dyex", "eydx"}, default "dydx"
            ``e`` in place of ``d`` takes the log of the probability or the feature.
        atexog : dict or array_like, optional
            Values to hold features at, by position or by name in
            ``model.feature_names``; or whole rows of features. There is no constant.
        dummy : bool, default False
            For a feature of 0 and 1, such as a vote, give the change from 0 to 1.
        count : bool, default False
            For a feature of whole numbers, give half the change from x − 1 to x + 1.

        Returns
        -------
        object
            As from ``MNLogit``: ``margeff``, ``margeff_se``, ``tvalues`` and
            ``pvalues`` are (features, labels), and there are ``margeff_cov``,
            ``conf_int``, ``summary_frame`` and ``summary``.
        """
        return marginal_effects(
            self.model,
            self.params.to_numpy(),
            lambda: self._inference,
            at,
            method,
            atexog,
            dummy=dummy,
            count=count,
        )

    def remove_data(self) -> None:
        """Drop the training rows. The errors, tests, summary and ``predict`` remain."""
        super().remove_data()
        LikelihoodModelResults.remove_data(self)  # the model is by now a copy

    @cached_property
    def _inference(self) -> VotingCovariance:
        if self.mle_retvals["separated"]:
            return unknown_covariance(len(self.params))
        model = self.model
        loss = model._loss()
        return estimate_covariance(
            loss,
            model._probability(self.params),
            model.penalty,
            model._repeats(),
            self._options,
            Identification.of(model._design, loss) if self._is_identified else None,
        )

    @property
    def _has_covariance(self) -> bool:
        return len(self.params) <= MAX_HESSIAN_SIZE

    @property
    def _is_undetermined(self) -> Mask:
        return np.any(self._inference["undetermined"], axis=1)

    @property
    def _n_params(self) -> float:
        return self._inference["n_params"]

    @property
    def _df(self) -> float:
        return self.df_resid if np.isnan(self._cluster_df) else self._cluster_df

    def _estimates(
        self, needs_df: bool = True, cov_p: ArrayLike | None = None
    ) -> Estimates:
        if not self._is_identified and self.model.structure == "local":
            warn(_NOT_IDENTIFIED, IdentificationWarning)
        covariance = self.cov_params_default if cov_p is None else self._read_cov(cov_p)
        return Estimates(
            self.params.to_numpy(),
            lambda matrix: matrix @ covariance @ matrix.T,
            self._df,
            self._inference["fixed"],
            self._inference["undetermined"],
        )

    def _incomparable(self, restricted: Self) -> str | None:
        ours, theirs = self.model, restricted.model
        if ours.penalty or theirs.penalty:
            return "a penalty keeps a fit from the maximum. Fit both with penalty=0"
        scores = restricted.fittedvalues
        design = np.insert(ours._training_features(), 0, 1.0, axis=1)
        labels = [np.array(m.code.labels, object)[m.endog] for m in (ours, theirs)]
        if not (
            np.array_equal(*labels)
            and np.array_equal(ours._repeats(), theirs._repeats())
        ):
            return "they are of different data. Fit both to the same rows, in one order"
        scores -= scores.mean(axis=1, keepdims=True)
        design /= np.abs(design).max(axis=0, initial=1e-300)
        misfit = scores - design @ linalg.lstsq(design, scores)[0]
        if np.abs(misfit).max() > 1e-6 * np.abs(scores).max():
            return (
                "the features of restricted do not follow from this model's, so it is "
                "no special case. Fit both to the same scores, or compare their aic"
            )
        return None

    def _read_cov(self, cov_p: Data) -> Floats:
        if isinstance(cov_p, pd.DataFrame):
            for _ in "rows", "columns":
                cov_p = align_entries(cov_p, self.params.index, "cov_p", "params").T
        return np.asarray(cov_p)

    def _penalty_bias(self, hypothesis: Hypothesis) -> Floats:
        """Return about how far the penalty moves the contrasts, if they are as stated.

        Shrinking a weight that is truly zero does no harm. But the weights that are
        correlated with a shrunken one move to make up for it.
        """
        matrix, values = hypothesis
        is_null = (matrix[values == 0] != 0).any(axis=0)
        score = np.where(is_null, 0.0, self._inference["score"])
        return matrix @ (self.normalized_cov_params @ score)

    def _keep_inference(self) -> None:
        if self.model.exog is not None and self._has_covariance:
            _ = self._inference

    # The summaries

    def summary2(self, alpha: float = 0.05, float_format: str = "%.4f") -> Summary2:
        """Return the same as :meth:`summary`, with DataFrames as its ``tables``."""
        summary = Summary2()
        summary.add_title(_TITLE)
        summary.add_dict(self._settings() | self._statistics())
        if self._has_covariance:
            estimates = summary_params(self, alpha=alpha, use_t=self.use_t)
            summary.add_df(estimates, float_format=float_format)
        for note in self._notes():
            summary.add_text(note)
        return summary

    def _add_tables(self, summary: Summary, alpha: float) -> None:
        left, right = (
            [(name, [value]) for name, value in part.items()]
            for part in (self._settings(), self._statistics())
        )
        summary.add_table_2cols(self, gleft=left, gright=right, title=_TITLE)
        if self._has_covariance:
            summary.add_table_params(self, alpha=alpha, use_t=self.use_t)

    def _settings(self) -> dict[str, str]:
        model = self.model
        return {
            "Dep. Variable:": model.endog_names,
            "Features:": name_of(model.features),
            "Structure:": model.structure,
            "Penalty:": f"{model.penalty:g}",
            "Converged:": str(self.converged),
            "Iterations:": str(self.mle_retvals["iterations"]),
            "Covariance Type:": self.cov_type,
        }

    def _statistics(self) -> dict[str, str]:
        has_df = self._has_covariance
        return {
            "No. Observations:": f"{self.nobs:.15g}",
            "No. Labels:": str(self.model.code.n_labels),
            "Effective Df Model:": f"{self.df_model:.1f}" if has_df else "",
            "Log-Likelihood:": f"{self.llf:.3f}",
            "LL-Null:": f"{self.llnull:.3f}",
            "Pseudo R-squ.:": f"{self.prsquared:.4f}",
            "LLR p-value:": f"{self.llr_pvalue:.4g}" if has_df else "",
        }

    def _notes(self) -> list[str]:
        model = self.model
        notes = ["The intercepts sum to zero: no label is a reference."]
        if not self._is_identified:
            notes += [_NOT_IDENTIFIED] * (model.structure == "local")
        elif model.structure == "local":
            notes.append("The deviations sum to zero: shared is the mean weight.")
        elif model.structure == "full":
            notes.append("Each classifier's weights sum to zero over the labels.")
        if not self._has_covariance:
            return [
                *notes,
                f"Standard errors are limited to {MAX_HESSIAN_SIZE:,} parameters. The "
                f"{len(self.params):,} estimates are in params.",
            ]
        if self.mle_retvals["separated"]:
            return [
                *notes,
                "Separation: no maximum-likelihood estimate exists, and so no standard "
                "errors. Use a positive penalty.",
            ]
        if model.penalty > 0:
            notes.append(
                "Standard errors come from a penalised fit. The weights are shrunk, so "
                "tests and intervals are approximate."
            )
            bread, score = self.normalized_cov_params, self._inference["score"]
            bias = bread @ score - bread.diagonal() * score  # by each one's neighbours
            relative = (bias / self.bse)[self.tvalues.notna()]
            notes += [_BIASED] * _is_material((relative**2).max(), 1)
        if self.tvalues.isna().any():
            notes.append(
                "A parameter without a test is fixed by these conventions, or cannot "
                "be estimated: its feature never varies, or follows from others."
            )
        if self.cov_type != "nonrobust":
            notes.append(
                "The LLR p-value assumes independent rows and a correct model."
            )
        return notes


def _is_material(noncentrality: float, rank: int) -> bool:
    """Tell whether a bias would about double the size of a 5% test of this rank."""
    return bool(noncentrality > 0.4 * rank**0.5)

"""What a fitted voting-feature model reports."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.summary2 import Summary as Summary2

from .._base.arrays import Floats
from .._base.containers import Data
from .._base.status import Status, status_attrs
from .._base.stored import FORMAT_VERSION, public
from .._codes.names import label_coord
from .._coupling.dataset import free_coords
from .._inference.sandwich import CovarianceOptions, inference_df
from .feature_map import BINS, name_of
from .margins import AtExog, MarginalEffects, marginal_effects
from .softmax import MAX_HESSIAN_SIZE
from .summary import classic_summary, frame_summary
from .tests import FitEnding, VotingTests

if TYPE_CHECKING:
    from .model import VotingFeatureLogit

Probabilities: TypeAlias = Floats | pd.DataFrame | xr.DataArray


@public
class VotingFeatureLogitResults(VotingTests):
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
        model: "VotingFeatureLogit",
        params: Floats,
        mle_retvals: FitEnding,
        options: CovarianceOptions,
    ) -> None:
        super().__init__(model, pd.Series(params, model.exog_names))
        self.mle_retvals = mle_retvals
        self.converged = mle_retvals["converged"]
        self.cov_type, self._options = options["cov_type"], options
        repeats = model._repeats()
        self.nobs = len(repeats) if model.freq_weights is None else float(repeats.sum())
        self._cluster_df = inference_df(options, repeats, np.nan)
        self._is_identified = True  # not so in the first release's pickles
        self._llf = model.loglike(params)
        counts = np.bincount(model.endog, repeats)
        self.llnull = float(counts @ np.log(counts / self.nobs))

    @property
    def llf(self) -> float:
        """The log-likelihood, without the penalty."""
        return self._llf

    @property
    def df_model(self) -> float:
        """The effective number of weights: without a penalty, those identified."""
        return self._inference["n_params"] - (self.model.code.n_labels - 1)

    @property
    def aic(self) -> float:
        """Akaike's criterion, with the effective number of parameters."""
        return 2 * self._inference["n_params"] - 2 * self.llf

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the effective number of parameters."""
        return float(np.log(self.nobs)) * self._inference["n_params"] - 2 * self.llf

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
    def resid_misclassified(self) -> Floats:
        """1 for each row whose most probable label is wrong, and else 0."""
        return (self.fittedvalues.argmax(axis=1) != self.model.endog).astype(float)

    def pred_table(self) -> Floats:
        """Return how often label i was the truth and label j the most probable."""
        best, model = self.fittedvalues.argmax(axis=1), self.model
        table = np.zeros((model.code.n_labels,) * 2)
        np.add.at(table, (model.endog, best), model._repeats())
        return table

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
        return marginal_effects(self, at, method, atexog, dummy=dummy, count=count)

    def remove_data(self) -> None:
        """Drop the training rows. The errors, tests, summary and ``predict`` remain."""
        if self.model.exog is not None and len(self.params) <= MAX_HESSIAN_SIZE:
            _ = self._inference
        self._options = {**self._options, "groups": None}
        # Other results of the same model may yet need its rows.
        self.model = self.model._detached()
        super().remove_data()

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
        return classic_summary(self, alpha, title)

    def summary2(self, alpha: float = 0.05, float_format: str = "%.4f") -> Summary2:
        """Return the same as :meth:`summary`, with DataFrames as its ``tables``."""
        return frame_summary(self, alpha, float_format)

"""The voting-feature model of Trinh, Buffoni and Gallinari."""

import warnings
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import xarray as xr
from statsmodels.base.model import LikelihoodModel
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning

from .._base.arguments import check_choice, check_count, check_non_negative
from .._base.stored import public
from .._codes.code import FIXED_KINDS, Code, code_for_labels
from .._codes.names import label_array
from .._coupling.labelled import read_input
from .._learning import voting
from .._learning.softmax import SoftmaxLoss, log_probability
from .._learning.softmax_fit import fit_softmax
from ..exceptions import ConvergenceWarning, IdentificationWarning
from ._voting_logit_results import VotingFeatureLogitResults

_SMALLEST_PENALTY = 1e-12


class _SeparationWarning(IdentificationWarning, PerfectSeparationWarning):
    """Caught by a filter on either library's category."""


@public
class VotingFeatureLogit(LikelihoodModel):
    """Class probabilities from binary classifiers' votes, as a statsmodels model.

    The model is p(y | x) ∝ exp(intercept_y + Σ weight · feature), with the
    features of :func:`voting_features`. The fit minimises
    mean log loss + (penalty/2)‖weights‖², with the intercepts unpenalised. No
    label is a reference, so renaming the labels changes nothing.

    Parameters
    ----------
    endog : array_like of shape (n,)
        The true labels.
    decision_values : array_like of shape (n, M), DataFrame or DataArray
        Scores, positive in favour of each classifier's +1 side. They should be
        out of fold: a classifier's votes on its own training rows are too good.
        NaN is an abstention, which counts as a tie.
    code : Code or {"ovo", "ovr", "exhaustive"}, default "ovo"
        A name builds the code on the sorted labels of ``endog``. For any other
        order, pass a :class:`Code` or name the columns; the code then follows them.
    features : {"sign", "margin", "soft"}, default "sign"
        See :func:`voting_features`. ``"margin"`` has one weight for each bin.
    structure : {"shared", "local", "full"}, default "local"
        ``"shared"`` has one weight, on how the classifiers treated a label's
        own side: the voting rule made probabilistic. ``"local"`` adds a
        deviation from it for each classifier and each label that it involves.
        ``"full"`` has a weight for each classifier and every label: it is
        multinomial regression on the features.
    penalty : float, default 1e-3
        With 0, the fit is by maximum likelihood, which may not exist.

    Attributes
    ----------
    code : Code
        Its ``labels`` are the columns of every prediction.
    endog : ndarray of shape (n,)
        Each row's label, as a position in ``code.labels``.
    exog : ndarray of shape (n, M) or (n, 4 M)
        The voting features.

    Examples
    --------
    >>> import couplingopt as co
    >>> labels = ["fig", "fig", "pear", "pear", "plum"]
    >>> scores = [[1, 2, 0], [2, -1, 1], [-1, 1, 2], [1, 1, 1], [1, -2, -1]]
    >>> results = co.VotingFeatureLogit(labels, scores, structure="shared").fit()
    >>> list(results.params.index)
    ['intercept[fig]', 'intercept[pear]', 'intercept[plum]', 'shared']
    >>> int(results.predict([[0.3, -1.1, -0.8]]).argmax())
    2
    """

    def __init__(
        self,
        endog: Any,
        decision_values: Any,
        *,
        code: Code | str = "ovo",
        features: str = "sign",
        structure: str = "local",
        penalty: float = 1e-3,
    ) -> None:
        check_choice("features", features, voting.FEATURES)
        check_choice("structure", structure, voting.STRUCTURES)
        self.features, self.structure = features, structure
        self.penalty = check_non_negative("penalty", penalty)
        if 0 < self.penalty < _SMALLEST_PENALTY:
            raise ValueError(
                f"A penalty under {_SMALLEST_PENALTY:g} is lost in rounding. Use 0 for "
                "maximum likelihood."
            )
        if not isinstance(code, Code):
            check_choice("code, unless a Code,", code, tuple(FIXED_KINDS))
        self.code, target = _read_labels(endog, code)
        if np.ndim(decision_values) == 1 == self.code.n_classifiers:
            # A binary classifier's scores come as one flat column.
            decision_values = _as_column(decision_values)
        if not isinstance(code, Code):
            self.code = read_input(decision_values, self.code).column_code
        values, source = voting.read_decision_values(decision_values, self.code)
        _check_rows(endog, decision_values, len(target), values.shape)
        self._needs_names = source.column_code is not self.code
        if not ((values < 0) | (values > 1)).any():
            warnings.warn(
                "Every decision value lies in [0, 1], so the −1 side never wins. If "
                "they are probabilities, pass scipy.special.logit of them.",
                stacklevel=2,
            )

        super().__init__(
            target, voting.feature_matrix(values, features), hasconst=False
        )
        name = getattr(endog, "name", None)
        self.data.ynames = "y" if name is None else str(name)
        self.data.xnames = voting.parameter_names(self.code, features, structure)
        self._row_dims = source.dims
        self._row_coords = {
            name: (coord.dims, coord.values) for name, coord in source.coords.items()
        }
        self._data_attr.append("_row_coords")

    @classmethod
    def from_formula(cls, *args: Any, **kwargs: Any) -> NoReturn:
        """Refuse: the code, not a formula, says what the columns mean."""
        raise NotImplementedError(
            "VotingFeatureLogit takes no formula. Pass the labels and a table of "
            "decision values."
        )

    def fit(
        self,
        start_params: Any = None,
        *,
        maxiter: int = 100,
        tol: float = 1e-9,
        disp: bool = False,
    ) -> VotingFeatureLogitResults:
        """Fit by Newton's method. The covariance waits until it is asked for.

        Parameters
        ----------
        start_params : array_like, optional
            Zeros by default. The problem is convex, so this affects only the time.
        maxiter : int, default 100
            The most Newton steps.
        tol : float, default 1e-9
            Stop when no derivative of the objective is larger. Without a penalty
            it is 1e-9 at most, which is needed to detect separation.
        disp : bool, default False
            Print how the fit ended.

        Returns
        -------
        VotingFeatureLogitResults

        Warns
        -----
        IdentificationWarning
            If ``penalty=0`` and the votes separate labels, so that no estimate
            exists. It is also statsmodels' ``PerfectSeparationWarning``.
        ConvergenceWarning
            If the fit stops short of ``tol``.
        """
        fit = fit_softmax(
            self._loss(),
            self.penalty,
            tol=check_non_negative("tol", tol),
            max_iter=check_count("maxiter", maxiter, 0),
            start=None if start_params is None else self._read_params(start_params),
        )
        ending = (
            f"after {fit.n_iter} iterations, with objective {fit.loss:.6g} and "
            f"largest derivative {fit.gradient_norm:.1e}"
        )
        if fit.separated:
            warnings.warn(voting.SEPARATION, _SeparationWarning, stacklevel=2)
        elif not fit.converged:
            warnings.warn(
                f"The fit stopped {ending}. Raise maxiter, tol or the penalty.",
                ConvergenceWarning,
                stacklevel=2,
            )
        if disp:
            print(f"{'Converged' if fit.converged else 'Stopped'} {ending}.")
        return VotingFeatureLogitResults(
            self,
            fit.params,
            {
                "converged": fit.converged,
                "separated": fit.separated,
                "iterations": fit.n_iter,
                "fopt": fit.loss,
                "gradient_norm": fit.gradient_norm,
            },
        )

    def predict(self, params: Any, decision_values: Any = None) -> Any:
        """Return the probabilities at these parameters.

        See :meth:`VotingFeatureLogitResults.predict`.
        """
        if decision_values is None:
            return np.exp(self._log_probability(params))
        if np.ndim(decision_values) == 1 == self.code.n_classifiers:
            decision_values = _as_column(decision_values)
        values, source = voting.read_decision_values(decision_values, self.code)
        if self._needs_names and not source.match.by_name:
            raise ValueError(
                "The training columns were not laid out as the code is, so unnamed "
                "columns could follow either. Name them, as in training."
            )
        matrix = voting.feature_matrix(values, self.features)
        probability = np.exp(self._log_probability(params, matrix))
        probability = probability.reshape(*values.shape[:-1], self.code.n_labels)
        labels = label_array(self.code.labels)
        if isinstance(decision_values, xr.DataArray):
            return xr.DataArray(
                probability,
                dims=(*source.dims, "label"),
                coords={**source.coords, "label": labels},
                name="probability",
            )
        if isinstance(decision_values, pd.DataFrame):
            return pd.DataFrame(probability, decision_values.index, labels)
        return probability

    def loglikeobs(self, params: Any) -> np.ndarray:
        """Return each row's log-likelihood."""
        return self._log_probability(params)[np.arange(len(self.endog)), self.endog]

    def loglike(self, params: Any) -> float:
        """Return the log-likelihood, without the penalty."""
        return float(self.loglikeobs(params).sum())

    def score(self, params: Any) -> np.ndarray:
        """Return the gradient of :meth:`loglike`."""
        return -len(self.endog) * self._loss().gradient(self.predict(params))

    def information(self, params: Any) -> np.ndarray:
        """Return the Fisher information, without the penalty."""
        return len(self.endog) * self._loss().hessian(self.predict(params))

    def hessian(self, params: Any) -> np.ndarray:
        """Return the Hessian of :meth:`loglike`."""
        return -self.information(params)

    def _loss(self) -> SoftmaxLoss:
        return voting.voting_loss(
            self._training_features(),
            self.endog,
            self.code,
            self.features,
            self.structure,
        )

    def _training_features(self) -> np.ndarray:
        if self.exog is None:
            raise ValueError("This needs the training rows, which were removed.")
        return self.exog

    def _log_probability(
        self, params: Any, matrix: np.ndarray | None = None
    ) -> np.ndarray:
        tying = voting.parameter_tying(self.code, self.features, self.structure)
        return log_probability(
            self._training_features() if matrix is None else matrix,
            tying.coefficients(self._read_params(params)),
        )

    def _read_params(self, params: Any) -> np.ndarray:
        names = self.exog_names
        if isinstance(params, pd.Series) and set(params.index) == set(names):
            params = params[names]
        params = np.asarray(params, dtype=float)
        if params.shape != (len(names),) or not np.isfinite(params).all():
            raise ValueError(
                f"Expected {len(names)} finite parameters, in the order of exog_names."
            )
        return params


def _read_labels(endog: Any, code: Code | str) -> tuple[Code, np.ndarray]:
    """Return the code, and each row's position among its labels."""
    # As objects, so that a NaN in a list of text does not become the label "nan".
    observed = np.asarray(endog, dtype=object)
    if observed.ndim == 2 and observed.shape[1] == 1:
        observed = observed[:, 0]
    if observed.ndim != 1:
        raise ValueError(
            f"endog must hold one label for each row, but has shape {observed.shape}."
        )
    if (missing := np.flatnonzero(pd.isna(observed))).size:
        raise ValueError(f"endog has no label in row {missing[0]}. Drop such rows.")
    labels = pd.factorize(observed, sort=True)[1].tolist()
    if len(labels) < 2:
        raise ValueError(f"endog needs at least two labels, but has only {labels}.")
    if isinstance(code, Code) and set(labels) < set(code.labels):
        unseen = [label for label in code.labels if label not in labels]
        raise ValueError(
            f"endog never has the labels {unseen}, so their intercepts have no "
            f"estimate. Add rows, or leave them out of the code."
        )
    if not isinstance(code, Code) or set(labels) != set(code.labels):
        code = code_for_labels(code, labels)
    return code, pd.Index(code.labels, dtype=object).get_indexer(observed)


def _check_rows(
    endog: Any, decision_values: Any, n_rows: int, shape: tuple[int, ...]
) -> None:
    if shape[:-1] != (n_rows,):
        raise ValueError(
            f"decision_values must have one row for each of the {n_rows} labels in "
            f"endog and one column for each classifier, but has shape {shape}."
        )
    indexes = [_row_index(endog), _row_index(decision_values)]
    if all(index is not None for index in indexes) and not indexes[0].equals(
        indexes[1]
    ):
        raise ValueError(
            "endog and decision_values have different indexes. Align them, or pass "
            "endog.to_numpy() to match the rows by position."
        )


def _row_index(rows: Any) -> Any:
    if isinstance(rows, xr.DataArray):
        dim = next(dim for dim in rows.dims if dim != "classifier")
        return rows.indexes.get(dim)
    return rows.index if isinstance(rows, pd.Series | pd.DataFrame) else None


def _as_column(scores: Any) -> Any:
    if isinstance(scores, xr.DataArray):
        has_column = "classifier" in scores.dims
        return scores if has_column else scores.expand_dims("classifier", -1)
    if isinstance(scores, pd.Series):
        return scores if len(scores) == 1 else scores.to_frame()
    return np.reshape(scores, (-1, 1))

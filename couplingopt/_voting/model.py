"""The voting-feature model of Trinh, Buffoni and Gallinari."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from statsmodels.base.model import LikelihoodModel
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning

from .._base.alignment import RowOrder, align_columns, align_entries
from .._base.arguments import (
    check_choice,
    check_count,
    check_non_negative,
    read_numbers,
)
from .._base.arrays import Floats, Indices
from .._base.containers import Data, as_column, in_memory, row_index, to_pandas
from .._base.coordinates import copy_coords
from .._base.messages import listing, warn
from .._base.stored import public
from .._codes.code import FIXED_KINDS, Code, code_for_labels
from .._codes.names import label_array, label_coord
from .._coupling.labelled import Axes, as_numbers, read_scores
from .._inference.sandwich import check_units, read_covariance
from ..exceptions import ConvergenceWarning, IdentificationWarning
from .design import SEPARATION, STRUCTURES, VotingDesign
from .features import FeatureMap, Features, check_features
from .identification import Identification
from .results import Probabilities, VotingFeatureLogitResults
from .softmax import MAX_HESSIAN_SIZE, SoftmaxLoss, log_probability
from .softmax_fit import fit_softmax

# Standard errors below zero, for all the classifiers together. One needs one more.
_CLEARLY = 3.5


class _SeparationWarning(IdentificationWarning, PerfectSeparationWarning):
    """Caught by a filter on either library's category."""


@public
class VotingFeatureLogit(LikelihoodModel):
    """Class probabilities from binary classifiers' votes, as a statsmodels model.

    The model is p(y | x) ∝ exp(intercept_y + Σ weight · feature), with the
    features of :func:`voting_features`. The fit minimises
    mean log loss + (penalty/2)‖weights‖², with the intercepts unpenalised. No
    label is a reference, so renaming the labels changes nothing.

    Many parameters give the same probabilities. The fit reports those with the
    shortest deviations, so ``shared`` is the mean weight and the deviations sum to
    zero. In the same way the intercepts sum to zero, and so do the bins of a weight
    and a classifier's weights in the full structure.

    Parameters
    ----------
    endog : array_like of shape (n,)
        The true labels.
    decision_values : array_like of shape (n, M), DataFrame or DataArray
        Scores, positive in favour of each classifier's +1 side. For tests, the
        classifiers must have seen none of these rows: see :meth:`from_estimator`.
        NaN is an abstention, which counts as a tie.
    code : Code or {"ovo", "ovr", "exhaustive"}, default "ovo"
        A name builds the code on the sorted labels of ``endog``. For any other
        order, pass a :class:`Code` or name the columns; the code then follows them.
    features : {"sign", "margin", "soft"} or callable, default "sign"
        See :func:`voting_features`. ``"margin"`` has one weight for each bin. A
        callable g maps (n, M) scores to (n, M) features, each row by itself. Unless
        the structure is full, a label on the −1 side has the feature g(−f).
    structure : {"shared", "local", "full"}, default "local"
        ``"shared"`` has one weight, on how the classifiers treated a label's
        own side: the voting rule made probabilistic. ``"local"`` adds a
        deviation from it for each classifier and each label that it involves.
        ``"full"`` has a weight for each classifier and every label: it is
        multinomial regression on the features.
    penalty : float, default 1e-3
        With 0, the fit is by maximum likelihood, which may not exist.
    freq_weights : array_like of shape (n,), optional
        How many times each row occurs.

    Attributes
    ----------
    code : Code
        Its ``labels`` are the columns of every prediction.
    endog : ndarray of shape (n,)
        Each row's label, as a position in ``code.labels``.
    exog : ndarray of shape (n, D)
        The voting features: one for each classifier, or four bins. A callable has
        two, g(f) and g(−f), where both are needed and their sum is not constant.
    feature_names : list of str
        The names of ``exog``'s columns. ``exog_names`` has those of the parameters.

    Notes
    -----
    Arguments that have an index are matched by it, and the rows keep the order of
    ``decision_values``. One without an index is refused if ``endog`` has another
    order, since it could follow either.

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

    _reversed: Sequence[str] = ()  # the classifiers that favour the wrong side

    def __init__(
        self,
        endog: Data,
        decision_values: Data,
        *,
        code: Code | str = "ovo",
        features: Features = "sign",
        structure: str = "local",
        penalty: float = 1e-3,
        freq_weights: Data = None,
    ) -> None:
        check_features(features)
        check_choice("structure", structure, STRUCTURES)
        self.features, self.structure = features, structure
        self.penalty = check_non_negative("penalty", penalty)
        if 0 < self.penalty < 1e-12:
            raise ValueError(
                "A penalty under 1e-12 is lost in rounding. Use 0 for maximum "
                "likelihood."
            )
        if not isinstance(code, Code):
            check_choice("code, unless a Code,", code, tuple(FIXED_KINDS))
        self.code, target = _read_labels(endog, code)
        decision_values = _as_table(decision_values, self.code)
        if not isinstance(code, Code):
            self.code = read_scores(decision_values, self.code)[2].column_code
        scores, axes, match = read_scores(decision_values, self.code)
        values = match.in_code_order(scores)
        if values.shape[:-1] != target.shape:
            raise ValueError(
                f"decision_values must have one row for each of the {len(target)} "
                "labels in endog and one column for each classifier, but has shape "
                f"{values.shape}."
            )
        index = axes.indexes.get(axes.dims[0])
        columns, order = align_columns(
            {
                "decision_values": _labelled(values[:, 0], index),
                "endog": _labelled(target, row_index(endog)),
                "freq_weights": freq_weights,
            },
            leading=("decision_values", "endog"),
        )
        self._row_index, self._row_rivals = order
        target, freq_weights = np.array(columns["endog"]), columns["freq_weights"]
        self._needs_names = match.column_code is not self.code
        if not ((values < 0) | (values > 1)).any():
            warn(
                "Every decision value lies in [0, 1], so the −1 side never wins. If "
                "they are probabilities, pass scipy.special.logit of them."
            )

        design = VotingDesign.of(self.code, features, structure, values)
        super().__init__(target, design.map.matrix(values), hasconst=False)
        self._complement = design.map.complement
        self.freq_weights = _read_frequencies(freq_weights, self.code, target)
        self._reversed = _reversed_votes(self.code, target, values, self._repeats())
        name = getattr(endog, "name", None)
        self.data.ynames = "y" if name is None or name == "" else str(name)
        self.data.xnames = design.names()
        self._row_dims = axes.dims
        self._row_coords = {
            name: (coord.dims, coord.values.copy())
            for name, coord in axes.coords.items()
        }

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        y: Data,
        *,
        features: Features = "sign",
        structure: str = "local",
        penalty: float = 0,
        freq_weights: Data = None,
    ) -> Self:
        """Make the model of a fitted classifier's votes on rows that it has not seen.

        Such rows are independent, so tests have their stated size. Out-of-fold scores
        are not: each depends on the other rows' labels.

        Parameters
        ----------
        estimator : estimator
            Fitted: an ``SVC``, ``NuSVC``, one of scikit-learn's multi-class wrappers,
            a classifier of this package or any of two classes; alone or in a pipeline
            or a search. The scores, their signs and the code are read from it.
        X, y : array_like
            Rows that had no part in fitting or tuning it, and their labels.
        features, structure, penalty, freq_weights
            As for the class, but by default there is no penalty to bias the tests.

        Returns
        -------
        VotingFeatureLogit

        Examples
        --------
        >>> import couplingopt as co
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.svm import SVC
        >>> X, y = load_iris(return_X_y=True)
        >>> svc = SVC().fit(X[::2], y[::2])
        >>> co.VotingFeatureLogit.from_estimator(svc, X[1::2], y[1::2]).code.names
        ('0/1', '0/2', '1/2')
        """
        from sklearn.frozen import FrozenEstimator

        from ..classifiers._frozen import frozen_scores, read_frozen

        frozen, code = read_frozen(
            FrozenEstimator(estimator), "ovo", own_probabilities=False
        )
        observed = pd.Series(np.ravel(as_column(y))).dropna().unique().tolist()
        if unknown := [label for label in observed if label not in code.labels]:
            raise ValueError(
                f"y holds {listing(unknown)}, but the estimator's classes are "
                f"{listing(code.labels)}. Give labels as it was trained on them."
            )
        X = in_memory(X)
        scores = frozen_scores(frozen, code, X)
        index = row_index(X)
        return cls(
            y,
            scores if index is None else pd.DataFrame(scores, index, code.names),
            code=code,
            features=features,
            structure=structure,
            penalty=penalty,
            freq_weights=freq_weights,
        )

    @classmethod
    def from_formula(cls, *args: object, **kwargs: object) -> NoReturn:
        """Refuse: the code, not a formula, says what the columns mean."""
        raise NotImplementedError(
            "VotingFeatureLogit takes no formula. Pass the labels and a table of "
            "decision values."
        )

    def fit(
        self,
        start_params: ArrayLike | None = None,
        *,
        maxiter: int = 100,
        tol: float = 1e-9,
        disp: bool = False,
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, object] | None = None,
        use_t: bool | None = None,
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
        cov_type : {"nonrobust", "HC0", "cluster"}, default "nonrobust"
            ``"HC0"`` holds even if the model is wrong, and ``"cluster"`` even if the
            rows of a group depend on each other.
        cov_kwds : dict, optional
            For ``"cluster"``: each row's ``groups``, and statsmodels'
            ``use_correction`` and ``df_correction``.
        use_t : bool, optional
            Use t and F distributions in place of the normal and χ².

        Returns
        -------
        VotingFeatureLogitResults

        Warns
        -----
        IdentificationWarning
            If ``penalty=0`` and the votes separate labels, so that no estimate
            exists. It is also statsmodels' ``PerfectSeparationWarning``.
            Or if there are too few rows or clusters for ``cov_type``.
        ConvergenceWarning
            If the fit stops short of ``tol``.
        UserWarning
            If scores clearly favour the wrong side, as when they are of another code.
        """
        loss = self._loss()
        options = read_covariance(cov_type, cov_kwds, len(loss.target), self._row_order)
        identify = Identification.of(self._design, loss)
        if options["cov_type"] != "nonrobust" and loss.n_params <= MAX_HESSIAN_SIZE:
            n_free = loss.n_params - identify.constraints().shape[1]
            check_units(options, self._repeats(), n_free)
        fit = fit_softmax(
            loss,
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
            warn(SEPARATION, _SeparationWarning)
        elif not fit.converged:
            warn(
                f"The fit stopped {ending}. Raise maxiter, tol or the penalty.",
                ConvergenceWarning,
            )
        if self._reversed:
            warn(
                f"The scores of {listing(self._reversed)} clearly favour the wrong "
                "side, which can make the shared weight negative. Check their code and "
                "signs: scikit-learn's SVC gives one-vs-rest scores unless "
                "decision_function_shape='ovo', and the opposite sign on two classes. "
                "VotingFeatureLogit.from_estimator reads both from the model."
            )
        if disp:
            print(f"{'Converged' if fit.converged else 'Stopped'} {ending}.")
        params = identify(fit.params)
        return VotingFeatureLogitResults(self, params, fit, options, bool(use_t))

    def predict(self, params: ArrayLike, decision_values: Data = None) -> Probabilities:
        """Return the probabilities at these parameters.

        See :meth:`VotingFeatureLogitResults.predict`.
        """
        if decision_values is None:
            return self._probability(params)
        decision_values = _as_table(decision_values, self.code)
        values, axes = self._read_scores(decision_values)
        matrix = self._design.map.matrix(values)
        probability = np.exp(self._log_probability(params, matrix))
        probability = probability.reshape(*values.shape[:-1], self.code.n_labels)
        if isinstance(decision_values, xr.DataArray):
            return xr.DataArray(
                probability,
                dims=(*axes.dims, "label"),
                coords={
                    **copy_coords(axes.coords),
                    "label": label_coord(self.code.labels),
                },
                name="probability",
            )
        if values.ndim == 2 and (index := row_index(decision_values)) is not None:
            return pd.DataFrame(probability, index, label_array(self.code.labels))
        return probability

    @property
    def feature_names(self) -> list[str]:
        """The names of the columns of ``exog``."""
        return self._design.map.names(self.code)

    def loglikeobs(self, params: ArrayLike) -> Floats:
        """Return each row's log-likelihood, times its frequency weight."""
        log_p = self._log_probability(params)
        return self._repeats() * log_p[np.arange(len(log_p)), self.endog]

    def loglike(self, params: ArrayLike) -> float:
        """Return the log-likelihood, without the penalty."""
        return float(self.loglikeobs(params).sum())

    def score_obs(self, params: ArrayLike) -> Floats:
        """Return the gradient of :meth:`loglikeobs`, (n, P), for all K labels."""
        gradients = self._loss().row_gradients(self._probability(params))
        return gradients * -self._repeats()[:, None]

    def score(self, params: ArrayLike) -> Floats:
        """Return the gradient of :meth:`loglike`."""
        return self._loss().gradient(self._probability(params)) * -self._repeats().sum()

    def information(self, params: ArrayLike) -> Floats:
        """Return the Fisher information, without the penalty."""
        return self._loss().hessian(self._probability(params)) * self._repeats().sum()

    def hessian(self, params: ArrayLike) -> Floats:
        """Return the Hessian of :meth:`loglike`."""
        return -self.information(params)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_design"}

    @cached_property
    def _design(self) -> VotingDesign:
        feature_map = FeatureMap(self.features, self._complement)
        return VotingDesign(self.code, feature_map, self.structure)

    @property
    def _row_order(self) -> RowOrder:
        return RowOrder(self._row_index, self._row_rivals)

    def _read_scores(self, decision_values: Data) -> tuple[Floats, Axes]:
        table = _as_table(decision_values, self.code)
        scores, axes, match = read_scores(table, self.code)
        if self._needs_names and not match.by_name:
            raise ValueError(
                "The training columns were not laid out as the code is, so unnamed "
                "columns could follow either. Name them, as in training."
            )
        return match.in_code_order(scores), axes

    def _loss(self) -> SoftmaxLoss:
        features = self._training_features()
        return self._design.loss(features, self.endog, self._repeats())

    def _without_data(self) -> Self:
        """Return a copy without our own per-row state, for statsmodels to strip."""
        model = copy(self)
        model.data = copy(self.data)
        model.freq_weights = model._row_index = None
        model._row_coords = {}
        return model

    def _training_features(self) -> Floats:
        if self.exog is None:
            raise ValueError("This needs the training rows, which were removed.")
        return self.exog

    def _repeats(self) -> Floats:
        if self.freq_weights is None:
            return np.ones(len(self._training_features()))
        return self.freq_weights

    def _probability(self, params: ArrayLike) -> Floats:
        return np.exp(self._log_probability(params))

    def _log_probability(
        self, params: ArrayLike, matrix: Floats | None = None
    ) -> Floats:
        return log_probability(
            self._training_features() if matrix is None else matrix,
            self._design.tying.coefficients(self._read_params(params)),
        )

    def _read_params(self, params: ArrayLike) -> Floats:
        names = self.exog_names
        if isinstance(params, pd.Series):
            params = align_entries(params, pd.Index(names), "params", "exog_names")
        params = np.asarray(params, dtype=float)
        if params.shape != (len(names),) or not np.isfinite(params).all():
            raise ValueError(
                f"Expected {len(names)} finite parameters, in the order of exog_names."
            )
        return params


def _reversed_votes(
    code: Code, target: Indices, scores: Floats, repeats: Floats
) -> list[str]:
    """Name the classifiers whose scores fall, beyond chance, as their side is right."""
    side = code.matrix.T[target]
    counts = repeats[:, None] * np.abs(side)
    scores = np.nan_to_num(scores)
    side, vote = (
        own - (counts * own).sum(axis=0) / counts.sum(axis=0)
        for own in (side, scores > np.median(scores, axis=0))
    )
    agreement = side * vote * (counts > 0)
    terms = np.column_stack([agreement, agreement.sum(axis=1)])
    z = repeats @ terms / np.sqrt(repeats @ terms**2).clip(1e-300)
    is_reversed = z[:-1] < (0 if z[-1] < -_CLEARLY else -_CLEARLY - 1)
    return [code.names[row] for row in np.flatnonzero(is_reversed)]


def _labelled(column: np.ndarray, index: pd.Index | None) -> Data:
    """Give a column that has been read the row labels of its source."""
    return column if index is None else pd.Series(column, index)


def _read_labels(endog: Data, code: Code | str) -> tuple[Code, Indices]:
    """Return the code on the true labels, and each row's position among its labels."""
    # As objects, so that a NaN in a list of text does not become the label "nan".
    observed = np.asarray(as_column(endog), dtype=object)
    if observed.shape[1:] == (1,):
        observed = observed[:, 0]
    if observed.ndim != 1:
        raise ValueError(
            f"endog must hold one label for each row, but has shape {observed.shape}."
        )
    is_missing = pd.isna(observed)
    if np.ma.isMaskedArray(endog):
        is_missing |= np.ma.getmaskarray(endog).ravel()
    if is_missing.any():
        raise ValueError(
            f"endog has no label in row {is_missing.argmax()}. Drop such rows."
        )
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


def _read_frequencies(freq_weights: Data, code: Code, target: Indices) -> Floats | None:
    """Read how many times each row occurs."""
    if freq_weights is None:
        return None
    weight = read_numbers(freq_weights, "freq_weights", len(target))
    if (bad := ~(np.isfinite(weight) & (weight >= 0))).any():
        raise ValueError(
            f"freq_weights must be finite and not negative; row {bad.argmax()} has "
            f"{weight[bad][0]}."
        )
    totals = np.bincount(target, weight)
    if not np.isfinite(totals.sum()):
        raise ValueError("freq_weights are counts of rows, but their sum overflows.")
    if not totals.all():
        raise ValueError(
            f"freq_weights is zero on every row of the label "
            f"{code.labels[totals.argmin()]!r}, so its intercept has no estimate. "
            "Drop those rows, and the label's classifiers."
        )
    return weight


def _as_table(scores: Data, code: Code) -> Data:
    """Give a lone classifier's scores, which come flat, their column."""
    if code.n_classifiers > 1:
        return scores
    if isinstance(scores, xr.DataArray):
        has_column = scores.ndim != 1 or "classifier" in scores.dims
        return scores if has_column else scores.expand_dims("classifier", -1)
    column = to_pandas(scores)
    if np.ndim(column) != 1:
        return scores
    if isinstance(column, pd.Series) and row_index(scores) is not None:
        return column if len(column) == 1 else column.to_frame()
    return as_numbers(column, "decision_values").reshape(-1, 1)

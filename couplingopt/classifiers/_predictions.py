"""What every classifier shares: the two ends of its fit, and its prediction methods.

These score a block of rows at a time, and finish with each block before the next.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from scipy import sparse
from scipy.special import expit
from sklearn import config_context, get_config
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array, get_tags, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base.arrays import Floats
from .._base.containers import (
    Data,
    count_rows,
    in_memory,
    library,
    row_index,
    take,
    to_pandas,
)
from .._base.messages import warn
from .._base.runner import for_each_block
from .._base.stored import FORMAT_VERSION
from .._calibration.fitted_model import (
    FittedModel,
    best_member,
    block_rows,
    count_members,
    count_unconverged,
    final_log_probability,
    log_probability,
    model_coupling_cost,
    solve,
    to_logits,
)
from .._calibration.training_set import ClassWeight, TrainingSet, read_training_set
from .._codes.names import as_labels, label_array, label_coord
from .._coupling.solving import plan_for
from .._engine.solver import Solution
from .._jit.backend import choose_backend, using
from ..exceptions import ConvergenceWarning
from ._scorers import score_with, scorer_cost

# xarray is imported by the methods that need it, so that predicting starts sooner.
if TYPE_CHECKING:
    import xarray as xr

# Its exponential is the smallest probability given, so that none is exactly zero.
_LOWEST_LOG = -700.0


class ModelField:
    """A public attribute that lives in the fitted model, under a path of keys.

    Setting it changes the predictions. The model is copied first, since a shallow
    copy of the classifier shares it.
    """

    def __init__(self, *path: str) -> None:
        self._path = "_fitted_model", *path
        self.__doc__ = None  # the classifier's own docstring describes the attribute

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, classifier: object, owner: type | None = None) -> Any:
        if classifier is None:
            return self
        value = vars(classifier)
        for key in self._path:
            if key not in value:
                name = type(classifier).__name__
                raise AttributeError(f"{name!r} object has no attribute {self._name!r}")
            value = value[key]
        return value

    def __set__(self, classifier: object, value: object) -> None:
        self._unshared_holder(classifier)[self._path[-1]] = value

    def __delete__(self, classifier: object) -> None:
        self.__get__(classifier)  # raises if there is none
        del self._unshared_holder(classifier)[self._path[-1]]

    def _unshared_holder(self, classifier: object) -> dict[str, Any]:
        holder = vars(classifier)
        for key in self._path[:-1]:
            holder[key] = dict(holder.get(key, {}))
            holder = holder[key]
        return holder


def fitted_model(classifier: Predictions) -> FittedModel:
    """Return the classifier's model, or raise ``NotFittedError``."""
    if not hasattr(classifier, "_fitted_model"):
        check_is_fitted(classifier, "_fitted_model")
    return classifier._fitted_model


class Predictions(ClassifierMixin):
    """scikit-learn's prediction methods, from the fitted model.

    ``fit`` begins with :meth:`_read` and ends in :meth:`_store`. The code's labels are
    the classes that have some weight.
    """

    classes_: np.ndarray
    _fitted_model: FittedModel
    code_ = ModelField("code")

    # With metadata routing on, these are wanted unless the user says otherwise.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def predict(self, X: Data) -> np.ndarray:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            Always the argmax of :meth:`predict_proba`.
        """
        best = self._predict(X, lambda log_p: np.exp(log_p).argmax(axis=1))
        return self.classes_[best]

    def predict_proba(self, X: Data) -> np.ndarray:
        """Return the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Positive, and in the order of ``classes_``.
        """
        return self._predict(X, np.exp)

    def predict_log_proba(self, X: Data) -> np.ndarray:
        """Return the log of :meth:`predict_proba`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Always finite.
        """
        return self._predict(X, lambda log_p: log_p)

    def decision_function(self, X: Data) -> np.ndarray:
        """Return scores that agree with :meth:`predict` and :meth:`predict_proba`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            The log probabilities. With two classes, as scikit-learn requires, the
            log odds of ``classes_[1]``.
        """
        log_p = self.predict_log_proba(X)
        return log_p[:, 1] - log_p[:, 0] if log_p.shape[1] == 2 else log_p

    def pairwise_decision_function(self, X: Data) -> np.ndarray:
        """Return the binary models' raw scores, before any calibration.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classifiers)
            One column per row of ``code_``. A positive score favours its +1 side:
            in one-vs-one the first class of the pair, with two classes too.
        """
        model = best_member(fitted_model(self))
        (scores,) = self._map_scores(model, X, lambda scores: [scores])
        return scores

    def _log_probability(
        self, model: FittedModel, scores: Floats
    ) -> tuple[Floats, int]:
        """Return log p (n, labels of the code), and how many solves stopped short."""
        return log_probability(model, scores)

    def _read(
        self,
        rows: Data,
        y: Data,
        sample_weight: Data | None,
        groups: Data | None,
        class_weight: ClassWeight,
    ) -> TrainingSet:
        """Check the arguments of ``fit``, and that a precomputed kernel is square."""
        data = read_training_set(rows, y, sample_weight, groups, class_weight)
        if get_tags(self).input_tags.pairwise:
            shape = check_array(rows, accept_sparse=True, ensure_all_finite=False).shape
            if shape[0] != shape[1]:
                raise ValueError(
                    "Precomputed matrix must be a square matrix. Input is a "
                    f"{shape[0]}x{shape[1]} matrix. Give the training rows' kernel."
                )
        return data

    def _store(self, model: FittedModel, classes: np.ndarray, X: Data) -> None:
        """Keep a model, and the training columns if there are any: text has none."""
        self.__dict__.pop("n_features_in_", None)
        validate_data(self, _with_readable_names(X), skip_check_array=True)
        if hasattr(self, "n_features_in_") and _holds_sequences(X):
            del self.n_features_in_
        self._fitted_model, self.classes_ = model, classes

    def _predict(self, X: Data, finish: Callable[[Floats], np.ndarray]) -> np.ndarray:
        model, unconverged = fitted_model(self), []

        def predict_block(scores: Floats) -> list[np.ndarray]:
            log_p, n_short = self._log_probability(model, scores)
            unconverged.append(n_short)
            return [finish(self._for_classes(log_p))]

        (result,) = self._map_scores(model, X, predict_block, couples=True)
        _warn_if_unconverged(sum(unconverged))
        return result

    def _for_classes(self, log_p: np.ndarray) -> np.ndarray:
        """Return finite log probabilities with one column for each of ``classes_``."""
        return np.maximum(self._widen(log_p, _LOWEST_LOG), _LOWEST_LOG)

    def _widen(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Add a column for each class that had no weight."""
        if values.shape[1] == len(self.classes_):
            return values
        wide = np.full((len(values), len(self.classes_)), fill)
        wide[:, np.isin(self.classes_, label_array(self.code_.labels))] = values
        return wide

    def _map_scores(
        self,
        model: FittedModel,
        X: Data,
        function: Callable[[Floats], list[np.ndarray]],
        *,
        couples: bool = False,
    ) -> list[np.ndarray]:
        """Apply ``function`` to each block's scores, and join each of its arrays."""

        def answer(rows: Data) -> list[np.ndarray]:
            return function(score_with(model["scorer"], rows, self))

        X = self._with_fitted_columns(X)
        # A service that answers row by row never waits for the compiler.
        n_rows, step, cost = count_rows(X), 1, 0.0
        if n_rows > 1:
            step = block_rows(model)
            cost = scorer_cost(model["scorer"], n_rows * count_members(model))
            cost += model_coupling_cost(model, n_rows) if couples else 0.0
        with using(choose_backend(cost, recurs=True)):
            if n_rows <= step:
                return answer(X)
            first = answer(take(X, slice(0, step)))
            joined = [np.empty((n_rows, *a.shape[1:]), a.dtype) for a in first]
            config = get_config()

            def fill(start: int, stop: int) -> None:
                with config_context(**config):  # it belongs to a thread
                    parts = answer(take(X, slice(start, stop))) if start else first
                for whole, part in zip(joined, parts, strict=True):
                    whole[start:stop] = part

            n_threads = min(effective_n_jobs(getattr(self, "n_jobs", None)), n_rows)
            for_each_block(fill, n_rows, step, n_threads)
        return joined

    def _with_fitted_columns(self, X: Data) -> Data:
        """Return rows that can be sliced, once their columns match the training's."""
        if self._plainly_matches(X):
            return X
        (X,) = indexable(in_memory(X))
        if getattr(X, "ndim", 2) == 1 and hasattr(self, "n_features_in_"):
            check_array(X, dtype=None)  # raises, with advice on reshaping
        validate_data(self, _with_readable_names(X), reset=False, skip_check_array=True)
        return X

    def _plainly_matches(self, X: Data) -> bool:
        """Spot the usual input, whose full check costs more than a row's prediction."""
        names = getattr(self, "feature_names_in_", None)
        if type(X) is pd.DataFrame:
            return names is not None and X.columns.tolist() == names.tolist()
        return (
            type(X) in (np.ndarray, sparse.csr_matrix, sparse.csr_array)
            and names is None
            and X.shape[1:] == (getattr(self, "n_features_in_", None),)
        )


class CoupledPredictions(Predictions):
    """Predictions that are coupled, and the methods that show the coupling."""

    rule_ = ModelField("rule")

    def predict_binary(self, X: Data) -> xr.DataArray:
        """Return each binary classifier's probability of its +1 side.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        DataArray with dimensions (sample, classifier)
            What is coupled. ``couplingopt.couple`` takes it with ``code_``.
        """
        import xarray as xr

        from .._base.coordinates import index_coords

        X, model = in_memory(X), best_member(fitted_model(self))
        (values,) = self._map_scores(
            model, X, lambda scores: [expit(to_logits(model, scores))]
        )
        return xr.DataArray(
            values,
            dims=("sample", "classifier"),
            coords={"classifier": list(self.code_.names)},
            name="prediction",
            attrs={"format_version": FORMAT_VERSION},
        ).assign_coords(index_coords(row_index(X)))

    def couple(self, X: Data) -> xr.Dataset:
        """Return the probabilities, labelled, with each sample's certificate.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        Dataset
            The variables of :func:`couplingopt.couple`. ``probability`` equals
            :meth:`predict_proba`. ``coupled_probability`` is the vector before any
            temperature or blending: the one that ``loss``, ``gap`` and ``status``
            describe.
        """
        from .._base.coordinates import index_coords
        from .._coupling.results import result_dataset

        X, model = in_memory(X), best_member(fitted_model(self))
        code = model["code"]

        def couple_block(scores: Floats) -> list[np.ndarray]:
            logits = to_logits(model, scores)
            solved = solve(model, logits)
            log_p = final_log_probability(
                solved.probability, logits, code, model["calibration"]
            )
            names = "probability", "loss", "gap", "n_iter", "status"
            arrays = [getattr(solved, name) for name in names]
            return [np.exp(self._for_classes(log_p)), *arrays]

        probability, *arrays = self._map_scores(model, X, couple_block, couples=True)
        solution = Solution(*arrays)
        _warn_if_unconverged(count_unconverged(solution))
        plan = plan_for(code, model["rule"])
        result = result_dataset(solution, plan, code, coords=index_coords(row_index(X)))
        if code.n_labels < len(self.classes_):
            every_class = label_coord(as_labels(self.classes_))
            result = result.reindex(label=every_class.values, fill_value=0.0)
        coupled = result["probability"]
        return result.assign(
            probability=coupled.copy(data=probability),
            coupled_probability=coupled.assign_attrs(
                long_name="class probability before any temperature or blending"
            ),
        )


def _with_readable_names(X: Data) -> Data:
    """Return a frame's head in pandas, whose names every scikit-learn can read."""
    is_other_frame = library(X) in ("polars", "pyarrow") and hasattr(X, "columns")
    return to_pandas(take(X, slice(1))) if is_other_frame else X


def _holds_sequences(X: Data) -> bool:
    """Return whether ``X`` is a list of rows that differ in length."""
    return isinstance(X, list | tuple) and len({len(row) for row in X}) > 1


def _warn_if_unconverged(count: int) -> None:
    if count:
        warn(
            f"The coupling stopped short of its tolerance on {count} rows; "
            "couple(X).status shows which.",
            ConvergenceWarning,
        )

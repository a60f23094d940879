"""Predictions made a block of rows at a time."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn import config_context, get_config
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array, indexable
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base.containers import Data, count_rows, in_memory, library, take, to_pandas
from .._base.runner import for_each_block
from .._codes.code import Code
from .._codes.names import label_array
from .._jit.backend import choose_backend, using

# A block of rows holds about this many logits, so working memory is some tens of MB
# and Ctrl-C is heard between blocks.
_BLOCK_VALUES = 2**20
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 64, 8192
# Its exponential is the smallest probability given, so that none is exactly zero.
_LOWEST_LOG = -700.0


class BlockPredictions(ClassifierMixin):
    """Prediction methods, from a subclass's ``_scores`` and ``_log_probability``.

    ``fit`` sets ``classes_`` and ``code_``, whose labels are the classes that have
    some weight.
    """

    classes_: np.ndarray
    code_: Code
    _keeps_kernels: ClassVar = False

    # With metadata routing on, these are wanted unless the user says otherwise.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def _scores(self, X: Data) -> np.ndarray:
        """Return the raw scores (n, M) of rows whose values are yet unchecked."""
        raise NotImplementedError

    def _log_probability(self, X: Data) -> np.ndarray:
        """Return log p (n, labels of the code) of rows whose values are unchecked."""
        raise NotImplementedError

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
        (scores,) = self._map_blocks(
            X, lambda block: [self._scores(block)], couples=False
        )
        return scores

    def _record_features(self, X: Data) -> None:
        """Note the training columns, if ``X`` has any: token lists do not."""
        self.__dict__.pop("n_features_in_", None)
        validate_data(self, _with_readable_names(X), skip_check_array=True)
        if hasattr(self, "n_features_in_") and _holds_sequences(X):
            del self.n_features_in_

    def _predict(
        self, X: Data, finish: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        (result,) = self._map_blocks(
            X, lambda block: [finish(self._for_classes(self._log_probability(block)))]
        )
        return result

    def _for_classes(self, log_p: np.ndarray) -> np.ndarray:
        """Return finite log probabilities with one column for each of ``classes_``."""
        return np.maximum(self._widen(log_p, _LOWEST_LOG), _LOWEST_LOG)

    def _widen(self, values: np.ndarray, fill: float) -> np.ndarray:
        """Add a column for each class that had no weight."""
        if self.code_.n_labels == len(self.classes_):
            return values
        wide = np.full((len(values), len(self.classes_)), fill)
        wide[:, np.isin(self.classes_, label_array(self.code_.labels))] = values
        return wide

    def _scoring_seconds(self, n_rows: int) -> float:
        """Estimate the NumPy back end's time for the scores, if kernels serve them."""
        return 0.0

    def _coupling_seconds(self, n_rows: int) -> float:
        """Estimate the same for the step from scores to probabilities."""
        return 0.0

    def _map_blocks(
        self,
        X: Data,
        function: Callable[[Data], list[np.ndarray]],
        *,
        couples: bool = True,
    ) -> list[np.ndarray]:
        """Apply ``function`` to blocks of rows, and join each of its arrays."""
        X = self._with_fitted_columns(X)
        n_rows = count_rows(X)
        step = _BLOCK_VALUES // self.code_.n_classifiers
        step = min(max(step, _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
        seconds = 0.0  # a service that answers row by row never waits for the compiler
        if n_rows > 1:
            seconds = self._scoring_seconds(n_rows)
            seconds += self._coupling_seconds(n_rows) if couples else 0.0
        with using(choose_backend(seconds, keep_loaded=self._keeps_kernels)):
            if n_rows <= step:
                return function(X)
            first = function(take(X, slice(0, step)))
            joined = [np.empty((n_rows, *a.shape[1:]), a.dtype) for a in first]
            config = get_config()

            def fill(start: int, stop: int) -> None:
                with config_context(**config):  # it belongs to a thread
                    parts = function(take(X, slice(start, stop))) if start else first
                for whole, part in zip(joined, parts, strict=True):
                    whole[start:stop] = part

            n_threads = min(effective_n_jobs(getattr(self, "n_jobs", None)), n_rows)
            for_each_block(fill, n_rows, step, n_threads)
        return joined

    def _with_fitted_columns(self, X: Data) -> Data:
        """Return rows that can be sliced, once their columns match the training's."""
        if self._plainly_matches(X):
            return X
        check_is_fitted(self, "code_")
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
            type(X) is np.ndarray
            and names is None
            and X.shape[1:] == (getattr(self, "n_features_in_", None),)
        )


def _with_readable_names(X: Data) -> Data:
    """Return a frame's head in pandas, whose names every scikit-learn can read."""
    is_other_frame = library(X) in ("polars", "pyarrow") and hasattr(X, "columns")
    return to_pandas(take(X, slice(1))) if is_other_frame else X


def _holds_sequences(X: Data) -> bool:
    """Return whether ``X`` is a list of rows that differ in length."""
    return isinstance(X, list | tuple) and len({len(row) for row in X}) > 1

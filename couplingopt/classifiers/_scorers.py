"""The kinds of scorer that a fitted model can hold, and how each scores rows.

A score is positive for the +1 side of its row of the code. Every scorer is a dictionary
of arrays, builtins and the user's own estimators, and is known by its keys.
"""

from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._base.arrays import Floats, Indices
from .._base.containers import Data, take
from .._base.precision import SMALLEST_PREDICTION
from .._jit.costs import cost
from .._svm.kernels import KernelBasis, KernelInput, check_rows, kernel_expansion
from .._svm.scoring import pairwise_scores, scoring_cost

# Forests and neighbours answer exactly 0 or 1. Read at face value, those answers
# would dwarf all others and leave the sigmoid nothing to work with.
_SCORE_CLIP = 1e-4


class LogisticModels(TypedDict):
    """Logits that are linear in the features, or in a kernel's values on a basis."""

    basis: KernelBasis | None
    coefficients: Floats
    intercept: Floats


class BinaryModels(TypedDict):
    """One scikit-learn estimator for each row of the code.

    Attributes
    ----------
    estimators : list
        Trained on 0 and 1.
    signs : ndarray of shape (M,)
        The side of the code's row that is each estimator's 1.
    columns : list of ndarray, or None
        For a precomputed kernel, the training rows that each estimator saw.
    own_probabilities : bool
        Whether the scores are the logits of ``predict_proba``.
    """

    estimators: list[BaseEstimator]
    signs: NDArray[np.int8]
    columns: list[Indices] | None
    own_probabilities: bool


class FrozenModels(BinaryModels):
    """The binary models within a model that the user has fitted.

    Attributes
    ----------
    steps : list
        The transformers that come before the model.
    model : estimator
        If it gives all the scores itself, it is the only estimator, and there are no
        ``signs``.
    """

    steps: list[BaseEstimator]
    model: BaseEstimator


def score_with(scorer: Any, X: Data, owner: object = None) -> Floats:
    """Return the scores of rows whose values are unchecked; errors name ``owner``."""
    if "dual_coef" in scorer:  # a Machine, or an Ensemble of them
        return pairwise_scores(scorer, check_rows(X, scorer["kernel"], owner))
    if "basis" in scorer:
        return _logistic_scores(scorer, check_numeric_rows(X, owner))
    if "model" in scorer:
        return _frozen_scores(scorer, X)
    return _binary_scores(scorer, X)


def scorer_cost(scorer: Any, n_rows: int) -> float:
    """Return the cost of the part of :func:`score_with` that compiled code can do."""
    if "dual_coef" in scorer:
        return scoring_cost(scorer, n_rows)
    if (basis := scorer.get("basis")) and basis["kernel"] == "rbf":
        return cost("gaussian_scores", n_rows, len(basis["support"]), 0)
    return 0.0


def check_numeric_rows(X: Data, owner: object) -> KernelInput:
    """Return the rows as :class:`LogisticModels` take them: float64, dense or CSR."""
    return check_array(
        X, accept_sparse="csr", dtype=np.float64, estimator=owner, input_name="X"
    )


def score_rows(model: BaseEstimator, X: Data) -> Floats:
    """Return a binary model's score for its class 1."""
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X), dtype=float)
    elif is_regressor(model):  # scikit-learn's wrappers fit one to 0 and 1
        scores = np.asarray(model.predict(X), dtype=float) - 0.5
    else:
        return _logit(model, X, _SCORE_CLIP)
    if scores.ndim == 2 and scores.shape[1] == 2:
        scores = scores[:, 1] - scores[:, 0]
    return _check_finite(scores.reshape(len(scores)), model)


def _logistic_scores(models: LogisticModels, X: KernelInput) -> Floats:
    basis, coefficients = models["basis"], models["coefficients"]
    if basis is None:
        return X @ coefficients + models["intercept"]
    return kernel_expansion(basis, X, coefficients) + models["intercept"]


def _frozen_scores(frozen: FrozenModels, X: Data) -> Floats:
    for step in frozen["steps"]:
        X = step.transform(X)
    model = frozen["model"]
    if not len(frozen["signs"]):
        method = getattr(model, "pairwise_decision_function", model.decision_function)
        scores = np.array(method(_in_canonical_form(X)), dtype=float)
        return _check_finite(scores, model)
    if hasattr(model, "pairwise_indices_"):
        # A OneVsOneClassifier trains its models on arrays, and notes their columns.
        frozen = {**frozen, "columns": model.pairwise_indices_}
        X = validate_data(
            model, X, reset=False, accept_sparse=True, ensure_all_finite=False
        )
    return _binary_scores(frozen, X)


def _binary_scores(models: BinaryModels, X: Data) -> Floats:
    X, columns, scores = _in_canonical_form(X), models["columns"], []
    for index, model in enumerate(models["estimators"]):
        inputs = X if columns is None else take(X, slice(None), columns[index])
        if models["own_probabilities"]:
            scores.append(_logit(model, inputs, SMALLEST_PREDICTION))
        else:
            scores.append(score_rows(model, inputs))
    return np.column_stack(scores) * models["signs"]


def _logit(model: BaseEstimator, X: Data, clip: float) -> Floats:
    logs = np.log(np.asarray(model.predict_proba(X), dtype=float).clip(clip, None))
    return _check_finite(logs[:, 1] - logs[:, 0], model)


def _in_canonical_form(X: Data) -> Data:
    """Return sparse rows sorted, in a copy: a model would sort the user's in place."""
    if sparse.issparse(X) and not getattr(X, "has_canonical_format", True):
        X = X.copy()
        X.sum_duplicates()
    return X


def _check_finite(scores: Floats, model: BaseEstimator) -> Floats:
    if not np.isfinite(scores).all():
        raise ValueError(
            f"{type(model).__name__} gave a score that is NaN or infinite. Check X "
            "for extreme values, and each class for enough rows to train on."
        )
    return scores

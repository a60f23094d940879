"""What the user's base model is, and how it scores rows."""

import warnings
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import clone
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from .._base.arrays import Floats, Indices
from .._base.containers import Data, take
from .._base.precision import SMALLEST_PREDICTION

Signs = NDArray[np.int8]

# Forests and neighbours answer exactly 0 or 1. Read at face value, those answers
# would dwarf all others and leave the sigmoid nothing to work with.
_SCORE_CLIP = 1e-4
_UNSUPERVISED = (
    "clusterer",
    "density_estimator",
    "DensityEstimator",
    "outlier_detector",
)


def last_step(estimator: BaseEstimator) -> BaseEstimator:
    """Return the model at the end of any pipelines."""
    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    return estimator


def check_base_estimator(
    estimator: BaseEstimator, *, own_probabilities: bool = False
) -> None:
    """Refuse an estimator that cannot be trained and scored once per classifier."""
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise TypeError(
            "estimator must be a scikit-learn classifier instance, such as "
            f"LogisticRegression(); got {estimator!r}."
        )
    last = inner = last_step(estimator)
    while inner is not None and not isinstance(inner, FrozenEstimator):
        inner = last_step(getattr(inner, "estimator", None))
    if inner is not None:
        raise ValueError(
            "A FrozenEstimator cannot be refitted, so every classifier of the code "
            "would be the same model. Pass the unfrozen estimator. To calibrate a "
            "fitted model, freeze it whole: CouplingClassifier(FrozenEstimator(model))."
        )
    if get_tags(estimator).estimator_type in _UNSUPERVISED:
        raise ValueError(
            f"{type(last).__name__} is not a classifier: it ignores the labels, so its "
            "scores would favour neither side. Use a classifier."
        )
    # A wrapper, such as a stack, may not show its methods until it is fitted.
    if not isinstance(last, MetaEstimatorMixin):
        check_scores(estimator, own_probabilities=own_probabilities)


def check_scores(model: BaseEstimator, *, own_probabilities: bool = False) -> None:
    """Refuse a model that lacks the method to score rows with."""
    if hasattr(model, "predict_proba"):
        return
    name = type(last_step(model)).__name__
    if not hasattr(model, "decision_function"):
        raise ValueError(
            f"{name} has neither decision_function nor predict_proba, so it gives no "
            "scores. Use a classifier that has one."
        )
    if own_probabilities:
        raise ValueError(
            "calibration=None couples the estimator's own probabilities, but "
            f"{name} has no predict_proba. Use calibration='auto' or 'sigmoid'."
        )


def with_binary_class_weights(
    estimator: BaseEstimator, labels: Sequence[Hashable]
) -> BaseEstimator:
    """Return the estimator, with any ``class_weight`` on two labels put on 0 and 1."""
    renamed = {}
    for name, value in estimator.get_params().items():
        if name.rpartition("__")[2] != "class_weight" or not isinstance(value, dict):
            continue
        if len(labels) == 2 and set(value) <= set(labels):
            renamed[name] = {labels.index(key): value[key] for key in value}
        elif not set(value) <= {0, 1}:
            warnings.warn(
                f"The base model's {name}={value} cannot weight those classes: each "
                "binary model sees only the classes 0 and 1. Give class_weight to the "
                "outer classifier instead.",
                stacklevel=5,
            )
    return clone(estimator).set_params(**renamed) if renamed else estimator


def with_input_tags_of(estimator: BaseEstimator, tags: Tags) -> Tags:
    """Make a wrapper's ``tags`` accept the inputs that its base estimator does."""
    base = get_tags(estimator).input_tags
    for name in ("pairwise", "sparse", "allow_nan", "positive_only"):
        setattr(tags.input_tags, name, getattr(base, name))
    return tags


def score_binary_models(
    estimators: list[BaseEstimator],
    columns: list[Indices] | None,
    X: Data,
    *,
    signs: Signs,
    own_probabilities: bool = False,
) -> Floats:
    """Return scores (n, M), or the logits of the models' own probabilities.

    ``signs`` is -1 for each model whose class 1 is its classifier's −1 side.
    """
    X, scores = in_canonical_form(X), []
    for index, model in enumerate(estimators):
        inputs = X if columns is None else take(X, slice(None), columns[index])
        if own_probabilities:
            scores.append(_logit(model, inputs, SMALLEST_PREDICTION))
        else:
            scores.append(score_rows(model, inputs))
    return np.column_stack(scores) * signs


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
    return check_finite(scores.reshape(len(scores)), model)


def in_canonical_form(X: Data) -> Data:
    """Return sparse rows sorted, in a copy: a model would sort the user's in place."""
    if sparse.issparse(X) and not getattr(X, "has_canonical_format", True):
        X = X.copy()
        X.sum_duplicates()
    return X


def check_finite(scores: Floats, model: BaseEstimator) -> Floats:
    """Return the model's scores, unless one is NaN or infinite."""
    if not np.isfinite(scores).all():
        raise ValueError(
            f"{type(model).__name__} gave a score that is NaN or infinite. Check X "
            "for extreme values, and each class for enough rows to train on."
        )
    return scores


def _logit(model: BaseEstimator, X: Data, clip: float) -> Floats:
    logs = np.log(np.asarray(model.predict_proba(X), dtype=float).clip(clip, None))
    return check_finite(logs[:, 1] - logs[:, 0], model)

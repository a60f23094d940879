"""One clone of a scikit-learn estimator for each row of a code."""

import warnings
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn import clone, config_context, get_config
from sklearn.base import MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._base.precision import SMALLEST_PREDICTION
from .._base.rows import take
from .._base.tasks import run_tasks
from .._learning.folds import Fold, HeldOut, gather
from .._learning.offsets import offset_columns, offsets
from .._learning.training_set import TrainingSet

# Forests and neighbours answer exactly 0 or 1. Read at face value, those answers
# would dwarf all others and leave the sigmoid nothing to work with.
_SCORE_CLIP = 1e-4
_UNSUPERVISED = (
    "clusterer",
    "density_estimator",
    "DensityEstimator",
    "outlier_detector",
)


@dataclass(frozen=True)
class BinaryModels:
    """The result of :func:`fit_binary_models`.

    Attributes
    ----------
    estimators : list
        One for each row of the code, trained on 1 for the +1 side and 0 for -1.
    columns : list of ndarray, or None
        For a precomputed kernel, the training rows that each estimator saw.
    held_out : HeldOut
    """

    estimators: list[Any]
    columns: list[np.ndarray] | None
    held_out: HeldOut


def check_base_estimator(estimator: Any, *, own_probabilities: bool = False) -> None:
    """Refuse an estimator that cannot be trained and scored once per classifier."""
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise TypeError(
            "estimator must be a scikit-learn classifier instance, such as "
            f"LogisticRegression(); got {estimator!r}."
        )
    if isinstance(_last_step(estimator), FrozenEstimator):
        raise ValueError(
            "A FrozenEstimator cannot be refitted, so every classifier of the code "
            "would be the same model. Pass the unfrozen estimator, or give the "
            "outputs of fitted models to couplingopt.couple."
        )
    last = _last_step(estimator)
    kind = get_tags(estimator).estimator_type
    if kind in _UNSUPERVISED:
        raise ValueError(
            f"{type(last).__name__} is not a classifier: it ignores the labels, so its "
            "scores would favour neither side. Use a classifier."
        )
    # A wrapper, such as a stack, may not show its methods until it is fitted.
    if not isinstance(last, MetaEstimatorMixin):
        check_scores(estimator, own_probabilities=own_probabilities)


def check_scores(model: Any, *, own_probabilities: bool = False) -> None:
    """Refuse a model that lacks the method to score rows with."""
    if hasattr(model, "predict_proba"):
        return
    name = type(_last_step(model)).__name__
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


def with_input_tags_of(estimator: Any, tags: Tags) -> Tags:
    """Make a wrapper's ``tags`` accept the inputs that its base estimator does."""
    base = get_tags(estimator).input_tags
    for name in ("pairwise", "sparse", "allow_nan", "positive_only"):
        setattr(tags.input_tags, name, getattr(base, name))
    return tags


def fit_binary_models(
    estimator: Any,
    matrix: np.ndarray,
    data: TrainingSet,
    folds: list[Fold],
    *,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> BinaryModels:
    """Fit each row of the code ``matrix`` on all the data, and score the folds."""
    pairwise = get_tags(estimator).input_tags.pairwise
    metadata, routed = _metadata(estimator, data, calibrated=bool(folds))
    seeds = _seeds(random_state, len(matrix))
    parts = [(data.rows, None), *folds]
    results = run_tasks(
        _fit_one,
        [
            (estimator, data.X, data.y, sides, train, test, metadata, routed, seed)
            for train, test in parts
            for sides, seed in zip(matrix, seeds, strict=True)
        ],
        n_jobs=n_jobs,
        verbose=verbose,
    )
    estimators = []
    edges = np.cumsum([0, *(len(test) for _, test in folds)])
    scores = np.empty((edges[-1], len(matrix)))
    for index, result in enumerate(results):
        part, column = divmod(index, len(matrix))
        if part == 0:
            estimators.append(result)
        else:
            scores[edges[part - 1] : edges[part], column] = result
    columns = None
    if pairwise:
        columns = [_involved(sides, data.y, data.rows) for sides in matrix]
    held_out = gather(scores, folds, data.y, data.weight)
    for column in offset_columns(held_out.scores, edges):
        inputs = take(data.X, held_out.rows, columns[column] if columns else None)
        difference = _score(estimators[column], inputs) - held_out.scores[:, column]
        held_out.scores[:, column] += offsets(
            difference, matrix[column, held_out.y], edges
        )
    return BinaryModels(estimators, columns, held_out)


def score_binary_models(
    estimators: list[Any],
    columns: list[np.ndarray] | None,
    X: Any,
    *,
    own_probabilities: bool = False,
) -> np.ndarray:
    """Return scores (n, M), or the logits of the models' own probabilities."""
    scores = []
    for index, model in enumerate(estimators):
        inputs = X if columns is None else take(X, slice(None), columns[index])
        if own_probabilities:
            scores.append(_logit(model, inputs, SMALLEST_PREDICTION))
        else:
            scores.append(_score(model, inputs))
    return np.column_stack(scores)


def _fit_one(
    estimator: Any,
    X: Any,
    y: np.ndarray,
    sides: np.ndarray,
    train: np.ndarray,
    test: np.ndarray | None,
    metadata: dict[str, np.ndarray],
    routed: bool,
    seed: int | None,
) -> Any:
    """Return the model fitted on ``train``, or only its scores on ``test``."""
    rows = _involved(sides, y, train)
    columns = rows if get_tags(estimator).input_tags.pairwise else None
    model = clone(estimator)
    if seed is not None:
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, seed))
    with config_context(enable_metadata_routing=routed):
        model.fit(
            take(X, rows, columns),
            (sides[y[rows]] > 0).astype(int),
            **{name: values[rows] for name, values in metadata.items()},
        )
    check_scores(model)
    return model if test is None else _score(model, take(X, test, columns))


def _involved(sides: np.ndarray, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return rows[sides[y[rows]] != 0]


def _seeds(random_state: Any, count: int) -> list[Any]:
    if random_state is None:
        return [None] * count
    return check_random_state(random_state).randint(2**31 - 1, size=count).tolist()


def _score(model: Any, X: Any) -> np.ndarray:
    if not hasattr(model, "decision_function"):
        return _logit(model, X, _SCORE_CLIP)
    scores = np.asarray(model.decision_function(X), dtype=float)
    if scores.ndim == 2 and scores.shape[1] == 2:
        scores = scores[:, 1] - scores[:, 0]
    return _finite(scores.reshape(len(scores)), model)


def _logit(model: Any, X: Any, clip: float) -> np.ndarray:
    logs = np.log(np.asarray(model.predict_proba(X), dtype=float).clip(clip, None))
    return _finite(logs[:, 1] - logs[:, 0], model)


def _finite(scores: np.ndarray, model: Any) -> np.ndarray:
    if not np.isfinite(scores).all():
        raise ValueError(
            f"{type(model).__name__} gave a score that is NaN or infinite. Check X "
            "for extreme values, and each class for enough rows to train on."
        )
    return scores


def _last_step(estimator: Any) -> Any:
    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    return estimator


def _metadata(
    estimator: Any, data: TrainingSet, *, calibrated: bool
) -> tuple[dict[str, np.ndarray], bool]:
    """Return the base model's fit arguments, and whether scikit-learn routes them.

    Requests that the user has set are followed. Where there are none, the weights
    go to the final classifier, with routing on or off.
    """
    given = {"sample_weight": data.weight, "groups": data.groups}
    offered = {name: values for name, values in given.items() if values is not None}
    routing = get_config()["enable_metadata_routing"]
    if not offered:
        return {}, routing
    if routing:
        requested = get_routing_for_object(estimator).consumes("fit", offered)
        if "sample_weight" in requested or _declines_weights(estimator):
            return {name: offered[name] for name in requested}, True
        # Do without routing only to deliver weights, and only if no groups are lost.
        if requested and (data.weight is None or not _keyword(estimator, "groups")):
            return offered, True

    keywords = {name: _keyword(estimator, name) for name in offered}
    if keywords.get("sample_weight", "") is None:
        problem = f"{type(_last_step(estimator)).__name__}.fit takes no sample_weight"
        if not calibrated:
            raise ValueError(
                f"{problem} and nothing is calibrated, so the weights would have no "
                "effect. Use another estimator, or calibration='auto'."
            )
        warnings.warn(
            f"{problem}, so the weights shape only the calibration.", stacklevel=4
        )
    return {key: offered[name] for name, key in keywords.items() if key}, False


def _declines_weights(estimator: Any) -> bool:
    request = getattr(get_routing_for_object(_last_step(estimator)), "fit", None)
    return request is not None and request.requests.get("sample_weight") is False


def _keyword(estimator: Any, name: str) -> str | None:
    """Return the keyword under which ``fit`` takes ``name`` without routing."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        inner = _keyword(last, name)
        return inner and f"{step}__{inner}"
    if has_fit_parameter(estimator, name):
        return name
    parameters = signature(estimator.fit).parameters.values()
    if not any(each.kind is Parameter.VAR_KEYWORD for each in parameters):
        return None
    # A search or a similar wrapper: groups are for its folds, the rest for its model.
    if name == "groups":
        splitter = get_routing_for_object(getattr(estimator, "cv", None))
        return name if splitter.consumes("split", [name]) else None
    wrapped = getattr(estimator, "estimator", None)
    return name if wrapped is None else _keyword(wrapped, name)

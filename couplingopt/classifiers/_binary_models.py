"""One clone of a scikit-learn estimator for each row of a code."""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import clone, config_context
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state, get_tags

from .._base.arrays import Floats, Indices
from .._base.containers import Data, count_rows, take
from .._base.messages import warn
from .._base.runner import run_tasks
from .._calibration.folds import Fold, Seed
from .._calibration.levelling import level_of, needs_levelling
from .._calibration.out_of_fold import OutOfFold
from .._calibration.training_set import TrainingSet
from .._codes.code import Code
from .._svm.libsvm import NuSVC, nu_limit
from ._base_model import (
    FitMetadata,
    check_scores,
    last_step,
    metadata_for,
    with_binary_class_weights,
)
from ._scorers import BinaryModels, score_rows


class _BinaryTask(NamedTuple):
    """One binary problem. ``sides`` is +1 on the labels that are the model's 1."""

    estimator: BaseEstimator
    X: Data
    y: Indices
    weight: Floats | None
    metadata: FitMetadata
    sides: NDArray[np.int8]
    seed: int | None

    def involved(self, rows: Indices) -> Indices:
        return rows[self.sides[self.y[rows]] != 0]

    def columns(self, train: Indices) -> Indices | None:
        """Return the columns of a precomputed kernel that a model of ``train`` uses."""
        pairwise = get_tags(self.estimator).input_tags.pairwise
        return self.involved(train) if pairwise else None

    def level(self, model: BaseEstimator, train: Indices, rows: Indices) -> float:
        """Return the level, on ``rows``, of a model of the rows ``train``."""
        rows = self.involved(rows)
        scores = score_rows(model, take(self.X, rows, self.columns(train)))
        return level_of(scores, self.sides[self.y[rows]])


class _FoldScores(NamedTuple):
    """A fold's held-out scores, and its model's level if they must be moved."""

    scores: Floats
    level: float | None


def fit_binary_models(
    estimator: BaseEstimator,
    code: Code,
    data: TrainingSet,
    folds: list[Fold],
    params: dict[str, Data],
    n_jobs: int | None,
    random_state: Seed,
    *,
    verbose: int = 0,
) -> tuple[BinaryModels, OutOfFold]:
    """Fit each row of the code on all the data, and score the folds.

    ``params`` is metadata for the estimator, beside the weights and groups.
    """
    estimator = with_binary_class_weights(estimator, code.labels)
    metadata = metadata_for(estimator, data, params, calibrated=bool(folds))
    signs, seeds = _signs(code), _seeds(random_state, code.n_classifiers)
    tasks = [
        _BinaryTask(
            estimator, data.X, data.y, data.weight, metadata, sides * sign, seed
        )
        for sides, sign, seed in zip(code.matrix, signs, seeds, strict=True)
    ]
    rows = data.rows
    # Dask sends an array to a worker only once if it is an argument by itself.
    work = [(*part, *task) for part in [(rows, None), *folds] for task in tasks]
    results = run_tasks(_run, work, n_jobs=n_jobs, verbose=verbose)
    estimators = list(islice(results, len(tasks)))

    kept, failures = [], []
    scores = np.empty((sum(len(fold.test) for fold in folds), len(tasks)))
    start = 0
    for fold in folds:
        block, failure = scores[start : start + len(fold.test)], None
        for column, result in enumerate(islice(results, len(tasks))):
            if isinstance(result, ValueError):
                failure = result
                continue
            block[:, column] = result.scores
            if result.level is not None:
                final = tasks[column].level(estimators[column], rows, fold.train)
                block[:, column] += final - result.level
        if failure is None:
            kept.append(fold)
            start += len(fold.test)
        else:
            failures.append(failure)
    next(results, None)  # lets the progress bar and the workers finish
    _report_failures(estimator, failures, len(folds))
    scores *= signs
    columns = None
    if get_tags(estimator).input_tags.pairwise:
        columns = [task.involved(rows) for task in tasks]
    models = BinaryModels(
        estimators=estimators, signs=signs, columns=columns, own_probabilities=False
    )
    return models, data.out_of_fold(scores[:start], kept)


def _signs(code: Code) -> NDArray[np.int8]:
    """Return the side that is each model's 1: +1, or between two labels the later.

    Settings such as class weights, priors and monotonic constraints then mean what
    they do in the bare model, and in ``OneVsOneClassifier``.
    """
    if not code.is_pairwise:
        return np.ones(code.n_classifiers, np.int8)
    plus, minus = code._structure.pairs
    return np.where(plus > minus, 1, -1).astype(np.int8)


def _seeds(random_state: Seed, count: int) -> list[int | None]:
    if random_state is None:
        return [None] * count
    return check_random_state(random_state).randint(2**31 - 1, size=count).tolist()


def _run(train: Indices, test: Indices | None, *fields: Any) -> object:
    task = _BinaryTask(*fields)
    return _fit(task, train) if test is None else _score_fold(task, Fold(train, test))


def _fit(task: _BinaryTask, train: Indices) -> BaseEstimator:
    """Return a clone of the estimator, fitted on its part of ``train``."""
    model = clone(task.estimator)
    if task.seed is not None:
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, task.seed))
    rows = task.involved(train)
    if isinstance(last := last_step(model), NuSVC):
        last.set_params(nu=_feasible_nu(last.nu, task, rows))
    arguments = {
        name: take(values, rows) if _is_by_row(values, len(task.y)) else values
        for name, values in task.metadata.arguments.items()
    }
    with config_context(enable_metadata_routing=task.metadata.routed):
        model.fit(
            take(task.X, rows, task.columns(train)),
            (task.sides[task.y[rows]] > 0).astype(int),
            **arguments,
        )
    check_scores(model)
    return model


def _score_fold(task: _BinaryTask, fold: Fold) -> _FoldScores | ValueError:
    """Score a fold's test rows, and its training rows if it needs levelling."""
    train, test = fold
    try:
        model = _fit(task, train)
        scores = score_rows(model, take(task.X, test, task.columns(train)))
        tilted = needs_levelling(
            task.sides[None], task.y, task.weight, fold, scores[:, None]
        )
        return _FoldScores(scores, task.level(model, train, train) if tilted else None)
    except ValueError as error:  # the other folds may have rows enough
        return error


def _is_by_row(values: Data, n_rows: int) -> bool:
    is_array = isinstance(values, list | tuple) or len(getattr(values, "shape", ()))
    return bool(is_array) and count_rows(values) == n_rows


def _feasible_nu(nu: float, task: _BinaryTask, rows: Indices) -> float:
    """Return ``nu``, kept feasible on ``rows`` if it is on them all."""
    weight = np.ones(len(task.y))
    for name, values in task.metadata.arguments.items():
        if name.endswith("sample_weight"):
            weight = np.asarray(values, dtype=float)
    in_fold, in_all = (
        nu_limit(np.bincount(task.sides[task.y[each]] > 0, weight[each]))
        for each in (rows, task.involved(np.flatnonzero(task.y >= 0)))
    )
    # A lowered nu keeps the share of its limit that it has on all the rows.
    return nu if nu < in_fold else nu * min(in_fold / in_all, 1)


def _report_failures(
    estimator: BaseEstimator, failures: list[ValueError], n_folds: int
) -> None:
    if not failures:
        return
    problem = (
        f"{type(last_step(estimator)).__name__} was fitted on all the rows, but fails "
        f'on the fewer rows of {len(failures)} of {n_folds} folds: "{failures[0]}"'
    )
    if len(failures) == n_folds:
        raise ValueError(
            f"{problem} Raise cv, so that each fold keeps more rows, or give the "
            "smallest classes more rows."
        ) from failures[0]
    warn(f"{problem} The calibration uses the other folds.")

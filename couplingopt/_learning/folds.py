"""Folds in which every label, however rare, can be trained on."""

from dataclasses import dataclass, replace
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

Fold = tuple[np.ndarray, np.ndarray]

# Calibration gains nothing from more held-out rows, or from over 256 MB of scores.
_MAX_ROWS = 2**17
_MAX_SCORES = 2**25


@dataclass(frozen=True)
class HeldOut:
    """Scores from models that never saw the scored rows.

    Attributes
    ----------
    scores : ndarray of shape (n, M)
        A positive score favours the classifier's +1 side.
    y : ndarray of shape (n,)
        Each row's label, as a column of the code.
    weight : ndarray of shape (n,)
        Row weights. They sum to the effective number of distinct rows, whatever the
        scale of the user's weights and however often the folds repeat a row.
    rows : ndarray of shape (n,)
        Each row's position in the training data.
    """

    scores: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    rows: np.ndarray

    def label_rows(self, n_labels: int) -> np.ndarray:
        """Return how many distinct rows each label has."""
        _, first = np.unique(self.rows, return_index=True)
        return np.bincount(self.y[first], minlength=n_labels)

    def unweighted(self) -> "HeldOut":
        """Return the same rows as if the user had given no weights."""
        return replace(self, weight=1 / np.bincount(self.rows)[self.rows])


def make_folds(
    cv: Any,
    X: Any,
    y: np.ndarray,
    groups: np.ndarray | None,
    random_state: Any,
    *,
    n_classifiers: int = 1,
    targets: np.ndarray | None = None,
) -> list[Fold]:
    """Return (train, test) row numbers, with every label in every training part.

    ``y`` holds label numbers, or -1 on rows to leave out. A splitter is shown
    ``targets``, the user's own labels. Where a training part would lack a label,
    that label's rows join it and are not scored. Past the memory limit for
    ``n_classifiers`` scores a row, each label's test rows are thinned evenly.
    """
    if cv is None or isinstance(cv, Integral):
        splits = _deal(5 if cv is None else int(cv), y, groups, random_state)
    else:
        splitter = check_cv(cv, classifier=True)
        shown = y if targets is None else targets
        splits = [
            _check_split(train, test, len(y))
            for train, test in splitter.split(X, shown, groups)
        ]
        if not splits:
            raise ValueError(
                "cv gave no splits. A generator is used up by one fit: pass a list."
            )
    folds = []
    for train, test in splits:
        train, test = train[y[train] >= 0], test[y[test] >= 0]
        lacking = (y >= 0) & ~np.isin(y, y[train])
        test = test[~lacking[test]]
        if len(test):
            folds.append((np.sort(np.r_[train, np.flatnonzero(lacking)]), test))
    limit = min(_MAX_ROWS, _MAX_SCORES / n_classifiers)
    stride = ceil(sum(len(test) for _, test in folds) / limit)
    if stride > 1:
        folds = [(train, _thin(test, y, stride)) for train, test in folds]
    return folds


def gather(
    scores: np.ndarray, folds: list[Fold], y: np.ndarray, weight: np.ndarray | None
) -> HeldOut:
    """Attach labels and weights to the folds' stacked test scores."""
    rows = np.concatenate([test for _, test in folds] or [np.empty(0, np.intp)])
    repeats = np.bincount(rows)[rows]
    if weight is None or not len(rows):
        return HeldOut(scores, y[rows], 1 / repeats, rows)
    share = weight[rows] / weight[rows].max()
    # Kish's effective sample size, so that priors weigh the same at any scale.
    share *= np.sum(share / repeats) / np.sum(share**2 / repeats)
    return HeldOut(scores, y[rows], share / repeats, rows)


def _deal(
    n_folds: int, y: np.ndarray, groups: np.ndarray | None, random_state: Any
) -> list[Fold]:
    """Deal whole groups to the folds like cards, one label after another."""
    if n_folds < 2:
        raise ValueError(f"cv must be at least 2 folds; got {n_folds}.")
    rows = np.flatnonzero(y >= 0)
    counts = np.bincount(y[rows])
    if groups is None:
        group = np.arange(len(rows))
    else:
        group, _ = pd.factorize(groups[rows])
        if group.max() == 0:
            raise ValueError(
                "groups holds a single group, so no group can be held out. Pass at "
                "least two groups, or leave groups out."
            )
    sizes = np.bincount(group)
    # A group stands for its rarest label, which most needs spreading out.
    rarity = np.argsort(np.argsort(counts, kind="stable"))[y[rows]]
    stratum = np.full(len(sizes), len(counts))
    np.minimum.at(stratum, group, rarity)
    # Rows often come sorted, so always shuffle; but repeatably, unless asked.
    random = check_random_state(0 if random_state is None else random_state)
    order = np.lexsort((random.permutation(len(sizes)), -sizes, stratum))
    n_folds = min(n_folds, len(sizes), max(counts.max(), 2))
    fold = (np.argsort(order) % n_folds)[group]
    return [(rows[fold != k], rows[fold == k]) for k in range(n_folds)]


def _check_split(train: Any, test: Any, n_rows: int) -> Fold:
    """Return a user's split as row numbers, from row numbers or masks."""
    rows = np.arange(n_rows)
    try:
        train, test = (
            rows[np.asarray(part)] if len(part) else rows[:0] for part in (train, test)
        )
    except IndexError as error:
        raise ValueError(
            f"cv holds a split that does not index the {n_rows} rows given to fit: "
            f"{error}"
        ) from error
    if len(shared := np.intersect1d(train, test)):
        raise ValueError(
            f"cv puts row {shared[0]} in both parts of a split. Calibration needs "
            "scores from models that did not train on the scored rows."
        )
    return train, test


def _thin(rows: np.ndarray, y: np.ndarray, stride: int) -> np.ndarray:
    return np.sort(rows[np.argsort(y[rows], kind="stable")][::stride])

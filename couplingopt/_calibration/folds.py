"""Folds in which every label, however rare, can be trained on."""

from collections.abc import Iterable, Sequence
from math import ceil
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils import check_random_state

from .._base.arrays import Floats, Indices

Splits: TypeAlias = int | BaseCrossValidator | Iterable[Sequence[ArrayLike]] | None
Seed = int | np.random.RandomState | None

# Calibration gains nothing from more held-out rows, or from over 128 MB of scores.
_MAX_ROWS = 2**17
_MAX_SCORES = 2**24
# Each label keeps one held-out row even past that, up to 1 GB of scores.
_MAX_SCORES_OF_ONE_ROW_EACH = 2**27
# One fold may be enough if it holds out this many rows, and this many of each label.
_MANY_ROWS, _MANY_OF_A_LABEL = 2000, 100
# Learning from rows whose log losses sum to L adds about 1.4·K/L of the loss on new
# rows. This much for each of the K labels keeps that to 0.7%.
_LOSS_PER_LABEL = 200.0


class Fold(NamedTuple):
    """The numbers of the rows that a model trains on, and of those that it scores."""

    train: Indices
    test: Indices


def make_folds(
    cv: Splits,
    X: object,
    y: Indices,
    groups: NDArray[Any] | None,
    random_state: Seed,
    *,
    n_classifiers: int = 1,
    targets: NDArray[Any] | None = None,
    copies: Indices | None = None,
) -> list[Fold]:
    """Return the folds, with every label in every training part.

    ``y`` holds label numbers, or -1 on rows to leave out. A splitter is shown
    ``targets``, the user's own labels. An integer ``cv`` splits no group, and no
    rows that share a number in ``copies``. Where a training part would lack a label,
    that label's rows join it and are not scored. Past the memory limit for
    ``n_classifiers`` scores a row, each label's test rows are thinned.
    """
    if cv is None or isinstance(cv, Integral):
        rows = np.flatnonzero(y >= 0)
        units = _units(rows, groups, copies)
        splits = _deal(5 if cv is None else int(cv), rows, y, units, random_state)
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
        folds.append(Fold(np.sort(np.r_[train, np.flatnonzero(lacking)]), test))
    return within_memory(folds, y, n_classifiers)


def one_may_do(
    folds: list[Fold], cv: Splits, y: Indices, groups: NDArray[Any] | None
) -> bool:
    """Tell whether to calibrate on the first fold, before training any other.

    The user's own splits are all used. So are groups, whose rows tell less.
    """
    if not folds or groups is not None or not (cv is None or isinstance(cv, Integral)):
        return False
    counts = np.bincount(y[folds[0].test], minlength=y.max() + 1)
    return counts.sum() >= _MANY_ROWS and counts.min() >= _MANY_OF_A_LABEL


def count_needed(n_folds: int, log_p: Floats, y: Indices, weight: Floats) -> int:
    """Return how many folds calibrate as well as all, from one fold's log p (n, K)."""
    loss = -weight @ log_p[np.arange(len(y)), y]
    return ceil(n_folds / (1 + n_folds * loss / (_LOSS_PER_LABEL * log_p.shape[1])))


def scored_rows(folds: list[Fold]) -> Indices:
    """Return the folds' test rows, one fold after another."""
    return np.concatenate([test for _, test in folds] or [np.empty(0, np.intp)])


def within_memory(folds: list[Fold], y: Indices, n_classifiers: int) -> list[Fold]:
    """Thin each label's test rows evenly if need be, and drop folds without any."""
    rows = scored_rows(folds)
    limit = min(_MAX_ROWS, _MAX_SCORES // n_classifiers)
    kept = np.ones(len(rows), dtype=bool)
    if len(rows) > limit:
        by_label = np.argsort(y[rows], kind="stable")
        counts = np.bincount(y[rows])
        chosen = np.concatenate(
            [
                first + np.arange(quota) * count // quota
                for first, count in zip(counts.cumsum() - counts, counts, strict=True)
                if (quota := max(int(count) * limit // len(rows), int(count > 0)))
            ]
        )
        stride = -(-len(chosen) * n_classifiers // _MAX_SCORES_OF_ONE_ROW_EACH)
        kept[:] = False
        kept[by_label[chosen[::stride]]] = True
    parts = np.split(kept, np.cumsum([len(test) for _, test in folds]))
    return [
        Fold(train, test[part])
        for (train, test), part in zip(folds, parts[:-1], strict=True)
        if part.any()
    ]


def _units(
    rows: Indices, groups: NDArray[Any] | None, copies: Indices | None
) -> Indices:
    """Return a number for each of ``rows``, shared by those that no fold may part."""
    original = pd.factorize(rows if copies is None else copies[rows])[0]
    if groups is None:
        return original
    group, _ = pd.factorize(groups[rows])
    if group.max() == 0:
        raise ValueError(
            "groups holds a single group, so no group can be held out. Pass at "
            "least two groups, or leave groups out."
        )
    if copies is None:
        return group
    # Groups that share a copied row become one, unless that leaves too few for folds.
    links = sparse.csr_array((np.ones(len(rows)), (original, group)))
    joined = connected_components(links.T @ links, directed=False)[1][group]
    largest = max(int(np.bincount(group).max()), len(rows) / 3)
    return joined if np.bincount(joined).max() <= largest else group


def _deal(
    n_folds: int, rows: Indices, y: Indices, units: Indices, random_state: Seed
) -> list[Fold]:
    """Deal whole units to the folds like cards, one label after another."""
    if n_folds < 2:
        raise ValueError(f"cv must be at least 2 folds; got {n_folds}.")
    counts, sizes = np.bincount(y[rows]), np.bincount(units)
    # A unit stands for its rarest label, which most needs spreading out.
    rarity = np.argsort(np.argsort(counts, kind="stable"))[y[rows]]
    stratum = np.full(len(sizes), len(counts))
    np.minimum.at(stratum, units, rarity)
    # Rows often come sorted, so always shuffle; but repeatably, unless asked.
    random = check_random_state(0 if random_state is None else random_state)
    order = np.lexsort((random.permutation(len(sizes)), -sizes, stratum))
    n_folds = min(n_folds, len(sizes), max(int(np.bincount(stratum).max()), 2))
    fold = (np.argsort(order) % n_folds)[units]
    return [Fold(rows[fold != k], rows[fold == k]) for k in range(n_folds)]


def _check_split(train: NDArray[Any], test: NDArray[Any], n_rows: int) -> Fold:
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
    return Fold(train, test)

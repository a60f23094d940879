"""The training rows and the held-out rows on which ``compare`` scores the methods."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from .._base.arrays import Floats, Indices
from .._io.datasets import LabelledData
from .._io.messages import counted, listing, log

_MAX_LABELS = 200
_MAX_VALUES = 200 * 10**6
# Two to train on, so that one can be left out of a fold, and one to hold out.
_LEAST_ROWS = 3


class Holdout(NamedTuple):
    """Standardised features, and labels numbered from 0."""

    X_train: Floats
    y_train: Indices
    groups: Indices | None
    X_test: Floats
    y_test: Indices


def hold_out(data: LabelledData, test_size: float, max_rows: int, seed: int) -> Holdout:
    """Split a sample of the rows, and prepare the features from the training part."""
    classes = _usable_classes(data.labels)
    n_rows = sum(map(len, classes))
    random = np.random.default_rng(seed)
    share = min(max_rows / n_rows, 1.0)
    classes = [
        random.permutation(rows)[: max(round(share * len(rows)), _LEAST_ROWS)]
        for rows in classes
    ]
    if (n_used := sum(map(len, classes))) < n_rows:
        log.warning(
            f"Using a random {n_used:,} of the {n_rows:,} rows; "
            f"--max-rows {n_rows} would use them all."
        )

    groups = None if data.groups is None else pd.factorize(data.groups)[0]
    if groups is None:
        cuts = [
            np.clip(round(test_size * len(rows)), 1, len(rows) - 2) for rows in classes
        ]
        held = np.concatenate([rows[:n] for rows, n in zip(classes, cuts, strict=True)])
    else:
        held = _held_out_groups(classes, groups, test_size, seed)
    rows = np.concatenate(classes)
    y = np.repeat(np.arange(len(classes)), list(map(len, classes)))
    order = random.permutation(len(rows))
    rows, y = rows[order], y[order]
    test = np.isin(rows, held)

    X = _dense(data.features, rows)
    prepare = make_pipeline(
        SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler()
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # overflow is refused below
        X_train, X_test = prepare.fit_transform(X[~test]), prepare.transform(X[test])
    if not (np.isfinite(X_train).all() and np.isfinite(X_test).all()):
        raise ValueError("some values are too large to standardise. Rescale them.")
    members = None if groups is None else groups[rows[~test]]
    return Holdout(X_train, y[~test], members, X_test, y[test])


def _usable_classes(labels: NDArray[np.object_]) -> list[Indices]:
    """Return the rows of each label that has enough, in order of appearance."""
    rows_of = pd.Series(labels).groupby(labels, sort=False).indices
    rare = [label for label, rows in rows_of.items() if len(rows) < _LEAST_ROWS]
    classes = [rows for rows in rows_of.values() if len(rows) >= _LEAST_ROWS]
    if len(classes) > _MAX_LABELS or 2 * sum(map(len, classes)) < len(labels):
        raise ValueError(
            f"the {counted(len(labels), 'row')} have {counted(len(rows_of), 'label')}, "
            f"such as {listing(rows_of, 3)}. --label must name a column of at most "
            f"{_MAX_LABELS} classes, with {_LEAST_ROWS} rows or more each."
        )
    if len(classes) < 2:
        raise ValueError(
            f"comparing needs two labels with {_LEAST_ROWS} rows or more each, and the "
            f"labels are {listing(rows_of)}."
        )
    if rare:
        log.warning(
            f"Dropped the labels with under {_LEAST_ROWS} rows: {listing(rare)}."
        )
    return sorted(classes, key=lambda rows: rows[0])


def _held_out_groups(
    classes: list[Indices], groups: Indices, test_size: float, seed: int
) -> Indices:
    """Return the rows of some groups, such that the others still teach every label."""
    rows = np.concatenate(classes)
    if len(np.unique(groups[rows])) > 2:
        splitter = GroupShuffleSplit(100, test_size=test_size, random_state=seed)
        for _, test in splitter.split(rows, groups=groups[rows]):
            held = groups[rows[test]]
            if all(len(np.setdiff1d(groups[own], held)) > 1 for own in classes):
                return rows[test]
    raise ValueError(
        "no split of the --groups leaves two groups of every label to train on. "
        "Lower --test-size, or merge or remove the rarest labels."
    )


def _check_size(n_values: int) -> None:
    if n_values > _MAX_VALUES:
        raise ValueError(
            f"the features have {n_values:,} values, over the limit of "
            f"{_MAX_VALUES:,}. Lower --max-rows."
        )


def _dense(features: pd.DataFrame | csr_matrix, rows: Indices) -> Floats:
    """Return the rows as numbers: text one-hot, and no sparse column that is all 0."""
    if not isinstance(features, pd.DataFrame):
        features = features[rows]
        used, columns = np.unique(features.indices, return_inverse=True)
        _check_size(len(rows) * len(used))
        shape = (len(rows), max(len(used), 1))
        return csr_matrix((features.data, columns, features.indptr), shape).toarray()
    features = features.iloc[rows]
    text = features.select_dtypes("category")
    _check_size(len(rows) * (features.shape[1] + int(text.nunique().sum())))
    parts = [features.drop(columns=text.columns).to_numpy(float)]
    for _, column in text.items():
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        parts.append(np.eye(len(levels))[codes])
    return np.hstack(parts)

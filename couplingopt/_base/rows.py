"""Rows of whatever container a classifier is given."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing


def count_rows(X: Any) -> int:
    """Return the number of rows of any container."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take(X: Any, rows: Any, columns: np.ndarray | None = None) -> Any:
    """Return rows of any container, and only ``columns`` of a precomputed kernel."""
    if columns is None:
        return X[rows] if type(X) is np.ndarray else _safe_indexing(X, rows)
    if sparse.issparse(X):
        return X[rows][:, columns]
    X = np.asarray(X)
    return X[rows, columns] if isinstance(rows, slice) else X[np.ix_(rows, columns)]

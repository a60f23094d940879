"""Rows in the form that the kernels and LIBSVM take."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array, indexable

from .kernel import Rows


def check_rows(X: Rows, kernel: object, estimator: object = None) -> Rows:
    """Return ``X``, or a copy, as ``kernel`` needs it; errors name ``estimator``."""
    if callable(kernel):  # it may take text, graphs or anything else
        return indexable(X)[0]
    # The usual input skips the full check, which costs more than scoring a row.
    values = X.to_numpy() if type(X) is pd.DataFrame else X
    if type(values) is np.ndarray and values.dtype.kind in "fiu" and values.ndim == 2:
        values = np.ascontiguousarray(values, dtype=np.float64)
        if values.size and np.isfinite(values).all():
            return values
    return _canonical(
        check_array(
            _canonical(X),
            accept_sparse=kernel != "precomputed" and "csr",
            dtype=np.float64,
            order="C",
            estimator=estimator,
            input_name="X",
        )
    )


def _canonical(X: Rows) -> Rows:
    """Return CSR rows with sorted, distinct, 32-bit indices, and anything else as is.

    SciPy and LIBSVM would otherwise sort the user's matrix in place.
    """
    if not (sparse.issparse(X) and X.format == "csr"):
        return X
    if X.indices.dtype == X.indptr.dtype == np.int32 and X.has_canonical_format:
        return X
    if max(X.nnz, *X.shape) > np.iinfo(np.int32).max:
        raise ValueError(
            f"X has shape {X.shape} and {X.nnz} entries, but an SVM takes sparse rows "
            "of under 2**31 columns and entries. Drop the empty columns or some rows."
        )
    X = X.copy()
    X.sum_duplicates()
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X

"""Rows can be taken from the containers of any library."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import sparse

from couplingopt._base.containers import count_rows, in_memory, take

R = np.arange(12.0).reshape(4, 3)
FRAME = pd.DataFrame(R, columns=[*"abc"])


@pytest.mark.parametrize("rows", [slice(1, 9), [3, 0], np.arange(4) > 1, []])
@pytest.mark.parametrize(
    "X",
    [
        R,
        R.tolist(),
        FRAME.set_axis([2, 0, 3, 1]),
        pl.from_pandas(FRAME),
        pl.from_pandas(FRAME).lazy(),
        pa.table(FRAME),
        xr.DataArray(R),
        sparse.coo_array(R),
        da.from_array(R),
    ],
    ids=lambda X: type(X).__name__,
)
def test_rows_of_any_container(X, rows):
    X = in_memory(X)
    taken = take(X, rows)
    assert count_rows(taken) == len(R[rows])
    assert type(taken) is type(X) or sparse.issparse(taken)
    dense = taken.toarray() if sparse.issparse(taken) else taken
    assert_array_equal(np.reshape(np.asarray(dense), (-1, 3)), R[rows])

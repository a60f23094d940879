"""How VotingFeatureLogit matches rows and columns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import couplingopt as co

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 3, 200)
SCORES = (np.eye(3)[Y] + RNG.normal(size=(200, 3))) @ co.Code.one_vs_one(3).matrix.T
FRUIT = np.array(["pear", "apple", "fig"])
FRAME = pd.DataFrame(SCORES, columns=["pear/apple", "pear/fig", "apple/fig"])


def test_unnamed_columns_follow_the_training_columns():
    results = co.VotingFeatureLogit(FRUIT[Y], FRAME).fit()
    assert_allclose(results.predict(SCORES), results.predict(FRAME))
    assert "deviation[pear/apple][pear]" in results.params


def test_unnamed_columns_are_refused_where_the_code_is_laid_out_otherwise():
    code = co.Code.one_vs_one(sorted(FRUIT))
    results = co.VotingFeatureLogit(FRUIT[Y], FRAME, code=code).fit()
    with pytest.raises(ValueError, match="could follow either"):
        results.predict(SCORES)


def test_float_labels_match_names_that_spell_integers():
    frame = FRAME.set_axis(["2/1", "2/0", "1/0"], axis=1)
    fitted = co.VotingFeatureLogit(2.0 - Y, frame).fit()
    assert_allclose(fitted.llf, co.VotingFeatureLogit(Y, SCORES).fit().llf)


def test_xarray_rows_are_matched_and_their_coordinates_are_kept():
    coords = {"sample": np.arange(200), "weight": ("sample", np.ones(200))}
    scores = xr.DataArray(SCORES, coords, ("sample", "classifier"))
    for endog in (xr.DataArray(Y, coords, "sample"), pd.Series(Y)):
        result = co.VotingFeatureLogit(endog, scores).fit().to_xarray()
        assert "input_weight" in result
        for layout in scores, scores.T:
            backwards = co.VotingFeatureLogit(endog[::-1], layout).fit()
            xr.testing.assert_allclose(backwards.to_xarray(), result)


def test_one_classifier_may_give_a_flat_column():
    flat, column = SCORES[Y < 2, 0], SCORES[Y < 2, :1]
    results = co.VotingFeatureLogit(Y[Y < 2], flat).fit()
    assert_allclose(results.predict(flat), results.predict(column))


def test_a_penalty_lost_in_rounding_is_refused():
    with pytest.raises(ValueError, match="Use 0"):
        co.VotingFeatureLogit(Y, SCORES, penalty=1e-16)


def as_dask(data):
    return pytest.importorskip("dask.dataframe").from_pandas(data, npartitions=2)


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (pl.from_pandas, pl.from_pandas),
        (lambda frame: pl.from_pandas(frame).lazy(), np.asarray),
        (pa.table, pa.array),
        (lambda frame: xr.DataArray(frame, dims=("row", "classifier")), xr.DataArray),
        (as_dask, as_dask),
    ],
    ids=["polars", "lazy", "pyarrow", "xarray", "dask"],
)
def test_every_container_gives_the_answer_of_pandas(table, column):
    labels, weights = pd.Series(FRUIT[Y]), pd.Series(1 + np.arange(200) % 3)
    groups, backwards = pd.Series(np.arange(200) % 50), FRAME.iloc[:, ::-1]

    def fit(table, column):
        model = co.VotingFeatureLogit(
            column(labels), table(FRAME), freq_weights=column(weights)
        )
        return model.fit(cov_type="cluster", cov_kwds={"groups": column(groups)})

    expected, results = fit(pd.DataFrame, pd.Series), fit(table, column)
    pd.testing.assert_series_equal(results.bse, expected.bse)
    assert_allclose(results.predict(table(backwards)), expected.predict())
    code = expected.model.code
    assert_allclose(co.voting_features(table(backwards), code), SCORES > 0)
    two, flat = Y < 2, pd.Series(SCORES[Y < 2, 0])
    lone = co.VotingFeatureLogit(Y[two], column(flat)).fit()
    assert_allclose(lone.predict(column(flat)), lone.predict(SCORES[two, :1]))


def test_weights_and_groups_in_another_order_are_not_misread():
    backwards = pd.Series(1 + np.arange(200) % 40)[::-1]
    weighted = co.VotingFeatureLogit(FRUIT[Y], FRAME, freq_weights=backwards)
    assert_allclose(weighted.freq_weights, backwards[::-1])
    model = co.VotingFeatureLogit(FRUIT[Y], FRAME)
    groups = pd.Series(np.minimum(np.arange(200) // 3, 50))
    matched, ordered = (
        model.fit(cov_type="cluster", cov_kwds={"groups": each})
        for each in (groups[::-1], groups.to_numpy())
    )
    assert_allclose(matched.bse, ordered.bse)

"""Every library's frames follow pandas' rules, and any index survives a file."""

import datetime
import pickle
import uuid

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from coupling_cases import noisy_predictions
from numpy.testing import assert_allclose, assert_array_equal

import couplingopt as co

CODE = co.Code.one_vs_one([*"abc"])
R = noisy_predictions(CODE, 4)
FRAME = pd.DataFrame(R, columns=CODE.names)
WEIGHTS = FRAME * 3 + np.arange(3)
ORDER = [2, 0, 3, 1]


def char_array(frame):
    names = np.array([name.ljust(8) for name in frame], dtype="S")
    return xr.DataArray(
        frame.to_numpy(), {"classifier": names}, ("sample", "classifier")
    )


FRAMES = {
    "polars": pl.from_pandas,
    "polars_lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.table,
    "arrow_batch": pa.record_batch,
    "dask": lambda frame: dd.from_pandas(frame, 2, sort=False),
    "records": lambda frame: frame.to_records(index=False),
    "dict": lambda frame: frame.to_dict("list"),
    "rows": lambda frame: frame.to_dict("records"),
    "xarray_rows": lambda frame: [row.to_xarray() for _, row in frame.iterrows()],
}
each_frame = pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
each_container = pytest.mark.parametrize(
    "make", [*FRAMES.values(), char_array], ids=[*FRAMES, "char_array"]
)


@each_container
def test_columns_are_matched_by_name(make):
    frame = pd.DataFrame({"b/c": [0.75], "a/b": [0.875], "a/c": [0.375]})
    for code in (CODE, "ovo"):
        p = co.couple(make(frame), code).probability.sel(label=[*"abc"])
        assert_allclose(p, [[5 / 11, 3 / 11, 3 / 11]], atol=1e-12)
    result = co.couple(R, CODE, weights=make(WEIGHTS.iloc[:, ::-1]))
    wanted = co.couple(R, CODE, weights=WEIGHTS.to_numpy())
    assert_allclose(result.probability, wanted.probability, atol=1e-13)


@each_container
def test_other_names_stay_positional_and_a_few_of_the_codes_are_refused(make):
    unrelated = make(FRAME.set_axis(["svm3", "svm1", "svm2"], axis=1))
    assert_allclose(
        co.couple(unrelated, CODE).probability, co.couple(R, CODE).probability
    )
    with pytest.raises(ValueError, match=r"not in the code: 'id'.*missing: 'a/c'"):
        co.couple(make(FRAME.rename(columns={"a/c": "id"})), CODE)


@each_frame
def test_every_argument_takes_a_frame(make):
    problem = co.CouplingProblem(make(FRAME.mask(np.eye(4, 3, dtype=bool))), "ovo")
    result = problem.solve().compute()
    holes = np.where(np.eye(4, 3), np.nan, R)
    assert_allclose(result.probability, co.couple(holes, CODE).probability)
    claim = make(result.probability.to_pandas()[[*"cab"]])
    assert_allclose(problem.loss(claim), result.loss, atol=1e-14)
    matrix = pd.DataFrame(CODE.matrix, columns=CODE.labels)
    assert co.Code(make(matrix)) == CODE
    square = pd.DataFrame({"": [*"ab"], "c": [0.4, 0.7], "b": [0.9, None]})
    if make is not FRAMES["dask"]:  # it has an index, which is where row names belong
        pairs = co.pairs_from_matrix(make(square.rename(columns={"": "row"})))
        assert pairs.to_series().to_dict() == {"a/b": 0.9, "a/c": 0.4, "b/c": 0.7}


@pytest.mark.parametrize("make", [pl.Series, pa.array, lambda y: pa.chunked_array([y])])
def test_columns_of_any_library_are_positional(make):
    problem = co.CouplingProblem(
        FRAME.set_axis([*"wxyz"]), CODE, weights=make([1, 2, 3])
    )
    result = problem.solve()
    assert_allclose(
        result.probability, co.couple(R, CODE, weights=[1, 2, 3]).probability
    )
    assert_array_equal(
        problem.log_probability_gradient(result, make([*"cabc"])),
        problem.log_probability_gradient(result, [*"cabc"]),
    )
    assert co.Code.one_vs_one(make([*"abc"])) == CODE
    assert co.Code.from_names(make(list(CODE.names))) == CODE


def test_names_that_a_library_made_up_are_not_labels():
    assert co.couple(pl.DataFrame(R), "ovr").label.values.tolist() == [0, 1, 2]
    problem = co.CouplingProblem(R, "ovo")
    result = problem.solve()
    as_text = pl.DataFrame({str(j): result.probability[:, j].values for j in (2, 0, 1)})
    assert_allclose(problem.loss(as_text), result.loss, atol=1e-14)


def test_an_arrow_table_keeps_the_index_that_pandas_gave_it():
    frame = FRAME.set_axis([*"wxyz"])
    weights = pa.table(WEIGHTS.set_axis([*"wxyz"]).iloc[ORDER])
    result = co.couple(pa.table(frame), CODE, weights=weights)
    xr.testing.assert_allclose(result, co.couple(frame, CODE, weights=WEIGHTS.values))


def test_a_dask_frame_stays_lazy_and_keeps_its_index():
    frame = FRAME.set_axis([*"wxyz"]).astype("Float64").mask(np.eye(4, 3, dtype=bool))
    result = co.couple(dd.from_pandas(frame, 2), "ovo")
    assert result.probability.chunks
    assert_allclose(result.probability, co.couple(frame, "ovo").probability)
    assert result["sample"].values.tolist() == [*"wxyz"]
    with pytest.raises(ValueError, match=r"'id'.*not numeric"):
        co.couple(dd.from_pandas(frame.assign(id="x"), 2), "ovo")


def test_masked_cells_abstain_everywhere():
    holes = np.eye(4, 3, dtype=bool)
    plain = co.CouplingProblem(np.where(holes, np.nan, R), CODE)
    wanted, masked = plain.solve(), np.ma.array(R, mask=holes)
    weights = da.from_array(np.ma.array(np.ones((4, 3)), mask=holes), 2)
    for problem in (
        co.CouplingProblem(da.from_array(masked, 2), CODE),
        co.CouplingProblem(list(masked), CODE),
        co.CouplingProblem(R, CODE, weights=weights),
    ):
        assert_allclose(problem.solve().probability, wanted.probability)
        assert_allclose(problem.loss([0.2, 0.3, 0.5]), plain.loss([0.2, 0.3, 0.5]))
        assert problem.verify(wanted, solver="scipy").verified.all()


def test_character_arrays_in_a_file_are_names(tmp_path):
    char_array(FRAME.iloc[:, ::-1]).to_netcdf(tmp_path / "r.nc", engine="scipy")
    loaded = xr.load_dataarray(tmp_path / "r.nc")
    assert loaded.classifier.dtype.kind == "S"
    assert_allclose(co.couple(loaded, CODE).probability, co.couple(R, CODE).probability)
    table = CODE.to_xarray()
    as_bytes = {dim: table[dim].values.astype("S") for dim in table.dims}
    assert co.Code(table.assign_coords(as_bytes)) == CODE


DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 3, 4)]
LEVELS = [[*"xxyy"], [1, 2, 1, 2]]
INDEXES = {
    "dates": pd.Index(DAYS),
    "early_dates": pd.Index([day.replace(year=1020) for day in DAYS]),
    "cut": pd.Index(pd.cut([1, 2, 3, 4], 4)),
    "mixed": pd.Index([1, "one", 2.5, None]),
    "uuid": pd.Index([uuid.UUID(int=number) for number in range(4)]),
    "tuples": pd.Index([(1,), (1, 2), (2,), ()], tupleize_cols=False),
    "zoned": pd.date_range("2020", periods=4, tz="Asia/Tokyo"),
    "levels": pd.MultiIndex.from_arrays(LEVELS),
    "named_levels": pd.MultiIndex.from_arrays(LEVELS, names=["site", "run"]),
    "taken_names": pd.MultiIndex.from_arrays(LEVELS, names=["label", "classifier"]),
    "sample_level": pd.MultiIndex.from_arrays(LEVELS, names=["sample", "km/h"]),
    "date_level": pd.MultiIndex.from_arrays([DAYS, pd.cut(LEVELS[1], 2)], names=[0, 0]),
}


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_any_index_is_matched_saved_and_matched_again(index, engine, tmp_path):
    weights, y = WEIGHTS.set_axis(index), pd.Series([*"cabc"], index)
    problem = co.CouplingProblem(
        FRAME.set_axis(index), CODE, weights=weights.iloc[ORDER]
    )
    plain = co.CouplingProblem(R, CODE, weights=WEIGHTS.to_numpy())
    wanted = plain.solve()
    problem.solve().to_netcdf(tmp_path / "result.nc", engine=engine)
    loaded = xr.load_dataset(tmp_path / "result.nc").isel(sample=ORDER[::-1])
    for same in (problem, pickle.loads(pickle.dumps(problem))):
        assert_allclose(same.loss(loaded), wanted.loss, atol=1e-14)
        assert_allclose(
            same.log_probability_gradient(loaded, y.iloc[ORDER]),
            plain.log_probability_gradient(wanted, [*"cabc"]),
        )


def test_levels_are_matched_by_name_or_refused():
    index = INDEXES["named_levels"]
    frame, weights = FRAME.set_axis(index), WEIGHTS.set_axis(index).iloc[ORDER]
    wanted = co.couple(R, CODE, weights=WEIGHTS.to_numpy()).probability
    stacked = xr.DataArray(frame, dims=("row", "classifier"))
    for predictions in (frame, stacked):
        result = co.couple(predictions, CODE, weights=weights.swaplevel())
        assert_allclose(result.probability, wanted)
    assert result.probability.unstack().sizes == {"label": 3, "site": 2, "run": 2}
    for wrong, cause in [
        (WEIGHTS, "1 and 2 levels"),
        (weights.iloc[1:], r"lacks \('y', 1\)"),
        (weights.iloc[[0, 0, 1, 2, 3]], "repeats"),
    ]:
        with pytest.raises(ValueError, match=f"index of weights.*{cause}"):
            co.couple(frame, CODE, weights=wrong)


@pytest.mark.parametrize("labels", [[1, "one", 2.5], DAYS[:3]])
def test_any_labels_are_saved_and_matched_again(labels, tmp_path):
    coords = {"sample": DAYS, "bin": ("sample", np.asarray(INDEXES["cut"]))}
    cube = xr.DataArray(R, coords, ("sample", "classifier"))
    problem = co.CouplingProblem(cube, co.Code.one_vs_one(labels))
    result = problem.solve()
    assert result.label.values.tolist() == labels
    result.to_netcdf(tmp_path / "result.nc")
    loaded = xr.load_dataset(tmp_path / "result.nc").isel(sample=ORDER, label=[2, 0, 1])
    assert_allclose(problem.loss(loaded), result.loss, atol=1e-14)
    problem.code.to_xarray().to_netcdf(tmp_path / "code.nc")


def test_labels_in_a_dict_are_matched_to_the_rows_by_key():
    frame = pd.DataFrame({"a/b": [0.8, 0.3, 0.6]})
    problem = co.CouplingProblem(frame, "ovo")
    gradient = problem.log_probability_gradient(
        problem.solve(), {2: "b", 1: "a", 0: "a"}
    )
    np.testing.assert_allclose(gradient[:, 0], [0.2, 0.7, -0.6])


@pytest.mark.filterwarnings("ignore:coordinate .* has a space")
def test_a_level_with_a_space_in_its_name_still_matches_after_a_file(tmp_path):
    index = pd.MultiIndex.from_arrays([["x", "y"], [1, 1]], names=["user id", "day"])
    problem = co.CouplingProblem(pd.DataFrame({"a/b": [0.8, 0.5]}, index), "ovo")
    problem.solve().to_netcdf(tmp_path / "result.nc")
    reversed_result = xr.load_dataset(tmp_path / "result.nc").isel(sample=[1, 0])
    errors = problem.standard_error(reversed_result, 100)
    np.testing.assert_allclose(errors[:, 0], [0.04, 0.05])

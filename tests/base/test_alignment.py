"""The one policy by which rows are matched; tests/inference shows it on the models."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from couplingopt._base.alignment import RowOrder, align_columns

pytestmark = pytest.mark.filterwarnings("error")

COLUMN = pd.Series([1, 2, 3], [*"abc"], name="x")
DAYS = pd.date_range("2024-01-01", periods=4)
INDEXES = [
    pd.RangeIndex(4),
    pd.Index([*"wxyz"]),
    pd.Index([1, "a", 2.5, None]),
    pd.CategoricalIndex([*"wxyz"]),
    pd.MultiIndex.from_product([[1, 2], ["u", "v"]], names=["round", "court"]),
    DAYS,
    DAYS.tz_localize("Europe/Paris"),
    DAYS.to_period(),
]


def test_rows_follow_an_index_only_where_both_have_one():
    order = RowOrder(pd.Index([*"cab"]))
    assert order.align(COLUMN, "y").tolist() == [3, 1, 2]
    assert RowOrder().align(COLUMN, "y").tolist() == [1, 2, 3]
    assert order.align(pl.Series([1, 2, 3]), "y").to_list() == [1, 2, 3]


@given(st.sampled_from(INDEXES), st.permutations(range(4)), st.booleans())
def test_any_kind_of_index_is_matched_in_any_order(index, rows, strict):
    column = pd.Series(range(4), index)
    shuffled = {"first": column, "second": column.iloc[rows]}
    columns, order = align_columns(shuffled, strict=strict)
    assert columns["second"].tolist() == [0, 1, 2, 3]
    assert order.labels is index


@pytest.mark.parametrize(
    "form", [pd.DataFrame, xr.DataArray, lambda column: pa.table(column.to_frame())]
)
def test_any_container_with_labels_is_matched(form):
    columns, _ = align_columns({"first": COLUMN, "second": form(COLUMN[::-1])})
    assert np.asarray(columns["second"]).reshape(3, -1)[:, 0].tolist() == [1, 2, 3]


def test_levels_are_matched_by_name():
    column = pd.Series(range(4), INDEXES[4])
    columns, _ = align_columns({"first": column, "second": column.swaplevel()[::-1]})
    assert columns["second"].tolist() == [0, 1, 2, 3]


def test_equal_indexes_may_repeat_a_label_and_nothing_is_copied():
    given = {name: COLUMN.set_axis([*"aab"]) for name in ("first", "second")}
    given |= {"plain": [1, 2, 3], "lone": 4, "absent": None}
    columns, order = align_columns(given)
    assert all(columns[name] is given[name] for name in given)
    assert order.rivals is None


@pytest.mark.parametrize(
    ("first", "second", "fault"),
    [
        ("abc", "abz", "It lacks 'c'"),
        ("abc", "aab", "It repeats 'a'"),
        ("aab", "abc", "The latter repeats 'a'"),
    ],
)
def test_other_labels_are_refused_or_warned_of(first, second, fault):
    given = {"x": COLUMN.set_axis([*first]), "y": COLUMN.set_axis([*second])}
    with pytest.raises(ValueError, match=f"of y does not match that of x. {fault}"):
        align_columns(given)
    with pytest.warns(UserWarning, match=f"{fault}.*paired by position"):
        columns, _ = align_columns(given, strict=False)
    assert columns["y"] is given["y"]


def test_repeated_labels_in_another_order_are_always_refused():
    given = {"x": COLUMN.set_axis([*"aab"]), "y": COLUMN.set_axis([*"aba"])}
    with pytest.raises(ValueError, match="It repeats 'a'"):
        align_columns(given, strict=False)


def test_positions_are_not_trusted_beside_a_shuffled_column():
    other = COLUMN.set_axis([*"xyz"])
    for first, second, third in (COLUMN, other, other), (COLUMN, other, COLUMN):
        with pytest.raises(ValueError, match="does not match"):
            align_columns({"x": first, "y": second, "z": third[::-1]}, strict=False)


def test_a_longer_column_is_looked_up_only_outside_a_table():
    columns, order = align_columns({"x": COLUMN[:0:-1], "y": COLUMN})
    assert columns["y"] is COLUMN
    assert order.align(COLUMN, "y").tolist() == [3, 2]


def test_a_plain_column_follows_the_leading_ones_or_is_refused():
    given = {"x": COLUMN, "y": COLUMN[::-1], "plain": [4, 5, 6]}
    columns, _ = align_columns(given, leading=["x"])
    assert (columns["y"].tolist(), columns["plain"]) == ([1, 2, 3], [4, 5, 6])
    for leading in [], ["x", "y"]:
        with pytest.raises(ValueError, match=r"x and y .* plain has no index"):
            align_columns(given, leading=leading)

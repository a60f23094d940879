"""The kernels' vector type against NumPy, lane by lane."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from couplingopt._jit import elementary
from couplingopt._jit.lanes import (
    WIDTH,
    any_lane,
    empty,
    fill,
    full,
    lane,
    read_column,
    sqrt,
    where,
    write_rows,
)

SPECIAL = [0.0, -0.0, 1.0, -2.5, 3.0, 1e-310, 1e308, np.inf, -np.inf, np.nan]
# Every two of them, in a table whose length is no multiple of the width.
PAIRS = np.array([(a, b) for a in SPECIAL for b in SPECIAL])


@numba.njit
def on_lanes(table, out):
    results = empty(out.shape[1])
    for first in range(0, len(table), WIDTH):
        a, b = read_column(table, first, 0), read_column(table, first, 1)
        updated = a + 1.0
        updated *= b
        updated /= 3
        for index, value in enumerate(
            (
                a + b, a - b, a * b, a / b, 2 - a, 1.0 / a, a * 3, updated,
                -a, abs(a), sqrt(a), min(a, b), max(a, b),
                where(a < b, 1.0, 0.0), where(a <= b, a, 7), where(a == b, 1, b),
                where(a > 0.0, a, b), where(b >= 1, a, b), where(~(a < b), a, b),
                where((a < b) & (b < 2), a, b), where((a < b) | (b < 2), a, b),
            )
        ):  # fmt: skip
            results[index] = value
        write_rows(results, out, first)


@np.errstate(all="ignore")
def test_every_operation_on_ordinary_and_special_values():
    a, b = PAIRS.T
    expected = np.column_stack(
        [
            a + b, a - b, a * b, a / b, 2 - a, 1.0 / a, a * 3, (a + 1) * b / 3,
            -a, abs(a), np.sqrt(a), list(map(min, a, b)), list(map(max, a, b)),
            a < b, np.where(a <= b, a, 7), np.where(a == b, 1, b),
            np.where(a > 0, a, b), np.where(b >= 1, a, b), np.where(a < b, b, a),
            np.where((a < b) & (b < 2), a, b), np.where((a < b) | (b < 2), a, b),
        ]
    )  # fmt: skip
    padded = np.full((len(PAIRS) + WIDTH, expected.shape[1]), 77.0)
    on_lanes(PAIRS, padded[: len(PAIRS)])
    assert_array_equal(padded[: len(PAIRS)], expected)
    numbers = ~np.isnan(expected)
    assert_array_equal(
        np.signbit(padded[:-WIDTH])[numbers], np.signbit(expected)[numbers]
    )
    assert_array_equal(padded[len(PAIRS) :], 77)


@numba.njit
def read(table, first):
    column = read_column(table, first, 1)
    return [lane(column, position) for position in range(WIDTH)], any_lane(column < 0)


def test_past_the_end_the_last_row_repeats():
    table = np.arange(40.0).reshape(20, 2)
    assert read(table[:11], 8)[0] == [17, 19] + [21] * (WIDTH - 2)
    assert read(table[:1], 16)[0] == [1] * WIDTH


def test_any_lane_sees_each_lane():
    assert not read(np.zeros((WIDTH, 2)), 0)[1]
    assert all(read(np.column_stack([row, row]), 0)[1] for row in -np.eye(WIDTH))


def test_a_table_in_another_layout_is_refused():
    with pytest.raises(numba.TypingError):
        read(np.zeros((WIDTH, 2), order="F"), 0)


@numba.njit
def swapped_and_reallocated(size, out):
    first, second = empty(size), empty(size)
    fill(first, size, 1.0)
    fill(second, size, 2.0)
    for _ in range(101):
        first, second = second, first
        # Were an array's storage freed too early, this would land on it.
        fill(empty(size), size, -1.0)
    for index in range(size):
        first[index] += second[index] * full(index)
    write_rows(first, out, 0)


def test_arrays_keep_their_own_storage():
    out = np.zeros((WIDTH, 5))
    swapped_and_reallocated(5, out)
    assert_array_equal(out, np.tile(2 + np.arange(5), (WIDTH, 1)))


@numba.njit
def exp_and_log(table, out):
    results = empty(2)
    x = read_column(table, 0, 0)
    results[0], results[1] = elementary.exp(x), elementary.log(x)
    write_rows(results, out, 0)


def test_exp_and_log_work_on_lanes():
    x, out = np.geomspace(1e-200, 600, WIDTH)[:, None], np.empty((WIDTH, 2))
    exp_and_log(x, out)
    np.testing.assert_allclose(out, np.hstack([np.exp(x), np.log(x)]), rtol=2.0**-50)

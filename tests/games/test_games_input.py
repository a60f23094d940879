"""The forms in which results arrive, and the rows that must be refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_series_equal

import couplingopt as co

TABLE = {
    "side_a": ["a", "b", "c"],
    "side_b": ["b", "c", "a"],
    "wins_a": [3, 2, 1],
    "wins_b": [1, 2, 4],
    "draws": [0, 1, 0],
}


def params(**changes):
    return co.BradleyTerry(**TABLE | changes).fit().params


def test_draws_count_half_each_way():
    strength = co.BradleyTerry(["a"], ["b"], [6], [2], draws=[4]).fit().strength
    assert strength["a"] / strength["b"] == pytest.approx(2)


@pytest.mark.parametrize(
    "form",
    [
        tuple,
        np.array,
        pd.Index,
        pd.Categorical,
        lambda column: pd.Series(column, index=[7, 7, "x"]),
        lambda column: pd.Series(column).convert_dtypes(),
        lambda column: pd.Series(column, dtype=object),
        lambda column: pd.Series(column).to_xarray(),
    ],
)
def test_columns_of_any_kind(form):
    assert_series_equal(params(**{k: form(v) for k, v in TABLE.items()}), params())


def test_unused_categories_are_not_players():
    side_a = pd.Categorical(TABLE["side_a"], categories=["z", "c", "b", "a"])
    assert_series_equal(params(side_a=side_a), params())


def test_teams_of_one_and_teams_that_never_played_are_singles():
    results = co.BradleyTerry(
        ["a", ["b"], {"c"}, ("a", "b")],
        [*"bcac"],
        [3, 2.5, 1, 0],
        [1, 2.5, 4, 0],
    ).fit()
    assert results.status == co.Status.OPTIMAL
    assert_series_equal(results.params, params())


@pytest.mark.parametrize(
    "form",
    [
        lambda teams: [list(reversed(team)) for team in teams],
        lambda teams: [set(team) for team in teams],
        lambda teams: [frozenset(team) for team in teams],
        lambda teams: [np.array(team) for team in teams],
        np.array,
        pd.DataFrame,
        pd.Series,
        pd.MultiIndex.from_tuples,
    ],
)
def test_teams_of_any_kind(form):
    teams = [("a", "b"), ("a", "c"), ("b", "c")]
    results = co.BradleyTerry(form(teams), ["c", "b", "a"], [5, 4, 3], [1, 2, 3])
    assert_allclose(results.fit(n_starts=1).strength, [3 / 6, 2 / 6, 1 / 6])


def test_equal_numbers_are_one_player():
    numbered = params(side_a=[1.0, 2.0, 10.0], side_b=np.array([2, 10, 1], np.int8))
    assert numbered.index.dtype == np.int64
    assert_allclose(numbered[[1, 2, 10]], params())


def test_long_numbers_and_odd_text_stay_distinct():
    names = [2**63 + 1, 2**63 + 2, "a+b", "a\0b", "a\0c", "nan"]
    model = co.BradleyTerry(names, names[1:] + names[:1], 1, 1)
    assert set(model.players) == set(names)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("wins_a", -1, "wins_a is -1"),
        ("wins_b", np.inf, "wins_b is inf"),
        ("wins_b", np.nan, "wins_b is missing"),
        ("wins_a", pd.NA, "wins_a is missing"),
        ("wins_a", "three", r"not a number \(three\)"),
        ("wins_a", [1, 2], "not a number"),
        ("draws", -2, "draws is -2"),
        ("home", 2, "home is 2"),
        ("home", None, "home is missing"),
        ("side_a", "c", "'c' is on both sides"),
        ("side_b", ("a", "b"), "'b' is on both sides"),
        ("side_a", (), "side_a is empty"),
        ("side_b", set(), "side_b is empty"),
        ("side_a", " ", "side_a has an empty name"),
        ("side_a", None, "side_a has a missing name"),
        ("side_b", np.nan, "side_b has a missing name"),
        ("side_b", pd.NA, "side_b has a missing name"),
        ("side_a", ("a", np.nan), "side_a has a missing name"),
        ("side_a", ["a", "a"], "lists a player twice"),
        ("side_a", [["a"], "b"], "A name is text"),
        ("side_a", {"a": 1}, "A name is text"),
        ("side_a", True, "A name is text"),
        ("side_a", (1, "1"), "the text '1', but the number 1"),
    ],
)
def test_a_bad_cell_names_its_row(column, cell, message):
    table = {name: list(cells) for name, cells in TABLE.items()} | {"home": [1, 0, -1]}
    table[column][1] = cell
    with pytest.raises(
        ValueError, match=rf"^In row 1 \(counting from 0\): .*{message}"
    ):
        co.BradleyTerry(**table)


@pytest.mark.parametrize("column", ["side_b", "wins_a"])
def test_a_masked_cell_is_missing(column):
    with pytest.raises(ValueError, match=r"row 2 .*missing"):
        params(**{column: np.ma.array(TABLE[column], mask=[0, 0, 1])})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"side_a": ["a", "b"]}, "side_a has 2 rows and side_b has 3"),
        ({"side_a": {"a", "b", "c"}}, "in order"),
        ({"side_a": None}, "one side per row"),
        ({"wins_a": [1]}, "each of the 3 rows"),
        ({"wins_a": 0, "wins_b": 0, "draws": 0}, "no games"),
        ({name: [] for name in TABLE}, "no games"),
        ({"wins_a": 1e300}, "overflow"),
        ({"pseudocount": -1}, "pseudocount"),
        ({"pseudocount": np.nan}, "pseudocount"),
        (
            {"wins_b": pd.Series([1, 2, 4]), "wins_a": pd.Series([3, 2, 1])[::-1]},
            "same index in different orders",
        ),
    ],
)
def test_bad_columns(changes, message):
    with pytest.raises(ValueError, match=message):
        params(**changes)


def test_inputs_are_neither_changed_nor_kept():
    wins = np.array(TABLE["wins_a"], float)
    model = co.BradleyTerry(**TABLE | {"wins_a": wins})
    assert list(wins) == TABLE["wins_a"]
    wins[:] = 99
    assert_series_equal(model.fit().params, params())


@given(st.integers(0, 10**6))
def test_single_games_in_any_order_and_orientation_equal_their_totals(seed):
    rng = np.random.default_rng(seed)
    a, b = np.nonzero(1 - np.eye(4))
    wins = rng.integers(1, 4, (2, len(a)))
    home = np.where(a + b == 3, 0, 1)
    totals = co.BradleyTerry(a, b, *wins, home=home).fit()

    games = np.repeat(np.c_[np.r_[a, b], np.r_[b, a], np.r_[home, -home]], wins.flat, 0)
    winner, loser, ground = rng.permutation(games).T
    flip = rng.random(len(games)) < 0.5
    listed = co.BradleyTerry(
        np.where(flip, loser, winner),
        np.where(flip, winner, loser),
        ~flip,
        flip,
        home=np.where(flip, -ground, ground),
    ).fit()

    assert_allclose(listed.params, totals.params, atol=1e-10)
    assert_allclose(listed.bse, totals.bse)
    assert listed.home_advantage == pytest.approx(totals.home_advantage)
    assert listed.llf == pytest.approx(totals.llf)


def test_counts_may_be_iterators_or_the_values_of_a_dict():
    wins_b = dict(enumerate(TABLE["wins_b"])).values()
    assert_series_equal(params(wins_a=map(int, "321"), wins_b=wins_b), params())


def test_two_lone_names_serve_every_row():
    results = co.BradleyTerry("a", "b", [6, 2], [2, 2], home=[1, -1]).fit()
    assert_allclose(results.predict("a", "b", home=[1, -1]), [0.75, 0.5])


def test_a_team_without_its_list_is_warned_of():
    results = co.BradleyTerry(["a", "b", ("a", "b")], "c", [2, 2, 4], 1).fit()
    assert_allclose(results.predict([("a", "b")], "c"), [0.8])
    with pytest.warns(UserWarning, match="read as 2 fixtures"):
        assert_allclose(results.predict(("a", "b"), "c"), [2 / 3, 2 / 3])

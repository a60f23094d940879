"""How both models match the rows of their arguments."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import couplingopt as co

pytestmark = pytest.mark.filterwarnings("error")

N = 120
RNG = np.random.default_rng(0)
INDEX = pd.Index([f"row {number}" for number in range(N)])
A, B, _ = RNG.random((N, 3)).argsort(axis=1).T
CLUSTERS = {
    "groups": pd.Series(RNG.integers(45, size=N), INDEX),
    "other_groups": pd.Series(RNG.integers(50, size=N), INDEX),
}
GAMES = CLUSTERS | {
    "side_a": pd.Series(A, INDEX),
    "side_b": pd.Series(B, INDEX),
    "wins_a": pd.Series(RNG.poisson(1.0 + A), INDEX),
    "wins_b": pd.Series(RNG.poisson(1.0 + B), INDEX),
    "draws": pd.Series(1 + RNG.poisson(0.5, N), INDEX),
    "home": pd.Series(RNG.integers(-1, 2, N), INDEX),
    "exog": pd.DataFrame(RNG.normal(size=(N, 2)), INDEX, ["length", "bold"]),
}
SCORES = (np.eye(3)[A] + RNG.normal(size=(N, 3))) @ co.Code.one_vs_one(3).matrix.T
VOTES = CLUSTERS | {
    "endog": pd.Series(A, INDEX),
    "decision_values": pd.DataFrame(SCORES, INDEX),
    "freq_weights": pd.Series(RNG.integers(1, 4, N), INDEX),
}
FIXTURES = {name: GAMES[name] for name in ("side_a", "side_b", "home", "exog")}
# These give the rows their order, so a shuffle changes the order of the sums.
FIRST = "side_a", "decision_values"
ARGUMENTS = [
    pytest.param(data, name, id=f"{kind}-{name}")
    for kind, data in [("games", GAMES), ("votes", VOTES)]
    for name in data
]


def fit(data, **changes):
    """Fit the model that takes these columns, with two-way clusters."""
    columns = data | changes
    groups = [columns.pop(name) for name in CLUSTERS]
    if "endog" in columns:
        model = co.VotingFeatureLogit(**columns, structure="shared")
    else:
        model = co.BradleyTerry(**columns, ties="davidson")
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups})


def numbers(results):
    return np.r_[results.params, results.bse, results.llf]


def plain(data):
    return {name: column.to_numpy() for name, column in data.items()}


def relabelled(column):
    """Shuffle the rows, and change one label."""
    return column[::-1].rename({"row 7": "row seven"})


@pytest.mark.parametrize(("data", "name"), ARGUMENTS)
@settings(max_examples=5)
@given(rows=st.permutations(range(N)))
def test_a_shuffled_argument_gives_the_numbers_of_the_ordered_one(data, name, rows):
    found = numbers(fit(data, **{name: data[name].iloc[rows]}))
    expected = numbers(fit(data))
    assert_allclose(found, expected, rtol=1e-8 if name in FIRST else 0)


@pytest.mark.parametrize("data", [GAMES, VOTES], ids=["games", "votes"])
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32))
def test_every_argument_may_have_an_order_of_its_own(data, seed):
    rng = np.random.default_rng(seed)
    shuffled = {name: data[name].iloc[rng.permutation(N)] for name in data}
    (index,) = (shuffled[name].index for name in FIRST if name in data)
    ordered = {name: data[name].loc[index] for name in data}
    results, expected = fit(shuffled), fit(ordered)
    assert_array_equal(numbers(results), numbers(expected))
    assert_array_equal(results.fittedvalues, expected.fittedvalues)


@pytest.mark.parametrize("name", FIXTURES)
@settings(max_examples=5)
@given(rows=st.permutations(range(N)))
def test_new_fixtures_are_matched_and_keep_the_order_of_side_a(name, rows):
    results, fixtures = fit(GAMES), FIXTURES | {name: FIXTURES[name].iloc[rows]}
    index = fixtures["side_a"].index
    assert_allclose(results.predict(**fixtures), results.fittedvalues[index], 1e-14)
    pd.testing.assert_frame_equal(
        results.predict_outcomes(**fixtures),
        results.predict_outcomes(**FIXTURES).loc[index],
    )


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: {"length": frame["length"], "bold": frame["bold"][::-1]},
        lambda frame: xr.DataArray(frame[::-1]),
    ],
)
def test_each_covariate_is_matched(form):
    found = fit(GAMES, exog=form(GAMES["exog"]))
    assert_array_equal(numbers(found), numbers(fit(GAMES)))


@pytest.mark.parametrize("data", [GAMES, VOTES], ids=["games", "votes"])
def test_two_way_groups_may_be_one_table(data):
    expected, backwards = fit(data), pd.DataFrame(CLUSTERS)[::-1]
    for groups in backwards, dict(backwards), plain(CLUSTERS):
        found = expected.model.fit(cov_type="cluster", cov_kwds={"groups": groups})
        assert_array_equal(found.bse, expected.bse)


@pytest.mark.parametrize("data", [GAMES, VOTES], ids=["games", "votes"])
def test_a_dict_of_plain_groups_is_not_given_labels(data):
    countdown = {name: data[name].set_axis(range(N)[::-1]) for name in data}
    groups = {"groups": plain(CLUSTERS)}
    found = fit(countdown).model.fit(cov_type="cluster", cov_kwds=groups)
    assert_array_equal(found.bse, fit(data).bse)


def test_features_to_hold_for_each_row_are_matched():
    results, held = fit(VOTES), pd.Series(RNG.random(N), INDEX)
    found, expected = (
        results.get_margeff(at="all", atexog={0: column}).margeff
        for column in (held[::-1], held.to_numpy())
    )
    assert_array_equal(found, expected)


@pytest.mark.parametrize("name", GAMES)
def test_games_with_a_changed_label_are_paired_by_position_with_a_warning(name):
    changed = {name: relabelled(GAMES[name])}
    if name.startswith("side"):  # in another order, some would meet themselves
        changed[name] = changed[name][::-1]
    with pytest.warns(UserWarning, match="lacks 'row .*paired by position") as caught:
        found = fit(GAMES, **changed)
    assert {warning.filename for warning in caught} == {__file__}
    assert_array_equal(numbers(found), numbers(fit(plain(GAMES | changed))))


@pytest.mark.parametrize("name", FIXTURES)
def test_new_fixtures_with_a_changed_label_warn(name):
    results, changed = fit(GAMES), relabelled(FIXTURES[name])[::-1]
    with pytest.warns(UserWarning, match="paired by position") as caught:
        found = results.predict(**FIXTURES | {name: changed})
    assert len(caught) == 1
    assert_array_equal(found, results.fittedvalues)


@pytest.mark.parametrize("name", VOTES)
def test_votes_with_a_changed_label_are_refused(name):
    with pytest.raises(ValueError, match=r"does not match .* lacks 'row"):
        fit(VOTES, **{name: relabelled(VOTES[name])})


@pytest.mark.parametrize(("data", "name"), ARGUMENTS)
def test_repeated_labels_pair_up_only_in_one_order(data, name):
    repeats = {key: data[key].set_axis(np.arange(N) % 7) for key in data}
    assert_array_equal(numbers(fit(repeats)), numbers(fit(data)))
    with pytest.raises(ValueError, match="It repeats"):
        fit(repeats, **{name: repeats[name][::-1]})


def test_a_fresh_index_is_not_looked_up_by_labels_that_repeat():
    """Joined tables repeat their labels, and a new Series has them all."""
    games, votes = (
        {name: data[name].set_axis(np.arange(N) % 60) for name in data}
        for data in (GAMES, VOTES)
    )
    for name in "wins_a", "groups":
        with pytest.warns(UserWarning, match="latter repeats .*paired by position"):
            found = fit(games, **{name: games[name].reset_index(drop=True)})
        assert_array_equal(numbers(found), numbers(fit(GAMES)))
    with pytest.raises(ValueError, match="latter repeats"):
        fit(votes, endog=votes["endog"].reset_index(drop=True))


@pytest.mark.parametrize(("data", "name"), ARGUMENTS)
@pytest.mark.parametrize("form", [np.asarray, pl.from_pandas])
def test_an_argument_without_labels_is_paired_by_position(data, name, form):
    column = data[name].rename(columns=str) if data[name].ndim == 2 else data[name]
    if name == "decision_values":
        column = column.set_axis(["0/1", "0/2", "1/2"], axis=1)
    assert_allclose(
        numbers(fit(data, **{name: form(column)})), numbers(fit(data)), 1e-12
    )


@pytest.mark.parametrize(
    ("data", "shuffled", "unlabelled"),
    [
        (GAMES, "wins_a", "wins_b"),
        (GAMES, "exog", "side_a"),
        (GAMES, "home", "groups"),
        (VOTES, "freq_weights", "endog"),
        (VOTES, "freq_weights", "decision_values"),
        (VOTES, "freq_weights", "groups"),
    ],
)
def test_plain_arrays_follow_the_sides_or_the_scores(data, shuffled, unlabelled):
    changes = {shuffled: data[shuffled][::-1], unlabelled: data[unlabelled].to_numpy()}
    assert_allclose(numbers(fit(data, **changes)), numbers(fit(data)), 1e-12)


@pytest.mark.parametrize(
    ("data", "shuffled", "unlabelled"),
    [
        (GAMES, "side_b", ["wins_a"]),
        (GAMES, "side_a", ["groups"]),
        (GAMES, "wins_b", ["side_a", "side_b"]),
        (VOTES, "endog", ["freq_weights"]),
        (VOTES, "decision_values", ["groups"]),
    ],
)
def test_a_plain_array_that_could_follow_two_orders_is_refused(
    data, shuffled, unlabelled
):
    changes = {name: data[name].to_numpy() for name in unlabelled}
    with pytest.raises(ValueError, match=f"{unlabelled[0]} has no index"):
        fit(data, **changes, **{shuffled: data[shuffled][::-1]})


@pytest.mark.parametrize(("data", "name"), [(GAMES, "side_b"), (VOTES, "endog")])
def test_a_stored_model_remembers_that_its_order_was_in_doubt(data, name):
    model = pickle.loads(pickle.dumps(fit(data, **{name: data[name][::-1]}).model))
    with pytest.raises(ValueError, match="could follow either"):
        model.fit(cov_type="cluster", cov_kwds={"groups": np.arange(N) % 40})


def test_lone_values_have_no_order_to_be_in_doubt():
    lone = {"wins_a": 2, "draws": np.float64(1), "home": np.array(1)}
    found = fit(GAMES | lone, side_b=GAMES["side_b"][::-1])
    assert_array_equal(numbers(found), numbers(fit(GAMES | lone)))


@pytest.mark.parametrize("data", [GAMES, VOTES], ids=["games", "votes"])
def test_two_orders_of_groups_warn_where_the_rows_have_no_labels(data):
    groups = CLUSTERS | {"groups": CLUSTERS["groups"][::-1]}
    with pytest.warns(UserWarning, match="two columns of groups"):
        found = fit(plain(data), **groups)
    assert_array_equal(found.bse, fit(plain(data | groups)).bse)


def test_parameters_are_matched_by_name_and_a_changed_name_warns():
    results = fit(VOTES)
    loglike, backwards = results.model.loglike, results.params[::-1]
    assert loglike(backwards) == results.llf
    assert loglike(results.params.reset_index(drop=True)) == results.llf
    with pytest.warns(UserWarning, match="lacks 'shared'.*paired by position"):
        found = loglike(backwards.rename({"shared": "weight"}))
    assert found == loglike(backwards.to_numpy())


@pytest.mark.parametrize("keywords", [{}, {"df_constraints": 1}])
def test_a_covariance_for_a_test_is_matched_by_name(keywords):
    results = fit(VOTES)
    shuffled = results.cov_params().iloc[::-1, [1, 3, 0, 2]]
    assert_allclose(results.t_test("shared", shuffled).sd, results.bse["shared"])
    assert_allclose(
        results.wald_test("shared", shuffled, **keywords).statistic,
        results.tvalues["shared"] ** 2,
    )


@pytest.mark.parametrize("data", [GAMES, VOTES], ids=["games", "votes"])
def test_the_values_of_a_hypothesis_are_matched_to_its_rows(data):
    results = fit(data)
    values = pd.Series({"near": 0.0, "far": 1.0})
    matrix = pd.DataFrame(
        [[1, -1, 0], [1, 0, -1]], values.index, results.params.index[:3]
    )
    assert_array_equal(
        results.t_test((matrix, values[::-1])).tvalue,
        results.t_test((matrix, values.to_numpy())).tvalue,
    )

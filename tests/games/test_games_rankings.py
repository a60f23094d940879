"""Rankings and choices, against the likelihood written out choice by choice."""

import io
import pickle
import tracemalloc

import choix
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from ranking_cases import by_definition, draw_rankings, numerical_hessian

import couplingopt as co
from couplingopt._games import covariance
from couplingopt._games.likelihood import information
from couplingopt.exceptions import ConvergenceWarning, IdentificationWarning

from_rankings, from_choices = (
    co.BradleyTerry.from_rankings,
    co.BradleyTerry.from_choices,
)
RACES = [[*"abc"], [*"cab"], [*"bc"], [*"bac"]]


def season(n_players=7, n_rows=120):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 8, n_rows)
    rankings = draw_rankings(rng, rng.normal(0, 0.7, n_players), sizes)
    weights = rng.choice([0, 0.5, 1, 3], n_rows)
    return rankings, {"top": rng.integers(1, 8, n_rows), "weights": weights}


@pytest.fixture
def nascar(shared):
    return pd.read_csv(shared / "reference" / "pl_nascar.csv")


def test_nascar_names_the_drivers_who_always_came_last(nascar):
    with pytest.raises(ValueError, match=r"Winless: 84, 85, 86, 87\."):
        from_rankings(nascar).fit()


def test_nascar_equals_choix_and_a_numerical_hessian(nascar):
    results = from_rankings(nascar.where(nascar < 84)).fit()
    races = [[int(d) - 1 for d in race if d < 84] for race in nascar.to_numpy()]

    def loss(columns):
        return sum(
            (np.log(np.exp(own).cumsum(axis=0)) - own).sum(axis=0)
            for own in (columns[race[::-1]] for race in races)
        )

    assert_allclose(
        results.params, choix.ilsr_rankings(83, races, tol=1e-11), atol=1e-6
    )
    hessian = numerical_hessian(loss, results.params.to_numpy(), 2e-3)
    variance = np.linalg.inv(hessian + 1 / 83).diagonal() - 1 / 83
    assert_allclose(results.bse, variance**0.5, rtol=1e-5)
    assert results.status == co.Status.OPTIMAL
    assert results.gap < 1e-9


@given(st.integers(0, 10**6), st.sampled_from([3, 9, 70]), st.sampled_from([1, 300]))
def test_the_likelihood_and_its_derivatives_follow_the_definition(seed, size, spread):
    rng = np.random.default_rng(seed)
    sizes = [size, *rng.integers(1, size + 1, 4)]
    rankings = draw_rankings(rng, np.zeros(size), sizes)
    more = {"top": rng.integers(1, size + 2, 5), "weights": [2, 0, 1, 0.1, 5]}
    model, params = from_rankings(rankings, **more), rng.normal(0, spread, size)
    point = model._likelihood(model._games, 0.0).at(np.r_[params, 0])
    llf, scores, expected = by_definition(params, rankings, **more)

    assert point.llf == pytest.approx(llf.sum())
    assert_allclose(-point.gradient[:-1], scores.sum(axis=0), atol=1e-9)
    matrix = information(point)
    for dense in matrix.toarray(), matrix @ np.eye(size + 1):
        assert_allclose(dense[:-1, :-1], expected, atol=1e-9)
    assert_allclose(matrix.diagonal()[:-1], expected.diagonal(), atol=1e-9)


@pytest.mark.parametrize("pseudocount", [0, 0.7])
@pytest.mark.parametrize("solver", ["newton", "mm", "scipy", "cvxpy"])
def test_every_solver_finds_the_stationary_point(solver, pseudocount):
    rankings, more = season()
    results = from_rankings(rankings, **more, pseudocount=pseudocount).fit(solver)
    llf, scores, _ = by_definition(results.params.to_numpy(), rankings, **more)

    assert results.status == co.Status.OPTIMAL
    assert results.llf == pytest.approx(llf.sum())
    prior = pseudocount * (1 - 7 * results.strength)
    assert_allclose(scores.sum(axis=0) + prior, 0, atol=1e-3 if "p" in solver else 1e-5)


@pytest.mark.parametrize(("solver", "max_iter"), [("newton", 1), ("mm", 2)])
def test_the_gap_bounds_what_is_left(solver, max_iter):
    rankings, more = season()
    model = from_rankings(rankings, **more)
    with pytest.warns(ConvergenceWarning):
        early = model.fit(solver, max_iter=max_iter)
    assert (
        0 < model.fit().llf - early.llf <= early.gap < 3 * (model.fit().llf - early.llf)
    )


@pytest.mark.parametrize("is_dense", [True, False])
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
def test_a_ranking_is_one_unit_of_a_sandwich(cov_type, is_dense, monkeypatch):
    monkeypatch.setattr(covariance, "DENSE_PLAYERS", 6000 * is_dense)
    rankings, more = season()
    groups = np.arange(120) // 2
    keywords = {"groups": groups, "use_correction": False}
    results = from_rankings(rankings, **more).fit(
        cov_type=cov_type, cov_kwds=keywords if cov_type == "cluster" else None
    )
    _, scores, hessian = by_definition(results.params.to_numpy(), rankings, **more)
    if cov_type == "cluster":
        scores = scores[::2] + scores[1::2]
    expected = bread = np.linalg.pinv(hessian, 1e-10)
    if cov_type != "nonrobust":
        expected = bread @ scores.T @ scores @ bread
    assert_allclose(results.cov_params(), expected, atol=1e-9)
    assert_allclose(results.bse**2, expected.diagonal())


def test_ten_choices_each_of_three():
    results = from_choices([*"abc"] * 10, [[*"abc"]] * 30).fit(reference="a")
    assert results.status == co.Status.OPTIMAL
    assert_allclose(results.bse, [0, 0.2**0.5, 0.2**0.5])
    assert (results.nobs, results.df_resid) == (30, 28)
    assert "Choices:" in str(results.summary())


def test_choices_are_rankings_of_one_place_and_games_against_the_rest():
    rankings = [ranking for ranking in season()[0] if len(ranking) > 1]
    chosen, rest = [r[0] for r in rankings], [r[1:] for r in rankings]
    results = from_choices(chosen, [*map(set, rankings)]).fit()

    assert_allclose(results.bse, from_rankings(rankings, top=1).fit().bse)
    assert_allclose(results.params, co.BradleyTerry(chosen, rest, 1, 0).fit().params)
    assert_allclose(results.fittedvalues, results.predict(chosen, rest))


def test_rankings_of_two_are_games():
    rng = np.random.default_rng(1)
    pairs, weights = (
        np.array(draw_rankings(rng, np.arange(4) / 3, [2] * 60)),
        rng.random(60),
    )
    ours = from_rankings(pairs, weights=weights, pseudocount=0.3).fit(cov_type="HC0")
    games = co.BradleyTerry(*pairs.T, weights, 0, pseudocount=0.3).fit(cov_type="HC0")
    for name in (
        *("params", "bse", "llf", "bic", "deviance", "df_resid", "fittedvalues"),
        *("resid_pearson", "resid_deviance"),
    ):
        assert_allclose(getattr(ours, name), getattr(games, name), err_msg=name)


def test_rankings_come_in_any_container_and_match_weights_by_index():
    weights = pd.Series([1, 2, 3, 4], [*"wxyz"])
    expected = from_rankings(RACES, weights=weights.to_numpy()).fit().params
    padded = pd.DataFrame([[*race, None][:3] for race in RACES], weights.index)
    for rankings, own in [
        (padded, weights[::-1]),
        (pd.Series(RACES, weights.index), weights[::-1]),
        (padded.to_numpy(), weights),
        (pl.Series(RACES), weights),
        (map(tuple, RACES), weights),
    ]:
        assert_allclose(from_rankings(rankings, weights=own).fit().params, expected)
    repeated = [race for race, n in zip(RACES, weights, strict=True) for _ in range(n)]
    assert_allclose(from_rankings(repeated).fit().params, expected)


@pytest.mark.parametrize(
    ("rankings", "more", "message"),
    [
        ([[*"ab"], ["a", ("b", "c")]], {}, "row 1.*no tied places"),
        ([["a", {"b", "c"}]], {}, "row 0.*no tied places"),
        ([[*"ab"], [*"aba"]], {}, "row 1.*lists 'a' twice"),
        ([[1, 2, 1.0]], {}, "lists 1 twice"),
        ([{"a", "b"}], {}, "no order"),
        ([*"ab"], {}, "Give lists of names"),
        ([{"a": 1, "b": 2}], {}, "Give lists of names"),
        ([["a", None, "b"]], {}, "missing name"),
        ([[*"ab"], []], {}, "row 1.*empty"),
        ([], {}, "no rankings"),
        ([["a"]], {}, "no rankings"),
        (RACES, {"top": 0}, "top is 0"),
        (RACES, {"top": 1.5}, "whole number"),
        (RACES, {"weights": [1, 2]}, "each of the 4 rows"),
        (RACES, {"weights": -1}, "cannot be negative"),
    ],
)
def test_bad_rankings_are_refused(rankings, more, message):
    with pytest.raises(ValueError, match=message):
        from_rankings(rankings, **more)


@pytest.mark.parametrize(
    ("chosen", "offered", "message"),
    [
        (["a", "c"], [[*"ab"], [*"ab"]], "row 1.*'c' was chosen, but is not among"),
        (["a"], [[*"aab"]], "lists 'a' twice"),
        (["a"], [[*"ab"]] * 2, "chosen has 1 rows and offered has 2"),
        ([pd.NA], [[*"ab"]], "not among"),
    ],
)
def test_bad_choices_are_refused(chosen, offered, message):
    with pytest.raises(ValueError, match=message):
        from_choices(chosen, offered)


def test_a_table_of_places_by_player_is_not_misread_in_silence():
    table = pd.DataFrame({"tea": [1, 2, 3], "milk": [2, 1, 1], "rum": [3, 3, 2]})
    with pytest.warns(UserWarning, match="the places of 'tea'") as caught:
        from_rankings(table)
    cure = str(caught[0].message).partition("pass ")[2].removesuffix(" instead.")
    board = from_rankings(eval(cure, {"rankings": table})).fit().leaderboard()
    assert board.index.tolist() == ["milk", "tea", "rum"]


def test_the_diagnosis_reads_only_the_known_places():
    rankings = [[*"abcd"], [*"badc"], [*"cbad"]]
    assert from_rankings(rankings).fit().converged
    with pytest.raises(ValueError, match="Winless: 'd'"):
        from_rankings(rankings, top=2).fit()
    with pytest.warns(IdentificationWarning, match="2 groups that never met"):
        from_rankings([[*"abc"], [*"xy"]], pseudocount=1).fit()


@pytest.mark.parametrize("remove_data", [False, True])
def test_results_survive_a_pickle(remove_data):
    rankings, more = season()
    results, file = from_rankings(rankings, **more).fit(), io.BytesIO()
    results.save(file, remove_data)
    assert b"_games.plackett" not in file.getvalue()
    loaded = pickle.loads(file.getvalue())

    assert str(loaded.summary()) == str(results.summary())
    assert_allclose(loaded.leaderboard(), results.leaderboard())
    assert_allclose(
        loaded.f_test("player[1] = player[2]").pvalue,
        results.f_test("player[1] = player[2]").pvalue,
    )
    assert_allclose(loaded.get_prediction(0, 1).se, results.get_prediction(0, 1).se)
    assert len(loaded.model._rows["members"]) == (not remove_data) * sum(
        map(len, rankings)
    )


@pytest.mark.parametrize("top", [None, 1, 1500])
def test_memory_follows_the_entries(top):
    n = 3000
    model = from_rankings([range(n)], top=top, pseudocount=0.5)
    tracemalloc.start()
    results = model.fit()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak < 8 * n * n / 10
    assert results.status == co.Status.OPTIMAL
    strength, is_placed = results.strength.to_numpy(), np.arange(n) < (top or n)
    exposure = np.cumsum(is_placed / strength[::-1].cumsum()[::-1])
    assert_allclose(strength * (exposure + 0.5 * n), is_placed + 0.5)

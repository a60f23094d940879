"""Sandwiches, tests, leaderboards and saved results."""

import io
import itertools
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from arena_cases import battles, davidson_terms, estimates, fit, glm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.stats.multitest import multipletests
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import couplingopt as co
from couplingopt._games import covariance
from couplingopt._games import results as games_results

pytestmark = pytest.mark.filterwarnings("error::couplingopt.IdentificationWarning")

# Set COUPLINGOPT_SIMULATIONS to several thousand for a long run.
N_RUNS = int(os.environ.get("COUPLINGOPT_SIMULATIONS", "120"))
GROUPS = np.random.default_rng(0).integers(50, size=(400, 2))
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS[:, 0]}}


@pytest.mark.parametrize("has_exog", [False, True])
@pytest.mark.parametrize("n_games", [1, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC0"},
        CLUSTERED,
        CLUSTERED | {"use_t": True},
        {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS}},
    ],
)
def test_sandwiches_and_tests_equal_a_binomial_glm(options, n_games, has_exog):
    columns = battles(0, nu=0.4, n_games=n_games) | ({} if has_exog else {"exog": None})
    results, peer = fit(columns, **options), glm(columns, **options)
    assert_allclose(estimates(results), [peer.params, peer.bse], rtol=1e-6)
    assert_allclose(results.cov_params().iloc[1:, 1:], peer.cov_params()[:5, :5], 1e-6)
    assert_allclose(results.conf_int()[1:], peer.conf_int()[:5], rtol=1e-6)
    assert_allclose(results.pvalues[1:], peer.pvalues[:5], rtol=1e-5)
    assert_allclose(results.deviance, peer.deviance)

    ours, theirs = "player[1] = player[4], home = 0.2", "x1 = x4, x6 = 0.2"
    assert_allclose(
        results.t_test(ours).summary_frame(), peer.t_test(theirs).summary_frame(), 1e-5
    )
    joint = results.wald_test(np.eye(6))
    expected = peer.wald_test(np.eye(5, len(peer.params)), scalar=True)
    assert_allclose(
        [joint.statistic, joint.pvalue], [expected.statistic, expected.pvalue], 1e-5
    )


@pytest.mark.parametrize("pseudocount", [0, 2])
@pytest.mark.parametrize("team", [1, 2])
def test_a_sandwich_with_ties_equals_finite_differences(team, pseudocount):
    columns = battles(3, nu=0.7, n_games=5, team=team)
    results = fit(columns, "auto", "davidson", pseudocount, **CLUSTERED)
    free, errors = estimates(results)

    def terms(x):
        return davidson_terms(columns, x, pseudocount)

    scores = pd.DataFrame(approx_fprime(free, terms, centered=True)[:-1])
    totals = scores.groupby(GROUPS[:, 0]).sum().to_numpy()
    meat = 50 / 49 * 399 / (400 - 9) * totals.T @ totals
    meat -= approx_hess(free, lambda x: terms(x)[-1], 1e-3)
    bread = np.linalg.inv(approx_hess(free, lambda x: terms(x).sum(), 1e-3))
    assert_allclose(errors**2, np.diag(bread @ meat @ bread), rtol=1e-4)
    test = results.t_test("tie_parameter = 0.7")
    assert_allclose(
        [*test.effect, *test.sd], [results.tie_parameter, results.tie_parameter_se]
    )


def test_a_sandwich_in_bounded_memory_equals_the_dense_one(monkeypatch):
    columns = battles(0, nu=0.5)
    expected = fit(columns, "auto", "davidson", 1, **CLUSTERED).to_xarray()
    monkeypatch.setattr(covariance, "DENSE_PLAYERS", 0)
    monkeypatch.setattr(covariance, "_DENSE_MEAT", 0)
    results = fit(columns, "auto", "davidson", 1, **CLUSTERED)
    xr.testing.assert_allclose(results.to_xarray(), expected, rtol=1e-8)


def test_rows_without_games_are_no_units_but_have_fitted_values():
    columns, keep = battles(0), np.arange(400) % 4 > 0
    groups = {"groups": GROUPS[keep, 0]}
    expected = fit(
        {k: v[keep] for k, v in columns.items()}, **CLUSTERED | {"cov_kwds": groups}
    )
    columns |= {key: columns[key] * keep for key in ("wins_a", "wins_b")}
    results = fit(columns, **CLUSTERED)
    assert_allclose(estimates(results), estimates(expected))
    assert_allclose(
        results.fittedvalues[expected.fittedvalues.index], expected.fittedvalues
    )
    assert_allclose(results.deviance, expected.deviance)


def test_a_player_on_the_boundary_leaves_the_other_errors_alone():
    columns = battles(0, nu=0.5)
    expected = fit(columns, ties="davidson", **CLUSTERED)
    lost = [*np.flatnonzero(columns["wins_b"])[:40], columns["wins_a"].argmax()]
    columns["side_a"] = [
        (a, 9) if at in lost else a for at, a in enumerate(columns["side_a"])
    ]
    results = fit(columns, ties="davidson", **CLUSTERED)
    assert_allclose(np.delete(estimates(results), 5, 1), estimates(expected), rtol=1e-6)
    assert results.leaderboard().loc[9].fillna(0).tolist() == [-np.inf, 0, 0, 1, 7]
    assert_allclose(results.t_test("length").sd, expected.exog_bse["length"])
    with pytest.raises(ValueError, match="strength of 9 is zero"):
        results.t_test("player[9] = player[1]")


@pytest.mark.parametrize(
    "form",
    [
        pd.Series,
        lambda groups: [f"prompt {group}" for group in groups],
        lambda groups: pl.Series(groups).cast(str),
        pd.Categorical,
        pa.array,
        xr.DataArray,
    ],
)
def test_groups_of_any_kind(form):
    columns, groups = battles(0), {"groups": form(GROUPS[:, 0])}
    results = fit(columns, cov_type="cluster", cov_kwds=groups)
    assert_allclose(results.bse, fit(columns, **CLUSTERED).bse)


def test_groups_in_another_order_are_matched():
    columns, groups = battles(0), {"groups": pd.Series(GROUPS[:, 0])[::-1]}
    results = fit(columns, cov_type="cluster", cov_kwds=groups)
    assert_allclose(results.bse, fit(columns, **CLUSTERED).bse)


def test_too_few_units_are_warned_of():
    columns = battles(0)
    with pytest.warns(co.IdentificationWarning, match="only 4 clusters"):
        results = fit(
            columns, cov_type="cluster", cov_kwds={"groups": GROUPS[:, 0] % 4}
        )
    assert "so few independent units" in str(results.summary())
    with pytest.raises(ValueError, match="too few clusters"):
        results.wald_test(np.eye(6))
    with pytest.warns(co.IdentificationWarning, match="only 3 rows"):
        co.BradleyTerry([*"abc"], [*"bca"], 400, 500).fit(cov_type="HC0")
    columns["side_a"][0], columns["wins_a"][0], columns["wins_b"][0] = 77, 30, 20
    with pytest.warns(co.IdentificationWarning, match="Too few rows .* involve 77,"):
        fit(columns, cov_type="HC0")


def test_hypotheses_name_awkward_players():
    names = np.array(["gpt-4", "gpt-4o mini", "home", "length", "7", "a (v1.5)"])
    columns = battles(0)
    columns |= {side: names[columns[side]] for side in ("side_a", "side_b")}
    results = co.BradleyTerry(**columns).fit()
    params = results.params
    for form, effect in [
        ("gpt-4o mini - gpt-4", params["gpt-4o mini"] - params["gpt-4"]),
        ("player[home] - player[7]", params["home"] - params["7"]),
        ("home + length", results.home_advantage + results.exog_params["length"]),
        (pd.Series({"7": -1, "a (v1.5)": 1}), params["a (v1.5)"] - params["7"]),
    ]:
        assert_allclose(results.t_test(form).effect, effect)
    assert_allclose(results.t_test(np.eye(6)).tvalue, results.tvalues)
    with pytest.raises(ValueError, match="fixes its value"):
        results.t_test(np.ones(6))
    with pytest.raises(ValueError, match="fixes its value"):
        results.model.fit(reference="gpt-4").t_test("gpt-4 = 0")


def test_the_leaderboard_follows_holms_tests_of_the_differences(monkeypatch):
    results = fit(battles(0, n_games=4), **CLUSTERED)
    board, elo = results.leaderboard(alpha=0.1), results.leaderboard("elo", 0.1)
    order = results.params.sort_values(ascending=False).index
    expected = np.c_[results.params, results.conf_int(0.1)][order]
    assert list(board) == ["rating", "lower", "upper", "best_rank", "worst_rank"]
    assert board.index.equals(order)
    assert_allclose(board.iloc[:, :3], expected)
    assert_allclose(elo.iloc[:, :3], 1000 + 400 * expected / np.log(10))

    i, j = np.nonzero(1 - np.eye(6))
    z = results.t_test(np.eye(6)[i] - np.eye(6)[j]).tvalue
    is_above = multipletests(stats.norm.sf(z), 0.1, "holm")[0]
    assert 3 < is_above.sum() < 15
    assert_allclose(board.best_rank, 1 + np.bincount(j, is_above)[order])
    assert_allclose(board.worst_rank, 6 - np.bincount(i, is_above)[order])

    monkeypatch.setattr(games_results, "DENSE_PLAYERS", 0)
    lower, upper = results.conf_int(0.1 / 6).loc[order].to_numpy().T
    wide = results.leaderboard(alpha=0.1)
    assert_allclose(wide.best_rank, 1 + (lower > upper[:, None]).sum(axis=1))
    assert_allclose(wide.worst_rank, 6 - (upper < lower[:, None]).sum(axis=1))
    with pytest.raises(ValueError, match="scale"):
        results.leaderboard("glicko")


def test_true_hypotheses_are_rejected_5_percent_of_the_time():
    single, joint, ranked = [], [], []
    for seed in range(N_RUNS):
        results = fit(
            battles(seed, nu=0.6, equal=True), ties="davidson", cov_type="HC0"
        )
        test = results.t_test("bold, length = 0.5, home = 0.3, tie_parameter = 0.6")
        single.append(test.pvalue < 0.05)
        joint.append(results.wald_test(np.eye(6)).pvalue < 0.05)
        ranked.append(results.leaderboard().best_rank.max() > 1)
    assert np.mean(single) == pytest.approx(0.05, abs=0.02)
    assert np.mean(joint) == pytest.approx(0.05, abs=0.035)
    assert np.mean(ranked) < 0.07


def test_a_wordy_model_ranks_fourth_with_length_in_exog():
    rng = np.random.default_rng(0)
    a, b = rng.random((20_000, 8)).argsort(axis=1)[:, :2].T
    quality, wordiness = -0.25 * np.arange(8), 1.5 * (np.arange(8) == 3)
    length = wordiness[a] - wordiness[b] + rng.normal(size=len(a))
    won = rng.random(len(a)) < expit(quality[a] - quality[b] + 0.8 * length)
    naive = co.BradleyTerry(a, b, won, ~won).fit().leaderboard()
    board = co.BradleyTerry(a, b, won, ~won, exog=length).fit().leaderboard()
    assert naive.index[0] == 3
    assert list(board.index) == list(range(8))
    assert board.best_rank[3] <= 4 <= board.worst_rank[3] < 6


def test_clustering_by_prompt_restores_the_coverage():
    rng, truth = np.random.default_rng(0), np.linspace(0.35, -0.35, 8)
    a, b = np.tile(np.array([*itertools.combinations(range(8), 2)]).T, 100)
    prompt = np.repeat(np.arange(100), 28)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": prompt}}
    covered, ranked = [], []
    for _ in range(N_RUNS):
        # With Gumbel noise the model holds for each battle, yet battles are dependent.
        noise = rng.gumbel(size=(100, 8))
        shared = noise[prompt, a] - noise[prompt, b]
        luck = np.where(rng.random(2800) < 0.6, shared, rng.logistic(size=2800))
        won = truth[a] - truth[b] + luck > 0
        model = co.BradleyTerry(a, b, won, ~won)
        boards = [model.fit(**o).leaderboard().sort_index() for o in ({}, clustered)]
        covered.append([((x.lower < truth) & (truth < x.upper)).mean() for x in boards])
        best, worst = boards[1].best_rank, boards[1].worst_rank
        ranked.append(((best <= best.index + 1) & (best.index + 1 <= worst)).all())
    naive, robust = np.mean(covered, axis=0)
    assert naive < 0.9
    assert robust == pytest.approx(0.95, abs=0.02)
    assert np.mean(ranked) >= 0.95


@pytest.mark.parametrize("remove_data", [False, True])
@pytest.mark.parametrize("options", [{}, CLUSTERED | {"use_t": True}])
@pytest.mark.parametrize("has_exog", [False, True])
def test_saved_results_answer_the_same(tmp_path, has_exog, options, remove_data):
    columns = battles(0, nu=0.5) | ({} if has_exog else {"exog": None})
    results, path = fit(columns, ties="davidson", **options), tmp_path / "fit.pickle"
    results.save(path, remove_data)
    loaded = co.BradleyTerryResults.load(path)

    assert b"couplingopt." not in path.read_bytes()
    assert (path.stat().st_size < 8000) == remove_data
    assert str(loaded.summary()) == str(results.summary())
    assert loaded.deviance == results.deviance
    for answer in (
        lambda r: r.leaderboard(),
        lambda r: r.cov_params(),
        lambda r: r.predict_outcomes(1, [2, 3], home=1),
        lambda r: r.wald_test("home, tie_parameter = 1, player[2] = player[3]").pvalue,
    ):
        assert_allclose(answer(loaded), answer(results))
    assert len(results.fittedvalues) == 400
    if remove_data:
        with pytest.raises(ValueError, match="needs the input rows"):
            _ = loaded.fittedvalues


def test_load_refuses_other_objects():
    with pytest.raises(ValueError, match="holds a list"):
        co.BradleyTerryResults.load(io.BytesIO(pickle.dumps([])))


def test_the_first_releases_pickles_refuse_only_what_needs_rows():
    folder = Path(__file__).parents[1] / "release" / "format_1"
    old = co.BradleyTerryResults.load(folder / "games_results.pickle")
    assert_allclose(old.t_test("owl = wren").sd, old.bse["owl"])
    assert_allclose(old.leaderboard().lower.sort_index(), old.conf_int()[0])
    assert old.exog_params.empty
    for refused in (
        lambda: old.deviance,
        lambda: old.fittedvalues,
        lambda: old.model.fit(cov_type="HC0"),
    ):
        with pytest.raises(ValueError, match="only each fixture's totals"):
            refused()


def test_the_summary_and_the_dataset_hold_the_effects(tmp_path):
    results = fit(battles(0, nu=0.5), ties="davidson", **CLUSTERED)
    *_, covariates, ties = results.summary().tables
    assert [row[0] for row in covariates.data[1:]] == ["length", "bold"]
    shown = [float(covariates.data[1][2]), float(ties.data[1][1])]
    assert_allclose(shown, [results.exog_bse["length"], results.tie_parameter], 1e-3)
    results.to_xarray().to_netcdf(tmp_path / "fit.nc")
    loaded = xr.load_dataset(tmp_path / "fit.nc")
    assert loaded["exog_bse"].sel(exog="bold") == results.exog_bse["bold"]
    assert (loaded.attrs["cov_type"], loaded.attrs["ties"]) == ("cluster", "davidson")

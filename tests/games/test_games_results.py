"""Standard errors, intervals, predictions and stored results."""

import itertools
import pickle

import numpy as np
import pytest
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose
from scipy.special import expit

import couplingopt as co
from couplingopt._games import covariance


def season(seed, n_players=6, n_games=30, pseudocount=0.0):
    """Return a simulated double round robin's model, its columns and the truth."""
    a, b = np.nonzero(1 - np.eye(n_players))
    truth = np.linspace(-1, 1, n_players)
    wins = np.random.default_rng(seed).binomial(
        n_games, expit(truth[a] - truth[b] + 0.3)
    )
    columns = a, b, wins, n_games - wins
    return co.BradleyTerry(*columns, home=1, pseudocount=pseudocount), columns, truth


def with_a_useless_partner(wins_together=2):
    return co.BradleyTerry(["a", ("a", "c")], "b", [6, wins_together], [2, 2])


def test_singles_equal_a_binomial_glm():
    model, (a, b, *wins), _ = season(0)
    design = np.c_[(np.eye(6)[a] - np.eye(6)[b])[:, 1:], np.ones(len(a))]
    glm = sm.GLM(np.transpose(wins), design, sm.families.Binomial()).fit(tol=1e-13)
    results = model.fit(reference=0)

    assert (results.params[0], results.bse[0]) == (0, 0)
    assert_allclose([*results.params[1:], results.home_advantage], glm.params)
    assert_allclose([*results.bse[1:], results.home_advantage_se], glm.bse)
    assert_allclose(results.cov_params().iloc[1:, 1:], glm.cov_params()[:-1, :-1])
    assert_allclose(results.conf_int(0.1)[1:], glm.conf_int(0.1)[:-1])
    assert_allclose(results.pvalues[1:], glm.pvalues[:-1], rtol=1e-5)
    assert_allclose(results.predict(a, b, home=1), glm.fittedvalues)
    assert_allclose(results.predict(b, a, home=-1), 1 - glm.fittedvalues)
    assert_allclose(results.aic + 2 * results.llf, glm.aic + 2 * glm.llf)
    assert results.bic - results.aic == pytest.approx(6 * (np.log(900) - 2))


def test_the_reference_changes_no_comparison():
    model, *_ = season(0)
    centred, anchored = model.fit(), model.fit(reference=2)
    centre = np.eye(6) - 1 / 6
    assert_allclose(centred.params, centre @ anchored.params)
    assert_allclose(
        centred.cov_params(), centre @ anchored.cov_params().values @ centre
    )
    assert_allclose(centred.bse**2, np.diag(centred.cov_params()))
    assert_allclose(centred.strength_se, anchored.strength_se)


def test_a_pseudocount_is_extra_wins_between_two_players():
    penalised = co.BradleyTerry(["a"], ["b"], 4, 0, pseudocount=1.5).fit()
    padded = co.BradleyTerry(["a"], ["b"], 5.5, 1.5).fit()
    assert_allclose(penalised.params, padded.params)
    assert_allclose(penalised.bse, padded.bse)
    assert penalised.llf == pytest.approx(4 * np.log(5.5 / 7))


@pytest.mark.parametrize("pseudocount", [0, 0.5])
def test_errors_in_bounded_memory_equal_the_dense_ones(monkeypatch, pseudocount):
    model, *_ = season(0, n_players=140, n_games=2, pseudocount=pseudocount)
    dense = model.fit()
    expected, expected_matrix = dense.to_xarray(), dense.cov_params()
    monkeypatch.setattr(covariance, "DENSE_PLAYERS", 0)
    xr.testing.assert_allclose(model.fit().to_xarray(), expected, rtol=1e-8)
    assert_allclose(model.fit().cov_params(), expected_matrix, atol=1e-11)


def test_a_covariance_past_the_limit_is_refused_but_the_fit_is_not():
    results = co.BradleyTerry(0, range(1, 20_000), 1, 2).fit()
    with pytest.raises(ValueError, match="15,000 players"):
        results.cov_params()


def test_singles_intervals_cover_95_percent():
    players, home = [], []
    for seed in range(400):
        model, _, truth = season(seed)
        results = model.fit()
        lower, upper = results.conf_int().to_numpy().T
        players.append((lower < truth) & (truth < upper))
        home.append(
            abs(results.home_advantage - 0.3) < 1.96 * results.home_advantage_se
        )
    assert np.mean(players) == pytest.approx(0.95, abs=0.015)
    assert np.mean(home) == pytest.approx(0.95, abs=0.03)


def test_doubles_intervals_cover_95_percent():
    strength = np.array([0.3, 0.25, 0.2, 0.15, 0.1])
    truth = np.log(strength) - np.log(strength).mean()
    a, b = np.hsplit(np.array(list(itertools.permutations(range(5), 4))), 2)
    chance = strength[a].sum(axis=1) / strength[np.c_[a, b]].sum(axis=1)
    logs, strengths = [], []
    for wins in np.random.default_rng(0).binomial(20, chance, (300, len(a))):
        results = co.BradleyTerry(a, b, wins, 20 - wins).fit(n_starts=1)
        lower, upper = results.conf_int().to_numpy().T
        logs.append((lower < truth) & (truth < upper))
        strengths.append(abs(results.strength - strength) < 1.96 * results.strength_se)
    assert np.mean(logs) == pytest.approx(0.95, abs=0.02)
    assert np.mean(strengths) == pytest.approx(0.95, abs=0.02)


# With six wins the partner changes nothing, and the slope at zero is itself zero.
@pytest.mark.parametrize("wins_together", [2, 6])
def test_a_strength_on_the_boundary(wins_together):
    results = with_a_useless_partner(wins_together).fit()
    without = co.BradleyTerry(["a"], ["b"], 6 + wins_together, 4).fit()

    assert results.on_boundary.to_dict() == {"a": False, "b": False, "c": True}
    assert_allclose(results.params, [*without.params, -np.inf])
    assert_allclose(results.strength, [*without.strength, 0])
    assert_allclose(results.bse, [*without.bse, np.nan])
    assert_allclose(results.strength_se, [*without.strength_se, np.nan])
    assert_allclose(results.llf, without.llf)
    assert_allclose(
        results.cov_params(),
        np.pad(without.cov_params(), (0, 1), constant_values=np.nan),
    )
    assert results.conf_int().loc["c"].isna().all()
    assert_allclose(results.predict(["c", "a"], ["a", "c"]), [0, 1])
    assert "boundary" in str(results.summary())
    assert "local optimum" in str(results.summary())


def test_a_small_strength_is_not_rounded_to_the_boundary():
    results = with_a_useless_partner(6.0001).fit(reference="a")
    assert results.params["c"] == pytest.approx(np.log(0.0001 / 6), abs=1e-6)


def test_a_reference_on_the_boundary_is_refused():
    with pytest.raises(ValueError, match=r"'c' cannot be the reference.*such as 'a'"):
        with_a_useless_partner().fit(reference="c")


def test_predict_sums_the_strengths_of_new_teams():
    results = season(0)[0].fit()
    p, theta = results.strength, np.exp(results.home_advantage)
    assert_allclose(
        results.predict([(0, 1, 2), 5], [5, {3, 4}], home=[1, -1]),
        [1 / (1 + p[5] / (theta * p[:3].sum())), p[5] / (p[5] + theta * (p[3] + p[4]))],
    )
    assert_allclose(results.predict(0, [1, 2]), p[0] / (p[0] + p[[1, 2]]))
    assert results.predict([], []).shape == (0,)


@pytest.mark.parametrize(
    ("fixtures", "message"),
    [
        ((["a", "a"], ["b", ("b", "z")]), r"row 1 .*'z' is unknown"),
        ((["a"], ["a"]), "both sides"),
        ((["a"], ["b"], 1), "No home advantage"),
    ],
)
def test_bad_fixtures(fixtures, message):
    with pytest.raises(ValueError, match=message):
        co.BradleyTerry(["a"], ["b"], 2, 1).fit().predict(*fixtures)


def test_the_summary_ranks_the_players():
    results = season(0)[0].fit(reference=0)
    summary = results.summary(alpha=0.1)
    header, *rows = summary.tables[1].data
    assert [row[0] for row in rows] == [str(at) for at in np.argsort(-results.params)]
    assert header[3:5] == ["[0.05", "0.95]"]
    lower = results.conf_int(0.1)[0][results.params.idxmax()]
    assert float(rows[0][3]) == pytest.approx(lower, abs=1e-4)
    assert f"{results.home_advantage_se:.4f}" in summary.as_html()
    with pytest.raises(ValueError, match="alpha"):
        results.summary(alpha=95)


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
@pytest.mark.parametrize("names", [("å", "b", "c"), (1, 2, 3), (1, 2.5, "c")])
def test_netcdf_round_trip(tmp_path, names, engine):
    a, b, c = names
    results = co.BradleyTerry([a, (a, c)], b, [6, 2], 2).fit(reference=b, n_starts=1)
    dataset = results.to_xarray()
    dataset.to_netcdf(tmp_path / "fit.nc", engine=engine)
    loaded = xr.load_dataset(tmp_path / "fit.nc", engine=engine)

    xr.testing.assert_identical(loaded, dataset)
    assert_allclose(loaded["params"], results.params)
    assert loaded["params"].sel(player=loaded.attrs["reference"]) == 0
    assert loaded["status"] == co.Status.LOCAL


def test_pickles_name_nothing_private():
    results = with_a_useless_partner().fit()
    before_errors = pickle.dumps(results)
    expected = results.to_xarray()
    for stored in before_errors, pickle.dumps(results):
        assert b"couplingopt." not in stored
        xr.testing.assert_identical(pickle.loads(stored).to_xarray(), expected)

"""What the results of both models have in common."""

import pickle

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from voting_cases import votes

import couplingopt as co

CODE = co.Code.one_vs_one(3)
Y, SCORES = votes(CODE)
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(400) % 40}}


def games():
    rng = np.random.default_rng(0)
    a, b, _ = np.array(["kite", "lark", "wren"])[rng.random((400, 3)).argsort()].T
    return co.BradleyTerry(a, b, rng.poisson(2, 400), 1 + rng.poisson(1, 400))


def voting():
    return co.VotingFeatureLogit(Y, SCORES, structure="shared", penalty=0)


@pytest.mark.parametrize("use_t", [False, True])
@pytest.mark.parametrize("model", [games, voting])
def test_intervals_and_tests_agree_with_each_other(model, use_t):
    results = model().fit(**CLUSTERED, use_t=use_t)
    law, rows = stats.t(39) if use_t else stats.norm, np.eye(len(results.params))
    assert_allclose(results.pvalues, 2 * law.sf(abs(results.params / results.bse)))
    assert_allclose(
        results.conf_int(0.1)[1], results.params + law.isf(0.05) * results.bse
    )
    test = results.t_test(rows)
    assert_allclose(test.pvalue, results.pvalues)
    assert_allclose(test.conf_int(0.1), results.conf_int(0.1))
    assert_allclose(results.wald_test(rows[-1]).pvalue, results.pvalues.iloc[-1])


@pytest.mark.parametrize("alpha", [0, 1, np.nan, "5%", None])
@pytest.mark.parametrize("model", [games, voting])
def test_a_level_outside_the_unit_interval_is_refused(model, alpha):
    with pytest.raises(ValueError, match="alpha must be between 0 and 1"):
        model().fit().conf_int(alpha)


@pytest.mark.parametrize("model", [games, voting])
def test_the_summary_outlasts_the_rows_and_the_model_stays_whole(model):
    model = model()
    results = model.fit(**CLUSTERED, use_t=True)
    for _ in range(2):
        results.remove_data()
    stored = pickle.loads(pickle.dumps(results))
    assert str(stored.summary()) == str(model.fit(**CLUSTERED, use_t=True).summary())


@pytest.mark.parametrize("unit", [1e-170, 1e-9, 1, 1e9, 1e170])
def test_what_can_be_estimated_does_not_depend_on_units(unit):
    """A covariate that depends only on who plays is confounded with the strengths."""
    exog = {"height": unit * np.array([1.0, 2, 3])}
    model = co.BradleyTerry([*"aba"], [*"bcc"], 3, 2, exog=exog, pseudocount=0.5)
    with pytest.warns(co.IdentificationWarning, match="confounded"):
        results = model.fit()
    for hypothesis in "height = 0", "a = b":
        with pytest.raises(ValueError, match="only the pseudocount decides"):
            results.t_test(hypothesis)


def test_a_warning_from_a_cached_value_points_at_the_caller(monkeypatch):
    def singular(*_, **__):
        raise np.linalg.LinAlgError

    results = games().fit()
    monkeypatch.setattr("scipy.linalg.cholesky", singular)
    with pytest.warns(co.IdentificationWarning, match="singular") as caught:
        assert results.bse.isna().all()
    assert [warning.filename for warning in caught] == [__file__]


def test_voting_results_share_no_coordinate_that_can_be_written():
    coords = {"day": ("sample", np.arange(400.0))}
    scores = xr.DataArray(SCORES, coords, ("sample", "classifier"))
    results = co.VotingFeatureLogit(Y, scores).fit()
    for made in (
        results.to_xarray(),
        results.predict(scores),
        co.voting_features(scores),
    ):
        made["day"].values[:] = -1
    assert_array_equal(scores["day"], np.arange(400))
    scores["day"].values[:] = -1
    assert_array_equal(results.to_xarray()["day"], np.arange(400))


@pytest.mark.parametrize("model", [games, voting])
def test_a_title_replaces_the_summarys_heading_alone(model):
    results = model().fit()
    heading, *rest = str(results.summary(title="Spring")).splitlines()
    assert heading.strip() == "Spring"
    assert rest == str(results.summary()).splitlines()[1:]

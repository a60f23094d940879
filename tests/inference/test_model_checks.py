"""Likelihood ratios, F tests, predictions, residuals and tables of several fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.iolib.summary2 import summary_col

import couplingopt as co

RNG = np.random.default_rng(0)
A, B, C = np.array([RNG.permutation(4)[:3] for _ in range(80)]).T
HOME, REST = RNG.integers(-1, 2, 80), RNG.normal(size=80)
WINS = RNG.binomial(4, expit((A - B) / 3 + 0.3 * HOME))
GAMES = {"side_a": A, "side_b": B, "wins_a": WINS, "wins_b": 4 - WINS}
DESIGN = np.c_[(np.eye(4)[A] - np.eye(4)[B])[:, 1:], HOME, REST]
LABELS = RNG.integers(3, size=150)
SCORES = (
    RNG.normal(size=(150, 3))
    + np.array([[1, 1, 0], [-1, 0, 1], [0, -1, -1]])[LABELS] / 2
)


def games(**more):
    return co.BradleyTerry(**GAMES | more).fit()


def glm(n_columns):
    endog = np.c_[WINS, 4 - WINS]
    return sm.GLM(endog, DESIGN[:, :n_columns], sm.families.Binomial()).fit(tol=1e-13)


def votes(labels=LABELS, scores=SCORES, **more):
    return co.VotingFeatureLogit(labels, scores, **{"penalty": 0} | more).fit()


def test_games_equal_a_binomial_glm():
    results, peer = games(home=HOME, exog={"rest": REST}), glm(5)
    statistic = 2 * (peer.llf - glm(3).llf)

    assert_allclose(
        results.compare_lr_test(games()), [statistic, stats.chi2.sf(statistic, 2), 2]
    )
    ours, theirs = results.f_test("home = 0, rest = 0"), peer.f_test(np.eye(5)[3:])
    assert_allclose([ours.fvalue, ours.pvalue], [theirs.fvalue, theirs.pvalue])
    assert_allclose(results.resid_pearson, peer.resid_pearson)
    assert_allclose(results.resid_deviance, peer.resid_deviance)
    frames = (fit.get_prediction().summary_frame(0.1) for fit in (results, peer))
    pd.testing.assert_frame_equal(*frames)


def test_a_prediction_for_teams_with_draws_follows_the_delta_method():
    more = {"draws": RNG.integers(2, size=80), "ties": "davidson", "home": HOME}
    results = games(side_a=np.c_[A, C], pseudocount=1, **more)

    def score(params):
        *logs, home, nu = params
        a, b = np.exp(home) * np.exp(logs[:2]).sum(), np.exp(logs[3])
        draw = nu * np.sqrt(a * b)
        return (a + draw / 2) / (a + b + draw)

    at = np.r_[results.params, results.home_advantage, results.tie_parameter]
    slope = [(score(at + step) - score(at - step)) / 2e-6 for step in 1e-6 * np.eye(6)]
    prediction = results.get_prediction([(0, 1)], [3], home=1)
    assert_allclose(prediction.predicted, score(at))
    assert_allclose(prediction.se, results.t_test(slope).sd, rtol=1e-6)
    assert_allclose((results.resid_deviance**2).sum(), results.deviance)
    chances = results.predict_outcomes(np.c_[A, C], B, HOME).to_numpy()
    seen = np.c_[WINS, more["draws"], 4 - WINS]
    expected = chances * seen.sum(axis=1, keepdims=True)
    assert_allclose(
        results.resid_pearson**2, stats.chisquare(seen, expected, axis=1)[0]
    )


def test_predictions_in_bounded_memory_equal_the_dense_ones(monkeypatch):
    a = np.arange(300)
    results = co.BradleyTerry(a, a + 1, 3, 1, pseudocount=1).fit()
    expected = results.get_prediction().se
    monkeypatch.setattr("couplingopt._games.results.DENSE_PLAYERS", 0)
    assert_allclose(results.get_prediction().se, expected)


def test_the_same_games_may_come_in_any_form():
    larger = games(home=HOME, exog=REST)
    expected = larger.compare_lr_test(games())
    larger.remove_data()
    turned = co.BradleyTerry(B[::-1], A[::-1], 4 - WINS[::-1], WINS[::-1]).fit()
    assert_allclose(larger.compare_lr_test(turned), expected)
    by_number = games(player_exog=pd.Series(range(4)))
    assert larger.compare_lr_test(by_number)[2] == 4


def test_player_covariates_must_span_the_smaller_models():
    traits = pd.DataFrame({"x": [0, 1, 2, 3], "y": [0, 1, 0, 0]})
    larger = games(player_exog=traits)
    assert larger.compare_lr_test(games(player_exog=traits.x - 3 * traits.y))[2] == 1
    with pytest.raises(ValueError, match="do not follow"):
        larger.compare_lr_test(games(player_exog=pd.Series([1, 0, 0, 1])))


def test_rankings_have_no_fixtures_to_predict():
    results = co.BradleyTerry.from_rankings([[1, 2, 3], [3, 2, 1]]).fit()
    with pytest.raises(ValueError, match="Name a pair"):
        results.get_prediction()


@pytest.mark.parametrize(
    ("larger", "smaller", "message"),
    [
        ({"draws": 1, "ties": "davidson"}, {"draws": 1}, "half ties and Davidson"),
        ({"home": HOME}, {"wins_a": WINS + (np.arange(80) == 0)}, "different data"),
        ({"home": HOME}, {"side_a": B, "side_b": A}, "different data"),
        ({"home": HOME}, {"side_a": A + 1, "side_b": B + 1}, "different data"),
        ({"home": HOME}, {"pseudocount": 1}, "pseudocount"),
        ({}, {"home": HOME}, "4 parameters against 3"),
        ({"home": HOME}, {"exog": REST}, "not a special case"),
        ({"exog": np.c_[REST, REST**2]}, {"home": HOME}, "not a special case"),
    ],
)
def test_games_that_cannot_be_compared_are_refused(larger, smaller, message):
    with pytest.raises(ValueError, match=message):
        games(**larger).compare_lr_test(games(**smaller))


def test_a_ratio_needs_maxima_of_one_kind_and_warns_of_robust_errors():
    model = co.BradleyTerry(**GAMES, home=HOME)
    with pytest.warns(UserWarning, match="whatever the cov_type"):
        model.fit(cov_type="HC0").compare_lr_test(games())
    with pytest.warns(co.exceptions.ConvergenceWarning):
        early = model.fit(max_iter=1)
    with pytest.raises(ValueError, match="did not reach a maximum"):
        early.compare_lr_test(games())
    with pytest.raises(ValueError, match="must be a BradleyTerryResults"):
        model.fit().compare_lr_test(votes())


def test_voting_structures_are_compared_on_the_same_rows_and_scores():
    full, shared = votes(structure="full"), votes(structure="shared")
    peer = sm.MNLogit(LABELS, sm.add_constant(1.0 * (SCORES > 0))).fit(disp=False)
    statistic, _, df = full.compare_lr_test(shared)
    assert (statistic, df) == (pytest.approx(2 * (peer.llf - shared.llf)), 5)
    for more, message in [
        ({"penalty": 1e-3}, "penalty=0"),
        ({"labels": LABELS[1:], "scores": SCORES[1:]}, "different data"),
        ({"freq_weights": np.full(150, 2)}, "different data"),
        ({"features": "soft"}, "do not follow from this model's"),
    ]:
        with pytest.raises(ValueError, match=message):
            full.compare_lr_test(votes(structure="shared", **more))


def test_two_voting_labels_equal_a_logistic_regression():
    is_first, scores = LABELS == 0, SCORES[:, :1]
    results = votes(~is_first, scores, structure="shared")
    design = sm.add_constant(1.0 * (scores > 0))
    peer = sm.GLM(is_first, design, sm.families.Binomial()).fit(tol=1e-13)

    assert_allclose(results.resid_pearson[:, 0], peer.resid_pearson)
    assert_allclose(results.resid_deviance, abs(peer.resid_deviance))
    frame = results.get_prediction(scores).summary_frame()
    assert_allclose(frame[::2], peer.get_prediction().summary_frame(), rtol=1e-6)


def test_a_voting_prediction_follows_the_delta_method():
    results = votes(penalty=0.01)
    new = pd.DataFrame(SCORES[:2], ["x", "y"], results.model.code.names)
    at, predict = results.params.to_numpy(), results.model.predict
    steps = 1e-6 * np.eye(len(at))
    slopes = [
        np.ravel(predict(at + h, new) - predict(at - h, new)) / 2e-6 for h in steps
    ]
    frame = results.get_prediction(new).summary_frame()

    assert_allclose(frame["mean"].unstack(), results.predict(new))
    variance = np.diag(np.transpose(slopes) @ results.cov_params_default @ slopes)
    assert_allclose(frame["mean_se"] ** 2, variance, rtol=1e-6)


def test_summary_col_sets_fits_side_by_side():
    ranked = co.BradleyTerry.from_rankings(np.c_[A, B, C]).fit(reference=0)
    fits = [games(), games(home=HOME, exog=REST), ranked]
    table = summary_col(fits, info_dict={"AIC": lambda fit: f"{fit.aic:.1f}"}).tables[0]
    assert table.loc["2"].tolist() == [f"{fit.params[2]:.4f}" for fit in fits]
    assert table.loc["AIC"].tolist() == [f"{fit.aic:.1f}" for fit in fits]
    assert "shared" in str(
        summary_col([votes(structure="shared"), votes()], stars=True)
    )

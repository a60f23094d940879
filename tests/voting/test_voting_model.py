import pickle
import pickletools
import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from statsmodels.tools.numdiff import approx_fprime
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning
from voting_cases import FEATURES, STRUCTURES, hinge, literal_design, votes

import couplingopt as co

FRUIT = ["apple", "fig", "pear"]


@pytest.fixture
def fruit():
    return votes(co.Code.one_vs_one(FRUIT))


def test_features_have_the_stated_values():
    scores = np.array([[-np.inf, -1, -0.5, 0, 0.5, 1, 800, np.nan]])
    sign, margin, soft = (
        co.voting_features(scores, "ovr", features=f) for f in FEATURES
    )
    assert_array_equal(sign[0], [0, 0, 0, 0.5, 1, 1, 1, np.nan])
    assert_array_equal(soft, np.tanh(scores))
    assert margin.dims == ("sample", "classifier", "bin")
    assert_array_equal(margin[0, [0, 1, 2, 4, 5, 6]], np.eye(4)[[0, 0, 1, 2, 3, 3]])
    assert_array_equal(margin[0, 3], [0, 0.5, 0.5, 0])


def test_features_match_columns_by_name_and_keep_other_dimensions():
    scores = xr.DataArray(
        [[[2.0, -1.0, 0.5]]],
        dims=("chain", "draw", "classifier"),
        coords={"draw": [7], "classifier": ["pear/fig", "apple/fig", "apple/pear"]},
    )
    result = co.voting_features(scores, co.Code.one_vs_one(FRUIT), features="soft")
    assert result.dims == ("chain", "draw", "classifier")
    assert result.sel(draw=7, classifier="fig/pear").item() == np.tanh(-2.0)


@pytest.mark.parametrize("features", [*FEATURES, hinge])
@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize(
    "code",
    [
        co.Code.one_vs_one(2),
        co.Code.one_vs_one(9),
        co.Code.one_vs_rest(4),
        co.Code.random_sparse(5, 9, random_state=0),
    ],
    ids=["two", "ovo", "ovr", "sparse"],
)
def test_fit_is_the_optimum_of_the_model_written_out(code, features, structure):
    y, scores = votes(code, n=120)
    results = co.VotingFeatureLogit(
        y, scores, code=code, features=features, structure=structure, penalty=0.01
    ).fit()
    design = literal_design(scores, code, features, structure)
    params = results.params.to_numpy()
    probability = softmax(design @ params, axis=1)
    assert_allclose(results.predict(scores), probability, atol=1e-12)
    gradient = np.einsum("nk,nkp->p", probability - np.eye(code.n_labels)[y], design)
    # The optimum's weights are those that cancel this gradient. They must give the
    # reported model on any scores, with some intercepts.
    k = code.n_labels
    assert_allclose(gradient[:k] / len(y), 0, atol=2e-9)
    optimum = -gradient[k:] / len(y) / 0.01
    new = np.random.default_rng(1).normal(scale=1.5, size=(40, code.n_classifiers))
    design = literal_design(new, code, features, structure)
    rest = np.log(results.predict(new)) - design[..., k:] @ optimum
    rest -= rest[:, :1]
    assert_allclose(rest - rest[0], 0, atol=2e-5)


@pytest.mark.parametrize("features", FEATURES)
def test_unpenalised_full_model_is_mnlogit(features):
    y, scores = votes(co.Code.one_vs_one(4), n=900, signal=0.4)
    results = co.VotingFeatureLogit(
        y, scores, features=features, structure="full", penalty=0
    ).fit()
    table = co.voting_features(scores, features=features).values
    exog = table[..., 1:].reshape(len(y), -1) if features == "margin" else table
    peer = sm.MNLogit(y, sm.add_constant(exog)).fit(disp=0)
    assert results.converged
    assert_allclose(results.predict(), peer.predict(), atol=1e-8)
    for name in ("llf", "aic", "bic", "df_model", "df_resid"):
        assert getattr(results, name) == pytest.approx(getattr(peer, name), abs=1e-7)
    assert results.llnull == pytest.approx(peer.llnull, abs=1e-4)
    if features != "margin":
        contrast = results.t_test("weight[0/2][3] - weight[0/2][0] = 0")
        assert_allclose(contrast.effect, peer.params[2, 2], atol=1e-7)
        assert_allclose(contrast.sd, peer.bse[2, 2], atol=1e-7)


def test_penalised_full_model_is_scikit_learns(fruit):
    y, scores = fruit
    results = co.VotingFeatureLogit(y, scores, structure="full", penalty=0.02).fit()
    peer = LogisticRegression(C=1 / (0.02 * len(y)), tol=1e-10, solver="newton-cg")
    peer.fit(co.voting_features(scores).values, y)
    assert_allclose(results.to_xarray().weight.T, peer.coef_, atol=1e-6)
    assert_allclose(results.to_xarray().intercept, peer.intercept_, atol=1e-6)


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("structure", STRUCTURES)
def test_derivatives_and_covariance_match_differences(fruit, features, structure):
    model = co.VotingFeatureLogit(*fruit, features=features, structure=structure)
    results = model.fit()
    point = results.params.to_numpy()
    numeric = approx_fprime(point + 0.1, model.loglike, centered=True)
    assert_allclose(model.score(point + 0.1), numeric, atol=1e-5)
    hessian = approx_fprime(point, model.score, 1e-4, centered=True)
    assert_allclose(model.hessian(point), hessian, atol=1e-5)
    prior = np.diag(400 * 1e-3 * (np.arange(len(point)) >= 3))
    expected = np.linalg.pinv(prior - hessian, rcond=1e-9)
    # Every difference between two labels' scores has that covariance.
    design = literal_design(fruit[1][:60], model.code, features, structure)
    leads = (design[:, 1:] - design[:, :1]).reshape(-1, len(point))
    assert_allclose(results.cov_params(leads), leads @ expected @ leads.T, atol=1e-6)


def test_intervals_cover_the_true_weight():
    random, code = np.random.default_rng(0), co.Code.one_vs_one(3)
    covered = []
    for _ in range(150):
        scores = random.normal(size=(300, 3))
        y = (0.8 * np.tanh(scores) @ code.matrix + random.gumbel(size=(300, 3))).argmax(
            1
        )
        model = co.VotingFeatureLogit(y, scores, features="soft", structure="shared")
        lower, upper = model.fit().conf_int().loc["shared"]
        covered.append(lower < 0.8 < upper)
    assert 0.9 < np.mean(covered) < 0.995


@pytest.mark.parametrize("structure", STRUCTURES)
def test_separable_votes_are_finite_by_default_and_warn_unpenalised(structure):
    y, scores = votes(co.Code.one_vs_one(3), n=90, signal=50)
    results = co.VotingFeatureLogit(y, scores, structure=structure).fit()
    assert results.converged
    assert results.params.abs().max() < 10
    assert np.isfinite(results.bse).all()

    model = co.VotingFeatureLogit(y, scores, structure=structure, penalty=0)
    with pytest.warns(co.IdentificationWarning, match="separation") as caught:
        results = model.fit()
    assert isinstance(caught[0].message, PerfectSeparationWarning)
    assert not results.converged
    assert results.bse.isna().all()
    assert results.to_xarray().status == co.Status.UNIDENTIFIED
    assert "Separation" in str(results.summary())


@given(
    st.integers(0, 1000),
    st.integers(9, 90),
    st.sampled_from(FEATURES),
    st.sampled_from(STRUCTURES),
)
def test_separation_agrees_with_a_linear_programme(seed, n, features, structure):
    code = co.Code.one_vs_one(3)
    y, scores = votes(code, n=n, seed=seed)
    design = literal_design(scores, code, features, structure)
    leads = (design[np.arange(n), y][:, None] - design).reshape(3 * n, -1)
    best = linprog(-leads.sum(0), -leads, np.zeros(3 * n), bounds=(-1, 1))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", co.IdentificationWarning)
        results = co.VotingFeatureLogit(
            y, scores, features=features, structure=structure, penalty=0
        ).fit()
    assert results.mle_retvals["separated"] == (best.fun < -1e-6)


def test_a_logit_of_800_does_not_overflow(fruit):
    model = co.VotingFeatureLogit(*fruit, structure="shared")
    assert_array_equal(model.predict([0, 0, 800, 0], [[1.0, 1.0, 1.0]]), [[0, 0, 1]])
    assert np.isfinite(model.loglike([0, 0, 800, 0]))
    assert_allclose(model.fit([0, 0, 800, 0]).params, model.fit().params, atol=1e-6)


@given(
    st.permutations(range(4)),
    st.sampled_from([*product(FEATURES, STRUCTURES), (hinge, "local")]),
)
def test_renaming_the_labels_changes_nothing(order, model):
    features, structure = model
    y, scores = votes(co.Code.one_vs_one(4), n=80)
    scores = np.round(2 * scores) / 2  # ties, and scores on the bins' edges
    order, (first, second) = np.array(order), np.triu_indices(4, 1)
    square = np.zeros((len(y), 4, 4))
    square[:, order[first], order[second]] = scores
    renamed = (square - square.transpose(0, 2, 1))[:, first, second]
    options = {"features": features, "structure": structure}
    before = co.VotingFeatureLogit(y, scores, **options).fit().predict()
    after = co.VotingFeatureLogit(order[y], renamed, **options).fit().predict()
    assert_allclose(after[:, order], before, atol=1e-6)


def test_shared_signs_rank_labels_as_the_voting_rule_does(fruit):
    results = co.VotingFeatureLogit(*fruit, structure="shared").fit().to_xarray()
    share = co.couple(fruit[1], "ovo", rule="vote", logits=True).probability.values
    logits = results.intercept.values + 3 * share * results.params.values[-1]
    assert_allclose(results.probability, softmax(logits, axis=1))


def test_labelled_input_is_matched_by_name(fruit):
    y, scores = fruit
    table = pd.DataFrame(
        {
            "pear/fig": -scores[:, 2],
            "apple/fig": scores[:, 0],
            "apple/pear": scores[:, 1],
        }
    ).set_axis(pd.RangeIndex(100, 500, name="basket"))
    expected = co.VotingFeatureLogit(y, scores).fit().predict()
    results = co.VotingFeatureLogit(pd.Series(y, table.index, name="kind"), table).fit()
    predicted = results.predict(table.iloc[:5, ::-1])
    assert list(predicted.columns) == FRUIT
    assert list(predicted.index) == list(range(100, 105))
    assert_allclose(predicted, expected[:5], atol=1e-8)
    assert "kind" in str(results.summary())
    with pytest.raises(ValueError, match="index of endog does not match"):
        co.VotingFeatureLogit(pd.Series(y), table)


def test_a_code_sets_the_order_of_the_labels():
    code = co.Code.one_vs_one(["pear", "apple", "fig"])
    y, scores = votes(code, signal=3)
    dataset = co.VotingFeatureLogit(y, scores, code=code).fit().to_xarray()
    assert tuple(dataset.label.values) == code.labels
    assert (dataset.probability.idxmax("label") == y).mean() > 0.95


def test_an_abstention_counts_as_a_tie(fruit):
    results = co.VotingFeatureLogit(*fruit, features="margin").fit()
    assert_array_equal(results.predict([[1, np.nan, 2]]), results.predict([[1, 0, 2]]))
    assert results.predict(np.empty((0, 3))).shape == (0, 3)


def test_probabilities_given_as_scores_are_noticed(fruit):
    with pytest.warns(UserWarning, match="logit"):
        co.VotingFeatureLogit(fruit[0], expit(fruit[1]))


def test_summary_says_when_errors_are_penalised(fruit):
    penalised = str(co.VotingFeatureLogit(*fruit).fit().summary())
    assert "penalised" in penalised
    assert "deviation[apple/pear][pear]" in penalised
    assert "penalised" not in str(
        co.VotingFeatureLogit(*fruit, penalty=0).fit().summary()
    )


def test_wald_test_agrees_with_the_z_statistic(fruit):
    results = co.VotingFeatureLogit(*fruit, structure="shared").fit()
    test = results.wald_test("shared = 0", scalar=True)
    assert test.statistic == pytest.approx(results.tvalues["shared"] ** 2)
    assert test.pvalue == pytest.approx(results.pvalues["shared"])


def test_a_model_too_large_for_a_covariance_still_fits():
    y, scores = votes(co.Code.one_vs_one(18), n=54)
    results = co.VotingFeatureLogit(
        y, scores, features="margin", structure="full", penalty=1.0
    ).fit(tol=1e-2)
    assert results.to_xarray().converged
    assert "limited to 10,000" in str(results.summary())
    with pytest.raises(ValueError, match="limited to 10,000"):
        results.cov_params()


def test_stopping_early_warns_and_keeps_the_iterate(fruit):
    with pytest.warns(co.ConvergenceWarning, match="maxiter"):
        results = co.VotingFeatureLogit(*fruit).fit(maxiter=1)
    assert results.to_xarray().status == co.Status.MAX_ITER
    assert results.llf > results.llnull


@pytest.mark.parametrize("features", ["sign", "margin"])
def test_dataset_survives_netcdf(fruit, features, tmp_path):
    dataset = co.VotingFeatureLogit(*fruit, features=features).fit().to_xarray()
    dataset.to_netcdf(tmp_path / "fit.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "fit.nc"), dataset)


def test_pickles_name_nothing_private_and_predict_without_the_data(fruit):
    results = co.VotingFeatureLogit(*fruit).fit()
    errors, expected = results.bse, results.predict()
    results.remove_data()
    stored = pickle.dumps(results)
    texts = [text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)]
    assert not [text for text in texts if text.startswith("couplingopt.")]
    restored = pickle.loads(stored)
    assert_allclose(restored.predict(fruit[1]), expected)
    assert_allclose(restored.bse, errors)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"features": "hard"}, '"sign", "margin", "soft"'),
        ({"structure": "all"}, '"shared", "local", "full"'),
        ({"code": "dense"}, '"ovo", "ovr", "exhaustive"'),
        ({"penalty": -1}, "0 or more"),
        ({"penalty": np.nan}, "finite"),
        ({"endog": ["fig"] * 400}, "two labels"),
        ({"endog": ["fig", np.nan, "pear", "apple"] * 100}, "row 1"),
        ({"features": lambda f: f[:, :1]}, "one value for each score"),
        ({"features": lambda f: np.where(f > 0, f, np.nan)}, "finite for scores"),
        ({"freq_weights": [1, 2]}, "each of the 400 rows"),
        ({"freq_weights": np.r_[-1, np.ones(399)]}, "row 0 has -1"),
        ({"freq_weights": np.eye(400)[0]}, "zero on every row of the label"),
        ({"endog": FRUIT}, "one row for each of the 3"),
        ({"code": co.Code.one_vs_one([*FRUIT, "plum"])}, "plum"),
        ({"decision_values": np.zeros((400, 4))}, "4"),
    ],
)
def test_bad_input_names_its_cause(fruit, change, message):
    with pytest.raises(ValueError, match=message):
        co.VotingFeatureLogit(
            **{"endog": fruit[0], "decision_values": fruit[1]} | change
        )

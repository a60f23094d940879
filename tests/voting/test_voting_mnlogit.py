"""The unpenalised full model has MNLogit's tools, and gives its numbers."""

import io

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_fprime
from voting_cases import STRUCTURES, hinge, votes

import couplingopt as co

Y, SCORES = votes(co.Code.one_vs_one(3), n=300, signal=0.5)
GROUPS = np.arange(300) % 41
CLUSTER = {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS}}
STEPS = np.exp([1e-4, -1e-4])
COVARIANCES = [{}, {"cov_type": "HC0"}, CLUSTER]


def counts(scores):
    return np.round(np.exp(np.tanh(scores)))


def both(features="soft", **options):
    model = co.VotingFeatureLogit(
        Y, SCORES, features=features, structure="full", penalty=0
    )
    exog = sm.add_constant(co.voting_features(SCORES, features=features).values)
    return model.fit(**options), sm.MNLogit(Y, exog).fit(disp=0, **options)


def against_the_first_label():
    """The matrix that takes our parameters to MNLogit's, flattened by label."""
    position = np.arange(12).reshape(4, 3)
    return (
        np.eye(12)[position[:, 1:].T.ravel()] - np.eye(12)[np.tile(position[:, 0], 2)]
    )


@pytest.mark.parametrize("use_t", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        *COVARIANCES,
        {
            "cov_type": "cluster",
            "cov_kwds": {
                "groups": GROUPS,
                "use_correction": False,
                "df_correction": False,
            },
        },
    ],
    ids=["nonrobust", "HC0", "cluster", "uncorrected"],
)
def test_covariances_and_tests(options, use_t):
    results, peer = both(use_t=use_t, **options)
    matrix = against_the_first_label()
    assert_allclose(results.cov_params(matrix), peer.cov_params(), atol=1e-8)
    test = results.t_test(matrix)
    assert_allclose(test.pvalue, peer.pvalues.ravel("F"), atol=1e-8)
    assert_allclose(test.conf_int(), peer.conf_int().reshape(8, 2), atol=1e-7)
    ours = results.wald_test(matrix[[0, 3, 4]], scalar=True)
    theirs = peer.wald_test(np.eye(8)[[0, 3, 4]], scalar=True)
    assert_allclose([ours.statistic, ours.pvalue], [theirs.statistic, theirs.pvalue])
    own = results.t_test(np.eye(12))
    assert_allclose(results.pvalues, own.pvalue)
    assert_allclose(results.conf_int(0.1), own.conf_int(0.1))
    assert ("P>|t|" in str(results.summary())) == use_t
    assert ("P>|t|" in results.summary2().tables[1]) == use_t


@pytest.mark.parametrize("features", ["sign", hinge])
def test_fit_statistics(features):
    results, peer = both(features)
    assert_allclose(results.llr, peer.llr, atol=1e-5)
    assert_allclose(results.llr_pvalue, peer.llr_pvalue, rtol=1e-5)
    assert_allclose(results.pred_table(), peer.pred_table())
    assert_allclose(results.resid_misclassified, peer.resid_misclassified)
    assert_allclose(results.resid_response, np.eye(3)[Y] - peer.predict(), atol=1e-8)
    linear = results.fittedvalues
    assert_allclose(linear[:, 1:] - linear[:, :1], peer.fittedvalues, atol=1e-7)
    scores = results.model.score_obs(results.params).reshape(300, 4, 3)
    assert_allclose(
        scores[:, :, 1:].swapaxes(1, 2).reshape(300, 8),
        peer.model.score_obs(peer.params),
        atol=1e-7,
    )


@pytest.mark.parametrize("method", ["dydx", "eydx"])
@pytest.mark.parametrize("at", ["overall", "mean", "median", "zero"])
def test_marginal_effects(at, method):
    ours, theirs = (each.get_margeff(at, method) for each in both(**CLUSTER))
    assert_allclose(ours.margeff, theirs.margeff, atol=1e-7)
    assert_allclose(ours.margeff_cov, theirs.margeff_cov, atol=1e-7)
    assert_allclose(ours.conf_int(0.1), theirs.conf_int(0.1), atol=1e-6)
    frame, expected = ours.summary_frame(), theirs.summary_frame()
    assert list(frame) == list(expected)
    assert_allclose(frame, expected, atol=1e-5)
    assert f"{ours.margeff[1, 2]:.4f}" in str(ours.summary())


@pytest.mark.parametrize("method", ["dyex", "eyex"])
def test_elasticities_which_mnlogit_cannot_give(method):
    results, peer = both()

    def effects(params):
        params, exog = params.reshape(4, 2, order="F"), peer.model.exog
        up, down = (peer.model.predict(params, exog * [1, 1, f, 1]) for f in STEPS)
        change = np.log(up / down) if method == "eyex" else up - down
        return change.mean(axis=0) / 2e-4

    ours, point = results.get_margeff(method=method), peer.params.ravel("F")
    jacobian = approx_fprime(point, effects, 1e-4, centered=True)
    variance = np.diag(jacobian @ peer.cov_params() @ jacobian.T)
    assert_allclose(ours.margeff[1], effects(point), atol=1e-7)
    assert_allclose(ours.margeff_se[1], np.sqrt(variance), atol=1e-7)


def test_marginal_effects_of_each_row_and_at_chosen_values():
    results, peer = both()
    every = results.get_margeff("all")
    assert_allclose(every.margeff, peer.get_margeff("all").margeff, atol=1e-7)
    with pytest.raises(ValueError, match="overall"):
        every.summary()
    expected = peer.get_margeff("mean", atexog={2: 0.4})
    for atexog in {1: 0.4}, {"0/2": 0.4}:
        ours = results.get_margeff("mean", atexog=atexog)
        assert_allclose(ours.margeff_se, expected.margeff_se, atol=1e-7)
    with pytest.raises(ValueError, match="no constant"):
        results.get_margeff(atexog=np.ones(4))


@pytest.mark.parametrize("method", ["dydx", "eydx"])
@pytest.mark.parametrize(("features", "kind"), [("sign", "dummy"), (counts, "count")])
def test_discrete_changes(features, kind, method):
    results, peer = both(features)
    ours = results.get_margeff(method=method, **{kind: True})
    exog = peer.model.exog

    def change(params):
        ends = []
        for side in 0, 1:
            rows = exog.copy()
            rows[:, 1] = side if kind == "dummy" else exog[:, 1] + 2 * side - 1
            p = peer.model.predict(params.reshape(4, 2, order="F"), rows)
            ends.append((p if method == "dydx" else np.log(p)).mean(axis=0))
        return (ends[1] - ends[0]) / (1 if kind == "dummy" else 2)

    point = peer.params.ravel("F")
    jacobian = approx_fprime(point, change, centered=True)
    variance = np.diag(jacobian @ peer.cov_params() @ jacobian.T)
    assert_allclose(ours.margeff[0], change(point), atol=1e-7)
    assert_allclose(ours.margeff_se[0], np.sqrt(variance), atol=1e-7)


@pytest.mark.parametrize("options", COVARIANCES, ids=["nonrobust", "HC0", "cluster"])
@pytest.mark.parametrize(("structure", "penalty"), [("full", 0), ("local", 0.02)])
def test_frequency_weights_are_repeated_rows(structure, penalty, options):
    repeats = np.random.default_rng(0).integers(4, size=300) * (GROUPS != 7)
    rows = np.repeat(np.arange(300), repeats)
    settings = {"features": "soft", "structure": structure, "penalty": penalty}
    model = co.VotingFeatureLogit(Y, SCORES, freq_weights=repeats, **settings)
    results = model.fit(use_t=True, **options)
    if "cov_kwds" in options:
        options = options | {"cov_kwds": {"groups": GROUPS[rows]}}
    model = co.VotingFeatureLogit(Y[rows], SCORES[rows], **settings)
    expected = model.fit(use_t=True, **options)
    for name in ("params", "bse", "pvalues", "nobs", "llr", "llr_pvalue", "bic"):
        assert_allclose(getattr(results, name), getattr(expected, name), 1e-6, 1e-12)
    assert_allclose(results.pred_table(), expected.pred_table())
    point = results.params + np.arange(len(results.params)) / 10
    assert_allclose(results.model.score_obs(point).sum(axis=0), model.score(point))
    assert_allclose(results.model.hessian(point), model.hessian(point), atol=1e-9)
    for at in "overall", "median":
        ours, theirs = results.get_margeff(at), expected.get_margeff(at)
        assert_allclose(ours.summary_frame(), theirs.summary_frame(), 1e-6, 1e-9)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize(
    ("name", "function"), [("soft", np.tanh), ("sign", lambda f: f > 0)]
)
def test_a_callable_can_restate_a_named_map(name, function, structure):
    named, own = (
        co.VotingFeatureLogit(Y, SCORES, features=each, structure=structure).fit()
        for each in (name, function)
    )
    assert_allclose(own.tvalues, named.tvalues)
    assert_allclose(own.predict(2 * SCORES), named.predict(2 * SCORES))
    assert_allclose(own.get_margeff().margeff_se, named.get_margeff().margeff_se)


@pytest.mark.parametrize("scale", [1e-9, 1e9, [1e-7, 1, 1e7]], ids=str)
def test_a_callables_units_do_not_change_a_z_value(scale):
    plain, scaled = (
        co.VotingFeatureLogit(
            Y, SCORES, features=each, structure="full", penalty=0
        ).fit()
        for each in (hinge, lambda f: hinge(f) * scale)
    )
    assert_allclose(scaled.tvalues, plain.tvalues, atol=1e-6)
    every = np.eye(12)[3:]
    assert_allclose(scaled.wald_test(every).statistic, plain.wald_test(every).statistic)


@pytest.mark.parametrize("structure", ["local", "full"])
@pytest.mark.parametrize(
    "function",
    [lambda f: f - f.mean(axis=0), lambda f: f / f.std(), lambda f: f.argsort(axis=0)],
    ids=["centred", "scaled", "sorted"],
)
def test_a_callable_that_mixes_rows_is_warned_of(function, structure):
    with pytest.warns(UserWarning, match="different rows") as caught:
        co.VotingFeatureLogit(Y, SCORES, features=function, structure=structure)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_a_callable_may_mix_a_rows_own_scores():
    def shares(scores):
        return scores / abs(scores).sum(axis=1, keepdims=True)

    ours, theirs = both(shares)
    assert_allclose(ours.predict(SCORES[:5]), theirs.predict()[:5], atol=1e-8)


def test_saving_without_the_data_keeps_the_errors_and_the_summary():
    repeats = 1 + np.arange(6000) % 2
    model = co.VotingFeatureLogit(
        np.tile(Y, 20), np.tile(SCORES, (20, 1)), features=hinge, freq_weights=repeats
    )
    options = CLUSTER | {"cov_kwds": {"groups": np.tile(GROUPS, 20)}, "use_t": True}
    results, expected, stored = model.fit(**options), model.fit(**options), io.BytesIO()
    results.save(stored, remove_data=True)
    assert stored.tell() < 6000
    stored.seek(0)
    restored = co.VotingFeatureLogitResults.load(stored)
    assert str(restored.summary()) == str(expected.summary())
    assert str(restored.summary2()) == str(expected.summary2())
    assert restored.f_test("shared = 1").pvalue == expected.f_test("shared = 1").pvalue
    assert_allclose(restored.predict(SCORES), expected.predict(SCORES))
    restored.remove_data()
    with pytest.raises(ValueError, match="removed"):
        restored.get_margeff()

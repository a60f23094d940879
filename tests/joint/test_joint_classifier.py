import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

import couplingopt as co
from couplingopt._joint import losses as vectorised
from couplingopt._joint import losses_numba as compiled

MEANS = np.array([[2, 0], [1, -0.5], [0, 0], [-1, -0.5]])
# No label stands alone, so the optimum can lie on the boundary.
HALVES = co.Code([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])


def figure_1(seed, per_label=25):
    """A draw from the distribution of Figure 1 in Ikeda's memo."""
    y = np.repeat(np.arange(4), per_label)
    noise = np.random.default_rng(seed).normal(size=(len(y), 2))
    return MEANS[y] + np.sqrt(0.3) * noise, y


@pytest.mark.parametrize(
    ("settings", "means", "deviations"),
    [
        ({"penalty": 0}, (0.5852, 0.4816), (0.068, 0.072)),
        ({"kernel": "rbf", "gamma": 1.0}, (0.5723, 0.5602), (0.052, 0.052)),
    ],
    ids=["logistic", "kernel"],
)
def test_the_memos_training_figures(settings, means, deviations):
    losses = np.array(
        [
            [
                co.JointCouplingClassifier(joint=joint, **settings)
                .fit(*figure_1(seed))
                .loss_
                for joint in (False, True)
            ]
            for seed in range(20)
        ]
    )
    # The expected means come from 100 draws, and so have an error of their own.
    error = np.array(deviations) * np.sqrt(1 / 20 + 1 / 100)
    assert (np.abs(losses.mean(axis=0) - means) < 3 * error).all()
    assert (losses[:, 1] < losses[:, 0]).all()


@pytest.mark.usefixtures("numpy_backend")
@pytest.mark.parametrize("code", ["ovr", "ovo", "exhaustive", "sparse"])
def test_separate_training_is_logistic_regression_on_each_classifiers_rows(code):
    X, y = figure_1(0)
    weight = np.random.default_rng(0).uniform(0.2, 3, len(y))
    model = co.JointCouplingClassifier(code=code, rule="kl", joint=False, tol=1e-8)
    model.fit(X, y, sample_weight=weight)
    outputs = model.predict_binary(X).values
    for row, sides in enumerate(model.code_.matrix[:, y]):
        used = sides != 0
        peer = LogisticRegression(
            C=1 / (1e-3 * weight[used].sum()), solver="newton-cholesky", tol=1e-12
        ).fit(X[used], sides[used], weight[used])
        assert_allclose(model.coef_[row], peer.coef_[0], atol=1e-4)
        assert_allclose(outputs[:, row], peer.predict_proba(X)[:, 1], atol=1e-5)


@pytest.mark.usefixtures("numpy_backend")
@pytest.mark.parametrize(
    ("code", "rule"),
    [
        ("ovr", "reverse_kl"),
        ("ovr", "kl"),
        ("ovr", co.AlphaDivergence(0.4)),
        ("exhaustive", "kl"),
        ("exhaustive", "hellinger"),
        ("exhaustive", "reverse_kl"),
        (HALVES, "kl"),
        (HALVES, "reverse_kl"),
        ("dense", co.AlphaDivergence(-0.5, pseudocount=0.05)),
        ("exhaustive", co.AlphaDivergence(0.6)),
        (HALVES, co.AlphaDivergence(0.3)),
        ("sparse", co.AlphaDivergence(-1.0, pseudocount=0.01, mass_weighted=True)),
        ("ovo", "kl"),
        ("ovr", co.AlphaDivergence(-1.0, {0: 0.1, 1: 0.02, 2: 0.3, 3: 0.05})),
        ("ovo", "quadratic"),
        ("ovo", "log_odds"),
        ("ovo", co.AlphaDivergence(0.0, mass_weighted=True)),
    ],
    ids=str,
)
def test_joint_fit_is_a_stationary_point_of_equation_9(code, rule):
    X, y = figure_1(1)
    settings = {"code": code, "rule": rule, "penalty": 0.01, "random_state": 0}
    model = co.JointCouplingClassifier(**settings).fit(X, y)

    def objective(flat):
        intercept, *weights = flat.reshape(3, -1)
        result = co.couple(
            X @ weights + intercept, model.code_, rule=model.rule_, logits=True
        )
        return log_loss(y, result.probability) + 0.005 * np.sum(np.square(weights))

    point = np.r_[model.intercept_, model.coef_.T.ravel()]
    assert model.loss_ == pytest.approx(objective(point), abs=1e-8)
    for step in 1e-3 * np.random.default_rng(0).normal(size=(3, len(point))):
        assert abs(objective(point + step) - objective(point - step)) < 5e-8
    separate = co.JointCouplingClassifier(joint=False, **settings).fit(X, y)
    assert model.loss_ < separate.loss_


@pytest.mark.parametrize("rule", ["reverse_kl", "kl"], ids=["closed form", "adjoint"])
def test_both_back_ends_train_the_same_model(rule, monkeypatch):
    fits = []
    for backend in "numpy", "numba":
        monkeypatch.setenv("COUPLINGOPT_BACKEND", backend)
        model = co.JointCouplingClassifier(rule=rule, penalty=0.01, tol=1e-7)
        fits.append(model.fit(*figure_1(1)).coef_)
    assert_allclose(*fits, atol=1e-4)


def test_joint_fit_matches_a_search_that_shares_no_code_with_it():
    X, y = figure_1(2)

    def objective(flat):
        intercept, *weights = flat.reshape(3, 4)
        logits = X @ weights + intercept
        low, high = np.full((2, len(y), 1), [[[-60.0]], [[60.0]]])
        for _ in range(60):  # p = σ(z − λ), with λ found by bisection
            middle = (low + high) / 2
            above = expit(logits - middle).sum(axis=1, keepdims=True) > 1
            low, high = np.where(above, middle, low), np.where(above, high, middle)
        own = expit(logits - low)[np.arange(len(y)), y]
        return -np.log(own).mean() + 0.005 * np.sum(np.square(weights))

    best = optimize.minimize(objective, np.zeros(12), method="BFGS")
    model = co.JointCouplingClassifier(penalty=0.01).fit(X, y)
    assert model.loss_ == pytest.approx(best.fun, abs=1e-7)
    assert_allclose(model.coef_.T.ravel(), best.x[4:], atol=1e-3)


def test_kernel_loss_penalises_the_squared_rkhs_norm():
    X, y = figure_1(3)
    model = co.JointCouplingClassifier(kernel="rbf", gamma=1.0).fit(X, y)
    gram, dual = rbf_kernel(X, gamma=1.0), model.dual_coef_
    assert_allclose(
        model.predict_binary(X), expit(gram @ dual.T + model.intercept_), atol=1e-8
    )
    expected = log_loss(y, model.predict_proba(X)) + 5e-4 * np.trace(
        dual @ gram @ dual.T
    )
    assert model.loss_ == pytest.approx(expected, abs=1e-8)


def test_each_way_to_give_a_kernel_fits_the_same_model():
    (X, y), (new, _) = figure_1(4), figure_1(5)

    def predict(kernel, train, test, **settings):
        model = co.JointCouplingClassifier(kernel=kernel, tol=1e-7, **settings)
        return model.fit(train, y).predict_proba(test)

    linear = predict("linear", X, new)
    assert_allclose(predict(lambda a, b: a @ b.T, X, new), linear, atol=1e-4)
    assert_allclose(predict("linear", sparse.csr_array(X), new), linear, atol=1e-4)
    grams = [polynomial_kernel(rows, X, 2, 0.5, 1.0) for rows in (X, new)]
    assert_allclose(
        predict("poly", X, new, degree=2, gamma=0.5, coef0=1.0),
        predict("precomputed", *grams),
        atol=1e-4,
    )


def test_wide_read_only_sparse_rows_may_have_unsorted_indices():
    rows = sparse.random_array((60, 400), density=0.05, format="csr", random_state=0)
    rows = sparse.csr_array((rows.data, 399 - rows.indices, rows.indptr), rows.shape)
    rows.data.flags.writeable = rows.indices.flags.writeable = False
    stored, dense = (
        co.JointCouplingClassifier().fit(X, np.arange(60) % 3).predict_proba(X)
        for X in (rows, rows.toarray())
    )
    assert_allclose(stored, dense, atol=1e-3)


def test_nystrom_features_approach_the_exact_kernel():
    X, y = figure_1(6, per_label=100)
    exact, coarse, fine = (
        co.JointCouplingClassifier(kernel="rbf", n_components=count).fit(X, y)
        for count in (400, 6, 100)
    )
    assert fine.dual_coef_.shape == (4, 100)
    assert set(y[coarse.support_]) == {0, 1, 2, 3}
    assert exact.loss_ - 1e-8 < fine.loss_ < exact.loss_ + 1e-3 < coarse.loss_
    assert_allclose(fine.predict_proba(X), exact.predict_proba(X), atol=0.03)


@given(st.integers(-6, 6), st.integers(-6, 6), st.sampled_from([0, 1e4]))
def test_units_and_redundant_features_do_not_move_an_unpenalised_fit(a, b, offset):
    X, y = figure_1(7)
    scaled = (X + offset) * [10.0**a, 10.0**b]
    scaled = np.c_[scaled, np.full(len(y), 0.1), 3 * scaled[:, 0]]
    plain, moved = (
        co.JointCouplingClassifier(penalty=0).fit(rows, y).predict_proba(rows)
        for rows in (X, scaled)
    )
    assert_allclose(moved, plain, atol=1e-3)


def test_couple_reports_the_probabilities_and_their_certificates():
    X, y = figure_1(8)
    model = co.JointCouplingClassifier().fit(X, np.array(list("dcba"))[y])
    result = model.couple(X)
    assert_array_equal(result.probability, model.predict_proba(X))
    assert list(result.label.values) == list("abcd")
    assert result.converged.all()
    direct = co.couple(model.predict_binary(X), model.code_, rule="reverse_kl")
    assert_allclose(result.coupled_probability, direct.probability, atol=1e-7)


@pytest.mark.parametrize("twin", [vectorised, compiled], ids=["numpy", "numba"])
@given(st.integers(0, 1000), st.integers(2, 30), st.sampled_from([0.01, 1, 5]))
def test_the_closed_form_agrees_with_the_engine(twin, seed, n_labels, scale):
    random = np.random.default_rng(seed)
    logits = scale * random.normal(size=(6, n_labels))
    y = random.integers(n_labels, size=6)
    problem = co.CouplingProblem(logits, "ovr", rule="reverse_kl", logits=True)
    result = problem.solve()
    gradient = logits + 500  # a common shift changes nothing
    loss = twin.loss_and_gradient(gradient, y, np.ones(6))
    assert_allclose(
        loss, -np.log(result.probability.values[range(6), y]).sum(), atol=1e-8
    )
    assert_allclose(gradient, -problem.log_probability_gradient(result, y), atol=1e-8)


@given(st.integers(0, 1000), st.integers(2, 9), st.sampled_from([0, 1, 30, 1e3, 1e6]))
def test_the_closed_forms_agree_on_tied_and_extreme_logits(seed, n_labels, scale):
    random = np.random.default_rng(seed)
    logits = scale * random.integers(-3, 4, size=(20, n_labels)).astype(float)
    y, share, copy = (
        random.integers(n_labels, size=20),
        random.random(20),
        logits.copy(),
    )
    loss = vectorised.loss_and_gradient(logits, y, share)
    assert_allclose(loss, compiled.loss_and_gradient(copy, y, share), rtol=1e-12)
    assert_allclose(logits, copy, atol=1e-12)


def test_far_from_the_data_the_largest_logit_still_wins():
    model = co.JointCouplingClassifier().fit(*figure_1(0))
    far = np.random.default_rng(0).normal(scale=300, size=(50, 2))
    logits = model.pairwise_decision_function(far)
    assert (np.sort(logits)[:, -2] > 40).any()
    assert_array_equal(model.predict(far), logits.argmax(axis=1))


def test_a_rule_with_zeros_still_trains_and_says_why_it_stopped():
    X, y = figure_1(0)
    separate = co.JointCouplingClassifier(rule="quadratic", joint=False).fit(X, y)
    with pytest.warns(co.ConvergenceWarning, match="kinks"):
        joint = co.JointCouplingClassifier(rule="quadratic").fit(X, y)
    assert joint.loss_ < separate.loss_
    assert joint.couple(X).coupled_probability.min() < 1e-6
    assert joint.predict_proba(X).min() > 1e-3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_constant_features_give_the_class_shares(kernel):
    X, y = np.zeros((10, 2)), np.repeat([0, 1, 2], [5, 3, 2])
    model = co.JointCouplingClassifier(kernel=kernel).fit(X, y)
    assert_allclose(model.predict_proba(X[:1]), [[0.5, 0.3, 0.2]], atol=1e-6)


def test_stopping_early_warns_and_keeps_the_model():
    X, y = figure_1(9)
    with pytest.warns(co.ConvergenceWarning, match="max_iter"):
        model = co.JointCouplingClassifier(max_iter=3).fit(X, y)
    assert not model.converged_
    assert model.score(X, y) > 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"code": "ovo"}, "'kl'.*'quadratic'"),
        ({"code": "ovo", "rule": "vote"}, "no gradient"),
        ({"code": "sparse", "rule": "kl"}, "joint=False"),
        ({"kernel": "sigmoid"}, '"linear", "rbf"'),
        ({"kernel": lambda a, b: -a @ b.T}, "positive semi-definite"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": "rbf", "gamma": -1}, "gamma"),
        ({"penalty": -1}, "penalty"),
        ({"penalty": "best"}, 'unless "auto"'),
        ({"joint": "no"}, "joint"),
    ],
)
def test_bad_settings_name_their_cause(settings, message):
    with pytest.raises(ValueError, match=message):
        co.JointCouplingClassifier(**settings).fit(*figure_1(0))


def test_a_kernel_that_swamps_some_features_says_so():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2)) * [1, 1e7]
    model = co.JointCouplingClassifier(kernel="poly", degree=1, gamma=1)
    with pytest.warns(UserWarning, match="Scale the features"):
        model.fit(X, np.digitize(X[:, 0], [-0.5, 0.5]))


@pytest.mark.parametrize(("code", "rule"), [("ovr", "kl"), ("ovo", "quadratic")])
def test_the_fit_does_not_depend_on_the_blocks(code, rule, monkeypatch):
    X, y = figure_1(3)
    whole = co.JointCouplingClassifier(code=code, rule=rule, penalty=0.01).fit(X, y)
    monkeypatch.setattr("couplingopt._joint.training._BLOCK_VALUES", 130)
    cut = co.JointCouplingClassifier(code=code, rule=rule, penalty=0.01).fit(X, y)
    assert cut.loss_ == pytest.approx(whole.loss_, abs=1e-9)
    assert_allclose(cut.predict_proba(X), whole.predict_proba(X), atol=1e-4)

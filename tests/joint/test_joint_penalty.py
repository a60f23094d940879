"""JointCouplingClassifier(penalty="auto")."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_iris, make_blobs, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_val_score

import couplingopt as co
from couplingopt._joint.losses import CoupledLoss
from couplingopt._joint.training import JointTrainer, Stopping

X, Y = make_classification(
    1200, 12, n_informative=4, n_classes=3, class_sep=1.5, random_state=0
)
TRAIN, TEST = (X[:150], Y[:150]), (X[150:], Y[150:])


def auto(**settings):
    return co.JointCouplingClassifier(penalty="auto", **settings)


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X))


@pytest.mark.usefixtures("numpy_backend")
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kernel": "rbf"},
        {"kernel": "rbf", "joint": False},
        {"code": "ovo", "rule": "quadratic"},
    ],
    ids=str,
)
def test_it_is_near_the_best_penalty_in_hindsight(settings):
    model = auto(**settings).fit(*TRAIN)
    fixed = [
        co.JointCouplingClassifier(penalty=model.penalty_ * factor, **settings)
        for factor in (1, 0.01, 0.1, 10, 100)
    ]
    losses = [loss(each.fit(*TRAIN), *TEST) for each in fixed]
    assert losses[0] < 1.05 * min(losses)
    assert_allclose(model.predict_proba(X), fixed[0].predict_proba(X), atol=1e-7)
    path = model.cv_results_
    assert 0.3 < model.penalty_ / path["penalty"][path["log_loss"].argmin()] < 3.2


@pytest.mark.parametrize("method", ["separately", "jointly"])
def test_folds_trained_side_by_side_are_each_logistic_regression(method):
    x, y = X[:90], Y[:90] % 2
    seen = np.arange(90)[:, None] % 3 != np.arange(3)
    loss = CoupledLoss(co.Code.one_vs_one(2), "kl", 1e-15)
    trainer = JointTrainer(x, y, np.full(90, 1 / 90), seen, loss)
    fit = getattr(trainer, method)(0.02, Stopping(1e-8, 500))
    for fold, rows in enumerate(seen.T):
        peer = LogisticRegression(C=1 / (0.02 * 90), tol=1e-10).fit(x[rows], y[rows])
        assert_allclose(fit.weights[:, fold, 0], -peer.coef_[0], atol=1e-5)


def test_units_do_not_matter():
    plain = auto().fit(*TRAIN)
    scaled = auto().fit(1e5 * TRAIN[0], TRAIN[1], np.full(150, 1e-200))
    assert scaled.penalty_ == pytest.approx(1e10 * plain.penalty_, rel=1e-3)
    assert_allclose(scaled.predict_proba(1e5 * X), plain.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize(("n_empty", "rtol"), [(0, 1e-6), (400, 1e-2)])
def test_sparse_rows_far_from_the_origin_get_the_dense_penalty(n_empty, rtol):
    X, y = load_iris(return_X_y=True)
    X = np.c_[X + 1e4, np.full(150, 0.1), np.zeros((150, n_empty))]
    dense, stored = auto().fit(X, y), auto().fit(sparse.csr_array(X), y)
    assert stored.penalty_ == pytest.approx(dense.penalty_, rel=rtol)
    assert_allclose(stored.predict_proba(X), dense.predict_proba(X), atol=1e-2)


def test_a_huge_useless_feature_does_not_end_the_search():
    noise = 1e6 * np.random.default_rng(0).normal(size=(150, 3))
    X, y = load_iris(return_X_y=True)
    rows = sparse.csr_array(np.c_[X, noise])
    assert auto().fit(rows[::2], y[::2]).score(rows[1::2], y[1::2]) > 0.85


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_noise_gives_the_class_shares(kernel):
    y = np.random.default_rng(0).permutation(Y)
    model = auto(kernel=kernel).fit(X[:150], y[:150])
    assert loss(model, X[150:], y[150:]) < 1.03 * np.log(3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("sizes", [[1, 1, 1], [2, 2, 2], [30, 30, 1], [30, 30, 30]])
def test_separable_classes_win_without_certainty(kernel, sizes):
    centres = 10 * np.eye(3)
    model = auto(kernel=kernel).fit(*make_blobs(sizes, centers=centres, random_state=0))
    assert_array_equal(model.predict(centres), [0, 1, 2])
    assert model.predict_proba(centres).max() < 1 - 1e-4


def test_copied_rows_change_nothing():
    once = auto(kernel="rbf").fit(X[:60], Y[:60])
    thrice = auto(kernel="rbf").fit(np.tile(X[:60], (3, 1)), np.tile(Y[:60], 3))
    assert thrice.penalty_ == pytest.approx(once.penalty_, rel=0.05)


def test_constant_features_give_the_class_shares():
    model = auto().fit(np.ones((10, 2)), np.repeat([0, 1], [7, 3]))
    assert_allclose(model.predict_proba([[1, 1]]), [[0.7, 0.3]], atol=1e-6)


def test_groups_keep_near_copies_out_of_their_own_folds():
    random = np.random.default_rng(0)
    subject = np.repeat(np.arange(45), 3)
    X = random.normal(size=(45, 8))[subject] + 0.01 * random.normal(size=(135, 8))
    leaky = auto(kernel="rbf").fit(X, subject % 3)
    grouped = auto(kernel="rbf").fit(X, subject % 3, groups=subject)
    assert grouped.penalty_ > 100 * leaky.penalty_


def test_groups_routed_to_a_splitter_need_no_request():
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            co.JointCouplingClassifier(),
            *TRAIN,
            cv=GroupKFold(2),
            params={"groups": np.arange(150) % 10},
        )
    assert scores.min() > 0.5

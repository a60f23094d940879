import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.datasets import load_iris, make_blobs, make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    KFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from voting_cases import hinge

import couplingopt as co


@pytest.fixture(scope="module")
def data():
    return make_classification(
        200, 6, n_informative=4, n_classes=4, n_clusters_per_class=1, random_state=0
    )


@pytest.mark.parametrize(
    ("features", "structure"),
    [("sign", "local"), ("margin", "shared"), ("soft", "full"), (hinge, "local")],
)
def test_it_is_the_statistical_model_on_out_of_fold_scores(data, features, structure):
    X, y = data
    svc = SVC(gamma=0.1, decision_function_shape="ovo", tol=1e-9)
    folds = list(StratifiedKFold(4).split(X, y))
    scores = np.empty((len(y), 6))
    for train, test in folds:
        scores[test] = svc.fit(X[train], y[train]).decision_function(X[test])
    settings = {"features": features, "structure": structure, "penalty": 0.01}
    expected = co.VotingFeatureLogit(y, scores, **settings).fit()

    model = co.VotingFeaturesClassifier(svc, cv=folds, **settings).fit(X, y)
    new = X + 0.1
    assert_allclose(
        model.predict_proba(new),
        expected.predict(svc.fit(X, y).decision_function(new)),
        atol=1e-6,
    )
    weights = model.weights_
    if features == "margin":  # the model reports each bin against their mean
        weights = weights - weights.mean(axis=2, keepdims=True)
    assert_allclose(weights, expected.to_xarray().weight, atol=1e-5)


def test_one_model_per_pair_agrees_with_libsvms_own_pairs(data):
    X, y = data
    svc, gram = SVC(gamma=0.1, tol=1e-9), rbf_kernel(X, gamma=0.1)

    def predict(estimator, rows):
        model = co.VotingFeaturesClassifier(estimator, features="soft", penalty=0.01)
        return model.fit(rows, y).predict_proba(rows)

    expected = predict(svc, X)
    assert_allclose(predict(make_pipeline(svc), X), expected, atol=1e-5)
    assert_array_equal(predict(co.SVC(gamma=0.1, tol=1e-9), X), expected)
    assert_allclose(
        predict(SVC(kernel="precomputed", tol=1e-9), gram), expected, atol=1e-5
    )


def test_the_penalty_is_strong_on_noise_and_weak_on_signal(data):
    X, y = data
    signal = co.VotingFeaturesClassifier().fit(X, y)
    noise = co.VotingFeaturesClassifier().fit(
        X, np.random.default_rng(0).permutation(y)
    )
    assert noise.penalty_ >= 10 * signal.penalty_
    path = signal.cv_results_
    assert signal.penalty_ == path["penalty"][path["log_loss"].argmin()]


def test_a_base_model_that_memorises_is_not_believed():
    X, y = np.random.default_rng(0).normal(size=(300, 3)), np.arange(300) % 3
    model = co.VotingFeaturesClassifier(DecisionTreeClassifier(), random_state=0)
    held_out = cross_val_predict(model, X, y, cv=2, method="predict_proba")
    assert log_loss(y, held_out) < 1.15


@pytest.mark.parametrize("routing", [False, True])
def test_groups_alone_keep_near_copies_out_of_their_own_folds(routing):
    random = np.random.default_rng(0)
    subject = np.repeat(np.arange(120), 5)
    X = random.normal(size=(120, 10))[subject] + 0.01 * random.normal(size=(600, 10))
    y, known = subject % 3, subject < 60
    model = co.VotingFeaturesClassifier(SVC(C=10))
    leaky = log_loss(y[~known], model.fit(X[known], y[known]).predict_proba(X[~known]))
    with config_context(enable_metadata_routing=routing):
        pipeline = make_pipeline(model)
        key = "groups" if routing else "votingfeaturesclassifier__groups"
        pipeline.fit(X[known], y[known], **{key: subject[known]})
    assert log_loss(y[~known], pipeline.predict_proba(X[~known])) < 1.3 < leaky


def test_copied_rows_are_no_new_evidence():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 5)), np.arange(60) % 4
    once, thrice = (
        co.VotingFeaturesClassifier(SVC(C=300 / k, tol=1e-8), features="soft").fit(
            np.tile(X, (k, 1)), np.tile(y, k)
        )
        for k in (1, 3)
    )
    assert_allclose(thrice.predict_proba(X + 1), once.predict_proba(X + 1), atol=1e-3)


def test_a_frozen_model_is_refused(data):
    with pytest.raises(ValueError, match="Frozen"):
        co.VotingFeaturesClassifier(FrozenEstimator(SVC().fit(*data))).fit(*data)


def test_folds_that_each_lack_a_class_still_let_the_own_class_win():
    centres = 10 * np.eye(3)
    X, y = make_blobs([20] * 3, centers=centres, shuffle=False, random_state=0)
    with pytest.warns(UserWarning, match="could not be held out"):
        model = co.VotingFeaturesClassifier(cv=KFold(3)).fit(X, y)
    assert_array_equal(model.predict(centres), [0, 1, 2])


@pytest.mark.parametrize(
    "cv",
    [
        RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
        ShuffleSplit(1, test_size=0.4, random_state=0),
    ],
    ids=["repeated", "single"],
)
def test_any_splitter_gives_useful_probabilities(cv):
    X, y = load_iris(return_X_y=True)
    model = co.VotingFeaturesClassifier(cv=cv).fit(X[::2], y[::2])
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < np.log(3) / 2


def test_no_penalty_on_separable_votes_warns():
    X, y = make_blobs([10] * 3, centers=10 * np.eye(3), random_state=0)
    with pytest.warns(co.IdentificationWarning, match="separation"):
        co.VotingFeaturesClassifier(penalty=0).fit(X, y)


@pytest.mark.parametrize(
    "settings", [{"penalty": "best"}, {"features": "hard"}, {"structure": "all"}]
)
def test_bad_settings_are_named(data, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        co.VotingFeaturesClassifier(**settings).fit(*data)

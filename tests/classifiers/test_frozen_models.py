"""Models that are already fitted: CouplingClassifier(FrozenEstimator(model))."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import (
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC, NuSVC

import couplingopt as co

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = np.array(["pear", "apple", "fig", "lime"])
TRAIN, HELD, TEST = slice(0, 120), slice(120, 320), slice(320, None)
MODELS = {
    "svc": SVC(break_ties=True),
    "nu": NuSVC(nu=0.2),
    "our svc": co.SVC(),
    "our nu": co.NuSVC(nu=0.2),
    "coupled": co.CoupledSVC(cv=2),
    "ovo": OneVsOneClassifier(LinearSVC()),
    "ovo of regressors": OneVsOneClassifier(Ridge()),
    "ovr": OneVsRestClassifier(GaussianNB()),
    "output code": OutputCodeClassifier(SVC(), code_size=6, random_state=0),
    "output code of 0 and 1": OutputCodeClassifier(
        GaussianNB(), code_size=6, random_state=0
    ),
}


def problem(n_classes=4):
    centres = 4 * np.eye(4)[:n_classes]
    X, y = make_blobs(700, centers=centres, cluster_std=1.3, random_state=0)
    return X, NAMES[y]


X, y = problem()


def calibrated(fitted, X=X, y=y, **settings):
    model = co.CouplingClassifier(FrozenEstimator(fitted), **settings)
    return model.fit(X[HELD], y[HELD])


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("name", MODELS)
def test_a_fitted_model_is_calibrated_and_left_as_it_was(name, n_classes):
    X, y = problem(n_classes)
    frame = pd.DataFrame(X).add_prefix("x")
    fitted = clone(MODELS[name]).fit(frame[TRAIN], y[TRAIN])
    before = joblib.hash(fitted)
    model = calibrated(fitted, frame, y)
    p = model.predict_proba(frame[TEST])

    assert joblib.hash(fitted) == before
    assert_array_equal(model.classes_, fitted.classes_)
    # These clusters are Gaussian, so the true probabilities are known.
    logits = X[TEST] @ (4 * np.eye(4)[:n_classes]).T / 1.3**2
    truth = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    best = log_loss(y[TEST], truth[:, np.argsort(NAMES[:n_classes])])
    assert log_loss(y[TEST], p) < best + 0.08
    stored = pickle.dumps(model)
    assert b"couplingopt." not in stored
    assert_array_equal(pickle.loads(stored).predict_proba(frame[TEST]), p)


@pytest.mark.parametrize("name", ["svc", "nu", "our svc"])
def test_an_svms_scores_are_its_pairwise_ones(name):
    fitted = clone(MODELS[name]).fit(X[TRAIN], y[TRAIN])
    model = calibrated(fitted)
    assert model.code_ == co.Code.one_vs_one(np.sort(NAMES))
    by_pair = fitted.set_params(decision_function_shape="ovo").decision_function(X)
    assert_allclose(model.pairwise_decision_function(X), by_pair)


def test_any_binary_model_keeps_its_ranking():
    X, y = problem(2)
    fitted = LogisticRegression().fit(X[TRAIN], y[TRAIN])
    p = calibrated(fitted, X, y).predict_proba(X)[:, 1]
    assert_array_equal(p.argsort(), fitted.decision_function(X).argsort())
    own = calibrated(fitted, X, y, calibration=None)
    assert_allclose(own.predict_proba(X), fitted.predict_proba(X), atol=1e-12)


def test_uncalibrated_one_vs_rest_gives_the_models_own_probabilities():
    fitted = OneVsRestClassifier(LogisticRegression()).fit(X[TRAIN], y[TRAIN])
    model = calibrated(fitted, code="ovr", rule="normalize", calibration=None)
    assert_allclose(model.predict_proba(X), fitted.predict_proba(X), atol=1e-12)


def test_every_nesting_gives_the_same_probabilities():
    piped = make_pipeline(StandardScaler(), "passthrough", SVC())
    piped.fit(X[TRAIN], y[TRAIN])
    scaler, svc = piped[0], piped[-1]
    expected = calibrated(svc, scaler.transform(X)).predict_proba(scaler.transform(X))
    search = GridSearchCV(piped, {}, cv=2)
    ends_in_search = make_pipeline(StandardScaler(), GridSearchCV(SVC(), {}, cv=2))
    in_parts = make_pipeline(FrozenEstimator(scaler), FrozenEstimator(svc))
    for estimator in (
        FrozenEstimator(piped),
        FrozenEstimator(search.fit(X[TRAIN], y[TRAIN])),
        FrozenEstimator(ends_in_search.fit(X[TRAIN], y[TRAIN])),
        make_pipeline(scaler, FrozenEstimator(svc)),
        GridSearchCV(in_parts, {}, cv=2).fit(X, y),
        clone(in_parts),
    ):
        model = co.CouplingClassifier(estimator).fit(X[HELD], y[HELD])
        assert_allclose(model.predict_proba(X), expected)
    outer = make_pipeline(FrozenEstimator(scaler), clone(calibrated(svc)))
    assert_allclose(outer.fit(X[HELD], y[HELD]).predict_proba(X), expected)


@pytest.mark.parametrize("wrap", [clone, OneVsOneClassifier, OneVsRestClassifier])
def test_kernels_and_sparse_rows_agree_with_features(wrap):
    def scores(rows, **settings):
        fitted = wrap(SVC(tol=1e-8, **settings)).fit(rows[TRAIN], y[TRAIN])
        model = co.CouplingClassifier(FrozenEstimator(fitted))
        return cross_val_score(model, rows[HELD], y[HELD], scoring="neg_log_loss", cv=2)

    expected = scores(X, gamma=0.1)
    kernel = rbf_kernel(X, X[TRAIN], gamma=0.1)
    assert_allclose(scores(kernel, kernel="precomputed"), expected, atol=1e-5)
    assert_allclose(scores(sparse.csr_array(X), gamma=0.1), expected, atol=1e-5)


def test_text_reaches_the_pipeline():
    texts = [f"{label} number{row}" for row, label in enumerate(y)]
    fitted = make_pipeline(CountVectorizer(), SVC()).fit(texts[TRAIN], y[TRAIN])
    assert_array_equal(calibrated(fitted, texts).predict(list(NAMES)), NAMES)


def test_an_output_code_loses_only_its_constant_columns():
    fitted = clone(MODELS["output code"]).fit(X[TRAIN], y[TRAIN])
    book = fitted.code_book_.T
    varied = np.abs(book.sum(axis=1)) < 4
    assert len(np.unique(book[varied], axis=0)) < varied.sum() < len(book)
    assert_array_equal(calibrated(fitted).code_.matrix, book[varied])


def test_classes_that_share_a_code_word_are_named():
    fitted = OutputCodeClassifier(SVC(), code_size=0.5, random_state=0)
    with pytest.warns(co.IdentificationWarning, match="share a code word"):
        model = calibrated(fitted.fit(X[TRAIN], y[TRAIN]))
    assert log_loss(y[TEST], model.predict_proba(X[TEST])) < np.log(4)


@pytest.mark.parametrize("name", ["svc", "ovr", "output code"])
@pytest.mark.parametrize("absent", ["apple", "pear"])
def test_held_out_rows_may_lack_a_class(name, absent):
    fitted = clone(MODELS[name]).fit(X[TRAIN], y[TRAIN])
    model = co.CouplingClassifier(FrozenEstimator(fitted), class_weight="balanced")
    kept = y[HELD] != absent
    with pytest.warns(UserWarning, match=f"lack the classes '?{absent}"):
        model.fit(X[HELD][kept], y[HELD][kept])
    assert_array_equal(model.classes_, fitted.classes_)
    assert (model.predict(X[TEST][y[TEST] == absent]) == absent).mean() > 0.8


def test_a_class_that_had_no_weight_keeps_its_column():
    fitted = co.SVC().fit(X[TRAIN], y[TRAIN], sample_weight=y[TRAIN] != "fig")
    model, others = calibrated(fitted), y[TEST] != "fig"
    assert model.predict_proba(X)[:, 1].max() < 1e-12
    assert model.score(X[TEST][others], y[TEST][others]) > 0.9


def test_weights_move_the_probabilities():
    fitted = SVC().fit(X[TRAIN], y[TRAIN])
    plain, weighted = (
        calibrated(fitted, class_weight=weight).predict_proba(X)[:, 1].mean()
        for weight in (None, {"fig": 10})
    )
    assert weighted > plain + 0.02


@pytest.mark.parametrize(
    ("model", "labels", "settings", "message"),
    [
        (SVC(), np.where(y == "fig", "plum", y), {}, "'fig'.*does not know"),
        (SVC(), y, {"code": "ovr"}, "Leave code out"),
        (SVC(), y, {"calibration": None}, "only their scores"),
        (MODELS["ovo"], y, {"calibration": None}, "has no predict_proba"),
        (GaussianNB(), y, {}, "GaussianNB has 4 classes"),
        (Ridge(), X[:, 0], {}, "has no classes_"),
        (MODELS["ovr"], X > 1, {}, "several labels a row"),
    ],
)
def test_what_cannot_be_calibrated_is_named(model, labels, settings, message):
    fitted = clone(model).fit(X[TRAIN], labels[TRAIN])
    with pytest.raises(ValueError, match=message):
        calibrated(fitted, **settings)


def test_no_step_in_front_of_a_frozen_model_is_trained():
    fitted = FrozenEstimator(SVC().fit(X[TRAIN], y[TRAIN]))
    with pytest.raises(NotFittedError, match="Freeze the whole fitted pipeline"):
        co.CouplingClassifier(make_pipeline(StandardScaler(), fitted)).fit(X, y)

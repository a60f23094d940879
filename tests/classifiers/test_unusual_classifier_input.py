"""Legitimate data, settings and base models from off the beaten track."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone, config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_iris, load_wine
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC, OneClassSVM

import couplingopt as co

X, y = load_iris(return_X_y=True)
GROUPS = np.arange(len(y)) // 5


@pytest.mark.parametrize("layout", ["narrow", "dense", "sparse", "very sparse"])
@pytest.mark.parametrize("extreme", ["sentinel", "timestamps"])
def test_rbf_scores_survive_values_far_from_the_rest(layout, extreme):
    shape = len(X), 1 if layout == "narrow" else 60
    rows = np.c_[X, np.full(shape, float(layout != "very sparse"))]
    if extreme == "sentinel":
        rows[-1, :4] = 999_999_999
    else:
        rows[:, -1] = 1e6 * (np.arange(len(X)) % 2)
    rows = sparse.csr_array(rows) if "sparse" in layout else rows
    svc = SVC(gamma=1, decision_function_shape="ovo").fit(rows, y)
    scores = co.CoupledSVC(gamma=1).fit(rows, y).pairwise_decision_function(rows)
    assert_allclose(scores, svc.decision_function(rows), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        co.CoupledSVC(C=0.01),
        co.CoupledSVC(C=0.1),
        co.CouplingClassifier(SVC(C=0.01)),
        co.CouplingClassifier(LogisticRegression(C=0.001)),
        co.CouplingClassifier(LogisticRegression(C=0.001), code="ovr"),
    ],
    ids=str,
)
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("sizes", [(7, 7, 7), (33, 33, 33), (10, 11, 30), (21, 32, 13)])
def test_a_small_c_classifies_when_folds_come_out_uneven(model, class_weight, sizes):
    wine, kind = load_wine(return_X_y=True)
    wine = scale(wine)
    rows = np.random.default_rng(0).permutation(len(kind))
    train = np.concatenate([rows[kind[rows] == k][:n] for k, n in enumerate(sizes)])
    test = np.setdiff1d(rows, train)
    model = clone(model).set_params(class_weight=class_weight)
    model.fit(wine[train], kind[train])
    assert model.score(wine[test], kind[test]) > 0.88
    assert log_loss(kind[test], model.predict_proba(wine[test])) < 0.4


@pytest.mark.parametrize("code", ["ovo", "ovr"])
def test_levelling_the_folds_does_not_give_their_labels_away(code):
    # Each fold is one site with one label, so its level is all that a model learns.
    random = np.random.default_rng(0)
    site = np.repeat(np.arange(24), 6)
    features = random.normal(size=(24, 8))[site] + random.normal(0, 0.01, (144, 8))
    model = co.CouplingClassifier(KNeighborsClassifier(1), code=code, cv=24)
    model.fit(features, site % 3, groups=site)
    assert model.predict_proba(random.normal(size=(200, 8))).max() < 0.7


def test_class_weights_find_text_labels_that_look_like_numbers():
    text = co.CoupledSVC(class_weight={"1": 5}).fit(X, y.astype(str))
    numbers = co.CoupledSVC(class_weight={1: 5}).fit(X, y)
    assert_array_equal(text.class_weight_, [1, 5, 1])
    assert_array_equal(text.predict_proba(X), numbers.predict_proba(X))


@pytest.mark.parametrize("wrap", [co.CouplingClassifier, co.VotingFeaturesClassifier])
def test_token_lists_may_have_any_length(wrap):
    documents = [[f"word{k}", *["and"] * (row % 4)] for row, k in enumerate(y)]
    model = wrap(make_pipeline(CountVectorizer(analyzer=list), LogisticRegression()))
    assert model.fit(documents, y).predict([["and", "word2", "and"]]) == [2]


def test_a_refit_on_text_forgets_the_number_of_columns():
    model = co.CouplingClassifier(GaussianNB()).fit(X, y)
    model.set_params(estimator=make_pipeline(CountVectorizer(), LogisticRegression()))
    documents = np.array([f"word{k}" for k in y])
    assert model.fit(documents, y).score(documents, y) == 1


@pytest.mark.parametrize("calibration", ["auto", None])
def test_a_base_model_may_show_its_methods_only_once_fitted(calibration):
    stack = StackingClassifier([("bayes", GaussianNB())], cv=2)
    model = co.CouplingClassifier(stack, calibration=calibration, cv=2)
    assert model.fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    ("base", "calibration", "message"),
    [
        (VotingClassifier([("bayes", GaussianNB())]), "auto", "gives no scores"),
        (GridSearchCV(LinearSVC(), {"C": [1]}), None, "has no predict_proba"),
        (GaussianMixture(2), "auto", "not a classifier"),
        (make_pipeline(OneClassSVM()), "auto", "not a classifier"),
    ],
)
def test_base_models_without_usable_scores_are_refused(base, calibration, message):
    with pytest.raises(ValueError, match=message):
        co.CouplingClassifier(base, calibration=calibration).fit(X, y)


class GroupRecorder(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None, groups=None):
        self.groups_ = groups
        return self

    def transform(self, X):
        return X


def test_routing_takes_groups_to_an_early_step_of_a_pipeline():
    with config_context(enable_metadata_routing=True):
        base = make_pipeline(GroupRecorder().set_fit_request(groups=True), GaussianNB())
        model = co.CouplingClassifier(base, cv=2).fit(X, y, groups=GROUPS)
    assert_array_equal(model.estimators_[2][0].groups_, GROUPS[50:])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_routing_takes_groups_to_a_model_with_folds_of_its_own():
    base = LogisticRegressionCV(Cs=[1.0], cv=GroupKFold(2))
    with config_context(enable_metadata_routing=True):
        model = co.CouplingClassifier(base, cv=2).fit(X, y, groups=GROUPS)
    alone = LogisticRegression().fit(X[50:], y[50:] == 2)
    assert_allclose(model.estimators_[2].coef_, alone.coef_, atol=0.02)


@pytest.mark.parametrize("sizes", [(1, 2), (40, 1, 1)])
def test_voting_learns_when_only_one_class_can_be_held_out(sizes):
    centres = 10 * np.eye(len(sizes))
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(0, 0.5, (len(labels), len(sizes)))
    model = co.VotingFeaturesClassifier().fit(centres[labels] + noise, labels)
    assert_array_equal(model.predict(centres), np.arange(len(sizes)))

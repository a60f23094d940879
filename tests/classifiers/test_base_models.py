"""A base model is trained as its owner set it up."""

from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone, config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_iris, make_blobs
from sklearn.ensemble import (
    AdaBoostClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneOut,
    cross_validate,
)
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC, NuSVC, OneClassSVM

import couplingopt as co

X, y = load_iris(return_X_y=True)
WEIGHT = 1.0 + np.arange(len(y)) % 4
GROUPS = np.arange(len(y)) // 5
PER_CLASS = [SVC(class_weight={0: 1, 1: 9}), GaussianNB(priors=[0.9, 0.1])]
WRAPPERS = [co.CouplingClassifier, co.VotingFeaturesClassifier]


def scores_of(model, rows):
    if hasattr(model, "decision_function"):
        return model.decision_function(rows)
    return model.predict_proba(rows)


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_monotonic_constraint_keeps_its_direction(wrap):
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 1))
    labels = (x[:, 0] + 0.3 * random.normal(size=600) > 0).astype(int)
    base = HistGradientBoostingClassifier(monotonic_cst=[1], max_iter=10)
    model = wrap(base, cv=2).fit(x[:300], labels[:300])
    assert model.score(x[300:], labels[300:]) > 0.88


@pytest.mark.parametrize("base", PER_CLASS, ids=["class_weight", "priors"])
@pytest.mark.parametrize("code", ["ovo", "ovr", "exhaustive", co.Code([[-1, 1]])])
def test_with_two_classes_each_model_is_the_bare_one(base, code):
    rows, labels = X[50:], y[50:] - 1
    model = co.CouplingClassifier(base, code=code, cv=2).fit(rows, labels)
    bare = clone(base).fit(rows, labels)
    for each in model.estimators_:
        assert_allclose(scores_of(each, rows), scores_of(bare, rows))
    # Whichever class is the model's 1, a positive score favours the +1 side.
    sides = model.code_.matrix.T[labels]
    assert (np.sign(model.pairwise_decision_function(rows)) == sides).mean() > 0.7
    assert ((model.predict_binary(rows) > 0.5) == (sides > 0)).mean() > 0.85


@pytest.mark.parametrize("base", PER_CLASS, ids=["class_weight", "priors"])
@pytest.mark.parametrize(
    ("code", "peer"), [("ovo", OneVsOneClassifier), ("ovr", OneVsRestClassifier)]
)
def test_with_more_classes_the_models_are_those_of_scikit_learn(base, code, peer):
    model = co.CouplingClassifier(base, code=code, cv=2).fit(X, y)
    pairs = zip(model.estimators_, peer(base).fit(X, y).estimators_, strict=True)
    for ours, theirs in pairs:
        assert_allclose(scores_of(ours, X), scores_of(theirs, X))


@pytest.mark.parametrize("names", [["ham", "spam"], [1, 2], [-1, 1]])
def test_a_class_weight_may_name_the_two_classes(names):
    rows, labels = X[50:], np.array(names)[y[50:] - 1]
    base = make_pipeline(SVC(class_weight={names[0]: 9}))
    (model,) = co.CouplingClassifier(base, cv=2).fit(rows, labels).estimators_
    assert_allclose(scores_of(model, rows), scores_of(base.fit(rows, labels), rows))


def test_a_class_weight_that_cannot_reach_its_class_is_reported():
    with pytest.warns(UserWarning, match="only the classes 0 and 1"):
        co.CouplingClassifier(SVC(class_weight={0: 1, 1: 1, 2: 9}), cv=2).fit(X, y)


def test_a_model_without_routing_gets_its_weights():
    base = AdaBoostClassifier(n_estimators=2, random_state=0)
    model = make_pipeline(co.CouplingClassifier(base, cv=2))
    with config_context(enable_metadata_routing=True):
        ours = model.fit(X, y, sample_weight=WEIGHT)[0].estimators_[2]
    bare = base.fit(X[50:], y[50:], sample_weight=WEIGHT[50:])
    assert_allclose(scores_of(ours, X), scores_of(bare, X))


class Recorder(GaussianNB):
    """Records each fit's row numbers, which are column 0, and its metadata."""

    fits: ClassVar = []

    def fit(self, X, y, sample_weight=None, note=None):
        self.fits.append((X[:, 0].round().astype(int), sample_weight, note))
        return super().fit(X, y)


@pytest.fixture
def numbered():
    Recorder.fits.clear()
    yield np.c_[np.arange(len(y)), X]
    assert Recorder.fits


def searched(base):
    return GridSearchCV(base, {}, cv=2, scoring=lambda *_, **__: 0.0)


def piped(base):
    scaler = StandardScaler(with_mean=False, with_std=False)
    return make_pipeline(scaler.set_fit_request(sample_weight=False), base)


NESTINGS = pytest.mark.parametrize("nest", [clone, piped, searched])


@NESTINGS
@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("wanted", [False, "other_weight"])
def test_declined_or_renamed_weights_are_withheld(
    routing, numbered, nest, wrap, wanted
):
    base = nest(Recorder().set_fit_request(sample_weight=wanted))
    wrap(base, cv=2).fit(numbered, y, sample_weight=WEIGHT)
    assert all(seen is None for _, seen, _ in Recorder.fits)


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("make", [SVC, LogisticRegression])
def test_scikit_learns_own_models_may_decline_weights(routing, wrap, make):
    def scores(base, weight):
        model = wrap(base, cv=2).fit(X / 4, y, sample_weight=weight)
        return model.pairwise_decision_function(X / 4)

    plain = scores(make().set_fit_request(sample_weight=False), None)
    declined = scores(make().set_fit_request(sample_weight=False), WEIGHT)
    assert_allclose(declined, plain, atol=1e-2)
    assert np.abs(scores(make(), WEIGHT) - plain).max() > 0.1


@NESTINGS
def test_renamed_weights_and_other_metadata_arrive_through_an_outer_router(
    routing, numbered, nest
):
    base = nest(Recorder().set_fit_request(sample_weight="other_weight", note=True))
    params = {"sample_weight": WEIGHT, "other_weight": WEIGHT**2, "note": "as is"}
    model = co.CouplingClassifier(base, cv=2)
    cross_validate(model, numbered, y, cv=2, params=params, error_score="raise")
    for rows, seen, note in Recorder.fits:
        assert_array_equal(seen, WEIGHT[rows] ** 2)
        assert note == "as is"


def test_weights_are_not_dropped_when_only_other_metadata_is_requested(routing):
    base = Recorder().set_fit_request(sample_weight=None, note=True)
    with pytest.raises(UnsetMetadataPassedError, match="sample_weight"):
        co.CouplingClassifier(base).fit(X, y, sample_weight=WEIGHT, note="as is")


@pytest.mark.parametrize("on", [False, True])
def test_metadata_that_nobody_requests_is_refused(on):
    with (
        config_context(enable_metadata_routing=on),
        pytest.raises(TypeError, match=r"\['note'\].*does not request"),
    ):
        co.CouplingClassifier(GaussianNB()).fit(X, y, note="lost")


def test_weights_that_only_a_scaler_could_take_are_reported(routing):
    model = co.CouplingClassifier(
        make_pipeline(StandardScaler(), KNeighborsClassifier())
    )
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        model.fit(X, y, sample_weight=WEIGHT)


@pytest.mark.parametrize("nest", [clone, make_pipeline])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.filterwarnings("error")
def test_a_nu_that_suits_all_the_rows_suits_every_fold(nest, weighted):
    rows, labels = make_blobs([152, 51], cluster_std=3, random_state=0)
    weight = np.where(labels == 1, 2.0, 2.001) if weighted else None
    model = co.CouplingClassifier(nest(NuSVC())).fit(rows, labels, weight)
    bare = NuSVC().fit(rows, labels, weight)
    scores = model.pairwise_decision_function(rows)[:, 0]
    assert_allclose(scores, -bare.decision_function(rows))


def test_a_model_that_fails_only_in_folds_says_so():
    rows, labels = make_blobs([7, 6], random_state=0)
    model = co.CouplingClassifier(KNeighborsClassifier(11))
    with pytest.warns(UserWarning, match="3 of 5 folds.*n_neighbors"):
        model.fit(rows, labels)
    with pytest.raises(ValueError, match=r"2 of 2 folds.*Raise cv"):
        model.set_params(cv=2).fit(rows, labels)


@pytest.mark.parametrize(
    "model",
    [
        co.CouplingClassifier(SVC(), cv=2),
        co.VotingFeaturesClassifier(NuSVC(), cv=2),
        co.CoupledSVC(cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_read_only_sparse_rows_with_unsorted_indices(model):
    rows = sparse.csr_array(X[:, ::-1])[:, ::-1]
    assert not rows.has_sorted_indices
    for part in rows.data, rows.indices, rows.indptr:
        part.flags.writeable = False
    expected = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(clone(model).fit(rows, y).predict_proba(rows), expected, atol=1e-2)


@pytest.mark.parametrize("base", [SVC(C=0.01), LogisticRegression(C=1e-4)], ids=str)
def test_leave_one_out_under_a_strong_penalty(base):
    model = co.CouplingClassifier(base, cv=LeaveOneOut()).fit(X[50::5], y[50::5])
    assert model.score(X[50:], y[50:]) > 0.8
    assert model.predict_proba(X[50:]).max() > 0.9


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

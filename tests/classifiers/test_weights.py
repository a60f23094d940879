"""What sample weights and class weights do to the probabilities."""

import numpy as np
import pytest
from classifier_cases import LEARNERS, blobs, clusters
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss

import couplingopt as co


def test_predict_never_disagrees_and_class_weights_move_the_probabilities(make):
    X, y = clusters([120, 60, 20, 10], spread=8)
    balanced = make(class_weight="balanced").fit(X, y)
    p = balanced.predict_proba(X)
    assert_array_equal(balanced.predict(X), p.argmax(axis=1))
    assert_array_equal(balanced.decision_function(X).argmax(axis=1), p.argmax(axis=1))
    assert p[:, 3].mean() > 2 * make().fit(X, y).predict_proba(X)[:, 3].mean()


@pytest.mark.parametrize("scale", [1e-3, 1])
def test_weights_set_the_prior_when_features_are_useless(make, scale):
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.arange(600) % 3
    model = make().fit(X, y, sample_weight=scale * np.where(y == 0, 9.0, 1.0))
    assert_allclose(model.predict_proba(X).mean(axis=0), np.r_[9, 1, 1] / 11, atol=0.03)


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_of_weight_zero_is_as_good_as_dropped(make, absent):
    X, y = clusters([30, 30, 30], spread=4)
    kept = y != absent
    model = make().fit(X, y, sample_weight=1.0 * kept)
    p = model.predict_proba(X)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert p[:, absent].max() < 1e-12
    expected = make().fit(X[kept], y[kept]).predict_proba(X)
    assert_allclose(np.delete(p, absent, axis=1), expected, atol=1e-9)
    assert_array_equal(model.couple(X).probability, p)
    assert_allclose(make(class_weight={absent: 0}).fit(X, y).predict_proba(X), p)


def test_class_weights_find_text_labels_that_look_like_numbers():
    X, y = load_iris(return_X_y=True)
    text = co.CoupledSVC(class_weight={"1": 5}).fit(X, y.astype(str))
    numbers = co.CoupledSVC(class_weight={1: 5}).fit(X, y)
    assert_array_equal(text.class_weight_, [1, 5, 1])
    assert_array_equal(text.predict_proba(X), numbers.predict_proba(X))


def test_balanced_weights_move_the_probabilities_and_predict_follows(learner):
    y = np.repeat(np.arange(4), [120, 60, 20, 10])
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + 0.7 * y[:, None]
    plain = learner.fit(X, y).predict_proba(X)
    balanced = learner.set_params(class_weight="balanced").fit(X, y).predict_proba(X)
    assert_array_equal(learner.predict(X), balanced.argmax(axis=1))
    assert balanced[:, 3].mean() > 1.5 * plain[:, 3].mean()


def test_weights_set_the_probabilities_when_features_are_useless(learner):
    X, y = np.random.default_rng(0).normal(size=(450, 2)), np.arange(450) % 3
    learner.fit(X, y, sample_weight=np.where(y == 0, 9, 1))
    assert_allclose(
        learner.predict_proba(X).mean(axis=0), np.r_[9, 1, 1] / 11, atol=0.03
    )


@pytest.mark.parametrize("name", ["logistic", "kernel", "votes"])
@pytest.mark.parametrize(
    "weight",
    [
        np.r_[np.full(25, 1e4), np.ones(50)],
        np.r_[np.ones(30), 1e6, np.ones(44)],
        np.exp(3 * np.random.default_rng(0).normal(size=75)),
        np.arange(75) % 4,
    ],
    ids=["class", "row", "lognormal", "zeros"],
)
def test_with_wild_weights_a_chosen_penalty_keeps_classes_apart(name, weight):
    X, y = load_iris(return_X_y=True)
    learner = (
        clone(LEARNERS[name]).set_params(penalty="auto").fit(X[::2], y[::2], weight)
    )
    assert learner.score(X[1::2], y[1::2]) > 0.85
    assert log_loss(y[1::2], learner.predict_proba(X[1::2])) < 0.5


def test_a_class_of_weight_zero_is_as_if_dropped(learner):
    X, y = blobs([30] * 3, 4.0)
    probability = learner.fit(X, y, sample_weight=y != 1).predict_proba(X)
    dropped = clone(learner).fit(X[y != 1], y[y != 1]).predict_proba(X)
    assert probability[:, 1].max() < 1e-12
    assert_allclose(probability[:, [0, 2]], dropped, atol=1e-6)

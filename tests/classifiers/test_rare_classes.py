"""Classes of very few rows keep their probability."""

import numpy as np
import pytest
from classifier_cases import CENTRES, blobs, clusters
from numpy.testing import assert_array_equal

import couplingopt as co


@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.parametrize("seed", [0, 1])
def test_own_class_wins_in_tiny_clusters(make, size, seed):
    model = make().fit(*clusters([size] * 3, seed=seed))
    assert_array_equal(model.predict(CENTRES[:3]), [0, 1, 2])


def test_own_class_wins_with_one_row_each(make):
    with pytest.warns(UserWarning, match="not calibrated"):
        model = make().fit(*clusters([1, 1, 1]))
    assert_array_equal(model.predict(CENTRES[:3]), [0, 1, 2])


@pytest.mark.parametrize("rare", [3, 1])
def test_classes_rarer_than_the_folds(make, rare):
    X, y = clusters([40, 40, rare])
    p = make(cv=5).fit(X, y).predict_proba(CENTRES[:3])
    assert p.shape == (3, 3)
    assert p.min() > 1e-12
    assert_array_equal(p[:2].argmax(axis=1), [0, 1])
    assert p[2, 2] > 0.2


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_the_own_class_wins_with_very_few_rows(learner, size):
    learner.fit(*blobs([size] * 3, 0.3))
    assert_array_equal(learner.predict(CENTRES[:3]), [0, 1, 2])


@pytest.mark.parametrize("rare", [1, 3])
def test_a_rare_class_keeps_a_positive_probability(learner, rare):
    X, y = blobs([40, 40, rare], 1.0)
    probability = learner.fit(X, y).predict_proba(X)
    assert (probability > 0).all()
    assert probability[y == 2, 2].mean() > probability[y != 2, 2].mean()


@pytest.mark.parametrize("sizes", [(1, 2), (40, 1, 1)])
def test_voting_learns_when_only_one_class_can_be_held_out(sizes):
    centres = 10 * np.eye(len(sizes))
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(0, 0.5, (len(labels), len(sizes)))
    model = co.VotingFeaturesClassifier().fit(centres[labels] + noise, labels)
    assert_array_equal(model.predict(centres), np.arange(len(sizes)))

"""Folds whose classes or groups are unlike those of the whole training set."""

import numpy as np
import pytest
from classifier_cases import CALIBRATED, CENTRES, clusters
from numpy.testing import assert_array_equal
from sklearn import clone
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import couplingopt as co


@pytest.fixture(params=CALIBRATED)
def make(request):
    return CALIBRATED[request.param]


def test_folds_that_each_lack_a_class(make):
    with pytest.warns(UserWarning, match="cv that mixes the classes"):
        model = make(cv=KFold(3)).fit(*clusters([30, 30, 30]))
    assert_array_equal(model.predict(CENTRES[:3]), [0, 1, 2])


@pytest.mark.parametrize("n_folds", [4, 5])
def test_sorted_rows_in_unshuffled_folds(make, n_folds):
    model = make(cv=KFold(n_folds)).fit(*clusters([30, 30, 30]))
    assert_array_equal(model.predict(CENTRES[:3]), [0, 1, 2])


def test_groups_alone_stop_near_copies_from_leaking(make):
    random = np.random.default_rng(0)
    subject = np.repeat(np.arange(60), 5)
    X = random.normal(size=(60, 20))[subject] + 0.01 * random.normal(size=(300, 20))
    y = random.integers(3, size=60)[subject]
    new_X, new_y = random.normal(size=(600, 20)), random.integers(3, size=600)
    grouped = log_loss(new_y, make().fit(X, y, groups=subject).predict_proba(new_X))
    assert grouped < 1.3
    assert log_loss(new_y, make().fit(X, y).predict_proba(new_X)) > grouped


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

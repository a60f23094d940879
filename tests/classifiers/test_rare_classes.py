"""Classes of very few rows keep their probability."""

from concurrent.futures import ThreadPoolExecutor
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import SVC, LinearSVC
import couplingopt as co
from scipy import sparse
from sklearn import clone, config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import load_iris, load_wine
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC, OneClassSVM
import signal
import threading
import tracemalloc
import joblib
from sklearn.datasets import make_blobs
from sklearn.svm import SVC
import pickle
import pickletools
import pandas as pd
import polars as pl
from sklearn import clone
from sklearn.datasets import load_iris, make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks
import copy
from classifier_cases import CALIBRATED, CENTRES, LEARNERS, blobs, clusters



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

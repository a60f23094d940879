"""Classifiers of every kind, and small data sets on which to try them."""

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

CENTRES = np.array([[0.0, 0.0], [10.0, 0.0], [0.0, 10.0], [10.0, 10.0]])
# Those that calibrate out-of-fold scores, as functions of further settings.
CALIBRATED = {
    "svc": co.CoupledSVC,
    "svc-sigmoid": lambda **kw: co.CoupledSVC(calibration="sigmoid", **kw),
    "svc-temperature": lambda **kw: co.CoupledSVC(calibration="temperature", **kw),
    "svc-joint": lambda **kw: co.CoupledSVC(calibration="joint", **kw),
    "logistic-ovo": lambda **kw: co.CouplingClassifier(LogisticRegression(), **kw),
    "svm-ovr": lambda **kw: co.CouplingClassifier(SVC(), code="ovr", **kw),
}
# Those that learn their probabilities directly.
LEARNERS = {
    "logistic": co.JointCouplingClassifier(),
    "kernel": co.JointCouplingClassifier(kernel="rbf"),
    "pairs": co.JointCouplingClassifier(code="ovo", rule="quadratic"),
    "votes": co.VotingFeaturesClassifier(),
    "soft": co.VotingFeaturesClassifier(LogisticRegression(), features="soft"),
}


def clusters(sizes, spread=0.5, seed=0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return CENTRES[y] + spread * np.random.default_rng(seed).normal(size=(len(y), 2)), y


def blobs(sizes, spread):
    return make_blobs(
        sizes, centers=CENTRES[:3], cluster_std=spread, shuffle=False, random_state=0
    )

"""Fixtures that run a test on each classifier of a kind."""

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



@pytest.fixture(params=CALIBRATED)
def make(request):
    return CALIBRATED[request.param]


@pytest.fixture(params=LEARNERS)
def learner(request):
    return clone(LEARNERS[request.param])

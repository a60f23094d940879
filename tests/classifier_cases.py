"""Classifiers of every kind, and small data sets on which to try them."""

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import couplingopt as co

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

"""The methods that ``compare`` ranks."""

import warnings
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

from .._io.messages import listing, log
from ..classifiers._coupling import CouplingClassifier
from ..classifiers._joint import JointCouplingClassifier
from ..classifiers._svc import CoupledSVC
from ..classifiers._svc_cv import CoupledSVCCV
from ..classifiers._voting import VotingFeaturesClassifier
from .holdout import Holdout, Rows

BASELINE = "CalibratedClassifierCV (baseline)"
_MOST_LABELS_FOR_ALL = 40
_N_FOLDS = 5
_N_LANDMARKS = 500


def build_methods(data: Holdout, C: float, seed: int) -> dict[str, BaseEstimator]:
    """Return unfitted models by name. All but the first SVM share one setting."""
    svm = SVC(C=C)
    seeded: dict[str, Any] = {"random_state": seed}
    tuned: dict[str, Any] = seeded | {"penalty": "auto"}
    calibrated = {"estimator": svm, "cv": _folds(data, seed), "ensemble": False}
    methods = {
        "CoupledSVCCV": CoupledSVCCV(**seeded),
        "CoupledSVC": CoupledSVC(C=C, **seeded),
        "CoupledSVC, LIBSVM's recipe": CoupledSVC(C=C, calibration="sigmoid", **seeded),
        "Voting rule": CoupledSVC(C=C, rule="vote", calibration="sigmoid", **seeded),
        "Voting features, signs": VotingFeaturesClassifier(svm, **seeded),
        "Voting features, soft": VotingFeaturesClassifier(
            svm, features="soft", **seeded
        ),
        "CouplingClassifier, one-vs-rest": CouplingClassifier(
            svm, code="ovr", **seeded
        ),
        "CouplingClassifier, logistic pairs": CouplingClassifier(
            LogisticRegression(max_iter=1000), **seeded
        ),
        "Separate training, logistic": JointCouplingClassifier(joint=False, **tuned),
        "Joint training, logistic": JointCouplingClassifier(**tuned),
        "Joint training, RBF kernel": JointCouplingClassifier(
            kernel="rbf", n_components=_N_LANDMARKS, **tuned
        ),
        BASELINE: CalibratedClassifierCV(**calibrated),
    }
    if data.y_train.max() >= _MOST_LABELS_FOR_ALL:
        slow = [
            name
            for name in methods
            if name.startswith("Voting features") or "pairs" in name
        ]
        methods = {name: model for name, model in methods.items() if name not in slow}
        log.info(
            f"Left out, as slow past {_MOST_LABELS_FOR_ALL} labels: {listing(slow)}."
        )
    if tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 8):
        methods["CalibratedClassifierCV, temperature"] = CalibratedClassifierCV(
            method="temperature", **calibrated
        )
    return methods


def fit_method(model: BaseEstimator, data: Holdout) -> None:
    """Fit a model, telling it the groups if it makes folds of its own."""
    grouped = data.groups is not None and has_fit_parameter(model, "groups")
    model.fit(
        data.X_train, data.y_train, **({"groups": data.groups} if grouped else {})
    )


def _folds(data: Holdout, seed: int) -> list[tuple[Rows, Rows]]:
    """Return the baseline's folds: given a number, it would refuse a rare label."""
    n_folds = min(_N_FOLDS, np.bincount(data.y_train).max())
    splitter = StratifiedKFold
    if data.groups is not None:
        n_folds, splitter = min(n_folds, len(set(data.groups))), StratifiedGroupKFold
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", UserWarning
        )  # a label has fewer rows than folds
        folds = splitter(n_folds, shuffle=True, random_state=seed)
        return list(folds.split(data.X_train, data.y_train, data.groups))

"""scikit-learn's own conformance checks, and its searches."""

import numpy as np
import pytest
from classifier_cases import blobs, clusters
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import couplingopt as co

NOT_REPETITION = "as in SVC, a weight is not the same as repeating a row"


def failed_by_scikit_learn_too(estimator):
    if isinstance(estimator, co.JointCouplingClassifier):
        return {}
    failed = {
        "check_sample_weight_equivalence_on_dense_data": NOT_REPETITION,
        "check_sample_weight_equivalence_on_sparse_data": NOT_REPETITION,
    }
    if isinstance(estimator, co.NuSVC):
        failed["check_class_weight_classifiers"] = "NuSVC ignores class_weight"
    return failed


@pytest.mark.filterwarnings("ignore:The probabilities are not calibrated")
@pytest.mark.filterwarnings("ignore:The classes .* could not be held out")
@parametrize_with_checks(
    [
        co.CoupledSVC(),
        co.SVC(),
        co.SVC(probability=True),
        co.NuSVC(),
        co.CouplingClassifier(LogisticRegression(), cv=2),
        co.CoupledSVCCV(Cs=(1, 10), gammas=(1,), cv=2),
        co.JointCouplingClassifier(),
        co.VotingFeaturesClassifier(cv=2),
    ],
    expected_failed_checks=failed_by_scikit_learn_too,
)
def test_conforms(estimator, check):
    check(estimator)


def test_grid_search_on_log_loss_over_codes():
    search = GridSearchCV(
        co.CouplingClassifier(LinearSVC(), cv=2, random_state=0),
        {"code": ["ovo", "ovr", "dense", "sparse"]},
        scoring="neg_log_loss",
        cv=2,
    ).fit(*clusters([20] * 4, spread=3))
    assert (search.cv_results_["mean_test_score"] > -np.log(4)).all()


def test_grid_search_on_log_loss_is_finite(learner):
    search = GridSearchCV(
        learner, {"penalty": [1e-3, 10.0]}, scoring="neg_log_loss", cv=2
    )
    search.fit(*blobs([20] * 3, 2.0))
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_params_ == {"penalty": 1e-3}

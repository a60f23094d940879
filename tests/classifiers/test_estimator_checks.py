"""scikit-learn's own conformance checks."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import couplingopt as co

NOT_REPETITION = "as in SVC, a weight is not the same as repeating a row"


def failed_by_scikit_learn_too(estimator):
    failed = {
        "check_sample_weight_equivalence_on_dense_data": NOT_REPETITION,
        "check_sample_weight_equivalence_on_sparse_data": NOT_REPETITION,
    }
    if isinstance(estimator, co.NuSVC):
        failed["check_class_weight_classifiers"] = "NuSVC ignores class_weight"
    return failed


@pytest.mark.filterwarnings("ignore:The probabilities are not calibrated")
@parametrize_with_checks(
    [
        co.CoupledSVC(),
        co.SVC(),
        co.SVC(probability=True),
        co.NuSVC(),
        co.CouplingClassifier(LogisticRegression(), cv=2),
    ],
    expected_failed_checks=failed_by_scikit_learn_too,
)
def test_conforms(estimator, check):
    check(estimator)

"""scikit-learn's own conformance checks."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import couplingopt as co

NOT_REPETITION = "as in SVC, a weight is not the same as repeating a row"


@pytest.mark.filterwarnings("ignore:The probabilities are not calibrated")
@parametrize_with_checks(
    [
        co.CoupledSVC(),
        co.SVC(),
        co.SVC(probability=True),
        co.NuSVC(probability=True),
        co.CouplingClassifier(LogisticRegression(), cv=2),
    ],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": NOT_REPETITION,
        "check_sample_weight_equivalence_on_sparse_data": NOT_REPETITION,
    },
)
def test_conforms(estimator, check):
    check(estimator)

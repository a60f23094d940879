"""On many rows, the SVM classifiers train only the folds that they need."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import couplingopt as co
from couplingopt._calibration import folds as folds_module
from couplingopt._calibration.training_set import read_training_set
from couplingopt.classifiers import _svc

N = 10_000


def draw(distance, seed=0, share=0.5):
    random = np.random.default_rng(seed)
    y = (random.random(N) < share).astype(int)
    return random.normal(size=(N, 2)) + distance * y[:, None], y


@pytest.fixture
def trained(monkeypatch):
    """The number of folds in each call of the trainer."""
    counts, fit = [], _svc.fit_pairwise_svm

    def watched(parameters, data, folds, **options):
        counts.append(len(folds))
        return fit(parameters, data, folds, **options)

    monkeypatch.setattr(_svc, "fit_pairwise_svm", watched)
    return counts


@pytest.mark.parametrize(
    ("distance", "expected"), [(1.8, [1]), (2.5, [1, 1]), (5, [1, 4])]
)
def test_the_fewer_the_errors_the_more_the_folds(distance, expected, trained):
    (X, y), (new, truth) = draw(distance), draw(distance, 1)
    model = co.SVC(probability=True).fit(X, y)
    assert trained == expected
    splits = read_training_set(X, y).folds(5, None, 1)
    five = co.SVC(probability=True, cv=splits).fit(X, y)
    assert trained[-1] == 5  # the user's own are all used
    assert_allclose(model.dual_coef_, five.dual_coef_, rtol=0, atol=0)
    losses = (log_loss(truth, each.predict_proba(new)) for each in (model, five))
    assert_allclose(*losses, rtol=0.01)


@pytest.mark.parametrize(
    ("n_rows", "share", "groups", "expected"),
    [
        (N, 0.5, None, True),
        (N // 2, 0.5, None, False),
        (N, 0.02, None, False),
        (N, 0.5, np.arange(N) // 100, False),
    ],
)
def test_few_rows_a_rare_class_or_groups_take_every_fold(
    n_rows, share, groups, expected
):
    X, y = (part[:n_rows] for part in draw(1, share=share))
    folds = read_training_set(X, y, groups=groups).folds(5, None, 1)
    assert folds_module.one_may_do(folds, 5, y, groups) == expected

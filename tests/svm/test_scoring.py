"""Scores, feature weights and checked rows, against scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.svm import SVC, NuSVC

from couplingopt._calibration.folds import Fold
from couplingopt._calibration.training_set import read_training_set
from couplingopt._jit.backend import using
from couplingopt._svm.fitting import fit_pairwise_svm
from couplingopt._svm.kernels import check_rows
from couplingopt._svm.scoring import linear_coef, pairwise_scores


def by_libsvm(X, y, folds=(), **parameters):
    with using("numpy"):
        return fit_pairwise_svm(parameters, read_training_set(X, y), list(folds))


@pytest.mark.parametrize("n_features", [6, 60])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid", "linear"])
def test_scores_are_libsvms(kernel, n_features, backend):
    X, y = make_classification(
        500, n_features, n_informative=4, n_classes=3, flip_y=0.5, random_state=0
    )
    machine, _ = by_libsvm(X, y, kernel=kernel, C=0.1)
    peer = SVC(kernel=kernel, C=0.1, decision_function_shape="ovo").fit(X, y)
    for new in (X[:1], X):
        expected = peer.decision_function(new)
        assert_allclose(pairwise_scores(machine, new), expected, atol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_many_labels_store_no_feature_weights(form):
    X = form(np.random.default_rng(0).normal(size=(68, 60)))
    y = np.arange(68) // 2
    machine, _ = by_libsvm(X, y, kernel="linear")
    peer = SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    assert len(pickle.dumps(machine)) < 1.5 * len(pickle.dumps(peer))
    assert sparse.issparse(linear_coef(machine)) == sparse.issparse(peer.coef_)
    assert abs(linear_coef(machine) - peer.coef_).max() < 1e-12
    assert_allclose(pairwise_scores(machine, X), peer.decision_function(X), atol=1e-10)


def test_nu_need_not_be_feasible_in_a_fold():
    X = np.random.default_rng(0).normal(size=(80, 3))
    y = 1 * (np.arange(80) < 21)
    fold = Fold(np.arange(5, 80), np.arange(5))
    with pytest.raises(ValueError, match="infeasible"):
        NuSVC().fit(X[fold.train], y[fold.train])
    machine, held_out = by_libsvm(X, y, [fold], nu=0.5)
    assert_allclose(machine["dual_coef"], -NuSVC().fit(X, y).dual_coef_)
    assert np.isfinite(held_out.scores).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_rows_are_never_changed(dtype, index):
    X = sparse.csr_array((2, 4), dtype=dtype)
    X.data = np.array([1, 2, 3, 4], dtype)
    X.indices, X.indptr = np.array([3, 0, 3, 1], index), np.array([0, 3, 4], index)
    for part in (X.data, X.indices, X.indptr):
        part.flags.writeable = False
    checked = check_rows(X, "rbf")
    assert_array_equal(checked.toarray(), [[2, 0, 0, 4], [0, 4, 0, 0]])
    assert_array_equal(checked.indices, np.array([0, 3, 1], np.int32), strict=True)
    assert_array_equal(X.indices, [3, 0, 3, 1])


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
@pytest.mark.parametrize(
    ("values", "message"),
    [([[np.nan]], "NaN"), ([[np.inf]], "infinity"), (np.empty((0, 2)), "0 sample")],
)
def test_the_short_check_lets_nothing_bad_through(form, values, message):
    with pytest.raises(ValueError, match=message):
        check_rows(form(values), "rbf")

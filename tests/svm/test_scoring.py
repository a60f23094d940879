"""Scores, feature weights and checked rows, against scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification
from sklearn.svm import SVC, NuSVC

import couplingopt as co
from couplingopt._jit.backend import using
from couplingopt._svm.kernels import kernel_against


def by_libsvm(X, y, **parameters):
    with using("numpy"):
        return co.SVC(**parameters).fit(X, y)


@pytest.mark.parametrize("n_features", [6, 300])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid", "linear"])
def test_scores_are_libsvms(kernel, n_features, backend):
    X, y = make_classification(
        500, n_features, n_informative=4, n_classes=3, flip_y=0.5, random_state=0
    )
    model = by_libsvm(X, y, kernel=kernel, C=0.1)
    peer = SVC(kernel=kernel, C=0.1, decision_function_shape="ovo").fit(X, y)
    for new in (X[:1], X):
        expected = peer.decision_function(new)
        assert_allclose(model.pairwise_decision_function(new), expected, atol=1e-10)


@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(["offset", "wide", "sentinel", "outlier", "all"]),
    log_size=st.integers(1, 9),
    forms=st.tuples(*[st.sampled_from([np.asarray, sparse.csr_array])] * 2),
    shape=st.sampled_from([(1, 30), (90, 30), (1, 4000), (90, 4000)]),
)
def test_gaussian_values_are_exact_at_any_scale(seed, kind, log_size, forms, shape):
    (n_new, n_features), size = shape, 10.0**log_size
    random = np.random.default_rng(seed)
    X = sparse.random(60, n_features, 2 / n_features, random_state=seed).toarray()
    if kind == "all":
        X *= size
    else:
        X[:, 0] = {
            "offset": size**0.5 + random.normal(size=60),
            "wide": size * random.normal(size=60),
            "sentinel": size * (random.random(60) < 0.4),
            "outlier": size * (np.arange(60) == 0),
        }[kind]
    new = X[random.integers(60, size=n_new)]
    new[:, :2] += random.normal(size=(n_new, 2))
    kernel = {"kernel": "rbf", "gamma": 0.5}
    values = kernel_against(forms[0](X), kernel)(forms[1](new))
    exact = np.exp(-0.5 * cdist(X, new, "sqeuclidean"))
    assert_allclose(values, exact, rtol=0, atol=2e-11)


@pytest.mark.parametrize("size", [1, 1e3, 1e7])
@pytest.mark.parametrize("spread", [False, True])
def test_an_unscaled_column_gives_libsvms_scores(size, spread, backend):
    X, y = make_classification(200, 6, n_informative=4, n_classes=3, random_state=0)
    X[:, 0] = size * (X[:, 0] if spread else 1)
    X = sparse.csr_matrix(X)  # for which LIBSVM predicts from the differences
    peer = SVC(gamma=0.3, decision_function_shape="ovo").fit(X, y)
    scores = co.from_sklearn(peer).decision_function(X)
    assert_allclose(scores, peer.decision_function(X), atol=1e-10)


@pytest.mark.parametrize("n_new", [1, 2, 40])
def test_many_labels_get_libsvms_scores_and_votes(n_new):
    X, y = np.random.default_rng(0).normal(size=(300, 4)), np.arange(300) // 3
    peer, new = SVC(kernel="poly").fit(X, y), X[:n_new] + 0.1
    model = by_libsvm(X, y, kernel="poly")
    assert_array_equal(model.predict(new), peer.predict(new))
    assert_allclose(model.decision_function(new), peer.decision_function(new))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_many_labels_store_no_feature_weights(form):
    X = form(np.random.default_rng(0).normal(size=(68, 60)))
    y = np.arange(68) // 2
    model = by_libsvm(X, y, kernel="linear")
    peer = SVC(kernel="linear", decision_function_shape="ovo").fit(X, y)
    assert len(pickle.dumps(model)) < 1.5 * len(pickle.dumps(peer))
    assert sparse.issparse(model.coef_) == sparse.issparse(peer.coef_)
    assert abs(model.coef_ - peer.coef_).max() < 1e-12
    scores = model.pairwise_decision_function(X)
    assert_allclose(scores, peer.decision_function(X), atol=1e-10)


def test_nu_need_not_be_feasible_in_a_fold():
    X = np.random.default_rng(0).normal(size=(80, 3))
    y = 1 * (np.arange(80) < 21)
    train, test = np.arange(5, 75), np.r_[:5, 75:80]
    with pytest.raises(ValueError, match="infeasible"):
        NuSVC().fit(X[train], y[train])
    own = co.NuSVC(probability=True, cv=[(train, test)]).fit(X, y)
    wrapped = co.CouplingClassifier(NuSVC(), cv=[(train, test)]).fit(X, y)
    for model, machine in [(own, own), (wrapped, wrapped.estimators_[0])]:
        assert_allclose(machine.dual_coef_, NuSVC().fit(X, y).dual_coef_)
        assert np.isfinite(model.predict_proba(X)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_sparse_rows_are_never_changed(dtype, index):
    X = sparse.csr_array((2, 4), dtype=dtype)
    X.data = np.array([1, 2, 3, 4], dtype)
    X.indices, X.indptr = np.array([3, 0, 3, 1], index), np.array([0, 3, 4], index)
    for part in (X.data, X.indices, X.indptr):
        part.flags.writeable = False
    checked = co.SVC().fit(X, [0, 1]).support_vectors_
    assert_array_equal(checked.toarray(), [[2, 0, 0, 4], [0, 4, 0, 0]])
    assert_array_equal(checked.indices, np.array([0, 3, 1], np.int32), strict=True)
    assert_array_equal(X.indices, [3, 0, 3, 1])


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize(
    ("values", "message"),
    [([[np.nan]], "NaN"), ([[np.inf]], "infinity"), (np.empty((0, 2)), "0 sample")],
)
def test_the_short_check_lets_nothing_bad_through(form, values, message):
    model = co.SVC().fit(np.eye(2, np.shape(values)[1]), [0, 1])
    with pytest.raises(ValueError, match=message):
        model.predict(form(values))

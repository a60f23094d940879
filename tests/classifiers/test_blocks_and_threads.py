"""Blocks of rows, threads and workers change no answer, and Ctrl-C is heard."""

import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from classifier_cases import blobs, clusters
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.datasets import make_blobs
from sklearn.ensemble import (
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import couplingopt as co

X, y = make_blobs(200, centers=8, cluster_std=2.0, random_state=0)


@pytest.fixture(params=["svc", "wrapper"])
def model(request):
    if request.param == "svc":
        return co.CoupledSVC(cv=2, random_state=0)
    return co.CouplingClassifier(LogisticRegression(), code="ovr", cv=2, random_state=0)


def many_rows(count):
    return np.random.default_rng(0).uniform(-10, 10, (count, 2)).astype(np.float32)


def test_answers_depend_on_neither_blocks_nor_threads(model):
    rows = many_rows(20_000)
    whole = model.fit(X, y).predict_proba(rows)
    assert_allclose(model.predict_proba(rows[-50:]), whole[-50:], atol=1e-10)
    assert_array_equal(model.set_params(n_jobs=2).predict_proba(rows), whole)
    assert_array_equal(model.couple(rows).probability, whole)


@pytest.mark.parametrize("method", ["predict_proba", "couple"])
def test_working_memory_does_not_grow_with_the_rows(model, method):
    predict = getattr(model.fit(X, y), method)
    predict(X)

    def working_bytes(rows):
        tracemalloc.start()
        result = predict(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - result.nbytes

    assert working_bytes(many_rows(200_000)) < 1.2 * working_bytes(many_rows(20_000))


def test_ctrl_c_stops_a_prediction_within_a_block():
    rows_seen = []

    def kernel(A, B):
        if rows_seen:
            rows_seen.append(len(A))
            signal.raise_signal(signal.SIGINT)
        return A @ B.T

    model = co.CoupledSVC(kernel=kernel, cv=2).fit(X, y)
    rows_seen.append(0)
    with pytest.raises(KeyboardInterrupt):
        model.predict_proba(many_rows(200_000))
    assert sum(rows_seen) < 10_000


def test_ctrl_c_does_not_wait_for_libsvm(monkeypatch):
    released, finished, fit = threading.Event(), [], SVC.fit

    def deaf_fit(self, rows, *args, **kwargs):
        if len(rows) == len(X):
            assert threading.current_thread() is not threading.main_thread()
            signal.raise_signal(signal.SIGINT)
            finished.append(released.wait(30))
        return fit(self, rows, *args, **kwargs)

    monkeypatch.setattr(SVC, "fit", deaf_fit)
    with pytest.raises(KeyboardInterrupt):
        co.CoupledSVC().fit(X, y)
    assert not finished
    released.set()


@pytest.mark.parametrize(
    "build",
    [
        lambda: co.CoupledSVC(random_state=3),
        lambda: co.CoupledSVC(random_state=3, calibration="joint", n_jobs=2),
        lambda: co.CouplingClassifier(
            RandomForestClassifier(3), code="dense", cv=2, random_state=3
        ),
    ],
)
def test_fits_in_threads_equal_the_serial_fit(build):
    X, y = clusters([30] * 4, spread=5)

    def fit(_):
        return build().fit(X, y).predict_proba(X)

    serial = fit(None)
    with ThreadPoolExecutor(4) as pool:
        for threaded in pool.map(fit, range(4)):
            assert_array_equal(threaded, serial)


def test_learners_fitted_in_threads_equal_the_serial_fit(learner):
    X, y = blobs([20] * 3, 4.0)

    def probabilities(_):
        return clone(learner).set_params(random_state=1).fit(X, y).predict_proba(X)

    with ThreadPoolExecutor(2) as pool:
        for threaded in pool.map(probabilities, range(2)):
            assert_array_equal(threaded, probabilities(None))


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("dask.distributed")
    with (
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_fitting_on_a_dask_cluster_equals_the_serial_fit(model, client):
    from dask.distributed import get_task_stream

    expected = model.fit(X, y).predict_proba(X)
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        model.set_params(n_jobs=-1).fit(X, y)
        p = model.predict_proba(many_rows(10_000))
    assert stream.data  # the cluster did the work
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)
    assert_allclose(p.sum(axis=1), 1)

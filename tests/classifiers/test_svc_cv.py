"""CoupledSVCCV against separately fitted CoupledSVCs, and as an estimator."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.special import log_softmax, softmax
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import couplingopt as co
from couplingopt._calibration.blend import SmoothedLogLoss, fit_stack
from couplingopt._calibration.out_of_fold import OutOfFold

GRID = {"Cs": (1, 20), "gammas": (0.5, 2)}


def rows(n_labels=3, n_features=6):
    return make_classification(
        120, n_features, n_informative=4, n_classes=n_labels, random_state=0
    )


@pytest.mark.parametrize(
    ("n_labels", "n_features", "kernel", "form"),
    [
        (3, 6, "rbf", np.asarray),
        (2, 6, "rbf", np.asarray),
        (4, 110, "rbf", sparse.csr_array),
        (3, 6, "poly", np.asarray),
    ],
)
def test_is_the_stack_of_separate_models(n_labels, n_features, kernel, form, backend):
    X, y = rows(n_labels, n_features)
    weight, groups = 1.0 + np.arange(120) % 3, np.arange(120) // 4
    common = {"kernel": kernel, "tol": 1e-8, "cv": 3, "class_weight": {0: 2}}
    model = co.CoupledSVCCV(**GRID, **common).fit(form(X), y, weight, groups)
    results, scale, new = model.cv_results_, 1 / (n_features * X.var()), 0.9 * X
    scale, total = 1 / X.var(axis=0).sum() if kernel == "rbf" else scale, 0
    for C, gamma in product(*GRID.values()):
        member = co.CoupledSVC(C=C, gamma=gamma * scale, **common)
        member.fit(X, y, weight, groups)
        own = results.sel(C=C, gamma=gamma)
        total = total + own["weight"].item() * member.predict_log_proba(new)
        if own["log_loss"] == results["log_loss"].min():
            assert (model.C_, model.gamma_) == pytest.approx((C, gamma * scale))
            assert_allclose(model.predict_binary(new), member.predict_binary(new), 1e-3)
    assert (results["weight"] > 0).sum() > 1
    assert_allclose(model.predict_proba(form(new)), softmax(total, axis=1), atol=1e-4)
    assert_allclose(model.predict_proba(new[:1]), softmax(total[:1], axis=1), atol=1e-4)
    assert_array_equal(model.couple(new)["probability"], model.predict_proba(new))


@pytest.mark.parametrize("n_empty", [0, 100])
def test_two_kernels_are_stacked(n_empty, backend):
    X, y = rows()
    X = np.pad(X, [(0, 0), (0, n_empty)])
    given = sparse.csr_array(X) if n_empty else X
    common = {"tol": 1e-8, "cv": 3}
    model = co.CoupledSVCCV(Cs=[5], gammas=[1], kernel=("laplacian", "rbf"), **common)
    weight = model.fit(given, y).cv_results_["weight"]
    gram = laplacian_kernel(X, gamma=np.sqrt(np.pi) / X.std(axis=0).sum())
    first = co.CoupledSVC(C=5, kernel="precomputed", **common).fit(gram, y)
    second = co.CoupledSVC(C=5, gamma=1 / X.var(axis=0).sum(), **common).fit(X, y)
    log_p = [first.predict_log_proba(gram), second.predict_log_proba(X)]
    expected = softmax(np.tensordot(weight.values.ravel(), log_p, 1), axis=1)
    assert weight.dims == ("kernel", "C", "gamma")
    assert (weight > 0).all()
    assert_allclose(model.predict_proba(given), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_shifted_and_constant_columns_change_nothing(kernel, form, backend):
    X, y = rows()
    moved = form(np.c_[X + np.array([0, -50, 0, 2e7, 0, 0]), np.full(len(X), 2024)])
    tuner = co.CoupledSVCCV(**GRID, kernel=kernel, tol=1e-8, cv=3)
    expected = tuner.fit(X, y).predict_proba(X)
    assert_allclose(tuner.fit(moved, y).predict_proba(moved), expected, atol=1e-4)


def test_the_laplacian_has_one_scale():
    X, y = rows()
    tuned = co.CoupledSVCCV(Cs=[1], gammas=[1], kernel="laplacian").fit(X, y)
    scores = co.CoupledSVC(kernel="laplacian").fit(X, y).pairwise_decision_function(X)
    assert_allclose(scores, tuned.pairwise_decision_function(X), atol=1e-2)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_best_is_one_model(kernel, backend):
    X, y = rows()
    model = co.CoupledSVCCV(**GRID, kernel=kernel, combine="best", tol=1e-8).fit(X, y)
    best = {"C": model.C_, "gamma": model.gamma_, "kernel": model.kernel_}
    alone = co.CoupledSVC(**best, tol=1e-8).fit(X, y)
    assert sorted(model.cv_results_["weight"].values.ravel()) == [0, 0, 0, 1]
    assert_allclose(model.predict_proba(X), alone.predict_proba(X), atol=1e-5)


def test_the_weights_are_the_optimum():
    random = np.random.default_rng(0)
    y = random.integers(3, size=200)
    skill = np.array([2, 1, 0.5, -1])[:, None, None]
    log_p = log_softmax(skill * np.eye(3)[y] + random.normal(size=(4, 200, 3)), axis=2)
    held_out = OutOfFold(np.empty((200, 0)), y, np.ones(200), np.arange(200))
    loss = SmoothedLogLoss(held_out, 3)

    def objective(w):
        stacked = log_softmax(np.tensordot(w, log_p, 1), axis=1)
        return 5 * w @ w - np.vdot(loss.target.T, stacked)

    expected = optimize.minimize(objective, np.ones(4), bounds=[(0, None)] * 4).x
    weights = fit_stack(held_out, log_p)
    assert_allclose(weights, expected, atol=1e-4)
    assert weights[3] == 0


def test_a_kernel_without_gamma_is_tried_once_for_each_C():
    X, y = rows()
    gamma = 1 / X.var(axis=0).sum()
    expected = co.CoupledSVCCV(Cs=(1, 20), gammas=[1], tol=1e-8).fit(X, y)
    for kernel, given in [
        ("precomputed", rbf_kernel(X, gamma=gamma)),
        (lambda a, b: rbf_kernel(a, b, gamma=gamma), X),
    ]:
        model = co.CoupledSVCCV(Cs=(20, 1), kernel=kernel, tol=1e-8).fit(given, y)
        assert dict(model.cv_results_.sizes) == {"C": 2, "gamma": 1}
        assert_allclose(
            model.predict_proba(given), expected.predict_proba(X), atol=1e-4
        )


def test_frames_weightless_classes_progress_and_pickles(capsys):
    X, y = rows()
    frame, labels = pd.DataFrame(X, columns=list("abcdef")), np.array(list("xyz"))[y]
    model = co.CoupledSVCCV(**GRID, verbose=1).fit(frame, labels, labels != "y")
    assert "4/4" in capsys.readouterr().err
    p = pickle.loads(pickle.dumps(model)).predict_proba(frame)
    assert_array_equal(p, model.predict_proba(frame))
    kept = co.CoupledSVCCV(**GRID).fit(frame[y != 1], labels[y != 1])
    assert_allclose(p[:, [0, 2]], kept.predict_proba(frame), atol=1e-9)


def test_one_row_a_class_takes_the_default_setting():
    with pytest.warns(UserWarning, match="not calibrated"):
        model = co.CoupledSVCCV().fit(np.eye(3), [0, 1, 2])
    assert model.C_ == 1
    assert_array_equal(model.predict(np.eye(3)), [0, 1, 2])


@pytest.mark.parametrize(
    "bad",
    [
        {"Cs": 10},
        {"Cs": []},
        {"Cs": [0]},
        {"gammas": ["scale"]},
        {"combine": 1},
        {"kernel": ("rbf", "linear")},
    ],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        co.CoupledSVCCV(**bad).fit(*rows())

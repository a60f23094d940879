"""CoupledSVC against SVC, and its own promises."""

import pickle
import pickletools
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import (
    load_digits,
    load_iris,
    make_classification,
)
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import couplingopt as co


def problem(n_classes=4, n_features=8, n_samples=160):
    return make_classification(
        n_samples,
        n_features,
        n_informative=5,
        n_classes=n_classes,
        class_sep=2,
        random_state=0,
    )


def as_array(values):
    return values.toarray() if sparse.issparse(values) else values


def gaussian(A, B):
    return rbf_kernel(A, B, gamma=0.05)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("form", ["dense", "wide", "sparse", "very sparse"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gamma": "auto", "class_weight": "balanced", "C": 3},
        {"kernel": "linear", "class_weight": {0: 2}},
        {"kernel": "poly", "degree": 2, "coef0": 1.0},
        {"kernel": "sigmoid", "gamma": 0.01, "coef0": -0.2},
        {"kernel": gaussian},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_machines_are_those_of_svc(settings, form, n_classes):
    X, y = problem(n_classes, n_features=60 if form == "wide" else 8)
    if form == "very sparse":
        X = np.c_[X, np.zeros((len(X), 100))]
    if "sparse" in form:
        X = sparse.csr_array(X)
    model = co.CoupledSVC(cv=2, **settings).fit(X, y)
    svc = SVC(decision_function_shape="ovo", **settings).fit(X, y)

    names = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_"]
    names += ["class_weight_", "n_iter_", "fit_status_", "shape_fit_"]
    assert hasattr(model, "coef_") == hasattr(svc, "coef_")
    for name in names + ["coef_"] * hasattr(svc, "coef_"):
        ours, theirs = getattr(model, name), getattr(svc, name)
        assert sparse.issparse(ours) == sparse.issparse(theirs)
        assert_allclose(as_array(ours), as_array(theirs), atol=1e-9, err_msg=name)
    expected = svc.decision_function(X)
    expected = -expected[:, None] if n_classes == 2 else expected
    assert_allclose(model.pairwise_decision_function(X), expected, atol=1e-9)
    assert_allclose(model.pairwise_decision_function(as_array(X)), expected, atol=1e-9)


@given(
    sizes=st.lists(st.integers(2, 9), min_size=3, max_size=11),
    n_features=st.integers(1, 6),
    n_rows=st.integers(1, 19),
)
def test_gaussian_scores_are_those_of_svc_at_any_shape(sizes, n_features, n_rows):
    random = np.random.default_rng(0)
    y = np.repeat(np.arange(len(sizes)), sizes)
    X, new = np.split(random.normal(size=(len(y) + n_rows, n_features)), [len(y)])
    model = co.CoupledSVC(calibration="sigmoid", cv=2).fit(X, y)
    expected = SVC(decision_function_shape="ovo").fit(X, y).decision_function(new)
    assert_allclose(model.pairwise_decision_function(new), expected, atol=1e-12)


@pytest.mark.parametrize("n_features", [8, 40], ids=["own kernel", "shared kernel"])
def test_every_way_to_give_a_kernel_agrees(n_features):
    X, y = problem(n_features=n_features)
    weight = np.arange(len(y)) % 3
    new = X[:30] + 0.1

    def fit(X, **settings):
        return co.CoupledSVC(tol=1e-8, **settings).fit(X, y, sample_weight=weight)

    expected = fit(X, gamma=0.05).predict_proba(new)
    for p in (
        fit(X, kernel=gaussian).predict_proba(new),
        fit(X, gamma=0.05, cache_size=0.01).predict_proba(new),
        fit(sparse.coo_matrix(X), gamma=0.05).predict_proba(sparse.csc_matrix(new)),
        fit(gaussian(X, X), kernel="precomputed").predict_proba(gaussian(new, X)),
    ):
        assert_allclose(p, expected, atol=1e-5)


def test_precomputed_kernel_in_cross_validation():
    X, y = problem()
    scores = [
        cross_val_score(model, inputs, y, scoring="neg_log_loss", cv=2)
        for model, inputs in [
            (co.CoupledSVC(gamma=0.05), X),
            (co.CoupledSVC(kernel="precomputed"), gaussian(X, X)),
        ]
    ]
    assert_allclose(*scores, atol=1e-3)


def test_callable_kernel_on_text():
    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    words = ["aab", "aba", "baa", "ab", "xxy", "xyx", "yxx", "xy"]
    model = co.CoupledSVC(kernel=shared_letters).fit(words, [0] * 4 + [1] * 4)
    assert_array_equal(model.predict(["bba", "yyx"]), [0, 1])


def test_support_points_at_the_users_rows_despite_zero_weights():
    X, y = problem()
    weight = np.arange(len(y)) % 2
    model = co.CoupledSVC().fit(X, y, sample_weight=weight)
    assert_array_equal(X[model.support_], model.support_vectors_)
    assert weight[model.support_].all()


@pytest.mark.parametrize("n_features", [8, 60])
def test_a_large_offset_costs_no_accuracy(n_features):
    X, y = problem(n_features=n_features)
    X = X + 1e5
    model = co.CoupledSVC(gamma=0.05).fit(X, y)
    svc = SVC(gamma=0.05, decision_function_shape="ovo").fit(X, y)
    scores = model.pairwise_decision_function(X)
    assert_allclose(scores, svc.decision_function(X), atol=1e-8)


def test_sigmoid_follows_libsvm_and_the_default_beats_it():
    if "probability" not in SVC().get_params():
        pytest.skip("this scikit-learn has no SVC(probability=True)")
    X, y = load_digits(return_X_y=True)
    train, test = slice(0, 1600, 2), slice(1, 1600, 2)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        libsvm = SVC(probability=True, random_state=0).fit(X[train], y[train])
    reference = libsvm.predict_proba(X[test])

    def predict(calibration):
        model = co.CoupledSVC(calibration=calibration).fit(X[train], y[train])
        return model.predict_proba(X[test])

    assert np.abs(predict("sigmoid") - reference).mean() < 2e-3
    for calibration in ("temperature", "joint", "auto"):
        ratio = log_loss(y[test], predict(calibration)) / log_loss(y[test], reference)
        assert ratio < 0.7


@pytest.mark.parametrize("calibration", ["auto", "sigmoid", "temperature", "joint"])
def test_couple_describes_the_prediction(calibration, tmp_path):
    X, y = problem()
    frame = pd.DataFrame(X, index=np.arange(len(X)) + 100).add_prefix("x")
    names = np.array(["pear", "a/b", "fig", "Fig"])[y]
    model = co.CoupledSVC(calibration=calibration).fit(frame, names)
    result = model.couple(frame)

    assert_array_equal(result.probability, model.predict_proba(frame))
    assert_array_equal(result.label, model.classes_)
    assert_array_equal(result.sample, frame.index)
    direct = co.couple(model.predict_binary(frame), model.code_, rule=model.rule_)
    assert set(result.data_vars) == {*direct.data_vars, "coupled_probability"}
    assert_allclose(result.coupled_probability, direct.probability, atol=1e-10)
    assert_allclose(result.loss, direct.loss, atol=1e-10)
    assert result.converged.all()
    if calibration != "auto":
        tempered = result.coupled_probability ** (1 / model.temperature_)
        assert_allclose(result.probability, tempered / tempered.sum("label"))
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)


@pytest.mark.parametrize("rule", ["kl", "markov", "pkpd", "log_odds", "vote"])
def test_other_rules_give_useful_positive_probabilities(rule):
    X, y = problem()
    p = co.CoupledSVC(rule=rule).fit(X[:100], y[:100]).predict_proba(X[100:])
    assert p.min() > 0
    assert log_loss(y[100:], p) < 0.7 * np.log(4)


def test_two_classes_keep_the_ranking_of_the_machine():
    X, y = make_classification(200, flip_y=0.5, random_state=0)
    model = co.CoupledSVC().fit(X, y)
    order = model.pairwise_decision_function(X)[:, 0].argsort()
    assert (np.diff(model.predict_proba(X)[order, 0]) >= 0).all()


@pytest.mark.parametrize(
    "as_labels",
    [
        lambda y: y == 1,
        lambda y: 2.0 * y - 3,
        lambda y: pd.Series(y).astype(str),
        lambda y: pd.Categorical.from_codes(y, ["z", "rest", "a+b", "a"]),
        lambda y: pd.Series(y, dtype="Int64"),
    ],
    ids=["bool", "float", "text", "categorical", "nullable"],
)
def test_labels_of_any_type_come_back_as_given(as_labels):
    X, y = problem()
    labels = as_labels(y)
    model = co.CoupledSVC(cv=2).fit(X, labels)
    assert model.score(X, labels) > 0.9
    assert_array_equal(model.couple(X).probability.idxmax("label"), model.predict(X))


def test_pickles_name_no_private_module():
    X, y = problem()
    model = co.CoupledSVC(rule=co.AlphaDivergence(-1.0)).fit(X, y)
    stored = pickle.dumps(model)
    texts = [arg for _, arg, _ in pickletools.genops(stored) if isinstance(arg, str)]
    assert not [text for text in texts if text.startswith("couplingopt.")]
    assert_array_equal(pickle.loads(stored).predict_proba(X), model.predict_proba(X))


def test_fit_leaves_inputs_and_global_random_state_alone():
    X, y = problem()
    unsorted = sparse.csr_array(X)[:, ::-1]
    indices = unsorted.indices.copy()
    before = np.random.get_state()[1:3]  # noqa: NPY002
    co.CoupledSVC().fit(unsorted, y).predict(unsorted)
    assert_array_equal(unsorted.indices, indices)
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"calibration": None}, "no probabilities of its own"),
        ({"calibration": "isotonic"}, "calibration must be"),
        ({"calibration": "joint", "rule": "vote"}, "has no gradient"),
        ({"rule": "normalize"}, "normalize"),
        ({"cv": 1}, "at least 2"),
        ({"cv": []}, "no splits"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "row 2 in both parts"),
        ({"cv": [([0, 1], [1000])]}, "does not index"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": "cubic"}, "'kernel' parameter"),
        ({"gamma": "big"}, "'gamma' parameter"),
        ({"class_weight": {0: -1}}, "not negative"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        co.CoupledSVC(**settings).fit(*problem())


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"sample_weight": np.r_[1, -1, np.ones(158)]}, "row 1 has -1"),
        ({"sample_weight": np.r_[np.nan, np.ones(159)]}, "row 0 has nan"),
        ({"groups": np.zeros(160)}, "single group"),
        ({"groups": np.arange(3)}, "one group a row"),
        ({"groups": [None, *range(159)]}, "missing on row 0"),
    ],
)
def test_bad_metadata_is_named(metadata, message):
    with pytest.raises(ValueError, match=message):
        co.CoupledSVC().fit(*problem(), **metadata)


@given(
    sizes=st.lists(st.integers(1, 12), min_size=2, max_size=5),
    spread=st.sampled_from([0.0, 1e-9, 0.3, 30.0]),
    kernel=st.sampled_from(["rbf", "linear"]),
    calibration=st.sampled_from(["auto", "sigmoid", "temperature", "joint"]),
    distance=st.sampled_from([0.0, 1.0]),
)
@pytest.mark.filterwarnings("ignore:The probabilities are not calibrated")
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_any_small_data_gives_a_distribution(
    sizes, spread, kernel, calibration, distance
):
    y = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(0).normal(size=(len(y), 2))
    X = distance * y[:, None] + spread * noise
    model = co.CoupledSVC(kernel=kernel, calibration=calibration).fit(X, y)
    new = np.r_[X, 1e6 * noise]
    p = model.predict_proba(new)
    assert (p > 0).all()
    assert_allclose(p.sum(axis=1), 1)
    assert_array_equal(model.predict(new), p.argmax(axis=1))
    assert (model.sigmoid_slope_ > 0).all()
    assert model.temperature_ > 0


@pytest.mark.parametrize("layout", ["narrow", "dense", "sparse", "very sparse"])
@pytest.mark.parametrize("extreme", ["sentinel", "timestamps"])
def test_rbf_scores_survive_values_far_from_the_rest(layout, extreme):
    X, y = load_iris(return_X_y=True)
    shape = len(X), 1 if layout == "narrow" else 60
    rows = np.c_[X, np.full(shape, float(layout != "very sparse"))]
    if extreme == "sentinel":
        rows[-1, :4] = 999_999_999
    else:
        rows[:, -1] = 1e6 * (np.arange(len(X)) % 2)
    rows = sparse.csr_array(rows) if "sparse" in layout else rows
    svc = SVC(gamma=1, decision_function_shape="ovo").fit(rows, y)
    scores = co.CoupledSVC(gamma=1).fit(rows, y).pairwise_decision_function(rows)
    assert_allclose(scores, svc.decision_function(rows), rtol=0, atol=1e-9)

"""Small inputs on which other tools' multi-class probabilities go wrong."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import SVC, LinearSVC

import couplingopt as co

CENTRES = np.array([[0.0, 0.0], [10.0, 0.0], [0.0, 10.0], [10.0, 10.0]])
MODELS = {
    "svc": co.CoupledSVC,
    "svc-sigmoid": lambda **kw: co.CoupledSVC(calibration="sigmoid", **kw),
    "svc-temperature": lambda **kw: co.CoupledSVC(calibration="temperature", **kw),
    "svc-joint": lambda **kw: co.CoupledSVC(calibration="joint", **kw),
    "logistic-ovo": lambda **kw: co.CouplingClassifier(LogisticRegression(), **kw),
    "svm-ovr": lambda **kw: co.CouplingClassifier(SVC(), code="ovr", **kw),
}


@pytest.fixture(params=MODELS)
def make(request):
    return MODELS[request.param]


def clusters(sizes, spread=0.5, seed=0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return CENTRES[y] + spread * np.random.default_rng(seed).normal(size=(len(y), 2)), y


def test_predict_never_disagrees_and_class_weights_move_the_probabilities(make):
    X, y = clusters([120, 60, 20, 10], spread=8)
    balanced = make(class_weight="balanced").fit(X, y)
    p = balanced.predict_proba(X)
    assert_array_equal(balanced.predict(X), p.argmax(axis=1))
    assert_array_equal(balanced.decision_function(X).argmax(axis=1), p.argmax(axis=1))
    assert p[:, 3].mean() > 2 * make().fit(X, y).predict_proba(X)[:, 3].mean()


@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.parametrize("seed", [0, 1])
def test_own_class_wins_in_tiny_clusters(make, size, seed):
    model = make().fit(*clusters([size] * 3, seed=seed))
    assert_array_equal(model.predict(CENTRES[:3]), [0, 1, 2])


def test_own_class_wins_with_one_row_each(make):
    with pytest.warns(UserWarning, match="not calibrated"):
        model = make().fit(*clusters([1, 1, 1]))
    assert_array_equal(model.predict(CENTRES[:3]), [0, 1, 2])


@pytest.mark.parametrize("rare", [3, 1])
def test_classes_rarer_than_the_folds(make, rare):
    X, y = clusters([40, 40, rare])
    p = make(cv=5).fit(X, y).predict_proba(CENTRES[:3])
    assert p.shape == (3, 3)
    assert p.min() > 1e-12
    assert_array_equal(p[:2].argmax(axis=1), [0, 1])
    assert p[2, 2] > 0.2


def test_folds_that_each_lack_a_class(make):
    with pytest.warns(UserWarning, match="cv that mixes the classes"):
        model = make(cv=KFold(3)).fit(*clusters([30, 30, 30]))
    assert_array_equal(model.predict(CENTRES[:3]), [0, 1, 2])


@pytest.mark.parametrize("n_folds", [4, 5])
def test_sorted_rows_in_unshuffled_folds(make, n_folds):
    model = make(cv=KFold(n_folds)).fit(*clusters([30, 30, 30]))
    assert_array_equal(model.predict(CENTRES[:3]), [0, 1, 2])


def test_groups_alone_stop_near_copies_from_leaking(make):
    random = np.random.default_rng(0)
    subject = np.repeat(np.arange(60), 5)
    X = random.normal(size=(60, 20))[subject] + 0.01 * random.normal(size=(300, 20))
    y = random.integers(3, size=60)[subject]
    new_X, new_y = random.normal(size=(600, 20)), random.integers(3, size=600)
    grouped = log_loss(new_y, make().fit(X, y, groups=subject).predict_proba(new_X))
    assert grouped < 1.3
    assert log_loss(new_y, make().fit(X, y).predict_proba(new_X)) > grouped


@pytest.mark.parametrize("scale", [1e-3, 1])
def test_weights_set_the_prior_when_features_are_useless(make, scale):
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.arange(600) % 3
    model = make().fit(X, y, sample_weight=scale * np.where(y == 0, 9.0, 1.0))
    assert_allclose(model.predict_proba(X).mean(axis=0), np.r_[9, 1, 1] / 11, atol=0.03)


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_of_weight_zero_is_as_good_as_dropped(make, absent):
    X, y = clusters([30, 30, 30], spread=4)
    kept = y != absent
    model = make().fit(X, y, sample_weight=1.0 * kept)
    p = model.predict_proba(X)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert p[:, absent].max() < 1e-12
    expected = make().fit(X[kept], y[kept]).predict_proba(X)
    assert_allclose(np.delete(p, absent, axis=1), expected, atol=1e-9)
    assert_array_equal(model.couple(X).probability, p)
    assert_allclose(make(class_weight={absent: 0}).fit(X, y).predict_proba(X), p)


def test_grid_search_on_log_loss_over_codes():
    search = GridSearchCV(
        co.CouplingClassifier(LinearSVC(), cv=2, random_state=0),
        {"code": ["ovo", "ovr", "dense", "sparse"]},
        scoring="neg_log_loss",
        cv=2,
    ).fit(*clusters([20] * 4, spread=3))
    assert (search.cv_results_["mean_test_score"] > -np.log(4)).all()


@pytest.mark.parametrize("kind", ["dense", "sparse"])
@pytest.mark.parametrize("seed", range(10))
def test_random_codes_have_no_twins_and_no_one_sided_rows(kind, seed):
    model = co.CouplingClassifier(
        LogisticRegression(), code=kind, calibration=None, random_state=seed
    )
    matrix = model.fit(*clusters([4, 4, 4])).code_.matrix
    assert len(np.unique(matrix.T, axis=0)) == 3
    assert (matrix.max(axis=1) == 1).all()
    assert (matrix.min(axis=1) == -1).all()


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


def test_two_classes_keep_the_conventions(make):
    X, y = clusters([30, 30])
    model = make().fit(X, np.array(["first", "second"])[y])
    at = CENTRES[:2]
    assert_array_equal(model.predict(at), ["first", "second"])
    assert_array_equal(np.sign(model.pairwise_decision_function(at)[:, 0]), [1, -1])
    assert_array_equal(model.predict_binary(at)[:, 0] > 0.5, [True, False])
    assert model.couple(at).probability.shape == (2, 2)
    p = model.predict_proba(at)
    assert_allclose(model.decision_function(at), np.log(p[:, 1] / p[:, 0]))

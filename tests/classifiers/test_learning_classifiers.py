"""What both learners owe their users as scikit-learn classifiers."""

import pickle
import pickletools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.datasets import load_iris, make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import couplingopt as co

MODELS = {
    "logistic": co.JointCouplingClassifier(),
    "kernel": co.JointCouplingClassifier(kernel="rbf"),
    "pairs": co.JointCouplingClassifier(code="ovo", rule="quadratic"),
    "votes": co.VotingFeaturesClassifier(),
    "soft": co.VotingFeaturesClassifier(LogisticRegression(), features="soft"),
}
CENTRES = np.array([[0.0, 0.0], [10.0, 0.0], [0.0, 10.0]])


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param])


def blobs(sizes, spread):
    return make_blobs(
        sizes, centers=CENTRES, cluster_std=spread, shuffle=False, random_state=0
    )


def folds_cannot_repeat_rows(estimator):
    if isinstance(estimator, co.JointCouplingClassifier):
        return {}
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": "SVC fails it too"
        for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore:The classes .* could not be held out")
@parametrize_with_checks(
    [MODELS["logistic"], co.VotingFeaturesClassifier(cv=2)],
    expected_failed_checks=folds_cannot_repeat_rows,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_balanced_weights_move_the_probabilities_and_predict_follows(model):
    y = np.repeat(np.arange(4), [120, 60, 20, 10])
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + 0.7 * y[:, None]
    plain = model.fit(X, y).predict_proba(X)
    balanced = model.set_params(class_weight="balanced").fit(X, y).predict_proba(X)
    assert_array_equal(model.predict(X), balanced.argmax(axis=1))
    assert balanced[:, 3].mean() > 1.5 * plain[:, 3].mean()


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_the_own_class_wins_with_very_few_rows(model, size):
    model.fit(*blobs([size] * 3, 0.3))
    assert_array_equal(model.predict(CENTRES), [0, 1, 2])


@pytest.mark.parametrize("rare", [1, 3])
def test_a_rare_class_keeps_a_positive_probability(model, rare):
    X, y = blobs([40, 40, rare], 1.0)
    probability = model.fit(X, y).predict_proba(X)
    assert (probability > 0).all()
    assert probability[y == 2, 2].mean() > probability[y != 2, 2].mean()


def test_weights_set_the_probabilities_when_features_are_useless(model):
    X, y = np.random.default_rng(0).normal(size=(450, 2)), np.arange(450) % 3
    model.fit(X, y, sample_weight=np.where(y == 0, 9, 1))
    assert_allclose(model.predict_proba(X).mean(axis=0), np.r_[9, 1, 1] / 11, atol=0.03)


@pytest.mark.parametrize("name", ["logistic", "kernel", "votes"])
@pytest.mark.parametrize(
    "weight",
    [
        np.r_[np.full(25, 1e4), np.ones(50)],
        np.r_[np.ones(30), 1e6, np.ones(44)],
        np.exp(3 * np.random.default_rng(0).normal(size=75)),
        np.arange(75) % 4,
    ],
    ids=["class", "row", "lognormal", "zeros"],
)
def test_with_wild_weights_a_chosen_penalty_keeps_classes_apart(name, weight):
    X, y = load_iris(return_X_y=True)
    model = clone(MODELS[name]).set_params(penalty="auto").fit(X[::2], y[::2], weight)
    assert model.score(X[1::2], y[1::2]) > 0.85
    assert log_loss(y[1::2], model.predict_proba(X[1::2])) < 0.5


def test_a_class_of_weight_zero_is_as_if_dropped(model):
    X, y = blobs([30] * 3, 4.0)
    probability = model.fit(X, y, sample_weight=y != 1).predict_proba(X)
    dropped = clone(model).fit(X[y != 1], y[y != 1]).predict_proba(X)
    assert probability[:, 1].max() < 1e-12
    assert_allclose(probability[:, [0, 2]], dropped, atol=1e-6)


def test_two_text_classes_keep_the_conventions(model):
    X, y = blobs([30, 30, 0], 1.0)
    table = pd.DataFrame(X, columns=["east", "north"])
    model.fit(table, np.array(["fig", "pear"])[y])
    assert list(model.feature_names_in_) == ["east", "north"]
    assert_array_equal(model.predict(table) == "pear", y == 1)
    assert_array_equal(model.decision_function(table) > 0, y == 1)
    assert_array_equal(model.pairwise_decision_function(table)[:, 0] > 0, y == 0)


def test_a_polars_frame_is_read_as_its_array(model):
    X, y = blobs([20] * 3, 4.0)
    frame = pl.DataFrame({"east": X[:, 0], "north": X[:, 1]})
    expected = clone(model).fit(X, y).predict_proba(X)
    model.fit(frame.lazy(), pl.Series(y))
    assert_allclose(model.predict_proba(frame), expected, atol=1e-6)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame.select("north", "east"))


def test_grid_search_on_log_loss_is_finite(model):
    search = GridSearchCV(
        model, {"penalty": [1e-3, 10.0]}, scoring="neg_log_loss", cv=2
    )
    search.fit(*blobs([20] * 3, 2.0))
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.best_params_ == {"penalty": 1e-3}


def test_fits_in_threads_equal_the_serial_fit(model):
    X, y = blobs([20] * 3, 4.0)

    def probabilities(_):
        return clone(model).set_params(random_state=1).fit(X, y).predict_proba(X)

    with ThreadPoolExecutor(2) as pool:
        for threaded in pool.map(probabilities, range(2)):
            assert_array_equal(threaded, probabilities(None))


def test_pickles_name_nothing_private(model):
    X, y = blobs([20] * 3, 4.0)
    stored = pickle.dumps(model.fit(X, y))
    texts = [text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)]
    assert not [text for text in texts if text.startswith("couplingopt.")]
    assert_array_equal(pickle.loads(stored).predict_proba(X), model.predict_proba(X))

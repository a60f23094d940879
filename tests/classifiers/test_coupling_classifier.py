"""CouplingClassifier with many base models, codes, folds and kinds of metadata."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from classifier_cases import clusters
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    RidgeClassifier,
)
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import couplingopt as co

ALL_X, ALL_Y = make_blobs(520, centers=4, cluster_std=1.5, random_state=2)
X, y, NEW_X, NEW_Y = ALL_X[:120], ALL_Y[:120], ALL_X[120:], ALL_Y[120:]


class Spy(GaussianNB):
    """Records what it is trained on and asked about; column 0 is the row number."""

    fits: ClassVar = []
    overlaps: ClassVar = []

    def fit(self, X, y, sample_weight=None):
        self.rows_ = X[:, 0].round().astype(int)
        self.fits.append((self.rows_, sample_weight))
        return super().fit(X[:, 1:], y, sample_weight)

    def predict_proba(self, X):
        self.overlaps.append((self.rows_, X[:, 0].round().astype(int)))
        return super().predict_proba(X[:, 1:])


@pytest.fixture
def numbered():
    Spy.fits.clear()
    Spy.overlaps.clear()
    return np.c_[np.arange(len(X)), X]


def assert_useful(model, new=NEW_X):
    p = model.predict_proba(new)
    assert p.min() > 0
    assert log_loss(NEW_Y, p) < 0.5 * np.log(4)


@pytest.mark.parametrize("code", ["ovo", "ovr", "exhaustive", "dense", "sparse"])
@pytest.mark.parametrize("calibration", ["auto", "sigmoid", "joint", None])
def test_every_code_and_calibration(code, calibration):
    model = co.CouplingClassifier(
        GaussianNB(), code=code, calibration=calibration, cv=3, random_state=0
    ).fit(X, y)
    assert_useful(model)
    result = model.couple(NEW_X)
    assert (result.status != co.Status.LOCAL).all()
    assert result.converged.all()


@pytest.mark.parametrize(
    "base",
    [LinearSVC(), RidgeClassifier(), KNeighborsClassifier(), DecisionTreeClassifier()],
    ids=lambda base: type(base).__name__,
)
def test_base_models_with_any_kind_of_score(base):
    assert_useful(co.CouplingClassifier(base, random_state=0).fit(X, y))


@pytest.mark.parametrize("rule", ["kl", "quadratic", "vote", co.AlphaDivergence(-1.0)])
def test_a_boundary_optimum_leaves_every_class_some_probability(rule):
    model = co.CouplingClassifier(
        LogisticRegression(), code="exhaustive", rule=rule, calibration="sigmoid", cv=2
    )
    assert model.fit(X, y).predict_proba(NEW_X).min() > 1e-5


def test_uncalibrated_one_vs_rest_is_scikit_learns():
    model = co.CouplingClassifier(
        LogisticRegression(), code="ovr", rule="normalize", calibration=None
    )
    expected = OneVsRestClassifier(LogisticRegression()).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-12)


def test_wrapping_an_svm_gives_coupled_svc_on_features_or_a_kernel():
    expected = co.CoupledSVC(gamma=0.1, tol=1e-8).fit(X, y).predict_proba(NEW_X)
    model = co.CouplingClassifier(SVC(gamma=0.1, tol=1e-8)).fit(X, y)
    assert_allclose(model.predict_proba(NEW_X), expected, atol=1e-5)
    model = co.CouplingClassifier(SVC(kernel="precomputed", tol=1e-8))
    model.fit(rbf_kernel(X, gamma=0.1), y)
    p = model.predict_proba(rbf_kernel(NEW_X, X, gamma=0.1))
    assert_allclose(p, expected, atol=1e-5)


def test_a_code_is_matched_to_the_classes_by_label():
    names = np.array(["pear", "apple", "fig", "lime"])
    model = co.CouplingClassifier(GaussianNB(), code=co.Code.one_vs_one(names))
    expected = co.CouplingClassifier(GaussianNB()).fit(X, names[y]).predict_proba(X)
    assert_allclose(model.fit(X, names[y]).predict_proba(X), expected, atol=1e-5)
    assert model.predict_binary(X).sel(classifier="pear/apple")[y == 0].mean() > 0.8


def test_a_given_code_loses_the_class_that_has_no_weight():
    model = co.CouplingClassifier(GaussianNB(), code=co.Code.one_vs_one(4))
    model.fit(X, y, sample_weight=y != 1)
    assert model.code_.names == ("0/2", "0/3", "2/3")


def test_frames_text_and_missing_values_reach_the_base_model():
    frame = pd.DataFrame({"size": X[:, 0], "colour": np.array([*"rgby"])[y]})
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["colour"])
    )
    model = co.CouplingClassifier(make_pipeline(encode, LinearSVC()), cv=2)
    assert model.fit(frame, y).score(frame, y) == 1
    assert_array_equal(model.feature_names_in_, ["size", "colour"])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["colour", "size"]])

    texts = [f"a {word} thing" for word in np.array(["red", "tan", "sky", "ash"])[y]]
    model = co.CouplingClassifier(make_pipeline(CountVectorizer(), MultinomialNB()))
    assert_array_equal(model.fit(texts, y).predict(["so tan", "sky high"]), [1, 2])

    holes = np.where(y[:, None] == 0, np.nan, X)
    base = HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=3)
    model = co.CouplingClassifier(base, code="ovr", cv=2).fit(holes, y)
    assert model.predict([[np.nan, np.nan]]) == [0]


@pytest.mark.parametrize(
    "cv",
    [
        3,
        RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        ShuffleSplit(3, test_size=0.4, random_state=0),
        TimeSeriesSplit(3),
        [(np.arange(120) < 60, np.arange(120) >= 60)],
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_calibration_sees_out_of_fold_scores_only(cv, numbered):
    model = co.CouplingClassifier(Spy(), cv=cv).fit(numbered, y)
    assert Spy.overlaps
    assert not any(np.intersect1d(*pair).size for pair in Spy.overlaps)
    assert_useful(model, np.c_[np.zeros(len(NEW_X)), NEW_X])


def test_repeating_the_folds_adds_no_confidence():
    splits = list(StratifiedKFold(3).split(X, y))
    once, thrice = (
        co.CouplingClassifier(GaussianNB(), cv=cv).fit(X, y).predict_proba(X)
        for cv in (splits, 3 * splits)
    )
    assert_allclose(once, thrice, atol=1e-6)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [4, GroupKFold(3)], ids=["integer", "splitter"])
@pytest.mark.parametrize(
    "wrap", [lambda spy: spy, make_pipeline], ids=["bare", "piped"]
)
def test_weights_and_groups_reach_the_models_and_folds(routing, cv, wrap, numbered):
    weight, groups = 1 + np.arange(120) % 3, np.arange(120) // 6
    model = co.CouplingClassifier(wrap(Spy()), cv=cv, class_weight={2: 5})
    with config_context(enable_metadata_routing=routing):
        model.fit(numbered, y, sample_weight=weight, groups=groups)
    assert Spy.overlaps
    for rows, seen in Spy.fits:
        assert_array_equal(seen, (weight * np.where(y == 2, 5, 1))[rows])
    for trained, scored in Spy.overlaps:
        assert not np.intersect1d(groups[trained], groups[scored]).size


def test_routing_delivers_groups_through_an_outer_cross_validation(numbered):
    groups = np.arange(120) // 6
    with config_context(enable_metadata_routing=True):
        model = co.CouplingClassifier(Spy(), cv=2)
        cross_validate(model, numbered, y, cv=GroupKFold(2), params={"groups": groups})
    assert Spy.overlaps
    for trained, scored in Spy.overlaps:
        assert not np.intersect1d(groups[trained], groups[scored]).size


@pytest.mark.parametrize("wanted", [True, False])
def test_routing_requests_are_followed(wanted, numbered):
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler(with_mean=False, with_std=False)
        base = make_pipeline(
            scaler.set_fit_request(sample_weight=False),
            Spy().set_fit_request(sample_weight=wanted),
        )
        co.CouplingClassifier(base, cv=2).fit(numbered, y, sample_weight=1.0 + y)
    assert {seen is not None for _, seen in Spy.fits} == {wanted}


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_as_base_model_gets_groups_and_weights(routing, numbered):
    search = GridSearchCV(Spy(), {"var_smoothing": [1e-9]}, cv=GroupKFold(2))
    search.set_params(scoring=lambda *_, sample_weight=None: 0.0)
    with config_context(enable_metadata_routing=routing):
        co.CouplingClassifier(search, code="ovr", cv=2).fit(
            numbered, y, sample_weight=1.0 + y, groups=np.arange(120) // 6
        )
    assert Spy.fits
    for rows, seen in Spy.fits:
        assert_array_equal(seen, 1.0 + y[rows])


def test_weights_that_the_base_model_cannot_take_are_never_dropped_silently():
    model = co.CouplingClassifier(KNeighborsClassifier(), class_weight={0: 9})
    with pytest.warns(UserWarning, match="only the calibration"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="would have no effect"):
        model.set_params(calibration=None).fit(X, y)


@pytest.mark.parametrize(
    ("base", "settings", "message"),
    [
        (FrozenEstimator(LinearSVC()), {}, "Fit it before freezing it"),
        (GridSearchCV(FrozenEstimator(LinearSVC()), {}), {}, "cannot be refitted"),
        (LinearRegression(), {}, "neither decision_function nor predict_proba"),
        (LinearSVC(), {"calibration": None}, "has no predict_proba"),
        (LinearSVC(), {"code": "ovr", "rule": "pkpd"}, "pkpd"),
        (LinearSVC(), {"code": co.Code.one_vs_one(3)}, "labels"),
        (SVC(kernel="precomputed"), {}, "square"),
    ],
)
def test_unusable_settings_are_named(base, settings, message):
    with pytest.raises(ValueError, match=message):
        co.CouplingClassifier(base, **settings).fit(X, y)


def test_progress_bar_only_on_request(capsys):
    co.CouplingClassifier(GaussianNB(), cv=2).fit(X, y)
    assert capsys.readouterr() == ("", "")
    co.CouplingClassifier(GaussianNB(), cv=2, verbose=1).fit(X, y)
    assert "18/18" in capsys.readouterr().err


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

"""Training sets on which the folds must not be trusted too far."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import clone, svm
from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

import couplingopt as co
from couplingopt._calibration.copies import find_copies
from couplingopt._calibration.folds import make_folds
from couplingopt._calibration.training_set import read_training_set

pytestmark = pytest.mark.filterwarnings("ignore:.*`probability`:FutureWarning")

IRIS = train_test_split(*load_iris(return_X_y=True), test_size=0.5, random_state=0)
DIGITS, DIGIT = load_digits(return_X_y=True)
MODELS = {
    "drop-in": lambda **settings: co.SVC(probability=True, **settings),
    "coupled": co.CoupledSVC,
    "wrapped": lambda class_weight=None, **settings: co.CouplingClassifier(
        svm.SVC(**settings), class_weight=class_weight
    ),
}


@pytest.fixture(params=MODELS)
def make(request):
    return MODELS[request.param]


def peer(**settings):
    if "probability" not in svm.SVC().get_params():
        pytest.skip("this scikit-learn has no SVC(probability=True)")
    return svm.SVC(probability=True, random_state=0, **settings)


def loss(model, X, new_X, y, new_y, weight=None):
    p = model.fit(X, y, sample_weight=weight).predict_proba(new_X)
    return log_loss(new_y, p, labels=model.classes_)


def test_balanced_weights_keep_the_base_rate_only_in_the_drop_in():
    X, y = make_classification(1600, weights=[0.94], class_sep=0.3, random_state=0)
    X, new_X, y, _ = parts = train_test_split(X, y, test_size=0.5, random_state=0)
    drop_in = co.SVC(probability=True, class_weight="balanced")
    assert loss(drop_in, *parts) < 1.03 * loss(peer(class_weight="balanced"), *parts)
    assert drop_in.predict_proba(new_X)[:, 1].mean() == pytest.approx(0.06, abs=0.02)
    coupled = co.CoupledSVC(class_weight="balanced").fit(X, y)
    assert coupled.predict_proba(new_X)[:, 1].mean() > 0.3


@pytest.mark.parametrize("weight", [1e-6, 1e4, 1e12])
def test_separable_classes_stay_separable_under_any_class_weight(make, weight):
    X, new_X, y, new_y = IRIS
    model = make(class_weight={0: weight}).fit(X, y)
    right = model.predict_proba(new_X).argmax(axis=1) == new_y
    # The machines themselves ignore a class that is too light.
    assert right[(new_y > 0) | (weight > 1)].mean() > 0.9


def test_a_heavy_class_still_sets_the_prior_when_features_are_useless():
    X, y = np.random.default_rng(0).normal(size=(300, 2)), np.arange(300) % 3
    model = co.CouplingClassifier(LogisticRegression(), class_weight={0: 198})
    light = model.fit(X, y).predict_proba(X)[:, 1:].mean()
    assert light == pytest.approx(1 / 200, rel=0.5)


def test_one_heavy_row_does_not_drown_the_rest(make):
    weight = np.r_[1e6, np.ones(74)]
    assert loss(make(), *IRIS, weight) < 1.05 * loss(peer(), *IRIS, weight)


@pytest.mark.parametrize("seed", range(2))
def test_very_uneven_weights(make, seed):
    X, y = make_classification(
        900, n_informative=6, n_classes=3, class_sep=2.5, random_state=seed
    )
    parts = train_test_split(X, y, train_size=300, random_state=0)
    weight = np.exp(3 * np.random.default_rng(seed).normal(size=300))
    assert loss(make(), *parts, weight) < 1.05 * loss(peer(), *parts, weight)


def test_weights_that_single_out_many_rows_are_followed():
    # Four rows in five are mislabelled, and all but switched off.
    random = np.random.default_rng(0)
    y = np.arange(1000) % 2
    X = random.normal(size=(1000, 1)) + 3 * y[:, None]
    trusted = np.arange(1000) < 200
    noisy = np.where(trusted, y, random.permutation(y))
    model = co.CouplingClassifier(LogisticRegression())
    p = model.fit(X, noisy, np.where(trusted, 1, 1e-6)).predict_proba(X)
    alone = model.fit(X[:200], y[:200]).predict_proba(X)
    assert log_loss(y, p) < 1.05 * log_loss(y, alone)


def noisy_digits():
    random = np.random.default_rng(0)
    y = np.where(random.random(len(DIGIT)) < 0.3, random.permutation(DIGIT), DIGIT)
    return train_test_split(DIGITS, y, train_size=200, test_size=400, random_state=0)


@pytest.mark.parametrize("make", [MODELS["drop-in"], MODELS["coupled"]])
def test_copied_rows_add_no_confidence(make):
    X, new_X, y, new_y = noisy_digits()
    thrice = np.tile(X, (3, 1)), new_X, np.tile(y, 3), new_y
    copied = loss(make(C=100), *thrice)
    assert copied == pytest.approx(loss(make(C=100), X, new_X, y, new_y), rel=0.01)
    assert copied < loss(peer(C=100), *thrice)
    # Splits that the user gives are used as they are.
    given = StratifiedKFold(5, shuffle=True, random_state=0)
    assert loss(make(C=100, cv=given), *thrice) > 1.1 * copied


def test_oversampling_shapes_only_the_machines_of_the_drop_in():
    X, y = make_classification(1300, weights=[0.9], class_sep=0.5, random_state=0)
    X, new_X, y, new_y = train_test_split(X, y, train_size=300, random_state=0)
    extra = np.random.default_rng(0).choice(np.flatnonzero(y), 240)
    parts = np.r_[X, X[extra]], new_X, np.r_[y, y[extra]], new_y
    model = co.SVC(probability=True)
    assert loss(model, *parts) < 0.9 * loss(peer(), *parts)
    assert model.predict_proba(new_X)[:, 1].mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.ndarray.tolist,
        sparse.csc_array,
        rbf_kernel,
        lambda X: X[:, :2],
        lambda X: X.reshape(len(X), 2, -1),
        lambda X: np.where(X < -1, np.nan, X),
        lambda X: pd.DataFrame(X).assign(sign=np.where(X[:, 0] > 0, "up", None)),
        lambda X: [str(row) for row in X],
        lambda X: [[str(row[0])] * (1 + int(row[1] > 0)) for row in X],
        lambda X: [{"a": float(row[0])} for row in X],
    ],
)
def test_copies_are_found_in_any_container(form):
    random = np.random.default_rng(0)
    original = np.r_[np.arange(60), random.integers(20, size=60)]
    X = random.normal(size=(60, 6))[original]
    assert_array_equal(find_copies(form(X), original % 3), original)


def test_oversampling_shows_on_binary_features_too():
    X, y = make_classification(1000, n_informative=5, weights=[0.9], random_state=0)
    X, random = 1.0 * (X > 0), np.random.default_rng(0)
    rare = np.flatnonzero(y[:300])
    rows = np.r_[:300, random.choice(rare, 300 - 2 * len(rare))]
    data = X[rows], X[300:], y[rows], y[300:]
    assert loss(MODELS["drop-in"](C=10), *data) < 0.7 * loss(peer(C=10), *data)


@pytest.mark.parametrize("rate", [0.05, 0.1, 0.15, 0.2])
def test_a_class_of_fewer_values_than_another_is_not_taken_for_oversampled(rate):
    y = np.arange(600) % 2
    X = np.random.default_rng(0).random((600, 12)) < np.where(y, 0.5, rate)[:, None]
    assert find_copies(X, y) is None


@pytest.mark.parametrize(("n_items", "power"), [(90, 0.0), (300, 1.2)])
def test_items_that_recur_in_new_data_are_no_copies(n_items, power):
    random = np.random.default_rng(0)
    features = random.integers(100, size=(n_items, 5))
    popularity = np.arange(1.0, n_items + 1) ** -power
    item = random.choice(n_items, 1000, p=popularity / popularity.sum())
    X, y = features[item], item % 3
    data = X[:360], X[360:], y[:360], y[360:]
    assert loss(MODELS["drop-in"](C=1e3), *data) < 1.05 * loss(peer(C=1e3), *data)


def test_groups_that_share_a_copy_stay_in_one_fold():
    X = np.random.default_rng(0).normal(size=(120, 4))
    X[::6][:10] = X[::6][10:]
    groups = np.arange(120) // 6
    data = read_training_set(X, np.arange(120) % 2, groups=groups)
    folds = data.folds(5, 0, 1)
    assert len(folds) == 5
    for train, test in folds:
        assert not np.intersect1d(groups[train] % 10, groups[test] % 10).size


def category(random, n_rows, encode):
    level = random.integers(6, size=n_rows)
    y = np.where(
        random.random(n_rows) < 0.1, random.integers(3, size=n_rows), level % 3
    )
    return encode(level), y


def parity(random, n_rows, n_bits):
    bits = random.integers(2, size=(n_rows, n_bits))
    return 2.0 * bits - 1, bits.sum(axis=1) % 2


@pytest.mark.parametrize(
    ("draw", "form", "bound"),
    [
        (category, lambda level: np.eye(6)[level], 0.35),
        (category, lambda level: scale(level[:, None] * 1.0), 0.35),
        (category, lambda level: np.sin(np.outer(level, np.arange(9))), 0.35),
        (parity, 3, 0.05),
        (parity, 7, 0.1),
    ],
    ids=["one-hot", "ordinal", "embedded", "3 bits", "7 bits"],
)
def test_natural_repeats_are_not_taken_for_copies(draw, form, bound):
    X, y = draw(np.random.default_rng(0), 1200, form)
    assert find_copies(X[:600], y[:600]) is None
    model = co.CoupledSVC(C=10, gamma=2)
    assert loss(model, X[:600], X[600:], y[:600], y[600:]) < bound


@pytest.mark.parametrize("spread", [3, 5, 10, 30])
def test_scores_that_differ_by_rounding_are_no_evidence(make, spread):
    losses = []
    for seed in range(3):
        X = spread * np.random.default_rng(seed).normal(size=(408, 10))
        y = np.arange(408) % 4
        model = make(gamma="auto")
        losses.append(loss(model, X[:8], X[8:], y[:8], y[8:]))
        assert model.sigmoid_slope_.max() < 1e12
    assert np.mean(losses) < 1.1 * np.log(4)


def assert_as_accurate_as_the_votes(X, y, n_rows, n_draws, **settings):
    """Train on ``n_rows`` of each class, and test on 1,000 others."""
    gains = []
    for seed in range(n_draws):
        order = np.random.default_rng(seed).permutation(len(y))
        is_early = pd.Series(y[order]).groupby(y[order]).cumcount() < n_rows
        train, test = order[is_early], order[~is_early][:1000]
        ours, votes = (
            model(**settings).fit(X[train], y[train]).score(X[test], y[test])
            for model in (co.CoupledSVC, svm.SVC)
        )
        gains.append(ours - votes)
    assert np.mean(gains) > -0.01


@pytest.mark.parametrize("C", [1, 10])
def test_letter_with_two_rows_a_class(shared, C):
    table = pd.read_csv(shared / "data" / "letter.csv.gz", nrows=2000)
    X, y = scale(table.drop(columns="label")), table["label"].to_numpy(str)
    assert_as_accurate_as_the_votes(X, y, 2, 3, C=C)


def test_embeddings_of_a_hundred_classes_with_five_rows():
    random, y = np.random.default_rng(0), np.arange(1000) % 100
    X = random.normal(size=(100, 64))[y] + 1.9 * random.normal(size=(1000, 64))
    assert_as_accurate_as_the_votes(X, y, 5, 1, kernel="linear")


@pytest.mark.parametrize("code", ["ovo", "ovr"])
def test_any_base_model_keeps_its_accuracy_on_two_rows_a_class(code):
    train = np.concatenate([np.flatnonzero(k == DIGIT)[:2] for k in range(10)])
    model = co.CouplingClassifier(LogisticRegression(), code=code)
    calibrated, plain = (
        each.fit(DIGITS[train] / 16, DIGIT[train]).score(DIGITS / 16, DIGIT)
        for each in (model, clone(model).set_params(calibration=None))
    )
    assert calibrated > plain - 0.015


@pytest.mark.parametrize("sizes", [[10] * 300, [2] * 299 + [5000]])
def test_every_one_of_300_classes_gets_a_held_out_row(sizes):
    y = np.repeat(np.arange(300), sizes)
    folds = make_folds(5, None, y, None, 0, n_classifiers=300 * 299 // 2)
    scored = np.concatenate([test for _, test in folds])
    assert set(y[scored]) == set(y)
    assert len(scored) < 700


def test_wrapping_the_whole_pipeline_cures_a_leak_before_the_classifier():
    random, y = np.random.default_rng(0), np.arange(450) % 3
    liking = np.exp(0.5 * random.normal(size=(3, 300)))
    texts = [
        " ".join(f"w{word}" for word in random.choice(300, 25, p=p / p.sum()))
        for p in liking[y]
    ]
    words, base = TfidfVectorizer(ngram_range=(1, 2)), svm.SVC(kernel="linear")
    leaky, cured = (
        log_loss(y[150:], model.fit(texts[:150], y[:150]).predict_proba(texts[150:]))
        for model in (
            make_pipeline(words, co.CoupledSVC(kernel="linear")),
            co.CouplingClassifier(make_pipeline(words, base)),
        )
    )
    assert cured < 0.9 * leaky

"""Our trainer against LIBSVM, and against the optimality conditions themselves."""

import re
import signal
import threading
import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.svm import SVC
from tqdm import tqdm

import couplingopt as co
from couplingopt._calibration.folds import Fold
from couplingopt._calibration.training_set import read_training_set
from couplingopt._jit.backend import using
from couplingopt._svm.fitting import fit_grid, fit_pairwise_svm
from couplingopt._svm.kernels import check_rows

# With so small a cache, a pair of over 128 rows is solved by blocks.
TINY_CACHE = 0.05


def rows(n=150, n_labels=3, n_features=5, seed=0, **options):
    return make_classification(
        n,
        n_features,
        n_informative=4,
        n_redundant=0,
        n_classes=n_labels,
        random_state=seed,
        **options,
    )


def fit(X, y, weight=None, *, backend="numba", cv=None, n_jobs=None, **parameters):
    data = read_training_set(check_rows(X, parameters.get("kernel")), y, weight)
    folds = data.folds(cv, 0, 1) if isinstance(cv, int) else cv or []
    with using(backend):
        return fit_pairwise_svm(parameters, data, folds, n_jobs=n_jobs)


def svc(X, y, **parameters):
    """Fit the public class, on our own trainer however small the problem."""
    with using("numba"):
        return co.SVC(**parameters).fit(X, y)


def audit(machine, gram, y, bounds):
    """Return each pair's violation and dual objective, from the coefficients alone."""
    table = np.zeros((len(machine["dual_coef"]), len(y)))
    table[:, machine["support"]] = machine["dual_coef"]
    results = []
    for first, second in combinations(range(y.max() + 1), 2):
        sign = 1.0 * (y == first) - (y == second)
        a = np.where(y == first, table[second - 1], table[first]) * np.abs(sign)
        low, high = np.minimum(sign * bounds, 0), np.maximum(sign * bounds, 0)
        assert ((low <= a) & (a <= high)).all()
        assert abs(a.sum()) <= 1e-10 * np.abs(a).sum()
        gradient = sign - gram @ a
        violation = gradient[a < high].max() - gradient[a > low].min()
        results.append((violation, sign @ a - a @ gram @ a / 2))
    return np.transpose(results)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    kernel=st.sampled_from(["rbf", "poly", "linear", "sigmoid", "precomputed"]),
    log_C=st.integers(-3, 6),
    n=st.sampled_from([12, 40, 300]),
    n_labels=st.integers(2, 4),
    weighted=st.booleans(),
    shrinking=st.booleans(),
    cache_size=st.sampled_from([TINY_CACHE, 200]),
)
@example(1, "rbf", 6, 300, 2, True, True, TINY_CACHE)
@example(2, "linear", 6, 12, 2, False, True, 200)
def test_is_optimal(seed, kernel, log_C, n, n_labels, weighted, shrinking, cache_size):
    random = np.random.default_rng(seed)
    if kernel in ("linear", "poly") and n > 12:
        log_C = min(log_C, 1 if n > 40 else 3)  # LIBSVM's steps grow in step with C
    X, y = rows(n, n_labels, seed=seed, flip_y=0)
    X[: n // 6] = X[random.integers(n, size=n // 6)]  # copies, some under other labels
    weight = np.exp(random.normal(size=n)) if weighted else np.ones(n)
    shape = {"gamma": 0.2, "degree": 3, "coef0": 0.5}
    metric = "rbf" if kernel == "precomputed" else kernel
    gram = pairwise_kernels(X, metric=metric, filter_params=True, **shape)
    parameters = {"kernel": kernel, "C": 10.0**log_C, **shape}
    arguments = gram if kernel == "precomputed" else X, y, weight

    ours, _ = fit(*arguments, shrinking=shrinking, cache_size=cache_size, **parameters)
    violation, objective = audit(ours, gram, y, 10.0**log_C * weight)
    assert ours["fit_status"] == 0
    assert (violation <= 1e-3).all()
    if kernel != "sigmoid":
        peer, _ = fit(*arguments, backend="numpy", **parameters)
        _, reached = audit(peer, gram, y, 10.0**log_C * weight)
        assert (objective >= reached * (1 - 1e-4)).all()


@pytest.mark.parametrize("cache_size", [TINY_CACHE, 200])
def test_scores_converge_to_libsvms_as_tol_tightens(cache_size):
    X, y = rows(400)
    exact = SVC(C=5, tol=1e-10, decision_function_shape="ovo").fit(X, y)
    for tol in (1e-1, 1e-3, 1e-5):
        ours = svc(X, y, C=5, tol=tol, cache_size=cache_size)
        scores = ours.pairwise_decision_function(X)
        assert_allclose(scores, exact.decision_function(X), atol=4 * tol)
    assert_array_equal(ours.support_, exact.support_)
    assert_array_equal(ours.n_support_, exact.n_support_)
    assert_allclose(ours.dual_coef_, exact.dual_coef_, atol=1e-2)
    assert_array_equal(ours.support_vectors_, exact.support_vectors_)


def wide():
    return rows(260, n_features=120)


def thin():
    X, y = rows(260)
    noise = sparse.random(260, 400, density=0.01, random_state=0)
    return sparse.hstack([X, noise], format="csr"), y


def gram():
    X, y = rows(260)
    return rbf_kernel(X), y


@pytest.mark.parametrize(
    ("make", "parameters"),
    [
        (rows, {"C": 1e-3}),  # no vector is free, and the folds need levelling
        (rows, {"kernel": "poly", "degree": 2, "coef0": 1.0, "n_jobs": 2}),
        (lambda: rows(400), {"cache_size": TINY_CACHE, "n_jobs": 2}),
        (lambda: rows(400), {"cache_size": TINY_CACHE, "kernel": "linear", "C": 0.1}),
        (lambda: rows(700, 4), {"cache_size": TINY_CACHE, "n_jobs": 2}),
        (wide, {}),
        (wide, {"cache_size": 0.7}),  # no shared matrix
        (wide, {"cache_size": TINY_CACHE}),
        (thin, {"kernel": "linear", "C": 0.1}),
        (thin, {"cache_size": 0.7}),
        (thin, {"cache_size": 0.2}),
        (gram, {"kernel": "precomputed", "cache_size": TINY_CACHE}),
        (rows, {"kernel": rbf_kernel}),
    ],
)
def test_every_route_gives_libsvms_machine_and_held_out_scores(make, parameters):
    X, y = make()
    weight = np.random.default_rng(0).choice([0, 1, 1.7, 2.9], len(y))
    ours, out_of_fold = fit(X, y, weight, cv=3, tol=1e-7, **parameters)
    peer, expected = fit(X, y, weight, cv=3, tol=1e-7, backend="numpy", **parameters)
    assert_array_equal(ours["support"], peer["support"])
    assert_allclose(ours["intercept"], peer["intercept"], atol=1e-4)
    assert_allclose(out_of_fold.scores, expected.scores, atol=1e-4)


@pytest.mark.parametrize("n_features", [5, 120])
def test_a_large_offset_changes_nothing(n_features):
    X, y = rows(n_features=n_features)
    moved, plain = (fit(X + by, y, cv=2, gamma=0.02, tol=1e-7)[1] for by in (1e6, 0))
    assert_allclose(moved.scores, plain.scores, atol=1e-5)


def test_an_infinite_C_gives_the_hard_margin():
    _, ours = fit(*rows(60), cv=3, C=np.inf, tol=1e-7)
    _, peer = fit(*rows(60), cv=3, C=np.inf, tol=1e-7, backend="numpy")
    assert_allclose(ours.scores, peer.scores, atol=1e-3)


def test_one_far_row_does_not_end_the_fit_early():
    X, y = rows(n_labels=2)
    expected = svc(X, y, kernel="linear", tol=1e-6)
    X, y = np.vstack([X, -1e8 * expected.coef_]), np.r_[y, 0]
    model = svc(X, y, kernel="linear", tol=1e-6)
    assert model.fit_status_ == 0
    assert_allclose(model.coef_, expected.coef_, atol=1e-4)


def test_a_fold_may_repeat_rows():
    X, y = rows()
    train = np.sort(np.random.default_rng(0).integers(100, size=100))
    folds = [Fold(train, np.arange(100, 150))]
    _, ours = fit(X, y, cv=folds, tol=1e-7, C=10)
    _, peer = fit(X, y, cv=folds, tol=1e-7, C=10, backend="numpy")
    assert_allclose(ours.scores, peer.scores, atol=1e-4)


@pytest.mark.parametrize("n_features", [5, 120])
@pytest.mark.parametrize("cache_size", [TINY_CACHE, 200])
def test_warm_starts_give_the_separate_fits(n_features, cache_size):
    X, y = rows(240, n_features=n_features)
    data, common = read_training_set(X, y), {"tol": 1e-7, "cache_size": cache_size}
    folds, scale = data.folds(2, 0, 3), 1 / n_features
    with using("numba"):
        grid = list(fit_grid(common | {"gamma": scale}, data, folds, [1, 30], [0.5, 2]))
    settings = [(0.5, 1), (0.5, 30), (2, 1), (2, 30)]
    for (machine, out_of_fold), (gamma, C) in zip(grid, settings, strict=True):
        peer, expected = fit(
            X, y, cv=folds, backend="numpy", C=C, gamma=gamma * scale, tol=1e-7
        )
        assert machine["gamma"] == peer["gamma"]
        assert_allclose(machine["intercept"], peer["intercept"], atol=1e-4)
        assert_allclose(out_of_fold.scores, expected.scores, atol=1e-4)


def test_the_laplacian_kernel_by_blocks():
    data = read_training_set(*rows(300, 2))
    parameters = {"kernel": "laplacian", "tol": 1e-7, "cache_size": TINY_CACHE}
    scores = []
    for backend in ("numba", "numpy"):
        with using(backend):
            _, out_of_fold = next(
                fit_grid(parameters, data, data.folds(2, 0, 1), [3], [1])
            )
        scores.append(out_of_fold.scores)
    assert_allclose(*scores, atol=1e-4)


def test_threads_change_nothing():
    X, y = rows(300, 4)
    (one, first), (two, second) = (fit(X, y, cv=3, n_jobs=n) for n in (1, 2))
    assert_array_equal(one["dual_coef"], two["dual_coef"])
    assert_array_equal(first.scores, second.scores)


def test_max_iter_stops_where_libsvm_does():
    X, y = rows()
    with pytest.warns(ConvergenceWarning, match=r"terminated early \(max_iter=7\)"):
        ours = svc(X, y, max_iter=7, C=10)
    with pytest.warns(ConvergenceWarning):
        peer = SVC(max_iter=7, C=10).fit(X, y)
    assert ours.fit_status_ == peer.fit_status_ == 1
    assert_array_equal(ours.n_iter_, peer.n_iter_)
    assert_allclose(ours.dual_coef_, peer.dual_coef_, atol=1e-4)
    assert_allclose(ours.intercept_, peer.intercept_, atol=1e-4)


@pytest.mark.parametrize("cache_size", [TINY_CACHE, 200])
def test_a_tol_below_rounding_is_reported(cache_size):
    with pytest.warns(ConvergenceWarning, match="Rounding stopped"):
        model = svc(*rows(200, 2), tol=1e-30, cache_size=cache_size)
    assert model.fit_status_ == 1


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("cache_size", [TINY_CACHE, 200])
def test_an_overflowing_kernel_is_refused(cache_size):
    X, y = rows(200, 2)
    with pytest.raises(ValueError, match="scale the features"):
        svc(1e120 * X, y, kernel="poly", gamma=1.0, cache_size=cache_size)


@pytest.mark.parametrize(
    "bad",
    [{"C": -1}, {"tol": 0}, {"max_iter": -5}, {"kernel": "laplacian"}, {"degree": 1.5}],
)
def test_bad_parameters_get_scikit_learns_error(bad):
    with pytest.raises(ValueError, match=f"'{next(iter(bad))}' parameter"):
        svc(*rows(), **bad)


def test_memory_stays_within_the_cache():
    X, y = rows(3000, 2, n_features=60)
    svc(X[:300], y[:300], cache_size=TINY_CACHE)  # compiles
    tracemalloc.start()
    svc(X, y, cache_size=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The kernel matrix would take 72 MB.
    assert peak < 4 * 2**20 + 5 * X.nbytes + 8 * 2**20


@pytest.mark.parametrize("cache_size", [TINY_CACHE, 200])
def test_a_known_machine_spares_its_fit_and_changes_no_score(cache_size, backend):
    X, y = rows(400)
    weight = np.arange(400) % 3  # so that the support is not numbered as the rows are
    data = read_training_set(X, y, weight)
    folds, parameters = data.folds(3, 0, 3), {"cache_size": cache_size, "tol": 1e-6}
    machine, whole = fit_pairwise_svm(parameters, data, folds)
    again, later = fit_pairwise_svm(parameters, data, folds[1:], final=machine)
    assert again is machine or not again["n_iter"].any()
    assert_allclose(later.scores, whole.scores[len(folds[0].test) :], atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        co.SVC(),
        co.SVC(probability=True, cache_size=TINY_CACHE),
        co.NuSVC(probability=True),
        co.CoupledSVC(n_jobs=2),
        co.CoupledSVCCV(Cs=(1, 10), gammas=(1,), cache_size=TINY_CACHE),
    ],
)
def test_verbose_shows_a_bar_and_changes_nothing(model, backend, capfd, monkeypatch):
    X, y = rows(300)
    quiet = clone(model).fit(X, y)
    assert capfd.readouterr() == ("", "")
    steps, update = [], tqdm.update

    def watched(bar, amount):
        steps.append(amount / bar.total)
        return update(bar, amount)

    monkeypatch.setattr(tqdm, "update", watched)
    loud = clone(model).set_params(verbose=1).fit(X, y)
    out, err = capfd.readouterr()
    assert not out
    assert re.search(r"Fitting: 100%.*<\d\d:\d\d\]", err)
    # The last step closes the bar: the trainer's own must have filled it.
    assert min(steps[:-1]) >= 0
    assert sum(steps[:-1]) == pytest.approx(1)
    assert_array_equal(loud.n_iter_, quiet.n_iter_)
    assert_array_equal(loud.decision_function(X), quiet.decision_function(X))


@pytest.mark.parametrize("cache_size", [TINY_CACHE, 200])
def test_ctrl_c_ends_an_endless_fit(cache_size):
    X, y = rows(300, 2, flip_y=0.5)
    svc(X, y, cache_size=cache_size)  # compiles
    before = set(threading.enumerate())
    threading.Timer(
        0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]
    ).start()
    with pytest.raises(KeyboardInterrupt):
        svc(X, y, kernel="linear", C=1e9, cache_size=cache_size)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()

"""The choice between the back ends, and what happens when numba fails."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from classifier_cases import clusters
from coupling_cases import CODES, noisy_predictions
from numpy.testing import assert_allclose, assert_array_equal

import couplingopt as co
from couplingopt._coupling.solving import coupling_cost
from couplingopt._engine.choices import RULES
from couplingopt._engine.newton.method import NewtonMethod
from couplingopt._jit import backend as choice
from couplingopt._jit.backend import active_backend, choose_backend, run_on, using
from couplingopt.classifiers import _predictions


@pytest.fixture
def unpinned(monkeypatch):
    monkeypatch.delenv("COUPLINGOPT_BACKEND", raising=False)


@pytest.mark.usefixtures("unpinned")
def test_the_choice_follows_the_size():
    def chosen(rule, code, n):
        return choose_backend(coupling_cost(rule, code, n))

    assert {chosen(rule, co.Code.one_vs_one(300), 1) for rule in RULES} == {"numpy"}
    for rule in ("kl", "quadratic"):
        assert chosen(rule, co.Code.one_vs_one(3), 150) == "numpy"
        assert chosen(rule, co.Code.one_vs_one(10), 20_000) == "numba"
        assert chosen(rule, co.Code.one_vs_one(100), 1000) == "numba"
        assert chosen(rule, co.Code.one_vs_rest(10), 10_000) == "numba"


@pytest.mark.usefixtures("unpinned")
@pytest.mark.parametrize(("n", "expected"), [(40, "numpy"), (40_000, "numba")])
def test_lazy_blocks_follow_the_whole_input(monkeypatch, n, expected):
    pytest.importorskip("dask")
    used, solve = [], NewtonMethod.solve

    def watched(*given):
        used.append(active_backend())
        return solve(*given)

    monkeypatch.setattr(NewtonMethod, "solve", watched)
    r = xr.DataArray(noisy_predictions(CODES["ovo"], n), dims=("x", "classifier"))
    lazy = co.couple(r.chunk(x=(3, n - 3)), CODES["ovo"], rule="quadratic")
    lazy.isel(x=0).compute(scheduler="threads")
    assert set(used) == {expected}


@pytest.mark.usefixtures("unpinned")
def test_recurring_work_moves_to_the_kernels_once_it_has_paid_for_them():
    tiny = [choose_backend(1e-4, recurs=True) for _ in range(10_000)]
    assert set(tiny) == {"numpy"}
    chosen = [choose_backend(0.03, recurs=True) for _ in range(20)]
    assert chosen == ["numpy"] * 16 + ["numba"] * 4
    assert choose_backend(0.03) == choose_backend(1e-4, recurs=True) == "numpy"


@pytest.mark.usefixtures("unpinned")
def test_a_loaded_kernel_serves_predictions_but_changes_no_fit(monkeypatch):
    X, y = clusters([100] * 4, spread=5)
    new, used, score = np.tile(X, (5, 1)), [], _predictions.score_with

    def watched(*given):
        used.append(active_backend())
        return score(*given)

    monkeypatch.setattr(_predictions, "score_with", watched)
    cold = co.CoupledSVC().fit(X, y)
    expected = cold.predict_proba(new)
    with using("numba"):
        cold.predict_proba(X)
    warm = co.CoupledSVC().fit(X, y)
    assert_array_equal(warm.dual_coef_, cold.dual_coef_)
    assert_allclose(warm.predict_proba(new), expected, rtol=0, atol=1e-12)
    warm.predict_proba(new[:1])
    assert used == ["numpy", "numba", "numba", "numpy"]


@pytest.mark.usefixtures("unpinned")
def test_what_a_pool_does_is_not_counted():
    def work(_):
        with using("numba"):
            run_on(numpy=int, numba=int)
        return {choose_backend(0.03, recurs=True) for _ in range(100)}

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, range(2))) == [{"numpy"}] * 2
    assert choose_backend(0.03, recurs=True) == "numpy"


def test_the_environment_pins_a_back_end(monkeypatch):
    monkeypatch.setenv("COUPLINGOPT_BACKEND", "numba")
    assert choose_backend(0) == "numba"
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    assert choose_backend(1e9) == "numpy"
    monkeypatch.delenv("NUMBA_DISABLE_JIT")
    monkeypatch.setenv("COUPLINGOPT_BACKEND", "fortran")
    with pytest.raises(ValueError, match=r"COUPLINGOPT_BACKEND is 'fortran'.*'numpy'"):
        co.couple([0.9], "ovo")


@pytest.fixture
def forgiven(monkeypatch):
    """Keep a failure of numba from outlasting the test."""
    monkeypatch.setattr(choice, "_numba_failed", threading.Event())


def _missing(monkeypatch):
    module = "couplingopt._engine.newton.pairs_numba"
    monkeypatch.setitem(sys.modules, module, None)


def _not_compiling(monkeypatch):
    from couplingopt._engine.newton import pairs_numba
    from couplingopt._jit import compilation

    def untypable(*arguments):
        return open(arguments)

    kernel = compilation.kernel(untypable)
    monkeypatch.setattr(pairs_numba, "solve_pairwise_divergence", kernel)


@pytest.mark.usefixtures("forgiven")
@pytest.mark.parametrize("damage", [_missing, _not_compiling])
def test_numpy_takes_over_with_one_warning(monkeypatch, damage):
    r = noisy_predictions(CODES["ovo"], 3)
    with using("numpy"):
        expected = co.couple(r, "ovo")
    damage(monkeypatch)
    with using("numba"), pytest.warns(RuntimeWarning, match="NumPy takes") as caught:
        results = [co.couple(r, "ovo") for _ in range(2)]
    assert len(caught) == 1
    assert all(result.identical(expected) for result in results)


@pytest.mark.usefixtures("forgiven")
def test_any_error_in_an_import_is_a_failure_of_numba_but_not_one_in_a_run(
    monkeypatch, tmp_path
):
    with using("numba"), pytest.raises(ZeroDivisionError):
        run_on(numpy=lambda: "plain", numba=lambda: 1 / 0)
    (tmp_path / "misfit.py").write_text("import sys\nsys.internals")
    monkeypatch.syspath_prepend(tmp_path)
    with (
        using("numba"),
        pytest.warns(RuntimeWarning, match="AttributeError.*internals"),
    ):
        answer = run_on(numpy=lambda: "plain", numba=lambda: __import__("misfit"))
    assert answer == "plain"

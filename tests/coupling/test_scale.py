"""Dask, threads, forks, interrupts and installs that cannot be written to."""

import multiprocessing
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from coupling_cases import noisy_predictions
from numpy.testing import assert_array_equal

import couplingopt as co
from couplingopt._engine.newton.method import NewtonMethod
from couplingopt._engine.plan import Plan
from couplingopt._engine.solver import Solution
from couplingopt._jit.backend import active_backend

CODE = co.Code.one_vs_one(list("abcd"))


@pytest.fixture
def raster():
    r = noisy_predictions(CODE, 35).reshape(5, 7, 6)
    r[0, 0], r[2, 3, 1] = np.nan, np.nan
    coords = {"y": np.arange(5) * 10, "classifier": list(CODE.names)}
    cube = xr.DataArray(r, coords, ("y", "x", "classifier"))
    return cube.transpose("classifier", ...)


@pytest.mark.parametrize(
    "chunks", [{}, {"classifier": 1}, {"y": 2, "x": (1, 6)}, {"classifier": 4, "x": 3}]
)
@pytest.mark.parametrize("rule", ["kl", "quadratic", "vote"])
@pytest.mark.usefixtures("backend")
def test_lazy_results_equal_those_in_memory(raster, chunks, rule):
    dask = pytest.importorskip("dask")
    weights = raster.fillna(1).isel(x=0, drop=True)

    def refuse(*args, **kwargs):
        raise AssertionError("computed too early")

    with dask.config.set(scheduler=refuse):
        lazy = co.couple(
            raster.chunk(chunks), "ovo", rule=rule, weights=weights.chunk()
        )
    assert all(lazy[name].chunks for name in lazy if name != "solver")
    eager = co.couple(raster, "ovo", rule=rule, weights=weights)
    xr.testing.assert_identical(lazy.compute(), eager)
    assert dict(lazy.dtypes) == dict(eager.dtypes)


@pytest.mark.parametrize(("n", "chosen"), [(4, "numpy"), (40_000, "numba")])
def test_every_chunk_runs_on_the_back_end_of_the_whole(n, chosen, monkeypatch):
    da = pytest.importorskip("dask.array")
    monkeypatch.setenv("COUPLINGOPT_BACKEND", "auto")
    seen = []

    def record(plan, batch, start=None, *, also_search=False):
        seen.append(active_backend())
        return Solution.unsolved(len(batch), 4)

    monkeypatch.setattr(Plan, "solve", record)
    r = da.full((n, 6), 0.6, chunks=((1, n - 1), 6))
    co.couple(r, CODE).compute(scheduler="threads")
    assert len(seen) > 1
    assert set(seen) == {chosen}


def test_lazy_faults_arise_at_compute_time_and_name_the_cell(raster):
    pytest.importorskip("dask")
    raster[2, 3, 5] = 7
    lazy = co.couple(raster.chunk(y=2, x=2), CODE)
    with pytest.raises(ValueError, match="y 3, x 5, classifier 'a/d' is 7"):
        lazy.compute()
    short = co.couple(raster.isel(y=[1]).chunk(), CODE, max_iter=1).compute()
    assert_array_equal(short.status, co.Status.MAX_ITER)


def test_a_cluster_of_processes_from_zarr_to_zarr(raster, tmp_path):
    distributed = pytest.importorskip("distributed")
    pytest.importorskip("zarr")
    store = {"zarr_format": 2, "consolidated": False}
    raster.chunk(classifier=1, y=2).to_dataset(name="r").to_zarr(
        tmp_path / "in", **store
    )
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster),
    ):
        source = xr.open_zarr(tmp_path / "in", **store).r
        co.couple(source, "ovo").to_zarr(tmp_path / "out", **store)
        stored = xr.open_zarr(tmp_path / "out", **store).compute()
    xr.testing.assert_equal(stored, co.couple(raster, "ovo"))


def test_threads_change_nothing(backend, monkeypatch):
    monkeypatch.setattr("couplingopt._engine.plan.batch_size", lambda *_: 200)
    r = noisy_predictions(CODE, 2000)
    serial = co.couple(r, CODE)
    assert co.couple(r, CODE, n_jobs=-1).identical(serial)
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda n_jobs: co.couple(r, CODE, n_jobs=n_jobs), [1, 2, 3])
    assert all(result.identical(serial) for result in results)
    r[-1, -1] = 2
    with pytest.raises(ValueError, match="sample 1999"):
        co.couple(r, CODE, n_jobs=2)


def _couple_in_two_threads(r):
    return co.couple(r, CODE, n_jobs=2).probability.values


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_couple():
    r = noisy_predictions(CODE, 100_000)
    before = _couple_in_two_threads(r)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        after = pool.apply_async(_couple_in_two_threads, (r,)).get(timeout=120)
    assert_array_equal(after, before)


def test_single_precision_input_is_never_converted_whole():
    r = np.asfortranarray(noisy_predictions(co.Code.one_vs_one(20), 50_000), np.float32)
    co.couple(r[:1], "ovo", rule="quadratic")
    tracemalloc.start()
    result = co.couple(r, "ovo", rule="quadratic")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes < r.nbytes / 4


def run_python(script, **environment):
    # -P: the installed package, not a copy in the working folder.
    command = [sys.executable, "-P", "-c", script]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().split()


def test_importing_loads_no_heavy_dependency():
    heavy = "cvxpy", "statsmodels", "sklearn", "numba", "matplotlib"
    loaded = run_python("import sys, couplingopt; print(*sys.modules)")
    assert "couplingopt" in loaded
    assert not set(heavy) & set(loaded)


def test_small_work_and_disabled_jit_never_import_numba():
    script = """
import os, sys
import numpy as np
import couplingopt as co
sparse = co.Code.random_sparse(5, 12, random_state=0)
for code in (co.Code.one_vs_one(4), co.Code.one_vs_rest(4), sparse):
    for rule in ("kl", "hellinger", "quadratic"):
        r = np.linspace(0.3, 0.6, code.n_classifiers)
        problem = co.CouplingProblem(r, code, rule=rule)
        p = problem.solve().probability
        problem.log_probability_gradient(p, int(p.values.argmax()))
os.environ["NUMBA_DISABLE_JIT"] = "1"
print(co.couple(np.full((30_000, 3), 0.6), "ovo").converged.all().item())
print("numba" in sys.modules)
"""
    assert run_python(script, COUPLINGOPT_BACKEND="auto") == ["True", "False"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere SCS can drop the signal")
def test_ctrl_c_ends_verify_quietly(press_ctrl_c, capfd):
    problem = co.CouplingProblem(noisy_predictions(CODE, 1000), CODE)
    result = problem.solve()
    co.CouplingProblem([0.9], "ovo").verify([0.9, 0.1])

    def interrupted(delay):
        press_ctrl_c(delay)
        problem.verify(result)

    for delay in np.linspace(0.03, 0.06, 12):
        with pytest.raises(KeyboardInterrupt):
            interrupted(delay)
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_ctrl_c_stops_a_long_solve_midway(backend, press_ctrl_c, monkeypatch, n_jobs):
    code = co.Code.one_vs_one(150)
    r = noisy_predictions(code, 2, noise=5)
    co.couple(r[0], code)
    solve, endings, first = NewtonMethod.solve, [], threading.Lock()

    def watched(method, batch, *rest):
        if len(batch) > 1 and first.acquire(blocking=False):  # the search begins
            press_ctrl_c(0.02)
        outcome = solve(method, batch, *rest)
        endings.append(len(batch))
        return outcome

    monkeypatch.setattr(NewtonMethod, "solve", watched)
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        co.couple(r, code, rule="hellinger", n_jobs=n_jobs)
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert set(endings) == {1}

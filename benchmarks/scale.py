"""How ``couple`` scales: rows, memory, interrupts, first calls, and a Dask cluster.

Run ``python benchmarks/scale.py``. The raster needs about 3 GB in the temporary
folder; ``--pixels`` sets its size.
"""

import argparse
import logging
import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import xarray as xr
from distributed import Client, LocalCluster
from timing import best_times, print_table

import couplingopt as co

STORE = {"zarr_format": 2, "consolidated": False}
FIRST_CALL = """
import time, couplingopt as co
couple, code = co.couple, co.Code.{code}(4)
started = time.perf_counter()
couple([0.6] * code.n_classifiers, code, rule="{rule}")
print(time.perf_counter() - started)
"""


def working_memory(run):
    tracemalloc.start()
    result = run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak - result.nbytes) / 1e6


def interrupt_delay(run):
    sent = []

    def interrupt():
        sent.append(time.perf_counter())
        signal.raise_signal(signal.SIGINT)

    threading.Timer(0.1, interrupt).start()
    try:
        run()
        time.sleep(1)
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    raise RuntimeError("The interrupt was lost.")


def in_memory():
    z = np.random.default_rng(0).standard_normal((2_000_000, 45), dtype=np.float32)
    rows = []
    for rule in ("quadratic", "kl"):

        def run(n=None, rule=rule):
            return co.couple(z[:n], "ovo", rule=rule, logits=True)

        times = best_times(small=lambda: run(200_000), large=run)
        memory = working_memory(lambda: run(200_000)), working_memory(run)
        rows.append(
            {
                "One-vs-one, K = 10": f"`{rule}`",
                "Time of 2,000,000 rows over 200,000": times["large"] / times["small"],
                "Working memory of each, MB": "{:.1f}, {:.1f}".format(*memory),
                "Ctrl-C takes, ms": 1e3 * interrupt_delay(run),
            }
        )
    return rows


def first_calls():
    rows = []
    for code, rule in [
        ("one_vs_one", "quadratic"),
        ("one_vs_one", "kl"),
        ("one_vs_rest", "kl"),
        ("exhaustive", "kl"),
        ("one_vs_one", "hellinger"),
    ]:
        command = [sys.executable, "-c", FIRST_CALL.format(code=code, rule=rule)]
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            small, cold, warm = (
                float(
                    subprocess.check_output(
                        command, env=environment | {"COUPLINGOPT_BACKEND": backend}
                    )
                )
                for backend in ("auto", "numba", "numba")
            )
        rows.append(
            {
                "First call": f"`{rule}`, `{code}`",
                "Small input, s": small,
                "numba, first ever, s": cold,
                "numba, in a new process, s": warm,
            }
        )
    return rows


def write_raster(path, pixels):
    side = math.isqrt(pixels - 1) + 1
    rng = da.random.default_rng(0)
    r = rng.random((15, side, side), chunks=(1, 500, 500)).astype(np.float32)
    names = list(co.Code.one_vs_one(6).names)
    raster = xr.DataArray(r, {"classifier": names}, ("classifier", "y", "x"), name="r")
    raster.to_zarr(path, **STORE)
    return side * side


def couple_raster(source, target, kill_after=None):
    """Return the seconds taken, the largest worker's memory in MB, and the kills."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options |= {"memory_limit": "1GB", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        result = co.couple(xr.open_zarr(source, **STORE).r, "ovo")
        started, peak, kills = time.perf_counter(), 0, 0
        done = client.compute(result.to_zarr(target, compute=False, **STORE))
        while not done.done():
            for nanny in cluster.workers.values():
                try:
                    worker = psutil.Process(nanny.pid or -1)
                    peak = max(peak, worker.memory_info().rss)
                except (psutil.NoSuchProcess, ValueError):
                    continue  # it is being restarted
                if (
                    kill_after
                    and not kills
                    and time.perf_counter() - started > kill_after
                ):
                    worker.kill()
                    kills += 1
            time.sleep(0.02)
        done.result()
        return time.perf_counter() - started, peak / 1e6, kills


def out_of_core(pixels):
    with tempfile.TemporaryDirectory() as folder:
        source, calm, rough = (Path(folder, name) for name in ("in", "calm", "rough"))
        pixels = write_raster(source, pixels)
        runs = {calm: couple_raster(source, calm)}
        runs[rough] = couple_raster(source, rough, kill_after=runs[calm][0] / 2)
        first = xr.open_zarr(calm, **STORE)
        corner = {"y": slice(400, 600), "x": slice(400, 600)}
        expected = co.couple(xr.open_zarr(source, **STORE).r.isel(corner).load(), "ovo")
        rows = []
        for path, (seconds, memory, kills) in runs.items():
            stored = xr.open_zarr(path, **STORE)
            same = stored.equals(first) and stored.isel(corner).equals(expected)
            rows.append(
                {
                    "Pixels × 15 classifiers": f"{pixels:,}",
                    "Workers killed": kills,
                    "Seconds": seconds,
                    "Largest worker, MB": round(memory),
                    "Complete and the same": bool(same and stored.converged.all()),
                }
            )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pixels", type=int, default=20_000_000)
    arguments = parser.parse_args()
    print_table(in_memory())
    print_table(first_calls())
    print_table(out_of_core(arguments.pixels))

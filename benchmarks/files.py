"""Reading a million rows, beside pandas.read_csv told each file's exact form.

Run: python benchmarks/files.py [ROWS]

Each read runs in a new process, which has read a few rows before, so that nothing is
imported meanwhile. Times are CPU seconds, and memory is the growth of the process's
peak during the read. Each is the least of three processes.
"""

import io
import multiprocessing
import sys
import tempfile
import threading
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from timing import print_table

import couplingopt as co


def measure(reader, path, options):
    """Return the CPU seconds and the peak megabytes of one read."""
    read = pd.read_csv if reader == "pandas" else getattr(co, reader)
    with open(path, "rb") as file:
        read(io.BytesIO(b"".join(islice(file, 5))), **options)
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    started = time.process_time()
    table = read(path, **options)
    seconds = time.process_time() - started
    done.set()
    return (
        seconds,
        (max(*sizes, process.memory_info().rss) - sizes[0]) / 1e6,
        len(table),
    )


def cases(n_rows):
    """Yield a description, a reader, a table and how to save it."""
    random = np.random.default_rng(0)
    names = co.Code.one_vs_one(["pear", "apple", "fig", "kiwi"]).names
    pairs = pd.DataFrame(random.random((n_rows, len(names))), columns=names)
    yield "6 pairs", "read_predictions", pairs, {}

    named = pairs.mask(random.random(pairs.shape) < 0.01)
    named.insert(0, "id", [f"s{row}" for row in range(n_rows)])
    description = "6 pairs, row names, decimal commas, 1% missing"
    yield description, "read_predictions", named, {"sep": ";", "decimal": ","}

    players = np.array([f"player {number}" for number in range(2000)])
    winner = random.integers(2000, size=n_rows)
    loser = (winner + random.integers(1, 2000, size=n_rows)) % 2000
    games = pd.DataFrame({"winner": players[winner], "loser": players[loser]})
    yield "Games of 2,000 players", "read_games", games, {}

    battles = games.set_axis(["model_a", "model_b"], axis=1)
    battles["winner"] = random.choice(["model_a", "model_b", "tie"], n_rows)
    battles["time"] = 1.7e9 + random.random(n_rows).cumsum().round(3)
    yield "Arena battles, with a time", "read_games", battles, {}


def main(n_rows=1_000_000):
    rows = []
    processes = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        processes.Pool(1, maxtasksperchild=1) as pool,
    ):
        path = Path(folder) / "table.csv"
        for description, reader, table, form in cases(n_rows):
            table.to_csv(path, index=False, float_format="%.15g", **form)
            tasks = [(reader, path, {}), ("pandas", path, form)] * 3
            runs = np.array(pool.starmap(measure, tasks, chunksize=1))
            seconds, memory, n_read = runs[0::2].min(axis=0)
            peer_seconds, peer_memory, _ = runs[1::2].min(axis=0)
            if n_read != n_rows:
                raise SystemExit(f"Read {n_read:.0f} of {n_rows} rows.")
            rows.append(
                {
                    f"{n_rows:,} rows": description,
                    "File (MB)": round(path.stat().st_size / 1e6),
                    "Time (s)": seconds,
                    "Time / pandas": seconds / peer_seconds,
                    "Memory (MB)": round(memory),
                    "Memory / pandas": memory / peer_memory,
                }
            )
    print_table(rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

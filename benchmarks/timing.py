"""What the benchmarks share: fair timing, tables and the data folder."""

import os
import time
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits


def best_times(*, repeats=3, clock=time.perf_counter, **work):
    """Return each callable's best time, on one BLAS thread, taking turns."""
    best = dict.fromkeys(work, float("inf"))
    with threadpool_limits(1):
        for _ in range(repeats):
            for name, run in work.items():
                started = clock()
                run()
                best[name] = min(best[name], clock() - started)
    return best


def print_table(rows):
    """Print dictionaries with the same keys as a Markdown table."""
    print("\n| " + " | ".join(rows[0]) + " |\n|" + "---|" * len(rows[0]))
    for row in rows:
        cells = (f"{v:.3g}" if isinstance(v, float) else str(v) for v in row.values())
        print("| " + " | ".join(cells) + " |", flush=True)


def data_folder(argument=None):
    """Return the named folder, else COUPLINGOPT_DATA's, else None."""
    named = argument or os.environ.get("COUPLINGOPT_DATA")
    if not named:
        return None
    folder = Path(named)
    if not folder.is_dir():
        raise SystemExit(f"{folder} is not a folder.")
    return folder / "data" if (folder / "data").is_dir() else folder


def load_dataset(folder, name):
    """Return the features and labels of ``name.csv.gz``, without duplicate rows."""
    table = pd.read_csv(folder / f"{name}.csv.gz", dtype={"label": str})
    table = table.drop(columns="group", errors="ignore").drop_duplicates()
    return table.drop(columns="label").to_numpy(float), table["label"].to_numpy(str)

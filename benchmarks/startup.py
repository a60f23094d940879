"""What small jobs cost beside ``SVC(probability=True)``: a first script, and one row.

Run ``python benchmarks/startup.py``. Above 1, couplingopt is the slower.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings

import pandas as pd
from sklearn import svm
from sklearn.datasets import load_digits, load_iris
from timing import best_times, print_table

import couplingopt as co

SCRIPT = """
from sklearn.datasets import load_iris
{}
X, y = load_iris(return_X_y=True)
SVC(probability=True).fit(X, y).predict_proba(X)
"""


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fresh_process(import_line):
    def run():
        with tempfile.TemporaryDirectory() as empty:
            subprocess.run(
                [sys.executable, "-W", "ignore", "-c", SCRIPT.format(import_line)],
                env=os.environ | {"NUMBA_CACHE_DIR": empty},
                check=True,
            )

    return run


def first_script():
    seconds = best_times(
        repeats=5,
        clock=children_seconds,
        ours=fresh_process("from couplingopt import SVC"),
        peer=fresh_process("from sklearn.svm import SVC"),
    )
    return row("Fit and predict iris in a new process, empty cache", seconds, 1e3)


def one_row(name, X, y, calls=300):
    def predictor(module):
        model, first = module.SVC(probability=True).fit(X, y), X[:1]
        return lambda: [model.predict_proba(first) for _ in range(calls)]

    seconds = best_times(
        repeats=7, clock=time.process_time, ours=predictor(co), peer=predictor(svm)
    )
    return row(f"One row of {name}", seconds, 1e3 / calls)


def row(work, seconds, to_milliseconds):
    return {
        "Work": work,
        "`co.SVC`, ms": f"{seconds['ours'] * to_milliseconds:.4g}",
        "Peer, ms": f"{seconds['peer'] * to_milliseconds:.4g}",
        "Ratio": seconds["ours"] / seconds["peer"],
    }


if __name__ == "__main__":
    if "probability" not in svm.SVC().get_params():
        raise SystemExit("This scikit-learn has no SVC(probability=True) to time.")
    warnings.simplefilter("ignore", FutureWarning)
    X, y = load_iris(return_X_y=True)
    print_table(
        [
            first_script(),
            one_row("iris", X, y),
            one_row("iris, as a DataFrame", pd.DataFrame(X, columns=list("abcd")), y),
            one_row("iris, two classes", X, y == 1),
            one_row("digits", *load_digits(return_X_y=True)),
        ]
    )

"""Small work starts at once: it loads neither the compiler nor unneeded packages."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from sklearn.datasets import load_digits

import couplingopt as co

SCRIPT = """
import os, pickle, sys
import couplingopt as co

def loaded(*names):
    print(*(name for name in names if name in sys.modules))

loaded("cvxpy", "statsmodels", "sklearn", "numba", "matplotlib")

from sklearn.datasets import load_digits, load_iris
X, y = load_iris(return_X_y=True)
co.SVC(probability=True).fit(X, y).predict_proba(X)
loaded("cvxpy", "statsmodels", "numba", "matplotlib", "xarray")

import release_cases, release_questions
for name, stored in release_cases.pickles().items():
    if os.path.exists(f"format_1/{name}.pickle"):  # enough of each kind
        release_questions.answers(name, pickle.loads(stored))
with open(sys.argv[1], "rb") as file:
    pickle.load(file).predict_proba(load_digits().data[:1])
loaded("numba")
print("done")
"""


def test_small_fits_and_single_rows_never_import_numba(tmp_path):
    large = tmp_path / "digits.pickle"
    large.write_bytes(pickle.dumps(co.CoupledSVC().fit(*load_digits(return_X_y=True))))
    unpinned = {k: v for k, v in os.environ.items() if k != "COUPLINGOPT_BACKEND"}
    finished = subprocess.run(
        [sys.executable, "-c", SCRIPT, str(large)],
        cwd=Path(__file__).parent,
        env=unpinned,
        capture_output=True,
        text=True,
    )
    assert finished.stdout.split() == ["done"], finished.stderr

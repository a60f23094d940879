"""Time and memory of the two learners, beside multinomial LogisticRegression.

    python benchmarks/learning.py [DATA_FOLDER]

Both sides get the same 15,000 rows of letter, the same penalty and the same
tolerance. Each fit runs in a process of its own, on one thread, and the peak memory
is that whole process's, imports included.
"""

import argparse
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from timing import best_times, data_folder, load_dataset, print_table

import couplingopt as co

ROWS = 15_000
PENALTY = 1e-3


def fit_multinomial(X, y, tol):
    LogisticRegression(C=1 / (PENALTY * len(y)), tol=tol, max_iter=10_000).fit(X, y)


def fit_voting(scores, y, tol):
    results = co.VotingFeatureLogit(y, scores, penalty=PENALTY).fit(tol=tol)
    assert results.converged


def fit_joint(X, y, tol, **options):
    model = co.JointCouplingClassifier(penalty=PENALTY, tol=tol, **options)
    assert model.fit(X, y).converged_


def time_and_memory(fit, X, y, tol, repeats):
    fit(X[:1000], y[:1000], 1e-3)  # imports and compiles
    seconds = best_times(repeats=repeats, fit=lambda: fit(X, y, tol))["fit"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def measure(*arguments):
    # A spawned process would report its parent's peak memory as its own.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(time_and_memory, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", help="holds letter.csv.gz")
    folder = data_folder(parser.parse_args().folder)
    if folder is None:
        parser.error("name the folder that holds letter.csv.gz")
    X, y = load_dataset(folder, "letter")
    order = np.random.default_rng(0).permutation(len(y))
    X, y = scale(X[order]), y[order]
    # The remaining rows train the SVMs, so that the scores are out of sample.
    svc = SVC(C=10, decision_function_shape="ovo").fit(X[ROWS:], y[ROWS:])
    X, y = X[:ROWS], y[:ROWS]
    scores = svc.decision_function(X)
    votes = co.voting_features(scores).values

    rows = []
    pairs, both = partial(fit_joint, code="ovo"), (1e-4, 1e-6)
    for name, fit, ours, theirs, repeats, tolerances in [
        ('Voting, `"local"`, 325 signs', fit_voting, scores, votes, 1, both),
        ("Joint, one-vs-rest (the default)", fit_joint, X, X, 2, both),
        (
            "Joint, 325 pairs, `quadratic`",
            partial(pairs, rule="quadratic"),
            X,
            X,
            1,
            [1e-4],
        ),
        ("Joint, 325 pairs, `kl`", partial(pairs, rule="kl"), X, X, 1, [1e-4]),
    ]:
        for tol in tolerances:
            seconds, peak = measure(fit, ours, y, tol, repeats)
            peer, _ = measure(fit_multinomial, theirs, y, tol, repeats)
            rows.append(
                {
                    "Model": name,
                    "Tolerance": f"{tol:.0e}",
                    "Seconds": seconds,
                    "`LogisticRegression`": peer,
                    "Ratio": seconds / peer,
                    "Peak MB": round(peak),
                }
            )
    print_table(rows)


if __name__ == "__main__":
    main()

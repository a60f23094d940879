"""The two learners: their speed, their penalties and their tests.

    python benchmarks/learning.py [DATA_FOLDER] [--table speed|penalty|size] [--slow]

speed    Beside multinomial LogisticRegression, on the same 15,000 rows of letter with
         the same penalty and tolerance. Each fit runs in a process of its own, on one
         thread, and the peak memory is that whole process's. --slow adds the joint
         models on pairs, and the voting model at a tight tolerance.
penalty  Separate against joint training of the RBF model, each with penalty="auto",
         on the splits of quality.py: the first, or with --slow all three.
size     How often the voting model's tests reject a true hypothesis, in 200 simulated
         data sets, or with --slow 2,000. It needs no data.
"""

import argparse
import multiprocessing
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from quality import split
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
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


def speed_table(folder, slow):
    X, y = load_dataset(folder, "letter")
    order = np.random.default_rng(0).permutation(len(y))
    X, y = scale(X[order]), y[order]
    # The remaining rows train the SVMs, so that the scores are out of sample.
    svc = SVC(C=10, decision_function_shape="ovo").fit(X[ROWS:], y[ROWS:])
    X, y = X[:ROWS], y[:ROWS]
    scores = svc.decision_function(X)
    votes = co.voting_features(scores).values

    rows = []
    both = (1e-4, 1e-6)
    signs = 'Voting, `"local"`, 325 signs'
    cases = [
        (signs, fit_voting, scores, votes, 1, both if slow else both[:1]),
        ("Joint, one-vs-rest (the default)", fit_joint, X, X, 2, both),
    ]
    for rule in ("quadratic", "kl") if slow else ():
        fit = partial(fit_joint, code="ovo", rule=rule)
        cases.append((f"Joint, 325 pairs, `{rule}`", fit, X, X, 1, both[:1]))
    for name, fit, ours, theirs, repeats, tolerances in cases:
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
    return rows


def loss_and_time(model, X_train, X_test, y_train, y_test):
    started = time.process_time()
    model.fit(X_train, y_train)
    seconds = time.process_time() - started
    p = model.predict_proba(X_test)[y_test[:, None] == model.classes_]
    return -np.log(p.clip(1e-15)).mean(), seconds


def penalty_table(folder, slow):
    datasets = {"digits": load_digits(return_X_y=True)}
    for path in sorted(folder.glob("*.csv.gz")):
        name = path.name.removesuffix(".csv.gz")
        datasets[name] = load_dataset(folder, name)
    kernel = partial(co.JointCouplingClassifier, kernel="rbf")
    warnings.filterwarnings("ignore", ".*`probability` parameter", FutureWarning)
    models = [
        SVC(C=10, probability=True, random_state=0),
        kernel(),
        kernel(penalty="auto", joint=False),
        kernel(penalty="auto"),
    ]
    loss_and_time(models[-1], *split(*datasets["digits"], 0))  # imports and compiles
    figures = {}
    for name, (X, y) in datasets.items():
        runs = [
            [loss_and_time(model, *split(X, y, seed)) for model in models]
            for seed in range(3 if slow else 1)
        ]
        losses, seconds = np.mean(runs, axis=0).T
        figures[name] = [*(losses[1:] / losses[0]), seconds[3] / seconds[1]]
    figures["Geometric mean"] = np.exp(np.log(list(figures.values())).mean(axis=0))
    columns = ["Joint, 1e-3", "Separate, auto", "Joint, auto", "Time, auto over 1e-3"]
    return [
        {"Set": name, **dict(zip(columns, row, strict=True))}
        for name, row in figures.items()
    ]


def size_table(slow):
    """Simulate the shared model; in groups, the scores and the labels' luck recur."""
    random, matrix = np.random.default_rng(0), co.Code.one_vs_one(3).matrix
    rows = []
    for penalty, cov_type, copies in [
        (0, "nonrobust", 1),
        (PENALTY, "nonrobust", 1),
        (0, "HC0", 1),
        (0, "nonrobust", 4),
        (0, "cluster", 4),
    ]:
        groups, outcomes = np.arange(1200) // copies, []
        for _ in range(2000 if slow else 200):
            scores = random.normal(size=(1200, 3))[groups]
            scores += 0.3 * random.normal(size=(1200, 3))
            luck = random.gumbel(size=(1200, 3))[groups]
            y = (0.8 * np.tanh(scores) @ matrix + [0.4, 0, -0.4] + luck).argmax(axis=1)
            model = co.VotingFeatureLogit(y, scores, features="soft", penalty=penalty)
            keywords = {"groups": groups} if cov_type == "cluster" else None
            results = model.fit(cov_type=cov_type, cov_kwds=keywords)
            lower, upper = results.conf_int().loc["shared"]
            outcomes.append(
                [
                    results.wald_test(np.eye(10)[4:]).pvalue < 0.05,
                    (results.pvalues.iloc[4:] < 0.05).mean(),
                    lower < 0.8 < upper,
                ]
            )
        columns = ["All deviations, %", "One deviation, %", "`shared` covered, %"]
        rows.append(
            {
                "Rows": "independent" if copies == 1 else f"groups of {copies}",
                "`penalty`": f"{penalty:g}",
                "`cov_type`": cov_type,
                **dict(zip(columns, 100 * np.mean(outcomes, axis=0), strict=True)),
            }
        )
    return rows


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", help="default: COUPLINGOPT_DATA")
    parser.add_argument(
        "--table", choices=["speed", "penalty", "size"], default="speed"
    )
    parser.add_argument("--slow", action="store_true")
    arguments = parser.parse_args()
    folder = data_folder(arguments.folder)
    if folder is None and arguments.table != "size":
        parser.error("name the folder that holds letter.csv.gz")
    tables = {
        "speed": partial(speed_table, folder),
        "penalty": partial(penalty_table, folder),
        "size": size_table,
    }
    with threadpool_limits(1):
        print_table(tables[arguments.table](arguments.slow))


if __name__ == "__main__":
    main()

"""The SVM classifiers in a warm process, on many rows, and on two threads.

    python benchmarks/svc_scale.py warm DATA_FOLDER
    python benchmarks/svc_scale.py rows [--rows N ...]
    python benchmarks/svc_scale.py threads
    python benchmarks/svc_scale.py recipes [--rows N ...]

The kernel is RBF with C=10, and the features are standardised.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from svc_speed import WITH_PROBABILITY, cpu_times, geometric_mean, halves
from timing import best_times, data_folder, load_dataset, print_table

import couplingopt as co

warnings.filterwarnings("ignore", ".*`prob", FutureWarning)


def warm(folder):
    """Time `predict_proba` on every set of over 2,000 rows; half of it trains."""
    rows = []
    for path in sorted(folder.rglob("*.csv.gz")):
        name = path.name.removesuffix(".csv.gz")
        X, y = load_dataset(path.parent, name)
        if len(y) <= 2000:
            continue
        X, y, new = halves(X, y)
        ours, peer = co.SVC(**WITH_PROBABILITY), SVC(**WITH_PROBABILITY)
        rows.append({"Data": name})
        models = {"ours": ours.fit(X, y), "peer": peer.fit(X, y)}
        for n in (1000, 4000):
            batch = np.resize(new, (n, X.shape[1]))
            work = {k: partial(m.predict_proba, batch) for k, m in models.items()}
            t = cpu_times(**work)
            rows[-1][f"{n:,} rows"] = t["peer"] / t["ours"]
    print_table([*rows, geometric_mean(rows)])


def synthetic(n_rows, n_classes, n_features=20, **options):
    X, y = make_classification(
        n_rows,
        n_features,
        n_informative=10,
        n_classes=n_classes,
        random_state=0,
        **options,
    )
    return scale(X), y


def many_rows(sizes):
    """Time the fit with probabilities, and hold its loss against all five folds'."""
    co.SVC(**WITH_PROBABILITY).fit(*synthetic(6000, 3))  # compiles, the first time
    five = StratifiedKFold(5, shuffle=True, random_state=0)
    rows = []
    for n, n_classes, options in [
        *((n, n_classes, {}) for n in sizes for n_classes in (2, 10)),
        (sizes[0], 10, {"class_sep": 2.5, "flip_y": 0}),
    ]:
        X, y = synthetic(n + 20_000, n_classes, **options)
        models = {
            "plain": co.SVC(C=10),
            "default": co.SVC(**WITH_PROBABILITY),
            "five": co.SVC(**WITH_PROBABILITY, cv=five),
        }
        fits = {name: partial(m.fit, X[:n], y[:n]) for name, m in models.items()}
        t = cpu_times(repeats=1 + (n <= 20_000), **fits)
        loss, reference = (
            log_loss(y[n:], models[name].predict_proba(X[n:]))
            for name in ("default", "five")
        )
        rows.append(
            {
                "Rows": f"{n:,}",
                "Classes": f"{n_classes}{', nearly separable' * bool(options)}",
                "Plain fit, s": t["plain"],
                "Time ÷ plain": t["default"] / t["plain"],
                "The same, five folds": t["five"] / t["plain"],
                "Log loss ÷ five folds'": f"{loss / reference:.3f}",
            }
        )
    print_table(rows)


def threads():
    """Time fits of over 5 s by the clock. The machine must be otherwise idle."""
    svm = partial(co.CoupledSVC, C=10)
    svm().fit(*synthetic(6000, 3))
    rows = []
    for kind, *shape in [
        (svm, 50_000, 2, 20),
        (svm, 40_000, 3, 20),
        (svm, 20_000, 10, 20),
        (svm, 15_000, 30, 20),
        (svm, 8000, 3, 500),
        (svm, 12_000, 10, 200),
        (co.CoupledSVCCV, 3000, 10, 20),
    ]:
        X, y = synthetic(*shape)
        one, two = (partial(kind(n_jobs=n).fit, X, y) for n in (1, 2))
        t = best_times(one=one, two=two, repeats=1)
        rows.append(
            dict(zip(["Rows", "Classes", "Features"], shape, strict=True))
            | {"Model": type(kind()).__name__, "Seconds": t["one"]}
            | {"Gain": t["one"] / t["two"]}
        )
    print_table(rows)


def recipes(sizes):
    """Fit the manual's recipes for large tables, beside the kernel SVM."""
    one_split = StratifiedShuffleSplit(1, test_size=0.1, random_state=0)
    boosted = HistGradientBoostingClassifier(random_state=0)
    models = {
        "`CoupledSVC`": co.CoupledSVC(C=10).fit(*synthetic(6000, 3)),
        "`Nystroem`": make_pipeline(
            Nystroem(n_components=500, random_state=0),
            co.CouplingClassifier(RidgeClassifier(alpha=0.1), cv=one_split),
        ),
        "Boosted trees": co.CouplingClassifier(boosted, cv=one_split),
    }
    rows = []
    for n in sizes:
        X, y = synthetic(n + 20_000, 10)
        for name, model in models.items():
            t = cpu_times(repeats=1, fit=partial(model.fit, X[:n], y[:n]))
            started = time.process_time()
            loss = log_loss(y[n:], model.predict_proba(X[n:]))
            rows.append(
                {
                    "Rows": f"{n:,}",
                    "Model": name,
                    "Fit, s": t["fit"],
                    "Predict 20,000 rows, s": time.process_time() - started,
                    "Log loss": loss,
                }
            )
    print_table(rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", choices=["warm", "rows", "threads", "recipes"])
    parser.add_argument("data", nargs="?", help="default: COUPLINGOPT_DATA")
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 100_000])
    arguments = parser.parse_args()
    if arguments.table == "rows":
        many_rows(arguments.rows)
    elif arguments.table == "recipes":
        recipes(arguments.rows)
    elif arguments.table == "threads":
        threads()
    elif folder := data_folder(arguments.data):
        warm(folder)
    else:
        parser.error("warm needs the data folder")


if __name__ == "__main__":
    main()

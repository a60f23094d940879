"""The SVM classifiers' speed against scikit-learn's, on one thread.

    python benchmarks/svc_speed.py [DATA_FOLDER] [--large]

The folder holds letter, dna and pendigits as NAME.csv.gz; without one, scikit-learn's
digits is used. Half of each set, up to 5,000 rows, is trained on, and as many rows are
predicted. scikit-learn-intelex is timed too where it is installed. --large runs only
the fits of 20,000 rows, which cost scikit-learn minutes.
"""

import argparse
import multiprocessing
import resource
import sys
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn.datasets import load_digits, make_classification
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from timing import best_times, data_folder, load_dataset, print_table

import couplingopt as co

warnings.filterwarnings("ignore", ".*`prob", FutureWarning)
warnings.filterwarnings("ignore", "random_state does not influence oneDAL")
WITH_PROBABILITY = {"C": 10, "probability": True, "random_state": 0}
cpu_times = partial(best_times, clock=time.process_time)


def halves(X, y, most=5000):
    """Return standardised training rows, their labels, and as many new rows."""
    size = min(most, len(y) // 2)
    X, new, y, _ = train_test_split(
        X, y, train_size=size, test_size=size, stratify=y, random_state=0
    )
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), y, scaler.transform(new)


def fit_gains(X, y, repeats=2, **settings):
    """Return the seconds of the fits, and how many times faster than SVC they are."""
    settings = {"C": 10} | settings
    probability = WITH_PROBABILITY | settings
    models = {
        "peer": SVC(**probability),
        "ours": co.CoupledSVC(**settings).fit(X, y),  # compiles, the first time
        "plain_peer": SVC(**settings),
        "plain": co.SVC(**settings),
    }
    if find_spec("sklearnex") and len(np.unique(y)) < 100:
        from sklearnex.svm import SVC as IntelSVC

        models["intel"] = IntelSVC(**probability, n_jobs=1)
        models["plain_intel"] = IntelSVC(**settings, n_jobs=1)
    fits = {name: partial(model.fit, X, y) for name, model in models.items()}
    t = cpu_times(repeats=repeats, **fits)
    gains = {
        "`CoupledSVC`": t["peer"] / t["ours"],
        "`co.SVC()`": t["plain_peer"] / t["plain"],
    }
    if find_spec("sklearnex"):
        gains["intelex, probabilities"] = t["peer"] / t.get("intel", np.nan)
        gains["intelex, none"] = t["plain_peer"] / t.get("plain_intel", np.nan)
    seconds = {"`CoupledSVC`, s (SVC)": f"{t['ours']:.2f} ({t['peer']:.2f})"}
    return gains | seconds, models


def prediction_gains(peer, ours, new):
    ours.predict_proba(new)
    t = cpu_times(
        peer=lambda: peer.predict_proba(new),
        ours=lambda: ours.predict_proba(new),
        peer_row=lambda: peer.predict_proba(new[:1]),
        row=lambda: ours.predict_proba(new[:1]),
    )
    return {
        "`predict_proba`, times faster": t["peer"] / t["ours"],
        "`predict_proba`, s (SVC)": f"{t['ours']:.3f} ({t['peer']:.3f})",
        "1 row, ms (SVC)": f"{1e3 * t['row']:.2f} ({1e3 * t['peer_row']:.2f})",
    }


def geometric_mean(rows):
    means = {
        key: np.exp(np.mean([np.log(row[key]) for row in rows]))
        for key, value in rows[0].items()
        if isinstance(value, float)
    }
    return dict.fromkeys(rows[0], "") | means | {"Data": "Geometric mean"}


def print_speeds(datasets):
    fits, predictions = [], []
    for name, data in datasets.items():
        X, y, new = halves(*data)
        gains, models = fit_gains(X, y)
        fits.append({"Data": name} | gains)
        gains = prediction_gains(models["peer"], models["ours"], new)
        predictions.append({"Data": name} | gains)
    fits.append(geometric_mean(fits))
    if "letter" in datasets:
        X, y, _ = halves(*datasets["letter"], most=9000)
        odd = np.unique(y, return_inverse=True)[1] % 2
        fits.append({"Data": "One pair of 9,000 rows"} | fit_gains(X, odd, 1)[0])
    random, y = np.random.default_rng(0), np.arange(1500) // 5
    X = random.normal(size=(300, 384))[y] + 2 * random.normal(size=(1500, 384))
    gains, _ = fit_gains(X, y, 1, kernel="linear")
    fits.append({"Data": "300 classes of 5 rows, linear"} | gains)
    print("\n`fit`, times faster than `SVC` with and without probabilities:")
    print_table(fits)
    print_table([*predictions, geometric_mean(predictions)])


def large_fit(is_ours, n_classes, n_rows=20_000):
    """Return the fit's seconds, and the peak memory of its whole process in MB."""
    X, y = make_classification(
        n_rows, 20, n_informative=10, n_classes=n_classes, random_state=0
    )
    X = StandardScaler().fit_transform(X)
    model = co.CoupledSVC(C=10) if is_ours else SVC(**WITH_PROBABILITY)
    seconds = cpu_times(fit=lambda: model.fit(X, y), repeats=1)["fit"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def in_a_fresh_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(large_fit, *arguments).result()


def print_large():
    rows = []
    for n_classes in (2, 10):
        in_a_fresh_process(True, n_classes, 8000)  # compiles, the first time
        seconds, memory = in_a_fresh_process(True, n_classes)
        peer_seconds, peer_memory = in_a_fresh_process(False, n_classes)
        rows.append(
            {
                "Data": f"20,000 rows, {n_classes} classes",
                "`fit`, times faster": peer_seconds / seconds,
                "`fit`, s (SVC)": f"{seconds:.1f} ({peer_seconds:.0f})",
                "Peak memory, MB (SVC)": f"{memory:.0f} ({peer_memory:.0f})",
            }
        )
    print_table(rows)


def print_scaling():
    X, y = load_digits(return_X_y=True)
    model = co.CoupledSVC(C=10).fit(X, y)
    rows = []
    for n_rows in (30_000, 300_000):
        new = np.resize(X.astype(np.float32), (n_rows, X.shape[1]))
        times = best_times(
            predict=lambda new=new: model.predict_proba(new), clock=time.process_time
        )
        tracemalloc.start()
        output = model.predict_proba(new)
        working = tracemalloc.get_traced_memory()[1] - output.nbytes
        tracemalloc.stop()
        rows.append(
            {
                "Rows of digits": f"{n_rows:,}",
                "`predict_proba`, s": times["predict"],
                "Working memory, MB": working / 1e6,
            }
        )
    print_table(rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="?", help="default: COUPLINGOPT_DATA")
    parser.add_argument("--large", action="store_true", help="fit 20,000 rows")
    arguments = parser.parse_args()
    folder = data_folder(arguments.data)
    if "probability" not in SVC().get_params():
        raise SystemExit("The peer, SVC(probability=True), needs scikit-learn < 1.11.")
    if arguments.large:
        print_large()
        return
    if folder:
        names = ("letter", "dna", "pendigits")
        print_speeds({name: load_dataset(folder, name) for name in names})
    else:
        print_speeds({"digits": load_digits(return_X_y=True)})
    print_scaling()


if __name__ == "__main__":
    main()

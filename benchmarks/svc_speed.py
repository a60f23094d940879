"""CoupledSVC's speed against SVC(probability=True), on one thread.

    python benchmarks/svc_speed.py [DATA_FOLDER]

The folder holds letter, dna and pendigits as NAME.csv.gz; without one, scikit-learn's
digits is used. Half of each set, up to 5,000 rows, is trained on, and as many rows are
predicted. A second table shows how prediction scales with the rows.
"""

import argparse
import time
import tracemalloc
import warnings

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from timing import best_times, data_folder, load_dataset, print_table

import couplingopt as co


def compare(X, y):
    """Return the best fit and prediction times of both models."""
    size = min(5000, len(y) // 2)
    X, new, y, _ = train_test_split(
        X, y, train_size=size, test_size=size, stratify=y, random_state=0
    )
    scaler = StandardScaler().fit(X)
    X, new = scaler.transform(X), scaler.transform(new)
    ours = co.CoupledSVC(C=10).fit(X, y)  # compiles, the first time
    peer = SVC(C=10, probability=True, random_state=0)
    return best_times(
        peer_fit=lambda: peer.fit(X, y),
        fit=lambda: ours.fit(X, y),
        peer_predict=lambda: peer.predict_proba(new),
        predict=lambda: ours.predict_proba(new),
        peer_row=lambda: peer.predict_proba(new[:1]),
        row=lambda: ours.predict_proba(new[:1]),
        clock=time.process_time,
    )


def print_speeds(datasets):
    rows, gains = [], []
    for name, (X, y) in datasets.items():
        t = compare(X, y)
        gains.append([t["peer_fit"] / t["fit"], t["peer_predict"] / t["predict"]])
        rows.append(
            {
                "Data": name,
                "`fit`, times faster": gains[-1][0],
                "`predict_proba`, times faster": gains[-1][1],
                "`fit`, s (SVC)": f"{t['fit']:.2f} ({t['peer_fit']:.2f})",
                "`predict_proba`, s (SVC)": (
                    f"{t['predict']:.3f} ({t['peer_predict']:.3f})"
                ),
                "1 row, ms (SVC)": f"{1e3 * t['row']:.2f} ({1e3 * t['peer_row']:.2f})",
            }
        )
    means = ["Geometric mean", *np.exp(np.log(gains).mean(axis=0)), "", "", ""]
    print_table([*rows, dict(zip(rows[0], means, strict=True))])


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
    folder = data_folder(parser.parse_args().data)
    if "probability" not in SVC().get_params():
        raise SystemExit("The peer, SVC(probability=True), needs scikit-learn < 1.11.")
    warnings.filterwarnings("ignore", ".*`probability` parameter", FutureWarning)
    if folder:
        names = ("letter", "dna", "pendigits")
        print_speeds({name: load_dataset(folder, name) for name in names})
    else:
        print_speeds({"digits": load_digits(return_X_y=True)})
    print_scaling()


if __name__ == "__main__":
    main()

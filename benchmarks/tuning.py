"""CoupledSVCCV against a grid search of SVC and its refit, on one thread.

    python benchmarks/tuning.py [DATA_FOLDER] [--seeds 3]

Every NAME.csv.gz in the folder and in its subfolder binary is a data set, beside
scikit-learn's digits and breast cancer. Each is split into at most 1,500 training and
2,000 test rows, and standardised. The peer searches CoupledSVCCV's default grid for
accuracy, then fits SVC(probability=True). One split takes about a minute.
"""

import argparse
import time
import warnings

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from timing import best_times, data_folder, load_dataset, print_table

import couplingopt as co


class TunedPeer:
    """What a careful user of scikit-learn does."""

    def fit(self, X, y):
        defaults, scale = co.CoupledSVCCV(), 1 / (X.shape[1] * X.var())
        grid = {"C": defaults.Cs, "gamma": [scale * each for each in defaults.gammas]}
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        best = GridSearchCV(SVC(), grid, cv=folds, refit=False).fit(X, y).best_params_
        self.model = SVC(**best, probability=True, random_state=0).fit(X, y)

    def predict_proba(self, X):
        return self.model.predict_proba(X)


def measure(model, X, y, seed):
    """Return the test log loss and accuracy, and the seconds to fit and to predict."""
    y, size = np.unique(y, return_inverse=True)[1], min(1500, len(y) // 2)
    X, new, y, truth = train_test_split(
        X,
        y,
        train_size=size,
        test_size=min(2000, len(y) - size),
        stratify=y,
        random_state=seed,
    )
    scaler = StandardScaler().fit(X)
    X, new = scaler.transform(X), scaler.transform(new)
    fit = best_times(run=lambda: model.fit(X, y), repeats=1, clock=time.process_time)
    p = model.predict_proba(new)
    predict = best_times(run=lambda: model.predict_proba(new), clock=time.process_time)
    loss = -np.log(p[np.arange(len(truth)), truth].clip(1e-15)).mean()
    return loss, np.mean(p.argmax(axis=1) == truth), fit["run"], predict["run"]


def print_comparison(datasets, n_seeds):
    models = [TunedPeer(), co.CoupledSVCCV(), co.CoupledSVCCV(combine="best")]
    models.append(co.CoupledSVCCV(kernel=("rbf", "laplacian")))
    rows, ratios = [], []
    for name, (X, y) in datasets.items():
        peer, stack, best, both = (
            np.mean([measure(model, X, y, seed) for seed in range(n_seeds)], axis=0)
            for model in models
        )
        losses = [each[0] / peer[0] for each in (stack, best, both)]
        ratios.append([*losses, *peer[2:] / stack[2:], *peer[2:] / both[2:]])
        rows.append([name, *ratios[-1], f"{stack[1]:.3f} ({peer[1]:.3f})"])
    rows.append(["Geometric mean", *np.exp(np.log(ratios).mean(axis=0)), ""])
    columns = ["Data", "Log loss ratio", '`"best"`', "Two kernels"]
    columns += ["`fit`, times faster", "`predict_proba`"]
    columns += ["Two kernels: `fit`", "Two kernels: `predict_proba`", "Accuracy (peer)"]
    print_table([dict(zip(columns, row, strict=True)) for row in rows])


def datasets_in(folder):
    paths = sorted(folder.glob("*.csv.gz")) if folder else []
    names = [path.name.removesuffix(".csv.gz") for path in paths]
    return {name: load_dataset(folder, name) for name in names}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="?", help="default: COUPLINGOPT_DATA")
    parser.add_argument("--seeds", type=int, default=1, help="splits of each set")
    arguments = parser.parse_args()
    folder = data_folder(arguments.data)
    if "probability" not in SVC().get_params():
        raise SystemExit("The peer, SVC(probability=True), needs scikit-learn < 1.11.")
    warnings.filterwarnings("ignore", ".*`probability` parameter", FutureWarning)
    digits, cancer = load_digits(return_X_y=True), load_breast_cancer(return_X_y=True)
    for X, y in (digits, cancer):
        co.CoupledSVCCV().fit(X, y)  # compiles, the first time
    print_comparison(datasets_in(folder) | {"digits": digits}, arguments.seeds)
    binary = datasets_in(folder and folder / "binary")
    print_comparison(binary | {"breast cancer": cancer}, arguments.seeds)


if __name__ == "__main__":
    main()

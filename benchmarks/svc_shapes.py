"""`co.SVC` against scikit-learn's over a sweep of shapes, on one thread.

    python benchmarks/svc_shapes.py [--rows N] [--plain] [--only WORD ...]

The rows are noisy class centres. Sparse ones keep 2% of their entries, or two a row.
Unscaled ones have a column of years, and columns whose units differ tenfold. With
"gamma=1/p" they have a column of incomes instead, and a gamma that ignores it.
Dense rows of 5,000 features are a third as many as the others.
"""

import argparse
import time
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.svm import SVC
from timing import best_times, print_table

import couplingopt as co

warnings.filterwarnings("ignore", ".*`prob", FutureWarning)
warnings.filterwarnings("ignore", "The number of unique classes")
KERNELS = ("rbf", "linear", "poly", "sigmoid", "precomputed")
WORK = ("fit", "one row", "batch")


def draw(n_rows, layout, scale, n_features, n_classes):
    """Return training rows, their labels, and as many new rows."""
    random = np.random.default_rng(0)
    y = np.arange(2 * n_rows) % n_classes
    share = 1 if layout == "dense" else max(0.02, 2 / n_features)
    lead = min(2 / (share * n_features**0.5), 2)
    X = lead * random.normal(size=(n_classes, n_features))[y]
    X += random.normal(size=X.shape)
    X *= random.random(X.shape) < share
    X /= X.std() * n_features**0.5
    if scale == "unscaled":
        X *= np.geomspace(1, 10, n_features)
        X[:, 0] = random.integers(2015, 2025, len(X))
    elif scale == "gamma=1/p":
        X[:, 0] = random.lognormal(13, 0.5, len(X))
    X = X if layout == "dense" else sparse.csr_matrix(X)
    return X[:n_rows], y[:n_rows], X[n_rows:]


def shapes():
    for layout, scale, n_features, n_classes, kernel in product(
        ("dense", "sparse"),
        ("scaled", "unscaled", "gamma=1/p"),
        (5, 100, 5000),
        (2, 10, 300),
        KERNELS,
    ):
        is_plain = (layout, scale, n_features) == ("dense", "scaled", 100)
        if (kernel != "precomputed" or is_plain) and (
            scale != "gamma=1/p" or kernel == "rbf"
        ):
            yield layout, scale, n_features, n_classes, kernel


def gain(ours, peer):
    """Return how many times as fast ours is, from as many turns as fit in 0.2 s."""
    turns = partial(best_times, ours=ours, peer=peer, clock=time.process_time)
    first = turns(repeats=1)
    repeats = min(int(0.2 / sum(first.values())), 20)
    if repeats or first["ours"] > first["peer"]:  # which may have loaded a kernel
        first = turns(repeats=max(repeats, 3))
    return first["peer"] / first["ours"]


def gains(n_rows, probability, *shape):
    *shape, kernel = shape
    layout, _, n_features, n_classes = shape
    if layout == "dense" and n_features > 1000:  # or scikit-learn would need an hour
        n_rows //= 3
    X, y, new = draw(max(n_rows, 2 * n_classes), *shape)
    new = new[: 200 if n_classes > 100 else None]
    if kernel == "precomputed":
        X, new = X @ X.T, new @ X.T
    gamma = "auto" if shape[1] == "gamma=1/p" else "scale"
    settings = {"kernel": kernel, "gamma": gamma, "probability": probability}
    models = co.SVC(**settings), SVC(**settings, random_state=0)
    methods = [
        getattr(model, "predict_proba" if probability else "predict")
        for model in models
    ]
    return (
        gain(*(partial(model.fit, X, y) for model in models)),
        gain(*(partial(method, new[:1]) for method in methods)),
        gain(*(partial(method, new) for method in methods)),
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=1200, help="at least 2 a class")
    parser.add_argument("--plain", action="store_true", help="no probabilities")
    parser.add_argument("--only", nargs="*", default=[], help="such as: sparse rbf")
    arguments = parser.parse_args()
    results = {}
    for shape in shapes():
        if set(arguments.only) <= set(map(str, shape)):
            results[shape] = gains(arguments.rows, not arguments.plain, *shape)
            print(*shape, *(f"{each:.2f}" for each in results[shape]), flush=True)
    table = pd.DataFrame(results, WORK).T
    print_table(
        [
            {
                "Work": work,
                "Geometric mean": np.exp(np.log(column).mean()),
                "Least": column.min(),
                "Its shape": " ".join(map(str, column.idxmin())),
                "Under 0.8": f"{(column < 0.8).sum()} of {len(column)}",
            }
            for work, column in table.items()
        ]
    )


if __name__ == "__main__":
    main()

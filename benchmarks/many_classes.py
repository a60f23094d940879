"""300 classes of 5 rows and 384 features, linear: the costs beside SVC's.

python benchmarks/many_classes.py
"""

import pickle
import time
import warnings
from functools import partial

import numpy as np
from sklearn.svm import SVC
from timing import best_times, print_table

import couplingopt as co


def main():
    if "probability" not in SVC().get_params():
        raise SystemExit("This scikit-learn has no SVC(probability=True).")
    warnings.filterwarnings("ignore", ".*`probability` parameter", FutureWarning)
    random, y = np.random.default_rng(0), np.arange(1800) % 300
    X = random.normal(size=(300, 384))[y] + 3.5 * random.normal(size=(len(y), 384))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    (X, new), (y, new_y) = np.split(X, [1500]), np.split(y, [1500])
    models = {
        "`SVC(probability=True)`": SVC(kernel="linear", probability=True),
        "`co.SVC(probability=True)`": co.SVC(kernel="linear", probability=True),
        "`CoupledSVC`": co.CoupledSVC(kernel="linear"),
    }
    timed = partial(best_times, clock=time.process_time)
    fits = timed(repeats=2, **{n: partial(m.fit, X, y) for n, m in models.items()})
    rows = timed(
        repeats=30, **{n: partial(m.predict_proba, new[:1]) for n, m in models.items()}
    )
    print_table(
        [
            {
                "Model": name,
                "Fit, s": fits[name],
                "One row, ms": 1e3 * rows[name],
                "Pickle, MB": len(pickle.dumps(model)) / 1e6,
                "Accuracy": model.score(new, new_y),
            }
            for name, model in models.items()
        ]
    )


if __name__ == "__main__":
    main()

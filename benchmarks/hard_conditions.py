"""Training sets on which a calibration can go wrong, for ``quality.py --table hard``.

A condition takes a data set and a seed, and returns a :class:`Trial`. Its test rows
are always ordinary ones, with the base rates that the training rows were drawn with.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler

TEST_ROWS = 1000


@dataclass
class Trial:
    X: np.ndarray
    y: np.ndarray
    test_X: np.ndarray
    test_y: np.ndarray
    settings: dict = field(default_factory=dict)
    sample_weight: np.ndarray | None = None


def draw(X, y, random, n_rows=400, *, per_class=None, **settings):
    """Split each class, with at most half of it for training, and standardise."""
    y = np.unique(y, return_inverse=True)[1]
    train, test = [], []
    for label in range(y.max() + 1):
        rows = random.permutation(np.flatnonzero(y == label))
        size = per_class or round(len(rows) * min(n_rows / len(y), 0.5))
        size = np.clip(size, 2, len(rows) // 2)
        train.append(rows[:size])
        test.append(rows[size:][: round(TEST_ROWS * len(rows) / len(y))])
    train, test = random.permutation(np.concatenate(train)), np.concatenate(test)
    scale = StandardScaler().fit(X[train]).transform
    settings = {"C": 10} | settings
    return Trial(scale(X[train]), y[train], scale(X[test]), y[test], settings)


def with_rare_classes(X, y, random):
    """Keep a tenth of the rows of every other class, but eight at least."""
    y = np.unique(y, return_inverse=True)[1]
    kept = []
    for label in range(y.max() + 1):
        rows = random.permutation(np.flatnonzero(y == label))
        kept.extend(rows[: max(len(rows) // 10, 8)] if label % 2 else rows)
    return X[kept], y[kept]


def with_wrong_labels(y, random, share):
    wrong = random.random(len(y)) < share
    shifted = (y + random.integers(1, y.max() + 1, len(y))) % (y.max() + 1)
    return np.where(wrong, shifted, y)


def imbalance(X, y, random, **settings):
    return draw(*with_rare_classes(X, y, random), random, **settings)


def label_noise(X, y, random, n_rows=400, **settings):
    y = with_wrong_labels(np.unique(y, return_inverse=True)[1], random, 0.3)
    return draw(X, y, random, n_rows, **settings)


def copied(X, y, random, *, noisy):
    trial = (label_noise if noisy else draw)(X, y, random, 200, C=100)
    rows = random.permutation(3 * len(trial.y)) // 3
    trial.X, trial.y = trial.X[rows], trial.y[rows]
    return trial


def oversampled(X, y, random):
    """Draw more rows of each class, as imbalanced-learn's RandomOverSampler does."""
    trial = imbalance(X, y, random)
    counts = np.bincount(trial.y)
    extra = [
        random.choice(np.flatnonzero(trial.y == label), counts.max() - count)
        for label, count in enumerate(counts)
    ]
    rows = np.concatenate([np.arange(len(trial.y)), *extra])
    trial.X, trial.y = trial.X[rows], trial.y[rows]
    return trial


def discrete(X, y, random):
    """Keep three features, each cut into at most four bins and one-hot encoded."""
    varied = np.flatnonzero(np.mean(np.median(X, axis=0) != X, axis=0) > 0.15)
    columns = X[:, random.choice(varied, 3, replace=False)]
    bins = KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform")
    return draw(bins.fit_transform(columns), y, random, 600)


def few_rows(X, y, random, *, per_class):
    return draw(X, y, random, per_class=per_class)


def uneven_weights(X, y, random):
    trial = draw(X, y, random)
    trial.sample_weight = np.exp(3 * random.normal(size=len(trial.y)))
    return trial


def one_heavy_row(X, y, random):
    trial = draw(X, y, random)
    trial.sample_weight = np.r_[1e6, np.ones(len(trial.y) - 1)]
    return trial


def two_classes(X, y, random, n_rows):
    labels = np.unique(y, return_inverse=True)[1]
    return draw(X, labels % 2, random, n_rows)


def narrow_kernel(X, y, random, *, per_class):
    """Use a kernel that falls to nearly zero between rows, as unscaled features do."""
    gamma = 10 ** random.uniform(1, 2.5) / X.shape[1]
    return draw(X, y, random, per_class=per_class, gamma=gamma, C=1)


def sparse_text(X, y, random):
    """Write documents in as many topics as the set has classes, with Zipf's law."""
    n_topics, n_words, n_train = len(np.unique(y)), 3000, 400
    liking = np.exp(random.uniform(0.4, 0.8) * random.normal(size=(n_topics, n_words)))
    liking /= np.arange(n_words) + 10
    liking /= liking.sum(axis=1, keepdims=True)
    topic = np.arange(n_train + TEST_ROWS) % n_topics
    lengths = 3 + random.lognormal(3.3, 0.8, len(topic)).astype(int)
    counts = sparse.csr_matrix(random.multinomial(lengths, liking[topic]))
    weigh = TfidfTransformer().fit(counts[:n_train]).transform
    parts = [(weigh(counts[s]), topic[s]) for s in (np.s_[:n_train], np.s_[n_train:])]
    return Trial(*parts[0], *parts[1], {"kernel": "linear"})


CONDITIONS = {
    "Imbalance": imbalance,
    'Imbalance, `class_weight="balanced"`': partial(
        imbalance, class_weight="balanced", C=1
    ),
    "Copied rows": partial(copied, noisy=False),
    "Copied rows with label noise": partial(copied, noisy=True),
    "Oversampled rare classes": oversampled,
    "Discrete features": discrete,
    "Label noise": label_noise,
    "2 rows a class": partial(few_rows, per_class=2),
    "3 rows a class": partial(few_rows, per_class=3),
    "5 rows a class": partial(few_rows, per_class=5),
    "Uneven weights": uneven_weights,
    "One heavy row": one_heavy_row,
    "Sparse text": sparse_text,
    "Two classes": partial(two_classes, n_rows=400),
    "Two classes, 20 rows": partial(two_classes, n_rows=20),
    "Strong penalty": partial(draw, n_rows=200, C=0.02),
    "Narrow kernel": partial(narrow_kernel, per_class=20),
    "Narrow kernel, 2 rows a class": partial(narrow_kernel, per_class=2),
}

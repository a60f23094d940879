"""Data for the voting model, and the model written out."""

import numpy as np

FEATURES = ["sign", "margin", "soft"]
STRUCTURES = ["shared", "local", "full"]


def hinge(scores):
    """A feature map that is neither odd nor bounded."""
    return np.maximum(scores, 0)


def votes(code, n=400, signal=0.6, seed=0):
    """Labels, and noisy scores that lean towards them."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(n) % code.n_labels)
    scores = signal * code.matrix.T[y] + random.normal(size=(n, code.n_classifiers))
    return np.array(code.labels)[y], scores


def own_side(score, features):
    if callable(features):
        return features(score)[:, None]
    if features == "margin":
        return np.eye(4)[np.digitize(score, [-1, 0, 1])]
    return (np.tanh(score) if features == "soft" else 1.0 * (score > 0))[:, None]


def literal_design(scores, code, features, structure):
    """Θ(x, y) of the paper, written out: (row, label, parameter)."""
    n, k = len(scores), code.n_labels
    cells = []
    for a, y in np.ndindex(code.matrix.shape):
        side = 1 if structure == "full" else code.matrix[a, y]
        if side:
            cells.append(
                np.eye(k)[y][:, None] * own_side(side * scores[:, a], features)[:, None]
            )
    parts = {"shared": [sum(cells)], "local": [sum(cells), *cells], "full": cells}
    return np.dstack([np.broadcast_to(np.eye(k), (n, k, k)), *parts[structure]])

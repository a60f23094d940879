"""The data behind the stored objects. Their answers rest on it, so it never changes."""

import numpy as np
import pandas as pd

LABELS = np.array(["fig", "pear", "plum", "sloe"])
NAMES = ["fig/pear", "fig/plum", "pear/plum"]

# Sines stand in for random numbers, whose streams may change between versions.
POSITION = np.arange(48) % 4
X = np.sin(np.arange(1, 145).reshape(48, 3) ** 2.0) + np.eye(4, 3)[POSITION] * 1.5
Y = LABELS[POSITION]
NEW_X = X[:6] * 0.8 + 0.1
WEIGHT = np.arange(48) % 5 * 1.0
GROUP = np.arange(48) // 4
SCORES = X @ [[1, 1, 0], [-1, 0, 1], [0, -1, -1]] + np.cos(X * 40)
PAIRS = pd.DataFrame([[0.9, 0.4, 0.7], [0.2, np.nan, 0.6]], ["x", "y"], NAMES)

_ROW = np.arange(24)
_BIRDS = np.array(["owl", "wren", "kite", "lark"])
GAMES = pd.DataFrame(
    {
        "side_a": _BIRDS[_ROW % 4],
        "side_b": _BIRDS[(_ROW + 1 + _ROW // 4 % 3) % 4],
        "wins_a": _ROW**2 % 5 + (_ROW % 4 == 0),
        "wins_b": _ROW**3 % 7 % 4,
        "draws": _ROW**2 % 3,
        "home": _ROW**3 % 11 % 3 - 1,
    },
    index=_ROW * 10,
)
COVARIATES = pd.DataFrame(
    {"wind": np.sin(_ROW**2.0), "rest": 100 * np.cos(_ROW**2.0)}, GAMES.index
)


def frame(rows):
    return pd.DataFrame(rows, np.arange(len(rows)) + 100, ["sweet", "sour", "size"])


def wide(rows):
    """Spread each row over 120 columns, nearly all zero."""
    return np.kron(rows, np.eye(1, 40))

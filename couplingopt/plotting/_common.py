"""What the plots share."""

from __future__ import annotations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from .._base.arrays import Indices
from .._base.containers import as_column


def axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """Return the given axes, or those of a new figure."""
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def literal(label: object) -> str:
    """Keep matplotlib from reading a label with dollar signs as mathematics."""
    return str(label).replace("$", r"\$")


def label_positions(y: ArrayLike, labels: ArrayLike, n_samples: int) -> Indices:
    """Return the position of each of ``y`` among ``labels``."""
    y = np.ravel(as_column(y))
    if len(y) != n_samples:
        raise ValueError(f"y has {len(y)} labels for {n_samples} samples.")
    positions = pd.Index(np.asarray(labels)).get_indexer(y)
    if (positions < 0).any():
        raise ValueError(
            f"y holds {y[positions < 0].tolist()[0]!r}, which is not among the labels "
            f"{np.asarray(labels).tolist()}."
        )
    return positions

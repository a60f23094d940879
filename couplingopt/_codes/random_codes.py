"""Random code matrices that identify their labels."""

import math
from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .structure import Structure

Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None

_CANDIDATES = 10


def default_size(n_labels: int, with_zeros: bool) -> int:
    """Allwein, Schapire and Singer's sizes, raised to stay clear of K − 1 rows."""
    usual = (15 if with_zeros else 10) * math.log2(n_labels)
    most = _most_rows(min(n_labels, 64), with_zeros)  # from there on, it is no limit
    return min(math.ceil(max(usual, 1.5 * n_labels)), most)


def _most_rows(n_labels: int, with_zeros: bool) -> int:
    if with_zeros:
        return (3**n_labels - 2 ** (n_labels + 1) + 1) // 2
    return 2 ** (n_labels - 1) - 1


def random_matrix(
    n_labels: int, n_rows: int, with_zeros: bool, random_state: Seed
) -> NDArray[np.int8]:
    """Draw several valid codes; keep the one whose closest codewords differ most."""
    most = _most_rows(n_labels, with_zeros)
    if not isinstance(n_rows, Integral) or not n_labels - 1 <= n_rows <= most:
        raise ValueError(
            f"n_classifiers={n_rows!r} cannot work: {n_labels} labels need a whole "
            f"number from {n_labels - 1} (to be identified) to {most} (the distinct "
            "rows). Leave it out for a suitable size."
        )
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    rng = np.random.default_rng(random_state)
    entries = np.array([1, -1, 0, 0] if with_zeros else [1, -1], dtype=np.int8)
    candidates: list[NDArray[np.int8]] = []
    while len(candidates) < _CANDIDATES:
        matrix = _distinct_rows(rng, entries, n_rows, n_labels)
        # Sparse rows can pin down a label that is in none of them, but only by
        # subtraction, so every label has to appear.
        if matrix.any(axis=0).all() and not Structure(matrix).confounded:
            candidates.append(matrix)
    return min(candidates, key=_largest_overlap)


def _distinct_rows(
    rng: np.random.Generator, entries: NDArray[np.int8], n_rows: int, n_labels: int
) -> NDArray[np.int8]:
    rows: dict[bytes, NDArray[np.int8]] = {}
    while len(rows) < n_rows:
        drawn = rng.choice(entries, (n_rows, n_labels))
        for row in drawn[(drawn.max(axis=1) > 0) & (drawn.min(axis=1) < 0)]:
            rows.setdefault(max(row.tobytes(), (-row).tobytes()), row)
    return np.array(list(rows.values())[:n_rows])


def _largest_overlap(matrix: NDArray[np.int8]) -> float:
    overlap = matrix.T.astype(float) @ matrix.astype(float)
    return float(overlap[np.triu_indices_from(overlap, 1)].max())

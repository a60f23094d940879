"""Each sample's code without the labels that it cannot have.

Dropping labels drops the classifiers that are left with an empty side. On pairs and on
one-vs-rest, what remains depends only on how many labels are left, so samples with
different candidates are still solved together.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Indices, Mask
from .._base.precision import SMALLEST_PREDICTION
from .._codes.code import Code
from .._codes.structure import PairStructure, Structure, every_pair

# How many predictions are rearranged at a time.
BLOCK_CELLS = 2**20
# Past this size, a table of every pair's classifiers costs more than it saves.
_MOST_TABLE_CELLS = 2**22
_MOST_REPEATS = 8
# Stands for a classifier of a restricted code that the whole code does not have.
ABSENT = -1


class Layout(NamedTuple):
    """Where a restricted code's rows and labels are in the whole code.

    The arrays have a row for each sample, or one for all. A lone label has no code.
    """

    code: Code | None
    labels: Indices
    columns: Indices
    flipped: Mask | None = None


def to_logits(probability: Floats) -> Floats:
    """Clip as the solvers do. Unlike 1 − r, changing a logit's sign loses no digits."""
    r = np.clip(probability, SMALLEST_PREDICTION, 1 - SMALLEST_PREDICTION)
    return np.log(r / (1 - r))


@lru_cache(maxsize=64)
def repeated_pairs(n_labels: int, repeats: int) -> Code:
    """Return the one-vs-one code, this many times over."""
    return Code._of_pairs(np.tile(every_pair(n_labels), repeats), range(n_labels))


def equal_groups(keys: NDArray[np.generic]) -> list[Indices]:
    """Return the positions of each distinct key."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    groups = np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)
    return groups if len(keys) else []


_Groups = Iterator[tuple[Indices, Layout]]


def arrangement(structure: Structure, symmetric: bool) -> Callable[[Mask], _Groups]:
    """Return what sorts samples, by their (n, K) candidates, into groups of one code.

    Only a ``symmetric`` rule lets labels stand in for one another.
    """
    return (symmetric and _by_count(structure)) or partial(_by_pattern, structure)


def _lone(labels: Indices) -> Layout:
    return Layout(None, labels, np.empty((1, 0), dtype=np.intp))


def _by_pattern(structure: Structure, masks: Mask) -> _Groups:
    packed = np.packbits(masks, axis=1)
    for rows in equal_groups(packed.view(f"V{packed.shape[1]}")[:, 0]):
        yield rows, _without_labels(structure, masks[rows[0]])


def _without_labels(structure: Structure, mask: Mask) -> Layout:
    labels = np.flatnonzero(mask)
    if (size := len(labels)) == 1:
        return _lone(labels[None])
    if structure.is_pairwise:
        columns = np.flatnonzero(mask[structure.pairs].all(axis=0))
        places = mask.cumsum() - 1
        kept: Structure = PairStructure(places[structure.pairs[:, columns]], size)
    else:
        matrix = structure.matrix[:, labels]
        columns = np.flatnonzero((matrix.max(axis=1) > 0) & (matrix.min(axis=1) < 0))
        kept = Structure(matrix[columns])
    if not len(columns):  # a code needs a row, so it gets one that abstains
        row = [1, -1] + [-structure.is_full] * (size - 2)
        columns, kept = np.array([ABSENT]), Structure(np.array([row], dtype=np.int8))
    return Layout(Code._of(kept, range(size)), labels[None], columns[None])


class _ByCount:
    """Lays out the samples of a pairwise or one-vs-rest code by their label counts."""

    def __init__(self, structure: Structure, table: Indices, flipped: Mask) -> None:
        # The table holds the row of each label, or the rows of each pair.
        self.is_one_vs_rest, self.table = structure.is_one_vs_rest, table
        self.flipped = flipped if flipped.any() else None

    def __call__(self, masks: Mask) -> _Groups:
        for group in equal_groups(masks.sum(axis=1)):
            labels = masks[group].nonzero()[1].reshape(len(group), -1)
            size = labels.shape[1]
            if size == 1:
                yield group, _lone(labels)
            elif self.is_one_vs_rest:
                yield (
                    group,
                    self._layout(_one_vs_rest(size), labels, self.table[labels]),
                )
            else:
                yield from self._pairs(group, labels)

    def _pairs(self, group: Indices, labels: Indices) -> _Groups:
        size, repeats = labels.shape[1], len(self.table)
        code, (first, second) = repeated_pairs(size, repeats), every_pair(size)
        step = max(BLOCK_CELLS // code.n_classifiers, 8)
        for start in range(0, len(group), step):
            own = labels[start : start + step]
            columns = np.hstack([*self.table[:, own[:, first], own[:, second]]])
            yield group[start : start + step], self._layout(code, own, columns)

    def _layout(self, code: Code, labels: Indices, columns: Indices) -> Layout:
        flipped = None if self.flipped is None else self.flipped[columns]
        return Layout(code, labels, columns, flipped)


_one_vs_rest = lru_cache(maxsize=64)(Code.one_vs_rest)


def _by_count(structure: Structure) -> _ByCount | None:
    if structure.is_one_vs_rest:
        rows = np.argsort(structure.lone_label)
        return _ByCount(structure, rows, ~structure.lone_is_positive)
    if not structure.is_pairwise:
        return None
    size, (low, high) = structure.n_labels, np.sort(structure.pairs, axis=0)
    order = np.argsort(keys := low * size + high, kind="stable")
    repeat = places_among_equals(keys[order])
    repeats = int(repeat.max()) + 1
    if repeats > _MOST_REPEATS or repeats * size**2 > _MOST_TABLE_CELLS:
        return None
    table = np.full((repeats, size, size), ABSENT)
    table[repeat, low[order], high[order]] = order
    return _ByCount(structure, table, structure.pairs[0] != low)


def places_among_equals(ordered: Indices) -> Indices:
    """Count, for each of some sorted keys, the equal ones before it."""
    places = np.arange(len(ordered))
    is_first = np.ones(len(ordered), dtype=bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return places - np.maximum.accumulate(places * is_first)

"""Each sample's code without the labels that it cannot have.

Dropping labels drops the classifiers that are left with an empty side. What remains is
often part of a standard code on that many labels. Samples with different candidates are
then solved together on that code, in which the classifiers that they lack abstain.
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
# Past this many labels, the exhaustive code costs more than a solve for each sample.
_MOST_SPLIT_LABELS = 8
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
    lay_out: Callable[[Indices], _Groups] = partial(_own_codes, structure)
    if symmetric and structure.is_one_vs_rest:
        lay_out = partial(_as_one_vs_rest, structure)
    elif symmetric and structure.is_pairwise:
        if (table := _pair_table(structure)) is not None:
            lay_out = partial(_as_pairs, structure, table)
    elif symmetric and structure.is_full:
        lay_out = partial(_as_splits, structure)

    def arrange(masks: Mask) -> _Groups:
        for group in equal_groups(masks.sum(axis=1)):
            labels = masks[group].nonzero()[1].reshape(len(group), -1)
            if labels.shape[1] == 1:
                yield group, Layout(None, labels, np.empty((1, 0), dtype=np.intp))
            else:
                yield from ((group[rows], layout) for rows, layout in lay_out(labels))

    return arrange


# Each of these takes the (n, k) candidates of samples that have equally many.


def _own_codes(structure: Structure, labels: Indices) -> _Groups:
    keys = np.ascontiguousarray(labels).view(f"V{labels[0].nbytes}")[:, 0]
    for rows in equal_groups(keys):
        yield rows, _own_code(structure, labels[rows[0]])


def _own_code(structure: Structure, labels: Indices) -> Layout:
    size = len(labels)
    if structure.is_pairwise:
        places = np.full(structure.n_labels, ABSENT)
        places[labels] = np.arange(size)
        pairs = places[structure.pairs]
        columns = np.flatnonzero((pairs != ABSENT).all(axis=0))
        kept: Structure = PairStructure(pairs[:, columns], size)
    else:
        matrix = structure.matrix[:, labels]
        columns = np.flatnonzero((matrix.max(axis=1) > 0) & (matrix.min(axis=1) < 0))
        kept = Structure(matrix[columns])
    if not len(columns):  # a code needs a row, so it gets one that abstains
        row = [1, -1] + [-structure.is_full] * (size - 2)
        columns, kept = np.array([ABSENT]), Structure(np.array([row], dtype=np.int8))
    return Layout(Code._of(kept, range(size)), labels[None], columns[None])


def pieces(rows: Indices, code: Code) -> list[Indices]:
    """Cut samples into lots whose predictions on a code are few enough to copy."""
    step = max(BLOCK_CELLS // 4 // code.n_classifiers, 8)
    return np.split(rows, range(step, len(rows), step))


_one_vs_rest = lru_cache(maxsize=64)(Code.one_vs_rest)


def _as_one_vs_rest(structure: Structure, labels: Indices) -> _Groups:
    columns = np.argsort(structure.lone_label)[labels]
    forward = structure.lone_is_positive
    flipped = None if forward.all() else ~forward[columns]
    code = _one_vs_rest(labels.shape[1])
    yield np.arange(len(labels)), Layout(code, labels, columns, flipped)


def _pair_table(structure: Structure) -> Indices | None:
    """Return each pair's rows as (repeats, K, K), unless that is too large."""
    size, (low, high) = structure.n_labels, np.sort(structure.pairs, axis=0)
    order = np.argsort(keys := low * size + high, kind="stable")
    repeat = places_among_equals(keys[order])
    repeats = int(repeat.max()) + 1
    if repeats > _MOST_REPEATS or repeats * size**2 > _MOST_TABLE_CELLS:
        return None
    table = np.full((repeats, size, size), ABSENT)
    table[repeat, low[order], high[order]] = order
    return table


def _as_pairs(structure: Structure, table: Indices, labels: Indices) -> _Groups:
    size, backward = labels.shape[1], np.greater(*structure.pairs)
    code, (first, second) = repeated_pairs(size, len(table)), every_pair(size)
    for rows in pieces(np.arange(len(labels)), code):
        own = labels[rows]
        columns = np.hstack([*table[:, own[:, first], own[:, second]]])
        yield (
            rows,
            Layout(code, own, columns, backward[columns] if backward.any() else None),
        )


@lru_cache(maxsize=64)
def _repeated_splits(n_labels: int, repeats: int) -> Code:
    return Code(np.tile(Code.exhaustive(n_labels).matrix, (repeats, 1)))


def _as_splits(structure: Structure, labels: Indices) -> _Groups:
    n, size = labels.shape
    if size > _MOST_SPLIT_LABELS:
        yield from _own_codes(structure, labels)
        return
    # Row s − 1 of the exhaustive code sets the first label against the bits of s.
    against, n_splits = structure.matrix.T < 0, 2 ** (size - 1) - 1
    backward = against[labels[:, 0]]
    split = np.zeros(backward.shape, dtype=np.uint8)
    for label in labels.T[1:]:
        split = 2 * split + (against[label] != backward)
    order = np.argsort(split, axis=1, kind="stable")
    split = np.take_along_axis(split, order, axis=1).astype(np.intp)
    keys = split + (n_splits + 1) * np.arange(n)[:, None]
    repeat = places_among_equals(keys.ravel()).reshape(split.shape) * (split > 0)
    for group in equal_groups(repeats := repeat.max(axis=1) + 1):
        code = _repeated_splits(size, int(repeats[group[0]]))
        for rows in pieces(group, code):
            sample, place = split[rows].nonzero()
            at = rows[sample], place
            columns = np.full((len(rows), code.n_classifiers), ABSENT)
            columns[sample, repeat[at] * n_splits + split[at] - 1] = order[at]
            yield (
                rows,
                Layout(code, labels[rows], columns, backward[rows[:, None], columns]),
            )


def places_among_equals(ordered: Indices) -> Indices:
    """Count, for each of some sorted keys, the equal ones before it."""
    places = np.arange(len(ordered))
    is_first = np.ones(len(ordered), dtype=bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return places - np.maximum.accumulate(places * is_first)

"""Each sample's code without the labels that it cannot have.

Dropping labels drops the classifiers that are left with an empty side. What remains is
often part of a standard code on that many labels. Samples with different candidates are
then solved together on that code, in which the classifiers that they lack abstain.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.arrays import Floats, Indices, Mask
from .._base.precision import SMALLEST_PREDICTION
from .._codes.code import Code
from .._codes.structure import PairStructure, Structure, every_pair

# How many predictions are rearranged at a time.
BLOCK_CELLS = 2**20
# Stands for a classifier of a restricted code that the whole code does not have.
ABSENT = -1


class Restriction(NamedTuple):
    """A smaller code, and where its samples, labels and rows are in the whole problem.

    The last three arrays have a row for each sample, or one for all.
    """

    code: Code
    rows: Indices
    labels: Indices
    columns: Indices
    flipped: Mask | None = None

    def by_label(self, whole: Floats) -> Floats:
        """Select these samples' candidates from an (n, K) array."""
        return whole[self.rows[:, None], self.labels]

    def by_classifier(self, whole: Floats) -> Floats:
        """Select these samples' classifiers from an (n, M) array."""
        return whole[self.rows[:, None], self.columns]

    def put_by_label(self, whole: NDArray[np.generic], own: ArrayLike) -> None:
        """Store a number for each of these samples' candidates."""
        whole[self.rows[:, None], self.labels] = own

    def put_by_logit(self, whole: Floats, own: Floats) -> None:
        """Store numbers that change sign with their classifiers' direction."""
        if self.flipped is not None:
            own = np.where(self.flipped, -own, own)
        columns = np.broadcast_to(self.columns, own.shape)
        present = columns != ABSENT
        whole[self.rows[present.nonzero()[0]], columns[present]] = own[present]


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


def pieces(rows: Indices, code: Code) -> list[Indices]:
    """Cut samples into lots whose predictions on a code are few enough to copy."""
    step = max(BLOCK_CELLS // 4 // code.n_classifiers, 8)
    return np.split(rows, range(step, len(rows), step))


def places_among_equals(ordered: Indices) -> Indices:
    """Count, for each of some sorted keys, the equal ones before it."""
    places = np.arange(len(ordered))
    is_first = np.ones(len(ordered), dtype=bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return places - np.maximum.accumulate(places * is_first)


def arrangement(
    structure: Structure, symmetric: bool
) -> Callable[[Mask], Iterator[Restriction]]:
    """Return what sorts samples, by their (n, K) candidates, into groups of one code.

    Only a ``symmetric`` rule lets labels stand in for one another.
    """
    lay_out: Callable[[Indices, Indices], Iterator[Restriction]]
    lay_out = partial(_own_codes, structure)
    if symmetric and structure.is_one_vs_rest:
        lay_out = partial(_as_one_vs_rest, structure)
    elif symmetric and structure.is_pairwise:
        if (table := _pair_table(structure)) is not None:
            lay_out = partial(_as_pairs, structure, table)
    elif symmetric and structure.is_full:
        lay_out = partial(_as_splits, structure)

    def arrange(masks: Mask) -> Iterator[Restriction]:
        for rows in equal_groups(masks.sum(axis=1)):
            labels = masks[rows].nonzero()[1].reshape(len(rows), -1)
            if labels.shape[1] == 1:
                alone = Code._of(Structure(np.empty((0, 1), dtype=np.int8)), [0])
                yield Restriction(alone, rows, labels, np.empty((1, 0), dtype=np.intp))
            else:
                yield from lay_out(rows, labels)

    return arrange


# Each of these takes samples that have equally many candidates, and those as (n, k).


def _own_codes(
    structure: Structure, rows: Indices, labels: Indices
) -> Iterator[Restriction]:
    keys = np.ascontiguousarray(labels).view(f"V{labels[0].nbytes}")[:, 0]
    for group in equal_groups(keys):
        yield _own_code(structure, rows[group], labels[group[0]])


def _own_code(structure: Structure, rows: Indices, labels: Indices) -> Restriction:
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
    return Restriction(Code._of(kept, range(size)), rows, labels[None], columns[None])


_one_vs_rest = lru_cache(maxsize=64)(Code.one_vs_rest)


def _as_one_vs_rest(
    structure: Structure, rows: Indices, labels: Indices
) -> Iterator[Restriction]:
    columns = np.argsort(structure.lone_label)[labels]
    forward = structure.lone_is_positive
    flipped = None if forward.all() else ~forward[columns]
    code = _one_vs_rest(labels.shape[1])
    yield Restriction(code, rows, labels, columns, flipped)


def _pair_table(structure: Structure) -> Indices | None:
    """Return each pair's rows as (repeats, K, K), unless that is too large."""
    size, (low, high) = structure.n_labels, np.sort(structure.pairs, axis=0)
    order = np.argsort(keys := low * size + high, kind="stable")
    repeat = places_among_equals(keys[order])
    repeats = int(repeat.max()) + 1
    if repeats > 8 or repeats * size**2 > 2**22:  # it would cost more than it saves
        return None
    table = np.full((repeats, size, size), ABSENT)
    table[repeat, low[order], high[order]] = order
    return table


def _as_pairs(
    structure: Structure, table: Indices, rows: Indices, labels: Indices
) -> Iterator[Restriction]:
    size, backward = labels.shape[1], np.greater(*structure.pairs)
    code, (first, second) = repeated_pairs(size, len(table)), every_pair(size)
    for piece in pieces(np.arange(len(labels)), code):
        own = labels[piece]
        columns = np.hstack([*table[:, own[:, first], own[:, second]]])
        flipped = backward[columns] if backward.any() else None
        yield Restriction(code, rows[piece], own, columns, flipped)


@lru_cache(maxsize=64)
def _repeated_splits(n_labels: int, repeats: int) -> Code:
    return Code(np.tile(Code.exhaustive(n_labels).matrix, (repeats, 1)))


def _as_splits(
    structure: Structure, rows: Indices, labels: Indices
) -> Iterator[Restriction]:
    n, size = labels.shape
    if size > 8:  # the exhaustive code would cost more than a solve for each sample
        yield from _own_codes(structure, rows, labels)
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
        for piece in pieces(group, code):
            sample, place = split[piece].nonzero()
            at = piece[sample], place
            columns = np.full((len(piece), code.n_classifiers), ABSENT)
            columns[sample, repeat[at] * n_splits + split[at] - 1] = order[at]
            flipped = backward[piece[:, None], columns]
            yield Restriction(code, rows[piece], labels[piece], columns, flipped)

"""What solvers need to know about a code's matrix, each part worked out once."""

from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._base.arrays import Floats, Indices, Mask, scatter_add

# A Gram matrix's eigenvalues below this share of the largest are rounding error.
_RANK_TOLERANCE = 1e-13


class Sides(NamedTuple):
    """The positions, in order, of the labels on the two sides of one classifier."""

    plus: tuple[int, ...]
    minus: tuple[int, ...]


class Structure:
    """The shape of a code, and which of its rows suffice to determine p."""

    def __init__(self, matrix: NDArray[np.int8]) -> None:
        self.matrix = matrix
        self.n_classifiers, self.n_labels = matrix.shape

    @cached_property
    def _side_sizes(self) -> Indices:
        return np.stack([(self.matrix == sign).sum(axis=1) for sign in (1, -1)])

    @cached_property
    def is_full(self) -> bool:
        """Whether every row involves every label."""
        return bool(self.matrix.all())

    @cached_property
    def is_pairwise(self) -> bool:
        """Whether every row has one label a side."""
        return bool((self._side_sizes == 1).all())

    @cached_property
    def is_one_vs_one(self) -> bool:
        """Whether the rows are all the pairs, once each."""
        n_pairs = self.n_labels * (self.n_labels - 1) // 2
        if self.n_classifiers != n_pairs or not self.is_pairwise:
            return False
        low, high = np.sort(self.pairs, axis=0)
        return len(np.unique(low * self.n_labels + high)) == n_pairs

    @cached_property
    def is_one_vs_rest(self) -> bool:
        """Whether each label stands alone against all the others in one row."""
        return (
            self.n_classifiers == self.n_labels
            and self.is_full
            and bool((self._side_sizes.min(axis=0) == 1).all())
            and len(np.unique(self.lone_label)) == self.n_labels
        )

    @cached_property
    def pairs(self) -> Indices:
        """The first +1 label and the first −1 label of each row: (2, M)."""
        return np.stack([self.matrix.argmax(axis=1), self.matrix.argmin(axis=1)])

    @cached_property
    def lone_is_positive(self) -> Mask:
        """For one-vs-rest: whether each row's lone label is its +1 side."""
        return self._side_sizes[0] == 1

    @cached_property
    def lone_label(self) -> Indices:
        """For one-vs-rest: the label that stands alone in each row."""
        return np.where(self.lone_is_positive, self.pairs[0], self.pairs[1])

    @cached_property
    def members(self) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """Where each side starts, and its labels: row 0's +1, its −1, row 1's +1..."""
        on_side = self.matrix[:, None] == np.array([[1], [-1]], dtype=np.int8)
        # Unsigned, so that the kernels' indexing needs no test for a negative index.
        starts = np.zeros(2 * self.n_classifiers + 1, dtype=np.uint32)
        starts[1:] = self._side_sizes.T.cumsum()
        return starts, (np.flatnonzero(on_side) % self.n_labels).astype(np.uint32)

    def rows(self) -> list[Sides]:
        """Return the sides of every row."""
        starts, labels = (array.tolist() for array in self.members)
        sides = [tuple(labels[start:stop]) for start, stop in pairwise(starts)]
        return list(map(Sides, sides[::2], sides[1::2]))

    @cached_property
    def sides(self) -> sparse.csr_array:
        """The (2M, K) indicator of all the +1 sides, then all the −1 sides."""
        starts, labels = (array.astype(np.int32) for array in self.members)
        shape = 2 * self.n_classifiers, self.n_labels
        by_row = sparse.csr_array((np.ones(len(labels)), labels, starts), shape)
        return by_row[np.arange(shape[0]).reshape(-1, 2).T.ravel()]

    @cached_property
    def _sides_by_label(self) -> sparse.csr_array:
        return self.sides.T.tocsr()

    @cached_property
    def signs_by_label(self) -> sparse.csr_array:
        """The matrix's transpose, (K, M). Its short integers count votes quickly."""
        size = self.n_classifiers
        return (self.sides[:size] - self.sides[size:]).T.tocsr().astype(np.int16)

    # Sparse products add in a fixed order. BLAS would let a sample's last digits
    # depend on how many samples there are.
    def side_sums(self, probability: NDArray) -> NDArray:
        """Sum (n, K) probabilities over each side: q⁺ and q⁻, as (n, 2, M)."""
        sums = np.ascontiguousarray((self.sides @ probability.T).T)
        return sums.reshape(len(probability), 2, self.n_classifiers)

    def label_sums(self, by_side: NDArray) -> NDArray:
        """Sum (n, 2, M) values over the sides that each label is on: (n, K)."""
        flat = by_side.reshape(len(by_side), 2 * self.n_classifiers)
        return np.ascontiguousarray((self._sides_by_label @ flat.T).T)

    @cached_property
    def _places(self) -> Indices:
        return (self.pairs * self.n_labels + self.pairs[::-1]).ravel()

    def pair_table(self, forward: NDArray, backward: NDArray) -> NDArray:
        """Add up pairwise rows' (n, M) values at [i, j] and at [j, i]: (n, K, K)."""
        both, size = np.concatenate([forward, backward], axis=1), self.n_labels
        return scatter_add(both, self._places, size * size).reshape(-1, size, size)

    def laplacian(self, conductance: NDArray) -> NDArray:
        """Return Cᵀ·diag(conductance)·C of a pairwise code: (n, K, K)."""
        table = self.pair_table(conductance, conductance)
        return table.sum(axis=2)[:, :, None] * np.eye(self.n_labels) - table

    def identifies(self, answered: Mask) -> Mask:
        """Tell, for each (M,) pattern of rows that answered, if they determine p."""
        if self.is_one_vs_rest:
            return (~answered).sum(axis=1) <= 1
        if self.is_pairwise:
            groups = self._groups(answered)
            return (groups == groups[:, :1]).all(axis=1)
        spectra = np.array([np.linalg.eigvalsh(self._gram(rows)) for rows in answered])
        return spectra[:, 0] > _RANK_TOLERANCE * spectra[:, -1]

    @cached_property
    def confounded(self) -> list[list[int]]:
        """Groups of labels whose shares the whole code leaves open; [] if none."""
        if self.is_one_vs_one:
            return []
        return self.left_open(np.ones(self.n_classifiers, dtype=bool))

    def left_open(self, answered: Mask) -> list[list[int]]:
        """Return the groups of labels whose shares these (M,) rows leave open."""
        if self.identifies(answered[None])[0]:
            return []
        if self.is_one_vs_rest:
            return [np.sort(self.lone_label[~answered]).tolist()]
        if self.is_pairwise:
            groups = self._groups(answered[None])[0]
            return [np.flatnonzero(groups == g).tolist() for g in np.unique(groups)]
        spectrum, directions = np.linalg.eigh(self._gram(answered))
        free = directions[:, spectrum <= _RANK_TOLERANCE * spectrum[-1]]
        return [np.flatnonzero(np.abs(free).max(axis=1) > 1e-7).tolist()]

    def _groups(self, answered: Mask) -> NDArray[np.int32]:
        """Find the connected groups of labels, for all patterns in one graph."""
        pattern, row = np.nonzero(answered)
        ends = tuple(self.pairs[:, row] + pattern * self.n_labels)
        size = len(answered) * self.n_labels
        graph = sparse.csr_matrix((np.ones(len(row)), ends), shape=(size, size))
        return connected_components(graph, directed=False)[1].reshape(-1, self.n_labels)

    @cached_property
    def _jacobian(self) -> Floats:
        """Unit gradients of each row's odds, at a p that has no special symmetry."""
        generic = _generic_point(self.n_labels)
        plus, minus = self.matrix > 0, self.matrix < 0
        rows = plus / (plus @ generic) - minus / (minus @ generic)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def _gram(self, answered: Mask) -> Floats:
        rows = self._jacobian[answered]
        return rows.T @ rows + 1 / self.n_labels  # the last term is Σp = 1


@lru_cache(maxsize=32)
def _generic_point(n_labels: int) -> Floats:
    return np.random.default_rng(0).uniform(1, 2, (n_labels, 1))


class PairStructure(Structure):
    """A pairwise code, held as its (2, M) pairs: the matrix is K/16 times as large."""

    def __init__(self, pairs: Indices, n_labels: int) -> None:
        self.n_classifiers, self.n_labels = pairs.shape[1], n_labels
        self.pairs = np.array(pairs, dtype=np.intp, order="C")
        self.is_pairwise, self.is_full = True, n_labels == 2

    @cached_property
    def matrix(self) -> NDArray[np.int8]:  # type: ignore[override]
        """The entries, built when first asked for."""
        matrix = np.zeros((self.n_classifiers, self.n_labels), dtype=np.int8)
        matrix[np.arange(self.n_classifiers), self.pairs] = [[1], [-1]]
        return sealed(matrix)

    @cached_property
    def _side_sizes(self) -> Indices:
        return np.ones_like(self.pairs)

    @cached_property
    def members(self) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """As for any code, but without the matrix."""
        starts = np.arange(2 * self.n_classifiers + 1, dtype=np.uint32)
        return starts, self.pairs.T.ravel().astype(np.uint32)


def every_pair(n_labels: int) -> Indices:
    """Return the (2, M) pairs in their usual order: (0, 1), (0, 2), ..., (1, 2), ..."""
    return np.array(np.triu_indices(n_labels, 1))


def sealed(matrix: NDArray[np.int8]) -> NDArray[np.int8]:
    """Return a copy that is backed by bytes, so that nobody can make it writable."""
    return np.frombuffer(matrix.tobytes(), np.int8).reshape(matrix.shape)


def structure_of(rows: list[Sides], n_labels: int) -> Structure:
    """Return the structure with these rows."""
    if all(len(plus) == len(minus) == 1 for plus, minus in rows):
        return PairStructure(
            np.array([plus + minus for plus, minus in rows]).T, n_labels
        )
    matrix = np.zeros((len(rows), n_labels), dtype=np.int8)
    for entries, (plus, minus) in zip(matrix, rows, strict=True):
        entries[list(plus)], entries[list(minus)] = 1, -1
    return Structure(sealed(matrix))

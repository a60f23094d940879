"""What solvers need to know about a code's matrix, each part worked out once."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

# A Gram matrix's eigenvalues below this share of the largest are rounding error.
_RANK_TOLERANCE = 1e-13


class Structure:
    """The shape of a code, and which of its rows suffice to determine p."""

    def __init__(self, matrix: NDArray[np.int8]) -> None:
        self.matrix = matrix
        self.n_classifiers, self.n_labels = matrix.shape

    @cached_property
    def _side_sizes(self) -> NDArray[np.intp]:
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
    def pairs(self) -> NDArray[np.intp]:
        """The first +1 label and the first −1 label of each row: (2, M)."""
        return np.stack([self.matrix.argmax(axis=1), self.matrix.argmin(axis=1)])

    @cached_property
    def lone_is_positive(self) -> NDArray[np.bool_]:
        """For one-vs-rest: whether each row's lone label is its +1 side."""
        return self._side_sizes[0] == 1

    @cached_property
    def lone_label(self) -> NDArray[np.intp]:
        """For one-vs-rest: the label that stands alone in each row."""
        return np.where(self.lone_is_positive, self.pairs[0], self.pairs[1])

    @cached_property
    def sides(self) -> sparse.csr_array:
        """The (2M, K) indicator of all the +1 sides, then all the −1 sides."""
        halves = [sparse.csr_array(self.matrix == sign) for sign in (1, -1)]
        return sparse.vstack(halves, format="csr").astype(np.float64)

    @cached_property
    def _sides_by_label(self) -> sparse.csr_array:
        return self.sides.T.tocsr()

    @cached_property
    def members(self) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
        """Where each side starts, and its labels: row 0's +1, its −1, row 1's +1..."""
        order = np.arange(2 * self.n_classifiers).reshape(2, -1).T.ravel()
        sides = self.sides[order].sorted_indices()
        # Unsigned, so that the kernels' indexing needs no test for a negative index.
        return sides.indptr.astype(np.uint32), sides.indices.astype(np.uint32)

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

    def pair_table(self, forward: NDArray, backward: NDArray) -> NDArray:
        """Add up pairwise rows' (n, M) values at [i, j] and at [j, i]: (n, K, K)."""
        first, second = self.pairs
        table = np.zeros((len(forward), self.n_labels, self.n_labels))
        sample = np.arange(len(forward))[:, None]
        np.add.at(table, (sample, first, second), forward)
        np.add.at(table, (sample, second, first), backward)
        return table

    def laplacian(self, conductance: NDArray) -> NDArray:
        """Return Cᵀ·diag(conductance)·C of a pairwise code: (n, K, K)."""
        table = self.pair_table(conductance, conductance)
        return table.sum(axis=2)[:, :, None] * np.eye(self.n_labels) - table

    def identifies(self, answered: NDArray[np.bool_]) -> NDArray[np.bool_]:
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
        everything = np.ones((1, self.n_classifiers), dtype=bool)
        if self.identifies(everything)[0]:
            return []
        if self.is_pairwise:
            groups = self._groups(everything)[0]
            return [np.flatnonzero(groups == g).tolist() for g in np.unique(groups)]
        spectrum, directions = np.linalg.eigh(self._gram(everything[0]))
        free = directions[:, spectrum <= _RANK_TOLERANCE * spectrum[-1]]
        return [np.flatnonzero(np.abs(free).max(axis=1) > 1e-7).tolist()]

    def _groups(self, answered: NDArray[np.bool_]) -> NDArray[np.int32]:
        """Find the connected groups of labels, for all patterns in one graph."""
        pattern, row = np.nonzero(answered)
        ends = tuple(self.pairs[:, row] + pattern * self.n_labels)
        size = len(answered) * self.n_labels
        graph = sparse.csr_matrix((np.ones(len(row)), ends), shape=(size, size))
        return connected_components(graph, directed=False)[1].reshape(-1, self.n_labels)

    @cached_property
    def _jacobian(self) -> NDArray[np.float64]:
        """Unit gradients of each row's odds, at a p that has no special symmetry."""
        generic = np.random.default_rng(0).uniform(1, 2, (1, self.n_labels))
        plus, minus = self.side_sums(generic)[0, :, :, None]
        rows = (self.matrix > 0) / plus - (self.matrix < 0) / minus
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def _gram(self, answered: NDArray[np.bool_]) -> NDArray[np.float64]:
        rows = self._jacobian[answered]
        return rows.T @ rows + 1 / self.n_labels  # the last term is Σp = 1

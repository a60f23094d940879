"""Systems in an information matrix, in memory proportional to its non-zeros."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from .._base.arrays import Floats, Indices

# Small problems use dense matrices, and all others sparse ones.
Matrix: TypeAlias = Floats | sparse.csr_array

_Operator = Callable[[Floats], Floats]


class Information(NamedTuple):
    """The symmetric matrix ``local`` − Σ (UᵀV + VᵀU), over the ``bundles`` (U, V).

    A row of U, with that of V, links every member of one group with every member of
    another. So it takes memory for the members, and not for their pairs.
    """

    local: Matrix
    bundles: tuple[tuple[Matrix, Matrix], ...] = ()

    def __matmul__(self, columns: Floats) -> Floats:
        product = self.local @ columns
        for u, v in self.bundles:
            product -= u.T.dot(v @ columns) + v.T.dot(u @ columns)
        return product

    def plus(self, matrix: Matrix) -> "Information":
        """Add an ordinary matrix."""
        return Information(self.local + matrix, self.bundles)

    def diagonal(self) -> Floats:
        """Return the diagonal."""
        own = sum((u * v).sum(axis=0) for u, v in self.bundles)
        return self.local.diagonal() - 2 * own

    def toarray(self) -> Floats:
        """Return a new dense matrix, with no temporary of its size."""
        matrix = _dense(self.local)
        for u, v in self.bundles:
            for at in range(0, len(matrix), 512):
                part = _dense(u.T[at : at + 512] @ v)
                matrix[at : at + 512] -= part
                matrix[:, at : at + 512] -= part.T
        return matrix

    def sparse_part(self) -> sparse.csr_array:
        """Return the matrix without the links between large groups, which mix well."""
        matrix = sparse.csr_array(self.local)
        for u, v in (map(sparse.csr_array, bundle) for bundle in self.bundles):
            is_small = np.minimum(np.diff(u.indptr), np.diff(v.indptr)) <= 16
            half = u[is_small].T @ v[is_small]
            matrix = matrix - half - half.T
        return matrix


class Links:
    """Pairs of variables, laid out once for the matrices of many weightings."""

    def __init__(self, a: Indices, b: Indices, size: int) -> None:
        self._size, self._is_dense = size, size * size <= max(len(a), 20_000)
        if self._is_dense:
            self._cells = a * size + b
            return
        own = np.arange(size)
        rows = np.concatenate([a, b, own], dtype=np.int32)
        columns = np.concatenate([b, a, own], dtype=np.int32)
        # A counting sort by row, which leaves repeated cells to add up when used.
        by_column = columns, rows, np.arange(len(rows) + 1, dtype=np.int32)
        self._by_row = sparse.csc_array(by_column, shape=(size, len(rows))).tocsr()
        self._source = np.r_[: len(a), : len(a), np.full(size, -1)][
            self._by_row.indices
        ]

    def laplacian(self, weights: Floats) -> Matrix:
        """Return the matrix of Σ weight · (a's move − b's move)²."""
        size = self._size
        if self._is_dense:
            half = np.bincount(self._cells, weights, size * size).reshape(size, size)
            matrix = np.add(half, half.T, dtype=float)
            matrix *= -1
            np.fill_diagonal(matrix, -matrix.sum(axis=1))
            return matrix
        starts = self._by_row.indptr.copy()
        values = np.r_[-weights, 0.0].take(self._source)
        values[starts[1:] - 1] = -np.add.reduceat(values, starts[:-1])  # the diagonal
        return sparse.csr_array(
            (values, self._by_row.data.copy(), starts), (size, size)
        )


class RestrictedSystem:
    """A symmetric matrix, on the moves that the columns of ``basis`` span.

    It has the methods of `GroundedSystem`, and raises as that does.
    """

    def __init__(self, matrix: Information, basis: Floats, shift: float) -> None:
        # Not the reduced matrix's own diagonal, which may be nothing but rounding.
        size = np.abs(matrix.diagonal()) @ basis**2
        self._basis = basis
        self.is_informed = np.count_nonzero(basis[:, size == 0], axis=1) == 0
        basis = basis[:, size > 0] / np.sqrt(size[size > 0])
        reduced = basis.T @ (matrix @ basis) + shift * np.eye(basis.shape[1])
        self._root = np.linalg.solve(np.linalg.cholesky(reduced), basis.T)

    def solve(self, right: Floats) -> Floats:
        return self._root.T @ (self._root @ right)

    def inverse_diagonal(self) -> Floats:
        return np.einsum("ij,ij->j", self._root, self._root)

    def free_move(self, sizes: Floats) -> Floats:
        return self._basis @ sizes[: self._basis.shape[1]]


class GroundedSystem:
    """A symmetric matrix with one player held at zero, which fixes the free scale.

    Variables on which the matrix has no information are held at zero too. Small
    systems are factorised. Large ones use conjugate gradients, which are quick
    when players mix well, and get a preconditioner when they do not.

    Raises ``LinAlgError``, here or in `solve`, unless it is positive definite.
    """

    def __init__(
        self, matrix: Information, n_players: int, shift: float, dense_limit: int
    ) -> None:
        diagonal = matrix.diagonal()
        if not (diagonal >= 0).all():
            raise linalg.LinAlgError
        self._matrix = matrix
        self._ground = int(np.argmax(diagonal[:n_players]))
        self.is_informed = diagonal > 0
        self._scale = 1 / np.sqrt(np.where(self.is_informed, diagonal, np.inf))
        self._scale[self._ground] = 0.0
        self._padding = shift + (self._scale == 0)  # completes a unit diagonal
        self._cholesky = None
        self._precondition: _Operator | None = None
        if len(diagonal) <= dense_limit:
            scaled = matrix.toarray()
            scaled *= self._scale
            scaled *= self._scale[:, None]
            np.fill_diagonal(scaled, 1 + shift)
            self._cholesky = linalg.cholesky(
                scaled if scaled.flags.f_contiguous else scaled.T,
                overwrite_a=True,
                check_finite=False,
            )

    def solve(self, right: Floats) -> Floats:
        """Solve for a vector or for columns."""
        scale = self._scale[:, None]
        columns = scale * right.reshape(len(right), -1)
        if self._cholesky is not None:
            solution = linalg.cho_solve(
                (self._cholesky, False), columns, check_finite=False
            )
        else:
            solution = self._iterate(columns)
        return (scale * solution).reshape(right.shape)

    def inverse_diagonal(self) -> Floats:
        """Return the diagonal of the inverse, without storing the inverse."""
        if self._cholesky is not None:
            root, _ = linalg.lapack.dtrtri(self._cholesky)
            return np.einsum("ij,ij->i", root, root) * self._scale * self._scale
        diagonal = np.empty_like(self._scale)
        for at, columns in identity_blocks(len(diagonal), len(diagonal), 32):
            diagonal[at] = self.solve(columns)[at].diagonal()
        return diagonal

    def free_move(self, sizes: Floats) -> Floats:
        """Return the move of the parameters in which the free variables move so far."""
        return sizes * (np.arange(len(sizes)) != self._ground)

    def _multiply(self, columns: Floats) -> Floats:
        scale, padding = self._scale[:, None], self._padding[:, None]
        return scale * (self._matrix @ (scale * columns)) + padding * columns

    def _iterate(self, right: Floats) -> Floats:
        size = np.maximum(np.abs(right).max(axis=0), np.finfo(float).tiny)
        right = right / size
        if self._precondition is None:
            solution = _conjugate_gradients(self._multiply, right, np.copy, n_steps=100)
            if solution is not None:
                return solution * size
            scale = sparse.diags_array(self._scale)
            scaled = scale @ self._matrix.sparse_part() @ scale
            scaled += sparse.diags_array(self._padding)
            self._precondition = _preconditioner(sparse.csr_array(scaled))
        solution = _conjugate_gradients(
            self._multiply, right, self._precondition, n_steps=5000
        )
        if solution is None:
            raise linalg.LinAlgError("The information matrix is nearly singular.")
        return solution * size


def identity_blocks(
    n_rows: int, n_columns: int, width: int
) -> Iterator[tuple[slice, Floats]]:
    """Yield an identity matrix's columns, a few at a time, with their positions."""
    for at in range(0, n_columns, width):
        yield slice(at, at + width), np.eye(n_rows, min(width, n_columns - at), -at)


def gram(matrix: Matrix, weights: Floats) -> Matrix:
    """Return matrixᵀ · diag(weights) · matrix."""
    if isinstance(matrix, np.ndarray):
        return matrix.T @ (weights[:, None] * matrix)
    weighted = matrix.copy()
    weighted.data *= np.repeat(weights, np.diff(matrix.indptr))
    return matrix.T.tocsr() @ weighted


def _dense(matrix: Matrix) -> Floats:
    return matrix.copy() if isinstance(matrix, np.ndarray) else matrix.toarray()


def _conjugate_gradients(
    multiply: _Operator, right: Floats, precondition: _Operator, n_steps: int
) -> Floats | None:
    """Solve all columns at once; unlike SciPy's, this notices negative curvature."""

    def dot(x: Floats, y: Floats) -> np.ndarray:
        return np.einsum("ij,ij->j", x, y)

    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    energy = dot(residual, direction)
    for _ in range(n_steps):
        is_open = dot(residual, residual) > 1e-10**2
        if not is_open.any():
            return solution
        image = multiply(direction)
        curvature = np.where(is_open, dot(direction, image), np.inf)
        if not (curvature > 0).all():
            raise linalg.LinAlgError
        solution += energy / curvature * direction
        residual -= energy / curvature * image
        steepest = precondition(residual)
        previous, energy = np.where(is_open, energy, np.inf), dot(residual, steepest)
        direction = steepest + energy / previous * direction
    return None


def _preconditioner(matrix: sparse.csr_array) -> _Operator:
    """Factorise the matrix if it is banded, as ladders are, or else its backbone."""
    size = matrix.shape[0]
    # The effects touch everyone, and would widen any band.
    is_hub = np.diff(matrix.indptr) > 10 * np.sqrt(size)
    (rest,) = np.nonzero(~is_hub)
    if not len(rest):
        return np.copy
    band = csgraph.reverse_cuthill_mckee(matrix[rest][:, rest], symmetric_mode=True)
    order = np.r_[rest[band], np.flatnonzero(is_hub)]
    ordered = matrix[order][:, order]
    first = np.minimum.reduceat(ordered.indices, ordered.indptr[:-1])
    fill = (np.arange(size) - first).sum()
    if fill <= 30 * matrix.nnz:
        solve, back = _factorise(ordered, "NATURAL"), np.argsort(order)
        return lambda right: solve(right[order])[back]

    links = sparse.triu(matrix, 1, format="csr").minimum(0)
    tree = csgraph.minimum_spanning_tree(links)  # the strongest links
    try:
        return _factorise(
            sparse.diags_array(matrix.diagonal()) + tree + tree.T, "MMD_AT_PLUS_A"
        )
    except linalg.LinAlgError:  # with teams, a part need not be positive definite
        return np.copy


def _factorise(matrix: Matrix, ordering: str) -> _Operator:
    try:
        factors = splu(
            sparse.csc_array(matrix),
            permc_spec=ordering,
            diag_pivot_thresh=0.0,
            options={"SymmetricMode": True},
        )
    except RuntimeError as error:
        raise linalg.LinAlgError from error
    if not (factors.U.diagonal() > 0).all():
        raise linalg.LinAlgError
    return factors.solve

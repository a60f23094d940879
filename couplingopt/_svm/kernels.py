"""LIBSVM's kernels and the Laplacian: their input, their values and their features.

Features have the kernel as their inner products: exactly, or by Nyström's method.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NotRequired, TypeAlias, TypedDict

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import manhattan_distances
from sklearn.utils import check_array, check_random_state, indexable
from sklearn.utils.sparsefuncs import mean_variance_axis

from .._base.arrays import Floats, Indices
from .._base.containers import count_rows, take
from .._base.messages import warn
from .._base.runner import for_each_block
from .._jit.backend import run_on

# Checked rows: an array, a CSR matrix, or whatever a callable kernel takes.
KernelInput: TypeAlias = Any
KernelLike: TypeAlias = str | Callable[[KernelInput, KernelInput], KernelInput]

# Kernel values per block: 2 MB, which stays in cache between the products.
BLOCK_VALUES = 2**18
MIN_BLOCK_ROWS = 64
# Sparse rows at least this full are multiplied faster, and in little more memory,
# as dense ones.
_DENSE_ENOUGH = 0.1
# Expanding γ‖v − x‖² into terms larger than this loses more than 1e-12 to rounding.
LARGEST_TERM = 1e4
# Up to this many differences cost less than the steps of the expanded form.
_FEW_DIFFERENCES = 2**15
# Any smaller, and the products that follow turn subnormal and slow.
_LOWEST_EXPONENT = -400.0
# Directions with less of the kernel than this share are rounding error.
_RANK_CUTOFF = 1e-12
# A direction with an eigenvalue past this could have shaped the model.
_NOTICEABLE = 1e-3


class Kernel(TypedDict):
    """``SVC``'s kernel settings. ``gamma`` is a number if the kernel uses it."""

    kernel: KernelLike
    gamma: float
    degree: int
    coef0: float
    spread: NotRequired[tuple[Floats | None, Floats]]


class KernelBasis(Kernel):
    """A kernel, and the training rows that a model expands in: by number and value.

    With ``has_all_rows``, ``vectors`` are all the training rows, as ``SVC`` gives them
    to a callable kernel.
    """

    support: np.ndarray
    vectors: KernelInput
    has_all_rows: NotRequired[bool]


def resolve_gamma(gamma: float | str, X: KernelInput) -> float:
    """Return the number that ``SVC`` would use for ``gamma`` on ``X``."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1.0 / X.shape[1]
    variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    return float(1.0 / (X.shape[1] * variance)) if variance != 0 else 1.0


def gamma_from_spread(kernel: str, X: KernelInput) -> float:
    """Return the gamma at which a kernel of distances has a mean exponent of −2.

    Shifting a column leaves it alone. On centred columns, the Gaussian's is "scale".
    The Laplacian's takes the columns to be normal.
    """
    variances = mean_variance_axis(X, 0)[1] if sparse.issparse(X) else X.var(axis=0)
    spread = np.sum(variances if kernel == "rbf" else np.sqrt(variances / np.pi))
    return float(1 / spread) if spread else 1.0


def call_kernel(function: Callable[..., Any], A: KernelInput, B: KernelInput) -> Floats:
    """Return a callable kernel's matrix, unless it has the wrong shape."""
    values, shape = dense(function(A, B)), (count_rows(A), count_rows(B))
    if values.shape != shape:
        raise ValueError(
            f"kernel(A, B) must have shape {shape}, one value for each row of A and "
            f"each row of B; got {values.shape}."
        )
    return values


def expand(
    basis: KernelBasis,
    X: KernelInput,
    combine: Callable[[Floats], Floats],
    *,
    raw: bool = False,
) -> Floats:
    """Return a row of sums for each row of ``X``, working a block at a time.

    ``combine`` takes a block's kernel matrix (vectors, rows) to its sums (rows, ...).
    If ``raw``, it is given the kernel's argument instead.
    """
    if "has_all_rows" in basis and callable(function := basis["kernel"]):
        X = call_kernel(function, X, basis["vectors"])
        basis = {**basis, "kernel": "precomputed"}
    n_rows, support = count_rows(X), basis["support"]
    vectors = basis["vectors"] if n_rows < MIN_BLOCK_ROWS else compact(basis["vectors"])
    evaluate = (
        (lambda block: dense(block[:, support]).T)
        if basis["kernel"] == "precomputed"
        else (argument_against if raw else kernel_against)(vectors, basis)
    )
    step = max(MIN_BLOCK_ROWS, BLOCK_VALUES // max(len(support), 1))
    if n_rows <= step:
        return np.ascontiguousarray(combine(evaluate(X)))
    for start in range(0, n_rows, step):
        block = slice(start, start + step)
        part = combine(evaluate(take(X, block)))
        if start == 0:
            sums = np.empty((n_rows, *part.shape[1:]))
        sums[block] = part
    return sums


def check_finite(values: Floats) -> Floats:
    """Return sums of kernel values, unless the kernel overflowed."""
    if not np.isfinite(values).all():
        raise ValueError(
            "The kernel overflowed or gave NaN. X holds values too large for it: "
            "scale the features."
        )
    return values


def kernel_against(
    vectors: KernelInput, kernel: Kernel
) -> Callable[[KernelInput], Floats]:
    """Return the function that takes rows X to the (vectors, rows) kernel matrix."""
    if callable(function := kernel["kernel"]):
        return lambda X: call_kernel(function, X, vectors).T
    argument = argument_against(vectors, kernel)
    return lambda X: apply_kernel(kernel, argument(X), kernel["gamma"], overwrite=True)


def argument_against(
    vectors: KernelInput, kernel: Kernel
) -> Callable[[KernelInput], Floats]:
    """Return the same function for the kernel's *argument*.

    That is ‖v − x‖² for the Gaussian kernel, Σ|v − x| for the Laplacian and v·x for the
    others. It serves any gamma up to the kernel's own.
    """
    if kernel["kernel"] == "laplacian":
        return lambda X: _absolute_distances(vectors, X)
    if kernel["kernel"] != "rbf":
        return lambda X: products(vectors, X)
    centre, distances = kernel.get("spread") or spread_of(vectors, kernel["gamma"])

    @np.errstate(over="ignore", invalid="ignore")  # such terms are mended
    def evaluate(X: KernelInput) -> Floats:
        X = _to_multiply(vectors, X)
        if type(vectors) is np.ndarray and len(X) * vectors.size <= _FEW_DIFFERENCES:
            return cdist(vectors, X, "sqeuclidean")
        # ‖v − x‖² is expanded about the centre, so that a large common offset does
        # not cancel the digits that matter.
        moved = less(X, centre)
        norms = _squared_norms(moved)
        values = products(vectors, -2 * moved)
        values += distances[:, None]
        values += norms if centre is None else norms + 2 * (moved @ centre)
        largest = max(distances.max(initial=0), norms.max())
        if not kernel["gamma"] * largest <= LARGEST_TERM:
            _mend_cancelled(values, distances / LARGEST_TERM, vectors, X)
        return values

    return evaluate


def apply_kernel(
    kernel: Kernel, argument: Floats, gamma: float, *, overwrite: bool = False
) -> Floats:
    """Return the kernel's values from its argument, at any gamma that this serves."""
    name = kernel["kernel"]
    if name == "linear":
        return argument
    argument = np.ascontiguousarray(argument)
    values = argument if overwrite else np.empty_like(argument)
    if name in ("rbf", "laplacian"):
        _decay(argument, gamma, values)
        return values
    np.multiply(argument, gamma, out=values)
    values += kernel["coef0"]
    if name == "sigmoid":
        return np.tanh(values, out=values)
    power = np.ones_like(values)
    for _ in range(kernel["degree"]):  # many times faster than **
        power *= values
    return power


def kernel_matrices(
    X: KernelInput, kernel: Kernel, gammas: Sequence[float], room: int, n_threads: int
) -> Iterator[Floats]:
    """Yield the kernel matrix of ``X`` for each gamma, each in place of the last.

    They share one matrix of arguments if ``room`` values hold both.
    """
    n = X.shape[0]
    argument = argument_against(compact(X), {**kernel, "gamma": max(gammas)})
    matrix = np.empty((n, n))
    kept = np.empty((n, n)) if len(gammas) > 1 and 2 * n * n <= room else matrix
    step = max(MIN_BLOCK_ROWS, BLOCK_VALUES // n)

    def fill(number: int, start: int, stop: int) -> None:
        if number == 0 or kept is matrix:
            kept[start:stop] = argument(X[start:stop]).T
        matrix[start:stop] = apply_kernel(kernel, kept[start:stop], gammas[number])

    for number in range(len(gammas)):
        for_each_block(partial(fill, number), n, step, n_threads)
        yield matrix


def is_dense_enough(X: KernelInput) -> bool:
    """Return whether ``X`` is an array, or sparse but worth turning into one."""
    return not sparse.issparse(X) or X.nnz >= _DENSE_ENOUGH * X.shape[0] * X.shape[1]


def dense(X: KernelInput) -> Floats:
    """Return ``X`` as an array of floats."""
    if type(X) is not np.ndarray and sparse.issparse(X):
        X = X.toarray()
    return np.asarray(X, dtype=float)


def compact(X: KernelInput) -> KernelInput:
    """Return sparse rows as an array if they are dense enough, and all else as is."""
    return dense(X) if sparse.issparse(X) and is_dense_enough(X) else X


def spread_of(vectors: KernelInput, gamma: float) -> tuple[Floats | None, Floats]:
    """Return a centre, None if the origin serves, and the squared distances from it.

    A kernel that keeps this under ``"spread"`` spares each prediction the work.
    """
    norms = _squared_norms(vectors)
    if gamma * norms.max(initial=0) <= LARGEST_TERM:
        return None, norms
    # No outlier moves a median, and it is zero in a column that is mostly empty.
    some = np.sort(dense(vectors[:: len(norms) // 16 + 1]), axis=0)
    centre = some[len(some) // 2].copy()
    return centre, _squared_norms(less(vectors, centre))


def products(vectors: KernelInput, X: KernelInput) -> Floats:
    """Return the inner products (vectors, rows); either side may be sparse."""
    return dense(vectors @ _to_multiply(vectors, X).T)


def _decay(distances: Floats, gamma: float, values: Floats) -> None:
    def in_numpy() -> None:
        np.multiply(distances, -gamma, out=values)
        # An exponent is positive only by rounding.
        np.minimum(np.maximum(values, _LOWEST_EXPONENT, out=values), 0.0, out=values)
        np.exp(values, out=values)

    def compiled() -> None:
        from .scoring_numba import gaussian

        gaussian(distances.reshape(-1), float(gamma), values.reshape(-1))

    run_on(numpy=in_numpy, numba=compiled)


def _absolute_distances(vectors: KernelInput, X: KernelInput) -> Floats:
    if isinstance(vectors, np.ndarray):
        return cdist(vectors, dense(X), "cityblock")
    return manhattan_distances(vectors, X)


def _mend_cancelled(
    squares: Floats, least: Floats, vectors: KernelInput, X: KernelInput
) -> None:
    """Take from the differences each ‖v − x‖² that is under its vector's ``least``."""
    vector, row = np.nonzero(~(squares >= least[:, None]))
    step = BLOCK_VALUES * X.shape[0] // (4 * X.size + 1) + 1
    for start in range(0, len(row), step):
        v, x = vector[start : start + step], row[start : start + step]
        own = vectors[v] if sparse.issparse(X) else dense(vectors[v])
        squares[v, x] = _squared_norms(own - X[x])


def _to_multiply(vectors: KernelInput, X: KernelInput) -> KernelInput:
    """Return ``X`` as an array, unless it is large and ``vectors`` are sparse too."""
    is_dense = type(vectors) is np.ndarray or X.shape[0] * X.shape[1] <= BLOCK_VALUES
    return dense(X) if is_dense else X


def less(X: KernelInput, centre: Floats | None) -> KernelInput:
    """Return the rows less a centre, if there is one. Sparse rows stay sparse."""
    if centre is None or not sparse.issparse(X):
        return X if centre is None else X - centre
    return X - sparse.csr_array(centre[None])[np.zeros(X.shape[0], np.intp)]


def _squared_norms(X: KernelInput) -> Floats:
    if sparse.issparse(X):
        return np.asarray(X.multiply(X).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", X, X)


def check_rows(X: KernelInput, kernel: object, estimator: object = None) -> KernelInput:
    """Return ``X``, or a copy, as ``kernel`` needs it; errors name ``estimator``."""
    if callable(kernel):  # it may take text, graphs or anything else
        return indexable(X)[0]
    # The usual input skips the full check, which costs more than scoring a row.
    values = X.to_numpy() if type(X) is pd.DataFrame else X
    if type(values) is np.ndarray and values.dtype.kind in "fiu" and values.ndim == 2:
        values = np.ascontiguousarray(values, dtype=np.float64)
        if values.size and np.isfinite(values).all():
            return values
    if kernel == "precomputed" and sparse.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported. Use .toarray().")
    is_csr = sparse.issparse(X) and (X.format, X.dtype, X.ndim) == ("csr", "float64", 2)
    if is_csr and (X := _canonical(X)).nnz and np.isfinite(X.data).all():
        return X
    return _canonical(
        check_array(
            _canonical(X),
            accept_sparse="csr",
            dtype=np.float64,
            order="C",
            estimator=estimator,
            input_name="X",
        )
    )


def _canonical(X: KernelInput) -> KernelInput:
    """Return CSR rows with sorted, distinct, 32-bit indices, and anything else as is.

    SciPy and LIBSVM would otherwise sort the user's matrix in place.
    """
    if not (sparse.issparse(X) and X.format == "csr"):
        return X
    if X.indices.dtype == X.indptr.dtype == np.int32 and X.has_canonical_format:
        return X
    if max(X.nnz, *X.shape) > np.iinfo(np.int32).max:
        raise ValueError(
            f"X has shape {X.shape} and {X.nnz} entries, but an SVM takes sparse rows "
            "of under 2**31 columns and entries. Drop the empty columns or some rows."
        )
    X = X.copy()
    X.sum_duplicates()
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X


def choose_landmarks(
    y: Indices, count: int, random_state: int | np.random.RandomState | None
) -> Indices:
    """Return the rows of some weight, or a sample of them that has every label."""
    rows = np.flatnonzero(y >= 0)
    if len(rows) <= count:
        return rows
    random = check_random_state(0 if random_state is None else random_state)
    rows = random.permutation(rows)
    _, firsts = np.unique(y[rows], return_index=True)
    return np.sort(np.r_[rows[firsts], np.delete(rows, firsts)][:count])


def kernel_expansion(
    landmarks: KernelBasis, X: KernelInput, coefficients: Floats | None = None
) -> Floats:
    """Return k(X, landmarks), times ``coefficients`` if given."""

    def combine(values: Floats) -> Floats:
        return values.T if coefficients is None else values.T @ coefficients

    return check_finite(expand(landmarks, X, combine))


def orthonormal_basis(gram: Floats) -> Floats:
    """Return the landmarks' coefficients in functions of unit RKHS norm.

    Weights w on those functions have ‖f‖ = ‖w‖, so a kernel model becomes a
    linear one with the same penalty.
    """
    values, vectors = linalg.eigh(gram, driver="evd")
    # The slack allows for a kernel that was computed in single precision.
    slack = 1e-5 * np.abs(values).max()
    if values[0] < -slack or np.abs(gram - gram.T).max() > slack:
        raise ValueError(
            "The kernel is not symmetric and positive semi-definite on these rows, so "
            "it defines no norm to penalise. Use a kernel that is, such as 'rbf'."
        )
    kept = values > max(_RANK_CUTOFF * values[-1], -2 * values[0])
    if not kept.all() and _RANK_CUTOFF * values[-1] > _NOTICEABLE:
        warn(
            f"The kernel's values reach {np.abs(gram).max():.0e}, so rounding may hide "
            "the features of small scale from the model. Scale the features.",
        )
    return vectors[:, kept] / np.sqrt(values[kept])

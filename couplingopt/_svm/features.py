"""Features whose inner products are a kernel: exactly, or by Nyström's method."""

import warnings
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.utils import check_random_state, gen_batches

from .kernel import dense, kernel_against

_BLOCK_VALUES = 2**20
# Directions with less of the kernel than this share are rounding error.
_RANK_CUTOFF = 1e-12
# A direction with an eigenvalue past this could have shaped the model.
_NOTICEABLE = 1e-3


def choose_landmarks(y: np.ndarray, count: int, random_state: Any) -> np.ndarray:
    """Return the rows of some weight, or a sample of them that has every label."""
    rows = np.flatnonzero(y >= 0)
    if len(rows) <= count:
        return rows
    random = check_random_state(0 if random_state is None else random_state)
    rows = random.permutation(rows)
    _, firsts = np.unique(y[rows], return_index=True)
    return np.sort(np.r_[rows[firsts], np.delete(rows, firsts)][:count])


def kernel_expansion(
    kernel: dict[str, Any], X: Any, coefficients: np.ndarray | None = None
) -> np.ndarray:
    """Return k(X, landmarks), times ``coefficients`` if given, a block at a time.

    Beside the kernel's own settings, ``kernel`` holds the landmarks' row numbers
    as ``support`` and their rows as ``vectors``.
    """
    support = kernel["support"]
    if kernel["kernel"] == "precomputed":

        def evaluate(block: Any) -> np.ndarray:
            return dense(block[:, support]).T
    else:
        evaluate = kernel_against(kernel["vectors"], kernel)  # type: ignore[assignment]

    width = len(support) if coefficients is None else coefficients.shape[1]
    result = np.empty((X.shape[0], width))
    for block in gen_batches(len(result), max(64, _BLOCK_VALUES // len(support))):
        values = evaluate(X[block]).T
        result[block] = values if coefficients is None else values @ coefficients
    if not np.isfinite(result).all():
        raise ValueError("The kernel overflowed or gave NaN: scale the features.")
    return result


def orthonormal_basis(gram: np.ndarray) -> np.ndarray:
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
        warnings.warn(
            f"The kernel's values reach {np.abs(gram).max():.0e}, so rounding may hide "
            "the features of small scale from the model. Scale the features.",
            stacklevel=2,
        )
    return vectors[:, kept] / np.sqrt(values[kept])

"""Features whose inner products are a kernel: exactly, or by Nyström's method."""

import numpy as np
from scipy import linalg
from sklearn.utils import check_random_state

from .._base.arrays import Floats, Indices
from .._base.messages import warn
from .kernels import KernelBasis, KernelInput, check_finite, expand

# Directions with less of the kernel than this share are rounding error.
_RANK_CUTOFF = 1e-12
# A direction with an eigenvalue past this could have shaped the model.
_NOTICEABLE = 1e-3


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

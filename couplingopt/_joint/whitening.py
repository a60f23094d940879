"""Features centred and decorrelated, so that their units do not slow L-BFGS."""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy import linalg, sparse

from .._base.arrays import Floats

Features: TypeAlias = "Floats | sparse.csr_array"

# Wider inputs are only rescaled: decorrelating them would cost more than it saves.
_MAX_DECORRELATED = 300
# Sparse inputs of up to 8 MB as dense ones gain nothing from staying sparse.
_SMALL_VALUES = 2**20


@dataclass(frozen=True)
class Centred:
    """Features less their ``centre``, with their second moments.

    Wide features have no ``covariance``. Nor do large sparse ones, whose columns keep
    a centre of zero unless they are mostly filled.
    """

    features: Features
    centre: Floats
    variance: Floats
    covariance: Floats | None

    @classmethod
    def of(cls, features: Features, share: Floats) -> Self:
        """Centre the features, under row weights that sum to one."""
        n_rows, n_columns = features.shape
        covariance, is_narrow = None, n_columns <= _MAX_DECORRELATED
        is_small = is_narrow and n_rows * n_columns <= _SMALL_VALUES
        if is_small and sparse.issparse(features):
            features = sparse.csr_array(features).toarray()
        if sparse.issparse(features):
            features, centre = _centre_filled(sparse.csr_array(features), share)
            # power() would sort the caller's indices, which may be read-only.
            variance = features.multiply(features).T @ share
        else:
            centre = _centre(features, share)
            features = features - centre
            variance = np.einsum("n,nd,nd->d", share, features, features)
        if not np.isfinite(variance).all():
            raise ValueError("X holds values too large to square: scale the features.")
        if is_narrow and not sparse.issparse(features):
            covariance = (features.T * share) @ features
        return cls(features, centre, variance, covariance)

    def whitening(self, ridge: float) -> Features:
        """Return R for which RᵀCR is about the identity, C the covariance + ridge."""
        diagonal = np.where(self.variance > 0, self.variance + ridge, 1.0)
        if self.covariance is None:
            return sparse.diags_array(diagonal**-0.5, format="csr")
        covariance = self.covariance.copy()
        # The excess keeps collinear features from making the factor singular.
        np.fill_diagonal(covariance, diagonal * (1 + 1e-8))
        factor = linalg.cholesky(covariance)
        return linalg.solve_triangular(factor, np.eye(len(diagonal)))


def _centre(features: Floats, share: Floats) -> Floats:
    # A constant column must become exactly zero, or its rounding is scaled up.
    return np.where(np.ptp(features, axis=0) > 0, share @ features, features[0])


def _centre_filled(
    features: sparse.csr_array, share: Floats
) -> tuple[sparse.csr_array, Floats]:
    """Centre the mostly filled columns: only their means can outweigh their spread."""
    centre = np.zeros(features.shape[1])
    is_filled = np.bincount(features.indices, minlength=len(centre)) > len(share) / 2
    if not is_filled.any():
        return features, centre
    centre[is_filled] = _centre(features[:, is_filled].toarray(), share)
    every_row = sparse.csr_array(np.ones((len(share), 1)))
    return features - every_row @ sparse.csr_array(centre[None]), centre

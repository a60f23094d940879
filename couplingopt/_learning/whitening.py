"""Features centred and decorrelated, so that their units do not slow L-BFGS."""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy import linalg, sparse

from .._base.arrays import Floats

Features: TypeAlias = "Floats | sparse.csr_array"

# Wider inputs are only rescaled: decorrelating them would cost more than it saves.
_MAX_DECORRELATED = 300


@dataclass(frozen=True)
class Centred:
    """Features less their ``centre``, with their second moments.

    Sparse features keep a centre of zero, and wide ones have no ``covariance``.
    """

    features: Features
    centre: Floats
    variance: Floats
    covariance: Floats | None

    @classmethod
    def of(cls, features: Features, share: Floats) -> Self:
        """Centre the features, under row weights that sum to one."""
        covariance = None
        if sparse.issparse(features):
            centre = np.zeros(features.shape[1])
            variance = sparse.csr_array(features).power(2).T @ share
        else:
            # A constant column must become exactly zero, or its rounding is scaled up.
            varies = np.ptp(features, axis=0) > 0
            centre = np.where(varies, share @ features, features[0])
            features = features - centre
            variance = np.einsum("n,nd,nd->d", share, features, features)
        if not np.isfinite(variance).all():
            raise ValueError("X holds values too large to square: scale the features.")
        if not sparse.issparse(features) and len(centre) <= _MAX_DECORRELATED:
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

"""Šuch and Barreda's rule."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .._structure import Structure
from .base import Formula
from .batch import Batch, Floats


class LogOdds(Formula):
    """The softmax of θ, the weighted least-squares fit of θ_i − θ_j to logit r_ij."""

    name = "log_odds"

    def needs(self, structure: Structure) -> str | None:
        return None if structure.is_pairwise else "a one-vs-one code"

    def probability(self, batch: Batch) -> Floats:
        logits = np.log(batch.r / batch.r[:, ::-1])
        totals = batch.structure.label_sums(batch.w * logits)
        return softmax(self.solve_normal_equations(batch, totals), axis=1)

    @staticmethod
    def solve_normal_equations(batch: Batch, totals: Floats) -> Floats:
        """Solve CᵀWC·θ = totals, which must sum to zero, for each sample."""
        structure, w = batch.structure, batch.w[:, 0]
        largest = w.max(axis=1, keepdims=True)
        theta = totals / (structure.n_labels * largest)
        uneven = (w != largest).any(axis=1) | (not structure.is_one_vs_one)
        if uneven.any():
            laplacian = structure.laplacian(w[uneven])
            # Holding the best-connected label still keeps weak links accurate.
            anchor = np.einsum("nkk->nk", laplacian).argmax(axis=1)
            laplacian[np.arange(len(anchor)), anchor, anchor] *= 2
            theta[uneven] = np.linalg.solve(laplacian, totals[uneven, :, None])[..., 0]
        return theta

    def reference(self, matrix: NDArray[np.int8], r: Floats, w: Floats) -> Floats:
        root, logits = np.sqrt(w), np.log(r[0] / r[1])
        return softmax(np.linalg.lstsq(root[:, None] * matrix, root * logits)[0])

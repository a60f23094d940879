"""Wu, Lin and Weng's second method, on any code."""

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Floats
from ..._codes.structure import Structure
from ..batch import Batch
from ..rule import CvxpyForm, Objective, linear_gap


class Quadratic(Objective):
    """Minimise Σ w·((1 − r)·q⁺ − r·q⁻)² over the simplex."""

    name = "quadratic"
    is_nonnegative = True
    takes_empty_sides = True

    def code_kind(self, structure: Structure) -> str:
        return "pairs" if structure.is_pairwise else "general"

    @staticmethod
    def _residuals(batch: Batch, p: NDArray[np.inexact]) -> NDArray[np.inexact]:
        """Return each row's residual, and its negative, as (n, 2, M)."""
        crossed = batch.r[:, ::-1] * batch.structure.side_sums(p)
        return crossed - crossed[:, ::-1]

    def loss(self, batch: Batch, p: NDArray[np.inexact]) -> NDArray[np.inexact]:
        return (batch.w[:, 0] * self._residuals(batch, p)[:, 0] ** 2).sum(axis=1)

    def optimality(self, batch: Batch, p: Floats) -> Floats:
        by_side = 2 * batch.w * self._residuals(batch, p) * batch.r[:, ::-1]
        return linear_gap(p, batch.structure.label_sums(by_side))

    def cvxpy_form(self, sample: Batch) -> CvxpyForm:
        import cvxpy as cp

        structure = sample.structure
        n_rows = structure.n_classifiers
        p = cp.Variable(structure.n_labels, name="probability", nonneg=True)
        won, lost = cp.Parameter(n_rows), cp.Parameter(n_rows)
        plus, minus = structure.sides[:n_rows] @ p, structure.sides[n_rows:] @ p
        loss = cp.sum_squares(cp.multiply(lost, plus) - cp.multiply(won, minus))

        def assign(r: Floats, w: Floats, prior: Floats) -> None:
            won.value, lost.value = np.sqrt(w) * r

        return CvxpyForm(cp.Minimize(loss), [cp.sum(p) == 1], p, assign)

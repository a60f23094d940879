"""Price, Knerr, Personnaz and Dreyfus's rule."""

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Floats
from ..._codes.structure import Structure
from ..batch import Batch
from ..rule import Formula


class Pkpd(Formula):
    """p_i ∝ 1/(Σ_j 1/r_ij − (K − 2)), which needs every pair."""

    name = "pkpd"
    takes_weights = False

    def needs(self, structure: Structure) -> str | None:
        return None if structure.is_one_vs_one else "a one-vs-one code with every pair"

    def identifies(
        self, structure: Structure, answered: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        return np.all(answered, axis=1)

    def shares(self, batch: Batch) -> Floats:
        return 1 / (1 + batch.structure.label_sums(batch.r[:, ::-1] / batch.r))

    def reference(self, matrix: NDArray[np.int8], r: Floats, w: Floats) -> Floats:
        inverses = (matrix > 0).T @ (1 / r[0]) + (matrix < 0).T @ (1 / r[1])
        return 1 / (inverses - (matrix.shape[1] - 2))

"""One-vs-rest predictions divided by their sum."""

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Floats
from ..._codes.structure import Structure
from ..batch import Batch
from ..rule import Formula


class Normalize(Formula):
    """p ∝ r, which needs every label's classifier."""

    name = "normalize"
    takes_weights = False

    def needs(self, structure: Structure) -> str | None:
        return None if structure.is_one_vs_rest else "a one-vs-rest code"

    def identifies(
        self, structure: Structure, answered: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        return np.all(answered, axis=1)

    def shares(self, batch: Batch) -> Floats:
        structure = batch.structure
        own = np.where(structure.lone_is_positive, batch.r[:, 0], batch.r[:, 1])
        return own.take(np.argsort(structure.lone_label), axis=1)

    def reference(self, matrix: NDArray[np.int8], r: Floats, w: Floats) -> Floats:
        p = np.empty(len(matrix))
        for row, (plus, minus) in zip(matrix, r.T, strict=True):
            alone = np.sum(row > 0) == 1
            p[row == (1 if alone else -1)] = plus if alone else minus
        return p

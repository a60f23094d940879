"""The voting rule, and Hamming decoding."""

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Floats
from ..._codes.structure import Structure
from ..batch import Batch
from ..rule import Formula


class Vote(Formula):
    """Each label's share of the weighted votes, a tie counting half.

    Outside pairwise codes, a label that sits out more rows than another gets half a
    vote for each extra one. The ranking is then that of Hamming decoding; otherwise
    a label could win just by appearing in more rows.
    """

    name = "vote"

    def identifies(
        self, structure: Structure, answered: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        if structure.is_pairwise or structure.is_one_vs_rest:
            return structure.identifies(answered)
        return np.array([not _twins(structure.matrix[rows]) for rows in answered])

    def confounded(self, structure: Structure) -> list[list[int]]:
        if structure.is_pairwise or structure.is_one_vs_rest:
            return structure.confounded
        return _twins(structure.matrix)[:1]

    def shares(self, batch: Batch) -> Floats:
        structure = batch.structure
        lean = np.sign(batch.values - (0 if batch.logits else 0.5))
        votes = structure.label_sums(batch.w * np.stack([1 + lean, 1 - lean], axis=1))
        if not (structure.is_pairwise or structure.is_full):
            present = structure.label_sums(np.repeat(batch.w, 2, axis=1))
            votes += present.max(axis=1, keepdims=True) - present
        return votes

    def reference(self, matrix: NDArray[np.int8], r: Floats, w: Floats) -> Floats:
        agreement = w @ (1 + matrix * np.sign(r[0] - r[1])[:, None])
        absent = w @ (matrix == 0)
        is_pairwise = (np.abs(matrix).sum(axis=1) == 2).all()
        return (agreement - (absent if is_pairwise else absent.min())).clip(0)


def _twins(matrix: NDArray[np.int8]) -> list[list[int]]:
    """Return the groups of labels that share a codeword."""
    groups: dict[bytes, list[int]] = {}
    for label, codeword in enumerate(matrix.T):
        groups.setdefault(codeword.tobytes(), []).append(label)
    return [group for group in groups.values() if len(group) > 1]

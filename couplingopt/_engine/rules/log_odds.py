"""Šuch and Barreda's rule."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..._base.arrays import Floats
from ..._codes.structure import Structure
from ..batch import Batch
from ..rule import Formula


class LogOdds(Formula):
    """The softmax of θ, the weighted least-squares fit of θ_i − θ_j to logit r_ij."""

    name = "log_odds"
    in_logs = True

    def needs(self, structure: Structure) -> str | None:
        return None if structure.is_pairwise else "a one-vs-one code"

    def shares(self, batch: Batch) -> Floats:
        structure, w = batch.structure, batch.w[:, 0]
        logits = np.log(batch.r / batch.r[:, ::-1])
        theta = structure.label_sums(logits) / structure.n_labels
        uneven = (w != w[:, :1]).any(axis=1) | (not structure.is_one_vs_one)
        flows = w[uneven] * logits[uneven, 0]
        theta[uneven] = solve_network(
            structure.pair_table(w[uneven], w[uneven]),
            structure.pair_table(flows, -flows),
        )
        return theta

    def reference(self, matrix: NDArray[np.int8], r: Floats, w: Floats) -> Floats:
        root, logits = np.sqrt(w), np.log(r[0] / r[1])
        return softmax(np.linalg.lstsq(root[:, None] * matrix, root * logits)[0])


def solve_network(weight: Floats, flow: Floats) -> Floats:
    """Solve Σ_j weight_ij·(θ_i − θ_j) = Σ_j flow_ij, overwriting both (n, K, K) tables.

    Removing one label at a time, with the flows kept pair by pair, stays accurate
    however widely the weights range.
    """
    n, size = weight.shape[:2]
    theta = np.zeros((n, size))
    for k in range(size - 1, 0, -1):
        links, own = weight[:, k, :k].copy(), flow[:, k, :k]
        degree = links.sum(axis=1, keepdims=True)
        weight[:, k, :k] = shares = links / degree
        theta[:, k] = (own / degree).sum(axis=1)
        weight[:, :k, :k] += links[:, :, None] * shares[:, None, :]
        passed = shares[:, :, None] * own[:, None, :]
        flow[:, :k, :k] += passed - passed.swapaxes(1, 2)
    for k in range(1, size):
        theta[:, k] += (weight[:, k, :k] * theta[:, :k]).sum(axis=1)
    return theta

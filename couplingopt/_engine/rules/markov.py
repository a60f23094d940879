"""Wu, Lin and Weng's first method."""

import numpy as np
from numpy.typing import NDArray

from ..._base.arrays import Floats
from ..._codes.structure import Structure
from ..batch import Batch
from ..rule import Formula


class Markov(Formula):
    """The stationary law of a chain that moves from i to j at the rate w·r_ji."""

    name = "markov"
    in_logs = True

    def needs(self, structure: Structure) -> str | None:
        return None if structure.is_pairwise else "a one-vs-one code"

    @np.errstate(divide="ignore")
    def shares(self, batch: Batch) -> Floats:
        wins = batch.w * batch.r
        rates = batch.structure.pair_table(wins[:, 1], wins[:, 0])
        size = rates.shape[1]
        # Where pairs are missing, products along a path of rates can underflow.
        risky = (rates > 1e-100).sum(axis=(1, 2)) < size * (size - 1)
        logs = np.empty_like(rates)
        logs[~risky] = np.log(_censor(rates[~risky], np.add, np.multiply, np.divide))
        logs[risky] = _censor(np.log(rates[risky]), np.logaddexp, np.add, np.subtract)
        log_p = np.zeros((len(batch), size))
        for k in range(1, size):
            log_p[:, k] = np.logaddexp.reduce(log_p[:, :k] + logs[:, :k, k], axis=1)
        return log_p

    def reference(self, matrix: NDArray[np.int8], r: Floats, w: Floats) -> Floats:
        imbalance = r[0, :, None] * (matrix < 0) - r[1, :, None] * (matrix > 0)
        balance = matrix.T @ (w[:, None] / w.max() * imbalance)
        return np.abs(np.linalg.svd(balance).Vh[-1])


def _censor(
    rates: Floats, add: np.ufunc, multiply: np.ufunc, divide: np.ufunc
) -> Floats:
    """Remove states one by one, without a subtraction (Grassmann, Taksar, Heyman)."""
    for k in range(rates.shape[1] - 1, 0, -1):
        leaving = rates[:, k, None, :k]
        entering = rates[:, :k, k, None]
        divide(entering, add.reduce(leaving, axis=2, keepdims=True), out=entering)
        add(rates[:, :k, :k], multiply(entering, leaving), out=rates[:, :k, :k])
    return rates

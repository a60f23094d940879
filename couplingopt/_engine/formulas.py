"""The rules that are computed directly, each beside its literal definition."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .._base.arrays import Floats, Mask
from .._codes.structure import Structure
from .batch import Batch
from .newton.linalg import exchange, step_differences
from .rule import Formula
from .solver import Adjoint


class Markov(Formula):
    """Wu, Lin and Weng's first method.

    The stationary law of a chain that moves from i to j at the rate w·r_ji.
    """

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
        _, sizes, axes = np.linalg.svd(balance)
        # Rounding can leave a second null vector, and then no reference.
        return np.abs(axes[-1]) if sizes[-2] > 1e-13 * sizes[0] else axes[-1] * np.nan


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


class Pkpd(Formula):
    """Price, Knerr, Personnaz and Dreyfus's rule.

    p_i ∝ 1/(Σ_j 1/r_ij − (K − 2)), which needs every pair.
    """

    name = "pkpd"
    takes_weights = False

    def needs(self, structure: Structure) -> str | None:
        return None if structure.is_one_vs_one else "a one-vs-one code with every pair"

    def shares(self, batch: Batch) -> Floats:
        return 1 / (1 + batch.structure.label_sums(batch.r[:, ::-1] / batch.r))

    def reference(self, matrix: NDArray[np.int8], r: Floats, w: Floats) -> Floats:
        inverses = (matrix > 0).T @ (1 / r[0]) + (matrix < 0).T @ (1 / r[1])
        return 1 / (inverses - (matrix.shape[1] - 2))


class LogOdds(Formula):
    """Šuch and Barreda's rule.

    The softmax of θ, the weighted least-squares fit of θ_i − θ_j to logit r_ij.
    """

    name = "log_odds"
    in_logs = True
    has_gradient = True

    def needs(self, structure: Structure) -> str | None:
        return None if structure.is_pairwise else "a one-vs-one code"

    def shares(self, batch: Batch) -> Floats:
        structure, w = batch.structure, batch.w[:, 0]
        logits = np.log(batch.r / batch.r[:, ::-1])
        theta = structure.label_sums(logits) / structure.n_labels
        uneven = (w != w[:, :1]).any(axis=1) | (not structure.is_one_vs_one)
        if uneven.any():
            flows = w[uneven] * logits[uneven, 0]
            weight = structure.pair_table(w[uneven], w[uneven])
            flow = structure.pair_table(-flows, flows)
            theta[uneven] = step_differences(weight, flow)[:, :, 0]
        return theta

    def reference(self, matrix: NDArray[np.int8], r: Floats, w: Floats) -> Floats:
        root, logits = np.sqrt(w), np.log(r[0] / r[1])
        return softmax(np.linalg.lstsq(root[:, None] * matrix, root * logits)[0])

    @np.errstate(all="ignore")
    def adjoint(self, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        """Solve with the same Laplacian that gave log p."""
        structure, w = batch.structure, batch.w[:, 0]
        potential = cotangent - p * cotangent.sum(axis=1, keepdims=True)
        potential /= structure.n_labels
        first, second = structure.pairs
        gradient = potential[:, first] - potential[:, second]
        if (uneven := (w != 1).any(axis=1) | (not structure.is_one_vs_one)).any():
            weight = structure.pair_table(w[uneven], w[uneven])
            flow = exchange(p[uneven], cotangent[uneven])
            gradient[uneven] = (
                w[uneven] * step_differences(weight, flow)[:, first, second]
            )
        return Adjoint(gradient, np.zeros(p.shape, dtype=bool))


class Vote(Formula):
    """Each label's share of the weighted votes, a tie counting half.

    Outside pairwise codes, a label that sits out more rows than another gets half a
    vote for each extra one. The ranking is then that of Hamming decoding; otherwise
    a label could win just by appearing in more rows.
    """

    name = "vote"

    def identifies(self, structure: Structure, answered: Mask) -> Mask:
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


class Normalize(Formula):
    """p ∝ r, which needs every label's classifier."""

    name = "normalize"
    takes_weights = False

    def needs(self, structure: Structure) -> str | None:
        return None if structure.is_one_vs_rest else "a one-vs-rest code"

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

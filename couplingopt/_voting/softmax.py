"""A softmax model with tied coefficients: its loss and derivatives.

No label is a reference, so renaming the labels cannot move a penalised fit.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas
from scipy.special import log_softmax

from .._base.arrays import Floats, Indices, Mask

# 10,000² doubles are 800 MB.
MAX_HESSIAN_SIZE = 10_000
_BLOCK_VALUES = 2**22
# A row this many times the usual size would drown the others in a sum of squares.
_OUTLYING = 1e4


def log_probability(features: Floats, coefficients: Floats) -> Floats:
    """Return log p, (n, K), from (1 + D, K) coefficients with the intercepts first."""
    return log_softmax(features @ coefficients[1:] + coefficients[0], axis=1)


class LabelMap(NamedTuple):
    """One label's score is params · (mixing @ its feature columns + offset)."""

    params: Indices
    columns: Indices
    offset: Floats
    mixing: sparse.csr_array


@dataclass(frozen=True)
class Tying:
    """The linear map from P free parameters to a softmax's coefficients.

    Attributes
    ----------
    matrix : sparse array of shape (K * (1 + D), P)
        Gives each label's intercept and D coefficients in turn. The first K
        parameters are the labels' own intercepts.
    n_labels : int
        K.
    """

    matrix: sparse.csr_array
    n_labels: int

    def coefficients(self, params: Floats) -> Floats:
        """Return the (1 + D, K) coefficients that the parameters stand for."""
        return (self.matrix @ params).reshape(self.n_labels, -1).T

    @cached_property
    def transpose(self) -> sparse.csr_array:
        """The map that takes a gradient from the coefficients to the parameters."""
        return self.matrix.T.tocsr()

    @cached_property
    def by_label(self) -> list[LabelMap]:
        """What each label's score is made of."""
        height = self.matrix.shape[0] // self.n_labels
        maps = []
        for start in range(0, self.matrix.shape[0], height):
            block = self.matrix[start : start + height]
            used = np.unique(block.indices)
            block = block[:, used]
            columns = np.flatnonzero(np.diff(block.indptr)[1:])
            offset, mixing = block[[0]].toarray().T, block[1 + columns].T.tocsr()
            maps.append(LabelMap(used, columns, offset, mixing))
        return maps

    @cached_property
    def is_own(self) -> Mask:
        """Whether each parameter enters the score of one label only."""
        return np.bincount(np.concatenate([own.params for own in self.by_label])) == 1


@dataclass(frozen=True)
class SoftmaxLoss:
    """The weighted log loss of a softmax, as a function of its free parameters.

    Attributes
    ----------
    features : ndarray of shape (n, D)
    target : ndarray of shape (n,)
        Each row's label, as an index.
    weight : ndarray of shape (n,)
        Each row's share of the loss.
    tying : Tying
    """

    features: Floats
    target: Indices
    weight: Floats
    tying: Tying

    @property
    def n_labels(self) -> int:
        """K."""
        return self.tying.n_labels

    @property
    def n_params(self) -> int:
        """P."""
        return self.tying.matrix.shape[1]

    @cached_property
    def oversize(self) -> Floats:
        """How many times the usual size each outlying row is; 1 for the others."""
        sizes = np.maximum(self.features.max(axis=1), -self.features.min(axis=1))
        sizes = sizes * (self.weight > 0)
        usual = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
        return np.where(sizes > _OUTLYING * usual, sizes / usual, 1.0)

    @cached_property
    def outliers(self) -> Indices:
        """The rows that are far larger than the usual one."""
        return np.flatnonzero(self.oversize > 1)

    @cached_property
    def scales(self) -> Floats:
        """The rough size of each parameter's features: 1 if it is from 1/4 to 4."""
        is_usual = (self.oversize == 1) & (self.weight > 0)
        highest, lowest = (
            extreme(self.features, axis=0, where=is_usual[:, None], initial=0.0)
            for extreme in (np.max, np.min)
        )
        largest = np.maximum(highest, -lowest)
        by_cell = np.tile(np.r_[0.0, largest], self.n_labels)
        matrix, size = self.tying.matrix, np.zeros(self.n_params)
        entries = np.abs(matrix.data) * np.repeat(by_cell, np.diff(matrix.indptr))
        np.maximum.at(size, matrix.indices, entries)
        return 16.0 ** np.round(np.log2(np.where(size > 0, size, 1.0)) / 4)

    def scores(self, params: Floats) -> Floats:
        """Return the (n, K) scores, which are linear in the parameters."""
        coefficients = self.tying.coefficients(params)
        return self.features @ coefficients[1:] + coefficients[0]

    def value(self, log_p: Floats) -> float:
        """Return the loss of these log-probabilities."""
        return float(-self.weight @ log_p[np.arange(len(log_p)), self.target])

    def gradient(self, probability: Floats) -> Floats:
        """Return the gradient where the model gives these probabilities."""
        residual = probability.copy()
        own = np.arange(len(residual)), self.target
        residual[own] = 0
        residual[own] = -residual.sum(axis=1)  # p − 1, without the cancellation
        return self._to_params(residual)

    def relative_change(self, probability: Floats, step: Floats) -> Floats:
        """Return the derivative of log p along a step in the parameters."""
        change = self.scores(step)
        return change - np.einsum("nk,nk->n", probability, change)[:, None]

    def hessian_product(self, probability: Floats, step: Floats) -> Floats:
        """Return the Hessian times a vector, without forming the Hessian."""
        return self._to_params(probability * self.relative_change(probability, step))

    def hessian(self, probability: Floats) -> Floats:
        """Return the (P, P) Hessian: the covariance of the design under p."""
        size = self.n_params
        if size > MAX_HESSIAN_SIZE:
            raise ValueError(
                f"Standard errors and unpenalised fits need the Hessian, which is "
                f"limited to {MAX_HESSIAN_SIZE:,} parameters; this model has {size:,}. "
                f'Use a smaller structure ("local" or "shared"). A penalised fit and '
                f"its predictions have no such limit."
            )
        hessian = np.zeros((size, size), order="F")
        n_rows = max(1, _BLOCK_VALUES // size)
        for start in range(0, len(probability), n_rows):
            rows = slice(start, start + n_rows)
            root = np.sqrt(self.weight[rows])
            mean = np.zeros((size, len(root)))
            for label, p in enumerate(probability[rows].T):
                used, design = self.label_design(label, rows)
                mean[used] += design * (root * p)
                design *= root * np.sqrt(p)
                hessian[np.ix_(used, used)] += design @ design.T
            blas.dsyrk(-1.0, mean.T, beta=1.0, c=hessian, trans=1, overwrite_c=True)
        return mirror_upper(hessian)

    def split_hessian(self, probability: Floats) -> tuple[Floats, Floats]:
        """Return the usual rows' Hessian, and an R whose RᵀR is the outliers'."""
        rows, usual = self.outliers, self.weight * (self.oversize == 1)
        p, design = (
            probability[rows],
            np.zeros((len(rows), self.n_labels, self.n_params)),
        )
        for label in range(self.n_labels if len(rows) else 0):
            used, own = self.label_design(label, rows)
            design[:, label, used] = own.T
        design -= design[np.arange(len(rows)), p.argmax(axis=1), None]
        design -= p[:, None] @ design
        design *= np.sqrt(self.weight[rows, None] * p)[..., None]
        hessian = replace(self, weight=usual).hessian(probability)
        return hessian, design.reshape(-1, self.n_params)

    def row_gradients(self, probability: Floats) -> Floats:
        """Return the gradient of each row's own unweighted loss, (n, P)."""
        gradients = np.zeros((self.n_params, len(self.target)))
        for label, p in enumerate(probability.T):
            used, design = self.label_design(label, slice(None))
            gradients[used] += design * (p - (self.target == label))
        return gradients.T

    def label_design(self, label: int, rows: slice | Indices) -> tuple[Indices, Floats]:
        """Return the parameters in a label's score, and its derivative in each."""
        used, columns, offset, mixing = self.tying.by_label[label]
        selected = (rows, columns) if isinstance(rows, slice) else np.ix_(rows, columns)
        return used, mixing @ self.features[selected].T + offset

    def _to_params(self, by_score: Floats) -> Floats:
        by_score *= self.weight[:, None]
        stacked = np.column_stack([by_score.sum(axis=0), by_score.T @ self.features])
        return self.tying.transpose @ stacked.ravel()


def mirror_upper(matrix: Floats) -> Floats:
    """Copy the upper triangle onto the lower, in place and with no large temporary."""
    for column in range(len(matrix) - 1):
        matrix[column + 1 :, column] = matrix[column, column + 1 :]
    return matrix

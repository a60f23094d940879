"""One choice among the parameters that describe the same model, and its covariance.

On any scores at all, the probabilities stay the same if

- every intercept rises alike;
- the shared weight rises, and every deviation falls alike;
- all the bins of a weight rise alike, and an intercept falls;
- a classifier that involves every label adds the same to all of their scores.

Of these equals we report the one with the least sum of squared deviations, then of
squared weights, and with intercepts that sum to zero. So the deviations are zero just
when the shared model holds. A weight whose feature never varies in the data has no
say in the choice: it would pass its own arbitrary value on to all the others.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self, TypedDict

import numpy as np
from scipy import linalg, sparse

from .._base.arrays import Floats, Mask
from .._inference.sandwich import CovarianceOptions, independent_units, meat
from .design import VotingDesign
from .softmax import SoftmaxLoss
from .softmax_fit import flat_directions, inverse_curvature

# The moves have entries of about one, so anything far smaller is rounding.
_NEGLIGIBLE = 1e-7
# Flat directions come from the data, and carry more rounding.
_NOTICEABLE = 1e-5


@dataclass(frozen=True)
class Identification:
    """The linear map from any parameters to their reported equals.

    Attributes
    ----------
    moves : sparse array of shape (W, k)
        Changes in the last W parameters that the intercepts can make up for.
    lengths : sparse array of shape (k, W)
        How much of each move the least squares take away.
    counted : ndarray of bool, of shape (W,)
        The weights whose features vary.
    bins : ndarray of shape (W, B), or None
        In the local structure, which shared weight each deviation belongs to.
    mean_score : sparse array of shape (K, P)
        Each label's score at the mean features.
    """

    moves: sparse.csr_array
    lengths: sparse.csr_array
    counted: Mask
    bins: Floats | None
    mean_score: sparse.csr_array

    @classmethod
    def of(cls, design: VotingDesign, loss: SoftmaxLoss) -> Self:
        """Return the map for a model and its training rows."""
        cells, n_bins = design.cells, design.map.n_bins
        rows = loss.weight[:, None] > 0
        highest = loss.features.max(axis=0, where=rows, initial=-np.inf)
        lowest = loss.features.min(axis=0, where=rows, initial=np.inf)
        # A smaller range is a constant's rounding.
        varies = highest - lowest > 1e-5 * np.maximum(highest, -lowest)
        counted = varies[cells.column]
        if design.structure == "shared":
            counted, edges = counted.reshape(-1, n_bins).any(axis=0), [0, n_bins]
            blocks = [_shared_moves(design)]
        else:
            edges = np.cumsum([0, *np.bincount(cells.classifier)]).tolist()
            blocks = [_own_moves(design, slice(*span)) for span in pairwise(edges)]
        lengths = [
            _least_squares(block, counted[slice(*span)])
            for block, span in zip(blocks, pairwise(edges), strict=True)
        ]
        mean = np.r_[1.0, loss.weight @ loss.features][None]
        at_mean = sparse.kron(sparse.eye_array(loss.n_labels), mean, format="csr")
        return cls(
            _block_diagonal(blocks),
            _block_diagonal(lengths),
            counted,
            np.eye(n_bins)[cells.bin] if design.structure == "local" else None,
            at_mean @ loss.tying.matrix,
        )

    def __call__(self, params: Floats) -> Floats:
        """Map a vector of parameters, or each column of a matrix."""
        k, first = self.mean_score.shape[0], len(params) - len(self.counted)
        chosen = np.zeros(params.shape)
        if self.bins is None:
            chosen[first:] = self._shortest(params[first:])
        else:
            total = self._shortest(params[first:] + self.bins @ params[k:first])
            by_shared = self._shortest(self.bins)
            chosen[k:first] = _least_squares(by_shared, self.counted) @ total
            chosen[first:] = total - by_shared @ chosen[k:first]
        intercept = self.mean_score @ (params - chosen)
        chosen[:k] = intercept - intercept.mean(axis=0)
        return chosen

    def carry_over(self, covariance: Floats) -> Floats:
        """Turn any parameters' covariance into the reported ones', in place."""
        # A tiny penalty gives the moves a huge variance. Mapping both sides twice
        # also removes the rounding that it leaves.
        width = 256
        for side in (covariance, covariance.T) * 2:
            for start in range(0, len(side), width):
                columns = side[:, start : start + width]
                columns[:] = self(columns)
        return covariance

    def constraints(self) -> Floats:
        """Return an orthonormal basis of the combinations that are reported as zero."""
        k = self.mean_score.shape[0]
        blocks = [np.ones((k, 1)), self.lengths.T.toarray()]
        if self.bins is not None:
            by_shared = self._shortest(self.bins) * self.counted[:, None]
            blocks[1] = np.hstack([blocks[1], by_shared])
            unused = np.eye(by_shared.shape[1])
            unused -= _least_squares(by_shared, self.counted) @ by_shared
            blocks.insert(1, unused)
        return linalg.orth(linalg.block_diag(*blocks), _NEGLIGIBLE)

    def _shortest(self, weights: Floats) -> Floats:
        return weights - self.moves @ (self.lengths @ weights)


class VotingCovariance(TypedDict):
    """What standard errors and tests need, once the rows are gone.

    Attributes
    ----------
    covariance, bread : ndarray of shape (P, P)
        The covariance that was asked for, and the nonrobust one.
    n_params, test_df : float
        As in ``InverseHessian``.
    fixed : ndarray of shape (P, f)
        Spans the combinations that are zero by convention.
    undetermined : ndarray of shape (P, u)
        Spans the changes that the data cannot see.
    score : ndarray of shape (P,)
        The log-likelihood's gradient, which the penalty holds back.
    """

    covariance: Floats
    bread: Floats
    n_params: float
    test_df: float
    fixed: Floats
    undetermined: Floats
    score: Floats


def estimate_covariance(
    loss: SoftmaxLoss,
    probability: Floats,
    penalty: float,
    repeats: Floats,
    options: CovarianceOptions,
    identify: Identification | None,
) -> VotingCovariance:
    """Return the covariance at a fit; without ``identify``, on the fit's own terms."""
    bread, n_params, test_df = inverse_curvature(loss, probability, penalty)
    bread /= repeats.sum()
    fixed = blind = np.empty((loss.n_params, 0))
    if identify is not None:
        bread = identify.carry_over(bread)
        fixed, blind = identify.constraints(), _undetermined(loss, identify)
    covariance = bread
    if options["cov_type"] != "nonrobust":
        # Each row bears its share of the penalty, so that the scores sum to zero.
        scores = loss.row_gradients(probability)
        scores -= loss.weight @ scores
        units = independent_units(options, repeats, n_params)
        covariance = bread @ meat(units, scores) @ bread
    score = loss.gradient(probability) * -repeats.sum() * (penalty > 0)
    return VotingCovariance(
        covariance=covariance,
        bread=bread,
        n_params=n_params,
        test_df=test_df,
        fixed=fixed,
        undetermined=blind,
        score=score - fixed @ (score @ fixed),
    )


def unknown_covariance(n_params: int) -> VotingCovariance:
    """Return what is left where no estimate exists."""
    unknown = np.full((n_params, n_params), np.nan)
    return VotingCovariance(
        covariance=unknown,
        bread=unknown,
        n_params=np.nan,
        test_df=np.nan,
        fixed=np.empty((n_params, 0)),
        undetermined=np.empty((n_params, 0)),
        score=np.zeros(n_params),
    )


def _undetermined(loss: SoftmaxLoss, identify: Identification) -> Floats:
    """Return a basis, (P, k), of the changes in the report that the rows cannot see.

    They come from an empty bin, a vote that never changes, two classifiers that always
    agree, or too few rows. A contrast can be estimated if it is orthogonal to them.
    """
    scales = loss.scales[:, None]
    flat = linalg.qr(flat_directions(loss) * scales, mode="economic")[0]
    reported = identify(flat / scales) * scales
    vectors, sizes, _ = linalg.svd(reported, full_matrices=False)
    vectors = vectors[:, sizes > _NOTICEABLE]
    vectors[np.linalg.norm(vectors, axis=1) < _NOTICEABLE] = 0.0
    return vectors / scales


def _own_moves(design: VotingDesign, span: slice) -> Floats:
    """Return the moves within one classifier's weights, as columns."""
    cells, n_bins = design.cells, design.map.n_bins
    label, column = cells.label[span], cells.column[span]
    moves = [np.empty((len(label), 0))]
    if n_bins > 1:
        moves.append(label[:, None] == np.unique(label))
    if len(label) == design.code.n_labels * n_bins and design.map.n_columns == n_bins:
        moves.append((column[:, None] == np.unique(column)) * cells.sign[span, None])
    return np.hstack(moves)


def _shared_moves(design: VotingDesign) -> Floats:
    n_bins = design.map.n_bins
    if n_bins == 1:
        return np.empty((1, 0))
    if design.code.is_full:  # then a function of |f| adds the same to every label
        return np.eye(n_bins) + np.eye(n_bins)[::-1]
    return np.ones((n_bins, 1))


def _block_diagonal(blocks: list[Floats]) -> sparse.csr_array:
    first, *rest = blocks  # one sparse array makes the result one too
    return sparse.block_diag([sparse.coo_array(first), *rest], format="csr")


def _least_squares(columns: Floats, counted: Mask) -> Floats:
    """Return the map from a vector to its shortest best fit on the counted rows."""
    if not columns.size:
        return columns.T
    return linalg.pinv(columns * counted[:, None], atol=_NEGLIGIBLE)

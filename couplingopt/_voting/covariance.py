"""The covariance of a voting model's reported parameters, and the penalty's bias."""

from typing import TypedDict

import numpy as np

from .._base.arrays import Floats
from .._inference.sandwich import CovarianceOptions, independent_units, meat
from .identification import Identification, undetermined
from .softmax import SoftmaxLoss
from .softmax_fit import inverse_curvature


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
        fixed, blind = identify.constraints(), undetermined(loss, identify)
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


def penalty_bias(fitted: VotingCovariance, matrix: Floats, values: Floats) -> Floats:
    """Return about how far the penalty moves contrasts whose true values these are.

    Shrinking a weight that is truly zero does no harm. But the weights that are
    correlated with a shrunken one move to make up for it.
    """
    is_null = (matrix[values == 0] != 0).any(axis=0)
    return matrix @ (fitted["bread"] @ np.where(is_null, 0.0, fitted["score"]))


def is_material(noncentrality: float, rank: int) -> bool:
    """Tell whether a bias would about double the size of a 5% test of this rank."""
    return bool(noncentrality > 0.4 * rank**0.5)

"""Intervals for ranks that hold for all players at once.

Every claim "i is stronger than j" is a one-sided test, and Holm's method keeps the
chance of any false claim below alpha. A player's best rank is one more than the number
shown to be stronger; the worst follows from the number shown to be weaker. This is the
construction in Mogstad, Romano, Shaikh and Wilhelm, "Inference for ranks with
applications to mobility across neighbourhoods and academic achievement across
countries", with Holm's critical values for their simulated ones.

Both functions return the best ranks, then the worst. Rank 1 is the strongest. Without
``df`` the tests are normal, and with it Student's.
"""

import numpy as np

from .._base.arrays import Floats, Indices
from .._inference.results import upper_quantile


def ranks_from_covariance(
    params: Floats, covariance: Floats, alpha: float, df: float | None
) -> tuple[Indices, Indices]:
    """Test every difference. A NaN variance proves nothing; the matrix is used up."""
    variance, z = covariance.diagonal().copy(), covariance
    with np.errstate(invalid="ignore", divide="ignore"):
        for at, row in enumerate(z):
            row[:] = (params[at] - params) / np.sqrt(variance[at] + variance - 2 * row)
    n_claims, n_proven = len(params) * (len(params) - 1), 0
    while True:
        is_stronger = z > max(upper_quantile(alpha / (n_claims - n_proven), df), 0)
        if (count := np.count_nonzero(is_stronger)) == n_proven:
            break
        n_proven = int(count)
    return 1 + is_stronger.sum(axis=0), len(params) - is_stronger.sum(axis=1)


def ranks_from_errors(
    params: Floats, errors: Floats, alpha: float, df: float | None
) -> tuple[Indices, Indices]:
    """Compare Bonferroni intervals of the players, which needs no matrix.

    These ranks are valid too, but wider.
    """
    margin = upper_quantile(alpha / (2 * len(params)), df) * errors
    lower = np.where(np.isnan(margin), -np.inf, params - margin)
    upper = np.where(np.isnan(margin), np.inf, params + margin)
    n_stronger = len(params) - np.searchsorted(np.sort(lower), upper, side="right")
    return 1 + n_stronger, len(params) - np.searchsorted(np.sort(upper), lower)

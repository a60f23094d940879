"""Voting features from labelled decision values."""

import numpy as np
import xarray as xr

from .._base.arrays import Floats
from .._base.containers import Data
from .._codes.code import Code
from .._coupling.labelled import Input, read_input
from .feature_map import BINS, Features, check_features, encode, name_of


def voting_features(
    decision_values: Data, code: Code | str = "ovo", *, features: Features = "sign"
) -> xr.DataArray:
    """Turn binary classifiers' decision values into voting features.

    Trinh, Buffoni and Gallinari ("Probabilistic multi-classifier by SVMs: from
    voting rule to voting features") do not write their feature map out. These
    maps are our reading of it.

    Parameters
    ----------
    decision_values : array_like of shape (..., M), DataFrame or DataArray
        Scores f, positive in favour of each classifier's +1 side. Columns that
        carry the code's names are matched by name. NaN stays NaN.
    code : Code or {"ovo", "ovr", "exhaustive"}, default "ovo"
        Which labels are on which side of each classifier.
    features : {"sign", "margin", "soft"} or callable, default "sign"
        ``"sign"`` is 1 where the +1 side won and 0 where it lost. ``"margin"``
        marks which of four bins, cut at −1, 0 and 1, holds f; ±1 belong to the
        outer bins. For both, a tie at f = 0 counts half each way. ``"soft"`` is
        tanh f. A callable maps an (n, M) array of scores to (n, M) features, each
        row by itself.

    Returns
    -------
    DataArray
        The input's sample dimensions, then ``classifier``, then ``bin`` for
        ``"margin"``.

    Examples
    --------
    >>> import couplingopt as co
    >>> co.voting_features([[1.3, -0.2, 0.4]]).to_pandas().to_dict("list")
    {'0/1': [1.0], '0/2': [0.0], '1/2': [1.0]}
    """
    check_features(features)
    values, source = read_decision_values(decision_values, code)
    encoded = encode(values, features)
    encoded[np.isnan(values)] = np.nan
    result = xr.DataArray(
        encoded,
        dims=(*source.dims, "classifier", "bin"),
        coords={**source.coords, "classifier": list(source.code.names)},
        name="voting_features",
        attrs={"features": name_of(features)},
    )
    if features == "margin":
        return result.assign_coords(bin=list(BINS))
    return result.squeeze("bin")


def read_decision_values(
    decision_values: Data, code: Code | str
) -> tuple[Floats, Input]:
    """Return the values in the code's order and orientation, and their labelling."""
    source = read_input(decision_values, code)
    values = np.asarray(source.values, dtype=float)
    if source.flipped.any():
        values = np.where(source.flipped, -values, values)
    return values, source

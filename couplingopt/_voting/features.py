"""Voting features: what a voting model keeps of each binary classifier's score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from .._base.arguments import check_choice
from .._base.arrays import Floats
from .._base.containers import Data
from .._base.messages import warn
from .._codes.code import Code

# A classifier predicts from these features, and starts sooner without xarray.
if TYPE_CHECKING:
    import xarray as xr

Features = str | Callable[[Floats], ArrayLike]
BINS = ("below -1", "-1 to 0", "0 to 1", "above 1")
_COMPLEMENTS = {"sign": 1.0, "margin": None, "soft": 0.0}


def voting_features(
    decision_values: Data, code: Code | str = "ovo", *, features: Features = "sign"
) -> "xr.DataArray":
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
    import xarray as xr

    from .._base.coordinates import copy_coords
    from .._coupling.labelled import read_scores

    check_features(features)
    scores, axes, match = read_scores(decision_values, code)
    values = match.in_code_order(scores)
    encoded = _encode(values, features)
    encoded[np.isnan(values)] = np.nan
    result = xr.DataArray(
        encoded,
        dims=(*axes.dims, "classifier", "bin"),
        coords={**copy_coords(axes.coords), "classifier": list(match.code.names)},
        name="voting_features",
        attrs={"features": name_of(features)},
    )
    if features == "margin":
        return result.assign_coords(bin=list(BINS))
    return result.squeeze("bin")


def check_features(features: Features) -> None:
    """Refuse what is neither a feature map nor the name of one."""
    if not callable(features):
        check_choice("features, unless a function,", features, tuple(_COMPLEMENTS))


def name_of(features: Features) -> str:
    """Return what to call a feature map in a table or a file."""
    if isinstance(features, str):
        return features
    return getattr(features, "__name__", type(features).__name__)


@dataclass(frozen=True)
class FeatureMap:
    """A feature map g, and how a classifier's −1 side sees it.

    That side's score is −f, and so its feature is g(−f).

    Attributes
    ----------
    features : str or callable
    complement : float or None
        The c for which g(−f) = c − g(f). Where there is none, each classifier has
        several columns, and the −1 side reads them in reverse: the bins of
        ``"margin"``, or g(f) and g(−f) for a callable.
    """

    features: Features
    complement: float | None

    @classmethod
    def of(cls, features: Features, values: Floats, *, both_sides: bool) -> Self:
        """Describe the map. A callable is judged by its values on these scores."""
        if isinstance(features, str):
            return cls(features, _COMPLEMENTS[features])
        own = _encode(values, features)
        _check_row_by_row(features, values, own[..., 0])
        if not both_sides:
            return cls(features, 0.0)
        total = own + _encode(-values, features)
        is_constant = np.ptp(total) <= 1e-12 * np.abs(own).max()
        return cls(features, float(total.flat[0]) if is_constant else None)

    @property
    def n_bins(self) -> int:
        """How many weights a label gives a classifier."""
        return len(BINS) if self.features == "margin" else 1

    @property
    def n_columns(self) -> int:
        """How many columns of :meth:`matrix` a classifier has."""
        return 1 if self.complement is not None else max(self.n_bins, 2)

    def matrix(self, values: Floats) -> Floats:
        """Return the features of scores (..., M), with one row for each sample."""
        encoded = _encode(values, self.features)
        if self.n_columns > self.n_bins:
            encoded = np.concatenate([encoded, _encode(-values, self.features)], -1)
        return encoded.reshape(-1, values.shape[-1] * self.n_columns)

    def names(self, code: Code) -> list[str]:
        """Name the columns of :meth:`matrix`."""
        columns = {1: [""], 2: ["[+]", "[-]"], len(BINS): [f"[{b}]" for b in BINS]}
        return [name + end for name in code.names for end in columns[self.n_columns]]


def _encode(values: Floats, features: Features) -> Floats:
    """Return the features, (..., M, bins), with an abstention (NaN) as a tie."""
    values = np.where(np.isnan(values), 0.0, values)
    if callable(features):
        rows = values.reshape(-1, values.shape[-1])
        return _call(features, rows).reshape(*values.shape, 1)
    if features == "soft":
        return np.tanh(values, out=values)[..., None]
    if features == "sign":
        return np.heaviside(values, 0.5, out=values)[..., None]
    encoded = np.empty((*values.shape, len(BINS)))
    encoded[..., 0] = values <= -1
    encoded[..., 3] = values >= 1
    won = np.heaviside(values, 0.5, out=values)
    encoded[..., 1] = 1 - won - encoded[..., 0]
    encoded[..., 2] = won - encoded[..., 3]
    return encoded


def _check_row_by_row(
    function: Callable[[Floats], ArrayLike], values: Floats, features: Floats
) -> None:
    """Warn if the first rows' features change when the later rows are replaced."""
    half = len(values) // 2
    scores = np.where(np.isnan(values), 0.0, values)
    scores[half:] = 0.0
    with np.errstate(all="ignore"):
        again = np.asarray(function(scores), dtype=float)
    if not np.allclose(again[:half], features[:half], 0, 1e-6 * np.abs(features).max()):
        warn(
            "features gives a row different values beside different rows, so a "
            "prediction will depend on what else is predicted with it. Use fixed "
            "numbers in place of the scores' own mean, spread or ranks."
        )


def _call(function: Callable[[Floats], ArrayLike], scores: Floats) -> Floats:
    result = np.array(function(scores), dtype=float)
    if result.shape != scores.shape:
        raise ValueError(
            f"features must give one value for each score, in shape {scores.shape}, "
            f"but gave shape {result.shape}."
        )
    if not np.isfinite(result).all():
        row, column = np.argwhere(~np.isfinite(result))[0]
        raise ValueError(
            f"features gave {result[row, column]} in row {row}, column {column}. It "
            "must be finite for scores of either sign, and for 0, which stands in for "
            "an abstention."
        )
    return result

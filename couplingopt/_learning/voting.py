"""Voting features, and the ways in which a softmax can weight them."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from .._base.arguments import check_choice
from .._codes.code import Code
from .._coupling.labelled import read_input
from .softmax import SoftmaxLoss, Tying

FEATURES = ("sign", "margin", "soft")
STRUCTURES = ("shared", "local", "full")
BINS = ("below -1", "-1 to 0", "0 to 1", "above 1")
SEPARATION = (
    "Perfect or quasi-perfect separation: the votes rule some labels out without "
    "error, so no maximum-likelihood estimate exists and some parameters are "
    "arbitrarily large. Use a positive penalty, and out-of-fold decision values."
)


def voting_features(
    decision_values: Any, code: Code | str = "ovo", *, features: str = "sign"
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
    features : {"sign", "margin", "soft"}, default "sign"
        ``"sign"`` is 1 where the +1 side won and 0 where it lost. ``"margin"``
        marks which of four bins, cut at −1, 0 and 1, holds f; ±1 belong to the
        outer bins. For both, a tie at f = 0 counts half each way. ``"soft"`` is
        tanh f.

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
    check_choice("features", features, FEATURES)
    values, source = read_decision_values(decision_values, code)
    encoded = encode(values, features)
    encoded[np.isnan(values)] = np.nan
    result = xr.DataArray(
        encoded,
        dims=(*source.dims, "classifier", "bin"),
        coords={**source.coords, "classifier": list(source.code.names)},
        name="voting_features",
        attrs={"features": features},
    )
    if features == "margin":
        return result.assign_coords(bin=list(BINS))
    return result.squeeze("bin")


def read_decision_values(decision_values: Any, code: Any) -> tuple[np.ndarray, Any]:
    """Return the values in the code's order and orientation, and their labelling."""
    source = read_input(decision_values, code)
    values = np.asarray(source.values, dtype=float)
    if source.flipped.any():
        values = np.where(source.flipped, -values, values)
    return values, source


def encode(values: np.ndarray, features: str) -> np.ndarray:
    """Return the features, (..., M, bins), with an abstention (NaN) as a tie."""
    values = np.where(np.isnan(values), 0.0, values)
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


def feature_matrix(values: np.ndarray, features: str) -> np.ndarray:
    """Return the features with one row for each sample."""
    encoded = encode(values, features)
    return encoded.reshape(-1, encoded.shape[-2] * encoded.shape[-1])


def voting_loss(
    matrix: np.ndarray,
    target: np.ndarray,
    code: Code,
    features: str,
    structure: str,
    weight: np.ndarray | None = None,
) -> SoftmaxLoss:
    """Return the mean log loss of a voting model on a feature matrix."""
    weight = np.ones(len(target)) if weight is None else weight
    tying = parameter_tying(code, features, structure)
    return SoftmaxLoss(matrix, target, weight / weight.sum(), tying)


def parameter_tying(code: Code, features: str, structure: str) -> Tying:
    """Return the map from the parameters to each label's coefficients.

    The parameters are the intercepts, the shared weights unless the structure
    is "full", and then one weight for each bin of each of `weighted_cells`.
    """
    k, n_bins = code.n_labels, len(BINS) if features == "margin" else 1
    height = 1 + code.n_classifiers * n_bins
    intercepts = _selection(np.arange(k) * height, k * height)

    classifier, label = (np.repeat(i, n_bins) for i in weighted_cells(code, structure))
    bins = np.arange(len(label)) % n_bins
    # "full" weights the features as they are. Otherwise each label sees the
    # classifier from its own side, so that one weight can serve them all.
    mirrored = (code.matrix[classifier, label] < 0) & (structure != "full")
    bins_seen = np.where(mirrored, n_bins - 1 - bins, bins)
    own = _selection(label * height + 1 + classifier * n_bins + bins_seen, k * height)
    if features != "margin":  # the other side's view is −tanh f, or 1 − vote
        own = own * np.where(mirrored, -1.0, 1.0)
    if features == "sign":
        own = own + _selection(label * height, k * height) * mirrored

    shared = own @ _selection(bins, n_bins).T
    weights = {"shared": [shared], "local": [shared, own], "full": [own]}[structure]
    tying = sparse.hstack([intercepts, *weights], format="csr")
    tying.eliminate_zeros()
    return Tying(tying, k)


def weighted_cells(code: Code, structure: str) -> tuple[np.ndarray, ...]:
    """Return the classifier and the label of each pair that has a weight."""
    return np.nonzero((code.matrix != 0) | (structure == "full"))


def parameter_names(code: Code, features: str, structure: str) -> list[str]:
    """Name the parameters, in the order of `parameter_tying`."""
    bins = [f"[{name}]" for name in BINS] if features == "margin" else [""]
    names = [f"intercept[{label}]" for label in code.labels]
    if structure != "full":
        names += [f"shared{suffix}" for suffix in bins]
    if structure != "shared":
        kind = "weight" if structure == "full" else "deviation"
        names += [
            f"{kind}[{code.names[classifier]}][{code.labels[label]}]{suffix}"
            for classifier, label in zip(*weighted_cells(code, structure), strict=True)
            for suffix in bins
        ]
    return names


def weight_table(
    params: np.ndarray, code: Code, features: str, structure: str
) -> np.ndarray:
    """Return the total weights, (M, K) or (M, K, bin); zero where there is none."""
    n_bins = len(BINS) if features == "margin" else 1
    weights = params[code.n_labels :].reshape(-1, n_bins)
    if structure == "local":
        weights = weights[0] + weights[1:]
    table = np.zeros((*code.matrix.shape, n_bins))
    table[weighted_cells(code, structure)] = weights
    return table if features == "margin" else table[..., 0]


def _selection(rows: np.ndarray, height: int) -> sparse.csc_array:
    """Return the matrix whose column j has a single one, in ``rows[j]``."""
    count = len(rows)
    return sparse.csc_array(
        (np.ones(count), rows, np.arange(count + 1)), shape=(height, count)
    )

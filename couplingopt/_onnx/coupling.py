"""From pairwise scores to probabilities: sigmoids, the quadratic rule, the blend."""

import numpy as np

from .._base.arrays import Floats
from .._base.precision import EPSILON, LARGEST_LOGIT
from .._calibration.calibration import Calibration
from .graph import Tensor


def sum_by_label(to_first: Tensor, to_second: Tensor, n_labels: int) -> Tensor:
    """Sum what each pair (n, M) gives to its two labels, as (n, K)."""
    return _table(to_first, to_second, n_labels).sum()


def log_probability(
    scores: Tensor,
    slope: Floats,
    intercept: Floats,
    calibration: Calibration,
    n_labels: int,
) -> Tensor:
    """Return the calibrated log probabilities (n, K) of one-vs-one scores (n, M)."""
    logits = scores * slope + intercept
    coupled = _quadratic_rule(logits, n_labels).apply("Max", calibration["floor"])
    blended = coupled.apply("Log")
    if (blend := calibration["blend"]) is not None:
        weights = blend["weights"]
        blended *= weights[0]
        if len(weights) > 1:
            votes = (logits / 2.0).apply("Tanh") * weights[2]
            votes += (logits / 8.0).apply("Tanh") * (4 * weights[3])
            mean_votes = sum_by_label(votes, -votes, n_labels) / (n_labels - 1.0)
            blended += coupled * weights[1] + mean_votes + blend["intercept"]
    return blended.apply("LogSoftmax", axis=-1)


def _table(above: Tensor, below: Tensor, n_labels: int) -> Tensor:
    """Lay two values a pair out as (n, K, K), about a diagonal of zeros."""
    first, second = np.triu_indices(n_labels, 1)
    source = np.full((n_labels, n_labels), 2 * len(first))
    source[first, second] = np.arange(len(first))
    source[second, first] = np.arange(len(first)) + len(first)
    return above.graph.concatenate([above, below]).padded(0.0).take(source)


def _quadratic_rule(logits: Tensor, n_labels: int) -> Tensor:
    """Return p ∝ Q⁻¹1, where the rule's loss is pᵀQp."""
    clipped = logits.apply("Clip", -LARGEST_LOGIT, LARGEST_LOGIT)
    # ONNX's own sigmoid need not keep a small probability's digits.
    won, lost = (
        (z.apply("Exp") + 1.0).apply("Reciprocal") for z in (-clipped, clipped)
    )
    losses = _table(lost, won, n_labels)
    # Consistent predictions make Q singular; a nudge the size of rounding cures that.
    nudged_identity = np.eye(n_labels) * (1 + (n_labels + 4) * EPSILON)
    matrix = (losses * losses).sum(keepdims=True) * nudged_identity
    matrix -= losses * losses.apply("Transpose", perm=[0, 2, 1])
    shares = _solve_for_ones(matrix, n_labels)
    return shares / shares.sum(keepdims=True)


def _solve_for_ones(matrix: Tensor, size: int) -> Tensor:
    """Solve (n, K, K) positive definite systems by elimination, as ONNX has no solve.

    No entry off Q's diagonal is positive, so small answers keep their digits.
    """
    rest = matrix.apply("Pad", [0, 0, 0, 0, 0, 1], -1.0)
    rows = []
    for remaining in range(size, 0, -1):
        rows.append(rest[:, :1, 1:] / rest[:, :1, :1])
        if remaining > 1:
            rest = rest[:, 1:, 1:] - rest[:, 1:, :1] * rows[-1]
    solved = -rows.pop()
    for row in reversed(rows):
        value = -((row[:, :, :-1] * solved).sum(keepdims=True) + row[:, :, -1:])
        solved = matrix.graph.concatenate([value, solved])
    return solved.apply("Squeeze", [1])

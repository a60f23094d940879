"""Fitting the penalised softmax: Newton's method, its penalty and its covariance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import log_softmax

from .._base.arrays import Floats, Indices
from .._base.precision import ROUNDING
from .._calibration.penalty_path import PenaltyPath, no_path, search_path
from .softmax import MAX_HESSIAN_SIZE, SoftmaxLoss, mirror_upper

# Up to this many parameters, forming the Hessian is cheaper than conjugate gradients.
_DIRECT_SIZE = 60
# The most parameters that the preconditioner inverts together.
_BLOCK_SIZE = 400
# Curvature below this share of the largest is rounding error.
_RANK_CUTOFF = 1e-11
# Separation can be told from a maximum only this close to stationarity.
_UNPENALISED_TOL = 1e-9
# n·penalty is the precision of a normal prior on each weight. Held-out votes can be
# separable by luck, and a weaker prior than this would then claim certainty.
_WEAKEST_PRECISION = 0.03
# The most that an outlier may raise the tolerance to.
_COARSEST_TOL = 1e-5
# Enough to rank the penalties.
_PATH_TOL = 1e-5


@dataclass(frozen=True)
class SoftmaxFit:
    """An estimate, and how the search for it ended."""

    params: Floats
    loss: float
    gradient_norm: float
    n_iter: int
    converged: bool
    separated: bool


class InverseHessian(NamedTuple):
    """A Hessian's inverse, and how many parameters the data are left to fit.

    If the fit keeps a share a of each direction's unpenalised estimate, ``n_params``
    is Σa. ``test_df`` is Σ(2a − a²): the mean likelihood ratio statistic on noise.
    """

    inverse: Floats
    n_params: float
    test_df: float


def fit_softmax(
    loss: SoftmaxLoss,
    penalty: float,
    *,
    tol: float,
    max_iter: int = 100,
    start: Floats | None = None,
) -> SoftmaxFit:
    """Minimise loss + (penalty/2)‖weights‖², until no derivative exceeds ``tol``.

    The intercepts are unpenalised and sum to zero. Without a penalty, the
    estimate is the shortest of those that fit equally well.
    """
    ridge = _ridge(loss, penalty)
    params = np.zeros(loss.n_params) if start is None else np.array(start, dtype=float)
    if penalty == 0:
        tol = min(tol, _UNPENALISED_TOL)
    if by_root := _needs_root(loss, penalty):
        basis = _free_basis(loss, penalty)
    if penalty == 0:
        params = basis @ ((params * loss.scales**2) @ basis)
    # An outlier's scores carry its size times the parameters' rounding.
    tol = (
        max(tol, min(ROUNDING * loss.oversize.max(), _COARSEST_TOL))
        if loss.outliers.size
        else tol
    )

    for n_iter in range(max_iter + 1):
        log_p = log_softmax(loss.scores(params), axis=1)
        probability = np.exp(log_p)
        gradient = loss.gradient(probability) + ridge * params
        gradient_norm, is_pinned = float(np.abs(gradient / loss.scales).max()), False
        if by_root:
            root = _inverse_root(loss, probability, basis, ridge)
            step = -root @ (gradient @ root)
        if by_root and (rows := loss.outliers).size:
            # Its derivative is large by nature, so measure by the curvature. While its
            # probabilities still move, that curvature hides what the others want.
            gradient_norm = float(np.linalg.norm(gradient @ root))
            change = loss.relative_change(probability, step)[rows]
            is_pinned = (np.abs(change[probability[rows] > 0]) > 0.1).any()
        if (gradient_norm <= tol and not is_pinned) or n_iter == max_iter:
            break
        if not by_root:
            step = _penalised_step(loss, probability, ridge, gradient, tol)
        length = _step_length(loss, log_p, ridge, params, step, float(gradient @ step))
        if length == 0:
            break
        params = params + length * step

    stationary = gradient_norm <= tol
    separated = penalty == 0 and stationary and _is_separated(loss, probability, basis)
    params[: loss.n_labels] -= params[: loss.n_labels].mean()
    return SoftmaxFit(
        params=params,
        loss=loss.value(log_p) + float(ridge @ params**2) / 2,
        gradient_norm=gradient_norm,
        n_iter=n_iter,
        converged=stationary and not (separated or is_pinned),
        separated=separated,
    )


def inverse_curvature(
    loss: SoftmaxLoss, probability: Floats, penalty: float
) -> InverseHessian:
    """Return the penalised Hessian's inverse, and the effective parameter counts."""
    k, ridge = loss.n_labels, _ridge(loss, penalty)
    if _needs_root(loss, penalty):
        root = _inverse_root(loss, probability, _free_basis(loss, penalty), ridge)
        return _with_counts(root @ root.T, root.shape[1], penalty, k)
    hessian = loss.hessian(probability)
    hessian[np.diag_indices_from(hessian)] += ridge
    # A common shift of the intercepts has no curvature: lend it some, then take
    # its share out of the inverse.
    hessian[:k, :k] += 1 / k
    factor, _ = linalg.cho_factor(hessian, overwrite_a=True, check_finite=False)
    inverse = mirror_upper(linalg.lapack.dpotri(factor, overwrite_c=True)[0])
    inverse[:k, :k] -= 1 / k
    return _with_counts(inverse, loss.n_params - 1, penalty, k)


def _with_counts(inverse: Floats, rank: int, penalty: float, k: int) -> InverseHessian:
    weights = inverse[k:, k:]
    return InverseHessian(
        inverse,
        float(rank - penalty * weights.trace()),
        float(rank - penalty**2 * np.einsum("ij,ij->", weights, weights)),
    )


def flat_directions(loss: SoftmaxLoss) -> Floats:
    """Return a basis, (P, k), of the moves that change no row's probabilities."""
    # Where all labels are equally likely, only those moves have no curvature.
    uniform = np.full((len(loss.target), loss.n_labels), 1 / loss.n_labels)
    hessian = replace(loss, weight=loss.weight / loss.oversize**2).hessian(uniform)
    hessian /= loss.scales
    hessian /= loss.scales[:, None]
    # A pivoted Cholesky factor shows the rank at a tenth of the eigenvectors' cost.
    cutoff = _RANK_CUTOFF * hessian.diagonal().max()
    factor, pivots, rank, _ = linalg.lapack.dpstrf(hessian, cutoff, overwrite_a=True)
    pivots -= 1
    flat = np.empty((loss.n_params, loss.n_params - rank))
    flat[pivots[rank:]] = np.eye(flat.shape[1])
    flat[pivots[:rank]] = -linalg.solve_triangular(
        factor[:rank, :rank], factor[:rank, rank:], check_finite=False
    )
    return flat / loss.scales[:, None]


def _ridge(loss: SoftmaxLoss, penalty: float) -> Floats:
    return np.where(np.arange(loss.n_params) < loss.n_labels, 0.0, penalty)


def _step_length(
    loss: SoftmaxLoss,
    log_p: Floats,
    ridge: Floats,
    params: Floats,
    step: Floats,
    slope: float,
) -> float:
    """Backtrack to a sufficient decrease; zero if there is none."""
    change = loss.scores(step)
    current = loss.value(log_p) + ridge @ params**2 / 2
    rounding = 1e-14 * (1 + current)
    for length in 0.5 ** np.arange(60):
        trial = loss.value(log_softmax(log_p + length * change, axis=1))
        trial += ridge @ (params + length * step) ** 2 / 2
        if trial <= current + 1e-4 * length * slope + rounding:
            return float(length)
    return 0.0


def _penalised_step(
    loss: SoftmaxLoss,
    probability: Floats,
    ridge: Floats,
    gradient: Floats,
    tol: float,
) -> np.ndarray:
    """Return the Newton step: exactly if small, else by conjugate gradients."""
    size = loss.n_params
    norm = float(np.linalg.norm(gradient / loss.scales))
    # Keeps the intercepts' step finite where a label has next to no probability.
    damped = ridge + max(1e-3 * min(norm, 1.0) ** 2, 1e-11)
    if size <= _DIRECT_SIZE:
        return -np.linalg.solve(loss.hessian(probability) + np.diag(damped), gradient)
    hessian = LinearOperator(
        (size, size),
        lambda step: loss.hessian_product(probability, step) + damped * step,
        dtype=float,
    )
    return cg(
        hessian,
        -gradient,
        rtol=min(0.3, norm**0.5),
        atol=tol / 2 * loss.scales.min(),
        maxiter=500,
        M=_block_preconditioner(loss, probability, damped),
    )[0]


def _block_preconditioner(
    loss: SoftmaxLoss, probability: Floats, ridge: Floats
) -> LinearOperator:
    """Invert the Hessian within each label's own parameters, ignoring the rest."""
    diagonal = ridge.copy()
    blocks = []
    for label, p in enumerate(probability.T):
        curvature = loss.weight * p * (1 - p)
        # Most rows are in no doubt about most labels, and can be left out.
        rows = np.flatnonzero(curvature >= 0.1 * curvature.mean())
        used, design = loss.label_design(label, rows)
        design *= np.sqrt(curvature[rows])
        diagonal[used] += np.einsum("pn,pn->p", design, design)
        own = np.flatnonzero(loss.tying.is_own[used])
        for part in np.array_split(own, -(-len(own) // _BLOCK_SIZE)):
            block = design[part] @ design[part].T + np.diag(ridge[used[part]])
            blocks.append((used[part], np.linalg.inv(block)))

    def apply(vector: Floats) -> Floats:
        result = vector / diagonal
        for indices, inverse in blocks:
            result[indices] = inverse @ vector[indices]
        return result

    return LinearOperator((loss.n_params,) * 2, apply, dtype=float)


def _needs_root(loss: SoftmaxLoss, penalty: float) -> bool:
    """Tell whether the Hessian may be singular, or too uneven to be formed."""
    has_outliers = loss.outliers.size > 0 and loss.n_params <= MAX_HESSIAN_SIZE
    return penalty == 0 or has_outliers


def _free_basis(loss: SoftmaxLoss, penalty: float) -> Floats:
    """Return a basis of the moves that matter, orthonormal in the features' units."""
    scales, level = loss.scales[:, None], _ridge(loss, 1.0)[:, None] == 0
    flat = (level if penalty else flat_directions(loss)) * scales
    return linalg.qr(flat)[0][:, flat.shape[1] :] / scales


def _inverse_root(
    loss: SoftmaxLoss, probability: Floats, basis: Floats, ridge: Floats | float = 0.0
) -> Floats:
    """Return the R for which RRᵀ is the Hessian's pseudo-inverse within the basis."""
    hessian, outlying = loss.split_hessian(probability)
    hessian[np.diag_indices_from(hessian)] += ridge
    values, vectors = np.linalg.eigh(basis.T @ hessian @ basis)
    # In their units the features are about one, so rounding is relative to that too.
    least = 1e-3 * _RANK_CUTOFF * max(values[-1], 1.0)
    if len(outlying):
        roots = outlying @ basis, (vectors * np.sqrt(values.clip(0))).T
        _, sizes, axes = np.linalg.svd(np.vstack(roots), full_matrices=False)
        values, vectors = sizes**2, axes.T
    kept = values > least
    return basis @ vectors[:, kept] / np.sqrt(values[kept])


def _is_separated(loss: SoftmaxLoss, probability: Floats, basis: Floats) -> bool:
    """Tell whether the likelihood rises without end, wholly or on some rows.

    A maximum exists exactly when some positive probabilities reproduce the
    observed feature sums. A linearised Newton step reproduces them, so under
    separation it must remove all of some probability, while at a maximum it
    removes next to nothing.
    """
    root = _inverse_root(loss, probability, basis)
    step = -root @ (loss.gradient(probability) @ root)
    change = loss.relative_change(probability, step)
    change[loss.outliers] *= probability[loss.outliers] > 0
    return bool(root.shape[1] < basis.shape[1] or change[loss.weight > 0].min() < -0.5)


def choose_penalty(
    loss: SoftmaxLoss, folds: Sequence[tuple[Indices, Indices]], n_rows: float
) -> tuple[float, PenaltyPath]:
    """Return the penalty of least out-of-fold log loss, and the path that was tried.

    The path runs down from 1 by half decades, until two in a row do no better.
    ``n_rows`` is the total weight, in rows of the lightest label. Without folds the
    penalty is 1/``n_rows``.
    """
    if not folds:
        return 1 / n_rows, no_path()
    penalties = [1.0]
    while (weaker := penalties[-1] * 10**-0.5) * n_rows >= _WEAKEST_PRECISION:
        penalties.append(weaker)
    tol = _PATH_TOL * min(1.0, len(loss.target) / n_rows)
    starts: list[Floats | None] = [None] * len(folds)

    def log_loss_at(penalty: float) -> float:
        total = 0.0
        for index, (train, test) in enumerate(folds):
            starts[index] = params = fit_softmax(
                _on_rows(loss, train), penalty, tol=tol, start=starts[index]
            ).params
            held = _on_rows(loss, test)
            value = held.value(log_softmax(held.scores(params), axis=1))
            total += value * loss.weight[test].sum()
        return total / sum(loss.weight[test].sum() for _, test in folds)

    def is_finished(path: PenaltyPath) -> bool:
        return bool(path["log_loss"].argmin() < len(path["log_loss"]) - 2)

    return search_path(penalties, log_loss_at, is_finished)


def _on_rows(loss: SoftmaxLoss, rows: Indices) -> SoftmaxLoss:
    weight = loss.weight[rows]
    return replace(
        loss,
        features=loss.features[rows],
        target=loss.target[rows],
        weight=weight / weight.sum(),
    )

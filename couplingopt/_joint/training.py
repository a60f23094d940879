"""Logistic base classifiers, trained separately or through the coupling.

Ikeda, "Learning binary classifiers for multi-class problem", section 3.3. Kernel
classifiers are the same, on features whose inner products are the kernel.

To choose the penalty, F models, one for each fold of a cross-validation, are trained
side by side. They then share every pass over the features, which is what a pass costs.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import linalg, optimize, sparse

from .._base.arrays import Floats
from .._calibration.folds import Fold
from .._calibration.out_of_fold import OutOfFold, lightest_row
from .._calibration.penalty_path import PenaltyPath, no_path, search_path
from .._calibration.training_set import TrainingSet
from .._codes.code import Code
from .._declared.stated import RuleLike, state_rule
from .._engine.choices import check_differentiable
from .losses import CoupledLoss, LogitLoss, binary_loss

FeatureMatrix: TypeAlias = "Floats | sparse.csr_array"

# Logits per block: 1 MB.
_BLOCK_VALUES = 2**17
# At a kink the gradient never vanishes, so stop once a step gains only this.
_STALL = 1e-8
# Wider inputs are only rescaled: decorrelating them would cost more than it saves.
_MAX_DECORRELATED = 300
# Sparse inputs of up to 8 MB as dense ones gain nothing from staying sparse.
_SMALL_VALUES = 2**20
# The path of penalties, as shares of the features' total variance.
_DECADES = 10.0 ** -np.arange(24)
# Without folds to judge by: Ikeda's penalty, for a kernel whose values reach one.
_FALLBACK = 1e-3
# The path ends where the prior allows a logit of this variance, in one row's weight.
_WIDEST_PRIOR = 1e7
# A rise in the loss ends the path: a slight one after a real gain, or else a large one.
_SLIGHT, _LARGE = 1.02, 1.2


@dataclass(frozen=True)
class CentredFeatures:
    """Features less their ``centre``, with their second moments.

    Wide features have no ``covariance``. Nor do large sparse ones, whose columns keep
    a centre of zero unless they are mostly filled.
    """

    features: FeatureMatrix
    centre: Floats
    variance: Floats
    covariance: Floats | None

    @classmethod
    def of(cls, features: FeatureMatrix, share: Floats) -> Self:
        """Centre the features, under row weights that sum to one."""
        n_rows, n_columns = features.shape
        covariance, is_narrow = None, n_columns <= _MAX_DECORRELATED
        is_small = is_narrow and n_rows * n_columns <= _SMALL_VALUES
        if is_small and sparse.issparse(features):
            features = sparse.csr_array(features).toarray()
        if sparse.issparse(features):
            features, centre = _centre_filled(sparse.csr_array(features), share)
            # power() would sort the caller's indices, which may be read-only.
            variance = features.multiply(features).T @ share
        else:
            centre = _centre(features, share)
            features = features - centre
            variance = np.einsum("n,nd,nd->d", share, features, features)
        if not np.isfinite(variance).all():
            raise ValueError("X holds values too large to square: scale the features.")
        if is_narrow and not sparse.issparse(features):
            covariance = (features.T * share) @ features
        return cls(features, centre, variance, covariance)

    def whitening(self, ridge: float) -> FeatureMatrix:
        """Return R for which RᵀCR is about the identity, C the covariance + ridge."""
        diagonal = np.where(self.variance > 0, self.variance + ridge, 1.0)
        if self.covariance is None:
            return sparse.diags_array(diagonal**-0.5, format="csr")
        covariance = self.covariance.copy()
        # The excess keeps collinear features from making the factor singular.
        np.fill_diagonal(covariance, diagonal * (1 + 1e-8))
        factor = linalg.cholesky(covariance)
        return linalg.solve_triangular(factor, np.eye(len(diagonal)))


def _centre(features: Floats, share: Floats) -> Floats:
    # A constant column must become exactly zero, or its rounding is scaled up.
    return np.where(np.ptp(features, axis=0) > 0, share @ features, features[0])


def _centre_filled(
    features: sparse.csr_array, share: Floats
) -> tuple[sparse.csr_array, Floats]:
    """Centre the mostly filled columns: only their means can outweigh their spread."""
    centre = np.zeros(features.shape[1])
    is_filled = np.bincount(features.indices, minlength=len(centre)) > len(share) / 2
    if not is_filled.any():
        return features, centre
    centre[is_filled] = _centre(features[:, is_filled].toarray(), share)
    every_row = sparse.csr_array(np.ones((len(share), 1)))
    return features - every_row @ sparse.csr_array(centre[None]), centre


class LinearFit(NamedTuple):
    """Logits ``features @ weights + intercept``, and how their training ended.

    ``weights`` is (D, F, M) and ``intercept`` is (F, M), for F models.
    """

    weights: Floats
    intercept: Floats
    n_iter: int = 0
    gradient_norm: float = np.inf


class Stopping(NamedTuple):
    """When L-BFGS ends: at the first of these limits."""

    tol: float
    max_iter: int
    # The share of the objective that a step must gain.
    least_gain: float = 0.0
    memory: int = 20


# Ranking penalties a decade apart needs the objective to three digits.
_ROUGH = Stopping(tol=0.0, max_iter=200, least_gain=1e-3, memory=5)


@dataclass(frozen=True)
class JointTrainer:
    """One training set, and the rows that each of F models learns from.

    Attributes
    ----------
    features : ndarray or sparse matrix of shape (n, D)
    target : ndarray of shape (n,)
        Each row's label, as a column of the code.
    share : ndarray of shape (n,)
        Positive row weights that sum to one.
    seen : ndarray of bool, of shape (n, F)
        The other rows keep their share but lose their loss, so that a penalty weighs
        the same against each row in every model.
    loss : CoupledLoss
    """

    features: FeatureMatrix
    target: np.ndarray
    share: Floats
    seen: np.ndarray
    loss: CoupledLoss

    @classmethod
    def on(cls, features: FeatureMatrix, data: TrainingSet, loss: CoupledLoss) -> Self:
        """Train one model on the rows of some weight, whose features these are."""
        rows = data.rows
        weight = np.ones(len(rows)) if data.weight is None else data.weight[rows]
        weight = weight / weight.max()  # so that the sum cannot overflow
        seen = np.ones((len(rows), 1), dtype=bool)
        return cls(features, data.y[rows], weight / weight.sum(), seen, loss)

    @cached_property
    def centred(self) -> CentredFeatures:
        """All the rows' features, centred."""
        return CentredFeatures.of(self.features, self.share)

    def separately(
        self, penalty: float, stopping: Stopping, start: LinearFit | None = None
    ) -> LinearFit:
        """Minimise each classifier's own mean log loss on the rows that it involves."""
        matrix = self.loss.code.matrix
        intercept = np.zeros((self.seen.shape[1], len(matrix)))
        weights = np.zeros((self.features.shape[1], *intercept.shape))
        n_iter, gradient_norm = 0, 0.0
        # Classifiers with the same rows train together, in one matrix product.
        for involved in np.unique(matrix != 0, axis=0):
            columns = np.flatnonzero(((matrix != 0) == involved).all(axis=1))
            rows = np.flatnonzero(involved[self.target])
            share = self.share[rows] / self.share[rows].sum()
            shares = share[:, None] * self.seen[rows]
            sides = matrix[columns].T[self.target[rows]].astype(float)
            if start is None:
                prior = np.log(shares.T @ (sides > 0)) - np.log(shares.T @ (sides < 0))
                first = LinearFit(weights[..., columns], prior)
            else:
                first = LinearFit(
                    start.weights[..., columns], start.intercept[:, columns]
                )
            inputs = (
                self.centred
                if involved.all()
                else CentredFeatures.of(self.features[rows], share)
            )
            fit = self._minimise(
                binary_loss, inputs, sides, shares, penalty, stopping, first
            )
            weights[..., columns], intercept[:, columns] = fit.weights, fit.intercept
            n_iter = max(n_iter, fit.n_iter)
            gradient_norm = max(gradient_norm, fit.gradient_norm)
        return LinearFit(weights, intercept, n_iter, gradient_norm)

    def jointly(
        self, penalty: float, stopping: Stopping, start: LinearFit | None = None
    ) -> LinearFit:
        """Minimise Ikeda's eq. (9); by default from rough separate training."""
        if start is None:
            start = self.separately(penalty, stopping._replace(tol=1e-3))
        if self.loss.has_kinks:
            stopping = stopping._replace(least_gain=max(stopping.least_gain, _STALL))
        loss, shares = self.loss.fastest_form(), self.share[:, None] * self.seen
        return self._minimise(
            loss, self.centred, self.target, shares, penalty, stopping, start
        )

    def probability(self, fit: LinearFit, model: int, rows: np.ndarray) -> Floats:
        """Return one model's coupled probabilities of some training rows."""
        weights, intercept = fit.weights[:, model], fit.intercept[model]
        step = max(1, _BLOCK_VALUES // len(intercept))
        return np.vstack(
            [
                self.loss.probability(self.features[block] @ weights + intercept)
                for block in np.split(rows, range(step, len(rows), step))
            ]
        )

    def joint_objective(self, fit: LinearFit, penalty: float) -> float:
        """Return eq. (9) for a lone model: the coupled log loss, plus the penalty."""
        rows = np.arange(len(self.target))
        own = self.probability(fit, 0, rows)[rows, self.target]
        return float(penalty * np.sum(fit.weights**2) / 2 - self.share @ np.log(own))

    def _minimise(
        self,
        loss: LogitLoss,
        inputs: CentredFeatures,
        target: np.ndarray,
        shares: Floats,
        penalty: float,
        stopping: Stopping,
        start: LinearFit,
    ) -> LinearFit:
        """Run L-BFGS on whitened features, so that their units do not matter."""
        # The penalty, relative to the typical curvature p(1 − p) of a row's loss.
        whitening = inputs.whitening(2 * self.loss.code.n_labels * penalty)
        n_features, n_models, n_classifiers = shape = start.weights.shape
        width = n_models * n_classifiers
        first_weights = start.weights.reshape(n_features, width)
        offset = start.intercept.ravel() + inputs.centre @ first_weights
        # Each block adds a whole gradient, so wide inputs need long blocks.
        step = max(_BLOCK_VALUES // width, n_features)
        blocks = [
            (
                inputs.features[rows],
                np.repeat(target[rows], n_models, axis=0),
                shares[rows].ravel(),
            )
            for rows in (slice(i, i + step) for i in range(0, len(target), step))
        ]

        def unpack(point: Floats) -> tuple[Floats, Floats]:
            move = point.reshape(-1, width)
            return first_weights + whitening @ move[1:], offset + move[0]

        def objective(point: Floats) -> tuple[float, Floats]:
            weights, intercept = unpack(point)
            value = penalty * float(np.vdot(weights, weights)) / 2
            by_weight, by_intercept = penalty * weights, np.zeros(width)
            for features, targets, share in blocks:
                logits = features @ weights
                logits += intercept
                part, gradient = loss(logits.reshape(-1, n_classifiers), targets, share)
                by_logit = gradient.reshape(-1, width)
                value += part
                by_weight += features.T @ by_logit
                by_intercept += np.ones(len(by_logit)) @ by_logit
            return value, np.vstack([by_intercept, whitening.T @ by_weight]).ravel()

        values: list[float] = []

        def watch(intermediate_result: optimize.OptimizeResult) -> None:
            # SciPy's own ftol is not relative once the objective is below one.
            values.append(intermediate_result.fun)
            gain = values[-2] - values[-1] if len(values) > 1 else np.inf
            if gain < stopping.least_gain * values[-1]:
                raise StopIteration

        result = optimize.minimize(
            objective,
            np.zeros((1 + n_features) * width),
            jac=True,
            method="L-BFGS-B",
            callback=watch,
            options={
                "gtol": stopping.tol,
                "ftol": 0.0,
                "maxiter": stopping.max_iter,
                "maxfun": 10 * stopping.max_iter + 50,
                "maxcor": stopping.memory,
                "maxls": 40,
            },
        )
        weights, intercept = unpack(result.x)
        return LinearFit(
            weights.reshape(shape),
            (intercept - inputs.centre @ weights).reshape(shape[1:]),
            result.nit,
            float(np.abs(result.jac).max()),
        )


def check_trainable(rule: RuleLike, code: Code) -> None:
    """Refuse a rule whose answer is not a continuous function with a gradient."""
    definition = state_rule(rule, code)
    check_differentiable(definition, code._structure)
    if not definition.is_convex(code._structure):
        choices = "AlphaDivergence(alpha, pseudocount=0.01, mass_weighted=True)"
        if code.is_pairwise:
            choices = "'kl' or 'quadratic'"
        raise ValueError(
            f"The rule {rule!r} is not convex on this code, so its answer can jump and "
            f"cannot be trained through. Use rule={choices}, or joint=False."
        )


def choose_joint_penalty(
    trainer: JointTrainer,
    folds: list[Fold],
    out_of_fold: OutOfFold,
    *,
    joint: bool,
    linear: bool,
) -> tuple[float, PenaltyPath]:
    """Return the penalty of least out-of-fold log loss, and the path that was tried.

    The path runs down by decades from the features' total variance, so their unit
    does not matter, and the minimum is interpolated. All folds train together.
    ``out_of_fold`` has the labels and weights of the folds' test rows.
    """
    variance = trainer.centred.variance
    scale = float(variance.sum())
    if scale == 0 or len(np.unique(out_of_fold.y)) < 2:
        return _FALLBACK * (scale or 1.0), no_path()
    seen = np.zeros((len(trainer.target), len(folds)), dtype=bool)
    for index, (train, _) in enumerate(folds):
        seen[train, index] = True
    trainer = replace(trainer, seen=seen)
    fit_at = trainer.jointly if joint else trainer.separately
    # A linear model's features may differ in scale: each must have had its turn.
    finest = float(variance[variance > 0].min()) if linear else scale
    weakest = finest * lightest_row(trainer.share, trainer.target) / _WIDEST_PRIOR
    fits: list[LinearFit] = []

    def log_loss_at(penalty: float) -> float:
        fit = fit_at(penalty, _ROUGH, _extrapolated(fits))
        fits[:] = [*fits[-1:], fit]
        probability = np.vstack(
            [trainer.probability(fit, k, test) for k, (_, test) in enumerate(folds)]
        )
        return _smoothed_log_loss(probability, out_of_fold)

    def is_finished(path: PenaltyPath) -> bool:
        penalty, losses = path["penalty"][-1], path["log_loss"]
        rise = _SLIGHT if losses[0] > losses.min() * _LARGE else _LARGE
        has_turned = losses[-1] > losses.min() * rise
        return bool(penalty < weakest or (penalty < finest / 10 and has_turned))

    return search_path(scale * _DECADES, log_loss_at, is_finished, interpolate=True)


def _smoothed_log_loss(probability: Floats, out_of_fold: OutOfFold) -> float:
    """Return the log loss as if one more row had gone to its best wrong label.

    Held-out rows can all be right by luck. Without this allowance for an unseen error,
    the loss would then fall for ever and the model would claim certainty.
    """
    own = np.arange(probability.shape[1]) == out_of_fold.y[:, None]
    error = -np.log(np.where(own, 0.0, probability).max(axis=1)).mean()
    count = out_of_fold.row_counts()
    return float((error - count @ np.log(probability[own])) / (count.sum() + 1))


def _extrapolated(fits: list[LinearFit]) -> LinearFit | None:
    """Predict the next fit: the weights grow about linearly in log penalty."""
    if len(fits) < 2:
        return fits[0] if fits else None
    before, last = fits
    return LinearFit(
        2 * last.weights - before.weights, 2 * last.intercept - before.intercept
    )

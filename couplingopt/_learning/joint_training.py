"""Logistic base classifiers, trained separately or through the coupling.

Ikeda, "Learning binary classifiers for multi-class problem", section 3.3. Kernel
classifiers are the same, on features whose inner products are the kernel.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse

from .._base.precision import LARGEST_LOGIT
from .._codes.code import Code
from .._rules import resolve_rule
from .._rules.alpha import AlphaDivergence
from .._solvers import Solution, solve_arrays
from .._solvers.gradient import backpropagate, check_differentiable
from .calibration import (
    BOUNDARY_PSEUDOCOUNT,
    ROUNDING_FLOOR,
    choose_rule,
    probability_floor,
)

# Takes some rows' logits, which it may overwrite, their targets and their shares of
# the total weight. Returns their part of the loss, and its gradient.
Loss = tuple[float, np.ndarray]
LogitLoss = Callable[[np.ndarray, np.ndarray, np.ndarray], Loss]

# Logits per block: 1 MB.
_BLOCK_VALUES = 2**17
# Wider inputs are only rescaled: decorrelating them would cost more than it saves.
_MAX_WHITENED = 300
# With the two largest logits centred within this, clipping moves no p by 1e-11.
_HARMLESS = 10.0
# At a kink the gradient never vanishes, so stop once a step gains only this.
_STALL = 1e-8


@dataclass(frozen=True)
class LinearFit:
    """Logits ``features @ weights + intercept``, and how their training ended."""

    weights: np.ndarray
    intercept: np.ndarray
    n_iter: int
    gradient_norm: float


@dataclass(frozen=True)
class Trainer:
    """One training set and its settings.

    Attributes
    ----------
    features : ndarray or sparse matrix of shape (n, D)
    target : ndarray of shape (n,)
        Each row's label, as a column of the code.
    weight : ndarray of shape (n,)
        Positive row weights.
    floor : float
        Coupled probabilities are raised to this, and normalised again.
    """

    features: Any
    target: np.ndarray
    weight: np.ndarray
    code: Code
    rule: Any
    floor: float
    penalty: float
    max_iter: int

    def separately(self, tol: float) -> LinearFit:
        """Minimise each classifier's own mean log loss on the rows that it involves."""
        matrix = self.code.matrix
        weights = np.zeros((self.features.shape[1], len(matrix)))
        intercept = np.zeros(len(matrix))
        n_iter, gradient_norm = 0, 0.0
        # Classifiers with the same rows train together, in one matrix product.
        for involved in np.unique(matrix != 0, axis=0):
            columns = np.flatnonzero(((matrix != 0) == involved).all(axis=1))
            rows = np.flatnonzero(involved[self.target])
            share = self.weight[rows] / self.weight[rows].sum()
            sides = matrix[columns].T[self.target[rows]].astype(float)
            prior = np.log(share @ (sides > 0)) - np.log(share @ (sides < 0))
            fit = self._minimise(
                _binary_loss,
                self.features if involved.all() else self.features[rows],
                sides,
                share,
                LinearFit(weights[:, columns], prior, 0, np.inf),
                tol,
            )
            weights[:, columns], intercept[columns] = fit.weights, fit.intercept
            n_iter = max(n_iter, fit.n_iter)
            gradient_norm = max(gradient_norm, fit.gradient_norm)
        return LinearFit(weights, intercept, n_iter, gradient_norm)

    def jointly(self, start: LinearFit, tol: float) -> LinearFit:
        """Minimise the memo's eq. (9), from a start."""
        loss: LogitLoss = self._coupled_loss
        if _is_memos_case(self.code, self.rule):
            loss = _closed_form_loss
        elif self.rule == "quadratic" and self.code.is_one_vs_one:
            loss = self._quadratic_loss
        stall = _STALL if self.has_kinks else 0.0
        return self._minimise(
            loss, self.features, self.target, self._share, start, tol, stall
        )

    def joint_objective(self, fit: LinearFit) -> float:
        """Return eq. (9): the coupled probabilities' log loss, plus the penalty."""
        value = self.penalty * float(np.sum(fit.weights**2)) / 2
        for inputs, target, share in _blocks(
            len(fit.intercept), self.features, self.target, self._share
        ):
            _, final = self._couple(inputs @ fit.weights + fit.intercept)
            value += _log_loss(final, target, share)
        return value

    @property
    def has_kinks(self) -> bool:
        """Whether the rule can answer zero, so that eq. (9) is not smooth."""
        return self.floor > ROUNDING_FLOOR

    @property
    def _share(self) -> np.ndarray:
        return self.weight / self.weight.sum()

    def _couple(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rule's probabilities, and the same raised to the floor."""
        coupled = couple_logits(logits, self.code, self.rule).probability
        final = np.maximum(coupled, self.floor)
        final /= final.sum(axis=1, keepdims=True)
        return coupled, final

    def _quadratic_loss(
        self, logits: np.ndarray, target: np.ndarray, share: np.ndarray
    ) -> Loss:
        from .._backends.numba.pairwise_quadratic_adjoint import (
            pairwise_quadratic_likelihood,
        )

        pairs, own = self.code._structure.pairs, np.empty((len(logits), 1))
        targets = np.column_stack([target, share])
        pairwise_quadratic_likelihood(
            logits, pairs, self.code.n_labels, targets, self.floor, own
        )
        return float(-share @ np.log(np.maximum(own[:, 0], self.floor))), logits

    def _coupled_loss(
        self, logits: np.ndarray, target: np.ndarray, share: np.ndarray
    ) -> Loss:
        coupled, final = self._couple(logits)
        value = _log_loss(final, target, share)
        final[np.arange(len(final)), target] -= 1
        final *= share[:, None]
        final[coupled <= self.floor] = 0
        return value, backpropagate(logits, self.code, self.rule, coupled, final)

    def _minimise(
        self,
        loss: LogitLoss,
        features: Any,
        target: np.ndarray,
        share: np.ndarray,
        start: LinearFit,
        tol: float,
        stall: float = 0.0,
    ) -> LinearFit:
        """Run L-BFGS on whitened features, so that their units do not matter."""
        features, centre = _centred(features, share)
        # The penalty, relative to the typical curvature p(1 − p) of a row's loss.
        whitening = _whitening(features, share, 2 * self.code.n_labels * self.penalty)
        n_classifiers = len(start.intercept)
        blocks = _blocks(n_classifiers, features, target, share)

        def unpack(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            move = point.reshape(-1, n_classifiers)
            return start.weights + whitening @ move[1:], offset + move[0]

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights, intercept = unpack(point)
            value = self.penalty * np.sum(weights**2) / 2
            by_weight, by_intercept = self.penalty * weights, np.zeros(n_classifiers)
            for inputs, targets, shares in blocks:
                logits = inputs @ weights
                logits += intercept
                part, by_logit = loss(logits, targets, shares)
                value += part
                by_weight += inputs.T @ by_logit
                by_intercept += np.ones(len(by_logit)) @ by_logit
            return value, np.vstack([by_intercept, whitening.T @ by_weight]).ravel()

        offset = start.intercept + centre @ start.weights
        result = optimize.minimize(
            objective,
            np.zeros(start.weights.size + n_classifiers),
            jac=True,
            method="L-BFGS-B",
            options={
                "gtol": tol,
                "ftol": stall,
                "maxiter": self.max_iter,
                "maxfun": 10 * self.max_iter + 50,
                "maxcor": 20,
                "maxls": 40,
            },
        )
        weights, intercept = unpack(result.x)
        gradient_norm = float(np.abs(result.jac).max())
        return LinearFit(
            weights, intercept - centre @ weights, result.nit, gradient_norm
        )


def rule_and_floor(rule: Any, code: Code, n_rows: int) -> tuple[Any, float]:
    """Return the rule to train with, and the least that a probability is taken to be.

    A divergence gets a pseudocount where its answer could have a zero, at which the
    loss is infinite and has no gradient.
    """
    if not isinstance(rule, AlphaDivergence):
        rule = choose_rule(rule, code, None)
        return rule, probability_floor(rule, code, n_rows)
    # A label that is alone on a classifier's side cannot be given probability zero.
    sides = np.vstack([code.matrix > 0, code.matrix < 0])
    if not rule.pseudocount and not sides[sides.sum(axis=1) == 1].any(axis=0).all():
        rule = replace(rule, pseudocount=BOUNDARY_PSEUDOCOUNT)
    return choose_rule(rule, code, None), ROUNDING_FLOOR


def check_trainable(rule: Any, code: Code) -> None:
    """Refuse a rule whose answer is not a continuous function with a gradient."""
    definition = resolve_rule(rule)
    check_differentiable(definition)
    if not definition.is_convex(code._structure):
        choices = "AlphaDivergence(alpha, pseudocount=0.01, mass_weighted=True)"
        if code.is_pairwise:
            choices = "'kl' or 'quadratic'"
        raise ValueError(
            f"The rule {rule!r} is not convex on this code, so its answer can jump and "
            f"cannot be trained through. Use rule={choices}, or joint=False."
        )


def couple_logits(logits: np.ndarray, code: Code, rule: Any) -> Solution:
    """Couple the base classifiers' logits, which may lie far past the engine's clip."""
    if _is_memos_case(code, rule):
        # Here a common shift changes nothing, while clipping would make two large
        # logits tie. So move the two largest to either side of zero.
        leaders = np.partition(logits, -2, axis=1)[:, -2:].mean(axis=1, keepdims=True)
        clipped = np.abs(logits).max(axis=1, keepdims=True) > LARGEST_LOGIT
        logits = logits - np.where(clipped & (np.abs(leaders) > _HARMLESS), leaders, 0)
    return solve_arrays(logits, code, rule, logits=True)


def _is_memos_case(code: Code, rule: Any) -> bool:
    """Tell whether this is α = 1 on the usual one-vs-rest code."""
    return rule in ("reverse_kl", AlphaDivergence(1.0)) and np.array_equal(
        code.matrix, 2 * np.eye(code.n_labels) - 1
    )


def _blocks(n_classifiers: int, features: Any, *columns: np.ndarray) -> list[list[Any]]:
    """Cut the rows up, so that memory does not grow with rows × classifiers."""
    # Each block adds a whole gradient, so wide inputs need long blocks.
    step = max(_BLOCK_VALUES // n_classifiers, features.shape[1])
    return [
        [part[first : first + step] for part in (features, *columns)]
        for first in range(0, features.shape[0], step)
    ]


def _log_loss(probability: np.ndarray, target: np.ndarray, share: np.ndarray) -> float:
    return float(-share @ np.log(probability[np.arange(len(target)), target]))


def _closed_form_loss(
    logits: np.ndarray, target: np.ndarray, share: np.ndarray
) -> Loss:
    from .._backends.numba.joint_one_vs_rest import loss_and_gradient

    return loss_and_gradient(logits, target, share), logits


def _binary_loss(logits: np.ndarray, sides: np.ndarray, share: np.ndarray) -> Loss:
    against = np.multiply(logits, -sides, out=logits)
    losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
    # −expm1(−loss) is the probability of the wrong side.
    return float((share @ losses).sum()), np.expm1(-losses) * sides * share[:, None]


def _centred(features: Any, share: np.ndarray) -> tuple[Any, np.ndarray]:
    if sparse.issparse(features):
        return features, np.zeros(features.shape[1])
    # A constant column must become exactly zero, or its rounding would be scaled up.
    centre = np.where(np.ptp(features, axis=0) > 0, share @ features, features[0])
    return features - centre, centre


def _whitening(features: Any, share: np.ndarray, ridge: float) -> Any:
    """Return R for which RᵀCR is about the identity, C the covariance plus a ridge."""
    if sparse.issparse(features):
        variance = features.power(2).T @ share
    else:
        variance = np.einsum("n,nd,nd->d", share, features, features)
    if not np.isfinite(variance).all():
        raise ValueError("X holds values too large to square: scale the features.")
    diagonal = np.where(variance > 0, variance + ridge, 1.0)
    if sparse.issparse(features) or len(diagonal) > _MAX_WHITENED:
        return sparse.diags_array(diagonal**-0.5)
    covariance = (features.T * share) @ features
    # The excess keeps collinear features from making the factor singular.
    np.fill_diagonal(covariance, diagonal * (1 + 1e-8))
    return linalg.solve_triangular(linalg.cholesky(covariance), np.eye(len(diagonal)))

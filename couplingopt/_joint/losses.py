"""The losses of joint and separate training, as functions of the logits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._base.arrays import Floats, frozen, row_of_ones
from .._calibration.fitted_model import couple_trained_logits, is_ikedas_one_vs_rest
from .._calibration.rule_choice import ROUNDING_FLOOR
from .._codes.code import Code
from .._coupling.solving import coupling_cost
from .._declared.stated import RuleLike
from .._jit.backend import run_on
from .._jit.costs import cost
from .layer import CouplingLayer

# Takes some rows' logits, which it may overwrite, their targets and their shares of
# the total weight. Gives their part of the loss, and its gradient in the logits.
LogitLoss = Callable[[Floats, np.ndarray, Floats], tuple[float, Floats]]


@dataclass(frozen=True)
class CoupledLoss:
    """The log loss of coupled logits.

    The probabilities are raised to ``floor``, and normalised again.
    """

    code: Code
    rule: RuleLike
    floor: float

    @property
    def has_kinks(self) -> bool:
        """Whether the rule can answer zero, so that the loss is not smooth."""
        return self.floor > ROUNDING_FLOOR

    def cost(self, n_rows: int) -> float:
        """Return the cost of the loss and its gradient, once."""
        if is_ikedas_one_vs_rest(self.code, self.rule):
            return cost("joint_one_vs_rest", n_rows, *self.code.matrix.T.shape)
        return 2 * coupling_cost(self.rule, self.code, n_rows)

    def probability(self, logits: Floats) -> Floats:
        """Return the probabilities that the loss is taken of."""
        solution = couple_trained_logits(logits, self.code, self.rule)
        return self._floored(solution.probability)

    def fastest_form(self) -> LogitLoss:
        """Return the loss with its gradient, in one pass where there is a kernel."""
        if is_ikedas_one_vs_rest(self.code, self.rule):
            return _closed_form_loss
        if self.rule == "quadratic" and self.code.is_one_vs_one:
            return self._quadratic_loss
        return self._general_loss

    @cached_property
    def _layer(self) -> CouplingLayer:
        return CouplingLayer(self.code, self.rule)

    def _floored(self, coupled: Floats) -> Floats:
        final = np.maximum(coupled, self.floor)
        final /= final.sum(axis=1, keepdims=True)
        return final

    def _general_loss(
        self, logits: Floats, target: np.ndarray, share: Floats
    ) -> tuple[float, Floats]:
        # A solve that stops short still has its best p, where the layer gives NaN.
        coupled = couple_trained_logits(logits, self.code, self.rule).probability
        final, own = self._floored(coupled), (np.arange(len(target)), target)
        value = float(-share @ np.log(final[own]))
        final[own] -= 1
        final *= share[:, None]
        final[coupled <= self.floor] = 0
        return value, self._layer._backward(logits, coupled, final)

    def _quadratic_loss(
        self, logits: Floats, target: np.ndarray, share: Floats
    ) -> tuple[float, Floats]:
        def compiled() -> tuple[float, Floats]:
            from .._engine.quadratic_numba import pairwise_quadratic_adjoint as kernel

            p, cotangent = np.zeros((2, len(logits), self.code.n_labels))
            cotangent[own := (np.arange(len(target)), target)] = -share
            inputs = frozen(logits), True, row_of_ones(logits.shape[1]), True
            pairs = self.code._structure.pairs
            kernel(inputs, pairs, self.floor, frozen(cotangent), p, logits)
            return float(-share @ np.log(np.maximum(p[own], self.floor))), logits

        return run_on(
            numpy=lambda: self._general_loss(logits, target, share), numba=compiled
        )


def binary_loss(logits: Floats, sides: Floats, share: Floats) -> tuple[float, Floats]:
    """Return the sum of the classifiers' own log losses, for targets of ±1."""
    against = np.multiply(logits, -sides, out=logits)
    losses = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
    # −expm1(−loss) is the probability of the wrong side.
    gradient = np.expm1(-losses) * sides * share[:, None]
    return float((share @ losses).sum()), gradient


def _closed_form_loss(
    logits: Floats, target: np.ndarray, share: Floats
) -> tuple[float, Floats]:
    def compiled() -> float:
        from . import losses_numba

        return losses_numba.loss_and_gradient(logits, target, share)

    value = run_on(
        numpy=lambda: loss_and_gradient(logits, target, share), numba=compiled
    )
    return value, logits


def loss_and_gradient(logits: Floats, target: np.ndarray, share: Floats) -> float:
    """Return one-vs-rest's log loss at α = 1, and overwrite logits with its gradient.

    :mod:`.losses_numba`, which has the compiled form, derives the equation for v.
    """
    # With the labels first, each sum over them adds whole rows of memory.
    z = logits.T.copy()
    rows = np.arange(len(logits))
    top = logits.argmax(axis=1)
    first = z[top, rows]
    z[top, rows] = -np.inf
    second = z.max(axis=0)
    e = np.exp(np.maximum(z - second, -300.0))
    e[top, rows] = 0.0
    log_h = (second - first) / 2
    h = np.exp(np.maximum(log_h, -300.0))
    he = h * e

    v = np.ones(len(rows))
    for _ in range(100):
        inverse, top_inverse = 1 / (he + v), 1 / (1 + h * v)
        terms = e * inverse
        value = v * top_inverse - terms.sum(axis=0)
        terms *= inverse
        slope = top_inverse**2 + terms.sum(axis=0)
        if not (-value > 1e-14 * v * slope).any():
            break
        v -= value / slope

    is_top, own = target == top, he[target, rows] + v
    losses = np.where(
        is_top, np.log1p(h * v), np.log(own) - log_h - (logits[rows, target] - second)
    )
    residual = share * v * np.where(is_top, h * top_inverse, 1 / own)
    # Ikeda's eqs. (7) and (8): a label's p(1 − p) is its term of the slope.
    terms[top, rows] = top_inverse**2
    terms *= residual / slope
    terms[target, rows] -= residual
    logits[:] = terms.T
    return float(share @ losses)

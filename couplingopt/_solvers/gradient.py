"""Derivatives of the coupled probabilities, by the implicit function theorem."""

from typing import Any

import numpy as np

from .._base.arrays import Floats, frozen
from .._base.blocks import for_each_chunk
from .._base.precision import LARGEST_LOGIT, SMALLEST_PREDICTION
from .._codes.code import Code
from .._rules import resolve_rule
from .._rules.alpha import Divergence
from .._rules.base import Objective, Rule
from .._rules.batch import Batch
from .._rules.log_odds import LogOdds, solve_network
from .._rules.quadratic import Quadratic
from .chunks import Samples, chunk_size
from .newton import kernel_inputs, pairwise_problem, simplex_problem, weakly_linked

# A multiplier of p ≥ 0 past this share of the weights is no rounding error.
_BINDING = 1e-9


def check_differentiable(rule: Rule) -> None:
    """Refuse a rule that has no gradient here."""
    if not isinstance(rule, Divergence | Quadratic | LogOdds):
        raise ValueError(
            f"rule={rule.name!r} has no gradient. Use 'kl', 'hellinger', 'reverse_kl', "
            "an AlphaDivergence, 'quadratic' or 'log_odds'."
        )


def backpropagate(
    logits: Floats,
    code: Code,
    rule: Any,
    probability: Floats,
    cotangent: Floats,
    *,
    weights: Any = None,
) -> Floats:
    """Turn a gradient in log p, (n, K), into one in the logits, (n, M)."""
    samples = Samples(code._structure, logits, True, weights)
    return backpropagate_samples(resolve_rule(rule), samples, probability, cotangent)[0]


def backpropagate_samples(
    rule: Rule, samples: Samples, probability: Floats, cotangent: Floats
) -> tuple[Floats, Any]:
    """Return that gradient, and which labels (n, K) are held at zero."""
    check_differentiable(rule)
    gradient = np.empty((samples.size, samples.structure.n_classifiers))
    at_zero = np.zeros(probability.shape, dtype=bool)

    def work(start: int, stop: int) -> None:
        batch, rows = samples.batch(start, stop), slice(start, stop)
        p, pull, out = (
            frozen(probability[rows]),
            frozen(cotangent[rows]),
            gradient[rows],
        )

        def redo(rule: Objective, hard: Any) -> None:
            if hard.any():
                out[hard], at_zero[rows][hard] = _general(
                    rule, batch.take(hard), frozen(p[hard]), frozen(pull[hard])
                )

        if isinstance(rule, LogOdds):
            out[:] = _log_odds(batch, p, pull)
        elif isinstance(rule, Divergence) and batch.structure.is_one_vs_rest:
            out[:] = _one_vs_rest(rule, batch, p, pull)
            if not rule.pseudocount:
                redo(rule, (batch.w[:, 0] == 0).any(axis=1))
        elif isinstance(rule, Quadratic) and batch.structure.is_one_vs_one:
            from .._backends.numba.pairwise_quadratic_adjoint import (
                pairwise_quadratic_adjoint,
            )

            pairs = batch.structure.pairs
            pairwise_quadratic_adjoint(*kernel_inputs(batch), pairs, pull, out)
            redo(rule, weakly_linked(batch))
        elif isinstance(rule, Divergence) and rule.depends_on_pair_odds(
            batch.structure
        ):
            from .._backends.numba.pairwise_divergence import (
                pairwise_divergence_adjoint,
            )

            problem = pairwise_problem(rule, batch.structure)
            pairwise_divergence_adjoint(*kernel_inputs(batch), problem, p, pull, out)
        elif isinstance(rule, Objective):
            out[:], at_zero[rows] = _general(rule, batch, p, pull)
        out[_clipped(batch)] = 0

    for_each_chunk(work, samples.size, chunk_size(samples.structure))
    return gradient, at_zero


def _clipped(batch: Batch) -> Any:
    if batch.logits:
        return np.abs(batch.values) > LARGEST_LOGIT
    return (batch.values < SMALLEST_PREDICTION) | (batch.values >= 1)


def _general(rule: Objective, batch: Batch, p: Floats, pull: Floats) -> tuple[Any, Any]:
    from .._backends.numba.simplex import simplex_adjoint

    structure = batch.structure
    # On pairs, the quadratic rule's p is positive by itself.
    interior = rule.pseudocount > 0 or (
        isinstance(rule, Quadratic) and structure.is_pairwise
    )
    gradient, pressure = np.empty(batch.values.shape), np.empty(p.shape)
    problem = simplex_problem(rule, structure)
    simplex_adjoint(
        *kernel_inputs(batch), problem, not interior, p, pull, gradient, pressure
    )
    return gradient, pressure > np.maximum(_BINDING, p)


@np.errstate(invalid="ignore")  # an unidentified sample comes out as NaN
def _log_odds(batch: Batch, p: Floats, pull: Floats) -> Floats:
    structure, w = batch.structure, batch.w[:, 0]
    if structure.is_one_vs_one and len(batch.weights) == 1 and (w == 1).all():
        adjoint = (pull - p * pull.sum(axis=1, keepdims=True)) / structure.n_labels
    else:
        shared = pull[:, :, None] * p[:, None, :]
        adjoint = solve_network(
            structure.pair_table(w, w), shared - shared.swapaxes(1, 2)
        )
    first, second = structure.pairs
    return w * (adjoint[:, first] - adjoint[:, second])


@np.errstate(divide="ignore", invalid="ignore")
def _one_vs_rest(rule: Divergence, batch: Batch, p: Floats, pull: Floats) -> Floats:
    """Differentiate "every label's pull equals λ, and Σp = 1", in O(K).

    At α = 1 this is Ikeda's eqs. (7) and (8): (1 − p_y)(δ_yb − v_b/Σv), v = p(1 − p).
    """
    structure, w = batch.structure, batch.w[:, 0]
    r, rest = np.where(structure.lone_is_positive, batch.r, batch.r[:, ::-1]).swapaxes(
        0, 1
    )
    p, pull = p[:, structure.lone_label], pull[:, structure.lone_label]
    # 1 − p has lost its digits where p is near 1; the other labels still hold them.
    is_top = np.arange(p.shape[1]) == p.argmax(axis=1)[:, None]
    others = np.where(is_top, np.where(is_top, 0, p).sum(axis=1, keepdims=True), 1 - p)
    up, down = (r / p) ** rule.s, (rest / others) ** rule.s
    log_response = 1 / (w * (up + down * p / others) + rule.pseudocount / p)
    direct, v = log_response * pull, log_response * p
    # Summing over the other labels avoids cancelling against the largest v.
    is_top = np.arange(p.shape[1]) == v.argmax(axis=1)[:, None]
    v_sum, direct_sum = v.sum(axis=1, keepdims=True), direct.sum(axis=1, keepdims=True)
    shift = direct - v * direct_sum / v_sum
    shift = np.where(
        is_top, -np.where(is_top, 0, shift).sum(axis=1, keepdims=True), shift
    )
    signs = np.where(structure.lone_is_positive, 1, -1)
    return signs * w * (up * rest + down * r) * shift

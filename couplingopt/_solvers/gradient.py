"""Derivatives of the coupled probabilities, by the implicit function theorem."""

import numpy as np
from numpy.typing import ArrayLike

from .._backends.choice import choose_backend
from .._backends.interface import Adjoint
from .._backends.table import find_method, has_adjoint
from .._base.arrays import Floats, Mask
from .._base.blocks import for_each_chunk
from .._base.messages import listing
from .._base.precision import LARGEST_LOGIT, SMALLEST_PREDICTION
from .._codes.code import Code
from .._codes.structure import Structure
from .._rules import RULES, RuleLike, resolve_rule
from .._rules.base import Rule
from .._rules.batch import Batch
from .chunks import Samples, chunk_size
from .scaling import moderated


def check_differentiable(rule: Rule, structure: Structure | None = None) -> None:
    """Refuse a rule that has no gradient: on this code, or else on any."""
    if structure is None:
        listed = has_adjoint(rule)
    else:
        listed = find_method(rule, structure).numpy.adjoint is not None
    if not listed:
        able = [name for name, other in RULES.items() if has_adjoint(other)]
        raise ValueError(
            f"rule={rule.name!r} has no gradient. Use one of "
            f"{listing(able, len(able))}, or an AlphaDivergence."
        )


def backpropagate(
    logits: Floats,
    code: Code,
    rule: RuleLike,
    probability: Floats,
    cotangent: Floats,
    *,
    weights: ArrayLike | None = None,
) -> Floats:
    """Turn a gradient in log p, (n, K), into one in the logits, (n, M)."""
    samples = Samples(code._structure, logits, True, weights)
    rule = resolve_rule(rule)
    return backpropagate_samples(rule, samples, probability, cotangent).gradient


def backpropagate_samples(
    rule: Rule, samples: Samples, probability: Floats, cotangent: Floats
) -> Adjoint:
    """Return that gradient, and which labels (n, K) are held at zero."""
    structure = samples.structure
    check_differentiable(rule, structure)
    method = find_method(rule, structure)
    backend = choose_backend(method.numpy_seconds(structure, samples.size))
    gradient = np.empty((samples.size, structure.n_classifiers))
    at_zero = np.zeros(probability.shape, dtype=bool)

    def work(start: int, stop: int) -> None:
        batch, block = samples.batch(start, stop), slice(start, stop)
        p = np.ascontiguousarray(probability[block], dtype=np.float64)
        by_log_p = np.ascontiguousarray(cotangent[block], dtype=np.float64)
        for part in moderated(rule, batch):
            rows = part.rows
            gradient[block][rows], at_zero[block][rows] = method.adjoint(
                backend, part.rule, part.batch, p[rows], by_log_p[rows]
            )
        gradient[block][_clipped(batch)] = 0

    for_each_chunk(work, samples.size, chunk_size(structure))
    return Adjoint(gradient, at_zero)


def _clipped(batch: Batch) -> Mask:
    if batch.logits:
        return np.abs(batch.values) > LARGEST_LOGIT
    return (batch.values < SMALLEST_PREDICTION) | (batch.values >= 1)

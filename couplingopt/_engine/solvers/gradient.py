"""Derivatives of the coupled probabilities, by the implicit function theorem."""

import numpy as np
from numpy.typing import ArrayLike

from ..._base.arrays import Floats, Mask
from ..._base.messages import listing
from ..._base.precision import LARGEST_LOGIT, SMALLEST_PREDICTION
from ..._base.runner import for_each_block
from ..._codes.code import Code
from ..._codes.structure import Structure
from ..._declared.adjoint import is_held
from ..._declared.constrained import Constrained
from ..._declared.stated import state_rule
from ..._jit.backend import choose_backend, using
from ..batch import Batch
from ..chunks import Samples, chunk_size
from ..interface import Adjoint
from ..rules import RULES, RuleLike
from ..rules.base import Rule
from ..table import find_method, has_adjoint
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
    rule = state_rule(rule, code)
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
            gradient[block][rows], at_zero[block][rows] = _adjoint(
                part.rule, part.batch, p[rows], by_log_p[rows]
            )
        gradient[block][_clipped(batch)] = 0

    with using(backend):
        for_each_block(work, samples.size, chunk_size(structure))
    return Adjoint(gradient, at_zero)


def _adjoint(rule: Rule, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
    if not isinstance(rule, Constrained):
        method = find_method(rule, batch.structure)
        return method.adjoint(rule, batch, p, cotangent)
    if rule.constraints.curved_bind(p).any():
        raise ValueError(
            "A constraint that is not linear binds at some samples, so their "
            "derivatives are not available. Use linear constraints, or select the "
            "samples where it is slack."
        )
    gradient, at_zero = np.zeros(batch.values.shape), p == 0
    reduction = rule.reduced(batch.structure)
    rule, small, labels = reduction.rule, reduction.batch(batch), reduction.labels
    p, cotangent = p.take(labels, axis=1), cotangent.take(labels, axis=1)
    solved, held = np.isfinite(p).all(axis=1), is_held(rule, small, p)
    gradient[~solved] = np.nan
    for own, chosen in ((rule, held), (rule.free, ~held)):
        if len(labels) > 1 and (rows := np.flatnonzero(solved & chosen)).size:
            part = find_method(own, small.structure).adjoint(
                own, small.take(rows), p[rows], cotangent[rows]
            )
            gradient[np.ix_(rows, reduction.rows)], at_zero[np.ix_(rows, labels)] = part
    return Adjoint(gradient, at_zero)


def _clipped(batch: Batch) -> Mask:
    if batch.logits:
        return np.abs(batch.values) > LARGEST_LOGIT
    return (batch.values < SMALLEST_PREDICTION) | (batch.values >= 1)

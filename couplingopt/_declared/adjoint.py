"""Derivatives under linear constraints: those without slack are held as equalities."""

import numpy as np

from .._base.arrays import Floats, Mask
from .._engine.batch import Batch
from .._engine.constants import SMALLEST_PROBABILITY
from .._engine.forms import Describe
from .._engine.numpy.common import quiet, read
from .._engine.numpy.simplex import logit_response
from .._engine.numpy.simplex_terms import assemble, evaluate
from .._engine.solution import Adjoint
from .constrained import Constrained

# The barrier leaves a label that belongs at zero below this.
_ZERO = 1e-11


def _at_zero(rule: Constrained, batch: Batch, p: Floats) -> Mask:
    if rule.depends_on_pair_odds(batch.structure):
        return np.zeros(p.shape, dtype=bool)
    return (p < _ZERO) & (rule.prior(p.shape[1]) == 0)


def is_held(rule: Constrained, batch: Batch, p: Floats) -> Mask:
    """Tell at which samples a constraint shapes the derivative."""
    vanishing = ~_at_zero(rule, batch, p) @ (rule.constraints.linear.rows.T != 0) == 0
    return (rule.constraints.active(p) | vanishing).any(axis=1)


@quiet
def adjoint(
    describe: Describe, rule: Constrained, batch: Batch, p: Floats, cotangent: Floats
) -> Adjoint:
    """Carry a gradient in log p back to the logits, at the optimum p."""
    structure, identity = batch.structure, np.eye(p.shape[1])
    loss, at_zero = describe(rule.free, structure), _at_zero(rule, batch, p)
    data, p = read(batch, loss.prior), np.maximum(p, SMALLEST_PROBABILITY)
    hessian = assemble(
        structure, evaluate(structure, loss, data, p), loss.prior, data.scale
    )

    # In units that give the Hessian a unit diagonal, project onto the moves allowed.
    unit = ~at_zero / np.sqrt(np.abs(hessian.diagonal(0, 1, 2)))
    held = rule.constraints.active(p)[:, :, None] * rule.constraints.linear.rows
    held = (
        np.concatenate([np.ones_like(held[:, :1]), held], axis=1) * (p * unit)[:, None]
    )
    held /= np.linalg.norm(held, axis=2, keepdims=True).clip(1e-300)
    fixed = np.linalg.pinv(held, 1e-10) @ held + at_zero[:, :, None] * identity
    allowed = (identity - fixed) * unit[:, :, None]
    reduced = allowed.swapaxes(1, 2) @ hessian @ allowed + fixed
    right = allowed.swapaxes(1, 2) @ cotangent[:, :, None]
    response = (allowed @ np.linalg.pinv(reduced, 1e-15, hermitian=True) @ right)[
        ..., 0
    ]
    return Adjoint(logit_response(structure, loss, data, p, response), at_zero)

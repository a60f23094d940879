"""Derivatives under linear constraints, holding those without slack as equalities."""

import numpy as np

from .._base.arrays import Floats, Mask
from .._engine.batch import Batch
from .._engine.newton.constants import SMALLEST_PROBABILITY
from .._engine.newton.iteration import read
from .._engine.newton.simplex import SimplexNewton


@np.errstate(all="ignore")
def held_gradient(
    free: SimplexNewton,
    batch: Batch,
    p: Floats,
    cotangent: Floats,
    held: Floats,
    at_zero: Mask,
) -> Floats:
    """Carry a gradient in log p back to the logits, at the optimum p.

    No move changes ``held @ p``, for rows (n, R, K), or the labels ``at_zero``.
    """
    data, p = read(batch, free.prior), np.maximum(p, SMALLEST_PROBABILITY)
    hessian = free.hessian(free.evaluate(data, p), free.prior, data.scale)

    # In units that give the Hessian a unit diagonal, project onto allowed moves.
    unit, identity = (
        ~at_zero / np.sqrt(np.abs(hessian.diagonal(0, 1, 2))),
        np.eye(p.shape[1]),
    )
    held = np.concatenate([np.ones_like(held[:, :1]), held], axis=1)
    held *= (p * unit)[:, None]
    held /= np.linalg.norm(held, axis=2, keepdims=True).clip(1e-300)
    fixed = np.linalg.pinv(held, 1e-10) @ held + at_zero[:, :, None] * identity
    allowed = (identity - fixed) * unit[:, :, None]
    reduced = allowed.swapaxes(1, 2) @ hessian @ allowed + fixed
    right = allowed.swapaxes(1, 2) @ cotangent[:, :, None]
    response = allowed @ np.linalg.pinv(reduced, 1e-15, hermitian=True) @ right
    return free.logit_response(data, p, response[..., 0])

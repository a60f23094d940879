"""The answer to a whole problem, and when a solver may stop."""

from typing import NamedTuple

import numpy as np

from ..._base.arrays import Floats, Mask
from ..._base.precision import ROUNDING, gap_target
from ..._declared.constraints import FEASIBILITY
from ..batch import Batch
from ..rule import Objective, Rule


class Verdict(NamedTuple):
    """The loss at a point, its gap or KKT residual, and whether that suffices."""

    loss: Floats
    gap: Floats
    converged: Mask


def judge(
    rule: Objective,
    batch: Batch,
    p: Floats,
    tol: float,
    bound: Floats | float = -np.inf,
) -> Verdict:
    """Judge p, given a ``bound`` that is known to lie below the minimum."""
    loss, gap = rule.loss(batch, p).real, rule.optimality(batch, p).clip(0)
    if rule.is_nonnegative:
        loss, bound = loss.clip(0), np.fmax(bound, 0)
    if rule.is_convex(batch.structure):
        if rule.constraints:  # outside them, a low loss shows nothing
            feasible = rule.constraints.violation(p) <= FEASIBILITY
            bound = np.where(feasible, bound, -np.inf)
        gap = np.fmin(gap, (loss - bound).clip(0))
    return certify(rule, batch, loss, gap, tol)


def certify(rule: Rule, batch: Batch, loss: Floats, gap: Floats, tol: float) -> Verdict:
    """Add the rounding error to a gap, and compare it with the tolerance."""
    structure = batch.structure
    scale = batch.total_weight + rule.prior(structure.n_labels).sum()
    gap = gap + ROUNDING * (scale + np.abs(loss))
    target = gap_target(tol, scale, structure.n_classifiers, np.abs(loss))
    return Verdict(loss, gap, np.isfinite(gap) & (gap <= target))

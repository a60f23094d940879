"""Which solver checks which problem, and what counts as agreement."""

import numpy as np

from .._base.arrays import Floats, Mask
from .._codes.structure import Structure
from .._declared.constrained import constraints_of
from .._engine.batch import Batch
from .._engine.rule import Objective, Rule
from .._engine.scaling import normalised


def reference_solver(rule: Rule, structure: Structure) -> str:
    """Name a solver that shares no arithmetic with the default one."""
    is_taken = rule.default_solver(structure) == "cvxpy"
    return "cvxpy" if rule.is_convex(structure) and not is_taken else "scipy"


def agrees(
    rule: Rule, batch: Batch, claimed: Floats, reference: Floats, atol: float
) -> Mask:
    """Tell which (n, K) claims are feasible, and as good as the reference."""
    if rule.has_unique_minimiser:
        same = np.abs(claimed - reference).max(axis=1) <= atol
    else:
        total = claimed.sum(axis=1)
        same = (np.abs(total - 1) <= atol) & (claimed.min(axis=1) >= -atol)
        p = np.where(same[:, None], claimed.clip(0), reference)
        for rows, scaled, some, _ in normalised(rule, batch):
            assert isinstance(scaled, Objective)
            ours, theirs = (
                scaled.loss(some, q / q.sum(axis=1, keepdims=True)).real
                for q in (p[rows], reference[rows])
            )
            mean_weight = some.total_weight / some.structure.n_classifiers
            same[rows] &= ours - theirs <= atol * mean_weight
    if constraints := constraints_of(rule):
        same &= constraints.violation(claimed) <= atol
    return same

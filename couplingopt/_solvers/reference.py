"""Which solver checks which problem, and what counts as agreement."""

import numpy as np

from .._base.arrays import Floats, Mask
from .._codes.structure import Structure
from .._rules.base import Objective, Rule
from .._rules.batch import Batch
from .dispatch import default_solver


def reference_solver(rule: Rule, structure: Structure) -> str:
    """Name a solver that shares no arithmetic with the default one."""
    is_taken = default_solver(rule, structure) == "cvxpy"
    return "cvxpy" if rule.is_convex(structure) and not is_taken else "scipy"


def agrees(
    rule: Rule, batch: Batch, claimed: Floats, reference: Floats, atol: float
) -> Mask:
    """Tell which (n, K) claims are feasible, and as good as the reference."""
    if rule.has_unique_minimiser:
        same = np.abs(claimed - reference).max(axis=1) <= atol
    else:
        assert isinstance(rule, Objective)
        total = claimed.sum(axis=1)
        same = (np.abs(total - 1) <= atol) & (claimed.min(axis=1) >= -atol)
        p = np.where(same[:, None], claimed.clip(0), reference)
        ours, theirs = (
            rule.loss(batch, q / q.sum(axis=1, keepdims=True)).real
            for q in (p, reference)
        )
        # The allowance is in units of the mean weight.
        unit = batch.total_weight / batch.structure.n_classifiers
        same &= ours - theirs <= atol * unit
    if rule.constraints:
        same &= rule.constraints.violation(claimed) <= atol
    return same

"""Giving a batch's hard samples to a slower routine that can take them."""

from collections.abc import Callable

import numpy as np

from .._base.arrays import Floats, Mask
from .._rules.base import Rule
from .._rules.batch import Batch
from .interface import Adjoint, Differentiate, Outcome, Settings, Solve

# Marks the hard samples, or returns None if there are none.
FindHard = Callable[[Rule, Batch], Mask | None]


def weakly_linked(rule: Rule, batch: Batch) -> Mask | None:
    """Find the samples with a pair that is missing, or barely counts."""
    if not batch.structure.is_one_vs_one:
        return np.ones(len(batch), dtype=bool)
    if batch.is_unweighted:
        return None
    weak = batch.weights.min(axis=1) < 1e-4 * batch.weights.max(axis=1)
    return np.broadcast_to(weak, len(batch)) if weak.any() else None


def with_a_free_label(rule: Rule, batch: Batch) -> Mask | None:
    """Find the one-vs-rest samples in which a label just gets what is left over."""
    if rule.pseudocount or batch.weights.all():
        return None
    return np.broadcast_to((batch.weights == 0).any(axis=1), len(batch))


def split_solve(find_hard: FindHard, usual: Solve, careful: Solve) -> Solve:
    """Join two direct solves, which have no use for a start."""

    def solve(
        rule: Rule, batch: Batch, log_start: Floats | None, settings: Settings
    ) -> Outcome:
        hard = find_hard(rule, batch)
        if hard is None or hard.all():
            return (usual if hard is None else careful)(rule, batch, None, settings)
        outcome = usual(rule, batch, None, settings)
        redone = careful(rule, batch.take(hard), None, settings)
        for name, part in vars(redone).items():
            if part is not None:
                getattr(outcome, name)[hard] = part
        return outcome

    return solve


def split_adjoint(
    find_hard: FindHard, usual: Differentiate, careful: Differentiate
) -> Differentiate:
    """Join two adjoints."""

    def adjoint(rule: Rule, batch: Batch, p: Floats, cotangent: Floats) -> Adjoint:
        hard = find_hard(rule, batch)
        if hard is None or hard.all():
            return (usual if hard is None else careful)(rule, batch, p, cotangent)
        whole = usual(rule, batch, p, cotangent)
        whole.gradient[hard], whole.at_zero[hard] = careful(
            rule, batch.take(hard), p[hard], cotangent[hard]
        )
        return whole

    return adjoint

"""Splitting a batch: by how hard its samples are, or to bound the memory."""

from collections.abc import Callable

import numpy as np

from .._base.arrays import Floats, Mask
from .batch import Batch
from .interface import Differentiate, Outcome, Settings, Solve, join
from .rule import Rule
from .solution import Adjoint

# Marks the hard samples, or returns None if there are none.
FindHard = Callable[[Rule, Batch], Mask | None]

_MOST_ENTRIES = 2**20  # in one array of a NumPy solve, which holds some twenty


def with_a_weak_link(rule: Rule, batch: Batch) -> Mask | None:
    """Find the samples with a pair that is missing, or barely counts."""
    if not batch.structure.is_one_vs_one:
        return np.ones(len(batch), dtype=bool)
    if batch.is_unweighted:
        return None
    weak = batch.weights.min(axis=1) < 1e-4 * batch.weights.max(axis=1)
    return np.broadcast_to(weak, len(batch)) if weak.any() else None


def with_a_free_label(rule: Rule, batch: Batch) -> Mask | None:
    """Find the one-vs-rest samples in which a label just gets what is left over."""
    if batch.is_unweighted:
        return None
    structure = batch.structure
    no_prior = rule.prior(structure.n_labels)[structure.lone_label] == 0
    free = ((batch.weights == 0) & no_prior).any(axis=1)
    return np.broadcast_to(free, len(batch)) if free.any() else None


def with_an_untied_label(rule: Rule, batch: Batch) -> Mask | None:
    """Find those of them where other labels have a prior, so no stand-in serves."""
    return with_a_free_label(rule, batch) if rule.pseudocount else None


def split_solve(find_hard: FindHard, usual: Solve, careful: Solve) -> Solve:
    """Join two solves of a convex problem, which have no use for a start."""

    def solve(
        rule: Rule, batch: Batch, log_start: Floats | None, settings: Settings
    ) -> Outcome:
        hard = find_hard(rule, batch)
        if hard is None or hard.all():
            return (usual if hard is None else careful)(rule, batch, None, settings)
        easy = usual(rule, batch.take(~hard), None, settings)
        outcome = easy.take(np.cumsum(~hard) - 1)
        for name, part in vars(careful(rule, batch.take(hard), None, settings)).items():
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


def in_slices(solve: Solve) -> Solve:
    """Bound the memory of a NumPy solve, which holds every start's Hessian at once."""

    def sliced(
        rule: Rule, batch: Batch, log_start: Floats | None, settings: Settings
    ) -> Outcome:
        structure = batch.structure
        size = max(
            _MOST_ENTRIES // (structure.n_labels**2 + structure.n_classifiers), 1
        )
        if len(batch) <= size:
            return solve(rule, batch, log_start, settings)
        parts = []
        for first in range(0, len(batch), size):
            rows = slice(first, first + size)
            start = None if log_start is None else log_start[rows]
            parts.append(solve(rule, batch.take(rows), start, settings))
        return join(parts)

    return sliced

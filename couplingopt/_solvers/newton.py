"""The default solver: choosing and calling the compiled kernels."""

from typing import Any

import numpy as np

from .._base.arrays import Floats, frozen
from .._codes.structure import Structure
from .._rules.alpha import Divergence
from .._rules.base import Objective
from .._rules.batch import Batch
from .._rules.quadratic import Quadratic
from .outcome import Outcome, Settings


def kernel_inputs(batch: Batch) -> tuple[Floats, bool, Floats]:
    """Return the first three arguments of every kernel."""
    return frozen(batch.values), batch.logits, frozen(batch.weights)


def pairwise_problem(rule: Divergence, structure: Structure) -> tuple[Any, ...]:
    """Describe a divergence on pairs to its kernels."""
    return structure.pairs, structure.n_labels, rule.s, rule.pseudocount


def simplex_problem(rule: Objective, structure: Structure) -> tuple[Any, ...]:
    """Describe any problem to the general kernels."""
    from .._backends.numba.simplex_terms import FULL, MASS_WEIGHTED, QUADRATIC, RATIO

    form, s = QUADRATIC, 0.0
    if isinstance(rule, Divergence):
        with_zeros = MASS_WEIGHTED if rule.mass_weighted else RATIO
        form, s = FULL if structure.is_full else with_zeros, rule.s
    return *structure.members, structure.n_labels, form, s, rule.pseudocount


def weakly_linked(batch: Batch) -> Any:
    """Tell which samples have a pair that is missing, or barely counts."""
    w = batch.weights
    weak = (w.min(axis=1) < 1e-4 * w.max(axis=1)) | (not batch.structure.is_one_vs_one)
    return np.broadcast_to(weak, len(batch))


def solve_newton(
    rule: Objective, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    """Solve a batch with the kernel that suits its rule and code."""
    start = frozen(np.empty((0, 0)) if log_start is None else log_start)
    outcome = _solve(rule, batch, start, settings.tol, settings.max_iter)
    if settings.history:
        outcome.history = _replay(rule, batch, start, settings.tol, outcome)
    return outcome


def _replay(
    rule: Objective, batch: Batch, start: Floats, tol: float, final: Outcome
) -> Floats:
    """Record the history by solving with each limit, which keeps the kernels lean."""
    history = np.full((len(batch), int(final.n_iter.max()) + 1, 2), np.nan)
    for limit in range(history.shape[1]):
        rows = final.n_iter >= limit
        partial = _solve(
            rule,
            batch.take(rows),
            frozen(start[rows]) if len(start) else start,
            tol,
            limit,
        )
        history[rows, limit] = np.column_stack([partial.loss, partial.gap])
    return history


def _solve(
    rule: Objective, batch: Batch, start: Floats, tol: float, max_iter: int
) -> Outcome:
    structure, inputs = batch.structure, kernel_inputs(batch)
    probability = np.empty((len(batch), structure.n_labels))
    report = np.empty((len(batch), 4))
    limits_and_outputs: tuple[Any, ...] = tol, max_iter, probability, report
    # Each kernel is imported, and so compiled, only when it is needed.
    if isinstance(rule, Divergence) and structure.is_one_vs_rest:
        from .._backends.numba.one_vs_rest import solve_one_vs_rest

        lone = structure.lone_label, structure.lone_is_positive
        problem = (*lone, rule.s, rule.pseudocount)
        solve_one_vs_rest(*inputs, problem, *limits_and_outputs)
    elif isinstance(rule, Divergence) and rule.depends_on_pair_odds(structure):
        from .._backends.numba.pairwise_divergence import solve_pairwise_divergence

        pairwise = pairwise_problem(rule, structure)
        solve_pairwise_divergence(*inputs, pairwise, start, *limits_and_outputs)
    elif isinstance(rule, Quadratic) and structure.is_pairwise:
        _solve_quadratic_pairs(batch, tol, probability, report)
    else:
        from .._backends.numba.simplex import solve_simplex

        general = simplex_problem(rule, structure)
        solve_simplex(*inputs, general, start, *limits_and_outputs)
    loss, gap, n_iter, converged = report.T
    return Outcome(probability, loss, gap, n_iter, converged > 0)


def _solve_quadratic_pairs(
    batch: Batch, tol: float, probability: Floats, report: Floats
) -> None:
    """Give each sample the fast solve, unless some of its pairs barely count."""
    from .._backends.numba import pairwise_quadratic as kernels

    pairs, weak = batch.structure.pairs, weakly_linked(batch)
    for kernel, rows in (
        (kernels.solve_pairwise_quadratic, ~weak),
        (kernels.solve_weakly_linked_quadratic, weak),
    ):
        if rows.all():
            values, logits, weights = kernel_inputs(batch)
            weights = weights[:0] if (weights == 1).all() else weights
            kernel(values, logits, weights, pairs, tol, probability, report)
        elif rows.any():
            outputs = probability[rows], report[rows]
            kernel(*kernel_inputs(batch.take(rows)), pairs, tol, *outputs)
            probability[rows], report[rows] = outputs

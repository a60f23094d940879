"""The kernels as routines of the table.

Each kernel is imported, and so compiled, only when it is called. Importing this module
does not import numba.
"""

from collections.abc import Callable

import numpy as np

from ..._base.arrays import Floats, Mask, frozen
from ..._base.runner import interruptibly
from ..._codes.structure import Structure
from ..._declared.constrained import Constrained
from ..batch import Batch
from ..constants import BINDING
from ..divergence.rule import Divergence
from ..forms import Describe, SimplexLoss, feasible_start
from ..interface import Outcome, Settings
from ..rule import Objective
from ..rules.quadratic import Quadratic
from ..solution import Adjoint
from .problems import SimplexProblem, SparseRows

# With fewer labels than this, a block takes too little time to need interrupting.
_SLOW_LABELS = 40


def _inputs(batch: Batch) -> tuple[Floats, bool, Floats]:
    """Return the first three arguments of every kernel."""
    return frozen(batch.values), batch.logits, frozen(batch.weights)


def _start(log_start: Floats | None) -> Floats:
    return frozen(np.empty((0, 0)) if log_start is None else log_start)


def _outputs(batch: Batch) -> tuple[Floats, Floats]:
    """Make room for the probabilities and the report."""
    return np.empty((len(batch), batch.structure.n_labels)), np.empty((len(batch), 4))


def _outcome(probability: Floats, report: Floats) -> Outcome:
    loss, gap, n_iter, converged = report.T
    return Outcome(probability, loss, gap, n_iter.astype(np.int32), converged > 0)


def _interruptibly(
    kernel: Callable[..., None], batch: Batch, *arguments: object
) -> None:
    """Call a kernel whose last argument is the flag that tells it to stop."""
    if batch.structure.n_labels < _SLOW_LABELS:
        kernel(*_inputs(batch), *arguments, np.zeros(1, dtype=bool))
    else:
        interruptibly(lambda stop: kernel(*_inputs(batch), *arguments, stop))


def solve_one_vs_rest(
    rule: Divergence, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    """Solve a divergence on one-vs-rest."""
    from .one_vs_rest import solve_one_vs_rest as kernel

    structure, outputs = batch.structure, _outputs(batch)
    prior = frozen(rule.prior(structure.n_labels)[structure.lone_label])
    problem = structure.lone_label, structure.lone_is_positive, rule.s, prior
    kernel(*_inputs(batch), problem, settings.tol, settings.max_iter, *outputs)
    return _outcome(*outputs)


def _pairwise_problem(rule: Divergence, structure: Structure) -> tuple[object, ...]:
    size = structure.n_labels
    return structure.pairs, size, rule.s, frozen(rule.prior(size))


def solve_pairwise_divergence(
    rule: Divergence, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    """Solve a divergence on pairs."""
    from .pairwise_divergence import solve_pairwise_divergence as kernel

    probability, report = _outputs(batch)
    log_shares = np.empty_like(probability)
    problem = _pairwise_problem(rule, batch.structure)
    limits = settings.tol, settings.max_iter
    outputs = probability, log_shares, report
    _interruptibly(kernel, batch, problem, _start(log_start), *limits, *outputs)
    outcome = _outcome(probability, report)
    outcome.log_shares = log_shares
    return outcome


def pairwise_divergence_adjoint(
    rule: Divergence, batch: Batch, p: Floats, cotangent: Floats
) -> Adjoint:
    """Differentiate a divergence on pairs."""
    from .pairwise_divergence import pairwise_divergence_adjoint as kernel

    gradient = np.empty(batch.values.shape)
    problem = _pairwise_problem(rule, batch.structure)
    kernel(*_inputs(batch), problem, frozen(p), frozen(cotangent), gradient)
    return Adjoint(gradient, np.zeros(p.shape, dtype=bool))


def solve_pairwise_quadratic(
    rule: Quadratic, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    """Solve the quadratic rule on every pair."""
    from ..quadratic_numba import solve_pairwise_quadratic as kernel

    (values, logits, weights), outputs = _inputs(batch), _outputs(batch)
    weights = weights[:0] if batch.is_unweighted else weights
    kernel(values, logits, weights, batch.structure.pairs, settings.tol, *outputs)
    return _outcome(*outputs)


def solve_weakly_linked_quadratic(
    rule: Quadratic, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    """Solve the quadratic rule where pairs are missing or feeble."""
    from ..quadratic_numba import solve_weakly_linked_quadratic as kernel

    outputs = _outputs(batch)
    kernel(*_inputs(batch), batch.structure.pairs, settings.tol, *outputs)
    return _outcome(*outputs)


def pairwise_quadratic_adjoint(
    rule: Quadratic, batch: Batch, p: Floats, cotangent: Floats
) -> Adjoint:
    """Differentiate the quadratic rule on every pair."""
    from ..quadratic_numba import pairwise_quadratic_adjoint as kernel

    gradient = np.empty(batch.values.shape)
    kernel(*_inputs(batch), batch.structure.pairs, frozen(cotangent), gradient)
    return Adjoint(gradient, np.zeros(p.shape, dtype=bool))


def simplex_problem(loss: SimplexLoss, structure: Structure) -> SimplexProblem:
    """Describe a loss on a code to the general kernels."""
    starts, labels = structure.members
    return SimplexProblem(
        starts, labels, structure.n_labels, loss.form, loss.s, loss.prior
    )


def solve_simplex(
    describe: Describe,
    rule: Objective,
    batch: Batch,
    log_start: Floats | None,
    settings: Settings,
) -> Outcome:
    """Solve the described loss on any code."""
    from .simplex import solve_simplex as kernel

    problem = simplex_problem(describe(rule, batch.structure), batch.structure)
    limits, outputs = (settings.tol, settings.max_iter), _outputs(batch)
    _interruptibly(kernel, batch, problem, _start(log_start), *limits, *outputs)
    return _outcome(*outputs)


def simplex_adjoint(
    describe: Describe, rule: Objective, batch: Batch, p: Floats, cotangent: Floats
) -> Adjoint:
    """Differentiate the described loss on any code."""
    from .simplex import simplex_adjoint as kernel

    loss = describe(rule, batch.structure)
    problem = simplex_problem(loss, batch.structure)
    gradient, multiplier = np.empty(batch.values.shape), np.empty(p.shape)
    point = frozen(p), frozen(cotangent)
    kernel(
        *_inputs(batch),
        problem,
        loss.bounded,
        *point,
        gradient,
        multiplier,
    )
    return Adjoint(gradient, multiplier > np.maximum(BINDING, p))


def _sparse_rows(rows: Floats, is_equality: Mask) -> SparseRows:
    row, labels = np.nonzero(rows)
    starts = np.searchsorted(row, np.arange(len(rows) + 1)).astype(np.uint32)
    entries = rows[row, labels]
    return SparseRows(starts, labels.astype(np.uint32), entries, is_equality.copy())


def solve_constrained_simplex(
    describe: Describe,
    rule: Constrained,
    batch: Batch,
    log_start: Floats | None,
    settings: Settings,
) -> Outcome:
    """Solve the described loss on any code, under linear constraints."""
    from ..._declared.simplex_numba import solve_constrained_simplex as kernel

    polytope, outputs = rule.constraints.linear, _outputs(batch)
    problem = simplex_problem(describe(rule.free, batch.structure), batch.structure)
    rows = _sparse_rows(polytope.rows, polytope.interior.is_tight)
    start = frozen(feasible_start(rule, batch, log_start))
    limits = settings.tol, settings.max_iter
    _interruptibly(kernel, batch, problem, rows, start, *limits, *outputs)
    return _outcome(*outputs)


def solve_constrained_pairs(
    rule: Constrained, batch: Batch, log_start: Floats | None, settings: Settings
) -> Outcome:
    """Solve a divergence on pairs, under linear constraints."""
    from ..._declared.pairs_numba import solve_constrained_pairs as kernel

    assert isinstance(rule.free, Divergence)
    polytope, (probability, report) = rule.constraints.linear, _outputs(batch)
    problem = _pairwise_problem(rule.free, batch.structure)
    rows = _sparse_rows(polytope.rows, polytope.is_equality)
    start = frozen(np.zeros(probability.shape) if log_start is None else log_start)
    log_shares, limits = np.empty_like(probability), (settings.tol, settings.max_iter)
    outputs = probability, log_shares, report
    _interruptibly(kernel, batch, problem, rows, start, *limits, *outputs)
    outcome = _outcome(probability, report)
    outcome.log_shares = log_shares
    return outcome

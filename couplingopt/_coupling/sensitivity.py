"""How the probabilities move with the predictions: gradients and standard errors."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._base.arrays import Floats, Indices, Mask
from .._base.precision import SMALLEST_PREDICTION
from .._base.status import Status
from .._codes.code import Code
from .._declared.constrained import constraints_of
from .._declared.stated import RuleLike, state_rule
from .._engine.batch import Batch, batch_size
from .._engine.plan import Plan
from .._engine.solver import Adjoint
from .plain_problem import CellError, Problem
from .solving import identified_without_prior, solve

# Below this, floating point no longer holds a probability's digits.
UNDERFLOW = 1e-290


def refined(problem: Problem, p: Floats, tol: float) -> Floats:
    """Solve on from p, which met ``tol``, until it shows which constraints bind."""
    constraints = constraints_of(problem.rule)
    if constraints is None or constraints.curved:
        return p
    plan = problem.plan()
    if tol <= plan.settings.tol or plan.solver.is_reference:
        return p
    exact, _ = solve(problem, start=p.reshape(*problem.shape, p.shape[1]))
    # A local minimum must not give way to another.
    is_near = np.abs(exact.probability - p).max(axis=1) <= 1e-2
    is_same = np.where(
        exact.status == Status.LOCAL, is_near, exact.status == Status.OPTIMAL
    )
    return np.where(
        (is_same & np.isfinite(p.sum(axis=1)))[:, None], exact.probability, p
    )


def adjoint(problem: Problem, p: Floats, cotangent: Floats) -> Adjoint:
    """Turn a gradient in log p, (n, K), into one in the logits, at the solution p."""
    gradient = np.zeros((problem.size, problem.code.n_classifiers))
    at_zero = np.ones(p.shape, dtype=bool)
    if problem.candidates is None:
        plan = Plan(problem.rule, problem.code._structure)

        def work(rows: slice, batch: Batch) -> None:
            gradient[rows], at_zero[rows] = plan.adjoint(
                batch, p[rows], cotangent[rows]
            )

        problem.for_each_batch(work)
        return Adjoint(gradient, at_zero)
    for place, part in problem.parts():
        place.put_by_label(at_zero, False)
        own_p = place.by_label(p)
        if part.code.n_labels > 1 and not np.isnan(own_p).all():
            own = adjoint(part, own_p, place.by_label(cotangent))
            place.put_by_logit(gradient, own.gradient)
            place.put_by_label(at_zero, own.at_zero)
    gradient[_is_hard(problem)] = 0  # a part in logits cannot see what was clipped
    return Adjoint(gradient, at_zero)


def backpropagate(
    logits: Floats,
    code: Code,
    rule: RuleLike,
    probability: Floats,
    cotangent: Floats,
    *,
    weights: Floats | None = None,
) -> Floats:
    """Turn a gradient in log p, (n, K), into one in the logits, (n, M)."""
    problem = Problem(logits, code, state_rule(rule, code), True, weights)
    return adjoint(problem, probability, cotangent).gradient


def _is_hard(problem: Problem) -> Mask:
    """Tell which (n, M) predictions are probabilities of 0 or 1."""
    r, shape = problem.predictions, (problem.size, problem.code.n_classifiers)
    if problem.logits:
        return np.zeros(shape, dtype=bool)
    # In half precision, a plain float this small would be rounded to 0.
    return ((r < np.float64(SMALLEST_PREDICTION)) | (r >= 1)).reshape(shape)


def standard_errors(
    problem: Problem, p: Floats, solved: Mask, counts: Floats
) -> Floats:
    """Return the delta method's errors (n, K), from each classifier's trials (n, M).

    A label on the boundary is held at zero, like one that is no candidate.
    """
    allowed = np.zeros(p.shape, dtype=bool)
    for place, part in problem.parts():
        allowed[place.rows[:, None], place.labels[:, part.support]] = True
    at_zero = adjoint(problem, p, np.zeros(p.shape)).at_zero
    # Beside a prediction of 0 or 1, a tiny probability is a zero that was clipped.
    least = np.where(_is_hard(problem).any(axis=1), 1e-12, UNDERFLOW)
    free = allowed & ~at_zero & (p > least[:, None])
    # A label that is alone only by the estimate is as much on the boundary.
    solved = solved & (free.sum(axis=1) >= allowed.sum(axis=1).clip(max=2))
    free[~solved] = allowed[~solved]
    if not free.all():
        problem = replace(problem, candidates=free.reshape(*problem.shape, p.shape[1]))
    errors = np.zeros(p.shape)
    for place, part in problem.parts():
        if part.code.n_labels > 1:
            own_counts = place.by_classifier(counts)
            own = part.map_batches(
                partial(_batch_errors, part),
                place.by_label(p),
                solved[place.rows],
                own_counts,
                place.rows,
                np.broadcast_to(place.columns, own_counts.shape),
            )
            place.put_by_label(errors, own)
    errors[(allowed & ~free) | ~solved[:, None]] = np.nan
    return errors


def _batch_errors(
    part: Problem,
    batch: Batch,
    p: Floats,
    solved: Mask,
    counts: Floats,
    rows: Indices,
    columns: Indices,
) -> Floats:
    """Return a batch's errors. ``rows`` and ``columns`` place a bad count."""
    # What the trials leave open has no error that they could measure.
    kept = solved & identified_without_prior(batch)
    if (bad := kept[:, None] & (batch.weights > 0) & ~(counts > 0)).any():
        row, column = np.argwhere(bad)[0].tolist()
        fault = (
            f"is {counts[row, column]:g}. Every classifier that answers needs a "
            "positive number of trials."
        )
        raise CellError("count", fault, rows[row], columns[row, column])
    errors = np.full(p.shape, np.nan)
    if kept.any():
        errors[kept] = _delta_method(part, p[kept], batch.w[kept, 0], counts[kept])
    return errors


def _delta_method(part: Problem, p: Floats, weights: Floats, counts: Floats) -> Floats:
    """Return the root of the diagonal of J·diag(1/(nρ(1 − ρ)))·Jᵀ, with J at r = ρ."""
    structure, (n, size) = part.code._structure, p.shape
    p = p / p.sum(axis=1, keepdims=True)
    plus, minus = structure.side_sums(p).swapaxes(0, 1)
    logits = np.log(plus) - np.log(minus)
    information = counts * (plus / (plus + minus)) * (minus / (plus + minus))
    deviation = np.where(weights > 0, information, np.inf) ** -0.5
    errors, step = np.empty(n * size), batch_size(structure)
    for start in range(0, n * size, step):  # one row of one sample's J at a time
        sample, label = np.divmod(np.arange(start, min(start + step, n * size)), size)
        implied = Problem(logits[sample], part.code, part.rule, True, weights[sample])
        is_label = (label[:, None] == np.arange(size)).astype(float)
        by_logit = adjoint(implied, p[sample], is_label).gradient
        errors[start : start + step] = np.linalg.norm(
            by_logit * deviation[sample], axis=1
        )
    return p * errors.reshape(n, size)

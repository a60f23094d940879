"""How the probabilities move with the predictions: gradients and standard errors."""

from dataclasses import replace

import numpy as np

from .._base.arrays import Floats, Mask
from .._base.precision import SMALLEST_PREDICTION
from .._base.status import Status
from .._engine.batch import Batch, batch_size
from .._engine.rule import Rule
from .._engine.solution import Adjoint
from .._jit.backend import choose_backend, using
from .arrays import CellError, Samples, backpropagate_samples, numpy_seconds
from .candidates import Instance, Restricted, batches, data_decide
from .solving import Options, solve

# Below this, floating point no longer holds a probability's digits.
UNDERFLOW = 1e-290
# Beside a prediction of 0 or 1, a probability this small is a zero that was clipped.
_CLIPPED_ZERO = 1e-12
_NEAR = 1e-2


def refined(instance: Instance, p: Floats, tol: float) -> Floats:
    """Solve on from p, which met ``tol``, until it shows which constraints bind."""
    rule, options = instance.rule, Options()
    if rule.constraints is None or rule.constraints.curved:
        return p
    plan = options.plan(instance.code, rule, must_identify=False)
    if tol <= plan.settings.tol or plan.solver.is_reference:
        return p
    start = p.reshape(*instance.samples.shape, p.shape[1])
    with using(choose_backend(plan.cost(len(p)))):
        exact = solve(instance, plan, options, start)[0]
    # A local minimum must not give way to another.
    is_near = np.abs(exact.probability - p).max(axis=1) <= _NEAR
    is_same = (exact.status == Status.OPTIMAL) | (
        exact.status == Status.LOCAL
    ) & is_near
    return np.where(
        (is_same & np.isfinite(p.sum(axis=1)))[:, None], exact.probability, p
    )


def backpropagate(instance: Instance, p: Floats, cotangent: Floats) -> Adjoint:
    """Turn a gradient in log p, (n, K), into one in the logits, at the solution p."""
    samples = instance.samples
    if instance.candidates is None:
        return backpropagate_samples(instance.rule, samples, p, cotangent)
    gradient = np.zeros((samples.size, instance.code.n_classifiers))
    at_zero = np.ones(p.shape, dtype=bool)
    with using(choose_backend(numpy_seconds(instance.rule, instance.code, len(p)))):
        for part in instance.parts():
            part.put_by_label(at_zero, False)
            own_p = part.by_label(p)
            if part.samples is not None and not np.isnan(own_p).all():
                own = backpropagate_samples(
                    part.rule, part.samples, own_p, part.by_label(cotangent)
                )
                part.put_by_logit(gradient, own.gradient)
                part.put_by_label(at_zero, own.at_zero)
    gradient[_is_hard(instance)] = 0  # a part in logits cannot see what was clipped
    return Adjoint(gradient, at_zero)


def _is_hard(instance: Instance) -> Mask:
    """Tell which (n, M) predictions are probabilities of 0 or 1."""
    samples = instance.samples
    is_hard = np.zeros((samples.size, instance.code.n_classifiers), dtype=bool)
    for start, stop in () if samples.logits else instance.blocks():
        r = samples.batch(start, stop).values
        is_hard[start:stop] = (r < SMALLEST_PREDICTION) | (r >= 1)
    return is_hard


def standard_errors(
    instance: Instance, p: Floats, solved: Mask, counts: Floats
) -> Floats:
    """Return the delta method's errors (n, K), from each classifier's trials (n, M).

    A label on the boundary is held at zero, like one that is no candidate.
    """
    n, size = p.shape
    allowed = np.zeros(p.shape, dtype=bool)
    for part in instance.parts():
        allowed[part.rows[:, None], part.possible()] = True
    at_zero = backpropagate(instance, p, np.zeros(p.shape)).at_zero
    least = np.where(_is_hard(instance).any(axis=1), _CLIPPED_ZERO, UNDERFLOW)
    free = allowed & ~at_zero & (p > least[:, None])
    # A label that is alone only by the estimate is as much on the boundary.
    solved = solved & (free.sum(axis=1) >= allowed.sum(axis=1).clip(max=2))
    free[~solved] = allowed[~solved]
    if not free.all():
        shape = *instance.samples.shape, size
        instance = replace(instance, candidates=free.reshape(shape))
    errors = np.zeros(p.shape)
    with using(choose_backend(numpy_seconds(instance.rule, instance.code, n * size))):
        for part in instance.parts():
            part.put_by_label(errors, _errors_of(part, p, solved, counts))
    errors[(allowed & ~free) | ~solved[:, None]] = np.nan
    return errors


def _errors_of(part: Restricted, p: Floats, solved: Mask, counts: Floats) -> Floats:
    p, counts = part.by_label(p), part.by_classifier(counts)
    if part.samples is None:
        return np.zeros(p.shape)
    errors, columns = np.full(p.shape, np.nan), part.layout.columns
    for block, batch in batches(part.samples):
        # What the trials leave open has no error that they could measure.
        kept = np.flatnonzero(solved[part.rows[block]] & data_decide(batch))
        rows, batch = block.start + kept, batch.take(kept)
        if (bad := (batch.w[:, 0] > 0) & ~(counts[rows] > 0)).any():
            place, column = np.argwhere(bad)[0].tolist()
            row = rows[place]
            fault = (
                f"is {counts[row, column]:g}. Every classifier that answers needs a "
                "positive number of trials."
            )
            column = np.broadcast_to(columns, counts.shape)[row, column]
            raise CellError("count", fault, part.rows[row], column)
        if len(rows):
            errors[rows] = _delta(part.rule, batch, p[rows], counts[rows])
    return errors


def _delta(rule: Rule, batch: Batch, p: Floats, counts: Floats) -> Floats:
    """Return the root of the diagonal of J·diag(1/(nρ(1 − ρ)))·Jᵀ, with J at r = ρ."""
    structure, (n, size) = batch.structure, p.shape
    p = p / p.sum(axis=1, keepdims=True)
    plus, minus = structure.side_sums(p).swapaxes(0, 1)
    logits, weights = np.log(plus) - np.log(minus), batch.w[:, 0]
    information = counts * (plus / (plus + minus)) * (minus / (plus + minus))
    deviation = np.where(weights > 0, information, np.inf) ** -0.5
    errors = np.empty(n * size)
    step = batch_size(structure)
    for start in range(0, n * size, step):  # one row of one sample's J at a time
        sample, label = np.divmod(np.arange(start, min(start + step, n * size)), size)
        rows = Samples(structure, logits[sample], True, weights[sample])
        is_label = (label[:, None] == np.arange(size)).astype(float)
        by_logit = backpropagate_samples(rule, rows, p[sample], is_label).gradient
        errors[start : start + step] = np.linalg.norm(
            by_logit * deviation[sample], axis=1
        )
    return p * errors.reshape(n, size)

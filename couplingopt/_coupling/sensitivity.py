"""How the probabilities move with the predictions: gradients and standard errors."""

from dataclasses import replace

import numpy as np

from .._backends.choice import choose_backend, using
from .._backends.interface import Adjoint
from .._base.arrays import Floats, Mask
from .._base.precision import SMALLEST_PREDICTION
from .._rules.base import Rule
from .._rules.batch import Batch
from .._solvers import numpy_seconds
from .._solvers.chunks import CellError, Samples, chunk_size
from .._solvers.gradient import backpropagate_samples
from .candidates import Instance

# Below this, floating point no longer holds a probability's digits.
UNDERFLOW = 1e-290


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
    if not samples.logits:  # a part that is in logits cannot see what was clipped
        for start, stop in instance.blocks():
            r = samples.batch(start, stop).values
            gradient[start:stop][(r < SMALLEST_PREDICTION) | (r >= 1)] = 0
    return Adjoint(gradient, at_zero)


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
    free = allowed & ~at_zero & (p > UNDERFLOW)
    solved = solved & free.any(axis=1)
    free[~solved] = allowed[~solved]
    if not free.all():
        instance = replace(
            instance, candidates=free.reshape(*instance.samples.shape, size)
        )
    errors = np.zeros(p.shape)
    with using(choose_backend(numpy_seconds(instance.rule, instance.code, n * size))):
        for part in instance.parts():
            if part.samples is None:
                continue
            own_p, own_counts = part.by_label(p), part.by_classifier(counts)
            columns = np.broadcast_to(part.layout.columns, own_counts.shape)
            own = np.full(own_p.shape, np.nan)
            step = max(chunk_size(part.samples.structure) // len(own.T), 1)
            for start in range(0, len(own), step):
                batch = part.samples.batch(start, min(start + step, len(own)))
                kept = np.flatnonzero(solved[part.rows[start : start + step]])
                rows, batch = start + kept, batch.take(kept)
                if (bad := (batch.w[:, 0] > 0) & ~(own_counts[rows] > 0)).any():
                    place, column = np.argwhere(bad)[0].tolist()
                    row = rows[place]
                    fault = (
                        f"is {own_counts[row, column]:g}. Every classifier that "
                        "answers needs a positive number of trials."
                    )
                    raise CellError(
                        "count", fault, part.rows[row], columns[row, column]
                    )
                if len(rows):
                    own[rows] = _delta(part.rule, batch, own_p[rows], own_counts[rows])
            part.put_by_label(errors, own)
    errors[(allowed & ~free) | ~solved[:, None]] = np.nan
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
    step = chunk_size(structure)
    for start in range(0, n * size, step):  # one row of one sample's J at a time
        sample, label = np.divmod(np.arange(start, min(start + step, n * size)), size)
        rows = Samples(structure, logits[sample], True, weights[sample])
        is_label = (label[:, None] == np.arange(size)).astype(float)
        by_logit = backpropagate_samples(rule, rows, p[sample], is_label).gradient
        errors[start : start + step] = np.linalg.norm(
            by_logit * deviation[sample], axis=1
        )
    return p * errors.reshape(n, size)

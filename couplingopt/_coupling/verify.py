"""Judging a claimed answer: its loss, and a reference from code that shares nothing."""

from typing import NamedTuple

import numpy as np

from .._base.arrays import Floats, Mask
from .._base.status import Status
from .._engine.plan import identified
from .._engine.rule import Formula, Objective
from .._jit.backend import choose_backend, using
from .arrays import Samples
from .candidates import Instance, batches
from .reference import agrees, reference_solver
from .solving import Options, solve_part

# A probability this near to 0 counts as 0.
NEGLIGIBLE = 1e-6


class Reference(NamedTuple):
    """The reference p (n, K), where its solve succeeded, and where the claim agrees."""

    probability: Floats
    solved: Mask
    agrees: Mask
    solver: str


def losses(instance: Instance, p: Floats) -> Floats:
    """Return the loss at (n, K) points; infinite for mass outside the candidates."""
    rule = instance.rule
    if not isinstance(rule, Objective):
        return np.full(len(p), np.nan)
    loss = np.zeros(len(p))
    for part in instance.parts():
        own = part.by_label(p).clip(0)
        mass = own.sum(axis=1, keepdims=True)
        if part.samples is not None and isinstance(part.rule, Objective):
            own = np.where(mass > 0, own, 1) / np.where(mass > 0, mass, own.shape[1])
            for rows, batch in batches(part.samples):
                loss[part.rows[rows]] = part.rule.loss(batch, own[rows])
        outside = p[part.rows].clip(0).sum(axis=1) - mass[:, 0]
        loss[part.rows[outside > NEGLIGIBLE]] = np.inf
    loss[np.isnan(p).any(axis=1)] = np.nan
    return loss.clip(rule.least_loss)


def reference_answer(
    instance: Instance, claimed: Floats, solver: str, atol: float
) -> Reference:
    """Solve every sample again, and compare the (n, K) claim with that."""
    if solver not in ("auto", "cvxpy", "scipy"):
        raise ValueError(
            f"verify needs an independent solver: 'auto', 'cvxpy' or 'scipy', not "
            f"{solver!r}."
        )
    code, rule, n = instance.code, instance.rule, len(claimed)
    by_definition = isinstance(rule, Formula) and solver == "auto"
    if solver == "auto" and not by_definition:
        solver = reference_solver(rule, code._structure)
    options = Options(solver)
    plan = options.plan(code, rule, must_identify=False)
    backend = choose_backend(plan.cost(n))
    reference, solved = np.zeros(claimed.shape), np.ones(n, dtype=bool)
    agreed = np.abs(np.where(instance.masks(0, n), 0, claimed)).max(axis=1) <= atol
    for part in instance.parts():
        own, samples, own_code = part.by_label(claimed), part.samples, part.layout.code
        if samples is None or own_code is None:
            part.put_by_label(reference, 1)
            agreed[part.rows] &= np.abs(own[:, 0] - 1) <= atol
            continue
        if isinstance(part.rule, Formula):
            p = _by_definition(part.rule, samples)
            solved[part.rows] = np.isfinite(p).all(axis=1)
        else:
            # Where there are several minima, descending from the claimed one too keeps
            # SciPy from settling for a worse one. A wrong claim moves, or loses.
            convex = part.rule.is_convex(samples.structure)
            start = None if convex else np.nan_to_num(own, nan=0).clip(0, 1)
            with using(backend):
                solution = solve_part(
                    options, own_code, part.rule, samples, start, also_search=True
                )
            p, solved[part.rows] = (
                solution.probability,
                solution.status < Status.MAX_ITER,
            )
        part.put_by_label(reference, p)
        for rows, batch in batches(samples):
            agreed[part.rows[rows]] &= agrees(
                part.rule, batch, own[rows], p[rows], atol
            )
    return Reference(
        reference, solved, agreed, "definition" if by_definition else solver
    )


def _by_definition(rule: Formula, samples: Samples) -> Floats:
    matrix = samples.structure.matrix
    reference = np.full((samples.size, matrix.shape[1]), np.nan)
    if rule.confounded(samples.structure):
        return reference
    for row in range(samples.size):
        batch = samples.batch(row, row + 1)
        if identified(rule, batch) is None:
            weights = batch.weights[0] / batch.weights[0].max()
            shares = rule.reference(matrix, batch.r[0], weights)
            reference[row] = shares / shares.sum()
    return reference

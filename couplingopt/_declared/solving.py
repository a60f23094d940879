"""Solving under constraints: only the labels and the samples that they touch.

Here a gap is NaN unless it is proven, which can differ from sample to sample.
"""

from typing import TYPE_CHECKING

import numpy as np

from .._base.arrays import Floats, Selection
from .._engine.batch import Batch
from .._engine.interface import Outcome, Settings, Solve
from .._engine.solvers.newton import solve_newton
from .._engine.solvers.outcome import certify
from .._engine.solvers.starts import log_starts, search
from .._engine.table import find_method
from .constrained import Constrained
from .constraints import FEASIBILITY

if TYPE_CHECKING:
    from .._engine.solvers.dispatch import Solver

_EXACT = Settings(1e-12, 1000)


def solve_constrained(
    solver: "Solver",
    solve: Solve,
    rule: Constrained,
    batch: Batch,
    log_start: Floats | None,
    settings: Settings,
    searching: bool,
) -> Outcome:
    """Solve a batch; if ``searching``, from several starts where nothing is proven."""
    reduction = rule.reduced(batch.structure)
    small, labels = reduction.batch(batch), reduction.labels
    if len(labels) == 1:
        zero, n = np.zeros(len(batch)), len(batch)
        outcome = Outcome(
            np.ones((n, 1)), zero, zero, np.zeros(n, int), np.ones(n, bool)
        )
    else:
        start = None if log_start is None else log_start.take(labels, axis=1)
        route = _Route(solver, solve, reduction.rule, settings, searching)
        outcome = route.solve(small, start)
    if not rule.forces_zeros:
        return outcome
    p = np.zeros((len(batch), batch.structure.n_labels))
    p[:, labels], outcome.probability = outcome.probability, p
    if outcome.log_shares is not None:
        logs = np.full(p.shape, -np.inf)
        logs[:, labels], outcome.log_shares = outcome.log_shares, logs
    loss = rule.loss(batch, p).real.clip(rule.least_loss)
    if outcome.history is not None:
        outcome.history[..., 0] += (loss - outcome.loss)[:, None]
    outcome.loss = loss
    return outcome


class _Route:
    """The way to the answer of a problem in which every label can be positive."""

    def __init__(
        self,
        solver: "Solver",
        solve: Solve,
        rule: Constrained,
        settings: Settings,
        searching: bool,
    ) -> None:
        self._solver, self._solve, self._rule = solver, solve, rule
        self._settings, self._searching = settings, searching

    def solve(self, batch: Batch, log_start: Floats | None) -> Outcome:
        """Keep the free rule's answer where it is allowed, and solve the rest."""
        rule, structure = self._rule, batch.structure
        is_default = self._solver.needs_routine or (
            rule.constraints.curved and self._solver.name == "cvxpy"
        )
        has_kernel = find_method(rule, structure).numpy.solve is not None
        # A reference solve must owe nothing to the kernels.
        if not (is_default and has_kernel):
            return self._bound(batch, log_start, None)
        outcome = self._free(batch, log_start)
        rest = np.flatnonzero(~rule.constraints.hold(outcome.probability))
        if rest.size:
            guess = outcome.log_shares
            if guess is None:
                guess = np.log(outcome.probability.clip(1e-300))
            start = None if log_start is None else log_start[rest]
            _put(outcome, rest, self._bound(batch.take(rest), start, guess[rest]))
        return outcome

    def _free(self, batch: Batch, log_start: Floats | None) -> Outcome:
        free = self._rule.free
        settings = self._settings if self._solver.needs_routine else _EXACT
        if free.is_convex(batch.structure):
            return solve_newton(free, batch, log_start, settings)
        if self._searching:
            outcome = search(solve_newton, log_starts, free, batch, log_start, settings)
        else:
            outcome = solve_newton(free, batch, log_start, settings)
        outcome.gap = np.full(len(batch), np.nan)
        return outcome

    def _bound(
        self, batch: Batch, log_start: Floats | None, guess: Floats | None
    ) -> Outcome:
        rule, settings = self._rule, self._settings
        start = guess if log_start is None else log_start
        if not self._searching:
            return self._feasibly(rule, batch, start, settings)
        propose = self._solver.log_starts
        if not (self._solver.needs_routine and rule.free.is_convex(batch.structure)):
            return search(self._feasibly, propose, rule, batch, start, settings)
        # Where only convex rows bind, one solve proves its answer.
        outcome = self._feasibly(rule, batch, start, settings)
        rest = np.flatnonzero(np.isnan(outcome.gap) | ~outcome.converged)
        if rest.size:
            start = None if start is None else start[rest]
            found = search(
                self._feasibly, propose, rule, batch.take(rest), start, settings
            )
            _put(outcome, rest, found)
        return outcome

    def _feasibly(
        self,
        rule: Constrained,
        batch: Batch,
        log_start: Floats | None,
        settings: Settings,
    ) -> Outcome:
        """Solve, and bring a solve that stopped outside the constraints inside."""
        outcome = self._solve(rule, batch, log_start, settings)
        is_convex = rule.is_convex(batch.structure)
        if not (is_convex or self._solver.needs_routine):
            outcome.gap = np.full(len(batch), np.nan)
        short = np.flatnonzero(~outcome.converged)
        breach = rule.constraints.violation(outcome.probability[short])
        if (outside := short[breach > FEASIBILITY]).size:
            some = batch.take(outside)
            p = rule.constraints.toward(outcome.probability[outside], 1 - 1e-9)
            loss = rule.loss(some, p).real
            gap = loss - rule.least_loss if is_convex else np.full(len(p), np.nan)
            outcome.probability[outside], outcome.loss[outside] = p, loss
            outcome.gap[outside] = certify(rule, some, loss, gap, settings.tol).gap
            if outcome.log_shares is not None:
                outcome.log_shares[outside] = np.log(p)
        return outcome


def _put(outcome: Outcome, rows: Selection, part: Outcome) -> None:
    """Replace some samples' answers."""
    if outcome.history is not None and part.history is not None:
        length = max(outcome.history.shape[1], part.history.shape[1])
        for each in (outcome, part):
            assert each.history is not None
            missing = (0, 0), (0, length - each.history.shape[1]), (0, 0)
            each.history = np.pad(each.history, missing, constant_values=np.nan)
    if outcome.log_shares is not None and part.log_shares is None:
        part.log_shares = np.log(part.probability)
    # Two of a routine's arrays may be one and the same.
    for name, whole in vars(outcome).items():
        if whole is not None:
            setattr(outcome, name, whole := whole.copy())
            whole[rows] = getattr(part, name)

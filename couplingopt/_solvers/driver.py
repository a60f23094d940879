"""From a whole problem to its solution, one batch at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats
from .._base.blocks import count_threads, for_each_chunk
from .._base.status import Status
from .._codes.code import Code
from .._rules import resolve_rule
from .._rules.base import Formula, Rule
from .._rules.batch import Batch
from .chunks import Rows, Samples, chunk_size, identified
from .dispatch import Solve, Solver, check_rule, choose_solver, make_settings
from .outcome import Outcome, Settings, Solution
from .scipy import reference_log_starts
from .starts import best_of, count_starts, log_starts


@dataclass(frozen=True)
class Plan:
    """A rule, a code and a solver that have been found to suit each other."""

    code: Code
    rule: Rule
    solver: Solver
    settings: Settings
    n_threads: int

    @property
    def success(self) -> Status:
        """The status of a sample that converged."""
        if isinstance(self.rule, Formula):
            return Status.CLOSED_FORM
        convex = self.rule.is_convex(self.code._structure)
        return Status.OPTIMAL if convex else Status.LOCAL


def make_plan(
    code: Code,
    rule: Any,
    solver: Any = "auto",
    tol: Any = None,
    max_iter: Any = None,
    history: bool = False,
    n_jobs: Any = None,
) -> Plan:
    """Check everything that does not depend on the predictions' values."""
    rule = resolve_rule(rule)
    chosen = choose_solver(solver, rule, code._structure)
    check_rule(rule, code._structure, code.labels)
    settings = make_settings(chosen, tol, max_iter, history)
    n_threads = count_threads(n_jobs)
    return Plan(code, rule, chosen, settings, n_threads if chosen.uses_threads else 1)


def solve_arrays(
    values: NDArray[Any],
    code: Code,
    rule: Any,
    *,
    weights: Any = None,
    logits: bool = False,
    solver: str = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    n_jobs: int | None = None,
) -> Solution:
    """Couple an (n, M) array, without labels or warnings."""
    plan = make_plan(code, rule, solver, tol, max_iter, n_jobs=n_jobs)
    if values.shape[-1] != code.n_classifiers:
        raise ValueError(
            f"There are {values.shape[-1]} columns, not {code.n_classifiers}."
        )
    return run_plan(plan, Samples(code._structure, values, logits, weights))


def run_plan(
    plan: Plan, samples: Samples, start: Floats | None = None, also_search: bool = False
) -> Solution:
    """Solve every sample. With ``also_search``, ``start`` joins the usual starts."""
    n, structure = samples.size, samples.structure
    solution = Solution(
        np.empty((n, structure.n_labels)),
        np.empty(n),
        np.empty(n),
        np.empty(n, dtype=np.int32),
        np.empty(n, dtype=np.int8),
    )
    solve, histories = plan.solver.make(), []
    starts = None if start is None else Rows(start, samples.shape)
    searching = plan.success == Status.LOCAL and (start is None or also_search)

    def work(first: int, stop: int) -> None:
        batch, rows = samples.batch(first, stop), slice(first, stop)
        log_start = (
            None if starts is None else _log_start(starts.read(first, stop), batch)
        )
        where: Any = rows
        if (known := identified(plan.rule, batch)) is not None:
            for array in (solution.probability, solution.loss, solution.gap):
                array[rows] = np.nan
            solution.n_iter[rows], solution.status[rows] = 0, Status.UNIDENTIFIED
            batch, where = batch.take(known), first + np.flatnonzero(known)
            log_start = None if log_start is None else log_start[known]
        if not len(batch):
            return
        if searching:
            outcome = _search(plan, solve, batch, log_start)
        else:
            outcome = solve(plan.rule, batch, log_start, plan.settings)
        _store(outcome, plan.success, solution, where)
        if outcome.history is not None:
            histories.append((where, outcome.history))

    copies = count_starts(structure.n_labels) if searching else 1
    for_each_chunk(work, n, chunk_size(structure, copies), plan.n_threads)
    if plan.settings.history:
        length = max((history.shape[1] for _, history in histories), default=1)
        solution.history = np.full((n, length, 2), np.nan)
        for where, history in histories:
            solution.history[where, : history.shape[1]] = history
        if plan.success == Status.LOCAL:
            solution.history[..., 1] = np.nan
    return solution


def _log_start(start: Floats, batch: Batch) -> Floats:
    # An earlier result may hold zeros, or NaN for an unidentified sample.
    usable = np.where(np.isnan(start).any(axis=1, keepdims=True), 1, start)
    logs = np.log(np.where(usable > 0, usable, 1e-16))
    return np.broadcast_to(logs, (len(batch), start.shape[1]))


def _search(plan: Plan, solve: Solve, batch: Batch, extra: Floats | None) -> Outcome:
    propose = reference_log_starts if plan.solver.name == "scipy" else log_starts
    starts = propose(batch, plan.rule.pseudocount)
    if extra is not None:
        starts = np.concatenate([extra[:, None], starts], axis=1)
    return best_of(
        lambda copies, start: solve(plan.rule, copies, start, plan.settings),
        batch,
        starts,
    )


def _store(outcome: Outcome, success: Status, solution: Solution, where: Any) -> None:
    solution.probability[where] = outcome.probability
    solution.loss[where], solution.n_iter[where] = outcome.loss, outcome.n_iter
    # A KKT residual proves nothing about the loss, so it is not reported as a gap.
    solution.gap[where] = outcome.gap if success == Status.OPTIMAL else np.nan
    solution.status[where] = np.where(
        outcome.converged, int(success), int(Status.MAX_ITER)
    )

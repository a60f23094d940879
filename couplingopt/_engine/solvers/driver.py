"""From a whole problem to its solution, one batch at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax

from ..._base.arrays import Floats, Selection
from ..._base.runner import count_threads, for_each_block
from ..._base.status import Status
from ..._codes.code import Code
from ..._codes.structure import Structure
from ..._declared.constrained import Constrained
from ..._declared.solving import solve_constrained
from ..._declared.stated import state_rule
from ..._jit.backend import Backend, choose_backend, using
from ..batch import Batch
from ..chunks import Rows, Samples, chunk_size, identified
from ..interface import Outcome, Settings, Solve
from ..rules import RuleLike
from ..rules.abilities import Ability
from ..rules.base import Rule
from ..table import find_method
from .dispatch import Solver, check_rule, choose_solver, is_declared, make_settings
from .outcome import Solution, certify
from .scaling import Part, moderated, normalised
from .starts import count_starts, search


class Plan(NamedTuple):
    """A rule, a code and a solver that have been found to suit each other."""

    code: Code
    rule: Rule
    solver: Solver
    settings: Settings
    n_threads: int
    success: Status  # the status of a sample that converged
    backend: Backend | None = None  # None: chosen from the samples that it is run on

    def for_samples(self, n_samples: int) -> "Plan":
        """Fix the back end for this many samples, however they are then cut up."""
        return self._replace(backend=self._backend_for(n_samples))

    def _backend_for(self, n_samples: int) -> Backend:
        return self.backend or choose_backend(
            _numpy_seconds(self.rule, self.code._structure, n_samples)
        )


def numpy_seconds(rule: RuleLike, code: Code, n_samples: int) -> float:
    """Estimate the NumPy time that the kernels could save, for ``choose_backend``."""
    return _numpy_seconds(state_rule(rule, code), code._structure, n_samples)


def _numpy_seconds(rule: Rule, structure: Structure, n_samples: int) -> float:
    if n_samples <= 1:
        return 0.0
    # A start far from the optimum takes about three times the iterations.
    copies = 1 if rule.is_convex(structure) else 3 * count_starts(structure.n_labels)
    return copies * find_method(rule, structure).numpy_seconds(structure, n_samples)


def make_plan(
    code: Code,
    rule: RuleLike,
    solver: str = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    history: bool = False,
    n_jobs: int | None = None,
    *,
    must_identify: bool = True,
) -> Plan:
    """Check everything that does not depend on the predictions' values."""
    rule, structure = state_rule(rule, code), code._structure
    chosen = choose_solver(solver, rule, structure)
    check_rule(rule, structure, code.labels, must_identify)
    settings = make_settings(chosen, tol, max_iter, history)
    n_threads = count_threads(n_jobs)
    if Ability.CLOSED_FORM in chosen.needs:
        success = Status.CLOSED_FORM
    else:
        success = Status.OPTIMAL if rule.is_convex(structure) else Status.LOCAL
    n_threads = 1 if chosen.is_reference else n_threads
    return Plan(code, rule, chosen, settings, n_threads, success)


def solve_arrays(
    values: NDArray[np.number],
    code: Code,
    rule: RuleLike,
    *,
    weights: ArrayLike | None = None,
    logits: bool = False,
    solver: str = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    n_jobs: int | None = None,
    logs: bool = False,
) -> Solution:
    """Couple an (n, M) array, without labels or warnings."""
    plan = make_plan(code, rule, solver, tol, max_iter, n_jobs=n_jobs)
    if values.shape[-1] != code.n_classifiers:
        raise ValueError(
            f"There are {values.shape[-1]} columns, not {code.n_classifiers}."
        )
    return run_plan(plan, Samples(code._structure, values, logits, weights), logs=logs)


def run_plan(
    plan: Plan,
    samples: Samples,
    start: Floats | None = None,
    also_search: bool = False,
    *,
    logs: bool = False,
) -> Solution:
    """Solve every sample.

    With ``also_search``, ``start`` joins the usual starts. With ``logs``, the solution
    has ``log_probability``.
    """
    n, structure = samples.size, samples.structure
    solution = Solution(
        np.empty((n, structure.n_labels)),
        np.empty(n),
        np.empty(n),
        np.empty(n, dtype=np.int32),
        np.empty(n, dtype=np.int8),
        log_probability=np.full((n, structure.n_labels), np.nan) if logs else None,
    )
    solve, histories = plan.solver.make(), []
    starts = None if start is None else Rows(start, samples.shape)
    searching = plan.success == Status.LOCAL and (start is None or also_search)
    by_tangents = plan.solver.is_reference and is_declared(plan.rule)

    def work(first: int, stop: int) -> None:
        batch, block = samples.batch(first, stop), slice(first, stop)
        log_start = (
            None if starts is None else _log_start(starts.read(first, stop), batch)
        )
        places: Selection = block
        if (known := identified(plan.rule, batch)) is not None:
            for array in (solution.probability, solution.loss, solution.gap):
                array[block] = np.nan
            solution.n_iter[block], solution.status[block] = 0, Status.UNIDENTIFIED
            if not known.any():
                return
            batch, places = batch.take(known), first + np.flatnonzero(known)
            log_start = None if log_start is None else log_start[known]
        for part in (normalised if by_tangents else moderated)(plan.rule, batch):
            own_start = None if log_start is None else log_start[part.rows]
            outcome = _solve_part(plan, solve, part, own_start, searching)
            where = places if part.batch is batch else np.r_[places][part.rows]
            _store(plan, part, outcome, solution, where)
            if outcome.history is not None:
                histories.append((where, _unscaled(outcome.history, part)))

    copies = count_starts(structure.n_labels) if searching else 1
    with using(plan._backend_for(n)):
        for_each_block(work, n, chunk_size(structure, copies), plan.n_threads)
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


def _solve_part(
    plan: Plan, solve: Solve, part: Part, log_start: Floats | None, searching: bool
) -> Outcome:
    """Solve some samples. The gap is NaN where none is proven."""
    rule, task = part.rule, (part.batch, log_start, plan.settings)
    if isinstance(rule, Constrained):
        return solve_constrained(plan.solver, solve, rule, *task, searching)
    if searching:
        outcome = search(solve, plan.solver.log_starts, rule, *task)
    else:
        outcome = solve(rule, *task)
    if plan.success == Status.LOCAL:
        # A KKT residual proves nothing about the loss, so it is not reported as a gap.
        outcome.gap = np.full(len(part.batch), np.nan)
    return outcome


def _unscaled(figure: Floats, part: Part) -> Floats:
    """Return a loss or a gap in the units of the weights as they were given."""
    if not part.exponent:
        return figure
    with np.errstate(over="ignore"):
        return np.ldexp(figure, part.exponent)


def _store(
    plan: Plan, part: Part, outcome: Outcome, solution: Solution, where: Selection
) -> None:
    gap, rule, loss = outcome.gap, part.rule, outcome.loss
    success: NDArray[np.integer] | int = int(plan.success)
    if plan.success != Status.CLOSED_FORM:
        success = np.where(np.isnan(gap), int(Status.LOCAL), int(Status.OPTIMAL))
    status = np.where(outcome.converged, success, int(Status.MAX_ITER))
    if plan.success == Status.LOCAL and rule.is_nonnegative:
        own = certify(rule, part.batch, loss, loss, plan.settings.tol)
        gap = np.where(own.converged, np.fmin(gap, own.gap), gap)
        status[own.converged] = Status.OPTIMAL
    solution.probability[where] = outcome.probability
    solution.loss[where] = _unscaled(outcome.loss, part)
    solution.gap[where] = _unscaled(gap, part)
    solution.n_iter[where], solution.status[where] = outcome.n_iter, status
    if solution.log_probability is not None:
        with np.errstate(divide="ignore"):
            solution.log_probability[where] = (
                np.log(outcome.probability)
                if outcome.log_shares is None
                else log_softmax(outcome.log_shares, axis=1)
            )

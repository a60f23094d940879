"""Solving a problem's parts, and what to warn of afterwards."""

import warnings
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.arrays import Floats, Indices
from .._base.messages import listing
from .._base.runner import count_threads
from .._base.status import Status
from .._codes.code import Code
from .._codes.names import Label
from .._engine.plan import Plan, Unidentified
from .._engine.rule import Objective, Rule
from .._engine.solution import Solution
from ..exceptions import ConvergenceWarning, IdentificationWarning
from .arrays import Samples, plan_for, run_plan
from .candidates import Instance, batches, data_decide


class Options(NamedTuple):
    """How the user asked for a problem to be solved."""

    solver: str = "auto"
    tol: float | None = None
    max_iter: int | None = None
    history: bool = False
    n_jobs: int | None = None

    def plan(self, code: Code, rule: Rule, must_identify: bool = True) -> Plan:
        """Check these options against a code and a rule."""
        plan = plan_for(code, rule, *self[:4], must_identify=must_identify)
        count_threads(self.n_jobs)
        return plan


@dataclass
class Guesses:
    """The samples in which only a pseudocount decides some labels."""

    count: int = 0
    first: int = -1
    labels: list[int] = field(default_factory=list)  # those labels, in the first

    def look(
        self,
        rule: Rule,
        samples: Samples,
        status: NDArray[np.int8],
        rows: Indices | range,
        labels: Indices,
    ) -> None:
        """Count such samples. ``rows`` and ``labels`` place them in the whole."""
        structure = samples.structure
        if not rule.prior(structure.n_labels).any():
            return
        for block, batch in batches(samples):
            solved = status[block] != Status.UNIDENTIFIED
            guessed = np.flatnonzero(solved & ~data_decide(batch, rule.constraints))
            place = block.start + guessed.min(initial=len(batch))
            if len(guessed) and (not self.count or rows[place] < self.first):
                groups = structure.left_open(batch.w[guessed[0], 0] > 0)
                if rule.constraints is not None:
                    possible = rule.constraints.linear.support
                    groups = [[j for j in group if j in possible] for group in groups]
                if len(groups) > 1:
                    groups.remove(max(groups, key=len))
                own = labels[min(place, len(labels) - 1)]
                self.first = int(rows[place])
                self.labels = sorted(int(own[j]) for group in groups for j in group)
            self.count += len(guessed)

    def warn(
        self, size: int, sample: str, labels: list[Label], cure: str, level: int
    ) -> None:
        """Warn, given the names of the first such sample and of its labels."""
        warnings.warn(
            f"In {self.count} of {size} samples, only the pseudocount decides some "
            f"labels' probabilities: at {sample}, the predictions leave the share of "
            f"{listing(labels)} open. {cure}",
            IdentificationWarning,
            stacklevel=level + 1,
        )


CANDIDATES_CURE = "If a label cannot occur there, rule it out with candidates=."


def store_figures(whole: Solution, rows: Indices, own: Solution) -> None:
    """Copy what a solution holds for each sample, but not for each label."""
    whole.loss[rows], whole.gap[rows] = own.loss, own.gap
    whole.n_iter[rows], whole.status[rows] = own.n_iter, own.status


def solve_part(
    options: Options,
    code: Code,
    rule: Rule,
    samples: Samples,
    start: Floats | None = None,
    *,
    also_search: bool = False,
    logs: bool = False,
) -> Solution:
    """Solve samples on a code of their own."""
    try:
        own = options.plan(code, rule)
    except Unidentified:
        return Solution.unsolved(samples.size, code.n_labels, logs=logs)
    start = None if start is None else start.reshape(*samples.shape, code.n_labels)
    return run_plan(own, samples, start, also_search, n_jobs=options.n_jobs, logs=logs)


def solve(
    instance: Instance, plan: Plan, options: Options, start: Floats | None
) -> tuple[Solution, Guesses]:
    """Solve every sample. ``start`` broadcasts against them."""
    samples, size, guesses = instance.samples, instance.code.n_labels, Guesses()
    if instance.candidates is None:
        solution = run_plan(plan, samples, start, n_jobs=options.n_jobs)
        every_row, labels = range(samples.size), np.arange(size)[None]
        guesses.look(instance.rule, samples, solution.status, every_row, labels)
        return solution, guesses
    if start is not None:
        start = np.broadcast_to(start, (*samples.shape, size)).reshape(-1, size)
    solution, histories = Solution.unsolved(samples.size, size), []
    solution.probability[:] = 0
    for part in instance.parts():
        code, labels = part.layout.code, part.layout.labels
        if code is None or part.samples is None:
            own = _certain(len(part.rows), part.rule, options.history)
        else:
            own_start = None if start is None else part.by_label(start)
            own = solve_part(options, code, part.rule, part.samples, own_start)
            guesses.look(part.rule, part.samples, own.status, part.rows, labels)
        part.put_by_label(solution.probability, own.probability)
        store_figures(solution, part.rows, own)
        if own.history is not None:
            histories.append((part.rows, own.history))
    if options.history:
        length = max((history.shape[1] for _, history in histories), default=1)
        solution.history = np.full((samples.size, length, 2), np.nan)
        for rows, history in histories:
            solution.history[rows, : history.shape[1]] = history
    return solution, guesses


def _certain(n_samples: int, rule: Rule, history: bool) -> Solution:
    """Return the solution of samples that have one candidate."""
    solution = Solution.unsolved(n_samples, 1)
    solution.probability[:], solution.status[:] = 1, Status.CLOSED_FORM
    if isinstance(rule, Objective):
        solution.loss[:], solution.gap[:], solution.status[:] = 0, 0, Status.OPTIMAL
    if history:
        solution.history = np.stack([solution.loss, solution.gap], axis=1)[:, None]
    return solution


def warn_if_unconverged(status: NDArray[np.int8], plan: Plan, stacklevel: int) -> None:
    """Give one warning for all the samples that stopped short."""
    if count := np.count_nonzero(status == np.int8(Status.MAX_ITER)):
        is_default = plan.solver.name == plan.rule.default_solver(plan.structure)
        faster = "" if is_default else ", or use solver='auto'"
        warnings.warn(
            f"{count} of {status.size} samples did not reach tol={plan.settings.tol:g} "
            f"with solver={plan.solver.name!r} and max_iter={plan.settings.max_iter}; "
            f"their status is MAX_ITER. Raise max_iter or tol{faster}.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )

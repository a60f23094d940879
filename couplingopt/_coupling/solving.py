"""Solving a problem in plain arrays, now or lazily, and what to warn of afterwards.

Classifiers and training loops come in by :func:`solve_logits`, which never warns, and
xarray is not loaded. The work runs on the active back end, which the caller chooses
from :func:`coupling_cost`.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any

import numpy as np

from .._base.arrays import Floats, Mask, Numbers, row_of_ones
from .._base.messages import listing, warn, worded
from .._base.runner import count_threads
from .._base.status import Status
from .._codes.code import Code
from .._codes.names import Label
from .._declared.constrained import Constrained, constraints_of
from .._declared.constraints import Constraints
from .._declared.stated import RuleLike, state_rule
from .._engine.batch import Batch, batch_size
from .._engine.choices import RULES, Unidentified
from .._engine.plan import Plan, identified, make_plan
from .._engine.rule import Objective
from .._engine.solver import Solution
from .._jit.backend import Backend, active_backend, using
from ..exceptions import ConvergenceWarning, IdentificationWarning
from .plain_problem import DEFAULTS, Problem, SolveOptions


def plan_for(code: Code, rule: RuleLike) -> Plan:
    """Return the default plan, or refuse a rule that does not suit the code."""
    return make_plan(state_rule(rule, code), code._structure, code.labels)


def coupling_cost(rule: RuleLike, code: Code, n_samples: int) -> float:
    """Return the cost of solving this many samples, for ``choose_backend``."""
    return Plan(state_rule(rule, code), code._structure).cost(n_samples)


def solve_logits(
    logits: Floats,
    code: Code,
    rule: RuleLike,
    *,
    weights: Floats | None = None,
    solver: str = "auto",
    n_jobs: int | None = None,
    logs: bool = False,
) -> Solution:
    """Couple the logits. With ``logs``, the solution's ``log_shares`` hold log p."""
    if logits.shape[-1] != code.n_classifiers:
        raise ValueError(
            f"There are {logits.shape[-1]} columns, not {code.n_classifiers}."
        )
    problem = Problem(logits, code, state_rule(rule, code), True, weights)
    return _run(problem, SolveOptions(solver, n_jobs=n_jobs), logs=logs)


def direct_probability(logits: Floats, code: Code, rule: RuleLike) -> Floats | None:
    """Return exactly the p of :func:`solve_logits`, in a third of its time for one row.

    This skips the certificate, so it serves only a direct solve, which cannot stop
    short. Where it does not apply, it returns None.
    """
    structure = code._structure
    if (
        logits.shape[1:] != (structure.n_classifiers,)
        or logits.dtype != np.float64
        or not 0 < len(logits) <= batch_size(structure)
        or active_backend() != "numpy"
        or math.isnan(np.minimum.reduce(logits, axis=None))
    ):
        return None
    batch = Batch(structure, logits, True, row_of_ones(structure.n_classifiers), True)
    return Plan(state_rule(rule, code), structure).direct_probability(batch)


def _run(
    problem: Problem,
    options: SolveOptions,
    start: Floats | None = None,
    logs: bool = False,
) -> Solution:
    """Solve a problem that has no candidates, a batch at a time."""
    plan = problem.plan(options)
    size = plan.batch_size(search=start is None)
    if 0 < problem.size <= size and start is None and not logs:
        return plan.solve(problem.batch(slice(0, problem.size)))
    shape, lock = (problem.size, problem.code.n_labels), Lock()
    solution = Solution.unsolved(*shape, history=options.history, logs=logs)

    def work(rows: slice, batch: Batch) -> None:
        own = plan.solve(batch, None if start is None else problem.read(start, rows))
        if logs:
            own.log_shares = own.log_probability
        with lock:
            solution.put(rows, own)

    n_threads = 1 if plan.solver.is_reference else count_threads(options.n_jobs)
    problem.for_each_batch(work, size, n_threads)
    return solution


def solve(
    problem: Problem,
    options: SolveOptions = DEFAULTS,
    start: Floats | None = None,
    logs: bool = False,
) -> tuple[Solution, Mask]:
    """Solve every sample, and tell in which only the pseudocount decides some label.

    ``start`` broadcasts against the samples. With ``logs``, which excludes candidates,
    the solution's ``log_shares`` hold log p.
    """
    if problem.candidates is None:
        solution = _run(problem, options, start, logs)
        return solution, _left_to_prior(problem, solution)
    assert not logs
    size, by_prior = problem.code.n_labels, np.zeros(problem.size, dtype=bool)
    if start is not None:
        start = np.broadcast_to(start, (*problem.shape, size)).reshape(-1, size)
    solution = Solution.unsolved(problem.size, size, history=options.history)
    for place, part in problem.parts():
        own_start = None if start is None else place.by_label(start)
        try:
            if part.code.n_labels == 1:
                own = _certain(part)
            else:
                own, by_prior[place.rows] = solve(part, options, own_start)
        except Unidentified:
            own = Solution.unsolved(part.size, part.code.n_labels)
        p = np.zeros((part.size, size))
        np.put_along_axis(p, place.labels, own.probability, axis=1)
        solution.put(place.rows, replace(own, probability=p))
    return solution, by_prior


def _certain(problem: Problem) -> Solution:
    """Return the solution of samples that have one label."""
    solution = Solution.unsolved(problem.size, 1)
    solution.probability[:], solution.status[:] = 1, Status.CLOSED_FORM
    if isinstance(problem.rule, Objective):
        solution.loss[:], solution.gap[:], solution.status[:] = 0, 0, Status.OPTIMAL
    solution.history = np.stack([solution.loss, solution.gap], axis=1)[:, None]
    return solution


def solve_lazily(
    problem: Problem,
    options: SolveOptions,
    start: Floats | None,
    backend: Backend,
    dims: tuple[Hashable, ...],
) -> Solution:
    """Return a solution of dask arrays, shaped and chunked as the samples are."""
    import dask.array as da

    predictions = da.asarray(problem.predictions).rechunk({len(dims): -1})
    sample_chunks, size = predictions.chunks[:-1], problem.code.n_labels

    def alongside(array: Numbers | None) -> Numbers | None:
        """Chunk per-sample numbers as the samples are; one shared row needs nothing."""
        if array is None or math.prod(array.shape[:-1]) == 1:
            return array if array is None else np.asarray(array).flatten()
        shape = (*problem.shape, array.shape[-1])
        return da.broadcast_to(da.asarray(array), shape).rechunk((*sample_chunks, -1))

    pose = partial(Problem, code=problem.code, rule=problem.rule, logits=problem.logits)

    def solve_chunk(
        *arrays: Any, block_info: Mapping[int, Mapping[str, Any]]
    ) -> Floats:
        chunk = pose(arrays[0], weights=arrays[1], candidates=arrays[2])

        def name_sample(row: int) -> str:
            corner = [low for low, _ in block_info[0]["array-location"][:-1]]
            position = np.add(np.unravel_index(row, chunk.shape), corner)
            place = ", ".join(f"{d} {i}" for d, i in zip(dims, position, strict=True))
            return f"position {place}"

        with chunk.naming_cells(name_sample), using(backend):
            own, by_prior = solve(chunk, options, start=arrays[3])
        warn_if_left_to_prior(by_prior, chunk.sample, name_sample)
        figures = own.probability, own.loss, own.gap, own.n_iter, own.status
        return (
            np.column_stack(figures)
            .astype(float, copy=False)
            .reshape(*chunk.shape, size + 4)
        )

    # One array holds p and the four figures, so that each chunk is solved once.
    packed = da.map_blocks(
        solve_chunk,
        predictions,
        alongside(problem.weights),
        alongside(problem.candidates),
        alongside(start),
        chunks=(*sample_chunks, (size + 4,)),
        meta=np.empty((0,) * predictions.ndim),
    )
    loss, gap, n_iter, status = (packed[..., size + i] for i in range(4))
    return Solution(
        packed[..., :size], loss, gap, n_iter.astype(np.int32), status.astype(np.int8)
    )


def warn_if_unconverged(solution: Solution, plan: Plan) -> None:
    """Give one warning for all the samples that stopped short."""
    status = solution.status
    if count := np.count_nonzero(status == np.int8(Status.MAX_ITER)):
        is_default = plan.solver.name == plan.rule.default_solver(plan.structure)
        faster = "" if is_default else ", or use solver='auto'"
        warn(
            f"{count} of {status.size} samples did not reach tol={plan.settings.tol:g} "
            f"with solver={plan.solver.name!r} and max_iter={plan.settings.max_iter}; "
            f"their status is MAX_ITER. Raise max_iter or tol{faster}.",
            ConvergenceWarning,
        )


def warn_if_left_to_prior(
    by_prior: Mask,
    sample: Callable[[int], Problem],
    name_sample: Callable[[int], str],
    cure: str | None = None,
) -> None:
    """Give one warning for all the samples in which only the pseudocount decides.

    The two functions return a sample's own problem, and its name.
    """
    if count := np.count_nonzero(by_prior):
        cure = cure or worded(
            python="If a label cannot occur there, rule it out with candidates=.",
            command="",
        )
        first = int(by_prior.argmax())
        own = sample(first)
        prior = "pseudocount" if own.rule.pseudocount else "penalty"
        warn(
            f"In {count} of {by_prior.size} samples, only the {prior} decides some "
            f"labels' probabilities: at {name_sample(first)}, the predictions leave "
            f"the share of {listing(_open_labels(own))} open. {cure}",
            IdentificationWarning,
        )


def identified_without_prior(
    batch: Batch, constraints: Constraints | None = None
) -> Mask:
    """Tell in which samples the predictions alone would determine p.

    They need not speak of a label that the constraints force to zero.
    """
    plain = RULES["kl"]
    assert isinstance(plain, Objective)
    rule = plain if constraints is None else Constrained(plain, constraints)
    known = False if rule.confounded(batch.structure) else identified(rule, batch)
    return np.broadcast_to(True if known is None else known, len(batch))


def _left_to_prior(problem: Problem, solution: Solution) -> Mask:
    rule = problem.rule
    if not problem.size or not (rule.has_full_prior or rule.pseudocount):
        return np.zeros(problem.size, dtype=bool)
    decide = partial(identified_without_prior, constraints=constraints_of(rule))
    is_solved = solution.status != np.int8(Status.UNIDENTIFIED)
    return is_solved & ~problem.map_batches(decide)


def _open_labels(sample: Problem) -> list[Label]:
    """Return the labels whose shares one sample's predictions leave open."""
    ((place, part),) = sample.parts()
    answered = part.batch(slice(0, 1)).weights[0] > 0
    groups = [
        np.intersect1d(group, part.support)
        for group in part.code._structure.left_open(answered)
    ]
    if len(groups) > 1:  # the others are open against the largest
        del groups[np.argmax([len(group) for group in groups])]
    places = sorted(place.labels[0, j] for group in groups for j in group)
    return [sample.code.labels[j] for j in places]

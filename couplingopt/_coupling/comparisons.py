"""Coupling a long table of comparisons, in which every query has its own labels."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from .._base.arrays import Floats, Indices, Mask
from .._base.containers import Data
from .._base.coordinates import index_coords, storable
from .._base.messages import listing, option, worded
from .._base.runner import count_threads
from .._base.status import Status
from .._codes.code import Code
from .._codes.names import Label
from .._declared.stated import RuleArgument, state_rule
from .._engine.choices import Unidentified
from .._engine.divergence import AlphaDivergence, Divergence
from .._engine.plan import Plan
from .._engine.rule import Rule
from .._engine.solver import Solution
from .._jit.backend import choose_backend, using
from .candidates import equal_groups, pieces, places_among_equals, repeated_pairs
from .long_table import Comparisons, read_comparisons
from .plain_problem import Problem, SolveOptions, check_options
from .position_bias import (
    BiasedFit,
    guess_bias,
    read_bias,
    warn_if_biased,
    warn_if_hard,
)
from .results import Variables, solution_dataset
from .solving import (
    coupling_cost,
    plan_for,
    solve,
    warn_if_left_to_prior,
    warn_if_unconverged,
)

# Empty slots in a result, at 24 bytes each.
_MOST_PADDING = 50 * 10**6


def couple_comparisons(
    table: Data,
    *,
    a: Hashable,
    b: Hashable,
    probability: Hashable,
    by: Hashable | Sequence[Hashable] | None = None,
    weight: Hashable | None = None,
    rule: RuleArgument = "kl",
    logits: bool = False,
    position_bias: bool | float = False,
    solver: str = "auto",
    tol: float | None = None,
    max_iter: int | None = None,
    n_jobs: int | None = None,
) -> xr.Dataset:
    """Rank each query's labels from a long table of pairwise probabilities.

    Each row is one classifier, as in :func:`couple`, and a query's labels are those
    that its rows mention. Pairs may be missing, repeated, or given in both orders.

    Parameters
    ----------
    table : frame
        Of pandas, polars, pyarrow or dask; or a dict of columns, or a list of rows.
    a, b, probability : column names
        A row says that ``a`` beats ``b`` with ``probability``. NaN abstains.
    by : column name or list of them, optional
        The query. By default all the rows make one.
    weight : column name, optional
        Each row's weight.
    rule : str, AlphaDivergence or ConvexRule, default "kl"
        Any rule for pairs. ``"pkpd"`` takes the mean of a pair's rows. A
        pseudocount for each label must be a dict.
    position_bias : bool or float, default False
        A judge adds h to the log-odds of ``a``, which it saw first. True estimates one
        h for all queries, and a number fixes it. ``"kl"`` fits σ(log p_a − log p_b + h)
        to the rows, by Newton's method. Any other rule takes the h of ``"kl"``, and
        couples each row's log-odds less h. From verdicts of 0 and 1 with few rows to
        a label, maximum likelihood overstates h, as it does the strengths.
    logits, solver, tol, max_iter, n_jobs
        As for :func:`couple`.

    Returns
    -------
    xarray.Dataset
        One ``sample`` for each query, in order of appearance. ``label``,
        ``probability`` and ``log_probability`` run along ``slot``, best first. Past a
        query's ``n_labels``, they are padded with NaN, or a text label with ``""``.
        The other variables are those of :func:`couple`. A query whose rows do not link
        all its labels is ``UNIDENTIFIED``, unless the rule has a pseudocount.
        ``position_bias`` holds h, if that was estimated or fixed.

    Raises
    ------
    ValueError
        If the queries differ so much in size that over 50 million slots are padding.
        If the rows cannot tell the position bias from the strengths, or if verdicts
        of 0 and 1 leave it no finite estimate.

    Warns
    -----
    IdentificationWarning
        If only the pseudocount links some query's labels.
    UserWarning
        If pairs come in both orders, ``a`` wins nearly all, and no bias is allowed for.

    Examples
    --------
    >>> import couplingopt as co
    >>> table = {"x": ["ash", "elm"], "y": ["elm", "oak"], "p": [0.25, 0.6]}
    >>> result = co.couple_comparisons(table, a="x", b="y", probability="p")
    >>> result.label.values.tolist(), result.probability.values.round(3).tolist()
    ([['elm', 'oak', 'ash']], [[0.5, 0.333, 0.167]])
    """
    rows = read_comparisons(table, a, b, probability, by, weight, logits)
    options = SolveOptions(solver, tol, max_iter, n_jobs)
    return solve_comparisons(rows, rule, position_bias, options)


def solve_comparisons(
    rows: Comparisons,
    rule: RuleArgument,
    position_bias: bool | float,
    options: SolveOptions,
    padded: bool = True,
) -> xr.Dataset:
    """Couple each query. Unless ``padded``, all their labels share one axis."""
    typical = repeated_pairs(3, 1)
    stated = _rule_for_any_labels(rule, typical)
    check_options(stated, True, rows.weights is not None)
    plan = Problem(np.empty((0, 3)), typical, stated).plan(options)
    count_threads(options.n_jobs)
    if padded:
        _check_padding(rows)
    with using(choose_backend(_table_cost(rows, stated))):
        if position_bias is False or position_bias is np.False_:
            warn_if_biased(rows)
            answer = _solve_queries(rows, rule, options)
        else:
            bias = read_bias(position_bias)
            answer = _solve_biased(rows, bias, rule, plan, options)
    warn_if_unconverged(answer.solution, plan)
    cure = "Add rows that compare them with the others."
    problem = partial(rows.problem, stated)
    warn_if_left_to_prior(answer.by_prior, problem, rows.describe, cure)
    return solution_dataset(
        _variables(rows, answer, padded),
        xr.Coordinates({"rule": stated.name}),
        answer.solution,
        plan.solver.name,
        plan.settings,
        ("sample",),
        index_coords(rows.queries),
    )


class _Answer(NamedTuple):
    """How each query's solve went, and its labels' shares, query after query."""

    solution: Solution
    by_prior: Mask  # where only the pseudocount decides
    probability: Floats
    log_probability: Floats
    position_bias: float | None = None


def _check_padding(rows: Comparisons) -> None:
    largest = int(rows.sizes.max(initial=0))
    if (padding := largest * len(rows.sizes) - len(rows.labels)) > _MOST_PADDING:
        cure = worded(
            python="Couple the large queries in a call of their own.",
            command="Write .csv, which needs no padding.",
        )
        raise ValueError(
            f"Padding every query to the {largest:,} labels of "
            f"{rows.describe(int(rows.sizes.argmax()))} takes {padding:,} slots, over "
            f"the limit of {_MOST_PADDING:,}. {cure}"
        )


def _table_cost(rows: Comparisons, rule: Rule) -> float:
    """Return the cost of all queries; one of over 64 labels counts as several."""
    sizes, counts = np.unique(rows.sizes, return_counts=True)
    return sum(
        coupling_cost(rule, repeated_pairs(min(size, 64), 1), count * -(-size // 64))
        for size, count in zip(sizes.tolist(), counts.tolist(), strict=True)
    )


def _solve_queries(
    rows: Comparisons, rule: RuleArgument, options: SolveOptions
) -> _Answer:
    stated = _rule_for_any_labels(rule, repeated_pairs(3, 1))
    if stated.needs(repeated_pairs(3, 2)._structure):  # each pair once
        rows = rows.merged()
    solution = Solution.unsolved(len(rows.sizes), 0)
    p, log_p = np.full((2, len(rows.labels)), np.nan)
    by_prior = np.zeros(len(rows.sizes), dtype=bool)
    shared = stated.is_symmetric and _prior_by_label(rule) is None
    for queries, problem in _problems(rows, stated, shared):
        code = problem.code
        if stated.needs(code._structure):  # too few pairs for this rule
            continue
        try:
            if not shared:
                problem = replace(problem, rule=_rule_for_query(rule, code))
            own, by_prior[queries] = solve(problem, options, logs=True)
        except Unidentified:
            continue
        except ValueError as error:
            raise ValueError(f"At {rows.describe(queries[0])}: {error}") from None
        solution.put(queries, replace(own, probability=own.probability[:, :0]))
        slots = rows.first_label[queries, None] + np.arange(code.n_labels)
        p[slots], log_p[slots] = own.probability, own.log_shares
    return _Answer(solution, by_prior, p, log_p)


def _solve_biased(
    rows: Comparisons,
    bias: float | None,
    rule: RuleArgument,
    plan: Plan,
    options: SolveOptions,
) -> _Answer:
    """Allow for a position bias, which is to be estimated if it is None."""
    stated = plan.rule
    if isinstance(stated, Divergence) and stated.is_convex_in_logs(plan.structure):
        if plan.solver.name != "newton":
            raise ValueError(
                f"{option('solver', plan.solver.name)} cannot fit a position bias. "
                f"Use {option('solver', 'auto')}, whose gap is a proof."
            )
        # Without noise, this is the answer. With it, it is close.
        guess = guess_bias(rows) if bias is None else bias
        start = _solve_queries(rows.less(guess), rule, options)
        prior = np.full(len(rows.labels), stated.pseudocount)
        if (counts := _prior_by_label(rule)) is not None:
            prior = np.array([counts[name] for name in rows.names])[rows.labels]
        limit = plan.settings.max_iter
        fit = BiasedFit(rows, start.log_probability, prior, guess, limit)
        solution, log_p = fit.solve(bias is None)
        return _Answer(solution, start.by_prior, np.exp(log_p), log_p, fit.bias)
    stopped = False
    if bias is None:
        kl = plan_for(repeated_pairs(3, 1), "kl")
        fitted = _solve_biased(
            rows, None, "kl", kl, SolveOptions(n_jobs=options.n_jobs)
        )
        bias, stopped = fitted.position_bias, Status.MAX_ITER in fitted.solution.status
    assert bias is not None
    warn_if_hard(rows, bias, stated.name)
    answer = _solve_queries(rows.less(bias), rule, options)
    answer.solution.status[answer.solution.converged & stopped] = Status.MAX_ITER
    return answer._replace(position_bias=bias)


def _prior_by_label(rule: RuleArgument) -> Mapping[Label, float] | None:
    prior = rule.pseudocount if isinstance(rule, AlphaDivergence) else None
    if isinstance(prior, tuple):
        raise ValueError(
            "A table's labels have no order, so give the pseudocounts by label, in a "
            "dict."
        )
    return prior if isinstance(prior, Mapping) else None


def _rule_for_any_labels(rule: RuleArgument, code: Code) -> Rule:
    prior = _prior_by_label(rule)
    if prior is not None and isinstance(rule, AlphaDivergence):
        rule = replace(rule, pseudocount=max(prior.values()))
    return state_rule(rule, code)


def _rule_for_query(rule: RuleArgument, code: Code) -> Rule:
    prior = _prior_by_label(rule)
    if prior is not None and isinstance(rule, AlphaDivergence):
        if absent := [label for label in code.labels if label not in prior]:
            raise ValueError(
                f"pseudocount lacks {listing(absent)}. Give every label one."
            )
        rule = replace(rule, pseudocount=[prior[label] for label in code.labels])
    return state_rule(rule, code)


def _problems(
    rows: Comparisons, rule: Rule, shared: bool
) -> Iterator[tuple[Indices, Problem]]:
    """Yield queries with their problem.

    If they can be ``shared``, those of one size get one code, whose missing pairs
    abstain.
    """
    if not len(rows.sizes):
        return
    repeat = places_among_equals(rows.cell)
    repeats = np.maximum.reduceat(repeat, rows.starts[:-1]) + 1
    n_pairs, n_rows = rows.sizes * (rows.sizes - 1) // 2, np.diff(rows.starts)
    # A query is padded to a shared code only while that is about the size of its rows.
    padded = shared & (repeats * n_pairs <= 16 * n_rows + 1024)
    for query in np.flatnonzero(~padded).tolist():
        yield np.array([query]), rows.problem(rule, query)

    first_cell = np.cumsum(n_pairs) - n_pairs
    kinds = (rows.sizes * (repeats.max() + 1) + repeats)[padded]
    for group in (np.flatnonzero(padded)[group] for group in equal_groups(kinds)):
        code = repeated_pairs(int(rows.sizes[group[0]]), int(repeats[group[0]]))
        for queries in pieces(group, code):
            own, sample = rows.rows_of(queries)
            pair = rows.cell[own] - first_cell[queries][sample]
            cells = sample, repeat[own] * n_pairs[group[0]] + pair
            values, weights = np.full((len(queries), code.n_classifiers), np.nan), None
            values[cells] = rows.forward(own)
            if rows.weights is not None:
                weights = np.zeros(values.shape)
                weights[cells] = rows.weights[own]
            yield queries, Problem(values, code, rule, True, weights)


def _variables(rows: Comparisons, answer: _Answer, padded: bool) -> Variables:
    order = np.empty(len(rows.labels), dtype=np.intp)  # each query's best first
    for _, slots in rows.by_size():
        ranks = np.argsort(-answer.log_probability[slots], axis=1, kind="stable")
        order[slots] = slots[:, :1] + ranks
    is_ragged = padded and len(np.unique(rows.sizes)) > 1
    names = storable("label", rows.names)
    if is_ragged and names.dtype.kind in "iub":
        exact = np.abs(names.values.astype(float)).max() < 2**53
        names = storable("label", rows.names.astype(float if exact else str))

    def laid_out(values: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
        if not padded:
            return ("slot",), values
        is_label = np.arange(rows.sizes.max(initial=0)) < rows.sizes[:, None]
        slots = np.empty(is_label.shape, values.dtype)
        slots[is_label] = values
        if is_ragged:
            blank = {"O": "", "M": "NaT", "m": "NaT"}.get(values.dtype.kind, np.nan)
            slots[~is_label] = blank
        return ("sample", "slot"), slots

    labels = names.values[rows.labels[order]]
    variables: Variables = {
        "label": (*laid_out(labels), names.attrs, names.encoding),
        "probability": (*laid_out(answer.probability[order]), {}),
        "log_probability": (*laid_out(answer.log_probability[order]), {}),
        "n_labels": ("sample", rows.sizes.astype(np.int32), {}),
    }
    if answer.position_bias is not None:
        meaning = {"long_name": "log-odds added for the label that is shown first"}
        variables["position_bias"] = (), answer.position_bias, meaning
    return variables

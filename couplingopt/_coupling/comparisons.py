"""Coupling a long table of comparisons, in which every query has its own labels."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from .._base.arrays import Floats, Indices
from .._base.containers import Data
from .._base.coordinates import index_coords, storable
from .._base.messages import listing
from .._codes.code import Code
from .._codes.names import Label
from .._declared.stated import RuleArgument, state_rule
from .._engine.divergence.rule import AlphaDivergence
from .._engine.rule import Rule
from .._engine.solution import Solution
from .._jit.backend import choose_backend, using
from .arrays import Samples, numpy_seconds
from .dataset import solution_dataset
from .layouts import equal_groups, pieces, places_among_equals, repeated_pairs
from .long_table import Comparisons, read_comparisons
from .solving import (
    Guesses,
    Options,
    solve_part,
    store_figures,
    warn_if_unconverged,
)
from .statement import check_options

# A query is padded to a shared code only while that is about the size of its rows.
_MOST_CELLS_A_ROW = 16
_FREE_CELLS = 1024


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

    Warns
    -----
    IdentificationWarning
        If only the pseudocount links some query's labels.

    Examples
    --------
    >>> import couplingopt as co
    >>> table = {"x": ["ash", "elm"], "y": ["elm", "oak"], "p": [0.25, 0.6]}
    >>> result = co.couple_comparisons(table, a="x", b="y", probability="p")
    >>> result.label.values.tolist(), result.probability.values.round(3).tolist()
    ([['elm', 'oak', 'ash']], [[0.5, 0.333, 0.167]])
    """
    options = Options(solver, tol, max_iter, False, n_jobs)
    typical = repeated_pairs(3, 1)
    stated = _rule_for(rule, typical, None)
    check_options(stated, logits, weight is not None)
    plan = options.plan(typical, stated)
    needs_each_once = bool(stated.needs(repeated_pairs(3, 2)._structure))
    rows = read_comparisons(table, a, b, probability, by, weight, logits)
    rows = rows.merged() if needs_each_once else rows

    sizes, counts = np.unique(rows.sizes, return_counts=True)
    seconds = sum(
        numpy_seconds(stated, repeated_pairs(min(size, 64), 1), count * -(-size // 64))
        for size, count in zip(sizes.tolist(), counts.tolist(), strict=True)
    )
    backend = choose_backend(seconds)
    solution = Solution.unsolved(len(rows.sizes), int(sizes.max(initial=0)))
    log_p = solution.probability.copy()
    guesses, shared = Guesses(), stated.is_symmetric and _prior_by_label(rule) is None
    for queries, code, samples in _groups(rows, shared):
        if stated.needs(code._structure):  # too few pairs for this rule
            continue
        labels = rows.labels_of(queries)
        try:
            own_rule = (
                stated if shared else _rule_for(rule, code, rows.names[labels[0]])
            )
            with using(backend):
                own = solve_part(options, code, own_rule, samples, logs=True)
        except ValueError as error:
            raise ValueError(f"At {rows.describe(queries[0])}: {error}") from None
        guesses.look(own_rule, samples, own.status, queries, labels)
        store_figures(solution, queries, own)
        solution.probability[queries, : code.n_labels] = own.probability
        log_p[queries, : code.n_labels] = own.log_probability

    warn_if_unconverged(solution.status, plan, stacklevel=3)
    if guesses.count:
        first, names = rows.describe(guesses.first), rows.names[guesses.labels].tolist()
        cure = "Add rows that compare them with the others."
        guesses.warn(len(rows.sizes), first, names, cure, 2)
    variables = _best_first(rows, solution.probability, log_p)
    own_coords = xr.Coordinates({"rule": stated.name})
    return solution_dataset(
        variables, own_coords, solution, plan, ("sample",), index_coords(rows.queries)
    )


def _prior_by_label(rule: RuleArgument) -> Mapping[Label, float] | None:
    prior = rule.pseudocount if isinstance(rule, AlphaDivergence) else None
    if isinstance(prior, tuple):
        raise ValueError(
            "A table's labels have no order, so give the pseudocounts by label, in a "
            "dict."
        )
    return prior if isinstance(prior, Mapping) else None


def _rule_for(rule: RuleArgument, code: Code, labels: Iterable[Label] | None) -> Rule:
    """Tie a rule to one query's labels; without them, to any labels."""
    prior = _prior_by_label(rule)
    if prior is None or not isinstance(rule, AlphaDivergence):
        return state_rule(rule, code)
    if labels is None:
        return state_rule(replace(rule, pseudocount=max(prior.values())), code)
    if absent := [label for label in labels if label not in prior]:
        raise ValueError(f"pseudocount lacks {listing(absent)}. Give every label one.")
    return state_rule(
        replace(rule, pseudocount=[prior[label] for label in labels]), code
    )


class _Group(NamedTuple):
    """Queries that are solved together."""

    queries: Indices
    code: Code
    samples: Samples


def _groups(rows: Comparisons, shared: bool) -> Iterator[_Group]:
    """Put queries of one size on one code, whose missing pairs abstain."""
    if not len(rows.sizes):
        return
    repeat = places_among_equals(rows.cell)
    repeats = np.maximum.reduceat(repeat, rows.starts[:-1]) + 1
    n_pairs, n_rows = rows.sizes * (rows.sizes - 1) // 2, np.diff(rows.starts)
    padded = shared & (repeats * n_pairs <= _MOST_CELLS_A_ROW * n_rows + _FREE_CELLS)
    for query in np.flatnonzero(~padded):
        own = np.arange(rows.starts[query], rows.starts[query + 1])
        code = Code._of_pairs(rows.ends[:, own], range(rows.sizes[query]))
        weights = None if rows.weights is None else rows.weights[None, own]
        samples = Samples(code._structure, rows.logits[None, own], True, weights)
        yield _Group(np.array([query]), code, samples)

    first_cell = np.cumsum(n_pairs) - n_pairs
    kinds = (rows.sizes * (repeats.max() + 1) + repeats)[padded]
    for group in (np.flatnonzero(padded)[group] for group in equal_groups(kinds)):
        code = repeated_pairs(int(rows.sizes[group[0]]), int(repeats[group[0]]))
        for queries in pieces(group, code):
            sample = np.repeat(np.arange(len(queries)), n_rows[queries])
            own = rows.starts[queries][sample] + places_among_equals(sample)
            pair = rows.cell[own] - first_cell[queries][sample]
            cells = sample, repeat[own] * n_pairs[group[0]] + pair
            values, weights = np.full((len(queries), code.n_classifiers), np.nan), None
            values[cells] = rows.forward(own)
            if rows.weights is not None:
                weights = np.zeros(values.shape)
                weights[cells] = rows.weights[own]
            yield _Group(queries, code, Samples(code._structure, values, True, weights))


def _best_first(rows: Comparisons, p: Floats, log_p: Floats) -> dict[str, xr.Variable]:
    order = np.argsort(-log_p, axis=1, kind="stable")  # NaN is last
    is_label = order < rows.sizes[:, None]
    which = rows.labels[np.where(is_label, rows.first_label[:, None] + order, 0)]
    names = storable("label", rows.names)
    if names.dtype.kind in "iu" and not is_label.all():
        exact = np.abs(names.values.astype(float)).max() < 2**53
        names = storable("label", rows.names.astype(float if exact else str))
    label, dims = names.values[which], ("sample", "slot")
    if not is_label.all():
        label = label.astype(float) if label.dtype == bool else label
        label[~is_label] = {"O": "", "M": "NaT", "m": "NaT"}.get(
            label.dtype.kind, np.nan
        )

    def ordered(values: Floats) -> xr.Variable:
        return xr.Variable(dims, np.take_along_axis(values, order, axis=1))

    return {
        "label": xr.Variable(dims, label, names.attrs, names.encoding),
        "probability": ordered(p),
        "log_probability": ordered(log_p),
        "n_labels": xr.Variable("sample", rows.sizes.astype(np.int32)),
    }

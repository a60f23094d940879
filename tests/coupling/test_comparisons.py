"""A long table gives, query by query, the answer of its rows as a code."""

import datetime
import itertools
import tracemalloc

import cvxpy as cp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import couplingopt as co

NAMES = {"a": "a", "b": "b", "probability": "r"}


def judged(seed, n_queries=4):
    """Make queries whose pairs are missing, repeated, reversed and shuffled."""
    rng, rows = np.random.default_rng(seed), []
    for query in range(n_queries):
        labels = rng.choice([*"stuvwxyz"], rng.integers(2, 6), replace=False).tolist()
        pairs = [*itertools.pairwise(labels)]
        pairs += [rng.choice(labels, 2, replace=False) for _ in range(rng.integers(9))]
        rows += [(f"q{query}", str(a), str(b)) for a, b in pairs]
    table = pd.DataFrame(rows, columns=["query", "a", "b"])
    table["r"], table["w"] = (
        rng.uniform(0.05, 0.95, len(rows)),
        rng.uniform(1, 3, len(rows)),
    )
    return table.sample(frac=1, random_state=seed)


def as_code(rows):
    labels = np.unique([rows.a, rows.b])
    first, second = (rows[side].to_numpy()[:, None] == labels for side in "ab")
    return co.Code(first.astype(int) - second, labels)


def assert_matches(result, table, rule, weighted=True, atol=1e-9):
    assert result["sample"].values.tolist() == table["query"].unique().tolist()
    for query, rows in table.groupby("query"):
        weights = rows.w.to_numpy() if weighted else None
        own_rule = rule(as_code(rows).labels) if callable(rule) else rule
        wanted = co.couple(
            rows.r.to_numpy(), as_code(rows), rule=own_rule, weights=weights
        )
        size, own = wanted.label.size, result.sel(sample=query)
        p = own.probability.values[:size]
        assert_allclose(
            p, wanted.probability.sel(label=own.label.values[:size]), atol=atol
        )
        assert_allclose(np.exp(own.log_probability[:size]), p, rtol=1e-12)
        assert_allclose(own.loss, wanted.loss, atol=atol)
        assert (own.n_labels, own.converged) == (size, True)
        assert (np.diff(p) <= 1e-15).all()
        assert np.isnan(own.probability[size:]).all()
        assert (own.label[size:] == "").all()


@settings(max_examples=12)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["kl", "quadratic", "markov", "log_odds", "vote"]),
)
def test_each_query_is_its_own_code(seed, rule):
    table = judged(seed)
    result = co.couple_comparisons(table, **NAMES, by="query", weight="w", rule=rule)
    assert_matches(result, table, rule)


def test_one_pair_repeated_far_more_than_the_rest():
    table = judged(1)
    table = pd.concat(
        [table, table.iloc[[0] * 700].assign(r=np.linspace(0.1, 0.7, 700))]
    )
    assert_matches(
        co.couple_comparisons(table, **NAMES, by="query"), table, "kl", False
    )


def test_priors_and_rules_of_ones_own():
    table, prior = judged(2), dict(zip("stuvwxyz!", np.arange(1, 10) / 4, strict=True))
    result = co.couple_comparisons(
        table, **NAMES, by="query", weight="w", rule=co.AlphaDivergence(-1, prior)
    )
    assert_matches(
        result, table, lambda own: co.AlphaDivergence(-1, [prior[k] for k in own])
    )
    for wrong, message in [({"s": 1}, "lacks"), ([1, 2], "by label")]:
        with pytest.raises(ValueError, match=message):
            co.couple_comparisons(table, **NAMES, rule=co.AlphaDivergence(-1, wrong))
    rule = co.ConvexRule(
        lambda r, plus, minus: cp.square(
            cp.multiply(1 - r, plus) - cp.multiply(r, minus)
        )
    )
    result = co.couple_comparisons(table, **NAMES, by="query", weight="w", rule=rule)
    assert_matches(result, table, "quadratic", atol=1e-5)


def test_pkpd_takes_each_pairs_mean_and_needs_them_all():
    rows = [("x", "y", 0.8), ("y", "x", 0.0), ("x", "z", 0.4), ("z", "y", 0.3)]
    table = pd.DataFrame(rows * 2, columns=[*"abr"]).assign(q=[0] * 4 + [1] * 4)[:-1]
    result = co.couple_comparisons(table, **NAMES, by="q", rule="pkpd")
    wanted = co.couple([0.9, 0.4, 0.7], co.Code.one_vs_one([*"xyz"]), rule="pkpd")
    assert_allclose(
        result.probability[0], wanted.probability.sel(label=result.label[0])
    )
    assert result.status[1] == co.Status.UNIDENTIFIED


@pytest.mark.parametrize("rule", ["kl", "markov"])
def test_hard_verdicts_keep_their_order(rule):
    order = np.random.default_rng(0).permutation(50)
    table = pd.DataFrame(itertools.combinations(order, 2), columns=[*"ab"]).assign(
        r=1.0
    )
    result = co.couple_comparisons(
        table.sample(frac=1, random_state=0), **NAMES, rule=rule
    )
    assert_array_equal(result.label, [order])
    assert (result.log_probability.diff("slot") < -0.01).all()
    assert np.isfinite(result.log_probability).all()
    assert result.converged


def test_a_query_that_falls_apart():
    rows = [(1, "x", "y", 0.8), (2, "x", "y", 0.8), (2, "y", "z", np.nan)]
    table = pd.DataFrame(rows, columns=[*"qabr"])
    result = co.couple_comparisons(table, **NAMES, by="q")
    assert_array_equal(result.status, [co.Status.OPTIMAL, co.Status.UNIDENTIFIED])
    assert sorted(result.label.values[1]) == [*"xyz"]
    with pytest.warns(co.IdentificationWarning, match="1 of 2.*query 2.*'z'") as caught:
        co.couple_comparisons(table, **NAMES, by="q", rule=co.AlphaDivergence(-1, 0.1))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "make",
    [
        pl.from_pandas,
        pa.table,
        lambda table: dd.from_pandas(table, 2, sort=False),
        lambda table: table.to_dict("records"),
        lambda table: table.set_index(["query", "a"]),
        lambda table: table.astype({"a": "category", "b": "category", "r": "Float64"}),
        lambda table: table.reset_index(drop=True).to_xarray(),
    ],
)
def test_any_table(make):
    table = judged(3)
    xr.testing.assert_identical(
        co.couple_comparisons(make(table), **NAMES, by="query"),
        co.couple_comparisons(table, **NAMES, by="query"),
    )


@pytest.mark.parametrize(
    "rename", [str, ord, lambda s: 2**60 + ord(s), lambda s: s if s < "v" else ord(s)]
)
def test_results_with_any_labels_and_queries_are_saved(rename, tmp_path):
    table = judged(4).assign(day=datetime.date(2020, 1, 1))
    wanted = co.couple_comparisons(table, **NAMES, by="query")
    table[["a", "b"]] = table[["a", "b"]].astype(object).map(rename)
    result = co.couple_comparisons(table, **NAMES, by=["day", "query"])
    assert_array_equal(result["query"], wanted["sample"])
    assert_array_equal(result.probability, wanted.probability)
    best = zip(result.label.values[:, 0], wanted.label.values[:, 0], strict=True)
    assert all(own in (rename(old), str(rename(old))) for own, old in best)
    result.to_netcdf(tmp_path / "result.nc", engine="h5netcdf")
    assert_array_equal(
        xr.load_dataset(tmp_path / "result.nc").probability, result.probability
    )


@pytest.mark.parametrize("rule", ["kl", "pkpd"])
def test_an_empty_table(rule):
    result = co.couple_comparisons(judged(0)[:0], **NAMES, by="query", rule=rule)
    assert result.probability.shape == (0, 0)


def test_memory_follows_the_table_and_not_the_labels():
    first = np.arange(0, 20_000, 2)
    table = pd.DataFrame({"q": first, "a": first, "b": first + 1, "r": 0.3})
    co.couple_comparisons(table[:2], **NAMES, by="q", rule="log_odds")
    tracemalloc.start()
    result = co.couple_comparisons(table, **NAMES, by="q", rule="log_odds")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * table.memory_usage().sum()
    assert_array_equal(result.label, table[["b", "a"]])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"r": [0.5, 1.5]}, {}, r"row 'second', 'r' is 1\.5.*logits=True"),
        ({"r": ["0.5", "high"]}, {}, "'r' is 'high'.*not a number"),
        ({"a": ["x", None]}, {}, "row 'second', 'a' is missing"),
        ({"b": ["y", "y"]}, {}, "'b' is 'y'. So is 'a'"),
        ({"q": [1, None]}, {"by": "q"}, "needs its query"),
        ({"w": [1, -1]}, {"weight": "w"}, "non-negative"),
        ({"w": 1}, {"weight": "w", "rule": "pkpd"}, "takes no weights"),
        ({}, {"by": "id"}, "by must name one column.*'a', 'b', 'r'"),
        ({}, {"weight": [1, 2]}, "weight must name one column"),
        ({}, {"rule": "normalize"}, "one-vs-rest"),
    ],
)
def test_bad_tables_are_explained(change, options, message):
    table = pd.DataFrame({"a": [*"xy"], "b": [*"yz"], "r": 0.5}, ["first", "second"])
    with pytest.raises(ValueError, match=message):
        co.couple_comparisons(table.assign(**change), **NAMES, **options)

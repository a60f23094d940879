"""Long tables against a loop over choix, and the costs of a bias and of candidates.

python benchmarks/comparisons.py [--queries 10000] [--all-queries]
"""

import argparse
import time
import tracemalloc
from functools import partial

import choix
import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from timing import best_times, print_table

import couplingopt as co

SIZE = 20
PEER_QUERIES = 500
couple = partial(co.couple_comparisons, a="a", b="b", probability="r", by="query")


def make_table(n_queries):
    """Every pair of each query's own candidates, judged with noise."""
    rng, (first, second) = np.random.default_rng(0), np.triu_indices(SIZE, 1)
    merit = rng.normal(size=(n_queries, SIZE))
    z = merit[:, first] - merit[:, second]
    names = pd.Series([f"doc{j}" for j in range(n_queries * SIZE)]).array
    offset = SIZE * np.arange(n_queries)[:, None]
    return pd.DataFrame(
        {
            "query": np.repeat(np.arange(n_queries), len(first)),
            "a": names.take((offset + first).ravel()),
            "b": names.take((offset + second).ravel()),
            "r": expit(z + rng.normal(size=z.shape)).ravel(),
        }
    )


def choix_loop(table):
    """The same estimate, by choix's fastest route for fractional wins."""
    answers = {}
    for query, rows in table.groupby("query", sort=False):
        ends, labels = pd.factorize(pd.concat([rows["a"], rows["b"]]))
        (a, b), r = ends.reshape(2, -1), rows["r"].to_numpy()
        wins = np.zeros((len(labels), len(labels)))
        wins[a, b], wins[b, a] = r, 1 - r
        answers[query] = labels, softmax(choix.ilsr_pairwise_dense(wins))
    return answers


def long_tables(n_queries, peer_queries):
    whole, rows = make_table(n_queries), []
    for name, table in {
        "In order": whole,
        "Rows shuffled": whole.sample(frac=1, random_state=0),
    }.items():
        some = table[table["query"] < peer_queries]
        result = couple(table)
        difference = max(
            np.abs(np.sort(p)[::-1] - result.probability.sel(sample=query).values).max()
            for query, (_, p) in choix_loop(table[table["query"] < 20]).items()
        )
        times = best_times(
            ours=partial(couple, table),
            peer=partial(choix_loop, some),
            clock=time.process_time,
        )
        peer = times["peer"] * len(table) / len(some)
        tracemalloc.start()
        couple(table)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append(
            {
                f"{n_queries:,} queries of {SIZE}": name,
                "Seconds": times["ours"],
                "choix loop": peer,
                "Times as fast": peer / times["ours"],
                "Largest difference": difference,
                "Peak array memory / table": peak / table.memory_usage(deep=True).sum(),
            }
        )
    print_table(rows)


def biased_table(n_queries, size, hard, bias=1.5):
    """Every pair once, in a random order, judged by 10 votes or by a hard verdict."""
    rng, (low, high) = np.random.default_rng(0), np.triu_indices(size, 1)
    swapped = rng.random((n_queries, len(low))) < 0.5
    offset = size * np.arange(n_queries)[:, None]
    a, b = (
        (offset + ends).ravel()
        for ends in np.where(swapped, [[high], [low]], [[low], [high]])
    )
    merit, votes = rng.normal(size=n_queries * size), 1 if hard else 10
    r = rng.binomial(votes, expit(merit[a] - merit[b] + bias)) / votes
    names = pd.Series([f"doc{j}" for j in range(len(merit))]).array
    return pd.DataFrame(
        {"query": a // size, "a": names.take(a), "b": names.take(b), "r": r}
    )


def position_bias(n_queries):
    rows = []
    for size, hard in (5, False), (20, False), (10, True), (20, True):
        plain = partial(couple, biased_table(n_queries, size, hard))
        result = plain(position_bias=True)
        assert result.converged.all()
        times = best_times(
            biased=partial(plain, position_bias=True),
            plain=plain,
            clock=time.process_time,
        )
        rows.append(
            {
                f"Candidates in each of {n_queries:,} queries": size,
                "A row holds": "one verdict" if hard else "a share of 10 votes",
                "Estimate of 1.5": result.position_bias.item(),
                "Seconds": times["biased"],
                "Time / plain call": times["biased"] / times["plain"],
            }
        )
    print_table(rows)


def candidates():
    rng, rows = np.random.default_rng(0), []
    for name, code, rule, kept, n in [
        ("One-vs-one", co.Code.one_vs_one(26), "kl", 10, 20_000),
        ("One-vs-one", co.Code.one_vs_one(26), "quadratic", 10, 20_000),
        ("One-vs-rest", co.Code.one_vs_rest(26), "kl", 10, 20_000),
        ("Dense", co.Code.random_dense(26, random_state=0), "kl", 6, 2_000),
        ("Dense", co.Code.random_dense(26, random_state=0), "kl", 10, 2_000),
        ("Sparse", co.Code.random_sparse(26, random_state=0), "quadratic", 10, 2_000),
    ]:
        r = rng.uniform(0.05, 0.95, (n, code.n_classifiers))
        masks = rng.random((n, 26)).argsort(axis=1) < kept
        solve = partial(co.couple, r, code, rule=rule)
        solve(candidates=masks), solve()
        times = best_times(
            own=partial(solve, candidates=masks), none=solve, clock=time.process_time
        )
        rows.append(
            {
                "Code on 26 labels": name,
                "Candidates, others for each sample": kept,
                "Rule": rule,
                "µs a sample": 1e6 * times["own"] / n,
                "Time / without candidates": times["own"] / times["none"],
            }
        )
    print_table(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument(
        "--all-queries",
        action="store_true",
        help=f"time choix on every query, not on {PEER_QUERIES} and scaled up",
    )
    options = parser.parse_args()
    long_tables(
        options.queries, options.queries if options.all_queries else PEER_QUERIES
    )
    position_bias(options.queries)
    candidates()

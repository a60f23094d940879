"""How often 95% intervals from ``standard_error`` hold the true probabilities.

python benchmarks/intervals.py [--runs 1000]
"""

import argparse

import numpy as np
from scipy.special import expit, logit, softmax
from timing import print_table

import couplingopt as co

MASS_WEIGHTED = co.AlphaDivergence(0, mass_weighted=True)
CASES = [
    ("One-vs-one", co.Code.one_vs_one(3), 20, ["kl"]),
    ("One-vs-one", co.Code.one_vs_one(20), 5, ["kl", "quadratic", "log_odds"]),
    (
        "One-vs-one",
        co.Code.one_vs_one(6),
        200,
        ["kl", "quadratic", "log_odds", MASS_WEIGHTED],
    ),
    (
        "One-vs-rest",
        co.Code.one_vs_rest(6),
        500,
        ["kl", "hellinger", "reverse_kl", "quadratic"],
    ),
    (
        "Exhaustive",
        co.Code.exhaustive(5),
        200,
        ["kl", "hellinger", "reverse_kl", "quadratic"],
    ),
    (
        "Sparse",
        co.Code.random_sparse(6, random_state=0),
        200,
        [MASS_WEIGHTED, "quadratic"],
    ),
]


def coverage(code, rule, trials, runs):
    """Draw true probabilities and each classifier's trials; use logit intervals."""
    rng = np.random.default_rng(0)
    truth = softmax(rng.uniform(-1, 1, (runs, code.n_labels)), axis=1)
    plus, minus = truth @ (code.matrix > 0).T, truth @ (code.matrix < 0).T
    shares = rng.binomial(trials, plus / (plus + minus)) / trials
    problem = co.CouplingProblem(shares, code, rule=rule)
    result = problem.solve()
    p, error = result.probability.values, problem.standard_error(result, trials).values
    with np.errstate(all="ignore"):  # an estimate of 0 has no interval, and misses
        margin = 1.96 * error / (p * (1 - p))
        held = (expit(logit(p) - margin) <= truth) & (truth <= expit(logit(p) + margin))
    return result.rule.item(), held.mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs, rows = parser.parse_args().runs, []
    for kind, code, trials, rules in CASES:
        for rule in rules:
            name, share = coverage(code, rule, trials, runs)
            rows.append(
                {
                    "Code": kind,
                    "Labels": code.n_labels,
                    "Trials a classifier": trials,
                    "Rule": name,
                    "Coverage": f"{share:.1%}",
                }
            )
    print_table(rows)

"""Codes, rules and predictions that several test files use."""

import numpy as np
from scipy.special import expit

import couplingopt as co

CODES = {
    "two": co.Code.one_vs_one(2),
    "ovo": co.Code.one_vs_one(4),
    "some_pairs": co.Code.from_names(["a/b", "c/b", "c/d", "a/c"]),
    "ovr": co.Code.one_vs_rest(4),
    "exhaustive": co.Code.exhaustive(4),
    "dense": co.Code.random_dense(5, 9, random_state=0),
    "sparse": co.Code.random_sparse(5, 12, random_state=0),
}
PAIRWISE = {"two", "ovo", "some_pairs"}
FULL = {"two", "ovr", "exhaustive", "dense"}

DIVERGENCES = {
    "kl": co.AlphaDivergence(-1),
    "hellinger": co.AlphaDivergence(0),
    "reverse_kl": co.AlphaDivergence(1),
    "alpha_0.6": co.AlphaDivergence(0.6),
    "kl_prior": co.AlphaDivergence(-1, pseudocount=0.05),
    "alpha_-0.4_prior": co.AlphaDivergence(-0.4, pseudocount=0.05),
    "reverse_kl_prior": co.AlphaDivergence(1, pseudocount=0.05),
    "kl_mass": co.AlphaDivergence(-1, mass_weighted=True),
    "alpha_0.3_mass": co.AlphaDivergence(0.3, mass_weighted=True),
    "reverse_kl_mass_prior": co.AlphaDivergence(1, 0.05, mass_weighted=True),
}
OBJECTIVES = {**DIVERGENCES, "quadratic": "quadratic"}
FORMULAS = {
    "markov": PAIRWISE,
    "log_odds": PAIRWISE,
    "pkpd": {"two", "ovo"},
    "vote": set(CODES),
    "normalize": {"ovr"},
}
DEFINED = [(rule, code) for rule in OBJECTIVES for code in CODES] + [
    (rule, code) for rule, codes in FORMULAS.items() for code in sorted(codes)
]


def rule_named(name):
    return OBJECTIVES.get(name, name)


def implied_logits(code, p):
    return np.log(p @ (code.matrix > 0).T) - np.log(p @ (code.matrix < 0).T)


def noisy_logits(code, n, seed=0, spread=0.7, noise=0.5):
    rng = np.random.default_rng(seed)
    p = np.exp(spread * rng.normal(size=(n, code.n_labels)))
    return implied_logits(code, p) + noise * rng.normal(size=(n, code.n_classifiers))


def noisy_predictions(code, n, **options):
    return expit(noisy_logits(code, n, **options))

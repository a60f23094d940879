"""Each rule on small inputs whose answers are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import couplingopt as co

P = np.array([0.4, 0.3, 0.2, 0.1])
PAIRS = np.array([P[i] / (P[i] + P[j]) for i in range(4) for j in range(i + 1, 4)])
GAP_TOLERANT = ["kl", "hellinger", "reverse_kl", "quadratic", "markov", "log_odds"]


@pytest.mark.parametrize("rule", [*GAP_TOLERANT, "pkpd"])
def test_consistent_pairs(rule):
    assert_allclose(co.couple(PAIRS, "ovo", rule=rule).probability, P, atol=1e-12)


def test_one_vs_rest_is_not_divided_by_its_sum():
    result = co.couple([0.9, 0.6, 0.1], "ovr", rule="kl")
    assert_allclose(result.probability, [0.6187, 0.3345, 0.0468], atol=5e-5)


@pytest.mark.parametrize("rule", [*GAP_TOLERANT[:4], "normalize", "vote"])
def test_all_zeros_give_uniform(rule):
    assert_allclose(co.couple([0, 0, 0], "ovr", rule=rule).probability, 1 / 3)


@pytest.mark.parametrize("rule", [*GAP_TOLERANT, "pkpd"])
def test_a_certain_winner(rule):
    result = co.couple([1, 1, 1, 0.5, 0.5, 0.5], "ovo", rule=rule)
    assert result.converged
    assert_allclose(result.probability, [1, 0, 0, 0], atol=1e-14)


@pytest.mark.parametrize("missing", range(6))
@pytest.mark.parametrize("rule", GAP_TOLERANT)
def test_a_missing_pair(rule, missing):
    r = np.where(np.arange(6) == missing, np.nan, PAIRS)
    assert_allclose(co.couple(r, "ovo", rule=rule).probability, P, atol=1e-12)

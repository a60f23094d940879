"""The default solver against optima that were computed elsewhere."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import couplingopt as co

CASES = json.loads(Path(__file__).with_name("alpha_cases.json").read_text())
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
both_back_ends = pytest.mark.usefixtures("backend")


def problem_of(case):
    rule = co.AlphaDivergence(case["alpha"])
    code = co.Code(case["code"])
    return co.CouplingProblem(case["r"], code, rule=rule, weights=case["weights"])


@every_case
@both_back_ends
def test_hard_optima(case):
    problem = problem_of(case)
    result, exact = problem.solve(), np.array(case["p"])
    assert result.status == co.Status.OPTIMAL
    assert_allclose(result.probability, exact, rtol=0, atol=1e-12)
    assert_allclose(result.probability[exact > 0], exact[exact > 0], rtol=1e-4)
    assert abs(result.loss - case["objective"]) <= result.gap < 1e-11
    assert_allclose(problem.loss(exact), case["objective"], rtol=1e-13, atol=1e-14)


@every_case
@pytest.mark.filterwarnings("ignore::couplingopt.ConvergenceWarning")
def test_gap_bounds_the_excess_at_every_iteration(case, backend):
    problem, solvers = problem_of(case), ["newton"]
    if backend == "numpy":  # the others have no kernel
        solvers += ["em"] * problem.code.is_full + ["mm"] * (case["alpha"] == -1)
    for solver in solvers:
        result = problem.solve(solver, max_iter=40, history=True)
        assert (result.loss_history - case["objective"] <= result.gap_history).all()


@every_case
def test_references_reach_the_hard_optima(case):
    problem = problem_of(case)
    for solver in ("cvxpy", "scipy"):
        result = problem.solve(solver)
        assert_allclose(result.probability, case["p"], rtol=0, atol=1e-6)
        assert result.loss - case["objective"] <= result.gap


@both_back_ends
def test_pairwise_kl_matches_bradleyterry2(shared):
    cases = pd.read_csv(shared / "reference" / "pairwise_kl_cases.csv")
    assert len(cases) > 10
    for case in cases.itertuples():
        r, weights, p = (np.array(text.split(), float) for text in case[3:])
        problem = co.CouplingProblem(r, "ovo", weights=weights)
        result = problem.solve()
        assert_allclose(result.probability, p, rtol=0, atol=1e-7)
        assert result.loss - problem.loss(p) <= result.gap


@both_back_ends
def test_quadratic_matches_e1071(shared):
    folder = shared / "reference"
    scores = pd.read_csv(folder / "e1071_iris_decision_values.csv", index_col=0)
    platt = pd.read_csv(folder / "e1071_iris_platt.csv", index_col="pair")
    expected = pd.read_csv(folder / "e1071_iris_probabilities.csv", index_col="row")
    r = expit(-(scores * platt.probA + platt.probB)).clip(1e-7, 1 - 1e-7)
    ours = co.couple(r, "ovo", rule="quadratic").probability.to_pandas()
    assert list(ours) == ["setosa", "versicolor", "virginica"]
    assert_allclose(ours, expected[list(ours)], atol=5e-3)


@pytest.mark.parametrize("solver", ["auto", "mm"])
def test_algorithm_1_uses_the_weights(solver):
    plain = co.couple([0.9, 0.4, 0.7], "ovo", solver=solver)
    weighted = co.couple([0.9, 0.4, 0.7], "ovo", weights=[100, 10, 10], solver=solver)
    assert_allclose(plain.probability, [0.48107, 0.24164, 0.27729], atol=1e-5)
    assert_allclose(weighted.probability, [0.681, 0.107, 0.211], atol=1e-3)


TWO_MINIMA = co.Code([[1, -1, -1, 1], [1, -1, 0, 0], [0, 1, -1, 0], [0, 0, 1, -1]])


@pytest.mark.parametrize("solver", ["auto", "mm", "scipy"])
@both_back_ends
def test_counterexample_to_theorem_1_reaches_its_best_minimum(solver):
    problem = co.CouplingProblem([0.9, 0.1, 0.99, 0.5], TWO_MINIMA)
    result = problem.solve(solver)
    assert not problem.is_convex
    assert result.status == co.Status.LOCAL
    assert np.isnan(result.gap)
    assert_allclose(result.loss, 0.736078, atol=1e-6)
    assert_allclose(result.probability, [0.49279, 0.49698, 0.00507, 0.00516], atol=1e-5)


def test_a_given_start_replaces_the_search_and_verify_sees_the_worse_minimum():
    problem = co.CouplingProblem([0.9, 0.1, 0.99, 0.5], TWO_MINIMA)
    trapped = problem.solve("mm", start=np.full(4, 0.25))
    assert_allclose(trapped.loss, 0.794874, atol=1e-6)
    assert not problem.verify(trapped).verified
    assert problem.verify(problem.solve()).verified


@pytest.mark.parametrize("solver", ["auto", "scipy"])
@both_back_ends
def test_reverse_kl_on_a_cycle_reaches_the_best_of_four_minima(solver):
    result = co.couple([0.99, 0.02, 0.97], "ovo", rule="reverse_kl", solver=solver)
    assert result.status == co.Status.LOCAL
    assert_allclose(result.loss, 3.503295, atol=1e-6)
    assert_allclose(result.probability, [0.02342, 0.00031, 0.97626], atol=1e-5)


def test_markov_example():
    result = co.couple([0.9, 0.4, 0.7], "ovo", rule="markov")
    assert_allclose(result.probability, [0.464, 0.222, 0.314], atol=1e-3)


@pytest.mark.parametrize("rule", ["kl", "markov", "log_odds"])
@both_back_ends
def test_a_long_chain_in_any_order_keeps_its_odds(rule):
    order = np.random.default_rng(0).permutation(40)
    identity = np.eye(40, dtype=int)
    code = co.Code(identity[order[:-1]] - identity[order[1:]])
    result = co.couple(np.full(39, 30.0), code, rule=rule, logits=True)
    leaders = np.log(result.probability.values[order[:20]])
    assert_allclose(np.diff(leaders), -30, atol=1e-7)


@pytest.mark.parametrize("rule", ["kl", "quadratic", "markov", "log_odds"])
@pytest.mark.parametrize("clip", [0, 1e-7])
@both_back_ends
def test_labels_linked_only_through_an_unlikely_one(rule, clip):
    result = co.couple([1 - clip, np.nan, np.nan, clip, np.nan, 0.5], "ovo", rule=rule)
    assert_allclose(result.probability, np.array([1, 0, 1, 1]) / 3, atol=1e-7)


@pytest.mark.parametrize("rule", ["kl", "quadratic", "markov", "log_odds"])
@both_back_ends
def test_a_feeble_weight_still_links_its_labels(rule):
    chain = co.Code.from_names(["a/b", "b/c", "c/d"])
    result = co.couple([2 / 3] * 3, chain, rule=rule, weights=[1, 1e-17, 1])
    assert_allclose(result.probability, np.array([8, 4, 2, 1]) / 15, atol=1e-9)


@both_back_ends
def test_the_search_reaches_a_minimum_that_moves_several_labels():
    z = [1, 1, 1, 1, -4, 0, 2, -2, -4, 8]
    problem = co.CouplingProblem(z, "ovo", rule="reverse_kl", logits=True)
    assert problem.verify(problem.solve()).verified

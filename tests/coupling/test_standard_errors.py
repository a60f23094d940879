"""Standard errors, against Bradley-Terry's, finite differences and simulation."""

import ast
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from coupling_cases import CODES, implied_logits, noisy_predictions, rule_named
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import couplingopt as co

OVO = co.Code.one_vs_one([*"abcd"])
P = np.array([0.4, 0.3, 0.2, 0.1])


def errors(r, code, counts, **options):
    problem = co.CouplingProblem(r, code, **options)
    result = problem.solve()
    return result.probability.values, problem.standard_error(result, counts).values


def test_kl_on_pairs_is_bradley_terry():
    wins, games = np.array([7, 3, 9, 4, 20, 1]), np.array([10, 8, 12, 5, 30, 6])
    first, second = zip(*(name.split("/") for name in OVO.names), strict=True)
    fitted = co.BradleyTerry(list(first), list(second), wins, games - wins).fit()
    counts = pd.Series(games, OVO.names)[::-1]
    found = errors(wins / games, OVO, counts, weights=games)[1]
    assert_allclose(found, fitted.strength_se[[*"abcd"]], rtol=1e-8)


@pytest.mark.parametrize(
    ("rule", "kind", "options"),
    [
        ("quadratic", "ovo", {}),
        ("log_odds", "some_pairs", {}),
        ("hellinger", "ovr", {}),
        ("reverse_kl", "exhaustive", {}),
        ("kl", "ovo", {"candidates": [True, False, True, True]}),
        ("kl", "exhaustive", {"candidates": [True, False, True, True]}),
        ("kl", "ovr", {"constraints": lambda p: [p[0] + p[1] == 0.7]}),
    ],
)
def test_the_delta_method_by_finite_differences(rule, kind, options):
    code = CODES[kind]
    z, counts = implied_logits(code, P), 10.0 + 7 * np.arange(code.n_classifiers)
    if "candidates" in options:
        z = implied_logits(code, np.where(options["candidates"], P, 1e-30))
    options = options | {"rule": rule, "logits": True, "weights": counts[::-1]}
    steps = 1e-4 * np.eye(code.n_classifiers)
    up, down = (
        co.couple(z + s, code, **options).probability.values for s in (steps, -steps)
    )
    variance = 1 / (counts * expit(z) * expit(-z))
    wanted = np.sqrt(variance @ ((up - down) / 2e-4) ** 2)
    assert_allclose(errors(z, code, counts, **options)[1], wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("rule", "kind"),
    [
        ("kl", "ovo"),
        ("quadratic", "ovo"),
        ("hellinger", "ovr"),
        ("alpha_0.3_mass", "sparse"),
    ],
)
def test_intervals_cover(rule, kind, numpy_backend):
    code, rng = CODES[kind], np.random.default_rng(0)
    p = softmax(np.linspace(0, 1, code.n_labels))
    counts = rng.integers(100, 400, code.n_classifiers)
    r = (
        rng.binomial(counts, expit(implied_logits(code, p)), (500, len(counts)))
        / counts
    )
    found, error = errors(r, code, counts, rule=rule_named(rule))
    assert 0.93 < np.mean(np.abs(found - p) < 1.96 * error) < 0.97


def test_a_binding_constraint_is_held_or_refused():
    r = expit(implied_logits(CODES["ovr"], P))
    free = errors(r, "ovr", 50)[1]
    assert_allclose(errors(r, "ovr", 50, constraints=lambda p: [p[0] <= 0.5])[1], free)
    held = errors(r, "ovr", 50, constraints=lambda p: [p[0] <= 0.3])[1]
    assert held[0] < 1e-9 < held[1:].min()
    with pytest.raises(ValueError, match="linear"):
        errors(r, "ovr", 50, constraints=lambda p: [cp.sum_squares(p[[0, 1]]) <= 0.2])


def test_labels_at_zero_and_unsolved_samples():
    r = [[0.9, np.nan, 0.6], [np.nan, np.nan, 0.5], [0.2, 0.5, 0.3], [0.2, 0.5, 0.3]]
    masks = np.array([[1, 1, 1], [1, 1, 1], [1, 0, 1], [0, 1, 0]])
    error = errors(r, "ovr", 50, candidates=masks)[1]
    assert_array_equal(np.isnan(error), [[0, 1, 0], [1, 1, 1], [0, 0, 0], [0, 0, 0]])
    assert_array_equal(error > 0, [[1, 0, 1], [0, 0, 0], [1, 0, 1], [0, 0, 0]])
    assert_allclose(error[0, [0, 2]], errors([0.9, 0.6], "ovr", 50)[1])


def test_shares_that_the_trials_do_not_measure_have_no_error():
    assert np.isnan(errors([1, 1, 0.5], "ovo", 10)[1]).all()
    assert_allclose(errors([0.5, 1, 1], "ovo", 25)[1], [0.1, 0.1, np.nan])
    with pytest.warns(co.IdentificationWarning):
        found = errors([0.8, None, None], "ovo", 10, rule=co.AlphaDivergence(-1, 0.1))
    assert np.isnan(found[1]).all()


def test_counts_are_needed_only_where_a_classifier_answers():
    r = noisy_predictions(OVO, 2)
    counts = np.array([[9, 9, 9, 9, 9, 9], [9, 0, 9, 9, np.nan, 9]])
    with pytest.raises(ValueError, match="count at sample 1, classifier 'a/c' is 0"):
        errors(r, OVO, counts)
    r[1, [1, 4]] = np.nan
    assert_allclose(errors(r, OVO, counts)[1], errors(r, OVO, 9)[1])
    with pytest.raises(ValueError, match="one count per classifier"):
        errors(r, OVO, [9, 9])
    with pytest.raises(ValueError, match="no gradient"):
        errors(r, OVO, 9, rule="vote")


@pytest.mark.parametrize(("n_labels", "n_games", "runs"), [(20, 5, 60), (3, 20, 500)])
def test_the_tutorials_intervals_cover(n_labels, n_games, runs, numpy_backend):
    path = Path(__file__).parents[2] / "tutorials" / "6_uncertainty_and_scale.py"
    script, names = ast.parse(path.read_text(encoding="utf-8")), {}
    kinds = ast.Import | ast.ImportFrom | ast.FunctionDef
    script.body = [node for node in script.body if isinstance(node, kinds)]
    exec(compile(script, path, "exec"), names)
    rng, code = np.random.default_rng(1), co.Code.one_vs_one(n_labels)
    truth = softmax(rng.normal(size=(runs, n_labels)), axis=1)
    games = np.full(code.n_classifiers, n_games)
    wins = rng.binomial(games, expit(implied_logits(code, truth)))
    found = names["intervals"](wins, games, code)
    assert 0.93 < ((found.lower <= truth) & (truth <= found.upper)).mean() < 0.975


@pytest.mark.parametrize("rule", ["kl", "quadratic"])
def test_a_rough_answer_still_honours_the_constraint_that_binds(rule):
    problem = co.CouplingProblem(
        [0.8, 0.7, 0.6], "ovo", rule=rule, constraints=lambda p: [p[0] <= 0.5]
    )
    exact, rough = problem.solve(), problem.solve(tol=1e-4)
    errors = problem.standard_error(rough, 50)
    assert errors[0] < 1e-12
    np.testing.assert_allclose(errors[1:], problem.standard_error(exact, 50)[1:])
    gradients = (problem.log_probability_gradient(each, 1) for each in (rough, exact))
    np.testing.assert_allclose(*gradients, atol=1e-9)

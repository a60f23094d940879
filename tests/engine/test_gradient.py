"""log_probability_gradient against finite differences and against the memo."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from coupling_cases import CODES, DEFINED, noisy_logits, rule_named
from numpy.testing import assert_allclose
from scipy.special import expit

import couplingopt as co

pytestmark = pytest.mark.usefixtures("backend")

SMOOTH = [p for p in DEFINED if p[0] not in ("markov", "pkpd", "vote", "normalize")]


def finite_differences(z, code, y, step=1e-5, **options):
    nudges = step * np.eye(code.n_classifiers)
    moved = z[:, None, None] + np.stack([nudges, -nudges])
    if options.get("weights") is not None:
        options["weights"] = options["weights"][:, None, None]
    p = co.couple(moved, code, logits=True, **options).probability.values
    logs = np.log(p[np.arange(len(z)), :, :, y])
    return (logs[:, 0] - logs[:, 1]) / (2 * step)


@pytest.mark.parametrize(("rule_name", "code_name"), SMOOTH)
def test_finite_differences(rule_name, code_name):
    rule, code = rule_named(rule_name), CODES[code_name]
    z = noisy_logits(code, 9, noise=1)
    weights = np.random.default_rng(0).uniform(0.5, 2, z.shape)
    if code.n_classifiers > 1:
        z[0, 0] = np.nan
    problem = co.CouplingProblem(z, code, rule=rule, weights=weights, logits=True)
    result = problem.solve()
    # The runner-up is never on the boundary here, though other labels can be.
    y = result.probability.values.argsort(axis=1)[:, -2]
    gradient = problem.log_probability_gradient(result, np.array(code.labels)[y])
    assert gradient.dims == ("sample", "classifier")
    expected = finite_differences(z, code, y, rule=rule, weights=weights)
    assert_allclose(gradient, expected, atol=2e-7)


@pytest.mark.parametrize("code_name", ["ovo", "ovr"])
def test_a_very_unlikely_label_keeps_an_accurate_gradient(code_name):
    code = CODES[code_name]
    rule = "kl" if code_name == "ovo" else "reverse_kl"
    z = noisy_logits(code, 6, spread=10).clip(-30, 30)
    problem = co.CouplingProblem(z, code, rule=rule, logits=True)
    result = problem.solve()
    y = result.probability.values.argmin(axis=1)
    assert result.probability.min() < 1e-7
    expected = finite_differences(z, code, y, rule=rule)
    assert_allclose(problem.log_probability_gradient(result, y), expected, atol=1e-7)


def test_equations_7_and_8_solved_literally():
    size, z = 5, np.random.default_rng(0).normal(size=5)
    problem = co.CouplingProblem(expit(z), "ovr", rule="reverse_kl")
    result = problem.solve()
    p, r, identity = result.probability.values, expit(z), np.eye(size)
    system = np.zeros((size + 1, size + 1))
    system[:size, :size] = identity - (1 - identity) * p / (1 - p)
    system[:size, size], system[size, :size] = size, p
    # With θ the logit, ∂ log r = 1 − r.
    sources = np.vstack([np.where(identity, 1, -r / (1 - r)) * (1 - r), np.zeros(size)])
    literal = np.linalg.solve(system, sources)[:size]
    ours = [problem.log_probability_gradient(result, y) for y in range(size)]
    assert_allclose(ours, literal, atol=1e-13)


def test_a_label_on_the_boundary_is_refused_until_there_is_a_pseudocount():
    code = co.Code([[1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]], list("abcd"))
    problem = co.CouplingProblem([[0.9, 0.85, 0.2]], code)
    with pytest.raises(ValueError, match=r"'d' has probability zero.*pseudocount"):
        problem.log_probability_gradient(problem.solve(), ["d"])
    rule = co.AlphaDivergence(-1, pseudocount=0.01)
    problem = co.CouplingProblem([[0.9, 0.85, 0.2]], code, rule=rule)
    assert np.isfinite(problem.log_probability_gradient(problem.solve(), ["d"])).all()


def test_the_gradient_follows_the_columns_as_given():
    code = co.Code.one_vs_one(list("abc"))
    plain = co.CouplingProblem([[0.9, 0.4, 0.7]], code)
    frame = pd.DataFrame([[0.3, 0.9, 0.4]], columns=["c/b", "a/b", "a/c"])
    turned = co.CouplingProblem(frame, code)
    before = plain.log_probability_gradient(plain.solve(), "a").values[0]
    after = turned.log_probability_gradient(turned.solve(), "a")
    assert after.classifier.values.tolist() == list(frame)
    assert_allclose(after[0], [-before[2], before[0], before[1]], atol=1e-12)


@pytest.mark.parametrize("rule", ["kl", "quadratic", "log_odds"])
def test_samples_without_an_answer_get_nan_and_bad_requests_an_error(rule):
    r = [[0.9, 0.4, 0.7], [0.9, np.nan, np.nan]]
    problem = co.CouplingProblem(r, "ovo", rule=rule)
    result = problem.solve()
    gradient = problem.log_probability_gradient(result, [0, 1])
    assert gradient.isnull().all("classifier").values.tolist() == [False, True]
    with pytest.raises(ValueError, match="Pass labels"):
        problem.log_probability_gradient(result, [0, 3])
    voting = co.CouplingProblem([0.9, 0.4, 0.7], "ovo", rule="vote")
    with pytest.raises(ValueError, match=r"no gradient.*'quadratic'"):
        voting.log_probability_gradient(voting.solve(), 0)


def exact_quadratic(odds, code):
    """The quadratic rule in rational arithmetic: solve (Q + 11ᵀ)p ∝ 1."""
    size = code.n_labels
    system = np.full((size, size + 1), Fraction(1))
    for ratio, sides in zip(odds, code.matrix, strict=True):
        row = np.full(size, Fraction(0))
        row[sides > 0], row[sides < 0] = 1 / (1 + ratio), -ratio / (1 + ratio)
        system[:, :size] += np.outer(row, row)
    for pivot in range(size):
        lead = system[pivot] / system[pivot, pivot]
        system -= np.outer(system[:, pivot], lead)
        system[pivot] = lead
    return system[:, size] / system[:, size].sum()


@pytest.mark.parametrize(("spread", "noise"), [(1, 0), (6, 0), (6, 3), (30, 9)])
def test_the_quadratic_gradient_is_as_accurate_as_its_probability(spread, noise):
    random, code = np.random.default_rng(0), co.Code.one_vs_one(4)
    z = random.normal(0, spread, (12, 4)) @ code.matrix.T
    z += random.normal(0, noise, z.shape)
    y = random.integers(4, size=len(z))
    problem = co.CouplingProblem(z, code, rule="quadratic", logits=True)
    result = problem.solve()
    gradient = problem.log_probability_gradient(result, y).values
    step = Fraction(1, 10**30)
    for row, label in enumerate(y):
        odds = np.array([Fraction(ratio) for ratio in np.exp(z[row])])
        own = exact_quadratic(odds, code)[label]
        exact = [
            float(
                (exact_quadratic(odds * (1 + step * unit), code)[label] / own - 1)
                / step
            )
            for unit in np.eye(6, dtype=object)
        ]
        error = min(abs(result.probability.values[row, label] / float(own) - 1), 1)
        assert_allclose(gradient[row], exact, atol=1e-11 + 3 * error)

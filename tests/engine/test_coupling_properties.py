"""What must hold for any input."""

import numpy as np
import pytest
from coupling_cases import (
    CODES,
    DEFINED,
    implied_logits,
    noisy_logits,
    noisy_predictions,
    rule_named,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import couplingopt as co
from couplingopt._coupling.solving import solve_logits

pytestmark = pytest.mark.usefixtures("backend")

seeds = st.integers(0, 2**32 - 1)
# The back end stays pinned from one example to the next, as it should.
many = settings(
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
EXACT = [
    (rule, code) for rule, code in DEFINED if "prior" not in rule and rule != "vote"
]


@many
@given(st.sampled_from(DEFINED), st.data())
def test_any_predictions_give_a_point_of_the_simplex(pair, data):
    rule, code = rule_named(pair[0]), CODES[pair[1]]
    entries = st.floats(0, 1) | st.sampled_from([0.0, 1.0, 1e-300, np.nan])
    r = data.draw(arrays(float, (3, code.n_classifiers), elements=entries))
    result = co.couple(r, code, rule=rule)
    known = result.status.values != co.Status.UNIDENTIFIED
    p = result.probability.values
    assert_array_equal(result.converged, known)
    assert known[~np.isnan(r).any(axis=1)].all()
    assert np.isnan(p[~known]).all()
    assert (p[known] >= 0).all()
    assert_allclose(p[known].sum(axis=1), 1, rtol=1e-14)


@many
@given(st.sampled_from(EXACT), seeds, st.floats(0, 3))
def test_consistent_predictions_return_their_p(pair, seed, spread):
    rule, code = rule_named(pair[0]), CODES[pair[1]]
    p = np.exp(spread * np.random.default_rng(seed).normal(size=code.n_labels))
    result = co.couple(implied_logits(code, p), code, rule=rule, logits=True)
    assert_allclose(result.probability, p / p.sum(), rtol=0, atol=1e-8)


@many
@given(st.sampled_from(DEFINED), seeds)
def test_permuting_labels_and_rows_or_flipping_rows_changes_nothing(pair, seed):
    rule, code = rule_named(pair[0]), CODES[pair[1]]
    rng, z = np.random.default_rng(seed), noisy_logits(code, 2, seed, noise=1.5)
    labels, rows = rng.permutation(code.n_labels), rng.permutation(code.n_classifiers)
    signs = rng.choice([-1, 1], code.n_classifiers)
    other = co.Code((code.matrix * signs[:, None])[rows][:, labels])
    before = co.couple(z, code, rule=rule, logits=True).probability
    after = co.couple((z * signs)[:, rows], other, rule=rule, logits=True).probability
    assert_allclose(after, before[:, labels], rtol=0, atol=1e-9)


@many
@given(st.sampled_from(EXACT), seeds, st.sampled_from([1e-30, 1e-9, 1e9, 1e30]))
def test_the_scale_of_the_weights_changes_nothing(pair, seed, scale):
    rule, code = rule_named(pair[0]), CODES[pair[1]]
    if rule in ("pkpd", "normalize"):
        with pytest.raises(ValueError, match="takes no weights"):
            co.couple(np.zeros(code.n_classifiers), code, rule=rule, weights=[scale])
        return
    r = noisy_predictions(code, 2, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.1, 3, r.shape)
    usual, scaled = (
        co.couple(r, code, rule=rule, weights=w) for w in (weights, scale * weights)
    )
    assert_allclose(scaled.probability, usual.probability, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "rule_name", ["kl", "hellinger", "kl_mass", "quadratic", "vote"]
)
@pytest.mark.parametrize("code_name", ["ovo", "ovr", "sparse"])
def test_nor_do_the_ends_of_floating_point(rule_name, code_name):
    rule, code = rule_named(rule_name), CODES[code_name]
    r = np.repeat(noisy_predictions(code, 1), 3, axis=0)
    scales = np.array([1, 2.0**1020, 2.0**-1066])
    weights = scales[:, None] * (1 + np.arange(code.n_classifiers) % 3)
    result = co.couple(r, code, rule=rule, weights=weights)
    assert_array_equal(result.status, result.status[0])
    assert_allclose(result.probability, result.probability[[0, 0, 0]], atol=1e-12)
    assert_allclose(
        result.loss, result.loss.values[0] * scales, rtol=1e-12, atol=1e-323
    )


@pytest.mark.parametrize("code_name", ["ovo", "ovr", "dense"])
@pytest.mark.parametrize("scale", [1e308, 1e-305])
def test_a_pseudocount_scales_with_the_weights(code_name, scale):
    code, answers = CODES[code_name], []
    for unit in (1, scale):
        problem = co.CouplingProblem(
            noisy_predictions(code, 2),
            code,
            rule=co.AlphaDivergence(-1, pseudocount=0.1 * unit),
            weights=np.full(code.n_classifiers, unit),
        )
        result = problem.solve()
        answers.append(
            (result.probability, problem.log_probability_gradient(result, 0))
        )
    for usual, scaled in zip(*answers, strict=True):
        assert_allclose(scaled, usual, rtol=0, atol=1e-11)


@pytest.mark.parametrize("rule", ["kl", "hellinger", "reverse_kl"])
def test_a_tree_is_solved_with_proof_though_not_convex(rule):
    code = co.Code.from_names(["cat+dog/oak+elm", "cat/dog", "oak/elm"])
    problem = co.CouplingProblem([[0.7, 0.6, 0.2], [1, 0.5, 0]], code, rule=rule)
    result = problem.solve()
    assert not problem.is_convex
    assert_array_equal(result.status, co.Status.OPTIMAL)
    assert (result.loss < result.gap).all()
    assert (result.gap <= 1e-12).all()
    expected = [[0.42, 0.28, 0.06, 0.24], [0.5, 0.5, 0, 0]]
    assert_allclose(result.probability, expected, atol=1e-11)


@pytest.mark.parametrize("rule", ["kl", "markov", "log_odds"])
def test_log_probability_goes_on_where_p_underflows(rule):
    identity = np.eye(30, dtype=int)
    chain, z = co.Code(identity[:-1] - identity[1:]), np.full((1, 29), 50.0)
    solution = solve_logits(z, chain, rule, logs=True)
    assert_allclose(solution.log_probability[0], -50 * np.arange(30), atol=1e-7)


@pytest.mark.parametrize(("rule_name", "code_name"), DEFINED)
def test_a_sample_does_not_depend_on_its_neighbours(rule_name, code_name):
    rule, code = rule_named(rule_name), CODES[code_name]
    r = noisy_predictions(code, 19, spread=3, noise=2)
    r[4], r[11, 0] = r[4].round(), np.nan
    together = co.couple(r, code, rule=rule)
    for row in (0, 4, 11, 18):
        assert co.couple(r[row], code, rule=rule).identical(together.isel(sample=row))


@pytest.mark.parametrize("solver", ["em", "mm", "cvxpy", "scipy"])
@pytest.mark.parametrize("backend", ["numpy"], indirect=True)
def test_nor_does_it_with_the_other_solvers(solver, backend):
    r = noisy_predictions(CODES["dense"], 4)
    together = co.couple(r, CODES["dense"], solver=solver)
    alone = co.couple(r[2], CODES["dense"], solver=solver)
    assert alone.identical(together.isel(sample=2))


@pytest.mark.parametrize("rule", ["kl", "quadratic", "hellinger"])
@pytest.mark.parametrize("make", ["one_vs_one", "one_vs_rest", "random_dense"])
def test_saturated_float32_at_100_labels_converges(rule, make):
    code = getattr(co.Code, make)(
        100, **{"random_state": 0} if "random" in make else {}
    )
    n = 1 if (rule, make) == ("hellinger", "one_vs_one") else 8
    r = noisy_predictions(code, n, spread=40, noise=3).astype(np.float32)
    assert ((r == 0) | (r == 1)).any()
    result = co.couple(r, code, rule=rule)
    assert result.converged.all()
    assert not (result.gap > 1e-9).any()


def test_a_strict_ranking_of_100_labels_converges():
    problem = co.CouplingProblem(np.ones(4950), "ovo")
    result = problem.solve()
    assert result.status == co.Status.OPTIMAL
    # The 99 pairs of the top label must lose as much as they are predicted to.
    assert_allclose(result.probability[1], 99 * 2.0**-53, rtol=1e-6)
    assert problem.loss(result) < 1e-10


def test_one_vs_rest_needs_no_hessian():
    z = np.random.default_rng(0).normal(-8, 2, (2, 3000))
    for rule in ("kl", "hellinger", "reverse_kl"):
        assert co.couple(z, "ovr", rule=rule, logits=True).converged.all()
    with pytest.raises(ValueError, match=r"limited to 2,000 labels.*'cvxpy'"):
        co.couple(z, "ovr", rule="quadratic", logits=True)


@pytest.mark.parametrize("rule", ["kl", "hellinger", "reverse_kl"])
def test_certain_contradictions_on_a_sparse_code_converge(rule):
    code = co.Code.random_sparse(6, 12, random_state=0)
    r = np.random.default_rng(0).integers(0, 2, (100, 12))
    result = co.couple(r, code, rule=rule)
    # A few of the draws happen to be consistent, which proves their optimum.
    expected = np.where(result.loss < 1e-12, co.Status.OPTIMAL, co.Status.LOCAL)
    assert_array_equal(result.status, expected)
    assert (result.status == co.Status.LOCAL).sum() > 90

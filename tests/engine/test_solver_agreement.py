"""Every rule on every code by every solver: agreement, or a refusal that helps."""

import re

import cvxpy as cp
import numpy as np
import pytest
from coupling_cases import (
    CODES,
    DEFINED,
    DIVERGENCES,
    FORMULAS,
    FULL,
    OBJECTIVES,
    PAIRWISE,
    noisy_predictions,
    rule_named,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import couplingopt as co
from couplingopt._jit.backend import using

SOLVERS = ["closed_form", "newton", "em", "mm", "cvxpy", "scipy"]


def expected_solvers(rule_name, code_name):
    """Restate the manual's table, apart from the dispatcher."""
    if rule_name in FORMULAS:
        return {"closed_form"}
    if rule_name == "quadratic":
        return {"newton", "cvxpy", "scipy"}
    rule, full = DIVERGENCES[rule_name], code_name in FULL
    able = {"newton", "scipy"}
    if full and not (rule.alpha == 1 and rule.pseudocount):
        able.add("em")
    if rule.alpha == -1 and (full or not rule.mass_weighted):
        able.add("mm")
    if full or rule.mass_weighted or (rule.alpha == -1 and code_name in PAIRWISE):
        able.add("cvxpy")
    return able


def weighted_problem(rule_name, code_name, n=2):
    code = CODES[code_name]
    weights = np.random.default_rng(1).uniform(0.5, 2, code.n_classifiers)
    return co.CouplingProblem(
        noisy_predictions(code, n),
        code,
        rule=rule_named(rule_name),
        weights=None if rule_name in ("pkpd", "normalize") else weights,
    )


@pytest.mark.parametrize(("rule_name", "code_name"), DEFINED)
def test_solvers_agree_or_are_refused(rule_name, code_name):
    problem = weighted_problem(rule_name, code_name)
    able, default = expected_solvers(rule_name, code_name), problem.solve()
    status = "OPTIMAL" if "cvxpy" in able else "LOCAL"
    status = co.Status["CLOSED_FORM" if rule_name in FORMULAS else status]
    assert problem.is_convex == (status != co.Status.LOCAL)
    assert_allclose(problem.loss(default), default.loss, atol=1e-13)
    with using("numba"):
        compiled = problem.solve()
    assert_array_equal(compiled.status, status)
    assert_allclose(compiled.probability, default.probability, rtol=0, atol=1e-12)
    for solver in SOLVERS:
        if solver in able:
            result = problem.solve(solver)
            assert result.solver == solver
            assert_array_equal(result.status, status)
            assert_allclose(result.probability, default.probability, rtol=0, atol=1e-5)
        else:
            with pytest.raises(ValueError, match="Use one of") as refusal:
                problem.solve(solver)
            offered = re.findall(r"'(\w+)'", str(refusal.value).split("Use one of")[1])
            assert set(offered) == able | {"auto"}


@pytest.mark.parametrize(
    ("rule", "code"),
    [(rule, code) for rule in FORMULAS for code in CODES if code not in FORMULAS[rule]],
)
def test_a_rule_is_refused_on_a_code_where_it_is_undefined(rule, code):
    with pytest.raises(ValueError, match=r"needs a one-vs.*use one of 'kl'.*'vote'"):
        co.couple(noisy_predictions(CODES[code], 1), CODES[code], rule=rule)


@pytest.mark.parametrize(("rule_name", "code_name"), DEFINED)
def test_verify_accepts_the_answer_and_rejects_a_near_miss(rule_name, code_name):
    problem = weighted_problem(rule_name, code_name, n=1)
    result = problem.solve()
    assert problem.verify(result).verified.all()
    result.probability[0, :2] += [3e-5, -3e-5]
    check = problem.verify(result)
    assert not check.verified.any()
    assert_allclose(check.difference, 3e-5, atol=1e-6)


def test_verify_scales_to_many_pairs():
    code = co.Code.one_vs_one(35)
    problem = co.CouplingProblem(noisy_predictions(code, 2), code)
    assert problem.verify(problem.solve()).verified.all()


def test_a_failed_reference_solve_reads_as_unverified(monkeypatch):
    problem = weighted_problem("kl", "ovr")
    result = problem.solve()

    def fail(*args, **kwargs):
        raise cp.SolverError("broken")

    monkeypatch.setattr(cp.Problem, "solve", fail)
    check = problem.verify(result)
    assert not (check.verified | check.reference_converged).any()
    assert check.reference_probability.isnull().all()


def test_cvxpy_compiles_once_for_more_samples_than_a_kernel_takes(monkeypatch):
    rng = np.random.default_rng(0)
    code = co.Code(rng.choice([-1, 1], (110, 100)))
    used, solve = set(), cp.Problem.solve

    def spy(problem, **arguments):
        used.add((arguments["solver"], problem))
        return solve(problem, **arguments)

    monkeypatch.setattr(cp.Problem, "solve", spy)
    co.couple(rng.uniform(0.4, 0.6, (9, 110)), code, rule="quadratic", solver="cvxpy")
    assert len(used) == len(dict(used)) > 0


def test_references_never_call_a_kernel(monkeypatch):
    convex, local = weighted_problem("kl", "dense"), weighted_problem("kl", "sparse")
    results = convex.solve(), local.solve()
    monkeypatch.delattr("couplingopt._engine.newton.method.NewtonMethod.solve")
    assert convex.verify(results[0]).verified.all()
    assert local.verify(results[1]).verified.all()


@pytest.mark.parametrize("code_name", CODES)
@pytest.mark.parametrize("rule_name", OBJECTIVES)
def test_to_cvxpy_states_the_loss(rule_name, code_name):
    problem = weighted_problem(rule_name, code_name)
    if not problem.is_convex:
        with pytest.raises(ValueError, match=r"not convex.*quadratic.*mass_weighted"):
            problem.to_cvxpy()
        return
    stated, result = problem.to_cvxpy(sample=1), problem.solve().isel(sample=1)
    assert stated.is_dcp(dpp=True)
    stated.solve("SCS", eps_abs=1e-9, eps_rel=1e-9)
    assert_allclose(stated.value, result.loss, atol=1e-6)
    if "log_strength" in stated.var_dict:
        assert code_name in PAIRWISE
        p = softmax(stated.var_dict["log_strength"].value)
    else:
        p = stated.var_dict["probability"].value
    assert_allclose(p, result.probability, atol=1e-5)


def test_a_constraint_of_ones_own_binds():
    stated = co.CouplingProblem([0.9, 0.4, 0.7], "ovo", rule="quadratic").to_cvxpy()
    p = stated.var_dict["probability"]
    cp.Problem(stated.objective, [*stated.constraints, p[1] >= 0.5]).solve()
    assert_allclose(p.value[1], 0.5, atol=1e-5)


@pytest.mark.parametrize(
    ("rule_name", "code_name", "solver"),
    [
        (rule, code, solver)
        for rule in ("kl", "kl_prior", "alpha_-0.4_prior", "reverse_kl", "quadratic")
        for code in ("ovo", "ovr", "dense", "sparse")
        for solver in sorted(expected_solvers(rule, code) & {"newton", "em", "mm"})
    ],
)
def test_history_ends_with_each_sample(rule_name, code_name, solver):
    result = weighted_problem(rule_name, code_name, n=3).solve(solver, history=True)
    assert result.loss_history.dims == ("sample", "iteration")
    if solver != "newton":  # which reports its best so far, and has the next test
        assert not (result.loss_history.diff("iteration") > 1e-13).any()
    assert_array_equal(result.loss_history.count("iteration"), result.n_iter + 1)
    assert_array_equal(result.loss_history.isel(iteration=result.n_iter), result.loss)


@pytest.mark.filterwarnings("ignore::couplingopt.ConvergenceWarning")
@pytest.mark.parametrize(
    ("rule_name", "code_name", "start", "most_steps"),
    [
        ("kl", "ovo", [1, 1e-9, 1, 1e-9], 14),
        ("kl_prior", "some_pairs", [1e-9, 1, 1e-9, 1], 14),
        # From here a whole step overshoots, and only the line search stops a rise.
        ("reverse_kl", "ovo", [1, 0.05, 1, 0.05], 20),
        ("kl", "ovr", None, 6),
        ("hellinger", "ovr", None, 6),
        ("kl_prior", "dense", None, 12),
        ("quadratic", "sparse", None, 14),
    ],
)
def test_every_newton_step_gains(backend, rule_name, code_name, start, most_steps):
    # The best loss so far cannot rise, but it stalls after a step that does not gain.
    problem = weighted_problem(rule_name, code_name, n=6)
    result = problem.solve(start=start, history=True)
    assert result.n_iter.max() <= most_steps
    for limit in (0, 1, 2):
        reached = problem.loss(problem.solve(start=start, max_iter=limit))
        assert_allclose(result.loss_history[:, limit], reached, rtol=1e-12)
    excess = (result.loss_history - result.loss).values
    unfinished = excess[:, :-1] > 1e-10
    assert unfinished[:, 0].all()
    assert (np.diff(excess) < 0)[unfinished].all()


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("solver", ["newton", "em", "mm"])
def test_a_tiny_step_is_not_taken_for_convergence(solver):
    problem = weighted_problem("kl", "exhaustive")
    result = problem.solve(solver, start=[1e-12, 0.3, 0.3, 0.4])
    assert_allclose(result.probability, problem.solve().probability, atol=1e-8)


@pytest.mark.parametrize("solver", ["newton", "em", "mm", "scipy"])
@pytest.mark.usefixtures("backend")
def test_stopping_short_returns_the_iterate_with_one_warning(solver):
    problem = weighted_problem("kl", "dense", n=20)
    with pytest.warns(co.ConvergenceWarning, match="20 of 20") as caught:
        result = problem.solve(solver, max_iter=2)
    assert [warning.filename for warning in caught] == [__file__]
    assert_array_equal(result.status, co.Status.MAX_ITER)
    assert not result.converged.any()
    assert_allclose(result.loss, problem.loss(result), atol=1e-13)
    assert (result.loss - problem.solve().loss <= result.gap).all()


@pytest.mark.parametrize("solver", ["newton", "em", "mm"])
@pytest.mark.usefixtures("backend")
def test_a_looser_tolerance_stops_sooner_and_is_met(solver):
    problem = weighted_problem("kl", "dense", n=5)
    loose, tight = problem.solve(solver, tol=1e-3), problem.solve(solver)
    assert (loose.gap <= 1e-3).all()
    assert (loose.n_iter < tight.n_iter).all()


def test_vote_ranks_as_hamming_decoding_on_a_sparse_code():
    code = CODES["sparse"]
    signs = np.random.default_rng(0).choice([-1, 0, 1], (50, code.n_classifiers))
    distance = (1 - signs[:, :, None] * code.matrix).sum(axis=1)
    p = co.couple(signs, code, rule="vote", logits=True).probability.values
    assert_array_equal(p == p.max(1)[:, None], distance == distance.min(1)[:, None])


def test_vote_weights_the_votes_and_halves_a_tie():
    result = co.couple([0.9, 0.5, 0.2], "ovo", rule="vote", weights=[4, 2, 2])
    assert_allclose(result.probability, np.array([5, 0, 3]) / 8)

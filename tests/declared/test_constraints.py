"""Linear constraints, against cvxpy problems that are written out here."""

import pickle
import warnings

import cvxpy as cp
import numpy as np
import pytest
import xarray as xr
from coupling_cases import CODES, noisy_logits, noisy_predictions
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import couplingopt as co
from couplingopt._jit.backend import using

PETS = co.Code.one_vs_one(["cat", "dog", "fox", "owl"])
OPTIMAL, LOCAL = co.Status.OPTIMAL, co.Status.LOCAL


def descending(p):
    return [p[p.labels[:-1]] >= p[p.labels[1:]]]


def solve_tightly(objective, constraints):
    problem = cp.Problem(cp.Minimize(objective), constraints)
    problem.solve(solver="SCS", eps_abs=1e-11, eps_rel=1e-11, max_iters=200_000)
    assert problem.status == cp.OPTIMAL
    return problem.value


def by_cvxpy(rule, code, r, w, constrain):
    p = cp.Variable(code.n_labels, nonneg=True)
    plus, minus = (code.matrix > 0) @ p, (code.matrix < 0) @ p
    if rule == "quadratic":
        terms = cp.square(cp.multiply(1 - r, plus) - cp.multiply(r, minus))
    elif rule == "reverse_kl":
        terms = cp.rel_entr(plus, r) + cp.rel_entr(minus, 1 - r)
    else:
        terms = cp.rel_entr(r, plus) + cp.rel_entr(1 - r, minus)
    least = solve_tightly(w @ terms, [cp.sum(p) == 1, *constrain(p)])
    return p.value, least


def check_against(problem, reference, least):
    for backend in ("numpy", "numba"):
        with using(backend):
            result = problem.solve()
            with warnings.catch_warnings(
                action="ignore", category=co.ConvergenceWarning
            ):
                early = [problem.solve(max_iter=steps) for steps in (1, 3, 5)]
        assert (result.status, result.solver) == (OPTIMAL, "newton")
        np.testing.assert_allclose(result.probability, reference, atol=1e-6)
        for each in (result, *early):
            assert -1e-8 <= each.loss - least <= each.gap + 1e-9


@settings(max_examples=20)
@given(
    st.sampled_from(
        [("quadratic", name) for name in ("ovo", "some_pairs", "sparse", "ovr")]
        + [("kl", "ovr"), ("kl", "dense"), ("reverse_kl", "exhaustive")]
    ),
    st.integers(1, 6),
    st.integers(0, 2),
    st.integers(0, 2**32),
)
def test_random_linear_constraints_agree_with_cvxpy(case, n_bounds, n_equal, seed):
    rule, code, rng = case[0], CODES[case[1]], np.random.default_rng(seed)
    inside = rng.dirichlet(np.full(code.n_labels, 3))
    bounds, fixed = np.split(
        rng.normal(size=(n_bounds + n_equal, len(inside))), [n_bounds]
    )
    limits = bounds @ inside + rng.uniform(0, 0.1, n_bounds)

    def constrain(p):
        return [bounds @ p[:] <= limits, *(row @ p[:] == row @ inside for row in fixed)]

    r, w = (
        noisy_predictions(code, 1, seed=seed)[0],
        rng.uniform(0.5, 2, len(code.matrix)),
    )
    problem = co.CouplingProblem(r, code, rule=rule, weights=w, constraints=constrain)
    check_against(problem, *by_cvxpy(rule, code, r, w, constrain))


@settings(max_examples=12)
@given(st.permutations(range(4)), st.sampled_from([0, 0.3]), st.integers(0, 2**32))
def test_kl_on_pairs_is_certified_under_orders_ratios_and_floors(order, mu, seed):
    (a, b, c, d), code, rng = order, CODES["ovo"], np.random.default_rng(seed)
    ratio, floor = rng.uniform(0.3, 3), rng.uniform(0.1, 0.6)
    r = noisy_predictions(code, 1, seed=seed, spread=1.5)[0]
    theta = cp.Variable(4)
    odds, log_p = code.matrix @ theta, theta - cp.log_sum_exp(theta)
    entropy = np.sum(r * np.log(r) + (1 - r) * np.log1p(-r))
    least = solve_tightly(
        cp.sum(cp.logistic(odds)) - r @ odds + entropy - mu * cp.sum(log_p),
        [
            theta[a] >= theta[b],
            theta[b] <= np.log(ratio) + theta[c],
            log_p[d] >= np.log(floor),
            cp.sum(theta) == 0,
        ],
    )
    problem = co.CouplingProblem(
        r,
        code,
        rule=co.AlphaDivergence(-1, mu),
        constraints=lambda p: [p[a] >= p[b], p[b] <= ratio * p[c], p[d] >= floor],
    )
    assert problem.is_convex
    check_against(problem, softmax(theta.value), least)


@pytest.mark.parametrize("rule", ["kl", "quadratic", "hellinger"])
def test_a_constraint_that_does_not_bind_changes_nothing(rule, backend):
    r = noisy_predictions(PETS, 12)
    free = co.couple(r, PETS, rule=rule)
    bound = co.couple(r, PETS, rule=rule, constraints=lambda p: [p["cat"] <= 0.25])
    slack = (free.probability.sel(label="cat") <= 0.25).values
    assert 0 < slack.sum() < len(r)
    xr.testing.assert_identical(bound.isel(sample=slack), free.isel(sample=slack))
    np.testing.assert_allclose(bound.probability[~slack, 0], 0.25, atol=1e-12)


@pytest.mark.parametrize(
    ("rule", "code"), [("kl", "ovo"), ("kl", "dense"), ("kl", "sparse")]
)
def test_back_ends_agree_and_samples_do_not_mix(rule, code):
    code, results = CODES[code], []
    r = noisy_predictions(code, 9, spread=1.5)
    for backend in ("numpy", "numba"):
        with using(backend):
            results.append(co.couple(r, code, rule=rule, constraints=descending))
            alone = co.couple(r[4:5], code, rule=rule, constraints=descending)
        np.testing.assert_array_equal(alone.probability[0], results[-1].probability[4])
    np.testing.assert_allclose(*(each.probability for each in results), atol=1e-12)


def test_a_bound_on_a_sum_is_searched_and_marked_local(backend):
    problem = co.CouplingProblem(
        [0.05, 0.01, 0.5, 0.1, 0.05, 0.1],
        "ovo",
        constraints=lambda p: [p[0] + p[1] >= 0.9],
    )
    result = problem.solve()
    assert not problem.is_convex
    assert result.status == LOCAL
    assert np.isnan(result.gap)
    ends = [problem.solve(start=start).loss for start in np.eye(4)[:2] * 0.96 + 0.01]
    assert max(ends) - min(ends) == pytest.approx(9.108 - 7.442, abs=2e-3)
    assert result.loss == pytest.approx(min(ends))
    with pytest.raises(ValueError, match="not convex under these constraints"):
        problem.to_cvxpy()


SINGULAR = {
    "repeated": lambda p: (
        [p[0] >= p[1]] * 2 + [p[1] == p[0], p[2] == p[1], p[0] == p[2]]
    ),
    "cycle": lambda p: [p[0] >= p[1], p[1] >= p[2], p[2] >= p[0], p[:] <= np.inf],
    "sliver": lambda p: [p[0] >= p[1], p[1] >= p[2], p[2] * (1 + 1e-9) >= p[0]],
}


@pytest.mark.parametrize("shape", SINGULAR)
@pytest.mark.parametrize("rule", ["kl", "quadratic"])
def test_redundant_rows_and_sets_without_an_interior(shape, rule, backend):
    r = noisy_predictions(CODES["ovo"], 3)
    plain = co.couple(r, "ovo", rule=rule, constraints=lambda p: p[[0, 1]] == p[2])
    result = co.couple(r, "ovo", rule=rule, constraints=SINGULAR[shape])
    assert (result.status == OPTIMAL).all()
    np.testing.assert_allclose(result.probability, plain.probability, atol=1e-8)


@pytest.mark.parametrize("rule", ["kl", "quadratic"])
@pytest.mark.parametrize(
    "point", [[0.1, 0.2, 0.3, 0.4], [0.7, 0, 0.3, 0], [0, 0, 1, 0]]
)
def test_constraints_that_leave_one_point(rule, point):
    r = noisy_predictions(PETS, 2)
    result = co.couple(r, PETS, rule=rule, constraints=lambda p: [p[:] >= point])
    assert result.converged.all()
    np.testing.assert_allclose(result.probability, [point] * 2, rtol=1e-12)


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("quadratic", "ovo"),
        ("reverse_kl", "ovr"),
        (co.AlphaDivergence(-0.6, mass_weighted=True), "ovo"),
    ],
)
def test_a_forced_zero_is_the_limit_of_a_small_bound(rule, code):
    r = noisy_predictions(CODES[code], 1)
    problem = co.CouplingProblem(
        r, code, rule=rule, constraints=lambda p: [cp.sum(p[[0, 2, 3]]) >= 1]
    )
    result = problem.solve()
    nearly = co.couple(r, code, rule=rule, constraints=lambda p: [p[1] <= 1e-50])
    assert result.probability[0, 1] == 0
    assert result.status == OPTIMAL
    np.testing.assert_allclose(result.probability, nearly.probability, atol=1e-7)
    np.testing.assert_allclose(result.loss, nearly.loss, atol=1e-7)
    assert problem.to_cvxpy().solve() == pytest.approx(result.loss.item(), abs=1e-5)
    assert problem.verify(result).verified.all()


def test_kl_treats_a_forced_zero_as_no_candidate():
    r, rule = noisy_predictions(PETS, 3), co.AlphaDivergence(-1, 0.1)
    forced = co.couple(r, PETS, rule=rule, constraints=lambda p: [p["dog"] == 0])
    without = co.couple(r, PETS, rule=rule, candidates=[True, False, True, True])
    xr.testing.assert_allclose(
        forced[["probability", "loss"]], without[["probability", "loss"]]
    )


def test_an_order_holds_among_rare_labels(backend):
    logits = CODES["ovo"].matrix @ [0.0, -60, -50, -1]
    result = co.couple(logits, "ovo", logits=True, constraints=lambda p: [p[1] >= p[2]])
    assert result.status == OPTIMAL
    np.testing.assert_allclose(result.probability[1], result.probability[2], rtol=1e-9)
    assert result.probability[1] < 1e-20


@pytest.mark.parametrize("code", ["ovo", "ovr"])
def test_a_long_chain_of_ratios_is_not_taken_for_zeros(code):
    n_rows = {"ovo": 190, "ovr": 20}[code]
    result = co.couple(
        np.full(n_rows, 0.5),
        code,
        constraints=lambda p: [p[range(19)] >= 10 * p[range(1, 20)]],
    )
    assert result.status == OPTIMAL
    np.testing.assert_allclose(
        result.probability, 0.9 * 0.1 ** np.arange(20), rtol=1e-9
    )


@pytest.mark.parametrize("rule", ["kl", "quadratic"])
def test_verify_rejects_what_is_infeasible_or_not_the_best(rule):
    r = noisy_predictions(PETS, 1, seed=3)
    problem = co.CouplingProblem(r, PETS, rule=rule, constraints=descending)
    for solver in ("auto", "scipy"):
        assert problem.verify(problem.solve(), solver=solver).verified.all()
    outside = problem.verify(co.couple(r, PETS, rule=rule))
    assert outside.violation > 0.01
    assert not outside.verified.any()
    assert not problem.verify([0.4, 0.3, 0.2, 0.1]).verified.any()


@pytest.mark.parametrize(
    ("rule", "code", "constrain"),
    [
        ("kl", "ovo", descending),
        ("kl", "ovo", lambda p: [p[0] + p[1] == 0.7, p[3] == 0]),
        ("quadratic", "sparse", descending),
        (co.AlphaDivergence(0.3, [0.1, 0, 0.5, 0]), "ovr", lambda p: [p[0] <= 0.2]),
    ],
)
def test_gradients_honour_the_constraints(rule, code, constrain):
    code, step = CODES[code], 1e-5
    z, options = noisy_logits(code, 4), {"rule": rule, "constraints": constrain}
    problem = co.CouplingProblem(z, code, logits=True, **options)
    gradient = problem.log_probability_gradient(problem.solve(), 1)
    nudged = z[:, None] + step * np.array([1, -1])[:, None, None, None] * np.eye(
        z.shape[1]
    )
    up, down = np.log(
        co.couple(expit(nudged), code, **options).probability[..., 1].values
    )
    np.testing.assert_allclose(gradient, (up - down) / (2 * step), atol=1e-6)


def test_linear_constraints_are_called_once_and_kept_as_arrays():
    pytest.importorskip("dask")
    calls, r = [], noisy_predictions(PETS, 6)
    lazy = xr.DataArray(r, dims=("sample", "classifier")).chunk(sample=2)
    problem = co.CouplingProblem(
        lazy, PETS, constraints=lambda p: calls.append(p) or descending(p)
    )
    result = pickle.loads(pickle.dumps(problem)).solve()
    assert result.probability.chunks
    eager = co.couple(r, PETS, constraints=descending)
    np.testing.assert_array_equal(result.probability, eager.probability)
    assert len(calls) == 1


def test_a_history_ends_at_the_answer():
    r = noisy_predictions(PETS, 3)
    problem = co.CouplingProblem(r, PETS, constraints=lambda p: [p["cat"] >= p["dog"]])
    result = problem.solve(history=True)
    np.testing.assert_allclose(
        result.loss_history.isel(iteration=result.n_iter), result.loss
    )


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        (lambda p: [p["cat"] >= 0.6, p["dog"] >= 0.5], "infeasible"),
        (lambda p: [p["cat"] >= 0.5 + 1e-11, p["dog"] >= 0.5], "infeasible"),
        (lambda p: [cp.sum(p[:]) == 2], "infeasible"),
        (lambda p: [cp.sum_squares(p[:]) <= 0.2], "infeasible"),
        (lambda p: [p["cat"] / p["dog"] <= 2], "not convex"),
        (lambda p: [cp.max(p[:]) >= 0.5], "not convex"),
        (lambda p: [p["cow"] <= 0.5], "unknown label, 'cow'"),
        (lambda p: [p[0] <= 0.5], "unknown label, 0"),
        (lambda p: [p[1:] <= 0.5], "no slice"),
        (lambda p: [p <= 0.5], "Index p"),
        (lambda p: [cp.sum(p) <= 0.5], "Index p"),
        (lambda p: [p["cat"] <= np.nan], "NaN"),
        (lambda p: [p["cat"] <= cp.Variable()], "other than p"),
        (lambda p: [p["cat"] - 0.5], "must return cvxpy constraints"),
        (lambda p: None, "must return cvxpy constraints"),
        ([], "must be a function"),
    ],
)
def test_bad_constraints_are_refused_with_the_cause(constraints, cause):
    with pytest.raises(ValueError, match=cause):
        co.CouplingProblem(np.full(6, 0.5), PETS, constraints=constraints)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rule": "markov"}, "formula, so it cannot take constraints"),
        ({"solver": "mm"}, "cannot take constraints.*'newton'"),
        ({"solver": "cvxpy"}, "not convex.*'scipy'"),
    ],
)
def test_rules_and_solvers_that_cannot_take_constraints_say_so(options, cause):
    with pytest.raises(ValueError, match=cause):
        co.couple(
            np.full(6, 0.5), PETS, constraints=lambda p: p["cat"] <= 0.2, **options
        )


def test_a_proof_is_not_lost_while_the_answer_settles(backend):
    r = [[0.88, 1, 0], [0, 0.59, 1], [0, 1, 0.59], [1, 0.78, 0]]
    result = co.couple(r, "ovr", constraints=lambda p: [p[:] <= 0.5])
    assert (result.status == co.Status.OPTIMAL).all()
    np.testing.assert_allclose(result.probability, np.ceil(r) / 2, atol=1e-12)

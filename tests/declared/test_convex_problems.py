"""Constraints that are not linear, and losses of the user's own."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from coupling_cases import CODES, implied_logits, noisy_predictions
from scipy.special import expit

import couplingopt as co

OVO = CODES["ovo"]


def residual(r, plus, minus):
    return cp.multiply(1 - r, plus) - cp.multiply(r, minus)


def absolute(r, plus, minus):
    return cp.abs(residual(r, plus, minus))


def squared(r, plus, minus):
    return cp.square(residual(r, plus, minus))


def kl(r, plus, minus):
    return cp.rel_entr(r, plus) + cp.rel_entr(1 - r, minus)


def ball(p):
    return [cp.sum_squares(p[:]) <= 0.26]


def simplex_grid(steps):
    a, b = np.triu_indices(steps - 1)
    return np.column_stack([a + 1, b - a + 0.5, steps - b - 1.5]) / steps


@pytest.mark.parametrize(
    ("function", "name", "code"),
    [
        (squared, "quadratic", "ovo"),
        (squared, "quadratic", "sparse"),
        (kl, "kl", "dense"),
    ],
)
@pytest.mark.parametrize("constraints", [None, lambda p: [p[0] >= p[1] + 0.2]])
def test_restating_a_built_in_rule_gives_its_answers(function, name, code, constraints):
    code = CODES[code]
    r = noisy_predictions(code, 2)
    r[1, 2] = np.nan
    options = {
        "weights": np.linspace(1, 3, len(code.matrix)),
        "constraints": constraints,
    }
    built_in = co.couple(r, code, rule=name, **options)
    own = co.couple(r, code, rule=co.ConvexRule(function, name="own"), **options)
    assert (own.rule, own.solver) == ("own", "cvxpy")
    assert (own.status == co.Status.OPTIMAL).all()
    np.testing.assert_allclose(own.probability, built_in.probability, atol=1e-6)
    np.testing.assert_allclose(own.loss, built_in.loss, atol=1e-8)


def test_an_absolute_loss_ignores_one_broken_classifier():
    truth = np.array([0.3, 0.25, 0.2, 0.15, 0.1])
    r = expit(implied_logits(co.Code.one_vs_one(5), truth))
    r[3] = 0.02
    problem = co.CouplingProblem(r, "ovo", rule=co.ConvexRule(absolute))
    result = pickle.loads(pickle.dumps(problem)).solve()
    np.testing.assert_allclose(result.probability, truth, atol=1e-8)
    check = problem.verify(result)
    assert check.verified
    assert check.solver == "scipy"
    assert not problem.verify(co.couple(r, "ovo")).verified
    assert problem.to_cvxpy().solve() == pytest.approx(result.loss.item(), abs=1e-6)


def test_a_negative_loss_is_neither_clipped_nor_taken_for_a_gap():
    r = noisy_predictions(CODES["ovr"], 1)
    problem = co.CouplingProblem(r, "ovr", rule=co.ConvexRule(lambda *a: kl(*a) - 2))
    least = co.couple(r, "ovr").loss.item() - 8
    result = problem.solve()
    assert result.loss.item() == pytest.approx(least, abs=1e-8)
    assert problem.loss(result).item() == pytest.approx(least, abs=1e-8)
    for solver, steps in (("cvxpy", 2), ("scipy", 2)):
        with pytest.warns(co.ConvergenceWarning):
            early = problem.solve(solver, max_iter=steps)
        assert 1e-6 < early.loss - least <= early.gap


def test_verify_accepts_any_minimiser_that_is_feasible():
    rule = co.ConvexRule(lambda *a: cp.pos(absolute(*a) - 0.05))
    problem = co.CouplingProblem(
        np.full((3, 3), 0.5), "ovo", rule=rule, constraints=lambda p: [p[0] >= p[1]]
    )
    claims = [[0.36, 0.3, 0.34], [0.3, 0.36, 0.34], [0.5, 0.2, 0.3]]
    assert problem.verify(claims).verified.values.tolist() == [True, False, False]


def test_without_subgradients_no_gap_is_claimed(monkeypatch):
    nothing = property(lambda self: dict.fromkeys(self.variables()))
    monkeypatch.setattr(cp.abs, "grad", nothing)
    for options in (
        {"rule": co.ConvexRule(absolute)},
        {"rule": "quadratic", "constraints": lambda p: cp.abs(p[0] - 0.2) <= 0.1},
    ):
        result = co.couple([0.9, 0.4, 0.7], "ovo", **options)
        assert result.status == co.Status.LOCAL
        assert np.isnan(result.gap)


def test_the_function_sees_the_code_s_rows_whatever_the_columns():
    code = co.Code.one_vs_one(["a", "b", "c"])
    rule = co.ConvexRule(
        lambda *a: cp.multiply([1, 5, 2], squared(*a)) + 0.1 * cp.pos(residual(*a))
    )
    plain = co.couple([[0.9, 0.4, 0.7]], code, rule=rule)
    mixed = pd.DataFrame({"c/b": [0.3], "a/b": [0.9], "c/a": [0.6]})
    np.testing.assert_allclose(
        co.couple(mixed, code, rule=rule).probability, plain.probability, atol=1e-8
    )
    fewer = co.couple(mixed, code, rule=rule, candidates=[True, False, True])
    np.testing.assert_allclose(fewer.probability, [[0.4, 0, 0.6]], atol=1e-8)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda r, plus, minus: cp.abs(r - plus / (plus + minus)), "not convex"),
        (lambda *a: cp.sum(squared(*a)), "one loss for each of the 3"),
        (lambda r, plus, minus: r, "must return a cvxpy expression"),
        (lambda r, plus, minus: plus + cp.Variable(3), "no variables but"),
        ("absolute", "needs a function"),
    ],
)
def test_a_bad_loss_is_refused(function, cause):
    with pytest.raises(ValueError, match=cause):
        co.couple([0.9, 0.4, 0.7], "ovo", rule=co.ConvexRule(function))


@pytest.mark.parametrize(
    ("rule", "status"), [("quadratic", co.Status.OPTIMAL), ("kl", co.Status.LOCAL)]
)
def test_curved_constraints_beat_every_feasible_point_of_a_grid(rule, status):
    r, grid = [0.9, 0.8, 0.3], simplex_grid(150)
    grid = grid[(grid**2).sum(axis=1) <= 0.38]
    result = co.couple(
        r, "ovo", rule=rule, constraints=lambda p: [cp.SOC(cp.sqrt(0.38), p[:])]
    )
    assert (result.status, result.solver) == (status, "cvxpy")
    assert (result.probability**2).sum() == pytest.approx(0.38, abs=1e-8)
    losses = co.CouplingProblem(np.tile(r, (len(grid), 1)), "ovo", rule=rule).loss(grid)
    assert 0 <= losses.min() - result.loss <= 0.02 * result.loss


def test_a_constraint_with_kinks_equals_its_linear_form():
    r, options = noisy_predictions(OVO, 2, spread=2), {"rule": "quadratic"}
    problem = co.CouplingProblem(
        r, OVO, constraints=lambda p: [cp.norm(p[:], "inf") <= 0.28], **options
    )
    result = problem.solve()
    linear = co.couple(r, OVO, constraints=lambda p: [p[:] <= 0.28], **options)
    assert (result.status == co.Status.OPTIMAL).all()
    np.testing.assert_allclose(result.probability, linear.probability, atol=1e-7)
    check = problem.verify(result)
    assert check.verified.all()
    assert check.solver == "scipy"


def test_curved_constraints_compile_once_and_spare_the_samples_inside(monkeypatch):
    r = np.vstack([np.full(6, 0.51), noisy_predictions(OVO, 3, spread=2)])
    problem = co.CouplingProblem(r, OVO, rule="quadratic", constraints=ball)
    made, construct = [], cp.Problem.solve
    monkeypatch.setattr(
        cp.Problem, "solve", lambda self, **k: made.append(self) or construct(self, **k)
    )
    result = problem.solve()
    assert len(made) == 3
    assert len(set(map(id, made))) == 1
    free = co.couple(r, OVO, rule="quadratic")
    np.testing.assert_array_equal(result.probability[0], free.probability[0])
    with pytest.raises(ValueError, match="not linear binds"):
        problem.log_probability_gradient(result, 0)
    with pytest.raises(ValueError, match="linear constraints only"):
        problem.solve("newton")


def test_curved_constraints_work_in_threads_and_pickle_by_reference():
    pytest.importorskip("dask")
    r = noisy_predictions(OVO, 4, spread=2)
    lazy = xr.DataArray(r, dims=("sample", "classifier")).chunk(sample=1)
    problem = co.CouplingProblem(lazy, OVO, rule="quadratic", constraints=ball)
    result = pickle.loads(pickle.dumps(problem)).solve().compute(num_workers=2)
    eager = co.couple(r, OVO, rule="quadratic", constraints=ball)
    np.testing.assert_allclose(result.probability, eager.probability, atol=1e-10)


@pytest.mark.parametrize(("factor", "weight"), [(1e-8, 1), (1, 1e6), (1e8, 1e-3)])
def test_the_units_of_a_loss_and_its_weights_change_nothing(factor, weight):
    r, weights = noisy_predictions(OVO, 1), np.full(OVO.n_classifiers, weight)
    rule = co.ConvexRule(lambda *sides: factor * squared(*sides))
    problem = co.CouplingProblem(r, OVO, rule=rule, weights=weights)
    result, expected = problem.solve(), co.couple(r, OVO, rule="quadratic")
    assert result.status.item() == co.Status.OPTIMAL
    np.testing.assert_allclose(result.probability, expected.probability, atol=1e-7)
    np.testing.assert_allclose(result.loss, factor * weight * expected.loss)
    assert problem.verify(result).verified.item()
    assert not problem.verify(np.full(4, 0.25)).verified.item()


def test_a_curved_constraint_is_verified_with_counts_as_weights():
    r, weights = noisy_predictions(OVO, 1), np.full(OVO.n_classifiers, 1e6)
    problem = co.CouplingProblem(
        r, OVO, rule="quadratic", weights=weights, constraints=ball
    )
    assert problem.verify(problem.solve()).verified.item()


def test_a_bound_on_the_entropy_is_proven_among_candidates():
    def spread_out(p):
        return [cp.sum(cp.entr(p[:])) >= 1.09]

    options = {"rule": "quadratic", "constraints": spread_out}
    r, candidates = [0.8, 0.7, 0.9, 0.6, 0.2, 0.4], [True, True, True, False]
    problem = co.CouplingProblem(r, OVO, candidates=candidates, **options)
    result, alone = problem.solve(), co.couple([0.8, 0.7, 0.6], "ovo", **options)
    assert result.status == co.Status.OPTIMAL
    np.testing.assert_allclose(result.probability[:3], alone.probability, atol=1e-6)
    assert problem.verify(result).verified


def test_a_root_of_a_label_that_is_no_candidate_does_no_harm():
    def even(p):
        return [cp.sum(cp.sqrt(p[:])) >= 1.73]

    options = {"rule": "quadratic", "constraints": even}
    r, candidates = [0.8, 0.7, 0.9, 0.6, 0.2, 0.4], [True, True, True, False]
    result = co.couple(r, OVO, candidates=candidates, **options)
    alone = co.couple([0.8, 0.7, 0.6], "ovo", **options)
    assert result.status == co.Status.OPTIMAL
    np.testing.assert_allclose(result.probability[:3], alone.probability, atol=1e-5)

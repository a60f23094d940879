"""The engine's boundary: a plan, made once, takes a batch to its solution."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from coupling_cases import CODES, noisy_logits
from numpy.testing import assert_array_equal

import couplingopt as co
from couplingopt._declared.stated import state_rule
from couplingopt._engine.batch import Batch
from couplingopt._engine.plan import make_plan
from couplingopt._engine.quadratic import Quadratic

pytestmark = pytest.mark.usefixtures("numpy_backend")


def ordered(p):
    return [p[0] <= p[1]]


def in_a_ball(p):
    return [cp.norm(p[:]) <= 0.51]


def squared(r, plus, minus):
    return cp.square(cp.multiply(1 - r, plus) - cp.multiply(r, minus))


def plan_of(code, rule, solver="auto", constraints=None):
    stated = state_rule(rule, code, constraints)
    return make_plan(stated, code._structure, code.labels, solver)


@pytest.mark.parametrize(
    ("code_name", "rule", "solver", "constraints"),
    [
        ("ovo", "vote", "closed_form", None),
        ("ovo", "kl", "newton", ordered),
        ("ovr", "kl", "em", None),
        ("ovo", "kl", "mm", None),
        ("ovo", "kl", "scipy", ordered),
        ("ovo", "kl", "cvxpy", in_a_ball),
        ("ovo", co.ConvexRule(squared), "scipy", None),
    ],
)
def test_a_pickled_plan_gives_what_couple_does(code_name, rule, solver, constraints):
    code = CODES[code_name]
    z = noisy_logits(code, 1)
    plan = pickle.loads(pickle.dumps(plan_of(code, rule, solver, constraints)))
    solution = plan.solve(Batch(plan.structure, z, True, np.ones(z.shape)))
    expected = co.couple(
        z, code, rule=rule, logits=True, solver=solver, constraints=constraints
    )
    assert solution.converged.all()
    assert_array_equal(solution.probability, expected.probability)
    assert_array_equal(solution.status, expected.status)


@pytest.mark.parametrize("rule", ["kl", "quadratic"])
def test_unidentified_and_rescaled_samples_leave_the_others_alone(rule):
    code = CODES["ovo"]
    z, plan = noisy_logits(code, 12), plan_of(code, rule)
    weights = np.ones(z.shape)
    weights[0], weights[1] = 0, 1e200
    batch = Batch(plan.structure, z, True, weights)
    whole, others = plan.solve(batch), plan.solve(batch.take(slice(2, None)))
    assert whole.status[0] == co.Status.UNIDENTIFIED
    assert np.isnan(whole.log_probability[0]).all()
    assert_array_equal(whole.log_probability[2:], others.log_probability)


def test_constraints_give_a_subclass_no_method_either():
    class Other(Quadratic):
        name = "other"

    with pytest.raises(ValueError, match=r"'newton'.*'other'.*routine"):
        plan_of(CODES["ovo"], Other(), "newton", ordered)

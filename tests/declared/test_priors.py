"""A pseudocount for each label."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from coupling_cases import CODES, noisy_logits, noisy_predictions
from sklearn.linear_model import LogisticRegression

import couplingopt as co

COUNTS = np.array([2.0, 0.0, 0.5, 1.0])
PETS = co.Code.one_vs_one(["cat", "dog", "fox"])


@pytest.mark.parametrize("solver", ["newton", "em", "mm", "cvxpy", "scipy"])
def test_a_pseudocount_is_a_classifier_that_is_sure_of_its_label(solver):
    code = CODES["exhaustive"]
    r = noisy_predictions(code, 2)
    result = co.couple(r, code, rule=co.AlphaDivergence(-1, COUNTS), solver=solver)
    longer = co.Code(
        np.vstack([code.matrix, CODES["ovr"].matrix]), names=list("abcdefghijk")
    )
    observed = co.couple(
        np.hstack([r, np.ones((2, 4))]), longer, weights=np.append(np.ones(7), COUNTS)
    )
    np.testing.assert_allclose(result.probability, observed.probability, atol=1e-6)
    np.testing.assert_allclose(result.loss, observed.loss, atol=1e-6)


@pytest.mark.parametrize(
    ("alpha", "code", "solver"),
    [(-1, "ovo", "cvxpy"), (-1, "ovo", "mm"), (0.4, "ovr", "em"), (0, "ovo", "scipy")],
)
def test_solvers_and_gradients_agree(alpha, code, solver, backend):
    options = {"rule": co.AlphaDivergence(alpha, COUNTS), "logits": True}
    z = noisy_logits(CODES[code], 1)[0]
    problem = co.CouplingProblem(z, code, **options)
    result = problem.solve()
    np.testing.assert_allclose(
        result.probability, problem.solve(solver).probability, atol=1e-6
    )
    nudged = z + 1e-5 * np.array([1, -1])[:, None, None] * np.eye(len(z))
    up, down = np.log(co.couple(nudged, code, **options).probability[..., 1].values)
    gradient = problem.log_probability_gradient(result, 1)
    np.testing.assert_allclose(gradient, (up - down) / 2e-5, atol=1e-6)


def test_every_way_to_write_the_prior_means_the_same():
    named = {"fox": 0.5, "cat": 2, "dog": 1}
    series = pd.Series(named).rename_axis("label")
    rules = [
        co.AlphaDivergence(-1, given) for given in (named, series, series.to_xarray())
    ]
    assert len({*rules, pickle.loads(pickle.dumps(rules[0]))}) == 1
    assert len({rules[0], co.AlphaDivergence(-1, named | {"fox": 1})}) == 2
    in_order = co.AlphaDivergence(-1, np.array([2, 1, 0.5]))
    assert {in_order} == {co.AlphaDivergence(-1, [2, 1, 0.5])}
    xr.testing.assert_identical(
        *(co.couple([0.9, 0.4, 0.7], PETS, rule=rule) for rule in (rules[0], in_order))
    )


@pytest.mark.filterwarnings("ignore::couplingopt.IdentificationWarning")
def test_a_prior_decides_only_the_labels_that_it_counts():
    def couple(counts):
        return co.couple(
            [0.75, np.nan, np.nan], PETS, rule=co.AlphaDivergence(-1, counts)
        )

    np.testing.assert_allclose(couple([1, 0, 3]).probability, [7 / 32, 1 / 32, 0.75])
    assert couple([1, 3, 0]).status == co.Status.UNIDENTIFIED


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ({"cat": 1, "dog": 1}, "no value for 'fox'"),
        ({"cat": 1, "dog": 1, "fox": 1, "cow": 1}, "unknown labels: 'cow'"),
        ([1, 2], "2 values, but there are 3 labels"),
        ([1, -2, 1], "at least 0, not -2"),
        ({"cat": np.nan}, "finite"),
        ([[1, 2, 3]], "finite"),
        (pd.Series([1, 2], ["cat", "cat"]), "more than once"),
    ],
)
def test_a_bad_prior_is_refused(counts, cause):
    with pytest.raises(ValueError, match=cause):
        co.CouplingProblem([0.9, 0.4, 0.7], PETS, rule=co.AlphaDivergence(-1, counts))


@pytest.mark.parametrize(
    "make",
    [
        lambda rule: co.CouplingClassifier(LogisticRegression(), rule=rule),
        lambda rule: co.JointCouplingClassifier(rule=rule),
    ],
)
def test_classifiers_match_a_prior_to_their_classes(make):
    y = np.tile(["fox", "cat", "dog"], 10)
    X = np.random.default_rng(0).normal(size=(30, 2)) + (y[:, None] == ["cat", "dog"])
    named, ordered, other = (
        make(co.AlphaDivergence(-1, counts)).fit(X, y).predict_proba(X)
        for counts in ({"fox": 0.1, "cat": 2, "dog": 0}, [2, 0, 0.1], [0.1, 2, 0])
    )
    np.testing.assert_array_equal(named, ordered)
    assert np.abs(named - other).max() > 1e-3
